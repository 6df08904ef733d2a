"""Points on the Hermite centre lines of the elements, which carry the contacts and the crosslinks."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from solver.core.arrays import Floats, Integers
from solver.mechanics.large_strain.beam_element import BeamElements
from solver.mechanics.large_strain.mesh import Configuration, Mesh
from solver.mechanics.large_strain.vectors import (
    add_scaled,
    compute_cross,
    read_quaternion,
    read_vector,
    rotate_vector,
)
from solver.numerics.jit import kernel

_ROW_LENGTH = 8  # a coordinate of a point depends on one translation and three rotations of each end


class MaterialPoints(NamedTuple):
    """Points at a fraction f of their elements.

    With the ends' translations ua, ub and tangents ta, tb, and the rest direction e, a point is at

        x = x_rest + (1 - w) ua + w ub + L f (1 - f) ((1 - f) (ta - e) - f (tb - e)),  w = f^2 (3 - 2 f)
    """

    element: Integers  # (point)
    fraction: Floats  # (point)
    rest_position: Floats  # (point, 3), um

    def compute_positions(self, mesh: Mesh, configuration: Configuration) -> Floats:
        """Return the (point, 3) positions in um."""
        return _interpolate_points(self, mesh.elements, *configuration)[0]

    def compute_jacobian(self, mesh: Mesh, configuration: Configuration) -> csr_array:
        """Return the derivative of the flat positions with respect to the dofs."""
        derivatives = _interpolate_points(self, mesh.elements, *configuration)[1]
        dofs = mesh.dofs[mesh.elements.nodes[self.element]]  # (point, end, 6)
        columns = np.empty(derivatives.shape, np.int32)
        columns[..., 0] = dofs[..., :3].swapaxes(1, 2)
        columns[..., 1:] = dofs[:, None, :, 3:]
        derivatives[columns < 0] = 0
        row_starts = np.arange(0, derivatives.size + 1, _ROW_LENGTH, dtype=np.int32)
        shape = (3 * len(self.element), mesh.dof_count)
        jacobian = csr_array((derivatives.ravel(), columns.clip(0).ravel(), row_starts), shape)
        jacobian.eliminate_zeros()
        return jacobian


@kernel
def _interpolate_points(
    points: MaterialPoints, elements: BeamElements, translation: Floats, rotation: Floats
) -> tuple[Floats, Floats]:
    """Return the positions, and their (point, axis, end, translation and 3 rotations) derivatives."""
    positions = np.empty_like(points.rest_position)
    derivatives = np.empty((len(positions), 3, 2, 4))
    for point in range(len(positions)):
        element, fraction = points.element[point], points.fraction[point]
        direction = read_vector(elements.direction, element)
        position = read_vector(points.rest_position, point)
        for end in range(2):
            node = elements.nodes[element, end]
            proximity = fraction if end else 1 - fraction
            weight = proximity**2 * (3 - 2 * proximity)
            arm = (1 - 2 * end) * elements.length[element] * proximity**2 * (1 - proximity)
            tangent = rotate_vector(read_quaternion(rotation, node), direction)
            position = add_scaled(position, weight, read_vector(translation, node))
            position = add_scaled(position, arm, add_scaled(tangent, -1.0, direction))
            for axis in range(3):
                moment = compute_cross(tangent, (arm * (axis == 0), arm * (axis == 1), arm * (axis == 2)))
                derivatives[point, axis, end] = weight, moment[0], moment[1], moment[2]
        positions[point] = position
    return positions, derivatives
