import numpy as np
import pytest
from scipy.spatial import ConvexHull

from solver import SpringNetwork, StudyError
from solver.network.packing import generate_packed_network
from solver.network.parameters import NetworkParameters
from solver.tables.spring_reader import read_network

SQUARE = "x,y\n0,0\n1,0\n1,1\n0,1.5\n"


def count_zero_modes(network):
    a, b = network.edges.T
    directions = (network.positions[b] - network.positions[a]) / network.compute_lengths()[:, None]
    extension = np.zeros((len(a), *network.positions.shape))
    extension[np.arange(len(a)), a], extension[np.arange(len(a)), b] = -directions, directions
    return network.positions.size - np.linalg.matrix_rank(extension.reshape(len(a), -1))


@pytest.mark.parametrize("seed", range(5))
def test_a_packed_network_is_a_rigid_full_triangulation(seed):
    network = generate_packed_network(108, 2, np.random.default_rng(seed))
    hull = network.find_hull_edges()
    assert sorted(hull) == sorted(network.find_edge_indices(ConvexHull(network.positions).simplices))
    assert len(network.edges) == 3 * 108 - 3 - len(hull)
    assert count_zero_modes(network) == 3
    assert 5.5 <= 2 * len(network.edges) / 108 <= 5.75
    assert 2.4 <= network.compute_lengths().mean() <= 2.7
    assert network.compute_lengths().min() > 1  # unjammed random points would be much closer


def test_packed_3d_network_is_rigid():
    network = generate_packed_network(150, 3, np.random.default_rng(0))
    assert count_zero_modes(network) == 6
    assert set(network.edges[network.find_hull_edges()].ravel()) == set(
        ConvexHull(network.positions).vertices
    )


def read_tables(tmp_path, first_index=0, **tables):
    for name, text in tables.items():
        (tmp_path / name).write_text(text)
    return read_network(
        NetworkParameters(first_index=first_index, **{name: tmp_path / name for name in tables})
    )


@pytest.mark.parametrize(
    "tables",
    [
        {},
        {"edges": "Source;Target\n0;1\n2;0\n0;3\n1;2\n2;3\n"},
        {"edges": "1 2\n1 3\n1 4\n2 3\n3 4\n", "first_index": 1},
        {"neighbors": "1 2 3\n0 2 -1\n0 1 3\n0 2 -1\n"},
        {"neighbors": "1 2 3 4\n2 1 3\n3 1 2 4\n4 1 3\n", "first_index": 1},
    ],
)
def test_each_kind_of_table_gives_the_same_network(tmp_path, tables):
    network = read_tables(tmp_path, nodes=SQUARE, **tables)
    assert sorted(np.sort(network.edges).tolist()) == [[0, 1], [0, 2], [0, 3], [1, 2], [2, 3]]
    np.testing.assert_array_equal(network.rest_lengths, network.compute_lengths())


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"nodes": SQUARE + "1,0\n"}, "line 6: this point repeats the one on line 3"),
        ({"nodes": "0 0\n1 1\n2 2\n"}, "one line"),
        ({"nodes": "x,y,z\n0,0,0\n1,0,1\n0,1,0\n"}, "line 3: .*network.dimension = 3"),
        ({"edges": "0,1\n1,7\n"}, "line 2: .*out of range"),
        ({"edges": "1,2\n2,3\n3,4\n"}, "network.first_index = 1"),
        ({"edges": "a,b\n0,1\n1,2\n1,0\n"}, "line 4: this edge repeats"),
        ({"edges": "0,1\n2,2\n"}, "line 2: .*itself"),
        ({"edges": "0,1\n1,2.5\n"}, "line 2: .*whole number"),
        ({"edges": "0,1\n1,2\n"}, "line 5: no edges join this node"),
        ({"neighbors": "1 2\n0 2\n"}, "2 rows for 4 nodes"),
    ],
)
def test_invalid_network_is_rejected(tmp_path, tables, message):
    with pytest.raises(StudyError, match=message):
        read_tables(tmp_path, **{"nodes": SQUARE} | tables)


def test_authors_network_equals_its_delaunay_triangulation(reference):
    directory = reference / "learning"
    network = read_network(
        NetworkParameters(nodes=directory / "node_positions.txt", neighbors=directory / "node_neighbors.txt")
    )
    np.testing.assert_array_equal(network.edges, SpringNetwork(network.positions).edges)
