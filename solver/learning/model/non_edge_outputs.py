"""The drive on non-edge outputs: the distance between two nodes, or one node's position along a direction.

Both cases use dx = x_second - is_pair x_first. The drive's tension T opposes the output's value, and its
linearisation is d(T u) = along (u.dx) u + across dx.
"""

from math import sqrt

from solver.core.arrays import Floats
from solver.learning.model.kernel_decorators import subroutine
from solver.learning.model.system import System


@subroutine
def add_non_edge_drive(system: System, sawtooth: float, forces: Floats) -> None:
    """Add the nodal forces of the tension T = sawtooth (force + gain value) to the flat array `forces`.

    Each output's value, direction and stiffness coefficients are stored in its record.
    """
    position = system.position
    dimension = len(system.direction)
    for index in range(len(system.non_edges)):
        record = system.non_edges[index]
        i = dimension * record.first
        j = dimension * record.second
        extent = 0.0  # |x_j - x_i| for a pair, and u.x_j for a single node
        if record.is_pair:
            for axis in range(dimension):
                extent += (position[j + axis] - position[i + axis]) ** 2
            extent = sqrt(extent)
            for axis in range(dimension):
                record.direction[axis] = (position[j + axis] - position[i + axis]) / extent
        else:
            for axis in range(dimension):
                extent += record.direction[axis] * position[j + axis]

        record.value = extent - record.reference
        gain = sawtooth * system.drive_gain[record.output]
        tension = sawtooth * system.drive_force[record.output] + gain * record.value
        record.across = tension / extent if record.is_pair else 0.0
        record.along = gain - record.across
        for axis in range(dimension):
            forces[i + axis] += record.is_pair * tension * record.direction[axis]
            forces[j + axis] -= tension * record.direction[axis]


@subroutine
def add_non_edge_force_changes(system: System, scale: float, motion: Floats, forces: Floats) -> None:
    """Add `scale` times the first-order change of the drive's forces under a flat node motion."""
    dimension = len(system.direction)
    # d(T u) = along (u.dx) u + across dx
    for index in range(len(system.non_edges)):
        record = system.non_edges[index]
        i = dimension * record.first
        j = dimension * record.second
        extension = 0.0
        for axis in range(dimension):
            extension += record.direction[axis] * (motion[j + axis] - record.is_pair * motion[i + axis])
        for axis in range(dimension):
            geometric_term = record.across * (motion[j + axis] - motion[i + axis])
            force = scale * (record.along * extension * record.direction[axis] + geometric_term)
            forces[i + axis] += record.is_pair * force
            forces[j + axis] -= force
