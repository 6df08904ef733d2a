"""Turnover: edges are severed and reconnected at exponentially distributed times.

Each change restarts the integrator. To keep the cost linear in the network's size, a cycle is divided into
windows, and the attempts of one window are all executed, in order, at the time of a random one among them.

Attempts of both kinds are sampled for every edge regardless of its state, and inapplicable ones are ignored.
Runs with the same seed therefore have the same attempts with either stepper. A severed edge stays in the
arrays with zero tension and no learning, so the sparsity pattern is constant.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from solver.core.arrays import Floats, Integers
from solver.core.state import declare_result, declare_state
from solver.learning.observers.base import Observer
from solver.learning.training_parameters import TrainingParameters, TurnoverParameters

if TYPE_CHECKING:
    from solver.learning.solvers import Cycle, TimedEvent
    from solver.learning.state.network import NetworkState


class Turnover(Observer):
    """Severs and reconnects edges within each learning cycle, and records the counts."""

    severed: Floats = declare_result("cycle", "1", "cumulative number of severing events")
    reconnected: Floats = declare_result("cycle", "1", "cumulative number of reconnections")
    degree: Floats = declare_result("cycle", "1", "mean number of neighbours of a node")
    survival: Floats = declare_result("cycle", "1", "fraction of edges never severed")
    cuts: Integers = declare_result("edge", "1", "number of times that the edge was severed")
    reconnection_count: int = declare_state()
    candidates: Integers = declare_state()  # the edges that may be severed

    @classmethod
    def is_enabled(cls, parameters: TrainingParameters) -> bool:
        """Return whether any `turnover.*` parameter is set."""
        return parameters.turnover is not None

    @property
    def _turnover(self) -> TurnoverParameters:
        assert self._parameters.turnover is not None
        return self._parameters.turnover

    def start_training(self, state: NetworkState) -> None:
        """Allocate the records. Every edge except the sources and targets is a candidate."""
        series = np.zeros((4, self._parameters.cycles + 1))
        self.severed, self.reconnected, self.degree, self.survival = series
        self.cuts = np.zeros(len(state.springs.intact), np.int64)
        self.reconnection_count = 0
        protected = [*state.inputs.source_edge, *state.outputs.target_edge]
        self.candidates = np.setdiff1d(np.arange(len(self.cuts)), protected)

    def get_events(self, state: NetworkState, cycle: int) -> Iterator[TimedEvent]:
        """Sample the cycle's attempts as a Poisson process, and yield one event for each non-empty window."""
        turnover, rng = self._turnover, self._streams("turnover", cycle)
        candidate_count = len(self.candidates)
        rates = np.array([1 / turnover.sever_time, 1 / turnover.reconnect_time])
        phases, edge_samples, kind_samples = rng.random((3, rng.poisson(candidate_count * rates.sum())))
        edges = self.candidates[(edge_samples * candidate_count).astype(int)]
        is_severing = kind_samples < rates[0] / rates.sum()
        order = np.argsort(phases)
        window_starts = np.arange(1, turnover.window_count) / turnover.window_count
        for attempts in np.split(order, phases[order].searchsorted(window_starts)):
            if len(attempts):  # indices are independent of phases, so the lowest index is a random attempt
                time = phases[attempts.min()] * self._parameters.drive.period
                yield (
                    time,
                    partial(self._run_attempts, edges[attempts].tolist(), is_severing[attempts].tolist()),
                )

    def record_cycle(self, state: NetworkState, cycle: int) -> None:
        """Record the cumulative counts, the mean degree and the surviving fraction."""
        self.severed[cycle], self.reconnected[cycle] = self.cuts.sum(), self.reconnection_count
        self.degree[cycle] = 2 * state.springs.intact.sum() / len(state.springs.position)
        self.survival[cycle] = 1 - np.count_nonzero(self.cuts) / max(len(self.candidates), 1)

    def _run_attempts(self, edges: list[int], is_severing: list[bool], cycle: Cycle, time: float) -> None:
        state, has_changed = cycle.state, False
        for edge, should_sever in zip(edges, is_severing, strict=True):
            if should_sever != bool(state.system.intact[edge]):
                continue
            cycle.advance_to(time)
            if not should_sever:
                self._reconnect_edge(state, edge)
                has_changed = True
            elif self._can_sever(state, edge):
                self._sever_edge(state, edge)
                has_changed = True
        if has_changed:
            cycle.notify_edges_changed()

    def _can_sever(self, state: NetworkState, edge: int) -> bool:
        strain = state.system.length[edge] - state.system.rest_length[edge]
        gated_strain = abs(strain) if self._turnover.gate == "absolute" else strain
        return bool(gated_strain < self._turnover.critical_strain)

    def _sever_edge(self, state: NetworkState, edge: int) -> None:
        state.system.intact[edge] = state.system.plastic[edge] = 0
        state.motors[edge] = state.protein[edge] = 0
        self.cuts[edge] += 1

    def _reconnect_edge(self, state: NetworkState, edge: int) -> None:
        """Restore the edge with zero strain, and with m = n = 0."""
        system = state.system
        system.start_rest_length[edge] += system.length[edge] - system.rest_length[edge]
        system.rest_length[edge] = system.length[edge]
        system.intact[edge] = 1
        system.plastic[edge] = state.springs.trainable[edge]
        state.motors[edge] = state.protein[edge] = 0
        self.reconnection_count += 1
