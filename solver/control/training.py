"""A `control` run: scan the constant loads, train a controller, and score it on held-out episodes."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
from threadpoolctl import threadpool_limits

from solver.config.validation import validate_parameters
from solver.control.baselines import ConstantSearch, GainSearch
from solver.control.controller import Controller
from solver.control.double_q import DoubleQ
from solver.control.episode import DENSITY
from solver.control.fitted_q import FittedQ
from solver.control.parameters import ControlParameters
from solver.control.policy import SIGNAL_COUNT, Policy, Singles, build_pi_weights
from solver.control.scoring import (
    SCORED_DECISIONS,
    measure_tracking_error,
    run_scan_episode,
    validate_target_range,
)
from solver.control.step_scheduler import Chunk, Loop, ScheduleState
from solver.core.arrays import Arrays, Floats
from solver.core.random_streams import Streams
from solver.core.simulation import run_to_completion
from solver.core.state import Stateful, declare_state

_SCAN_PROGRESS = 0.1  # fraction of the reported progress that the load scan accounts for

# The latest load scan, which all subruns of a run can reuse.
_load_scan_cache: dict[tuple[ControlParameters, Streams], Floats] = {}

_PER_TARGET_VARIABLES = (
    "target",
    "weights",
    "learning_curve",
    "tracking_error",
    "tracking_standard_error",
    "constant_tracking_error",
    "constant_load",
)


def train(seed: int = 0, replica: int = 0, **settings: Any) -> Controller:
    """Train and score a controller.

    `settings` are the parameters of a `control` stage. `seed` and `replica` determine all random numbers.
    """
    parameters, streams = validate_parameters(ControlParameters, settings), Streams(seed, replica)
    with threadpool_limits(1):  # BLAS threads only slow down matrices this small
        if not parameters.subrun_count:
            return Controller(parameters, run_to_completion(ControllerTraining(parameters, streams)))
        subruns = [
            run_to_completion(ControllerTraining(parameters, streams, subrun))
            for subrun in range(parameters.subrun_count)
        ]
    return Controller(parameters, merge_subruns(subruns))


def merge_subruns(subruns: Sequence[Arrays]) -> Arrays:
    """Combine the results of subruns, one for each target, into the results of the run."""
    merged = {name: np.concatenate([subrun[name] for subrun in subruns]) for name in _PER_TARGET_VARIABLES}
    return _add_mean_errors(subruns[0] | merged)


def _add_mean_errors(results: Arrays) -> Arrays:
    names = ("tracking_error", "constant_tracking_error")
    return results | {f"mean_{name}": np.array(results[name].mean()) for name in names}


class Trainer(Protocol):
    """One training method."""

    @property
    def states(self) -> Sequence[Stateful]:
        """The objects that hold everything that training changes."""

    def initialise_states(self) -> None:
        """Set `states` for the start of training."""

    def list_loops(self) -> list[Loop]:
        """Return the steps of training."""

    def collect_results(self) -> Arrays:
        """Return `weights` and `learning_curve`, with a row for each target, and the curve's `experience`."""


class TrainingState(Stateful):
    """The state that all training methods have in common."""

    load_scan: Floats = declare_state()  # (load, sample, signal)
    step_count: int = declare_state()  # of all loops; 0 until the load scan is complete
    constant_loads: Floats = declare_state()  # (target): the best constant load
    trained_weights: Singles = declare_state()  # (target, weight); set at the first test episode
    test_errors: Floats = declare_state()  # (episode, controller or constant load, target)


class ControllerTraining:
    """The `Simulation` of a `control` run, for all targets or for the target with the index `subrun`."""

    def __init__(self, parameters: ControlParameters, streams: Streams, subrun: int | None = None) -> None:
        self.parameters, self.streams = parameters, streams
        self.target_indices = list(range(len(parameters.targets))) if subrun is None else [subrun]
        self.targets = [parameters.targets[index] for index in self.target_indices]
        self.scan_step_count = len(parameters.loads) * parameters.scan_episodes

    def create_state(self) -> Arrays:
        """Return the initial checkpoint. It starts after the load scan if that is cached."""
        parameters, state, schedule = self.parameters, TrainingState(), ScheduleState()
        cached_scan = _load_scan_cache.get((parameters, self.streams))
        scan_shape = (len(parameters.loads), parameters.scan_episodes * SCORED_DECISIONS, SIGNAL_COUNT - 1)
        state.load_scan = np.zeros(scan_shape) if cached_scan is None else cached_scan
        state.step_count = 0
        state.test_errors = np.zeros((parameters.test_episodes, 2, len(self.targets)))
        schedule.completed_steps = 0 if cached_scan is None else self.scan_step_count
        schedule.is_episode_interrupted = False
        checkpoint: Arrays = {}
        state.save_state(checkpoint)
        schedule.save_state(checkpoint)
        return checkpoint

    def advance_chunk(self, checkpoint: Arrays) -> None:
        """Advance `checkpoint` by one chunk of the load scan, or of training and testing."""
        state, chunk = _load_state(checkpoint), Chunk(self.parameters, checkpoint)
        scan_loop = Loop(self.scan_step_count, partial(run_scan_episode, state.load_scan, self.streams))
        if chunk.schedule.completed_steps < self.scan_step_count:
            chunk.run_loops([scan_loop])
            return
        trainer = (
            self._restore_trainer(state, checkpoint) if state.step_count else self._start_training(state)
        )
        test_loop = Loop(state.test_errors.size, partial(self._run_test_episode, state, trainer))
        loops = [scan_loop, *trainer.list_loops(), test_loop]
        state.step_count = sum(loop.step_count for loop in loops)
        chunk.run_loops(loops)
        for owner in (state, *trainer.states):
            owner.save_state(checkpoint)

    def get_progress(self, checkpoint: Arrays) -> float:
        """Return the completed fraction of the run."""
        step_count = _load_state(checkpoint).step_count
        completed_steps = Chunk(self.parameters, checkpoint).schedule.completed_steps
        if not step_count:
            return _SCAN_PROGRESS * completed_steps / self.scan_step_count
        return 1 - (1 - _SCAN_PROGRESS) * (step_count - completed_steps) / (step_count - self.scan_step_count)

    def collect_results(self, checkpoint: Arrays) -> Arrays:
        """Return the trained controller and its scores."""
        state = _load_state(checkpoint)
        errors = state.test_errors
        scores = {
            "target": np.array(self.targets),
            "tracking_error": errors[:, 0].mean(axis=0),
            "tracking_standard_error": errors[:, 0].std(axis=0, ddof=1) / np.sqrt(len(errors)),
            "constant_tracking_error": errors[:, 1].mean(axis=0),
            "constant_load": state.constant_loads,
            "action_load": np.array(self.parameters.loads),
            "steady_density": state.load_scan[:, :, DENSITY].mean(axis=1),
        }
        return _add_mean_errors(self._restore_trainer(state, checkpoint).collect_results() | scores)

    def _start_training(self, state: TrainingState) -> Trainer:
        _load_scan_cache.clear()
        _load_scan_cache[self.parameters, self.streams] = state.load_scan
        validate_target_range(self.parameters, state.load_scan)
        state.constant_loads = ConstantSearch(self.parameters, state.load_scan).best_loads[
            self.target_indices
        ]
        trainer = self._create_trainer(state.load_scan)
        trainer.initialise_states()
        return trainer

    def _restore_trainer(self, state: TrainingState, checkpoint: Arrays) -> Trainer:
        trainer = self._create_trainer(state.load_scan)
        for owner in trainer.states:
            owner.restore_state(checkpoint)
        return trainer

    def _create_trainer(self, load_scan: Floats) -> Trainer:
        match self.parameters.method:
            case "fitted_q":
                return FittedQ(self.parameters, load_scan, self.streams)
            case "double_q":
                return DoubleQ(self.parameters, self.target_indices[0], self.streams)
            case "pi":
                return GainSearch(self.parameters, self.target_indices[0], load_scan, self.streams)
        return ConstantSearch(self.parameters, load_scan)

    def _run_test_episode(self, state: TrainingState, trainer: Trainer, chunk: Chunk, step: int) -> None:
        """Score the controller or the best constant load. Both get the same random streams."""
        if step == 0:
            state.trained_weights = trainer.collect_results()["weights"]
        episode_index, is_constant, row = map(int, np.unravel_index(step, state.test_errors.shape))
        weights = build_pi_weights(state.constant_loads[row]) if is_constant else state.trained_weights[row]
        policy = Policy(weights, np.array(self.parameters.loads), self.targets[row])
        rng = self.streams("test", self.target_indices[row], episode_index)
        state.test_errors[episode_index, is_constant, row] = measure_tracking_error(chunk, policy, rng)


def _load_state(checkpoint: Arrays) -> TrainingState:
    state = TrainingState()
    state.restore_state(checkpoint)
    return state
