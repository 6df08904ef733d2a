"""Exceptions in user-defined functions, and laws that jump."""

import sys
import warnings

import numpy as np
import pytest

import solver
from solver.cli import main
from tests.learning.failing_laws import compute_failing_rate, compute_limited_tension

SMALL_TRAINING = {"network": {"size": 30}, "cycles": 5}


@pytest.mark.parametrize("integrator", [{}, {"method": "explicit"}])
@pytest.mark.parametrize(
    ("mode", "message"),
    [
        (1, r"raised ValueError\('too compressed'\) \(in failing_laws.py, line \d+\)"),
        (2, "raised AssertionError"),
        (3, "returned None"),
        (4, "raised IndexError"),
        (6, "raised UnboundLocalError"),
    ],
)
def test_failure_in_a_rule_fails_the_run(capfd, integrator, mode, message):
    model = {"rule": compute_failing_rate, "constants": {"mode": mode}}
    with pytest.raises(solver.RunError, match=f"the law compute_failing_rate {message}.* strain = -0.0"):
        solver.train(**SMALL_TRAINING, model=model, integrator=integrator)
    assert capfd.readouterr().err == ""


def test_failure_does_not_affect_the_other_runs():
    stage = {"kind": "learn", **SMALL_TRAINING, "model": {"rule": compute_failing_rate}}
    with pytest.warns(solver.StudyWarning, match="too compressed"):
        results = solver.run({"train": stage | {"sweep": {"model.constants.mode": [0, 1, 5]}}})
    assert results["train"].status.values.tolist() == [0, 1, 0]
    assert np.array_equal(results.run("train", 0)["rest_length"], results.run("train", 2)["rest_length"])


def test_failure_in_a_tension_law_fails_statics_and_baselines():
    network = solver.SpringNetwork([[-1, 0], [1, 0], [0, 1]])
    network.spring_law = {"tension": compute_limited_tension}
    assert network.relax([0, 1], {2: [0, 0.01]}).positions[2, 1] == pytest.approx(1.01, abs=1e-3)
    with pytest.raises(solver.RunError, match="compute_limited_tension raised AssertionError"):
        network.relax([0, 1], {2: [0, 0.5]})
    network.rest_lengths *= 0.5
    with pytest.raises(solver.RunError, match="compute_limited_tension raised AssertionError"):
        network.tensions()
    with pytest.raises(solver.RunError, match="compute_limited_tension raised AssertionError"):
        solver.train(**SMALL_TRAINING, protocol="gradient", model={"tension": compute_limited_tension})


def test_exit_in_a_protocol_fails_the_run():
    with pytest.raises(solver.RunError, match=r"the protocol lambda failed: SystemExit\(0\)"):
        solver.train(**SMALL_TRAINING, protocol=lambda trial: sys.exit(0))


@pytest.mark.parametrize("source", ["def step(trial):\n    exit(0)", "def step(trial): ...\nexit(0)"])
def test_exit_in_a_protocol_file_gives_a_failed_run_and_exit_status(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(f"from sys import exit\n{source}")
    (tmp_path / "s.toml").write_text('[t]\nkind = "learn"\nnetwork.size = 20\nprotocol = "mine.py:step"')
    assert main(["run", "s.toml", "--no-report"]) == 1
    assert "SystemExit(0) (in mine.py, line 3)" in solver.load("s.h5").run("t")["reason"].item()


def compute_threshold_rate(edge, model):
    """The built-in rule with `if` for `gate`, plus creep above the strain `model.yield_strain`."""
    rate = model.learning_rate * edge.active_force if abs(edge.active_force) > model.threshold else 0.0
    return rate + (model.creep * edge.strain if abs(edge.strain) > model.yield_strain else 0.0)


@pytest.mark.parametrize(
    ("creep", "yield_strain", "is_explicit"),
    [(1e-3, 0.01, True), (0, 0.01, False), (1e-3, 50, False), (1e-3, 0, False)],
    ids=["jump in the strain", "jump at the threshold", "jump that is never reached", "smooth creep"],
)
def test_rule_with_a_hard_threshold_agrees_with_euler(creep, yield_strain, is_explicit):
    model = {"rule": compute_threshold_rate, "constants": {"creep": creep, "yield_strain": yield_strain}}
    parameters = {"replica": 1, "network": {"size": 40}, "cycles": 20, "model": model}
    with warnings.catch_warnings(action="ignore"):
        runs = [
            solver.train(**parameters, integrator=values)
            for values in ({}, {"method": "explicit", "step": 0.05})
        ]
    change, expected = ((run["rest_length"] - run["initial_rest_length"]).values for run in runs)
    assert np.linalg.norm(change - expected) < 0.015 * np.linalg.norm(expected)
    warning = runs[0]["warning"].item() if "warning" in runs[0] else ""
    assert ("compute_threshold_rate jumps at edge.strain = -0.01," in warning) == is_explicit
