"""The view of one `learn` stage that its figures share."""

from functools import cached_property

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from solver.core.arrays import Booleans, Floats
from solver.learning.parameters import LearnParameters
from solver.report.ensembles import (
    RunGroup,
    draw_median_band,
    find_median_run,
    format_point_label,
    get_done_mask,
    group_runs,
)
from solver.report.style import format_axis_label
from solver.studies.kinds import get_kind
from solver.studies.results.datasets import StageDatasets

MEDIAN_BAND_NOTE = "Lines are medians over the runs, and bands span the quartiles."

_MAX_PLOTTED_POINTS = 1000
_LEARNED_ERROR_FRACTION = 0.5  # a run has learned if final_error / initial_error is below this


class LearnStageView:
    """A stage's dataset, its sweep points, and the example run that single-run figures show."""

    def __init__(self, results: StageDatasets, name: str) -> None:
        self.results, self.name, self.data = results, name, results[name]
        self.groups = group_runs(self.data)
        self.run_index, self.run_label = _select_example_run(self.data)

    @cached_property
    def run(self) -> xr.Dataset:
        """The dataset of the example run."""
        return self.results.run(self.name, self.run_index)

    @cached_property
    def parameters(self) -> LearnParameters:
        """The parameters of the example run."""
        parameters: LearnParameters = self.results.parameters(self.name, self.run_index)
        return parameters

    def read_by_cycle(self, name: str, group: RunGroup, first_cycle: int = 0) -> tuple[Floats, Floats]:
        """Return the cycles, subsampled to `_MAX_PLOTTED_POINTS`, and the group's values of `name`."""
        cycle_step = -(-self.data.sizes["cycle"] // _MAX_PLOTTED_POINTS)
        values = self.data[name].isel(run=group.runs, cycle=slice(first_cycle, None, cycle_step))
        cycles, series = values["cycle"].values, values.values
        if "training_cycles" in self.data:
            # A baseline that converged sooner keeps its last value, or the median would jump as it ends.
            last_cycles = self.data["training_cycles"].values[group.runs]
            last_indices = np.maximum(cycles.searchsorted(last_cycles, side="right") - 1, 0)
            indices = np.minimum(np.arange(len(cycles)), last_indices[:, None])
            series = series[np.arange(len(series))[:, None], indices]
            series = series[:, : last_indices.max() + 1]
        return cycles[: series.shape[1]], series

    def draw_by_cycle(self, axes: Axes, name: str, first_cycle: int = 0) -> None:
        """Draw the median and quartiles of `name` for each sweep point, with a line for each target."""
        for group in self.groups:
            cycles, values = self.read_by_cycle(name, group, first_cycle)
            if np.isnan(values).all():  # its protocol does not record this
                continue
            for index, line in enumerate(np.moveaxis(np.atleast_3d(values), 2, 0)[:8]):
                draw_median_band(axes, cycles, line, group.colour, "" if index else group.label)
        axes.set(
            xlabel="cycle",
            ylabel=self.output_label if name == "target_strain" else format_axis_label(self.data[name]),
        )

    @property
    def output_label(self) -> str:
        """The axis label of the outputs, which are node displacements or edge strains."""
        return "output (length)" if "output_node" in self.data else "target strain (length)"


def _select_example_run(data: xr.Dataset) -> tuple[int, str]:
    """Return the index and label of the median run among those that learned, or among all if none did."""
    done = get_done_mask(data)
    learned = done & _has_learned(data)
    runs = np.flatnonzero(learned if learned.any() else done)
    summary_variable = next((name for name in get_kind(data.kind).summary_variables if name in data), None)
    index = find_median_run(data, runs, summary_variable) if summary_variable else int(runs[len(runs) // 2])
    details = [format_point_label(data, index)]
    if len(runs) < done.sum():
        details.append(f"typical of the {len(runs):,} of {done.sum():,} runs that learned")
    elif len(runs) > 1:
        details.append(f"typical of {len(runs):,} runs")
    description = "; ".join(filter(None, details))
    return index, f"Run {index} ({description})" if description else f"Run {index}"


def _has_learned(data: xr.Dataset) -> Booleans:
    if "phase" in data:
        return np.asarray(data["phase"].values > 0)
    if "final_error" in data:
        return np.asarray(data["final_error"].values < _LEARNED_ERROR_FRACTION * data["initial_error"].values)
    return np.asarray((data["remodelling"] > 0).any("cycle").values)


def set_log_scale_if_wide(axes: Axes) -> None:
    """Make the y axis logarithmic if the lines are positive and span more than a factor of five."""
    values = np.concatenate([np.asarray(line.get_ydata(), dtype=float) for line in axes.lines])
    values = values[np.isfinite(values)]
    if values.size and 0 < 5 * values.min() < values.max():
        axes.set_yscale("log")
