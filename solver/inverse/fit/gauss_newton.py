"""One Gauss-Newton step and its standard errors, from noisy simulations around one point.

Near that point the model is log m = log m0 + J step, where the step is in the logarithms of the parameters.
It is fitted as a generalised linear model, by iteratively reweighted least squares. The residual y / m - 1 is
linear in the measurement y, and the weights W come from m, so scatter in y does not bias the fit.

The Jacobian J comes from finite differences of simulations, so J'WJ contains their noise as well as
information. Repeated simulations measure that noise, N. A direction is identifiable only if J'WJ is well
above N along it, and its information is then J'WJ - N.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear
from scipy.stats import norm, t

from solver.core.arrays import Booleans, Floats
from solver.errors import RunError
from solver.inverse.fit.data import Measurements

DIFFERENCE_STEP = 0.3  # of the central differences
MAX_STEP = 0.7  # along each identifiable direction

_MIN_SIGNAL_TO_NOISE = 4.0  # J'WJ / N
_MAX_ERROR = np.log(3)  # a parameter with a larger standard error counts as undetermined
_MAX_NULL_COMPONENT = 0.2  # of a determined parameter along the unidentifiable directions
_INITIAL_SCATTER, _MIN_SCATTER = 0.1, 1e-3  # relative error assumed for data without errors
_REWEIGHTING_ITERATIONS, _REWEIGHTING_TOLERANCE = 10, 2e-3
_MAX_LOG_RATIO = np.log(10)  # of y and m in the reweighting, which limits the influence of a gross outlier


class Estimate(NamedTuple):
    """The result of one step. The first three arrays have one entry for each free parameter."""

    step: Floats  # from the centre
    error: Floats  # standard error
    is_determined: Booleans
    chi_square_gain: float  # predicted reduction of chi-square by the step
    reduced_chi_square: float  # after the step; NaN if the data have no errors
    is_poor_fit: bool  # whether `reduced_chi_square` is significantly above 1
    scatter: float  # the relative error estimated for data without errors
    weight: Floats  # (observable, row): inverse variance of y / m, and 0 for an unused measurement
    skipped_count: int  # measurements at loads under which the model does not grow


class _WeightedFit(NamedTuple):
    """A linear least-squares solution, with measurements weighted and relative factors projected out."""

    jacobians: Floats  # (repeat, parameter, measurement)
    simulation_noise: Floats  # (sample, measurement): a square root of the covariance of the centre's mean
    pseudoinverse: Floats  # (parameter, measurement): maps residuals to parameters
    null_directions: Floats  # (parameter, unidentifiable direction)
    step: Floats  # (parameter)
    is_step_bounded: bool  # whether MAX_STEP shortened the step
    residual: Floats  # (measurement), after the step
    dof: Floats  # (measurement): 1 - leverage


def estimate_step(data: Measurements, is_relative: Booleans, simulated: Floats) -> Estimate:
    """Estimate the step from the centre to the best fit.

    Args:
        data: The measurements.
        is_relative: For each observable, whether it is known only up to a factor.
        simulated: Logarithms, with shape (repeat, point, observable, row). The points are the centre, and
            then +DIFFERENCE_STEP and -DIFFERENCE_STEP in each parameter.
    """
    is_used = np.isfinite(data.value) & np.isfinite(simulated).all(axis=(0, 1))
    runs = _linearise_repeats(simulated[:, :, is_used])
    repeat_count, point_count, measurement_count = runs.shape
    relative_columns = np.flatnonzero(is_relative & is_used.any(axis=1))
    factor_masks = relative_columns[:, None] == np.nonzero(is_used)[0]
    if measurement_count <= point_count // 2 + len(factor_masks):
        raise RunError(
            "the model does not grow under most of the data's loads, so too few measurements remain. Check "
            "the units of `load` and `dimension`, or start the free parameters nearer to the data."
        )
    jacobians = (runs[:, 1::2] - runs[:, 2::2]) / (2 * DIFFERENCE_STEP)
    deviations = (runs - runs.mean(axis=0)).reshape(-1, measurement_count)
    noise = deviations / np.sqrt((repeat_count - 1) * point_count * repeat_count)
    simulation_variance, replicate_counts = np.sum(noise**2, axis=0), _count_replicates(data, is_used)
    log_value, log_centre = np.log(data.value[is_used]), runs[:, 0].mean(axis=0)
    relative_error = (data.error / data.value)[is_used]
    has_error = np.isfinite(relative_error)
    error_exponent = _estimate_error_exponent(data, simulated[:, 0].mean(axis=0), is_used)

    # Starting from m = y makes the first iteration a fit of logarithms, which is robust far from the optimum.
    log_model, scatter = log_value, _INITIAL_SCATTER
    for _ in range(_REWEIGHTING_ITERATIONS):
        ratio = np.exp(log_value - log_model)
        response = log_model + ratio - 1
        data_variance = np.where(has_error, relative_error * ratio ** (1 - error_exponent), scatter) ** 2
        # Replicate rows have one simulation error in common, so it does not average out over them.
        weight = (data_variance + replicate_counts * simulation_variance) ** -0.5
        fit = _solve_weighted(jacobians, noise, response - log_centre, weight, factor_masks)
        row_weight = (data_variance + simulation_variance) ** -0.5
        standardised = fit.residual / weight * row_weight
        previous_log_model, previous_scatter = log_model, scatter
        if not has_error.all():
            scatter = _update_scatter(
                standardised[~has_error], fit.dof[~has_error], row_weight[~has_error], scatter
            )
        if not fit.is_step_bounded:
            prediction = response - fit.residual / weight
            log_model = np.clip(prediction, log_value - _MAX_LOG_RATIO, log_value + _MAX_LOG_RATIO)
        change = max(np.abs(log_model - previous_log_model).max(), abs(scatter / previous_scatter - 1))
        if change < _REWEIGHTING_TOLERANCE:
            break

    chi_square_dof = max(round(fit.dof[has_error].sum()), 1)
    chi_square = np.sum(standardised[has_error] ** 2) / chi_square_dof if has_error.any() else np.nan
    is_poor_fit = chi_square > 1 + 3 * np.sqrt(2 / chi_square_dof)
    # Inflate stated errors that the fit contradicts, and estimated errors by Student's t.
    student_inflation = t.ppf(norm.cdf(1), max(fit.dof[~has_error].sum(), 1)) ** 2
    inflation = np.where(has_error, chi_square if is_poor_fit else 1, student_inflation)
    variance = _propagate_variance(fit, data_variance * weight**2 * inflation)
    null_component = np.linalg.norm(fit.null_directions, axis=1)
    error = np.sqrt(variance + (_MAX_ERROR * null_component) ** 2)
    all_weights = np.zeros(data.value.shape)
    all_weights[is_used] = weight**2
    return Estimate(
        fit.step,
        error,
        is_determined=(null_component < _MAX_NULL_COMPONENT) & (error < _MAX_ERROR),
        chi_square_gain=float(np.sum((fit.jacobians.mean(axis=0).T @ fit.step) ** 2)),
        reduced_chi_square=float(chi_square),
        is_poor_fit=bool(is_poor_fit),
        scatter=scatter,
        weight=all_weights,
        skipped_count=int(np.isfinite(data.value).sum() - measurement_count),
    )


def _count_replicates(data: Measurements, is_used: Booleans) -> Floats:
    """Return, for each used measurement, how many have the same observable and the same condition."""
    groups = np.unique(data.conditions, axis=0, return_inverse=True)[1].ravel()
    return np.array([np.bincount(groups, is_row_used)[groups] for is_row_used in is_used])[is_used]


def _linearise_repeats(log_values: Floats) -> Floats:
    """Expand log x to first order about the mean of x over the repeats, which is the first axis.

    The repeats then average to log(mean x). A mean of logarithms would be biased low by half their variance.
    """
    values = np.exp(log_values)
    mean = values.mean(axis=0)
    return np.asarray(np.log(mean) + values / mean - 1)


def _estimate_error_exponent(data: Measurements, log_model: Floats, is_used: Booleans) -> float:
    """Return the exponent p, from 0 to 1, with which a stated error follows its own measurement.

    The error of a measurement y that had equalled the model m would have been error (m / y)^p. Standard
    deviations of replicates have p = 0, counting errors 0.5, and a fixed percentage of each value 1. The
    regression of log error on log y controls for log m, since errors also follow the true value.
    """
    covariance = variance = 0.0
    for values, errors, model, is_row_used in zip(data.value, data.error, log_model, is_used, strict=True):
        rows = is_row_used & np.isfinite(errors)
        if rows.sum() > 2:
            controls = np.column_stack([np.ones(rows.sum()), model[rows]])
            logs = np.log([values[rows], errors[rows]]).T
            value_residual, error_residual = (logs - controls @ np.linalg.lstsq(controls, logs, None)[0]).T
            covariance += value_residual @ error_residual
            variance += value_residual @ value_residual
    return float(np.clip(covariance / variance, 0, 1)) if variance > 1e-12 else 1.0


def _solve_weighted(
    jacobians: Floats, noise: Floats, residual: Floats, weight: Floats, factor_masks: Booleans
) -> _WeightedFit:
    """Minimise |weight (residual - J step - factors)|^2. `factor_masks` marks each relative column."""
    factor_basis = factor_masks * weight
    factor_basis /= np.linalg.norm(factor_basis, axis=1, keepdims=True)
    jacobians, noise, residual = (
        values * weight - values * weight @ factor_basis.T @ factor_basis
        for values in (jacobians, noise, residual)
    )
    jacobian = jacobians.mean(axis=0).T
    directions, information, null_directions = _split_directions(jacobians)
    pseudoinverse = directions / information @ directions.T @ jacobian.T
    components = _solve_bounded_step(jacobian @ directions, information, residual)
    step, is_bounded = components @ directions.T, bool((np.abs(components) > 0.99 * MAX_STEP).any())
    dof = 1 - np.sum(jacobian * pseudoinverse.T, axis=1) - np.sum(factor_basis**2, axis=0)
    remaining = residual - jacobian @ step
    return _WeightedFit(jacobians, noise, pseudoinverse, null_directions, step, is_bounded, remaining, dof)


def _propagate_variance(fit: _WeightedFit, data_variance: Floats) -> Floats:
    """Return each parameter's variance from the weighted data, the simulated centre and the Jacobian."""
    repeat_count, inverse = len(fit.jacobians), fit.pseudoinverse
    from_data = inverse**2 @ data_variance
    from_centre = np.sum((fit.simulation_noise @ inverse.T) ** 2, axis=0)
    prediction_noise = np.tensordot(fit.step, fit.jacobians - fit.jacobians.mean(axis=0), (0, 1))
    from_jacobian = np.sum((prediction_noise @ inverse.T) ** 2, axis=0) / (repeat_count * (repeat_count - 1))
    return from_data + from_centre + from_jacobian


def _split_directions(jacobians: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the identifiable directions (parameter, direction), their information, and the others."""
    repeat_count, mean = len(jacobians), jacobians.mean(axis=0)
    signal, directions = np.linalg.eigh(mean @ mean.T)
    noise = np.sum((directions.T @ (jacobians - mean)) ** 2, axis=(0, 2)) / (
        repeat_count * (repeat_count - 1)
    )
    is_identifiable = (signal > _MIN_SIGNAL_TO_NOISE * noise) & (signal - noise > _MAX_ERROR**-2)
    return directions[:, is_identifiable], (signal - noise)[is_identifiable], directions[:, ~is_identifiable]


def _solve_bounded_step(jacobian: Floats, information: Floats, residual: Floats) -> Floats:
    """Noise in a column of the Jacobian would attenuate the step, so each is rescaled to its information."""
    if not len(information):
        return np.zeros(0)
    scaled = jacobian * information / np.sum(jacobian**2, axis=0)
    return np.asarray(lsq_linear(scaled, residual, (-MAX_STEP, MAX_STEP)).x)


def _update_scatter(standardised: Floats, dof: Floats, weight: Floats, scatter: float) -> float:
    """Move `scatter` towards the relative error at which the reduced chi-square of the residuals is 1."""
    chi_square = np.sum(standardised**2) / max(dof.sum(), 0.5)
    excess_variance = (chi_square - 1) / np.mean(weight**2)
    return float(np.sqrt(max(scatter**2 + excess_variance, scatter**2 / 4, _MIN_SCATTER**2)))
