"""Figures of `design` stages."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from solver.inverse.design.parameters import DesignParameters
from solver.inverse.design.strain import MAX_MODEL_STRAIN
from solver.report.ensembles import format_point_label, group_runs
from solver.report.figure import ReportFigure
from solver.report.grow.side_view import (
    compute_wrapped_segments,
    describe_slice,
    get_height_axis,
    select_visible_filaments,
)
from solver.report.style import BLACK, GREY, PALETTE, create_figure, format_axis_label, format_units
from solver.studies.results.datasets import StageDatasets

_MAX_PLOTTED_DESIGNS = 4
_MAX_ASPECT_RATIO = 3  # height over width of the network panel
_LAYER_COLOURS = PALETTE[:6]


def generate_figures(results: StageDatasets, stages: list[str]) -> Iterator[ReportFigure]:
    """Yield the design figure of the first run of up to `_MAX_PLOTTED_DESIGNS` sweep points of each stage."""
    for stage in stages:
        groups = group_runs(results[stage], _MAX_PLOTTED_DESIGNS)
        for group in groups:
            index = int(group.runs[0])
            name = "design" if len(groups) == 1 else f"design-{index}"
            run_label = ", ".join(filter(None, (f"Run {index}", format_point_label(results[stage], index))))
            yield _plot_design(
                results.run(stage, index), results.parameters(stage, index), name, run_label, stage
            )


def _plot_design(
    run: xr.Dataset, design: DesignParameters, name: str, run_label: str, stage: str
) -> ReportFigure:
    quantities = list(dict.fromkeys(layer.quantity for layer in design.layers))
    has_strain = "peak_strain" in run and bool(np.isfinite(run.peak_strain).any())
    panel_count = 2 + len(quantities) + int(has_strain)
    figure, (network_axes, *profiles, protocol) = create_figure(1, panel_count, width=3.0, height=3.8)
    if has_strain:
        _draw_strain(profiles.pop(), run, design)
    _draw_network(network_axes, select_visible_filaments(run), design)
    for axes, quantity in zip(profiles, quantities, strict=True):
        _draw_profile(axes, run, design, quantity)
    _draw_protocol(protocol, run)
    caption = (
        f"{run_label}. Left: a typical fresh network, with each filament in the colour of its "
        f"layer of birth, and the base and the cover in grey.{describe_slice(run)} "
        "Middle: each layer's target, a tick for its value in each of "
        f"{run.sizes['network']} fresh networks, and their median. {float(run['yield']):.0%} of them "
        f"have every layer within {design.tolerance:.0%}. Right: the loads, at those networks' median times."
    )
    if has_strain:
        caption += " The peak strain is the highest load on a layer over its modulus."
    return ReportFigure(name, caption, figure, stage)


def _get_layer_colour(layer: int) -> str:
    return _LAYER_COLOURS[layer % len(_LAYER_COLOURS)]


def _draw_network(axes: Axes, run: xr.Dataset, design: DesignParameters) -> None:
    """Draw the filaments of one periodic box, coloured by their layer of birth."""
    height_axis = get_height_axis(run)
    birth_layers = np.searchsorted(design.layer_boundaries, run[f"{height_axis}0"].values) - 1
    for layer in np.unique(birth_layers):
        filaments = run.isel(filament=birth_layers == layer)
        tips = filaments.x1.values, filaments[f"{height_axis}1"].values
        segments = compute_wrapped_segments(filaments, *tips, design.box_width)
        colour = _get_layer_colour(layer) if 0 <= layer < len(design.layers) else GREY
        axes.add_collection(LineCollection(list(segments), colors=colour, linewidths=0.4))
    axes.hlines(design.layer_boundaries, 0, design.box_width, BLACK, "dotted", linewidth=0.8)
    stretch = design.height / (_MAX_ASPECT_RATIO * design.box_width)
    axes.set(
        xlim=(0, design.box_width),
        ylim=(0, design.height),
        aspect=min(1, 1 / stretch),
        xlabel=f"x (µm), stretched {stretch:.2g} times" if stretch > 1 else "x (µm)",
        ylabel=f"{height_axis} (µm)",
    )


def _draw_profile(axes: Axes, run: xr.Dataset, design: DesignParameters, quantity: str) -> None:
    """Draw each layer's target over its thickness, and its tested values at its middle height."""
    layers = [index for index, layer in enumerate(design.layers) if layer.quantity == quantity]
    boundaries = np.array(design.layer_boundaries)
    bottoms, tops = boundaries[:-1][layers], boundaries[1:][layers]
    middles = (bottoms + tops) / 2
    for layer, middle in zip(layers, middles, strict=True):
        values = run.tested.values[:, layer]
        heights = np.full(len(values), middle)
        axes.plot(values, heights, "|", color=_get_layer_colour(layer), alpha=0.6, markersize=14)
    axes.vlines(run.layer_target.values[layers], bottoms, tops, BLACK, label="target")
    axes.plot(run.achieved.values[layers], middles, "D", color=BLACK, mfc="white", label="median")
    label = format_axis_label(xr.DataArray(0, name=quantity, attrs={"units": design.get_units(quantity)}))
    axes.set(xlabel=label, ylabel="height (µm)", xlim=(0, 1.05 * axes.dataLim.x1), ylim=(0, design.height))
    axes.locator_params(axis="x", nbins=5)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)


def _draw_strain(axes: Axes, run: xr.Dataset, design: DesignParameters) -> None:
    """Draw each layer's peak strain over its thickness, with the limits of the model and of the design."""
    boundaries, percentages = np.array(design.layer_boundaries), 100 * run.peak_strain.values
    for layer in np.flatnonzero(np.isfinite(percentages)).tolist():
        colour = _get_layer_colour(layer)
        axes.fill_betweenx(
            boundaries[layer : layer + 2], 0, percentages[layer], color=colour, alpha=0.5, lw=0
        )
    axes.axvline(100 * MAX_MODEL_STRAIN, color=BLACK, linestyle="dashed", label="model's range")
    if design.max_layer_strain is not None:
        axes.axvline(100 * design.max_layer_strain, color=BLACK, label="limit")
    axes.set(xlabel="peak strain (%)", ylabel="height (µm)", xlim=(0, None), ylim=(0, design.height))
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)


def _draw_protocol(axes: Axes, run: xr.Dataset) -> None:
    starts = float(run.base_duration) + np.r_[0, np.cumsum(run.layer_duration.values)]
    for layer, load in enumerate(run.layer_load.values):
        axes.fill_between(
            starts[layer : layer + 2], 0, load, color=_get_layer_colour(layer), alpha=0.3, linewidth=0
        )
    axes.step(run.protocol_time, run.protocol_load, where="post", color=BLACK)
    axes.set(
        xlabel="time (s)",
        ylabel=f"load ({format_units(run.protocol_load.units)})",
        xlim=(0, None),
        ylim=(0, None),
    )
