"""Reduced versions of the paper's experiments. The presets measure them in full.

One network in ten can be an outlier, so such tests take the median of three. A test of a single
network has a margin that ten seeds keep.
"""

import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid

from solver.learning import train
from solver.learning.parameters import LearnParameters
from solver.learning.tasks.pulses import Phase
from solver.learning.validation import estimate_required_cycles

QUICK = {
    "network": {"size": 50},
    "integrator": {"method": "explicit", "step": 0.2},
    "drive": {"fall_time": 80},
}


def train_three_networks(**overrides):
    return [train(seed=seed, **overrides) for seed in range(3)]


def compute_median(runs, name):
    return np.median([run[name] for run in runs])


def test_the_floor_falls_with_activity_as_predicted():
    for contractility in (0.1, 0.5):
        overrides = {
            "cycles": 400,
            "model": {"contractility": contractility, "learning_rate": 5 / contractility},
        }
        assert (
            0.5
            < train(**overrides)["final_error"]
            / LearnParameters(**overrides).create_task().estimate_error_floor()
            < 2
        )


def test_a_low_threshold_slows_learning_as_predicted():
    overrides = {"cycles": 1500, "network": {"size": 50}, "model": {"threshold": 3e-7}}
    required_cycles = np.median([np.argmax(run["error"] < 0.05) for run in train_three_networks(**overrides)])
    assert 0.5 < required_cycles / estimate_required_cycles(LearnParameters(**overrides)) < 2


@pytest.mark.parametrize("protein", ["instant", "dynamic"])
def test_motors_are_the_memory_kernel_applied_to_the_strain(protein):
    """m = beta [e(t) - integral of ku exp(-ku (t - s)) e(s) ds], for a strain counted from the start."""
    model = {"protein": protein} | ({"protein_unbinding": 500} if protein == "dynamic" else {})
    overrides = {"drive": {"fall_time": 80}, "trace": {"samples": 2000}, "integrator": {"accuracy": 1e-3}}
    results = train(cycles=1, model=model, **overrides)
    time, strain = results["trace_time"][:, None], results["trace_strain"] - results["trace_strain"][0]
    motors = results["trace_active_force"] / 0.5
    rate = np.gradient(strain, time[:, 0], axis=0)
    past = cumulative_trapezoid(
        np.exp(0.5 * time) * rate, time[:, 0], axis=0, initial=0
    )  # the kernel, by parts
    expected = np.exp(-0.5 * time) * (motors[0] + 0.1 * past)
    assert (np.abs(motors - expected).max(axis=0) < 0.01 * np.abs(motors).max(axis=0)).all()


def test_a_trace_does_not_change_a_cvode_run():
    np.testing.assert_array_equal(train(cycles=3, trace={})["error"], train(cycles=3)["error"])


def test_the_rest_length_rule_learns_an_offset():
    results = train(cycles=300)
    assert results["trained_response"][-1] == pytest.approx(-0.25, abs=0.01)
    assert results["offset"] - results["untrained_response"][0] == pytest.approx(
        results["trained_response"][-1] - results["untrained_response"][-1], rel=0.1
    )
    assert results["rms_prestrain"] > 1e-3


def test_the_stiffness_rule_learns_a_gain():
    runs = train_three_networks(model={"rule": "stiffness"}, task={"probes": 0})
    assert compute_median(runs, "final_error") < 0.1
    assert np.median([run["gain"] / run["untrained_gain"] for run in runs]) == pytest.approx(2, rel=0.1)
    for run in runs:
        assert run["rms_prestrain"] < 1e-8
        assert 0.05 <= run["stiffness"].min() < 1 < run["stiffness"].max() <= 3


def test_the_printed_stiffness_rule_increases_the_error():
    results = train(cycles=50, model={"rule": "stiffness", "stiffness_sign": "plus"})
    assert results["final_error"] > results["initial_error"]


def test_stiffnesses_at_a_bound_are_flagged():
    results = train(cycles=30, model={"rule": "stiffness", "min_stiffness": 0.99, "max_stiffness": 1.01})
    assert results["bounded_edges"] == np.isin(results["stiffness"], [0.99, 1.01]).sum() > 0


def test_classification_learns_and_shuffled_labels_train_other_targets():
    results = train(cycles=250, task={"type": "classification", "tests": 1})
    assert results["accuracy"] >= 0.95 and results["score"] >= 0.95
    assert results["test_score"][0] == 0
    shuffled = train(cycles=20, task={"type": "classification", "labels": "shuffled", "tests": 1})
    assert 0 < np.mean(shuffled["shown_class"] == results["shown_class"][:21]) < 1


def test_adaptation_recovers_from_each_perturbation():
    paper_episodes = [[0.5, 0.5, 0.5], [1.0, 0.2, 0.6], [0.2, 0.9, 0.3]]
    results = train(task={"type": "adaptation", "episodes": paper_episodes}, model={"threshold": 1e-6})
    assert (results["episode_last_error"] < 0.01).all()
    # A perturbation may happen to spare the targets, so the strongest one is taken.
    assert np.max(results["episode_first_error"] / results["episode_last_error"]) > 5
    frozen = train(cycles=6, task={"type": "adaptation"}, model={"mechanosensitivity": 0})
    np.testing.assert_allclose(frozen["episode_last_error"], frozen["episode_first_error"], rtol=0.05)


def test_pulses_settle_only_with_feedback():
    task = {"type": "pulses", "probes": 0}
    steep = train_three_networks(task=task)
    # Constant pulses go on until an edge collapses, which can take as few as 200 cycles.
    constant = train(cycles=100, task=task | {"pulse_ratio": 1.2, "feedback": "constant"})
    assert max(run["late_drift"] for run in steep) < 0.005 < constant["late_drift"]
    assert all(run["length_change"] < -0.01 for run in (*steep, constant))
    assert compute_median(steep, "phase") == Phase.CONSERVED_GEOMETRY


@pytest.mark.parametrize(("ratio", "learns"), [(0.9, False), (1.1, True)])
def test_pulses_cause_learning_above_a_ratio_of_one(ratio, learns):
    results = train(cycles=3, task={"type": "pulses", "pulse_ratio": ratio})
    assert (results["phase"] != Phase.NO_LEARNING) == learns


def test_weak_pulses_warn():
    assert "too weak" in str(train(cycles=1, task={"type": "pulses"}, drive={"amplitude": 1e-6})["warning"])


def test_ungated_turnover_has_the_statistics_of_a_two_state_process():
    turnover = {"sever_time": 40, "reconnect_time": 10, "critical_strain": 100}
    results = train(
        cycles=400, model={"learning_rate": 0}, task={"source_stretch": 0}, turnover=turnover, **QUICK
    )
    free = len(results["intact"]) - 2
    cut = results["severed"] - results["reconnected"]
    assert cut[50:].mean() / free == pytest.approx(10 / 50, rel=0.12)
    assert results["severed"][-1] == pytest.approx(400 * free / 50, rel=0.1)
    assert results["survival"][40] == pytest.approx(np.exp(-1), abs=0.12)
    np.testing.assert_allclose(results["degree"], 2 * (free + 2 - cut) / 50)
    assert not results["cuts"][[*results["source_edge"], *results["target_edge"]]].any()


def test_the_gate_protects_strained_edges():
    def count_severed(gate):
        turnover = {"sever_time": 5, "critical_strain": 0, "gate": gate}
        return train(cycles=5, turnover=turnover, **QUICK)["severed"][-1]

    assert count_severed("absolute") == 0 < count_severed("signed")


def test_slow_turnover_allows_learning_and_fast_turnover_does_not():
    overrides = QUICK | {"cycles": 400, "model": {"learning_rate": 20, "threshold": 3e-6}}
    slow = train_three_networks(turnover={"sever_time": 2000}, **overrides)
    assert np.median([run["error"][-100:] for run in slow]) < 0.1
    assert np.median(train(turnover={"sever_time": 5}, **overrides)["error"][-100:]) > 0.3


@pytest.mark.parametrize("rule", ["rest_length", "stiffness"])
def test_training_converges_in_3d(rule):
    results = train(
        cycles=250, network={"dimension": 3, "size": 40}, model={"rule": rule}, task={"probes": 0}
    )
    assert results["final_error"] < (0.03 if rule == "rest_length" else 0.1)
