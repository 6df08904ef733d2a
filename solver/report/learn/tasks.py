"""Figures that apply to a single type of task."""

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from solver.report.ensembles import (
    add_legend,
    draw_median_band,
    get_done_mask,
    get_swept_parameters,
    select_evenly_spaced,
    split_sweep_points,
)
from solver.report.figure import ReportFigure
from solver.report.learn.stage import MEDIAN_BAND_NOTE, LearnStageView, set_log_scale_if_wide
from solver.report.style import BLUE, GREY, ORANGE, SKY, create_figure, escape_mathtext, select_colours
from solver.report.sweeps import HATCHED_CELL_NOTE, build_sweep_axis, draw_grid

_PHASES = {"no learning": "#EEEEEE", "conserved geometry": SKY, "altered geometry": ORANGE}
_MAX_PLOTTED_EXAMPLES = 500
_STRIPES_PER_CELL = 20


def plot_classification(stage: LearnStageView) -> ReportFigure | None:
    """Plot the held-out accuracy against the cycle, and each test input's distances from the goals."""
    if "accuracy" not in stage.data:
        return None
    figure, (accuracy, residual_axes) = create_figure(columns=2)
    for group in stage.groups:
        runs = stage.data[["test_cycle", "test_accuracy", "test_score"]].isel(run=group.runs)
        cycles = np.where(runs.test_cycle[0] < 0, np.nan, runs.test_cycle[0])
        draw_median_band(
            accuracy, cycles, runs.test_accuracy, group.colour, group.label or "accuracy", marker="o"
        )
        label = "" if group.label else "score"
        draw_median_band(accuracy, cycles, runs.test_score, group.colour, label, linestyle="--")
        if "bias_only_accuracy" in stage.data:
            baseline = np.median(stage.data["bias_only_accuracy"].values[group.runs])
            accuracy.axhline(
                baseline, color=group.colour, linestyle=":", label="" if group.label else "bias only"
            )
    accuracy.set(xlabel="cycle", ylabel="fraction of held-out inputs", ylim=(-0.03, 1.03))
    add_legend(accuracy)

    run = stage.run
    distances, names = np.abs(run.test_strain - run.goal).values, run.class_name.values
    for target, colour in enumerate(select_colours(len(names))):
        class_distances = distances[run.test_class.values == target]
        nearest_other = np.delete(class_distances, target, axis=1).min(axis=1)
        residual_axes.plot(
            class_distances[:, target],
            nearest_other,
            "o",
            color=colour,
            markersize=3,
            label=escape_mathtext(names[target]),
        )
    residual_axes.axline((0, 0), slope=1, color=GREY, linewidth=1)
    residual_axes.set(
        xlabel="true target from its goal (length)", ylabel="nearest other from its goal (length)"
    )
    residual_axes.locator_params(axis="x", nbins=5)
    residual_axes.legend(title="class", ncols=1 + len(names) // 9, loc="upper left", bbox_to_anchor=(1, 1))
    requirement = "the margin" if "margin" in stage.data else "the target within 10% of its goal"
    caption = (
        f"Left: accuracy on held-out inputs, and (dashed) the score, which also requires {requirement}; "
        "medians and quartiles. A dotted line is the untrained network with a "
        f"fitted bias on each target. Right: {stage.run_label} after training. "
        "Inputs above the line are classified correctly."
    )
    return ReportFigure("classification", caption, figure)


def plot_task_errors(stage: LearnStageView) -> ReportFigure | None:
    """Plot the error of each of several tasks against the cycle, at the example run's sweep point."""
    if "task_error" not in stage.run or not stage.parameters.tasks:
        return None
    figure, (axes,) = create_figure(columns=1)
    group = next((group for group in stage.groups if stage.run_index in group.runs), stage.groups[0])
    cycles, errors = stage.read_by_cycle("task_error", group)
    for index, colour in enumerate(select_colours(errors.shape[2])):
        if not np.isnan(errors[:, :, index]).all():
            draw_median_band(axes, cycles, errors[:, :, index], colour, f"tasks[{index}]")
    axes.set(xlabel="cycle", ylabel="error")
    set_log_scale_if_wide(axes)
    add_legend(axes)
    location = f" at {group.label}" if group.label else ""
    caption = f"The error of each task{location}, while the tasks are trained in turn. {MEDIAN_BAND_NOTE}"
    return ReportFigure("task-errors", caption, figure)


def plot_regression(stage: LearnStageView) -> ReportFigure | None:
    """Plot the held-out error against the cycle, and the outputs against their goals."""
    if "test_goal" not in stage.data:
        return None
    figure, (errors, fit) = create_figure(columns=2)
    for group in stage.groups:
        runs = stage.data[["test_cycle", "test_error"]].isel(run=group.runs)
        cycles = np.where(runs.test_cycle[0] < 0, np.nan, runs.test_cycle[0])
        draw_median_band(errors, cycles, runs.test_error, group.colour, group.label, marker="o")
    errors.set(xlabel="cycle", ylabel="error on held-out examples")
    set_log_scale_if_wide(errors)
    add_legend(errors)

    run = stage.run.isel(pattern=select_evenly_spaced(stage.run.sizes["pattern"], _MAX_PLOTTED_EXAMPLES))
    for name, colour, label in (
        ("untrained_test_strain", GREY, "untrained"),
        ("test_strain", BLUE, "trained"),
    ):
        fit.plot(
            run.test_goal.values.ravel(),
            run[name].values.ravel(),
            "o",
            color=colour,
            markersize=3,
            label=label,
        )
    fit.axline((0, 0), slope=1, color=GREY, linewidth=1, zorder=0)
    fit.set(xlabel="goal (length)", ylabel="output (length)")
    fit.locator_params(axis="x", nbins=5)
    add_legend(fit)
    caption = (
        "Left: the error on examples that training never saw; medians and quartiles. "
        f"Right: the outputs of {stage.run_label} under them. A perfect fit lies on the line."
    )
    return ReportFigure("regression", caption, figure)


def plot_adaptation(stage: LearnStageView) -> ReportFigure | None:
    """Plot the protected region's strain at the start and end of each episode."""
    if "episode_end" not in stage.data:
        return None
    figure, (axes,) = create_figure(width=4.5)
    episodes = np.arange(1, stage.data.sizes["episode"] + 1)
    for group in stage.groups:
        runs = stage.data[["episode_first_error", "episode_last_error"]].isel(run=group.runs)
        for errors, style, label in (
            (runs.episode_first_error, "o--", "start"),
            (runs.episode_last_error, "s-", "end"),
        ):
            name = label
            if group.label:  # a sweep has one legend entry for each point
                name = group.label if label == "end" else ""
            draw_median_band(axes, episodes, errors, group.colour, name, marker=style[0], linestyle=style[1:])
    axes.set(xlabel="episode", ylabel="summed |target strain| (length)", ylim=(0, None))
    axes.locator_params(axis="x", integer=True)
    add_legend(axes)
    caption = (
        "The protected region's strain as each perturbation arrives (dashed), and after training under it."
    )
    return ReportFigure("adaptation", caption, figure)


def plot_phases(stage: LearnStageView) -> ReportFigure | None:
    """Plot a phase diagram for a sweep of two parameters, and each phase's fraction for any other sweep."""
    swept_names = get_swept_parameters(stage.data)
    if "phase" not in stage.data or not swept_names:
        return None
    figure, (axes,) = create_figure(width=5.5, height=3.2)
    phase, done = stage.data["phase"].values, get_done_mask(stage.data)
    if len(swept_names) == 2:
        x_axis, y_axis = (build_sweep_axis(stage.data[name]) for name in swept_names)
        rows, columns = len(y_axis.values), len(x_axis.values)
        grid, fractions = (
            np.full((rows, columns, _STRIPES_PER_CELL), np.nan),
            (np.arange(_STRIPES_PER_CELL) + 0.5) / _STRIPES_PER_CELL,
        )
        for runs in split_sweep_points(stage.data):
            grid[y_axis.value_indices[runs[0]], x_axis.value_indices[runs[0]]] = np.quantile(
                phase[runs], fractions, method="inverted_cdf"
            )
        draw_grid(
            axes,
            x_axis,
            y_axis,
            grid.reshape(rows, -1),
            done,
            cmap=ListedColormap(list(_PHASES.values())),
            vmin=0,
            vmax=2,
        )
        axes.vlines(np.arange(1, columns) - 0.5, -0.5, rows - 0.5, "white")
        axes.hlines(np.arange(1, rows) - 0.5, -0.5, columns - 0.5, "white")
        caption = "Each sweep point's cell is divided as its done runs are among the phases."
        if not done.all():
            caption += HATCHED_CELL_NOTE
    else:
        fractions = np.array(
            [np.bincount(phase[group.runs], minlength=3) / len(group.runs) for group in stage.groups]
        )
        for index, colour in enumerate(_PHASES.values()):
            labels = [group.label for group in stage.groups]
            axes.barh(labels, fractions[:, index], left=fractions[:, :index].sum(axis=1), color=colour)
        axes.set_xlabel("fraction of runs")
        caption = "The phases at each sweep point."
    figure.legend(
        handles=[Patch(color=colour, label=name) for name, colour in _PHASES.items()],
        loc="outside right center",
    )
    rule = " Geometry is altered if a triangle has turned over, or an edge has changed its length by half."
    return ReportFigure("phases", caption + rule, figure)
