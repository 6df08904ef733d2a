"""Snapshots of the whole network at evenly spaced cycles."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from solver.core.arrays import Floats, Integers
from solver.core.state import declare_result
from solver.learning.observers.base import Observer
from solver.learning.training_parameters import TrainingParameters

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState


class Snapshots(Observer):
    """Records positions, rest lengths, stiffnesses and severed edges at `snapshots` cycles."""

    snapshot_cycle: Integers = declare_result("snapshot", "1", "cycle of the snapshot")
    snapshot_position: Floats = declare_result(
        "node snapshot component", "length", "position under the input"
    )
    snapshot_rest_length: Floats = declare_result("edge snapshot", "length", "rest length")
    snapshot_stiffness: Floats = declare_result("edge snapshot", "1/time", "stiffness")
    snapshot_intact: Floats = declare_result("edge snapshot", "1", "1, or 0 while the edge is severed")

    @classmethod
    def is_enabled(cls, parameters: TrainingParameters) -> bool:
        """Return whether any snapshot is requested."""
        return parameters.snapshots > 0

    def start_training(self, state: NetworkState) -> None:
        """Choose the snapshot cycles, which always include the last, and allocate the records."""
        cycles = np.linspace(self._parameters.cycles, 0, self._parameters.snapshots)
        self.snapshot_cycle = np.unique(cycles.round().astype(np.int64))
        snapshot_count = len(self.snapshot_cycle)
        node_count, dimension = state.springs.position.shape
        self.snapshot_position = np.zeros((node_count, snapshot_count, dimension))
        edge_records = np.zeros((3, len(state.springs.intact), snapshot_count))
        self.snapshot_rest_length, self.snapshot_stiffness, self.snapshot_intact = edge_records

    def get_required_cycles(self) -> list[int]:
        """Return the snapshot cycles."""
        return self.snapshot_cycle.tolist()

    def record_cycle(self, state: NetworkState, cycle: int) -> None:
        """Copy the network into the records if `cycle` is a snapshot cycle."""
        springs = state.springs
        for index in np.flatnonzero(self.snapshot_cycle == cycle):
            self.snapshot_position[:, index] = springs.origin + springs.position
            self.snapshot_rest_length[:, index] = springs.rest_length
            self.snapshot_stiffness[:, index] = springs.stiffness
            self.snapshot_intact[:, index] = springs.intact
