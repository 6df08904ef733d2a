"""Where 3D filaments get their contacts and branches."""

from itertools import combinations, product

import numpy as np
import pytest

from solver import RunError
from solver.mechanics.crosslinking import crosslink
from solver.mechanics.dim3 import neighbours
from solver.mechanics.dim3.contacts import CONTACT_SPACING
from solver.mechanics.parameters import Compression, Joints
from solver.mechanics.plate_test import plate_test
from solver.network.filaments import Filaments
from solver.network.frames import Joint
from tests.mechanics.support_3d import convert_to_filaments, create_branched_network


def join_fibres(fibres, contact="sliding", **options):
    filaments = convert_to_filaments([np.array(points, float) for points in fibres], box_width=10)
    return crosslink(filaments, Compression(0), joints=Joints(contact=contact), **options)


def compute_plate_moduli(fibres, contact="sliding"):
    slab = plate_test(join_fibres(fibres, contact)[0], 0, 2)
    return slab.plate_modulus, slab.plate_shear_modulus


def test_contacts_match_brute_force_over_all_images(monkeypatch):
    monkeypatch.setattr(neighbours, "BATCH_SIZE", 7)
    distance, network = 0.02, create_branched_network(0, count=45, height=0.5, length=0.2)
    network = network.select_segments(network.length > 0)
    nearly_parallel = (
        network.segments[np.argsort(network.length)[-3:]] + np.array([10, 0, 1, -10, 9, 1]) / 1000
    )
    mother = np.append(network.mother, [-1] * 3)
    filaments = Filaments(np.vstack([network.segments, nearly_parallel]), network.box_width, mother)
    images = filaments.box_width * np.array([(*image, 0) for image in product(range(-4, 5), repeat=2)])
    order = np.argsort(filaments.start[:, 2] + filaments.end[:, 2])
    fractions = (np.arange(200) + 0.5) / 200
    single_gaps, spaced_count = [], 0
    for first, second in combinations(order, 2):
        points = filaments.start[first] + np.outer(fractions, (filaments.end - filaments.start)[first])
        offset = points - filaments.start[second] - images[:, None]
        along = np.clip(offset @ filaments.direction[second], 0, filaments.length[second])
        gaps = np.linalg.norm(offset - along[..., None] * filaments.direction[second], axis=2)
        is_branch = second == filaments.mother[first] or first == filaments.mother[second]
        for gap in gaps[gaps.min(axis=1) < distance]:
            count = round(np.mean(gap < distance) * filaments.length[first] / (CONTACT_SPACING * distance))
            if count > 1:
                spaced_count += count
            elif not (is_branch and gap.min() < 4e-3):
                single_gaps.append(gap.min())

    frame, counts = crosslink(filaments, Compression(0.1), joints=Joints(distance=distance))
    assert len(single_gaps) > 10
    assert spaced_count > 0
    assert counts.contacts == len(single_gaps) + spaced_count
    actual = frame.beam_length[frame.joints.joint_type == Joint.SLIDING]
    assert np.abs(np.subtract.outer(single_gaps, actual)).min(axis=1).max() < 3e-3
    assert counts.branch_points == np.sum(filaments.mother >= 0)


@pytest.mark.parametrize("tilt", [0, 0.001])
def test_parallel_filaments_have_a_stiffness_per_unit_length_for_any_number_of_points(tilt):
    moduli, contact_counts = [], []
    for point_count in (2, 5, 20, 400):
        lower = np.linspace([0, 0, 0], [0, 0, 1.5], point_count)
        upper = np.linspace([0.005, -tilt, 0.5], [0.005, tilt, 2], point_count)
        moduli.append(compute_plate_moduli([lower, upper], "pinned"))
        contact_counts.append(join_fibres([lower, upper])[1].contacts)
    assert contact_counts == [round(1 / 0.035)] * 4
    np.testing.assert_allclose(moduli[1:], [moduli[0]] * 3, rtol=1e-6)


JUNCTIONS = {
    "end on a side": ([[0, 0, 0], [0, 0, 1.5]], [[0, 0, 1], [0.5, 0, 2]]),
    "shared end": ([[0, 0, 0], [0.3, 0, 1]], [[0.3, 0, 1], [0, 0.2, 2]]),
    "shared interior vertex": (
        [[0, 0, 0], [0.3, 0, 1], [0.4, 0, 1.5]],
        [[0, 0.3, 0.5], [0.3, 0, 1], [0, 0, 2]],
    ),
    "three ends": ([[0, 0, 0], [0.3, 0, 1]], [[0.3, 0, 1], [0, 0.2, 2]], [[0.3, 0, 1], [0.7, 0.1, 2]]),
    "two ends on a side": ([[0, 0, 0], [0, 0, 1.5]], [[0, 0, 1], [0.5, 0, 2]], [[0, 0, 1], [0, 0.5, 2]]),
}


@pytest.mark.parametrize("fibres", JUNCTIONS.values(), ids=JUNCTIONS)
def test_junction_is_joined_once_in_any_direction_and_order(fibres):
    expected = compute_plate_moduli(fibres)
    assert min(expected) > 1e-4
    for order in (1, -1):
        for steps in product((1, -1), repeat=len(fibres)):
            variant = [points[::step] for points, step in zip(fibres, steps, strict=True)][::order]
            counts = join_fibres(variant)[1]
            assert (counts.branch_points, counts.floating_parts) == (len(fibres) - 1, 0)
            assert compute_plate_moduli(variant) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("overshoot", [0, 0.0005, 0.0009, 0.0011, 0.01])
def test_end_near_another_end_gets_exactly_one_joint(overshoot):
    fibres = [[0, 0, 0], [0, 0, 1 + overshoot]], [[0.0009, 0, 1], [0.2, 0, 2]]
    assert join_fibres(fibres, join_distance=0.001)[1].branch_points == 1


def test_dense_input_is_rejected_before_the_search():
    start = np.random.default_rng(0).random((50_000, 3)) * 1e-3
    with pytest.raises(RunError, match=r"too dense for the contact search. Check scale"):
        crosslink(Filaments(np.hstack([start, start + 1e-4])), join_distance=1e-12)
