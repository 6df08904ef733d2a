"""Finds the close pairs among many particles in a periodic box, in linear time."""

from itertools import product

import numpy as np

from solver.core.arrays import Floats, Integers
from solver.numerics.jit import kernel


def find_close_pairs(positions: Floats, radii: Floats, gap: float, box: float) -> Integers:
    """Return each pair of particles with d_ij < r_i + r_j + `gap` once.

    Args:
        positions: A row for each particle, with coordinates in [0, `box`).
        radii: The radius of each particle.
        gap: The distance between surfaces below which a pair is close.
        box: The side of the periodic cube. It must be at least three times the largest such d_ij.
    """
    dimension = positions.shape[1]
    cells_per_side = int(box / (2 * radii.max() + gap))
    shape = (cells_per_side,) * dimension
    coordinates = (positions * (cells_per_side / box)).astype(np.int64)
    cells = np.ravel_multi_index(tuple(coordinates.T), shape, mode="clip")
    order = np.argsort(cells, kind="stable")
    cell_start = np.append(0, np.cumsum(np.bincount(cells, minlength=cells_per_side**dimension)))
    # A cell itself and half of its neighbours, so that each pair of cells occurs once
    stencil = np.array(
        [offset for offset in product((-1, 0, 1), repeat=dimension) if offset >= (0,) * dimension]
    )

    particles = positions.take(order, axis=0), radii.take(order) + gap / 2
    pairs = np.empty((2**dimension * len(radii), 2), np.int64)
    while (count := _list_pairs(*particles, box, shape, cell_start, stencil, pairs)) >= len(pairs):
        pairs = np.empty((count + 1, 2), np.int64)
    return order.take(pairs[:count])


@kernel
def _list_pairs(
    positions: Floats,
    radii: Floats,
    box: float,
    shape: tuple[int, ...],
    cell_start: Integers,
    stencil: Integers,
    pairs: Integers,
) -> int:
    """Write the overlapping pairs of the particles, which are sorted by cell, and return their number.

    `pairs` is complete only if that number is less than its length.
    """
    dimension, side, last_row = len(shape), shape[0], len(pairs) - 1
    coordinates, image = np.empty(dimension, np.int64), np.empty(dimension)
    count = 0
    for cell in range(len(cell_start) - 1):
        remainder = cell
        for axis in range(dimension - 1, -1, -1):
            remainder, coordinates[axis] = divmod(remainder, side)
        for offset in range(len(stencil)):
            neighbour = 0
            for axis in range(dimension):
                coordinate = coordinates[axis] + stencil[offset, axis]
                wraps = int(coordinate >= side) - int(coordinate < 0)
                neighbour = neighbour * side + coordinate - wraps * side
                image[axis] = wraps * box
            # |x_j + image - x_i| < r_i + r_j
            for i in range(cell_start[cell], cell_start[cell + 1]):
                for j in range(
                    i + 1 if neighbour == cell else cell_start[neighbour], cell_start[neighbour + 1]
                ):
                    squared_distance = 0.0
                    for axis in range(dimension):
                        squared_distance += (positions[j, axis] + image[axis] - positions[i, axis]) ** 2
                    row = min(count, last_row)
                    pairs[row, 0] = i
                    pairs[row, 1] = j
                    count += squared_distance < (radii[i] + radii[j]) ** 2
    return count
