"""Time series of selected edges within one cycle."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from solver.core.arrays import Floats, Integers
from solver.core.state import declare_result
from solver.learning.observers.base import Observer
from solver.learning.state.pairs import find_pair_edges
from solver.learning.training_parameters import TrainingParameters

if TYPE_CHECKING:
    from solver.learning.solvers import Cycle, TimedEvent
    from solver.learning.state.network import NetworkState


class Trace(Observer):
    """Samples the strain, active force and learned quantity of `trace.edges` during `trace.cycle`."""

    trace_edge: Integers = declare_result("traced", "1", "edge of the trace")
    trace_time: Floats = declare_result("sample", "time", "time within the cycle")
    trace_strain: Floats = declare_result("sample traced", "length", "strain")
    trace_active_force: Floats = declare_result("sample traced", "force", "active force ξ m")
    trace_learned: Floats = declare_result("sample traced", "1", "rest length or stiffness, whichever learns")

    @classmethod
    def is_enabled(cls, parameters: TrainingParameters) -> bool:
        """Return whether any `trace.*` parameter is set."""
        return parameters.trace is not None

    def start_training(self, state: NetworkState) -> None:
        """Select the edges and the sample times, and allocate the records."""
        trace, drive = self._parameters.trace, self._parameters.drive
        assert trace is not None
        if trace.edges:
            network, first_index = state.springs.build_initial_network(), self._parameters.first_index
            self.trace_edge = find_pair_edges(network, trace.edges, first_index, "trace.edges")
        else:
            self.trace_edge = _select_default_edges(state)
        rise_times = np.linspace(0, drive.rise_time, trace.samples + 1)
        fall_times = np.linspace(drive.rise_time, drive.period, trace.samples + 1)[1:]
        self.trace_time = np.concatenate([rise_times, fall_times])
        shape = (3, len(self.trace_time), len(self.trace_edge))
        self.trace_strain, self.trace_active_force, self.trace_learned = np.zeros(shape)

    def get_required_cycles(self) -> list[int]:
        """Return the traced cycle."""
        return [self._parameters.trace.cycle] if self._parameters.trace else []

    def get_events(self, state: NetworkState, cycle: int) -> list[TimedEvent]:
        """Return one event for each sample time of the traced cycle."""
        if cycle not in self.get_required_cycles():
            return []
        times = self.trace_time.tolist()
        return [(time, partial(self._record_sample, index)) for index, time in enumerate(times)]

    def _record_sample(self, index: int, cycle: Cycle, time: float) -> None:
        cycle.advance_to(time)
        state, edges = cycle.state, self.trace_edge
        learned = state.system.stiffness if state.model.learns_stiffness else state.system.rest_length
        self.trace_strain[index] = state.get_strains(edges)
        self.trace_active_force[index] = state.model.contractility * state.motors[edges]
        self.trace_learned[index] = learned[edges]


def _select_default_edges(state: NetworkState) -> Integers:
    """Return the first target, if it is an edge, and two edges adjacent to it."""
    edge_nodes, target = state.springs.edge_nodes, state.outputs.target_edge[:1]
    target_nodes = state.outputs.get_node_pairs(edge_nodes)[0]
    adjacent = np.flatnonzero(np.isin(edge_nodes, target_nodes).sum(axis=1) == 1)
    return np.concatenate([target[target >= 0], adjacent[:2]])
