"""The coarse level of the two-level preconditioner: the rigid motions of each aggregate.

The prolongation P maps an aggregate's translation t and rotation w to its nodes' displacements t + w x r,
where r is a node's offset from the aggregate's centroid. The coarse matrix is P' (I + h K) P.
"""

from typing import NamedTuple

import numpy as np

from solver.core.arrays import Floats
from solver.learning.linear.aggregation import Aggregation
from solver.learning.linear.link_matrix import LinkMatrix, get_link_entry
from solver.learning.model.kernel_decorators import formula
from solver.numerics.block_ldl import factorise_ldl
from solver.numerics.block_pattern import Indices, Pattern, scatter_blocks
from solver.numerics.jit import kernel


class CoarseSpace(NamedTuple):
    """The prolongation, and the factor of the coarse matrix."""

    aggregate: Indices  # of each node
    offsets: Floats  # (node, axis)
    pattern: Pattern
    factor: Floats


def build_coarse_space(matrix: LinkMatrix, aggregation: Aggregation, positions: Floats) -> CoarseSpace | None:
    """Factorise the coarse matrix. Return None if it is indefinite, which proves that `matrix` is."""
    aggregate, pattern = aggregation.aggregate, aggregation.coarse_pattern
    positions = positions.reshape(-1, len(matrix.axes)).take(aggregation.node_order, axis=0)
    starts = aggregate.searchsorted(np.arange(len(pattern.order), dtype=np.uint32))
    centroids = np.add.reduceat(positions, starts) / np.diff(starts, append=len(positions))[:, None]
    space = CoarseSpace(
        aggregate, positions - centroids.take(aggregate, axis=0), pattern, pattern.allocate_values()
    )

    blocks = np.zeros((len(starts) + len(pattern.edge_slot), *space.factor.shape[1:]))
    _add_coarse_blocks(matrix, space, aggregation.coarse_block, blocks)
    node_blocks = (blocks[: len(starts)] + blocks[: len(starts)].transpose(0, 2, 1)) / 2
    # This keeps the matrix definite where an aggregate's free nodes are too few, or collinear.
    node_blocks += np.eye(len(pattern.block))
    scatter_blocks(pattern, node_blocks, blocks[len(starts) :], space.factor)
    return space if factorise_ldl(pattern, space.factor) == 0 else None


@formula
def restrict_forces(space: CoarseSpace, axes: tuple[int, ...], forces: Floats, coarse: Floats) -> None:
    """Set `coarse` to P' `forces`: the net force and torque on each aggregate."""
    dimension, size = len(axes), len(space.pattern.block)
    for index in range(len(coarse)):
        coarse[index] = 0.0
    for node in range(len(space.aggregate)):
        start = size * space.aggregate[node]
        mode = start + dimension
        for a in range(dimension):
            coarse[start + a] += forces[dimension * node + a]
            for b in range(a):
                torque = space.offsets[node, b] * forces[dimension * node + a]
                torque -= space.offsets[node, a] * forces[dimension * node + b]
                coarse[mode] += torque
                mode += 1


@formula
def add_prolongation(space: CoarseSpace, axes: tuple[int, ...], coarse: Floats, vector: Floats) -> None:
    """Add P `coarse` to the flat displacements `vector`."""
    dimension, size = len(axes), len(space.pattern.block)
    for node in range(len(space.aggregate)):
        start = size * space.aggregate[node]
        mode = start + dimension
        for a in range(dimension):
            vector[dimension * node + a] += coarse[start + a]
            for b in range(a):
                vector[dimension * node + a] += space.offsets[node, b] * coarse[mode]
                vector[dimension * node + b] -= space.offsets[node, a] * coarse[mode]
                mode += 1


@kernel
def _add_coarse_blocks(matrix: LinkMatrix, space: CoarseSpace, coarse_block: Indices, blocks: Floats) -> None:
    """Add P_i' A_ij P_j to `blocks` for each pair of free nodes. The caller symmetrises diagonal blocks."""
    dimension = len(matrix.axes)
    work = np.empty((len(space.pattern.block), len(space.pattern.block)))
    for node in range(len(space.aggregate)):
        if matrix.is_free[node]:
            for a in range(dimension):
                for b in range(dimension):
                    work[a, b] = matrix.diagonal[node, a, b]
            _add_projection(space, matrix.axes, node, node, work, blocks, space.aggregate[node])
    for link in range(len(coarse_block)):
        i, j = matrix.first[link], matrix.second[link]
        if matrix.is_free[i] and matrix.is_free[j]:
            weight = -2.0 if space.aggregate[i] == space.aggregate[j] else -1.0  # A_ij and A_ji
            for a in range(dimension):
                for b in range(dimension):
                    work[a, b] = weight * get_link_entry(matrix, link, a, b)
            _add_projection(space, matrix.axes, i, j, work, blocks, coarse_block[link])


@formula
def _add_projection(
    space: CoarseSpace, axes: tuple[int, ...], i: int, j: int, work: Floats, blocks: Floats, index: int
) -> None:
    """Add P_i' A P_j to `blocks[index]`, where A is the upper left block of `work`."""
    dimension, size, offsets = len(axes), len(space.pattern.block), space.offsets
    mode = dimension
    for a in range(dimension):
        for b in range(a):
            for row in range(dimension):
                work[row, mode] = offsets[j, b] * work[row, a] - offsets[j, a] * work[row, b]
            mode += 1
    mode = dimension
    for a in range(dimension):
        for b in range(a):
            for column in range(size):
                work[mode, column] = offsets[i, b] * work[a, column] - offsets[i, a] * work[b, column]
            mode += 1
    for row in range(size):
        for column in range(size):
            blocks[index, row, column] += work[row, column]
