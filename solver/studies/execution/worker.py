"""The loop that executes every kind of run, with its chunks, checkpoints, wall time and failures."""

import errno
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from solver.core.arrays import Arrays
from solver.core.heartbeat import register_heartbeat_listener
from solver.core.rank_group import get_rank_group
from solver.core.simulation import Variable
from solver.errors import CollapseError, OutputError, RunError, StudyError, WalltimeExceededError
from solver.storage.checkpoint import get_checkpoint_path, load_checkpoint, save_checkpoint
from solver.storage.journal import Journal
from solver.storage.record import Failure, Record, Status, create_failure_record
from solver.studies.execution.progress import print_message
from solver.studies.execution.resume import Assignment, WorkItem
from solver.studies.execution.run_inputs import StageInputs, UpstreamNotDoneError
from solver.studies.execution.watchdog import Watchdog

_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MAX_CHECKPOINT_TIME_FRACTION = 0.02
_LONG_CHUNK_SECONDS = 1.0
_GRACE_PERIOD_SECONDS = 3.0  # for a chunk to finish after the deadline


class Worker:
    """Executes the work items of one process, and journals their outcomes.

    Args:
        directory: The journal directory.
        deadline: The end of the wall time, as a value of `time.monotonic`.
        checkpoint_seconds: The minimum interval between checkpoints.
        raise_interrupt: Raises a Ctrl-C that a library has suppressed.
        watchdog: Terminates the process if a run stops responding.
        resources: Closes the journal and restores the thread limits at the end of the job.
    """

    def __init__(
        self,
        directory: Path,
        deadline: float,
        checkpoint_seconds: float,
        raise_interrupt: Callable[[], None],
        watchdog: Watchdog,
        resources: ExitStack,
    ) -> None:
        self._directory, self._raise_interrupt, self._resources = directory, raise_interrupt, resources
        self._deadline, self._checkpoint_seconds = deadline, checkpoint_seconds
        self._watchdog = watchdog
        self._journal: Journal | None = None
        self._has_advanced = False  # every job starts at least one chunk, however short its wall time
        self._has_checkpoint = False  # of the current item
        self._module_count = 0

    def run_item(
        self,
        item: WorkItem,
        inputs: StageInputs,
        assignment: Assignment,
        on_progress: Callable[[float], None],
    ) -> None:
        """Execute `item`, and journal its results or its failure.

        `on_progress` is called with the completed fraction of the item.

        Raises:
            WalltimeExceededError: If the deadline passes first.
            OutputError: If a write fails.
        """
        self._raise_interrupt()
        if self._has_advanced and time.monotonic() > self._deadline:
            raise WalltimeExceededError
        if self._journal is None:
            self._journal = Journal(self._directory, assignment.code_version)
            self._resources.callback(self._journal.close)
            get_rank_group().share_crash_dump(self._journal.crash_dump_path)
        if reason := assignment.crash_reasons.get(item.identity):
            self._journal.append_record(create_failure_record(Failure.CRASH, item.identity, reason))
            return

        self._journal.append_record(Record(Status.STARTED, item.identity, 0.0, {}))
        self._has_checkpoint = item.identity in assignment.checkpointed
        start_cpu_time = time.process_time()
        try:
            record = self._run_simulation(item, inputs, on_progress)
        except (WalltimeExceededError, OutputError):
            raise
        except UpstreamNotDoneError as error:
            record = create_failure_record(Failure.UPSTREAM, item.identity, str(error))
        except Exception as error:
            self._raise_interrupt()
            if isinstance(error, OSError) and error.errno in _DISK_FULL_ERRNOS:
                raise OutputError(f"Could not write: {error}.") from error
            cpu_seconds = time.process_time() - start_cpu_time
            record = create_failure_record(
                _classify_failure(error), item.identity, describe_failure(error), cpu_seconds
            )
            self._has_advanced = True
        self._journal.append_record(record)
        if self._has_checkpoint:
            self._journal.sync_to_disk()
            get_checkpoint_path(self._directory, item.identity).unlink(missing_ok=True)

    def sync_journal(self) -> None:
        """Flush the journal to disk, so that other ranks can read its records."""
        if self._journal:
            self._journal.sync_to_disk()

    def _run_simulation(
        self, item: WorkItem, inputs: StageInputs, on_progress: Callable[[float], None]
    ) -> Record:
        start_cpu_time = time.process_time()
        with self._watchdog.watch_step():
            simulation, subrun_cpu_seconds = inputs.build_simulation(item)
        self._limit_threads()
        checkpoint = load_checkpoint(self._directory, item.identity) if self._has_checkpoint else None
        chunk_start_time = time.monotonic()
        next_checkpoint_time = chunk_start_time + self._checkpoint_seconds
        if checkpoint:
            start_cpu_time -= checkpoint.cpu_seconds
            state = checkpoint.arrays
        else:
            with self._watchdog.watch_step(), self._handle_heartbeats(on_progress, 0.0):
                state = simulation.create_state()
            if time.monotonic() - chunk_start_time > _LONG_CHUNK_SECONDS:
                self._has_advanced = True

        while True:
            self._raise_interrupt()
            progress, now = simulation.get_progress(state), time.monotonic()
            chunk_seconds = now - chunk_start_time
            # After long chunks, collecting the results is slow too, so it is preceded by a checkpoint.
            if progress >= 1 and chunk_seconds < _LONG_CHUNK_SECONDS:
                break
            on_progress(min(progress, 1))
            # The next chunk is expected to take as long as the previous one.
            must_stop = self._has_advanced and now + chunk_seconds > self._deadline
            if must_stop or now > next_checkpoint_time:
                record = Record(Status.STARTED, item.identity, time.process_time() - start_cpu_time, state)
                save_checkpoint(self._directory, record, progress)
                self.sync_journal()  # or the previous run would stay unsynced until this one ends
                self._has_checkpoint = True
                min_interval = (time.monotonic() - now) / _MAX_CHECKPOINT_TIME_FRACTION
                next_checkpoint_time = now + max(self._checkpoint_seconds, min_interval)
            if must_stop:
                raise WalltimeExceededError
            if progress >= 1:
                break
            chunk_start_time = time.monotonic()
            self._limit_threads()
            with self._watchdog.watch_step(), self._handle_heartbeats(on_progress, progress):
                simulation.advance_chunk(state)
            self._has_advanced = True

        with self._watchdog.watch_step():
            results = simulation.collect_results(state)
        self._raise_interrupt()
        self._has_advanced = True
        if item.subrun is None:
            check_results_declared(results, inputs.kind.variables)
        cpu_seconds = time.process_time() - start_cpu_time + subrun_cpu_seconds
        return Record(Status.DONE, item.identity, cpu_seconds, results)

    def _handle_heartbeats(
        self, on_progress: Callable[[float], None], progress: float
    ) -> AbstractContextManager[None]:
        """At each heartbeat in the block, show `progress`, and raise on Ctrl-C or after the grace period."""
        chunk_deadline = max(self._deadline, time.monotonic()) + _GRACE_PERIOD_SECONDS

        def handle_heartbeat() -> None:
            self._raise_interrupt()
            on_progress(progress)
            if time.monotonic() > chunk_deadline:
                if not self._has_advanced:
                    print_message("One step of a run takes longer than the wall time. Increase --walltime.")
                raise WalltimeExceededError

        return register_heartbeat_listener(handle_heartbeat)

    def _limit_threads(self) -> None:
        """Limit BLAS to one thread, since the count affects rounding. Any import may load another BLAS."""
        if len(sys.modules) != self._module_count:
            self._resources.enter_context(threadpool_limits(1))
            self._module_count = len(sys.modules)


def check_results_declared(results: Arrays, variables: Mapping[str, Variable]) -> None:
    """Raise `TypeError` for a result that does not match `variables`, which would make the merge fail."""
    for name, values in results.items():
        if name not in variables or np.ndim(values) != len(variables[name].axes):
            raise TypeError(f"the result {name}, of shape {np.shape(values)}, matches no declared variable")


def describe_failure(error: Exception) -> str:
    """Return the `reason` of a failed run. For an unexpected error it includes the type and source line."""
    if isinstance(error, RunError | StudyError):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} (in {Path(frame.filename).name}, line {frame.lineno})"


def _classify_failure(error: Exception) -> Failure:
    if isinstance(error, CollapseError):
        return Failure.COLLAPSE
    return Failure.SIMULATION if isinstance(error, RunError | StudyError) else Failure.UNEXPECTED
