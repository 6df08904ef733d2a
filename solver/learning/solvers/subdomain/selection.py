"""Chooses the smallest subdomain that reproduces the network's linear response to the drive.

The displacement under the full drive force P after a time h is about (I / h + K)^-1 P. An edge's extension
in that field, over h, estimates its strain rate and so its learning signal. The subdomain starts from the
edges whose signal may reach the threshold. It grows, a layer of neighbours at a time, until the same solve
on it gives the same signals and the same response of the outputs.
"""

from math import hypot, inf, sqrt
from typing import NamedTuple

import numpy as np

from solver.core.arrays import Floats
from solver.learning.solvers.subdomain.coupling import MAX_NODE_FRACTION, Subdomain, grow_region
from solver.learning.state.network import NetworkState
from solver.learning.training_parameters import DriveParameters

_ACTIVE_SIGNAL = 0.85  # estimated signal / threshold, from which an edge may learn
_SIGNAL_TOLERANCE, _OUTPUT_TOLERANCE = 2.0, 0.3  # relative errors / the accuracy
_MAX_TOLERANCE_FACTOR = 2.0  # near the goal
_GROWTH_RANGE = 1.1, 2.0  # of the node count, between two candidates
_SOLVER_TOLERANCE = 1e-4
# The network beyond the boundary is softer than one layer of edges by about the ratio of boundary edges to
# interior ones, times a number that depends on the shape. Over a short time h, friction adds sqrt(0.6 / h k).
_SHAPE_FACTORS = (0.15, 0.3, 0.6)
_FRICTION_FACTOR = 0.6


class _Response(NamedTuple):
    """The linear response to the drive after one time."""

    extensions: Floats  # of each edge (length)
    outputs: Floats  # the change of each output (length)


class _Reference(NamedTuple):
    """The response of the full network, against which a subdomain is judged."""

    times: tuple[float, float]  # the shorter ramp, and half the period
    fast: _Response
    slow: _Response
    weights: Floats  # signal / threshold per unit extension, on the edges that may learn
    signal_scale: float  # against which errors count
    output_scale: float


def select_subdomain(
    network: NetworkState, drive: DriveParameters, threshold: float, accuracy: float, min_size: int
) -> Subdomain | None:
    """Return the subdomain for cycles under the network's current drive, or None to use the full network.

    Args:
        network: The full network, between two cycles.
        drive: The sawtooth.
        threshold: The learning threshold, which must be positive.
        accuracy: The relative error aimed at.
        min_size: The minimum number of interior nodes.
    """
    if min_size > MAX_NODE_FRACTION * len(network.system.is_pinned):
        return None
    reference = _compute_reference(network, drive, threshold)
    if reference is None:
        return None
    is_interior = np.zeros(len(network.system.is_pinned), bool)
    is_interior[network.outputs.get_node_pairs(network.springs.edge_nodes)] = True
    is_interior[network.springs.edge_nodes[reference.weights > 0]] = True

    while grow_region(network, is_interior, min_size):
        subdomain = Subdomain(network, is_interior)
        signal_error, output_error = _fit_boundary(subdomain, reference)
        error_ratio = max(signal_error / _SIGNAL_TOLERANCE, output_error / _OUTPUT_TOLERANCE) / accuracy
        if error_ratio <= 1:
            return subdomain
        min_size = int(subdomain.size * np.clip(sqrt(error_ratio), *_GROWTH_RANGE))
    return None


def _compute_reference(network: NetworkState, drive: DriveParameters, threshold: float) -> _Reference | None:
    times = min(drive.rise_time, drive.fall_time), drive.period / 2
    fast, slow = (_compute_response(network, time) for time in times)
    if fast is None or slow is None:
        return None
    # signal = motor_response * strain rate, times the strain for the stiffness rule
    gains = network.system.plastic * network.model.motor_response / threshold
    if network.model.learns_stiffness:
        gains *= np.abs(network.get_strains()) + np.abs(fast.extensions)
    signals = gains * np.maximum(np.abs(fast.extensions) / times[0], np.abs(slow.extensions) / times[1])
    is_active = signals > _ACTIVE_SIGNAL
    # An edge whose signal is above the threshold in the slower ramp too unlearns what it has learned.
    max_signal = max(drive.rise_time, drive.fall_time) / times[0]
    signal_scale = float(np.linalg.norm(np.minimum(signals[is_active], max_signal))) or 1.0

    # Near the goal, a cycle contributes little to all that is learned.
    goal_size = np.abs(np.nan_to_num(network.outputs.cycle_goals)).max()
    residual_size = np.abs(network.outputs.compute_residuals(network.system)).max()
    if residual_size > 0:
        signal_scale *= np.clip(sqrt(goal_size / residual_size), 1, _MAX_TOLERANCE_FACTOR)
    output_scale = max(goal_size, np.abs(slow.outputs).max()) or 1.0
    return _Reference(times, fast, slow, is_active * gains / times[0], signal_scale, output_scale)


def _compute_response(state: NetworkState, time: float) -> _Response | None:
    """Return None if the network is unstable over that `time`."""
    system, outputs = state.system, state.outputs
    state.linearise_springs()
    forces = -outputs.compute_gradient(system, outputs.compute_drive_forces(system))
    displacement = state.node_solver.create_step_solver(system, time, tolerance=_SOLVER_TOLERANCE)(forces)
    if displacement is None:
        return None
    by_node = displacement.reshape(-1, state.dimension).T
    extensions = sum(
        direction * (component.take(system.second) - component.take(system.first))
        for direction, component in zip(system.direction, by_node, strict=True)
    )
    return _Response(np.asarray(extensions), outputs.compute_changes(system, displacement))


def _fit_boundary(subdomain: Subdomain, reference: _Reference) -> tuple[float, float]:
    """Soften the boundary by the best factor. Return the relative errors of the signals and the outputs."""
    state, (fast_time, slow_time) = subdomain.state, reference.times
    weights, expected = reference.weights[subdomain.edges], reference.fast.extensions[subdomain.edges]
    boundary_fraction = float(subdomain.is_boundary.mean())
    friction = sqrt(_FRICTION_FACTOR / (fast_time * state.typical_stiffness))

    def compute_signal_error(factor: float) -> float:
        subdomain.soften_boundary(factor)
        if (response := _compute_response(state, fast_time)) is None:
            return inf
        return float(np.linalg.norm(weights * (response.extensions - expected))) / reference.signal_scale

    factors = [min(hypot(shape * boundary_fraction, friction), 1.0) for shape in _SHAPE_FACTORS]
    signal_error, factor = min((compute_signal_error(factor), factor) for factor in factors)
    subdomain.soften_boundary(factor)
    if (slow := _compute_response(state, slow_time)) is None:
        return signal_error, inf
    return signal_error, float(np.abs(slow.outputs - reference.slow.outputs).max() / reference.output_scale)
