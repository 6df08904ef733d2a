"""Accuracy of the default tolerances on large soft and stiff networks."""

import pytest

from solver.learning import train
from solver.learning.linear import node_solver
from tests.learning.cases import compute_relative_deviation, train_with_converged_euler

slow = pytest.mark.slow


def build_parameters(size, seed, stiffness=1, cycles=20):
    parameters = {"seed": seed, "cycles": cycles, "network": {"size": size}, "task": {"probes": 0}}
    return parameters | {"model": {"stiffness": stiffness}, "drive": {"amplitude": stiffness / 2}}


CASES = [(1000, 11), *(pytest.param(*case, marks=slow) for case in ((1000, 12), (1000, 13), (10_000, 11)))]


@pytest.mark.parametrize(("size", "seed"), CASES)
def test_soft_networks_match_euler(size, seed):
    parameters = build_parameters(size, seed)
    expected = train_with_converged_euler(parameters, 0.05)
    assert compute_relative_deviation(train(**parameters), expected) < 0.01


@pytest.mark.parametrize(("size", "seed"), CASES)
def test_stiff_networks_match_tighter_tolerance(size, seed):
    parameters = build_parameters(size, seed, stiffness=1000)
    expected = train(**parameters, integrator={"accuracy": 0.001})
    assert compute_relative_deviation(train(**parameters), expected) < 0.01


@pytest.mark.parametrize("stiffness", [1, 1000])
def test_cg_training_matches_factorised_training_in_3d(monkeypatch, stiffness):
    parameters = build_parameters(300, 11, stiffness, cycles=3)
    parameters["network"]["dimension"] = 3
    factored = train(**parameters)
    monkeypatch.setattr(node_solver, "MAX_FACTORISED_NODES_3D", {"soft": 0, "stiff": 0})
    assert compute_relative_deviation(train(**parameters), factored) < 0.005


@pytest.mark.parametrize("stiffness", [1e5, 1e7])
def test_learning_converges_in_the_stiff_limit(stiffness):
    """From k = 1000 on, the nodes follow the drive quasi-statically."""
    expected = train(**build_parameters(108, 11, 1000, cycles=5))
    results = train(**build_parameters(108, 11, stiffness, cycles=5))
    assert compute_relative_deviation(results, expected) < 0.01


@slow
def test_100_000_stiff_nodes_match_tighter_tolerance():
    parameters = build_parameters(100_000, 11, stiffness=1000, cycles=10)
    expected = train(**parameters, integrator={"accuracy": 0.001})
    assert compute_relative_deviation(train(**parameters), expected) < 0.02
