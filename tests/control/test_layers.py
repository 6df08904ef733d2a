from dataclasses import replace

import numpy as np
import pytest

from solver.control.layers import LayeredGrowth, grow_layers
from solver.control.parameters import ControlParameters
from solver.control.training import train
from solver.core.random_streams import Streams
from solver.core.simulation import run_to_completion
from solver.errors import RunError, StudyError
from solver.growth import simulation
from solver.growth.model import MONOMER_LENGTH
from solver.growth.parameters import GrowParameters
from solver.growth.variables import VARIABLES
from tests.growth.support import assert_same_results, run_with_restarts

MIXED = [{"target": 1, "thickness": 1.0}, {"target": 3, "duration": 40.5}, {"target": 2, "thickness": 0.5}]


def test_layers_end_by_thickness_or_duration_above_base(controller):
    run = grow_layers(controller, MIXED)
    starts, bottoms = run["layer_start"], run["layer_bottom"]
    assert np.all(run["applied_load"][run["time"] < starts[0]] == 18)
    assert run["barrier_height"][int(starts[0]) - 1] < 0.5 <= bottoms[0]
    assert run["barrier_height"][int(starts[1]) - 1] < bottoms[0] + 1 <= bottoms[1]
    assert starts[2] - starts[1] == 40.5
    assert 0.5 <= run["final_height"] - bottoms[2] < 0.7
    assert np.isnan(run["target_density"][: int(starts[0]) + 1]).all()
    assert run["target_density"][[int(starts[1]), int(starts[1]) + 1, -1]].tolist() == [1, 3, 2]


def test_layers_reach_trained_and_interpolated_targets(controller):
    profile = [{"target": target, "duration": 150} for target in (1, 3, 2)]
    settled = [grow_layers(controller, profile, replica=n)["settled_layer_density"] for n in range(20)]
    assert np.mean(settled, axis=0) == pytest.approx([1, 3, 2], abs=0.1)


def test_decision_interval_is_independent_of_sampling(controller):
    run = grow_layers(
        controller, [{"target": 2, "duration": 50}], sample_interval=0.25, base={"thickness": 0}
    )
    changes = run["time"][1:][np.diff(run["applied_load"]) != 0]
    assert changes.size > 10 and not (changes % 1).any()


def test_restart_is_bit_identical_with_and_without_snapshots(controller, monkeypatch):
    def create_growth(snapshot_count):
        parameters = GrowParameters(controller="c", layers=MIXED, snapshots=snapshot_count)
        return LayeredGrowth(parameters, controller, Streams())

    expected = run_to_completion(create_growth(0))
    monkeypatch.setattr(simulation, "CHUNK_WORK", 5000)
    actual, chunk_count = run_with_restarts(lambda: create_growth(12))
    assert chunk_count > 10 and np.all(np.diff(actual["snapshot_time"]) >= 0)
    assert_same_results(expected, actual)


@pytest.mark.parametrize("interval", [2, 7, 1000])
def test_sample_interval_changes_only_time_series(controller, interval):
    reference, sparse = (grow_layers(controller, MIXED, sample_interval=every) for every in (1, interval))
    for name, values in sparse.items():
        expected = reference[name][::interval] if VARIABLES[name].axes == ("time",) else reference[name]
        if name != "entropy_production":
            np.testing.assert_array_equal(values, expected, err_msg=name)


def test_layer_averages_match_samples(controller):
    run = grow_layers(
        controller, [{"target": 1, "duration": 30}, {"target": 3, "duration": 20}], base={"thickness": 0}
    )
    density = run["front_density"]
    assert run["layer_density"] == pytest.approx([density[1:31].mean(), density[31:].mean()])
    assert run["settled_layer_density"] == pytest.approx([density[16:31].mean(), density[41:].mean()])
    assert run["tracking_error"] == pytest.approx(np.abs(density - run["target_density"])[1:].mean())


def test_material_density_counts_monomers_in_each_layer(controller):
    run = grow_layers(controller, MIXED)
    units = np.rint(np.hypot(run["x1"] - run["x0"], run["y1"] - run["y0"]) / MONOMER_LENGTH).astype(int)
    filaments = zip(run["y0"], run["y1"], units, run["capped"].tolist(), strict=True)
    heights = np.concatenate([np.linspace(y0, y1, n + 1)[1 : n + 1 - cap] for y0, y1, n, cap in filaments])
    boundaries = np.r_[run["layer_bottom"], run["final_height"]]
    expected = np.histogram(heights, boundaries)[0] / (1000 * 2.7 * np.diff(boundaries))
    assert run["layer_material_density"] == pytest.approx(expected)


def test_stalled_layer_fails_the_run(controller):
    overloaded = replace(
        controller, parameters=ControlParameters(targets=[1, 3], loads=np.arange(900.0, 906).tolist())
    )
    with pytest.raises(RunError, match=r"layers\[0\] stalled"):
        grow_layers(overloaded, MIXED)
    with pytest.raises(RunError, match="the base stalled"):
        grow_layers(controller, MIXED, base={"load": 900})


def test_layer_exceeding_sample_limit_fails_the_run(controller, monkeypatch):
    monkeypatch.setattr("solver.growth.phases.MAX_SAMPLES", 50)
    with pytest.raises(RunError, match="does not end within"):
        grow_layers(controller, [{"target": 3, "thickness": 5}])


def test_untrained_kinetics_and_targets_are_rejected(controller):
    with pytest.raises(StudyError, match=r"`kinetics.capper` is 0.2 here, but .* with 0.1"):
        grow_layers(controller, MIXED, kinetics={"capper": 0.2})
    with pytest.raises(StudyError, match=r"`layers\[0\].target` is 4"):
        grow_layers(controller, [{"target": 4, "duration": 1}])


@pytest.mark.slow
def test_default_controller_reaches_layer_targets_within_0_1():
    controller = train(observes="front")
    for targets in ([1, 5], [5, 1], [2, 4], [3, 3]):
        profile = [{"target": target, "thickness": 2} for target in targets]
        settled = [grow_layers(controller, profile, replica=n)["settled_layer_density"] for n in range(100)]
        assert np.mean(settled, axis=0) == pytest.approx(targets, abs=0.1)
