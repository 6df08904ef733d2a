"""The base class of tasks with goals: the drive towards the goals, and the error."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from solver.core.arrays import Floats
from solver.core.state import declare_result, declare_state
from solver.errors import RunError
from solver.learning.observers.final_state import FinalState
from solver.learning.tasks.base import ParametersT, Task

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState

_MIN_ERROR_REFERENCE = 0.01  # if all goals are zero, relative to the largest strain


class SupervisedTask(Task[ParametersT]):
    """A task in which each output has a goal."""

    has_goals = True

    goal: Floats = declare_result("target", "length", "goal strain, or goal displacement of an output node")
    error: Floats = declare_result("cycle", "1", "error")
    initial_error: float = declare_result("", "1", "untrained error")
    final_error: float = declare_result("", "1", "final error")
    error_reference: float = declare_state()  # the error to which `tolerance` is relative

    def set_goals(self, state: NetworkState, goals: Floats) -> None:
        """Drive the outputs e towards the `goals` e*, with the tension T = lambda saw(t) (e - e*)."""
        self.validate_goal_lengths(state, goals, "a smaller task.target_strain")
        state.outputs.set_goal_drive(goals, self._training.drive.amplitude or 0.0)
        self.goal, self.error = goals, np.zeros(self._training.cycles + 1)
        self.initial_error = float(self.compute_error(state.get_output_values()))
        self.error_reference = 1.0
        if not goals.any():  # the error is a length
            max_strain = float(np.abs(state.get_strains()).max())
            self.error_reference = max(self.initial_error, _MIN_ERROR_REFERENCE * max_strain)

    @property
    def absolute_tolerance(self) -> float:
        """The value of `error` at which the run has converged."""
        return self._training.tolerance * self.error_reference

    def is_within_tolerance(self, state: NetworkState, fraction: float) -> bool:
        """Return whether the error of `state` is at most `fraction` of the tolerance."""
        return bool(self.compute_error(state.get_output_values()) <= fraction * self.absolute_tolerance)

    def iter_convergence_errors(self) -> Iterator[tuple[float, float]]:
        """Yield the error halfway through training, and at its end."""
        yield self.error[len(self.error) // 2], self.error[-1]

    def iter_calibration_states(self) -> Iterator[NetworkState]:
        """Yield the untrained network at equilibrium under typical inputs, with its goals set."""
        state = self._untrained.copy()
        state.outputs.set_goal_drive(self.goal, 0.0)
        yield state

    def validate_goal_lengths(self, state: NetworkState, goals: Floats, hint: str) -> None:
        """Raise `RunError`, recommending `hint`, if a goal implies a target length of zero or less."""
        rest_lengths = state.outputs.get_rest_lengths(state.springs.rest_length)
        if len(collapsed := np.flatnonzero(rest_lengths + goals <= 0)):
            target = collapsed[0]
            raise RunError(
                f"the goal {goals[target]:.3g} would shorten a target of length {rest_lengths[target]:.3g} "
                f"to zero or less. Use {hint}."
            )

    def compute_error(self, outputs: Floats) -> Floats:
        """Return sum |e - e*| / sum |e*| over the last axis of `outputs`, or sum |e| if all goals are 0."""
        return np.abs(outputs - self.goal).sum(axis=-1) / (np.abs(self.goal).sum() or 1.0)

    def record_cycle(self, state: NetworkState, cycle: int) -> None:
        """Record the outputs and their error."""
        super().record_cycle(state, cycle)
        self.error[cycle] = self.compute_error(self.target_strain[cycle])

    def compute_output_scale(self, outputs: Floats) -> float:
        """Return the mean |goal|, or the largest |output| if every goal is zero."""
        return float(np.abs(self.goal).mean() or np.abs(outputs).max())

    def compute_max_residual(self, outputs: Floats) -> float:
        """Return max |output - goal|."""
        return float(np.abs(outputs - self.goal).max())

    def interpolate_skipped_cycles(self, interpolate: Callable[[Floats], None]) -> None:
        """Interpolate the outputs, and recompute the error from them."""
        super().interpolate_skipped_cycles(interpolate)
        self.error = self.compute_error(self.target_strain)

    def compute_final_results(self, equilibrium: NetworkState, final_state: FinalState) -> None:
        """Set `final_error`, the error at equilibrium, and `converged`."""
        self.final_error = float(self.compute_error(equilibrium.get_output_values()))
        self.converged = int(self.final_error <= self.absolute_tolerance)
        super().compute_final_results(equilibrium, final_state)
