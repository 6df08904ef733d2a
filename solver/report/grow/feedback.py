"""Growth under a controller (the paper's Fig. 3 and S4), and its open-loop replay."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from solver.core.arrays import Floats
from solver.report.ensembles import RunGroup, add_legend, compute_quartiles, draw_median_band, group_runs
from solver.report.figure import ReportFigure
from solver.report.grow.series import (
    TIME_LABEL,
    append_units,
    clip_initial_transient,
    compute_ensemble_mean,
    draw_mean_band,
    read_series,
)
from solver.report.style import BLACK, BLUE, ORANGE, SKY, VERMILION, create_figure
from solver.studies.results.datasets import StageDatasets

_MAX_PLOTTED_POINTS = 1000
_HEIGHT_BINS = 60
_LAYER_DENSITIES = {
    "layer_density": ("front", SKY, -0.2),
    "layer_material_density": ("material", ORANGE, 0.2),
}


def plot_feedback(stage: str, dataset: xr.Dataset) -> ReportFigure:
    """Plot the load, the front density and the layers' densities, in a row for each sweep point."""
    groups = group_runs(dataset)
    figure, panels = create_figure(len(groups), 4, width=2.8, height=2.6 if len(groups) == 1 else 1.9)
    time = dataset.time.values
    for group, (load, density, profile, layers) in zip(groups, panels.reshape(-1, 4), strict=True):
        loads, densities = (
            read_series(dataset, "applied_load", group),
            read_series(dataset, "front_density", group),
        )
        _draw_band(load, time, loads, BLUE, mean=True)
        _draw_band(density, time, densities, BLUE)
        _draw_target(density, dataset, group)
        _draw_profile(profile, dataset, group, densities)
        _draw_layers(layers, dataset, group)
        load.set(xlabel=TIME_LABEL, ylabel=append_units("load", dataset.applied_load))
        density.set(
            xlabel=TIME_LABEL, ylabel=append_units("front density", dataset.front_density), title=group.label
        )
        profile.set(
            xlabel="height (µm)", ylabel=append_units("front density", dataset.front_density), ylim=(0, None)
        )
    add_legend(panels[1])
    add_legend(panels[3], loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    caption = (
        "Growth under feedback: the mean load that the controller chose, the median front density against "
        "time and against height, and each layer's density. The controller holds that of the front. The "
        "material is denser, since filaments go on growing behind the front. Bands and bars span the "
        "quartiles of the runs. The burst of the initial filaments may leave the scale."
    )
    return ReportFigure("feedback", caption, figure, stage)


def plot_replay(results: StageDatasets, stage: str) -> ReportFigure:
    """Plot an open-loop replay beside the controlled stage whose loads it applies."""
    parameters = results.parameters(stage)
    dataset, controlled = results[stage], results[parameters.replay]
    # A replay in a result file of 0.2.0 has no protocol_load, and applied the mean load.
    is_mean = parameters.replay_load == "mean" or "protocol_load" not in dataset
    figure, (load, density, error) = create_figure(1, 3, width=3.1, height=2.6)
    controlled_group, replayed_group = group_runs(controlled)[0], group_runs(dataset)[0]
    if is_mean:
        replayed_targets = _compute_median_target(controlled, controlled_group)[None]
    else:
        sources = dataset.replica.values[replayed_group.runs] % controlled.sizes["run"]
        replayed_targets = read_series(controlled, "target_density", replayed_group._replace(runs=sources))
    ensembles = (
        (
            controlled,
            controlled_group,
            BLUE,
            "feedback",
            read_series(controlled, "target_density", controlled_group),
        ),
        (dataset, replayed_group, VERMILION, "open loop", replayed_targets),
    )
    errors = []
    for data, group, colour, label, targets in ensembles:
        time, densities = data.time.values, read_series(data, "front_density", group)
        _draw_band(load, time, read_series(data, "applied_load", group), colour, mean=True, label=label)
        _draw_band(density, time, densities, colour)
        # A target holds over the interval that leads up to its sample, and there is none after the end.
        samples = np.searchsorted(controlled.time.values, time)
        targets = np.pad(targets, ((0, 0), (0, 1)), constant_values=np.nan)[:, samples]
        runs = len(densities) if len(targets) == 1 else min(len(densities), len(targets))
        distances = np.abs(densities[:runs] - targets[:runs])
        draw_mean_band(error, time, distances, colour, 100)
        errors.append(distances[np.isfinite(distances)].mean() if np.isfinite(distances).any() else np.nan)
    _draw_target(density, controlled, controlled_group)
    load.set(xlabel=TIME_LABEL, ylabel=append_units("load", dataset.applied_load))
    density.set(xlabel=TIME_LABEL, ylabel=append_units("front density", dataset.front_density))
    error.set(
        xlabel=TIME_LABEL, ylabel=append_units("distance from target", dataset.front_density), ylim=(0, None)
    )
    add_legend(load)
    add_legend(density)
    load_description = "the mean load of all runs" if is_mean else "the recorded loads of one run"
    caption = (
        f"Each run is given {load_description} of {parameters.replay}, without feedback. The mean "
        f"distance from the target is {errors[0]:.2f} with feedback and {errors[1]:.2f} without. The bands "
        "of the first two panels span the quartiles."
    )
    return ReportFigure("replay", caption, figure, stage)


def _draw_layers(axes: Axes, dataset: xr.Dataset, group: RunGroup) -> None:
    targets = dataset.layer_target[group.runs[0]].values
    layer_numbers = np.flatnonzero(np.isfinite(targets)) + 1
    for name, (label, colour, bar_offset) in _LAYER_DENSITIES.items():
        if name in dataset:
            low, median, high = compute_quartiles(
                dataset[name].isel(run=group.runs).values[:, : len(layer_numbers)]
            )
            axes.bar(
                layer_numbers + bar_offset,
                median,
                0.4,
                yerr=[median - low, high - median],
                color=colour,
                label=label,
            )
    axes.hlines(targets[: len(layer_numbers)], layer_numbers - 0.4, layer_numbers, BLACK, "--", linewidth=1)
    axes.set(xlabel="layer", ylabel=append_units("density", dataset.front_density))
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)


def _draw_band(
    axes: Axes, time: Floats, values: Floats, colour: str, mean: bool = False, label: str = ""
) -> None:
    sample_step = -(-len(time) // _MAX_PLOTTED_POINTS)
    time, values = time[::sample_step], values[:, ::sample_step]
    average = compute_ensemble_mean(values)[0]
    draw_median_band(
        axes, time, np.where(np.isnan(average), np.nan, values), colour, linewidth=0 if mean else 1
    )
    if mean:
        axes.plot(time, average, color=colour, linewidth=1, label=label)


def _compute_median_target(dataset: xr.Dataset, group: RunGroup) -> Floats:
    """Return the median target density over the group's runs at each time."""
    targets = read_series(dataset, "target_density", group)
    return np.where(np.isnan(compute_ensemble_mean(targets)[0]), np.nan, compute_quartiles(targets)[1])


def _draw_target(axes: Axes, dataset: xr.Dataset, group: RunGroup) -> None:
    targets = _compute_median_target(dataset, group)
    axes.plot(dataset.time.values, targets, "--", color=BLACK, linewidth=1, label="target")
    clip_initial_transient(axes, dataset)


def _draw_profile(axes: Axes, dataset: xr.Dataset, group: RunGroup, densities: Floats) -> None:
    """Draw the front density against height, averaged for each run over the samples in each height bin."""
    heights = read_series(dataset, "barrier_height", group)
    run, sample = np.nonzero(np.isfinite(heights))
    top = np.median(dataset.final_height.values[group.runs])
    edges = (np.arange(len(heights) + 1) - 0.5, np.linspace(0, top, _HEIGHT_BINS + 1))
    sums = np.histogram2d(run, heights[run, sample], edges, weights=densities[run, sample])[0]
    counts = np.histogram2d(run, heights[run, sample], edges)[0]
    centres, means = (edges[1][1:] + edges[1][:-1]) / 2, sums / np.where(counts, counts, np.nan)
    visited = counts.any(axis=0)  # a fast barrier can cross a bin between two samples
    draw_median_band(axes, centres[visited], means[:, visited], BLUE)
    targets = dataset.layer_target[group.runs[0]].values
    bottoms = np.median(dataset.layer_bottom.isel(run=group.runs).values, axis=0)[np.isfinite(targets)]
    axes.hlines(targets[: len(bottoms)], bottoms, np.r_[bottoms[1:], top], BLACK, "--", linewidth=1)
