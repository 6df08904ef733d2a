"""Figures of large-strain compression, and of the storage and loss moduli."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.animation import FuncAnimation
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import SymLogNorm

from solver.report.ensembles import add_legend, draw_median_band, select_evenly_spaced
from solver.report.figure import ReportFigure
from solver.report.mechanics.ensembles import Ensemble
from solver.report.style import BLACK, DIVERGING, create_figure, format_axis_label
from solver.studies.results.datasets import StageDatasets

_MAX_CURVES = 12  # of each ensemble
_MAX_ELEMENTS = 4000  # in an animation; the most loaded are drawn
_MAX_FRAMES = 30
_RHEOLOGY_PANELS = {
    "compression": ("storage_modulus", "loss_modulus"),
    "shear": ("shear_storage_modulus", "shear_loss_modulus"),
}


def generate_compression_figures(results: StageDatasets, ensembles: list[Ensemble]) -> Iterator[ReportFigure]:
    """Yield the corotational curves, their animation and the complex moduli, where the stage has them."""
    if compressed := [ensemble for ensemble in ensembles if ensemble.has_variable("tangent_modulus")]:
        yield _plot_curves(compressed)
        if compressed[0].dataset.sizes.get("snapshot"):
            yield _animate_compression(results, compressed[0])
    if measured := [ensemble for ensemble in ensembles if ensemble.has_variable("storage_modulus")]:
        yield _plot_complex_moduli(measured)


def _plot_curves(ensembles: list[Ensemble]) -> ReportFigure:
    dataset = ensembles[0].dataset
    plotted = [("strain", "stress"), ("stress", "tangent_modulus")]
    plotted.append(("strain", "contact_count" if "contact_count" in dataset else "lateral_displacement"))
    figure, panels = create_figure(1, len(plotted), width=3.2)
    for axes, (x_name, y_name) in zip(panels, plotted, strict=True):
        for ensemble in ensembles:
            _draw_runs(axes, ensemble, x_name, y_name)
        axes.set(xlabel=_format_label(dataset, x_name), ylabel=_format_label(dataset, y_name))
        axes.set_ylim(bottom=min(0, axes.get_ylim()[0]))
    add_legend(panels[0])
    caption = f"Compression between plates, with a line for each of up to {_MAX_CURVES} networks."
    if "dissipated_fraction" in dataset:
        caption += " Dashed lines are the unloading."
    if "contact_count" in dataset:
        caption += " The strain is that of the slab's central half."
    return ReportFigure("compression", caption, figure, ensembles[0].stage)


def _format_label(dataset: xr.Dataset, name: str) -> str:
    return format_axis_label(dataset[name].assign_attrs(long_name=name.replace("_", " ")))


def _draw_runs(axes: Axes, ensemble: Ensemble, x_name: str, y_name: str) -> None:
    curves = zip(ensemble["plate_strain"][:_MAX_CURVES], ensemble[x_name], ensemble[y_name], strict=False)
    for index, (plate_strain, x, y) in enumerate(curves):
        peak, end = np.nanargmax(plate_strain), np.count_nonzero(np.isfinite(plate_strain))
        label = ensemble.label if index == 0 else ""
        axes.plot(x[: peak + 1], y[: peak + 1], ".-", color=ensemble.colour, linewidth=1, label=label)
        axes.plot(x[peak:end], y[peak:end], "--", color=ensemble.colour, linewidth=1)


def _animate_compression(results: StageDatasets, ensemble: Ensemble) -> ReportFigure:
    run = results.run(ensemble.stage, ensemble.median_run)
    vertical = "z" if "snapshot_z0" in run else "y"
    order = np.argsort(np.abs(run.snapshot_tension.values).max(axis=1))[-_MAX_ELEMENTS:]
    names = [f"snapshot_{axis}{end}" for end in (0, 1) for axis in ("x", vertical)]
    segments = np.stack([run[name].values[order] for name in names], axis=-1).reshape(len(order), -1, 2, 2)
    tension = run.snapshot_tension.values[order]
    limit = float(np.quantile(np.abs(tension), 0.999)) or 1.0
    (left, bottom), (right, top) = segments.min(axis=(0, 1, 2)), segments.max(axis=(0, 1, 2))

    figure, (axes,) = create_figure(width=4.2, height=4.5)
    lines = LineCollection([], cmap=DIVERGING, norm=SymLogNorm(limit / 10, vmin=-limit, vmax=limit))
    axes.add_collection(lines)
    plate_heights = float(run.slab_bottom) + float(run.slab_thickness) * (1 - run.plate_strain.values)
    axes.axhline(float(run.slab_bottom), color=BLACK)
    plate = axes.axhline(plate_heights[0], color=BLACK)
    margin = 0.02 * (top - bottom)
    axes.set(xlim=(left, right), ylim=(bottom - margin, top + margin), aspect="equal")
    axes.set(xlabel="x (µm)", ylabel=f"{vertical} (µm)")
    figure.colorbar(lines, ax=axes, label=f"tension ({ensemble.force_unit})", shrink=0.7)

    def draw_frame(step: int) -> list[Artist]:
        lines.set_segments(list(segments[:, step]))
        lines.set_array(tension[:, step])
        lines.set_linewidth(0.4 + 1.2 * np.minimum(np.abs(tension[:, step]) / limit, 1))
        plate.set_ydata([plate_heights[step]] * 2)
        axes.set_title(f"strain {run.strain.values[step]:.1%}")
        return [lines, plate]

    draw_frame(int(run.plate_strain.values.argmax()))
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # the axes must not move between frames
    steps = select_evenly_spaced(segments.shape[1], _MAX_FRAMES).tolist()
    caption = f"Run {ensemble.median_run} under compression, with each element coloured by its tension."
    if len(order) < run.sizes["edge"]:
        caption += f" The {len(order):,} most loaded of its {run.sizes['edge']:,} elements are drawn."
    animation = FuncAnimation(figure, draw_frame, steps, interval=400)
    return ReportFigure("compressing", caption, figure, ensemble.stage, animation)


def _plot_complex_moduli(ensembles: list[Ensemble]) -> ReportFigure:
    figure, panels = create_figure(1, len(_RHEOLOGY_PANELS), sharey=True)
    order = np.argsort(ensembles[0].dataset.rheology_frequency.values)
    frequencies = ensembles[0].dataset.rheology_frequency.values[order]
    for axes, (title, (storage, loss)) in zip(panels, _RHEOLOGY_PANELS.items(), strict=True):
        for ensemble in ensembles:
            colour, label = ensemble.colour, ensemble.label
            draw_median_band(axes, frequencies, ensemble[storage][:, order], colour, label or "storage")
            draw_median_band(
                axes, frequencies, ensemble[loss][:, order], colour, "" if label else "loss", ls="--"
            )
        axes.set(title=title, xlabel="frequency (Hz)", xscale="log", yscale="log")
    panels[0].set_ylabel("modulus (Pa)")
    add_legend(panels[1])
    caption = (
        "The storage (solid) and loss (dashed) moduli of the bulk, as median and quartiles of the networks."
    )
    return ReportFigure("rheology", caption, figure, ensembles[0].stage)
