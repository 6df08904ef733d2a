"""The energy of a mesh with its contacts, and its local model around one configuration."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from solver.core.arrays import Floats, Integers
from solver.mechanics.large_strain.beam_element import compute_strains, linearise_elements
from solver.mechanics.large_strain.contacts import ContactLaw, Contacts, ContactTerms
from solver.mechanics.large_strain.mesh import Configuration, Mesh
from solver.numerics.jit import kernel

# Contacts open and close during a step. The convex Hessian suits both cases best with a fraction of their
# stiffness, which fades over a width (relative to the contact distance) around the point of contact.
_CONTACT_SCALE = 0.2
_SMOOTHING_WIDTH = 0.03
# Added to its diagonal, relative to an element's bending stiffness, since a filament may touch nothing
_DIAGONAL_SHIFT = 1e-6


class State(NamedTuple):
    """A configuration, and what its energy and its local model need."""

    configuration: Configuration
    strains: Floats  # (element, strain)
    energy: float  # force um, of the elements, contacts and crosslinks
    positions: Floats | None = None  # of `Contacts.points`
    terms: ContactTerms | None = None


class LocalModel(NamedTuple):
    """The change of energy in a step p, to second order but for the contact law.

    It is gradient' p + p' hessian p / 2 + sum of (U(overlap + overlap_jacobian p) - U(overlap)).
    """

    gradient: Floats  # without the forces of the contacts in `overlap`
    hessian: csr_array
    convex_hessian: csr_array  # positive definite, with the contacts; the preconditioner
    strain_jacobian: Floats  # (element, coordinate, strain)
    overlap: Floats
    overlap_jacobian: csr_array
    law: ContactLaw


@dataclass(frozen=True, eq=False)
class Energy:
    """The elastic energy of `mesh`, and of the `contacts` between its filaments if it has any."""

    mesh: Mesh
    contacts: Contacts | None = None

    def evaluate_state(self, configuration: Configuration, previous: State | None = None) -> State | float:
        """Return the state of `configuration`.

        If filaments would cross on the way from `previous`, return the fraction of the way at which they do.
        """
        strains = compute_strains(self.mesh.elements, *configuration)
        energy = float(np.vdot(self.mesh.elements.stiffness, strains**2)) / 2
        if (contacts := self.contacts) is None:
            return State(configuration, strains, energy)
        positions = contacts.points.compute_positions(self.mesh, configuration)
        start = positions if previous is None or previous.positions is None else previous.positions
        pairs = contacts.find_pairs(start, positions)
        if previous is not None and (time := contacts.find_collision_time(start, positions, pairs)) < 1:
            return time
        terms = contacts.list_terms(positions, pairs)
        energy += float(terms.sign @ contacts.law.compute_energy(terms.overlap))
        energy += contacts.law.stiffness * np.sum(self._compute_link_extensions(positions) ** 2) / 2
        return State(configuration, strains, energy, positions, terms)

    def build_local_model(self, state: State, stresses: Floats) -> LocalModel:
        """Return the model around `state`. `stresses` are those of `linearise_elements`."""
        mesh, coordinate_map = self.mesh, self.mesh.coordinate_map
        element_gradient, strain_jacobian, element_hessian, element_convex_hessian = linearise_elements(
            mesh.elements, *state.configuration, mesh.coordinates, stresses
        )
        gradient = coordinate_map.T @ element_gradient.ravel()
        hessian, convex_hessian = map(self._assemble_matrix, (element_hessian, element_convex_hessian))
        if (contacts := self.contacts) is None:
            no_rows = csr_array((0, mesh.dof_count))
            law = ContactLaw(1, 0)
            return LocalModel(gradient, hessian, convex_hessian, strain_jacobian, np.empty(0), no_rows, law)

        assert state.terms is not None and state.positions is not None
        terms, law = state.terms, contacts.law
        point_jacobian = contacts.points.compute_jacobian(mesh, state.configuration)
        if contacts.link_matrix.nnz:
            link_jacobian = contacts.link_matrix @ point_jacobian
            gradient += law.stiffness * link_jacobian.T @ self._compute_link_extensions(state.positions)
            link_hessian = law.stiffness * link_jacobian.T @ link_jacobian
            hessian, convex_hessian = hessian + link_hessian, convex_hessian + link_hessian

        # A saddle point's term is concave, so its force is held constant during the step.
        jacobian = terms.build_overlap_jacobian(len(state.positions)) @ point_jacobian
        is_minimum = terms.sign > 0
        gradient += jacobian.T @ ((terms.sign - is_minimum) * law.compute_force(terms.overlap))
        overlap, jacobian = terms.overlap[is_minimum], jacobian[is_minimum]
        width = _SMOOTHING_WIDTH * law.distance
        is_near = overlap > -3 * width
        near_jacobian, near_overlap = jacobian[is_near], overlap[is_near]
        stiffness = _CONTACT_SCALE * np.maximum(law.compute_stiffness(near_overlap), law.stiffness)
        stiffness *= (1 + near_overlap / np.hypot(near_overlap, width)) / 2
        convex_hessian = convex_hessian + (
            near_jacobian.T @ (diags_array(stiffness) @ near_jacobian) + self._diagonal_shift
        )
        return LocalModel(gradient, hessian, convex_hessian, strain_jacobian, overlap, jacobian, law)

    def _compute_link_extensions(self, positions: Floats) -> Floats:
        assert self.contacts is not None
        return self.contacts.link_matrix @ (positions - self.contacts.points.rest_position).ravel()

    @cached_property
    def _diagonal_shift(self) -> csr_array:
        mesh = self.mesh
        scale = np.repeat([float(np.median(mesh.beam_elements.length)) ** -2, 1], 3)
        diagonal = np.zeros(mesh.dof_count + 1)
        diagonal[mesh.dofs] = _DIAGONAL_SHIFT * mesh.bending_stiffness * scale
        return diags_array(diagonal[:-1], format="csr")

    @cached_property
    def _assembly(self) -> tuple[csr_array, Integers, Integers, Floats]:
        """The matrix pattern, and the other arguments of `_scatter_blocks`."""
        mesh, size = self.mesh, self.mesh.dof_count
        translations = np.flatnonzero(mesh.coordinates < 3)
        first, second = mesh.dofs[mesh.elements.nodes.T]
        dofs = np.hstack([second[:, :3], first[:, 3:], second[:, 3:]])[:, mesh.coordinates]
        dofs = np.hstack([dofs, first[:, translations]])
        coordinates = np.append(np.arange(len(mesh.coordinates)), translations)
        signs = np.repeat([1.0, -1.0], [len(mesh.coordinates), len(translations)])
        rows, columns = np.broadcast_arrays(dofs[:, :, None], dofs[:, None, :])
        is_free = (rows >= 0) & (columns >= 0)
        keys, entries = np.unique((size * rows + columns)[is_free], return_inverse=True)
        indices = np.full(rows.shape, len(keys))
        indices[is_free] = entries
        pattern = csr_array((np.ones(len(keys)), np.divmod(keys, size)), (size, size))
        return pattern, indices, coordinates, signs

    def _assemble_matrix(self, blocks: Floats) -> csr_array:
        pattern, indices, coordinates, signs = self._assembly
        values = _scatter_blocks(blocks, indices, coordinates, signs, pattern.nnz)
        return csr_array((values, pattern.indices, pattern.indptr), pattern.shape)


@kernel
def _scatter_blocks(
    blocks: Floats, indices: Integers, coordinates: Integers, signs: Floats, entry_count: int
) -> Floats:
    """Sum the elements' blocks into matrix entries.

    An element's dof i changes its coordinate `coordinates[i]` by `signs[i]`, and its dofs i and j meet in the
    entry `indices[element, i, j]`, which is `entry_count` if either is constrained.
    """
    values = np.zeros(entry_count + 1)
    for element in range(len(blocks)):
        for row in range(len(signs)):
            for column in range(len(signs)):
                value = blocks[element, coordinates[row], coordinates[column]]
                values[indices[element, row, column]] += signs[row] * signs[column] * value
    return values[:entry_count]
