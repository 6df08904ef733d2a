"""An episode: a new network, a burn-in at a random load, and then one decision per second."""

from collections.abc import Callable

import numpy as np

from solver.control.parameters import ControlParameters
from solver.control.policy import (
    SIGNALS,
    Policy,
    create_controller_state,
    create_workspace,
    grow_under_policy,
)
from solver.core.arrays import Floats
from solver.core.state import declare_state
from solver.growth.dimensions import initialise_network
from solver.growth.kernels.decorators import in_place_kernel
from solver.growth.kernels.network import GrowingNetwork, NetworkState, Records
from solver.growth.model import DECISION_INTERVAL, Rates
from solver.growth.observables import grow_under_load, log_observation
from solver.growth.parameters import MAX_DURATION

BURN_IN_DECISIONS = 20
ACTIN, DENSITY, LAST_LOAD = (SIGNALS.index(name) for name in ("tirf_actin", "front_density", "last_load"))

# The signals that a controller receives besides the target, by the value of `observes`.
OBSERVED_SIGNALS = {"tirf": slice(3), "front": slice(6)}

_LOG_FIELDS = (*SIGNALS[:LAST_LOAD], "applied_load")


class OutOfBudgetError(Exception):
    """The chunk's work budget is exhausted. The interrupted step resumes in the next chunk."""


class EpisodeState(NetworkState):
    """An episode's network, with the state of its controller."""

    controller_state: Records = declare_state()


class Episode:
    """One network under control. `end_decision` counts decisions since the burn-in.

    Growing to a time that has passed does nothing. So repeating an interrupted episode's calls on its
    restored `state` resumes it.
    """

    def __init__(self, parameters: ControlParameters, rng: np.random.Generator) -> None:
        self.rates = parameters.compute_rates()
        self.state = EpisodeState()
        initialise_network(self.state, parameters, MAX_DURATION, DECISION_INTERVAL, rng)
        self.state.controller_state = create_controller_state()
        self._burn_in_load = parameters.loads[rng.integers(len(parameters.loads))]

    def run_burn_in(self) -> None:
        """Grow under one random load until the first decision."""
        self.apply_load(self._burn_in_load, 0)

    def apply_load(self, load: float, end_decision: int) -> None:
        """Grow under `load` until decision number `end_decision`."""
        end_time = _compute_decision_time(end_decision)
        self._run_kernel(lambda network: _grow_and_log(network, self.rates, load, end_time))

    def apply_policy(self, policy: Policy, end_decision: int) -> None:
        """Grow under `policy` until decision number `end_decision`."""
        end_time = _compute_decision_time(end_decision)
        if self.state.time > end_time:
            return
        arguments = (self.rates, policy, self.state.controller_state, create_workspace(), end_time, np.inf)
        self._run_kernel(
            lambda network: grow_under_policy(network, *arguments) and log_observation(network, self.rates)
        )

    def get_signals(self, decision: int) -> Floats:
        """Return all signals except the target, at decision number `decision`."""
        observation = self.state.log[BURN_IN_DECISIONS + decision]
        return np.array([observation[name] for name in _LOG_FIELDS])

    def get_history(self) -> Floats:
        """Return `get_signals` for every decision so far. A row's action is the next row's last load."""
        observations = self.state.get_log()[BURN_IN_DECISIONS:]
        return np.column_stack([observations[name] for name in _LOG_FIELDS])

    def _run_kernel(self, kernel: Callable[[GrowingNetwork], bool]) -> None:
        if not self.state.run_kernel(kernel):
            raise OutOfBudgetError


def _compute_decision_time(decision: int) -> float:
    return (BURN_IN_DECISIONS + decision) * DECISION_INTERVAL


@in_place_kernel
def _grow_and_log(network: GrowingNetwork, rates: Rates, load: float, end_time: float) -> bool:
    if network.front[0].time > end_time:
        return True
    return grow_under_load(network, rates, load, end_time) and log_observation(network, rates)
