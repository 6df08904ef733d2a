"""Baseline controllers: proportional-integral (PI) feedback, and the best constant load."""

from itertools import product

import numpy as np

from solver.control.episode import ACTIN, BURN_IN_DECISIONS, DENSITY
from solver.control.parameters import ControlParameters
from solver.control.policy import SIGNAL_COUNT, Policy, Singles, build_pi_weights
from solver.control.scoring import SCORED_DECISIONS, SETTLING_DECISIONS, measure_tracking_error
from solver.control.step_scheduler import Chunk, Loop
from solver.core.arrays import Arrays, Floats
from solver.core.random_streams import Streams
from solver.core.state import Stateful, declare_state
from solver.growth.model import DECISION_INTERVAL

# Candidate pairs of (proportional gain, integral gain per decision), by dimension, in units of `unit_gain`.
GAINS = {
    2: np.array(list(product((0.25, 0.5, 1, 2, 4), (0, 0.03, 0.1, 0.3)))),
    3: np.array(list(product((0.5, 1, 1.5), (0, 0.1, 0.4, 0.8)))),
}

_EPISODE_DURATION = (BURN_IN_DECISIONS + SETTLING_DECISIONS + SCORED_DECISIONS) * DECISION_INTERVAL


class ConstantSearch:
    """A `Trainer` that selects each target's best constant load from the load scan, with no more episodes."""

    states = ()

    def __init__(self, parameters: ControlParameters, load_scan: Floats) -> None:
        densities = load_scan[:, :, DENSITY]
        self.errors = np.array([np.abs(densities - target).mean(axis=1) for target in parameters.targets])
        self.episode_count = parameters.scan_episodes
        self.best_loads = np.array(parameters.loads)[self.errors.argmin(axis=1)]

    def initialise_states(self) -> None:
        """Do nothing: this trainer has no state."""

    def list_loops(self) -> list[Loop]:
        """Return no steps."""
        return []

    def collect_results(self) -> Arrays:
        """Return each best load as a PI policy with zero gains."""
        weights = [build_pi_weights(load) for load in self.best_loads]
        return _build_search_results(weights, self.errors, self.episode_count)


class GainSearchState(Stateful):
    """The tracking error of each pair of gains, summed over the episodes so far."""

    error_sums: Floats = declare_state()


class GainSearch:
    """A `Trainer` for one target that scores every pair of PI gains on the same episodes."""

    def __init__(
        self, parameters: ControlParameters, target_index: int, load_scan: Floats, streams: Streams
    ) -> None:
        assert parameters.episodes is not None
        self.target_index, self.streams = target_index, streams
        self.episode_count = parameters.episodes
        self.target = parameters.targets[target_index]
        self.loads, self.gains = np.array(parameters.loads), GAINS[parameters.dimension]
        self.state = GainSearchState()
        self.states = (self.state,)

        mean_signals = load_scan.mean(axis=1)
        order = np.argsort(mean_signals[:, DENSITY])
        densities = mean_signals[order, DENSITY]
        self.steady_load = np.interp(self.target, densities, self.loads[order])
        # d load / d density. In 3D the density is nearly a power of the load, so the slope is taken locally.
        if parameters.dimension == 2:
            self.unit_gain = np.ptp(self.loads) / np.ptp(densities)
        else:
            self.unit_gain = max(self.steady_load, self.loads[1]) / self.target

        # error = target - density. With TIRF signals alone, the density is taken as proportional to actin.
        sensor = DENSITY if parameters.observes == "front" else ACTIN
        sensor_at_target = np.interp(self.target, densities, mean_signals[order, sensor])
        self.error_weights = np.zeros(SIGNAL_COUNT)
        self.error_weights[sensor] = -self.target / sensor_at_target
        self.error_weights[-1] = 1

    def initialise_states(self) -> None:
        """Zero the error sums."""
        self.state.error_sums = np.zeros(len(self.gains))

    def list_loops(self) -> list[Loop]:
        """Return one step for each episode and pair of gains."""
        return [Loop(self.episode_count * len(self.gains), self._score_gains)]

    def collect_results(self) -> Arrays:
        """Return the policy with the lowest mean tracking error."""
        errors = self.state.error_sums / self.episode_count
        weights = self._build_weights(int(errors.argmin()))
        return _build_search_results([weights], errors[None], self.episode_count)

    def _score_gains(self, chunk: Chunk, step: int) -> None:
        episode_index, gain_index = divmod(step, len(self.gains))
        policy = Policy(self._build_weights(gain_index), self.loads, self.target)
        rng = self.streams("training", self.target_index, episode_index)
        self.state.error_sums[gain_index] += measure_tracking_error(chunk, policy, rng)

    def _build_weights(self, gain_index: int) -> Singles:
        gain, integral_gain = self.unit_gain * self.gains[gain_index]
        return build_pi_weights(self.steady_load, gain, integral_gain, self.error_weights)


def _build_search_results(weights: list[Singles], errors: Floats, episodes_per_candidate: int) -> Arrays:
    """`errors` has the shape (target, candidate). The learning curve is its running minimum."""
    return {
        "weights": np.array(weights),
        "learning_curve": np.minimum.accumulate(errors, axis=1),
        "experience": np.arange(1, errors.shape[1] + 1) * episodes_per_candidate * _EPISODE_DURATION,
    }
