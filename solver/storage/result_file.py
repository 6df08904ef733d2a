"""Run-by-run reading of a result file, with h5py and without xarray."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Self

import h5py
import numpy as np
from numpy.typing import NDArray

from solver.core.arrays import Arrays
from solver.core.simulation import RAGGED_AXES, Variable
from solver.errors import StudyError
from solver.storage.record import Failure, Record, Status, create_failure_record

FORMAT_VERSION = 1

# The variables that every stage stores for each run, besides its results.
BOOKKEEPING = {
    "status": Variable((), "1", "run status: 0 done, 1 failed, 2 skipped"),
    "failure": Variable(
        (),
        "1",
        "failure code: 0 none, 1 edge collapse, 2 simulation error, 3 upstream not done, 4 crash, 5 other",
    ),
    "reason": Variable((), "", "error message of a failed or skipped run"),
    "cpu_seconds": Variable((), "s", "CPU time of the run"),
    "identity": Variable((), "", "hash of all inputs that determine the run"),
}

_MAX_BATCH_BYTES = 8 << 20
_MAX_BATCH_RUNS = 256
_SIGNATURE_SEARCH_BYTES = 1 << 16
_ROOT_ATTRIBUTES = ("format_version", "code_version", "title", "study", "input_digests", "command")
_CORRUPTION_ERRORS = (OSError, LookupError, RuntimeError, ValueError, TypeError, ArithmeticError)


class UnusableResultError(StudyError):
    """The file is a cytomech result, but is corrupt or has a newer format."""


@contextmanager
def _translate_read_errors(path: Path) -> Iterator[None]:
    """Convert the errors that h5py raises for a corrupt file into `UnusableResultError`."""
    try:
        yield
    except StudyError:
        raise
    except _CORRUPTION_ERRORS as error:
        raise UnusableResultError(f"{path}: this result file is damaged ({error}).") from None


class ResultFile:
    """A result file that is open for reading. Use it as a context manager.

    Raises:
        UnusableResultError: If the file is corrupt, or has a newer format.
        StudyError: If it is missing, unreadable or not a result file.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with ExitStack() as cleanup:
            # On a Python stream, HDF5 takes no file lock and ignores the locks of other programs.
            stream = cleanup.enter_context(_open_stream(path))
            try:
                with _translate_read_errors(path):
                    self._read_header(cleanup.enter_context(h5py.File(stream, "r")))
            except UnusableResultError:
                if not _has_result_signature(stream):
                    raise StudyError(f"{path}: not a cytomech result file.") from None
                raise
            self._cleanup = cleanup.pop_all()

    def _read_header(self, file: h5py.File) -> None:
        self.code_version = str(file.attrs["code_version"])
        if (version := file.attrs["format_version"]) > FORMAT_VERSION:
            raise UnusableResultError(
                f"{self.path}: has format {version}, from cytomech {self.code_version}. Upgrade to read it."
            )
        self.study: dict[str, Any] = json.loads(file.attrs["study"])
        self.input_digests = set(file.attrs["input_digests"].split())
        self.command = str(file.attrs["command"])
        stage_names = [name for name, section in self.study.items() if isinstance(section, dict)]
        self.stages = {name: StoredStage(file[name], self.path) for name in stage_names}
        self._file = file

    def list_user_additions(self) -> list[str]:
        """Return the names of the groups, variables and root attributes that cytomech did not write."""
        with _translate_read_errors(self.path):
            names = [name for name in self._file if name not in self.stages]
            names += [name for name in self._file.attrs if name not in _ROOT_ATTRIBUTES and name[0] != "_"]
            for stage_name, stage in self.stages.items():
                names += [f"{stage_name}/{name}" for name in stage.list_user_additions()]
            return names

    def get_stage(self, name: str) -> "StoredStage":
        """Return the stage `name`, or raise `StudyError`."""
        if name not in self.stages:
            raise StudyError(f"{self.path}: has no stage {name!r}. Its stages are {', '.join(self.stages)}.")
        return self.stages[name]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()


def _open_stream(path: Path) -> IO[bytes]:
    try:
        if not path.is_file():
            raise StudyError(f"{path}: there is no such result file.")
        return path.open("rb")
    except OSError as error:
        raise StudyError(f"{path}: cannot be read: {error.strerror}.") from None


def _has_result_signature(stream: IO[bytes]) -> bool:
    """Recognise a result that HDF5 cannot open, by the names of the root attributes near its start."""
    stream.seek(0)
    prefix = stream.read(_SIGNATURE_SEARCH_BYTES)
    return all(name.encode() + b"\0" in prefix for name in _ROOT_ATTRIBUTES)


class StoredStage:
    """One stage's HDF5 group. Runs are read in batches, since one HDF5 call costs as much as a small run."""

    def __init__(self, group: h5py.Group, path: Path) -> None:
        self._group, self._path = group, path
        self.kind = str(group.attrs["kind"])
        self._batch_runs = range(0)
        self._batch: Arrays = {}

    def __contains__(self, name: str) -> bool:
        with _translate_read_errors(self._path):
            return name in self._group

    def __len__(self) -> int:
        return len(self.status)

    def read(self, name: str, rows: slice = slice(None)) -> NDArray[Any]:
        """Return the variable `name`, or only `rows` of its first axis."""
        with _translate_read_errors(self._path):
            dataset = self._group[name]
            return np.asarray(dataset.asstr()[rows] if dataset.dtype.hasobject else dataset[rows])

    def verify(self) -> None:
        """Read the metadata of every variable, so that corruption is reported before a job starts."""
        with _translate_read_errors(self._path):
            for name in self.names:
                self.read_description(name)
                self.read_axes(name)
                self.read(name, slice(None) if self._group[name].dtype.hasobject else slice(-1, None))
            has_equal_lengths = len(self) == len(self.identities) == len(self.failures)
            if not has_equal_lengths or self.status.max() > Status.SKIPPED:
                raise ValueError("status, identity and failure are inconsistent")

    def list_user_additions(self) -> list[str]:
        """Return the names in the group that cytomech did not write."""
        axes = {"run", *(axis for axes in self.axes.values() for axis in axes)}
        expected = {*BOOKKEEPING, *self.axes, *self.coordinates, *axes}
        expected |= {f"{axis}_{suffix}" for axis in axes for suffix in ("count", "length")}
        return [name for name in self._group if name not in expected]

    def read_description(self, name: str) -> tuple[str, str]:
        """Return the units and the long name of a variable."""
        with _translate_read_errors(self._path):
            attributes = self._group[name].attrs
            return str(attributes["units"]), str(attributes["long_name"])

    def read_axes(self, name: str) -> tuple[str, ...]:
        """Return the axes of a variable. A coordinate is its own only axis."""
        with _translate_read_errors(self._path):
            scales = self._group[name].attrs.get("DIMENSION_LIST", ())
            return tuple(self._axis_names[self._group[scale[0]]] for scale in scales) or (name,)

    @cached_property
    def status(self) -> NDArray[Any]:
        """The `Status` of each run."""
        return self.read("status")

    @cached_property
    def cpu_seconds(self) -> NDArray[Any]:
        """The CPU time (s) of each run."""
        return self.read("cpu_seconds")

    @cached_property
    def reasons(self) -> NDArray[Any]:
        """The error message of each run, which is empty if the run is done."""
        return self.read("reason")

    @cached_property
    def failures(self) -> NDArray[Any]:
        """The `Failure` of each run. Files of release 0.2.0 lack it, so it is inferred from the reason."""
        if "failure" in self:
            return self.read("failure")
        has_collapsed = np.array(["collapsed" in reason for reason in self.reasons])
        has_crashed = np.array(["crashed its" in reason for reason in self.reasons])
        return np.select(
            [self.status == Status.DONE, self.status == Status.SKIPPED, has_collapsed, has_crashed],
            [Failure.NONE, Failure.UPSTREAM, Failure.COLLAPSE, Failure.CRASH],
            Failure.SIMULATION,
        )

    @cached_property
    def identities(self) -> list[bytes]:
        """The identity of each run."""
        with _translate_read_errors(self._path):
            return [bytes.fromhex(identity) for identity in self.read("identity")]

    @cached_property
    def coordinates(self) -> Arrays:
        """`replica` and the swept parameters, with one value for each run."""
        return {name: self.read(name) for name in self._read_name_list("coordinates")}

    @cached_property
    def axes(self) -> dict[str, tuple[str, ...]]:
        """The axes of each result variable."""
        return {name: self.read_axes(name) for name in self._read_name_list("results")}

    @property
    def names(self) -> list[str]:
        """The names of all variables, including the coordinates and counts."""
        with _translate_read_errors(self._path):
            return [name for name in self._group if "units" in self._group[name].attrs]

    def read_record(self, run: int) -> Record:
        """Return the run with index `run` as it was journalled, without padding."""
        status, cpu_seconds = Status(self.status[run]), float(self.cpu_seconds[run])
        if status != Status.DONE:
            failure = Failure(self.failures[run])
            return create_failure_record(failure, self.identities[run], self.reasons[run], cpu_seconds)
        if run not in self._batch_runs:
            self._read_batch(run)
        arrays = {}
        for name, axes in self.axes.items():
            values = self._batch[name]
            if axes[0] == "run":
                values, axes = values[run - self._batch_runs.start, ...], axes[1:]
            index: Any = (*(self._get_run_slice(axis, run) for axis in axes), ...)
            arrays[name] = values[index].astype(str if values.dtype.hasobject else values.dtype)
        return Record(status, self.identities[run], cpu_seconds, arrays)

    def _read_name_list(self, attribute: str) -> list[str]:
        with _translate_read_errors(self._path):
            return str(self._group.attrs[attribute]).split()

    def _get_run_slice(self, axis: str, run: int) -> slice:
        """Return the part of `axis` that belongs to `run`, within the current batch."""
        if axis in self._ragged_offsets:
            offsets = self._ragged_offsets[axis]
            return slice(*(offsets[run : run + 2] - offsets[self._batch_runs.start]))
        return slice(self._unpadded_lengths[axis][run] if axis in self._unpadded_lengths else None)

    def _read_batch(self, start: int) -> None:
        total_bytes = sum(self._group[name].nbytes for name in self.axes)
        batch_size = min(_MAX_BATCH_RUNS, 1 + _MAX_BATCH_BYTES * len(self) // max(total_bytes, 1))
        stop = min(start + batch_size, len(self))
        self._batch_runs = range(start, stop)
        rows = {axis: slice(offsets[start], offsets[stop]) for axis, offsets in self._ragged_offsets.items()}
        rows["run"] = slice(start, stop)
        self._batch = {
            name: self.read(name, rows.get(axes[0], slice(None))) for name, axes in self.axes.items()
        }

    @cached_property
    def _axis_names(self) -> dict[h5py.Dataset, str]:
        return {dataset: name for name in self._group if (dataset := self._group[name]).is_scale}

    @cached_property
    def _ragged_offsets(self) -> Arrays:
        axes = (axis for axis in RAGGED_AXES if f"{axis}_count" in self)
        return {axis: np.concatenate(([0], np.cumsum(self.read(f"{axis}_count")))) for axis in axes}

    @cached_property
    def _unpadded_lengths(self) -> Arrays:
        padded_axes = {axis for axes in self.axes.values() for axis in axes} - set(RAGGED_AXES)
        return {axis: self.read(f"{axis}_length") for axis in padded_axes if f"{axis}_length" in self}
