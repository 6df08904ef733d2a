"""The 3D model, against exact results, direct sums and a separate implementation."""

import csv
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from solver.growth import simulation
from solver.growth.dim3.barrier import LEVEL_SPACING
from solver.growth.model import (
    FRONT_DEPTH,
    MONOMER_LENGTH,
    MONOMERS_PER_MICROMOLAR,
    THERMAL_ENERGY,
    TIRF_DEPTH,
)
from solver.growth.variables import VARIABLES
from solver.network.filaments import Filaments
from tests.growth.support import (
    assert_same_results,
    create_growth,
    grow_3d,
    grow_with_state,
    list_monomers,
    measure_steady_state,
    run_with_restarts,
)

ON, OFF = 50.0, 1.0
UPRIGHT = {"initial_filaments": 1, "initial_spread": 0, "kinetics": {"capper": 0, "arp23": 0}}

# Large load steps also push the barrier far down into the network.
LOADS = st.lists(st.sampled_from([0, 3, 250, 1500, 30_000]), min_size=3, max_size=3)
PARAMETERS = st.fixed_dictionaries(
    {
        "seed": st.integers(0, 1000),
        "growth_model": st.sampled_from(["ratchet", "npf_pool"]),
        "tether_stress": st.sampled_from([0, 25]),
        "load": LOADS.map(lambda loads: [[0, loads[0]], [7.3, loads[1]], [11.9, loads[2]]]),
        "duration": st.integers(1, 16),
        "box_width": st.floats(0.1, 0.6),
        "tip_stiffness": st.sampled_from([20, 200, 3000]),
        "kinetics": st.fixed_dictionaries(
            {"capper": st.floats(0, 1), "npf": st.floats(0, 4000), "off_rate": st.sampled_from([0, 1, 60])}
        ),
    }
)


def test_steady_states_match_reference():
    """The reference has a time step and caps of length 0, which both affect its unloaded free ends."""
    with (Path(__file__).parent / "reference" / "steady_state_3d.csv").open() as file:
        rows = [{name: float(text) for name, text in row.items()} for row in csv.DictReader(file)]
    assert len(rows) == 5
    for row in rows:
        for name, value in measure_steady_state(3, load=row["load"]).items():
            if row["load"] or name != "free_ends":
                assert value == pytest.approx(row[name], rel=0.06 if row["load"] else 0.15), (
                    name,
                    row["load"],
                )


@pytest.mark.parametrize(
    ("load", "width"),
    [(255, 2), *(pytest.param(load, 5, marks=pytest.mark.slow) for load in (25, 255, 1276))],
)
def test_results_are_independent_of_area(load, width):
    small, large = (
        measure_steady_state(16, load=load, box_width=0.5),
        measure_steady_state(1, load=load, box_width=width),
    )
    assert small == pytest.approx(large, rel=0.05)


@pytest.mark.parametrize(("force", "stiffness"), [(0, 200), (1.5, 200), (3, 20), (3, 3000), (4.5, 200)])
def test_single_upright_filament_follows_ratchet_formula(force, stiffness):
    area, duration = 0.25, 20_000
    run = grow_3d(load=force / area, box_width=0.5, tip_stiffness=stiffness, duration=duration, **UPRIGHT)
    addition_rate = ON * np.exp(-force * MONOMER_LENGTH / THERMAL_ENERGY)
    error = MONOMER_LENGTH * np.sqrt((addition_rate + OFF) / (duration / 2))
    assert run["mean_velocity"] == pytest.approx(MONOMER_LENGTH * (addition_rate - OFF), abs=4 * error)
    assert run["final_height"] == pytest.approx(run["z1"][0] - force / stiffness, abs=LEVEL_SPACING)


def test_heat_is_monomer_free_energy_minus_work_and_strain_energy():
    force, area = 2, 0.25
    run = grow_3d(load=force / area, box_width=0.5, duration=50, **UPRIGHT)
    added = (run["z1"][0] - run["z0"][0]) / MONOMER_LENGTH - 1
    work = force * (run["barrier_height"] - run["barrier_height"][0]) / THERMAL_ENERGY
    stored = force**2 / (2 * 200) / THERMAL_ENERGY
    assert area * run["work"] == pytest.approx(work)
    assert area * run["heat"][-1] == pytest.approx(added * np.log(ON / OFF) - work[-1] - stored)


@given(PARAMETERS)
def test_barrier_and_observables_match_direct_sums(parameters):
    state, filaments, run = grow_with_state(parameters)
    area, barrier = parameters["box_width"] ** 2, run["final_height"]
    tips = filaments["base_height"] + (filaments["length"] + filaments["capped"]) * filaments["rise"]

    def compute_net_force(height):
        force = parameters["tip_stiffness"] * np.maximum(tips - height, 0).sum()
        return force - (run["protocol_load"][-1] + parameters["tether_stress"]) * area - 1e-12

    balanced = optimize.brentq(compute_net_force, 0, tips.max()) if compute_net_force(0) > 0 else 0
    assert barrier == pytest.approx(balanced, abs=LEVEL_SPACING)

    owner, monomer_index, heights = list_monomers(filaments)
    at_front = heights > barrier - FRONT_DEPTH
    assert run["front_density"][-1] == pytest.approx(
        at_front.sum() / (MONOMERS_PER_MICROMOLAR * FRONT_DEPTH * area)
    )
    assert run["tirf_actin"][-1] == pytest.approx((heights > barrier - TIRF_DEPTH).sum() / area)
    depths = barrier - tips[(filaments["capped"] == 0) & (filaments["rise"] > 0)]
    min_count, max_count = (
        (depths < FRONT_DEPTH + margin).sum() for margin in (-LEVEL_SPACING, LEVEL_SPACING)
    )
    assert min_count <= round(run["free_ends"][-1] * area) <= max_count

    # Branches are sampled uniformly only if each monomer at the front is listed exactly once.
    front = state.front[0]
    if front["min_site_height"] < barrier - FRONT_DEPTH and front["site_limit"]:
        sites = state.sites[["filament", "monomer"]][: front["site_count"]].tolist()
        assert len(set(sites)) == len(sites)
        assert set(zip(owner[at_front].tolist(), monomer_index[at_front].tolist(), strict=True)) <= set(sites)


def test_daughters_branch_at_70_degrees_with_uniform_azimuth():
    run = grow_3d(duration=60, box_width=0.8)
    filaments = Filaments.from_columns(run, 0.8)
    daughters = np.flatnonzero(run["mother"] >= 0)
    mothers = run["mother"][daughters]
    assert (
        len(run["mother"]) - len(daughters) <= 64
        and (run["birth_time"][mothers] < run["birth_time"][daughters]).all()
    )
    directions = (filaments.end - filaments.start) / filaments.length[:, None]
    daughter_axis, axis = directions[daughters], directions[mothers]
    assert run["angle"] == pytest.approx(np.degrees(np.arccos(directions[:, 2])))
    assert min(run["z0"].min(), run["z1"].min()) > 0

    offsets = filaments.start[daughters] - filaments.start[mothers]
    along = offsets[:, 2] / axis[:, 2]
    assert ((along > 0) & (along < filaments.length[mothers] + 1e-6)).all()
    boxes = (offsets - along[:, None] * axis) / 0.8
    assert boxes == pytest.approx(np.rint(boxes), abs=1e-6)

    angles = np.degrees(np.arccos((daughter_axis * axis).sum(axis=1)))
    assert stats.kstest(angles, stats.norm(70, 10).cdf).pvalue > 1e-3
    across = np.cross(axis, [0, 0, 1])
    azimuths = np.arctan2(
        (daughter_axis * across).sum(axis=1), (daughter_axis * np.cross(axis, across)).sum(axis=1)
    )
    assert stats.kstest(azimuths, stats.uniform(-np.pi, 2 * np.pi).cdf).pvalue > 1e-3


@pytest.mark.parametrize(("growth_model", "load"), [("ratchet", 600), ("npf_pool", 0)])
def test_propensities_integrate_to_reaction_counts(growth_model, load):
    run = grow_3d(growth_model=growth_model, load=load, duration=400, box_width=0.7)
    assert 0.49 * run["capping_rate"].sum() == pytest.approx(run["capped"].sum(), rel=0.04)
    assert 0.49 * run["branching_rate"].sum() == pytest.approx((run["mother"] >= 0).sum(), rel=0.04)


@given(PARAMETERS, st.floats(0.03, 20), st.integers(0, 5))
def test_sampling_and_snapshots_change_only_time_series(parameters, interval, snapshots):
    other = grow_3d(**parameters, sample_interval=interval, snapshots=snapshots)
    for name, values in grow_3d(**parameters).items():
        if VARIABLES[name].axes != ("time",):
            np.testing.assert_array_equal(other[name], values, err_msg=name)
    if snapshots:
        np.testing.assert_array_equal(other["snapshot_z1"][:, -1], other["z1"])


@pytest.mark.parametrize(("load", "capper", "height"), [(25, 0.1, 10), (1276, 0.1, 10), (25, 0.05, 19.7)])
def test_default_network_ends_at_a_height_under_any_load(load, capper, height):
    run = simulation.grow(dimension=3, box_width=0.3, load=load, kinetics={"capper": capper})
    assert run["barrier_height"][-2] < height + 0.05 and height <= run["final_height"] < height + 0.2
    assert "warning" not in run


def test_default_height_is_independent_of_sampling_snapshots_and_chunks(monkeypatch):
    model = {"dimension": 3, "box_width": 0.2, "load": 100}
    expected = simulation.grow(**model)
    assert_same_results(expected, simulation.grow(**model, duration=float(expected["final_time"])))
    monkeypatch.setattr(simulation, "CHUNK_WORK", 3000)
    actual = simulation.grow(**model | {"load": [[0, 100]]}, sample_interval=0.7, snapshots=5)
    np.testing.assert_array_equal(actual["z1"], expected["z1"])
    assert actual["snapshot_barrier_height"] == pytest.approx([0, 2.5, 5, 7.5, 10], abs=0.15)


def test_network_that_cannot_reach_the_default_height_warns():
    run = simulation.grow(dimension=3, box_width=0.1, kinetics={"arp23": 0})
    assert "After 3000 s" in run["warning"].item()


@pytest.mark.parametrize("growth_model", ["ratchet", "npf_pool"])
def test_restart_is_bit_identical_for_any_chunk_size(monkeypatch, growth_model):
    parameters = {
        "growth_model": growth_model,
        "load": [[0, 10], [12, 20_000], [14.5, 300]],
        "duration": 25,
        "snapshots": 3,
        "box_width": 0.6,
    }
    expected = grow_3d(**parameters)
    monkeypatch.setattr(simulation, "CHUNK_WORK", 3000)
    growth = create_growth(**parameters)
    actual, chunk_count = run_with_restarts(lambda: growth)
    assert chunk_count > 100
    assert_same_results(expected, actual)
