"""The ramp that first applies the inputs."""

import numpy as np

from solver.core.arrays import Floats
from solver.learning.solvers.equilibrium import relax_network
from solver.learning.solvers.implicit import ImplicitStepper
from solver.learning.solvers.subdomain.coupling import Subdomain, grow_region
from solver.learning.solvers.tolerances import ErrorControl, Tolerances
from solver.learning.state.network import NetworkState

_RAMP_DURATION = 1000.0  # in units of 1 / stiffness
_TOLERANCE = 1e-4
_NODES_PER_SOURCE = 1000  # in a subdomain
_SEGMENTS_PER_SPACING = 4  # the preconditioner is rebuilt for each segment of the pinned nodes' path


def apply_inputs(state: NetworkState, values: Floats, use_subdomain: bool = True) -> None:
    """Move the inputs to `values` at constant speed, and relax the network to equilibrium.

    A large stretch buckles the network into a state that depends on the path, so the ramp integrates the
    equations of motion. Sources buckle only their surroundings, and with `use_subdomain` the ramp of a large
    network is limited to those.
    """
    motion = state.compute_input_motion(values)
    subdomain = _select_source_subdomain(state, motion) if use_subdomain else None
    if subdomain:
        subdomain.load_state()
        _integrate_ramp(subdomain.state, motion[subdomain.dofs])
        subdomain.state.commit_increments()
        state.system.start_position[subdomain.dofs] = subdomain.state.system.start_position
    else:
        _integrate_ramp(state, motion)
    relax_network(state, values)


def _select_source_subdomain(state: NetworkState, motion: Floats) -> Subdomain | None:
    """Return None for a small network, and for input nodes or large motions, which deform all of it."""
    min_size, is_local = _NODES_PER_SOURCE * state.inputs.count, np.abs(motion).max() < state.spacing
    if len(state.system.is_pinned) < 2 * min_size or len(state.inputs.input_node) or not is_local:
        return None
    is_interior = np.zeros(len(state.system.is_pinned), bool)
    is_interior[state.springs.edge_nodes[state.inputs.edges]] = True
    return Subdomain(state, is_interior) if grow_region(state, is_interior, min_size) else None


def _integrate_ramp(state: NetworkState, motion: Floats) -> None:
    """Move the pinned nodes by the flat vector `motion` at constant speed."""
    duration = _RAMP_DURATION / state.typical_stiffness
    # Stiff springs are stretched faster, so scale the mechanosensitivity by 1/k to avoid overflow.
    original_law = state.system.law.copy()
    for power, name in enumerate(("mechanosensitivity", "quadratic_sensitivity", "cubic_sensitivity"), 1):
        state.law[name] /= max(state.typical_stiffness / (2 * state.model.motor_unbinding), 1) ** power
    state.system.pin_velocity[:] = motion / duration

    # m is about beta times a strain. If beta is 0, so is m, and any tolerance will do.
    motor_tolerance = _TOLERANCE * state.length_unit * state.model.mechanosensitivity / 0.1 or 1.0
    tolerances = Tolerances(
        _TOLERANCE, motor_tolerance, _TOLERANCE * state.length_unit, _TOLERANCE, duration / 1e4
    )
    stepper = ImplicitStepper(state, ErrorControl(0.05, tolerances, tolerances, transient_duration=np.inf))
    stepper.restart_at(0.0)
    segment_count = 1 + int(_SEGMENTS_PER_SPACING * np.abs(motion).max() / state.spacing)
    for time in np.linspace(0, duration, segment_count + 1)[1:]:
        stepper.invalidate_geometry()
        stepper.advance_to(time, duration)

    state.system.law[:] = original_law
    state.system.pin_velocity.fill(0)
