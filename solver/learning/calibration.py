"""The defaults that a run determines itself: the threshold, the learning rate and a baseline's cycles."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain
from math import ceil, log
from typing import TYPE_CHECKING, Any

import numpy as np

from solver.core.state import Stateful, declare_result
from solver.learning import solvers
from solver.learning.parameters import LearnParameters
from solver.learning.tasks.base import REFERENCE_GOAL
from solver.learning.tasks.supervised import SupervisedTask

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState

MAX_AUTOMATIC_CYCLES = 20_000
# The stiffness rule's nominal learning rate and threshold apply at this sensitivity and residual (lengths).
_REFERENCE_SENSITIVITY = 0.015
_REFERENCE_RESIDUAL = 0.018
_REFERENCE_COMPLIANCE = 0.25  # the largest that a target edge can have
_MIN_RELATIVE_RESIDUAL = 0.01  # residual / goal. A run that starts at its goal is calibrated for this.
_MIN_RELATIVE_SENSITIVITY = 1e-8  # sensitivity / largest strain, below which it is rounding error
_CYCLE_MARGIN = 2.0  # factor on the estimated number of cycles, since convergence slows down

# The result variable that records each automatic parameter
AUTOMATIC_VARIABLES = {
    "model.learning_rate": "learning_rate",
    "model.threshold": "threshold",
    "cycles": "training_cycles",
}


class Calibration(Stateful):
    """The values with which a run trains, whether they are explicit or automatic."""

    learning_rate: float = declare_result("", "", "`model.learning_rate` of the motors, after calibration")
    threshold: float = declare_result("", "", "`model.threshold` of the motors, after calibration")
    training_cycles: int = declare_result("", "1", "`cycles` of this run, after any automatic extension")

    def calibrate_rule(self, parameters: LearnParameters, tasks: Sequence[Any]) -> None:
        """Set the learning rate and the threshold, scaling automatic ones to the size of the tasks."""
        factors: dict[str, float] = {}
        if (
            "model.threshold" in parameters.automatic_names
            or "model.learning_rate" in parameters.automatic_names
        ):
            is_stiffness_rule = parameters.model.learns_stiffness
            scale_rule = _scale_stiffness_rule if is_stiffness_rule else _scale_rest_length_rule
            factors = tasks[0].compute_rule_factors() if parameters.strains_box else scale_rule(tasks)
        for name in ("learning_rate", "threshold"):
            value = getattr(parameters.model, name)
            if f"model.{name}" in parameters.automatic_names:
                value = float(f"{value * factors.get(name, 1.0):.3g}")
            setattr(self, name, value)


def apply_calibration(parameters: LearnParameters, results: Mapping[str, Any]) -> LearnParameters:
    """Return `parameters` with each automatic one replaced by its value in `results`, if that has one."""
    return parameters.resolve_automatic(
        {
            name: np.asarray(results[variable]).item()
            for name, variable in AUTOMATIC_VARIABLES.items()
            if variable in results
        }
    )


def _scale_rest_length_rule(tasks: Sequence[SupervisedTask[Any]]) -> dict[str, float]:
    """Return the factor on the threshold. The signal xi m is proportional to the residual."""
    goals, residuals = [], []
    for state in chain.from_iterable(task.iter_calibration_states() for task in tasks):
        outputs = state.outputs
        goals.append(np.abs(outputs.cycle_goals[outputs.has_goal]).mean())
        residuals.append(np.abs(outputs.compute_residuals(state.system)[outputs.has_goal]).mean())
    amplitude = max(np.mean(goals), np.mean(residuals) / 2) / REFERENCE_GOAL
    return {"threshold": max(float(amplitude), tasks[0].estimate_amplitude() or 0.0) or 1.0}


def _scale_stiffness_rule(tasks: Sequence[SupervisedTask[Any]]) -> dict[str, float]:
    """Return the factors on the learning rate and the threshold.

    The sensitivity S is the norm of d(output)/d(ln k) over the trainable edges, along the residual r. The
    signal e xi m is proportional to S r, and a cycle removes a fraction of r that is proportional to
    alpha S^2. Both fall as the outputs' compliance A rises, since the drive then needs little force, and
    its effect spreads slowly. So alpha scales as A / S^2, and the threshold as S r / A.
    """
    samples, max_strain = [], 0.0
    for state in chain.from_iterable(task.iter_calibration_states() for task in tasks):
        max_strain = max(max_strain, np.abs(state.get_strains()).max())
        if state.outputs.compute_residuals(state.system).any():
            samples.append(_measure_sensitivity(state))
    sensitivity, residual, compliance = np.mean(samples, axis=0).tolist() if samples else (0, 0, 0)
    if sensitivity <= _MIN_RELATIVE_SENSITIVITY * max_strain:
        return {}
    sensitivity /= _REFERENCE_SENSITIVITY
    compliance = max(compliance / _REFERENCE_COMPLIANCE, 1)
    return {
        "learning_rate": compliance / sensitivity**2,
        "threshold": sensitivity * residual / _REFERENCE_RESIDUAL / compliance,
    }


def _measure_sensitivity(state: NetworkState) -> tuple[float, float, float]:
    """Return S, |r| and A = sum (k a)^2, where a is a non-target edge's extension per unit drive force."""
    outputs, system, response = state.outputs, state.system, solvers.LinearResponse(state)
    residuals = outputs.compute_residuals(system)
    residual_norm = float(np.linalg.norm(residuals))
    gradient = response.compute_gradient() * state.learned * system.plastic

    # The work of the unit force is stored in the target edges and in the others.
    direction = residuals / residual_norm
    shifts = outputs.compute_changes(
        system, response.solve_displacement(outputs.compute_gradient(system, direction))
    )
    target_work = system.stiffness[outputs.edges] @ shifts[outputs.target_edge >= 0] ** 2
    min_residual = _MIN_RELATIVE_RESIDUAL * float(np.linalg.norm(outputs.cycle_goals[outputs.has_goal]))
    return (
        float(np.linalg.norm(gradient)) / residual_norm,
        max(residual_norm, min_residual),
        state.typical_stiffness * float(direction @ shifts - target_work),
    )


def estimate_cycles_to_tolerance(tasks: Sequence[SupervisedTask[Any]], cycles: int) -> int | None:
    """Return the number of cycles with which to repeat a baseline that has finished `cycles`.

    Returns None if it has converged, or if at its latest rate it would exceed `MAX_AUTOMATIC_CYCLES`.
    """
    factors = [
        _estimate_duration_factor(halfway_error, last_error, task.absolute_tolerance)
        for task in tasks
        for halfway_error, last_error in task.iter_convergence_errors()
        if last_error > task.absolute_tolerance
    ]
    if not factors or cycles * max(factors) > MAX_AUTOMATIC_CYCLES or cycles == MAX_AUTOMATIC_CYCLES:
        return None
    return min(100 * ceil(_CYCLE_MARGIN * cycles * max(factors) / 100), MAX_AUTOMATIC_CYCLES)


def _estimate_duration_factor(halfway_error: float, last_error: float, tolerance: float) -> float:
    """Return the factor on the cycles at which a geometric decay of the error reaches `tolerance`."""
    if halfway_error <= last_error:
        return np.inf
    return 1 + log(last_error / tolerance) / (2 * log(halfway_error / last_error))
