"""The matrix I + h K on the nodes, stored link by link in the numbering of an `Aggregation`."""

from typing import NamedTuple

import numpy as np

from solver.core.arrays import Booleans, Floats, Integers
from solver.learning.linear.aggregation import Aggregation
from solver.learning.linear.schur import compute_axial_stiffness, compute_step_constants
from solver.learning.model.kernel_decorators import callback, formula, subroutine
from solver.learning.model.system import System
from solver.numerics.block_pattern import Indices


class LinkMatrix(NamedTuple):
    """The identity, plus along u u' + across I on x[second] - x[first] for each link.

    The drive on an output node is a link to the ground, an additional pinned node with the last index.
    """

    first: Indices
    second: Indices
    coefficients: Floats  # (link, [along, across, *u])
    is_free: Booleans  # of each node
    pinned: Integers  # nodes
    diagonal: Floats  # (node, axis, axis)
    axes: tuple[int, ...]  # its length is the dimension, as a compile-time constant


def assemble_link_matrix(system: System, aggregation: Aggregation, h: float) -> LinkMatrix:
    """Return the Schur complement I + h K at the last evaluation of `system`."""
    node_count, dimension = len(system.is_pinned), len(system.direction)
    output_nodes = aggregation.node_index[system.non_edges["second"][system.non_edges["is_pair"] == 0]]
    is_free = np.append(~system.is_pinned[aggregation.node_order], False)
    matrix = LinkMatrix(
        first=np.append(aggregation.first, np.full(len(output_nodes), node_count, np.uint32)),
        second=np.append(aggregation.second, output_nodes.astype(np.uint32)),
        coefficients=np.empty((len(aggregation.first) + len(output_nodes), 2 + dimension)),
        is_free=is_free,
        pinned=np.flatnonzero(~is_free),
        diagonal=np.zeros((node_count + 1, dimension, dimension)),
        axes=(0,) * dimension,
    )
    _set_coefficients(system, aggregation.link_index, h, matrix)
    return matrix


@subroutine
def add_link_products(matrix: LinkMatrix, vector: Floats, product: Floats) -> float:
    """Add h K `vector` to `product`, both flat, and return vector' h K vector."""
    dimension, coefficients = len(matrix.axes), matrix.coefficients
    energy = 0.0
    # force = along (u.dx) u + across dx
    for link in range(len(matrix.first)):
        i, j = np.uint32(dimension * matrix.first[link]), np.uint32(dimension * matrix.second[link])
        extension = squared_length = 0.0
        for axis in range(dimension):
            relative = vector[np.uint32(j + axis)] - vector[np.uint32(i + axis)]
            extension += coefficients[link, 2 + axis] * relative
            squared_length += relative * relative
        axial, across = coefficients[link, 0] * extension, coefficients[link, 1]
        energy += axial * extension + across * squared_length
        for axis in range(dimension):
            relative = vector[np.uint32(j + axis)] - vector[np.uint32(i + axis)]
            force = axial * coefficients[link, 2 + axis] + across * relative
            product[np.uint32(i + axis)] -= force
            product[np.uint32(j + axis)] += force
    return energy


@callback
def _set_coefficients(system: System, link_index: Indices, h: float, matrix: LinkMatrix) -> None:
    dimension, coefficients = len(matrix.axes), matrix.coefficients
    constants = compute_step_constants(system, h)
    for e in range(len(system.length)):
        link = link_index[e]
        across = h * system.tension[e] / system.length[e]
        coefficients[link, 0] = h * compute_axial_stiffness(system, e, constants) - across
        coefficients[link, 1] = across
        for axis in range(dimension):
            coefficients[link, 2 + axis] = system.direction[axis][e]
    for index in range(len(system.non_edges)):
        output, position = system.non_edges[index], len(system.length) + index
        row = link_index[position] if output.is_pair else position
        coefficients[row, 0] = h * output.along
        coefficients[row, 1] = h * output.across
        for axis in range(dimension):
            coefficients[row, 2 + axis] = output.direction[axis]

    for node in range(len(matrix.diagonal)):
        for a in range(dimension):
            matrix.diagonal[node, a, a] = 1.0
    for row in range(len(matrix.first)):
        i, j = matrix.first[row], matrix.second[row]
        for a in range(dimension):
            for b in range(dimension):
                entry = get_link_entry(matrix, row, a, b)
                matrix.diagonal[i, a, b] += entry
                matrix.diagonal[j, a, b] += entry


@formula
def get_link_entry(matrix: LinkMatrix, link: int, a: int, b: int) -> float:
    """Return entry (a, b) of the link's block, along u u' + across I."""
    coefficients = matrix.coefficients
    axial = coefficients[link, 0] * coefficients[link, 2 + a] * coefficients[link, 2 + b]
    return axial + coefficients[link, 1] if a == b else axial
