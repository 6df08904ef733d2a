"""Figures of the elasticity task: the moduli against the cycle, and the deformed box."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm

from solver.learning.tasks.elasticity import MODULUS_NAMES
from solver.report.figure import ReportFigure
from solver.report.learn.stage import MEDIAN_BAND_NOTE, LearnStageView, set_log_scale_if_wide
from solver.report.springs import build_box_outline
from solver.report.style import BLACK, DIVERGING, GREY, create_figure

_PLOTTED_STRAIN = 0.15  # the largest component, after magnification
_MAX_PLOTTED_EDGES = 40_000


def plot_moduli(stage: LearnStageView) -> ReportFigure:
    """Plot the error, Poisson's ratio and the moduli against the cycle, with the goals."""
    figure, (error_axes, *panels) = create_figure(2, 2, sharex=True)
    stage.draw_by_cycle(error_axes, "error")
    set_log_scale_if_wide(error_axes)
    if len(stage.groups) > 1:
        figure.legend(*error_axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    tasks = [stage.results.parameters(stage.name, int(group.runs[0])).task for group in stage.groups]
    for axes, name in zip(panels, MODULUS_NAMES, strict=True):
        stage.draw_by_cycle(axes, f"cycle_{name}")
        for goal in {getattr(task, name) for task in tasks} - {None}:
            axes.axhline(goal, color=GREY, linestyle="--", linewidth=1)
    caption = f"The error and the moduli at the end of each cycle. A goal is dashed. {MEDIAN_BAND_NOTE}"
    return ReportFigure("moduli", caption, figure)


def plot_deformed_box(stage: LearnStageView) -> ReportFigure:
    """Plot the trained network at rest, and its magnified response to a uniaxial stress along x."""
    run = stage.run
    box, position = run["box"].values, run["position"].values
    magnification = _PLOTTED_STRAIN / np.abs(np.linalg.solve(box, run["loaded_box"].values - box)).max()
    edges = np.flatnonzero(run["intact"].values > 0)
    if len(box) == 3:  # a slab, in which few edges hide each other
        depths = position[run["edge_nodes"].values[edges], 2].mean(axis=1) - position[:, 2].mean()
        edges = edges[np.abs(depths) < run["initial_rest_length"].values.mean() / 2]
    edges = edges[:: -(-len(edges) // _MAX_PLOTTED_EDGES) or 1]
    ratios = run["stiffness"].values[edges] / run["initial_stiffness"].values[edges]
    max_ratio = max(np.exp(np.abs(np.log(ratios)).max(initial=0)), 2)
    width = float(np.clip(20 / np.sqrt(len(edges) + 1), 0.15, 1.2))

    figure, panels = create_figure(columns=2, width=4.2, height=4.2, sharex=True, sharey=True)
    titles = "Trained, at rest", f"Loaded along x: Poisson's ratio {float(run['poisson_ratio']):.2f}"
    for axes, factor, title in zip(panels, (0, magnification), titles, strict=True):
        drawn_box = box + factor * (run["loaded_box"].values - box)
        nodes = position + factor * (run["loaded_position"].values - position)
        segments = (nodes - nodes.mean(axis=0))[run["edge_nodes"].values[edges]]
        segments[:, 1] += run["edge_image"].values[edges] @ drawn_box
        lines = LineCollection(
            list(segments[..., :2]),
            array=ratios,
            cmap=DIVERGING,
            norm=LogNorm(1 / max_ratio, max_ratio),
            linewidths=width * np.maximum(ratios, 0.25) ** 0.5,
            rasterized=len(edges) > 2000,
        )
        axes.add_collection(lines)
        for vectors, style in ((box, "--"), (drawn_box, "-")):
            outline = build_box_outline(vectors[:2, :2], np.zeros(2))
            axes.plot(*outline.T, color=BLACK, linestyle=style, linewidth=0.8)
        axes.set(title=title, aspect="equal", xlabel="x (length)", ylabel="y (length)")
        axes.label_outer()
    figure.colorbar(lines, ax=panels, label="stiffness / stiffness before training", shrink=0.75)
    caption = (
        f"{stage.run_label}: the trained network in its periodic box. The linear response is magnified "
        f"{magnification:.3g} times, and the box at rest is dashed."
    )
    if pruned_count := int((run["intact"] == 0).sum()):
        caption += f" {pruned_count:,} edges were pruned."
    if len(box) == 3:
        caption += " Only a slab normal to z is drawn."
    return ReportFigure("deformed-box", caption, figure)
