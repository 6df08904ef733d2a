"""Figures of `control` stages."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from solver.report.ensembles import RunGroup, add_legend, draw_median_band, group_runs
from solver.report.figure import ReportFigure
from solver.report.grow.series import append_units, compute_block_means
from solver.report.style import GREY, create_figure, escape_mathtext, select_colours
from solver.studies.results.datasets import StageDatasets

_CURVE_POINTS = 50
_MAX_COMPARED_GROUPS = 12
_TRACKING_ERROR_NOTE = (
    "The tracking error is the mean distance of the front density from its target, on fresh seeds."
)


def generate_figures(results: StageDatasets, stages: list[str]) -> Iterator[ReportFigure]:
    """Yield each stage's training figure, and a comparison of the stages of each dimension."""
    for stage in stages:
        yield _plot_training(stage, results[stage])
    for dimension, name in ((2, "controllers"), (3, "controllers-in-space")):
        comparable_stages = [stage for stage in stages if results.parameters(stage).dimension == dimension]
        if len(comparable_stages) > 1:
            yield _plot_comparison(name, results, comparable_stages[:_MAX_COMPARED_GROUPS])


def _plot_training(stage: str, dataset: xr.Dataset) -> ReportFigure:
    figure, (density_axes, learning_axes, error_axes) = create_figure(1, 3, width=3.1, height=2.7)
    groups = group_runs(dataset)
    for group in groups:
        runs = dataset[["steady_density", "learning_curve", "experience"]].isel(run=group.runs)
        draw_median_band(
            density_axes,
            dataset.action_load[group.runs[0]].values,
            runs.steady_density.values,
            group.colour,
            marker="o",
            markersize=3,
        )
        experience = runs.experience.values[0]
        experience = experience[np.isfinite(experience)]
        curves = runs.learning_curve.values.mean(axis=1)[:, : len(experience)]
        kiloseconds = compute_block_means(experience, _CURVE_POINTS) / 1000
        draw_median_band(learning_axes, kiloseconds, compute_block_means(curves, _CURVE_POINTS), group.colour)
        _draw_errors(error_axes, dataset, group, "tracking_error")
    _draw_baseline(error_axes, dataset, groups[0])
    density_axes.set(
        xlabel=append_units("constant load", dataset.action_load),
        ylabel=append_units("front density", dataset.steady_density),
    )
    learning_axes.set(
        xlabel="simulated training (1000 s)",
        ylabel=append_units("error in training", dataset.target),
        ylim=(0, None),
    )
    caption = (
        "Left: the densities that constant loads give. Middle: progress in training, averaged over the "
        f"targets. Right: the controller beside the best constant load. {_TRACKING_ERROR_NOTE} "
        "Bands span the quartiles of the runs."
    )
    return ReportFigure("training", caption, figure, stage)


def _plot_comparison(name: str, results: StageDatasets, stages: list[str]) -> ReportFigure:
    figure, (axes,) = create_figure(width=6.0, height=3.2)
    compared = [(stage, group) for stage in stages for group in group_runs(results[stage], 3)][
        :_MAX_COMPARED_GROUPS
    ]
    for (stage, group), colour in zip(compared, select_colours(len(compared)), strict=True):
        label = ", ".join(filter(None, (escape_mathtext(stage), group.label)))
        _draw_errors(axes, results[stage], group._replace(label=label, colour=colour), "tracking_error")
    _draw_baseline(axes, results[stages[0]], compared[0][1])
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return ReportFigure(name, f"The controllers compared. {_TRACKING_ERROR_NOTE}", figure)


def _draw_errors(axes: Axes, dataset: xr.Dataset, group: RunGroup, name: str, linestyle: str = "-") -> None:
    order = np.argsort(dataset.target.values)
    errors = dataset[name].isel(run=group.runs).values[:, order]
    line_options = {"marker": "o", "markersize": 3, "linestyle": linestyle}
    draw_median_band(
        axes, dataset.target.values[order], errors, group.colour, group.label or "controller", **line_options
    )


def _draw_baseline(axes: Axes, dataset: xr.Dataset, group: RunGroup) -> None:
    baseline = group._replace(label="best constant load", colour=GREY)
    _draw_errors(axes, dataset, baseline, "constant_tracking_error", "--")
    axes.set(
        xlabel=append_units("target", dataset.target),
        ylabel=append_units("tracking error", dataset.target),
        ylim=(0, None),
    )
    add_legend(axes)
