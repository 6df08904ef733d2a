"""The steady-state response of a frame to harmonic forces."""

from typing import NamedTuple

import numpy as np

from solver.core.arrays import Floats
from solver.mechanics.dynamic_factor import DynamicFactor, factorise_dynamic_matrix
from solver.mechanics.structure import Structure
from solver.numerics.selected_inversion import compute_imaginary_diagonal

_MIN_RELATIVE_DRAG = 1.5e-3  # lower limit of h |G|
_POWER_ITERATIONS = 3  # after the one that `DynamicFactor.random_response` is
_NODE_TOLERANCE = 1e-5  # of the rounding error of a node's response, relative to that response


class Response(NamedTuple):
    """The response at one frequency. Equation numbers are those of the actin paper."""

    total: float  # Tr(G G^H), for independent unit forces on all dofs (Eq. 30), in (um/force)^2
    nodes: Floats  # (node), each node's part of `total`
    load_response: float  # |G F|^2, for the frame's load F (Eq. 29), in um^2
    error: float  # an estimate of the relative error of `total`


def harmonic_response(
    structure: Structure,
    omega: float,
    damping: float = 0,
    translations_only: bool = False,
    verify_nodes: bool = True,
) -> Response:
    """Compute the response from the Green's function G = (K - omega^2 M + i h P)^-1.

    Here h = omega `damping`, and P projects on the included dofs. Since G P G^H = -Im(G)/h, only the diagonal
    of one inverse is needed. A locally resonant part gives a tiny pivot, whose terms in that inverse cancel
    unless h bounds them. So h is at least 0.0015/|G|, which lowers the response by a few parts in 1e6.

    Args:
        structure: The frame's matrices.
        omega: The angular frequency, in 1/time.
        damping: The drag coefficient of each included dof, in mass/time.
        translations_only: Exclude rotations from the forces, the drag and the sums.
        verify_nodes: Track the rounding error of each node's response. Without that the computation is
            faster and `total` is as accurate, but the smallest entries of `nodes` may be wrong.
    """
    dof_weight, drag = np.where(structure.is_translation, 1.0, not translations_only), omega * damping
    structure.require_memory(4 if verify_nodes else 2)
    factor = factorise_dynamic_matrix(
        structure, omega**2, drag * dof_weight if drag else None, reuse_storage=True
    )
    displacement = np.add(*factor.solve_with_correction(structure.load)).reshape(-1, len(dof_weight))
    load_response, error = float(np.sum(np.abs(displacement) ** 2 @ dof_weight)), 2 * factor.error

    min_drag = _MIN_RELATIVE_DRAG / _estimate_inverse_norm(factor, dof_weight)
    if drag < min_drag:
        drag = min_drag
        factor.factorise_with_drag(drag * dof_weight)
    tolerance, inverse = (
        (_NODE_TOLERANCE, structure.get_storage(1, complex)) if verify_nodes else (None, None)
    )
    diagonal = compute_imaginary_diagonal(factor.pattern, factor.values, dof_weight, tolerance, inverse)
    node_response = np.zeros(len(structure.frame.position))
    node_response[structure.free_nodes[structure.node_order]] = -diagonal / drag
    return Response(float(node_response.sum()), node_response, load_response, error)


def _estimate_inverse_norm(factor: DynamicFactor, dof_weight: Floats) -> float:
    """Estimate |P G P| by power iteration. G is symmetric, so conjugation applies G^H in every other step."""
    projection = np.tile(dof_weight, len(factor.structure.free_nodes))
    vector = factor.random_response[0].conj() * projection
    for _ in range(_POWER_ITERATIONS):
        vector = factor.solve_system(vector / np.linalg.norm(vector)).conj() * projection
    return float(np.linalg.norm(vector))
