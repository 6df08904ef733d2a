"""The paper's protocol: a sawtooth force drives the outputs, and the edges learn from their motors."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil, inf
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from solver.core.arrays import Booleans, Floats
from solver.core.random_streams import Streams
from solver.core.state import declare_state
from solver.learning import solvers
from solver.learning.observers import Observer
from solver.learning.protocols.base import Protocol
from solver.learning.tasks.base import Task
from solver.learning.training_parameters import TrainingParameters

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState

# The stepper is rebuilt for each chunk. These limits keep its factorisations recent and their cost small.
_MAX_CHUNK_CYCLES = 20
_MIN_CHUNK_CYCLES = 4  # with CVODE and without turnover
_CHUNK_COST = 2.0  # estimated CPU seconds
_RESTART_COST = 0.3  # fraction of the cost of a cycle without events
_WARMUP_THRESHOLD_FACTOR = 100  # without learning, m need not be resolved down to the threshold


class Sawtooth(Protocol):
    """Integrates each cycle in time. A cycle too costly for one chunk is divided into equal segments."""

    segment_count: int = declare_state()  # of the current cycle
    segments_done: int = declare_state()
    last_normals: Floats = declare_state()  # variates of the last thermal step

    _stepper: solvers.Stepper

    def __init__(
        self, parameters: TrainingParameters, task: Task[Any], observers: Sequence[Observer], streams: Streams
    ) -> None:
        super().__init__(parameters, task, observers, streams)
        self.segment_count, self.segments_done = 1, 0

    @property
    def warmup_cycles(self) -> int:
        """The number of driven cycles without learning that precede cycle 1."""
        return self._settings.drive.warmup_cycles

    @property
    def is_mid_cycle(self) -> bool:
        """Whether some segments of the current cycle remain to be simulated."""
        return self.segments_done > 0

    @property
    def touched_bounds(self) -> Booleans:
        """For each edge, whether its stiffness was at a bound at either corner of the last cycle."""
        return self._touched_bounds

    def begin_chunk(self, state: NetworkState, first: int) -> range:
        """Rebuild the stepper, and return the cycles from `first` on that fit in one chunk."""
        parameters, turnover = self._settings, self._settings.turnover
        uses_cvode = parameters.integrator.method == "cvode"
        self.rebuild_stepper(state, first)
        chunks_per_cycle = self._stepper.cycle_cost / _CHUNK_COST
        segment_count = ceil(chunks_per_cycle)
        if uses_cvode:  # each segment adds a restart, so allow at most one for every four due to turnover
            restart_count = turnover.window_count if turnover else 0
            chunks_per_cycle *= 1 + _RESTART_COST * restart_count
            segment_count = min(ceil(chunks_per_cycle), max(restart_count // 4, 1))
        if not self.is_mid_cycle:
            self.segment_count = segment_count
        cycle_count = 1
        if self.segment_count == 1:
            min_cycles = _MIN_CHUNK_CYCLES if uses_cvode and not turnover else 1
            cycle_count = min(max(int(1 / chunks_per_cycle), min_cycles), _MAX_CHUNK_CYCLES)
        last_cycle = parameters.cycles if first > 0 else 0  # the warm-up has a stepper of its own
        return range(first, min(first + cycle_count, last_cycle + 1))

    def compute_min_threshold(self, first: int) -> float:
        """Return the lowest threshold that a stepper for the cycles from `first` on resolves."""
        parameters = self._settings
        if first <= 0:
            return _WARMUP_THRESHOLD_FACTOR * parameters.model.threshold
        last = min(first + _MAX_CHUNK_CYCLES - 1, parameters.cycles)
        return min(parameters.compute_threshold(first), parameters.compute_threshold(last))

    def rebuild_stepper(self, state: NetworkState, first: int, accuracy_factor: float = 1.0) -> None:
        """Create the stepper for the cycles from `first` on, with the accuracy times `accuracy_factor`."""
        parameters, integrator = self._settings, self._settings.integrator
        accuracy = accuracy_factor * self._task.effective_accuracy
        if integrator.method == "explicit":
            self._stepper = solvers.ExplicitStepper(state, integrator.step, parameters.drive.period, accuracy)
        else:
            threshold, output_scale = self.compute_min_threshold(first), self._estimate_output_scale(state)
            control = solvers.compute_error_control(parameters, state, threshold, accuracy, output_scale)
            self._stepper = solvers.ImplicitStepper(state, control, integrator.linear_solver == "direct")

    def _estimate_output_scale(self, state: NetworkState) -> float:
        """Return the size of the goals, the largest strain if they are all zero, or inf if there are none."""
        if not self._task.has_goals:
            return inf
        goal_scale = self._task.compute_output_scale(np.zeros(state.outputs.count))
        return goal_scale or float(np.abs(state.get_strains()).max())

    def run_cycle(self, state: NetworkState, cycle: int) -> None:
        """Simulate the next segment of `cycle`, and run the observers' events that fall within it."""
        parameters, drive = self._settings, self._settings.drive
        if parameters.noise and parameters.noise.temperature:
            self._enable_noise(state, parameters.noise.temperature, cycle)
        start_time = drive.period * self.segments_done / self.segment_count
        self.segments_done = (self.segments_done + 1) % self.segment_count
        end_time = drive.period * self.segments_done / self.segment_count if self.is_mid_cycle else inf
        self._touched_bounds = np.zeros(len(state.learned), bool)
        events = self._collect_events(state, cycle)

        threshold = parameters.compute_threshold(cycle)
        active_cycle = solvers.Cycle(state, self._stepper, drive, threshold, cycle > 0, start_time)
        for time, callback in events:
            if start_time <= time < end_time:
                callback(active_cycle, time)
        if self.is_mid_cycle:
            active_cycle.advance_to(end_time)
        else:
            active_cycle.run_to_end()

    def _collect_events(self, state: NetworkState, cycle: int) -> list[solvers.TimedEvent]:
        """Return the events of the whole cycle, sorted by time."""
        drive = self._settings.drive
        events: list[solvers.TimedEvent] = []
        if cycle > 0:
            events += [event for observer in self._observers for event in observer.get_events(state, cycle)]
        if state.model.learns_stiffness:
            events += [(time, self._mark_bounds) for time in (drive.rise_time, drive.period)]
        return sorted(events, key=itemgetter(0))

    def _enable_noise(self, state: NetworkState, temperature: float, cycle: int) -> None:
        """Give the stepper thermal steps, with a separate random stream for each segment of each cycle."""
        assert isinstance(self._stepper, solvers.ExplicitStepper)
        segment = self.segments_done
        purpose = f"noise in piece {segment}" if cycle > 0 else f"warm-up noise {segment}"
        if not hasattr(self, "last_normals"):
            self.last_normals = self._streams("first noise", 0).standard_normal(len(state.displacement))
        self._stepper.take_steps = solvers.ThermalSteps(
            temperature, self._streams(purpose, abs(cycle)), self.last_normals
        )

    def _mark_bounds(self, cycle: solvers.Cycle, time: float) -> None:
        cycle.advance_to(time)
        self._touched_bounds |= cycle.state.get_bounded_mask()
