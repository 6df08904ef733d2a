"""The element interface, and the Euler-Bernoulli beam element as sums of squares.

In the axes of a beam of length L, its degrees of freedom (dofs) are q = (u1, v1, L theta1, u2, v2, L theta2).
Its stiffness (Eq. 18 of the actin paper) is that of three springs. Its consistent mass (Eq. 24), with the
mass mu per unit length, has a similar form:

    q' K q = AE/L (u2 - u1)^2 + 12 EI/L^3 (v2 - v1 - L (theta1 + theta2)/2)^2 + EI/L^3 (L theta2 - L theta1)^2
    q' M q = mu L |INERTIA q|^2

A round 3D beam is two such beams in perpendicular planes, where the twist replaces u in the second plane.
"""

from typing import NamedTuple, Protocol

import numpy as np

from solver.core.arrays import Booleans, Floats, Integers
from solver.mechanics.parameters import Beam
from solver.network.frames import Frame

GROUND = -1  # the second node of an element that ties its first node to a fixed point

INERTIA = np.linalg.cholesky(
    np.array(
        [
            [140, 0, 0, 70, 0, 0],
            [0, 156, 22, 0, 54, -13],
            [0, 22, 4, 0, 13, -3],
            [70, 0, 0, 140, 0, 0],
            [0, 54, 13, 0, 156, -22],
            [0, -13, -3, 0, -22, 4],
        ]
    )
    / 420
).T


class Elements(NamedTuple):
    """Two-node elements, each a set of independent linear springs.

    With B the matrix of `rows` and k the `stiffness`, the dofs u give the spring extensions B u and the
    internal force B' k B u. The tangent stiffness matrix is B' k B.
    """

    nodes: Integers  # (element, 2)
    vector: Floats  # (element, dimension), from the first node to the second, in um
    rows: Floats  # (element, end, spring, dof): the derivative of each spring's extension
    stiffness: Floats  # (element, spring), in force/um
    cap: float = np.inf  # upper limit of the stiffness of an assembled spring

    def compute_affine_extensions(self, direction: Floats) -> Floats:
        """Return the flat spring extensions (um) if each point moves by its height along `direction`."""
        translation = np.outer(self.vector[:, -1], direction)
        return np.einsum("bsu,bu->bs", self.rows[:, 1, :, : len(direction)], translation).ravel()

    def select(self, mask: Booleans) -> "Elements":
        """Return the elements where `mask` is true."""
        return Elements(self.nodes[mask], self.vector[mask], self.rows[mask], self.stiffness[mask], self.cap)

    def concatenate(self, other: "Elements") -> "Elements":
        """Return these elements followed by `other`, with the lower of their caps."""
        arrays = map(np.concatenate, zip(self[:-1], other[:-1], strict=True))
        return Elements._make([*arrays, min(self.cap, other.cap)])


class Discretisation(Protocol):
    """The elements and node ordering of one dimension: `dim2.discretisation` or `dim3.discretisation`."""

    def build_elements(self, frame: Frame, beam: Beam) -> Elements:
        """Return the elements of all beams and joints of `frame`."""

    def build_inertia_rows(self, beam_vector: Floats, beam: Beam) -> Floats:
        """Return INERTIA in global coordinates, as (beam, end, row, dof)."""

    def compute_spring_caps(self, cap: Floats, length: Floats, length_scale: float) -> Floats:
        """Return the (element, spring) stiffness limits, from each element's `cap` on translations.

        `length` is that of each element, and `length_scale` that of the frame, both in um.
        """

    def list_free_nodes(self, fixed: Booleans, element_nodes: Integers) -> Integers:
        """Return the nodes that carry dofs, in the order of the dof vector."""

    def compute_elimination_order(self, node_count: int, node_pairs: Integers) -> Integers:
        """Return a fill-reducing permutation of the free nodes, which `node_pairs` couple."""


def renumber_nodes(nodes: Integers, free_nodes: Integers, node_count: int) -> np.ndarray:
    """Return the index of each of `nodes` in `free_nodes`, or -1 for other nodes and for GROUND."""
    index = np.full(node_count + 1, -1, np.int32)  # GROUND selects the last entry
    index[free_nodes] = np.arange(len(free_nodes))
    return index[nodes]


def find_free_pairs(element_nodes: Integers, free_nodes: Integers, node_count: int) -> np.ndarray:
    """Return the elements that join two free nodes, as pairs of indices into `free_nodes`."""
    pairs = renumber_nodes(element_nodes, free_nodes, node_count)
    return pairs.compress(np.minimum(*pairs.T) >= 0, axis=0)
