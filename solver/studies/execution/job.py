"""A job: one attempt at a study. Every rank executes runs, and rank 0 tracks and merges them."""

import math
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from solver.errors import OutputError, WalltimeExceededError
from solver.storage.interrupts import record_interrupts
from solver.storage.output import Output
from solver.storage.reader import open_reader
from solver.studies.execution.communicator import Communicator
from solver.studies.execution.progress import Progress, StepMonitor
from solver.studies.execution.resume import ResumeState
from solver.studies.execution.run_inputs import StageInputs
from solver.studies.execution.watchdog import Watchdog
from solver.studies.execution.worker import Worker
from solver.studies.planning.plan import Plan

# Up to this many work items, every rank reports the progress of its current run.
_MAX_ITEMS_WITH_RANK_PROGRESS = 4


@dataclass(frozen=True)
class JobOptions:
    """Options of a job that do not affect its results."""

    overwrite: bool = False  # allows dropping finished runs from the output
    deadline: float = math.inf  # the end of the wall time, as a value of `time.monotonic`
    checkpoint_seconds: float = 10.0  # minimum interval between checkpoints
    show_progress: bool = False
    owns_process: bool = False  # allows exiting the process if a run ignores the deadline


class Job:
    """The execution of `plan` into the result file at `path`. Every rank creates and runs one."""

    _resume_state: ResumeState  # set on rank 0 only

    def __init__(self, plan: Plan, path: Path, options: JobOptions, communicator: Communicator) -> None:
        self._plan = plan
        self._output = Output(path)
        self._options = options
        self._communicator = communicator

    def run(self) -> bool:
        """Execute the remaining runs and write the result file. Return whether it gained a finished run.

        Raises:
            StudyError: If the output cannot be used for this study.
            OutputError: If a write fails.
            WalltimeExceededError: If the deadline passes first.
        """
        with ExitStack() as lock:
            if not self._communicator.run_on_root(partial(self._open_output, lock)):
                return False
            with ExitStack() as resources:
                options = self._options
                watchdog = Watchdog(options.owns_process, options.deadline, self._communicator.mpi_abort)
                resources.enter_context(watchdog)
                raise_interrupt = resources.enter_context(record_interrupts(defer=False))
                worker = Worker(
                    self._output.journal_directory,
                    options.deadline,
                    options.checkpoint_seconds,
                    raise_interrupt,
                    watchdog,
                    resources,
                )
                for stage_name, stage in self._plan.stages.items():
                    if stage.round_count:
                        self._run_stage(worker, stage_name, subruns=True)
                    self._run_stage(worker, stage_name, subruns=False)
            if not self._communicator.run_on_root(self._try_merge):
                raise WalltimeExceededError
        return self._communicator.run_on_root(lambda: self._resume_state.journals.done_count > 0)

    def _open_output(self, lock: ExitStack) -> bool:
        """Lock the output and read its state. Return whether any work remains."""
        lock.enter_context(self._output.lock.acquire(StepMonitor("Waiting", self._options.show_progress)))
        monitor = StepMonitor("Reading the journals", self._options.show_progress)
        self._resume_state = ResumeState(
            self._plan, self._output, self._options.overwrite, self._communicator.worker_count, monitor
        )
        self._initial_done_count = self._resume_state.journals.done_count
        return self._resume_state.has_work

    def _try_merge(self) -> bool:
        """Write the result file, and return False if the deadline stopped that.

        A job that has finished no run ignores the deadline, so that every job makes progress.
        """
        journals = self._resume_state.journals
        journals.read_new_records()
        deadline = self._options.deadline if journals.done_count > self._initial_done_count else math.inf
        with suppress(WalltimeExceededError):
            self._resume_state.merge_results(StepMonitor("Merging", self._options.show_progress, deadline))
            return True
        return False

    def _run_stage(self, worker: Worker, stage_name: str, subruns: bool) -> None:
        """Execute a stage's runs or, with `subruns`, all rounds of its subruns."""
        item_count = self._communicator.run_on_root(
            lambda: self._resume_state.count_remaining(stage_name, subruns)
        )
        if not item_count:
            return
        progress = self._create_progress(f"{stage_name} (subruns)" if subruns else stage_name, item_count)
        show_progress = progress.show if progress else lambda *_: None
        try:
            for round_index in range(self._plan.stages[stage_name].round_count) if subruns else [None]:
                self._run_assignment(worker, stage_name, round_index, show_progress)
        finally:
            if progress:
                progress.close()

    def _run_assignment(
        self, worker: Worker, stage_name: str, round_index: int | None, show_progress: Callable[..., None]
    ) -> None:
        """Distribute one round of subruns, or the runs if `round_index` is None, and wait for all ranks."""
        assignment = self._communicator.run_on_root(
            lambda: self._resume_state.create_assignment(stage_name, round_index)
        )
        if not assignment.items:
            return
        local_error: Exception | None = None
        try:
            with open_reader() as reader, ExitStack() as cleanup:
                cleanup.callback(worker.sync_journal)
                inputs = StageInputs(self._plan, stage_name, assignment, reader)
                for index in self._communicator.iterate_indices(len(assignment.items)):
                    item = assignment.items[index]
                    worker.run_item(item, inputs, assignment, partial(show_progress, item.run))
                    show_progress()
        except (WalltimeExceededError, OutputError) as error:
            local_error = error
        errors = [error for error in self._communicator.gather(local_error, show_progress) if error]
        if errors:  # a write error takes precedence over the wall time
            raise max(errors, key=lambda error: isinstance(error, OutputError))

    def _create_progress(self, label: str, item_count: int) -> Progress | None:
        if not self._options.show_progress:
            return None
        if not self._communicator.is_root:
            if item_count > _MAX_ITEMS_WITH_RANK_PROGRESS:
                return None
            return Progress(label, item_count, count_ended=None, on_terminal=False)
        journals = self._resume_state.journals
        initial_count = journals.ended_count

        def count_ended() -> int:
            journals.read_new_records()
            return journals.ended_count - initial_count

        return Progress(label, item_count, count_ended, sys.stderr.isatty())
