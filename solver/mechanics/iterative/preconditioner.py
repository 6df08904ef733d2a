"""The two-level additive preconditioner of the Schur complement S.

    P^-1 = diag(S)^-1 + R A^-1 R'

A is the stiffness of a homogeneous medium on a regular grid, which one GAMG cycle inverts. R interpolates its
displacement to the contact dofs. This coarse level makes the iteration count independent of the slab's size.
"""

from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array, kron, kronsum

from solver.core.arrays import Integers
from solver.mechanics.iterative.distributed import DistributedObjects
from solver.mechanics.iterative.partition import SlabBounds, Subdomain

GRID_SPACING = 2.5  # in mean distances between contacts


def configure_preconditioner(
    preconditioner: Any, objects: DistributedObjects, subdomain: Subdomain, modulus: float
) -> None:
    """Set up the PETSc `preconditioner`, whose matrix is diag(S), for a medium of `modulus` (force/um^2)."""
    bounds = subdomain.bounds
    spacing = GRID_SPACING * np.cbrt(bounds.size.prod() / bounds.contact_count)
    cell_counts = np.maximum(np.rint(bounds.size / spacing), 2).astype(np.int64)
    interpolation = objects.create_matrix(_build_interpolation(subdomain, cell_counts))
    start, stop = interpolation.getOwnershipRangeColumn()
    stiffness = objects.create_matrix(
        modulus * _build_laplacian(bounds, cell_counts)[start:stop], stop - start
    )

    preconditioner.setType("mg")
    preconditioner.setMGLevels(2)
    preconditioner.setMGType(objects.petsc.PC.MGType.ADDITIVE)
    preconditioner.setMGInterpolation(1, interpolation)
    coarse, fine = (objects.register(preconditioner.getMGSmoother(level)) for level in range(2))
    coarse.setOperators(stiffness)
    for level_solver, method in ((coarse, "gamg"), (fine, "jacobi")):
        level_solver.setType("preonly")
        objects.register(level_solver.getPC()).setType(method)


def _build_interpolation(subdomain: Subdomain, cell_counts: Integers) -> csr_array:
    """Return this rank's rows of R. The field is trilinear, periodic in x and y, and zero on the plates."""
    bounds, dof_count = subdomain.bounds, len(subdomain.dof_axis)
    cell, fraction = np.divmod((subdomain.dof_position - bounds.corner) / bounds.size * cell_counts, 1)
    grid_shape = (cell_counts[2] - 1, cell_counts[1], cell_counts[0])  # the nodes between the plates
    values, columns = np.empty((dof_count, 8, 3)), np.empty((dof_count, 8, 3), np.int64)
    for index, corner in enumerate(product((0, 1), repeat=3)):
        x, y, z = (cell.astype(np.int64) + corner).T
        weight = np.where(corner, fraction, 1 - fraction).prod(axis=1) * ((z > 0) & (z < cell_counts[2]))
        values[:, index] = weight[:, None] * subdomain.dof_axis
        columns[:, index] = 3 * np.ravel_multi_index((z - 1, y, x), grid_shape, "wrap")[:, None] + np.arange(
            3
        )
    row_starts = 24 * np.arange(dof_count + 1)
    return csr_array(
        (values.ravel(), columns.ravel(), row_starts), shape=(dof_count, 3 * np.prod(grid_shape))
    )


def _build_laplacian(bounds: SlabBounds, cell_counts: Integers) -> csr_array:
    """Return A for a unit modulus: the seven-point Laplacian of each component, times the cell volume."""
    spacing, second_differences = bounds.size / cell_counts, []
    for axis, count in enumerate(cell_counts):
        gradient = csr_array(eye_array(count, k=1) + eye_array(count, k=1 - count) - eye_array(count))
        if axis == 2:
            gradient = gradient[:, 1:]  # node 0 stands for both plates
        second_differences.append(gradient.T @ gradient / spacing[axis] ** 2)
    return csr_array(kron(reduce(kronsum, second_differences) * spacing.prod(), eye_array(3), "csr"))
