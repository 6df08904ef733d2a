"""A 3D load sweep beside the measurements of Li et al. (eLife 11:e73145, 2022)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from solver.report.ensembles import get_swept_parameters, group_runs
from solver.report.figure import ReportFigure
from solver.report.grow.scorecard import MAX_SWEEP_POINTS, MAX_UNLOADED_LOAD, compute_steady_values
from solver.report.grow.series import draw_mean_band
from solver.report.style import BLUE, VERMILION, create_figure
from solver.studies.results.datasets import StageDatasets

_CONCENTRATIONS = (5.0, 0.1, 0.1)  # uM of actin, capping protein and Arp2/3 in the experiment


class _Panel(NamedTuple):
    label: str
    quantity: str  # of `compute_steady_values`
    is_relative: bool  # to the lowest load
    measured: list[tuple[float, float, float]]  # load (Pa), value, and error or 0 if none is reported


_PANELS = (
    _Panel("velocity (µm/min)", "velocity", False, [(0, 7.3, 1.6), (25, 5.69, 0), (1276, 0.2, 0)]),
    _Panel("actin in the material (µM)", "density", False, [(0, 150, 0)]),
    _Panel("TIRF actin / unloaded", "tirf_actin", True, [(500, 4, 0), (1276, 10, 0)]),
    _Panel("free ends / unloaded", "free_ends", True, [(1276, 3.3, 0)]),
    _Panel("nucleation / unloaded", "nucleation", True, [(1020, 0.8, 0)]),
    _Panel("filament length / unloaded", "length", True, [(1276, 1, 0)]),
)


def generate_experiment_figures(results: StageDatasets, stage: str) -> Iterator[ReportFigure]:
    """Yield the comparison if the stage sweeps only the load, from no load, at Li's concentrations."""
    dataset, parameters = results[stage], results.parameters(stage)
    kinetics = parameters.kinetics
    if (
        parameters.dimension != 3
        or (kinetics.actin, kinetics.capper, kinetics.arp23) != _CONCENTRATIONS
        or get_swept_parameters(dataset) != ["load"]
        or dataset["load"].dtype.kind not in "if"
    ):
        return
    run_loads = dataset["load"].values
    points = sorted(group_runs(dataset, MAX_SWEEP_POINTS), key=lambda group: run_loads[group.runs[0]])
    loads = run_loads[[group.runs[0] for group in points]]
    if loads[0] > MAX_UNLOADED_LOAD:
        return
    by_load = [compute_steady_values(dataset, group) for group in points]
    run_count = min(len(values["velocity"]) for values in by_load)

    figure, panels = create_figure(2, 3, width=3.0, height=2.5)
    for axes, panel in zip(panels, _PANELS, strict=True):
        curves = np.column_stack([values[panel.quantity][:run_count] for values in by_load])  # (run, load)
        if panel.is_relative:
            curves = curves / (curves[:, 0].mean() or np.nan)
        draw_mean_band(axes, loads, curves, BLUE, marker="o", markersize=3, label=parameters.growth_model)
        axes.errorbar(*np.transpose(panel.measured), fmt="s", color=VERMILION, label="Li et al. 2022")
        axes.set(xlabel="load (Pa)", ylabel=panel.label, ylim=(0, 1.15 * axes.dataLim.y1))
    panels[0].legend()
    caption = (
        "The 3D model beside the experiment of Li et al. (eLife 11:e73145), at the same concentrations. The "
        "model's values are means over the second half of each run, in bands of two standard errors, and its "
        f"ratios are relative to {loads[0]:g} Pa. Measured values without a bar are approximate, and the "
        "last velocity is an upper bound."
    )
    yield ReportFigure("against-experiment", caption, figure, stage)
