"""The components that own the state of a run, and the result variables that they declare."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from solver.core.arrays import Arrays
from solver.core.random_streams import Streams
from solver.core.simulation import Variable
from solver.core.state import Stateful, declare_result, declare_state
from solver.learning.calibration import Calibration, apply_calibration
from solver.learning.continuation import OriginalNetwork
from solver.learning.observers import OBSERVERS
from solver.learning.observers.final_state import FinalState
from solver.learning.parameters import LearnParameters
from solver.learning.protocols.base import Protocol
from solver.learning.protocols.box_sawtooth import BoxSawtooth
from solver.learning.protocols.cycle_loop import CycleLoop
from solver.learning.protocols.pruning import Pruning
from solver.learning.protocols.quasistatic import QuasiStatic
from solver.learning.protocols.repeated_updates import RepeatedUpdateLoop
from solver.learning.protocols.sawtooth import Sawtooth
from solver.learning.protocols.skipping import SkippingLoop
from solver.learning.protocols.subdomain_sawtooth import SubdomainSawtooth
from solver.learning.state.inputs import Inputs
from solver.learning.state.outputs import Outputs
from solver.learning.state.springs import Springs
from solver.learning.task_switching import MERGED_VARIABLES, TaskComponents, TaskSwitching, merge_task_results
from solver.learning.tasks import TASKS

if TYPE_CHECKING:
    from solver.learning.linear.node_solver import NodeSolver
    from solver.learning.state.network import NetworkState


class Progress(Stateful):
    """The position of a run in its sequence of steps."""

    earlier_cycles: int = declare_result("", "1", "cycles of the runs that this one continues")
    warning: str = declare_result("", "", "warnings that arose during the run")
    fraction_done: float = declare_state()
    steps_done: int = declare_state()  # counts `NetworkTraining`'s steps, not cycles


class TrainingState:
    """The network, tasks, protocol, cycle loop and observers of a run, restored from a checkpoint.

    Its `parameters` have the calibrated values of the checkpoint in place of the automatic ones.
    """

    def __init__(
        self,
        parameters: LearnParameters,
        streams: Streams,
        checkpoint: Arrays,
        node_solvers: dict[bytes, NodeSolver] | None = None,
    ) -> None:
        """`node_solvers` is a cache that chunks may share, since a solver depends only on the graph."""
        self._node_solvers = {} if node_solvers is None else node_solvers
        self.calibration = Calibration()
        self.calibration.restore_state(checkpoint)
        self.parameters = parameters = apply_calibration(parameters, self.calibration.get_results())
        self.progress, self.original, self.springs = Progress(), OriginalNetwork(), Springs()
        self.tasks = [
            TaskComponents(task, streams, index) for index, task in enumerate(parameters.split_tasks())
        ]
        self.switching = TaskSwitching(parameters, streams, self.tasks, self._bind_task)
        self.switching.restore_state(checkpoint)
        task = self.active.task
        self.observers = [cls(parameters, streams) for cls in OBSERVERS if cls.is_enabled(parameters)]
        self.observers.append(self.switching)
        protocol_class: type[Protocol] = Sawtooth if parameters.has_motors else QuasiStatic
        if SubdomainSawtooth.is_applicable(parameters):
            protocol_class = SubdomainSawtooth
        if parameters.has_motors and parameters.strains_box:
            protocol_class = BoxSawtooth
        if parameters.protocol == "pruning":
            protocol_class = Pruning
        self.protocol = protocol_class(parameters, task, self.observers, streams)
        self.loop = CycleLoop(parameters, task, self.observers, self.protocol)
        if isinstance(self.protocol, Sawtooth) and SkippingLoop.is_applicable(parameters, task):
            self.loop = SkippingLoop(parameters, task, self.observers, self.protocol)
        elif RepeatedUpdateLoop.is_applicable(parameters, task):
            self.loop = RepeatedUpdateLoop(parameters, task, self.observers, self.protocol)
        for component in self._get_components():
            component.restore_state(checkpoint)

    @property
    def active(self) -> TaskComponents:
        """The task that is being trained."""
        return self.tasks[self.switching.active_index]

    def iter_activated_tasks(self) -> Iterator[TaskComponents]:
        """Activate and yield each task, ending with the first."""
        for index in reversed(range(len(self.tasks))):
            self.switching.activate_task(index, self.springs)
            yield self.active

    def build_network_state(self) -> NetworkState:
        """Bind the network and the inputs and outputs of the active task to the equations."""
        return self._bind_task(self.active, self.springs)

    def _bind_task(self, task: TaskComponents, springs: Springs) -> NetworkState:
        from solver.learning.state.network import NetworkState  # it loads Numba, which `check` must not

        key = task.outputs.springless_pair.tobytes()  # non-edge targets change the sparsity pattern
        state = NetworkState(
            self.parameters.model, springs, task.inputs, task.outputs, self._node_solvers.get(key)
        )
        self._node_solvers[key] = state.node_solver
        return state

    def _get_components(self) -> list[Stateful | TaskComponents]:
        return [*self._get_common_components(), *self.tasks]

    def _get_common_components(self) -> list[Stateful]:
        network = [self.calibration, self.original, self.springs]
        return [self.progress, *network, self.protocol, self.loop, *self.observers]

    def save(self, checkpoint: Arrays) -> None:
        """Write the state of every component to `checkpoint`."""
        for component in self._get_components():
            component.save_state(checkpoint)

    def collect_results(self) -> Arrays:
        """Return the result variables of every component."""
        task_results = [task.get_results() for task in self.tasks]
        results = merge_task_results(task_results, VARIABLES) if self.parameters.tasks else task_results[0]
        for component in self._get_common_components():
            results |= component.get_results()
        if self.parameters.protocol == "pruning":
            results["stiffness"] = results["stiffness"] * results["intact"]
        return results


_COMPONENT_CLASSES: list[type[Stateful]] = [
    Progress,
    Calibration,
    CycleLoop,
    Springs,
    OriginalNetwork,
    Inputs,
    Outputs,
    *TASKS.values(),
    FinalState,
    SubdomainSawtooth,
    Pruning,
    *OBSERVERS,
]
VARIABLES: dict[str, Variable] = {
    name: variable for component in _COMPONENT_CLASSES for name, variable in component.get_variables().items()
} | MERGED_VARIABLES
