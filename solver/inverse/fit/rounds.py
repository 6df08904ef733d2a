"""A fit as rounds of simulations. Each subrun simulates every condition with one set of parameters."""

from collections.abc import Iterator, Sequence

import numpy as np

from solver.core.arrays import Arrays, Floats
from solver.core.random_streams import Streams
from solver.growth.calibration import get_parameter_value, replace_parameter_values
from solver.inverse.fit.conditions import (
    apply_concentrations,
    interpolate_to_rows,
    needs_moduli,
    select_conditions,
)
from solver.inverse.fit.data import Measurements, read_measurements
from solver.inverse.fit.gauss_newton import DIFFERENCE_STEP, Estimate, estimate_step
from solver.inverse.fit.parameters import MODULI, OBSERVABLES, FitParameters
from solver.inverse.fit.steady_state import simulate_steady_state

Round = Sequence[Arrays]  # the results of one round's subruns

_WARNING_WIDTH_BIAS = 0.1
_MAX_LOG_DISTANCE = np.log(30)  # of a parameter from its initial value
_STEP_TOLERANCE = 0.15
_INSIGNIFICANT_GAIN = 2.0  # in chi-square, per free parameter
# Data without errors are reported as misfitted beyond these ratios of data to model.
_MAX_RMS_RATIO, _MAX_RATIO = 1.25, 2.0


def simulate_subrun(fit: FitParameters, streams: Streams, rounds: Sequence[Round], subrun: int) -> Arrays:
    """Simulate one point of the round that follows `rounds`. The result is empty if the search has converged.

    Returns `centre`, the round's log(value / initial value) of each free parameter, `steady`, the
    observables with shape (observable, condition), and the `width_bias` of each condition's moduli.
    """
    data = read_measurements(fit)
    centre = _select_centre(fit, data, rounds)
    if centre is None:
        return {}
    is_curve_round = len(rounds) > fit.rounds
    differences = np.kron(np.eye(len(centre)), [[DIFFERENCE_STEP], [-DIFFERENCE_STEP]])
    offsets = np.vstack([np.zeros(len(centre)), differences])
    values = _convert_to_values(fit, centre if is_curve_round else centre + offsets[subrun % fit.point_count])
    model = replace_parameter_values(fit, dict(zip(fit.free, values, strict=True)))
    # Joints do not affect growth, so their differences use the centre's networks, whose noise then cancels.
    point = 0 if is_curve_round else subrun % fit.point_count
    is_joint_point = point > 0 and fit.free[(point - 1) // 2].startswith("joints.")
    stream_subrun = subrun - point if is_joint_point else subrun
    steady_states = []
    for index, condition in enumerate(select_conditions(data, is_curve_round)):
        rng = streams(f"fit round {len(rounds)}, subrun {stream_subrun}, load {index}")
        condition_model, load = apply_concentrations(model, data, condition), float(condition[0])
        steady_states.append(simulate_steady_state(condition_model, load, needs_moduli(data, condition), rng))
    steady, width_biases = zip(*steady_states, strict=True)
    return {"centre": centre, "steady": np.array(steady).T, "width_bias": np.array(width_biases)}


def aggregate_results(fit: FitParameters, rounds: Sequence[Round]) -> Arrays:
    """Return the results of the stage, from all of its rounds."""
    data = read_measurements(fit)
    centre, final = _take_step(fit, data, rounds[:-1])
    values, conditions = _convert_to_values(fit, centre), select_conditions(data, is_curve=True)
    log_curves = np.log(np.mean([subrun["steady"] for subrun in rounds[-1]], axis=0))
    errors = np.where(np.isfinite(data.error), data.error, final.scatter * data.value)
    residuals = np.log(data.value) - interpolate_to_rows(conditions, log_curves, data)
    results = {
        "parameter": np.array(fit.free),
        "fitted_value": values,
        "fitted_error": np.where(final.is_determined, values * final.error, np.inf),
        "reduced_chi_square": np.array(final.reduced_chi_square),
        "data_load": data.load,
        "curve_load": conditions[:, 0],
    }
    for column, (name, concentrations) in enumerate(data.concentrations.items(), 1):
        results |= {f"data_{name}": concentrations, f"curve_{name}": conditions[:, column]}
    for index, name in enumerate(OBSERVABLES):
        if name not in MODULI or data.has_modulus.any():
            results[f"curve_{name}"] = np.exp(log_curves[index])
        if np.isfinite(data.value[index]).any():
            results |= {f"data_{name}": data.value[index], f"data_{name}_error": errors[index]}
        is_valid = np.isfinite(residuals[index]) & (final.weight[index] > 0)
        if name in fit.relative and is_valid.any():
            factor = np.average(np.exp(residuals[index, is_valid]), weights=final.weight[index, is_valid])
            results[f"{name}_factor"] = np.array(factor)
            residuals[index] -= np.log(factor)
    width_bias = np.mean([subrun["width_bias"] for subrun in rounds[-1]], axis=0).max()
    results["misfit"] = np.array(np.sqrt(np.nanmean(residuals**2)))
    if warning := " ".join(
        [*_generate_warnings(fit, final, centre, width_bias), *_describe_misfits(data, residuals)]
    ):
        results["warning"] = np.array(warning)
    return results


def _select_centre(fit: FitParameters, data: Measurements, rounds: Sequence[Round]) -> Floats | None:
    """Return the centre of the round that follows `rounds`, or None if that round is skipped."""
    if not rounds:
        return np.zeros(len(fit.free))
    is_search_round = len(rounds) < fit.rounds
    if is_search_round and not rounds[-1][0]:
        return None
    centre, estimate = _take_step(fit, data, rounds)
    if is_search_round and estimate.is_determined.all() and _has_converged(estimate, _STEP_TOLERANCE):
        return None
    if len(rounds) <= fit.rounds and np.abs(estimate.step).max() < _STEP_TOLERANCE:
        # More repeats at the same centre can resolve a weak effect from the noise.
        return _get_latest_subruns(rounds)[0]["centre"]
    return centre


def _take_step(fit: FitParameters, data: Measurements, rounds: Sequence[Round]) -> tuple[Floats, Estimate]:
    """Return the point one Gauss-Newton step from the latest centre, and the estimate of that step."""
    subruns = _get_latest_subruns(rounds)
    log_steady = np.log([subrun["steady"] for subrun in subruns])
    simulated = interpolate_to_rows(select_conditions(data, is_curve=False), log_steady, data)
    by_repeat = simulated.reshape(-1, fit.point_count, *data.value.shape)
    estimate = estimate_step(data, np.isin(OBSERVABLES, fit.relative), by_repeat)
    return np.clip(subruns[0]["centre"] + estimate.step, -_MAX_LOG_DISTANCE, _MAX_LOG_DISTANCE), estimate


def _get_latest_subruns(rounds: Sequence[Round]) -> Round:
    """Return the subruns of all rounds that have the latest centre."""
    subruns = [subrun for round_subruns in rounds for subrun in round_subruns if subrun]
    return [subrun for subrun in subruns if np.array_equal(subrun["centre"], subruns[-1]["centre"])]


def _has_converged(estimate: Estimate, step_tolerance: float) -> bool:
    is_insignificant = estimate.chi_square_gain < _INSIGNIFICANT_GAIN * len(estimate.step)
    return bool(np.abs(estimate.step).max() < step_tolerance or is_insignificant)


def _convert_to_values(fit: FitParameters, log_ratios: Floats) -> Floats:
    return np.array([get_parameter_value(fit, name) for name in fit.free]) * np.exp(log_ratios)


def _generate_warnings(
    fit: FitParameters, final: Estimate, centre: Floats, width_bias: float
) -> Iterator[str]:
    if undetermined := [fit.free[index] for index in np.flatnonzero(~final.is_determined)]:
        yield (
            f"The data do not determine {', '.join(undetermined)}: other values fit as well, within the "
            "errors of the data and the noise of the simulations. Free fewer parameters, measure more "
            "quantities, or increase `duration`."
        )
    if not _has_converged(final, DIFFERENCE_STEP) or np.abs(centre).max() >= _MAX_LOG_DISTANCE:
        yield (
            "The search has not converged, so the values and their errors are unreliable: check the data's "
            "units, restart from these values, or increase `rounds`."
        )
    if final.is_poor_fit:
        yield (
            f"The model deviates from the data by more than their errors (reduced chi-square "
            f"{final.reduced_chi_square:.3g}), and the fitted errors are inflated to match."
        )
    if final.skipped_count:
        yield (
            f"{final.skipped_count} measurements were omitted, since under their conditions the model stalls "
            "or has no bulk modulus."
        )
    if width_bias > _WARNING_WIDTH_BIAS:
        yield (
            f"A `box_width` of {fit.box_width:g} um lowers the model's moduli by up to {width_bias:.0%}, "
            "which biases the fit. Increase it."
        )


def _describe_misfits(data: Measurements, residuals: Floats) -> Iterator[str]:
    """Warn of large `residuals`, log(data / model), where chi-square cannot: in data that have no errors.

    Replicate rows are averaged first, since their scatter is no misfit.
    """
    for name, log_ratios, errors in zip(OBSERVABLES, residuals, data.error, strict=True):
        rows = np.isfinite(log_ratios) & np.isnan(errors)
        if not rows.any():
            continue
        groups = np.unique(data.conditions[rows], axis=0, return_inverse=True)[1].ravel()
        log_means = np.log(np.bincount(groups, np.exp(log_ratios[rows])) / np.bincount(groups))
        rms_ratio, max_ratio = np.exp(np.sqrt(np.mean(log_means**2))), np.exp(np.abs(log_means).max())
        if rms_ratio > _MAX_RMS_RATIO or max_ratio > _MAX_RATIO:
            yield (
                f"The misfit of {name} is a factor of {rms_ratio:.2f} (root mean square), and up to "
                f"{max_ratio:.2f}. Unless the data scatter that much, the fitted model does not describe "
                f"them: check their units and `relative`, free other parameters, or add {name}_error."
            )
