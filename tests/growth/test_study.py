"""`kind = "grow"` in a study."""

import matplotlib
import numpy as np
import pytest

import solver
from solver.growth.dimensions import initialise_network
from solver.growth.kernels.network import NetworkState
from solver.growth.parameters import GrowParameters
from solver.growth.simulation import grow
from solver.report.grow import generate_figures
from solver.report.style import STYLE
from solver.storage.checkpoint import load_checkpoint, save_checkpoint
from solver.storage.record import Record, Status
from solver.studies.kinds.grow import KIND

LAYERS = [{"target": 1, "thickness": 1}]


def build_stage(**parameters):
    return {"kind": "grow", **parameters}


def test_study_matches_direct_function():
    results = solver.run({"seed": 5, "net": build_stage(replicas=2, duration=30, box_width=2.0)})
    direct = grow(5, 1, duration=30, box_width=2.0)
    np.testing.assert_array_equal(results["net"].front_density[1], direct["front_density"])
    filaments = results.network("net", 1)
    assert filaments.box_width == 2.0
    np.testing.assert_array_equal(filaments.segments[:, 3], direct["y1"])


def test_checkpoint_preserves_record_arrays(tmp_path):
    network, state = NetworkState(), {}
    initialise_network(network, GrowParameters(), 1.0, 1.0, np.random.default_rng(0))
    network.save_state(state)
    save_checkpoint(tmp_path, Record(Status.STARTED, bytes(16), 0.0, state), 0.5)
    for name, array in load_checkpoint(tmp_path, bytes(16)).arrays.items():
        assert (array.dtype, array.tobytes()) == (state[name].dtype, state[name].tobytes())


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"load": -1}, "load: should be greater"),
        ({"load": {"evry": 2}}, "load.every"),
        ({"load": "missing.csv"}, "no such file"),
        ({"load": {"start": 3, "step": -1, "every": 10}}, "load.step"),
        ({"load": {"step": 0, "every": 1e-5}}, "steps, over the limit"),
        ({"sample_interval": 1e-5}, "samples, over the limit"),
        ({"duration": 1e9}, "duration"),
        ({"layers": LAYERS}, "require each other"),
        ({"controller": "c", "layers": LAYERS, "load": 3}, "both set the load"),
        ({"controller": "c", "layers": LAYERS, "duration": 3}, "remove `duration`"),
        ({"controller": "c", "layers": [{"target": 1}]}, "either `thickness` or `duration`"),
        ({"replay_load": "mean"}, "`replay_load` applies only"),
        ({"base": {"load": 3}}, "`base` applies only"),
    ],
)
def test_invalid_parameters_are_rejected(parameters, message):
    with pytest.raises(solver.StudyError, match=message):
        solver.run({"net": build_stage(**parameters)})


@pytest.mark.parametrize(
    "parameters",
    [{}, {"load": {}}, {"load": "a.csv"}, {"controller": "c", "layers": LAYERS}, {"replay": "r"}],
)
def test_parameters_round_trip_through_dump(parameters):
    parameters = GrowParameters(**parameters)
    assert GrowParameters.model_validate(parameters.model_dump(mode="json", exclude_none=True)) == parameters


@pytest.mark.parametrize(
    ("parameters", "warning"),
    [
        ({"scheme": "frozen"}, "biased"),
        ({"kinetics": {"actin": 0.1}}, "critical concentration"),
        ({"kinetics": {"arp23": 0}}, "no branching"),
        ({"load": 0}, "does not describe unloaded growth"),
        ({"load": {"start": 2, "step": -1}, "duration": 150}, "under a load of 0 f0"),
        ({"duration": 10, "sample_interval": 3}, "not a multiple"),
        ({"replay": "first", "unit_force": 1}, "1.5 in the stage to replay"),
    ],
)
def test_unphysical_parameters_warn(parameters, warning):
    assert KIND.validate_inputs(GrowParameters(), None) == []
    (text,) = KIND.validate_inputs(GrowParameters(**parameters), GrowParameters())
    assert warning in text


def test_replay_equals_its_protocol_read_from_table(tmp_path):
    results = solver.run(
        {"first": build_stage(load={"every": 7}, duration=30), "again": build_stage(replay="first")}
    )
    first = results.run("first")
    np.savetxt(tmp_path / "load.txt", np.column_stack([first.protocol_time, first.protocol_load]))
    np.testing.assert_array_equal(results["again"].y1, grow(load=tmp_path / "load.txt", duration=30)["y1"])
    np.testing.assert_array_equal(results["again"].applied_load, results["first"].applied_load)


@pytest.mark.filterwarnings("error", "ignore::solver.StudyWarning")
@pytest.mark.parametrize(
    ("parameters", "extra_figures"),
    [
        ({"load": {"every": 10}, "duration": 40, "replicas": 3, "snapshots": 3}, {"against-load", "growing"}),
        ({"duration": 10, "sweep": {"load": [8, 2, 4], "scheme": ["exact", "frozen"]}}, {"against-load"}),
        ({"load": {"every": 10}, "duration": 40, "sample_interval": 4}, set()),
        ({"sweep": {"duration": [0.5, 3]}}, set()),
        ({"duration": 0.5, "snapshots": 1}, set()),
        (
            {"duration": 20, "initial_filaments": 1, "load": 500, "kinetics": {"actin": 1e-6, "arp23": 0}},
            set(),
        ),
    ],
)
def test_report_plots_any_stage(parameters, extra_figures):
    with matplotlib.rc_context(STYLE):
        figures_drawn = list(generate_figures(solver.run({"net": build_stage(**parameters)}), ["net"]))
        for figure in figures_drawn:
            figure.figure.draw_without_rendering()
            if figure.animation:
                figure.animation.to_jshtml()
    assert {figure.name for figure in figures_drawn} - {"entropy-production"} == {
        "time-course",
        "network",
        "structure",
        *extra_figures,
    }
