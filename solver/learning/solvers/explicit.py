"""Forward Euler with a hard threshold, used for thermal noise and as a cross-check of CVODE."""

from math import ceil

import numpy as np

from solver.core.arrays import Floats
from solver.errors import RunError
from solver.learning.linear.jacobian import apply_jacobian
from solver.learning.model.equations import take_euler_steps
from solver.learning.model.kernel_decorators import get_entry_point
from solver.learning.model.parameters import ModelParameters
from solver.learning.state.network import NetworkState

_EDGE_STEPS_PER_SECOND = 1e8
_MAX_STEPS_PER_CYCLE = 10**9
_POWER_ITERATIONS = 30


class ExplicitStepper:
    """A `Stepper` with a fixed step. If `step` is None, it is chosen from stability and `accuracy`.

    Raises:
        RunError: If `step` is unstable, or a cycle of length `period` would need too many steps.
    """

    ramp_width = 0.0

    def __init__(self, state: NetworkState, step: float | None, period: float, accuracy: float) -> None:
        self._state, self._time = state, 0.0
        self.take_steps = get_entry_point(
            take_euler_steps, state.dimension, state.system, 0.0, 1.0, 1, state.y, state.rates
        )
        stability_limit = 2 / _estimate_max_rate(state)
        # Where the solution slides along the threshold, m chatters by a fraction step * sliding_rate.
        sliding_rate = _compute_sliding_rate(state.model)
        self._step = step or min(stability_limit / 2, 5 * accuracy / sliding_rate if sliding_rate else np.inf)
        if self._step > stability_limit:
            raise RunError(
                f"integrator.step = {step:g} is unstable: this network needs less than {stability_limit:.3g}."
            )
        step_count = period / self._step
        if step_count > _MAX_STEPS_PER_CYCLE:
            raise RunError(
                f"a cycle would take {step_count:.2g} explicit steps, over the limit of "
                f'{_MAX_STEPS_PER_CYCLE:,}. Use integrator.method = "cvode".'
            )
        self.cycle_cost = step_count * len(state.motors) / _EDGE_STEPS_PER_SECOND

    def restart_at(self, time: float) -> None:
        """Set the current time. Euler's method has no step history."""
        self._time = time

    def invalidate_geometry(self) -> None:
        """Do nothing, since no factorisation is cached."""

    def advance_to(self, time: float, limit: float) -> None:
        """Integrate up to `time` in equal steps, and check for collapsed edges if it equals `limit`."""
        state, duration = self._state, time - self._time
        count = max(ceil(duration / self._step - 1e-9), 1)
        if not self.take_steps(state.system, self._time, duration / count, count, state.y, state.rates):
            self._check_state()
        self._time = time
        state.update_rates(time)
        if (
            time == limit
        ):  # a collapsed edge reverses at every step, so its length stays near one step's change
            self._check_state(margin=self._step * np.abs(state.system.strain_rate))

    def _check_state(self, margin: Floats | float = 0.0) -> None:
        """Raise `RunError` if the steps have diverged or an edge has collapsed."""
        if not np.isfinite(self._state.y).all():
            raise RunError(
                f"the explicit method diverged at a step of {self._step:.3g}. Set a smaller integrator.step."
            )
        self._state.check_collapse(margin)


def _estimate_max_rate(state: NetworkState) -> float:
    """Estimate the largest eigenvalue of -J at saw(t) = 1, by power iteration on the node block."""
    system, model, dof_count = state.system, state.model, len(state.displacement)
    state.law["drive_level"] = 1
    state.update_rates(linearise=True)
    state.law["drive_level"] = 0
    # Over a step much shorter than 1 / k_u, the motors act as a spring of stiffness xi beta.
    motor_stiffness = model.motor_response * model.motor_unbinding
    system.derivatives.tension_length[:] += motor_stiffness * system.intact

    multiply = get_entry_point(apply_jacobian, state.dimension, system, state.y, state.y)
    vector, product = np.zeros_like(state.y), np.zeros_like(state.y)
    product[:dof_count] = np.sin(np.arange(dof_count) ** 2.0)
    for _ in range(_POWER_ITERATIONS):
        rate = np.sqrt(product[:dof_count] @ product[:dof_count])
        vector[:dof_count] = product[:dof_count] / rate
        multiply(system, vector, product)
    return max(float(rate), model.motor_unbinding) + _compute_sliding_rate(model)


def _compute_sliding_rate(model: ModelParameters) -> float:
    """Return alpha xi beta, the rate at which the rest-length rule reduces m above the threshold."""
    return 0.0 if model.learns_stiffness else model.gain * model.motor_unbinding
