"""Supervision of a training run that has a user-defined law: failures of the law, and jumps in it."""

from collections.abc import Callable
from math import isclose
from typing import Any

import numpy as np

from solver.core.arrays import Arrays
from solver.core.simulation import Simulation
from solver.errors import RunError
from solver.learning.model.function_reference import UserFunction
from solver.learning.model.law_discontinuities import Discontinuity, find_discontinuities
from solver.learning.model.user_laws import CompiledLaw, monitor_user_laws
from solver.learning.parameters import LearnParameters

_FALLBACK_KEY = "UserLawGuard.fallback_reason"  # in the state only after a switch to the explicit method


def guard_user_laws(
    simulation_class: Callable[..., Simulation], parameters: LearnParameters, *arguments: Any, **options: Any
) -> Simulation:
    """Construct `simulation_class`, inside a `UserLawGuard` if the model has a user-defined law."""

    def create_simulation(parameters: LearnParameters) -> Simulation:
        return simulation_class(parameters, *arguments, **options)

    model = parameters.model
    if isinstance(model.rule, UserFunction) or isinstance(model.tension, UserFunction):
        return UserLawGuard(create_simulation, parameters)
    return create_simulation(parameters)


class UserLawGuard:
    """A `Simulation` that fails if a law raises, and restarts with forward Euler if a law jumps.

    At a jump, the solution can slide along the discontinuity, where an implicit step has no solution. CVODE
    is then slower than Euler, and misses its accuracy.
    """

    def __init__(
        self, create_simulation: Callable[[LearnParameters], Simulation], parameters: LearnParameters
    ) -> None:
        self._parameters = parameters
        self._requested = create_simulation(parameters)
        explicit = parameters.integrator.model_copy(update={"method": "explicit"})
        self._fallback = create_simulation(parameters.model_copy(update={"integrator": explicit}))

    def create_state(self) -> Arrays:
        """Return the initial state for the requested integrator."""
        with monitor_user_laws():
            return self._requested.create_state()

    def advance_chunk(self, state: Arrays) -> None:
        """Advance by one chunk, or replace `state` by the initial state of the explicit method."""
        uses_cvode = self._parameters.has_motors and self._parameters.integrator.method == "cvode"
        if _FALLBACK_KEY in state or not uses_cvode:
            with monitor_user_laws():
                self._select_simulation(state).advance_chunk(state)
            return
        try:
            with monitor_user_laws() as laws:
                self._requested.advance_chunk(state)
        except RunError:
            has_law_failed = any(law.monitor["has_failed"][0] for law in laws)
            if has_law_failed or not self._restart_if_discontinuous(laws, state):
                raise
        else:
            self._restart_if_discontinuous(laws, state)

    def get_progress(self, state: Arrays) -> float:
        """Return the completed fraction, which falls to 0 at a restart."""
        return self._select_simulation(state).get_progress(state)

    def collect_results(self, state: Arrays) -> Arrays:
        """Return the results, with a warning if the integrator was changed."""
        with monitor_user_laws():
            results = self._select_simulation(state).collect_results(state)
        if _FALLBACK_KEY in state:
            results["warning"] = np.array(f"{state[_FALLBACK_KEY]} {results.get('warning', '')}".strip())
        return results

    def _select_simulation(self, state: Arrays) -> Simulation:
        return self._fallback if _FALLBACK_KEY in state else self._requested

    def _restart_if_discontinuous(self, laws: set[CompiledLaw], state: Arrays) -> bool:
        for law in sorted(laws, key=lambda law: law.name):
            jumps = find_discontinuities(law, self._parameters.model.threshold)
            if jumps := [jump for jump in jumps if not self._is_resolved_by_cvode(law, jump)]:
                with monitor_user_laws():
                    initial_state = self._fallback.create_state()
                state.clear()
                state |= initial_state
                state[_FALLBACK_KEY] = np.array(
                    f"The law {law.name} jumps at edge.{jumps[0].attribute} = {_format_location(jumps[0])}, "
                    'so the run used integrator.method = "explicit", which simulates every cycle. '
                    "A continuous law, such as one with solver.gate, is faster."
                )
                return True
        return False

    def _is_resolved_by_cvode(self, law: CompiledLaw, jump: Discontinuity) -> bool:
        """Return whether this is the jump of the built-in rule, which `linear.secants` solves exactly."""
        model = self._parameters.model
        is_rule = isinstance(model.rule, UserFunction) and law.name == model.rule.name
        has_secants = not model.learns_stiffness and self._parameters.integrator.linear_solver == "krylov"
        is_at_threshold = jump.attribute == "active_force" and isclose(
            abs(jump.value), model.threshold, rel_tol=0.01
        )
        return is_rule and has_secants and is_at_threshold


def _format_location(jump: Discontinuity) -> str:
    return f"{round(jump.value, 12) + 0.0:.3g}"  # adding 0.0 turns -0.0 into 0.0
