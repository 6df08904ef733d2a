from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import eigh
from scipy.spatial.transform import Rotation

import solver
from solver import RunError
from solver.mechanics.crosslinking import crosslink
from solver.mechanics.dim3 import direct_solver
from solver.mechanics.parameters import PAPER_BEAM, Beam
from solver.mechanics.plate_test import plate_test
from solver.mechanics.response import harmonic_response
from solver.mechanics.spectrum import count_below, lowest_modes
from solver.mechanics.statics import static_displacement
from solver.mechanics.structure import Structure
from solver.network.frames import Frame
from solver.numerics import memory
from tests.mechanics.support_2d import REFERENCE, compute_relative_error, create_random_filaments
from tests.mechanics.support_3d import assemble_textbook_matrices, create_lattice

ROD = Beam(axial_stiffness=50, bending_stiffness=0.3, torsional_stiffness=0.2, mass_per_length=2)
ROTATION = Rotation.from_rotvec([0.4, -1.1, 0.7]).as_matrix()
OPENSEES = REFERENCE / "frames" / "space"  # solved by OpenSeesPy 3.8, with the default beam


def load_table(name):
    return np.loadtxt(OPENSEES / f"{name}.csv", delimiter=",", skiprows=1)


def test_cantilever_displacement_matches_the_closed_form():
    length, load = 2.0, np.array([[1, 2, 3], [4, 5, 6.0]])
    position = np.outer([0, 1e-9, 0.7, 0.7 + 1e-7, length], ROTATION[:, 0])
    loads = np.vstack([np.zeros((4, 6)), (load @ ROTATION.T).ravel()])
    frame = Frame.from_nodes(position, [[0, 1], [2, 1], [2, 3], [3, 4]], [1, 0, 0, 0, 0], loads)
    (fx, fy, fz), (mx, my, mz) = load
    bent = np.array([[length**3 / 3, length**2 / 2], [length**2 / 2, length]]) / ROD.bending_stiffness
    (uy, rz), (uz, ry) = bent @ [fy, mz], bent @ [fz, -my]
    exact = [[fx * length / ROD.axial_stiffness, uy, uz], [mx * length / ROD.torsional_stiffness, -ry, rz]]
    tip = static_displacement(Structure(frame, ROD))[-1].reshape(2, 3) @ ROTATION
    np.testing.assert_allclose(tip, exact, rtol=1e-9)


def test_cantilever_eigenvalues_match_the_continuous_rod():
    position = np.outer(np.linspace(0, 1, 201), ROTATION[:, 0])
    frame = Frame.from_nodes(position, np.arange(200)[:, None] + [0, 1], np.arange(201) == 0)
    bend = 1.875104068711961**4 * ROD.bending_stiffness / ROD.mass_per_length
    stretch = (np.pi / 2) ** 2 * ROD.axial_stiffness / ROD.mass_per_length
    twist = stretch * ROD.torsional_stiffness / (2 * ROD.bending_stiffness)
    actual = lowest_modes(Structure(frame, ROD), 4).eigenvalues
    np.testing.assert_allclose(actual[:2], bend, rtol=1e-7)
    np.testing.assert_allclose(actual[2:], [twist, stretch], rtol=1e-5)  # these elements are only linear


def test_study_from_tables_matches_opensees():
    tables = {name: str(OPENSEES / f"{name}.csv") for name in ("nodes", "edges")}
    run = solver.run({"frame": {"kind": "mechanics", "frame": tables, "modes": 20}}).run("frame")
    assert compute_relative_error(run.displacement.values, load_table("displacements")) < 1e-10
    np.testing.assert_allclose(run.eigenvalue, load_table("eigenvalues"), rtol=1e-10)


@pytest.mark.parametrize("has_cholmod", [True, False])
@pytest.mark.parametrize("sliver", [1e-8, 1e-12])
def test_very_short_beams_do_not_change_the_results(sliver, has_cholmod, monkeypatch):
    monkeypatch.setattr(direct_solver, "has_cholmod", lambda: has_cholmod)
    nodes, ends = load_table("nodes"), load_table("edges").astype(int)
    baseline = Frame.from_nodes(nodes[:, :3], ends, nodes[:, 3], nodes[:, 4:])
    added = len(nodes) + np.arange(len(ends))
    frame = Frame(
        np.vstack([baseline.position, baseline.position[ends[:, 0]] + sliver * baseline.beam_vector]),
        np.vstack([np.column_stack([ends[:, 0], added]), np.column_stack([added, ends[:, 1]])]),
        np.vstack([sliver * baseline.beam_vector, (1 - sliver) * baseline.beam_vector]),
        np.append(baseline.fixed, added < 0),
        np.vstack([baseline.load, np.zeros((len(added), 6))]),
    )
    structure = Structure(frame)
    assert (
        compute_relative_error(static_displacement(structure)[: len(nodes)], load_table("displacements"))
        < 1e-7
    )
    np.testing.assert_allclose(lowest_modes(structure, 20).eigenvalues, load_table("eigenvalues"), rtol=1e-7)


def test_rotated_2d_frame_gives_the_2d_results():
    frame_2d, _ = crosslink(create_random_filaments(1, count=12))

    def embed_in_3d(values, columns, width):
        full = np.zeros((len(values), width))
        full[:, columns] = values
        return (full.reshape(-1, 3) @ ROTATION.T).reshape(full.shape)

    position, vector = (
        embed_in_3d(values, [0, 1], 3) for values in (frame_2d.position, frame_2d.beam_vector)
    )
    structure_3d = Structure(
        Frame(position, frame_2d.beam_nodes, vector, frame_2d.fixed, embed_in_3d(frame_2d.load, [0, 1, 5], 6))
    )
    structure_2d = Structure(frame_2d)
    assert (
        compute_relative_error(
            static_displacement(structure_3d), embed_in_3d(static_displacement(structure_2d), [0, 1, 5], 6)
        )
        < 1e-9
    )
    eigenvalues_3d, eigenvalues_2d = (
        lowest_modes(structure_3d, 30).eigenvalues,
        lowest_modes(structure_2d, 5).eigenvalues,
    )
    assert np.abs(eigenvalues_3d[:, None] / eigenvalues_2d - 1).min(axis=0).max() < 1e-8
    assert harmonic_response(structure_3d, 0.3).load_response == pytest.approx(
        harmonic_response(structure_2d, 0.3).load_response, rel=1e-7
    )


@pytest.mark.parametrize(("damping", "translations_only"), [(0, False), (0.05, True)])
def test_counts_and_response_match_dense_algebra(damping, translations_only):
    frame = create_lattice(3, 5, seed=1)
    is_free, structure, omega = np.repeat(~frame.fixed, 6), Structure(frame, ROD), 1.3
    root, mass = assemble_textbook_matrices(frame, ROD)
    stiffness, mass = (matrix[np.ix_(is_free, is_free)] for matrix in (root.T @ root, mass))
    eigenvalues = eigh(stiffness, mass, eigvals_only=True)
    for edge in (0.1, 10, 1e3):
        assert count_below(structure, edge) == np.sum(eigenvalues < edge)
    dof_weight = np.tile([1] * 3 + [not translations_only] * 3, len(mass) // 6)
    green = np.linalg.inv(stiffness - omega**2 * mass + 1j * omega * damping * np.diag(dof_weight))
    exact = (dof_weight * (np.abs(green) ** 2 @ dof_weight)).reshape(-1, 6).sum(axis=1)
    actual = harmonic_response(structure, omega, damping, translations_only)
    np.testing.assert_allclose(actual.nodes[~frame.fixed], exact, rtol=1e-4)


def test_column_moduli_match_the_closed_form():
    corners = np.array([[0, 0], [2, 0], [2, 3], [0, 3]])
    position = np.vstack([np.column_stack([corners, np.full(4, height)]) for height in (0, 1, 4)])
    frame = Frame.from_nodes(position, np.arange(8)[:, None] + [0, 4], np.arange(12) < 4)
    slab = plate_test(frame, 0.5, 3, ROD)
    exact = np.array([ROD.axial_stiffness, 12 * ROD.bending_stiffness / 2.5**2]) * 4 / 6
    np.testing.assert_allclose([slab.plate_modulus, slab.plate_shear_modulus], exact, rtol=1e-10)
    assert plate_test(replace(frame, area=12), 0.5, 3, ROD).plate_modulus == pytest.approx(exact[0] / 2)


@pytest.mark.parametrize("analysis", [static_displacement, lambda structure: count_below(structure, 1)])
def test_frame_that_exceeds_the_memory_limit_is_rejected(analysis, monkeypatch):
    assert memory.get_memory_limit() > 1e8
    monkeypatch.setattr(memory, "get_memory_limit", lambda: 4.2e6)
    with pytest.raises(
        RunError, match=r"1,080 degrees of freedom needs about 0.00\d+ GB of memory, and this job has 0.0042"
    ):
        analysis(Structure(create_lattice(6, 6), PAPER_BEAM))
    with pytest.raises(RunError, match="even before its factorisation"):
        Structure(create_lattice(7, 7))
