"""The option `workers`: bitwise identical results, and no orphaned process however the job ends."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import solver
from solver.storage.journal import JournalIndex
from solver.studies.execution.process_pool import resolve_worker_count, run_on_workers
from solver.studies.schema.study_file import format_toml
from tests.support import (
    RUN_COMMAND,
    find_differences,
    list_descendants,
    run_driver,
    run_reference_job,
    start_driver,
    wait_until,
)

STUDY = {
    "alone": {"kind": "grow", "duration": 5},
    "few": {"kind": "grow", "replicas": 2, "duration": 60, "load": 10},
    "many": {"kind": "grow", "replicas": 20, "duration": 50, "sweep": {"load": [2, 12]}},
}


@pytest.fixture(scope="module")
def reference_job(tmp_path_factory):
    return run_reference_job(tmp_path_factory.mktemp("reference"), format_toml(STUDY))


def wait_for_exit(pids):
    """Return whether all `pids` have exited, or are zombies, within a few seconds."""
    for _ in range(100):
        listing = subprocess.run(["ps", "-o", "stat=", "-p", ",".join(map(str, pids))], capture_output=True)
        if all(state.startswith(b"Z") for state in listing.stdout.split()):
            return True
        time.sleep(0.03)
    return False


def test_script_without_main_guard_runs_once_with_identical_results(reference_job, tmp_path):
    (tmp_path / "script.py").write_text(
        f"import solver\nprint('top')\nsolver.run({STUDY}, 's.h5', workers=3)"
    )
    process = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, "top\n", "")
    assert not find_differences(tmp_path / "s.h5", reference_job.result)


@pytest.mark.slow
def test_tour_is_identical_on_workers_after_a_run_in_this_process(tmp_path):
    solver.run("tour", tmp_path / "one.h5")
    solver.run("tour", tmp_path / "two.h5", workers=2)
    assert not find_differences(tmp_path / "one.h5", tmp_path / "two.h5")


def test_workers_start_on_demand_and_replay_previous_steps():
    counts, worker_counts = [0, 1, 2, 1, 500, 2], []

    def compute_square(number):  # cannot be imported, like a function in a notebook
        return number**2

    def run_program(communicator):
        for count in counts:
            offset = communicator.run_on_root(lambda count=count: count + os.getpid() * communicator.is_root)
            local_values = [compute_square(index) + offset for index in communicator.iterate_indices(count)]
            gathered = communicator.gather(local_values, lambda: None)
            assert sorted(n for part in gathered for n in part) == [
                compute_square(n) + offset for n in range(count)
            ]
            worker_counts.append(len(gathered) - 1)

    run_on_workers(run_program, 3)
    assert worker_counts == [0, 0, 2, 2, 3, 3]


@pytest.mark.parametrize(
    ("terminate", "message"),
    [(lambda: os.kill(os.getpid(), signal.SIGKILL), "lack of memory"), (lambda: 1 / 0, "exit status 1")],
)
def test_worker_death_terminates_the_job_and_the_other_workers(terminate, message):
    pids = []

    def run_program(communicator):
        list(communicator.iterate_indices(2))
        pids.extend(communicator.gather(os.getpid(), lambda: None)[1:])
        for index in communicator.iterate_indices(2):
            terminate() if index else time.sleep(300)
        communicator.gather(None, lambda: None)

    with pytest.raises(solver.RunError, match=message):
        run_on_workers(run_program, 2)
    assert len(pids) == 2
    assert wait_for_exit(pids)


MOCK_PETSC_SCRIPT = """
import sys, types, solver.cli
from solver.studies.execution.process_pool import run_on_workers

def run_program(communicator):
    sys.modules["petsc4py.PETSc"] = types.SimpleNamespace(_finalize=lambda: print("finalized", flush=True))
    communicator.gather(list(communicator.iterate_indices(2)), lambda: None)

run_on_workers(run_program, 2)
solver.cli.flush_and_exit(0)
"""


def test_every_process_finalises_petsc(tmp_path):
    status, output = run_driver(tmp_path, program=("-c", MOCK_PETSC_SCRIPT))
    assert (status, output.count("finalized")) == (0, 3), output


def test_workers_reject_code_that_changed_since_the_import(monkeypatch, capfd):
    monkeypatch.setattr("solver.studies.execution.process_pool.get_code_version", lambda: "previous version")
    with pytest.raises(solver.RunError):
        run_on_workers(
            lambda communicator: communicator.gather(communicator.iterate_indices(2), lambda: None), 2
        )
    assert "Restart Python" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("target", "signal_number", "status", "message"),
    [
        ("root", signal.SIGKILL, -signal.SIGKILL, ""),
        ("group", signal.SIGINT, 130, "Interrupted"),
        pytest.param("root", signal.SIGTERM, -signal.SIGTERM, "", marks=pytest.mark.slow),
        pytest.param("worker", signal.SIGSEGV, 70, "Segmentation fault", marks=pytest.mark.slow),
    ],
)
def test_signal_keeps_finished_runs_and_leaves_no_process(
    reference_job, tmp_path, target, signal_number, status, message
):
    journal_directory = tmp_path / "study.h5.parts"
    process = start_driver(
        tmp_path, reference_job.study, "--workers=2", "--set=many.replicas=5000", program=RUN_COMMAND
    )
    wait_until(lambda: JournalIndex(journal_directory).ended_count > 10, process)
    workers, finished = list_descendants(process), JournalIndex(journal_directory).entries
    os.kill({"root": process.pid, "group": -process.pid, "worker": min(workers)}[target], signal_number)
    output = process.communicate(timeout=30)[0]
    assert (process.returncode, len(workers)) == (status, 2), output
    assert message in output
    assert "Traceback" not in output
    assert wait_for_exit(workers)
    assert finished.items() <= JournalIndex(journal_directory).entries.items()
    solver.run(reference_job.study, tmp_path / "study.h5", overwrite=True)
    assert not find_differences(tmp_path / "study.h5", reference_job.result)


GIL_HOLDING_SCRIPT = """
import ctypes, pathlib
from solver.studies.execution.process_pool import run_on_workers

def run_program(communicator):
    for index in communicator.iterate_indices(2):
        pathlib.Path(f"busy {index}").touch()
        ctypes.PyDLL(None).sleep(300)
    communicator.gather(None, lambda: None)

run_on_workers(run_program, 2)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs PR_SET_PDEATHSIG")
def test_worker_inside_a_long_kernel_dies_with_rank_0(tmp_path):
    process = start_driver(tmp_path, program=("-c", GIL_HOLDING_SCRIPT))
    wait_until(lambda: len(list(tmp_path.glob("busy *"))) == 2, process)
    workers = list_descendants(process)
    assert len(workers) == 2
    process.kill()
    assert wait_for_exit(workers)
    process.communicate()


@pytest.mark.slow
def test_command_stops_at_the_wall_time_and_resumes(reference_job, tmp_path):
    assert (
        run_driver(tmp_path, reference_job.study, "--workers=2", "--set=alone.replicas=3", "--walltime=0")[0]
        == 75
    )
    assert (
        run_driver(tmp_path, reference_job.study, "--workers=all", "--overwrite", program=RUN_COMMAND)[0] == 0
    )
    assert not find_differences(tmp_path / "study.h5", reference_job.result)


def test_workers_are_rejected_under_mpi(reference_job, tmp_path):
    status, output = run_driver(tmp_path, reference_job.study, "--workers=2", ranks=2)
    assert (status, output.count("share the runs already")) == (2, 1)


@pytest.mark.skipif(not Path("/proc").exists(), reason="needs CPU affinity")
def test_all_respects_the_cpu_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert resolve_worker_count("all") == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize("workers", [0, -1, 1.5, True, "two", None])
def test_invalid_worker_count_is_rejected(workers):
    with pytest.raises(solver.StudyError, match=f'or "all", not {workers!r}'):
        solver.run(STUDY, workers=workers)
