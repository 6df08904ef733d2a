"""Fitted Q-iteration with one network for all targets.

The dynamics do not depend on the target, so a transition is relabelled with a new target whenever it is
used. Rounds of episodes under the current policy alternate with rounds of fitting to all episodes so far.
"""

from functools import partial
from itertools import pairwise

import numpy as np

from solver.control.episode import ACTIN, BURN_IN_DECISIONS, DENSITY, LAST_LOAD, OBSERVED_SIGNALS
from solver.control.parameters import ControlParameters
from solver.control.policy import SIGNAL_COUNT, Policy, Singles, build_pi_weights
from solver.control.q_network import Learner, LearnerState
from solver.control.scoring import measure_settled_densities, measure_tracking_error
from solver.control.step_scheduler import Chunk, Loop
from solver.core.arrays import Arrays, Floats
from solver.core.random_streams import Streams
from solver.core.state import Stateful, declare_state
from solver.growth.model import DECISION_INTERVAL

DISCOUNT = 0.8
LEARNING_RATE = 6e-3  # initial value; it decays linearly to zero
TARGET_UPDATE_RATE = 0.01
BATCH_SIZE = 256
BATCHES_PER_EPISODE = 8
BATCH_WORK = 40_000  # in the units of CHUNK_WORK
DECISIONS_PER_TARGET = 60  # an episode has two targets
EXPLORATION_RATE = 0.2
ROUND_EPISODES = 100
MAX_CURVE_POINTS = 10  # of the learning curve, besides the point before training
CURVE_EPISODES = 4  # per target and point
CENTRING_PASSES = 2
CENTRING_EPISODES = {2: 20, 3: 2}  # per pass and target, by dimension
CENTRING_DECISIONS = 400


class FittedQState(Stateful):
    """The experience and the scores of a `FittedQ` training."""

    histories: Singles = declare_state()  # (episode, decision, signal)
    learning_curve: Floats = declare_state()  # (target, point)
    target_offsets: Floats = declare_state()  # (target): added to the target that the network receives
    centring_densities: Floats = declare_state()  # mean density of each episode of the current pass


class FittedQ:
    """A `Trainer` for all targets together."""

    def __init__(self, parameters: ControlParameters, load_scan: Floats, streams: Streams) -> None:
        assert parameters.episodes is not None
        self.streams = streams
        self.episode_count, self.targets = parameters.episodes, parameters.targets
        self.loads = np.array(parameters.loads)
        self.centring_episodes = CENTRING_EPISODES[parameters.dimension]
        self.feature_matrix, self.feature_offset = _build_feature_map(parameters, load_scan)
        self.shape = (len(self.feature_offset), len(self.loads))
        self.learner_state, self.state = LearnerState(), FittedQState()
        self.states = (self.learner_state, self.state)

        self.density_noise = float(load_scan[:, :, DENSITY].std(axis=1).mean())  # under a constant load
        self.density_per_actin = float(load_scan[:, :, DENSITY].mean() / load_scan[:, :, ACTIN].mean())
        self.target_margin = self.density_noise / 2
        self.target_range = (min(self.targets) - self.target_margin, max(self.targets) + self.target_margin)

        self.round_ends = [*range(ROUND_EPISODES, self.episode_count, ROUND_EPISODES), self.episode_count]
        scored_rounds = np.linspace(0, len(self.round_ends) - 1, MAX_CURVE_POINTS).round().astype(int)
        self.curve_episodes = [0, *(self.round_ends[index] for index in np.unique(scored_rounds))]

    def initialise_states(self) -> None:
        """Sample the network's weights, and allocate the other arrays."""
        self.learner_state.initialise_weights(1, *self.shape, self.streams("weights"))
        history_shape = (self.episode_count, 2 * DECISIONS_PER_TARGET + 1, SIGNAL_COUNT - 1)
        self.state.histories = np.zeros(history_shape, np.float32)
        self.state.learning_curve = np.zeros((len(self.targets), len(self.curve_episodes)))
        self.state.target_offsets = np.zeros(len(self.targets))
        self.state.centring_densities = np.zeros(self.centring_episodes)

    def list_loops(self) -> list[Loop]:
        """Return the steps of each round (explore, fit, and at some rounds score), and then the centring."""
        scoring_loops = {
            episode_count: [Loop(len(self.targets) * CURVE_EPISODES, partial(self._score_policy, point))]
            for point, episode_count in enumerate(self.curve_episodes)
        }
        loops = scoring_loops[0]
        for start, end in pairwise([0, *self.round_ends]):
            loops.append(Loop(end - start, partial(self._run_exploration_episode, start)))
            loops.append(Loop(1, partial(self._fit_round, start, end)))
            loops += scoring_loops.get(end, [])
        centring_steps = CENTRING_PASSES * len(self.targets) * self.centring_episodes
        return [*loops, Loop(centring_steps, self._centre_target)]

    def collect_results(self) -> Arrays:
        """Return the target network as a policy for each target, and the learning curve."""
        episode_decisions = BURN_IN_DECISIONS + 2 * DECISIONS_PER_TARGET
        return {
            "weights": np.array([self._export_policy(offset) for offset in self.state.target_offsets]),
            "learning_curve": self.state.learning_curve,
            "experience": np.array(self.curve_episodes) * episode_decisions * DECISION_INTERVAL,
        }

    def _export_policy(self, target_offset: float = 0.0) -> Singles:
        network = Learner(self.learner_state, *self.shape).target
        offset = self.feature_offset + target_offset * self.feature_matrix[-1]
        return network.export_policy(self.feature_matrix, offset)

    def _run_exploration_episode(self, round_start: int, chunk: Chunk, step: int) -> None:
        """Record an episode with two random targets. In the first round, each half has one default load."""
        rng = self.streams("training", round_start + step)
        trained_weights = self._export_policy() if round_start else None
        with chunk.open_episode(rng) as episode:
            for half, target in enumerate(rng.uniform(*self.target_range, size=2), 1):
                weights = trained_weights
                if weights is None:
                    weights = build_pi_weights(rng.choice(self.loads))
                policy = Policy(weights, self.loads, float(target), EXPLORATION_RATE)
                episode.apply_policy(policy, half * DECISIONS_PER_TARGET)
        self.state.histories[round_start + step] = episode.get_history()

    def _fit_round(self, round_start: int, round_end: int, chunk: Chunk, _step: int) -> None:
        learner, rng = Learner(self.learner_state, *self.shape), self.streams("batches", round_start)
        for _ in range(BATCHES_PER_EPISODE * (round_end - round_start)):
            self._fit_batch(learner, self.state.histories[:round_end], rng)
            chunk.budget -= BATCH_WORK

    def _sample_transitions(self, histories: Singles, rng: np.random.Generator) -> Singles:
        """Return the signals before and after random decisions, with shape (2, batch, signal)."""
        episodes = rng.integers(len(histories), size=BATCH_SIZE)
        decisions = rng.integers(2 * DECISIONS_PER_TARGET, size=BATCH_SIZE)
        signals = np.empty((2, BATCH_SIZE, SIGNAL_COUNT), np.float32)
        signals[0, :, :-1] = histories[episodes, decisions]
        signals[1, :, :-1] = histories[episodes, decisions + 1]

        # Actions matter most near the target, so every second target is near the density that TIRF implies.
        targets = rng.uniform(*self.target_range, BATCH_SIZE)
        targets[::2] = rng.normal(signals[0, ::2, ACTIN] * self.density_per_actin, 1.5 * self.density_noise)
        signals[:, :, -1] = np.clip(targets, *self.target_range)
        return signals

    def _fit_batch(self, learner: Learner, histories: Singles, rng: np.random.Generator) -> None:
        """Take a step on mean (Q(s, a) - y)^2, with y = (1 - discount) cost + discount min_a' Q'(s', a')."""
        signals = self._sample_transitions(histories, rng)
        features, next_features = signals @ self.feature_matrix + self.feature_offset
        next_signals = signals[1]
        actions = np.searchsorted(self.loads.astype(np.float32), next_signals[:, LAST_LOAD])
        costs = np.abs(next_signals[:, DENSITY] - next_signals[:, -1]) / self.density_noise
        td_target = (1 - DISCOUNT) * costs + DISCOUNT * learner.target(next_features)[0].min(axis=1)
        activations = learner.online.compute_activations(features)
        output_gradient = (activations[-1][:, np.arange(BATCH_SIZE), actions] - td_target) * (2 / BATCH_SIZE)
        learner.online.backpropagate_gradient(activations, actions, output_gradient, learner.gradient)
        remaining_fraction = 1 - learner.state.update_count / (BATCHES_PER_EPISODE * self.episode_count)
        learner.apply_gradient(LEARNING_RATE * remaining_fraction, TARGET_UPDATE_RATE)

    def _score_policy(self, point: int, chunk: Chunk, step: int) -> None:
        target_index, episode_index = divmod(step, CURVE_EPISODES)
        policy = Policy(self._export_policy(), self.loads, self.targets[target_index])
        error = measure_tracking_error(chunk, policy, self.streams("curve", episode_index))
        self.state.learning_curve[target_index, point] += error / CURVE_EPISODES

    def _centre_target(self, chunk: Chunk, step: int) -> None:
        """Offset the target that the network receives, so that the mean density equals the true target.

        Density falls within a second and recovers slowly, so the policy of minimum error is biased low.
        """
        group, episode_index = divmod(step, self.centring_episodes)
        target_index = group % len(self.targets)
        target, offset = self.targets[target_index], self.state.target_offsets[target_index]
        policy = Policy(self._export_policy(offset), self.loads, target)
        rng = self.streams("centring", step)
        densities = self.state.centring_densities
        densities[episode_index] = measure_settled_densities(chunk, policy, rng, CENTRING_DECISIONS).mean()
        if episode_index == self.centring_episodes - 1:
            offset = offset + target - densities.mean()
            self.state.target_offsets[target_index] = np.clip(offset, -self.target_margin, self.target_margin)


def _build_feature_map(parameters: ControlParameters, load_scan: Floats) -> tuple[Singles, Singles]:
    """Return (matrix, offset), where features = signals @ matrix + offset.

    The features are the standardised observed signals and target, and the amplified differences between each
    measure of density and the target. Those differences are small, but they determine the action.
    """
    samples = load_scan.reshape(-1, SIGNAL_COUNT - 1)
    samples = np.column_stack([samples, samples[:, DENSITY]])  # the target is scaled like the density
    mean, deviation = samples.mean(axis=0), samples.std(axis=0)
    deviation[deviation == 0] = 1
    identity = np.eye(SIGNAL_COUNT)
    density_signals = [ACTIN, DENSITY] if parameters.observes == "front" else [ACTIN]
    differences = 3 * (identity[density_signals] - identity[-1])
    mixing = np.vstack([identity[OBSERVED_SIGNALS[parameters.observes]], identity[-1], differences]).T
    matrix = mixing / deviation[:, None]
    return matrix.astype(np.float32), (-mean @ matrix).astype(np.float32)
