"""Periodic spring networks: their geometry, their elastic tensor, and their equilibria under a strain."""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pytest

import solver
from solver import SpringNetwork, StudyError
from solver.network.packing import generate_periodic_network
from solver.network.parameters import NetworkParameters
from solver.tables.spring_reader import read_network

VOIGT_PAIRS = {2: [(0, 0), (1, 1), (0, 1)], 3: [(0, 0), (1, 1), (2, 2), (1, 2), (0, 2), (0, 1)]}


def build_lattice(cell, size, cutoff):
    """Return the Bravais lattice of `cell`, with a unit spring between all nodes closer than `cutoff`."""
    indices = np.array(list(product(range(size), repeat=len(cell))))
    offsets = (indices[:, None] - indices + size // 2) % size - size // 2
    edges = np.argwhere(np.triu(np.linalg.norm(offsets @ cell, axis=2) < cutoff, 1))
    return SpringNetwork(indices @ cell, edges, box=size * np.array(cell))


def build_random_network(dimension, prestrain=0.0):
    rng = np.random.default_rng(dimension)
    data = generate_periodic_network(40 if dimension == 2 else 100, dimension, rng)
    stiffnesses = rng.uniform(0.2, 2, len(data.edges))
    rest_lengths = data.rest_lengths * (1 - prestrain * rng.uniform(-0.5, 1.5, len(data.edges)))
    return SpringNetwork(data.positions, data.edges, rest_lengths, stiffnesses, None, data.box, data.images)


def compute_stress(network):
    vectors = network.compute_vectors()
    weights = network.stiffnesses * (1 - network.rest_lengths / np.linalg.norm(vectors, axis=1))
    return (vectors.T * weights) @ vectors / abs(np.linalg.det(network.box))


def compute_dense_tensor(network):
    """Differentiate the virial stress by a complex step, with the node motion from a dense solve."""
    dimension, vectors, k = network.dimension, network.compute_vectors(), network.stiffnesses
    incidence = np.zeros((len(k), len(network.positions)))
    np.put_along_axis(incidence, network.edges, [[-1, 1]], axis=1)

    def differentiate(strain, motion):
        moved = vectors + 1e-30j * (vectors @ strain + incidence @ motion.reshape(-1, dimension))
        forces = moved * (k * (1 - network.rest_lengths / np.sqrt((moved**2).sum(axis=1))))[:, None]
        volume = abs(np.linalg.det(network.box)) * (1 + 1e-30j * np.trace(strain))
        return 1e30 * (incidence.T @ forces.imag).ravel(), 1e30 * (moved.T @ forces / volume).imag

    motions, axes = np.eye(network.positions.size), np.eye(dimension)
    inverse = np.linalg.pinv([differentiate(0 * axes, motion)[0] for motion in motions], 1e-10)
    columns = []
    for row, column in VOIGT_PAIRS[dimension]:
        strain = (np.outer(axes[row], axes[column]) + np.outer(axes[column], axes[row])) / 2
        stress = differentiate(strain, -inverse @ differentiate(strain, 0 * motions[0])[0])[1]
        columns.append([stress[pair] for pair in VOIGT_PAIRS[dimension]])
    return np.transpose(columns)


def test_a_triangular_lattice_has_its_closed_form_moduli():
    moduli = build_lattice([[1, 0], [0.5, 3**0.5 / 2]], 4, 1.1).compute_moduli()
    expected = 3**0.5 / 4 * np.array([[3, 1, 0], [1, 3, 0], [0, 0, 1]])
    np.testing.assert_allclose(moduli.elastic_tensor, expected, atol=1e-10)
    assert moduli[1:4] == pytest.approx((3**0.5 / 2, 3**0.5 / 4, 1 / 3), abs=1e-10)


def test_a_face_centred_cubic_lattice_has_its_closed_form_moduli():
    moduli = build_lattice((1 - np.eye(3)) / 2, 4, 0.8).compute_moduli()  # the cube has a side of 1
    expected = np.eye(6)
    expected[:3, :3] += 1
    np.testing.assert_allclose(moduli.elastic_tensor, expected, atol=1e-10)
    assert moduli[1:4] == pytest.approx((4 / 3, 4 / 5, 1 / 3), abs=1e-10)


def test_a_floppy_lattice_has_zero_moduli():
    square = build_lattice(np.eye(2), 4, 1.1).compute_moduli()
    np.testing.assert_allclose(square.elastic_tensor, np.diag([1, 1, 0]), atol=1e-9)
    assert square.poisson_ratio == pytest.approx(0, abs=1e-9)
    assert np.isnan(build_lattice(np.array([[1, 1], [-1, 1]]), 4, 1.5).compute_moduli().poisson_ratio)


@pytest.mark.parametrize("prestrain", [0, 0.05])
@pytest.mark.parametrize("dimension", [2, 3])
def test_the_tensor_matches_a_dense_solve(dimension, prestrain):
    network = build_random_network(dimension, prestrain)
    moduli, relaxed = network.compute_moduli(), network.relax()
    np.testing.assert_allclose(moduli.elastic_tensor, compute_dense_tensor(relaxed), rtol=0, atol=1e-8)
    np.testing.assert_allclose(moduli.stress, compute_stress(relaxed), atol=1e-10)


def test_the_tensor_does_not_depend_on_the_cell():
    network = build_random_network(2, 0.05)
    box, count, springs = network.box, len(network.positions), (network.rest_lengths, network.stiffnesses)
    shifts = np.random.default_rng(0).integers(-3, 4, network.positions.shape) @ box + 17.3
    sheared = SpringNetwork(network.positions + shifts, network.edges, *springs, box=[[1, 0], [5, 1]] @ box)
    crosses = network.images[:, 0] % 2
    doubled = SpringNetwork(
        np.vstack([network.positions, network.positions + box[0]]),
        np.vstack([network.edges + count * np.column_stack([0 * crosses + c, crosses ^ c]) for c in (0, 1)]),
        *np.tile(springs, 2),
        box=box * [[2], [1]],
    )
    for other in (sheared, doubled):
        expected = network.compute_moduli().elastic_tensor
        np.testing.assert_allclose(other.compute_moduli().elastic_tensor, expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("dimension", [2, 3])
def test_the_triangulation_does_not_depend_on_the_cell(dimension):
    network = build_random_network(dimension)
    box = (np.eye(dimension) + 3 * np.eye(dimension, k=1)) @ network.box
    other = SpringNetwork(network.positions - 5, box=box)
    np.testing.assert_array_equal(other.edges, network.edges)
    np.testing.assert_allclose(other.compute_vectors(), network.compute_vectors(), atol=1e-10)


def test_a_square_grid_gets_one_diagonal_in_each_cell():
    assert len(SpringNetwork(list(product(range(5), repeat=2)), box=5 * np.eye(2)).edges) == 75


def test_a_small_strain_gives_the_stress_of_the_tensor():
    network = build_random_network(2, 0.05)
    strain = 1e-5 * np.array([[1, 0.25], [0.25, -2]])
    change = compute_stress(network.relax(strain=strain)) - compute_stress(network.relax(strain=-strain))
    expected = network.compute_moduli().elastic_tensor @ [1, -2, 0.5]
    np.testing.assert_allclose(change[[0, 1, 0], [0, 1, 1]] / 2e-5, expected, atol=1e-5)


def test_free_components_of_the_strain_end_at_zero_stress():
    network = build_random_network(2)
    strained = network.relax(strain=[[1e-4, None], [None, None]])
    strain = np.linalg.solve(network.box, strained.box) - np.eye(2)
    assert -strain[1, 1] / strain[0, 0] == pytest.approx(network.compute_moduli().poisson_ratio, abs=1e-3)
    stress = compute_stress(network.relax(strain=[[0.05, None], [None, None]]))
    assert np.abs(stress[1]).max() < 1e-6 * stress[0, 0]


def test_fixed_nodes_move_with_the_box():
    network = build_random_network(2)
    shear = np.array([[0, 0.03], [0, 0]])
    strained = network.relax(fixed={0: [0.1, 0]}, forces={7: [0, 0.01]}, strain=shear)
    np.testing.assert_allclose(strained.positions[0], (np.eye(2) + shear) @ network.positions[0] + [0.1, 0])
    forces = strained.compute_vectors() * (strained.tensions() / strained.compute_lengths())[:, None]
    net = forces[network.edges[:, 0] == 7].sum(axis=0) - forces[network.edges[:, 1] == 7].sum(axis=0)
    np.testing.assert_allclose(net, [0, -0.01], atol=1e-8)


def test_the_modes_exclude_only_the_translations():
    network = build_random_network(2)
    expected = np.linalg.eigvalsh(network.hessian().toarray())[2:6]
    np.testing.assert_allclose(network.modes(4).eigenvalues, expected, rtol=1e-8)


@pytest.mark.parametrize("dimension", [2, 3])
def test_a_plot_draws_no_edge_across_the_box(dimension):
    network = build_random_network(dimension)
    plt.switch_backend("agg")
    axes = network.plot()
    if dimension == 2:
        lengths = np.linalg.norm(np.diff(axes.collections[0].get_segments(), axis=1)[:, 0], axis=1)
        np.testing.assert_allclose(lengths, network.rest_lengths)
    assert np.isnan(axes.lines[1].get_xdata()).sum() == dimension * 2 ** (dimension - 1)  # the box's sides
    plt.close("all")


TRIANGLE = [[0, 0], [1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"box": [[4, 2], [2, 1]]}, "singular"),
        ({"box": [4, 4]}, "2 rows of 2 numbers"),
        ({"box": 1.5 * np.eye(2)}, "too small for the Delaunay edges"),
        ({"box": 2 * np.eye(2), "edges": [[0, 1]]}, "too small for its edges"),
        ({"box": 3 * np.eye(2), "edges": [[0, 1]], "rest_lengths": 2}, "too small for its edges"),
        ({"box": 3 * np.eye(2), "edges": [[0, 1], [1, 0]], "images": [[0, 0], [1, 0]]}, "repeat the cell"),
        ({"box": 3 * np.eye(2), "edges": [[0, 1]], "images": [[0.5, 0]]}, "should be integers"),
        ({"edges": [[0, 1]], "images": [[0, 0]]}, "need both a box and edges"),
    ],
)
def test_an_invalid_box_is_rejected(arguments, cause):
    with pytest.raises(StudyError, match=cause):
        SpringNetwork(TRIANGLE, **arguments)


def test_invalid_uses_of_a_box_are_rejected():
    periodic = build_random_network(2)
    for call, cause in [
        (SpringNetwork(TRIANGLE).compute_moduli, "needs a periodic network"),
        (lambda: SpringNetwork(TRIANGLE).relax(strain=np.eye(2)), "needs a periodic network"),
        (lambda: periodic.relax(strain=[[-1, 0], [0, 0]]), "zero volume"),
        (lambda: periodic.relax(strain=[[0, None], [0, 0]]), "both sides"),
        (lambda: periodic.relax(fixed=[0], strain=[[0, 0], [0, None]]), "fixed nodes"),
        (lambda: solver.train(periodic), "cannot train a periodic network"),
        (lambda: solver.train({"periodic": True}), "cannot train a periodic network"),
    ]:
        with pytest.raises(StudyError, match=cause):
            call()


def test_a_lammps_file_brings_its_box(tmp_path):
    lattice = build_lattice([[1, 0], [0.5, 3**0.5 / 2]], 4, 1.1)
    lines = ["LAMMPS data file", "", "16 atoms", "48 bonds", "1 atom types", "1 bond types", ""]
    lines += ["0 4 xlo xhi", f"0 {2 * 3**0.5} ylo yhi", "-1 1 zlo zhi", "2 0 0 xy xz yz"]
    lines += ["", "Bond Coeffs", "", "1 1.5 1.0", "", "Atoms # bond", ""]
    lines += [f"{index} 1 1 {x} {y} 0" for index, (x, y) in enumerate(lattice.positions, 1)]
    lines += ["", "Bonds", "", *(f"{index} 1 {a} {b}" for index, (a, b) in enumerate(lattice.edges + 1, 1))]
    (tmp_path / "lattice.data").write_text("\n".join(lines) + "\n")
    network = SpringNetwork.from_data(read_network(NetworkParameters(nodes=str(tmp_path / "lattice.data"))))
    assert network.compute_moduli().bulk_modulus == pytest.approx(3 * 3**0.5 / 2)
