"""Heat and work, entropy production (the paper's Fig. S5), and both sides of the speed limit (Eq. 1)."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from solver.growth.model import DECISION_INTERVAL, GrowthModel
from solver.growth.thermodynamics import compute_system_entropy, speed_limit
from solver.report.ensembles import RunGroup, add_legend, group_runs
from solver.report.figure import ReportFigure
from solver.report.grow.series import (
    TIME_LABEL,
    append_units,
    clip_initial_transient,
    compute_block_means,
    draw_mean_band,
    read_series,
)
from solver.report.style import BLACK, BLUE, GREEN, VERMILION, create_figure
from solver.studies.results.datasets import StageDatasets

_MIN_ENTROPY_RUNS = 20  # to estimate the entropy of the front density
_MAX_PLOTTED_POINTS = 1000
_IRREVERSIBILITY_NOTE = "Capping and branching have no reverse, so their entropy production is left out."


def generate_thermodynamics_figures(results: StageDatasets, stage: str) -> Iterator[ReportFigure]:
    """Yield the heat, work and entropy production, and the speed limit for an ensemble under feedback."""
    dataset = results[stage]
    groups = [group for group in group_runs(dataset) if np.isfinite(dataset.heat[group.runs[0], 1:2]).any()]
    if not groups:
        return
    time = dataset.time.values
    figure, (energy, production) = create_figure(1, 2, height=2.6)
    for group in groups:
        draw_mean_band(energy, time, read_series(dataset, "heat", group) / 1000, group.colour)
        draw_mean_band(energy, time, read_series(dataset, "work", group) / 1000, group.colour, linestyle="--")
        rates = read_series(dataset, "entropy_production", group)[:, 1:]
        draw_mean_band(
            production, time[1:], rates, group.colour, _MAX_PLOTTED_POINTS, label=group.label, linewidth=1
        )
    energy.set(xlabel=TIME_LABEL, ylabel=append_units("energy so far", dataset.heat, "1000 "))
    energy.legend(handles=energy.lines[:2], labels=["heat", "work"])
    production.set(xlabel=TIME_LABEL, ylabel=append_units("entropy production", dataset.entropy_production))
    clip_initial_transient(production, dataset)
    add_legend(production)
    caption = (
        f"Heat given to the medium, work done on the barrier, and entropy production. {_IRREVERSIBILITY_NOTE}"
    )
    yield ReportFigure("entropy-production", caption, figure, stage)

    groups = [group for group in groups if len(read_series(dataset, "heat", group)) >= _MIN_ENTROPY_RUNS]
    if groups and "target_density" in dataset and time[1] <= DECISION_INTERVAL:
        figure, panels = create_figure(len(groups), 2, height=2.6 if len(groups) == 1 else 1.9)
        for group, (entropy_axes, rate_axes) in zip(groups, panels.reshape(-1, 2), strict=True):
            _draw_speed_limit(
                entropy_axes, rate_axes, dataset, group, results.parameters(stage, int(group.runs[0]))
            )
        panels[1].legend(loc="center left", bbox_to_anchor=(1, 0.5))
        caption = (
            "The entropy of the front density over the runs, and the speed limit: its fall, -dS/dt, cannot "
            "exceed the entropy production plus the information rate, of which an upper bound is shown. "
            f"Growth dissipates so much that the limit is far from tight. {_IRREVERSIBILITY_NOTE}"
        )
        yield ReportFigure("speed-limit", caption, figure, stage)


def _draw_speed_limit(
    entropy_axes: Axes, rate_axes: Axes, dataset: xr.Dataset, group: RunGroup, model: GrowthModel
) -> None:
    time = dataset.time.values
    densities, loads, heat = (
        read_series(dataset, name, group) for name in ("front_density", "applied_load", "heat")
    )
    limit = speed_limit(time, densities, loads, heat * model.reported_area, dimension=model.dimension)
    sample_count = len(limit.time) + 1
    entropies = compute_system_entropy(densities[:, :sample_count], model.dimension)
    entropy_axes.plot(
        compute_block_means(time[:sample_count], _MAX_PLOTTED_POINTS),
        compute_block_means(entropies, _MAX_PLOTTED_POINTS),
        color=BLACK,
        linewidth=1,
    )
    entropy_axes.set(xlabel=TIME_LABEL, ylabel="system entropy S (kB)", title=group.label)
    lines = (
        (limit.bound, BLUE, "the bound"),
        (limit.information, GREEN, "information"),
        (limit.encoding, VERMILION, "-dS/dt"),
    )
    for values, colour, label in lines:
        rate_axes.plot(
            compute_block_means(limit.time, _MAX_PLOTTED_POINTS),
            compute_block_means(values, _MAX_PLOTTED_POINTS),
            color=colour,
            linewidth=0.8,
            label=label,
        )
    rate_axes.set(xlabel=TIME_LABEL, ylabel="rate (kB/s)")
    rate_axes.set_yscale("symlog", linthresh=1)
