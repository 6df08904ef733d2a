import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from solver.control import double_q
from solver.control.policy import SIGNAL_COUNT, create_workspace, select_greedy_action
from solver.control.q_network import Learner, LearnerState


def create_learner(network_count, input_count, action_count, rng):
    state = LearnerState()
    state.initialise_weights(network_count, input_count, action_count, rng)
    return Learner(state, input_count, action_count)


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    state = create_learner(2, 3, 5, rng).state
    state.weights = state.weights.astype(float)
    state.target_weights = state.weights + 0.1 * rng.normal(size=state.weights.shape)
    learner = Learner(state, 3, 5)
    states, next_states = rng.normal(size=(2, 8, 3))
    actions, costs = rng.integers(5, size=8), rng.random(8)

    def compute_loss():
        q, target_q = (
            40 / (1 + np.exp(-z / 10)) for z in (learner.online(states), learner.target(next_states))
        )
        td_target = costs + 0.9 * np.maximum(target_q[0].min(axis=1), target_q[1].min(axis=1))
        return ((q[:, np.arange(8), actions] - td_target) ** 2).mean(axis=1).sum()

    double_q.compute_gradient(learner, states, actions, costs, next_states)
    weights, differences = state.weights.reshape(-1), []
    for index in range(0, len(weights), 3):
        weights[index] += 1e-6
        above = compute_loss()
        weights[index] -= 2e-6
        differences.append((above - compute_loss()) / 2e-6)
        weights[index] += 1e-6
    assert learner.gradient.weights.ravel()[::3] == pytest.approx(differences, abs=1e-7)
    assert np.abs(differences).max() > 0.1


def test_learner_solves_small_decision_process():
    """On a ring of three states, staying has the lower immediate cost, but moving to state 2 is optimal."""
    cost = np.array([[1.0, 1.5], [2.0, 2.5], [0.0, 1.0]])  # (state, stay or move)
    next_state = np.array([[0, 1], [1, 2], [2, 0]])
    exact = np.zeros((3, 2))
    for _ in range(300):
        exact = cost + double_q.DISCOUNT * exact.min(axis=1)[next_state]

    rng = np.random.default_rng(0)
    learner = create_learner(2, 3, 2, rng)
    features = np.eye(3, dtype=np.float32)
    for _ in range(12_000):
        states, actions = rng.integers(3, size=32), rng.integers(2, size=32)
        costs = (1 + cost[states, actions]).astype(np.float32)  # Q cannot reach 0, so each step costs 1 more
        double_q.train_on_batch(
            learner, features[states], actions, costs, features[next_state[states, actions]]
        )
    learned = double_q.compute_q(learner.online(features)[0])
    assert learned.argmin(axis=1).tolist() == exact.argmin(axis=1).tolist() == [1, 1, 0]
    assert learned == pytest.approx(exact + 1 / (1 - double_q.DISCOUNT), abs=0.2)


def test_first_adam_step_is_learning_rate_times_gradient_sign():
    learner = create_learner(1, 2, 2, np.random.default_rng(0))
    start = learner.online.weights.copy()
    gradient = np.random.default_rng(1).choice([-30, -0.1, 0.01, 5], start.shape)
    learner.gradient.weights[:] = gradient
    learner.apply_gradient(0.01, 0.25)
    assert learner.online.weights - start == pytest.approx(-0.01 * np.sign(gradient), rel=1e-3)
    assert learner.target.weights - start == pytest.approx(-0.0025 * np.sign(gradient), rel=1e-3)


@given(st.integers(0, 10_000), st.integers(1, 9), st.integers(2, 80))
def test_compiled_policy_matches_numpy_network(seed, features, actions):
    rng = np.random.default_rng(seed)
    network = create_learner(1, features, actions, rng).online
    feature_matrix, offset = rng.normal(size=(SIGNAL_COUNT, features)), rng.normal(size=features)
    weights, workspace = network.export_policy(feature_matrix, offset), create_workspace()
    for signals in rng.normal(scale=5, size=(10, SIGNAL_COUNT)):
        workspace[0, :SIGNAL_COUNT] = signals
        costs = network(signals[None] @ feature_matrix + offset)[0, 0]
        assert costs[select_greedy_action(weights, actions, workspace)] == pytest.approx(
            costs.min(), abs=1e-4
        )
