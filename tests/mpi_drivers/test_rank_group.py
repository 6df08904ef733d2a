"""`--ranks-per-run`: collective calls on groups of ranks, and every way in which one rank can fail."""

import os
import signal

import pytest

import solver
from solver.storage.journal import JournalIndex
from tests.support import finish_driver, run_driver, start_driver, wait_until

# A driver whose growth runs sum a distributed PETSc vector. FAULTS maps a replica to (rank, fault).
DRIVER_SCRIPT = """
import ctypes, itertools, os, pathlib, time
import mpi_drivers.launch

def sum_over_ranks(argument, group):
    from solver.core.heartbeat import send_heartbeat
    from solver.numerics.petsc import get_petsc_communicator, import_petsc

    value, (faulty_rank, fault) = argument
    fault = fault if group.rank == faulty_rank else None
    if fault == "error":
        raise MemoryError("mock failure")
    group.check_stop()
    if fault == "error before collective":
        raise MemoryError("mock failure")
    if fault == "crash":
        os.abort()
    if faulty_rank == "all":
        pathlib.Path(f"looping {group.rank} {os.getpid()}").touch()
        while True:
            time.sleep(0.01)
            send_heartbeat()
            group.check_stop()
    vector = import_petsc().Vec().createWithArray([value], comm=get_petsc_communicator(group))
    total = vector.sum().real
    vector.destroy()
    if fault == "error at end":
        raise MemoryError("mock failure")
    return total

def create_simulation(self, parameters, inputs):
    import numpy as np
    from solver.core.rank_group import get_rank_group
    from solver.studies.kinds.base import SingleChunkSimulation

    def compute_results():
        group, replica = get_rank_group(), inputs.streams.replica
        arguments = [(replica * 10.0**rank, FAULTS.get(replica, (None, None))) for rank in range(group.size)]
        return {"final_height": np.array(group.call_on_all_ranks(sum_over_ranks, arguments))}

    return SingleChunkSimulation(compute_results)

def execute_patched(*arguments):
    import mpi_drivers.rank_group
    from solver.studies.kinds.grow import GrowKind

    GrowKind.create_simulation = create_simulation
    mpi_drivers.rank_group.FAILURE_TIMEOUT_SECONDS = TIMEOUT
    return execute(*arguments)

execute, mpi_drivers.launch._execute_on_ranks = mpi_drivers.launch._execute_on_ranks, execute_patched
mpi_drivers.launch.launch_command("run", "driver")
"""


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "study.toml").write_text('[g]\nkind = "grow"\nreplicas = 6')
    return tmp_path


def start_job(directory, *arguments, faults=(), ranks=2, ranks_per_run=2, timeout=100, **options):
    script = f"FAULTS, TIMEOUT = {dict(faults)!r}, {timeout}\n{DRIVER_SCRIPT}"
    arguments = ("study.toml", f"--ranks-per-run={ranks_per_run}", *arguments)
    return start_driver(directory, *arguments, ranks=ranks, program=("-c", script), **options)


def run_job(directory, *arguments, **options):
    return finish_driver(start_job(directory, *arguments, **options))


def load_stage(directory):
    return solver.load(directory / "study.h5")["g"]


def assert_resumes_after_two_runs(directory):
    """Replicas 0 and 1 keep their sums from two ranks, and the others are computed on one."""
    assert JournalIndex(directory / "study.h5.parts").done_count == 2
    status, output = run_job(directory, ranks=1, ranks_per_run=1)
    assert status == 0, output
    assert load_stage(directory).final_height.values.tolist() == [0, 11, 2, 3, 4, 5]


def test_error_on_any_rank_fails_only_its_run(directory):
    status, output = run_job(directory, faults={1: (1, "error"), 2: (0, "error"), 4: (1, "error at end")})
    assert status == 1, output
    stage = load_stage(directory)
    assert stage.status.values.tolist() == [0, 1, 1, 0, 1, 0]
    assert stage.final_height.values[[0, 3, 5]].tolist() == [0, 33, 55]
    assert all("MemoryError: mock failure" in reason for reason in stage.reason.values[[1, 2, 4]])
    assert "rank 1" in stage.reason.values[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ranks", "ranks_per_run", "node_per_rank", "expected_factors"),
    [(6, 3, False, {111}), (3, 3, True, {111}), (6, 3, True, {11, 111}), (4, 2, True, {1, 11})],
)
def test_groups_share_the_runs(directory, ranks, ranks_per_run, node_per_rank, expected_factors):
    """On several nodes, rank 0 leaves its group to serve the counter, unless there is only one group."""
    (directory / "study.toml").write_text('[g]\nkind = "grow"\nreplicas = 300\nfirst_replica = 1')
    environment = {"MPIR_CVAR_NOLOCAL": "1"} if node_per_rank else {}
    status, output = run_job(directory, ranks=ranks, ranks_per_run=ranks_per_run, environment=environment)
    assert status == 0, output
    stage = load_stage(directory)
    assert set((stage.final_height / stage.replica).values) == expected_factors


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["crash", "error before collective"])
@pytest.mark.parametrize("rank", [0, 1])
def test_run_fails_after_it_has_aborted_two_jobs(directory, fault, rank):
    options = {"faults": {2: (rank, fault)}, "timeout": 1}
    for _ in range(2):
        status, output = run_job(directory, **options)
        assert status not in (0, 1), output
        assert fault == "crash" or (status == 70 and "mock failure" in output), output
        assert JournalIndex(directory / "study.h5.parts").done_count == 2
    assert run_job(directory, **options)[0] == 1
    assert load_stage(directory).status.values.tolist() == [0, 0, 1, 0, 0, 0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rank", "signal_number"),
    [(0, signal.SIGKILL), (1, signal.SIGKILL), (1, signal.SIGTERM), (0, signal.SIGINT), (1, signal.SIGINT)],
)
def test_signal_to_one_rank_ends_the_job_and_keeps_finished_runs(directory, rank, signal_number):
    process = start_job(directory, faults={2: ("all", "loop")})
    wait_until(lambda: len(list(directory.glob("looping *"))) == 2, process)
    os.kill(int(next(directory.glob(f"looping {rank} *")).name.split()[-1]), signal_number)
    status, output = finish_driver(process, 30)
    assert status == 130 if signal_number == signal.SIGINT else status != 0, output
    assert_resumes_after_two_runs(directory)


@pytest.mark.slow
def test_wall_time_stops_a_collective_call_without_an_abort(directory):
    status, output = run_job(directory, "--walltime=20s", faults={2: ("all", "loop")})
    assert (status, output.count("Stopped at the wall time")) == (75, 1), output
    assert not (directory / "study.h5.lock").exists()
    assert_resumes_after_two_runs(directory)


@pytest.mark.parametrize(("ranks", "ranks_per_run"), [(3, 2), (0, 2), (0, 0)])
def test_ranks_per_run_must_divide_the_rank_count(directory, ranks, ranks_per_run):
    status, output = run_driver(directory, "study.toml", f"--ranks-per-run={ranks_per_run}", ranks=ranks)
    assert (status, output.count(f"divisor of the rank count, {ranks or 1}.")) == (2, 1), output
