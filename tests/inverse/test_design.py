import numpy as np
import pandas as pd
import pytest

import solver
from solver.cli import main
from solver.core.random_streams import Streams
from solver.inverse.design.parameters import DesignParameters
from solver.inverse.design.rounds import grow_subrun
from tests.inverse.cases import measure_median_moduli
from tests.support import find_differences

DENSITIES = [{"density": 4, "thickness": 1.5}, {"density": 7, "thickness": 1.5}]
STUDY = {
    "plan": {"kind": "design", "layers": DENSITIES, "networks": 12, "rounds": 3, "test_networks": 12},
    "grown": {"kind": "grow", "design": "plan", "replicas": 20},
    "timed": {"kind": "grow", "design": "plan", "switch": "time", "replicas": 2},
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("design") / "study.h5"
    solver.run(STUDY, path)
    return path


def test_independent_networks_have_target_densities(path):
    results = solver.load(path)
    np.testing.assert_allclose(results["grown"].layer_material_density.median("run"), [4, 7], rtol=0.1)
    assert not np.isin(results["grown"].layer_material_density, results["plan"].tested).any()
    assert results["plan"].achieved.units == "1000/um^2"


def test_equal_targets_get_unequal_loads_below_dense_layer():
    layers = [{"density": density, "thickness": 1} for density in (5, 8, 5)]
    loads = solver.design(layers, networks=12, rounds=3, test_networks=4).layer_load.values
    assert loads[0] < 0.85 * loads[2]


def test_exported_protocol_has_units_and_switches_by_time(path, tmp_path):
    assert main(["export", str(path), "--stage", "plan", "--format", "protocol", "-o", str(tmp_path)]) == 0
    table, timed = pd.read_csv(tmp_path / "plan-load.csv"), solver.load(path).run("timed", 1)
    assert list(table) == ["time (s)", "load (f0)"]
    np.testing.assert_allclose(table.T, [timed.protocol_time, timed.protocol_load])
    again = solver.grow(
        load=tmp_path / "plan-load.csv", duration=float(timed.final_time), sample_interval=0.125
    )
    np.testing.assert_allclose(again.protocol_time, timed.protocol_time)


def test_workers_and_direct_call_are_bit_identical(path, tmp_path):
    solver.run(STUDY, tmp_path / "two.h5", workers=2)
    assert find_differences(path, tmp_path / "two.h5") == []
    direct = solver.design(**{name: value for name, value in STUDY["plan"].items() if name != "kind"})
    np.testing.assert_array_equal(direct.tested, solver.load(path).run("plan", 0).tested)


def test_modulus_matches_mechanics_stage_and_is_plotted():
    layers = [{"modulus": 12, "thickness": 1}, {"density": 7, "thickness": 0.5}]
    plan = solver.design(layers, networks=8, rounds=2, test_networks=5)
    modulus = solver.analyse(plan.network, profile_edges=[0.5, 1.5]).profile_modulus.item()
    assert np.isclose(plan.tested[:, 0], modulus).sum() == 1
    assert plan["yield"] == np.mean(np.abs(plan.tested.values / [12, 7] - 1).max(axis=1) <= 0.3)
    assert len(plan.plot()["design"].axes) == 4


def test_unreachable_target_is_rejected_with_range():
    with pytest.raises(solver.RunError, match=r"layers\[0\].* 40 .*out of range.* about 0\.\d+ .* to 1[012]"):
        solver.design([{"density": 40, "thickness": 1}], networks=8)


def test_layer_too_thin_for_contrast_is_rejected_with_nearest_value():
    layers = [{"density": d, "thickness": t} for d, t in ((8, 1), (3, 0.2), (8, 1))]
    with pytest.raises(solver.RunError, match=r"layers\[1\].*too thin.*achievable value is [567]"):
        solver.design(layers, networks=8)


def test_layer_too_thin_for_a_bulk_modulus_is_rejected():
    parameters = {"dimension": 3, "box_width": 0.3, "layers": [{"modulus": 500, "thickness": 0.3}]}
    with pytest.raises(solver.StudyError, match=r"too thin to have a bulk modulus.* about 6 um thick"):
        solver.design(**parameters)
    design = DesignParameters(**parameters)  # as after a calibration, when only the run can tell
    load_scan = [grow_subrun(design, Streams(), [], subrun) for subrun in (4, 5, 6)]
    with pytest.raises(solver.RunError, match=r"too thin to have a bulk modulus.* at least \d\.?\d? um"):
        grow_subrun(design, Streams(), [load_scan], 0)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"layers": [{"thickness": 1}]}, "either `modulus` or `density`"),
        ({"layers": DENSITIES, "max_layer_strain": 0.3}, "only with `dimension = 3`"),
        ({"layers": DENSITIES, "loads": [9, 2]}, "the minimum load, and then the maximum"),
        ({"layers": DENSITIES, "joints": {"contact": "pinned"}}, "only with `dimension = 3`"),
    ],
)
def test_invalid_parameters_are_rejected(parameters, cause):
    with pytest.raises(solver.StudyError, match=cause):
        solver.design(**parameters)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_random_2d_profiles_meet_targets(seed):
    rng = np.random.default_rng(seed)
    count = 2 + seed % 4
    targets, thicknesses = np.exp(rng.uniform(np.log(8), np.log(32), count)), rng.uniform(1.5, 3, count)
    layers = [{"modulus": m, "thickness": t} for m, t in zip(targets, thicknesses, strict=True)]
    plan = solver.design(layers, seed=seed)
    deviations = {
        switch: measure_median_moduli(plan, switch, 40) / targets - 1 for switch in ("height", "time")
    }
    print(seed, float(plan.cpu_seconds), targets, plan.layer_load.values, deviations)
    assert np.abs(deviations["height"]).max() < 0.1
    assert np.abs(deviations["time"]).max() < 0.2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::solver.StudyWarning")
def test_3d_densities_meet_targets():
    targets = [300, 650, 300]
    plan = solver.design([{"density": density, "thickness": 2} for density in targets], dimension=3)
    for switch in ("height", "time"):
        grown = [solver.grow(design=plan, switch=switch, replica=replica) for replica in range(10)]
        medians = np.median([run.layer_material_density for run in grown], axis=0)
        print(float(plan.cpu_seconds), switch, medians / targets - 1)
        np.testing.assert_allclose(medians, targets, rtol=0.05)


@pytest.mark.slow
def test_preset_fits_and_designs_in_3d():
    results = solver.run("actin-design")
    fitted = results.run("fitted", 0)
    assert (np.abs(fitted.fitted_value - [13, 1400]) < 3 * fitted.fitted_error).all()
    assert results["plan"].largest_miss < 0.15
