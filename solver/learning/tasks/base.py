"""The interface of a task: its parameters and defaults, inputs and outputs, validation and score."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeAlias, TypeVar

import numpy as np

from solver.core.arrays import Arrays, Floats, Integers
from solver.core.random_streams import Streams
from solver.core.state import Stateful, declare_result
from solver.learning import solvers
from solver.learning.observers.final_state import FinalState
from solver.learning.tasks.edge_selection import sample_distant_edges
from solver.learning.tasks.parameters import TaskParameters
from solver.learning.training_parameters import TrainingParameters
from solver.network.springs import SpringNetworkData

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState
    from solver.learning.tasks.elastic_goals import ElasticGoalResponse

    # What a protocol without motors reads from the network
    TaskResponse: TypeAlias = solvers.LinearResponse | ElasticGoalResponse

HIGH_ERROR_FLOOR = 0.05
REFERENCE_GOAL = 0.25  # the |goal| (length) at which the rest-length rule's nominal threshold applies
_ERROR_FLOOR_FACTOR = 6.0  # measured: 4 to 8, depending on the network

ParametersT = TypeVar("ParametersT", bound=TaskParameters)


class Task(Stateful, ABC, Generic[ParametersT]):
    """What a network is trained to do.

    A task's module must import without Numba, so it calls the solvers through the lazy package `solvers`.

    Args:
        parameters: The `task` section.
        training: The other parameters of the stage.
        streams: The run's random streams.
    """

    parameter_class: ClassVar[type[TaskParameters]]
    has_steady_input: ClassVar = True  # the input is constant within an episode, so cycles can be skipped
    has_goals: ClassVar = False
    strains_box: ClassVar = False  # its input and outputs are those of a periodic box, not edges or nodes
    can_switch: ClassVar = False  # it may be one of `tasks`, since it has one constant input and goal

    target_strain: Floats = declare_result("cycle target", "length", "target strain")
    converged: int = declare_result("", "1", "1 if the run ended within `tolerance`, otherwise 0")

    _untrained: NetworkState  # set by `start_training`

    def __init__(self, parameters: ParametersT, training: TrainingParameters, streams: Streams) -> None:
        self._parameters, self._training, self._streams = parameters, training, streams

    @classmethod
    def get_default_rule(cls, explicit: Mapping[str, Any]) -> str:
        """Return the default of `model.rule`, given the `explicit` parameters by dotted name."""
        return "rest_length"

    @classmethod
    def get_defaults(cls, explicit: Mapping[str, Any], learns_stiffness: bool) -> dict[str, Any]:
        """Return the task's defaults for any stage parameters, by dotted name, given the `explicit` ones."""
        return {}

    def inherit_state(self, upstream: Arrays, is_unchanged: bool) -> None:
        """Initialise the task from the results of an upstream run of this type of task, which may be empty.

        `is_unchanged` is true if that run also had the same task parameters.
        """

    def validate_parameters(self) -> None:
        """Read the task's input files, and raise `StudyError` if the run cannot start."""

    def collect_parameter_warnings(self) -> list[str]:
        """Return the warnings that follow from the parameters alone."""
        return []

    def collect_run_warnings(self) -> list[str]:
        """Return the warnings that follow from the finished run."""
        return []

    def estimate_amplitude(self) -> float | None:
        """Return the size of the task relative to its default, if the parameters determine it.

        It is that of the goal for the rest-length rule, and that of the input for the stiffness rule.
        """
        return None

    def get_error_scale(self) -> float | None:
        """Return the residual per target at which the error is 1, if the parameters determine it."""
        return None

    def estimate_error_floor(self) -> float | None:
        """Estimate the error at which the rest-length rule stops, since no edge reaches the threshold.

        It is |e - e*| = C k g_c k_u tau_f / (xi beta lambda), divided by the error scale.
        """
        training, model, drive = self._training, self._training.model, self._training.drive
        error_scale = self.get_error_scale()
        if model.rule != "rest_length" or not training.has_motors:
            return None
        if not (error_scale and drive.amplitude and model.motor_response):
            return None
        final_threshold = training.compute_threshold(training.cycles)
        numerator = _ERROR_FLOOR_FACTOR * model.stiffness * final_threshold * drive.rise_time
        return numerator / (model.motor_response * drive.amplitude * error_scale)

    @property
    def effective_accuracy(self) -> float:
        """`integrator.accuracy`, tightened where the result is sensitive to errors at the threshold."""
        model, drive = self._training.model, self._training.drive
        accuracy = self._training.integrator.accuracy
        asymmetry = drive.fall_time / drive.rise_time
        if 0.5 < asymmetry < 2:  # rise and fall nearly cancel
            return 0.1 * accuracy
        if asymmetry < 10:  # the fall undoes most of the rise
            accuracy *= 0.5
        has_high_gain = model.gain > 1 and not model.learns_stiffness  # many edges slide along the threshold
        stays_near_threshold = (self.estimate_error_floor() or 0) > HIGH_ERROR_FLOOR
        return accuracy * (0.4 if has_high_gain or stays_near_threshold else 1)

    @property
    def source_count(self) -> int:
        """The number of source edges. Input nodes are not counted."""
        return self._parameters.requested_source_count or int(not self._parameters.input_node_specs)

    @property
    def target_count(self) -> int:
        """The number of target pairs. Output nodes are not counted."""
        return self._parameters.requested_target_count or int(not self._parameters.output_node_specs)

    def select_sources(
        self, network: SpringNetworkData, state: NetworkState, excluded_pairs: Integers
    ) -> Integers:
        """Return source edges that avoid `excluded_pairs`, in which a single node is paired with itself."""
        return sample_distant_edges(
            network, state, excluded_pairs, self.source_count, self._streams("sources")
        )

    def select_targets(
        self, network: SpringNetworkData, state: NetworkState, excluded_pairs: Integers
    ) -> Integers:
        """Return target edges that avoid `excluded_pairs`. `state` has its sources at zero input."""
        return sample_distant_edges(
            network, state, excluded_pairs, self.target_count, self._streams("targets")
        )

    def start_training(self, state: NetworkState, untrained: NetworkState) -> None:
        """Allocate the records, apply the first input and set the drive.

        `untrained` is the network before any training, to which gains and calibrations refer. It is `state`
        itself, unless the run is a continuation.
        """
        self._untrained = untrained
        self.target_strain = np.zeros((self._training.cycles + 1, state.outputs.count))
        self.initialise_drive(state)

    @abstractmethod
    def initialise_drive(self, state: NetworkState) -> None:
        """Apply the first input and set the drive."""

    def prepare_cycle(self, state: NetworkState, cycle: int) -> None:
        """Change the input or the drive before a learning cycle. Those count from 1."""

    def create_response(self, state: NetworkState) -> TaskResponse:
        """Return the linear response of `state`, which is at equilibrium."""
        return solvers.LinearResponse(state)

    def compute_residuals(self, state: NetworkState) -> Floats:
        """Return each output's value minus its goal, or 0 if it has no goal in this cycle."""
        return state.outputs.compute_residuals(state.system)

    def iter_batch_states(self, state: NetworkState) -> Iterator[NetworkState]:
        """Yield the network under each input on which pruning judges it, with its goals set.

        A task with examples yields a copy of `state`, for the same sample of training examples in every call.
        """
        yield state

    def remove_edge(self, state: NetworkState, edge: int) -> None:
        """Remove `edge` from `state`, and restore equilibrium."""
        state.remove_edge(edge)
        solvers.relax_network(state).check_collapse()

    def record_cycle(self, state: NetworkState, cycle: int) -> None:
        """Record the outputs at the end of `cycle`. Cycle 0 is the state after the warm-up."""
        self.target_strain[cycle] = state.get_output_values()

    def get_episode_ends(self) -> Sequence[int]:
        """Return the last cycle of each episode, an interval of training with a constant input."""
        return self._switch_cycles

    @cached_property
    def _switch_cycles(self) -> Sequence[int]:
        cycles, period = self._training.cycles, self._training.switch_period
        if period is None or cycles <= period:
            return [cycles]
        switches = range(period, cycles + 1, period)  # a range has a fast membership test
        return switches if switches[-1] == cycles else [*switches, cycles]

    def compute_output_scale(self, outputs: Floats) -> float:
        """Return the scale for errors in `outputs`: by default, their change during training."""
        return float(np.abs(outputs - self.target_strain[0]).max())

    def is_within_tolerance(self, state: NetworkState, fraction: float) -> bool:
        """Return whether training can stop, since the error is at most `fraction` of the tolerance."""
        return False

    def compute_max_residual(self, outputs: Floats) -> float:
        """Return max |output - goal|, or infinity if the task has no goals."""
        return np.inf

    def interpolate_skipped_cycles(self, interpolate: Callable[[Floats], None]) -> None:
        """Call `interpolate` on each per-cycle series, to fill in the skipped cycles in place."""
        interpolate(self.target_strain)

    def compute_final_results(self, equilibrium: NetworkState, final_state: FinalState) -> None:
        """Set the final results. `equilibrium` is a copy of the trained network, which may be modified."""
