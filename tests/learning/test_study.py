"""Learning through studies: chaining, export, presets and figures."""

import io

import matplotlib
import numpy as np
import pytest

import solver
from solver.cli import main
from solver.core.random_streams import Streams
from solver.learning.parameters import LearnParameters
from solver.learning.training import NetworkTraining
from solver.learning.training_state import TrainingState
from solver.report.learn import generate_figures
from solver.report.style import STYLE
from solver.studies.execution import worker

SMALL = {"kind": "learn", "network": {"size": 40}, "cycles": 6}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    path = tmp_path_factory.mktemp("learn") / "trained.h5"
    turnover = {"sever_time": 1000, "reconnect_time": 100}
    first = SMALL | {"cycles": 40, "replicas": 2, "snapshots": 3, "turnover": turnover}
    solver.run(
        {"first": first, "second": {"kind": "learn", "from": "first", "cycles": 0, "turnover": False}}, path
    )
    return solver.load(path)


def test_a_later_stage_starts_where_its_source_ended(trained):
    first, second = trained["first"], trained["second"]
    assert (abs(first.final_error - first.initial_error) > 0.1).all()
    np.testing.assert_allclose(second.initial_error, first.final_error, rtol=1e-4)
    assert (first.intact == 0).any()
    np.testing.assert_array_equal(second.initial_rest_length, first.rest_length[first.intact > 0])


def test_exported_tables_hold_the_trained_network(trained, tmp_path):
    assert (
        main(["export", str(trained.path), "--stage", "first", "--format", "network", "-o", str(tmp_path)])
        == 0
    )
    run = trained.run("first", 0)
    network = {table: str(next(tmp_path.glob(f"*-0-{table}.csv"))) for table in ("nodes", "edges")}
    task = {
        f"{role}s": run.edge_nodes.values[run[f"{role}_edge"].values].tolist()
        for role in ("source", "target")
    }
    again = solver.run({"again": {"kind": "learn", "cycles": 0, "network": network, "task": task}})["again"]
    assert float(again.initial_error[0]) == pytest.approx(float(run.final_error), rel=1e-4)


def test_snapshots_span_the_training(trained):
    run = trained.run("first", 1)
    assert run.snapshot_cycle.values.tolist() == [0, 20, 40]
    np.testing.assert_array_equal(run.snapshot_rest_length[:, 0], run.initial_rest_length)
    np.testing.assert_array_equal(run.snapshot_rest_length[:, -1], run.rest_length)


def test_pairs_may_count_from_one(tmp_path):
    (tmp_path / "nodes.csv").write_text("x,y\n0,0\n2,0\n1,2\n3,2\n4,0\n")
    network = {"nodes": str(tmp_path / "nodes.csv"), "first_index": 1}
    stage = {
        "kind": "learn",
        "cycles": 1,
        "network": network,
        "task": {"sources": [[1, 3]], "targets": [[4, 5]]},
    }
    run = solver.run({"own": stage}).run("own")
    assert run.edge_nodes.values[run.target_edge.values].tolist() == [[3, 4]]
    with pytest.raises(solver.StudyError, match=r"task\.sources: no edge joins nodes 1 and 5"):
        solver.run({"own": stage | {"task": {"sources": [[1, 5]]}}})


def test_every_figure_draws_beside_failed_runs():
    pulses = {"task": {"type": "pulses"}, "sweep": {"task.pulse_ratio": [0.5, 2]}}
    study = {
        "plain": SMALL | {"trace": {}, "snapshots": 2, "turnover": {}},
        "failing": SMALL | {"sweep": {"task.target_strain": [-50, -0.1], "drive.warmup_cycles": [0, 1]}},
        "untrained": SMALL | {"sweep": {"drive.warmup_cycles": [0]}, "cycles": 0},
        "solid": SMALL | {"network": {"size": 30, "dimension": 3}, "model": {"rule": "stiffness"}},
        "classes": SMALL | {"task": {"type": "classification", "source_count": 4, "tests": 1}},
        "adapting": SMALL | {"task": {"type": "adaptation"}},
        "pulses": SMALL | pulses,
        "map": SMALL | pulses | {"cycles": 1, "sweep": pulses["sweep"] | {"model.contractility": [1, 2]}},
    }
    results, names = solver.run(study), set()
    assert results["failing"].status.values.tolist() == [1, 1, 0, 0]
    with matplotlib.rc_context(STYLE):
        for entry in generate_figures(results, list(study)):
            entry.figure.savefig(io.BytesIO(), format="raw", dpi=20)
            names.add(entry.name)
            if entry.animation:
                assert "<img" in entry.animation.to_jshtml()
    assert len(names) == 12


@pytest.mark.parametrize(
    "overrides",
    [
        {"model": {"stiffness": 1000}, "integrator": {"method": "explicit"}},
        {"turnover": {"sever_time": 0.01, "reconnect_time": 0.01}, "network": {"size": 500}},
    ],
)
def test_a_long_cycle_is_checkpointed_in_segments(overrides):
    training = NetworkTraining(LearnParameters(**overrides, drive={"warmup_cycles": 0}), Streams())
    state = training.create_state()
    for _ in range(2):
        training.advance_chunk(state)
    restored = TrainingState(LearnParameters(**overrides), Streams(), state)
    network = restored.build_network_state()
    assert len(restored.protocol.begin_chunk(network, 1)) == 1
    assert restored.protocol.segment_count > 1


def test_a_chunk_is_abandoned_at_the_wall_time(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "_GRACE_PERIOD_SECONDS", 0)
    arguments = ["run", "large-network", "-o", str(tmp_path / "out.h5"), "--walltime", "0s"]
    assert main(arguments) == 75
    assert not list(tmp_path.glob("*/*.checkpoint"))
