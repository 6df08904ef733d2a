"""The base class of tasks with one constant input: its application, and the response curve."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from solver.config.parameters import declare_parameter
from solver.core.arrays import Arrays, Floats
from solver.core.state import declare_result
from solver.learning import solvers
from solver.learning.observers.final_state import FinalState
from solver.learning.tasks.base import Task
from solver.learning.tasks.parameters import Strains, Stretch, Stretches, TaskParameters
from solver.learning.training_parameters import MAX_EDGES

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState


class SteadyInputParameters(TaskParameters):
    """The parameters of a task with one constant input."""

    exclusive_pairs: ClassVar[tuple[tuple[str, str], ...]] = (("source_stretch", "source_strain"),)

    target_count: int | None = declare_parameter(
        None, "The number of targets to select. By default, one for each goal value.", ge=1, le=MAX_EDGES
    )
    source_stretch: Stretch | Stretches | None = declare_parameter(
        0.3, "The input as a fraction of the source's rest length: one number, or one for each source."
    )
    source_strain: float | Strains | None = declare_parameter(
        None, "The input as L - L0, in place of `task.source_stretch`.", "length"
    )
    probes: int = declare_parameter(
        5, "The number of input levels, from zero to full, at which the response is measured.", ge=0, le=1000
    )

    def get_per_source_values(self) -> dict[str, Any]:
        """Add the input, which may have a value for each source."""
        inputs = {"source_stretch": self.source_stretch, "source_strain": self.source_strain}
        return super().get_per_source_values() | inputs

    def get_per_target_values(self) -> dict[str, Any]:
        """Add `target_count`."""
        return super().get_per_target_values() | {"target_count": self.target_count}


SteadyInputParametersT = TypeVar("SteadyInputParametersT", bound=SteadyInputParameters)


class SteadyInputTask(Task[SteadyInputParametersT]):
    """A task with one constant input. It measures the response curve before and after training."""

    source_strain: Floats = declare_result(
        "source", "length", "input strain, or an input node's displacement or force"
    )
    input_share: Floats = declare_result("input_share", "1", "fraction of the trained input")
    untrained_response: Floats = declare_result("input_share target", "length", "untrained target strain")
    trained_response: Floats = declare_result("input_share target", "length", "trained target strain")
    gain: Floats = declare_result("target", "1", "target strain due to the input, over the mean |input|")
    untrained_gain: Floats = declare_result("target", "1", "gain before training")

    def inherit_state(self, upstream: Arrays, is_unchanged: bool) -> None:
        """Keep the upstream input, if the task is unchanged."""
        if is_unchanged:
            self.source_strain = upstream["source_strain"]

    def apply_input(self, state: NetworkState) -> None:
        """Ramp the input up to its full value, and measure the response of the untrained network."""
        if not hasattr(self, "source_strain"):
            self.source_strain = self._compute_inputs(state)
        untrained = self._untrained
        unloaded_outputs = untrained.get_output_values()
        solvers.apply_inputs(untrained, self.source_strain, self._training.integrator.active_subdomain)
        self.untrained_gain = self._compute_gain(untrained.get_output_values(), unloaded_outputs)
        if self._parameters.probes:
            self.input_share = np.linspace(1, 0, self._parameters.probes)[::-1].copy()
            self.untrained_response = self._measure_response_curve(untrained.copy())
        if state is not untrained:
            solvers.apply_inputs(state, self.source_strain, self._training.integrator.active_subdomain)

    def _compute_inputs(self, state: NetworkState) -> Floats:
        task, rest_lengths = self._parameters, state.springs.rest_length[state.inputs.edges]
        if task.source_strain is None:
            strains = rest_lengths * np.array(task.source_stretch)
        else:
            strains = np.ones_like(rest_lengths) * np.array(task.source_strain)
        return np.append(strains, state.inputs.input_sizes)

    def compute_final_results(self, equilibrium: NetworkState, final_state: FinalState) -> None:
        """Measure the trained gain and response curve."""
        self.gain = self._compute_gain(equilibrium.get_output_values(), final_state.offset)
        if self._parameters.probes:
            self.trained_response = self._measure_response_curve(equilibrium)

    def _compute_gain(self, loaded_outputs: Floats, unloaded_outputs: Floats) -> Floats:
        return (loaded_outputs - unloaded_outputs) / (np.abs(self.source_strain).mean() or np.nan)

    def _measure_response_curve(self, state: NetworkState) -> Floats:
        """Return the equilibrium outputs at each `input_share`, measured from the full input downwards."""
        inputs = np.outer(self.input_share[::-1], self.source_strain)
        return np.array([solvers.relax_network(state, values).get_output_values() for values in inputs])[::-1]
