"""Stiffness, spectrum and response, with a curve for each ensemble (Fig. S3, 4 and 5 of the actin paper)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from solver.core.arrays import Floats
from solver.network.height_profile import HeightProfile
from solver.report.ensembles import compute_quartiles, draw_median_band, widen_for_legend
from solver.report.mechanics.ensembles import Ensemble, compute_mean_difference, compute_median_interval
from solver.report.structure import ProfileGroup, plot_structure
from solver.report.style import GREY, create_figure, format_axis_label

CaptionedFigure = tuple[str, str, Figure]  # a figure's name, caption and figure

EIGENVALUE_LABEL = "eigenvalue ω² (1/time²)"
PROFILE_LABELS = {
    "profile_density": "density",
    "profile_modulus": "compressive modulus",
    "profile_shear_modulus": "shear modulus",
}
MAX_TICK_LENGTH = 16  # characters; longer labels are left to the legend


class Histogram(NamedTuple):
    """The distribution of an ensemble's eigenvalues, as cumulative fractions at bin edges."""

    ensemble: Ensemble
    edges: Floats
    cumulative_fraction: Floats  # (run, edge)

    @property
    def density(self) -> Floats:
        """The fraction of eigenvalues per decade, with the shape (run, bin)."""
        return np.diff(self.cumulative_fraction) / np.diff(np.log10(self.edges))

    def select_edges(self, edges: Floats) -> "Histogram":
        """Return the histogram with only the bin edges in `edges`."""
        return Histogram(self.ensemble, edges, self.cumulative_fraction[:, np.isin(self.edges, edges)])


def generate_curve_figures(ensembles: list[Ensemble]) -> Iterator[CaptionedFigure]:
    """Yield the figures of stiffness, profiles, spectrum and response for which the ensembles have data."""
    histograms = [
        Histogram(ensemble, *spectrum)
        for ensemble in ensembles
        if (spectrum := ensemble.compute_cumulative_spectrum())
    ]
    yield from _plot_stiffness([ensemble for ensemble in ensembles if _has_modulus(ensemble, "modulus")])
    yield from _plot_profiles(
        [ensemble for ensemble in ensembles if ensemble.has_variable("profile_density")]
    )
    yield from _plot_structure([ensemble for ensemble in ensembles if ensemble.has_variable("bin_height")])
    yield from _plot_spectrum(
        [ensemble for ensemble in ensembles if ensemble.has_variable("eigenvalue")], histograms
    )
    yield from _plot_spectrum_differences(histograms)
    yield from _plot_response([ensemble for ensemble in ensembles if ensemble.has_variable("response")])


def _plot_stiffness(ensembles: list[Ensemble]) -> Iterator[CaptionedFigure]:
    if not ensembles:
        return
    compressed = [
        ensemble
        for ensemble in ensembles
        if ensemble.has_variable("strain") and not ensemble.has_variable("plate_strain")
    ]
    names = [
        name
        for name in ("modulus", "shear_modulus")
        if all(_has_modulus(ensemble, name) for ensemble in ensembles)
    ]
    figure, panels = create_figure(1, len(names) + bool(compressed), width=3.4)
    labels = [ensemble.label for ensemble in ensembles]
    ticks = labels if max(map(len, labels)) <= MAX_TICK_LENGTH else []
    for axes, name in zip(panels, names, strict=False):
        _draw_each_network(axes, ensembles, name)
        axes.set_xticks(range(len(ticks)), ticks, rotation=30, ha="right")
    caption = "Each network's stiffness, with the median."
    if any(ensemble.has_variable("plate_modulus") for ensemble in ensembles):
        caption = (
            "Each network's bulk modulus (dot) with its standard error, and their median. Open circles are "
            "the moduli of the finite samples between plates."
        )
        if any(np.isnan(ensemble[name]).any() for ensemble in ensembles for name in names):
            caption += " A circle without a dot has no bulk modulus, for the reason in its run's warning."
    for ensemble in compressed:
        # A curve's last step overshoots, so go only as far as most runs do.
        max_strain = np.quantile(np.nanmax(ensemble["strain"], axis=1), 0.05, method="lower")
        strains = np.linspace(0, max_strain, 61)
        draw_median_band(panels[-1], strains, ensemble.interpolate_stress(strains), ensemble.colour)
    if compressed:
        panels[-1].set(xlabel="compressive strain", ylabel="stress (force)")
        caption += " Right: the stress that first gives each strain, as median and quartiles."
    if compressed or not ticks:
        _add_legend(figure, panels[0])
    yield "stiffness", caption, figure


def _has_modulus(ensemble: Ensemble, name: str) -> bool:
    return ensemble.has_variable(name) or ensemble.has_variable(f"plate_{name}")


def _draw_each_network(axes: Axes, ensembles: list[Ensemble], name: str) -> None:
    plotted_values = []
    for index, ensemble in enumerate(ensembles):
        values, colour = ensemble[name], ensemble.colour
        plotted_values.append(values)
        x = index + 0.5 * ((0.618 * np.arange(len(values)) + 0.5) % 1 - 0.5)
        alpha = 0.9 if len(values) < 30 else 0.4
        axes.plot(x, values, ".", color=colour, ms=6, mew=0, alpha=alpha)
        if ensemble.has_variable(f"plate_{name}"):
            error, plate_values = ensemble[f"{name}_error"], ensemble[f"plate_{name}"]
            plotted_values.append(plate_values)
            axes.vlines(x, values - error, values + error, color=colour, linewidth=0.6, alpha=alpha)
            axes.plot(x, plate_values, "o", color=colour, mfc="none", ms=3.5, mew=0.6, alpha=alpha)
        median = compute_quartiles(values)[1]
        axes.plot([index - 0.35, index + 0.35], [median, median], color=colour, label=ensemble.label)
    axes.set(
        ylabel=format_axis_label(ensembles[0].dataset[name]),
        yscale=_select_scale(plotted_values),
        xlim=(-0.7, len(ensembles) - 0.3),
    )
    if axes.get_yscale() == "linear":
        axes.set_ylim(bottom=0)


def _plot_profiles(ensembles: list[Ensemble]) -> Iterator[CaptionedFigure]:
    if not ensembles:
        return
    figure, panels = create_figure(1, len(PROFILE_LABELS), width=3, height=3.2, sharey=True)
    for axes, (name, label) in zip(panels, PROFILE_LABELS.items(), strict=True):
        plotted_values = []
        for ensemble in ensembles:
            heights = np.column_stack([ensemble["profile_bottom"][0], ensemble["profile_top"][0]]).ravel()
            low, median, high = compute_quartiles(ensemble[name]).repeat(2, axis=1)
            axes.fill_betweenx(heights, low, high, color=ensemble.colour, alpha=0.2, linewidth=0)
            axes.plot(median, heights, color=ensemble.colour, label=ensemble.label)
            plotted_values += [low, high]
            if ensemble.has_variable(plate_name := name.replace("profile_", "profile_plate_")):
                plotted_values.append(compute_quartiles(ensemble[plate_name])[1].repeat(2))
                axes.plot(plotted_values[-1], heights, "--", color=ensemble.colour, linewidth=0.8)
        axes.set(
            xlabel=ensembles[0].format_label(label, name),
            xscale=_select_scale(plotted_values),
        )
        if axes.get_xscale() == "linear":
            axes.ticklabel_format(axis="x", scilimits=(-3, 4))
            axes.set_xlim(left=0)
    panels[0].set_ylabel("height (µm)")
    _add_legend(figure, *panels)
    caption = "Each slab between its own plates, as median and quartiles of the networks that reach its top."
    if any(ensemble.has_variable("profile_plate_modulus") for ensemble in ensembles):
        caption += " Solid lines are bulk moduli, which a thin slab lacks. Dashed lines are plate moduli."
    yield "profiles", caption, figure


def _plot_structure(ensembles: list[Ensemble]) -> Iterator[CaptionedFigure]:
    if ensembles:
        groups = [
            ProfileGroup(
                HeightProfile._make(ensemble[name] for name in HeightProfile._fields),
                ensemble.label,
                ensemble.colour,
            )
            for ensemble in ensembles
        ]
        yield "structure", *plot_structure(groups, ensembles[0].dataset.sizes["component"])


def _select_scale(groups: list[Floats]) -> str:
    """Return "log" if the values are positive and span enough decades to label, and else "linear"."""
    values = np.concatenate([group[np.isfinite(group)] for group in groups])
    return "log" if values.size and 0 < 30 * values.min() < values.max() else "linear"


def _plot_spectrum(with_modes: list[Ensemble], histograms: list[Histogram]) -> Iterator[CaptionedFigure]:
    if not (with_modes or histograms):
        return
    figure, panels = create_figure(1, bool(with_modes) + bool(histograms), width=4)
    captions = []
    for histogram in histograms:
        ensemble = histogram.ensemble
        _draw_bins(panels[0], histogram.edges, histogram.density.mean(axis=0), ensemble)
    if histograms:
        panels[0].set(xscale="log", xlabel=EIGENVALUE_LABEL, ylabel="fraction of eigenvalues per decade")
        captions.append("The distribution of all eigenvalues, as a mean over networks.")
    for ensemble in with_modes:
        eigenvalues = ensemble["eigenvalue"]
        draw_median_band(
            panels[-1], 1 + np.arange(eigenvalues.shape[1]), eigenvalues, ensemble.colour, ensemble.label
        )
    if with_modes:
        panels[-1].set(xlabel="mode", ylabel=EIGENVALUE_LABEL, yscale="log")
        panels[-1].xaxis.set_major_locator(MaxNLocator(5, integer=True))
        captions.append("The lowest eigenvalues, as median and quartiles.")
    _add_legend(figure, *panels)
    yield "spectrum", " ".join(captions), figure


def _plot_spectrum_differences(histograms: list[Histogram]) -> Iterator[CaptionedFigure]:
    if len(histograms) < 2:
        return
    # Compare with the softest and the stiffest. Frames have no modulus, and keep their order.
    ranked = sorted(histograms, key=lambda item: np.median(np.nan_to_num(item.ensemble["modulus"])))
    references = [ranked[0], ranked[-1]] if len(ranked) > 2 else ranked[:1]
    figure, panels = create_figure(1, len(references), width=4, sharey=True)
    for axes, reference in zip(panels, references, strict=True):
        axes.axhline(0, color=GREY, linewidth=0.6)
        for histogram in histograms:
            edges = np.intersect1d(histogram.edges, reference.edges)
            if histogram is not reference and len(edges) > 1:
                difference, error = compute_mean_difference(
                    histogram.select_edges(edges).density, reference.select_edges(edges).density
                )
                _draw_bins(axes, edges, difference, histogram.ensemble, 1.96 * error)
        axes.set(xscale="log", xlabel=EIGENVALUE_LABEL, title=f"minus {reference.ensemble.label}")
    panels[0].set_ylabel("difference in fraction per decade")
    if _add_legend(figure, *panels):
        caption = "Differences between the mean distributions of eigenvalues, with their 95% intervals."
        yield "spectrum-differences", caption, figure


def _plot_response(ensembles: list[Ensemble]) -> Iterator[CaptionedFigure]:
    if not ensembles:
        return
    loaded = [ensemble for ensemble in ensembles if ensemble["load_response"].any()]
    figure, panels = create_figure(1, 1 + bool(loaded), width=4)
    for ensemble in ensembles:
        _draw_median(panels[0], ensemble, ensemble.normalise_by_free_nodes("response"))
    panels[0].set_ylabel(f"R per free node (µm²/{ensembles[0].force_unit}²)")
    for ensemble in loaded:
        _draw_median(panels[1], ensemble, ensemble["load_response"])
        panels[1].set_ylabel("load's response |G F|² (µm²)")
    omega = np.concatenate([ensemble.dataset.frequency.values for ensemble in ensembles])
    for axes in panels:
        axes.set(
            xlabel="angular frequency ω (1/time)", xscale="log" if omega.min() > 0 else "linear", yscale="log"
        )
    _add_legend(figure, *panels)
    caption = "The response R to unit random forces on every node"
    if loaded:
        caption += ", and to the load alone"
    yield "response", f"{caption}: the median over networks, with its 95% bootstrap interval.", figure


def _draw_bins(
    axes: Axes, edges: Floats, values: Floats, ensemble: Ensemble, error: Floats | float = 0
) -> None:
    centres = np.sqrt(edges[1:] * edges[:-1])
    axes.fill_between(centres, values - error, values + error, color=ensemble.colour, alpha=0.2, linewidth=0)
    axes.plot(
        centres,
        values,
        color=ensemble.colour,
        label=ensemble.label,
        marker="o" if len(values) < 20 else "",
        ms=3,
    )


def _draw_median(axes: Axes, ensemble: Ensemble, values: Floats) -> None:
    order = np.argsort(ensemble.dataset.frequency.values)
    omega = ensemble.dataset.frequency.values[order]
    low, median, high = compute_median_interval(values[:, order])
    if len(omega) < 3:
        axes.vlines(omega, low, high, color=ensemble.colour)
    else:
        axes.fill_between(omega, low, high, color=ensemble.colour, alpha=0.2, linewidth=0)
    axes.plot(
        omega,
        median,
        color=ensemble.colour,
        label=ensemble.label,
        marker="o" if len(omega) < 30 else "",
        ms=3,
    )


def _add_legend(figure: Figure, *panels: Axes) -> bool:
    """Add one legend beside all panels, and return whether any curve has a label."""
    entries = {
        label: handle
        for axes in panels
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        widen_for_legend(figure, entries)
        figure.legend(entries.values(), entries.keys(), loc="outside right upper")
    return bool(entries)
