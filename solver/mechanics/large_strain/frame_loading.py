"""A user-defined frame under its loads, at large displacements and rotations."""

import numpy as np

from solver.errors import RunError
from solver.mechanics.large_strain.energy import Energy
from solver.mechanics.large_strain.mesh import ACTIVE_DOFS, Configuration, build_mesh
from solver.mechanics.large_strain.newton import MAX_SUBDIVISIONS, Minimiser
from solver.mechanics.parameters import MechanicsParameters
from solver.mechanics.variables import AnalysisState
from solver.network.frames import Frame

ELEMENTS_PER_EXTENT = 16  # by default, along the longest side of the frame's bounding box


class FrameLoading:
    """Applies a frame's forces and moments, which keep their directions, in `load_steps` equal increments."""

    def __init__(self, frame: Frame, parameters: MechanicsParameters) -> None:
        assert parameters.load_steps is not None
        self._frame, self._step_count = frame, parameters.load_steps
        extent = max(np.ptp(frame.position, axis=0).max(), frame.beam_length.max())
        mesh = build_mesh(frame, parameters.beam, parameters.element_length or extent / ELEMENTS_PER_EXTENT)
        self._mesh, self._minimiser = mesh, Minimiser(Energy(mesh))
        dofs = mesh.dofs[: len(frame.position), ACTIVE_DOFS[frame.dimension]]
        self._load = mesh.build_selection(dofs.ravel()).T @ frame.load.ravel()

    def advance_increment(self, state: AnalysisState) -> float:
        """Solve the next increment, update `state.displacement`, and return the load's fraction."""
        if not hasattr(state, "load_factor"):
            state.load_factor = 0.0
            state.mesh_translation, state.mesh_rotation = self._mesh.create_rest_configuration()
        start = Configuration(state.mesh_translation, state.mesh_rotation)
        factor = (np.floor(state.load_factor * self._step_count + 1e-9) + 1) / self._step_count
        for _ in range(MAX_SUBDIVISIONS + 1):
            if minimum := self._minimiser.find_minimum(start, np.empty(0), factor * self._load):
                break
            factor = (factor + state.load_factor) / 2
        else:
            raise RunError(
                f"no stable equilibrium was found beyond {state.load_factor:.4g} of the load. "
                "Increase load_steps, or reduce the loads."
            )
        state.load_factor = factor
        state.mesh_translation, state.mesh_rotation = translation, rotation = minimum.state.configuration
        sine = np.linalg.norm(rotation[:, :3], axis=1, keepdims=True)
        rotation_vector = (
            2 * np.arctan2(sine, rotation[:, 3:]) * rotation[:, :3] / np.where(sine > 0, sine, 1)
        )
        motion = np.hstack([translation, rotation_vector])
        state.displacement = motion[: len(self._frame.position), ACTIVE_DOFS[self._frame.dimension]]
        return factor
