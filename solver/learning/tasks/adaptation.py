"""Adaptation: a central region should return to zero strain under each perturbation of the boundary."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

from solver.config.parameters import declare_parameter
from solver.core.arrays import Arrays, Floats, Integers
from solver.core.state import declare_result, declare_state
from solver.errors import RunError, StudyError
from solver.learning import solvers
from solver.learning.observers.final_state import FinalState
from solver.learning.tasks.edge_selection import find_boundary_edges, select_edges_at_angles
from solver.learning.tasks.parameters import Stretches, TaskParameters
from solver.learning.tasks.supervised import SupervisedTask
from solver.network.springs import SpringNetworkData

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState

_DEFAULT_EPISODES = ((0.25, 0.25, 0.25), (0.5, 0.1, 0.3), (0.1, 0.45, 0.15))
_CALIBRATION_EPISODE_COUNT = 10


class AdaptationParameters(TaskParameters):
    """The `task` section of adaptation."""

    type: Literal["adaptation"] = "adaptation"
    episodes: Annotated[tuple[Stretches, ...], Field(min_length=1, max_length=10_000)] = declare_parameter(
        _DEFAULT_EPISODES,
        "The stretches of the sources in each episode. The cycles are divided equally between episodes.",
    )

    def get_per_source_values(self) -> dict[str, Any]:
        """Add each episode, which has a value for each source."""
        episodes = {f"episodes[{index}]": episode for index, episode in enumerate(self.episodes)}
        return super().get_per_source_values() | episodes


class Adaptation(SupervisedTask[AdaptationParameters]):
    """Trains the targets towards zero strain, under a different constant input in each episode."""

    parameter_class = AdaptationParameters

    episode_end: Integers = declare_result("episode", "1", "last cycle of the episode")
    episode_first_error: Floats = declare_result(
        "episode", "length", "summed |target strain| as the episode begins"
    )
    episode_last_error: Floats = declare_result(
        "episode", "length", "summed |target strain| as the episode ends"
    )
    initial_episode: int = declare_state()  # whose input is applied before cycle 1

    @classmethod
    def get_defaults(cls, explicit: Mapping[str, Any], learns_stiffness: bool) -> dict[str, Any]:
        """Return the defaults of adaptation."""
        return {"cycles": 450} if learns_stiffness else {"cycles": 450, "model.learning_rate": 10.0}

    def inherit_state(self, upstream: Arrays, is_unchanged: bool) -> None:
        """Start under the input with which the upstream run ended, if the task is unchanged."""
        has_trained = (
            is_unchanged and int(upstream.get("training_cycles", 1)) + int(upstream["earlier_cycles"]) > 0
        )
        self.initial_episode = len(self._parameters.episodes) - 1 if has_trained else 0

    def estimate_amplitude(self) -> float:
        """Return the mean |stretch| over that of the default episodes."""
        return float(np.abs(self._parameters.episodes).mean() / np.abs(_DEFAULT_EPISODES).mean())

    def validate_parameters(self) -> None:
        """Check that each episode has at least one cycle."""
        cycles, episode_count = self._training.cycles, len(self._parameters.episodes)
        if 0 < cycles < episode_count:
            raise StudyError(
                f"cycles must be at least the {episode_count} of task.episodes, and is {cycles}."
            )

    def get_error_scale(self) -> float:
        """Return the residual per target at which the summed |strain| is 1."""
        return 1 / self.target_count

    @property
    def target_count(self) -> int:
        """The number of targets: by default, the three sides of a triangle."""
        return self._parameters.requested_target_count or 3

    def select_sources(
        self, network: SpringNetworkData, state: NetworkState, excluded_pairs: Integers
    ) -> Integers:
        """Return edges that are evenly spaced around the boundary, from a random angle."""
        fractions = self._streams("sources").random() + np.arange(self.source_count) / self.source_count
        angles = 2 * np.pi * fractions
        return select_edges_at_angles(network, find_boundary_edges(network), angles, excluded_pairs)

    def select_targets(
        self, network: SpringNetworkData, state: NetworkState, excluded_pairs: Integers
    ) -> Integers:
        """Return the sides of the unpinned triangle nearest to the centroid."""
        triangles = network.find_simplices()[:, :3]
        triangles = triangles[~state.system.is_pinned[triangles].any(axis=1)]
        if not len(triangles):
            raise RunError(
                "the network has no triangle of unpinned nodes for the targets. Give task.targets."
            )
        offsets = network.positions[triangles].mean(axis=1) - network.positions.mean(axis=0)
        corners = triangles[np.linalg.norm(offsets, axis=1).argmin()]
        return network.find_edge_indices(np.column_stack([corners, np.roll(corners, 1)]))

    def initialise_drive(self, state: NetworkState) -> None:
        """Apply the initial input, and set every goal to zero."""
        episode_count = len(self._parameters.episodes)
        solvers.apply_inputs(
            state,
            self._compute_inputs(state, self.initial_episode),
            self._training.integrator.active_subdomain,
        )
        self.set_goals(state, np.zeros(state.outputs.count))
        self.episode_end = np.arange(1, episode_count + 1) * self._training.cycles // episode_count
        self.episode_first_error, self.episode_last_error = np.full((2, episode_count), np.nan)
        self.episode_first_error[0] = self.initial_error

    def get_episode_ends(self) -> list[int]:
        """Return the last cycle of each episode."""
        return self.episode_end.tolist()

    def prepare_cycle(self, state: NetworkState, cycle: int) -> None:
        """Apply the next input if `cycle` starts an episode."""
        episode = self.episode_end.searchsorted(cycle)
        if cycle == self.episode_end[episode - 1] + 1 or (cycle == 1 and self.initial_episode):
            solvers.relax_network(state, self._compute_inputs(state, int(episode)))
            self.episode_first_error[episode] = self.compute_error(state.get_output_values())
            self.error_reference = max(self.error_reference, self.episode_first_error[episode])

    def record_cycle(self, state: NetworkState, cycle: int) -> None:
        """Record the error, also as the latest one of its episode."""
        super().record_cycle(state, cycle)
        self.episode_last_error[self.episode_end.searchsorted(cycle)] = self.error[cycle]

    def iter_convergence_errors(self) -> Iterator[tuple[float, float]]:
        """Yield the error halfway through each episode, and at its end."""
        for start, end in pairwise([0, *self.get_episode_ends()]):
            yield self.error[(start + end + 1) // 2], self.error[end]

    def iter_calibration_states(self) -> Iterator[NetworkState]:
        """Yield the untrained network under the input of each of the first episodes."""
        state = self._untrained.copy()
        state.outputs.set_goal_drive(self.goal, 0.0)
        for episode in range(min(len(self._parameters.episodes), _CALIBRATION_EPISODE_COUNT)):
            yield solvers.relax_network(state, self._compute_inputs(state, episode))

    def compute_final_results(self, equilibrium: NetworkState, final_state: FinalState) -> None:
        """Set the final error. The run has converged only if every episode has."""
        super().compute_final_results(equilibrium, final_state)
        if (self.episode_last_error > self.absolute_tolerance).any():
            self.converged = 0

    def _compute_inputs(self, state: NetworkState, episode: int) -> Floats:
        rest_lengths = state.springs.rest_length[state.inputs.source_edge]
        return np.array(self._parameters.episodes[episode]) * rest_lengths
