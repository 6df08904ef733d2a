"""Invariance of training under translation, rotation, a change of units and a permutation of the nodes."""

import numpy as np
import pytest

from solver import SpringNetwork
from solver.learning import train
from solver.network.packing import generate_packed_network

CYCLES = 40
NETWORK = generate_packed_network(50, 2, np.random.default_rng(12))
SOURCE, TARGET = NETWORK.edges[NETWORK.find_hull_edges()[[0, -1]]].tolist()
RULE_PARAMETERS = {
    "rest_length": ({"contractility": 0.5, "learning_rate": 5.0}, 0.5),
    "stiffness": ({"contractility": 5.0, "learning_rate": 1000.0}, 5.0),
}


def train_in_units(rule="rest_length", network=NETWORK, length=1.0, time=1.0, nodes=None, **task):
    """Train with all parameters converted, so that the unit length is `length` and the unit time `time`."""
    (model, amplitude), force = RULE_PARAMETERS[rule], length / time
    learns_stiffness = rule == "stiffness"
    model = {
        "rule": rule,
        "stiffness": 1 / time,
        "contractility": model["contractility"] * force,
        "mechanosensitivity": 0.1 / force,
        "learning_rate": model["learning_rate"] / (length**2 * time if learns_stiffness else 1),
        "threshold": 1e-6 * force * (length if learns_stiffness else 1),
        **{"motor_unbinding": 0.5 / time, "motor_binding": 1 / time, "protein_unbinding": 50 / time},
    }
    drive = {"amplitude": amplitude / time, "rise_time": 20 * time, "fall_time": 800 * time}
    if not task:
        pairs = np.array([[SOURCE], [TARGET]]) if nodes is None else nodes[[[SOURCE], [TARGET]]]
        task = {"sources": pairs[0].tolist(), "targets": pairs[1].tolist(), "source_stretch": 0.3}
        task |= {} if learns_stiffness else {"target_strain": -0.25 * length}
    network = SpringNetwork(network.positions * length, network.edges)
    return train(network, cycles=CYCLES, model=model, drive=drive, task=task)


@pytest.fixture(scope="module")
def reference_runs():
    return {rule: train_in_units(rule) for rule in RULE_PARAMETERS}


def assert_runs_match(run, expected, length=1.0, time=1.0):
    assert expected["error"][-1] < 0.9 * expected["error"][0]
    deviation = np.abs(run["target_strain"] / length - expected["target_strain"]).max()
    assert deviation < 0.01 * np.abs(expected["goal"]).max()
    assert run["gain"] == pytest.approx(expected["gain"], rel=0.02)
    assert run["total_work"] * time / length**2 == pytest.approx(expected["total_work"], rel=0.05)
    assert run["inverted_triangles"] == expected["inverted_triangles"] == 0


@pytest.mark.parametrize("rule", RULE_PARAMETERS)
@pytest.mark.parametrize(("length", "time"), [(1e-6, 1), (1e3, 1), (1, 1e-3), (1, 60)])
def test_results_are_invariant_under_a_change_of_units(reference_runs, rule, length, time):
    assert_runs_match(train_in_units(rule, length=length, time=time), reference_runs[rule], length, time)


@pytest.mark.parametrize("translation", [1e6, -1e7])
def test_results_are_invariant_under_translation(reference_runs, translation):
    translated = SpringNetwork(NETWORK.positions + translation)
    np.testing.assert_array_equal(translated.edges, NETWORK.edges)
    run = train_in_units(network=translated)
    assert_runs_match(run, reference_runs["rest_length"])
    np.testing.assert_allclose(
        run["position"] - translation, reference_runs["rest_length"]["position"], atol=0.01
    )


def test_results_are_invariant_under_rotation_and_permutation(reference_runs):
    rng = np.random.default_rng(0)
    rotation, order = np.linalg.qr(rng.normal(size=(2, 2)))[0], rng.permutation(len(NETWORK.positions))
    new_index = np.argsort(order)
    network = SpringNetwork(NETWORK.positions[order] @ rotation, rng.permutation(new_index[NETWORK.edges]))
    assert_runs_match(train_in_units(network=network, nodes=new_index), reference_runs["rest_length"])


def test_edge_selection_is_invariant_under_rotation():
    rotated = SpringNetwork(NETWORK.positions @ [[0.6, 0.8], [-0.8, 0.6]])
    for seed in range(5):
        first, second = (train(network, seed=seed, cycles=0) for network in (NETWORK, rotated))
        assert (first["source_edge"], first["target_edge"]) == (second["source_edge"], second["target_edge"])


def test_classification_is_invariant_under_a_change_of_units():
    runs = [
        train_in_units(
            length=length, type="classification", target_strain=0.25 * length, source_count=4, tests=1
        )
        for length in (1, 1e-6)
    ]
    np.testing.assert_array_equal(runs[0]["target_edge"], runs[1]["target_edge"])
    np.testing.assert_allclose(runs[0]["test_strain"], runs[1]["test_strain"] * 1e6, atol=0.0025)


def train_with_amplitude(rule, amplitude, **integrator):
    """Train with the input, the goal, the threshold and the learning rate scaled for `amplitude`."""
    power = 2 if rule == "stiffness" else 1  # of the amplitude in the rule's signal
    model = {"rule": rule, "threshold": 1e-6 * amplitude**power}
    task = {"sources": [SOURCE], "targets": [TARGET], "source_strain": amplitude, "probes": 0}
    if rule == "stiffness":
        model["learning_rate"] = 1000 / amplitude**2
    else:
        task["target_strain"] = -0.25 * amplitude
    return train(NETWORK, cycles=100, model=model, task=task, integrator=integrator)


@pytest.mark.parametrize("rule", RULE_PARAMETERS)
def test_the_learning_curve_is_invariant_under_a_small_amplitude(rule):
    """Both amplitudes are in the linear regime."""
    run, expected = train_with_amplitude(rule, 1e-4), train_with_amplitude(rule, 1e-2, accuracy=0.003)
    assert expected["error"][-1] < 0.9 * expected["error"][0] and run["snap_cycle"] < 0
    np.testing.assert_allclose(run["error"], expected["error"], atol=0.01)
