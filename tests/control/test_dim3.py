"""Control in 3D."""

import numpy as np
import pytest

import solver
from solver.control.environment import GrowthEnvironment
from solver.control.parameters import DEFAULT_LOADS_3D, ControlParameters
from solver.control.training import train
from solver.report.figure_registry import generate_report_figures

MODEL = {"dimension": 3, "box_width": 0.3}
LOADS = [load for load in DEFAULT_LOADS_3D if 180 < load < 480]


@pytest.fixture(scope="module")
def results():
    """The loads are as fine as the default ones, so that the best constant one is a fair baseline."""
    control = {"targets": [260], "loads": LOADS, "test_episodes": 30}
    layers = [{"target": 260, "thickness": 1}, {"target": 260, "duration": 40}]
    return solver.run(
        {
            "held": {"kind": "control", **MODEL, **control},
            "layered": {"kind": "grow", **MODEL, "controller": "held", "layers": layers, "replicas": 6},
            "again": {"kind": "grow", **MODEL, "replay": "layered", "replicas": 2},
        }
    )


def test_feedback_beats_best_constant_load(results):
    run = results.run("held")
    assert LOADS[0] < run.constant_load < LOADS[-1]
    assert run.tracking_error + 2 * run.tracking_standard_error < run.constant_tracking_error


def test_layers_have_target_density_and_thickness(results):
    layered = results["layered"]
    assert layered.settled_layer_density.mean("run").values == pytest.approx(260, rel=0.05)
    assert layered.layer_bottom.diff("layer").values == pytest.approx(1.04, abs=0.04)
    assert (layered.protocol_load[:, 0] == 1000).all()
    assert (layered.layer_material_density[:, 0] > 1.3 * 260).all()


def test_figures_use_3d_units(results):
    figures = list(generate_report_figures(results))
    assert {"training", "feedback", "replay"} <= {figure.name for figure in figures}
    labels = " ".join(
        axes.get_xlabel() + axes.get_ylabel() for entry in figures for axes in entry.figure.axes
    )
    assert "(Pa)" in labels and "(µM)" in labels and "f₀" not in labels and "1000/" not in labels


def test_controller_of_other_dimension_is_rejected():
    layered = {"kind": "grow", "controller": "held", "layers": [{"target": 100, "duration": 5}]}
    with pytest.raises(solver.StudyError, match="`dimension` is 2 here"):
        solver.run({"held": {"kind": "control", "dimension": 3}, "layered": layered})


@pytest.mark.parametrize("method", ["fitted_q", "double_q"])
def test_q_learners_train_and_report_errors_in_micromolar(method):
    parameters = {"targets": [300], "loads": [100, 400, 1000], "episodes": 3, "test_episodes": 2}
    learned = train(dimension=3, box_width=0.15, method=method, **parameters).results
    assert np.isfinite(learned["weights"]).all()
    assert 20 < learned["learning_curve"].min() <= learned["learning_curve"].max() < 400


def test_environment_has_3d_target_and_loads():
    environment = GrowthEnvironment(**MODEL)
    environment.reset(seed=0)
    densities = [environment.step(DEFAULT_LOADS_3D.index(376))[4]["front_density"] for _ in range(100)]
    assert np.mean(densities[20:]) == pytest.approx(environment.target, rel=0.1)


@pytest.mark.parametrize("method", ["fitted_q", "pi", "constant"])
def test_parameters_round_trip_through_dump(method):
    parameters = ControlParameters(dimension=3, method=method)
    assert ControlParameters(**parameters.model_dump(mode="json", exclude_none=True)) == parameters


@pytest.mark.slow
def test_feedback_beats_best_constant_load_at_every_default_target():
    scores = train(dimension=3).results
    assert (
        scores["tracking_error"] + 2 * scores["tracking_standard_error"] < scores["constant_tracking_error"]
    ).all()
