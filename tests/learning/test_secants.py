"""With secants, Newton's method converges across the threshold ramp in few iterations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from solver.learning import train
from solver.learning.linear.schur import apply_preconditioner
from solver.learning.linear.secants import apply_secants
from solver.learning.solvers import implicit
from tests.learning.cases import THRESHOLD, TIME, compute_relative_deviation, make_perturbed_state


def compute_rule_residual(state, h, b, with_secants):
    """Take one Newton iteration with the nodes fixed, and return the residual of each edge's rule."""
    rates, z = state.rates.copy(), np.zeros_like(b)
    if with_secants:
        apply_secants(state.system, h, state.y, b)
    pattern = state.node_solver.diagonal_pattern
    factor, _ = state.node_solver.compute_factor(state.system, pattern, h)
    apply_preconditioner(state.system, pattern, factor, 0.0, h, b, z)
    state.y[:] += z
    state.update_rates(TIME)
    start = len(state.displacement) + len(state.motors)
    return (z - b - h * (state.rates - rates))[start : start + len(state.motors)]


@pytest.mark.parametrize("protein", ["instant", "dynamic"])
@pytest.mark.parametrize("rule", ["rest_length", "{}:later_rule"])
@given(seed=st.integers(0, 1000), h=st.sampled_from([1.0, 10.0, 100.0]))
def test_one_iteration_crosses_the_ramp(laws, protein, rule, seed, h):
    residuals = []
    for with_secants in (True, False):
        state = make_perturbed_state({"protein": protein, "rule": rule.format(laws)}, seed=seed)
        state.law["ramp_start"], state.law["ramp_end"] = 0.99 * THRESHOLD, 1.01 * THRESHOLD
        state.update_rates(TIME, linearise=True)
        b = np.random.default_rng(seed).normal(0, 4 * THRESHOLD * (1 + h), len(state.y))
        b[: len(state.displacement)] = 0
        residuals.append(np.abs(compute_rule_residual(state, h, b, with_secants)).max() / (h * THRESHOLD))
    assert residuals[0] < 0.01 * residuals[1]


@pytest.fixture
def train_and_count(monkeypatch):
    """A function that trains, and returns the results and CVODE's evaluations per cycle."""
    count, cvode_class = 0, implicit.Cvode

    def create_counting_cvode(rates, *arguments, **options):
        def count_evaluation(time, y, out):
            nonlocal count
            count += 1
            assert count < 100_000
            rates(time, y, out)

        return cvode_class(count_evaluation, *arguments, **options)

    def run_training(accuracy=0.01, **parameters):
        nonlocal count
        count = 0
        return train(
            cycles=20,
            task={"probes": 0},
            integrator={"skip_cycles": False, "accuracy": accuracy},
            **parameters,
        ), count / 22

    monkeypatch.setattr(implicit, "Cvode", create_counting_cvode)
    return run_training


@pytest.mark.parametrize("protein", ["dynamic", "cubic"])
def test_stiff_springs_take_no_more_iterations(train_and_count, protein):
    soft = train_and_count(model={"protein": protein})[1]
    stiff = train_and_count(model={"protein": protein, "stiffness": 1000}, drive={"amplitude": 500})[1]
    assert stiff < 1.3 * soft


def test_many_sliding_edges_take_few_more_iterations(train_and_count):
    assert train_and_count(seed=1, network={"size": 1000})[1] < 1.6 * train_and_count(seed=1)[1]


def test_stiff_springs_stay_cheap_and_accurate_at_high_gain(train_and_count):
    """Sliding softens an edge a hundredfold here, so a factor soon goes stale."""
    model = {"stiffness": 3000, "contractility": 0.37, "mechanosensitivity": 0.3, "motor_unbinding": 0.31}
    parameters = {"seed": 206, "model": model | {"learning_rate": 12, "threshold": 4e-7}}
    parameters["drive"] = {"amplitude": 1000}
    results, count = train_and_count(**parameters)
    assert count < 1000
    assert compute_relative_deviation(results, train_and_count(**parameters, accuracy=0.002)[0]) < 0.01
