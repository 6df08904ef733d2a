"""Helpers for the tests of jobs: comparison of result files, and control of driver processes."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import pytest

import solver

DRIVER = ("-m", "mpi_drivers.ensemble")
RUN_COMMAND = ("-c", "import sys, solver.cli; sys.argv.insert(1, 'run'); sys.exit(solver.cli.main())")
OPEN_MPI_ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


class ReferenceJob(NamedTuple):
    """A study file, and its result from an uninterrupted job in one process."""

    study: Path
    result: Path


def read_variables(path):
    """Return the dtype, shape and bytes of every variable of a result file, except the timings."""
    variables = {}
    with h5py.File(path, locking=False) as file:
        for stage, group in file.items():
            for name, dataset in group.items():
                if not name.endswith("_seconds"):
                    values = np.asarray(dataset[()])
                    raw = values.tolist() if values.dtype.hasobject else values.tobytes()
                    variables[f"{stage}/{name}"] = (values.dtype, values.shape, raw)
    return variables


def find_differences(path, other):
    """Return the names of the variables that are not bitwise identical in two result files."""
    first, second = read_variables(path), read_variables(other)
    return sorted(name for name in first.keys() | second.keys() if first.get(name) != second.get(name))


def run_reference_job(directory, study):
    """Run the TOML text `study` in this process, and return the paths of the study and its result."""
    (directory / "study.toml").write_text(study)
    solver.run(directory / "study.toml", directory / "study.h5")
    return ReferenceJob(directory / "study.toml", directory / "study.h5")


def start_driver(directory, *arguments, ranks=0, environment=(), mpirun="mpirun", program=DRIVER, **options):
    """Start the ensemble driver in a new process group. If `ranks` is 0, start it without mpirun."""
    if ranks and not shutil.which(mpirun):
        pytest.skip("needs mpirun")
    launcher = [mpirun, "-n", str(ranks)] if ranks else []
    return subprocess.Popen(
        [*launcher, sys.executable, *program, "--no-report", *map(str, arguments)],
        cwd=directory,
        env={**os.environ, **OPEN_MPI_ENVIRONMENT, **dict(environment)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        **options,
    )


def run_driver(directory, *arguments, **options):
    """Run the driver to completion, and return its exit status and console output."""
    process = start_driver(directory, *arguments, **options)
    return finish_driver(process)


def finish_driver(process, timeout=400):
    """Wait for `process`, and return its exit status and console output. Fail after `timeout` seconds."""
    try:
        output, _ = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        kill_process_tree(process)
        pytest.fail(f"the job was still running after {timeout} s: {process.communicate()[0]}")
    return process.returncode, output


def kill_process_tree(process, signal_number=signal.SIGKILL):
    """Signal every process of a job at once, as a scheduler does. MPICH ranks have separate groups."""
    for pid in sorted({process.pid, *list_descendants(process)}, reverse=True):
        with suppress(ProcessLookupError):
            os.kill(pid, signal_number)


def wait_until(condition, process, timeout=400):
    """Poll `condition` until it is true. Fail if `process` exits first, or after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not condition():
        if process.poll() is not None and not condition():  # it may have become true at the exit
            pytest.fail(
                f"the process exited first, with status {process.returncode}: {process.stdout.read()}"
            )
        if time.monotonic() > deadline:
            kill_process_tree(process)
            pytest.fail(f"the condition was still false after {timeout} s")
        time.sleep(0.001)


def list_descendants(process):
    """Return the PIDs of all descendants of `process`."""
    listing = subprocess.run(["ps", "-eo", "pid=,ppid="], capture_output=True, text=True, check=True).stdout
    parents = dict(map(int, line.split()) for line in listing.splitlines())
    pids = {process.pid}
    while children := {pid for pid, parent in parents.items() if parent in pids} - pids:
        pids |= children
    return pids - {process.pid}
