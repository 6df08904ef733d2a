"""Conjugate gradients (CG) on the nodes, with an additive two-level preconditioner.

    M^-1 = D^-1 + P (P' A P)^-1 P',    A = I + h K,

where D holds A's diagonal blocks and P the rigid motions of the aggregates. D^-1 removes the short-wavelength
error and the coarse term the rest, so the iteration count does not grow with the network or with h.
"""

from enum import IntEnum

import numpy as np

from solver.core.arrays import Booleans, Floats
from solver.core.heartbeat import send_heartbeat
from solver.learning.linear.aggregation import Aggregation
from solver.learning.linear.coarse_space import (
    CoarseSpace,
    add_prolongation,
    build_coarse_space,
    restrict_forces,
)
from solver.learning.linear.link_matrix import LinkMatrix, add_link_products, assemble_link_matrix
from solver.learning.model.kernel_decorators import callback
from solver.learning.model.system import System
from solver.numerics.block_ldl import solve_ldl
from solver.numerics.jit import kernel

DEFAULT_TOLERANCE = 1e-3  # relative residual; the outer Newton or GMRES iteration removes the remaining error
_MIN_TWO_LEVEL_STEP = 8.0  # h k. For a shorter step, the diagonal blocks alone are faster.
_SIZE_ESTIMATE_ITERATION = 4  # by which x has its order of magnitude


class CgStatus(IntEnum):
    """The outcome of one solve."""

    CONVERGED = 0
    INDEFINITE = 1
    ITERATION_LIMIT = 2


class CgSolver:
    """Solves (I + h K) x = b at the last evaluation of `system`, for any number of right-hand sides.

    Args:
        system: The linearised network.
        aggregation: Its aggregates.
        h: The step size (time).
        stiffness: The stiffness k of a typical edge (1/time).
        coarse_space: That of an earlier solver with a similar `h`, to be reused.

    Attributes:
        coarse_space: The coarse level, or None if the preconditioner has only the diagonal blocks.
        iteration_count: The iterations of the last solve.
    """

    def __init__(
        self,
        system: System,
        aggregation: Aggregation,
        h: float,
        stiffness: float,
        coarse_space: CoarseSpace | None = None,
    ) -> None:
        self._aggregation, self.coarse_space, self.iteration_count = aggregation, coarse_space, 0
        self._matrix = matrix = assemble_link_matrix(system, aggregation, h)
        self._inverse_diagonal = matrix.diagonal.copy()
        self._is_indefinite = not _invert_blocks(matrix.axes, matrix.is_free, self._inverse_diagonal)
        if coarse_space is None and h * stiffness >= _MIN_TWO_LEVEL_STEP and not self._is_indefinite:
            self.coarse_space = build_coarse_space(matrix, aggregation, system.position)
            self._is_indefinite = self.coarse_space is None

    def solve(
        self,
        vector: Floats,
        max_iterations: int,
        tolerance: float = DEFAULT_TOLERANCE,
        absolute_tolerance: float = 0.0,
    ) -> CgStatus:
        """Overwrite the flat `vector`, b, with x, which is 0 on pinned nodes. On failure, leave it as it is.

        The iteration stops once the residual's M^-1 norm is `tolerance` times its initial value, or
        once that ratio times the largest entry of x, an estimate of the error, is below `absolute_tolerance`.
        """
        if self._is_indefinite:
            return CgStatus.INDEFINITE
        matrix, by_node = self._matrix, vector.reshape(-1, len(self._matrix.axes))
        vectors = np.zeros((4, len(matrix.is_free), len(matrix.axes)))
        by_node.take(self._aggregation.node_order, axis=0, out=vectors[0, :-1], mode="clip")
        vectors[0, matrix.pinned] = 0
        residual, solution, search, work = vectors.reshape(4, -1)

        squared_norm = previous_norm = self._precondition(residual, work)
        initial_norm = squared_norm
        for self.iteration_count in range(max_iterations + 1):
            if absolute_tolerance and self.iteration_count == _SIZE_ESTIMATE_ITERATION:
                tolerance = max(tolerance, absolute_tolerance / np.abs(solution).max())
            if squared_norm <= tolerance**2 * initial_norm:
                vectors[1].take(self._aggregation.node_index, axis=0, out=by_node, mode="clip")
                return CgStatus.CONVERGED
            send_heartbeat()
            beta = squared_norm / previous_norm
            if not _take_cg_step(matrix, squared_norm, beta, residual, solution, search, work):
                return CgStatus.INDEFINITE
            previous_norm, squared_norm = squared_norm, self._precondition(residual, work)
        return CgStatus.ITERATION_LIMIT

    def _precondition(self, residual: Floats, result: Floats) -> float:
        """Set `result` to M^-1 `residual`, and return their dot product."""
        axes, space = self._matrix.axes, self.coarse_space
        squared_norm = _multiply_blocks(axes, self._inverse_diagonal, residual, result)
        if space is not None:
            squared_norm += _add_coarse_correction(space, axes, residual, result)
        return squared_norm


@callback
def _take_cg_step(
    matrix: LinkMatrix,
    squared_norm: float,
    beta: float,
    residual: Floats,
    solution: Floats,
    search: Floats,
    work: Floats,
) -> bool:
    """Take one step, given `work` = M^-1 `residual`. Return False if the curvature is not positive."""
    dimension = len(matrix.axes)
    for node in matrix.pinned:
        for axis in range(dimension):
            work[dimension * node + axis] = 0.0

    # search = M^-1 residual + beta search, and work = A search
    curvature = 0.0
    for index in range(len(search)):
        work[index] += beta * search[index]
        search[index] = work[index]
        curvature += search[index] * search[index]
    curvature += add_link_products(matrix, search, work)
    if not curvature > 0:
        return False

    step = squared_norm / curvature
    for index in range(len(search)):
        solution[index] += step * search[index]
        residual[index] -= step * work[index]
    for node in matrix.pinned:
        for axis in range(dimension):
            residual[dimension * node + axis] = 0.0
    return True


@kernel
def _add_coarse_correction(
    space: CoarseSpace, axes: tuple[int, ...], residual: Floats, result: Floats
) -> float:
    """Add P (P' A P)^-1 P' `residual` to `result`, and return the dot product of that term and `residual`."""
    forces = np.empty(len(space.pattern.order) * len(space.pattern.block))
    restrict_forces(space, axes, residual, forces)
    motions = forces.copy()
    solve_ldl(space.pattern, space.factor, motions)
    add_prolongation(space, axes, motions, result)
    dot_product = 0.0
    for index in range(len(forces)):
        dot_product += forces[index] * motions[index]
    return dot_product


@callback
def _multiply_blocks(axes: tuple[int, ...], blocks: Floats, vector: Floats, result: Floats) -> float:
    """Set `result` to the block-diagonal matrix `blocks` times `vector`, and return their dot product."""
    dimension, dot_product = len(axes), 0.0
    for node in range(len(blocks)):
        node_product = 0.0
        for a in range(dimension):
            entry = 0.0
            for b in range(dimension):
                entry += blocks[node, a, b] * vector[dimension * node + b]
            node_product += entry * vector[dimension * node + a]
            result[dimension * node + a] = entry
        dot_product += node_product
    return dot_product


@callback
def _invert_blocks(axes: tuple[int, ...], is_free: Booleans, blocks: Floats) -> bool:
    """Invert each free node's block by Gauss-Jordan elimination. Return False if one is not definite."""
    dimension = len(axes)
    for node in range(len(blocks)):
        if not is_free[node]:
            continue
        for c in range(dimension):
            if not blocks[node, c, c] > 0:
                return False
            reciprocal = 1 / blocks[node, c, c]
            blocks[node, c, c] = 1.0
            for b in range(dimension):
                blocks[node, c, b] *= reciprocal
            for a in range(dimension):
                if a != c:
                    multiplier = blocks[node, a, c]
                    blocks[node, a, c] = 0.0
                    for b in range(dimension):
                        blocks[node, a, b] -= multiplier * blocks[node, c, b]
    return True
