"""`growth_model = "npf_pool"`, against exact results and a separate implementation."""

import csv
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import solver
from solver.growth.dim3.npf_pools import sample_pool_site
from solver.growth.kernels.network import GrowingNetwork
from solver.growth.model import FRONT_DEPTH, MONOMER_LENGTH, THERMAL_ENERGY
from solver.growth.parameters import GrowParameters
from tests.growth.support import grow_3d, grow_with_state, list_monomers, measure_steady_state

POOL = {"growth_model": "npf_pool"}


def read_reference():
    with (Path(__file__).parent / "reference" / "steady_state_npf_pool.csv").open() as file:
        return [{name: float(text) for name, text in row.items()} for row in csv.DictReader(file)]


def assert_matches_reference(row, replicas, tolerance):
    actual = measure_steady_state(replicas, load=row["load"], kinetics={"capper": row["capper"]}, **POOL)
    assert actual == pytest.approx({name: row[name] for name in actual}, rel=tolerance)


@pytest.mark.parametrize("index", [0, 3, 6])
def test_steady_states_match_reference(index):
    assert_matches_reference(read_reference()[index], 2, 0.06)


@pytest.mark.slow
@pytest.mark.parametrize("row", read_reference())
def test_all_steady_states_match_reference(row):
    assert_matches_reference(row, 12, 0.03)


@pytest.mark.slow
def test_unloaded_growth_is_independent_of_area():
    small, large = (
        measure_steady_state(replicas, load=0, box_width=width, **POOL)
        for replicas, width in ((36, 0.5), (2, 3))
    )
    for name in ("velocity_um_min", "material_density_uM"):
        assert small[name] == pytest.approx(large[name], rel=0.05)


@pytest.mark.parametrize(("load", "tether_stress"), [(0, 0), (16, 16)])
def test_single_filament_follows_the_exact_queue_of_its_pool(load, tether_stress):
    """The loaded count is binomial: each NPF loads at one rate, and is emptied at `delivery` x Boltzmann."""
    area, pool_size, front_on, loading = 0.0625, 20, 94 * 5, 0.49 * 5
    kinetics = {"capper": 0, "arp23": 0, "off_rate": 0, "npf": pool_size / area}
    geometry = {"box_width": 0.25, "initial_filaments": 1, "initial_spread": 0}
    run = grow_3d(
        load=load, tether_stress=tether_stress, duration=4000, kinetics=kinetics, **geometry, **POOL
    )
    emptying = front_on / pool_size * np.exp(-(load + tether_stress) * area * MONOMER_LENGTH / THERMAL_ENERGY)
    flux = pool_size * loading * emptying / (loading + emptying)
    assert run["mean_velocity"] == pytest.approx(MONOMER_LENGTH * flux, rel=0.015)


def test_branch_sites_are_uniform_within_cells_weighted_by_loaded_npfs():
    parameters = {"box_width": 0.5, "load": 25, "duration": 10, **POOL}
    state, filaments, run = grow_with_state(parameters)
    state.npf_cells["loaded_count"], state.front["max_loaded"] = [40, 0, 10, 20], 40
    min_height = run["final_height"] - FRONT_DEPTH
    owner, monomer, height = list_monomers(filaments)
    owner, monomer = owner[height > min_height], monomer[height > min_height]
    column, row = (
        (filaments[f"base_{axis}"][owner] + monomer * filaments[f"step_{axis}"][owner]) % 0.5 // 0.25
        for axis in "xy"
    )
    cell = (2 * row + column).astype(int)
    weights = state.npf_cells["loaded_count"][cell] / np.bincount(cell)[cell]

    network = GrowingNetwork(*[getattr(state, name) for name in GrowingNetwork._fields])
    arguments = (network, min_height, GrowParameters(dimension=3, **parameters).compute_rates())
    indices = np.array([sample_pool_site(*arguments, state.generator[0]) for _ in range(20_000)])
    sites = state.sites[indices[indices >= 0]]
    counts = ((sites["filament"][:, None] == owner) & (sites["monomer"][:, None] == monomer)).sum(axis=0)
    assert counts.sum() == len(sites) and not counts[weights == 0].any()
    expected = len(sites) * weights[weights > 0] / weights.sum()
    assert stats.chisquare(counts[weights > 0], expected).pvalue > 1e-3


def test_every_kind_of_stage_uses_the_model():
    model = {"dimension": 3, "box_width": 0.25, **POOL}
    data = {"load": [0, 255], "velocity": [0.137, 0.039], "velocity_error": [0.007, 0.002]}
    control = {"method": "constant", "targets": [100], "loads": [0, 100, 400], "test_episodes": 2}
    design = {"layers": [{"density": 250, "thickness": 1}], "loads": [5, 800], "rounds": 1}
    results = solver.run(
        {
            "fitted": {"kind": "fit", **model, "data": data, "free": ["kinetics.loading_rate"], "rounds": 1},
            "controller": {"kind": "control", "calibration": "fitted", **control},
            "plan": {"kind": "design", "calibration": "fitted", **design},
            "grown": {"kind": "grow", "design": "plan", "replicas": 4},
        }
    )
    assert results["fitted"].fitted_value.item() == pytest.approx(0.49, rel=0.25)
    assert results["grown"].layer_material_density.median() == pytest.approx(250, rel=0.2)
    for stage in ("controller", "plan", "grown"):
        assert results.parameters(stage).kinetics.loading_rate == results["fitted"].fitted_value.item()
