import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from solver.growth.model import MONOMER_LENGTH
from solver.mechanics.crosslinking import crosslink
from solver.mechanics.parameters import Beam, Compression
from solver.mechanics.plate_test import bulk_slab, plate_test, plate_tests
from solver.network.filaments import Filaments
from solver.network.frames import Frame
from tests.mechanics.support_2d import (
    REAL_ACTIN,
    analyse_filaments,
    create_random_filaments,
    load_reference_network,
)


def create_filaments(*rows):
    return Filaments(np.array(rows, float))


@pytest.mark.parametrize("height", [1, 2, 6])
def test_bar_modulus_equals_its_axial_stiffness(height):
    run = analyse_filaments(create_filaments([0, 0, 0, 0.5], [0, 0.5, 0, height]))
    assert run["modulus"] == pytest.approx(1, rel=1e-12)
    assert run["slab_thickness"] == pytest.approx(height - 0.7)
    assert run["shear_modulus"] == pytest.approx(12 * 0.01 / (height - 0.7) ** 2, rel=1e-12)


@pytest.mark.parametrize("parameters", [{}, {"clamp_height": 100.5}, {"load_depth": 0}])
def test_bar_modulus_is_correct_far_from_the_origin(parameters):
    run = analyse_filaments(create_filaments([0, 100, 0, 102]), max_strain=0.1, **parameters)
    assert (run["modulus"], run["final_stress"]) == pytest.approx((1, 0.1), rel=1e-9)


@pytest.mark.parametrize("pieces", [1, 9])
def test_inclined_bar_moduli_match_the_closed_form(pieces):
    cosine, sine, length = 0.6, 0.8, 1 / 0.8
    points = np.outer(np.linspace(-1, 3, pieces + 1), [cosine, sine])
    (slab,) = plate_tests(Filaments(np.hstack([points[:-1], points[1:]])), [0, 1], Beam(axial_stiffness=3))
    stretch, sway = 3 / length, 12 * 0.01 / length**3
    assert slab.modulus == pytest.approx(stretch * sine**2 + sway * cosine**2, rel=1e-12)
    assert slab.shear_modulus == pytest.approx(stretch * cosine**2 + sway * sine**2, rel=1e-12)
    assert slab.compute_density(2.0) == pytest.approx(length / MONOMER_LENGTH / 2000)


def test_only_components_that_connect_both_plates_contribute():
    position = [[0, 0], [0, 1.2], [1, 0.8], [1, 2], [2, 0.9], [2, 1.1], [3, 0], [3, 2]]
    beams = np.arange(8).reshape(4, 2)
    assert plate_test(Frame.from_nodes(position, beams[:3], np.zeros(8)), 0.5, 1.5)[2:4] == (0, 0)
    assert plate_test(Frame.from_nodes(position, beams, np.zeros(8)), 0.5, 1.5).modulus == pytest.approx(1)


@given(seed=st.integers(0, 10_000), side=st.sampled_from([-1, 1]))
def test_short_beam_at_a_plate_does_not_change_the_moduli(seed, side):
    frame, _ = crosslink(create_random_filaments(seed, 60, box_width=2.0))
    joints = np.sort(frame.position[np.bincount(frame.beam_nodes.ravel()) == 4, 1])
    bottom, top = joints[len(joints) // 4], joints[3 * len(joints) // 4]
    on_the_joints = plate_test(frame, bottom, top)[2:4]
    for gap in (1e-15, 1e-10, 1e-8):
        beside = plate_test(frame, bottom + side * gap, top - side * gap)[2:4]
        assert beside == pytest.approx(on_the_joints, rel=1e-4)


def test_modulus_with_actin_beams_barely_depends_on_load_depth():
    frame, _ = crosslink(load_reference_network("dense"))
    moduli = [bulk_slab(frame, REAL_ACTIN, Compression(load_depth=depth)).modulus for depth in (0.1, 0.2, 1)]
    assert max(moduli) < 1.25 * min(moduli)


def test_profile_resolves_layers():
    posts = [[x, 0, x, 2 if x else 4] for x in range(3)]
    run = analyse_filaments(create_filaments(*posts), profile_edges=[-1, 0, 2, 4, 5])
    np.testing.assert_allclose(run["profile_modulus"], [np.nan, 3, 1, np.nan])
    np.testing.assert_allclose(run["profile_density"] * 1000 * MONOMER_LENGTH, [0, 1.5, 0.5, np.nan])
    assert "begins below the network" in run["warning"].item()


def test_thin_or_poorly_attached_slab_gives_a_warning():
    network = load_reference_network("dense")
    in_nanometres = Filaments(1000 * network.segments, 1000 * network.box_width)
    assert "warning" not in analyse_filaments(network, profile_edges=[0.5, 2.5])
    assert "thinner than two mean" in analyse_filaments(network, profile_edges=[1, 1.2])["warning"].item()
    assert "attached to only a few" in analyse_filaments(in_nanometres)["warning"].item()
    low = analyse_filaments(create_filaments([0, 0, 0, 0.6]))
    assert np.isnan(low["modulus"])
    assert "no modulus" in low["warning"].item()
