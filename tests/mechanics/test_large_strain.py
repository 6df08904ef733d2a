"""Corotational beams against closed forms, and the compression of slabs against their linear moduli."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.special import ellipe, ellipk

import solver
from solver.mechanics.analysis import Analysis
from solver.mechanics.large_strain import newton

pytest.importorskip("petsc4py")

SLENDER_BEAM = {"axial_stiffness": 1e6, "bending_stiffness": 1.0}
COROTATIONAL = {"compression_model": "corotational", "clamp_height": 0.5}


def load_column(tip_load, **parameters):
    """Return the tip's motion of a vertical, clamped-free column with L = EI = 1."""
    column = solver.Frame.from_nodes([[0, 0], [0, 1]], [[0, 1]], [True, False], [[0, 0, 0], tip_load])
    return solver.analyse(column, beam=SLENDER_BEAM, **{"load_steps": 4} | parameters)["displacement"].values[
        1
    ]


@pytest.fixture(scope="module")
def network_2d():
    return solver.grow(load=10, duration=100).network


def test_a_straight_column_buckles_at_eulers_load():
    critical_load = np.pi**2 / 4
    assert load_column([0, -0.995 * critical_load, 0])[0] == pytest.approx(0, abs=1e-6)
    assert abs(load_column([0, -1.005 * critical_load, 0])[0]) == pytest.approx(0.126, rel=0.05)


@pytest.mark.parametrize(("element_count", "tolerance"), [(4, 5e-3), (16, 5e-5)])
def test_a_buckled_column_follows_the_elastica(element_count, tolerance):
    tip_angle = np.radians(120)
    m = np.sin(tip_angle / 2) ** 2
    x, y, angle = load_column([0, -(ellipk(m) ** 2), 0], element_length=1 / element_count)
    expected = 2 * np.sqrt(m) / ellipk(m), 2 - 2 * ellipe(m) / ellipk(m), tip_angle
    assert (abs(x), -y, abs(angle)) == pytest.approx(expected, rel=tolerance)


def test_a_moment_bends_a_beam_into_a_half_circle():
    assert load_column([0, 0, np.pi]) == pytest.approx([-2 / np.pi, -1, np.pi], abs=1e-4)


@pytest.mark.parametrize("rotation", [Rotation.identity(), Rotation.from_rotvec([0.3, -1.1, 0.7])])
def test_a_curved_cantilever_matches_the_published_tip_in_any_orientation(rotation):
    angles = np.linspace(0, np.pi / 4, 9)
    position = rotation.apply(100 * np.column_stack([np.sin(angles), 1 - np.cos(angles), 0 * angles]))
    load = np.zeros((9, 6))
    load[-1, :3] = rotation.apply([0, 0, 600])
    frame = solver.Frame.from_nodes(position, np.c_[:8, 1:9], angles == 0, load)
    beam = {"axial_stiffness": 1e7, "bending_stiffness": 1e7 / 12, "torsional_stiffness": 1e7 / 12}
    tip = position[-1] + solver.analyse(frame, beam=beam, load_steps=3)["displacement"].values[-1, :3]
    assert rotation.inv().apply(tip) == pytest.approx([47.23, 15.79, 53.37], abs=0.15)  # Simo and Vu-Quoc


def test_the_first_slope_of_a_2d_curve_is_the_linear_modulus(network_2d):
    run = solver.analyse(network_2d, max_strain=1e-5, **COROTATIONAL)
    assert run["final_stress"] / 1e-5 == pytest.approx(float(run["modulus"]), rel=2e-3)


def test_an_elastic_cycle_returns_its_work_and_resumes_with_the_same_bits(network_2d):
    run = solver.analyse(network_2d, max_strain=0.04, unloads=True, **COROTATIONAL)
    assert run["plate_strain"].values == pytest.approx([0, 0.01, 0.02, 0.03, 0.04, 0.03, 0.02, 0.01, 0])
    assert run["dissipated_fraction"] == pytest.approx(0, abs=1e-4)

    checkpoint = Analysis(run.parameters, network_2d).create_state()
    while (analysis := Analysis(run.parameters, network_2d)).get_progress(checkpoint) < 1:
        analysis.advance_chunk(checkpoint)
    np.testing.assert_array_equal(analysis.collect_results(checkpoint)["stress"], run["stress"])


def test_an_increment_that_does_not_converge_is_halved_and_then_fails(network_2d, monkeypatch):
    expected = solver.analyse(network_2d, max_strain=0.04, **COROTATIONAL)
    find_minimum, calls = newton.Minimiser.find_minimum, []

    def fail_first_call(*arguments):
        calls.append(arguments)
        return find_minimum(*arguments) if len(calls) > 1 else None

    monkeypatch.setattr(newton.Minimiser, "find_minimum", fail_first_call)
    run = solver.analyse(network_2d, max_strain=0.04, **COROTATIONAL)
    assert run["plate_strain"].values[1] == pytest.approx(0.005)
    assert run["final_stress"] == pytest.approx(float(expected["final_stress"]), rel=1e-4)

    monkeypatch.setattr(newton, "MAX_ITERATIONS", 1)
    with pytest.raises(solver.RunError, match="did not converge beyond a plate strain of 0"):
        solver.analyse(network_2d, max_strain=0.04, **COROTATIONAL)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"unloads": True, "max_strain": 0.1}, "unloads requires max_strain and, in 2D"),
        ({"compression_model": "corotational"}, "compression_model requires max_strain"),
        ({"load_steps": 3}, "load_steps requires frame"),
        ({"element_length": 0.1}, "element_length requires"),
        ({"rheology_frequencies": [1]}, "rheology_frequencies requires a grown 3D network"),
        ({"viscosity": 0.1}, "viscosity requires rheology_frequencies"),
    ],
)
def test_a_parameter_that_does_not_apply_is_rejected(network_2d, parameters, message):
    with pytest.raises(solver.StudyError, match=message):
        solver.analyse(network_2d, **parameters)
