"""The paper's clipped double Q-learning (Algorithm 3, Table 2), for one target."""

import numpy as np

from solver.control.episode import BURN_IN_DECISIONS, DENSITY, OBSERVED_SIGNALS
from solver.control.parameters import ControlParameters
from solver.control.policy import SIGNAL_COUNT, Singles
from solver.control.q_network import Learner, LearnerState, Reals
from solver.control.step_scheduler import Chunk, Loop
from solver.core.arrays import Arrays, Integers
from solver.core.random_streams import Streams
from solver.core.state import Stateful, declare_state
from solver.growth.model import DECISION_INTERVAL

DISCOUNT = 0.9
LEARNING_RATE = 3e-4
TARGET_UPDATE_RATE = 5e-3
BATCH_SIZE = 32
EPISODE_DECISIONS = 50
CONSTANT_LOAD_EPISODES = 20  # the first episodes, which each keep one load
EXPLORATION_RATE = 0.05
# Q = MAX_Q sigmoid(z / OUTPUT_SCALE), for the network's output z.
MAX_Q = 40.0
OUTPUT_SCALE = 10.0
# The divisors of the signals, by dimension. Costs have the divisor of the front density.
SIGNAL_SCALES = {2: np.array([1000.0, 10, 10, 1, 10, 10]), 3: np.array([5000.0, 100, 100, 100, 100, 300])}
UPDATE_WORK = 20_000  # in the units of CHUNK_WORK


def compute_q(outputs: Reals) -> Reals:
    """Convert the network's outputs z to Q = MAX_Q sigmoid(z / OUTPUT_SCALE)."""
    return (0.5 * MAX_Q) * (1 + np.tanh(outputs * (0.5 / OUTPUT_SCALE)))


def compute_gradient(
    learner: Learner, states: Reals, actions: Integers, costs: Reals, next_states: Reals
) -> None:
    """Write the gradient of mean (Q(s, a) - y)^2, for both networks, into `learner.gradient`.

    y = cost + discount max_{i = 1, 2} min_a' Q'_i(s', a'), where Q'_i are the target networks.
    """
    td_target = costs + DISCOUNT * compute_q(learner.target(next_states).min(axis=2).max(axis=0))
    activations = learner.online.compute_activations(states)
    q = compute_q(activations[-1][:, np.arange(len(actions)), actions])
    output_gradient = (q - td_target) * q * (MAX_Q - q) * (2 / (len(actions) * MAX_Q * OUTPUT_SCALE))
    learner.online.backpropagate_gradient(activations, actions, output_gradient, learner.gradient)


def train_on_batch(
    learner: Learner, states: Reals, actions: Integers, costs: Reals, next_states: Reals
) -> None:
    """Take one optimiser step on a batch of transitions."""
    compute_gradient(learner, states, actions, costs, next_states)
    learner.apply_gradient(LEARNING_RATE, TARGET_UPDATE_RATE)


class ReplayBuffer(Stateful):
    """All transitions of a training, with scaled signals and costs. The first `size` rows are filled."""

    states: Singles = declare_state()
    actions: Integers = declare_state()
    costs: Singles = declare_state()
    next_states: Singles = declare_state()
    size: int = declare_state()


class DoubleQ:
    """A `Trainer` that learns from one batch of its replay buffer after each decision."""

    def __init__(self, parameters: ControlParameters, target_index: int, streams: Streams) -> None:
        assert parameters.episodes is not None
        self.loads, self.target_index, self.streams = parameters.loads, target_index, streams
        self.episode_count = parameters.episodes
        self.target = parameters.targets[target_index]
        self.observed = OBSERVED_SIGNALS[parameters.observes]
        self.scales = SIGNAL_SCALES[parameters.dimension]
        self.shape = (self.observed.stop, len(parameters.loads))
        self.learner_state, self.buffer = LearnerState(), ReplayBuffer()
        self.states = (self.learner_state, self.buffer)

    def initialise_states(self) -> None:
        """Sample the weights of both networks, and allocate the replay buffer."""
        self.learner_state.initialise_weights(2, *self.shape, self.streams("weights", self.target_index))
        capacity = self.episode_count * EPISODE_DECISIONS
        self.buffer.states = np.zeros((capacity, self.observed.stop), np.float32)
        self.buffer.next_states = np.zeros((capacity, self.observed.stop), np.float32)
        self.buffer.actions = np.zeros(capacity, np.int64)
        self.buffer.costs = np.zeros(capacity, np.float32)
        self.buffer.size = 0

    def list_loops(self) -> list[Loop]:
        """Return one step for each episode."""
        return [Loop(self.episode_count, self._train_on_episode)]

    def collect_results(self) -> Arrays:
        """Return the first network as a policy, and the mean cost of each episode."""
        feature_matrix = np.eye(SIGNAL_COUNT, self.observed.stop) / self.scales[self.observed]
        costs = self.buffer.costs.reshape(1, self.episode_count, EPISODE_DECISIONS).mean(axis=2, dtype=float)
        episodes = np.arange(1, self.episode_count + 1)
        return {
            "weights": Learner(self.learner_state, *self.shape).online.export_policy(feature_matrix)[None],
            "learning_curve": costs * self.scales[DENSITY],
            "experience": episodes * (BURN_IN_DECISIONS + EPISODE_DECISIONS) * DECISION_INTERVAL,
        }

    def _train_on_episode(self, chunk: Chunk, episode_index: int) -> None:
        learner, buffer = Learner(self.learner_state, *self.shape), self.buffer
        states, actions, costs, next_states = buffer.states, buffer.actions, buffer.costs, buffer.next_states
        first_row = episode_index * EPISODE_DECISIONS

        # Sample everything first, so that an episode that resumes in another chunk gets the same numbers.
        rng = self.streams("training", self.target_index, episode_index)
        random_actions = rng.integers(len(self.loads), size=EPISODE_DECISIONS)
        is_exploring = rng.random(EPISODE_DECISIONS) < EXPLORATION_RATE
        buffer_sizes = first_row + 1 + np.arange(EPISODE_DECISIONS)[:, None]
        batches = rng.integers(buffer_sizes, size=(EPISODE_DECISIONS, BATCH_SIZE))

        with chunk.open_episode(rng) as episode:
            for row in range(buffer.size, first_row + EPISODE_DECISIONS):
                decision = row - first_row
                states[row] = (episode.get_signals(decision) / self.scales)[self.observed]
                if episode_index < CONSTANT_LOAD_EPISODES:
                    actions[row] = episode_index % len(self.loads)
                elif is_exploring[decision]:
                    actions[row] = random_actions[decision]
                else:
                    actions[row] = learner.online(states[row : row + 1])[0].argmin()
                episode.apply_load(self.loads[actions[row]], decision + 1)
                signals = episode.get_signals(decision + 1)
                next_states[row] = (signals / self.scales)[self.observed]
                costs[row] = abs(signals[DENSITY] - self.target) / self.scales[DENSITY]
                if row + 1 >= BATCH_SIZE:
                    batch = batches[decision]
                    train_on_batch(learner, states[batch], actions[batch], costs[batch], next_states[batch])
                buffer.size = row + 1
        chunk.budget -= EPISODE_DECISIONS * UPDATE_WORK
