"""Writing of the result file from finished runs, in run order and in batches of bounded size."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice
from math import prod
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from solver.core.arrays import Arrays, Booleans, Integers
from solver.core.simulation import RAGGED_AXES, Variable
from solver.storage.hdf5_stream import create_hdf5
from solver.storage.journal import RecordLocation
from solver.storage.reader import RecordReader, open_reader
from solver.storage.record import Failure, Header, Layout, Record, Status
from solver.storage.result_file import BOOKKEEPING, FORMAT_VERSION

_MAX_BATCH_BYTES = 8 << 20
_MAX_BATCH_RUNS = 2048
_NO_FAILURE = np.array(Failure.NONE)
_PADDING_BY_DTYPE_KIND = {"f": np.nan, "i": -1, "O": ""}
# The name by which netCDF readers recognise a dimension scale that has no coordinate values.
_NETCDF_DIMENSION_NAME = "This is a netCDF dimension but not a netCDF variable."
_BOOKKEEPING_DTYPES = {
    "status": np.dtype("i1"),
    "failure": np.dtype("i1"),
    "reason": np.dtype("O"),
    "cpu_seconds": np.dtype("f8"),
    "identity": np.dtype("O"),
}

StoredVariable = tuple[tuple[str, ...], NDArray[Any], dict[str, str]]  # axes, values and attributes


@dataclass(frozen=True)
class StageToWrite:
    """A stage's declared variables, its per-run coordinates, and the location of each of its runs."""

    name: str
    kind: str
    variables: Mapping[str, Variable]
    coordinates: Mapping[str, tuple[Variable, NDArray[Any]]]
    locations: Sequence[RecordLocation]


def write_result(
    path: Path,
    attributes: Mapping[str, str],
    stages: Iterable[StageToWrite],
    on_progress: Callable[[str], None],
) -> None:
    """Create a result file with the root `attributes` and one group for each stage.

    `on_progress` is called with a message for each run, and may raise to cancel the write.
    """
    with open_reader() as reader, create_hdf5(path) as (file, raise_pending):

        def report_progress(message: str) -> None:
            raise_pending()
            on_progress(message)

        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs.update({name: _escape_text(text) for name, text in attributes.items()})
        for stage in stages:
            _write_stage(file.create_group(stage.name, track_order=True), stage, reader, report_progress)


def convert_to_stored_variables(
    record: Record,
    variables: Mapping[str, Variable],
    coordinates: Mapping[str, tuple[Variable, NDArray[Any]]],
) -> dict[str, StoredVariable]:
    """Return the variables that a result file would hold for a stage with this one run, as copies."""
    arrays = _add_bookkeeping(record) | {"reason": np.array("")}
    present = {
        name: (variable, np.asarray(arrays[name]))
        for name, variable in {**variables, **BOOKKEEPING}.items()
        if name in arrays
    }
    ragged_lengths = {
        variable.axes[0]: len(values)
        for variable, values in present.values()
        if variable.axes and variable.axes[0] in RAGGED_AXES
    }
    present |= {name: (variable, values[0, ...]) for name, (variable, values) in coordinates.items()}
    for axis, length in ragged_lengths.items():
        present[f"{axis}_count"] = _declare_count_variable(axis), np.array(length)
    stored = {}
    for name, (variable, values) in present.items():
        axes = get_stored_axes(name, variable.axes)
        values = values.astype(_BOOKKEEPING_DTYPES.get(name, _get_stored_dtype(values.dtype)))
        stored[name] = axes, values if axes == variable.axes else values[None], _get_attributes(variable)
    return stored


def get_stored_axes(name: str, axes: tuple[str, ...]) -> tuple[str, ...]:
    """Return a variable's axes in the file: `run` is prepended unless it is ragged or a coordinate."""
    return axes if axes and axes[0] in (name, *RAGGED_AXES) else ("run", *axes)


def _write_stage(
    group: h5py.Group, stage: StageToWrite, reader: RecordReader, on_progress: Callable[[str], None]
) -> None:
    """Write a stage in two passes over its runs: one for the shapes and types, and one for the data."""
    run_count = len(stage.locations)

    def iterate_locations(action: str) -> Iterator[RecordLocation]:
        for run, location in enumerate(stage.locations):
            on_progress(f"{stage.name}, {run:,} of {run_count:,} runs {action}")
            yield location

    dtypes, lengths, is_done = _scan_layouts(stage, map(reader.read_layout, iterate_locations("measured")))
    sizes = {axis: int(n.sum() if axis in RAGGED_AXES else n.max()) for axis, n in sorted(lengths.items())}
    group.attrs.update(kind=stage.kind, coordinates=" ".join(stage.coordinates), results=" ".join(dtypes))

    # Coordinates and axis lengths are known before the second pass.
    metadata = dict(stage.coordinates)
    for axis, size in sizes.items():
        if axis in RAGGED_AXES:
            metadata[f"{axis}_count"] = _declare_count_variable(axis), lengths[axis]
        elif (lengths[axis][is_done] != size).any():
            variable = Variable((), "1", f"length along {axis}, before padding")
            metadata[f"{axis}_length"] = variable, lengths[axis]

    variables = {**BOOKKEEPING, **stage.variables}
    variables |= {name: variable for name, (variable, _) in metadata.items()}
    dtypes |= _BOOKKEEPING_DTYPES
    all_dtypes = dtypes | {name: _get_stored_dtype(values.dtype) for name, (_, values) in metadata.items()}
    datasets = _create_datasets(group, variables, all_dtypes, {"run": run_count, **sizes})
    for name, (_, values) in metadata.items():
        datasets[name][:] = _escape_text_array(values.astype(all_dtypes[name]))

    shapes = {name: datasets[name].shape for name in dtypes}
    bytes_per_run = 8 * sum(map(prod, shapes.values())) // run_count
    batch_size = min(_MAX_BATCH_RUNS, 1 + _MAX_BATCH_BYTES // bytes_per_run)
    row_offsets = dict.fromkeys(dtypes, 0)
    for first_run, runs in _iterate_batches(
        map(reader.read_record, iterate_locations("written")), batch_size
    ):
        for name, start in row_offsets.items():
            axis = get_stored_axes(name, variables[name].axes)[0]
            if axis == name:  # a coordinate is stored once, from the longest run
                rows = max((run[name] for run in runs if name in run), key=len, default=np.empty(0))[start:]
            else:
                row_counts = lengths[axis][first_run : first_run + len(runs)] if axis != "run" else None
                rows = _stack_with_padding(name, runs, row_counts, shapes[name][1:], dtypes[name])
            if rows.size:
                datasets[name][start : start + len(rows)] = _escape_text_array(rows)
            row_offsets[name] += len(rows)


def _scan_layouts(
    stage: StageToWrite, layouts: Iterable[tuple[Header | Record, Layout]]
) -> tuple[dict[str, np.dtype], dict[str, Integers], Booleans]:
    """Return the dtype of each variable, each run's length along each axis, and which runs are done."""
    dtypes: dict[str, np.dtype] = {}
    lengths: dict[str, Integers] = defaultdict(lambda: np.zeros(len(stage.locations), np.int64))
    is_done = np.zeros(len(stage.locations), bool)
    axis_lengths: dict[str, int] = {}
    previous_layout = None
    for run, (header, layout) in enumerate(layouts):
        if header.status != Status.DONE:
            continue
        is_done[run] = True
        if layout != previous_layout:
            previous_layout, axis_lengths = layout, {}
            for name, dtype, shape in layout:
                dtypes[name] = np.promote_types(_get_stored_dtype(dtype), dtypes.get(name, np.int8))
                for axis, length in zip(stage.variables[name].axes, shape, strict=True):
                    axis_lengths[axis] = max(length, axis_lengths.get(axis, 0))
        for axis, length in axis_lengths.items():
            lengths[axis][run] = length
    result_names = dtypes.keys() - {f"{axis}_count" for axis in RAGGED_AXES}
    return {name: dtypes[name] for name in stage.variables if name in result_names}, lengths, is_done


def _get_stored_dtype(dtype: np.dtype) -> np.dtype:
    """Return `object` for text, and otherwise a signed type, which can hold the padding."""
    return np.dtype("O") if dtype.kind in "UO" else np.promote_types(dtype, np.int8)


def _get_attributes(variable: Variable) -> dict[str, str]:
    return {"units": variable.units or "1", "long_name": variable.long_name}


def _declare_count_variable(axis: str) -> Variable:
    return Variable((), "1", f"{axis}s of the run")


def _create_datasets(
    group: h5py.Group,
    variables: Mapping[str, Variable],
    dtypes: Mapping[str, np.dtype],
    sizes: Mapping[str, int],
) -> dict[str, h5py.Dataset]:
    """Create empty datasets, with their axes as the HDF5 dimension scales that netCDF readers expect."""
    datasets = {}
    for name, dtype in dtypes.items():
        shape = tuple(sizes[axis] for axis in get_stored_axes(name, variables[name].axes))
        datasets[name] = group.create_dataset(name, shape, h5py.string_dtype() if dtype.hasobject else dtype)
        datasets[name].attrs.update(_get_attributes(variables[name]))
    scales = {}
    for axis, size in sizes.items():
        scales[axis] = datasets[axis] if axis in datasets else group.create_dataset(axis, (size,), "f4")
        scales[axis].make_scale(axis if axis in datasets else f"{_NETCDF_DIMENSION_NAME}{size:10}")
    for name, dataset in datasets.items():
        if name not in scales:
            for index, axis in enumerate(get_stored_axes(name, variables[name].axes)):
                dataset.dims[index].attach_scale(scales[axis])
    return datasets


def _iterate_batches(records: Iterator[Record], batch_size: int) -> Iterator[tuple[int, list[Arrays]]]:
    """Yield the index of each batch's first run, and the arrays of its runs."""
    for first_run in count(0, batch_size):
        if not (runs := list(map(_add_bookkeeping, islice(records, batch_size)))):
            return
        yield first_run, runs


def _escape_text(text: str) -> str:
    """Escape NUL and invalid UTF-8, which HDF5 rejects and which a file name or title can contain."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\0")


def _escape_text_array(values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.frompyfunc(_escape_text, 1, 1)(values)) if values.dtype.hasobject else values


def _add_bookkeeping(record: Record) -> Arrays:
    """Return the arrays of `record` together with its header fields."""
    return {
        "failure": _NO_FAILURE,
        **record.arrays,
        "status": np.array(record.status),
        "cpu_seconds": np.array(record.cpu_seconds),
        "identity": np.array(record.identity.hex()),
    }


def _stack_with_padding(
    name: str, runs: list[Arrays], row_counts: Integers | None, row_shape: tuple[int, ...], dtype: np.dtype
) -> NDArray[Any]:
    """Stack the variable `name` of several runs: one row each, or `row_counts` rows along a ragged axis."""
    starts = np.arange(len(runs) + 1) if row_counts is None else np.concatenate(([0], np.cumsum(row_counts)))
    rows = np.full((starts[-1], *row_shape), _PADDING_BY_DTYPE_KIND[dtype.kind], dtype)
    for start, run in zip(starts.tolist(), runs, strict=False):
        if (values := run.get(name)) is not None:
            block = values[None] if row_counts is None else values
            rows[(slice(start, start + len(block)), *map(slice, block.shape[1:]))] = block
    return rows
