from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from solver import RunError
from solver.mechanics.crosslinking import crosslink
from solver.mechanics.parameters import MAX_LOAD_STEPS, Beam, Compression
from solver.mechanics.statics import modulus, static_displacement
from solver.mechanics.stress_strain import stress_strain_curve
from solver.mechanics.structure import Structure
from solver.network.filaments import Filaments
from solver.network.frames import Frame
from tests.mechanics.support_2d import (
    REAL_ACTIN,
    assemble_paper_matrices,
    compute_exact_displacement,
    compute_relative_error,
    create_cantilever,
    create_random_filaments,
    grow_dense_network,
    grow_filaments,
    grow_varied_networks,
    load_reference_network,
    permute_to_frame_order,
)

PAPER_STEPS = Compression(node_force=0.001)


@pytest.mark.parametrize("elements", [1, 7, 5000])
def test_cantilever_displacement_is_exact(elements):
    axial_force, transverse_force, moment, length = 0.3, -0.2, 0.05, 2.0
    beam = Beam(axial_stiffness=5, bending_stiffness=0.7)
    frame = create_cantilever(elements, length, tip_load=(axial_force, transverse_force, moment))
    x = frame.position[:, 0]
    exact = [
        axial_force * x / 5,
        (transverse_force * x**2 * (3 * length - x) / 6 + moment * x**2 / 2) / 0.7,
        (transverse_force * x * (2 * length - x) / 2 + moment * x) / 0.7,
    ]
    assert compute_relative_error(static_displacement(Structure(frame, beam)), np.transpose(exact)) < 1e-9


@given(seed=st.integers(0, 10_000))
def test_matrices_match_the_paper(seed):
    structure = Structure(crosslink(create_random_filaments(seed, 12, box_width=1.0))[0])
    stiffness, mass = assemble_paper_matrices(structure.frame)
    assert (
        compute_relative_error(
            permute_to_frame_order(structure, structure.assemble_stiffness(structure.springs)), stiffness
        )
        < 1e-12
    )
    assert compute_relative_error(permute_to_frame_order(structure, structure.mass), mass) < 1e-12


@given(seed=st.integers(0, 10_000), bending=st.sampled_from([1e-8, 2e-6, 1e-2, 10]))
def test_displacement_matches_the_mixed_formulation(seed, bending):
    frame, _ = crosslink(create_random_filaments(seed, box_width=2.0))
    actual = static_displacement(Structure(frame, Beam(bending_stiffness=bending)))
    assert compute_relative_error(actual, compute_exact_displacement(frame, bending=bending)) < 1e-7


def test_very_short_beam_does_not_change_the_displacement():
    position = np.outer([0, 1, 1 + 1e-7, 2], [0.6, 0.8])
    frame = Frame.from_nodes(position, [[0, 1], [1, 2], [2, 3]], [1, 0, 0, 0], [[0, 0, 0]] * 3 + [[1, 0, 0]])
    tip = static_displacement(
        Structure(create_cantilever(1, angle=np.arctan2(0.8, 0.6), tip_load=(1, 0, 0)))
    )[-1]
    baseline = np.linalg.lstsq(assemble_paper_matrices(frame)[0], frame.load[1:].ravel())[0][-3:]
    assert compute_relative_error(baseline, tip) > 0.1
    assert compute_relative_error(static_displacement(Structure(frame))[-1], tip) < 1e-9


def test_periodic_self_loop_is_solved():
    frame, _ = crosslink(Filaments(np.array([[0, 0, 0.3, 1], [0.3, 1, 1.3, 1]]), 1.0))
    assert frame.beam_nodes.tolist() == [[0, 1], [1, 1]]
    assert (
        compute_relative_error(static_displacement(Structure(frame)), compute_exact_displacement(frame))
        < 1e-9
    )


@pytest.mark.parametrize("base", [0, 100])
def test_apparent_modulus_of_columns_is_their_total_stiffness(base):
    frame, _ = crosslink(Filaments(np.array([[x, base, x, base + 3.0] for x in range(4)])))
    assert modulus(frame, static_displacement(Structure(frame, Beam(axial_stiffness=2)))) == pytest.approx(8)


@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 103), marks=pytest.mark.slow)])
def test_dense_networks_match_the_mixed_formulation(seeds):
    for seed in seeds:
        frame, _ = crosslink(grow_filaments(24, 800, seed))
        assert (
            compute_relative_error(static_displacement(Structure(frame)), compute_exact_displacement(frame))
            < 1e-6
        )


@pytest.mark.parametrize("dof_count", [16_000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_large_network_matches_the_mixed_formulation(dof_count):
    frame, _ = crosslink(grow_dense_network(dof_count))
    assert (
        compute_relative_error(static_displacement(Structure(frame)), compute_exact_displacement(frame))
        < 1e-6
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fixed": np.zeros(3, bool)}, "not supported"),
        ({"beam_nodes": np.array([[0, 1], [1, 0]])}, "not supported: no beams connect node 2"),
        ({"fixed": np.ones(3, bool)}, "no free node"),
        ({"beam_vector": np.array([[1.0, 0], [0, 0]])}, "beam 1 has zero length"),
        ({"load": np.full((3, 3), np.nan)}, "not finite"),
    ],
)
def test_invalid_frame_is_rejected_with_the_cause(change, message):
    with pytest.raises(RunError, match=message):
        Structure(replace(create_cantilever(2), **change))


def test_column_strain_equals_the_total_load():
    frame, _ = crosslink(Filaments(np.array([[0, 0, 0, 4.0]])))
    curve = stress_strain_curve(Structure(frame), 0.3, PAPER_STEPS)
    loads = 0.001 * np.cumsum(np.arange(25))
    np.testing.assert_allclose([curve.strain[:25], curve.stress[:25]], [loads, loads], atol=1e-12)
    assert curve.stress_at(0.3) == pytest.approx(0.3)


def test_curve_matches_algorithm_2():
    frame, _ = crosslink(Filaments(grow_filaments(8, 120).segments))
    curve = stress_strain_curve(Structure(frame), 0.3, PAPER_STEPS)

    position, stress = frame.position.copy(), 0
    for step in range(1, len(curve.strain)):
        height = position[:, 1]
        load = np.outer((height > 0.5) & (height >= height.max() - 0.2), [0, -0.001 * step, 0])
        moved = Frame.from_nodes(position, frame.beam_nodes, height <= 0.5, load)
        at_rest = moved.beam_vector * (frame.beam_length / moved.beam_length)[:, None]
        position = position + compute_exact_displacement(replace(moved, beam_vector=at_rest))[:, :2]
        position[:, 1] = position[:, 1].clip(frame.base)
        stress -= load.sum()
        assert curve.stress[step] == pytest.approx(stress)
        strain = 1 - np.ptp(position[:, 1]) / np.ptp(frame.position[:, 1])
        assert curve.strain[step] == pytest.approx(strain, rel=1e-6)
    assert curve.strain[-2] < 0.3 <= curve.strain[-1]
    assert (position[:, 1] <= 0.5).sum() > frame.fixed.sum()


@pytest.mark.parametrize("count", [0, pytest.param(20, marks=pytest.mark.slow)])
def test_adaptive_steps_are_converged_for_actin_beams(count):
    for network in [load_reference_network("sparse"), *grow_varied_networks(count)]:
        structure = Structure(crosslink(network)[0], REAL_ACTIN)
        adaptive, finer = (stress_strain_curve(structure, 0.1, step_scale=scale) for scale in (1, 0.1))
        assert len(finer.strain) > 8 * len(adaptive.strain)
        assert adaptive.stress_at(0.1) == pytest.approx(finer.stress_at(0.1), rel=0.25)


def test_adaptive_steps_match_the_limit_of_small_fixed_steps():
    structure = Structure(crosslink(load_reference_network("sparse"))[0], REAL_ACTIN)
    adaptive, small, paper_stress = (
        stress_strain_curve(structure, 0.1, Compression(node_force=force)).stress_at(0.1)
        for force in (None, 2e-9, 1e-3)
    )
    assert adaptive == pytest.approx(small, rel=0.1)
    assert paper_stress > 5 * small


@pytest.mark.parametrize(("top", "force", "steps"), [(4.0, 1e-12, MAX_LOAD_STEPS), (0.6, 0.1, 2)])
def test_curve_terminates_if_max_strain_is_unreachable(top, force, steps):
    compression = Compression(node_force=force)
    frame, _ = crosslink(Filaments(np.array([[0, 0, 0, top]])), compression)
    curve = stress_strain_curve(Structure(frame), 0.9, compression)
    assert len(curve.strain) == steps + 1
    assert np.isnan(curve.stress_at(0.9))
