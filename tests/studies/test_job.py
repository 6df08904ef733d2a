"""Jobs in one process: reuse of stored runs, failures, code versions and the wall time."""

import json
import signal
import time
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr

import solver
from solver import RunError, StudyError, StudyWarning
from solver.cli import main
from solver.commands.reproduce import get_exit_status
from solver.core.simulation import Variable
from solver.errors import CollapseError
from solver.storage.journal import JournalIndex
from solver.storage.record import Failure
from solver.studies.kinds.grow import GrowKind
from solver.studies.planning import code_version
from solver.studies.planning.code_version import compute_package_digest
from solver.studies.schema.study_file import format_toml
from tests.studies.scripted import ScriptedSimulation
from tests.support import find_differences, read_variables


def build_grow_stage(**parameters):
    return {"kind": "grow", "duration": 40, "replicas": 2} | parameters


@pytest.fixture(autouse=True)
def _empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def started(monkeypatch):
    """The load and replica of each growth run that starts. Those in `started.failing` fail."""

    class StartedRuns(list):
        failing = ()

    runs, original = StartedRuns(), GrowKind.create_simulation

    def create_simulation(self, parameters, inputs):
        runs.append((parameters.load, inputs.streams.replica))
        if runs[-1] in runs.failing:
            raise RunError("mock failure")
        return original(self, parameters, inputs)

    monkeypatch.setattr(GrowKind, "create_simulation", create_simulation)
    return runs


@pytest.fixture
def set_code_version(monkeypatch):
    def set_digest(digest):
        monkeypatch.setattr(code_version, "compute_package_digest", lambda _: digest)
        code_version.get_code_version.cache_clear()

    yield set_digest
    code_version.get_code_version.cache_clear()


def test_run_without_output_leaves_no_file(tmp_path):
    results = solver.run({"g": build_grow_stage(sweep={"load": [2, 8]})})
    assert results["g"].barrier_height.dims == ("run", "time")
    assert results["g"]["load"].values.tolist() == [2, 2, 8, 8]
    assert results.parameters("g", 2).load == 8
    assert len(results.network("g", -1).segments) == results["g"].filament_count[3]
    assert not list(tmp_path.iterdir())


def test_result_opens_in_xarray_with_units_and_long_names(tmp_path):
    solver.run({"g": {"kind": "grow", "sweep": {"duration": [3, 5]}}}, "out.h5")
    assert [path.name for path in tmp_path.iterdir()] == ["out.h5"]
    with xr.open_dataset("out.h5", group="g", engine="h5netcdf") as stage:
        assert np.isnan(stage.barrier_height).sum("time").values.tolist() == [2, 0]
        assert all({"units", "long_name"} <= variable.attrs.keys() for variable in stage.variables.values())
    assert solver.load("out.h5").run("g", 0).time.values.tolist() == [0, 1, 2, 3]


def test_lazy_and_eager_reading_are_identical(monkeypatch):
    study = {
        "g": build_grow_stage(sweep={"scheme": ["exact", "frozen"]}),
        "m": {"kind": "mechanics", "from": "g", "modes": 2},
    }
    with pytest.warns(StudyWarning, match="frozen"):
        eager = solver.run(study, "out.h5")
    monkeypatch.setattr("solver.studies.results.datasets._MAX_EAGER_READ_BYTES", 0)
    for name, stage in solver.load("out.h5").items():
        del stage.attrs["results"]
        xr.testing.assert_identical(stage, eager[name])


def test_extended_study_reuses_runs_and_equals_a_fresh_job(started):
    small = {
        "g": {"kind": "grow", "replicas": 2, "snapshots": 2, "sweep": {"load": [2], "duration": [9, 20]}}
    }
    large = {
        "g": small["g"] | {"replicas": 3, "sweep": {"load": [8, 2], "duration": [9, 20, 30]}},
        "h": build_grow_stage(),
    }
    solver.run(small, "grown.h5")
    started.clear()
    solver.run(large, "grown.h5")
    assert len(started) == 18 + 2 - 4
    solver.run(large, "fresh.h5")
    assert not find_differences("grown.h5", "fresh.h5")

    started.clear()
    solver.run(small, "grown.h5", overwrite=True)
    assert not started
    solver.run(small, "small.h5")
    assert not find_differences("grown.h5", "small.h5")


@pytest.mark.parametrize(
    "changed",
    [
        {"g": build_grow_stage(replicas=1)},
        {"g": build_grow_stage(load=5)},
        {"seed": 1, "g": build_grow_stage()},
    ],
)
def test_dropping_finished_runs_requires_overwrite(changed):
    solver.run({"g": build_grow_stage()}, "out.h5")
    before = read_variables("out.h5")
    with pytest.raises(StudyError, match="would drop"):
        solver.run(changed, "out.h5")
    assert read_variables("out.h5") == before


def test_foreign_hdf5_file_is_not_replaced():
    with h5py.File("foreign.h5", "w") as file:
        file["data"] = [1]
    with pytest.raises(StudyError, match="not a cytomech result"):
        solver.run({"g": build_grow_stage()}, "foreign.h5")


def test_code_versions_are_never_mixed(set_code_version):
    old = solver.run({"g": build_grow_stage()}, "out.h5").code_version
    set_code_version("9")
    assert solver.run({"g": build_grow_stage()}, "out.h5").code_version == old
    with pytest.raises(StudyError, match=f"made by cytomech {old[:5]}"):
        solver.run({"g": build_grow_stage(replicas=3)}, "out.h5")
    assert solver.run({"g": build_grow_stage(replicas=3)}, "out.h5", overwrite=True).code_version.endswith(
        "+9"
    )


def test_failed_run_stores_its_reason_skips_dependants_and_is_retried(started, tmp_path, capsys):
    study = {"g": build_grow_stage(sweep={"load": [6, 8]}), "m": {"kind": "mechanics", "from": "g"}}
    (tmp_path / "s.toml").write_text(format_toml(study))
    started.failing = [(8, 0)]
    assert main(["run", "s.toml"]) == 1
    printed = capsys.readouterr().out
    assert "g:2 (load = 8, replica = 0) failed: mock failure" in printed
    assert "cytomech run s.toml --only g:2" in printed
    assert "mock failure" in (tmp_path / "s.html").read_text()
    results = solver.load("s.h5")
    assert results["g"].status.values.tolist() == [0, 0, 1, 0]
    assert results["m"].status.values.tolist() == [0, 0, 2, 0]
    assert results["g"].failure.values.tolist() == [0, 0, Failure.SIMULATION, 0]
    assert results["m"].failure.values.tolist() == [0, 0, Failure.UPSTREAM, 0]
    assert results["m"]["load"].values.tolist() == [6, 6, 8, 8]
    assert np.isnan(results["m"].modulus.values).tolist() == [False, False, True, False]

    started.failing = []
    started.clear()
    assert main(["run", "s.toml", "--no-report"]) == 0
    assert started == [(8, 0)]
    solver.run(study, "fresh.h5")
    assert not find_differences("s.h5", "fresh.h5")

    assert main(["run", "s.toml", "--only", "m:3", "--no-report"]) == 0
    assert solver.load("s-m-3.h5")["m"].modulus.item() == results["m"].modulus[3]


def test_upstream_stage_from_a_file_gives_identical_results():
    chained = solver.run({"g": build_grow_stage(load=8), "m": {"kind": "mechanics", "from": "g"}})["m"]
    solver.run({"g": build_grow_stage(load=8)}, "upstream.h5")
    from_file = solver.run({"m": {"kind": "mechanics", "from": "upstream.h5:g"}})["m"]
    xr.testing.assert_identical(from_file.drop_vars("cpu_seconds"), chained.drop_vars("cpu_seconds"))
    assert (
        solver.run({"m": {"kind": "mechanics", "from": "upstream.h5:g:1"}})["m"].modulus == chained.modulus[1]
    )
    with pytest.raises(StudyError, match="is an input of this study"):
        solver.run({"m": {"kind": "mechanics", "from": "upstream.h5:g"}}, "upstream.h5", overwrite=True)


def test_input_file_modified_during_the_job_fails_the_run(monkeypatch, tmp_path):
    (tmp_path / "load.csv").write_text("0,4\n")
    original = GrowKind.create_simulation

    def create_simulation(*arguments):
        simulation = original(*arguments)
        (tmp_path / "load.csv").write_text("0,18\n")
        return simulation

    monkeypatch.setattr(GrowKind, "create_simulation", create_simulation)
    with pytest.warns(StudyWarning, match="g:1 .* failed"):
        stage = solver.run({"g": build_grow_stage(load="load.csv")})["g"]
    assert stage.status.values.tolist() == [0, 1]
    assert "changed while the job ran" in stage.reason.values[1]


def test_zero_wall_time_advances_one_chunk_per_job_with_identical_results(tmp_path, capsys):
    study = {
        "t": {"kind": "learn", "cycles": 150, "network": {"size": 30}},
        "g": build_grow_stage(duration=6000),
    }
    (tmp_path / "s.toml").write_text(format_toml(study))
    stop_count = 0
    while (status := main(["run", "s.toml", "--walltime", "0", "--no-report"])) == 75:
        stop_count += 1
        assert main(["status", "s.h5"]) == 0
    assert status == 0
    assert stop_count > 3  # more than there are runs
    assert "In flight: t:0" in capsys.readouterr().out
    solver.run(study, "uninterrupted.h5")
    assert not find_differences("s.h5", "uninterrupted.h5")


def test_upstream_file_rewritten_by_another_version_changes_identities(set_code_version):
    upstream, downstream = {"g": build_grow_stage(load=8)}, {"m": {"kind": "mechanics", "from": "up.h5:g"}}
    set_code_version("1")
    solver.run(upstream, "up.h5")
    solver.run(downstream, "old.h5")
    set_code_version("2")
    before = solver.run(downstream, "down.h5")["m"]
    assert solver.run(downstream, "old.h5").code_version.endswith("+1")

    solver.run(upstream, "up.h5", overwrite=True)
    for output in ("down.h5", "old.h5"):
        with pytest.raises(StudyError, match="--overwrite"):
            solver.run(downstream, output)
    assert not set(before.identity.values) & set(
        solver.run(downstream, "down.h5", overwrite=True)["m"].identity.values
    )


def test_versions_are_not_mixed_if_the_manifest_is_missing(set_code_version, started):
    Path("s.toml").write_text(format_toml({"g": build_grow_stage()}))
    assert main(["run", "s.toml", "--walltime", "0"]) == 75
    Path("s.h5.parts/manifest.json").unlink()
    set_code_version("9")
    with pytest.raises(StudyError, match="never mixed"):
        solver.run("s.toml", "s.h5")
    started.clear()
    solver.run("s.toml", "s.h5", overwrite=True)
    assert len(started) == 2


def test_code_version_covers_new_packages_but_not_the_report(tmp_path):
    digests = [compute_package_digest(tmp_path)]
    for name in ("report/page.py", "._laws.py", "new/physics/laws.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("rate = 1")
        digests.append(compute_package_digest(tmp_path))
    assert digests[0] == digests[1] == digests[2] != digests[3]


def test_result_with_a_repeated_sweep_value_opens():
    solver.run({"g": build_grow_stage(sweep={"load": [4, 5]})}, "old.h5")
    with h5py.File("old.h5", "r+") as file:
        study = json.loads(file.attrs["study"])
        study["g"]["sweep"]["load"] = [4, 4.0]
        file.attrs["study"] = json.dumps(study)
    assert solver.load("old.h5").parameters("g", 3).load == 4


@pytest.mark.parametrize(
    ("error", "failure"),
    [
        (CollapseError("zero length"), Failure.COLLAPSE),
        (RunError("collapsed"), Failure.SIMULATION),
        (KeyError(), Failure.UNEXPECTED),
    ],
)
def test_failure_code_is_stored_and_determines_the_status_of_reproduce(monkeypatch, error, failure):
    def run_step():
        raise error

    monkeypatch.setattr(GrowKind, "create_simulation", lambda *_: ScriptedSimulation(run_step))
    with pytest.warns(StudyWarning):
        results = solver.run({"g": build_grow_stage(), "m": {"kind": "mechanics", "from": "g"}}, "out.h5")
    assert (results["g"].failure == failure).all()
    assert get_exit_status(results.path) == (failure != Failure.COLLAPSE)


def test_undeclared_result_fails_its_run(monkeypatch):
    monkeypatch.setattr(GrowKind, "create_simulation", lambda *_: ScriptedSimulation(undeclared=np.array(1)))
    with pytest.warns(StudyWarning, match="the result undeclared"):
        assert solver.run({"g": build_grow_stage()})["g"].status.all()


def test_run_issues_the_warnings_of_validation_and_of_runs(monkeypatch):
    monkeypatch.setitem(GrowKind.variables, "warning", Variable((), "", "warning of the run"))
    monkeypatch.setattr(GrowKind, "validate_inputs", lambda *_: ["Parameter warning."])
    monkeypatch.setattr(
        GrowKind, "create_simulation", lambda *_: ScriptedSimulation(warning=np.array("Run warning."))
    )
    with pytest.warns(StudyWarning) as caught:
        solver.run({"g": build_grow_stage()})
    assert [str(warning.message) for warning in caught] == [
        "[g] Parameter warning.",
        "[g] Run warning. (2 of 2 runs)",
    ]
    assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize("library_error", [None, SystemError])
def test_ctrl_c_suppressed_by_a_library_stops_the_job_and_fails_no_run(monkeypatch, library_error):
    def run_step():
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        if library_error:
            raise library_error

    monkeypatch.setattr(GrowKind, "create_simulation", lambda *_: ScriptedSimulation(run_step))
    with pytest.raises(KeyboardInterrupt):
        solver.run({"g": build_grow_stage()}, "out.h5")
    assert not JournalIndex(Path("out.h5.parts")).entries


def test_result_collection_merge_and_report_stop_at_the_wall_time_and_show_progress(monkeypatch, capsys):
    now = [0.0]

    def advance_clock():
        now[0] += 6
        return now[0]

    monkeypatch.setattr(time, "monotonic", advance_clock)  # every step is slow
    monkeypatch.setattr(GrowKind, "create_simulation", lambda *_: ScriptedSimulation())
    monkeypatch.setattr("solver.report.page.generate_report_figures", lambda _: [])
    Path("s.toml").write_text(format_toml({"g": build_grow_stage(replicas=1)}))
    saved_states = []
    while main(["run", "s.toml", "--walltime", "1"]) == 75:
        if Path("s.h5").exists():
            saved_states.append("result")
        elif any(Path().glob("*/*.checkpoint")):
            saved_states.append("checkpoint")
        else:
            saved_states.append("run")
    assert saved_states == [*["checkpoint"] * 4, "run", "result"]
    assert "Merging: g, 0 of 1 runs written" in capsys.readouterr().err
    assert Path("s.html").exists()
