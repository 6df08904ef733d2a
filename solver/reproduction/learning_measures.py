"""Measures of learning runs, and the per-network tests that decide most of the learning paper's claims."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr

from solver.core.arrays import Booleans, Floats
from solver.reproduction.claim import Evaluator, Finding, Outcome
from solver.storage.record import Status
from solver.studies.results.datasets import StageDatasets

LEARNED_ERROR = 0.1  # relative to the goal; the tolerance of the paper's Fig. 4
_MIN_FRACTION_HOLDS, _MIN_FRACTION_PARTLY = 0.8, 1 / 3  # of the networks must pass

Measure = Callable[[xr.Dataset], Floats]
Test = Callable[..., tuple[Floats, Booleans]]


class RunSelection(NamedTuple):
    """The runs of `stage` with the values in `swept`, whose names are the last parts of dotted names."""

    stage: str
    swept: dict[str, object]

    def measure_sweep_points(self, results: StageDatasets, measure: Measure) -> list[Floats]:
        """Return, for each sweep point, `measure` of each network. A failed run gives NaN."""
        data = results[self.stage]
        for name, value in self.swept.items():
            coordinate = next(
                coordinate for coordinate in data.coords if str(coordinate).rpartition(".")[2] == name
            )
            data = data.isel(run=np.flatnonzero(data[coordinate].values == value))
        network_count, is_done = len(np.unique(data.replica)), data.status.values == Status.DONE
        values = np.full(len(is_done), np.nan)
        if is_done.any():
            values[is_done] = measure(data.isel(run=is_done))
        return list(values.reshape(-1, network_count))


def select_runs(stage: str, **swept: object) -> RunSelection:
    """Select the runs of `stage` that have the `swept` parameter values."""
    return RunSelection(stage, swept)


def create_variable_measure(name: str) -> Measure:
    """Return a measure that reads the result variable `name`."""
    return lambda data: data[name].values


measure_final_error = create_variable_measure("final_error")


def create_late_median_measure(name: str) -> Measure:
    """Return a measure of the median of `name` over the last quarter of training, which smooths turnover."""
    return lambda data: np.median(data[name].values[:, 3 * data.sizes["cycle"] // 4 :], axis=1)


def aggregate_tests(label: str, values: Floats, passes: Booleans, has_failed: Booleans) -> Finding:
    """Return `HOLDS` if 80% of the networks pass and `PARTLY` if a third do, with the median of `values`."""

    passes = passes & ~has_failed
    median = "" if has_failed.all() or not label else f"{label} {np.median(values[~has_failed]):.3g}, "
    failures = f", {has_failed.sum()} failed to run" if has_failed.any() else ""
    measured = f"{median}{passes.sum()} of {len(passes)} pass{failures}"
    return Finding(
        measured, _classify_fraction(passes.mean()), _classify_fraction((passes | has_failed).mean())
    )


def _classify_fraction(passing_fraction: float) -> Outcome:
    if passing_fraction >= _MIN_FRACTION_HOLDS:
        return Outcome.HOLDS
    return Outcome.PARTLY if passing_fraction >= _MIN_FRACTION_PARTLY else Outcome.FAILS


def create_network_evaluator(
    label: str, measure: Measure, test: Test, *selections: RunSelection
) -> Evaluator:
    """Return an evaluator that tests each network and aggregates the results.

    `test` receives `measure` at each sweep point of `selections`, for the networks that all of them share.
    For each network it returns the value to report under `label`, and whether the network passes.
    """

    def evaluate_networks(results: StageDatasets) -> Finding:
        points = [
            point for selection in selections for point in selection.measure_sweep_points(results, measure)
        ]
        values = np.array([point[: min(map(len, points))] for point in points])
        with np.errstate(divide="ignore", invalid="ignore"):
            return aggregate_tests(label, *test(*values), np.isnan(values).any(axis=0))

    return evaluate_networks


def require_below(limit: float) -> Test:
    """Return a test that a value is below `limit`."""
    return lambda values: (values, values < limit)


def require_above(limit: float) -> Test:
    """Return a test that a value is above `limit`."""
    return lambda values: (values, values > limit)


def require_decrease(fraction: float) -> Test:
    """Return a test that each sweep point is `fraction` below the previous one. It reports last / first."""
    return lambda *points: (
        points[-1] / points[0],
        (np.array(points[1:]) < (1 - fraction) * np.array(points[:-1])).all(axis=0),
    )
