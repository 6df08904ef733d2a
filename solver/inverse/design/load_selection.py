"""Selection of each layer's load from the networks grown so far, and rejection of infeasible targets.

All quantities are logarithms. A load scan gives the steady curve u = g(load) of a uniform material. In a
stack, filaments that point down penetrate the layer below, so a layer has y = a + b u, with a and b fitted to
the correction rounds.
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from solver.core.arrays import Arrays, Floats
from solver.errors import RunError
from solver.growth.variables import DENSITY_UNITS
from solver.inverse.design.parameters import DesignParameters

Round = Sequence[Arrays]  # the results of one round's networks

_MIN_EXPONENT = 0.2  # minimum slope of a steady curve, so that it is invertible despite noise
_PRIOR_SLOPE, _PRIOR_SLOPE_DEVIATION = 0.9, 0.2  # Gaussian prior of b
_MIN_SLOPE, _MAX_SLOPE = 0.25, 2
_NONLINEARITY = 0.15  # assumed deviation of y from a straight line, per unit distance in u
_CURVE_TOLERANCE = np.log(1.25)  # deviation from the steady curve that thickness and neighbours can cause
_MIN_REJECTED_RESIDUAL = 0.05  # of a layer whose load is at a limit of `loads`
_SINGLE_NETWORK_DEVIATION = 0.3  # assumed if only one network of a round has a bulk modulus
_MEDIAN_ERROR_FACTOR = 1.25  # standard error of a median / standard error of a mean


class SteadyCurve(NamedTuple):
    """The logarithm of a uniform material's modulus or density, against the logarithm of its load."""

    load: Floats  # increasing
    value: Floats  # increasing
    error: float  # typical standard error of `value`

    def is_out_of_range(self, target: float) -> bool:
        """Return whether `target`, which is not a logarithm, lies significantly beyond the curve's ends."""
        tolerance = _CURVE_TOLERANCE + 2 * self.error
        return not self.value[0] - tolerance <= np.log(target) <= self.value[-1] + tolerance


def fit_steady_curve(load_scan: Round, quantity: str) -> SteadyCurve | None:
    """Fit a monotonic curve to the medians of `quantity`. None if under three loads gave a material."""
    loads = np.array([network["loads"][0] for network in load_scan])
    values = np.array([network[quantity][-1] for network in load_scan])
    loads, values = loads[np.isfinite(values)], values[np.isfinite(values)]
    usable_loads = [load for load in np.unique(loads) if np.median(values[loads == load]) > 0]
    if len(usable_loads) < 3:
        return None
    medians, errors = np.array([_compute_log_median(values[loads == load]) for load in usable_loads]).T
    log_loads = np.log(usable_loads)
    grid = np.linspace(log_loads[0], log_loads[-1], 100)
    smoothed = np.polynomial.Polynomial.fit(log_loads, medians, 2 if len(log_loads) < 6 else 3)(grid)
    increasing = np.maximum.accumulate(smoothed - _MIN_EXPONENT * grid) + _MIN_EXPONENT * grid
    return SteadyCurve(grid, increasing, float(np.median(errors)))


def needs_higher_loads(design: DesignParameters, load_scan: Round) -> bool:
    """Return whether a target may need a higher load, or an error message will need the full range."""
    for layer in design.layers:
        curve = fit_steady_curve(load_scan, layer.quantity)
        if curve is None or curve.is_out_of_range(layer.target):
            return True
        if np.log(layer.target) > curve.value[-1] - _CURVE_TOLERANCE:
            return True
    return False


def select_loads(design: DesignParameters, load_scan: Round, corrections: Sequence[Round]) -> Floats:
    """Return each layer's load for the round after `corrections`. Raise `RunError` if none is feasible."""
    quantities = {layer.quantity for layer in design.layers}
    curves = {quantity: fit_steady_curve(load_scan, quantity) for quantity in quantities}
    loads = []
    for index, layer in enumerate(design.layers):
        if (curve := curves[layer.quantity]) is None:
            raise RunError(
                f"under most loads from {design.loads[0]:g} to {design.loads[1]:g} {design.load_units}, "
                "these kinetics stall or grow a disconnected network. Change `loads`."
            )
        if curve.is_out_of_range(layer.target):
            raise RunError(
                f"{_describe_target(design, index)}, which is out of range. "
                + _describe_range(design, index, curve)
            )
        value = _correct_target(design, index, curve, corrections) if corrections else np.log(layer.target)
        loads.append(float(f"{np.exp(np.interp(value, curve.value, curve.load)):.4g}"))
    return np.array(loads)


def get_layer_values(design: DesignParameters, networks: Round) -> Floats:
    """Return the measured value of each layer's target quantity, with shape (network, layer)."""
    layers = list(enumerate(design.layers))
    return np.array([[network[layer.quantity][index] for index, layer in layers] for network in networks])


def _correct_target(
    design: DesignParameters, index: int, curve: SteadyCurve, corrections: Sequence[Round]
) -> float:
    """Return the u at which layer `index` is predicted to meet its target, by weighted regression."""
    target = design.layers[index].target
    samples = [get_layer_values(design, networks)[:, index] for networks in corrections]
    is_measured = [np.isfinite(values).any() for values in samples]
    if not any(is_measured):
        return float(np.log(target))
    loads = [networks[0]["loads"][index] for networks in compress(corrections, is_measured)]
    u = np.interp(np.log(loads), curve.load, curve.value)
    medians = [_compute_log_median(values, target / 20) for values in compress(samples, is_measured)]
    y, errors = np.array(medians).T
    error = float(np.sqrt(np.mean(errors**2)))

    is_at_min_load, is_at_max_load = u[-1] < curve.value[0] + 0.01, u[-1] > curve.value[-1] - 0.01
    infeasible_residual = (y[-1] - np.log(target)) * (int(is_at_min_load) - int(is_at_max_load))
    if infeasible_residual > _MIN_REJECTED_RESIDUAL + 2 * error:
        raise RunError(_describe_saturation(design, index, curve, loads[-1], np.exp(y[-1])))

    # Rounds far from the latest get less weight. So does the first, whose other layers were uncorrected.
    variance = error**2 + (_NONLINEARITY * (u - u[-1])) ** 2 + 1e-6
    variance[0] *= 2
    weights = 1 / variance
    mean_u, mean_y = np.average(u, weights=weights), np.average(y, weights=weights)
    prior_weight = _PRIOR_SLOPE_DEVIATION**-2
    covariance = prior_weight * _PRIOR_SLOPE + weights @ ((u - mean_u) * (y - mean_y))
    slope = covariance / (prior_weight + weights @ (u - mean_u) ** 2)
    return float(mean_u + (np.log(target) - mean_y) / np.clip(slope, _MIN_SLOPE, _MAX_SLOPE))


def _compute_log_median(values: Floats, min_value: float = 0.0) -> tuple[float, float]:
    """Return the median of the logarithms of the finite `values`, and its standard error.

    A disconnected slab has the modulus 0, so values are clipped at `min_value`, by default median / 20.
    """
    values = values[np.isfinite(values)]
    logs = np.log(np.maximum(values, min_value or np.median(values) / 20))
    low, high = np.quantile(logs, [0.16, 0.84])
    deviation = _SINGLE_NETWORK_DEVIATION
    if len(logs) > 1:
        deviation = (high - low) / 2 if len(logs) > 7 else logs.std(ddof=1)
    return float(np.median(logs)), float(_MEDIAN_ERROR_FACTOR * deviation / np.sqrt(len(logs)))


def _format_value(design: DesignParameters, index: int, value: float) -> str:
    units = design.get_units(design.layers[index].quantity)
    suffix = {"force": "", DENSITY_UNITS: " thousand/um^2"}.get(units, f" {units}")
    return f"{float(f'{value:.3g}'):g}{suffix}"


def _describe_target(design: DesignParameters, index: int) -> str:
    layer = design.layers[index]
    return f"layers[{index}] has a target {layer.quantity} of {_format_value(design, index, layer.target)}"


def _describe_range(design: DesignParameters, index: int, curve: SteadyCurve) -> str:
    low, high = (_format_value(design, index, value) for value in np.exp(curve.value[[0, -1]]))
    min_load, max_load = np.exp(curve.load[[0, -1]])
    return (
        f"A uniform material has about {low} to {high}, under `loads` of {min_load:.3g} to {max_load:.3g} "
        f"{design.load_units}."
    )


def _describe_saturation(
    design: DesignParameters, index: int, curve: SteadyCurve, load: float, achieved: float
) -> str:
    """Explain why layer `index` has only the value `achieved` at `load`, a limit of `design.loads`."""
    is_like_uniform = np.abs(np.log(achieved) - curve.value[[0, -1]]).min() < _CURVE_TOLERANCE
    if is_like_uniform or len(design.layers) == 1:
        cause = "which is out of range"
    else:
        thickness = design.layers[index].thickness
        cause = f"but at {thickness:g} um it is too thin for its contrast with the adjacent layers"
    return (
        f"{_describe_target(design, index)}, {cause}. The nearest achievable value is "
        f"{_format_value(design, index, achieved)}, under {load:g} {design.load_units}. "
        + _describe_range(design, index, curve)
    )
