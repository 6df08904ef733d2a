"""Figures of `fit` stages."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from solver.inverse.fit.parameters import CONCENTRATIONS, OBSERVABLES
from solver.report.ensembles import group_runs
from solver.report.figure import ReportFigure
from solver.report.style import create_figure, format_axis_label, format_units, select_colours
from solver.studies.results.datasets import StageDatasets

_CAPTION = "The data with their errors, and fresh simulations of the fitted model, with their own noise."
_MAX_PLOTTED_FITS = 4
_MAX_COLUMNS = 3


def generate_figures(results: StageDatasets, stages: list[str]) -> Iterator[ReportFigure]:
    """Yield a figure of the data and the fitted model for each stage."""
    for stage in stages:
        yield _plot_fit(results, stage)


def _plot_fit(results: StageDatasets, stage: str) -> ReportFigure:
    dataset = results[stage]
    names = [name for name in OBSERVABLES if f"data_{name}" in dataset]
    columns = min(len(names), _MAX_COLUMNS)
    figure, panels = create_figure(-(-len(names) // columns), columns, width=3.1, height=2.7)
    # The x axis is the load or the concentration with the most distinct values.
    abscissa = max(
        _list_condition_names(dataset), key=lambda name: len(np.unique(dataset[f"data_{name}"][0]))
    )
    sentences = []
    for group in group_runs(dataset, _MAX_PLOTTED_FITS):
        run = results.run(stage, int(group.runs[0]))
        series = _split_series(run, abscissa)
        colours = select_colours(len(series), ordered=True) if len(series) > 1 else [group.colour]
        for (series_label, points), colour in zip(series.items(), colours, strict=True):
            label = ", ".join(filter(None, (group.label, series_label))) or "fitted model"
            for axes, name in zip(panels, names, strict=False):
                _draw_series(axes, points, abscissa, name, colour, label)
        sentences.append(f"Run {group.runs[0]}: {_format_fitted_values(run)}.")
    for axes, name in zip(panels, names, strict=False):
        is_relative = f"{name}_factor" in dataset
        label = (
            f"{name.replace('_', ' ')} (as in the data)"
            if is_relative
            else format_axis_label(dataset[f"curve_{name}"])
        )
        axes.set(xlabel=format_axis_label(dataset[f"curve_{abscissa}"]), ylabel=label, ylim=(0, None))
    panels[0].legend()
    for axes in panels[len(names) :]:
        axes.set_axis_off()
    caption = " ".join([_CAPTION, *sentences])
    return ReportFigure("fit", caption, figure, stage)


def _list_condition_names(dataset: xr.Dataset) -> list[str]:
    return [name for name in ("load", *CONCENTRATIONS) if f"data_{name}" in dataset]


def _split_series(run: xr.Dataset, abscissa: str) -> dict[str, xr.Dataset]:
    """Split the rows and the curves of `run` by the values of the conditions other than `abscissa`."""
    names = [
        name for name in _list_condition_names(run) if name != abscissa and np.ptp(run[f"data_{name}"].values)
    ]
    if not names:
        return {"": run}
    rows, curves = (
        np.column_stack([run[f"{prefix}_{name}"] for name in names]) for prefix in ("data", "curve")
    )
    series = {}
    for values in np.unique(rows, axis=0):
        parts = (
            f"{name} {value:g} {format_units(run[f'data_{name}'].units)}"
            for name, value in zip(names, values, strict=True)
        )
        series[", ".join(parts)] = run.isel(
            row=(rows == values).all(axis=1), curve=(curves == values).all(axis=1)
        )
    return series


def _draw_series(axes: Axes, series: xr.Dataset, abscissa: str, name: str, colour: str, label: str) -> None:
    """Draw the observable `name` of one series: the model as a line, and the data with their errors."""
    curve = series[[f"curve_{abscissa}", f"curve_{name}"]].dropna("curve").sortby(f"curve_{abscissa}")
    model = float(series.get(f"{name}_factor", 1)) * curve[f"curve_{name}"]
    marker = "_" if len(model) == 1 else ""
    axes.plot(curve[f"curve_{abscissa}"], model, color=colour, label=label, marker=marker, markersize=12)
    x, y, error = (series[f"data_{suffix}"] for suffix in (abscissa, name, f"{name}_error"))
    axes.errorbar(x, y, error, fmt="o", markersize=3, color=colour, linewidth=0.8)


def _format_fitted_values(run: xr.Dataset) -> str:
    return "; ".join(
        f"{name} = {value:.4g} ± {error:.2g}"
        if np.isfinite(error)
        else f"{name} is not determined ({value:.3g} fits)"
        for name, value, error in zip(
            run.parameter.values, run.fitted_value.values, run.fitted_error.values, strict=True
        )
    )
