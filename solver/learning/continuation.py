"""The state that a run inherits from the upstream run that it continues."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from solver.core.arrays import Arrays, Floats, Integers
from solver.core.random_streams import Streams
from solver.core.state import Stateful, declare_result
from solver.errors import RunError
from solver.learning import solvers
from solver.learning.inheritance import export_values
from solver.learning.parameters import LearnParameters
from solver.learning.state.inputs import Inputs
from solver.learning.state.outputs import Outputs
from solver.network.springs import compute_edge_lengths

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState

_NODE_VARIABLES = ("input_node", "output_node", "fixed_node", "springless_pair")
# The result variables that are read from the upstream run
INHERITED_VARIABLES = (
    *("position", "edge_nodes", "rest_length", "stiffness", "intact", "trainable", "reference_position"),
    *("initial_position", "initial_rest_length", "initial_stiffness"),
    *("original_position", "original_rest_length", "original_stiffness"),
    *("source_edge", "target_edge", *_NODE_VARIABLES),
    *("source_strain", "goal", "earlier_cycles", "training_cycles", "split_seed"),
    *("source_task", "target_task", "box", "edge_image"),
)
_VARIABLES_BY_ROLE = {"source": ("source_edge", "source_strain"), "target": ("target_edge", "goal")}
_MEASUREMENT_PARAMETERS = ("task.tests", "task.probes")


class UpstreamRun(NamedTuple):
    """The parameters and results of a finished run that another run continues."""

    parameters: LearnParameters
    results: Arrays

    @property
    def total_cycles(self) -> int:
        """The cycles of this run and of all runs that it continued."""
        cycles = int(self.results.get("training_cycles", self.parameters.cycles))
        return cycles + int(self.results.get("earlier_cycles", 0))

    @property
    def reference_position(self) -> Floats | None:
        """The origin of node displacements. A continuation keeps it, so that learned offsets still count."""
        position = self.results.get("reference_position")
        return None if position is None or np.isnan(position).any() else position

    def get_node_pairs(self, name: str) -> Integers:
        """Return the node pairs of the edges in the variable `name`, "source_edge" or "target_edge"."""
        edges = self.results[name]
        return self.results["edge_nodes"][edges[edges >= 0]]

    def select_task(self, parameters: LearnParameters) -> UpstreamRun:
        """Return this run's part for the task of `parameters`, or else for the first of its `tasks`."""
        if self.parameters.tasks is None:
            return self
        runs = []
        for index, task_parameters in enumerate(self.parameters.split_tasks()):
            results = {name: values for name, values in self.results.items() if name not in _NODE_VARIABLES}
            for role, names in _VARIABLES_BY_ROLE.items():
                is_selected = self.results.get(f"{role}_task", np.zeros(0)) == index
                results |= {name: results[name][is_selected] for name in names if name in results}
            runs.append(UpstreamRun(task_parameters, results))
        return next((run for run in runs if run.has_same_task(parameters)), runs[0])

    def has_same_task(self, parameters: LearnParameters) -> bool:
        """Return whether `parameters` specify the same inputs, outputs and goals as this run's."""
        upstream_task, task = (
            {
                name: value
                for name, value in export_values(stage, Path()).items()
                if name.startswith("task.") and name not in _MEASUREMENT_PARAMETERS
            }
            for stage in (self.parameters, parameters)
        )
        return upstream_task == task

    def validate_stored_task(self) -> None:
        """Raise `RunError` if the run had nodes that its parameters omit, as a continuation of 0.3.0 can."""
        task = self.parameters.task
        specified = {
            "input_node": task.input_node_specs,
            "output_node": task.output_node_specs,
            "fixed_node": task.fixed_nodes,
            "springless_pair": task.targets,
        }
        if missing := [name for name in specified if len(self.results.get(name, ())) and not specified[name]]:
            raise RunError(
                f"from: the upstream run has {missing[0]} in its results but not in its parameters, because "
                "an older release continued it. Give the nodes of the task explicitly."
            )


class OriginalNetwork(Stateful):
    """The network before the first run of a chain of continuations. In a first run, no attribute is set."""

    original_position: Floats = declare_result(
        "node component", "length", "position before the first of the runs that this one continues"
    )
    original_rest_length: Floats = declare_result("edge", "length", "rest length before the first run")
    original_stiffness: Floats = declare_result("edge", "1/time", "stiffness before the first run")

    @property
    def is_set(self) -> bool:
        """Whether the run is a continuation."""
        return hasattr(self, "original_position")

    def inherit_state(self, upstream: Arrays, include_severed_edges: bool) -> None:
        """Take the original network from the results of the `upstream` run."""
        prefix = "original" if "original_position" in upstream else "initial"
        is_included = (upstream["intact"] > 0) | include_severed_edges
        self.original_position = upstream[f"{prefix}_position"]
        self.original_rest_length = upstream[f"{prefix}_rest_length"][is_included]
        self.original_stiffness = upstream[f"{prefix}_stiffness"][is_included]

    def build_untrained_state(self, state: NetworkState) -> NetworkState:
        """Return the original network at zero input, with the inputs and outputs of `state`.

        In a first run, that is `state` itself.
        """
        if not self.is_set:
            return state
        create_state, springs = type(state), copy(state.springs)
        springs.position[:] = self.original_position - springs.origin
        springs.rest_length[:], springs.stiffness[:] = self.original_rest_length, self.original_stiffness
        springs.initial_rest_length, springs.initial_stiffness = (
            self.original_rest_length,
            self.original_stiffness,
        )
        springs.intact[:] = 1
        released = create_state(state.model, springs, Inputs(fixed_nodes=state.inputs.fixed_node), Outputs())
        reference = solvers.relax_network(released).springs.position

        inputs, outputs = copy(state.inputs), copy(state.outputs)
        inputs.input_reference_position = reference[inputs.input_node]
        outputs.references = np.append(
            compute_edge_lengths(reference, outputs.springless_pair),
            (outputs.output_direction * reference[outputs.output_node]).sum(axis=1),
        )
        return create_state(state.model, springs, inputs, outputs, state.node_solver)


@dataclass(frozen=True)
class ContinuedStreams(Streams):
    """Random streams whose cycle index continues from the last cycle of the upstream run."""

    cycle_offset: int = 0

    def __call__(self, purpose: str, *index: int) -> np.random.Generator:
        return super().__call__(purpose, *(cycle + self.cycle_offset for cycle in index))
