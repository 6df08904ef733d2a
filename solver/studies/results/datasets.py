"""A result file as xarray datasets."""

import os
from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from pathlib import Path
from typing import Any, Self

import xarray as xr
from numpy.typing import NDArray

from solver.config.user_functions import disable_file_references
from solver.storage.merge import StoredVariable, get_stored_axes
from solver.storage.result_file import ResultFile, StoredStage
from solver.studies.results.html import render_results_html
from solver.studies.results.run import RunDataset, RunOrigin
from solver.studies.results.summary import summarise_stages
from solver.studies.schema.study import parse_study

_MAX_EAGER_READ_BYTES = 256 << 20


class StageDatasets(Mapping[str, xr.Dataset]):
    """The dataset of each stage of a result file, by name. `solver.Results` adds `network` and `plot`.

    A file larger than `_MAX_EAGER_READ_BYTES` is read lazily, unless `in_memory` is true. The study's input
    files are resolved against `base_directory`, by default the directory of the result file.
    The Python files that the study names are never executed, unless `is_trusted` states that the caller
    supplied the study itself.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        in_memory: bool = False,
        base_directory: Path | None = None,
        is_trusted: bool = False,
    ) -> None:
        self.path = Path(path)
        with ResultFile(self.path) as file:
            self.study = file.study if is_trusted else disable_file_references(file.study)
            self.title: str = file.study["title"]
            self.code_version = file.code_version
            self.command = file.command
            if in_memory or self.path.stat().st_size < _MAX_EAGER_READ_BYTES:
                self._datasets = {name: _read_eagerly(stage) for name, stage in file.stages.items()}
            else:
                for stage in file.stages.values():
                    stage.verify()
                self._datasets = _open_lazily(self.path, file.stages)
        self._stages = parse_study(
            self.study, base_directory or self.path.absolute().parent, str(path)
        ).stages

    def __getitem__(self, stage: str) -> xr.Dataset:
        return self._datasets[stage]

    def __iter__(self) -> Iterator[str]:
        return iter(self._datasets)

    def __len__(self) -> int:
        return len(self._datasets)

    def __repr__(self) -> str:
        stages = (f"{name}: {dataset.kind}, {dataset.sizes['run']} runs" for name, dataset in self.items())
        return f"<Results of {'; '.join(stages)}>"

    def _repr_html_(self) -> str:
        summary = summarise_stages({name: _InMemoryStage(dataset) for name, dataset in self.items()})
        return render_results_html(self.title, summary)

    def run(self, stage: str, index: int = 0) -> RunDataset:
        """Return the run `index` of `stage`, without padding."""
        return RunDataset.from_stage_dataset(self[stage], self._get_origin(stage, index))

    def parameters(self, stage: str, index: int = 0) -> Any:
        """Return the parameters of one run, with every default filled in.

        Args:
            stage: The name of the stage.
            index: The index of the run along the axis `run`.

        Example:
            >>> results = solver.run({"actin": {"kind": "grow", "sweep": {"load": [2, 18]}}})
            >>> results.parameters("actin", 1).duration
            200.0
        """
        return self._get_origin(stage, index).get_parameters(self[stage].isel(run=index))

    @classmethod
    def from_run(cls, run: RunDataset) -> Self:
        """Return results with one stage that contains only `run`, as input for the report's figures."""
        stored = {}
        for name, variable in run.variables.items():
            axes = get_stored_axes(str(name), tuple(map(str, variable.dims)))
            values = variable.values if len(axes) == variable.ndim else variable.values[None]
            stored[str(name)] = axes, values, variable.attrs
        stage, results = run.origin.select_stage_point(), cls.__new__(cls)
        results.title, results._stages = "", {stage.name: stage}
        results._datasets = {stage.name: build_dataset(stage.kind_name, stored, map(str, run.coords))}
        return results

    def drop_axis(self, axis: str) -> Self:
        """Return a shallow copy without the variables that have the axis `axis`."""
        results = copy(self)
        results._datasets = {name: dataset.drop_dims(axis, errors="ignore") for name, dataset in self.items()}
        return results

    def _get_origin(self, stage: str, index: int) -> RunOrigin:
        runs = range(self[stage].sizes["run"])
        point = runs[index] * self._stages[stage].point_count // len(runs)
        return RunOrigin(self._stages[stage], point, runs[index])


class _InMemoryStage:
    """The part of the `StoredStage` interface that a summary uses, since the file may no longer exist."""

    def __init__(self, dataset: xr.Dataset) -> None:
        self._dataset, self.kind = dataset, dataset.attrs["kind"]
        self.status, self.cpu_seconds, self.reasons = map(self.read, ("status", "cpu_seconds", "reason"))
        self.coordinates = {
            name: array.values for name, array in dataset.coords.items() if array.dims == ("run",)
        }

    def __contains__(self, name: str) -> bool:
        return name in self._dataset

    def __len__(self) -> int:
        return len(self.status)

    def read(self, name: str) -> NDArray[Any]:
        return self._dataset[name].values


def build_dataset(kind: str, stored: Mapping[str, StoredVariable], coordinates: Iterable[str]) -> xr.Dataset:
    """Return the dataset of a stage from its stored variables, of which `coordinates` become coordinates."""
    variables = {
        name: (axes, values.astype(str) if values.dtype.hasobject else values, attributes)
        for name, (axes, values, attributes) in stored.items()
    }
    return xr.Dataset(variables, attrs={"kind": kind}).set_coords(list(coordinates))


def _read_eagerly(stage: StoredStage) -> xr.Dataset:
    """Read all variables, several times faster than xarray's reader, which takes milliseconds for each."""
    stored = {}
    for name in stage.names:
        units, long_name = stage.read_description(name)
        stored[name] = stage.read_axes(name), stage.read(name), {"units": units, "long_name": long_name}
    return build_dataset(stage.kind, stored, stage.coordinates)


def _open_lazily(path: Path, stages: Iterable[str]) -> dict[str, xr.Dataset]:
    # A file object needs no HDF5 lock, and keeps the same inode if a later job replaces the result file.
    groups = xr.open_groups(path.open("rb"), engine="h5netcdf", decode_times=False, decode_timedelta=False)
    return {name: groups[f"/{name}"] for name in stages}
