"""The motors' protocol for the elasticity task, in which the sawtooth drives the strain of the box.

The strain is e_free + saw(t) c (e_clamped - e_free), with c = lambda / (lambda + k) for the drive's amplitude
lambda and the mean initial stiffness k. Friction acts on the nodes' motion relative to the affine flow.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from solver.learning import solvers
from solver.learning.protocols.sawtooth import Sawtooth
from solver.learning.state.moduli import convert_to_strain_matrix

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState
    from solver.learning.tasks.elasticity import Elasticity

_CHUNK_EDGE_CYCLES = 10_000


class BoxSawtooth(Sawtooth):
    """Runs one sawtooth for each load case of the task in a cycle, and then unloads the box."""

    _task: Elasticity

    def begin_chunk(self, state: NetworkState, first: int) -> range:
        """Return the cycles from `first` on that fit in one chunk. Each sawtooth builds its own stepper."""
        case_count = len(self._task.create_response(state).list_load_cases()[0])
        cycle_count = max(_CHUNK_EDGE_CYCLES // (case_count * len(state.learned)), 1)
        return range(first, min(first + cycle_count, self._settings.cycles + 1))

    def run_cycle(self, state: NetworkState, cycle: int) -> None:
        """Integrate the sawtooth about each free state, which the network at the cycle's start determines."""
        response, springs, dimension = self._task.create_response(state), state.springs, state.dimension
        box, position = springs.box, springs.position.copy()
        amplitude = self._settings.drive.amplitude or 0.0
        clamp_fraction = amplitude / (amplitude + state.typical_stiffness)
        for free_strain, change in zip(*response.list_load_cases(), strict=True):
            drive_strain = convert_to_strain_matrix(clamp_fraction * change, dimension)
            state.system.drive_offset[:] = state.get_edge_vectors() @ drive_strain
            state.set_box(box @ (np.eye(dimension) + convert_to_strain_matrix(free_strain, dimension)))
            state.system.start_position[:] += free_strain @ response.elasticity.displacements
            self.rebuild_stepper(solvers.relax_network(state), cycle)
            super().run_cycle(state, cycle)

            state.system.drive_offset.fill(0)
            state.set_box(box)
            springs.position[:] = position
            solvers.relax_network(state)

    def _estimate_output_scale(self, state: NetworkState) -> float:
        return super()._estimate_output_scale(state) * state.spacing
