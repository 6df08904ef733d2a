"""The dataset of a single run, from a study or from a direct call."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import xarray as xr

from solver.core.arrays import Arrays
from solver.core.simulation import RAGGED_AXES
from solver.errors import RunError
from solver.storage.record import Status
from solver.studies.results.html import render_run_html
from solver.studies.schema.study import Stage


class RunOrigin(NamedTuple):
    """The stage that produced a run, and the run's indices in it."""

    stage: Stage
    point: int  # the index of the sweep point
    run_index: int
    labels: list[Hashable] | None = None  # the node labels, if the trained network came from networkx

    def select_stage_point(self) -> Stage:
        """Return the stage, restricted to this run's sweep point."""
        return self.stage.select_point(self.point)

    def get_parameters(self, run: Any) -> Any:
        """Return the parameters of `run`, including any that it took from upstream results."""
        parameters = self.stage.build_parameters(self.point)
        if run["status"] != Status.DONE:
            return parameters
        return self.stage.kind.get_effective_parameters(parameters, run)

    def __deepcopy__(self, _: object) -> RunOrigin:
        return self  # it is immutable, and its stage may contain large tables


class RunDataset(xr.Dataset):
    """The variables of one run, without padding. `solver.Run` adds `network` and `plot`."""

    __slots__ = ()

    @classmethod
    def from_stage_dataset(cls, dataset: xr.Dataset, origin: RunOrigin) -> Self:
        """Select the run `origin.run_index` from the dataset of its stage."""
        index = origin.run_index
        indexers: dict[Any, Any] = {"run": index}
        for axis in dataset.dims:
            if axis in RAGGED_AXES:
                counts = dataset.variables[f"{axis}_count"].values
                indexers[axis] = slice(counts[:index].sum(), counts[: index + 1].sum())
            elif f"{axis}_length" in dataset:
                indexers[axis] = slice(dataset.variables[f"{axis}_length"].values[index])
        run: Any = dataset.isel(indexers)
        run.__class__ = cls  # much faster than constructing a new dataset
        run.encoding = {"origin": origin}  # xarray preserves `encoding` in copies, and does not write it
        return run

    @property
    def origin(self) -> RunOrigin:
        """The stage and indices of this run."""
        if "origin" not in self.encoding:
            raise TypeError("this dataset was derived from a run, and has no parameters, network or figures")
        return self.encoding["origin"]

    @property
    def parameters(self) -> Any:
        """The parameters of this run, with every default filled in."""
        return self.origin.get_parameters(self)

    def get_arrays(self) -> Arrays:
        """Return all variables as NumPy arrays by name, without copying them."""
        return {str(name): variable.values for name, variable in self.variables.items()}

    def require_done(self) -> None:
        """Raise `RunError`, with the stored reason, if this run failed or was skipped."""
        if self["status"] != Status.DONE:
            name = f"{self.origin.stage.name}:{self.origin.run_index}"
            raise RunError(
                f"{name} is not done, so it has no network and no results. {self['reason'].item()}"
            )

    def _repr_html_(self) -> str:
        variables_html = super()._repr_html_()
        if "origin" not in self.encoding:
            return variables_html
        return render_run_html(self, self.origin.stage.kind.summary_variables, variables_html)
