"""Layers with set loads, and the cantilever."""

import numpy as np
import pytest

import solver

MODEL_3D = {"dimension": 3, "box_width": 0.4}
MODELS = [pytest.param({}, 1, id="2d"), pytest.param(MODEL_3D, 50, id="3d")]


@pytest.mark.parametrize(("model", "unit"), MODELS)
def test_load_switches_at_each_height_without_accumulating_overshoot(model, unit):
    layers = [{"load": unit * load, "thickness": 0.25} for load in (3, 9) * 4]
    run = solver.grow(layers=layers, sample_interval=0.25, **model)
    np.testing.assert_allclose(run.layer_bottom, 0.25 * np.arange(8))
    max_height = np.maximum.accumulate(run.barrier_height.values[:-1])
    np.testing.assert_array_equal(
        run.applied_load[:-1], run.layer_load.values[(max_height // 0.25).astype(int)]
    )
    assert 2 <= run.final_height < 2.05


@pytest.mark.parametrize(("model", "unit"), MODELS)
def test_cantilever_load_is_linear_in_height(model, unit):
    run = solver.grow(load={"start": unit, "stiffness": 5 * unit}, duration=40, **model)
    np.testing.assert_allclose(run.applied_load[:-1], unit * (1 + 5 * run.barrier_height[:-1]))
    assert run.applied_load[-1] > 3 * unit


def test_cantilever_of_zero_stiffness_equals_constant_load():
    cantilever, constant = (solver.grow(load=load, duration=32) for load in ({"start": 5, "stiffness": 0}, 5))
    np.testing.assert_array_equal(cantilever.y1, constant.y1)


@pytest.mark.parametrize(
    "parameters",
    [
        {"load": {"stiffness": 5}, "duration": 50},
        {
            "layers": [{"load": 9, "duration": 10.1}, {"load": 2, "thickness": 0.4}],
            "base": {"thickness": 0.1},
        },
    ],
)
def test_snapshots_do_not_change_the_network(parameters):
    reference, with_snapshots = solver.grow(**parameters), solver.grow(**parameters, snapshots=7)
    np.testing.assert_array_equal(reference.protocol_load, with_snapshots.protocol_load)
    np.testing.assert_array_equal(reference.y1, with_snapshots.y1)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"layers": [{"load": 2, "target": 1, "thickness": 1}]}, "either `target` or `load`"),
        ({"layers": [{"load": 2, "thickness": 1}], "load": 3}, "both set the load"),
        ({"load": {"stiffness": 1, "step": 1}}, "`stiffness` is for a cantilever"),
        ({"switch": "time"}, "only to growth with `design`"),
    ],
)
def test_invalid_parameters_are_rejected(parameters, cause):
    with pytest.raises(solver.StudyError, match=cause):
        solver.grow(**parameters)


def test_stall_error_names_the_layer():
    with pytest.raises(solver.RunError, match=r"layers\[0\] stalled"):
        solver.grow(layers=[{"load": 1e4, "thickness": 1}], initial_filaments=5, kinetics={"npf": 2})
