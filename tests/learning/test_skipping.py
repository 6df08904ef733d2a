"""Cycle skipping agrees with simulating every cycle, and reports every snap-through."""

import numpy as np
import pytest

import solver
from solver import SpringNetwork, StudyWarning
from solver.core.random_streams import Streams
from solver.learning import train
from solver.learning.parameters import LearnParameters
from solver.learning.protocols.history import Extrapolant, Sample, estimate_decay_rate
from solver.learning.training import NetworkTraining
from tests.learning.cases import sample_parameters

EVERY_CYCLE = {"integrator": {"skip_cycles": False}}
SMALL = {"network": {"size": 50}, "cycles": 240}
CASES = {
    "response": {},
    "two targets": {"task": {"target_strain": [-0.2, 0.1]}},
    "stiffness rule": {"model": {"rule": "stiffness"}},
    "pulses": {"task": {"type": "pulses"}},
    "adaptation": {"task": {"type": "adaptation"}},
    "stiff": {"model": {"stiffness": 1000}, "drive": {"amplitude": 500}},
    "three dimensions": {"network": {"size": 50, "dimension": 3}},
}


def compute_deviation(run, expected):
    """Return the largest difference in target strain, relative to the goal or else to the strain's range."""
    strains = expected["target_strain"]
    scale = np.abs(expected.get("goal", 0)).mean() or np.ptp(strains, axis=0).max()
    return np.abs(run["target_strain"] - strains).max() / scale


@pytest.mark.parametrize("name", CASES)
def test_skipping_matches_simulating_every_cycle(name):
    parameters = SMALL | CASES[name]
    run, expected = train(**parameters), train(**parameters, **EVERY_CYCLE)
    assert expected["simulated"].all() and run["simulated"].mean() < 0.4
    assert compute_deviation(run, expected) < 0.005
    assert run["total_work"] == pytest.approx(expected["total_work"], rel=0.03)
    if "goal" in run:
        assert run["final_error"] == pytest.approx(expected["final_error"], rel=0.1)
        np.testing.assert_allclose(run["error"], expected["error"], atol=0.005)


def test_the_default_job_simulates_few_cycles():
    assert train()["simulated"][1:].sum() <= 36


def test_progress_follows_the_cycles_that_are_simulated():
    training = NetworkTraining(LearnParameters(), Streams())
    state, fractions = training.create_state(), []
    while training.get_progress(state) < 1:
        training.advance_chunk(state)
        fractions.append(training.get_progress(state))
    assert fractions[-1] == 1 and (np.diff(fractions) > 0).all()
    assert 0.2 < fractions[len(fractions) // 2] < 0.7


def test_snapshot_and_trace_cycles_are_simulated_with_a_user_rule(laws):
    parameters = SMALL | {"model": {"rule": f"{laws}:later_rule"}, "snapshots": 4, "trace": {"cycle": 101}}
    run, expected = train(**parameters), train(**parameters, **EVERY_CYCLE)
    assert run["simulated"][[0, 80, 101, 160, 240]].all() and run["simulated"].mean() < 0.25
    for name in ("snapshot_position", "snapshot_rest_length", "trace_strain"):
        np.testing.assert_allclose(run[name], expected[name], atol=0.005)


@pytest.mark.parametrize(
    "parameters",
    [
        {"turnover": {}},
        {"task": {"type": "classification", "tests": 1}},
        {"integrator": {"method": "explicit"}},
    ],
)
def test_skipping_is_disabled_where_it_does_not_apply(parameters):
    assert train(cycles=12, network={"size": 40}, drive={"fall_time": 80}, **parameters)["simulated"].all()


@pytest.mark.parametrize("integrator", [{}, {"skip_cycles": False}, {"method": "explicit"}])
def test_snap_is_recorded_at_the_limit_load_of_a_shallow_arch(laws, integrator):
    """Node 2 is the apex. A soft spring to node 4 shortens steadily, and pulls it through."""
    positions, edges = (
        [[-1, 0], [1, 0], [0, 0.3], [0, -1], [0, -3]],
        [[0, 1], [3, 4], [0, 2], [1, 2], [2, 3], [2, 4]],
    )
    arch = SpringNetwork(positions, edges, stiffnesses=[1, 1, 1, 1, 1e-9, 0.01])
    model = {"rule": f"{laws}:winding", "constants": {"rate": 0.01 / 820}, "contractility": 0}
    task = {"sources": edges[:2], "targets": [[2, 3]], "source_stretch": 0}
    with pytest.warns(StudyWarning, match="snapped through"):
        run = train(arch, cycles=150, model=model, task=task, drive={"amplitude": 0}, integrator=integrator)

    height = np.linspace(0, 0.3, 1000)
    thrust = 2 * height * (np.hypot(1, 0.3) / np.hypot(1, height) - 1)
    max_shortening = (thrust / 0.01 + 0.3 - height).max()
    assert run["snap_cycle"] == pytest.approx(max_shortening / 0.01, abs=3)
    assert run["target_strain"][-1] < -0.55


def compare_with_converged_run(seed, **overrides):
    """Return the deviation from a converged run for random parameters, and whether a snap was recorded."""
    parameters = sample_parameters(seed, stiff=seed % 3 == 0) | overrides
    run = train(**parameters)
    converged = train(**parameters, integrator={"skip_cycles": False, "accuracy": 0.002})
    return compute_deviation(run, converged), run["snap_cycle"] >= 0


# At the high gain of seed 2066, the step size is at its stability limit for hundreds of cycles.
@pytest.mark.parametrize(("seed", "overrides"), [(1000, SMALL), (2066, {})])
def test_random_parameters_match_a_converged_run(seed, overrides):
    deviation, has_snapped = compare_with_converged_run(seed, **overrides)
    assert deviation < 0.01 and not has_snapped


def test_a_snap_in_a_rejected_step_is_not_skipped_by_the_shorter_steps():
    """This network is unstable only for a few cycles near cycle 75."""
    run = train(**sample_parameters(7008, stiff=True))
    assert run["snap_cycle"] == pytest.approx(75, abs=3)


@pytest.mark.slow
def test_random_parameters_have_an_accuracy_margin_and_rarely_snap():
    deviations, has_snapped = np.transpose([compare_with_converged_run(seed) for seed in range(8000, 8100)])
    assert has_snapped.sum() <= 8
    assert deviations[has_snapped == 0].max() < 0.01
    assert np.percentile(deviations[has_snapped == 0], 95) < 0.007


@pytest.mark.parametrize("replica", [1, pytest.param(3, marks=pytest.mark.slow)])
def test_alignment_is_independent_of_skipping(replica):
    """In both networks, a stiffness reaches its lower bound before the last measurement."""
    parameters = {"replica": replica, "cycles": 128, "model": {"rule": "stiffness", "min_stiffness": 0.3}}
    run, expected = solver.train(**parameters), solver.train(**parameters, **EVERY_CYCLE)
    assert run["simulated"].mean() < 0.4 and expected["stiffness"].min() < 0.31
    np.testing.assert_array_equal(run["alignment_cycle"], 2 ** np.arange(8))
    np.testing.assert_allclose(run["gradient_alignment"], expected["gradient_alignment"], atol=0.05)


@pytest.mark.parametrize("decay_rate", [0.0, 0.03])
def test_extrapolation_is_exact_for_exponential_decay(decay_rate):
    def compute_change(cycle):
        return np.array([2.0, -1.0]) * np.exp(-decay_rate * cycle)

    samples = [Sample(cycle, compute_change(cycle), np.ones(2, bool), *[None] * 5) for cycle in (10, 25)]
    cycles = np.arange(26, 60)
    extrapolant = Extrapolant(samples, estimate_decay_rate(*samples, len(cycles)), cycles)
    np.testing.assert_allclose(extrapolant.evaluate_field("change"), sum(map(compute_change, cycles)))


@pytest.mark.parametrize(
    "seed", [10, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(11, 18))]
)
def test_repeated_updates_match_simulating_every_pattern(seed):
    parameters = {"seed": seed, "cycles": 200, "task": {"type": "classification", "tests": 2}}
    run, expected = train(**parameters), train(**parameters, **EVERY_CYCLE)
    assert expected["simulated"].all() and run["simulated"].mean() < 0.5
    assert run["simulated"][run["test_cycle"]].all()
    np.testing.assert_allclose(run["test_error"], expected["test_error"], rtol=0.3)
    change, expected_change = (each["rest_length"] - each["initial_rest_length"] for each in (run, expected))
    assert np.linalg.norm(change - expected_change) < 0.1 * np.linalg.norm(expected_change)

    shown_strain = run["target_strain"][run["cycle"], run["shown_class"]]
    np.testing.assert_allclose(run["error"], np.abs(shown_strain / run["goal"][run["shown_class"]] - 1))
