"""Growth against time (the paper's Fig. 2) and against load (Fig. S1)."""

from collections.abc import Iterator
from textwrap import fill
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from solver.core.arrays import Arrays, Floats
from solver.growth.load_curves import load_curves
from solver.report.ensembles import RunGroup, add_legend, format_point_label, group_runs
from solver.report.figure import ReportFigure
from solver.report.grow.series import (
    TIME_LABEL,
    append_units,
    clip_initial_transient,
    draw_mean_band,
    read_series,
)
from solver.report.style import BLACK, VERMILION, create_figure, select_colours

_VELOCITY_LABEL = "velocity (nm/s)"
_MAX_LOAD_GROUPS = 40
_MAX_LOAD_STEPS = 200
_LABEL_WIDTH = 24

# Each panel's label, and its one or two variables with their names in the legend.
_PANELS = {
    "front density": {"front_density": ""},
    "actin within 100 nm": {"tirf_actin": ""},
    "molecules within 100 nm": {"tirf_arp23": "Arp2/3", "tirf_caps": "caps"},
    "free ends within 100 nm": {"tirf_free_ends": ""},
    "propensity": {"branching_rate": "branching", "capping_rate": "capping"},
}
_VARIABLES = [name for variables in _PANELS.values() for name in variables]


def plot_time_course(stage: str, dataset: xr.Dataset) -> ReportFigure:
    """Plot the ensemble means of the load, height, velocity and front observables against time."""
    figure, (load, height, velocity, *other_panels) = create_figure(4, 2, height=1.9, sharex=True)
    time, groups = dataset.time.values, group_runs(dataset)
    for group in groups:
        heights = read_series(dataset, "barrier_height", group)
        draw_mean_band(
            load, time, read_series(dataset, "applied_load", group), group.colour, 2000, label=group.label
        )
        draw_mean_band(height, time, heights, group.colour)
        speeds = 1000 * np.diff(heights) / np.diff(time)
        draw_mean_band(velocity, (time[1:] + time[:-1]) / 2, speeds, group.colour, 100)
        series = {name: read_series(dataset, name, group) for name in _VARIABLES}
        _draw_panels(other_panels, dataset, time, series, group.colour, len(groups) == 1, max_points=200)
    for axes, label in zip(
        (load, height, velocity),
        (append_units("load", dataset.applied_load), "height (µm)", _VELOCITY_LABEL),
        strict=True,
    ):
        axes.set_ylabel(label)
    for axes in (velocity, *other_panels):
        clip_initial_transient(axes, dataset)
    for axes in other_panels[-2:]:
        axes.set_xlabel(TIME_LABEL)
    add_legend(load)
    caption = (
        "Growth against time: means over the runs, in bands of two standard errors. "
        "The burst of the initial filaments, in the first seconds, may leave the scale."
    )
    return ReportFigure("time-course", caption, figure, stage)


def generate_load_figures(stage: str, dataset: xr.Dataset) -> Iterator[ReportFigure]:
    """Yield the observables against load, if the load changes in steps or constant loads are swept."""
    sweep = [
        (group, _compute_load_curves(dataset, group))
        for group in group_runs(dataset)
        if _are_load_steps_sampled(dataset, group)
    ]
    if sweep and "load" in dataset.coords and all(len(curves["load"]) == 1 for _, curves in sweep):
        sweep = _join_curves_by_load(dataset)
    sweep = [(group, curves) for group, curves in sweep if 2 < len(curves["load"]) <= _MAX_LOAD_STEPS]
    if not sweep:
        return
    figure, (velocity, *other_panels) = create_figure(2, 3, width=3.0, height=2.5)
    for group, curves in sweep:
        marker_options: dict[str, Any] = {"marker": "o", "markersize": 3}
        draw_mean_band(
            velocity,
            curves["load"],
            1000 * curves["velocity"],
            group.colour,
            label=group.label,
            **marker_options,
        )
        _draw_panels(
            other_panels, dataset, curves["load"], curves, group.colour, len(sweep) == 1, **marker_options
        )
    velocity.set_ylabel(_VELOCITY_LABEL)
    for axes in (velocity, *other_panels):
        axes.set_xlabel(append_units("load", dataset.applied_load))
        axes.set_ylim(bottom=min(0, axes.dataLim.y0))
    add_legend(velocity)
    caption = "Growth against load: means over the second half of each step, in bands of two standard errors."
    yield ReportFigure("against-load", caption, figure, stage)


def _are_load_steps_sampled(dataset: xr.Dataset, group: RunGroup) -> bool:
    """Return whether the load changes only at sample times, so that no sample mixes two steps."""
    if "protocol_time" not in dataset:
        return True
    times = dataset.protocol_time[group.runs[0]].values
    return bool(np.isin(times[np.isfinite(times)][:-1], dataset.time.values).all())


def _compute_load_curves(dataset: xr.Dataset, group: RunGroup) -> Arrays:
    series = {name: read_series(dataset, name, group) for name in _VARIABLES}
    heights = read_series(dataset, "barrier_height", group)
    # Runs that end at a height have different durations, so only their common times are averaged.
    loads = dataset.applied_load[group.runs[0]].values[np.isfinite(heights).all(axis=0)]
    return load_curves(dataset.time.values, loads, heights, series)


def _join_curves_by_load(dataset: xr.Dataset) -> list[tuple[RunGroup, Arrays]]:
    """Join the points of a load sweep into one curve for each value of the other swept parameters."""
    points: dict[str, list[Arrays]] = {}
    for group in group_runs(dataset, _MAX_LOAD_GROUPS):
        label = format_point_label(dataset, group.runs[0], excluded="load")
        points.setdefault(label, []).append(_compute_load_curves(dataset, group))
    joined = []
    for (label, parts), colour in zip(points.items(), select_colours(len(points)), strict=True):
        parts = sorted((part for part in parts if len(part["load"]) == 1), key=lambda part: part["load"][0])
        run_count = min(len(part["velocity"]) for part in parts)
        curves = {name: np.hstack([part[name][:run_count] for part in parts]) for name in parts[0]}
        joined.append((RunGroup(label, np.arange(0), colour), curves))
    return joined


def _draw_panels(
    panels: list[Axes],
    dataset: xr.Dataset,
    x: Floats,
    series: Arrays,
    colour: str,
    is_single_group: bool,
    **line_options: Any,
) -> None:
    """Draw the variables of `_PANELS`. A panel's second is dashed, and recoloured if there is no sweep."""
    for axes, (label, variables) in zip(panels, _PANELS.items(), strict=True):
        styles: Any = ((colour, "-"), (VERMILION if is_single_group else colour, "--"))
        legend_handles = []
        for (name, legend), (line_colour, linestyle) in zip(variables.items(), styles, strict=False):
            draw_mean_band(axes, x, series[name], line_colour, linestyle=linestyle, **line_options)
            legend_handles.append(
                Line2D(
                    [], [], color=line_colour if is_single_group else BLACK, linestyle=linestyle, label=legend
                )
            )
        axes.set_ylabel(fill(append_units(label, dataset[name]), _LABEL_WIDTH))
        if len(legend_handles) > 1:
            axes.legend(handles=legend_handles)
