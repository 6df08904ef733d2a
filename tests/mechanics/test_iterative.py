"""The iterative solver of the 3D plate test, on one rank."""

from functools import cache

import numpy as np
import pytest

import solver
from solver import RunError
from solver.core.heartbeat import register_heartbeat_listener
from solver.mechanics.crosslinking import crosslink
from solver.mechanics.iterative import schur
from solver.mechanics.iterative.partition import partition_slab
from solver.mechanics.parameters import Beam, Compression, Joints
from solver.mechanics.plate_test import plate_test
from solver.mechanics.slab.cutting import cut_slab
from solver.network.filaments import Filaments
from tests.mechanics.support_3d import convert_to_filaments, create_branched_network, create_curved_fibres

pytestmark = pytest.mark.filterwarnings("ignore::solver.StudyWarning")

NETWORK = {"seed": 1, "count": 700, "height": 2.4, "box_width": 0.3, "length": 0.1}


@cache
def create_frame(contact="sliding"):
    joints = Joints(distance=0.015, contact=contact)
    return crosslink(create_branched_network(**NETWORK), Compression(0.2), joints=joints)[0]


def assert_solvers_agree(frame, bottom, top, names, beam=None):
    direct, iterative = (plate_test(frame, bottom, top, beam, name) for name in ("direct", "iterative"))
    assert direct.iteration_count == 0 < iterative.iteration_count
    for name in names:
        assert getattr(direct, name) > 0
        assert getattr(iterative, name) == pytest.approx(getattr(direct, name), rel=1e-3)


@pytest.mark.parametrize("contact", ["sliding", "pinned"])
def test_moduli_match_the_direct_solver(contact):
    names = ("modulus", "shear_modulus", "plate_modulus", "plate_shear_modulus")
    assert_solvers_agree(create_frame(contact), 0.2, 2.2, names)


@pytest.mark.parametrize(("axial", "bending"), [(1, 0.01), (1e9, 0.07)])
def test_stiffness_cap_suits_other_beams(axial, bending):
    beam = Beam(axial_stiffness=axial, bending_stiffness=bending)
    assert_solvers_agree(create_frame(), 0.2, 2.2, ("modulus", "shear_modulus"), beam)


def test_cycles_of_branch_joints_are_solved():
    network = create_branched_network(**NETWORK)
    first, second = network.end[:-1], network.end[1:]
    bridges = np.hstack([first, second])[np.linalg.norm(second - first, axis=1) < 0.15]
    filaments = Filaments(np.vstack([network.segments, bridges]), network.box_width)
    frame, counts = crosslink(filaments, Compression(0.2), joints=Joints(distance=0.015))
    assert counts.branch_points > len(filaments.segments) + 20
    assert_solvers_agree(frame, 0.2, 2.2, ("plate_modulus", "plate_shear_modulus"))


def test_single_contact_converges_exactly():
    lower = np.array([[0, 0.5, 0], [0, 0.5, 1], [0.8, 0.5, 1]])
    upper = np.array([[0.5, 0, 2], [0.5, 0, 1.005], [0.5, 0.8, 1.005]])
    frame = crosslink(
        convert_to_filaments([lower, upper], 2), Compression(0), joints=Joints(contact="pinned")
    )[0]
    assert_solvers_agree(frame, 0, 2, ("plate_modulus", "plate_shear_modulus"))


def test_repeated_solves_give_identical_bits():
    first, second = (plate_test(create_frame(), 0.2, 2.2, linear_solver="iterative") for _ in range(2))
    assert first == second


def test_auto_selects_the_solver_by_the_number_of_contacts(monkeypatch):
    assert plate_test(create_frame(), 0.2, 2.2).iteration_count == 0
    monkeypatch.setattr(schur, "MIN_AUTO_CONTACTS", 100)
    assert plate_test(create_frame(), 0.2, 2.2).iteration_count > 0


@pytest.mark.parametrize("contact", ["rigid", "pinned"], ids=["rigid contacts", "loose filaments"])
def test_unsuitable_networks_use_the_direct_solver_with_a_warning(contact):
    filaments = convert_to_filaments(create_curved_fibres(0, 100), 0.25)
    run = solver.analyse(filaments, joints={"distance": 0.03, "contact": contact}, linear_solver="iterative")
    assert run["solver_iterations"] == 0 < run["plate_modulus"]
    assert "The direct solver was used" in run["warning"].item()


def test_solve_that_does_not_converge_raises(monkeypatch):
    monkeypatch.setattr(schur, "MAX_ITERATIONS", 10)
    with pytest.raises(RunError, match=r"did not converge.*iteration 10.*linear_solver"):
        plate_test(create_frame(), 0.2, 2.2, linear_solver="iterative")


def test_interrupt_stops_the_iteration():
    frame, heartbeats = create_frame(), iter(range(100))

    def interrupt_after_20_heartbeats():
        if next(heartbeats) == 20:
            raise KeyboardInterrupt

    with register_heartbeat_listener(interrupt_after_20_heartbeats), pytest.raises(KeyboardInterrupt):
        plate_test(frame, 0.2, 2.2, linear_solver="iterative")
    assert next(heartbeats) == 21


@pytest.mark.parametrize("rank_count", [1, 3, 200])
def test_partition_has_each_node_once_and_two_half_springs_per_dof(rank_count):
    frame = cut_slab(create_frame("pinned"), 0.2, 2.2, 0).select_load_path()
    subdomains = partition_slab(frame, rank_count)
    bounds = subdomains[0].bounds
    assert sum(len(subdomain.trees.position) for subdomain in subdomains) == len(frame.position)
    assert sum(len(subdomain.dof_axis) for subdomain in subdomains) == 3 * bounds.contact_count
    half_dofs = np.concatenate([subdomain.half_dof for subdomain in subdomains])
    assert np.bincount(half_dofs).tolist() == [2] * bounds.contact_dof_count
