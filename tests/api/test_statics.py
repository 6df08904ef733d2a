import numpy as np
import pytest
from scipy.optimize import brentq

from solver import SpringNetwork
from solver.errors import RunError, StudyError, StudyWarning
from solver.network.packing import generate_packed_network

ARCH = {"positions": [[-1, 0], [1, 0], [0, 1]], "edges": [[0, 2], [1, 2]]}


def create_prestressed_network(size=30, dimension=2, strain=0.1):
    rng = np.random.default_rng(0)
    unstressed = generate_packed_network(size, dimension, rng)
    count = len(unstressed.edges)
    rest_lengths = unstressed.rest_lengths * rng.uniform(1 - strain, 1 + strain, count)
    return SpringNetwork(unstressed.positions, unstressed.edges, rest_lengths, rng.uniform(0.5, 2, count))


def compute_node_forces(network, positions):
    vectors = np.diff(positions[network.edges], axis=1)[:, 0]
    lengths = np.linalg.norm(vectors, axis=1)
    edge_forces = (network.stiffnesses * (1 - network.rest_lengths / lengths))[:, None] * vectors
    forces = np.zeros_like(positions)
    np.add.at(forces, network.edges[:, 0], edge_forces)
    np.add.at(forces, network.edges[:, 1], -edge_forces)
    return forces


@pytest.mark.parametrize(("force", "low", "high"), [(2, 1, 9), (-0.3, 0.55, 1), (-1.2, -9, -1)])
def test_arch_height_matches_exact_solution(force, low, high):
    height = brentq(lambda y: 6 * y * (1 - np.sqrt(2 / (1 + y**2))) - force, low, high)
    relaxed = SpringNetwork(**ARCH, stiffnesses=3).relax(fixed=[0, 1], forces={2: [0, force]})
    assert relaxed.positions == pytest.approx(np.array([[-1, 0], [1, 0], [0, height]]), abs=1e-8)
    assert relaxed.tensions() == pytest.approx(3 * (np.hypot(1, height) - np.sqrt(2)))


def test_imposed_displacement_spreads_the_arch():
    relaxed = SpringNetwork(**ARCH).relax(fixed={0: [-0.2, 0], 1: [0.2, 0]})
    assert relaxed.positions == pytest.approx(np.array([[-1.2, 0], [1.2, 0], [0, np.sqrt(2 - 1.2**2)]]))
    assert relaxed.fixed.tolist() == [0, 1]


@pytest.mark.parametrize("dimension", [2, 3])
def test_large_imposed_translation_carries_the_network_along(dimension):
    """The supports move by several edge lengths, so in one step they would pass through their neighbours."""
    network, supports, translation = create_prestressed_network(dimension=dimension), range(4), 8.0
    expected = network.relax(fixed=supports).positions + translation
    relaxed = network.relax(fixed={node: [translation] * dimension for node in supports})
    assert relaxed.positions == pytest.approx(expected, abs=1e-6)


def test_imposed_displacement_that_crushes_a_spring_is_reported():
    with pytest.raises(RunError, match="between nodes 0 and 2 is crushed"):
        SpringNetwork(**ARCH).relax(fixed={0: [2, 2], 1: [0, 0], 2: [0, 0]})


def test_loaded_double_pendulum_has_exact_positions_and_modes():
    relaxed = SpringNetwork(**ARCH).relax(fixed=[0, 1], forces={}).relax(fixed=[0], forces={1: [0, -0.1]})
    link = np.sqrt(2) + 0.1
    assert relaxed.positions[1] == pytest.approx([-1, -2 * link], abs=1e-7)
    chain = np.array([3 - np.sqrt(5), 3 + np.sqrt(5)]) / 2
    assert relaxed.modes(9).eigenvalues == pytest.approx([*chain * 0.1 / link, *chain], rel=1e-6)


@pytest.mark.parametrize("dimension", [2, 3])
def test_forces_balance_and_hessian_matches_finite_differences(dimension):
    network, force = create_prestressed_network(dimension=dimension), [0.1, 0.05, -0.1][:dimension]
    before = network.positions.copy()
    relaxed = network.relax(fixed=[0, 1, 2], forces={7: force, 0: force})
    assert np.array_equal(network.positions, before) and np.array_equal(relaxed.positions[:3], before[:3])
    assert np.abs(compute_node_forces(relaxed, relaxed.positions) + relaxed.forces)[3:].max() < 1e-8

    steps = 1e-6 * np.eye(before.size).reshape(-1, *before.shape)
    derivatives = [
        compute_node_forces(relaxed, relaxed.positions - h)
        - compute_node_forces(relaxed, relaxed.positions + h)
        for h in steps
    ]
    assert relaxed.hessian().toarray() == pytest.approx(
        np.reshape(derivatives, (len(steps), -1)) / 2e-6, abs=1e-7
    )


def create_floppy_network():
    network = create_prestressed_network(260)
    return SpringNetwork(
        network.positions, network.edges[np.random.default_rng(1).random(len(network.edges)) < 0.7]
    )


@pytest.mark.parametrize(
    ("create_network", "rigid_count"),
    [
        (lambda: create_prestressed_network(30, 3).relax(), 6),
        (lambda: create_prestressed_network(30).relax(fixed=[4]), 1),
        (lambda: create_prestressed_network(260).relax(), 3),
        (lambda: create_prestressed_network(260).relax(fixed=[0, 1], forces={7: [0.1, 0]}), 0),
        (lambda: create_prestressed_network(260, strain=0.9), 2),
        (create_floppy_network, 3),
    ],
    ids=["3D", "one pin", "sparse", "loaded", "unstable", "floppy"],
)
def test_modes_match_dense_eigenvalues_without_rigid_motions(create_network, rigid_count):
    network = create_network()
    is_free = np.repeat(~np.isin(np.arange(len(network.positions)), network.fixed), network.dimension)
    matrix = network.hessian().toarray()[is_free][:, is_free]
    dense = np.linalg.eigvalsh(matrix)
    values, shapes = network.modes(25)
    assert values == pytest.approx(np.delete(dense, np.argsort(np.abs(dense))[:rigid_count])[:25], abs=1e-8)
    vectors = shapes.reshape(25, -1)[:, is_free].T
    assert vectors.T @ vectors == pytest.approx(np.eye(25), abs=1e-7)
    assert matrix @ vectors == pytest.approx(vectors * values, abs=1e-6)


def test_a_network_that_is_all_fixed_has_no_modes():
    assert SpringNetwork(**ARCH).relax(fixed=[0, 1, 2]).modes(3).shapes.shape == (0, 3, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"forces": {2: [1, 0]}}, "no node is fixed"),
        ({"fixed": [0], "forces": {3: [1, 0]}}, "no springs join node 3"),
        ({"fixed": [5]}, "no node 5. The nodes are 0 to 4"),
        ({"fixed": [-1]}, "no node -1"),
        ({"fixed": {0: [1, 0, 0]}}, "fixed: the vector of node 0 should be 2 numbers"),
        ({"fixed": 0}, "list of nodes"),
        ({"fixed": np.arange(5) < 2}, "flatnonzero"),
        ({"fixed": [0], "forces": {2: [1, 0, 0]}}, "node 2 should be 2 numbers"),
        ({"fixed": [0], "forces": {2: [np.nan, 0]}}, "is nan"),
        ({"fixed": [0], "forces": [[1, 0]]}, "should be a dict"),
    ],
)
def test_invalid_load_is_rejected(arguments, message):
    disconnected = SpringNetwork([*ARCH["positions"], [5, 5], [6, 5]], [*ARCH["edges"], [3, 4]])
    with pytest.raises(StudyError, match=message):
        disconnected.relax(**arguments)


def test_softening_springs_fail_under_large_load():
    arch = SpringNetwork(**ARCH)
    arch.spring_law = {"tension": "cubic", "quadratic_stiffness": -1.0, "cubic_stiffness": 0.0}
    assert arch.relax([0, 1], {2: [0, 0.1]}).positions[2, 1] > 1.1
    with pytest.raises(RunError, match="cannot hold this load"):
        arch.relax([0, 1], {2: [0, 1]})


@pytest.fixture
def graph():
    graph = pytest.importorskip("networkx").Graph()
    graph.add_nodes_from([("top", {"pos": (0, 1)}), ("left", {"pos": (-1, 0)}), ((1, 2), {"pos": (1, 0)})])
    graph.add_edges_from([("left", "top", {"weight": 2}), ((1, 2), "top", {"weight": 3})], rest_length=1.5)
    return graph


def test_from_networkx_keeps_labels_and_attributes(graph):
    network = SpringNetwork.from_networkx(graph, stiffness="weight")
    assert network.edges.tolist() == [[0, 1], [0, 2]]
    assert network.stiffnesses.tolist() == [2, 3] and network.rest_lengths.tolist() == [1.5, 1.5]
    relaxed = network.relax(fixed=["left", (1, 2)], forces={"top": [0, 1]})
    assert np.array_equal(relaxed.positions, network.relax([1, 2], {0: [0, 1]}).positions)
    assert SpringNetwork.from_networkx(graph).stiffnesses is None


def test_from_networkx_keeps_integer_labels_or_warns(graph):
    relabel = pytest.importorskip("networkx").relabel_nodes
    network = SpringNetwork.from_networkx(relabel(graph, dict(zip(graph, [2, 0, 1], strict=True))))
    assert network.positions.tolist() == ARCH["positions"]
    with pytest.warns(StudyWarning, match="node 1 is node 0"):
        SpringNetwork.from_networkx(relabel(graph, dict(zip(graph, [3, 1, 2], strict=True))))


def test_from_networkx_reports_missing_attributes(graph):
    with pytest.raises(StudyError, match="has no 'k'"):
        SpringNetwork.from_networkx(graph, stiffness="k")
    graph.add_edge("left", "far")
    with pytest.raises(StudyError, match="node 'far' has no position"):
        SpringNetwork.from_networkx(graph)
    with pytest.raises(StudyError, match="from 'left' to 'far' has no 'rest_length'"):
        SpringNetwork.from_networkx(graph, dict(graph.nodes(data="pos", default=(3, 3))))
