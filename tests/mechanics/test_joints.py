"""Contacts and branches of 3D filaments, and the resulting moduli."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import eigh
from scipy.spatial.transform import Rotation

from solver import RunError
from solver.mechanics.crosslinking import crosslink
from solver.mechanics.parameters import ACTIN_BEAM, Beam, Compression, Joints
from solver.mechanics.plate_test import MAX_REGULARISATION_FRACTION, plate_test
from solver.mechanics.spectrum import count_below, lowest_modes
from solver.mechanics.statics import static_displacement
from solver.mechanics.structure import Structure
from solver.network.filaments import Filaments
from tests.mechanics.support_2d import compute_relative_error
from tests.mechanics.support_3d import (
    assemble_joint_matrices,
    compute_constraint_null_space,
    compute_dense_moduli,
    convert_to_filaments,
    create_branched_network,
    create_curved_fibres,
)

CONTACTS = ("sliding", "pinned", "rigid")
LARGE_DISTANCE = 0.03  # a joints.distance that gives small networks many contacts


def join_network(filaments, clamp_height=0.1, **joints):
    return crosslink(filaments, Compression(clamp_height), joints=Joints(**joints))


def compute_moduli(filaments, bottom=0.3, top=1.0, beam=None, **joints):
    slab = plate_test(join_network(filaments, bottom, **joints)[0], bottom, top, beam)
    return np.array([slab.plate_modulus, slab.plate_shear_modulus])


def clip_to_plates(fibres, bottom, top):
    """The longest run of each fibre between the plates, drawn on to them where it would cross."""
    for points in fibres:
        inside = np.flatnonzero((bottom < points[:, 2]) & (points[:, 2] < top))
        if len(inside) > 1 and np.ptp(inside) == len(inside) - 1:
            kept = points[max(inside[0] - 1, 0) : inside[-1] + 2].copy()
            kept[:, 2] = kept[:, 2].clip(bottom, top)
            yield kept


@pytest.mark.parametrize("gap", [0, 0.005])
def test_crossed_cantilevers_act_as_springs_in_series(gap):
    """Each stands on a plate, and has an arm. The arms cross, one above the other."""
    lower = np.array([[0, 0.5, 0], [0, 0.5, 1], [0.8, 0.5, 1]])
    upper = np.array([[0.5, 0, 2], [0.5, 0, 1 + gap], [0.5, 0.8, 1 + gap]])
    slab = plate_test(
        join_network(convert_to_filaments([lower, upper], box_width=2), contact_stiffness=0.3)[0], 0, 2
    )
    posts = 2 - gap
    flexibility = posts / ACTIN_BEAM.axial_stiffness + (0.5**2 * posts + 2 * 0.5**3 / 3) / 0.07 + 1 / 0.3
    assert slab.plate_modulus == pytest.approx(2 / flexibility / 4, rel=1e-8)
    assert slab.spanning_filaments == 0


def test_branch_is_a_rotational_spring():
    filaments = Filaments(np.array([[0, 0, 0, 0, 0, 1.5], [0, 0, 1, 0.5, 0, 1]]), 2.0)
    frame, counts = join_network(filaments, branch_stiffness=0.01)
    is_tip = (frame.position[:, 0] == 0.5)[:, None]
    motion = static_displacement(Structure(replace(frame, load=is_tip * np.eye(6)[2])))
    exact = 1 / ACTIN_BEAM.axial_stiffness + (0.5**2 + 0.5**3 / 3) / 0.07 + 0.5**2 / 0.01
    assert motion[is_tip[:, 0], 2] == pytest.approx(exact, rel=1e-9)
    assert (counts.branch_points, counts.contacts) == (1, 0)


@pytest.mark.parametrize("contact", CONTACTS)
def test_branched_network_matches_dense_algebra(contact):
    frame, _ = join_network(create_branched_network(1, count=22, height=0.5), distance=0.02, contact=contact)
    root, mass, constraints = assemble_joint_matrices(frame, ACTIN_BEAM)
    motions = compute_constraint_null_space(frame, constraints)
    stiffness, mass = (root @ motions).T @ (root @ motions), motions.T @ mass @ motions
    exact = motions @ np.linalg.solve(stiffness, motions.T @ frame.load.ravel())
    structure = Structure(frame)
    assert compute_relative_error(static_displacement(structure).ravel(), exact) < 1e-5
    eigenvalues = 1 / eigh(mass, stiffness, eigvals_only=True)[::-1]
    np.testing.assert_allclose(lowest_modes(structure, 6).eigenvalues, eigenvalues[:6], rtol=1e-5)
    assert count_below(structure, 1e5) == np.sum((eigenvalues > 0) & (eigenvalues < 1e5))


@pytest.mark.parametrize(
    ("contact", "count", "distance"),
    [("sliding", 21, 0.06), ("pinned", 20, LARGE_DISTANCE), ("rigid", 20, LARGE_DISTANCE)],
)
def test_condensed_moduli_with_mechanisms_match_dense_algebra(contact, count, distance):
    fibres = clip_to_plates(create_curved_fibres(2, count, points=4, box=(0.1, 0.1, 0.5)), 0.05, 0.45)
    frame, counts = join_network(convert_to_filaments(list(fibres)), 0.05, distance=distance, contact=contact)
    slab, exact = plate_test(frame, 0.05, 0.45), compute_dense_moduli(frame, ACTIN_BEAM, 0.05, 0.45)
    np.testing.assert_allclose([slab.plate_modulus, slab.plate_shear_modulus], exact, rtol=1e-4)
    assert min(exact) > 1
    assert (counts.loose_filaments > 5) == (contact != "rigid")


def test_regularisation_error_is_below_its_energy_fraction():
    fibres = clip_to_plates(create_curved_fibres(2, 26, points=4, box=(0.1, 0.1, 0.5)), 0.05, 0.45)
    frame, _ = join_network(convert_to_filaments(list(fibres)), 0.05, distance=0.06)
    slab, exact = plate_test(frame, 0.05, 0.45), compute_dense_moduli(frame, ACTIN_BEAM, 0.05, 0.45)
    error = np.max([slab.plate_modulus, slab.plate_shear_modulus] / exact - 1)
    assert 0 < error < slab.regularisation_fraction
    assert slab.regularisation_fraction > MAX_REGULARISATION_FRACTION


def test_mechanism_between_the_plates_has_zero_modulus():
    """A bar lies across two posts, one from each plate, and slides along both."""
    rows = [[0, 0, 0, 0, 0, 1.2], [1, 0, 2, 1, 0, 0.8], [-0.2, 0.005, 1, 1.2, 0.005, 1]]
    filaments = Filaments(np.array(rows), 3.0)
    for contact in ("sliding", "pinned"):
        assert compute_moduli(filaments, 0, 2, contact=contact)[0] == 0
    assert compute_moduli(filaments, 0, 2, contact="rigid")[0] > 1e-3


def test_tiny_rigid_ring_converges():
    """Three bars that nearly meet in a point have the moduli of bars that do."""
    directions = np.array([[0.6, 0.1, 1], [-0.4, 0.5, 1], [0.1, -0.7, 1]])
    actual = []
    for spread in (0, 1e-5, 1e-4):
        middle = np.array([0.1, 0.2, 0.7]) + spread * np.eye(3)
        bars = Filaments(np.hstack([middle - directions, middle + directions * [[0.1], [1], [2]]]), 9.0)
        actual.append(compute_moduli(bars, 0, 1.5, contact="rigid"))
    np.testing.assert_allclose(actual[1:], [actual[0]] * 2, rtol=2e-3)


def test_spanning_filaments_are_counted():
    filaments = create_branched_network(0)
    column = Filaments(np.vstack([filaments.segments, [0.1, 0.1, 0, 0.1, 0.1, 1.6]]), filaments.box_width)
    baseline, with_column = (
        plate_test(join_network(network)[0], 0.1, 1.5) for network in (filaments, column)
    )
    assert (baseline.spanning_filaments, with_column.spanning_filaments) == (0, 1)
    assert with_column.plate_modulus > ACTIN_BEAM.axial_stiffness / 0.3**2 > 100 * baseline.plate_modulus


def test_daughter_that_is_not_on_its_mother_is_rejected():
    filaments = Filaments(np.array([[0, 0, 0, 0, 0, 2], [0.1, 0, 1, 1, 0, 1]]), mother=np.array([-1, 0]))
    with pytest.raises(RunError, match=r"starts at 0\.1, 0, 1 does not start on its mother"):
        crosslink(filaments)


def transform_points(filaments, change):
    return replace(filaments, segments=change(filaments.segments.reshape(-1, 3)).reshape(-1, 6))


@pytest.mark.parametrize("contact", CONTACTS)
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("is_grown", [True, False])
class TestModulusInvariance:
    @pytest.fixture(autouse=True)
    def _network(self, is_grown, seed, contact):
        self.filaments = (
            create_branched_network(seed)
            if is_grown
            else convert_to_filaments(create_curved_fibres(seed, 100), 0.25)
        )
        self.joints = {"contact": contact, "distance": LARGE_DISTANCE}
        self.tolerance = 1e-7 if is_grown else 1e-5
        self.exact = compute_moduli(self.filaments, **self.joints)
        assert self.exact.min() > 1

    def test_translation_and_change_of_units(self):
        shifted = transform_points(self.filaments, lambda points: points + np.array([-7.13, 0.11, 100]))
        np.testing.assert_allclose(
            compute_moduli(shifted, 100.3, 101, **self.joints), self.exact, rtol=self.tolerance
        )
        um, pn = 1e-6, 1e-12
        in_metres = replace(
            transform_points(self.filaments, lambda points: um * points),
            box_width=um * self.filaments.box_width,
        )
        beam = Beam(
            axial_stiffness=4.4e4 * pn,
            bending_stiffness=0.07 * pn * um**2,
            torsional_stiffness=0.04 * pn * um**2,
        )
        parameters = {
            "distance": LARGE_DISTANCE * um,
            "contact_stiffness": 1e3 * pn / um,
            "branch_stiffness": 0.076 * pn * um,
        }
        actual = compute_moduli(in_metres, 0.3 * um, um, beam, **self.joints | parameters)
        np.testing.assert_allclose(actual, self.exact, rtol=self.tolerance)

    def test_reordering_reversal_and_subdivision_without_mother_indices(self):
        filaments, rng = self.filaments, np.random.default_rng(0)
        fibres = []
        for rows in np.split(filaments.segments, np.flatnonzero(filaments.is_first)[1:]):
            middle = rows[:, :3] + rng.uniform(0.1, 0.9, (len(rows), 1)) * (rows[:, 3:] - rows[:, :3])
            fibres.append(
                np.vstack([np.hstack([rows[:, :3], middle]).reshape(-1, 3), rows[-1, 3:]])[
                    :: rng.choice([-1, 1])
                ]
            )
        divided = convert_to_filaments(
            [fibres[index] for index in rng.permutation(len(fibres))], filaments.box_width
        )
        np.testing.assert_allclose(compute_moduli(divided, **self.joints), self.exact, rtol=self.tolerance)


@pytest.mark.parametrize("contact", CONTACTS)
def test_modulus_is_invariant_under_rotation_about_z(contact):
    filaments, parameters = (
        convert_to_filaments(create_curved_fibres(3, 140, box=(0.2, 0.2, 1.2))),
        {"contact": contact, "distance": LARGE_DISTANCE},
    )
    exact = compute_moduli(filaments, **parameters)
    assert exact[0] > 1
    for angle, same in ((0.7, 1), (np.pi, 2)):  # shear is along x
        actual = compute_moduli(
            transform_points(filaments, Rotation.from_rotvec([0, 0, angle]).apply), **parameters
        )
        np.testing.assert_allclose(actual[:same], exact[:same], rtol=1e-5)
