"""The Cholesky factor of the convex Hessian, restricted to motions that satisfy linear constraints."""

from contextlib import ExitStack

import numpy as np
from scipy.sparse import csr_array, triu

from solver.core.arrays import Floats, Integers
from solver.mechanics.dim3.springs import MEMORY_HINT
from solver.mechanics.large_strain.mesh import Mesh
from solver.mechanics.structure import BYTES_PER_FACTOR_ENTRY
from solver.numerics.block_pattern import compute_column_counts, compute_minimum_degree_order
from solver.numerics.memory import require_memory
from solver.numerics.petsc import compute_dissection_order, factorise_cholesky


class Preconditioner:
    """Solves M p + Z' multipliers = force with Z p = 0, for the matrix M and the constraints Z.

    `cleanup` owns the factor of M.
    """

    def __init__(
        self, matrix: csr_array, constraints: Floats, order: Integers, is_dissected: bool, cleanup: ExitStack
    ) -> None:
        ordered = csr_array(matrix)[order][:, order].sorted_indices()
        self._order, self._constraints = order, constraints
        self._solve_ordered = cleanup.enter_context(factorise_cholesky(ordered, is_dissected))
        self._responses = np.array([self._solve_system(row) for row in constraints]).reshape(
            constraints.shape
        )
        self._inverse_compliance = np.linalg.pinv(constraints @ self._responses.T, hermitian=True, rtol=1e-14)

    def solve_constrained(self, force: Floats) -> tuple[Floats, Floats]:
        """Return p and the multipliers, which are the forces that the constraints take up."""
        motion = self._solve_system(force)
        multipliers = self._inverse_compliance @ (self._constraints @ motion)
        return motion - multipliers @ self._responses, multipliers

    def compute_imposed_motion(self, change: Floats) -> Floats:
        """Return the p of least energy p' M p / 2 with Z p = `change`."""
        return (self._inverse_compliance @ change) @ self._responses

    def _solve_system(self, force: Floats) -> Floats:
        motion = np.empty_like(force)
        motion[self._order] = self._solve_ordered(force[self._order])
        return motion


def compute_dof_order(mesh: Mesh, matrix: csr_array) -> Integers:
    """Return a fill-reducing order of the dofs, from the graph of the nodes that `matrix` couples."""
    nodes, columns = np.nonzero(mesh.dofs >= 0)
    # The two nodes of a branch are one vertex of the graph, named by their shared translation.
    labels = np.zeros(mesh.dof_count, np.int64)
    labels[mesh.dofs[nodes, columns]] = np.where(
        mesh.dofs[nodes, 0] >= 0, mesh.dofs[nodes, 0], mesh.dofs[nodes, columns]
    )
    groups = np.unique(labels, return_inverse=True)[1]
    membership = csr_array((np.ones(len(groups)), groups, np.arange(len(groups) + 1)))
    pattern = csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape)
    pairs = np.column_stack(triu(membership.T @ (pattern @ membership), 1).coords)
    group_count = membership.shape[1]
    if mesh.dimension == 2:
        return np.argsort(np.argsort(compute_minimum_degree_order(group_count, pairs))[groups], kind="stable")
    ranks = np.argsort(compute_dissection_order(group_count, pairs))
    entry_count = 36 * int(compute_column_counts(group_count, ranks[pairs]).sum(dtype=np.int64))
    description = f"the large-strain analysis of {mesh.dof_count:,} degrees of freedom"
    require_memory(BYTES_PER_FACTOR_ENTRY * entry_count, description, MEMORY_HINT)
    return np.argsort(ranks[groups], kind="stable")
