"""The active subdomain against runs on the full network."""

import numpy as np
import pytest

from solver.core.random_streams import Streams
from solver.learning import train
from solver.learning.parameters import LearnParameters
from solver.learning.protocols import subdomain_sawtooth
from solver.learning.solvers import Subdomain, apply_inputs, input_ramp
from solver.learning.solvers.subdomain import selection
from solver.learning.solvers.subdomain.coupling import grow_region
from solver.learning.training import NetworkTraining
from solver.network.packing import generate_packed_network
from tests.learning.test_equilibrium import create_pinned_state

slow = pytest.mark.slow
NODE_COUNT = 1500
NETWORK = generate_packed_network(NODE_COUNT, 2, np.random.default_rng(26))


def find_edge(x, y):
    """Return the nodes of the edge nearest to a point."""
    midpoints = NETWORK.positions[NETWORK.edges].mean(axis=1)
    return NETWORK.edges[np.linalg.norm(midpoints - [x, y], axis=1).argmin()].tolist()


def build_parameters(model=None, task=None, **others):
    default_task = {"sources": [find_edge(-40, 0)], "source_stretch": 0.2, "targets": [find_edge(20, 0)]}
    return {
        "cycles": 30,
        "model": {"threshold": 4e-6} | (model or {}),
        "task": {"probes": 0} | (task or default_task),
    } | others


STIFF = build_parameters({"stiffness": 1000}, drive={"amplitude": 500}, snapshots=3)
CASES = {
    "an edge and a non-edge pair": build_parameters(
        task={
            "sources": [find_edge(-40, 0)],
            "targets": [find_edge(20, 20), [find_edge(20, -20)[0], find_edge(25, -20)[0]]],
            "target_strain": [0.2, -0.1],
        }
    ),
    "stiffness rule": build_parameters(
        {"rule": "stiffness", "learning_rate": 1000, "threshold": 1e-6, "threshold_decay": 0.5},
        {"sources": [find_edge(10, 0)], "source_strain": 1, "targets": [find_edge(18, 0)], "target_gain": 2},
    ),
    "nodes": build_parameters(
        {"stiffness": 0.1, "threshold": 1e-5},
        {
            "input_nodes": [{"node": [-40, 0], "displacement": [0.3, 0]}],
            "fixed_nodes": [[0, 40], [0, -40], [25, 10]],
            "output_nodes": [{"node": [20, 0], "direction": [0, 1], "goal": 0.2}],
        },
        drive={"amplitude": 0.05},
    ),
    "classification": build_parameters(cycles=12) | {"task": {"type": "classification", "tests": 1}},
    "adaptation": build_parameters() | {"task": {"type": "adaptation"}, "model": {"threshold": 1e-7}},
    "cubic springs, instant protein": build_parameters({"tension": "cubic", "protein": "instant"}),
}


@pytest.fixture(autouse=True)
def subdomain_at_any_size(monkeypatch):
    monkeypatch.setattr(subdomain_sawtooth, "MIN_NETWORK_SIZE", 0)
    monkeypatch.setattr(subdomain_sawtooth, "_MIN_SUBDOMAIN_SIZE", 20)


def train_full_network(parameters):
    return train(NETWORK, **parameters, integrator={"active_subdomain": False})


def compute_errors(results, expected):
    """Return the error of the outputs over the goal, and the relative error of the learned changes."""

    def compute_changes(run):
        return np.concatenate([run[name] - run[f"initial_{name}"] for name in ("rest_length", "stiffness")])

    scale = np.abs(expected["goal"]).mean() or np.abs(expected["target_strain"]).max()
    output_error = np.abs(results["target_strain"] - expected["target_strain"]).max() / scale
    changes, expected_changes = compute_changes(results), compute_changes(expected)
    return output_error, np.linalg.norm(changes - expected_changes) / np.linalg.norm(expected_changes)


def assert_runs_agree(results, expected):
    output_error, learned_error = compute_errors(results, expected)
    assert output_error < 0.007
    assert learned_error < 0.03


@pytest.fixture(scope="module")
def stiff_reference():
    return train_full_network(STIFF)


def test_stiff_subdomain_matches_full_network_in_each_snapshot(stiff_reference):
    results = train(NETWORK, **STIFF)
    assert_runs_agree(results, stiff_reference)
    assert results["max_active_nodes"] < NODE_COUNT / 3
    assert "max_active_nodes" not in stiff_reference
    changes, expected = (
        run["snapshot_rest_length"][:, 1:] - NETWORK.rest_lengths[:, None]
        for run in (results, stiff_reference)
    )
    assert (np.linalg.norm(changes - expected, axis=0) < 0.03 * np.linalg.norm(expected, axis=0)).all()


@slow
@pytest.mark.parametrize("name", CASES)
def test_subdomain_matches_full_network(name):
    results = train(NETWORK, **CASES[name])
    assert_runs_agree(results, train_full_network(CASES[name]))
    assert results["max_active_nodes"] < NODE_COUNT


def test_subdomain_grows_when_edges_learn_at_its_boundary(monkeypatch, stiff_reference):
    """The estimate finds no edge that may learn, so only the check after each cycle enlarges it."""
    monkeypatch.setattr(selection, "_ACTIVE_SIGNAL", np.inf)
    monkeypatch.setattr(selection, "_OUTPUT_TOLERANCE", np.inf)
    assert compute_errors(train(NETWORK, **STIFF), stiff_reference)[1] < 0.1
    monkeypatch.setattr(Subdomain, "compute_boundary_learning", lambda _: 0.0)
    monkeypatch.setattr(subdomain_sawtooth.SubdomainSawtooth, "_has_exterior_signal", lambda *_: False)
    assert compute_errors(train(NETWORK, **STIFF), stiff_reference)[1] > 0.2


def test_full_network_is_used_where_most_edges_learn():
    parameters = STIFF | {"cycles": 1, "model": {"stiffness": 1000, "threshold": 1e-8}}
    assert train(NETWORK, **parameters)["max_active_nodes"] == NODE_COUNT


@slow
def test_trace_records_edges_far_from_the_target():
    parameters = build_parameters(cycles=3, trace={"cycle": 2, "samples": 4, "edges": [find_edge(-20, 20)]})
    results, expected = train(NETWORK, **parameters), train_full_network(parameters)
    np.testing.assert_allclose(results["trace_strain"], expected["trace_strain"], atol=1e-4)
    assert np.ptp(results["trace_strain"]) > 0


def test_resumed_run_has_the_same_bits():
    def create_training():
        return NetworkTraining(LearnParameters(**STIFF), Streams(0), NETWORK)

    checkpoint = create_training().create_state()
    while create_training().get_progress(checkpoint) < 1:
        checkpoint = {name: values.copy() for name, values in checkpoint.items()}
        create_training().advance_chunk(checkpoint)
    np.testing.assert_equal(create_training().collect_results(checkpoint), train(NETWORK, **STIFF))


def test_interior_nodes_start_under_the_forces_of_the_full_network():
    state = create_pinned_state(0, size=300)
    state.springs.rest_length *= np.random.default_rng(0).uniform(0.9, 1.1, len(state.learned))
    is_interior = np.arange(300) == 0
    assert grow_region(state, is_interior, 50)
    subdomain = Subdomain(state, is_interior)
    subdomain.soften_boundary(0.1)
    subdomain.load_state()
    is_free = np.repeat(~subdomain.state.system.is_pinned, 2)
    forces = subdomain.state.rates[: len(is_free)]
    np.testing.assert_allclose(forces[is_free], state.rates[subdomain.dofs[is_free]], atol=1e-14)
    assert np.abs(forces).max() > 0.1


def test_input_ramp_on_a_subdomain_reaches_the_same_equilibrium(monkeypatch):
    monkeypatch.setattr(input_ramp, "_NODES_PER_SOURCE", 200)
    states = [create_pinned_state(3, size=600) for _ in range(2)]
    assert input_ramp._select_source_subdomain(states[0], np.zeros(1)).size < 400
    for state, use_subdomain in zip(states, (True, False), strict=True):
        apply_inputs(state, np.array([1.5]), use_subdomain)
    np.testing.assert_allclose(states[0].system.length, states[1].system.length, atol=1e-6)
