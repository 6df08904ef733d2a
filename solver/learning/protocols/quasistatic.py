"""The protocols without motors: each cycle analyses the equilibrium state, and updates the edges once."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from solver.core.arrays import Floats
from solver.core.state import declare_state
from solver.errors import RunError
from solver.learning.protocols.base import Protocol
from solver.learning.protocols.trial import (
    Trial,
    compute_aging_update,
    compute_coupled_update,
    compute_gradient_update,
)

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState

_BUILT_IN_UPDATES = {
    "coupled": compute_coupled_update,
    "gradient": compute_gradient_update,
    "aging": compute_aging_update,
}
_DEFAULT_STEP_SIZE = 0.5
_DEFAULT_AGING_STEP_SIZE = 0.05
_STEP_GROWTH = 1.2  # factor on the step scale after a cycle that reduced the residual
_FINAL_STEP_SCALE = 0.1  # at the end of training on examples
_MIN_STEP_SCALE = 1e-9  # below it, the descent has stalled
_STOP_FRACTION = 0.1  # of `tolerance`, so that the final relaxation cannot take the error back over it
_CHUNK_EDGE_UPDATES = 300_000
_MAX_CHUNK_CYCLES = 200


class QuasiStatic(Protocol):
    """Coupled learning, gradient descent, aging or a user's protocol, with an adaptive step size."""

    step_scale: float = declare_state()  # factor on `step_size`
    last_residual_norm: float = declare_state()
    last_change: Floats = declare_state()

    _compute_update: Callable[[Trial], Floats]

    def begin_chunk(self, state: NetworkState, first: int) -> range:
        """Load the update function, and return the cycles of the chunk that starts at cycle `first`."""
        protocol = self._settings.protocol
        if isinstance(protocol, str):
            self._compute_update = _BUILT_IN_UPDATES[protocol]
        else:
            from solver.learning.model.function_loader import load_protocol

            self._compute_update = partial(_call_user_protocol, load_protocol(protocol))
        if first == 1:
            self.step_scale, self.last_residual_norm = 1.0, np.inf
            self.last_change = np.zeros(len(state.learned))
        cycle_count = min(max(_CHUNK_EDGE_UPDATES // len(state.learned), 1), _MAX_CHUNK_CYCLES)
        return range(first, min(first + cycle_count, self._settings.cycles + 1))

    def run_cycle(self, state: NetworkState, cycle: int) -> None:
        """Apply one update to the edges, and restore equilibrium."""
        parameters = self._settings
        residual_norm = float(np.linalg.norm(self._task.compute_residuals(state)))
        step_size = parameters.step_size or _DEFAULT_AGING_STEP_SIZE
        if parameters.protocol != "aging":
            self._adapt_step_scale(residual_norm, cycle)
            step_size = self.step_scale * (parameters.step_size or _DEFAULT_STEP_SIZE)
        has_converged = residual_norm == 0 or self._task.is_within_tolerance(state, _STOP_FRACTION)
        if (has_converged or self.step_scale < _MIN_STEP_SCALE) and isinstance(parameters.protocol, str):
            return

        create_rng = partial(self._streams, "protocol", cycle)
        response = self._task.create_response(state)
        trial = Trial(state, response, parameters.nudge, step_size, self.last_change, create_rng)
        previous = state.learned.copy()
        change = self._compute_update(trial)
        state.change[:] = np.where(state.system.plastic > 0, change, 0.0)
        state.commit_increments()
        self.last_change = state.learned - previous
        state.update_rates()
        state.check_collapse()
        trial.response.restore_equilibrium()
        state.check_collapse()

    def _adapt_step_scale(self, residual_norm: float, cycle: int) -> None:
        """Under a constant input, halve the step if the residual grew. Over examples, decay it linearly."""
        if not self._task.has_steady_input:
            self.step_scale = 1 - (1 - _FINAL_STEP_SCALE) * (cycle - 1) / self._settings.cycles
        elif cycle - 1 in self._task.get_episode_ends():
            self.step_scale = 1.0
        else:
            factor = _STEP_GROWTH if residual_norm < self.last_residual_norm else 0.5
            self.step_scale = min(self.step_scale * factor, 1.0)
        self.last_residual_norm = residual_norm


def _call_user_protocol(function: Callable[[Trial], Floats], trial: Trial) -> Floats:
    """Return `function(trial)`, or raise `RunError` unless that is one finite change for each edge."""
    name, shape = function.__name__, trial.strains.shape
    returned = function(trial)
    try:
        change = np.asarray(returned, dtype=float)
    except (TypeError, ValueError) as error:
        raise RunError(f"the protocol {name} should return numbers: {error}.") from error
    if change.shape != shape:
        raise RunError(
            f"the protocol {name} should return {shape[0]} changes, one per edge, not shape {change.shape}."
        )
    invalid_edges = np.flatnonzero(~np.isfinite(change) & trial.trainable)
    if len(invalid_edges):
        edge = invalid_edges[0]
        raise RunError(f"the protocol {name} returned {change[edge]} for edge {edge}.")
    return change
