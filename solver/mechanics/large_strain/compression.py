"""Compression of a slab between two plates, in increments of the plates' distance."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from solver.core.arrays import Floats
from solver.errors import RunError
from solver.mechanics.large_strain.contacts import Contacts
from solver.mechanics.large_strain.energy import Energy, State
from solver.mechanics.large_strain.mesh import Configuration, Mesh, build_mesh
from solver.mechanics.large_strain.newton import (
    INITIAL_PENALTY,
    MAX_ITERATIONS,
    MAX_SUBDIVISIONS,
    Minimiser,
    Minimum,
)
from solver.mechanics.parameters import Beam, Joints
from solver.mechanics.slab.cutting import CutSlab
from solver.mechanics.slab.solution import sum_by_height

_LAYER_THICKNESS = 0.5  # um; in a wide sample, the mean lateral motion of each such layer is zero
_MAX_LAYER_COUNT = 20


class Increment(NamedTuple):
    """The equilibrium of a slab at one position of the top plate."""

    plate_strain: float
    configuration: Configuration
    stress: float = 0.0  # on the plates: in Pa for 3D filaments, and in units of force in 2D
    contact_count: int = 0
    penalty: float = INITIAL_PENALTY  # `Minimum.penalty`


@dataclass(frozen=True, eq=False)
class SlabCompression:
    """A slab whose cut filaments are clamped to the plates.

    Attributes:
        slab: The filaments between the plates.
        beam: The constants of every beam.
        joints: The contacts and crosslinks of 3D filaments. None in 2D, where all joints are rigid.
        element_length: The largest length of an element, in um.
        box_width: The period of the box, in um.
        is_wide: Whether to suppress the mean lateral motion of each layer, as in a sample that is much wider
            than it is thick.
    """

    slab: CutSlab
    beam: Beam
    joints: Joints | None
    element_length: float
    box_width: float | None
    is_wide: bool

    @cached_property
    def mesh(self) -> Mesh:
        """The slab's elements, with one dof for the top plate."""
        return build_mesh(self.slab.frame, self.beam, self.element_length, self.slab.is_on_top)

    @cached_property
    def thickness(self) -> float:
        """The initial distance between the plates, in um."""
        return float(np.ptp(self._heights[self.mesh.node_length > 0]))

    def solve_increment(self, previous: Increment, plate_strain: float) -> Increment:
        """Return the equilibrium at `plate_strain`, or at a part of the way if that does not converge.

        Raises:
            RunError: If `MAX_SUBDIVISIONS` halvings of the increment do not converge either.
        """
        targets = np.zeros(len(self._constraints))
        for _ in range(MAX_SUBDIVISIONS + 1):
            targets[0] = -plate_strain * self.thickness
            if minimum := self._minimiser.find_minimum(previous.configuration, targets, 0, previous.penalty):
                return self._create_increment(plate_strain, minimum)
            if plate_strain == previous.plate_strain:
                break
            plate_strain = (plate_strain + previous.plate_strain) / 2
        raise RunError(
            f"the compression did not converge beyond a plate strain of {previous.plate_strain:.4g}, in "
            f"{MAX_ITERATIONS} Newton iterations at each of {MAX_SUBDIVISIONS} halvings of the increment. "
            "Reduce max_strain or element_length."
        )

    def compute_central_strain(self, translation: Floats) -> float:
        """Return the compressive strain of the slab's central half under the nodes' `translation` (um)."""
        is_used = self.mesh.node_length > 0
        heights = self._heights[is_used]
        profile = sum_by_height(
            (heights - heights.min()) / self.thickness, translation[is_used, 2] / self.thickness
        )
        weights = profile.compute_strain_weights()
        return -float(weights @ profile.displacement_sum) if weights.any() else np.nan

    def compute_lateral_displacement(self, translation: Floats) -> float:
        """Return the root mean square (um) over the filaments' length of the horizontal `translation`."""
        squared = np.sum(translation[:, : self.mesh.dimension - 1] ** 2, axis=1)
        return float(np.sqrt(np.average(squared, weights=self.mesh.node_length)))

    def compute_snapshot(self, configuration: Configuration) -> tuple[Floats, Floats]:
        """Return the (element, end, axis) endpoints of the beam elements in um, and their tensions."""
        mesh = self.mesh
        nodes, direction, length, stiffness = mesh.beam_elements
        offsets = np.arange(2)[:, None] * (length[:, None] * direction)[:, None]
        endpoints = mesh.position[nodes[:, :1]] + offsets + configuration.translation[nodes]
        state = Energy(mesh).evaluate_state(configuration)
        assert isinstance(state, State)
        return endpoints[..., : mesh.dimension], stiffness[:, 0] * state.strains[: len(length), 0] / length

    @property
    def _heights(self) -> Floats:
        return self.mesh.position[:, self.mesh.dimension - 1]

    @cached_property
    def _minimiser(self) -> Minimiser:
        contacts = Contacts(self.slab.frame, self.mesh, self.joints, self.box_width) if self.joints else None
        return Minimiser(Energy(self.mesh, contacts), self._constraints)

    @cached_property
    def _constraints(self) -> Floats:
        """Rows on the flat translations: the top plate's motion, then each layer's mean lateral motions."""
        mesh, vertical = self.mesh, self.mesh.dimension - 1
        layer_count = int(np.clip(round(self.thickness / _LAYER_THICKNESS), 2, _MAX_LAYER_COUNT))
        inner_boundaries = np.arange(1, layer_count if self.is_wide else 1)
        rows = np.zeros((1 + vertical * len(inner_boundaries), *mesh.position.shape))
        plate_node = np.flatnonzero(self.slab.is_on_top & (mesh.node_length[: len(self.slab.is_on_top)] > 0))[
            0
        ]
        rows[0, plate_node, vertical] = 1
        level = layer_count * (1 - (self._heights[plate_node] - self._heights) / self.thickness)
        weights = np.maximum(1 - np.abs(level - inner_boundaries[:, None]), 0) * mesh.node_length
        for axis in range(vertical):
            rows[1 + axis :: vertical, :, axis] = weights / mesh.node_length.sum()
        return rows.reshape(len(rows), -1)

    def _create_increment(self, plate_strain: float, minimum: Minimum) -> Increment:
        state, area = minimum.state, self.slab.frame.area or 1.0
        contact_count = 0
        if (terms := state.terms) is not None:
            contact_count = int(terms.sign @ (terms.overlap > 0))
        return Increment(
            plate_strain, state.configuration, -minimum.reactions[0] / area, contact_count, minimum.penalty
        )
