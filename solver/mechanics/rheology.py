"""The complex moduli of a 3D slab in a viscous solvent, with crosslinks of finite lifetime.

The solvent moves affinely with the plates, and drags each filament by its motion relative to that, with

    drag_normal = 2 drag_axial = 4 pi viscosity / ln(mesh size / radius)    (pN s/um^2)

A crosslink is a Maxwell element along each tangential direction of a contact: the contact's stiffness k in
series with the dashpot k lifetime. With the dashpots' weighted extensions R u + r, the dynamic stiffness is
K + s R' R at s = i omega. It is factorised once, at a real shift s0. With S = R (K + s0 R' R)^-1 R' and the
dashpots' extensions rho at s0, twice the complex energy at unit strain is

    W(s) = W(s0) + (s - s0) rho' (1 + (s - s0) S)^-1 rho

Lanczos iteration on S gives that, and the central strain, at all frequencies together.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh_tridiagonal

from solver.core.arrays import Floats
from solver.core.heartbeat import send_heartbeat
from solver.errors import RunError
from solver.mechanics.dim3.condensation import build_condensed_springs
from solver.mechanics.dim3.discretisation import build_elements, build_inertia_rows, list_free_nodes
from solver.mechanics.dim3.springs import Springs, build_springs, compute_length_scale, expand_springs
from solver.mechanics.elements import Elements
from solver.mechanics.parameters import WATER_VISCOSITY, Beam, Joints
from solver.mechanics.slab.solution import LOAD_AXES, compute_height_bins, sum_by_height
from solver.mechanics.statics import open_static_solver, solve_equilibrium
from solver.mechanics.structure import Structure
from solver.network.frames import Frame, Joint
from solver.numerics.petsc import Operator

Complexes = NDArray[np.complexfloating]

TOLERANCE = 2e-6  # of the moduli's relative change over `CHECK_INTERVAL` iterations
CHECK_INTERVAL = 4
MAX_ITERATIONS = 1000
# The shift lies among the relaxation rates: of actin in water, and of crosslinks relative to 1 / lifetime.
DRAG_SHIFT = 2000.0  # 1/s
CROSSLINK_SHIFT = 20.0
# The stiffest assembled spring is that of a filament this long, in radii of gyration, since the iteration's
# solves are not refined.
MIN_SPRING_LENGTH = 0.3


class _Lanczos(NamedTuple):
    """S and the central strain on a Krylov space."""

    diagonal: list[float]
    off_diagonal: list[float]
    strain: list[float]  # of the displacement that each basis vector causes


@dataclass(frozen=True, eq=False)
class ViscoelasticSlab:
    """The load path of a slab, with its dashpots as springs at the shift.

    Attributes:
        frame: The filaments between the plates, to which its fixed nodes are clamped.
        beam: The constants of every beam.
        joints: The contacts, and the lifetime (s) of their crosslinks if they have any.
        viscosity: That of the solvent, in Pa s.
    """

    frame: Frame
    beam: Beam
    joints: Joints
    viscosity: float

    def compute_moduli(self, frequencies: Floats) -> Complexes:
        """Return the complex bulk moduli in Pa, as (compression or shear, frequency in Hz)."""
        with open_static_solver(self.structure) as solve:
            return np.array(
                [self._solve_spectrum(solve, axis, 2j * np.pi * frequencies) for axis in LOAD_AXES]
            )

    @cached_property
    def shift(self) -> float:
        """The shift s0, in 1/s."""
        shift = DRAG_SHIFT * WATER_VISCOSITY / self.viscosity
        return min(shift, CROSSLINK_SHIFT / self.joints.lifetime) if self.joints.lifetime else shift

    @cached_property
    def structure(self) -> Structure:
        """The springs of the frame, followed by those of the drag and of the crosslinks."""
        elements = self._elastic_elements.concatenate(self._drag_elements).concatenate(
            self._crosslink_elements
        )
        cap = self.beam.axial_stiffness / (MIN_SPRING_LENGTH * self.beam.gyration_radius)
        return Structure(self.frame, self.beam, elements=elements._replace(cap=min(cap, elements.cap)))

    @cached_property
    def strain_weights(self) -> Floats:
        """The weight of each node's non-affine displacement (um) in the central strain of the plate test."""
        frame = self.frame
        springs = build_condensed_springs(frame, self.beam, frame.fixed, compute_length_scale(frame))
        nodes = list_free_nodes(frame.fixed, springs.nodes)
        height = (frame.position[nodes, 2] - frame.base) / self._thickness
        weights = np.zeros(len(frame.position))
        weights[nodes] = sum_by_height(height, 0 * height).compute_strain_weights()[
            compute_height_bins(height)
        ]
        return weights / self._thickness

    @property
    def _thickness(self) -> float:
        return self.frame.height - self.frame.base

    @property
    def _volume(self) -> float:
        assert self.frame.area is not None
        return self._thickness * self.frame.area

    @cached_property
    def _elastic_elements(self) -> Elements:
        return build_elements(self.frame, self.beam)

    @cached_property
    def _drag_elements(self) -> Elements:
        """Two elements for each beam, whose rows are the square root of its consistent drag matrix."""
        frame, is_filament = self.frame, self.frame.is_filament
        vector, length = frame.beam_vector[is_filament], frame.beam_length[is_filament]
        mesh_size = np.sqrt(self._volume / length.sum())
        normal_drag = 4 * np.pi * self.viscosity / max(np.log(2 * mesh_size / self.joints.distance), 1)
        drag = normal_drag * np.tile([0.5, 1, 1], 4)  # every third row of INERTIA is along the beam
        rows = build_inertia_rows(vector, self.beam) * np.sqrt(length[:, None] * drag)[:, None, :, None]
        rows = rows.reshape(-1, 2, 2, 6, 6).swapaxes(1, 2).reshape(-1, 2, 6, 6)
        nodes = frame.beam_nodes[is_filament].repeat(2, axis=0)
        return Elements(nodes, vector.repeat(2, axis=0), rows, np.full((len(rows), 6), self.shift))

    @cached_property
    def _crosslink_elements(self) -> Elements:
        """The Maxwell elements, with their dashpots condensed out at the shift."""
        assert self.frame.joints is not None
        lifetime = self.joints.lifetime or 0.0
        is_linked = (self.frame.joints.joint_type == Joint.SLIDING) & (lifetime > 0)
        springs = build_springs(self.frame, self.beam)
        nodes, vector, axes = (array[is_linked] for array in springs[:3])
        is_tangential = np.tile([0.0, 1, 1, 0, 0, 0], (len(nodes), 1))
        elements = expand_springs(Springs(nodes, vector, axes, is_tangential, springs.length_scale))
        factor = 1 + self.shift * lifetime
        rows = elements.rows * np.sqrt(self.joints.contact_stiffness * lifetime) / factor
        return elements._replace(rows=rows, stiffness=np.full(elements.stiffness.shape, self.shift * factor))

    def _compute_imposed_extensions(self, direction: Floats) -> Floats:
        """Return the extensions of all springs at unit strain, with no non-affine motion or rotation."""
        drag = self._drag_elements
        # The solvent rotates each beam with it, so a node that does not rotate lags by that angle.
        motion = np.outer(drag.vector[:, 2], direction)
        solvent_rotation = np.cross(drag.vector, motion) / np.sum(drag.vector**2, axis=1, keepdims=True)
        lag = -np.einsum("besd,bd->bs", drag.rows[..., 3:], solvent_rotation).ravel()
        elastic, linked = self._elastic_elements, self._crosslink_elements
        return np.concatenate(
            [elastic.compute_affine_extensions(direction), lag, linked.compute_affine_extensions(direction)]
        )

    def _solve_spectrum(self, solve: Operator, axis: int, laplace_variables: Complexes) -> Complexes:
        """Return the modulus for the plate's motion along `axis`, at each s = i omega."""
        structure, direction = self.structure, np.eye(3)[axis]
        displacement, force = solve_equilibrium(structure, solve, self._compute_imposed_extensions(direction))
        work = np.sum(force**2 / structure.springs)
        strain = 1 + self.strain_weights @ displacement[:, :3] @ direction
        strain_row = np.outer(
            self.strain_weights[structure.free_nodes], np.append(direction, [0, 0, 0])
        ).ravel()

        is_dashpot = np.arange(len(force)) >= self._elastic_elements.stiffness.size
        relaxation_time = np.zeros(len(force))
        lifetime = self.joints.lifetime or 0.0
        relaxation_time[len(force) - self._crosslink_elements.stiffness.size :] = lifetime / (
            1 + self.shift * lifetime
        )
        vector = is_dashpot * force / structure.springs
        norm = np.linalg.norm(vector)
        if norm == 0:  # all filaments move with the solvent
            return np.full(len(laplace_variables), work / self._volume / strain, complex)
        vector, previous_vector, coupling = vector / norm, 0 * vector, 0.0
        lanczos, offsets = _Lanczos([], [], []), laplace_variables - self.shift
        moduli = np.zeros(len(offsets), complex)
        for iteration in range(1, MAX_ITERATIONS + 1):
            send_heartbeat()
            motion = solve(structure.nodal_force @ vector)
            product = is_dashpot * (structure.extension @ motion) + relaxation_time * vector
            product -= coupling * previous_vector
            lanczos.diagonal.append(product @ vector)
            lanczos.strain.append(float(strain_row @ motion))
            product -= lanczos.diagonal[-1] * vector
            coupling = float(np.linalg.norm(product))
            is_exhausted = coupling <= 1e-12 * lanczos.diagonal[0]
            if is_exhausted or iteration % CHECK_INTERVAL == 0:
                values, vectors = eigh_tridiagonal(lanczos.diagonal, lanczos.off_diagonal)
                amplitudes = norm * offsets[:, None] * vectors[0] / (1 + offsets[:, None] * values)
                stress = (work + norm * amplitudes @ vectors[0]) / self._volume
                previous_moduli, moduli = moduli, stress / (strain - amplitudes @ (lanczos.strain @ vectors))
                if is_exhausted or (np.abs(moduli - previous_moduli) <= TOLERANCE * np.abs(moduli)).all():
                    return moduli
            lanczos.off_diagonal.append(coupling)
            previous_vector, vector = vector, product / coupling
        raise RunError(
            f"the complex moduli did not converge in {MAX_ITERATIONS} Lanczos iterations. "
            "Narrow the range of rheology_frequencies."
        )
