from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from solver import RunError
from solver.mechanics.crosslinking import crosslink
from solver.mechanics.dim2 import contacts
from solver.mechanics.parameters import Compression
from solver.network.filaments import Filaments
from tests.mechanics.support_2d import create_random_filaments

POST = [0, 0, 0, 2]
ALL_CLAMPED = Compression(clamp_height=10)


def count_topology(*segments, box_width=None, **options):
    frame, counts = crosslink(Filaments(np.array(segments, float), box_width), **options)
    return len(frame.position), len(frame.beam_nodes), {name: n for name, n in counts._asdict().items() if n}


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ([[-1, 1, 1, 1.5]], (5, 4, {"crossings": 1})),
        ([[0, 1, 1, 1.5]], (4, 3, {"branch_points": 1})),
        ([[1, 1.5, 0, 1]], (4, 3, {"t_junctions": 1})),
        ([[0, 2, 1, 3]], (3, 2, {"branch_points": 1})),
        ([[0, 2, 0, 3]], (3, 2, {"branch_points": 1})),
        ([[-1, 1, 1, 1], [-1, 0.7, 1, 1.3]], (7, 6, {"crossings": 3})),
        ([[0, 1, 0, 3]], (4, 4, {"branch_points": 1, "t_junctions": 1, "overlaps": 1})),
        ([[0, 2.5, 0, 3]], (2, 1, {"floating_parts": 1, "floating_beams": 1})),
        ([[1, 1, 2, 2], [1, 2, 2, 1]], (2, 1, {"crossings": 1, "floating_parts": 1, "floating_beams": 4})),
        ([[0, 1, 0, 1]], (2, 1, {"empty_filaments": 1})),
    ],
)
def test_topology_counts_of_each_joint_type(others, expected):
    assert count_topology(POST, *others) == expected


def test_long_filament_crosses_each_periodic_image():
    assert count_topology(POST, [0.5, 1, 3.5, 1.6], box_width=1) == (7, 8, {"crossings": 3, "seam_beams": 3})


def test_join_distance_closes_a_gap():
    near = [1e-5, 1, 1, 1.5]
    assert count_topology(POST, near, join_distance=1e-6)[2] == {"floating_parts": 1, "floating_beams": 1}
    assert count_topology(POST, near, join_distance=2e-5) == (4, 3, {"branch_points": 1})


@given(seed=st.integers(0, 10_000), box_width=st.sampled_from([None, 0.7, 2.0]))
def test_crossings_match_brute_force_and_length_is_conserved(seed, box_width):
    filaments = create_random_filaments(seed, box_width=box_width)
    start, vector = filaments.segments[:, :2], filaments.segments[:, 2:] - filaments.segments[:, :2]
    shifts = np.outer(np.arange(-8, 9) * box_width if box_width else [0], [1, 0])
    expected = 0
    for i, j in combinations(range(len(start)), 2):
        fractions = np.linalg.solve(
            np.column_stack([vector[i], -vector[j]]), (start[j] + shifts - start[i]).T
        )
        expected += np.sum(((fractions > 0) & (fractions < 1)).all(axis=0))

    frame, counts = crosslink(filaments, ALL_CLAMPED)
    assert counts.crossings == expected
    assert (len(frame.position), len(frame.beam_nodes)) == (50 + expected, 25 + 2 * expected)
    assert frame.beam_length.sum() == pytest.approx(np.hypot(*vector.T).sum())
    first, second = frame.position[frame.beam_nodes.T]
    gap = first + frame.beam_vector - second
    gap[:, 0] -= np.rint(gap[:, 0] / box_width) * box_width if box_width else 0
    assert np.abs(gap).max() < 1e-12


@given(
    segments=st.lists(st.tuples(*[st.integers(0, 4)] * 4), min_size=1, max_size=10),
    box_width=st.sampled_from([None, 2, 3]),
    scale=st.sampled_from([1, 0.1, 1e-7]),
)
@settings(max_examples=150)
def test_nodes_on_a_lattice_match_exact_arithmetic(segments, box_width, scale):
    """Integer coordinates give every degenerate combination of ends, crossings and overlaps."""
    segments = [(0, 0, 1, 4), *(row for row in segments if row[:2] != row[2:])]
    points = {row[:2] for row in segments} | {row[2:] for row in segments}
    for (x, y, x_end, y_end), (u, v, u_end, v_end) in combinations(segments, 2):
        dx, dy, du, dv = x_end - x, y_end - y, u_end - u, v_end - v
        for shift in range(-4 * box_width, 5 * box_width, box_width) if box_width else [0]:
            if determinant := dx * dv - dy * du:
                fraction = Fraction((u + shift - x) * dv - (v - y) * du, determinant)
                if (
                    0 <= fraction <= 1
                    and 0 <= Fraction((u + shift - x) * dy - (v - y) * dx, determinant) <= 1
                ):
                    points.add((x + fraction * dx, y + fraction * dy))

    filaments = Filaments(scale * np.array(segments, float), box_width and scale * box_width)
    frame, _ = crosslink(filaments, ALL_CLAMPED)
    assert len(frame.position) == len({(x % box_width if box_width else x, y) for x, y in points})


def test_contact_buffer_grows_up_to_the_limit(monkeypatch):
    lines = np.arange(1, 61)
    grid = [[x, 0, x, 61] for x in lines] + [[0, y, 61, y] for y in lines]
    assert count_topology(*grid)[2] == {"crossings": 3600}
    monkeypatch.setattr(contacts, "MAX_CONTACTS", 3000)
    with pytest.raises(RunError, match="limit of 3,000"):
        count_topology(*grid)


def test_network_above_clamp_height_is_rejected():
    with pytest.raises(RunError, match=r"no support.*clamp_height = 0.5"):
        count_topology([0, 1, 0, 2], compression=Compression(clamp_height=0.5))
