"""Input nodes, output nodes, fixed nodes, non-edge targets, and edges that are not trainable."""

import numpy as np
import pytest

import solver
from solver import SpringNetwork
from solver.learning import train
from solver.learning.linear.conjugate_gradients import CgSolver, CgStatus
from solver.learning.linear.jacobian import apply_jacobian, assemble_jacobian, compute_jacobian_sparsity
from solver.learning.linear.schur import apply_preconditioner
from solver.learning.model.parameters import ModelParameters
from solver.learning.state.inputs import Inputs
from solver.learning.state.network import NetworkState
from solver.learning.state.outputs import Outputs
from solver.learning.state.pairs import DirectedNodes, NonEdgePairs
from solver.learning.state.springs import Springs
from solver.network.packing import generate_packed_network
from tests.learning.cases import TIME, compute_relative_deviation
from tests.learning.reference_solvers import ALLOSTERY, compute_output_displacements, minimise_energy

NETWORK = generate_packed_network(40, 2, np.random.default_rng(3))
STIFFNESS = {"model": {"rule": "stiffness"}}


def list_non_edges(network):
    pairs = np.transpose(np.triu_indices(len(network.positions), 1))
    return pairs[network.find_edge_indices(pairs) < 0]


@pytest.fixture(params=[2, 3])
def driven(request):
    """A driven state whose outputs are a pair with one fixed node, an edge, a free pair and two nodes."""
    dimension, rng = request.param, np.random.default_rng(0)
    network, model = generate_packed_network(20, dimension, rng), ModelParameters()
    springs, pairs = Springs().initialise(network, model), list_non_edges(network)[[0, -1]]
    nodes = DirectedNodes(np.array([7, pairs[1, 0]]), *rng.normal(size=(2, 2, dimension)))
    outputs = Outputs([-1, 20, -1], NonEdgePairs(pairs, np.array([3.0, 4.0])), nodes)
    outputs.set_drive(rng.uniform(0, 0.3, 5), rng.uniform(0.1, 0.5, 5))
    state = NetworkState(model, springs, Inputs([3], fixed_nodes=pairs[0, :1]), outputs)
    state.law["drive_slope"], state.y[:] = 0.05, rng.normal(0, 0.02, len(state.y))
    state.update_rates(TIME, linearise=True)
    return state


def compute_finite_differences(function, y, count):
    return np.transpose(
        [(function(y + step) - function(y - step)) / 2e-7 for step in 1e-7 * np.eye(count, len(y))]
    )


def test_the_drive_is_the_gradient_of_its_potential(driven):
    count, rates = len(driven.displacement), np.zeros_like(driven.y)

    def compute_potential(y):
        driven.evaluate_rates(driven.system, TIME, y, rates, False)
        return 0.05 * TIME * driven.outputs.compute_potential(driven.system)

    expected = -compute_finite_differences(compute_potential, driven.y, count)
    expected[driven.system.pinned] = 0
    driven.evaluate_rates(driven.system, 0.0, driven.y, rates, False)
    np.testing.assert_allclose((driven.rates - rates)[:count], expected, atol=1e-7)
    drive_forces = 0.05 * TIME * driven.outputs.compute_drive_forces(driven.system)
    np.testing.assert_allclose(
        -driven.outputs.compute_gradient(driven.system, drive_forces), expected, atol=1e-7
    )


def test_the_jacobian_with_node_drives_matches_finite_differences(driven):
    jacobian, pattern = (
        make(driven.system, driven.rates).toarray() for make in (assemble_jacobian, compute_jacobian_sparsity)
    )

    def compute_rates(y):
        driven.evaluate_rates(driven.system, TIME, y, out := np.zeros_like(y), False)
        return out

    np.testing.assert_allclose(
        jacobian, compute_finite_differences(compute_rates, driven.y, len(driven.y)), rtol=1e-4, atol=1e-5
    )
    assert not jacobian[pattern == 0].any()


def test_the_product_and_both_solvers_match_the_assembled_jacobian(driven):
    system, nodes, h = driven.system, driven.node_solver, 2.0
    b, z = np.random.default_rng(1).normal(size=(2, len(driven.y)))
    b[system.pinned] = 0
    jacobian = assemble_jacobian(system, 0 * driven.rates).toarray()
    apply_jacobian(system, b, z)
    np.testing.assert_allclose(z, jacobian @ b, atol=1e-10)
    apply_preconditioner(
        system, nodes.full_pattern, nodes.compute_factor(system, nodes.full_pattern, h)[0], 1.0, h, b, z
    )
    np.testing.assert_allclose(z, np.linalg.solve(np.eye(len(b)) - h * jacobian, b), atol=1e-8)
    iterated = h * b[: len(system.position)]
    cg_solver = CgSolver(system, nodes.aggregation, h, stiffness=100.0)
    assert cg_solver.solve(iterated, max_iterations=100) == CgStatus.CONVERGED
    np.testing.assert_allclose(iterated, nodes.solve_implicit_step(system, h, b), atol=0.01)


@pytest.fixture(scope="module")
def allostery():
    return train(NETWORK, task=ALLOSTERY, **STIFFNESS)


def test_the_motors_learn_a_node_response(allostery):
    assert allostery["initial_error"] > 0.3
    assert compute_output_displacements(allostery) == pytest.approx(-0.1, rel=0.02)
    assert abs(allostery["offset"]) < 1e-6
    assert allostery["simulated"].mean() < 0.7
    fixed = allostery["fixed_node"]
    np.testing.assert_allclose(allostery["position"][fixed], NETWORK.positions[fixed], atol=1e-12)


def test_mixed_outputs_agree_with_euler_and_with_a_separate_relaxation():
    pair, edge = list_non_edges(NETWORK)[200].tolist(), NETWORK.edges[8].tolist()
    task = ALLOSTERY | {"sources": [NETWORK.edges[0].tolist()], "targets": [pair, edge]}
    overrides = {"cycles": 30, "task": task | {"source_stretch": 0.1, "target_strain": [0.2, -0.1]}}
    run = train(NETWORK, **overrides)
    assert run["target_edge"].tolist() == [-1, 8, -1] and run["goal"].tolist() == [0.2, -0.1, -0.1]
    assert run["final_error"] < 0.9 * run["initial_error"]
    assert (
        compute_relative_deviation(
            run, train(NETWORK, **overrides, integrator={"method": "explicit", "step": 0.1})
        )
        < 0.01
    )

    pinned = [*NETWORK.edges[0], *run["input_node"], *run["fixed_node"]]
    x, initial = minimise_energy(run, run["loaded_position"], pinned), NETWORK.positions
    np.testing.assert_allclose((x - initial)[run["input_node"]], [[0.5, 0]], atol=1e-9)
    strains = [np.linalg.norm(x[a] - x[b]) - np.linalg.norm(initial[a] - initial[b]) for a, b in (pair, edge)]
    residuals = np.append(strains, (x - initial)[run["output_node"], 1]) - run["goal"]
    assert np.abs(residuals).sum() / 0.4 == pytest.approx(run["final_error"], abs=1e-5)


def test_node_response_is_learned_in_3d():
    task = {
        "input_nodes": [{"node": [-9, 0, 0], "displacement": [0.5, 0, 0]}],
        "output_nodes": [{"node": [9, 0, 0], "direction": [0, 1, 1], "goal": -0.1}],
        "fixed_nodes": [[0, 9, 0], [0, -9, 0], [0, 0, 9]],
    }
    run = train(network={"dimension": 3, "size": 30}, task=task, cycles=200)
    assert run["initial_error"] > 0.3
    assert compute_output_displacements(run) == pytest.approx(-0.1, rel=0.05)


def test_results_are_invariant_under_translation_rotation_and_units():
    rotation, length, translation = np.array([[0.6, 0.8], [-0.8, 0.6]]), 1e-3, 1e3

    def train_transformed(rotation, length, translation):
        def transform_point(point):
            return (np.array(point) @ rotation * length + translation).tolist()

        task = {
            "input_nodes": [
                {"node": transform_point([-13, 0]), "displacement": (0.5 * length * rotation[0]).tolist()}
            ],
            "output_nodes": [
                {
                    "node": transform_point([13, 0]),
                    "direction": (7 * rotation[1]).tolist(),
                    "goal": -0.2 * length,
                }
            ],
            "fixed_nodes": [transform_point([0, 13]), transform_point([0, -13])],
        }
        model = {
            "contractility": 0.5 * length,
            "mechanosensitivity": 0.1 / length,
            "threshold": 1e-6 * length,
        }
        network = SpringNetwork(transform_point(NETWORK.positions), NETWORK.edges)
        return train(network, cycles=20, task=task, model=model)["target_strain"] / length

    reference = train_transformed(np.eye(2), 1, 0)
    assert np.ptp(reference) > 0.03
    np.testing.assert_allclose(train_transformed(rotation, length, translation), reference, atol=0.002)


def test_from_inherits_nodes_goals_and_the_learned_offset():
    task = ALLOSTERY | {"targets": [[38, 0]], "target_strain": 0.2, "source_count": 1, "source_stretch": 0.1}
    stage, later = (
        {"kind": "learn", "network": {"size": 40}, "task": task},
        {"kind": "learn", "from": "first"},
    )
    study = {
        "first": stage | {"cycles": 15},
        "second": later | {"cycles": 15},
        "uninterrupted": stage | {"cycles": 30},
        "other": later | {"cycles": 0, "task": {"target_strain": 0.05}},
    }
    results = solver.run(study)
    first, second, uninterrupted, other = map(results.run, study)
    assert first.target_edge.values.tolist() == [-1, -1] and abs(first.offset).min() > 0.005
    for name in ("source_edge", "input_node", "output_node", "fixed_node", "springless_pair"):
        np.testing.assert_array_equal(second[name], first[name])
        np.testing.assert_array_equal(other[name], first[name])
    assert float(second.initial_error) == pytest.approx(float(first.final_error), abs=1e-7)
    assert float(second.final_error) == pytest.approx(float(uninterrupted.final_error), rel=0.01)
    assert other.goal.values.tolist() == [0.05, 0.05]


def test_an_edge_that_is_not_trainable_never_learns():
    is_trainable = np.arange(len(NETWORK.edges)) % 2
    edges = dict(zip("ab", NETWORK.edges.T, strict=True)) | {"trainable": np.where(is_trainable, "yes", "no")}
    overrides = {"kind": "learn", "cycles": 4}
    network = {"nodes": NETWORK.positions, "edges": edges}
    results = solver.run({"first": overrides | {"network": network}, "second": overrides | {"from": "first"}})
    changed = results.run("second").rest_length.values != results.run("first").initial_rest_length.values
    assert changed.any() and not changed[is_trainable == 0].any()


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"targets": [[0, 5000]]}, "task.targets: node 5000 is outside"),
        ({"fixed_nodes": [40]}, "task.fixed_nodes: node 40 is outside"),
        ({"fixed_nodes": [[1, 2, 3]]}, "should have the network's 2 components"),
        ({"fixed_nodes": []}, "needs 2 pinned nodes"),
        ({"fixed_nodes": [], "output_nodes": None}, "only translate the network"),
        ({"fixed_nodes": [[-13, 0], 0]}, "is named twice"),
        ({"fixed_nodes": [[13, 0], 0]}, "is pinned, so it cannot respond"),
        ({"targets": [[4, 4]]}, "two different nodes"),
        ({"targets": [[0, 39]], "fixed_nodes": [0, 39], "output_nodes": None}, "both pinned"),
        ({"output_nodes": [{"node": 3, "direction": [0, 0]}]}, "direction: should not be zero"),
    ],
)
def test_invalid_nodes_are_rejected(task, message):
    stage = {"kind": "learn", "network": {"nodes": NETWORK.positions}}
    explicit = {name: value for name, value in (ALLOSTERY | task).items() if value is not None}
    with pytest.raises(solver.StudyError, match=message):
        solver.run({"own": stage | {"task": explicit}})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("protocol", "rule", "error"),
    [("sawtooth", "stiffness", 0.02)]
    + [
        (protocol, rule, 1e-4)
        for protocol in ("coupled", "gradient")
        for rule in ("stiffness", "rest_length")
    ],
)
def test_node_response_is_learned_on_twenty_networks(protocol, rule, error):
    runs = [
        train(seed=seed, task=ALLOSTERY, protocol=protocol, model={"rule": rule}) for seed in range(100, 120)
    ]
    assert np.median([abs(compute_output_displacements(run) / -0.1 - 1) for run in runs]) < error
