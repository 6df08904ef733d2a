"""The outer loop that simulates only some cycles, and integrates over the cycle number between them.

The learned change varies slowly from cycle to cycle. A step over several cycles therefore has three parts:

1. Predict: sum the line through the last two changes (Adams-Bashforth), and solve for the node positions.
2. Simulate one cycle from the predicted state.
3. Correct: use the parabola through three changes (Adams-Moulton). The correction estimates the error, which
   sets the next step size or rejects this step.

The polynomials are exponentially fitted (see `Extrapolant`), which allows long steps as learning converges.

Extrapolation can cause a spurious snap-through, or shift a real one. When one is detected, the loop rolls
back and verifies it, by simulating every cycle at a tight tolerance until well past that point. If the
snap-through does not recur, extrapolation is unreliable and stays disabled for the rest of the episode.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from solver.core.arrays import Arrays, Floats
from solver.core.state import declare_state
from solver.errors import RunError
from solver.learning import solvers
from solver.learning.observers import Observer
from solver.learning.protocols.cycle_loop import CycleLoop
from solver.learning.protocols.history import (
    Extrapolant,
    Sample,
    estimate_decay_rate,
    restore_samples,
    save_samples,
)
from solver.learning.protocols.sawtooth import Sawtooth
from solver.learning.tasks.base import Task
from solver.learning.training_parameters import TrainingParameters

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState

_HISTORY_LENGTH = 3
# Tolerance on one step's error / (output scale * accuracy^1.5). The number of steps grows as
# tolerance^(-1/3), and their errors accumulate.
_TOLERANCE_FACTOR = 1.8
_LEARNED_ERROR_WEIGHT = 0.2  # of the correction, relative to the total learned change
_INTERPOLATION_ERROR_WEIGHT = 0.25  # of the outputs' deviation from the parabola through the history
_LOOKAHEAD_CYCLES = 50  # future cycles that count towards the total learned change
# An overshoot is never unlearned, so near the goal the error scale is this multiple of the residual.
_RESIDUAL_SCALE_FACTOR = 20.0
_MIN_SCALE_FRACTION = 0.14  # lower bound on the error scale / output scale
# Steps that stay short, as at the stability limit, are numerous. A step shorter than the elapsed episode
# divided by this ratio gets a proportionally smaller tolerance.
_SHORT_STEP_RATIO = 10
# CVODE's error in one cycle is multiplied by the step size. Steps stop growing when they change the outputs
# by this fraction of their scale, so that the errors of several cycles average out.
_MAX_STEP_PROGRESS = 0.15
_MIN_STEP_GROWTH, _MAX_STEP_GROWTH = 0.3, 2.0
_MAX_STEP_STRETCH = 1.25  # factor by which a step may be lengthened to end at a required cycle
_MAX_ACCEPTED_ERROR = 2.0  # error / tolerance
# A network can be unstable for only a few cycles. If a step's error / tolerance exceeds this, its simulated
# cycle may have snapped through, so neither that cycle nor the next `_VERIFICATION_CYCLES` are skipped.
_SUSPECT_ERROR = 30.0
_VERIFICATION_ACCURACY_FACTOR = 0.2
_VERIFICATION_CYCLES = 10  # past a suspected snap-through
_MAX_CHUNK_STEPS = 12  # the stepper's factorisations would be stale after more


class _StepperConditions(NamedTuple):
    """The conditions for which the current stepper's tolerances were computed."""

    is_verifying: bool
    drive_force: float
    min_threshold: float


class SkippingLoop(CycleLoop):
    """A `CycleLoop` that extrapolates over cycles with an adaptive step size."""

    step_size: float = declare_state()  # in cycles, including the simulated one
    suspect_cycle: int = declare_state()  # the end of the last step that exceeded `_SUSPECT_ERROR`
    verify_until: int = declare_state()  # last cycle of the verification of a snap-through
    is_extrapolation_enabled: bool = declare_state()
    reference_learned: Floats = declare_state()  # at the start of the episode, or after its last snap-through
    rollback_cycle: int = declare_state()  # the last cycle that no extrapolation has affected
    rollback_state: Floats = declare_state()  # the packed network at `rollback_cycle`

    _protocol: Sawtooth

    def __init__(
        self,
        parameters: TrainingParameters,
        task: Task[Any],
        observers: Sequence[Observer],
        protocol: Sawtooth,
    ) -> None:
        super().__init__(parameters, task, observers, protocol)
        self._history: list[Sample] = []
        self._stepper_conditions: _StepperConditions | None = None

    @staticmethod
    def is_applicable(parameters: TrainingParameters, task: Task[Any]) -> bool:
        """Return whether cycles can be skipped. With random inputs or turnover, they are not smooth."""
        integrator = parameters.integrator
        is_requested = integrator.skip_cycles and integrator.method == "cvode"
        return is_requested and task.has_steady_input and not parameters.turnover

    def save_state(self, checkpoint: Arrays) -> None:
        """Store the declared attributes and the history in `checkpoint`."""
        super().save_state(checkpoint)
        save_samples(self._history, checkpoint)

    def restore_state(self, checkpoint: Arrays) -> None:
        """Load the declared attributes and the history from `checkpoint`."""
        super().restore_state(checkpoint)
        self._history = restore_samples(checkpoint)

    def advance_chunk(self, state: NetworkState) -> None:
        """Run warm-up cycles or a few steps. After the last cycle, interpolate the skipped ones."""
        cycles = self._protocol.begin_chunk(state, self.cycles_done + 1)
        if self.cycles_done < 0:
            self._run_cycles(state, cycles)
            return
        self._stepper_conditions = self._get_conditions(state, cycles.start)._replace(is_verifying=False)
        for _ in range(min(len(cycles), _MAX_CHUNK_STEPS)):
            previous_cycle = self.cycles_done
            self._take_step(state)
            if self.cycles_done == self._parameters.cycles:
                self._interpolate_skipped_cycles()
                return
            if self.cycles_done > previous_cycle and self._parameters.is_switch_cycle(self.cycles_done):
                return

    def estimate_cost(self, cycle: int) -> float:
        """Return the expected number of simulated cycles, for a step size proportional to the cycle."""
        return min(cycle, _SHORT_STEP_RATIO * math.log1p(max(cycle, 0) / _SHORT_STEP_RATIO))

    @property
    def _is_verifying(self) -> bool:
        return self.cycles_done < self.verify_until

    def _begin_episode(self, state: NetworkState, cycle: int) -> None:
        super()._begin_episode(state, cycle)
        self._clear_history(state)
        self.rollback_cycle, self.rollback_state = cycle, state.pack_state()
        self.suspect_cycle, self.verify_until = -_VERIFICATION_CYCLES, 0
        self.is_extrapolation_enabled = True

    def _clear_history(self, state: NetworkState) -> None:
        self._history = []
        self.step_size = 1.0
        self.reference_learned = state.learned.copy()

    def _take_step(self, state: NetworkState) -> None:
        cycle_count = self._choose_cycle_count()
        if cycle_count == 1:
            self._take_single_step(state)
        else:
            self._take_extrapolation_step(state, cycle_count)

    def _choose_cycle_count(self) -> int:
        """Return the length of the next step, which ends at the next required cycle at the latest."""
        if not self.is_extrapolation_enabled or self._is_verifying or len(self._history) < _HISTORY_LENGTH:
            return 1
        if 0 <= self.cycles_done - self.suspect_cycle < _VERIFICATION_CYCLES:
            return 1
        required = [cycle for observer in self._observers for cycle in observer.get_required_cycles()]
        required += [*self._task.get_episode_ends(), self.suspect_cycle]
        next_required = min(cycle for cycle in required if cycle > self.cycles_done)
        remaining_cycles = int(next_required) - self.cycles_done
        if remaining_cycles <= _MAX_STEP_STRETCH * self.step_size:
            return remaining_cycles
        return max(min(int(self.step_size), remaining_cycles // 2), 1)

    def _take_single_step(self, state: NetworkState) -> None:
        """Simulate the next cycle without extrapolation, and handle a snap-through in it."""
        sample = self._sample_cycle(state, self.cycles_done + 1)
        if self._detect_sample_snap(state, sample):
            if not self._is_verifying:
                self._begin_verification(state, sample.cycle + _VERIFICATION_CYCLES)
                return
            self._confirm_snap(state, sample.cycle)
        elif len(self._history) >= 2:
            correction = self._compute_correction(sample, skipped_count=1)
            self._update_step_size(1, self._estimate_error(state, sample, correction, 1, output_shift=0.0))
        self._accept_sample(state, sample)

    def _take_extrapolation_step(self, state: NetworkState, cycle_count: int) -> None:
        """Advance by `cycle_count` cycles, or else restore the state and reduce the step size."""
        start_state = state.pack_state()
        try:
            sample, error = self._predict_and_correct(state, cycle_count - 1)
        except RunError:  # the predicted state may be unphysical; a real failure recurs in a single step
            sample, error = None, np.inf
            self._stepper_conditions = None
        if sample is None or not error <= _MAX_ACCEPTED_ERROR:
            state.unpack_state(start_state)
            if not error <= _SUSPECT_ERROR:
                self.suspect_cycle = self.cycles_done + cycle_count
            self.step_size = max(cycle_count * min(_compute_step_growth(error), 0.5), 1)
            return
        self._detect_sample_snap(state, sample)  # stores the norms; a snap-through would have been rejected
        self._update_step_size(cycle_count, error)
        self._accept_sample(state, sample)

    def _predict_and_correct(self, state: NetworkState, skipped_count: int) -> tuple[Sample | None, float]:
        """Return the corrected sample and error / tolerance. The sample is None if the nodes are unstable."""
        if not self._predict_state(state, self.cycles_done + skipped_count):
            return None, np.inf
        predicted = self._sample_cycle(state, self.cycles_done + skipped_count + 1)
        correction = self._compute_correction(predicted, skipped_count)
        state.learned += correction
        duration = skipped_count * self._parameters.drive.period / 3
        if not solvers.take_backward_step(state, predicted.position, duration, -predicted.force):
            return None, np.inf
        sample = predicted._replace(
            position=state.system.start_position.copy(), outputs=state.get_output_values()
        )
        output_shift = np.abs(sample.outputs - predicted.outputs).max()
        return sample, self._estimate_error(state, sample, correction, skipped_count, output_shift)

    def _predict_state(self, state: NetworkState, cycle: int) -> bool:
        """Extrapolate `state` to the end of `cycle`. Return False if no stable node positions are found.

        The nodes take one BDF2 step of dx/dt = F(x) + load, so stiff modes equilibrate and slow modes creep.
        """
        line = older, last = self._history[-2:]
        decay_rate = estimate_decay_rate(older, last, cycle - last.cycle)
        at_end = Extrapolant(line, decay_rate, cycle)
        state.learned += last.is_free * self._predict_change(cycle - last.cycle)
        state.y[:] = at_end.evaluate_field("unknowns")
        initial_guess = Extrapolant(self._history, decay_rate, cycle).evaluate_field("position")
        state.system.start_position[:] = initial_guess
        ratio = (cycle - last.cycle) / (last.cycle - older.cycle)
        origin = last.position + ratio**2 / (1 + 2 * ratio) * (last.position - older.position)
        duration = (cycle - last.cycle) * self._parameters.drive.period * (1 + ratio) / (1 + 2 * ratio)
        return solvers.take_backward_step(state, origin, duration, at_end.evaluate_field("load"))

    def _predict_change(self, skipped_count: int) -> Floats:
        """Return the learned change in the next `skipped_count` cycles, from the last two samples."""
        line = older, last = self._history[-2:]
        cycles = last.cycle + 1 + np.arange(skipped_count)
        decay_rate = estimate_decay_rate(older, last, skipped_count)
        return Extrapolant(line, decay_rate, cycles).evaluate_field("change")

    def _sample_cycle(self, state: NetworkState, cycle: int) -> Sample:
        """Simulate `cycle` from `state`, and return its sample."""
        self._update_stepper(state, cycle)
        start_position, start_learned = state.system.start_position.copy(), state.learned.copy()
        self._simulate_cycle(state, cycle)
        state.update_rates()
        position = state.system.start_position.copy()
        force = state.rates[: len(position)].copy()
        return Sample(
            cycle=cycle,
            change=state.learned - start_learned,
            is_free=~self._protocol.touched_bounds,
            position=position,
            force=force,
            load=(position - start_position) / self._parameters.drive.period - force,
            unknowns=state.y.copy(),
            outputs=state.get_output_values(),
        )

    def _update_stepper(self, state: NetworkState, cycle: int) -> None:
        """Rebuild the stepper if its tolerances are no longer valid for `cycle`."""
        previous, current = self._stepper_conditions, self._get_conditions(state, cycle)
        if (
            previous is None
            or current.is_verifying != previous.is_verifying
            or current.drive_force < previous.drive_force / 2
            or self._parameters.compute_threshold(cycle) < previous.min_threshold
        ):
            accuracy_factor = _VERIFICATION_ACCURACY_FACTOR if self._is_verifying else 1.0
            self._protocol.rebuild_stepper(state, cycle, accuracy_factor)
            self._stepper_conditions = current

    def _get_conditions(self, state: NetworkState, cycle: int) -> _StepperConditions:
        drive_force = np.abs(state.outputs.compute_drive_forces(state.system)).max()
        return _StepperConditions(
            self._is_verifying, drive_force, self._protocol.compute_min_threshold(cycle)
        )

    def _compute_correction(self, sample: Sample, skipped_count: int) -> Floats:
        """Return the sum over the skipped cycles of the parabola through `sample`, minus that of the line."""
        line = _, last = self._history[-2:]
        cycles = last.cycle + 1 + np.arange(skipped_count)
        decay_rate = estimate_decay_rate(last, sample, skipped_count)
        corrected_change = Extrapolant([*line, sample], decay_rate, cycles).evaluate_field("change")
        return (corrected_change - self._predict_change(skipped_count)) * sample.is_free

    def _estimate_error(
        self, state: NetworkState, sample: Sample, correction: Floats, skipped_count: int, output_shift: float
    ) -> float:
        """Return the largest of three errors of a step, divided by the tolerance.

        They are the change `output_shift` that the correction caused in the outputs, the error of
        interpolating the outputs, and the size of `correction` relative to the total learned change. A step
        that reaches `_MAX_STEP_PROGRESS` has a result of at least 1.
        """
        elapsed_cycles = sample.cycle - self.episode_start
        step_fraction = min(_SHORT_STEP_RATIO * (skipped_count + 1) / elapsed_cycles, 1)
        residual_scale = _RESIDUAL_SCALE_FACTOR * self._task.compute_max_residual(sample.outputs)
        scale = step_fraction * min(residual_scale, self.output_scale)
        scale = max(scale, _MIN_SCALE_FRACTION * self.output_scale)
        last = self._history[-1]
        decay_rate = estimate_decay_rate(last, sample, skipped_count)
        expected_outputs = Extrapolant(self._history, decay_rate, sample.cycle).evaluate_field("outputs")
        deviation = np.abs(sample.outputs - expected_outputs).max()

        future_cycles = min(self._parameters.cycles - sample.cycle, _LOOKAHEAD_CYCLES)
        future_change = future_cycles * np.linalg.norm(sample.change)
        total_change = np.linalg.norm(state.learned - self.reference_learned) + future_change
        learned_scale = max(step_fraction, _MIN_SCALE_FRACTION) * (total_change or 1)
        errors = (
            output_shift / scale,
            _INTERPOLATION_ERROR_WEIGHT * deviation / scale,
            _LEARNED_ERROR_WEIGHT * np.linalg.norm(correction) / learned_scale,
        )
        accuracy = self._parameters.integrator.accuracy
        tolerance = _TOLERANCE_FACTOR * accuracy * self._task.effective_accuracy**0.5
        progress = np.abs(sample.outputs - last.outputs).max() / (_MAX_STEP_PROGRESS * self.output_scale)
        return float(max(max(errors) / tolerance, min(progress, 1) ** 3))

    def _update_step_size(self, cycle_count: int, error: float) -> None:
        """Set the next step size after an accepted step, whose length may differ from `step_size`."""
        planned_size = max(self.step_size, cycle_count)
        proposed_size = min(planned_size, cycle_count + 1) * _compute_step_growth(error)
        self.step_size = min(max(proposed_size, 1), _MAX_STEP_GROWTH * planned_size)

    def _accept_sample(self, state: NetworkState, sample: Sample) -> None:
        if self._is_verifying:
            self.rollback_cycle, self.rollback_state = sample.cycle, state.pack_state()
        self._history = [*self._history[1 - _HISTORY_LENGTH :], sample]
        self.cycles_done = sample.cycle
        self._record_cycle(state, sample.cycle)

    def _detect_sample_snap(self, state: NetworkState, sample: Sample) -> bool:
        motion = (sample.load + sample.force) * self._parameters.drive.period
        return self._detect_snap(state, sample.cycle, sample.change, motion)

    def _begin_verification(self, state: NetworkState, last_cycle: int) -> None:
        """Roll back, so that every cycle up to `last_cycle` is simulated again at a tight tolerance."""
        state.unpack_state(self.rollback_state)
        self._clear_history(state)
        self.simulated[self.rollback_cycle + 1 :] = 0
        self.cycles_done = self.rollback_cycle
        self.verify_until = last_cycle
        self.is_extrapolation_enabled = False

    def _confirm_snap(self, state: NetworkState, cycle: int) -> None:
        """Record a snap-through that recurred in verification, and allow extrapolation after it."""
        if self.snap_cycle < 0:
            self.snap_cycle = cycle
        self._clear_history(state)
        self.is_extrapolation_enabled = True

    def _interpolate_skipped_cycles(self) -> None:
        """Fill the skipped cycles of every series, separately in each episode."""
        from scipy.interpolate import PchipInterpolator

        episode_ends = list(self._task.get_episode_ends())

        def interpolate_series(series: Floats) -> None:
            for start, end in zip([0, *episode_ends], episode_ends, strict=False):
                cycles = np.arange(start + 1, end + 1)
                is_simulated = self.simulated[cycles] == 1
                knots, skipped = cycles[is_simulated], cycles[~is_simulated]
                if len(skipped):
                    series[skipped] = PchipInterpolator(knots, series[knots])(skipped)

        self._task.interpolate_skipped_cycles(interpolate_series)
        for observer in self._observers:
            observer.interpolate_skipped_cycles(interpolate_series)


def _compute_step_growth(error: float) -> float:
    """Return the factor on the step size for a third-order local error, given as error / tolerance."""
    return max(0.9 * (error + 1e-9) ** (-1 / 3), _MIN_STEP_GROWTH)
