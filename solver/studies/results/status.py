"""The progress of a running, stopped or finished job, read from its output files alone."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from solver.errors import StudyError
from solver.storage.atomic_write import is_missing_or_empty
from solver.storage.checkpoint import list_checkpointed_runs, read_checkpoint_progress
from solver.storage.journal import IndexEntry, JournalIndex
from solver.storage.output import Manifest, Output, index_result_file
from solver.storage.record import IDENTITY_BYTES, Status
from solver.storage.result_file import ResultFile
from solver.studies.execution.progress import format_duration
from solver.studies.results.summary import format_table

_HEADER = ["stage", "runs", "done", "failed", "skipped", "remaining", "ETA"]
_MAX_LISTED_RUNS = 8

_Checkpoints = Mapping[bytes, tuple[float, float]]  # completed fraction and CPU seconds, by run identity


def describe_status(path: Path) -> str:
    """Return the text of `cytomech status` for the job whose result file is `path`."""
    output = Output(path)
    if manifest := output.read_manifest():
        return _describe_unfinished_job(output, manifest)
    if output.list_journal_versions():
        run_count = len(JournalIndex(output.journal_directory, verify=False).entries)
        return (
            f"{_describe_job_state(output)}\n"
            f"Its manifest is missing or damaged. Its journals hold {run_count:,} runs."
        )
    if is_missing_or_empty(path):
        if (lock_holder := output.lock.describe_holder()) is not None:
            return f"{path}: a job is starting.{lock_holder}"
        raise StudyError(f"{path}: no job has written to this output. Pass the path of the job's -o option.")
    with ResultFile(path) as result:
        rows = [
            _build_row(name, len(stage), Counter(stage.status.tolist()), "-")
            for name, stage in result.stages.items()
        ]
    return f"{path}: finished.\n{format_table([_HEADER, *rows])}"


def _describe_unfinished_job(output: Output, manifest: Manifest) -> str:
    journals = JournalIndex(output.journal_directory, verify=False)
    entries = journals.entries
    if manifest.reuses_result and not is_missing_or_empty(output.path):
        with ResultFile(output.path) as result:
            stored = index_result_file(result)
        entries |= {identity: entry for identity, entry in stored.items() if entry.status == Status.DONE}
    checkpoints = {
        identity: read_checkpoint_progress(output.journal_directory, identity)
        for identity in list_checkpointed_runs(output.journal_directory)
        if identity not in entries
    }
    in_flight = set(journals.in_flight.values()) - entries.keys()

    rows, active_runs = [], []
    for name, hex_identities in manifest.stages.items():
        identities = _split_identities(bytes.fromhex(hex_identities))
        counts = Counter[int](entries[identity].status for identity in identities if identity in entries)
        eta = _estimate_remaining_time(identities, entries, checkpoints, manifest.workers)
        rows.append(_build_row(name, len(identities), counts, eta))
        for run, identity in enumerate(identities):
            if identity in checkpoints:
                active_runs.append(f"{name}:{run} ({checkpoints[identity][0]:.0%})")
            elif identity in in_flight:
                active_runs.append(f"{name}:{run}")

    lines = [_describe_job_state(output), format_table([_HEADER, *rows])]
    if active_runs:
        omitted_count = len(active_runs) - _MAX_LISTED_RUNS
        suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
        lines.append(f"In flight: {', '.join(active_runs[:_MAX_LISTED_RUNS])}{suffix}.")
    return "\n".join(lines)


def _split_identities(joined: bytes) -> list[bytes]:
    return [joined[start : start + IDENTITY_BYTES] for start in range(0, len(joined), IDENTITY_BYTES)]


def _estimate_remaining_time(
    identities: Sequence[bytes], entries: Mapping[bytes, IndexEntry], checkpoints: _Checkpoints, workers: int
) -> str:
    """Extrapolate from the CPU time of a stage's finished and checkpointed runs."""
    progress = [(1.0, entries[identity].cpu_seconds) for identity in identities if identity in entries]
    remaining_count = len(identities) - len(progress)
    if remaining_count == 0:
        return "-"
    progress += [checkpoints[identity] for identity in identities if identity in checkpoints]
    completed = sum(fraction for fraction, _ in progress)
    if completed == 0:
        return "unknown"
    seconds_per_run = sum(seconds for _, seconds in progress) / completed
    return format_duration(seconds_per_run * (len(identities) - completed) / min(remaining_count, workers))


def _describe_job_state(output: Output) -> str:
    if (lock_holder := output.lock.describe_holder()) is None:
        return f"{output.path}: stopped. Repeat its command to resume."
    return f"{output.path}: running.{lock_holder}"


def _build_row(name: str, run_count: int, status_counts: Counter[int], eta: str) -> list[object]:
    ended = [status_counts[status] for status in (Status.DONE, Status.FAILED, Status.SKIPPED)]
    return [name, run_count, *ended, run_count - sum(ended), eta]
