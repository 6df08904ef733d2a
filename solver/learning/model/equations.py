"""The equations of motion of the whole network, and the forward Euler kernel.

Nodes are overdamped with unit friction: dx/dt is the sum of T u over a node's edges, where T is an edge's
tension and u is its unit vector. B denotes the compatibility matrix, which maps node displacements to edge
extensions.
"""

from math import sqrt

from solver.core.arrays import Floats
from solver.learning.model.kernel_decorators import callback, subroutine
from solver.learning.model.laws import (
    set_dynamic_rates,
    set_instant_motor_rates,
    set_learning_rates,
    set_tensions,
)
from solver.learning.model.non_edge_outputs import add_non_edge_drive
from solver.learning.model.system import System, split_blocks

_COLLAPSE_CHECK_INTERVAL = 32  # Euler steps


@callback
def evaluate_rates(system: System, time: float, y: Floats, rates: Floats, linearise: bool) -> None:
    """Write dy/dt at `time` within the cycle to `rates`.

    The geometry and tension of each edge are stored in `system`. If `linearise` is true, so are the
    derivatives from which the Jacobian is built.
    """
    law = system.law[0]
    displacement, motors, change, protein = split_blocks(system, y)
    velocity, motor_rates, learning_rates, protein_rates = split_blocks(system, rates)

    sawtooth = law.drive_level + law.drive_slope * time
    _set_geometry(system, displacement, change, sawtooth)
    set_tensions(system, motors, linearise)
    _add_edge_drive(system, sawtooth, linearise)

    # dx/dt = -B' T on free nodes
    for dof in range(len(velocity)):
        velocity[dof] = system.external_force[dof]
    add_forces(system, system.tension, velocity)
    add_non_edge_drive(system, sawtooth, velocity)
    for dof in system.pinned:
        velocity[dof] = system.pin_velocity[dof]

    # r = dL/dt - dL0/dt
    set_learning_rates(system, motors, learning_rates, linearise)
    set_extensions(system, velocity, system.strain_rate)
    for e in range(len(system.drive_offset)):
        for axis in range(len(system.direction)):
            system.strain_rate[e] += (
                law.drive_slope * system.direction[axis][e] * system.drive_offset[e, axis]
            )
    learns_length = 1.0 - law.learns_stiffness
    for e in range(len(motors)):
        system.strain_rate[e] = system.intact[e] * (system.strain_rate[e] - learns_length * learning_rates[e])

    if law.is_dynamic:
        set_dynamic_rates(system, motors, protein, motor_rates, protein_rates)
    else:
        set_instant_motor_rates(system, motors, motor_rates, linearise)


@subroutine
def _set_geometry(system: System, displacement: Floats, change: Floats, sawtooth: float) -> None:
    """Set positions, edge lengths, unit vectors and the learned quantity from the increments in y."""
    law = system.law[0]
    position = system.position
    direction = system.direction
    dimension = len(direction)
    for dof in range(len(position)):
        position[dof] = system.start_position[dof] + displacement[dof]

    # L = |r| and u = r / L, with r = x_j - x_i + offsets. The last loop has direct access, so it vectorises.
    for e in range(len(change)):
        i = dimension * system.first[e]
        j = dimension * system.second[e]
        for axis in range(dimension):
            direction[axis][e] = position[j + axis] - position[i + axis]
    for e in range(len(system.image_offset)):
        for axis in range(dimension):
            direction[axis][e] += system.image_offset[e, axis] + sawtooth * system.drive_offset[e, axis]
    for e in range(len(change)):
        squared_length = 0.0
        for axis in range(dimension):
            squared_length += direction[axis][e] ** 2
        length = sqrt(squared_length)
        system.length[e] = length
        for axis in range(dimension):
            direction[axis][e] /= length

    if law.learns_stiffness:
        min_stiffness = law.min_stiffness
        max_stiffness = law.max_stiffness
        for e in range(len(change)):
            stiffness = system.start_stiffness[e] + change[e]
            system.stiffness[e] = min(max(stiffness, min_stiffness), max_stiffness)
    else:
        for e in range(len(change)):
            system.rest_length[e] = system.start_rest_length[e] + change[e]


@subroutine
def _add_edge_drive(system: System, sawtooth: float, linearise: bool) -> None:
    """Add the drive to the tension of each target edge: T += saw(t) (force + gain strain)."""
    law = system.law[0]
    for output, e in enumerate(system.targets):
        if e < 0:
            continue
        gain = system.drive_gain[output]
        strain = system.length[e] - system.rest_length[e]
        system.tension[e] += sawtooth * (system.drive_force[output] + gain * strain)
        if linearise:
            system.derivatives.tension_length[e] += sawtooth * gain
            system.derivatives.tension_learned[e] -= sawtooth * gain * (1 - law.learns_stiffness)


@subroutine
def set_extensions(system: System, motion: Floats, extensions: Floats) -> None:
    """Compute the first-order extension of each edge for a flat node motion: extensions = B motion."""
    dimension = len(system.direction)
    for e in range(len(extensions)):
        i = dimension * system.first[e]
        j = dimension * system.second[e]
        extension = 0.0
        for axis in range(dimension):
            extension += system.direction[axis][e] * (motion[j + axis] - motion[i + axis])
        extensions[e] = extension


@subroutine
def add_forces(system: System, tensions: Floats, forces: Floats) -> None:
    """Add the nodal forces of edge tensions to the flat array `forces`: forces -= B' tensions."""
    dimension = len(system.direction)
    for e in range(len(tensions)):
        i = dimension * system.first[e]
        j = dimension * system.second[e]
        tension = tensions[e]
        for axis in range(dimension):
            force = tension * system.direction[axis][e]
            forces[i + axis] += force
            forces[j + axis] -= force


@callback
def take_euler_steps(system: System, time: float, step: float, count: int, y: Floats, rates: Floats) -> bool:
    """Advance y in place by `count` forward Euler steps of length `step`, starting at `time`.

    The protein relaxes far faster than the other variables, so it alone takes backward Euler steps.

    Returns:
        False if integration stopped early because a rest length fell to zero.
    """
    law = system.law[0]
    _, motor_rates, _, protein_rates = split_blocks(system, rates)
    binding = step * law.motor_binding
    linearise = count < 0  # always false; a literal would compile a second version of `evaluate_rates`
    for step_index in range(count):
        evaluate_rates(system, time + (step_index + 0.5) * step, y, rates, linearise)
        if step_index % _COLLAPSE_CHECK_INTERVAL == 0 and _has_non_positive_rest_length(system):
            return False
        if law.is_dynamic:
            # dn/dt is divided by 1 - step d(dn/dt)/dn, and dm/dt uses n at the end of the step.
            for e in range(len(motor_rates)):
                protein_rates[e] /= 1 - step * system.derivatives.protein_protein[e]
                motor_rates[e] += binding * protein_rates[e]
        for index in range(len(y)):
            y[index] += step * rates[index]
    return True


@subroutine
def _has_non_positive_rest_length(system: System) -> bool:
    count = 0
    for e in range(len(system.intact)):
        count += (system.rest_length[e] <= 0) & (system.intact[e] > 0)
    return count > 0
