"""The 3D implementation of `Discretisation`. A node has three translations and then three rotations."""

import numpy as np

from solver.core.arrays import Booleans, Floats, Integers
from solver.mechanics.dim3.springs import build_springs, compute_beam_axes, convert_to_elements
from solver.mechanics.elements import GROUND, INERTIA, Elements
from solver.mechanics.parameters import Beam
from solver.network.filaments import compute_norms
from solver.network.frames import Frame
from solver.numerics.petsc import compute_dissection_order


def build_elements(frame: Frame, beam: Beam) -> Elements:
    """Return one element per beam or joint, followed by the regularisation elements."""
    return convert_to_elements(build_springs(frame, beam), frame, beam)


def build_inertia_rows(beam_vector: Floats, beam: Beam) -> Floats:
    """Return INERTIA for both bending planes in global coordinates, as (beam, end, row, dof)."""
    tangent, normal, binormal = compute_beam_axes(beam_vector).swapaxes(0, 1)
    length = compute_norms(beam_vector)[:, None]
    twist = np.sqrt(2) * beam.gyration_radius * tangent
    q = np.zeros(
        (len(tangent), 2, 3, 2, 3)
    )  # (beam, bending plane, local dof, translation or rotation, axis)
    q[:, 0, 0, 0], q[:, 0, 1, 0], q[:, 0, 2, 1] = tangent, normal, length * binormal
    q[:, 1, 0, 1], q[:, 1, 1, 0], q[:, 1, 2, 1] = twist, binormal, -length * normal
    inertia_by_end = INERTIA.reshape(6, 2, 1, 3).transpose(1, 2, 0, 3)
    return (inertia_by_end @ q.reshape(-1, 1, 2, 3, 6)).reshape(-1, 2, 12, 6)


def compute_spring_caps(cap: Floats, length: Floats, length_scale: float) -> Floats:
    """Return the (element, spring) limits. All six springs have the same unit, and so the same limit."""
    return np.repeat(cap[:, None], 6, axis=1)


def list_free_nodes(fixed: Booleans, element_nodes: Integers) -> Integers:
    """Return the nodes that belong to an element and are not `fixed`, in ascending order."""
    degree = np.bincount(element_nodes[element_nodes != GROUND], minlength=len(fixed))
    return np.flatnonzero(~fixed & (degree > 0))


def compute_elimination_order(node_count: int, node_pairs: Integers) -> Integers:
    """Return the nested dissection order of the free nodes."""
    return compute_dissection_order(node_count, node_pairs)
