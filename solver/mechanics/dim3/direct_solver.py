"""The sparse direct solver of a 3D frame, whose cost depends on the size of the ordering's separators.

A sliding contact acts along one direction, and the axial and torsional dofs of a straight filament are
uncoupled from its bending. In local axes at each node, most entries of K therefore vanish, and the
factorisation takes under half the work.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from scipy.sparse import bsr_array, csr_array, diags_array, eye_array, triu

from solver.core.arrays import Floats, Integers
from solver.core.heartbeat import send_heartbeat
from solver.mechanics.dim3.springs import compute_beam_axes
from solver.mechanics.structure import Structure
from solver.network.filaments import compute_norms
from solver.network.frames import Frame, Joint
from solver.numerics.block_pattern import compute_column_counts
from solver.numerics.petsc import (
    MAX_CHOLMOD_ENTRIES,
    Operator,
    compute_dissection_order,
    factorise_cholesky,
    has_cholmod,
)

_DROP_TOLERANCE = 1e-11  # relative to the largest entry of a row; smaller entries are rounding errors


class _OrderedSystem(NamedTuple):
    basis: csr_array  # maps the factor's dofs to those of the structure
    stiffness: csr_array  # K in the factor's dofs
    factor_entry_count: int


@contextmanager
def open_direct_solver(structure: Structure) -> Iterator[Operator]:
    """Factorise the capped stiffness matrix K. The context's value maps F to K^-1 F.

    This uses CHOLMOD through PETSc, or the block LDL^T if CHOLMOD is missing or cannot index the factor.
    """
    if not has_cholmod():
        yield structure.create_block_solver()
        return
    joints = structure.frame.joints
    has_sliding_contacts = joints is not None and (joints.joint_type == Joint.SLIDING).any()
    system = _assemble_in_local_axes(structure) if has_sliding_contacts else _assemble_by_node(structure)
    if system.factor_entry_count > MAX_CHOLMOD_ENTRIES:
        yield structure.create_block_solver()
        return
    structure.require_memory(entry_count=system.factor_entry_count)
    send_heartbeat()
    with factorise_cholesky(system.stiffness, is_dissected=True) as solve:
        yield lambda load: system.basis @ solve(system.basis.T @ load)


def _assemble_by_node(structure: Structure) -> _OrderedSystem:
    """Assemble K in global axes, ordered by a dissection of the graph of nodes."""
    order = (6 * structure.node_order[:, None] + np.arange(6)).ravel()
    stiffness = structure.assemble_stiffness(structure.compute_capped_springs()).tocsr()
    basis = eye_array(structure.size, format="csr")[:, order]
    return _OrderedSystem(basis, _permute_matrix(stiffness, order), structure.factor_entry_count)


def _assemble_in_local_axes(structure: Structure) -> _OrderedSystem:
    """Assemble K in the local axes of each node, ordered by a dissection of the graph of dofs."""
    rotation = np.repeat(_compute_node_axes(structure.frame)[structure.free_nodes].swapaxes(1, 2), 2, axis=0)
    extension = structure.extension
    rows = (extension.data.reshape(-1, 12, 3) @ rotation[2 * extension.indices]).reshape(-1, 6, 6)
    magnitude = np.abs(rows) / np.repeat([1, structure.length_scale], 3)
    rows[magnitude < _DROP_TOLERANCE * magnitude.max(axis=2, keepdims=True)] = 0
    local_extension = bsr_array((rows, extension.indices, extension.indptr), shape=extension.shape).tocsr()
    local_extension.eliminate_zeros()
    stiffness = (
        local_extension.T @ diags_array(structure.compute_capped_springs()) @ local_extension
    ).tocsr()

    pairs = np.column_stack(triu(stiffness, 1).coords)
    send_heartbeat()
    order = compute_dissection_order(structure.size, pairs)
    entry_count = int(compute_column_counts(structure.size, np.argsort(order)[pairs]).sum(dtype=np.int64))
    basis = bsr_array((rotation, np.arange(len(rotation)), np.arange(len(rotation) + 1))).tocsr()
    return _OrderedSystem(basis[:, order], _permute_matrix(stiffness, order), entry_count)


def _permute_matrix(matrix: csr_array, order: Integers) -> csr_array:
    return matrix[order][:, order].sorted_indices()


def _compute_node_axes(frame: Frame) -> Floats:
    """Return (node, axis, 3) axes along each filament. At a sliding contact the first is its normal."""
    assert frame.joints is not None
    tangent = np.zeros((len(frame.position), 3))
    tangent[frame.beam_nodes[frame.is_filament]] = frame.beam_vector[frame.is_filament, None]
    axes = compute_beam_axes(tangent)

    is_sliding = frame.joints.joint_type == Joint.SLIDING
    contact_nodes = frame.beam_nodes[is_sliding].ravel()
    contact_axes = compute_beam_axes(frame.beam_vector[is_sliding]).repeat(2, axis=0)
    normal = contact_axes[:, 0]
    binormal = np.cross(normal, axes[contact_nodes, 0])
    is_transverse = compute_norms(binormal) > 1e-3
    binormal = binormal[is_transverse] / compute_norms(binormal[is_transverse])[:, None]
    contact_axes[is_transverse, 1] = np.cross(binormal, normal[is_transverse])
    contact_axes[is_transverse, 2] = binormal
    axes[contact_nodes] = contact_axes
    return axes
