"""Reading an ensemble's time series, and plotting their mean."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from solver.core.arrays import Floats
from solver.report.ensembles import RunGroup
from solver.report.style import format_units

TIME_LABEL = "time (s)"

_TRANSIENT_DURATION = {
    "f0": 30.0,
    "Pa": 5.0,
}  # s in which the initial filaments are capped, by the units of the load
_MAX_SERIES_VALUES = 2_000_000  # of one variable of one group


def append_units(text: str, variable: xr.DataArray, factor: str = "") -> str:
    """Return `text` with the units of `variable` in brackets, after an optional `factor`."""
    units = format_units(variable.attrs["units"])
    return text if units == "1" else f"{text} ({factor}{units})"


def read_series(dataset: xr.Dataset, name: str, group: RunGroup) -> Floats:
    """Return the variable `name` with the shape (run, time), for as many runs as fit `_MAX_SERIES_VALUES`."""
    return dataset[name].isel(run=group.runs[: max(1, _MAX_SERIES_VALUES // dataset.sizes["time"])]).values


def compute_block_means(values: Floats, max_points: int) -> Floats:
    """Average consecutive values along the last axis, into at most `max_points` blocks. NaN propagates."""
    block_size = max(1, -(-values.shape[-1] // max_points))
    block_count = values.shape[-1] // block_size
    return (
        values[..., : block_count * block_size]
        .reshape(*values.shape[:-1], block_count, block_size)
        .mean(axis=-1)
    )


def compute_ensemble_mean(values: Floats) -> tuple[Floats, Floats]:
    """Return the mean over runs and its standard error. Both are NaN where most runs have no value."""
    is_finite = np.isfinite(values)
    count = np.where(2 * is_finite.sum(axis=0) >= len(values), is_finite.sum(axis=0), np.nan)
    mean = np.sum(values, axis=0, where=is_finite) / count
    variance = np.sum((values - mean) ** 2, axis=0, where=is_finite) / np.maximum(count - 1, 1)
    return mean, np.sqrt(variance / count)


def draw_mean_band(
    axes: Axes, x: Floats, values: Floats, colour: str, max_points: int = 400, **line_options: Any
) -> None:
    """Draw the mean over runs in a band of two standard errors, at no more than `max_points` points."""
    x = compute_block_means(x, max_points)
    mean, error = compute_ensemble_mean(compute_block_means(values, max_points))
    axes.fill_between(x, mean - 2 * error, mean + 2 * error, color=colour, alpha=0.25, linewidth=0)
    line_options.setdefault("marker", "o" if len(x) == 1 else "")
    axes.plot(x, mean, color=colour, **line_options)


def clip_initial_transient(axes: Axes, dataset: xr.Dataset) -> None:
    """Scale the y axis to the steady state, if the initial burst of growth would flatten a long run."""
    transient_duration = _TRANSIENT_DURATION[dataset.applied_load.units]
    points = np.concatenate([np.asarray(line_options.get_xydata()) for line_options in axes.lines])
    steady_points = points[(points[:, 0] > transient_duration) & np.isfinite(points[:, 1])]
    if (
        steady_points.size
        and steady_points[:, 0].max() > 3 * transient_duration
        and 0 < 1.3 * steady_points[:, 1].max() < axes.get_ylim()[1]
    ):
        axes.set_ylim(min(0, steady_points[:, 1].min()), 1.3 * steady_points[:, 1].max())
