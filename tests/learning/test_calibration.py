"""Defaults that follow the size of the task, convergence, and warnings when a run cannot learn."""

import numpy as np
import pytest

import solver
from solver.learning import train
from solver.learning.parameters import LearnParameters
from solver.learning.validation import collect_parameter_warnings
from tests.learning.reference_solvers import ALLOSTERY

SMALL = {"network": {"size": 40}}
STIFFNESS = {"model": {"rule": "stiffness"}}
# A rigid strip of triangles with no redundant edge, so that no edge can be strained at equilibrium
STRIP = solver.SpringNetwork(
    [(index, index % 2) for index in range(8)],
    [(index, index + step) for step in (1, 2) for index in range(8 - step)],
)


def build_scaled_task(name, scale):
    return {
        "stiffness": STIFFNESS | {"task": {"source_strain": 0.1 * scale}},
        "rest length": {"task": {"source_stretch": 0.03 * scale, "target_strain": -0.025 * scale}},
        "adaptation": {"task": {"type": "adaptation", "episodes": [[0.02 * scale, 0.05 * scale]]}},
        "baseline": STIFFNESS | {"protocol": "gradient", "task": {"source_strain": 1e-3 * scale**4}},
    }[name]


@pytest.mark.parametrize("name", ["stiffness", "rest length", "adaptation", "baseline"])
def test_a_task_scaled_in_amplitude_learns_the_same(name):
    large, small = (
        train(seed=1, cycles=100, **SMALL, **build_scaled_task(name, scale)) for scale in (1, 0.3)
    )
    curves = [run["error"] / run["error"][0] for run in (large, small)]
    assert curves[0][-1] < 0.7
    np.testing.assert_allclose(*curves, atol=0.03)


@pytest.mark.parametrize(
    "overrides", [{"task": {"source_strain": 0.01}}, {"network": {"size": 60, "coordination": 4.2}}]
)
def test_the_stiffness_rule_learns_from_a_weak_signal(overrides):
    assert train(**SMALL | STIFFNESS | overrides)["final_error"] < 0.05


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    [{"task": {"source_strain": strain}} for strain in (0.01, 0.1, 1)] + [{"network": {"coordination": 4.2}}],
)
def test_the_stiffness_rule_learns_on_twenty_networks(overrides):
    errors = [train(seed=seed, **STIFFNESS, **overrides)["final_error"] for seed in range(100, 120)]
    assert np.median(errors) < 0.05


def test_explicit_values_are_not_calibrated_and_calibrated_ones_are_recorded():
    overrides = {"cycles": 3, "task": {"source_strain": 0.1}}
    automatic = solver.train({"size": 40}, model={"rule": "stiffness", "threshold": 1e-6}, **overrides)
    assert automatic.threshold == 1e-6 and automatic.learning_rate > 1e4
    assert automatic.parameters.model.learning_rate == automatic.learning_rate
    explicit = solver.train({"size": 40}, model=automatic.parameters.model, **overrides)
    np.testing.assert_allclose(explicit.stiffness, automatic.stiffness, rtol=1e-3)


@pytest.mark.parametrize("task", [{"target_gain": 2}, {"target_strain": 0.01}])
def test_a_target_that_cannot_respond_is_reported(task):
    with pytest.warns(solver.StudyWarning, match="cannot respond"):
        run = train(STRIP, cycles=5, task={"sources": [[0, 1]], "targets": [[6, 7]]} | task, **STIFFNESS)
    assert not run["converged"]


def test_outputs_that_depend_on_no_trainable_edge_are_reported():
    network = solver.train({"size": 40}, cycles=0, protocol="gradient").network
    frozen = solver.SpringNetwork(network.positions, network.edges, trainable=np.zeros(len(network.edges)))
    with pytest.warns(solver.StudyWarning, match="do not depend on any trainable edge"):
        train(frozen, protocol="gradient", cycles=3)


def test_a_baseline_runs_to_its_tolerance_unless_cycles_is_explicit():
    overrides = SMALL | {"protocol": "gradient", "step_size": 0.02, "snapshots": 3}
    limited, run = train(cycles=200, **overrides), train(**overrides)
    assert limited["final_error"] > 1e-3 and not limited["converged"]
    assert run["final_error"] < 1e-6 and run["converged"]
    assert run["snapshot_cycle"][-1] == run["training_cycles"] == len(run["error"]) - 1 > 200
    assert 1e-4 < train(tolerance=0.01, **SMALL, protocol="coupled")["final_error"] < 0.01


@pytest.mark.slow
def test_gradient_descent_reaches_ten_goals():
    overrides = STIFFNESS | {"protocol": "gradient", "network": {"size": 64}, "task": {"target_count": 10}}
    assert np.median([train(seed=seed, **overrides)["final_error"] for seed in range(5)]) < 1e-6


def test_the_tolerance_of_a_baseline_is_relative():
    run = train(protocol="coupled", task={"source_strain": 1e-5}, **SMALL, **STIFFNESS)
    assert run["final_error"] < 1e-6 and run["converged"]


def test_a_baseline_that_cannot_reach_its_goal_stops_and_warns():
    model = {"rule": "stiffness", "min_stiffness": 0.99, "max_stiffness": 1.01}
    with pytest.warns(solver.StudyWarning, match="stays above tolerance"):
        run = train(protocol="gradient", model=model, **SMALL)
    assert not run["converged"] and run["training_cycles"] == 200


def test_the_motors_record_whether_they_converged():
    assert [int(train(cycles=cycles, **SMALL)["converged"]) for cycles in (5, 700)] == [0, 1]


@pytest.mark.parametrize(
    ("overrides", "temperature", "warns"),
    [
        ({}, 1e-4, True),
        ({}, 1e-9, True),
        ({}, 1e-10, False),
        ({"task": {"target_strain": -0.025}}, 1e-10, True),
        ({"model": {"threshold": 4e-6}}, 1e-9, False),
        (STIFFNESS, 1e-4, True),
        (STIFFNESS, 1e-12, False),
    ],
)
def test_noise_that_prevents_learning_warns(overrides, temperature, warns):
    messages = collect_parameter_warnings(LearnParameters(noise={"temperature": temperature}, **overrides))
    assert any("noise.temperature" in message for message in messages) == warns


@pytest.mark.parametrize("size", [1e300, 1e-300])
def test_a_direction_of_any_length_is_normalised(size):
    task = ALLOSTERY | {"output_nodes": [{"node": [13, 0], "direction": [0, size], "goal": -0.1}]}
    assert train(cycles=0, protocol="gradient", task=task, **SMALL)["output_direction"].tolist() == [[0, 1]]


@pytest.mark.parametrize("network", [{"size": 108}, STRIP])
@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"fixed_nodes": [[-13000, 0]]}, "task.fixed_nodes: .* far outside"),
        (
            {"input_nodes": [{"node": [-13000, 0], "displacement": [1, 0]}]},
            "task.input_nodes: .* far outside",
        ),
        ({"output_nodes": [{"node": [0, 1e300], "direction": [1, 0]}]}, "task.output_nodes"),
        ({"input_nodes": [{"node": 0, "displacement": [1e-300, 0]}]}, "displacement: should have a length"),
    ],
)
def test_points_and_displacements_out_of_range_are_rejected(network, task, message):
    with pytest.raises(solver.StudyError, match=message):
        solver.train(network, cycles=0, task=task)
