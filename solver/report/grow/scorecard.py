"""The scorecard: both 3D growth models against the measurements of Li et al. (eLife 11:e73145, 2022)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr

from solver.core.arrays import Floats
from solver.growth.model import MONOMERS_PER_MICROMOLAR, GrowthModel
from solver.report.ensembles import RunGroup, group_runs
from solver.report.figure import ReportFigure
from solver.report.grow.series import read_series
from solver.report.style import create_figure
from solver.studies.results.datasets import StageDatasets

GROWTH_MODELS = ("ratchet", "npf_pool")
MAX_UNLOADED_LOAD = 10.0  # Pa; the lowest load of the ratchet model, which represents no load
MAX_SWEEP_POINTS = 40

_VARIED_PARAMETERS = {"kinetics.capper", "box_width", "initial_filaments"}


class Condition(NamedTuple):
    """A load (Pa) and a concentration of capping protein (uM), at 5 uM actin and 0.1 uM Arp2/3."""

    load: float
    capper: float = 0.1


class Measurement(NamedTuple):
    """One quantity of `compute_steady_values` at `condition`, divided by its value at `reference` if any."""

    label: str
    quantity: str
    condition: Condition
    reference: Condition | None
    measured: str
    source: str
    fitted: str = "no"  # the models with a constant that was derived from or adjusted to this measurement


_UNLOADED, _LOW, _HIGH = Condition(0), Condition(25), Condition(1276)
_CAPPER_SERIES = (Condition(25, 0.4), Condition(25, 0.05))
_RESPONSE, _SUPPLEMENT = "Author response", "Fig. 5, suppl. 1"

MEASUREMENTS = (
    Measurement("Velocity, no load (µm/min)", "velocity", _UNLOADED, None, "7.3 ± 1.6", "Results"),
    Measurement("Actin, no load (µM)", "density", _UNLOADED, None, "about 150", "Results"),
    Measurement("Velocity, 25 Pa (µm/min)", "velocity", _LOW, None, "5.69", "Appendix 1", "npf_pool"),
    Measurement("Nucleation, 25 Pa (1/µm² s)", "nucleation", _LOW, None, "68.5, derived", "Results", "both"),
    Measurement("Actin flux, 25 Pa (1/µm² s)", "flux", _LOW, None, "7,135", "Appendix 1", "npf_pool"),
    Measurement(
        "Free ends, 25 Pa (1/µm²)", "free_ends", _LOW, None, "164, derived", "Appendix 1", "npf_pool"
    ),
    Measurement("Velocity, 510 Pa / no load", "velocity", Condition(510), _UNLOADED, "under 0.2", _RESPONSE),
    Measurement(
        "TIRF actin, 510 Pa / no load", "tirf_actin", Condition(510), _UNLOADED, "4", _RESPONSE, "npf_pool"
    ),
    Measurement("Nucleation, 1,020 Pa / no load", "nucleation", Condition(1020), _UNLOADED, "0.8", "Fig. 3B"),
    Measurement("Velocity, 1,276 Pa (µm/min)", "velocity", _HIGH, None, "under 0.2", "Methods"),
    Measurement("TIRF actin, 1,276 Pa / no load", "tirf_actin", _HIGH, _UNLOADED, "about 10", _RESPONSE),
    Measurement("Free ends, 1,276 Pa / no load", "free_ends", _HIGH, _UNLOADED, "3.3", "Fig. 1D"),
    Measurement("Actin flux, 1,276 Pa / 25 Pa", "flux", _HIGH, _LOW, "about 0.5", "Fig. 2A", "npf_pool"),
    Measurement("Length, 1,276 Pa / no load", "length", _HIGH, _UNLOADED, "about 1", "Fig. 5A"),
    Measurement("Velocity, 400 / 50 nM capper", "velocity", *_CAPPER_SERIES, "over 1", _SUPPLEMENT),
    Measurement("TIRF actin, 400 / 50 nM capper", "tirf_actin", *_CAPPER_SERIES, "under 1", _SUPPLEMENT),
    Measurement("Nucleation, 400 / 50 nM capper", "nucleation", *_CAPPER_SERIES, "over 1", _SUPPLEMENT),
    Measurement("Length, 400 / 50 nM capper", "length", *_CAPPER_SERIES, "0.125, derived", "Results"),
)


def compute_steady_values(dataset: xr.Dataset, group: RunGroup) -> dict[str, Floats]:
    """Return each run's averages over its second half. Velocities are in um/min."""
    series = {
        name: read_series(dataset, name, group) for name in ("free_ends", "branching_rate", "tirf_actin")
    }
    runs = dataset.isel(run=group.runs[: len(series["free_ends"])])
    time, final_time = dataset.time.values, runs.final_time.values[:, None]
    is_averaged = (time > final_time / 2) & (time <= final_time)
    sample_count = np.where(is_averaged.any(axis=1), is_averaged.sum(axis=1), np.nan)
    means = {name: values.sum(axis=1, where=is_averaged) / sample_count for name, values in series.items()}
    velocity, density = runs.mean_velocity.values, runs.mean_material_density.values
    return {
        "velocity": 60 * velocity,
        "density": density,
        "flux": MONOMERS_PER_MICROMOLAR * density * velocity,
        "length": runs.mean_filament_length.values,
        "free_ends": means["free_ends"],
        "nucleation": means["branching_rate"],
        "tirf_actin": means["tirf_actin"],
    }


def compute_scorecard(results: StageDatasets, stages: list[str]) -> Floats:
    """Return the prediction for each of `MEASUREMENTS` and `GROWTH_MODELS`, or NaN if no stage has it."""
    steady_states = dict(_collect_steady_states(results, stages))

    def get_value(model: str, condition: Condition | None, quantity: str) -> float:
        return 1.0 if condition is None else steady_states.get((model, condition), {}).get(quantity, np.nan)

    values, references = (
        np.array(
            [
                [get_value(model, getattr(row, field), row.quantity) for model in GROWTH_MODELS]
                for row in MEASUREMENTS
            ]
        )
        for field in ("condition", "reference")
    )
    return values / np.where(references > 0, references, np.nan)


def generate_scorecard_figures(results: StageDatasets, stages: list[str]) -> Iterator[ReportFigure]:
    """Yield the scorecard as a table, if `stages` cover at least half of it for one model."""
    predictions = compute_scorecard(results, stages)
    if np.isfinite(predictions).mean(axis=0).max() < 0.5:
        return
    cells = [
        [row.label, row.measured, *map(format_prediction, values), row.fitted, row.source]
        for row, values in zip(MEASUREMENTS, predictions, strict=True)
    ]
    figure, (axes,) = create_figure(width=9.0, height=4.6)
    header = ["", "Li et al.", *GROWTH_MODELS, "fitted in", "source"]
    widths = [0.33, 0.15, 0.11, 0.11, 0.12, 0.18]
    table = axes.table(cells, None, "left", widths, colLabels=header, colLoc="left", bbox=(0, 0, 1, 1))
    table.auto_set_font_size(False)
    for (row_index, _), cell in table.get_celld().items():
        cell.visible_edges = "B" if row_index in (0, len(cells)) else ""
    axes.set_axis_off()
    caption = (
        "Both 3D models against Li et al. (eLife 11:e73145), as means over the second half of each run. For "
        f"the ratchet model, no load means {MAX_UNLOADED_LOAD:g} Pa. Capping protein is varied at 25 Pa."
    )
    yield ReportFigure("scorecard", caption, figure)


def format_prediction(value: float) -> str:
    """Format a model's value with three significant digits."""
    return f"{float(f'{value:.3g}'):,g}" if np.isfinite(value) else "not run"


def _collect_steady_states(
    results: StageDatasets, stages: list[str]
) -> Iterator[tuple[tuple[str, Condition], dict[str, float]]]:
    """Yield the ensemble means of each 3D sweep point that has a constant load and default rate constants."""
    for stage in stages:
        if results.parameters(stage).dimension != 3:
            continue
        for group in group_runs(results[stage], MAX_SWEEP_POINTS):
            parameters = results.parameters(stage, int(group.runs[0]))
            default = GrowthModel(dimension=3, growth_model=parameters.growth_model)
            changed = {name for name, *_ in parameters.find_differences(default)}
            if isinstance(parameters.load, float) and changed <= _VARIED_PARAMETERS:
                load = parameters.load if parameters.load > MAX_UNLOADED_LOAD else 0
                values = compute_steady_values(results[stage], group)
                means = {name: float(runs.mean()) for name, runs in values.items()}
                yield (parameters.growth_model, Condition(load, parameters.kinetics.capper)), means
