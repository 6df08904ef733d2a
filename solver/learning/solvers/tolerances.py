"""The width of the gate's ramp and CVODE's tolerances, derived from `integrator.accuracy`.

Above the threshold, a rest length changes so as to push its edge's signal back below it. The exact solution
therefore slides along the threshold, where an implicit step has no solution. Replacing the discontinuity by
a ramp of relative half-width d removes the problem, at the cost of a bias proportional to d.

An error in m matters only near the threshold, and in proportion to its duration: elsewhere BDF conserves the
integral of m. The transient after a corner of the sawtooth can therefore have a loose tolerance while the
signal is strong, and the steady phase after it cannot. The constants were fitted to converged runs with
random parameters, and validated on an independent sample.
"""

from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from solver.learning.state.network import NetworkState
from solver.learning.training_parameters import TrainingParameters

_REFERENCE_EDGE_COUNT = 300
_REFERENCE_ASYMMETRY = 40  # fall time / rise time
_REFERENCE_FALL_SIGNAL = 16  # signal during the fall / threshold, at the default parameters
_MAX_CANCELLATION = 25
_TURNOVER_ATOL_FACTOR = 3.0  # every cycle is simulated, so the errors of many cycles average out
_WEAK_SIGNAL = 40  # signal during the rise / threshold
# The goals, in units of length_unit, below which absolute tolerances are proportional to the goal
_REFERENCE_LENGTH_GOAL, _REFERENCE_STIFFNESS_GOAL = 0.25, 0.03
_MIN_AMPLITUDE = 1e-6  # goal / reference goal
_MIN_RESOLVED_FORCE = 2e-7  # in units of length_unit * motor_unbinding
_ROUNDING_FACTOR = 100  # minimum tolerance on a length / floating-point spacing of the coordinates
_PASSIVE_MOTOR_TOLERANCE = 1e3  # if the contractility is 0, m has no effect


class Tolerances(NamedTuple):
    """The options of one CVODE solver."""

    relative: float
    motors: float  # absolute tolerance on m
    length: float  # absolute tolerance on positions and rest lengths
    others: float  # absolute tolerance on n, and on stiffnesses relative to their mean
    first_step: float


class ErrorControl(NamedTuple):
    """The options of an `ImplicitStepper`."""

    ramp_width: float  # half-width of the gate's ramp, as a fraction of the threshold
    transient_tolerances: Tolerances  # for `transient_duration` after a restart
    steady_tolerances: Tolerances
    transient_duration: float
    max_order: int = 3
    max_steps: int = 20_000  # between two events


def compute_error_control(
    parameters: TrainingParameters,
    state: NetworkState,
    threshold: float,
    accuracy: float,
    output_scale: float = inf,
) -> ErrorControl:
    """Return the options for the cycles that follow `state`.

    Args:
        parameters: The model, the drive and the linear solver.
        state: The network at the start of those cycles, with its drive set.
        threshold: The lowest threshold in those cycles.
        accuracy: The requested error in the outputs, relative to `output_scale`.
        output_scale: The size of the goals, as a length. Absolute tolerances shrink with a small one.
    """
    model, drive, k = parameters.model, parameters.drive, state.typical_stiffness
    # CVODE's error norm is a root mean square, in which one edge's weight falls with the number of edges.
    rtol = accuracy * sqrt(_REFERENCE_EDGE_COUNT / max(len(state.motors), _REFERENCE_EDGE_COUNT))
    ramp_width = 1.5 * accuracy
    if parameters.integrator.linear_solver == "direct":  # without secants, steps must resolve the ramp
        ramp_width, rtol = 5 * accuracy, 0.3 * rtol

    reference_goal = _REFERENCE_STIFFNESS_GOAL if model.learns_stiffness else _REFERENCE_LENGTH_GOAL
    amplitude = min(max(output_scale / (reference_goal * state.length_unit), _MIN_AMPLITUDE), 1)
    force_threshold = _compute_force_threshold(state, threshold, amplitude)
    rounding_error = _ROUNDING_FACTOR * np.spacing(np.abs(state.system.start_position).max())
    atol_factor = _TURNOVER_ATOL_FACTOR if parameters.turnover else 1.0
    motor_atol = _PASSIVE_MOTOR_TOLERANCE
    if model.contractility:
        motor_rounding_error = rounding_error * model.mechanosensitivity
        motor_atol = max(atol_factor * rtol * force_threshold / model.contractility, motor_rounding_error)

    drive_force = state.compute_max_drive_force()
    signal_per_force = model.motor_response / (k * drive.rise_time * force_threshold)
    rise_signal = signal_per_force * drive_force  # in units of the threshold
    # If even the whole goal gives a weak signal, all learning comes from peaks just above the threshold.
    drive_gain = k if parameters.strains_box else state.outputs.drive_gain.max()
    goal_force = drive_gain * output_scale if output_scale < inf else inf
    is_weak = model.motor_response > 0 and signal_per_force * goal_force < _WEAK_SIGNAL
    asymmetry = drive.fall_time / drive.rise_time
    # A cycle's net update grows with the fall time, and the error of the transient does not.
    asymmetry_factor = min(max(asymmetry / _REFERENCE_ASYMMETRY, 0.2), 1)
    transient_motor_atol = motor_atol * min(
        (0.1 if is_weak else 0.5) + 0.02 * rise_signal, 12.5 * asymmetry_factor**2, 5
    )
    # Where the fall also exceeds the threshold, the net update is a small difference of two large ones.
    cancellation = min(max(rise_signal / asymmetry / _REFERENCE_FALL_SIGNAL, 1), _MAX_CANCELLATION)
    steady_rtol = 0.5 * rtol / sqrt(cancellation)

    relative_atol = 0.0025 * atol_factor * accuracy * asymmetry_factor
    length_atol = max(relative_atol * amplitude * state.length_unit, rounding_error)
    motor_time = 0.5 / model.motor_unbinding
    transient_first_step = 0.05 * (motor_time + min(motor_time, 1 / k))
    transient = Tolerances(rtol, transient_motor_atol, length_atol, relative_atol, transient_first_step)
    return ErrorControl(
        ramp_width=ramp_width,
        transient_tolerances=transient,
        steady_tolerances=transient._replace(
            relative=steady_rtol, motors=0.4 * motor_atol, first_step=motor_time
        ),
        transient_duration=25 * motor_time + 15 / k,
        max_order=3 if rtol > 0.003 else 4,
        max_steps=int(200 / accuracy),
    )


def _compute_force_threshold(state: NetworkState, threshold: float, amplitude: float) -> float:
    """Return the smallest active force to resolve, for a task `amplitude` times the size of the default."""
    min_force = _MIN_RESOLVED_FORCE * amplitude * state.length_unit * state.model.motor_unbinding
    if not state.model.learns_stiffness:
        return max(threshold, min_force)
    # The signal of the stiffness rule is the active force times a strain.
    relative_strain = min(max(float(np.abs(state.get_strains()).max()) / state.length_unit, amplitude), 1)
    return max(threshold / state.length_unit, min_force * amplitude) / relative_strain
