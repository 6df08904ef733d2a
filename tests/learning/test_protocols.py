"""Coupled learning, the exact gradient, aging and a user's protocol."""

import io
import re
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest

import solver
from solver import SpringNetwork
from solver.cli import main
from solver.core.random_streams import Streams
from solver.learning import solvers, train
from solver.learning.linear import node_solver
from solver.learning.parameters import LearnParameters
from solver.learning.protocols.trial import Trial
from solver.learning.training import NetworkTraining
from solver.learning.training_state import TrainingState
from solver.learning.validation import collect_parameter_warnings
from solver.network.packing import generate_packed_network
from solver.report.learn import generate_figures
from solver.report.style import STYLE
from tests.learning.reference_solvers import (
    ALLOSTERY,
    REGRESSION,
    compute_output_displacements,
    run_dense_coupled_learning,
)

SMALL = {"network": {"size": 40}}
RULES = ["rest_length", "stiffness"]


def build_first_trial(**overrides):
    """Return the `Trial` of the first cycle, and its network state."""
    parameters = LearnParameters(protocol="coupled", **SMALL | overrides)
    training = NetworkTraining(parameters, Streams(1))
    checkpoint = training.create_state()
    for _ in range(2):
        training.advance_chunk(checkpoint)
    run = TrainingState(parameters, Streams(1), checkpoint)
    state = run.build_network_state()
    return Trial(
        state, solvers.LinearResponse(state), 0.01, 0.5, 0 * state.learned, np.random.default_rng
    ), state


def compute_cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    "overrides",
    [
        {"task": ALLOSTERY | {"targets": [[0, 30]], "source_count": 1}},
        {"network": {"size": 20, "dimension": 3}, "task": {"target_count": 2}},
    ],
)
def test_the_gradient_matches_finite_differences(rule, overrides):
    trial, state = build_first_trial(model={"rule": rule, "tension": "cubic"}, **overrides)

    def compute_cost(change):
        other = state.copy()
        other.learned += change
        return (other.outputs.compute_residuals(solvers.relax_network(other).system) ** 2).sum() / 2

    gradient = trial.gradient()
    for direction in np.random.default_rng(0).normal(size=(3, len(gradient))) * trial.trainable:
        difference = (compute_cost(1e-4 * direction) - compute_cost(-1e-4 * direction)) / 2e-4
        assert gradient @ direction == pytest.approx(difference, rel=1e-4)
        assert trial.misses @ trial.response.compute_output_change(direction) == pytest.approx(
            difference, rel=1e-4
        )


@pytest.mark.parametrize("rule", RULES)
def test_coupled_learning_converges_to_the_gradient_as_the_nudge_shrinks(rule):
    trial, _ = build_first_trial(model={"rule": rule}, task=ALLOSTERY)
    gradient = trial.gradient()
    angles = [np.arccos(compute_cosine(trial.contrast(nudge), gradient)) for nudge in (1, 0.1, 0.01, 0.001)]
    assert angles[0] > 1e-3
    np.testing.assert_allclose(np.divide(angles[1:], angles[:-1]), 0.1, rtol=0.3)


def test_clamps_hold_exactly_and_the_contrast_is_that_of_the_energies(monkeypatch):
    trial, state = build_first_trial(model={"rule": "stiffness"}, task={"target_count": 2, "target_gain": 5})
    clamped, targets = trial.clamped_strains(0.3), state.outputs.target_edge
    np.testing.assert_allclose(clamped[targets], trial.strains[targets] - 0.3 * trial.misses, atol=1e-7)
    np.testing.assert_allclose(trial.contrast(0.3), (clamped**2 - trial.strains**2) / 2, atol=1e-12)
    monkeypatch.setattr(trial.response, "_clamp_with_chord_method", lambda *_: False)
    np.testing.assert_allclose(trial.clamped_strains(0.3), clamped, atol=1e-6)


def test_coupled_learning_matches_a_dense_implementation():
    expected = run_dense_coupled_learning(train(cycles=0, protocol="coupled", **SMALL), 8)
    np.testing.assert_allclose(train(cycles=8, protocol="coupled", **SMALL)["error"], expected, rtol=1e-4)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("protocol", ["coupled", "gradient"])
def test_node_responses_are_learned_exactly(rule, protocol):
    for seed in range(100, 103):
        run = train(seed=seed, protocol=protocol, model={"rule": rule}, task=ALLOSTERY)
        assert run["initial_error"] > 0.5 and run["gradient_alignment"][0] > 0.999
        assert compute_output_displacements(run) == pytest.approx(-0.1, rel=1e-4)
        assert 0.05 <= run["stiffness"].min() <= run["stiffness"].max() <= 3


def test_coupled_learning_converges_without_a_factorisation(monkeypatch):
    monkeypatch.setitem(node_solver.MAX_FACTORISED_NODES_3D, "soft", 0)
    assert train(protocol="coupled", network={"size": 30, "dimension": 3})["final_error"] < 1e-4


def test_aging_takes_the_stress_out_of_the_clamped_state_and_only_softens():
    assert train(protocol="aging", task=ALLOSTERY, **SMALL)["final_error"] < 1e-3
    run = train(protocol="aging", model={"rule": "stiffness"}, cycles=5, **SMALL)
    assert run["stiffness"].max() == 1 and 0.95**5 - 1e-9 <= run["stiffness"].min() < 0.85


def test_the_motors_descend_unless_the_sawtooth_is_reversed():
    forward, reversed_ = (
        train(cycles=2, drive={"rise_time": rise, "fall_time": fall}, **SMALL)["gradient_alignment"]
        for rise, fall in ((20, 800), (800, 20))
    )
    assert (forward > 0.3).all() and (reversed_ < -0.3).all()


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("protocol", ["coupled", "aging"])
def test_errors_are_invariant_under_translation_and_units(rule, protocol):
    network = generate_packed_network(40, 2, np.random.default_rng(5))

    def compute_errors(length, stiffness, shift):
        task = {"source_stretch": 0.3} | ({} if rule == "stiffness" else {"target_strain": -0.25 * length})
        model = {"rule": rule, "stiffness": stiffness, "mechanosensitivity": 0}
        moved = SpringNetwork((network.positions + shift) * length, network.edges)
        return train(moved, cycles=8, protocol=protocol, model=model, task=task)["error"]

    np.testing.assert_allclose(compute_errors(1e-6, 1e3, 1e6), compute_errors(1, 1, 0), rtol=1e-4)


def test_baselines_learn_adaptation_and_classification():
    adapted = train(protocol="coupled", task={"type": "adaptation"}, **SMALL)
    assert adapted["episode_first_error"].min() > 1e-3 and adapted["episode_last_error"].max() < 1e-6
    task = {"type": "classification", "source_count": 4, "tests": 1}
    classes = train(protocol="gradient", cycles=60, task=task, **SMALL)
    assert classes["final_error"] < 0.2 * classes["initial_error"]


@pytest.mark.parametrize(
    "overrides",
    [
        {"protocol": "coupled", "task": ALLOSTERY | {"targets": [[0, 30]]}, "cycles": 210},
        {"protocol": "gradient", "task": REGRESSION | {"tests": 1, "held_out": 0.02}, "cycles": 205},
        {"noise": {"temperature": 1e-9}, "cycles": 25, "drive": {"fall_time": 40}},
    ],
)
def test_a_resumed_run_has_the_same_bits(overrides):
    parameters = LearnParameters(**SMALL | overrides)
    state = NetworkTraining(parameters, Streams()).create_state()
    while (fresh := NetworkTraining(parameters, Streams())).get_progress(state) < 1:
        state = {name: values.copy() for name, values in state.items()}
        fresh.advance_chunk(state)
    uninterrupted = train(**SMALL | overrides)
    for name, values in fresh.collect_results(state).items():
        np.testing.assert_array_equal(values, uninterrupted[name], name)


def test_a_sweep_of_protocols_is_stored_drawn_exported_and_continued(tmp_path):
    stage = {"kind": "learn", "cycles": 5, **SMALL}
    study = {
        "all": stage | {"modes": 4, "task": ALLOSTERY | {"targets": [[0, 30]]}},
        "next": {"kind": "learn", "from": "all", "protocol": "gradient"},
        "fit": stage | {"protocol": "coupled", "task": REGRESSION | {"tests": 1, "held_out": 0.02}},
        "warm": stage | {"cycles": 1, "noise": {"temperature": 1e-9}, "drive": {"fall_time": 40}},
    }
    study["all"]["sweep"] = {"protocol": ["coupled", "sawtooth", "aging"]}
    results = solver.run(study, tmp_path / "out.h5")
    assert np.isnan(results["all"].total_work).values.tolist() == [True, False, True]
    np.testing.assert_allclose(results["next"].initial_error, results["all"].final_error, atol=1e-7)
    with matplotlib.rc_context(STYLE):
        report_figures = list(generate_figures(results, list(study)))
        for entry in report_figures:
            entry.figure.savefig(io.BytesIO(), format="raw", dpi=20)
    assert {"alignment", "spectrum", "regression"} <= {entry.name for entry in report_figures}
    for form in ("csv", "vtk", "network"):
        assert main(["export", str(tmp_path / "out.h5"), "--format", form, "-o", str(tmp_path / form)]) == 0


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"turnover": {}}, "turnover: needs protocol"),
        ({"trace": {}}, "trace: needs protocol"),
        ({"noise": {"temperature": 1}}, "noise: needs protocol"),
        ({"task": {"type": "pulses"}}, "has no goal"),
        ({"protocol": "copuled"}, "protocol: should be"),
        (
            {"protocol": "sawtooth", "noise": {"temperature": 1}, "integrator": {"method": "cvode"}},
            "CVODE cannot",
        ),
    ],
)
def test_unsupported_parameters_are_rejected(overrides, message):
    with pytest.raises(solver.StudyError, match=message):
        solver.run({"train": {"kind": "learn", "protocol": "coupled"} | overrides})


def test_only_unused_parameters_warn():
    def list_unused(**overrides):
        return [
            text.partition(" has no effect")[0]
            for text in collect_parameter_warnings(LearnParameters(**overrides))
        ]

    assert (
        list_unused(protocol="coupled", nudge=0.5, step_size=0.1, model={"rule": "stiffness", "stiffness": 2})
        == []
    )
    assert list_unused(protocol="aging", task={"type": "classification"}) == []
    assert list_unused(nudge=0.5, step_size=0.1) == ["nudge", "step_size"]
    overrides = {"nudge": 0.5, "model": {"threshold": 0}, "drive": {"rise_time": 1}}
    assert list_unused(protocol="gradient", **overrides) == ["nudge", "model.threshold", "drive.rise_time"]


def test_a_user_protocol_with_an_invalid_return_value_fails():
    def return_too_few(trial):
        return trial.strains[1:]

    def return_infinity(trial):
        return trial.strains + np.inf

    for protocol, message in (
        (return_too_few, "should return 1.. changes"),
        (return_infinity, "returned inf for edge"),
    ):
        with pytest.raises(solver.errors.RunError, match=message):
            train(protocol=protocol, **SMALL)


def test_the_protocol_in_the_manual_converges(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "protocols.md").read_text("utf-8")
    (tmp_path / "mine.py").write_text(code := re.search(r"```python\n(.*?)```", page, re.S)[1])
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert float(done.stdout) < 1e-4
    stage = {"kind": "learn", "protocol": f"{tmp_path / 'mine.py'}:by_signs", **SMALL}
    assert solver.run({"own": stage})["own"].final_error < 1e-4
