"""The outer loop that simulates every cycle, and detects snap-through."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from solver.core.arrays import Floats, Integers
from solver.core.state import Stateful, declare_result, declare_state
from solver.errors import RunError
from solver.learning.observers import Observer
from solver.learning.protocols.base import Protocol
from solver.learning.tasks.base import Task
from solver.learning.training_parameters import TrainingParameters

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState

# A snap-through is detected when both of these are exceeded.
_SNAP_OUTPUT_DEVIATION = 0.01  # deviation of an output from linear extrapolation / output scale
_SNAP_CHANGE_RATIO = 2.0  # between consecutive simulated cycles, in the learned change or the node motion
# Lower bounds on the output scale, as fractions of the mean edge length. Without goals, the scale is the
# change of the outputs, which starts at zero.
_MIN_GOAL_SCALE, _MIN_CHANGE_SCALE = 1e-7, 1e-3


class CycleLoop(Stateful):
    """Runs the protocol on each cycle in turn, and calls the task's and the observers' hooks.

    An episode is a range of cycles with the same input.
    """

    cycle: Integers = declare_result("cycle", "1", "cycle")
    simulated: NDArray[np.int8] = declare_result(
        "cycle", "1", "1 if the cycle was simulated, 0 if interpolated"
    )
    snap_cycle: int = declare_result("", "1", "first cycle in which the network snapped through, or -1")
    cycles_done: int = declare_state()  # negative during the warm-up
    episode_start: int = declare_state()  # the last cycle before the current episode
    output_scale: float = declare_state()  # the length to which output errors in this episode are compared
    change_norms: Floats = declare_state()  # of the learned change and the node motion, by simulated cycle

    def __init__(
        self,
        parameters: TrainingParameters,
        task: Task[Any],
        observers: Sequence[Observer],
        protocol: Protocol,
    ) -> None:
        self._parameters, self._task, self._observers, self._protocol = parameters, task, observers, protocol

    def start_training(self, state: NetworkState) -> None:
        """Allocate the records, and record cycle 0 if there is no warm-up."""
        count = self._parameters.cycles + 1
        self.cycle = np.arange(count)
        self.simulated = np.zeros(count, np.int8)
        self.change_norms = np.zeros((count, 2))
        self.cycles_done = -self._protocol.warmup_cycles
        self.snap_cycle = -1
        self._begin_episode(state, 0)
        if self.cycles_done == 0:
            self._record_cycle(state, 0)

    def advance_chunk(self, state: NetworkState) -> None:
        """Run the cycles that the protocol assigns to the next chunk."""
        self._run_cycles(state, self._protocol.begin_chunk(state, self.cycles_done + 1))

    def switch_task(self, state: NetworkState) -> None:
        """Start the next episode from `state`, which has the inputs and outputs of another task."""
        self._begin_episode(state, self.cycles_done)

    def estimate_cost(self, cycle: int) -> float:
        """Return the expected number of simulated cycles from cycle 0 to `cycle`, for progress reports."""
        return cycle

    def collect_run_warnings(self) -> list[str]:
        """Return a warning if a snap-through was detected."""
        if self.snap_cycle < 0:
            return []
        return [
            "The network snapped through in training, at `snap_cycle`. When that happens, and the shape that "
            "follows, can depend on integrator.accuracy: compare ensembles, not single runs."
        ]

    def _run_cycles(self, state: NetworkState, cycles: Sequence[int]) -> None:
        for cycle in cycles:
            start_learned, start_position = state.learned.copy(), state.system.start_position.copy()
            self._simulate_cycle(state, cycle)
            if self._protocol.is_mid_cycle:
                return
            change, motion = state.learned - start_learned, state.system.start_position - start_position
            if cycle > 0 and self._detect_snap(state, cycle, change, motion) and self.snap_cycle < 0:
                self.snap_cycle = cycle
            if cycle >= 0:
                self._record_cycle(state, cycle)
            self.cycles_done = cycle
            if self._parameters.is_switch_cycle(cycle):  # the next task needs another `NetworkState`
                return

    def _simulate_cycle(self, state: NetworkState, cycle: int) -> None:
        """Run the protocol between the hooks of a learning cycle, and add the cycle to any error message."""
        try:
            if cycle > 0 and not self._protocol.is_mid_cycle:
                self._task.prepare_cycle(state, cycle)
                for observer in self._observers:
                    observer.prepare_cycle(state, cycle)
            self._protocol.run_cycle(state, cycle)
            if cycle > 0 and not self._protocol.is_mid_cycle:
                for observer in self._observers:
                    observer.finish_cycle(state, cycle, self._protocol.touched_bounds)
        except RunError as error:
            context = f"cycle {cycle}" if cycle > 0 else "the warm-up"
            raise type(error)(f"In {context}, {error}") from None

    def _record_cycle(self, state: NetworkState, cycle: int) -> None:
        self.simulated[cycle] = 1
        self._task.record_cycle(state, cycle)
        for observer in self._observers:
            observer.record_cycle(state, cycle)
        if cycle == 0 or cycle in self._task.get_episode_ends():
            self._begin_episode(state, cycle)
        else:
            cycle_scale = self._task.compute_output_scale(self._task.target_strain[cycle])
            self.output_scale = max(self.output_scale, cycle_scale)

    def _begin_episode(self, state: NetworkState, cycle: int) -> None:
        self.episode_start = cycle
        self.output_scale = (_MIN_GOAL_SCALE if self._task.has_goals else _MIN_CHANGE_SCALE) * state.spacing

    def _detect_snap(self, state: NetworkState, cycle: int, change: Floats, motion: Floats) -> bool:
        """Store the norms of the cycle's learned `change` and node `motion`, and test for a snap-through.

        The cycle is compared with the two previous simulated cycles of its episode.
        """
        self.change_norms[cycle] = np.linalg.norm(change), np.linalg.norm(motion)
        if not (self._task.has_steady_input and self._parameters.has_smooth_cycles):
            return False
        first_cycle = self.episode_start + 1 if self.episode_start else 0
        previous = list(islice((c for c in range(cycle - 1, first_cycle - 1, -1) if self.simulated[c]), 2))
        if len(previous) < 2:
            return False
        (last, older), outputs = previous, self._task.target_strain
        expected = outputs[last] + (outputs[last] - outputs[older]) * (cycle - last) / (last - older)
        deviation = np.abs(state.get_output_values() - expected).max()
        smaller_norms, larger_norms = np.sort(self.change_norms[[last, cycle]], axis=0)
        has_burst = last > 0 and (larger_norms > _SNAP_CHANGE_RATIO * smaller_norms).any()
        return bool(has_burst and deviation > _SNAP_OUTPUT_DEVIATION * self.output_scale)
