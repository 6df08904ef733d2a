"""The conditions that a fit simulates, and interpolation from them to the rows of the data.

A condition is a row of a load and concentrations, as in `Measurements.conditions`. A series is the set of
conditions with the same concentrations. Interpolation is only in the load, within one series.
"""

from collections.abc import Iterator

import numpy as np

from solver.core.arrays import Booleans, Floats
from solver.errors import StudyError
from solver.growth.calibration import replace_parameter_values
from solver.inverse.fit.data import Measurements
from solver.inverse.fit.parameters import FitParameters

MAX_CONDITIONS = 200

_MAX_SIMULATED_LOADS = 12  # of one series; data at more loads are compared with an interpolation
_CURVE_LOAD_COUNT = 9


def select_conditions(data: Measurements, is_curve: bool) -> Floats:
    """Return the conditions of the search, or of the final curves. They include each row with a modulus."""
    conditions = []
    for rows in _split_series(data.conditions):
        loads = np.unique(data.load[rows])
        # A concentration series keeps its own loads, since a grid in each would multiply the cost.
        if (is_curve and not data.concentrations) or len(loads) > _MAX_SIMULATED_LOADS:
            # The grid is denser at low loads, where the curvature is highest.
            fractions = np.linspace(0, 1, _CURVE_LOAD_COUNT if is_curve else _MAX_SIMULATED_LOADS) ** 2
            grid = np.append(loads[0] + np.ptp(loads) * fractions[:-1], loads[-1])
            loads = np.union1d(grid, data.load[rows & data.has_modulus])
        concentrations = data.conditions[rows][0, 1:]
        conditions += [[load, *concentrations] for load in loads]
    return np.array(conditions)


def needs_moduli(data: Measurements, condition: Floats) -> bool:
    """Return whether a row at `condition` has a modulus."""
    return bool((data.has_modulus & (data.conditions == condition).all(axis=1)).any())


def apply_concentrations(model: FitParameters, data: Measurements, condition: Floats) -> FitParameters:
    """Return `model` with the concentrations of `condition`."""
    names = (f"kinetics.{name}" for name in data.concentrations)
    return replace_parameter_values(model, dict(zip(names, condition[1:], strict=True)))


def validate_conditions(fit: FitParameters, data: Measurements) -> list[str]:
    """Raise `StudyError` for conditions that cannot be simulated, and return the model's warnings."""
    if (count := len(select_conditions(data, is_curve=False))) > MAX_CONDITIONS:
        raise StudyError(
            f"`data` needs simulations at {count:,} combinations of load and concentrations, over the "
            f"limit of {MAX_CONDITIONS}. Give replicate rows the same nominal values."
        )
    warnings = []
    for rows in _split_series(data.conditions):
        model = apply_concentrations(fit, data, data.conditions[rows][0])
        model.validate_steady_state()
        warnings += model.list_model_warnings(float(data.load[rows].min()))
    return warnings


def interpolate_to_rows(conditions: Floats, values: Floats, data: Measurements) -> Floats:
    """Map `values` (..., condition) to the rows of `data`, as (..., row)."""
    interpolated = np.empty((*values.shape[:-1], len(data.load)))
    for rows in _split_series(data.conditions):
        in_series = (conditions[:, 1:] == data.conditions[rows][0, 1:]).all(axis=1)
        loads, series_values = conditions[in_series, 0], values[..., in_series]
        interpolated[..., rows] = _interpolate_loads(loads, series_values, data.load[rows])
    return interpolated


def _split_series(conditions: Floats) -> Iterator[Booleans]:
    """Yield the mask of each series in `conditions`, which are sorted by series."""
    is_first = np.r_[True, (np.diff(conditions[:, 1:], axis=0) != 0).any(axis=1)]
    series_indices = np.cumsum(is_first)
    for index in np.unique(series_indices):
        yield series_indices == index


def _interpolate_loads(loads: Floats, values: Floats, query_loads: Floats) -> Floats:
    """Interpolate `values` along their last axis. The result is NaN next to a load whose value is NaN."""
    interpolated = values[..., np.searchsorted(loads, query_loads)]
    is_between = ~np.isin(query_loads, loads)
    if not is_between.any():
        return interpolated
    from scipy.interpolate import PchipInterpolator  # deferred, since `check` does not need it

    between = query_loads[is_between]
    for index in np.ndindex(values.shape[:-1]):
        interpolated[index][is_between] = np.nan
        if (is_finite := np.isfinite(values[index])).sum() > 1:
            curve = PchipInterpolator(loads[is_finite], values[index][is_finite])
            is_bracketed = np.interp(between, loads, is_finite) == 1
            interpolated[index][is_between] = np.where(is_bracketed, curve(between), np.nan)
    return interpolated
