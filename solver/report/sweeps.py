"""A stage's summary variables against its swept parameters: curves for one, and maps for two."""

from collections.abc import Iterator
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.colors import LogNorm
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle

from solver.core.arrays import Booleans, Floats, Integers
from solver.report.ensembles import (
    compute_quartiles,
    draw_median_band,
    format_swept_values,
    get_done_mask,
    get_swept_parameters,
)
from solver.report.figure import ReportFigure
from solver.report.style import BLACK, BLUE, VERMILION, create_figure, format_axis_label
from solver.studies.kinds import get_kind

_MAX_TICKS = 9
_MAX_MARKERS = 40
_MAX_COUNT_LABELS_PER_ROW = 12  # more would overlap
_LABEL_WIDTH = 30

HATCHED_CELL_NOTE = " A hatched cell lacks runs: its fraction counts those that are done."


class SweepAxis(NamedTuple):
    """The distinct values of one swept parameter, as an axis of a plot."""

    label: str
    values: Any
    value_indices: Integers  # for each run, the index of its value

    @property
    def is_numeric(self) -> bool:
        """Whether the values are numbers, and not text."""
        return bool(self.values.dtype.kind in "if")


def generate_sweep_figures(stage: str, dataset: xr.Dataset) -> Iterator[ReportFigure]:
    """Yield a map if two parameters are swept, and else a row of curves for each swept parameter."""
    done = get_done_mask(dataset)
    summaries = [dataset[name] for name in get_kind(dataset.kind).summary_variables if name in dataset]
    summaries = [variable for variable in summaries if np.isfinite(variable.values[done]).any()]
    swept = [build_sweep_axis(dataset[parameter_name]) for parameter_name in get_swept_parameters(dataset)]
    if not summaries or not swept:
        return

    if len(swept) == 2:
        row_count = 2 if len(done) > len(swept[0].values) * len(swept[1].values) else 1
        figure, panels = create_figure(row_count, len(summaries), width=4.2, height=3.2)
        for column, variable in zip(panels.reshape(row_count, -1).T, summaries, strict=True):
            _draw_maps(column, swept[0], swept[1], variable, done)
        caption = "Median over the done runs at each sweep point."
        if row_count == 2:
            caption += " The lower row shows their spread, as the distance between the quartiles."
        if not done.all():
            caption += HATCHED_CELL_NOTE
        yield ReportFigure("sweep-map", caption, figure, stage)
        return

    figure, panels = create_figure(len(swept), len(summaries))
    for row, axis in zip(panels.reshape(len(swept), -1), swept, strict=True):
        for axes, variable in zip(row, summaries, strict=True):
            _draw_curve(axes, axis, variable, done)
    pooled = ", pooled over the other swept parameters" if len(swept) > 1 else ""
    caption = f"Median and quartiles over the done runs{pooled}."
    if not done.all():
        caption += (
            " A ringed point lacks runs, and a cross lacks all: its fraction counts those that are done."
        )
    yield ReportFigure("sweep", caption, figure, stage)


def build_sweep_axis(coordinate: xr.DataArray) -> SweepAxis:
    """Return the axis of a swept coordinate. Numbers are sorted, and text keeps the study's order."""
    values, first_runs, value_indices = np.unique(coordinate.values, return_index=True, return_inverse=True)
    if values.dtype.kind not in "if":
        order = np.argsort(first_runs)
        values, value_indices = values[order], np.argsort(order)[value_indices]
    return SweepAxis(format_axis_label(coordinate), values, value_indices)


def _group_by_cell(variable: xr.DataArray, done: Any, cell_indices: Integers) -> Floats:
    """Reshape a variable to (run, cell), with NaN for missing runs. All cells have equally many runs."""
    values = np.where(done, variable.values, np.nan)[np.argsort(cell_indices, kind="stable")]
    return values.reshape(cell_indices.max() + 1, -1).T


def _draw_curve(axes: Axes, axis: SweepAxis, variable: xr.DataArray, done: Any) -> None:
    values = _group_by_cell(variable, done, axis.value_indices)
    low, median, high = compute_quartiles(values)
    if axis.is_numeric:
        draw_median_band(
            axes, axis.values, values, BLUE, marker="o" if len(median) <= _MAX_MARKERS else "", ms=4
        )
        if _needs_log_scale(axis.values):
            axes.set_xscale("log")
            axes.set_xticks([], minor=True)
            if len(axis.values) <= _MAX_TICKS:
                axes.set_xticks(axis.values, format_swept_values(axis.values))
    else:
        axes.errorbar(
            np.arange(len(median)), median, [median - low, high - median], fmt="o", color=BLUE, ms=4
        )
        axes.set_xticks(*_compute_ticks(axis), rotation=30, ha="right")
        axes.set_xlim(-0.5, len(median) - 0.5)
    axes.set(
        xlabel=axis.label,
        ylabel=fill(format_axis_label(variable), _LABEL_WIDTH),
        yscale="log" if _needs_log_scale(median) else "linear",
    )
    _mark_incomplete_points(axes, axis, median, done)


def _mark_incomplete_points(axes: Axes, axis: SweepAxis, median: Floats, done: Booleans) -> None:
    x_values = axis.values if axis.is_numeric else np.arange(len(median))
    counts = _count_incomplete_cells(axis.value_indices, done)
    for point, count in counts.items():
        has_value = np.isfinite(median[point])
        transform = axes.transData if has_value else axes.get_xaxis_transform()
        location = (x_values[point], median[point] if has_value else 0.04)
        axes.plot(
            *location, "o" if has_value else "x", color=VERMILION, mfc="none", ms=8, transform=transform
        )
        if len(counts) <= _MAX_COUNT_LABELS_PER_ROW:
            style: dict[str, Any] = {"ha": "center", "color": VERMILION, "fontsize": 7}
            axes.annotate(count, location, (0, 7), xycoords=transform, textcoords="offset points", **style)


def _count_incomplete_cells(cell_indices: Integers, done: Booleans) -> dict[int, str]:
    """Return a label such as "3/4" for each cell in which some runs are not done."""
    planned_counts, done_counts = np.bincount(cell_indices), np.bincount(cell_indices, done)
    return {
        int(cell): f"{done_counts[cell]:.0f}/{planned_counts[cell]}"
        for cell in np.flatnonzero(done_counts < planned_counts)
    }


def _draw_maps(panels: Any, x_axis: SweepAxis, y_axis: SweepAxis, variable: xr.DataArray, done: Any) -> None:
    """Draw the median on the first of `panels`, and the interquartile range on the second, if any."""
    cells = y_axis.value_indices * len(x_axis.values) + x_axis.value_indices
    low, median, high = compute_quartiles(_group_by_cell(variable, done, cells))
    label = format_axis_label(variable)
    maps = {label: median, f"interquartile range of {label}": high - low}
    for axes, (title, values) in zip(panels, maps.items(), strict=False):
        norm = LogNorm() if _needs_log_scale(values) else None
        image = draw_grid(axes, x_axis, y_axis, values.reshape(len(y_axis.values), -1), done, norm=norm)
        axes.figure.colorbar(image, ax=axes, label=fill(title, _LABEL_WIDTH))


def draw_grid(
    axes: Axes, x_axis: SweepAxis, y_axis: SweepAxis, values: Floats, done: Booleans, **image_options: Any
) -> AxesImage:
    """Draw `values` as an image over two sweep axes, and hatch the cells with missing runs.

    `values` has a row for each value of `y_axis`, and one or more columns for each value of `x_axis`. `done`
    has an element for each run.
    """
    extent = (-0.5, len(x_axis.values) - 0.5, -0.5, len(y_axis.values) - 0.5)
    image = axes.imshow(
        values, origin="lower", extent=extent, aspect="auto", interpolation="nearest", **image_options
    )
    axes.set_xticks(*_compute_ticks(x_axis), rotation=30, ha="right")
    axes.set_yticks(*_compute_ticks(y_axis))
    axes.set(xlabel=x_axis.label, ylabel=y_axis.label)
    _mark_incomplete_cells(axes, x_axis, y_axis, done)
    return image


def _mark_incomplete_cells(axes: Axes, x_axis: SweepAxis, y_axis: SweepAxis, done: Booleans) -> None:
    columns = len(x_axis.values)
    cells = []
    for cell, count in _count_incomplete_cells(
        y_axis.value_indices * columns + x_axis.value_indices, done
    ).items():
        row, column = divmod(cell, columns)
        cells.append(Rectangle((column - 0.5, row - 0.5), 1, 1))
        if max(columns, len(y_axis.values)) <= _MAX_COUNT_LABELS_PER_ROW:
            background = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            axes.text(column, row, count, ha="center", va="center", color=BLACK, fontsize=7, bbox=background)
    hatching = PatchCollection(cells, facecolor="none", edgecolor=VERMILION, hatch="///", linewidth=0.8)
    axes.add_collection(hatching, autolim=False)


def _compute_ticks(axis: SweepAxis) -> tuple[Any, list[str]]:
    indices = np.arange(0, len(axis.values), -(-len(axis.values) // _MAX_TICKS))
    return indices, format_swept_values(axis.values[indices])


def _needs_log_scale(values: Any) -> bool:
    """Return whether the values are positive, span over a decade, and cluster at the low end."""
    low, middle, high = np.nanquantile(values, [0, 0.5, 1])
    return bool(low > 0 and high > 15 * low and middle < 0.4 * high)
