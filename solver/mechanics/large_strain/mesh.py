"""The corotational elements and the degrees of freedom (dofs) of a frame."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from solver.core.arrays import Booleans, Floats, Integers
from solver.mechanics.connectivity import expand_counts, label_components
from solver.mechanics.large_strain.beam_element import BeamElements
from solver.mechanics.large_strain.vectors import compose_rotations
from solver.mechanics.parameters import Beam
from solver.network.filaments import compute_norms
from solver.network.frames import Frame, Joint

# The columns of a node's three translations and three rotations that each dimension uses
ACTIVE_DOFS = {2: np.array([0, 1, 5]), 3: np.arange(6)}

# Relative to the element length. A shorter element would make the Hessian singular in double precision.
_MIN_FLEXIBLE_LENGTH = 1e-2  # a shorter element has the compliance of this length
_MIN_ELEMENT_LENGTH = 1e-3  # the ends of a shorter element share their dofs
_STRAIGHT_TOLERANCE = 1e-6  # rad


class Configuration(NamedTuple):
    """The motion of each node from its rest state."""

    translation: Floats  # (node, 3), um
    rotation: Floats  # (node, 4), unit quaternions with the scalar part last


@dataclass(frozen=True, eq=False)
class Mesh:
    """Elements of limited length, in 3D coordinates. The elements of filaments come first, in order."""

    dimension: int
    position: Floats  # (node, 3), um. The frame's nodes come first; those within a straight run are unused.
    elements: BeamElements
    beam_element_count: int  # the remaining elements are branches
    dofs: Integers  # (node, 6), the index of each translation and rotation, or -1 if it is constrained
    node_elements: Integers  # (frame node), an element on which the node lies
    node_fractions: Floats  # (frame node), the fraction of that element's length at which it lies

    @cached_property
    def dof_count(self) -> int:
        """The length of a dof vector."""
        return int(self.dofs.max()) + 1

    @property
    def beam_elements(self) -> BeamElements:
        """The elements without the branches."""
        return BeamElements._make(array[: self.beam_element_count] for array in self.elements)

    @cached_property
    def node_length(self) -> Floats:
        """Half the summed length (um) of the beam elements at each node."""
        beams = self.beam_elements
        return np.bincount(beams.nodes.ravel(), np.repeat(beams.length / 2, 2), len(self.position))

    @cached_property
    def bending_stiffness(self) -> float:
        """The median of EI/L over the beam elements, in force um."""
        stiffness = self.beam_elements.stiffness[:, 4]
        return float(np.median(stiffness[stiffness > 0]))

    @cached_property
    def coordinates(self) -> Integers:
        """The coordinates of `beam_element` that this dimension uses."""
        active = ACTIVE_DOFS[self.dimension]
        return np.concatenate([active, active[active >= 3] + 3])

    @cached_property
    def coordinate_map(self) -> csr_array:
        """The matrix from a dof vector to the flat (element, coordinate) array."""
        first, second = self.dofs[self.elements.nodes.T]
        added = np.hstack([second[:, :3], first[:, 3:], second[:, 3:]])[:, self.coordinates]
        subtracted = np.hstack([first[:, :3], np.full_like(first, -1)])[:, self.coordinates]
        return self.build_selection(added.ravel()) - self.build_selection(subtracted.ravel())

    def build_selection(self, dofs: Integers) -> csr_array:
        """Return the matrix that selects `dofs` from a dof vector, with a row of zeros for each -1."""
        is_free = dofs >= 0
        row_starts = np.append(0, np.cumsum(is_free))
        return csr_array((np.ones(row_starts[-1]), dofs[is_free], row_starts), (len(dofs), self.dof_count))

    def create_rest_configuration(self) -> Configuration:
        """Return the configuration with no translation and no rotation."""
        node_count = len(self.position)
        return Configuration(np.zeros((node_count, 3)), np.tile([0.0, 0, 0, 1], (node_count, 1)))

    def apply_step(self, configuration: Configuration, step: Floats) -> Configuration:
        """Return `configuration` after the translations and rotations in the dof vector `step`."""
        motion = np.append(step, 0)[self.dofs]
        rotation = compose_rotations(np.ascontiguousarray(motion[:, 3:]), configuration.rotation)
        return Configuration(configuration.translation + motion[:, :3], rotation)


def build_mesh(frame: Frame, beam: Beam, element_length: float, is_on_plate: Booleans | None = None) -> Mesh:
    """Divide the beams of `frame` into elements of at most `element_length` (um).

    The fixed nodes where `is_on_plate` is true share one dof, the last, which moves them along the height.
    """
    padding = ((0, 0), (0, 3 - frame.dimension))
    position = np.pad(frame.position, padding)
    beam_nodes = frame.beam_nodes[frame.is_filament]
    beam_vector = np.pad(frame.beam_vector[frame.is_filament], padding)
    branches = frame.beam_nodes[frame.joints.joint_type == Joint.BRANCH] if frame.joints else beam_nodes[:0]

    # A run is a sequence of collinear beams with no branch between them: contacts need no node.
    starts_run = np.ones(len(beam_nodes), bool)
    if frame.joints:
        direction = beam_vector / compute_norms(beam_vector)[:, None]
        starts_run[1:] = (
            (beam_nodes[1:, 0] != beam_nodes[:-1, 1])
            | (compute_norms(np.diff(direction, axis=0)) > _STRAIGHT_TOLERANCE)
            | np.isin(beam_nodes[1:, 0], branches)
            | frame.fixed[beam_nodes[1:, 0]]
        )
    first_beams, beam_runs = np.flatnonzero(starts_run), np.cumsum(starts_run) - 1
    run_nodes = np.column_stack([beam_nodes[first_beams, 0], beam_nodes[np.roll(starts_run, -1), 1]])
    run_vector = np.add.reduceat(beam_vector, first_beams)
    run_length = compute_norms(run_vector)

    counts = np.ceil(run_length / element_length * (1 - 1e-9)).astype(np.int64)
    runs, indices = expand_counts(counts)
    is_inner = indices > 0
    first_nodes = np.where(is_inner, len(position) + np.cumsum(is_inner) - 1, run_nodes[runs, 0])
    second_nodes = np.where(indices + 1 < counts[runs], np.roll(first_nodes, -1), run_nodes[runs, 1])
    starts = position[run_nodes[runs, 0]] + (indices / counts[runs])[:, None] * run_vector[runs]
    nodes, length = np.column_stack([first_nodes, second_nodes]), (run_length / counts)[runs]
    is_merged = length < _MIN_ELEMENT_LENGTH * element_length
    stiffness = _compute_stiffness(beam, length, _MIN_FLEXIBLE_LENGTH * element_length)
    stiffness[is_merged] = 0
    branch_stiffness = np.zeros((len(branches), stiffness.shape[1]))
    branch_stiffness[:, 4:] = frame.joints.branch_stiffness if frame.joints else 0
    elements = BeamElements(
        np.vstack([nodes, branches]),
        np.vstack([(run_vector / run_length[:, None])[runs], np.tile([1.0, 0, 0], (len(branches), 1))]),
        np.append(length, np.ones(len(branches))),
        np.vstack([stiffness, branch_stiffness]),
    )

    # The distance of both ends of each beam from the start of its run, in elements
    arc = np.cumsum(compute_norms(beam_vector))
    end_arcs = np.column_stack([np.append(0, arc[:-1]), arc])
    offsets = (end_arcs - end_arcs[first_beams[beam_runs], :1]) * (counts / run_length)[beam_runs, None]
    local_elements = np.minimum(offsets.astype(np.int64), counts[beam_runs, None] - 1)
    node_elements, node_fractions = np.zeros(len(position), np.int64), np.zeros(len(position))
    node_elements[beam_nodes] = (np.cumsum(counts) - counts)[beam_runs, None] + local_elements
    node_fractions[beam_nodes] = offsets - local_elements

    position = np.vstack([position, starts[is_inner]])
    dofs = _number_dofs(frame, len(position), elements.nodes, nodes[is_merged], branches, is_on_plate)
    return Mesh(frame.dimension, position, elements, len(nodes), dofs, node_elements, node_fractions)


def _compute_stiffness(beam: Beam, length: Floats, min_length: float) -> Floats:
    """Return the (element, strain) stiffnesses of `beam_element`, capped at those of `min_length`."""
    span = np.maximum(length, min_length)
    axial = beam.axial_stiffness * length**2 / span
    sway = 3 * beam.bending_stiffness * length**2 / span**3
    bending = beam.bending_stiffness / length
    torsion = beam.effective_torsional_stiffness / length
    return np.column_stack([axial, sway, sway, sway, bending, bending, bending, torsion])


def _number_dofs(
    frame: Frame,
    node_count: int,
    element_nodes: Integers,
    merged_pairs: Integers,
    branches: Integers,
    is_on_plate: Booleans | None,
) -> Integers:
    """Return `Mesh.dofs`. Merged pairs share all dofs, and the two nodes of a branch their translations."""
    translation_groups = label_components(node_count, np.vstack([merged_pairs, branches]))
    rotation_groups = label_components(node_count, merged_pairs)
    labels = 6 * np.repeat(np.column_stack([translation_groups, rotation_groups]), 3, axis=1) + np.arange(6)
    is_free = np.zeros((node_count, 6), bool)
    is_free[np.ix_(np.unique(element_nodes), ACTIVE_DOFS[frame.dimension])] = True
    is_free &= ~np.isin(labels, labels[np.flatnonzero(frame.fixed)])
    dofs = np.full((node_count, 6), -1, np.int64)
    dofs[is_free] = np.unique(labels[is_free], return_inverse=True)[1]
    if is_on_plate is not None:
        moves_with_plate = np.isin(translation_groups, translation_groups[np.flatnonzero(is_on_plate)])
        dofs[moves_with_plate, frame.dimension - 1] = dofs.max() + 1
    return dofs
