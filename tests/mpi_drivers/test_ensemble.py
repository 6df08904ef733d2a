"""The ensemble driver: identical results for any rank count, and recovery from kills and full disks."""

import random
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

import solver
from solver.storage.output import Output
from solver.studies.results.status import describe_status
from tests.support import (
    find_differences,
    kill_process_tree,
    run_driver,
    run_reference_job,
    start_driver,
    wait_until,
)

STUDY = """
[long]
kind = "learn"
cycles = 250

[short]
kind = "grow"
replicas = 150
duration = 100
sweep.load = [2, 12]

[few]
kind = "grow"
replicas = 3
duration = 60
load = 10

[beams]
kind = "mechanics"
from = "few"
modes = 4
"""


@pytest.fixture(scope="module")
def reference_job(tmp_path_factory):
    return run_reference_job(tmp_path_factory.mktemp("reference"), STUDY)


def kill_job(process, signal_number, output):
    kill_process_tree(process, signal_number)
    process.communicate()
    while output.is_locked():
        time.sleep(0.01)


def kill_during_phase(phase, study, directory, ranks, signal_number, delay):
    """Start the job and kill it `delay` seconds into `phase`. Return whether it was still unfinished."""
    output = Output(directory / "study.h5")
    old_files = set(output.journal_directory.glob("*"))
    pattern = {"runs": "*.journal", "long run": "*.checkpoint", "merge": "*.draft"}[phase]

    def has_started_phase():
        if process.poll() == 0:  # the job finished between two polls
            return True
        with suppress(FileNotFoundError):
            new_files = set(output.journal_directory.glob(pattern)) - old_files
            return any(phase != "merge" or path.read_bytes().startswith(b"\x89HDF") for path in new_files)

    process = start_driver(directory, study, "--checkpoint-every", 0.05, ranks=ranks)
    wait_until(has_started_phase, process)
    time.sleep(delay)
    kill_job(process, signal_number, output)
    return output.journal_directory.exists()


@pytest.mark.parametrize(
    ("ranks", "environment"), [(0, {}), (3, {}), (3, {"MPIR_CVAR_NOLOCAL": "1"})], ids=str
)
def test_result_is_independent_of_rank_and_node_count(reference_job, tmp_path, ranks, environment):
    status, output = run_driver(tmp_path, reference_job.study, ranks=ranks, environment=environment)
    assert status == 0, output
    assert output.count("Results: study.h5") == 1
    assert not find_differences(tmp_path / "study.h5", reference_job.result)
    assert [path.name for path in tmp_path.iterdir()] == ["study.h5"]


@pytest.mark.slow
def test_job_with_48_ranks_exits_with_0(tmp_path):
    (tmp_path / "tiny.toml").write_text('[g]\nkind = "grow"\nduration = 5')
    status, output = run_driver(tmp_path, "tiny.toml", ranks=48)
    assert status == 0, output


def test_killed_job_resumes_to_an_identical_result(reference_job, tmp_path):
    assert kill_during_phase("long run", reference_job.study, tmp_path, 2, signal.SIGKILL, 0)
    assert "stopped" in describe_status(tmp_path / "study.h5")
    assert kill_during_phase("merge", reference_job.study, tmp_path, 1, signal.SIGTERM, 0)
    assert run_driver(tmp_path, reference_job.study, ranks=3)[0] == 0
    assert not find_differences(tmp_path / "study.h5", reference_job.result)


@pytest.mark.slow
def test_fifty_random_kills_resume_to_an_identical_result(reference_job, tmp_path):
    rng, kill_count = random.Random(0), 0
    while kill_count < 50:
        for phase, max_delay in [
            ("long run", 0.2),
            ("runs", 1.5),
            ("runs", 2),
            ("merge", 0.1),
            ("merge", 0.3),
        ]:
            signal_number = rng.choice([signal.SIGKILL, signal.SIGTERM])
            kill_count += kill_during_phase(
                phase,
                reference_job.study,
                tmp_path,
                rng.randint(1, 4),
                signal_number,
                rng.uniform(0, max_delay),
            )
        assert run_driver(tmp_path, reference_job.study, ranks=rng.randint(1, 4))[0] == 0
        assert not find_differences(tmp_path / "study.h5", reference_job.result)
        (tmp_path / "study.h5").unlink()


def test_second_job_on_the_same_output_is_rejected(reference_job, tmp_path):
    first = start_driver(tmp_path, reference_job.study)
    wait_until(lambda: any(tmp_path.glob("*.parts/*.journal")), first)
    first.send_signal(signal.SIGSTOP)
    status, output = run_driver(tmp_path, reference_job.study, ranks=2)
    assert "running" in describe_status(tmp_path / "study.h5")
    first.send_signal(signal.SIGCONT)
    first.communicate()
    assert (status, first.returncode) == (2, 0)
    assert output.count("another job is writing it") == 1
    assert not find_differences(tmp_path / "study.h5", reference_job.result)


def test_full_disk_in_journal_or_merge_is_resumable(reference_job, tmp_path):
    size = reference_job.result.stat().st_size
    for limit, failing_file in ((size // 2, ".journal"), (size * 4 // 5, "study.h5:")):
        process = subprocess.run(
            [
                sys.executable,
                "-c",
                "import sys, solver.cli; sys.exit(solver.cli.main())",
                "run",
                reference_job.study,
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            preexec_fn=lambda limit=limit: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        )
        assert process.returncode == 74, process.stderr
        assert failing_file in process.stderr
        assert "Traceback" not in process.stderr
    assert run_driver(tmp_path, reference_job.study, ranks=2)[0] == 0
    assert not find_differences(tmp_path / "study.h5", reference_job.result)


CRASHING_SCRIPT = """
import os, sys, solver.cli
from solver.studies.kinds.grow import GrowKind

original = GrowKind.create_simulation
GrowKind.create_simulation = lambda *args: os.abort() if args[2].streams.replica == 1 else original(*args)
sys.exit(solver.cli.main(["run", "crash.toml", "--no-report"]))
"""


def test_run_fails_after_crashing_its_process_twice(tmp_path):
    (tmp_path / "crash.toml").write_text('[g]\nkind = "grow"\nreplicas = 3\nduration = 2')
    statuses = [
        subprocess.run([sys.executable, "-c", CRASHING_SCRIPT], cwd=tmp_path).returncode for _ in range(4)
    ]
    assert statuses == [-signal.SIGABRT, -signal.SIGABRT, 1, 1]
    stage = solver.load(tmp_path / "crash.h5")["g"]
    assert stage.status.values.tolist() == [0, 1, 0]
    assert "crashed its process" in stage.reason.values[1]


def test_every_rank_stops_at_the_wall_time(reference_job, tmp_path):
    assert run_driver(tmp_path, reference_job.study, "--walltime", "0:00:00", ranks=2)[0] == 75
