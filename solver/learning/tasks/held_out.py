"""The base class of tasks that present one example per cycle, and are tested on held-out examples."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from solver.config.parameters import declare_parameter
from solver.core.arrays import Arrays, Floats, Integers
from solver.core.random_streams import Streams
from solver.core.state import declare_result
from solver.learning import solvers
from solver.learning.observers.final_state import FinalState
from solver.learning.tasks.parameters import TaskParameters
from solver.learning.tasks.supervised import SupervisedTask

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState


class HeldOutParameters(TaskParameters):
    """The parameters of a task that is tested on held-out inputs."""

    tests: int = declare_parameter(
        4, "The number of tests on held-out inputs, evenly spaced after one at cycle 0.", ge=1, le=1000
    )


HeldOutParametersT = TypeVar("HeldOutParametersT", bound=HeldOutParameters)


class HeldOutTask(SupervisedTask[HeldOutParametersT]):
    """A task whose input changes in every cycle, and whose errors are measured on held-out inputs."""

    has_steady_input = False

    test_cycle: Integers = declare_result("test", "1", "cycle of the test")
    test_error: Floats = declare_result("test", "1", "error on the held-out inputs")
    test_strain: Floats = declare_result(
        "pattern target", "length", "trained target strain under the held-out input"
    )
    split_seed: int = declare_result("", "1", "seed of the train-test split, which a continuation keeps")

    def inherit_state(self, upstream: Arrays, is_unchanged: bool) -> None:
        """Keep the upstream run's train-test split."""
        self.split_seed = int(upstream.get("split_seed", self._streams.seed))

    def create_split_rng(self, purpose: str) -> np.random.Generator:
        """Return a random stream that is the same in a run and in all of its continuations."""
        return Streams(self.split_seed, self._streams.replica)(purpose)

    def is_within_tolerance(self, state: NetworkState, fraction: float) -> bool:
        """Return False, since the error of one example does not bound that of the others."""
        return False

    def schedule_tests(self) -> None:
        """Set `test_cycle`, and allocate `test_error`."""
        cycles = np.linspace(0, self._training.cycles, self._parameters.tests + 1)
        self.test_cycle = np.unique(cycles.round().astype(np.int64))
        self.test_error = np.zeros(len(self.test_cycle))

    def compute_final_results(self, equilibrium: NetworkState, final_state: FinalState) -> None:
        """Take the initial and final errors from the first and last tests."""
        self.initial_error, self.final_error = self.test_error[0], self.test_error[-1]
        self.converged = int(self.final_error <= self._training.tolerance)


def compute_responses(state: NetworkState, inputs: Floats, all_edges: bool = False) -> Floats:
    """Return the equilibrium outputs for each row of `inputs`, or with `all_edges` every edge's strain.

    Each relaxation starts from the current positions, and `state` is not modified.
    """
    probe, responses = state.copy(), []
    for values in inputs:
        probe.springs.position[:] = state.springs.position
        solvers.relax_network(probe, values)
        responses.append(probe.get_strains() if all_edges else probe.get_output_values())
    return np.array(responses)
