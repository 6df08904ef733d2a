"""The cosine between a cycle's update and the direction of steepest descent of the squared residuals.

The gradient requires a factorisation of the Hessian, so it is computed only in cycles 1, 2, 4, 8, and so on.

A stiffness that is pressed against a bound moves slightly off it in each cycle, and back. Whether it is
exactly at the bound between cycles is therefore arbitrary, so an edge that reaches a bound within the cycle
is left out of both vectors. Its weight falls to zero over its last few cycles, so the result is continuous.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from solver.core.arrays import Booleans, Floats, Integers
from solver.core.state import declare_result, declare_state
from solver.errors import RunError
from solver.learning import solvers
from solver.learning.observers.base import Observer
from solver.learning.training_parameters import TrainingParameters

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState

_FADE_CYCLES = 4


class Alignment(Observer):
    """Records how closely learning follows gradient descent."""

    gradient_alignment: Floats = declare_result(
        "doubling", "1", "cosine between a cycle's update and steepest descent, or NaN if either is zero"
    )
    alignment_cycle: Integers = declare_result(
        "doubling", "1", "cycle in which the alignment was measured, or -1"
    )
    descent: Floats = declare_state()  # empty except during a measured cycle
    learned_before: Floats = declare_state()

    @classmethod
    def is_enabled(cls, parameters: TrainingParameters) -> bool:
        """Return False with turnover or noise, which dominate a cycle's update, and for pruning."""
        is_random = parameters.turnover or parameters.noise
        return parameters.cycles > 0 and not is_random and parameters.protocol != "pruning"

    def start_training(self, state: NetworkState) -> None:
        """Allocate one entry for each power of 2, if any output has a goal."""
        self.descent = self.learned_before = np.zeros(0)
        if state.outputs.has_goal.any():
            count = self._parameters.cycles.bit_length()
            self.gradient_alignment, self.alignment_cycle = np.full(count, np.nan), np.full(count, -1)

    def get_required_cycles(self) -> list[int]:
        """Return the measured cycles, which are the same with and without skipping."""
        if not hasattr(self, "alignment_cycle"):
            return []
        return [2**exponent for exponent in range(len(self.alignment_cycle))]

    def prepare_cycle(self, state: NetworkState, cycle: int) -> None:
        """Compute the direction of steepest descent, if this cycle is to be measured."""
        self.descent = self.learned_before = np.zeros(0)
        if cycle not in self.get_required_cycles():
            return
        try:
            self.descent = state.project_change(
                -solvers.LinearResponse(state, is_reused=False).compute_gradient()
            )
        except RunError:  # during a snap-through the Hessian is not positive definite
            return
        self.learned_before = state.learned.copy()

    def finish_cycle(self, state: NetworkState, cycle: int, touched_bounds: Booleans) -> None:
        """Compare the cycle's update with the direction from `prepare_cycle`."""
        if not len(self.descent):
            return
        update = state.learned - self.learned_before
        weights = np.where(touched_bounds, 0.0, _compute_bound_weights(state, update))
        update, descent = weights * update, weights * self.descent
        norm_product, index = np.linalg.norm(update) * np.linalg.norm(descent), cycle.bit_length() - 1
        self.gradient_alignment[index] = update @ descent / norm_product if norm_product else np.nan
        self.alignment_cycle[index] = cycle
        self.descent = self.learned_before = np.zeros(0)


def _compute_bound_weights(state: NetworkState, update: Floats) -> Floats | float:
    """Return the cycles that each edge needs to reach a bound by `update`, over `_FADE_CYCLES`; at most 1."""
    if not state.model.learns_stiffness:
        return 1.0
    low, high = state.model.stiffness_bounds
    distance = np.where(update < 0, state.learned - low, high - state.learned)
    fade_distance = _FADE_CYCLES * np.abs(update)
    return np.divide(distance, fade_distance, out=np.ones_like(update), where=distance < fade_distance)
