"""The 2D implementation of `Discretisation`. A node has the dofs (ux, uy, theta)."""

import numpy as np

from solver.core.arrays import Booleans, Floats, Integers
from solver.mechanics.elements import INERTIA, Elements, find_free_pairs
from solver.mechanics.parameters import Beam
from solver.network.frames import Frame
from solver.numerics.block_pattern import compute_minimum_degree_order

# The extension of each spring, from the local dofs q of `solver.mechanics.elements`
SPRINGS = np.array(
    [
        [-1, 0, 0, 1, 0, 0],  # axial
        [0, -1, -1 / 2, 0, 1, -1 / 2],  # sway
        [0, 0, -1, 0, 0, 1],  # bending
    ]
)


def build_elements(frame: Frame, beam: Beam) -> Elements:
    """Return one element per beam, with the spring stiffnesses AE/L, 12 EI/L^3 and EI/L^3."""
    length = frame.beam_length
    bending = beam.bending_stiffness / length**3
    stiffness = np.column_stack([beam.axial_stiffness / length, 12 * bending, bending])
    rows = _transform_to_global(SPRINGS, frame.beam_vector)
    return Elements(frame.beam_nodes, frame.beam_vector, rows, stiffness)


def build_inertia_rows(beam_vector: Floats, beam: Beam) -> Floats:
    """Return INERTIA in global coordinates, as (beam, end, row, dof). It does not depend on `beam` in 2D."""
    return _transform_to_global(INERTIA, beam_vector)


def compute_spring_caps(cap: Floats, length: Floats, length_scale: float) -> Floats:
    """Return the (element, spring) limits. The bending spring acts on L theta, so its limit is rescaled."""
    return np.column_stack([cap, cap, cap * (length_scale / length) ** 2])


def list_free_nodes(fixed: Booleans, element_nodes: Integers) -> Integers:
    """Return the nodes that are not `fixed`, in minimum degree order."""
    free_nodes = np.flatnonzero(~fixed)
    pairs = find_free_pairs(element_nodes, free_nodes, len(fixed))
    return free_nodes[compute_minimum_degree_order(len(free_nodes), pairs)]


def compute_elimination_order(node_count: int, node_pairs: Integers) -> Integers:
    """Return the identity permutation, since `list_free_nodes` has already ordered the nodes."""
    return np.arange(node_count)


def _transform_to_global(rows: Floats, beam_vector: Floats) -> Floats:
    """Convert `rows` on the local dofs q to (beam, end, row, dof) rows on the global dofs."""
    length = np.hypot(*beam_vector.T)
    geometry = np.column_stack([beam_vector / length[:, None], length])
    # The local dofs of one end are linear in the beam's cosine, sine and length.
    rotation = np.array(
        [[[1, 0, 0], [0, 1, 0], [0, 0, 0]], [[0, 1, 0], [-1, 0, 0], [0, 0, 0]], np.diag([0, 0, 1])]
    )
    coefficients = np.einsum("rel,clu->ceru", rows.reshape(-1, 2, 3), rotation)
    return (geometry @ coefficients.reshape(3, -1)).reshape(len(length), 2, len(rows), 3)
