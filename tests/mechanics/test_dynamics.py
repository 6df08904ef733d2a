import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import eigh

from solver import RunError
from solver.mechanics.crosslinking import crosslink
from solver.mechanics.parameters import Beam
from solver.mechanics.response import harmonic_response
from solver.mechanics.spectrum import count_below, lowest_modes
from solver.mechanics.structure import Structure
from solver.network.frames import Frame
from tests.mechanics.support_2d import (
    REAL_ACTIN,
    assemble_paper_matrices,
    create_cantilever,
    create_mixed_solver,
    create_random_filaments,
    grow_filaments,
    load_reference_network,
)


@pytest.mark.parametrize(
    ("beam", "exact", "order"),
    [
        (Beam(axial_stiffness=1e4, mass_per_length=3), 1.875104068711961**4 * 0.01 / (3 * 2**4), 4),
        (Beam(bending_stiffness=1e4, mass_per_length=3), (np.pi / 4) ** 2 / 3, 2),
    ],
    ids=["bending", "stretching"],
)
def test_cantilever_eigenvalue_converges_at_the_element_order(beam, exact, order):
    elements = np.array([4, 8, 16, 32])
    actual = [
        lowest_modes(Structure(create_cantilever(n, angle=1), beam), 1).eigenvalues[0] for n in elements
    ]
    slope = np.polyfit(np.log(elements), np.log(np.array(actual) / exact - 1), 1)[0]
    assert slope == pytest.approx(-order, abs=0.05)


@given(seed=st.integers(0, 10_000))
def test_lowest_modes_match_the_mixed_formulation(seed):
    frame, _ = crosslink(create_random_filaments(seed, box_width=2.0))
    mass = assemble_paper_matrices(frame)[1]
    root = np.linalg.cholesky(mass)
    compliance = root.T @ create_mixed_solver(frame)(root)
    modes = lowest_modes(Structure(frame), 6)
    np.testing.assert_allclose(modes.eigenvalues, 1 / eigh(compliance)[0][:-7:-1], rtol=1e-8)

    vectors = root.T @ modes.shapes[~frame.fixed].swapaxes(1, 2).reshape(len(mass), 6)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(6), atol=1e-8)
    np.testing.assert_allclose(compliance @ vectors * modes.eigenvalues, vectors, atol=1e-4)


@pytest.mark.parametrize("count", [5, 30, 45, 130])
def test_repeated_eigenvalues_have_their_full_multiplicity(count):
    post = create_cantilever(8, angle=np.pi / 2)
    beams = np.concatenate([post.beam_nodes + 9 * copy for copy in range(20)])
    position = np.concatenate([post.position + np.array([copy, 0]) for copy in range(20)])
    row = Frame.from_nodes(position, beams, np.tile(post.fixed, 20))
    exact = np.repeat(eigh(*assemble_paper_matrices(post))[0], 20)[:count]
    np.testing.assert_allclose(lowest_modes(Structure(row), count).eigenvalues, exact, rtol=1e-8)


def test_all_eigenvalues_match_dense_eigh():
    frame = create_cantilever(10, angle=0.3)
    exact = eigh(*assemble_paper_matrices(frame))[0]
    np.testing.assert_allclose(lowest_modes(Structure(frame), 1000).eigenvalues, exact, rtol=1e-8)


def test_all_eigenvalues_agree_with_inertia_counts():
    structure = Structure(crosslink(grow_filaments(6, 90))[0])
    eigenvalues = lowest_modes(structure, shapes=0).eigenvalues
    assert len(eigenvalues) == structure.size
    assert eigenvalues[-1] > 1e13 * eigenvalues[0]
    for index, eigenvalue in [*enumerate(eigenvalues)][::-3]:
        assert count_below(structure, eigenvalue * (1 - 1e-5)) <= index
        assert count_below(structure, eigenvalue * (1 + 1e-5)) > index


def test_spectrum_slicing_matches_the_dense_solver(monkeypatch):
    structure = Structure(crosslink(create_random_filaments(0, 30, box_width=2.0))[0], REAL_ACTIN)
    monkeypatch.setattr("solver.mechanics.spectrum.DENSE_SIZE", 0)
    sliced = lowest_modes(structure, shapes=100)
    monkeypatch.setattr("solver.mechanics.spectrum.DENSE_SIZE", np.inf)
    dense = lowest_modes(structure, shapes=100)
    np.testing.assert_allclose(sliced.eigenvalues, dense.eigenvalues, rtol=1e-8)
    assert (np.abs(sliced.shapes - dense.shapes).max((0, 2)) < 1e-4 * np.abs(dense.shapes).max((0, 2))).all()


def test_all_modes_of_a_large_frame_are_rejected():
    with pytest.raises(RunError, match="spectrum_edges"):
        lowest_modes(Structure(create_cantilever(2001)))


@given(
    seed=st.integers(0, 10_000),
    omega=st.sampled_from([0, 0.5, 30]),
    damping=st.sampled_from([0, 0.1]),
    translations_only=st.booleans(),
)
def test_response_matches_a_dense_inverse(seed, omega, damping, translations_only):
    frame, _ = crosslink(create_random_filaments(seed, 15, box_width=2.0))
    mass = assemble_paper_matrices(frame)[1]
    dof_weight = np.tile([1, 1, not translations_only], len(mass) // 3)
    solve = create_mixed_solver(frame, inertia=omega**2 * mass - 1j * omega * damping * np.diag(dof_weight))
    inverse = dof_weight[:, None] * solve(np.diag(dof_weight))
    exact = np.sum(np.abs(inverse) ** 2, axis=1).reshape(-1, 3).sum(axis=1)

    response = harmonic_response(Structure(frame), omega, damping, translations_only)
    np.testing.assert_allclose(response.nodes[~frame.fixed], exact, rtol=1e-4)
    assert not response.nodes[frame.fixed].any()
    assert response.total == pytest.approx(exact.sum(), rel=1e-5)
    load_response = np.sum(np.abs(inverse @ frame.load[~frame.fixed].ravel()) ** 2)
    assert response.load_response == pytest.approx(load_response, rel=1e-6)


def compute_exact_node_responses(structure, omega, dof_weight, nodes):
    """Return the exact response of `nodes`, which are indices into the frame's free nodes."""
    dofs = (3 * np.argsort(structure.free_nodes)[:, None] + np.arange(3)).ravel()
    inertia = omega**2 * structure.mass.tocsr()[dofs][:, dofs]
    solve = create_mixed_solver(structure.frame, bending=structure.beam.bending_stiffness, inertia=inertia)
    forces = np.equal.outer(np.arange(structure.size), (3 * nodes[:, None] + np.arange(3)).ravel())
    return (np.tile(dof_weight, structure.size // 3) @ solve(forces) ** 2).reshape(-1, 3) @ dof_weight


@pytest.mark.parametrize(
    ("beam", "omega", "translations_only"), [(Beam(), 300, False), (REAL_ACTIN, 70, True)]
)
def test_node_response_is_accurate_near_small_pivots(beam, omega, translations_only):
    structure = Structure(crosslink(load_reference_network("dense"))[0], beam)
    actual = harmonic_response(structure, omega, 0, translations_only).nodes[~structure.frame.fixed]
    unchecked = harmonic_response(structure, omega, 0, translations_only, verify_nodes=False)
    baseline = unchecked.nodes[~structure.frame.fixed]
    assert unchecked.total == pytest.approx(actual.sum(), rel=1e-5)

    nodes = np.concatenate([np.argsort(np.abs(baseline / actual - 1))[-20:], np.argsort(actual)[:20]])
    exact = compute_exact_node_responses(structure, omega, np.array([1, 1, not translations_only]), nodes)
    np.testing.assert_allclose(actual[nodes], exact, rtol=1e-3)
    assert np.abs(baseline[nodes] / exact - 1).max() > 1e-3


@pytest.mark.parametrize("gap", [1e-3, 1e-5, 1e-7])
@pytest.mark.parametrize("translations_only", [False, True])
def test_node_response_is_accurate_near_a_support(gap, translations_only):
    position = np.outer([0, gap, 1, 2], [0.6, 0.8])
    structure = Structure(Frame.from_nodes(position, [[0, 1], [1, 2], [2, 3]], [1, 0, 0, 0]))
    exact = compute_exact_node_responses(
        structure, 0.5, np.array([1, 1, not translations_only]), np.arange(3)
    )
    actual = harmonic_response(structure, 0.5, 0, translations_only).nodes[1:]
    np.testing.assert_allclose(actual, exact, rtol=1e-3)


@pytest.mark.parametrize("mode", range(3))
@pytest.mark.parametrize("detuning", [1e-5, 1e-7, 1e-9])
def test_response_is_accurate_at_a_local_resonance(mode, detuning):
    """The last beam is eliminated as if clamped, so its own frequencies give a tiny pivot."""
    frame = create_cantilever(8, length=2.0, angle=0.3)
    omega_squared = eigh(*assemble_paper_matrices(create_cantilever(1, length=0.25)))[0][mode] * (
        1 + detuning
    )
    stiffness, mass = assemble_paper_matrices(frame)
    exact = np.sum(np.linalg.inv(stiffness - omega_squared * mass) ** 2)
    assert harmonic_response(Structure(frame), omega_squared**0.5).total == pytest.approx(exact, rel=1e-5)


def test_dynamics_are_accurate_with_thousands_of_beams_per_member():
    coarse, fine = (Structure(create_cantilever(n, angle=0.7)) for n in (250, 5000))
    lowest = lowest_modes(coarse, 1).eigenvalues[0]
    assert lowest_modes(fine, 1).eigenvalues[0] == pytest.approx(lowest, rel=1e-6)
    assert [count_below(fine, lowest * factor) for factor in (0.999, 1.001)] == [0, 1]
    # A node's response sums over all loaded nodes, and there are 20 times as many.
    tips = [harmonic_response(one, 0.06).nodes[-1] for one in (coarse, fine)]
    assert tips[1] == pytest.approx(20 * tips[0], rel=0.01)


def test_error_estimate_detects_an_undamped_resonance():
    structure = Structure(crosslink(grow_filaments(8, 120))[0])
    omega = np.sqrt(lowest_modes(structure, 5).eigenvalues[-1])
    assert harmonic_response(structure, omega).error > 1e-2
    assert harmonic_response(structure, omega, damping=0.01).error < 1e-6
