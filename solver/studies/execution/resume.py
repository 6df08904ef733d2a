"""Rank 0's record of which runs are finished and which remain, and the final merge."""

import json
import shlex
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from solver.errors import OutputError, StudyError
from solver.storage.atomic_write import is_missing_or_empty, replace_atomically
from solver.storage.checkpoint import list_checkpointed_runs
from solver.storage.journal import IndexEntry, JournalIndex, RecordLocation
from solver.storage.merge import StageToWrite, write_result
from solver.storage.output import Manifest, Output, index_result_file
from solver.storage.record import Failure, Status
from solver.storage.result_file import ResultFile, UnusableResultError
from solver.studies.planning.code_version import get_code_version
from solver.studies.planning.differences import describe_differences, outline_study
from solver.studies.planning.plan import Plan, PlannedStage, plan_study
from solver.studies.schema.study import parse_study

# A run is not retried once the journals record this many failures, or this many crashes.
_MAX_ATTEMPTS = 2


class WorkItem(NamedTuple):
    """A run, or one of the independent subruns that precede it."""

    run: int
    identity: bytes
    round: int | None = None
    subrun: int | None = None  # index within the round


@dataclass(frozen=True)
class Assignment:
    """The remaining work items of one stage or round, which rank 0 broadcasts."""

    items: list[WorkItem]
    inputs: dict[bytes, RecordLocation]  # upstream runs and previous subruns, by identity
    crash_reasons: dict[bytes, str]  # of the runs that are not retried
    checkpointed: frozenset[bytes]
    code_version: str


class ResumeState:
    """The comparison of `plan` with the result file and journals of `output`, which must be locked.

    Args:
        plan: The runs that the study requests.
        output: The output, which is prepared for the job if work remains.
        overwrite: Allows dropping stored runs that `plan` does not request.
        worker_count: Recorded in the manifest, for the time estimate of `cytomech status`.
        on_progress: Called with a message while the journals are read.

    Raises:
        StudyError: If the job would lose data, or mix two code versions.
    """

    def __init__(
        self,
        plan: Plan,
        output: Output,
        overwrite: bool,
        worker_count: int,
        on_progress: Callable[[str], None],
    ) -> None:
        self._plan, self._output, self._overwrite = plan, output, overwrite
        self._stored: dict[bytes, IndexEntry] = {}
        self._crash_reasons: dict[bytes, str] = {}
        self._is_same_study = False
        self._user_additions: list[str] = []
        self._initial_file_stamp = output.get_file_stamp()
        self._reject_output_as_input()
        self._read_result()

        if other_versions := output.list_journal_versions() - {get_code_version()}:
            self._reject_other_version(output.journal_directory, min(other_versions))
            output.clear_journals()
        self.journals = JournalIndex(output.journal_directory, on_progress=on_progress)
        self._reject_dropped_runs()
        self._abandoned = {
            identity for identity, count in self.journals.failure_counts.items() if count >= _MAX_ATTEMPTS
        }
        for identity, dumps in self.journals.read_crash_dumps().items():
            if len(dumps) >= _MAX_ATTEMPTS:
                self._crash_reasons[identity] = f"The run crashed its process twice: {dumps[0]}"

        is_complete = all(entry.status == Status.DONE for entry in self._stored.values())
        self.has_work = not (self._is_same_study and is_complete)
        if self.has_work:
            self._reject_dropped_additions()
            manifest = Manifest(
                code_version=get_code_version(),
                workers=worker_count,
                reuses_result=bool(self._stored),
                stages={name: b"".join(stage.identities).hex() for name, stage in plan.stages.items()},
                study_outline=outline_study(plan.document),
                input_digests=sorted(plan.compute_input_digests(get_code_version())),
            )
            output.begin_job(manifest)
        else:
            output.clear_journals()

    def count_remaining(self, stage_name: str, subruns: bool) -> int:
        """Return the number of a stage's remaining runs or, with `subruns`, of their remaining subruns."""
        self.journals.read_new_records()
        stage = self._plan.stages[stage_name]
        runs = [run for run, identity in enumerate(stage.identities) if self._is_remaining(identity)]
        if not subruns:
            return len(runs)
        return sum(
            self._is_remaining(identity)
            for run in runs
            for identities in stage.compute_subrun_identities(run)
            for identity in identities
        )

    def create_assignment(self, stage_name: str, round_index: int | None) -> Assignment:
        """Return the remaining subruns of one round of a stage, or its runs if `round_index` is None."""
        self.journals.read_new_records()
        stage = self._plan.stages[stage_name]
        items: list[WorkItem] = []
        inputs: dict[bytes, RecordLocation] = {}
        for run, identity in enumerate(stage.identities):
            if not self._is_remaining(identity):
                continue
            rounds = stage.compute_subrun_identities(run)
            locations, are_done = self._locate_subruns(rounds[:round_index])
            inputs |= locations
            if round_index is None:
                items.append(WorkItem(run, identity))
            elif are_done and round_index < len(rounds):
                items += [
                    WorkItem(run, subrun_identity, round_index, subrun)
                    for subrun, subrun_identity in enumerate(rounds[round_index])
                    if self._is_remaining(subrun_identity)
                ]
        if items:
            inputs |= self._locate_upstream_runs(stage)
        checkpointed = list_checkpointed_runs(self._output.journal_directory)
        return Assignment(items, inputs, self._crash_reasons, checkpointed, get_code_version())

    def merge_results(self, on_progress: Callable[[str], None]) -> None:
        """Atomically replace the result file, and then delete the journals."""
        self.journals.read_new_records()
        study = self._plan.study
        attributes = {
            "code_version": get_code_version(),
            "title": study.header.title,
            "study": json.dumps(self._plan.document),
            "input_digests": " ".join(sorted(self._plan.compute_input_digests(get_code_version()))),
            "command": shlex.join(["cytomech", "run", *study.arguments]) if study.arguments else "",
        }
        stages = (
            StageToWrite(
                name,
                runs.stage.kind_name,
                runs.variables,
                runs.coordinates,
                [self._locate_run(identity) for identity in runs.identities],
            )
            for name, runs in self._plan.stages.items()
        )
        with replace_atomically(self._output.path, self._output.journal_directory) as temporary_path:
            write_result(temporary_path, attributes, stages, on_progress)
            if self._output.get_file_stamp() not in (self._initial_file_stamp, None):
                raise OutputError(f"{self._output.path}: another program wrote it while the job ran.")
        self._output.clear_journals()

    def _find_entry(self, identity: bytes) -> IndexEntry | None:
        """Return the run from the result file if it is done there, and otherwise from the journals."""
        stored = self._stored.get(identity)
        return stored if stored and stored.status == Status.DONE else self.journals.entries.get(identity)

    def _locate_run(self, identity: bytes) -> RecordLocation:
        entry = self._find_entry(identity)
        if entry is None:
            raise OutputError(
                f"{self._output.journal_directory}: a journal was deleted or damaged while the job ran."
            )
        return entry.location

    def _is_remaining(self, identity: bytes) -> bool:
        entry = self._find_entry(identity)
        return entry is None or (entry.status != Status.DONE and identity not in self._abandoned)

    def _locate_subruns(self, rounds: list[list[bytes]]) -> tuple[dict[bytes, RecordLocation], bool]:
        """Return the subruns' locations, up to the first round with a failure, and whether all are done."""
        locations: dict[bytes, RecordLocation] = {}
        for identities in rounds:
            locations |= {identity: self._locate_run(identity) for identity in identities}
            if any(self.journals.entries[identity].status != Status.DONE for identity in identities):
                return locations, False
        return locations, True

    def _locate_upstream_runs(self, stage: PlannedStage) -> dict[bytes, RecordLocation]:
        if (upstream := stage.upstream) is None:
            return {}
        identities, name = upstream.runs.identities, upstream.runs.stage.name
        if upstream.file:
            return {
                identities[run]: RecordLocation(upstream.file, run, name) for run in upstream.selected_runs
            }
        return {identities[run]: self._locate_run(identities[run]) for run in upstream.selected_runs}

    def _read_result(self) -> None:
        """Index the existing result file. A file that is not a result is never replaced."""
        if is_missing_or_empty(self._output.path):
            return
        try:
            result = _open_verified_result(self._output.path)
        except UnusableResultError as error:
            if self._overwrite:
                return
            raise StudyError(f"{error} Choose another output, or pass --overwrite to start again.") from None
        except StudyError as error:
            raise StudyError(f"{error} It is not replaced: move it, or choose another output.") from None
        with result:
            self._user_additions = result.list_user_additions()
            if result.code_version == get_code_version():
                self._stored = index_result_file(result)
                planned = {name: stage.identities for name, stage in self._plan.stages.items()}
                stored = {name: stage.identities for name, stage in result.stages.items()}
                self._is_same_study = result.study == self._plan.document and stored == planned
                if not self._overwrite:
                    self._load_crash_reasons(result)
            elif not self._overwrite and self._is_finished_by_other_version(result):
                self._is_same_study = True
            else:
                self._reject_other_version(result.path, result.code_version)

    def _load_crash_reasons(self, result: ResultFile) -> None:
        for stage in result.stages.values():
            for run in (stage.failures == Failure.CRASH).nonzero()[0]:
                self._crash_reasons[stage.identities[run]] = stage.reasons[run]

    def _is_finished_by_other_version(self, result: ResultFile) -> bool:
        """Return whether `result` completes this study. Its study is replanned to fill in new defaults."""
        if any(stage.status.any() for stage in result.stages.values()):
            return False
        if result.input_digests != self._plan.compute_input_digests(result.code_version):
            return False
        base_directory = next(iter(self._plan.study.stages.values())).base_directory
        try:
            return plan_study(parse_study(result.study, base_directory)).document == self._plan.document
        except StudyError:
            return False

    def _reject_other_version(self, path: Path, version: str) -> None:
        if not self._overwrite:
            raise StudyError(
                f"{path}: made by cytomech {version}, and this is {get_code_version()}. "
                "Runs of two versions are never mixed. Choose another output, or pass --overwrite."
            )

    def _reject_output_as_input(self) -> None:
        upstreams = [stage.upstream for stage in self._plan.stages.values() if stage.upstream]
        input_paths = [*self._plan.files, *(upstream.file for upstream in upstreams if upstream.file)]
        if self._output.path.resolve() in {path.resolve() for path in input_paths}:
            raise StudyError(f"{self._output.path}: is an input of this study. Choose another output.")

    def _reject_dropped_additions(self) -> None:
        if self._user_additions and not self._overwrite:
            raise StudyError(
                f"{self._output.path}: holds {self._user_additions[0]}, which cytomech did not write and "
                "would drop. Keep a copy and pass --overwrite, or choose another output."
            )

    def _reject_dropped_runs(self) -> None:
        entries = self._stored | self.journals.entries
        dropped = {identity for identity, entry in entries.items() if entry.status == Status.DONE}
        for stage in self._plan.stages.values():
            dropped.difference_update(stage.identities)
            if stage.round_count:
                for run in range(len(stage)):
                    dropped.difference_update(*stage.compute_subrun_identities(run))
        if dropped and not self._overwrite:
            raise StudyError(
                f"{self._output.path}: holds {len(dropped):,} finished runs that this study would drop: "
                f"{self._describe_study_changes(dropped)}. Choose another output, or pass --overwrite."
            )

    def _describe_study_changes(self, dropped: set[bytes]) -> str:
        """Compare the plan with the job that produced the `dropped` runs."""
        if not dropped.isdisjoint(self._stored):
            with ResultFile(self._output.path) as result:
                return describe_differences(self._plan, outline_study(result.study), result.input_digests)
        if manifest := self._output.read_manifest():
            return describe_differences(self._plan, manifest.study_outline, manifest.input_digests)
        return "they belong to an unfinished job whose manifest is missing or damaged"


def _open_verified_result(path: Path) -> ResultFile:
    with ExitStack() as cleanup_on_error:
        result = cleanup_on_error.enter_context(ResultFile(path))
        for stage in result.stages.values():
            stage.verify()
        cleanup_on_error.pop_all()
    return result
