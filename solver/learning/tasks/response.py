"""The response task: a constant input should produce the goal strains at the targets."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator

from solver.config.parameters import declare_parameter
from solver.core.arrays import Arrays, Floats, Integers
from solver.learning.observers.final_state import FinalState
from solver.learning.tasks.base import REFERENCE_GOAL
from solver.learning.tasks.edge_selection import sample_distant_edges
from solver.learning.tasks.parameters import NodeTaskParameters, Strains
from solver.learning.tasks.steady_input import SteadyInputParameters, SteadyInputTask
from solver.learning.tasks.supervised import SupervisedTask
from solver.network.springs import SpringNetworkData

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState

_MIN_GAIN = 1e-8  # a smaller response to the input is rounding error
_MAX_FEASIBLE_GAIN = 0.1  # |goal| / |input|. The untrained ratio is about 0.02 on 100 nodes.


class ResponseParameters(SteadyInputParameters, NodeTaskParameters):
    """The `task` section of the response task."""

    exclusive_pairs: ClassVar = (*SteadyInputParameters.exclusive_pairs, ("target_strain", "target_gain"))

    type: Literal["response"] = "response"
    target_strain: float | Strains | None = declare_parameter(
        -0.25, "The goal for L - L0: one number, or one for each target.", "length"
    )
    target_gain: float | None = declare_parameter(
        None, "The goal as a multiple of the untrained response, in place of `task.target_strain`."
    )

    @model_validator(mode="after")
    def _validate_node_goals(self) -> Self:
        if isinstance(self.target_strain, tuple) and any(
            spec.goal is None for spec in self.output_node_specs
        ):
            raise ValueError("a list in task.target_strain is for task.targets: give each output node a goal")
        return self

    def get_per_target_values(self) -> dict[str, Any]:
        """Add `target_strain`, which may have a value for each target."""
        return super().get_per_target_values() | {"target_strain": self.target_strain}


class Response(SupervisedTask[ResponseParameters], SteadyInputTask[ResponseParameters]):
    """Trains the outputs towards constant goals, under a constant input."""

    parameter_class = ResponseParameters
    can_switch = True

    @classmethod
    def get_defaults(cls, explicit: Mapping[str, Any], learns_stiffness: bool) -> dict[str, Any]:
        """Return the defaults of the response task. The stiffness rule's goal is a gain."""
        if not learns_stiffness:
            return {}
        # In 3D the response decays faster with distance.
        source_strain = 2.0 if explicit.get("network.dimension") == 3 else 1.0
        return {"task.target_gain": 2.0, "task.source_strain": source_strain}

    def inherit_state(self, upstream: Arrays, is_unchanged: bool) -> None:
        """Keep the upstream input and goals, if the task is unchanged."""
        super().inherit_state(upstream, is_unchanged)
        if is_unchanged:
            self.goal = upstream["goal"]

    def collect_run_warnings(self) -> list[str]:
        """Warn of a goal that is a multiple of no response, or that is too large for the stiffness rule."""
        if self._has_undefined_goal:
            return [
                "A target cannot respond to the input: its untrained gain is 0, and so is any multiple of it "
                "in task.target_gain. Use another source or target, or a higher network.coordination."
            ]
        is_large = np.abs(self.goal).max() > _MAX_FEASIBLE_GAIN * np.abs(self.source_strain).mean()
        has_failed = self._training.cycles > 0 and self.final_error > self.initial_error / 2
        if (
            self._training.model.learns_stiffness
            and is_large
            and has_failed
            and self._parameters.target_gain is None
        ):
            return [
                "Stiffnesses can only scale the untrained response, which is small for this goal. "
                "Try task.target_gain, or wider bounds on the stiffness."
            ]
        return []

    @property
    def _has_undefined_goal(self) -> bool:
        return self._parameters.target_gain is not None and np.abs(self.untrained_gain).max() < _MIN_GAIN

    def estimate_amplitude(self) -> float | None:
        """Return the input strain for the stiffness rule, and otherwise the goal over its default."""
        task = self._parameters
        if self._training.model.learns_stiffness:
            return None if task.source_strain is None else float(np.abs(task.source_strain).mean())
        if task.target_strain is None or task.output_node_specs:
            return None
        return float(np.abs(task.target_strain).mean()) / REFERENCE_GOAL

    def get_error_scale(self) -> float | None:
        """Return the mean |goal|, if `target_strain` sets all goals."""
        if self._parameters.target_strain is None or self._parameters.output_node_specs:
            return None
        return float(np.abs(self._parameters.target_strain).mean()) or 1 / self.target_count

    def select_targets(
        self, network: SpringNetworkData, state: NetworkState, excluded_pairs: Integers
    ) -> Integers:
        """Return distant boundary edges that are long. A short edge buckles when it is compressed."""
        rng = self._streams("targets")
        return sample_distant_edges(network, state, excluded_pairs, self.target_count, rng, prefer_long=True)

    def initialise_drive(self, state: NetworkState) -> None:
        """Apply the input, and set the goals."""
        self.apply_input(state)
        self.set_goals(state, self.goal if hasattr(self, "goal") else self._compute_goals())

    def _compute_goals(self) -> Floats:
        task, goals = self._parameters, self._untrained.get_output_values()
        if task.target_gain is not None:
            goals *= task.target_gain
        elif isinstance(task.target_strain, tuple):
            goals[: self.target_count] = task.target_strain
        else:
            goals[:] = task.target_strain
        for index, spec in enumerate(task.output_node_specs, self.target_count):
            if spec.goal is not None:
                goals[index] = spec.goal
        return goals

    def compute_final_results(self, equilibrium: NetworkState, final_state: FinalState) -> None:
        """Set the final error and gain. A run with an undefined goal has not converged."""
        super().compute_final_results(equilibrium, final_state)
        if self._has_undefined_goal:
            self.converged = 0
