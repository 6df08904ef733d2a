import copy

import numpy as np
import pytest

from solver.control import double_q, fitted_q, scoring, step_scheduler, training
from solver.control.episode import DENSITY, LAST_LOAD, Episode
from solver.control.parameters import ControlParameters
from solver.control.policy import HIDDEN_WIDTH, SIGNAL_COUNT, Policy, build_pi_weights
from solver.control.training import ControllerTraining, train
from solver.core.random_streams import Streams
from solver.core.simulation import run_to_completion
from solver.errors import RunError
from tests.growth.support import assert_same_results

SMALL = {"targets": [1], "loads": [1, 4, 6, 12], "test_episodes": 200}


def test_stepped_episode_equals_episode_under_policy():
    parameters = ControlParameters()
    stepped, under_policy = (Episode(parameters, np.random.default_rng(4)) for _ in range(2))
    for episode in (stepped, under_policy):
        episode.run_burn_in()
    under_policy.apply_policy(Policy(build_pi_weights(8), np.array(parameters.loads), 1.0), 5)
    for decision in range(5):
        stepped.apply_load(8.0, decision + 1)
    np.testing.assert_array_equal(
        under_policy.get_history(), [stepped.get_signals(decision) for decision in range(6)]
    )


def test_history_pairs_each_load_with_preceding_signals():
    error_weights = np.eye(SIGNAL_COUNT)[-1] - np.eye(SIGNAL_COUNT)[DENSITY]
    episode = Episode(ControlParameters(), np.random.default_rng(0))
    episode.run_burn_in()
    episode.apply_policy(
        Policy(build_pi_weights(10, gain=1e6, error_weights=error_weights), np.array([2.0, 18.0]), 2.0), 100
    )
    history = episode.get_history()
    assert history[1:, LAST_LOAD].tolist() == np.where(history[:-1, DENSITY] < 2, 18, 2).tolist()


def test_fitted_q_beats_best_constant_load(controller):
    results = controller.results
    assert np.all(results["tracking_error"] < 0.65 * results["constant_tracking_error"])


@pytest.mark.parametrize(("method", "episodes"), [("double_q", 500), ("pi", 4), ("fitted_q", 300)])
def test_tirf_signals_alone_beat_best_constant_load(method, episodes):
    results = train(method=method, episodes=episodes, **SMALL).results
    assert results["tracking_error"] < 0.9 * results["constant_tracking_error"]

    weights = results["weights"][0]
    sensitivity = (
        weights[:SIGNAL_COUNT]
        if method == "pi"
        else weights[: SIGNAL_COUNT * HIDDEN_WIDTH].reshape(-1, HIDDEN_WIDTH)
    )
    assert not sensitivity[DENSITY : LAST_LOAD + 1].any()


def test_zero_learning_rate_does_not_learn(monkeypatch):
    monkeypatch.setattr(double_q, "LEARNING_RATE", 0.0)
    results = train(method="double_q", episodes=25, **SMALL).results
    assert results["tracking_error"] > results["constant_tracking_error"] * 0.99


def test_constant_method_equals_its_baseline():
    results = train(method="constant", **SMALL).results
    assert results["constant_load"] == 6
    assert results["tracking_error"] == results["constant_tracking_error"]


def test_target_beyond_loads_is_rejected():
    with pytest.raises(RunError, match=r"cannot reach 4\. .* from 1 to 12 f0"):
        train(**SMALL | {"targets": [1, 4]})


def run_load_scan(parameters, seed):
    run = ControllerTraining(parameters, Streams(seed))
    checkpoint = run.create_state()
    while checkpoint["ScheduleState.completed_steps"] < run.scan_step_count:
        run.advance_chunk(checkpoint)
    return checkpoint["TrainingState.load_scan"]


def test_load_scan_noise_does_not_reject_paper_targets():
    parameters = ControlParameters(scheme="frozen", loads=[1, 18])
    for seed in range(20):
        scoring.validate_target_range(parameters, run_load_scan(parameters, seed))
    with pytest.raises(RunError, match="cannot reach 7"):
        scoring.validate_target_range(
            parameters.model_copy(update={"targets": (7,)}), run_load_scan(parameters, 0)
        )


@pytest.mark.parametrize("method", ["fitted_q", "double_q", "pi"])
def test_restart_is_bit_identical_for_any_chunk_size(monkeypatch, method):
    monkeypatch.setattr(fitted_q, "ROUND_EPISODES", 1)
    monkeypatch.setattr(fitted_q, "CENTRING_EPISODES", {2: 2, 3: 2})
    monkeypatch.setattr(double_q, "CONSTANT_LOAD_EPISODES", 1)
    episodes = 1 if method == "pi" else 3
    parameters = ControlParameters(
        method=method, episodes=episodes, targets=[1], loads=[1, 8], test_episodes=2
    )

    def create_training():
        return ControllerTraining(parameters, Streams(), 0 if parameters.subrun_count else None)

    expected = run_to_completion(create_training())
    training._load_scan_cache.clear()
    monkeypatch.setattr(step_scheduler, "CHUNK_WORK", 12_000)
    checkpoint, interrupted_count = create_training().create_state(), 0
    while create_training().get_progress(checkpoint) < 1:
        checkpoint = copy.deepcopy(checkpoint)
        create_training().advance_chunk(checkpoint)
        interrupted_count += checkpoint["ScheduleState.is_episode_interrupted"]
    assert interrupted_count > 30
    assert_same_results(expected, create_training().collect_results(checkpoint))


def test_chunk_ends_inside_episode_of_fast_kinetics(monkeypatch):
    monkeypatch.setattr(step_scheduler, "CHUNK_WORK", 100_000)
    run = ControllerTraining(ControlParameters(method="pi", kinetics={"actin": 1000}), Streams(), 0)
    state = run.create_state()
    run.advance_chunk(state)
    assert state["ScheduleState.completed_steps"] == 0
    assert 0 < state["EpisodeState.front"]["events"] <= 100_000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "observes", "limit"),
    [("double_q", "tirf", 0.46), ("fitted_q", "tirf", 0.42), ("fitted_q", "front", 0.28)],
)
def test_default_tracking_errors_are_within_limits(method, observes, limit):
    runs = [train(replica=replica, method=method, observes=observes).results for replica in range(3)]
    assert np.median([run["mean_tracking_error"] for run in runs]) <= limit
