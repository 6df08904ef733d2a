"""A pool of worker processes on one machine, as a `Communicator` that needs no MPI.

The calling process is rank 0. It starts the workers when it has runs for them, serves their requests, and
terminates them. Each worker is a new interpreter: a fork hangs after OpenMP has run, and `multiprocessing`
would execute the user's script again.
"""

import ctypes
import math
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection, Pipe, wait
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

import solver
from solver.errors import RunError, StudyError, WalltimeExceededError
from solver.numerics.cgroups import read_cpu_quotas
from solver.studies.execution.communicator import Communicator, exit_process, prepare_process
from solver.studies.planning.code_version import get_code_version

T = TypeVar("T")
Program = Callable[[Communicator], object]

_POLL_INTERVAL_SECONDS = 0.25
_EXIT_TIMEOUT_SECONDS = 1.0
_PR_SET_PDEATHSIG = 1
# With these environment variables, PETSc's MPI in a worker would try to join the parent's MPI job.
_LAUNCHER_VARIABLE_PREFIXES = ("PMI", "OMPI_", "SLURM_STEP")
_WORKER_SCRIPT = f"""
import sys
descriptor, *sys.path = sys.argv[1:]
import solver
del sys.path[0]
from {__name__} import _run_worker
_run_worker(int(descriptor))
"""


def resolve_worker_count(workers: int | str) -> int:
    """Validate the option `workers`, and convert "all" to the number of CPUs that this process may use."""
    if workers == "all":
        return _count_usable_cpus()
    if isinstance(workers, bool) or not isinstance(workers, Integral) or int(workers) < 1:
        raise StudyError(f'workers: expected a positive integer or "all", not {workers!r}.')
    return int(workers)


def _count_usable_cpus() -> int:
    """Return the lowest of the CPU affinity, the control groups' quotas and Slurm's allocation."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    counts += map(math.ceil, read_cpu_quotas())
    if (slurm_count := os.environ.get("SLURM_CPUS_ON_NODE", "")).isdecimal():
        counts.append(int(slurm_count))
    return max(min(counts), 1)


def run_on_workers(program: Callable[[Communicator], T], worker_count: int) -> T:
    """Call `program` in this process and in up to `worker_count` workers, and return the local result.

    `program` is sent with cloudpickle, so it may refer to lambdas and to a notebook's functions.

    Raises:
        RunError: If a worker dies. The other workers are terminated first.
    """
    if worker_count == 1:
        return program(Communicator())
    root = _RootCommunicator(program, worker_count)
    try:
        return program(root)
    finally:
        root.terminate_workers()


class _RootCommunicator(Communicator):
    """Rank 0 of the pool.

    Every `broadcast` and `gather` is a numbered step whose result is kept, so that a worker that starts late
    can replay the previous steps. Steps 0 and 1 are the code version and the program.
    """

    def __init__(self, program: Program, worker_count: int) -> None:
        import cloudpickle

        self.worker_count = worker_count
        self._step_results: list[Any] = [get_code_version(), program]
        self._pickle_step = cache(lambda step: cloudpickle.dumps(self._step_results[step]))
        self._indices: Iterator[int] = iter(())
        self._processes: dict[Connection, subprocess.Popen[bytes]] = {}
        self._gathered: dict[Connection, Any] = {}  # the value of each worker that is waiting in `gather`
        self._last_gather_step = 0

    def broadcast(self, value: T) -> T:
        self._step_results.append(value)
        return value

    def iterate_indices(self, count: int) -> Iterator[int]:
        if count <= 1:  # not worth the start-up time of a worker
            self._indices = iter(())
            return iter(range(count))
        self._indices = iter(range(count))
        while len(self._processes) < min(count, self.worker_count):
            self._start_worker()
        return iter(())

    def gather(self, value: T, while_waiting: Callable[[], None]) -> list[T]:
        # The workers are released from the previous `gather` only now, when there is work for them.
        while self._gathered:
            self._send_message(self._gathered.popitem()[0], self._pickle_step(self._last_gather_step))
        while len(self._gathered) < len(self._processes):
            for connection in wait(list(self._processes), _POLL_INTERVAL_SECONDS):
                assert isinstance(connection, Connection)
                self._serve_request(connection)
            while_waiting()
        self._last_gather_step = len(self._step_results)
        return self.broadcast([value, *self._gathered.values()])

    def terminate_workers(self) -> None:
        """Kill the busy workers, which loses no finished run. Waiting workers exit when their pipe closes."""
        for connection, process in self._processes.items():
            if connection not in self._gathered:
                process.kill()
            connection.close()
        for process in self._processes.values():
            with suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_TIMEOUT_SECONDS)
            process.kill()
            process.communicate()

    def _serve_request(self, connection: Connection) -> None:
        try:
            step, is_index_request, value = connection.recv()
        except (EOFError, OSError):
            raise self._create_exit_error(connection) from None
        is_replay = step < len(self._step_results)
        if is_index_request:
            self._send_message(connection, pickle.dumps(None if is_replay else next(self._indices, None)))
        elif is_replay:
            self._send_message(connection, self._pickle_step(step))
        else:
            self._gathered[connection] = value

    def _send_message(self, connection: Connection, message: bytes) -> None:
        try:
            connection.send_bytes(message)
        except OSError:
            raise self._create_exit_error(connection) from None

    def _create_exit_error(self, connection: Connection) -> Exception:
        status = self._processes[connection].wait()
        if status == os.EX_TEMPFAIL:  # from the worker's watchdog
            return WalltimeExceededError()
        if status == -signal.SIGKILL:
            return RunError("A worker was killed, perhaps for lack of memory. Fewer workers need less.")
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return RunError(f"A worker stopped unexpectedly ({cause}).")

    def _start_worker(self) -> None:
        root_end, worker_end = Pipe()
        # The first entry makes the worker import the same package, whatever the working directory is.
        search_path = [Path(solver.__file__).parents[1], *sys.path]
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(_LAUNCHER_VARIABLE_PREFIXES)
        }
        # The worker inherits this signal mask, so only rank 0 receives Ctrl-C.
        previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self._processes[root_end] = subprocess.Popen(
                [sys.executable, "-uc", _WORKER_SCRIPT, str(worker_end.fileno()), *map(str, search_path)],
                stdin=subprocess.PIPE,
                pass_fds=[worker_end.fileno()],
                env=environment,
            )
        except OSError as error:
            raise RunError(f"Could not start worker {len(self._processes) + 1}: {error}.") from error
        finally:
            worker_end.close()
            signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


class _WorkerCommunicator(Communicator):
    """A worker's end of its pipe to rank 0."""

    is_root = False

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._step = 0

    def broadcast(self, value: T) -> T:
        root_value: T = self._finish_step(None)
        return root_value

    def iterate_indices(self, count: int) -> Iterator[int]:
        return iter(lambda: self._send_request(is_index_request=True), None)

    def gather(self, value: T, while_waiting: Callable[[], None]) -> list[T]:
        values: list[T] = self._finish_step(value)
        return values

    def _finish_step(self, value: Any) -> Any:
        result = self._send_request(value=value)
        self._step += 1
        return result

    def _send_request(self, is_index_request: bool = False, value: Any = None) -> Any:
        try:
            self._connection.send((self._step, is_index_request, value))
            message = self._connection.recv_bytes()
        except (EOFError, OSError):  # rank 0 has no more work, or has died
            exit_process(0)
        return pickle.loads(message)


def _run_worker(descriptor: int) -> None:
    """The entry point of a worker. `descriptor` is its pipe to rank 0."""
    _exit_with_parent()
    prepare_process()
    os.set_inheritable(descriptor, False)
    communicator = _WorkerCommunicator(Connection(descriptor))
    if communicator.broadcast("") != get_code_version():
        sys.exit("cytomech has changed on disk since it was imported. Restart Python.")
    program: Any = communicator.broadcast(None)
    program(communicator)


def _exit_with_parent() -> None:
    """Arrange for this process to exit when rank 0 dies."""

    def wait_for_eof() -> None:
        os.read(0, 1)  # rank 0 holds the other end of stdin, and never writes to it
        os._exit(1)

    threading.Thread(target=wait_for_eof, daemon=True).start()
    if sys.platform == "linux":  # this also works while a compiled kernel holds the GIL
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
