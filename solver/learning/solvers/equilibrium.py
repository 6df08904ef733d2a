"""Mechanical equilibria of the network, with the drive and learning off.

Time integration to equilibrium is slow: a network with two pinned nodes can creep for a time of 1e5 / k.
Pseudo-transient continuation takes linearised implicit steps of growing size instead. They follow the motion
at first and become Newton's method at the end. A step is accepted only if its matrix is positive definite,
so the iteration does not head for a saddle point.
"""

import numpy as np

from solver.core.arrays import Floats
from solver.core.heartbeat import send_heartbeat
from solver.errors import RunError
from solver.learning.linear.jacobian import apply_jacobian
from solver.learning.state.network import NetworkState

# Forces are in units of k times the mean edge length, and step sizes in units of 1 / k.
_FORCE_TOLERANCE = 1e-10
_MIN_INITIAL_STEP, _MIN_STEP = 300.0, 1e-12
_MAX_STEP_RANGE = 1e9, 1e13  # beyond 1e13, rounding errors in h K reach the identity
_SMALL_STRAIN = 0.01  # largest strain / the mean edge length, below which force tolerances shrink
_ROUNDING_ERROR = 1e-14  # of a force, over k times the largest coordinate
_MAX_EDGE_DISTORTION = 0.25  # relative displacement of an edge's nodes in one step / its length
_MAX_TANGENT_DISTORTION = 0.05  # the same, in one increment of an imposed displacement
_MAX_INPUT_INCREMENT = 0.1  # displacement of a pinned node in one step / the mean edge length
_MAX_STEP_COUNT = 3000
_CG_TOLERANCE = 0.03  # about the error of the linearisation in most steps
_MAX_NEWTON_ITERATIONS = 12
_NEWTON_TOLERANCE = 1e-7  # position error / the mean edge length


def relax_network(state: NetworkState, inputs: Floats | None = None) -> NetworkState:
    """Move the free nodes of `state` to a stable equilibrium, in place, and return `state`.

    Args:
        state: The network. Its motors and protein are reset to zero.
        inputs: New input values. Pinned nodes move to them in small increments, and forces change at once.

    Raises:
        RunError: If the network collapses, or no stable equilibrium is found.
    """
    state.commit_increments()
    state.y.fill(0)
    position, k = state.system.start_position, state.typical_stiffness
    if inputs is not None:
        state.inputs.set_forces(inputs, state.system.external_force)
    increments = [] if inputs is None else _split_input_motion(state, inputs)

    # The slowest deformation of N nodes takes a time of about N / k.
    h, max_step = max(_MIN_INITIAL_STEP, 2 * len(state.system.is_pinned)) / k, _compute_max_step(state)
    force = state.rates[: len(position)]
    last_step, last_work, last_force, tolerance = np.zeros_like(force), 0.0, np.inf, 0.0
    for iteration in range(len(increments) + _MAX_STEP_COUNT):
        send_heartbeat()
        if iteration < len(increments):
            position += increments[iteration]
        state.linearise_springs()
        max_force = np.abs(force).max()
        if not np.isfinite(max_force):
            raise RunError("the forces are not finite. Check the tension law, model.tension.")
        if iteration >= len(increments) - 1 and max_force < _FORCE_TOLERANCE * k * state.spacing:
            has_stalled = max_force > last_force / 2
            if has_stalled or max_force < max(tolerance, compute_force_tolerance(state, _FORCE_TOLERANCE)):
                return state
        if iteration == 0:  # so that unloading does not tighten the tolerance
            tolerance = compute_force_tolerance(state, _FORCE_TOLERANCE)

        if iteration >= len(increments):
            has_energy_risen = last_work + force @ last_step < 0  # by the trapezoid rule
            h = h / 4 if has_energy_risen else min(30 * h, max_step)
        step, h = _solve_stable_step(state, h, force)
        last_step = step * min(1.0, _MAX_EDGE_DISTORTION / _compute_max_distortion(state, step))
        last_work, last_force = float(force @ last_step), max_force
        position += last_step
    state.check_collapse()
    raise RunError(
        f"the network does not reach equilibrium in {_MAX_STEP_COUNT} steps: "
        f"a residual force of {max_force:.3g} remains."
    )


def displace_pinned_nodes(state: NetworkState, displacements: Floats) -> None:
    """Move the pinned nodes of an equilibrium quasi-statically by the flat vector `displacements` (length).

    Each increment follows the linear response until an edge is distorted by 5%, and then relaxes.
    """
    dof_count = len(displacements)
    pinned_motion, force_change = np.zeros((2, len(state.y)))
    pinned_motion[:dof_count] = displacements
    remaining = float(displacements.any())
    while remaining > 0:
        state.linearise_springs()
        apply_jacobian(state.system, pinned_motion, force_change)
        tangent = displacements + _solve_stable_step(state, _compute_max_step(state), force_change)[0]
        fraction = min(remaining, _MAX_TANGENT_DISTORTION / _compute_max_distortion(state, tangent))
        state.system.start_position[:] += fraction * tangent
        remaining -= fraction
        relax_network(state).check_collapse()


def compute_force_tolerance(state: NetworkState, relative_tolerance: float) -> float:
    """Return `relative_tolerance` k times the mean edge length (force).

    It is reduced in proportion where all strains are small, down to the rounding error of the forces.
    """
    length_scale = min(state.spacing, np.abs(state.get_strains()).max() / _SMALL_STRAIN)
    rounding_error = _ROUNDING_ERROR * np.abs(state.system.position).max()
    return float(state.typical_stiffness * max(relative_tolerance * length_scale, rounding_error))


def take_backward_step(state: NetworkState, origin: Floats, h: float, load: Floats) -> bool:
    """Solve the backward Euler step x = origin + h (F(x) + load) for the positions, by Newton's method.

    Args:
        state: The network, whose positions are the initial guess and are overwritten.
        origin: Flat positions (length).
        h: The step size (time).
        load: Flat forces on the nodes (force).

    Returns:
        Whether the iteration converged to a stable solution.
    """
    position = state.system.start_position
    state.commit_increments()
    last_size = np.inf
    for iteration in range(_MAX_NEWTON_ITERATIONS):
        send_heartbeat()
        state.linearise_springs()
        if iteration % 3 == 0:
            solve_step = state.node_solver.create_step_solver(
                state.system, h, absolute_tolerance=_NEWTON_TOLERANCE * state.spacing / 3
            )
        residual = state.rates[: len(position)] + load - (position - origin) / h
        residual[state.system.pinned] = 0
        if (step := solve_step(residual)) is None:
            return False
        position += step
        size = np.abs(step).max() / state.spacing
        contraction = min(size / last_size, 1) if iteration else 1
        if size * contraction < _NEWTON_TOLERANCE:
            state.update_rates()
            return True
        last_size = size
    return False


def _split_input_motion(state: NetworkState, inputs: Floats) -> list[Floats]:
    """Return equal increments of the pinned nodes' positions that lead to `inputs`."""
    state.update_rates()
    motion = state.compute_input_motion(inputs)
    count = int(np.ceil(np.abs(motion).max(initial=0) / (_MAX_INPUT_INCREMENT * state.spacing)))
    return [motion / count] * count if count else []


def _compute_max_step(state: NetworkState) -> float:
    """Return a step size (time) far above N^2 / k, in which N nodes rotate about one pinned edge."""
    node_count = len(state.system.is_pinned)
    return float(np.clip(1000.0 * node_count**2, *_MAX_STEP_RANGE)) / state.typical_stiffness


def _solve_stable_step(state: NetworkState, h: float, forces: Floats) -> tuple[Floats, float]:
    """Return an implicit step and its size: `h`, reduced until I + h K is positive definite."""
    while True:
        solve_step = state.node_solver.create_step_solver(state.system, h, tolerance=_CG_TOLERANCE)
        if (step := solve_step(forces)) is not None:
            return step, h
        h /= 8
        if h * state.typical_stiffness < _MIN_STEP:
            state.check_collapse()
            raise RunError("the network has no stable equilibrium. Check the tension law, model.tension.")


def _compute_max_distortion(state: NetworkState, step: Floats) -> float:
    """Return the largest relative displacement of an intact edge's two nodes, over its length."""
    system, by_node = state.system, step.reshape(-1, state.dimension)
    relative = np.abs(by_node.take(system.second, axis=0) - by_node.take(system.first, axis=0))
    return max(float((relative.T * (system.intact / system.length)).max()), 1e-300)
