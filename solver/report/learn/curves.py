"""Curves against the cycle, against the input, and against time within a cycle."""

import numpy as np
from matplotlib.axes import Axes

from solver.report.ensembles import add_legend, draw_median_band
from solver.report.figure import ReportFigure
from solver.report.learn.stage import MEDIAN_BAND_NOTE, LearnStageView, set_log_scale_if_wide
from solver.report.style import GREY, PALETTE, create_figure, format_axis_label, select_colours

_MAX_COMPARED_STAGES = 8


def plot_learning_curve(stage: LearnStageView) -> ReportFigure:
    """Plot the error and the target strain against the cycle, with counts of abnormal runs in the caption."""
    has_error = "error" in stage.data
    figure, axes = create_figure(columns=1 + has_error)
    stage.draw_by_cycle(axes[-1], "target_strain")
    caption = "The target's strain at the end of each cycle. "
    if has_error:
        stage.draw_by_cycle(axes[0], "error")
        set_log_scale_if_wide(axes[0])
        caption = "The error and the target's strain at the end of each cycle. "
        floor = stage.parameters.create_task().estimate_error_floor()
        if (
            floor
            and len(stage.groups) == 1
            and axes[0].get_yscale() == "log"
            and floor > axes[0].get_ylim()[0] / 3
        ):
            axes[0].axhline(floor, color=GREY, linestyle=":", label="predicted floor")
        plotted_runs = np.concatenate([group.runs for group in stage.groups])
        goals = np.unique(stage.data["goal"].values[plotted_runs] if "goal" in stage.data else [])
        for goal in goals if len(goals) <= len(PALETTE) // 2 else ():
            axes[1].axhline(goal, color=GREY, linestyle="--", linewidth=1)
    add_legend(axes[0])
    caption += MEDIAN_BAND_NOTE + _mark_simulated_cycles(stage, axes)
    flags = {
        "inverted_triangles": "turned triangles over",
        "input_inverted_triangles": "were buckled by the input alone",
        "snap_cycle": "snapped through",
        "bounded_edges": "have stiffnesses at a bound",
    }
    done = stage.data.status == 0
    flagged = [
        f" {count} of {int(done.sum())} runs {text}."
        for name, text in flags.items()
        if name in stage.data and (count := int((stage.data[name] > 0).sum()))
    ]
    return ReportFigure("learning-curve", caption + "".join(flagged), figure)


def _mark_simulated_cycles(stage: LearnStageView, panels: list[Axes]) -> str:
    """If the example run skipped cycles, mark the simulated ones and return a caption sentence on them."""
    run = stage.run
    if "simulated" not in run or run.simulated.all():
        return ""
    cycles = np.flatnonzero(run.simulated.values)
    for axes in panels:
        axes.plot(
            cycles, 0.015 + 0 * cycles, "|", color=GREY, markersize=5, transform=axes.get_xaxis_transform()
        )
    return (
        f" Ticks along the bottom mark the {len(cycles) - 1:,} cycles that run {stage.run_index} simulated; "
        "its curve is interpolated between them."
    )


def plot_response(stage: LearnStageView) -> ReportFigure | None:
    """Plot the output against the input before and after training, if it was probed."""
    if "trained_response" not in stage.data:
        return None
    figure, (response, gain) = create_figure(columns=2)
    input_fractions = stage.data["input_share"].values
    for group in stage.groups:
        runs = stage.data[["trained_response", "untrained_response", "gain", "untrained_gain"]]
        runs = runs.isel(run=group.runs, target=0)
        draw_median_band(
            response,
            input_fractions,
            runs.trained_response,
            group.colour,
            group.label or "trained",
            marker=".",
        )
        label = "" if group.label else "untrained"
        draw_median_band(
            response,
            input_fractions,
            runs.untrained_response,
            group.colour if group.label else GREY,
            label,
            ls="--",
        )
        gain.plot(runs.untrained_gain, runs.gain, "o", color=group.colour, markersize=3)
    gain.axline((0, 0), slope=1, color=GREY, linewidth=1, zorder=0)
    response.set(xlabel=format_axis_label(stage.data["input_share"]), ylabel=stage.output_label)
    gain.set(xlabel="gain before training", ylabel="gain after training")
    gain.locator_params(axis="x", nbins=5)
    add_legend(response)
    caption = (
        "The first target's strain at rest against the input, before (dashed) and after training. "
        "Its value with no input is a learned offset. The gain, which is what the input adds to that, "
        "is unchanged on the grey line."
    )
    return ReportFigure("response", caption, figure)


def plot_work(stage: LearnStageView) -> ReportFigure | None:
    """Plot the drive's work and the remodelling in each cycle, if they were recorded."""
    if stage.data.sizes["cycle"] < 3 or "work" not in stage.data:
        return None
    figure, (work, remodelling_axes) = create_figure(columns=2)
    stage.draw_by_cycle(work, "work", first_cycle=1)
    set_log_scale_if_wide(work)
    work.set_ylabel("work in the cycle (force length)")
    for group in stage.groups:
        for name, style, label in (
            ("remodelling", "--", "in the rise"),
            ("retained_remodelling", "-", "kept"),
        ):
            cycles, values = stage.read_by_cycle(name, group, first_cycle=1)
            draw_median_band(
                remodelling_axes,
                cycles,
                values,
                group.colour,
                label if group is stage.groups[0] else "",
                ls=style,
            )
    remodelling_axes.set(xlabel="cycle", ylabel=f"summed |change| of {_get_learned_label(stage)}")
    add_legend(work)
    add_legend(remodelling_axes)
    caption = (
        "The work that the drive does in each cycle, and how much of the rise's remodelling the fall leaves. "
    )
    return ReportFigure("effort", caption + MEDIAN_BAND_NOTE, figure)


def plot_turnover(stage: LearnStageView) -> ReportFigure | None:
    """Plot the turnover events, the mean degree and the surviving edges, if the stage has turnover."""
    if "severed" not in stage.data:
        return None
    figure, axes = create_figure(columns=3, width=3.0)
    for panel, name in zip(axes, ("severed", "degree", "survival"), strict=True):
        stage.draw_by_cycle(panel, name)
    for group in stage.groups:
        draw_median_band(axes[0], *stage.read_by_cycle("reconnected", group), group.colour, linestyle="--")
    axes[0].set_ylabel("cuts, and returns (dashed)")
    add_legend(axes[0])
    return ReportFigure(
        "turnover",
        f"Turnover events so far, connectivity, and the edges that survive. {MEDIAN_BAND_NOTE}",
        figure,
    )


def plot_trace(stage: LearnStageView) -> ReportFigure | None:
    """Plot the strain, active force and learned quantity within the traced cycle, if there is one."""
    run, parameters = stage.run, stage.parameters
    if parameters.trace is None:
        return None
    figure, (strain, force, learned) = create_figure(rows=3, width=5.5, height=1.7, sharex=True)
    for index, edge in enumerate(run.trace_edge.values[: len(PALETTE)]):
        first, second = run.edge_nodes.values[edge] + parameters.first_index
        edge_trace = run.isel(traced=index)
        name = f"{first}\N{EN DASH}{second}"
        if edge in run.target_edge.values:
            name += " (target)"
        strain.plot(run.trace_time, edge_trace.trace_strain - edge_trace.trace_strain[0], label=name)
        force.plot(run.trace_time, edge_trace.trace_active_force)
        learned.plot(run.trace_time, edge_trace.trace_learned - edge_trace.trace_learned[0])
    if parameters.model.rule == "rest_length":
        for sign in (-1, 1):
            force.axhline(
                sign * parameters.compute_threshold(parameters.trace.cycle), color=GREY, ls="--", linewidth=1
            )
    for panel in (strain, force, learned):
        panel.axvline(parameters.drive.rise_time, color=GREY, linestyle=":", linewidth=1)
    strain.set_ylabel("change of strain\n(length)")
    force.set_ylabel("active force ξ m\n(force)")
    learned.set(xlabel=format_axis_label(run.trace_time), ylabel=f"change of\n{_get_learned_label(stage)}")
    strain.legend(title="edge")
    caption = (
        f"{stage.run_label}, within cycle {parameters.trace.cycle}. The rise ends at the dotted line, "
        "and dashed lines mark the threshold of the rest-length rule."
    )
    return ReportFigure("trace", caption, figure)


def plot_stage_comparison(stages: list[LearnStageView]) -> ReportFigure | None:
    """Plot the learning curves of the stages that have no sweep, such as a run and its controls."""
    unswept_stages = [stage for stage in stages if len(stage.groups) == 1 and "error" in stage.data][
        :_MAX_COMPARED_STAGES
    ]
    if len(unswept_stages) < 2:
        return None
    figure, (axes,) = create_figure(width=5.5, height=3.2)
    for stage, colour in zip(unswept_stages, select_colours(len(unswept_stages)), strict=True):
        draw_median_band(axes, *stage.read_by_cycle("error", stage.groups[0]), colour, stage.name)
    set_log_scale_if_wide(axes)
    axes.set(xlabel="cycle", ylabel="error")
    figure.legend(loc="outside right center")
    return ReportFigure("learning-stages", f"The error in each stage. {MEDIAN_BAND_NOTE}", figure)


def _get_learned_label(stage: LearnStageView) -> str:
    return "k (1/time)" if stage.parameters.model.learns_stiffness else "L₀ (length)"
