"""Regression: the outputs should be the function of the inputs that a table of examples defines."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import model_validator

from solver.config.parameters import InputTable, declare_parameter
from solver.core.arrays import Floats, Integers
from solver.core.state import declare_result, declare_state
from solver.errors import StudyError
from solver.learning import solvers
from solver.learning.tasks.datasets.examples import Examples, read_examples
from solver.learning.tasks.edge_selection import select_disjoint_edges
from solver.learning.tasks.held_out import HeldOutParameters, HeldOutTask, compute_responses
from solver.learning.tasks.parameters import NodeTaskParameters
from solver.network.springs import SpringNetworkData

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState

_CALIBRATION_EXAMPLE_COUNT = 20


class RegressionParameters(HeldOutParameters, NodeTaskParameters):
    """The `task` section of regression."""

    type: Literal["regression"] = "regression"
    examples: InputTable = declare_parameter(
        ..., "A table with the columns in1, in2, ... and out1, ..., and a row for each example."
    )
    held_out: float = declare_parameter(
        0.25, "The fraction of the examples that is reserved for tests.", gt=0, lt=1
    )

    @model_validator(mode="after")
    def _reject_node_goals(self) -> Self:
        if any(spec.goal is not None for spec in self.output_node_specs):
            raise ValueError("task.output_nodes take no goal in regression: task.examples gives it")
        return self


class Regression(HeldOutTask[RegressionParameters]):
    """Fits the network's response to a user's examples, one example per cycle."""

    parameter_class = RegressionParameters

    shown_example: Integers = declare_result("cycle", "1", "row of the cycle's example, counted from 0")
    test_example: Integers = declare_result("pattern", "1", "row of the held-out example, counted from 0")
    test_goal: Floats = declare_result("pattern target", "length", "output of the held-out example")
    untrained_test_strain: Floats = declare_result(
        "pattern target", "length", "untrained output under the held-out input"
    )
    has_large_inputs: bool = declare_state()

    @classmethod
    def get_default_rule(cls, explicit: Mapping[str, Any]) -> str:
        """Return the stiffness rule, since rest lengths learn little but an offset."""
        return "stiffness"

    @classmethod
    def get_defaults(cls, explicit: Mapping[str, Any], learns_stiffness: bool) -> dict[str, Any]:
        """Return the defaults of regression."""
        return {"cycles": 400}

    @property
    def _requested_counts(self) -> tuple[int, int]:
        """The numbers of inputs and of outputs that the parameters specify, or 0."""
        task = self._parameters
        return (
            (task.requested_source_count or 0) + len(task.input_node_specs),
            (task.requested_target_count or 0) + len(task.output_node_specs),
        )

    @cached_property
    def _examples(self) -> Examples:
        return read_examples(self._parameters.examples, *self._requested_counts)

    @cached_property
    def _split(self) -> tuple[Integers, Integers]:
        """The training rows and the test rows."""
        rows = self.create_split_rng("split").permutation(len(self._examples.inputs))
        test_count = np.clip(round(self._parameters.held_out * len(rows)), 1, len(rows) - 1)
        return np.sort(rows[test_count:]), np.sort(rows[:test_count])

    @cached_property
    def _calibration_rows(self) -> Integers:
        return self.create_split_rng("calibration").permutation(self._split[0])[:_CALIBRATION_EXAMPLE_COUNT]

    @cached_property
    def _mean_output_norm(self) -> float:
        return float(np.abs(self._examples.outputs).sum(axis=1).mean())

    def validate_parameters(self) -> None:
        """Check the numbers of inputs and outputs against the columns of the table."""
        roles = (("input", "sources"), ("output", "targets"))
        for (role, edges), columns, requested in zip(
            roles, self._examples, self._requested_counts, strict=True
        ):
            if requested not in (0, columns.shape[1]):
                raise StudyError(
                    f"task.examples has {columns.shape[1]} {role}s, but task.{edges} and task.{role}_nodes "
                    f"have {requested}."
                )

    def collect_parameter_warnings(self) -> list[str]:
        """Warn of the rest-length rule, which cannot change the response to an input."""
        if self._training.model.learns_stiffness:
            return []
        return ['Rest lengths learn an offset, and hardly any function. Try model.rule = "stiffness".']

    def collect_run_warnings(self) -> list[str]:
        """Warn of inputs that exceed the mean edge length."""
        if not self.has_large_inputs:
            return []
        return [
            "task.examples has inputs that exceed the mean edge length, which can buckle the network. "
            "Scale them."
        ]

    @property
    def source_count(self) -> int:
        """The number of input columns that belong to source edges."""
        return self._examples.inputs.shape[1] - len(self._parameters.input_node_specs)

    @property
    def target_count(self) -> int:
        """The number of output columns that belong to target pairs."""
        return self._examples.outputs.shape[1] - len(self._parameters.output_node_specs)

    def _get_inputs(self, state: NetworkState, rows: Integers | int) -> Floats:
        """Return the inputs of `rows`. An input node's column multiplies its displacement or force."""
        return self._examples.inputs[rows] * np.append(np.ones(self.source_count), state.inputs.input_sizes)

    def select_targets(
        self, network: SpringNetworkData, state: NetworkState, excluded_pairs: Integers
    ) -> Integers:
        """Return the edges whose untrained strains best match the examples. Stiffnesses only scale those."""
        rows = self._calibration_rows
        strains = compute_responses(state, self._get_inputs(state, rows), all_edges=True)
        errors = [np.abs(strains - goals[:, None]).sum(axis=0) for goals in self._examples.outputs[rows].T]
        rankings = [np.argsort(edge_errors, kind="stable") for edge_errors in errors]
        return select_disjoint_edges(network, rankings, excluded_pairs)

    def initialise_drive(self, state: NetworkState) -> None:
        """Allocate the records, and present the first example."""
        training_rows, test_rows = self._split
        outputs = self._examples.outputs
        self.validate_goal_lengths(state, outputs.min(axis=0), "smaller outputs in task.examples")
        self.schedule_tests()
        self.error = np.zeros(self._training.cycles + 1)
        self.shown_example = np.zeros(len(self.error), np.int64)
        self.test_example, self.test_goal = test_rows, outputs[test_rows]
        is_length = np.append(np.ones(self.source_count, bool), ~state.inputs.is_forced)
        max_input = np.abs(self._get_inputs(state, training_rows)[:, is_length]).max(initial=0)
        self.has_large_inputs = bool(max_input > state.spacing)
        self.prepare_cycle(state, 0)

    def iter_calibration_states(self) -> Iterator[NetworkState]:
        """Yield the untrained network under each of a few training examples."""
        return self.iter_batch_states(self._untrained)

    def iter_batch_states(self, state: NetworkState) -> Iterator[NetworkState]:
        """Yield a copy of `state` under each of a few training examples."""
        state = state.copy()
        for row in self._calibration_rows.tolist():
            solvers.relax_network(state, self._get_inputs(state, row))
            state.outputs.set_goal_drive(self._examples.outputs[row], 0.0)
            yield state

    def prepare_cycle(self, state: NetworkState, cycle: int) -> None:
        """Present a random training example. Learning is off while the input changes."""
        self.shown_example[cycle] = row = int(self._streams("examples", cycle).choice(self._split[0]))
        solvers.relax_network(state, self._get_inputs(state, row))
        state.outputs.set_goal_drive(self._examples.outputs[row], self._training.drive.amplitude or 0.0)

    def record_cycle(self, state: NetworkState, cycle: int) -> None:
        """Record the error of the cycle's example, and run a test if one is scheduled."""
        self.target_strain[cycle] = state.get_output_values()
        self.error[cycle] = (
            np.abs(state.outputs.compute_residuals(state.system)).sum() / self._mean_output_norm
        )
        for test in np.flatnonzero(self.test_cycle == cycle):
            self.test_strain = compute_responses(state, self._get_inputs(state, self.test_example))
            goal_norm = np.abs(self.test_goal).sum() or len(self.test_goal) * self._mean_output_norm
            self.test_error[test] = np.abs(self.test_strain - self.test_goal).sum() / goal_norm
        if cycle == 0:
            self.untrained_test_strain = self.test_strain

    def compute_output_scale(self, outputs: Floats) -> float:
        """Return the mean 1-norm of the examples' outputs."""
        return self._mean_output_norm
