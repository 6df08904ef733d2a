"""`kind = "control"`, and the growth that depends on it, in a study."""

import matplotlib
import numpy as np
import pytest

import solver
from solver.control.parameters import ControlParameters
from solver.control.training import train
from solver.report import control, grow
from solver.report.style import STYLE

QUICK = {"method": "pi", "targets": [2, 1], "loads": [1, 6, 12], "episodes": 1, "test_episodes": 3}
LAYERED = {"kind": "grow", "layers": [{"target": 1, "thickness": 0.5}, {"target": 2, "duration": 20}]}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    methods = {name: value for name, value in QUICK.items() if name != "method"}
    study = {
        "trained": {"kind": "control", **QUICK},
        "compared": {"kind": "control", **methods, "sweep": {"method": ["double_q", "pi"]}},
        "layered": LAYERED | {"controller": "trained", "replicas": 20},
        "swept": {
            "kind": "grow",
            "controller": "trained",
            "sweep": {"layers": [LAYERED["layers"][:1], LAYERED["layers"]]},
        },
        "replayed": {"kind": "grow", "replay": "layered", "replicas": 22},
        "averaged": {"kind": "grow", "replay": "layered", "replay_load": "mean"},
    }
    return solver.run(study, tmp_path_factory.mktemp("control") / "earlier.h5")


def test_subruns_match_direct_function(results):
    for name, values in train(**QUICK).results.items():
        np.testing.assert_array_equal(results.run("trained")[name], values, err_msg=name)


def test_later_study_uses_stored_controller(results):
    later = solver.run({"layered": LAYERED | {"controller": f"{results.path}:trained"}})
    np.testing.assert_array_equal(later.run("layered").y1, results.run("layered").y1)


def test_each_replay_has_one_recorded_protocol_and_independent_network(results):
    for run, source in ((0, 0), (7, 7), (21, 1)):
        replayed, layered = results.run("replayed", run), results.run("layered", source)
        np.testing.assert_array_equal(replayed.applied_load, layered.applied_load)
        assert replayed.final_height != layered.final_height


def test_mean_replay_applies_mean_load_for_median_duration(results):
    layered, replayed = results["layered"], results.run("averaged")
    assert replayed.final_time == np.quantile(layered.final_time, 0.5, method="higher")
    loads = layered.applied_load.where(layered.time < layered.final_time)
    assert replayed.applied_load.values[:-1] == pytest.approx(loads.mean("run")[: replayed.sizes["time"] - 1])


def test_replay_preserves_thin_layer_of_sparsely_sampled_source():
    layers = [{"target": target, "thickness": 1} for target in (5, 1, 5)]
    results = solver.run(
        {
            "trained": {
                "kind": "control",
                "method": "pi",
                "targets": [1, 5],
                "episodes": 1,
                "test_episodes": 2,
            },
            "layered": {
                "kind": "grow",
                "controller": "trained",
                "layers": layers,
                "replicas": 20,
                "sample_interval": 30,
            },
            "recorded": {"kind": "grow", "replay": "layered", "replicas": 20},
        }
    )
    later = results["recorded"].front_density.sel(time=slice(30, None))
    assert later.rolling(time=10).mean().min("time").median() < 1.2


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"scheme": "frozen"}, "trained with exact"),
        ({"layers": [{"target": 1.5, "duration": 1}]}, "supports only"),
    ],
)
def test_growth_incompatible_with_controller_is_rejected(parameters, message):
    with pytest.raises(solver.StudyError, match=message):
        solver.run(
            {"trained": {"kind": "control", **QUICK}, "net": LAYERED | {"controller": "trained"} | parameters}
        )


def test_unreachable_target_fails_with_reason():
    with pytest.warns(solver.StudyWarning):
        trained = solver.run({"trained": {"kind": "control", **QUICK, "targets": [1, 50]}})["trained"]
    assert "cannot reach 50" in trained.reason.item()


@pytest.mark.parametrize(
    "parameters",
    [
        {"targets": [1, 1]},
        {"targets": []},
        {"loads": [4, 2]},
        {"episodes": 10**9},
        {"method": "constant", "episodes": 3},
    ],
)
def test_invalid_parameters_are_rejected(parameters):
    with pytest.raises(solver.StudyError, match=list(parameters)[-1]):
        solver.run({"trained": {"kind": "control", **parameters}})


@pytest.mark.parametrize("method", ["fitted_q", "constant"])
def test_parameters_round_trip_through_dump(method):
    parameters = ControlParameters(method=method)
    assert (
        ControlParameters.model_validate(parameters.model_dump(mode="json", exclude_none=True)) == parameters
    )


@pytest.mark.filterwarnings("error")
def test_report_plots_training_feedback_and_replay(results):
    with matplotlib.rc_context(STYLE):
        figures_drawn = [
            *control.generate_figures(results, list(results)[:2]),
            *grow.generate_figures(results, list(results)[2:]),
        ]
        for figure in figures_drawn:
            figure.figure.draw_without_rendering()
    expected = {
        ("compared", "training"),
        (None, "controllers"),
        ("layered", "speed-limit"),
        ("swept", "feedback"),
        ("replayed", "replay"),
        ("averaged", "replay"),
    }
    assert expected <= {(figure.stage, figure.name) for figure in figures_drawn}
