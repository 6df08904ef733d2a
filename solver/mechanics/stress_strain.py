"""Incremental compression of a 2D network (Algorithm 2 of the actin paper)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from solver.core.arrays import Floats
from solver.mechanics.boundary_conditions import apply_compression
from solver.mechanics.parameters import MAX_LOAD_STEPS, PAPER_COMPRESSION, Compression
from solver.mechanics.statics import solve_equilibrium
from solver.mechanics.structure import Structure
from solver.network.frames import compute_height_tolerance

# Without node_force, each step is the largest within all these limits. The curve is then within a few percent
# of that for infinitesimal steps.
MAX_STEP_ROTATION = 0.1  # radians, of any node
MAX_STEP_TRANSLATION = 0.004  # of any node, relative to the network's height
MIN_STEPS_TO_MAX_STRAIN = 25
MIN_STEPS_PER_LOAD_DEPTH = 4  # unless that needs steps below a tenth of MAX_STEP_TRANSLATION
MAX_ADAPTIVE_STEPS = 20_000


class Curve(NamedTuple):
    """A stress-strain curve from (0, 0), and the deformed geometry at its last point."""

    strain: Floats  # (H0 - H)/H0, with H the distance from the base to the highest node
    stress: Floats  # the sum of all loads, in units of force
    position: Floats  # (node, 2), um
    beam_vector: Floats  # (beam, 2), between the displaced nodes

    def stress_at(self, strain: float) -> float:
        """Interpolate the stress at `strain` within the last step. Return NaN if the curve ends before it."""
        return float(np.interp(strain, self.strain[-2:], self.stress[-2:], right=np.nan))


@dataclass(frozen=True)
class Loading:
    """The load steps that compress one frame. The fields are the arguments of `stress_strain_curve`."""

    structure: Structure
    max_strain: float
    compression: Compression = PAPER_COMPRESSION
    step_scale: float = 1.0

    def __post_init__(self) -> None:
        if self.structure.frame.dimension != 2:
            raise ValueError("the stress-strain curve needs a 2D network, and this one is 3D")

    def create_initial_curve(self) -> Curve:
        """Return the curve of the unloaded frame."""
        frame = self.structure.frame
        return Curve(np.zeros(1), np.zeros(1), frame.position, frame.beam_vector)

    def is_finished(self, curve: Curve) -> bool:
        """Return whether `curve` is at `max_strain` or the step limit, or every node is clamped."""
        height = curve.position[:, -1]
        is_flat = height.max() <= self._clamp_height + compute_height_tolerance(height)
        max_steps = MAX_LOAD_STEPS if self.compression.node_force else MAX_ADAPTIVE_STEPS
        return bool(curve.strain[-1] >= self.max_strain or is_flat or len(curve.strain) > max_steps)

    def apply_load_step(self, curve: Curve) -> Curve:
        """Return `curve` extended by one step, which adds a force to each node that is now near the top.

        At step i that force is i `node_force`, or else the largest within the step limits.
        """
        frame, node_force = self.structure.frame, self.compression.node_force
        deformed = self._build_deformed_structure(curve)
        displacement = solve_equilibrium(deformed, deformed.create_block_solver()).displacement
        translation, rotation = np.hsplit(displacement, [curve.position.shape[1]])
        force = (
            len(curve.strain) * node_force if node_force else self._compute_max_force(translation, rotation)
        )
        translation = force * translation
        # No node passes below the base.
        translation[:, -1] = np.maximum(translation[:, -1], frame.base - curve.position[:, -1])
        position = curve.position + translation
        return Curve(
            np.append(curve.strain, (frame.height - position[:, -1].max()) / (frame.height - frame.base)),
            np.append(curve.stress, curve.stress[-1] + force * np.count_nonzero(deformed.load)),
            position,
            curve.beam_vector + translation[frame.beam_nodes[:, 1]] - translation[frame.beam_nodes[:, 0]],
        )

    @property
    def _clamp_height(self) -> float:
        return self.compression.resolve_clamp_height(self.structure.frame.base)

    def _build_deformed_structure(self, curve: Curve) -> Structure:
        """Return the deformed frame under unit forces. Its beams have rotated and kept their rest lengths."""
        frame = self.structure.frame
        length = np.linalg.norm(curve.beam_vector, axis=1, keepdims=True)
        beam_vector = np.divide(
            curve.beam_vector * frame.beam_length[:, None],
            length,
            out=frame.beam_vector.copy(),
            where=length > 0,
        )
        unit_forces = Compression(self._clamp_height, self.compression.load_depth, node_force=1.0)
        deformed = apply_compression(curve.position, frame.beam_nodes, beam_vector, unit_forces)
        return Structure(deformed, self.structure.beam, reference=self.structure)

    def _compute_max_force(self, translation: Floats, rotation: Floats) -> float:
        """Return the largest nodal force within the step limits, from the displacement under unit forces."""
        height = self.structure.frame.height - self.structure.frame.base
        depth_limit = self.compression.load_depth / (MIN_STEPS_PER_LOAD_DEPTH * height)
        strain_limit = min(
            np.clip(depth_limit, MAX_STEP_TRANSLATION / 10, MAX_STEP_TRANSLATION),
            self.max_strain / MIN_STEPS_TO_MAX_STRAIN,
        )
        max_translation = np.linalg.norm(translation, axis=1).max()
        max_rotation = np.linalg.norm(rotation, axis=1).max()
        return self.step_scale / max(
            max_translation / (strain_limit * height), max_rotation / MAX_STEP_ROTATION
        )


def stress_strain_curve(
    structure: Structure,
    max_strain: float,
    compression: Compression = PAPER_COMPRESSION,
    step_scale: float = 1.0,
) -> Curve:
    """Compress a 2D network in load steps, and return its stress-strain curve.

    Args:
        structure: The unloaded frame.
        max_strain: The compressive strain at which to stop.
        compression: The boundary conditions. Its `node_force`, if set, gives the paper's fixed steps.
        step_scale: Multiplies the adaptive steps.
    """
    loading = Loading(structure, max_strain, compression, step_scale)
    curve = loading.create_initial_curve()
    while not loading.is_finished(curve):
        curve = loading.apply_load_step(curve)
    return curve
