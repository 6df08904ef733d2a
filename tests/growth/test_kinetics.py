"""The kinetics against exact results, and against a separate implementation."""

import csv
from pathlib import Path

import numpy as np
import pytest

from solver.growth.model import MONOMER_LENGTH, THERMAL_ENERGY
from solver.growth.simulation import grow

ON, OFF, UNIT_FORCE = 58.0, 1.4, 1.5
STALL_LOAD = THERMAL_ENERGY * np.log(ON / OFF) / MONOMER_LENGTH / UNIT_FORCE  # of one filament
UPRIGHT = {"initial_spread": 0, "kinetics": {"capper": 0, "arp23": 0}}
TABLE_1 = {"unit_force": 0.75, "kinetics": {"on_rate": 10, "off_rate": 1}}


def compute_mean_and_error(values):
    return np.mean(values), np.std(values, ddof=1) / np.sqrt(len(values))


def compute_late_rate(run, name):
    middle = len(run["time"]) // 2
    return (run[name][-1] - run[name][middle]) / (run["time"][-1] - run["time"][middle])


@pytest.mark.parametrize("load", [1, 2, 3])
def test_single_filament_under_fast_barrier_follows_ratchet_formula(load):
    run = grow(
        load=load, duration=40_000, sample_interval=100, initial_filaments=1, barrier_drag=2e-3, **UPRIGHT
    )
    expected = MONOMER_LENGTH * (ON * np.exp(-load * UNIT_FORCE * MONOMER_LENGTH / THERMAL_ENERGY) - OFF)
    assert run["final_height"] / 40_000 == pytest.approx(expected, rel=0.02)


def test_frozen_scheme_deviates_from_ratchet_formula():
    run = grow(load=1, scheme="frozen", duration=2000, initial_filaments=1, barrier_drag=2e-3, **UPRIGHT)
    assert run["mean_velocity"] < 0.5 * MONOMER_LENGTH * (
        ON * np.exp(-UNIT_FORCE * MONOMER_LENGTH / THERMAL_ENERGY) - OFF
    )


@pytest.fixture
def grow_bundles(tmp_path):
    """Upright filaments, grown for 300 s before loading so that they cannot shrink to length 0."""

    def grow_runs(count, load):
        table = tmp_path / f"{count}-{load}.csv"
        table.write_text(f"time,load\n0,0.5\n300,{load}\n")
        return [
            grow(replica=n, load=table, duration=1000, initial_filaments=count, **UPRIGHT) for n in range(40)
        ]

    return grow_runs


@pytest.mark.parametrize("count", [1, 3])
def test_filaments_stall_at_thermodynamic_stall_load(grow_bundles, count):
    def measure_velocity(fraction):
        return compute_mean_and_error(
            [run["mean_velocity"] for run in grow_bundles(count, fraction * count * STALL_LOAD)]
        )

    (below, below_error), (at, error), (above, above_error) = (
        measure_velocity(0.95),
        measure_velocity(1),
        measure_velocity(1.05),
    )
    assert abs(at) < 3 * error
    assert below > 5 * below_error
    assert above < -5 * above_error


def test_stalled_reversible_filament_produces_no_entropy(grow_bundles):
    stalled, error = compute_mean_and_error(
        [compute_late_rate(run, "heat") for run in grow_bundles(1, STALL_LOAD)]
    )
    assert abs(stalled) < 3 * error < 0.01
    for fraction in (0.8, 1.2):  # growing or shrinking, it dissipates
        driven, error = compute_mean_and_error(
            [compute_late_rate(run, "heat") for run in grow_bundles(1, fraction * STALL_LOAD)]
        )
        assert driven > 10 * error


def test_heat_is_monomer_free_energy_minus_work():
    run = grow(load=2, duration=50, initial_filaments=4, **UPRIGHT)
    added = (run["y1"] - run["y0"]).sum() / MONOMER_LENGTH - 4
    work = 2 * UNIT_FORCE * (run["barrier_height"] - run["barrier_height"][0]) / THERMAL_ENERGY
    assert run["work"] == pytest.approx(work)
    assert run["heat"][-1] == pytest.approx(added * np.log(ON / OFF) - work[-1])
    assert run["entropy_production"][1:].sum() == pytest.approx(run["heat"][-1])


@pytest.mark.parametrize("scheme", ["exact", "frozen"])
def test_propensities_integrate_to_reaction_counts(scheme):
    run = grow(load=8, duration=10_000, sample_interval=0.2, scheme=scheme)
    assert 0.2 * run["capping_rate"].sum() == pytest.approx(run["capped"].sum(), rel=0.05)
    assert 0.2 * run["branching_rate"].sum() == pytest.approx(len(run["x0"]) - 100, rel=0.05)


@pytest.mark.parametrize("scheme", ["exact", "frozen"])
def test_sample_interval_does_not_bias_density(scheme):
    dense, sparse = (
        compute_mean_and_error(
            [
                grow(n, load=6, scheme=scheme, sample_interval=interval)["mean_front_density"]
                for n in range(30)
            ]
        )
        for interval in (0.01, 2)
    )
    assert abs(dense[0] - sparse[0]) < 3 * np.hypot(dense[1], sparse[1])


def check_steady_states(is_selected, min_run_count=0):
    with (Path(__file__).parent / "reference" / "steady_state.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if is_selected(row)]
    assert rows
    for row in rows:
        model = {"scheme": row["scheme"], **(TABLE_1 if row["rates"] == "table1" else {})}
        runs = [
            grow(replica=n, load=float(row["load"]), duration=1200, **model)
            for n in range(max(int(row["runs"]), min_run_count))
        ]
        measured = {"velocity": [np.diff(run["barrier_height"][200:]).mean() for run in runs]}
        for name in ("front_density", "tirf_actin", "tirf_arp23", "tirf_caps", "free_ends"):
            measured[name] = [run[name][200:].mean() for run in runs]
        for name, values in measured.items():
            mean, error = compute_mean_and_error(values)
            limit = 3 * np.hypot(error, float(row[f"{name}_se"]))
            assert mean == pytest.approx(float(row[name]), rel=0.03, abs=limit), (name, model, row["load"])


def test_steady_states_match_reference():
    check_steady_states(lambda row: row["load"] in ("1", "4", "10", "18"))


@pytest.mark.slow
@pytest.mark.parametrize("rates", ["default", "table1"])
def test_all_steady_states_match_reference(rates):
    """Among 200 comparisons one would miss by chance, if our means were as noisy as the reference's."""
    check_steady_states(lambda row: row["rates"] == rates, min_run_count=100)
