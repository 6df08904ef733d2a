"""The response task: the authors' results, accuracy, learning, and controls that must not learn."""

import json
import subprocess
import sys

import numpy as np
import pytest

import solver
from solver import SpringNetwork
from solver.errors import RunError, StudyWarning
from solver.learning import train
from solver.learning.model import ModelParameters
from solver.learning.tasks.pulses import PulseParameters
from tests.learning.cases import compute_relative_deviation, sample_parameters, train_with_converged_euler


@pytest.mark.parametrize("case", ["first", "second"])
@pytest.mark.parametrize(("accuracy", "limit"), [(0.01, 0.01), (1e-3, 1e-3)])
def test_target_strain_matches_the_authors_program(reference, case, accuracy, limit):
    directory = reference / "learning"
    expected = json.loads((directory / f"{case}.json").read_text())
    results = train(
        cycles=len(expected["target_strain"]) - 1,
        network={"nodes": directory / "node_positions.txt", "neighbors": directory / "node_neighbors.txt"},
        model={"protein": "instant"},
        drive={"warmup_cycles": 3},
        task={"sources": [expected["source"]], "targets": [expected["target"]], "source_stretch": 1.0},
        integrator={"accuracy": accuracy},
    )
    assert (
        compute_relative_deviation(results, {"target_strain": np.array(expected["target_strain"])[:, None]})
        < limit
    )


@pytest.mark.parametrize("count", [7, pytest.param(40, marks=pytest.mark.slow)])
def test_default_tolerances_match_euler_for_random_parameters(count):
    relative_deviations, goal_deviations = [], []
    for seed in range(count):
        parameters = sample_parameters(seed) | {"cycles": 20}
        results, expected = train(**parameters), train_with_converged_euler(parameters)
        relative_deviations.append(compute_relative_deviation(results, expected))
        goal_deviations.append(np.abs(results["target_strain"] - expected["target_strain"]).max() / 0.25)
    assert np.mean(np.array(relative_deviations) < 0.01) >= 0.85
    assert max(goal_deviations) < 0.01


@pytest.mark.parametrize("count", [2, pytest.param(40, marks=pytest.mark.slow)])
def test_generated_networks_learn(count):
    assert np.mean([train(seed=seed)["final_error"] < 0.02 for seed in range(count)]) >= 0.9


def test_multiple_targets_reach_their_goals():
    results = train(cycles=300, task={"source_stretch": [0.5, 0.2], "target_strain": [-0.2, 0.1]})
    np.testing.assert_allclose(results["target_strain"][-1], [-0.2, 0.1], atol=0.015)
    np.testing.assert_allclose(
        results["source_strain"], [0.5, 0.2] * results["initial_rest_length"][results["source_edge"]]
    )


def test_sources_and_targets_never_learn():
    results = train(cycles=5)
    changed = results["rest_length"] != results["initial_rest_length"]
    assert changed.any()
    assert not changed[results["source_edge"]].any() and not changed[results["target_edge"]].any()


@pytest.mark.parametrize("name", ["mechanosensitivity", "contractility"])
def test_without_the_feedback_no_rest_length_changes(name):
    results = train(cycles=10, model={name: 0})
    assert np.array_equal(results["rest_length"], results["initial_rest_length"])


@pytest.mark.parametrize(
    "parameters", [{"model": {"threshold": 0}}, {"drive": {"rise_time": 50, "fall_time": 50}}]
)
def test_controls_do_not_learn(parameters):
    results = train(cycles=100, **parameters)
    assert results["final_error"] > 0.9 * results["initial_error"]


@pytest.mark.parametrize("cycles", [50, pytest.param(700, marks=pytest.mark.slow)])
def test_a_slow_symmetric_drive_does_not_learn_from_the_ramp(cycles):
    parameters = {"cycles": cycles, "drive": {"rise_time": 410, "fall_time": 410}}
    error_ratios = [
        run["final_error"] / run["initial_error"]
        for run in (train(**parameters), train_with_converged_euler(parameters, 0.2))
    ]
    assert error_ratios[0] == pytest.approx(error_ratios[1], abs=0.03 * cycles / 700)


def test_the_assembled_jacobian_gives_the_same_run():
    parameters = {"cycles": 3, "network": {"size": 30}}
    assert (
        compute_relative_deviation(
            train(**parameters, integrator={"linear_solver": "direct"}), train(**parameters)
        )
        < 0.005
    )


def test_stiff_network_matches_euler():
    parameters = {"cycles": 5, "network": {"size": 30}, "model": {"stiffness": 100}}
    parameters["drive"] = {"amplitude": 50, "fall_time": 200}
    assert compute_relative_deviation(train(**parameters), train_with_converged_euler(parameters, 0.1)) < 0.01


def test_block_jacobi_with_factorisations_matches_euler():
    parameters = {"cycles": 3, "network": {"size": 600}}
    assert compute_relative_deviation(train(**parameters), train_with_converged_euler(parameters, 0.1)) < 0.01


@pytest.mark.parametrize("method", ["cvode", "explicit"])
def test_a_collapsed_edge_is_an_error(method):
    with pytest.raises(RunError, match=r"In cycle \d+, the edge between nodes \d+ and \d+ .* collapsed"):
        train(
            cycles=200,
            model={"learning_rate": 300, "threshold": 1e-4},
            drive={"amplitude": 5, "fall_time": 200},
            task={"target_strain": 8.0},
            network={"size": 30},
            integrator={"method": method},
        )


def test_an_unstable_explicit_step_is_an_error():
    with pytest.raises(RunError, match=r"integrator\.step = 0\.5 is unstable"):
        train(cycles=1, integrator={"method": "explicit", "step": 0.5})


def test_zero_cycles_leave_the_network_unchanged():
    results = train(cycles=0, drive={"warmup_cycles": 0})
    assert results["error"].shape == (1,)
    assert results["final_error"] == pytest.approx(results["initial_error"])
    assert results["rms_prestrain"] < 1e-8


def test_work_equals_frictional_dissipation():
    """A slow force F(t) on one free node, attached to a unit spring, dissipates the integral of (dF/dt)^2."""
    line = SpringNetwork(
        np.array([[0.0, 0], [1, 0], [2, 0], [0, 1]]), np.array([[0, 1], [1, 2], [0, 3]]), np.ones(3)
    )
    task = {
        "type": "pulses",
        "feedback": "constant",
        "sources": [[0, 1]],
        "targets": [[1, 2]],
        "source_stretch": 0,
    }
    drive = {"amplitude": 0.1, "rise_time": 100, "fall_time": 200}
    results = train(line, cycles=1, model={"contractility": 0}, drive=drive, task=task)
    assert results["work"][1] == pytest.approx(0.1**2 * (1 / 100 + 1 / 200), rel=0.03)


def test_the_default_input_buckles_no_network_and_the_papers_is_flagged():
    def apply_input(seed, **task):
        return train(seed=seed, cycles=0, drive={"warmup_cycles": 0}, task={"probes": 0, **task})

    assert max(apply_input(seed)["rms_prestrain"] for seed in range(30)) < 1e-8
    runs = [apply_input(seed, source_stretch=1.0) for seed in range(30)]
    is_buckled = [bool(run["rms_prestrain"] > 1e-6) for run in runs]
    assert any(is_buckled)
    assert [bool(run["inverted_triangles"]) for run in runs] == is_buckled
    assert [bool(run["input_inverted_triangles"]) for run in runs] == is_buckled
    assert ["buckled" in str(run.get("warning")) for run in runs] == is_buckled


@pytest.mark.parametrize("inputs", [[0.5, -0.499], [0.5, -0.5]])
def test_gain_is_normalised_by_the_input_magnitude(inputs):
    results = train(cycles=0, task={"source_strain": inputs})
    assert results["gain"] == pytest.approx(results["trained_response"][-1] / 0.5, rel=0.01)


def test_parameter_objects_and_dicts_give_the_same_defaults():
    for section, parameters, instance in (
        ("model", {"rule": "stiffness"}, ModelParameters(rule="stiffness")),
        ("task", {"type": "pulses"}, PulseParameters()),
    ):
        runs = [train(cycles=2, **{section: value}) for value in (parameters, instance)]
        np.testing.assert_array_equal(*(run["target_strain"] for run in runs))


@pytest.mark.parametrize(("amplitude", "threshold"), [(1000, 1e-7), (0.5, 1e-6)])
def test_the_work_on_stiff_springs_is_converged(amplitude, threshold):
    model = {"stiffness": 1420, "threshold": threshold, "learning_rate": 1.5}
    parameters = {"cycles": 8, "model": model, "drive": {"amplitude": amplitude}}
    tighter = train(**parameters, integrator={"accuracy": 0.0005})
    assert train(**parameters)["total_work"] == pytest.approx(tighter["total_work"], rel=0.03)


def test_the_work_of_a_weak_drive_is_converged():
    parameters = {"seed": 2, "task": {"type": "adaptation"}}
    run, tighter = train(**parameters), train(**parameters, integrator={"accuracy": 3e-4})
    assert tighter["work"].max() < 1e-6 and run["work"][1:].min() > 0
    assert run["total_work"] == pytest.approx(tighter["total_work"], rel=0.05)


def test_unresolvable_drive_asymmetry_is_rejected():
    with pytest.raises(ValueError, match=r"rise_time 1e-06 and fall_time 1e\+07 differ"):
        train(cycles=1, drive={"rise_time": 1e-6, "fall_time": 1e7}, integrator={"linear_solver": "direct"})


def test_a_sparse_solver_that_fails_at_once_does_not_abort_the_process(laws):
    script = f"""
import gc, solver.learning
try:
    solver.learning.train(
        cycles=1, network={{"size": 20}}, drive={{"warmup_cycles": 0}},
        model={{"rule": "{laws}:never_finite"}},
        integrator={{"linear_solver": "direct"}},
    )
except solver.RunError:
    print("rejected")
gc.collect()
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("rejected\n")


def test_a_direct_call_warns_as_the_command_line_does():
    with pytest.warns(StudyWarning, match="each fall undoes its rise"):
        train(cycles=1, model={"threshold": 0})


@pytest.mark.parametrize(("cycles", "accuracy"), [(400, 0.01), (3, 1e-4)])
def test_a_small_goal_is_resolved_when_no_edge_learns(cycles, accuracy):
    """The signal stays under this threshold, so the error must stay constant."""
    run = solver.train(
        replica=2,
        cycles=cycles,
        model={"rule": "stiffness", "learning_rate": 1000, "threshold": 1e-6, "threshold_decay": 0.01},
        task={"source_strain": 0.01},
        integrator={"accuracy": accuracy},
    )
    assert np.abs(run["goal"]) < 1e-3 and np.abs(run["stiffness"] - 1).max() < 1e-3
    assert np.ptp(run["error"].values) < 0.005


@pytest.mark.parametrize("seeds", [(19, 30, 125), pytest.param(range(200), marks=pytest.mark.slow)])
def test_default_networks_rarely_snap(seeds):
    """The three quick seeds have a short boundary edge that buckles if it is the target."""
    snap_count = sum(train(seed=seed, task={"probes": 0})["snap_cycle"] >= 0 for seed in seeds)
    assert snap_count <= len(seeds) // 200


@pytest.mark.parametrize("law", ["rule", "tension"])
def test_a_non_finite_law_under_cvode_gives_no_hint_about_the_explicit_step(laws, law):
    with pytest.raises(RunError, match=f"model.{law}|never_finite") as failure:
        train(cycles=1, network={"size": 20}, model={law: f"{laws}:never_finite"})
    assert "integrator.step" not in str(failure.value)
