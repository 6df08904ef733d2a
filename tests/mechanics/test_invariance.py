"""Invariance of the 2D results under changes of origin, units, order and mesh."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from solver.core.simulation import run_to_completion
from solver.mechanics.analysis import Analysis
from solver.mechanics.crosslinking import crosslink
from solver.mechanics.parameters import MechanicsParameters
from solver.network.filaments import Filaments
from solver.network.frames import Frame
from tests.mechanics.support_2d import analyse_filaments, create_random_filaments, load_reference_network

COUNTS = ("free_nodes", "crossings", "overlaps", "floating_beams", "eigenvalue_count")
PLATES = ("modulus", "shear_modulus", "profile_modulus", "profile_shear_modulus")
DYNAMICS = {"modes": 4, "frequencies": (0.5, 30.0), "spectrum_edges": (1, 1e4, 1e8)}


@cache
def load_network():
    """Return the sparse reference network, with its lowest point exactly at 0."""
    full = load_reference_network("sparse")
    return Filaments(full.segments - full.segments[:, 1::2].min() * np.array([0, 1, 0, 1]), full.box_width)


def compute_normalised_results(segments, offset_y=0.0, length=1.0, force=1.0, **parameters):
    """Analyse the network raised by `offset_y` and in other units. Return the results in um and AE."""
    run = analyse_filaments(
        Filaments(
            (segments + np.array([0, offset_y, 0, offset_y])) * length, load_network().box_width * length
        ),
        beam={
            "axial_stiffness": force,
            "bending_stiffness": 0.01 * force * length**2,
            "mass_per_length": force / length**2,
        },
        profile_edges=[(height + offset_y) * length for height in (0.3, 1, 1.8)],
        load_depth=0.2 * length,
        max_strain=0.05,
        translations_only=True,
        **DYNAMICS,
        **parameters,
    )
    results = {name: run[name] for name in (*COUNTS, "eigenvalue")}
    results |= {name: run[name] / force for name in (*PLATES, "final_stress")}
    results |= {
        name: np.sort(run[name], axis=0) * (force / length) ** 2 for name in ("response", "node_response")
    }
    return results | {
        "slab_thickness": run["slab_thickness"] / length,
        "profile_density": run["profile_density"] * length,
        "load_response": run["load_response"] * (force / length) ** 2,
        "displacement": np.sort(np.hypot(*run["displacement"][:, :2].T)) * force / length,
    }


@cache
def compute_reference_results():
    return compute_normalised_results(load_network().segments)


def assert_results_close(actual, expected, tolerance=1e-5):
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, rtol=tolerance, err_msg=name)


@pytest.mark.parametrize(
    ("offset_x", "offset_y", "tolerance"),
    [(1.234, 0, 1e-5), (-31.4, 100, 1e-5), (0, -1.7, 1e-5), (0, 0.3, 1e-5), (1e7, -1e7, 1e-3)],
)
def test_results_are_invariant_under_translation(offset_x, offset_y, tolerance):
    assert_results_close(
        compute_normalised_results(load_network().segments + np.array([offset_x, 0, offset_x, 0]), offset_y),
        compute_reference_results(),
        tolerance,
    )


@pytest.mark.parametrize(("length", "force"), [(1e-6, 4.4e-8), (1e3, 1), (1, 4.4e4)])
def test_results_are_invariant_under_a_change_of_units(length, force):
    actual = compute_normalised_results(
        load_network().segments, length=length, force=force, clamp_height=0.5 * length
    )
    assert_results_close(actual, compute_reference_results())


def test_real_actin_in_metres_and_newtons_does_not_overflow():
    beam = {"axial_stiffness": 4.4e-8, "bending_stiffness": 7e-26, "mass_per_length": 2.6e-14}
    in_metres = Filaments(1e-6 * load_network().segments, 1e-6 * load_network().box_width)
    run = analyse_filaments(in_metres, beam=beam, clamp_height=5e-7, load_depth=2e-7, frequencies=[1e5])
    assert run["node_response"].sum() == pytest.approx(run["response"][0])


def test_results_are_invariant_under_reflection():
    assert_results_close(
        compute_normalised_results(load_network().segments * [-1, 1, -1, 1]), compute_reference_results()
    )


@pytest.mark.parametrize("decimals", [17, 3])
def test_results_are_invariant_under_reordering_and_reversal(decimals):
    rng, segments = np.random.default_rng(0), load_network().segments.round(decimals)
    mixed = rng.permutation(np.where(rng.random((len(segments), 1)) < 0.5, segments, np.roll(segments, 2, 1)))
    assert_results_close(compute_normalised_results(mixed), compute_normalised_results(segments))


def test_plate_test_is_invariant_under_mesh_refinement():
    first, last = np.hsplit(load_network().segments, 2)
    middle = first + np.random.default_rng(0).uniform(0.1, 0.9, (len(first), 1)) * (last - first)
    divided = compute_normalised_results(np.vstack([np.hstack([first, middle]), np.hstack([middle, last])]))
    assert_results_close(
        divided, {name: compute_reference_results()[name] for name in (*PLATES, "profile_density")}, 1e-9
    )


@pytest.mark.parametrize("offset_y", [0.1, 0.7, 100.1, -3.3])
def test_boundary_nodes_are_classified_equally_at_any_origin(offset_y):
    ladder = np.array([[0, 0, 0, 2], [1, 0, 1, 2], [0, 0.5, 1, 0.5], [0, 1.8, 1, 1.8], [0, 0.5, 1, 1.8]])
    at_origin, translated = (
        analyse_filaments(Filaments(ladder + np.array([0, y, 0, y]))) for y in (0, offset_y)
    )
    assert at_origin["fixed"].sum() == np.count_nonzero(at_origin["node_load"]) == 4
    assert_results_close(
        translated, {name: at_origin[name] for name in ("fixed", "node_load", "modulus")}, 1e-12
    )


@given(seed=st.integers(0, 10_000))
@settings(max_examples=10)
def test_frame_results_are_invariant_under_rigid_motion_and_renumbering(seed):
    rng = np.random.default_rng(seed)
    frame, _ = crosslink(create_random_filaments(seed))
    cosine, sine = np.cos(angle := rng.uniform(0, 7)), np.sin(angle)
    rotation = np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])
    order = rng.permutation(len(frame.position))
    beams = rng.permuted(rng.permutation(np.argsort(order)[frame.beam_nodes]), axis=1)
    position = frame.position[order] @ rotation[:2, :2] + rng.uniform(-100, 100, 2)
    other = Frame.from_nodes(position, beams, frame.fixed[order], frame.load[order] @ rotation)

    parameters = MechanicsParameters(frame={"nodes": "nodes.csv", "edges": "edges.csv"}, **DYNAMICS)
    expected, actual = (run_to_completion(Analysis(parameters, one)) for one in (frame, other))
    names = ("eigenvalue", "eigenvalue_count", "response", "load_response")
    assert_results_close(actual, {name: expected[name] for name in names})
    assert_results_close(actual, {"node_response": expected["node_response"][order]}, 1e-4)
    rotated = expected["displacement"][order] @ rotation
    np.testing.assert_allclose(actual["displacement"], rotated, atol=1e-8 * np.abs(rotated).max())
