"""Cycle skipping for classification: the update of a simulated cycle is repeated for the following cycles.

Each cycle presents a random pattern, so training is stochastic gradient descent and cannot be extrapolated.
Repeating an update multiplies the step size. The factor falls linearly to 1 from one simulated cycle to the
next, so that the sampling noise at the end of training is that of the full run.

This is accurate only where the updates for different patterns are nearly parallel. That holds for the
rest-length rule with the true-class loss, which learns an offset for each target.
"""

from __future__ import annotations

from math import sqrt
from typing import TYPE_CHECKING, Any

import numpy as np

from solver.learning.protocols.cycle_loop import CycleLoop
from solver.learning.tasks.base import Task
from solver.learning.tasks.classification import Classification
from solver.learning.training_parameters import TrainingParameters

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState

_MIN_CYCLES = 200  # a shorter run has too few patterns to average over
_INITIAL_STEP_FRACTION = 0.02  # first step size / number of cycles
_MAX_STEP_SIZE = 8  # cycles
_OUTPUT_SENSITIVITY = 0.35  # change of a target's strain / norm of the update, measured on default networks
_MAX_RESIDUAL_REDUCTION = 0.2  # fraction of a pattern's residual that one step may remove


class RepeatedUpdateLoop(CycleLoop):
    """A `CycleLoop` in which each skipped cycle repeats the last simulated one."""

    _task: Classification

    @staticmethod
    def is_applicable(parameters: TrainingParameters, task: Task[Any]) -> bool:
        """Return whether the result stays within the scatter between seeds."""
        if not (isinstance(task, Classification) and task.learns_offsets):
            return False
        is_requested = parameters.integrator.skip_cycles and parameters.integrator.method == "cvode"
        return is_requested and parameters.has_smooth_cycles and parameters.cycles >= _MIN_CYCLES

    def advance_chunk(self, state: NetworkState) -> None:
        """Run warm-up cycles or a few steps. After the last cycle, fill the records of the skipped ones."""
        if self.cycles_done < 0:
            super().advance_chunk(state)
            return
        for _ in self._protocol.begin_chunk(state, self.cycles_done + 1):
            self._run_step(state)
            if self.cycles_done == self._parameters.cycles:
                self._fill_skipped_cycles()
                return

    def _run_step(self, state: NetworkState) -> None:
        """Simulate the next cycle, and repeat its update. The next pattern's relaxation moves the nodes."""
        start_learned = state.learned.copy()
        self._run_cycles(state, [self.cycles_done + 1])
        if self.cycles_done == self._parameters.cycles:
            return
        update = state.learned - start_learned
        residual = np.linalg.norm(state.outputs.compute_residuals(state.system))
        reduction = float(_OUTPUT_SENSITIVITY * np.linalg.norm(update) / residual) if residual else 0.0
        repeat_count = self._choose_repeat_count(reduction)
        # The update is proportional to the residual, which each repetition reduces.
        state.learned += update * sum((1 - reduction) ** index for index in range(1, repeat_count + 1))
        self.cycles_done += repeat_count

    def _choose_repeat_count(self, reduction: float) -> int:
        """Return the number of cycles to skip, if each removes the fraction `reduction` of the residual."""
        cycle_count = self._parameters.cycles
        initial_size = min(_INITIAL_STEP_FRACTION * cycle_count, _MAX_STEP_SIZE)
        step_size = sqrt(1 + (initial_size**2 - 1) * (1 - self.cycles_done / cycle_count))
        if reduction > 0:
            step_size = min(step_size, _MAX_RESIDUAL_REDUCTION / reduction)
        required = [cycle for observer in self._observers for cycle in observer.get_required_cycles()]
        next_required = min(c for c in (*required, *self._task.test_cycle) if c > self.cycles_done)
        return max(min(round(step_size), int(next_required) - self.cycles_done) - 1, 0)

    def _fill_skipped_cycles(self) -> None:
        last_simulated = np.maximum.accumulate(self.cycle * self.simulated)

        def repeat_entries(series: np.ndarray) -> None:
            series[:] = series[last_simulated]

        for series in (self._task.target_strain, self._task.error, self._task.shown_class):
            repeat_entries(series)
        for observer in self._observers:
            observer.interpolate_skipped_cycles(repeat_entries)
