"""Bulk moduli of 3D slabs, their errors, and samples that are not periodic."""

import re
from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import solver
from solver.mechanics.crosslinking import crosslink
from solver.mechanics.diagnostics import MIN_INNER_CORE_RATIO
from solver.mechanics.parameters import Beam, Compression, Joints
from solver.mechanics.plate_test import plate_test
from solver.mechanics.slab.bulk import fit_central_strain
from solver.mechanics.slab.solution import sum_by_height
from solver.network.filaments import Filaments
from solver.network.frames import Frame
from tests.mechanics.support_3d import (
    convert_to_filaments,
    create_branched_network,
    create_curved_fibres,
    crop_periodic_network,
)

pytestmark = pytest.mark.filterwarnings("ignore::solver.StudyWarning")

JOINTS = Joints(distance=0.03)


@cache
def create_network():
    """Return a network of short filaments, for which 2 um is a thick slab."""
    return create_branched_network(0, count=1500, height=2.4, box_width=0.4, length=0.1)


def measure_slab(filaments, bottom=0.2, top=2.2):
    return plate_test(crosslink(filaments, Compression(0.2), joints=JOINTS)[0], bottom, top)


@cache
def measure_periodic_network():
    return measure_slab(create_network())


@cache
def measure_crop():
    return measure_slab(crop_periodic_network(create_network(), 0.35))


def test_stiff_layers_at_the_plates_do_not_change_the_bulk_modulus():
    """A ladder of rods on a unit area, whose outer quarters have each rod twice."""
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    position = np.array([[*corner, height] for height in range(41) for corner in corners], float)
    posts = np.arange(160)[:, None] + [0, 4]
    rungs = 4 * np.arange(41)[:, None, None] + np.array([[0, 1], [1, 2], [2, 3], [3, 0]])
    beams = np.vstack([posts, posts[:40], posts[-40:], rungs.reshape(-1, 2)])
    vectors = position[beams[:, 1]] - position[beams[:, 0]]
    frame = Frame(position, beams, vectors, position[:, 2] == 0, np.zeros((len(position), 6)))
    slab = plate_test(frame, 0, 40, Beam(axial_stiffness=3))
    assert slab.modulus == pytest.approx(4 * 3, rel=1e-9)
    assert slab.plate_modulus == pytest.approx(4 * 3 / 0.75, rel=1e-9)


def test_strain_error_matches_the_scatter_of_random_layers():
    rng, height = np.random.default_rng(0), (np.arange(2000) + 0.5) / 2000
    fits = []
    for _ in range(300):
        local_strain = np.convolve(rng.normal(0, 2, 2039), np.ones(40) / 40, "valid")
        fits.append(fit_central_strain(sum_by_height(height, np.cumsum(local_strain) / 2000), 0.1))
    strains, errors = np.transpose(fits)
    assert strains.mean() == pytest.approx(1, abs=0.02)
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(strains.std(), rel=0.15)


def test_thin_slab_has_plate_moduli_and_a_reason_instead_of_bulk_moduli():
    thick, thin = measure_periodic_network(), measure_slab(create_network(), 1.0, 1.3)
    assert 0 < thick.modulus_error < thick.modulus < thin.plate_modulus
    assert not thick.bulk_failure
    assert np.isnan([thin.modulus, thin.shear_modulus, thin.modulus_error]).all()
    suggested = float(re.search(r"needs a thickness of about (.*) um", thin.bulk_failure)[1])
    assert 0.3 < thin.required_thickness <= suggested <= 2


def test_one_spanning_filament_leaves_no_bulk_modulus():
    network = create_network()
    slab = measure_slab(
        Filaments(np.vstack([network.segments, [0.1, 0.1, 0, 0.1, 0.1, 2.3]]), network.box_width)
    )
    assert np.isnan(slab.modulus)
    assert "single filaments touch both plates" in slab.bulk_failure


def test_bulk_moduli_are_invariant_under_translation_reordering_reversal_and_subdivision():
    network, rng = create_network(), np.random.default_rng(0)
    fibres = [
        np.linspace(row[:3], row[3:], rng.integers(2, 6))[:: rng.choice([-1, 1])] + np.array([0.13, -7, 10])
        for row in rng.permutation(network.segments)
    ]
    frame = crosslink(convert_to_filaments(fibres, network.box_width), joints=JOINTS)[0]
    np.testing.assert_allclose(plate_test(frame, 10.2, 12.2)[2:8], measure_periodic_network()[2:8], rtol=1e-3)


def test_constrained_sides_stiffen_a_crop_and_its_inner_half_shows_that_it_is_narrow():
    periodic, crop = measure_periodic_network(), measure_crop()
    assert 2 * crop.plate_modulus < crop.modulus < periodic.modulus
    assert 2 * crop.plate_shear_modulus < crop.shear_modulus < periodic.shear_modulus
    assert crop.inner_core_ratio < MIN_INNER_CORE_RATIO
    assert np.isnan(periodic.inner_core_ratio)


@pytest.mark.slow
def test_crop_of_a_grown_network_is_within_a_factor_of_two_of_the_periodic_moduli():
    network = solver.grow(
        dimension=3, box_width=1.4, layers=[{"load": 100, "thickness": 5.7}], seed=1
    ).network
    periodic = plate_test(crosslink(network)[0], 0.5, 5.5)
    crop = plate_test(crosslink(crop_periodic_network(network, 1))[0], 0.5, 5.5)
    assert 0.5 < crop.modulus / periodic.modulus < 2
    assert 0.5 < crop.shear_modulus / periodic.shear_modulus < 2
    assert crop.plate_modulus < periodic.modulus / 4  # the control: free sides


def test_stray_filaments_and_rotation_change_neither_area_nor_modulus_of_a_crop():
    crop = crop_periodic_network(create_network(), 0.35)
    strays = [[2, 2, 1, 2.1, 2, 1.05], [-3, 1, 0.5, -3, 1.1, 0.6], [0, -2, 2, 0.1, -2, 2]]
    points = Rotation.from_rotvec([0, 0, 0.7]).apply(np.vstack([crop.segments, strays]).reshape(-1, 3))
    frame = crosslink(Filaments(points.reshape(-1, 6)), Compression(0.2), joints=JOINTS)[0]
    assert frame.area == pytest.approx(0.35**2, rel=0.1)
    assert plate_test(frame, 0.2, 2.2).modulus == pytest.approx(measure_crop().modulus, rel=1e-3)


def test_unwrapped_periodic_network_without_box_width_has_no_bulk_modulus():
    slab = measure_slab(Filaments(create_network().segments))
    assert np.isnan(slab.modulus)
    assert "set box_width" in slab.bulk_failure


def test_near_mechanism_has_no_bulk_modulus(monkeypatch):
    fibres = create_curved_fibres(0, 150, points=4, box=(0.25, 0.25, 1.6))
    frame = crosslink(convert_to_filaments(fibres, 0.25), joints=Joints(distance=0.03, contact="pinned"))[0]
    slab = plate_test(frame, 0.1, 1.5)
    assert slab.modulus > 0
    monkeypatch.setattr(
        "solver.mechanics.plate_test.MAX_REGULARISATION_FRACTION", slab.regularisation_fraction / 100
    )
    slab = plate_test(frame, 0.1, 1.5)
    assert np.isnan(slab.modulus)
    assert "nearly a mechanism" in slab.bulk_failure


def test_run_reports_bulk_and_plate_moduli_and_the_bias_of_a_narrow_box():
    run = solver.analyse(create_network(), joints={"distance": 0.03}, profile_edges=[0.2, 2.2, 2.3])
    expected = measure_periodic_network()
    for name in ("modulus", "shear_modulus_error", "plate_modulus", "required_thickness"):
        assert run[f"profile_{name}"][0] == pytest.approx(getattr(expected, name))
        assert run[name] > 0
    assert run["modulus_error"].units == run["profile_plate_modulus"].units == "Pa"
    warning = run["warning"].item()
    assert "lowers the moduli by about" in warning
    assert "from 2.2 to 2.3 um: single filaments touch" in warning


@pytest.mark.slow
def test_bulk_modulus_of_grown_networks_does_not_depend_on_thickness():
    ratios = []
    for seed in range(6):
        layers = [{"load": 255, "thickness": 15.7}]
        frame = crosslink(solver.grow(dimension=3, box_width=0.7, layers=layers, seed=seed).network)[0]
        thick, thin = plate_test(frame, 0.5, 15.5), [plate_test(frame, low, low + 5) for low in (3, 8)]
        ratios += [[slab.modulus / thick.modulus, slab.plate_modulus / thick.modulus] for slab in thin]
    assert np.isnan(ratios).sum() <= 2  # one long filament can raise required_thickness above 5 um
    bulk_ratio, plate_ratio = np.nanmedian(ratios, axis=0)
    assert bulk_ratio == pytest.approx(1, abs=0.15)
    assert plate_ratio > 1.25
