"""A protocol's alignment with steepest descent, and its effect on the Hessian's spectrum."""

import numpy as np

from solver.report.ensembles import add_legend, compute_quartiles, draw_median_band
from solver.report.figure import ReportFigure
from solver.report.learn.stage import MEDIAN_BAND_NOTE, LearnStageView, set_log_scale_if_wide
from solver.report.style import GREY, create_figure


def plot_alignment(stage: LearnStageView) -> ReportFigure | None:
    """Plot the error and `gradient_alignment` against the cycle, if the alignment was recorded."""
    if "gradient_alignment" not in stage.data or stage.data["gradient_alignment"].isnull().all():
        return None
    figure, (errors, cosines) = create_figure(columns=2)
    stage.draw_by_cycle(errors, "error", first_cycle=1)
    set_log_scale_if_wide(errors)
    errors.set_xscale("log")
    for index, group in enumerate(stage.groups):
        runs = stage.data[["alignment_cycle", "gradient_alignment"]].isel(run=group.runs)
        cycles = compute_quartiles(runs.alignment_cycle.where(runs.alignment_cycle > 0))[1]
        marker_options = {"marker": "ox+"[index % 3], "markersize": 5}  # lines can lie on one another
        draw_median_band(
            cosines, cycles, runs.gradient_alignment, group.colour, group.label, **marker_options
        )
    cosines.axhline(0, color=GREY, linewidth=1)
    cosines.set(xlabel="cycle", xscale="log", ylabel="cosine with steepest descent", ylim=(-1.05, 1.05))
    add_legend(cosines)
    caption = (
        "The error, and the cosine between a cycle's update and steepest descent of the squared residuals. "
        "At 1 the update follows the gradient, and below 0 it climbs. "
    )
    return ReportFigure("alignment", caption + MEDIAN_BAND_NOTE, figure)


def plot_spectrum(stage: LearnStageView) -> ReportFigure | None:
    """Plot the lowest eigenvalues before and after training, if they were computed."""
    if "eigenvalue" not in stage.data:
        return None
    figure, (values, ratios) = create_figure(columns=2)
    modes = np.arange(1, stage.data.sizes["mode"] + 1)
    for group in stage.groups:
        runs = stage.data[["eigenvalue", "untrained_eigenvalue"]].isel(run=group.runs)
        untrained, label = runs.untrained_eigenvalue, "" if group.label else "untrained"
        draw_median_band(values, modes, runs.eigenvalue, group.colour, group.label or "trained", marker=".")
        draw_median_band(
            values, modes, untrained, group.colour if group.label else GREY, label, linestyle="--"
        )
        draw_median_band(
            ratios, modes, runs.eigenvalue / untrained.where(untrained > 0), group.colour, marker="."
        )
    ratios.axhline(1, color=GREY, linewidth=1)
    values.set(xlabel="mode", ylabel="eigenvalue (1/time)")
    ratios.set(xlabel="mode", ylabel="trained over untrained")
    for axes in (values, ratios):
        axes.locator_params(axis="x", integer=True)
    add_legend(values)
    caption = (
        "The Hessian's lowest eigenvalues with the sources released, before (dashed) and after training. "
        "Rigid motions are left out. "
    )
    return ReportFigure("spectrum", caption + MEDIAN_BAND_NOTE, figure)
