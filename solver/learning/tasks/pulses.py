"""Unsupervised contractile pulses on the targets, with a strength that depends on the target's length L.

    T = saw(t) A0 [1 + s (L / L_i - 1)],    where L_i is the length before training.

The paper's A = a0 L is s = 1. Learning stops once the pulses have fallen to the threshold amplitude, the
smallest one at which any edge learns.
"""

from __future__ import annotations

from collections.abc import Mapping
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from solver.config.parameters import declare_parameter
from solver.core.arrays import Floats
from solver.core.state import declare_result
from solver.errors import StudyError
from solver.learning import solvers
from solver.learning.observers.final_state import FinalState
from solver.learning.tasks.steady_input import SteadyInputParameters, SteadyInputTask
from solver.network.springs import compute_edge_lengths

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState

_FEEDBACK_STEEPNESS = {"steep": 10.0, "length": 1.0, "constant": 0.0}  # s
_MAX_CALIBRATION_ITERATIONS = 6
_MAX_CALIBRATION_AMPLITUDE = 0.1  # relative to the mean stiffness times the mean edge length
_ALTERED_LENGTH_CHANGE = 0.5  # relative change of an edge's length that counts as altered geometry


class Phase(IntEnum):
    """The paper's classification of the outcomes of pulsing."""

    NO_LEARNING = 0
    CONSERVED_GEOMETRY = 1
    ALTERED_GEOMETRY = 2


class PulseParameters(SteadyInputParameters):
    """The `task` section of the pulses task."""

    type: Literal["pulses"] = "pulses"
    feedback: Literal["steep", "length", "constant"] = declare_parameter(
        "steep",
        "How much the pulses weaken as a target shortens by 1%: by 10%, by 1% (the paper's), or by 0.",
    )
    pulse_ratio: float | None = declare_parameter(
        2.0,
        "The pulse amplitude over the smallest at which any edge learns, in place of `drive.amplitude`.",
        gt=0,
        le=1e4,
    )


class Pulses(SteadyInputTask[PulseParameters]):
    """Contracts the targets with pulses, with no goal, and classifies the outcome."""

    parameter_class = PulseParameters

    pulse_amplitude: float = declare_result("", "force", "pulse amplitude before training")
    pulse_ratio: float = declare_result("", "1", "pulse amplitude over the smallest at which any edge learns")
    length_change: float = declare_result("", "length", "change of the target's length")
    late_drift: float = declare_result(
        "", "length", "|change| of the target strain in the last sixth of training"
    )
    phase: int = declare_result("", "1", "0 no learning, 1 conserved geometry, 2 altered geometry")

    @classmethod
    def get_defaults(cls, explicit: Mapping[str, Any], learns_stiffness: bool) -> dict[str, Any]:
        """Return the defaults of pulses. Only one of `task.pulse_ratio` and `drive.amplitude` has a value."""
        return {
            "cycles": 1000,
            "model.contractility": 1.0,
            "model.motor_unbinding": 0.4,
            "model.learning_rate": 20.0,
            "model.threshold": 3e-4,
            "drive.rise_time": 10.0,
            "drive.fall_time": 200.0,
            "task.pulse_ratio" if "drive.amplitude" in explicit else "drive.amplitude": None,
        }

    def validate_parameters(self) -> None:
        """Check that the parameters determine the pulse amplitude."""
        model, pulse_ratio = self._training.model, self._parameters.pulse_ratio
        if (pulse_ratio is None) == (self._training.drive.amplitude is None):
            raise StudyError("give drive.amplitude or task.pulse_ratio, not both.")
        if pulse_ratio is not None and (model.threshold == 0 or model.motor_response == 0):
            raise StudyError(
                "task.pulse_ratio is undefined if model.threshold, model.contractility or "
                "model.mechanosensitivity is 0. Give drive.amplitude."
            )

    def collect_parameter_warnings(self) -> list[str]:
        """Warn of a `pulse_ratio` below 1, and of the stiffness rule."""
        warnings = []
        if self._training.model.learns_stiffness:
            warnings.append(
                "Stiffnesses cannot shorten a target permanently, so pulses hardly change its length."
            )
        if (self._parameters.pulse_ratio or 1) < 1:
            warnings.append(
                "Nothing is learned, since pulses with task.pulse_ratio below 1 stay under the threshold."
            )
        return warnings

    def collect_run_warnings(self) -> list[str]:
        """Warn of a `drive.amplitude` below the threshold amplitude."""
        if self.pulse_ratio >= 1 or self._parameters.pulse_ratio is not None:
            return []
        return [
            "The pulses are too weak for any edge to reach model.threshold, so nothing is learned. "
            "Raise drive.amplitude, or give task.pulse_ratio instead."
        ]

    @property
    def effective_accuracy(self) -> float:
        """A tenth of `integrator.accuracy`, since every signal is near the threshold."""
        return 0.1 * self._training.integrator.accuracy

    def initialise_drive(self, state: NetworkState) -> None:
        """Apply the input, and calibrate the pulses on the untrained network."""
        self.apply_input(state)
        threshold_amplitude, ratio = (
            self._find_threshold_amplitude(self._untrained),
            self._parameters.pulse_ratio,
        )
        self.pulse_amplitude = ratio * threshold_amplitude if ratio else self._training.drive.amplitude or 0.0
        self.pulse_ratio = self.pulse_amplitude / threshold_amplitude if threshold_amplitude else np.inf
        self._set_pulses(state, self.pulse_amplitude)

    def _set_pulses(self, state: NetworkState, amplitude: float) -> None:
        steepness = _FEEDBACK_STEEPNESS[self._parameters.feedback]
        gain = (
            amplitude * steepness / _compute_target_lengths(self._untrained, self._untrained.system.position)
        )
        state.outputs.set_drive(amplitude - gain * self._untrained.get_output_values(), gain)

    def _find_threshold_amplitude(self, state: NetworkState) -> float:
        """Return the amplitude at which an edge first reaches the threshold, by fixed-point iteration."""
        model, stiffness = self._training.model, state.typical_stiffness
        if model.motor_response == 0:
            return np.inf
        if model.threshold == 0:
            return 0.0
        max_amplitude = _MAX_CALIBRATION_AMPLITUDE * stiffness * state.spacing
        estimate = 5 * model.threshold * stiffness * self._training.drive.rise_time / model.motor_response
        for _ in range(_MAX_CALIBRATION_ITERATIONS):
            amplitude = min(estimate, max_amplitude)
            estimate = amplitude * model.threshold / self._measure_max_signal(state.copy(), amplitude)
            if abs(estimate / amplitude - 1) < 0.002 or estimate > amplitude == max_amplitude:
                break
        return estimate

    def _measure_max_signal(self, state: NetworkState, amplitude: float) -> float:
        """Return the largest signal on any learning edge, during one pulse with learning off."""
        model, drive = self._training.model, self._training.drive
        self._set_pulses(state, amplitude)
        expected_signal = amplitude * model.motor_response / (5 * state.typical_stiffness * drive.rise_time)
        control = solvers.compute_error_control(
            self._training, state, expected_signal, self.effective_accuracy
        )
        stepper = solvers.ImplicitStepper(state, control)
        cycle = solvers.Cycle(state, stepper, drive, model.threshold, is_learning=False)
        max_signal = 1e-300
        for time in np.interp(np.arange(1, 33), [0, 16, 32], [0, drive.rise_time, drive.period]):
            cycle.advance_to(time)
            signal = model.contractility * state.motors * state.system.plastic
            if model.learns_stiffness:
                signal *= state.get_strains()
            max_signal = max(max_signal, np.abs(signal).max())
        return max_signal

    def compute_final_results(self, equilibrium: NetworkState, final_state: FinalState) -> None:
        """Set the phase, the change of the targets' length, the late drift and whether that is small."""
        springs, mean_strain = equilibrium.springs, self.target_strain.mean(axis=1)
        self.phase = _classify_phase(equilibrium, final_state).value
        self.length_change = np.mean(
            _compute_target_lengths(equilibrium, springs.position)
            - _compute_target_lengths(equilibrium, springs.untrained_position)
        )
        self.late_drift = abs(mean_strain[-1] - mean_strain[(len(mean_strain) - 1) * 5 // 6])
        self.converged = int(
            self.late_drift <= self._training.tolerance * abs(mean_strain[-1] - mean_strain[0])
        )
        super().compute_final_results(equilibrium, final_state)


def _classify_phase(equilibrium: NetworkState, final_state: FinalState) -> Phase:
    springs, system = equilibrium.springs, equilibrium.system
    if not springs.has_learned:
        return Phase.NO_LEARNING
    untrained_lengths = compute_edge_lengths(springs.untrained_position, springs.edge_nodes)
    length_changes = np.abs(system.length / untrained_lengths - 1) * system.plastic
    inverted_count = final_state.count_inverted_simplices(
        springs, springs.untrained_position, springs.position
    )
    if inverted_count or length_changes.max() >= _ALTERED_LENGTH_CHANGE:
        return Phase.ALTERED_GEOMETRY
    return Phase.CONSERVED_GEOMETRY


def _compute_target_lengths(state: NetworkState, positions: Floats) -> Floats:
    pairs = state.outputs.get_node_pairs(state.springs.edge_nodes)
    return compute_edge_lengths(positions.reshape(-1, state.dimension), pairs)
