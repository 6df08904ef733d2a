"""Training on several tasks in turn: the state of each task, and the merging of their results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from typing import TYPE_CHECKING

import numpy as np

from solver.core.arrays import Arrays, Floats, Integers
from solver.core.random_streams import Streams
from solver.core.simulation import Variable
from solver.core.state import Stateful, declare_state
from solver.learning import solvers
from solver.learning.observers import Observer
from solver.learning.observers.final_state import FinalState
from solver.learning.parameters import LearnParameters
from solver.learning.state.inputs import Inputs
from solver.learning.state.outputs import Outputs
from solver.learning.state.springs import Springs

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState

MERGED_VARIABLES = {
    "task_error": Variable(("cycle", "task_index"), "1", "error of each of `tasks`. `error` is their mean"),
    "task_initial_error": Variable(("task_index",), "1", "untrained error of each of `tasks`"),
    "task_final_error": Variable(("task_index",), "1", "final error of each of `tasks`"),
    "source_task": Variable(("source",), "1", "index in `tasks` of the source's task"),
    "target_task": Variable(("target",), "1", "index in `tasks` of the target's task"),
}
_CONCATENATED_AXES = ("source", "target", "input", "output", "fixed", "pair")


class TaskShape(Stateful):
    """The node positions under one task's input, while another task is active."""

    position: Floats = declare_state()


class TaskComponents:
    """The part of a run's state that belongs to one task.

    Args:
        parameters: The parameters of the stage, with this task as its `task`.
        streams: The run's random streams. All tasks share them, and so select the same edges by default.
        index: The task's index in `tasks`.
    """

    def __init__(self, parameters: LearnParameters, streams: Streams, index: int) -> None:
        self.parameters, self.task = parameters, parameters.create_task(streams)
        self.inputs, self.outputs, self.final_state, self.shape = (
            Inputs(),
            Outputs(),
            FinalState(),
            TaskShape(),
        )
        self._prefix = f"tasks[{index}]." if index else ""

    def _get_components(self) -> list[Stateful]:
        return [self.inputs, self.outputs, self.task, self.final_state, self.shape]

    def restore_state(self, checkpoint: Arrays) -> None:
        """Load this task's entries of `checkpoint`."""
        prefix = self._prefix
        entries = {
            name.removeprefix(prefix): checkpoint[name] for name in checkpoint if name.startswith(prefix)
        }
        for component in self._get_components():
            component.restore_state(entries)

    def save_state(self, checkpoint: Arrays) -> None:
        """Store this task's entries in `checkpoint`."""
        entries: Arrays = {}
        for component in self._get_components():
            component.save_state(entries)
        checkpoint.update({self._prefix + name: values for name, values in entries.items()})

    def get_results(self) -> Arrays:
        """Return this task's result variables."""
        return {
            name: values for part in self._get_components() for name, values in part.get_results().items()
        }


class TaskSwitching(Observer):
    """Records the errors of the inactive tasks in each simulated cycle, at equilibrium.

    Args:
        parameters: The parameters of the stage.
        streams: The run's random streams.
        tasks: The components of all tasks.
        build_state: Binds a task's inputs and outputs, and some springs, to the equations.
    """

    active_index: int = declare_state()
    network_trainable: Floats = declare_state()  # without the protection of the sources and targets

    def __init__(
        self,
        parameters: LearnParameters,
        streams: Streams,
        tasks: Sequence[TaskComponents],
        build_state: Callable[[TaskComponents, Springs], NetworkState],
    ) -> None:
        super().__init__(parameters, streams)
        self._tasks, self._build_state = tasks, build_state
        self.active_index = 0

    @property
    def _inactive_tasks(self) -> list[TaskComponents]:
        return [task for index, task in enumerate(self._tasks) if index != self.active_index]

    def activate_task(self, index: int, springs: Springs) -> None:
        """Make the task `index` the active one, and give `springs` its latest positions."""
        if index == self.active_index:
            return
        for task in self._tasks:
            if task is self._tasks[self.active_index] or not hasattr(task.shape, "position"):
                task.shape.position = springs.position.copy()
        springs.position[:] = self._tasks[index].shape.position
        self.active_index = index

    def protect_edges(self, springs: Springs) -> None:
        """Exclude the sources and targets of every task from learning, until `unprotect_edges`."""
        self.network_trainable, springs.trainable = springs.trainable, springs.trainable.copy()
        for task in self._tasks:
            springs.trainable[task.inputs.edges] = springs.trainable[task.outputs.edges] = 0

    def unprotect_edges(self, springs: Springs) -> None:
        """Restore the network's own `trainable`, for the results."""
        springs.trainable = self.network_trainable

    def record_cycle(self, state: NetworkState, cycle: int) -> None:
        """Relax a copy of the network under the input of each inactive task, and record its outputs."""
        for task in self._inactive_tasks:
            springs = copy(state.springs)
            springs.position[:] = task.shape.position
            task.task.record_cycle(solvers.relax_network(self._build_state(task, springs)), cycle)
            task.shape.position = springs.position

    def interpolate_skipped_cycles(self, interpolate: Callable[[Floats], None]) -> None:
        """Fill in the skipped cycles of the inactive tasks."""
        for task in self._inactive_tasks:
            task.task.interpolate_skipped_cycles(interpolate)


def merge_task_results(results: Sequence[Arrays], variables: dict[str, Variable]) -> Arrays:
    """Merge the results of all tasks. Sources, targets and nodes are concatenated in the order of the tasks.

    Errors are listed by task, and averaged. Any other variable is the first task's.
    """
    merged: Arrays = {}
    for name in dict.fromkeys(name for task_results in results for name in task_results):
        parts = [task_results[name] for task_results in results if name in task_results]
        axes = [index for index, axis in enumerate(variables[name].axes) if axis in _CONCATENATED_AXES]
        merged[name] = np.concatenate(parts, axes[0]) if axes else parts[0]
        if f"task_{name}" in MERGED_VARIABLES:
            merged[f"task_{name}"] = np.stack(parts, axis=-1)
            merged[name] = np.asarray(np.mean(parts, axis=0))
        elif name == "converged":
            merged[name] = np.asarray(np.min(parts))
    for role in ("source", "target"):
        counts: Integers = np.array([len(task_results.get(f"{role}_edge", ())) for task_results in results])
        if counts.any():
            merged[f"{role}_task"] = np.repeat(np.arange(len(results)), counts)
    return merged
