"""Tables that were saved with fewer digits than a branch point needs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from solver import RunError
from solver.mechanics.crosslinking import crosslink
from solver.mechanics.parameters import PAPER_BEAM
from solver.mechanics.plate_test import bulk_slab
from solver.network.filaments import Filaments
from solver.network.join_tolerance import (
    compute_exact_join_distance,
    detect_endpoint_gaps,
    estimate_join_distance,
)
from tests.mechanics.support_2d import (
    REAL_ACTIN,
    create_random_filaments,
    grow_varied_networks,
    load_reference_network,
)


def create_format_rounding(format_string):
    return lambda segments: np.char.mod(format_string, segments).astype(float)


def create_pixel_rounding(size):
    return lambda segments: (segments / size).round() * size


def round_network(network, rounding):
    return Filaments(rounding(network.segments), network.box_width)


def compute_moduli(network, beams=(PAPER_BEAM, REAL_ACTIN)):
    frame, _ = crosslink(network)
    return [bulk_slab(frame, beam).modulus for beam in beams]


KNOWN_FAILURE = pytest.mark.xfail(reason="one of the 20 is 11% stiffer", strict=True)


@pytest.mark.parametrize(
    ("count", "beam"),
    [
        (0, PAPER_BEAM),
        (0, REAL_ACTIN),
        (20, PAPER_BEAM),
        pytest.param(20, REAL_ACTIN, marks=[pytest.mark.slow, KNOWN_FAILURE]),
    ],
)
def test_three_decimals_preserve_the_modulus(count, beam):
    for network in [
        load_reference_network("sparse"),
        load_reference_network("dense"),
        *grow_varied_networks(count),
    ]:
        assert compute_moduli(
            round_network(network, create_format_rounding("%.3f")), [beam]
        ) == pytest.approx(compute_moduli(network, [beam]), rel=0.1)


@pytest.mark.parametrize(
    ("rounding", "tolerance"),
    [
        (create_format_rounding("%.8f"), 1e-4),
        (create_format_rounding("%.6f"), 1e-3),
        (create_format_rounding("%g"), 1e-2),
        (create_format_rounding("%.4e"), 1e-2),
        (lambda segments: segments.astype(np.float32).astype(float), 1e-3),
        (lambda segments: segments.astype(np.float32).astype(str).astype(float), 1e-3),
        (lambda segments: segments.round(3) + np.array([np.pi, 0, np.pi, 0]), 0.1),
        (create_pixel_rounding(0.0021), 0.1),
        (lambda segments: create_pixel_rounding(0.0027)(segments).round(3), 0.1),
    ],
)
def test_precision_is_inferred_from_the_values(rounding, tolerance):
    network = load_reference_network("dense")
    rounded = round_network(network, rounding)
    assert crosslink(rounded)[1].branch_points >= crosslink(network)[1].branch_points
    assert compute_moduli(rounded) == pytest.approx(compute_moduli(network), rel=tolerance)
    assert detect_endpoint_gaps(rounded, estimate_join_distance(rounded)) is None


def test_integer_nanometres_equal_three_decimals():
    network = load_reference_network("dense")
    full = Filaments((1000 * network.segments).round(), 1000 * network.box_width)
    assert estimate_join_distance(full) == pytest.approx(1.42)


@pytest.mark.parametrize(
    "rounding",
    [
        create_format_rounding("%.2f"),
        create_format_rounding("%.1f"),
        create_format_rounding("%.0f"),
        lambda segments: create_pixel_rounding(0.0645)(segments).round(3),
    ],
)
@pytest.mark.parametrize("name", ["sparse", "dense"])
def test_coarse_rounding_is_rejected(rounding, name):
    with pytest.raises(RunError, match=r"too coarse.*more digits"):
        crosslink(round_network(load_reference_network(name), rounding))


@pytest.mark.parametrize(
    "rows",
    [
        [[x, 0, x, 3] for x in range(300)],
        [[0, 0, 0, 4], [0, 1, 3, 2], [1, 0, 1, 1]],
        [[0, 0, 0, 2], [0.001, 0, 0.001, 2]],
        [[x, y, x + 1, y + rise] for x in range(20) for y in range(20) for rise in (0, 1)],
    ],
    ids=["posts", "a sketch", "a gap of one digit", "a lattice"],
)
def test_exact_round_coordinates_get_the_exact_join_distance(rows):
    filaments = Filaments(np.array(rows, float))
    assert estimate_join_distance(filaments) == compute_exact_join_distance(filaments)


def test_beam_vectors_match_node_positions():
    frame, _ = crosslink(Filaments(load_reference_network("dense").segments.round(3)))
    first, second = frame.position[frame.beam_nodes.T]
    np.testing.assert_allclose(second - first, frame.beam_vector, atol=1e-12)


@pytest.mark.parametrize("noise", [1e-4, 1e-7])
def test_noise_is_detected_and_the_suggested_distance_joins_it(noise):
    exact = load_reference_network("dense")
    noisy = round_network(
        exact, lambda ends: ends + np.random.default_rng(0).uniform(-noise, noise, ends.shape)
    )
    assert detect_endpoint_gaps(exact, estimate_join_distance(exact)) is None

    distance = detect_endpoint_gaps(noisy, estimate_join_distance(noisy)).join_distance
    assert detect_endpoint_gaps(noisy, distance) is None
    branch_points = crosslink(exact)[1].branch_points
    assert crosslink(noisy)[1].branch_points < branch_points
    assert crosslink(noisy, join_distance=distance)[1].branch_points >= branch_points


@given(seed=st.integers(0, 10_000), count=st.sampled_from([5, 25, 250]))
def test_random_gaps_are_not_reported(seed, count):
    filaments = create_random_filaments(seed, count)
    assert estimate_join_distance(filaments) == compute_exact_join_distance(filaments)
    assert detect_endpoint_gaps(filaments, 1e-9) is None
