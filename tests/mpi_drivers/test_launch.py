"""Start-up and shutdown of a job under each MPI library.

The slow tests use the Open MPI installations in CYTOMECH_OPEN_MPI, a colon-separated list. Create one with
`micromamba create -p DIRECTORY -c conda-forge python=3.12 openmpi=4.1 ucx mpi4py`.
"""

import os
import signal
from pathlib import Path

import pytest

import solver
from solver.storage.journal import JournalIndex
from tests.support import (
    find_differences,
    list_descendants,
    run_driver,
    run_reference_job,
    start_driver,
    wait_until,
)

STUDY = '[g]\nkind = "grow"\nreplicas = 100\nduration = 100\nsweep.load = [2, 12]'

LOOPBACK = {"OMPI_MCA_btl_tcp_if_include": "lo", "UCX_NET_DEVICES": "lo"}
TRANSPORTS = {
    "shared memory": {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "vader,self"},
    "TCP": {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "tcp,self", "OMPI_MCA_osc": "^sm,ucx"},
    "UCX over TCP": {
        "OMPI_MCA_pml": "ucx",
        "OMPI_MCA_osc": "ucx",
        "OMPI_MCA_btl": "self",
        "OMPI_MCA_opal_common_ucx_tls": "any",
        "OMPI_MCA_opal_common_ucx_devices": "any",
        "UCX_TLS": "tcp,self",
    },
}
OPEN_MPI_PREFIXES = [Path(prefix) for prefix in os.environ.get("CYTOMECH_OPEN_MPI", "").split(":") if prefix]
MPI_CONFIGURATIONS = [
    pytest.param((None, {}, 2), id="2 ranks"),
    pytest.param((None, {}, 8), id="8 ranks", marks=pytest.mark.slow),
    pytest.param((None, {"MPIR_CVAR_NOLOCAL": "1"}, 8), id="8 nodes", marks=pytest.mark.slow),
    *(
        pytest.param((prefix, LOOPBACK | variables, 8), id=f"{prefix.name}, {name}", marks=pytest.mark.slow)
        for prefix in OPEN_MPI_PREFIXES
        for name, variables in TRANSPORTS.items()
    ),
]


@pytest.fixture(scope="module")
def reference_job(tmp_path_factory):
    return run_reference_job(tmp_path_factory.mktemp("reference"), STUDY)


@pytest.fixture(params=MPI_CONFIGURATIONS)
def mpi_options(request, tmp_path_factory):
    """The options of `start_driver` for one MPI library, transport and rank count."""
    prefix, environment, ranks = request.param
    if prefix is None:
        return {"ranks": ranks, "environment": environment}
    packages = tmp_path_factory.mktemp("packages")
    (packages / "mpi4py").symlink_to(next(prefix.glob("lib/python3*/site-packages/mpi4py")))
    path = {"PYTHONPATH": os.pathsep.join([str(packages), str(Path(solver.__file__).parents[1])])}
    return {"ranks": ranks, "environment": environment | path, "mpirun": prefix / "bin/mpirun"}


def build_patched_driver(before_command, before_mpi=""):
    """Return a driver that executes `before_mpi` before MPI starts, and `before_command` after that."""
    return (
        "-c",
        f"""
import os, resource, time, solver.cli, mpi_drivers.launch
{before_mpi}
execute = solver.cli.execute_command
def execute_patched(command, arguments, communicator):
    {before_command}
    return execute(command, arguments, communicator)
solver.cli.execute_command = execute_patched
mpi_drivers.launch.launch_command("run", "driver")
""",
    )


@pytest.mark.slow
def test_exit_statuses_and_results_match_a_serial_job(reference_job, tmp_path, mpi_options):
    assert run_driver(tmp_path, "missing.toml", **mpi_options)[0] == 2
    assert run_driver(tmp_path, reference_job.study, "--walltime", "0", **mpi_options)[0] == 75
    status, output = run_driver(tmp_path, reference_job.study, **mpi_options)
    assert status == 0, output
    assert not find_differences(tmp_path / "study.h5", reference_job.result)


@pytest.mark.slow
def test_rank_0_serves_the_counter_if_no_pipe_can_be_created(reference_job, tmp_path, mpi_options):
    program = build_patched_driver(
        "assert communicator.worker_count < communicator._world.size", before_mpi="os.mkfifo = os.stat"
    )
    status, output = run_driver(tmp_path, reference_job.study, program=program, **mpi_options)
    assert status == 0, output
    assert not find_differences(tmp_path / "study.h5", reference_job.result)


@pytest.mark.parametrize("target", ["launcher", pytest.param("ranks", marks=pytest.mark.slow)])
def test_ctrl_c_prints_no_traceback_and_keeps_finished_runs(reference_job, tmp_path, mpi_options, target):
    """srun forwards Ctrl-C to the ranks. Open MPI's mpirun terminates them, and exits with status 1."""
    process = start_driver(tmp_path, reference_job.study, "--set=g.replicas=5000", **mpi_options)
    journal_directory = tmp_path / "study.h5.parts"
    wait_until(lambda: JournalIndex(journal_directory).ended_count > 10, process)
    finished = JournalIndex(journal_directory).entries
    for pid in [process.pid] if target == "launcher" else list_rank_pids(process):
        os.kill(pid, signal.SIGINT)
    output = process.communicate(timeout=60)[0]
    is_handled_by_open_mpi = target == "launcher" and "mpirun" in mpi_options
    assert process.returncode == (1 if is_handled_by_open_mpi else 130), output
    assert is_handled_by_open_mpi or output.count("Interrupted. Repeat the command") == 1
    assert "Traceback" not in output
    assert finished.items() <= JournalIndex(journal_directory).entries.items()


def list_rank_pids(process):
    return [pid for pid in list_descendants(process) if b"python" in Path(f"/proc/{pid}/comm").read_bytes()]


@pytest.mark.parametrize("failing_step", [pytest.param("journal", marks=pytest.mark.slow), "merge"])
def test_full_disk_exits_with_74_and_is_resumable(reference_job, tmp_path, mpi_options, failing_step):
    limit = f"resource.setrlimit(resource.RLIMIT_FSIZE, ({reference_job.result.stat().st_size // 20},) * 2)"
    if failing_step == "merge":
        limit = f"gather = communicator.gather; communicator.gather = lambda *a: (gather(*a), {limit})[0]"
    status, output = run_driver(
        tmp_path, reference_job.study, program=build_patched_driver(limit), **mpi_options
    )
    assert status == 74, output
    assert output.count("Could not write") == 1
    assert (".journal" in output) == (failing_step == "journal")
    assert "Traceback" not in output
    solver.run(reference_job.study, tmp_path / "study.h5")
    assert not find_differences(tmp_path / "study.h5", reference_job.result)


def test_exception_on_one_rank_aborts_all_with_70(tmp_path, mpi_options):
    status, output = run_driver(
        tmp_path, program=build_patched_driver("assert communicator.is_root; time.sleep(300)"), **mpi_options
    )
    assert status == 70, output
    assert "AssertionError" in output
    assert "During handling" not in output


RETURNING_ABORT_SCRIPT = """
import types, solver.cli, mpi_drivers.launch as driver
driver._initialise_mpi = lambda: types.SimpleNamespace(rank=0, size=1, Abort=print)
solver.cli.execute_command = None
driver.launch_command("run", "driver")
"""


def test_rank_exits_even_if_abort_returns(tmp_path):
    status, output = run_driver(tmp_path, program=("-c", RETURNING_ABORT_SCRIPT))
    assert (status, output.count("Traceback")) == (70, 1), output


@pytest.mark.parametrize(
    ("ranks", "environment", "is_rejected"),
    [
        (0, {"OMPI_COMM_WORLD_SIZE": "4"}, True),
        (0, {"SLURM_STEP_NUM_TASKS": "4"}, True),
        (1, {"SLURM_STEP_NUM_TASKS": "4"}, False),
        (0, {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "40000"}, False),
    ],
    ids=["another MPI's mpirun", "srun without MPI", "mpirun -n 1 in a step", "in a shell from srun --pty"],
)
def test_mismatched_launcher_is_rejected(tmp_path, ranks, environment, is_rejected):
    program = build_patched_driver("return 0")
    status, output = run_driver(tmp_path, ranks=ranks, environment=environment, program=program)
    assert (status, "4 ranks were launched" in output) == (2 * is_rejected, is_rejected), output


def test_module_that_shadows_the_package_is_reported(tmp_path):
    (tmp_path / "solver.py").write_text("raise SystemExit(9)")
    status, output = run_driver(tmp_path)
    assert status == 2
    assert "solver.py hides" in output


BUSY_ROOT_SCRIPT = """
import pathlib, time
from mpi4py import MPI
from mpi_drivers.communicator import MpiCommunicator

communicator, flag = MpiCommunicator(MPI.COMM_WORLD), pathlib.Path("all taken")
indices, taken = communicator.iterate_indices(5000), []
if communicator.is_root and communicator.worker_count == MPI.COMM_WORLD.size:
    taken.append(next(indices, None))
    for _ in range(3000):  # outside MPI, as in a long run
        if flag.exists():
            break
        time.sleep(0.01)
    assert flag.exists(), "the other ranks got no indices"
taken += indices
flag.touch()
gathered = communicator.gather(taken, lambda: None)
assert sorted(n for part in gathered for n in part if n is not None) == [*range(5000)]
"""


def test_each_index_is_taken_once_while_rank_0_is_busy(tmp_path, mpi_options):
    status, output = run_driver(tmp_path, program=("-c", BUSY_ROOT_SCRIPT), **mpi_options)
    assert status == 0, output
