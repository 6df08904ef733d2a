"""Greedy pruning: each cycle removes the edge whose removal lowers the residuals most."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from solver.core.arrays import Integers
from solver.core.state import declare_result
from solver.errors import RunError
from solver.learning import solvers
from solver.learning.protocols.base import Protocol
from solver.learning.tasks.elastic_goals import MIN_REDUNDANCY

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState

_CHUNK_CYCLES = 50  # rank-one updates between two factorisations
_MAX_ATTEMPTS = 10  # candidates in one cycle, since a prediction is linear and the network may not be
_MIN_RELATIVE_GAIN = 1e-6  # of the squared residuals, for which an edge is removed


class Pruning(Protocol):
    """Ranks the edges by the linear response, and removes the first whose removal really lowers the error."""

    pruned_edge: Integers = declare_result("cycle", "1", "edge that was pruned in the cycle, or -1")

    # Valid for one chunk.
    _rigidity: solvers.Rigidity | None = None
    _has_stalled = False

    def begin_chunk(self, state: NetworkState, first: int) -> range:
        """Return the cycles of the chunk that starts at cycle `first`."""
        if first == 1:
            self.pruned_edge = np.full(self._settings.cycles + 1, -1)
        return range(first, min(first + _CHUNK_CYCLES, self._settings.cycles + 1))

    def run_cycle(self, state: NetworkState, cycle: int) -> None:
        """Remove one edge, unless the task is within its tolerance or no removal lowers the residuals."""
        if self._has_stalled or self._task.is_within_tolerance(state, 1.0):
            return
        rigidity = self._rigidity = self._rigidity or solvers.Rigidity(state)
        max_error, errors = 0.0, np.zeros(len(state.learned))  # sums of squared residuals
        for response in map(self._task.create_response, self._task.iter_batch_states(state)):
            max_error += (1 - _MIN_RELATIVE_GAIN) * float(response.residuals @ response.residuals)
            errors += response.predict_removal_errors(rigidity.redundancies) ** 2
        errors[(state.system.plastic == 0) | (rigidity.redundancies <= MIN_REDUNDANCY)] = np.inf
        for _ in range(_MAX_ATTEMPTS):
            edge = int(errors.argmin())
            if errors[edge] >= max_error:
                break
            if self._try_removal(state, edge, max_error):
                rigidity.remove_edge(edge)
                self.pruned_edge[cycle] = edge
                return
            errors[edge] = np.inf
        self._has_stalled = True

    def _try_removal(self, state: NetworkState, edge: int, max_error: float) -> bool:
        """Remove `edge` if that leaves a stable network whose squared residuals sum to under `max_error`."""
        packed = state.pack_state()
        try:
            self._task.remove_edge(state, edge)
            batch = map(self._task.compute_residuals, self._task.iter_batch_states(state))
            is_accepted = sum(float(residuals @ residuals) for residuals in batch) < max_error
        except RunError:
            is_accepted = False
        if not is_accepted:
            state.system.intact[edge] = state.system.plastic[edge] = 1
            state.unpack_state(packed)
        return is_accepted
