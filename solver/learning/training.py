"""The steps of one training run, for every task, rule and protocol."""

import warnings
from typing import Any

from solver.config.validation import validate_parameters
from solver.core.arrays import Arrays
from solver.core.random_streams import Streams
from solver.core.simulation import run_to_completion
from solver.errors import RunError, StudyWarning
from solver.learning.calibration import estimate_cycles_to_tolerance
from solver.learning.continuation import ContinuedStreams, UpstreamRun
from solver.learning.diagnostics import diagnose_unresponsive_outputs
from solver.learning.inheritance import add_spring_law
from solver.learning.io_assignment import assign_inputs_and_outputs
from solver.learning.linear.node_solver import NodeSolver
from solver.learning.parameters import LearnParameters
from solver.learning.solvers.equilibrium import relax_network
from solver.learning.tasks.supervised import SupervisedTask
from solver.learning.trained_network import build_trained_network
from solver.learning.training_state import Progress, TrainingState
from solver.learning.user_law_guard import guard_user_laws
from solver.learning.validation import collect_parameter_warnings, validate_periodicity, validate_training
from solver.network.edge_pruning import prune_edges
from solver.network.packing import generate_packed_network, generate_periodic_network
from solver.network.springs import SpringNetworkData
from solver.tables.spring_reader import read_network

_POOR_PROGRESS = 0.5  # final error / initial error, above which a run looks for the cause


def train(network: SpringNetworkData | None = None, /, seed: int = 0, **values: Any) -> Arrays:
    """Train one network, and return its result variables as NumPy arrays. `solver.train` returns a `Run`.

    Args:
        network: The network to train. By default, the one that the `network` parameters describe.
        seed: The seed of all random streams.
        **values: The parameters of a `learn` stage, as in `train(cycles=100, model={"rule": "stiffness"})`.
    """
    if network is not None:
        values = values | {"network": {"dimension": network.dimension} | dict(values.get("network", {}))}
        values["model"] = add_spring_law(values.get("model"), network.spring_law)
    parameters = validate_parameters(LearnParameters, values)
    validate_training(parameters, network)
    for message in collect_parameter_warnings(parameters):
        warnings.warn(message, StudyWarning, stacklevel=2)
    results = run_to_completion(guard_user_laws(NetworkTraining, parameters, Streams(seed), network))
    if "warning" in results:
        warnings.warn(str(results["warning"]), StudyWarning, stacklevel=2)
    return results


class NetworkTraining:
    """The `Simulation` of a training run.

    Args:
        parameters: The parameters of the stage.
        streams: The run's random streams.
        network: The network to train. By default, the one that `parameters.network` describes.
        upstream: The run to continue. Its trained network replaces `network`.
    """

    def __init__(
        self,
        parameters: LearnParameters,
        streams: Streams,
        network: SpringNetworkData | None = None,
        upstream: UpstreamRun | None = None,
    ) -> None:
        if upstream:
            streams = ContinuedStreams(streams.seed, streams.replica, upstream.total_cycles)
            has_turnover = parameters.turnover is not None
            network = build_trained_network(upstream.results, include_severed_edges=has_turnover)
        self._parameters, self._streams, self._network = parameters, streams, network
        self._upstream = upstream
        self._node_solvers: dict[bytes, NodeSolver] = {}
        # Each step runs one chunk, and returns whether the step is complete.
        self._steps = (self._assign_io, self._apply_first_input, self._run_cycles, self._measure_final_state)

    def create_state(self) -> Arrays:
        """Build the network, and return the first checkpoint."""
        return self._create_checkpoint(self._parameters.cycles)

    def _create_checkpoint(self, cycles: int) -> Arrays:
        checkpoint: Arrays = {}
        training = TrainingState(self._parameters, self._streams, checkpoint)
        training.calibration.training_cycles = cycles
        training.springs.initialise(self._network or self._create_network(), self._parameters.model)
        validate_periodicity(self._parameters, training.springs.is_periodic)
        if upstream := self._upstream:
            has_turnover = self._parameters.turnover is not None
            training.original.inherit_state(upstream.results, include_severed_edges=has_turnover)
            if has_turnover:
                training.springs.intact = upstream.results["intact"].copy()
        for components in training.tasks:
            upstream = self._get_upstream_of_task(components.parameters)
            is_unchanged = upstream is not None and upstream.has_same_task(components.parameters)
            if upstream and is_unchanged:
                upstream.validate_stored_task()
            components.task.inherit_state(upstream.results if upstream else {}, is_unchanged)
        training.progress.earlier_cycles = self._upstream.total_cycles if self._upstream else 0
        training.progress.steps_done, training.progress.fraction_done = 0, 0.0
        training.save(checkpoint)
        return checkpoint

    def _get_upstream_of_task(self, parameters: LearnParameters) -> UpstreamRun | None:
        """Return the upstream run for the single task of `parameters`, unless it had another type of task."""
        if self._upstream is None or not parameters.has_same_task_type(self._upstream.parameters):
            return None
        return self._upstream.select_task(parameters)

    def advance_chunk(self, state: Arrays) -> None:
        """Run one chunk of the current step, and update the checkpoint `state` in place."""
        training = TrainingState(self._parameters, self._streams, state, self._node_solvers)
        progress, warmup_cycles = training.progress, training.protocol.warmup_cycles
        step = self._steps[progress.steps_done]
        if step == self._measure_final_state and (cycles := self._estimate_extended_cycles(training)):
            # Episodes, snapshots and the sizes of the records all depend on `cycles`, so the run restarts.
            state.clear()
            state.update(self._create_checkpoint(cycles))
            return
        progress.steps_done += step(training)

        cycles_done = getattr(training.loop, "cycles_done", -warmup_cycles)
        cost_so_far = progress.steps_done + warmup_cycles + training.loop.estimate_cost(cycles_done)
        total_cost = (
            len(self._steps) + warmup_cycles + training.loop.estimate_cost(training.parameters.cycles)
        )
        progress.fraction_done = cost_so_far / total_cost
        training.save(state)

    def _estimate_extended_cycles(self, training: TrainingState) -> int | None:
        if "cycles" not in self._parameters.automatic_names:
            return None
        tasks = [
            components.task for components in training.tasks if isinstance(components.task, SupervisedTask)
        ]
        return estimate_cycles_to_tolerance(tasks, training.parameters.cycles)

    def get_progress(self, state: Arrays) -> float:
        """Return the completed fraction of the run's estimated cost."""
        progress = Progress()
        progress.restore_state(state)
        return progress.fraction_done

    def collect_results(self, state: Arrays) -> Arrays:
        """Return the result variables of the checkpoint `state`."""
        return TrainingState(self._parameters, self._streams, state).collect_results()

    def _create_network(self) -> SpringNetworkData:
        """Generate or read the network that the `network` parameters describe."""
        section = self._parameters.network
        if section is None:
            raise RunError("from needs a study, which finds the upstream network.")
        if not (section.size and section.radius_ratio):
            return read_network(section)
        rng = self._streams("network")
        generate_network = generate_periodic_network if section.periodic else generate_packed_network
        network = generate_network(section.size, section.dimension, rng, section.radius_ratio)
        if section.coordination:
            return prune_edges(network, section.coordination, self._streams("thinning"))
        return network

    def _assign_io(self, training: TrainingState) -> bool:
        for components in training.iter_activated_tasks():
            assign_inputs_and_outputs(training, self._get_upstream_of_task(components.parameters))
        if self._parameters.tasks:
            training.switching.protect_edges(training.springs)
        return True

    def _apply_first_input(self, training: TrainingState) -> bool:
        for components in training.iter_activated_tasks():
            state = training.build_network_state()
            # The next task reuses the springs of `state`, so a task that is not the last gets a copy.
            untrained = training.original.build_untrained_state(state)
            if untrained is state and components is not training.tasks[0]:
                untrained = state.copy()
            components.task.start_training(state, untrained)
        if self._parameters.has_motors:
            training.calibration.calibrate_rule(
                self._parameters, [components.task for components in training.tasks]
            )
        training.springs.untrained_position = training.springs.position.copy()
        for observer in training.observers:
            observer.start_training(state)
        training.loop.start_training(state)
        return True

    def _run_cycles(self, training: TrainingState) -> bool:
        loop, parameters = training.loop, training.parameters
        if loop.cycles_done < parameters.cycles:
            loop.advance_chunk(training.build_network_state())
        if loop.cycles_done == parameters.cycles:
            return True
        index = (
            max(loop.cycles_done, 0)
            // (parameters.switch_period or parameters.cycles or 1)
            % len(training.tasks)
        )
        if index != training.switching.active_index:
            training.switching.activate_task(index, training.springs)
            loop.switch_task(relax_network(training.build_network_state()))
        return False

    def _measure_final_state(self, training: TrainingState) -> bool:
        """Compute the final results, on copies of the network at equilibrium."""
        messages = []
        for components in training.iter_activated_tasks():
            task, final_state = components.task, components.final_state
            equilibrium = relax_network(training.build_network_state().copy())
            final_state.measure_equilibrium(equilibrium)
            if components is training.tasks[0]:
                for observer in training.observers:
                    observer.measure_equilibrium(equilibrium, final_state)
            task.compute_final_results(equilibrium, final_state)
            messages += final_state.collect_run_warnings() + task.collect_run_warnings()
            messages += self._collect_convergence_warnings(training)
        for observer in training.observers:
            observer.finish_training()
        if self._parameters.tasks:
            training.switching.unprotect_edges(training.springs)
        if messages := messages + training.loop.collect_run_warnings():
            training.progress.warning = " ".join(dict.fromkeys(messages))
        return True

    def _collect_convergence_warnings(self, training: TrainingState) -> list[str]:
        """Explain why the active task has not converged, where that is known."""
        task, parameters = training.active.task, training.parameters
        if not isinstance(task, SupervisedTask) or task.converged or parameters.cycles == 0:
            return []
        messages = []
        if task.final_error > _POOR_PROGRESS * task.initial_error:
            messages += diagnose_unresponsive_outputs(relax_network(training.build_network_state().copy()))
        if "cycles" in self._parameters.automatic_names and parameters.protocol != "aging":
            messages.append(
                f"The error stays above tolerance = {parameters.tolerance:g}, and falls too slowly to reach "
                "it. The goal may be infeasible for this network, or within the bounds on the stiffness."
            )
        return messages
