"""Text summaries of a planned or finished study: run counts, summary variables, warnings and failures."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from solver.storage.record import Status
from solver.studies.kinds import get_kind

if TYPE_CHECKING:
    from solver.storage.result_file import ResultFile, StoredStage
    from solver.studies.planning.plan import Plan

SUMMARY_HEADER = ("stage", "kind", "runs", "done", "failed", "skipped", "CPU s", "median [quartiles]")


@dataclass(frozen=True)
class Summary:
    """The outcome of a study, with one row per stage under `SUMMARY_HEADER`."""

    rows: list[list[object]]
    warnings: list[str]
    failures: dict[str, str]  # the first few messages, by STAGE:RUN
    unfinished_count: int  # failed and skipped runs

    def format_failures(self) -> list[str]:
        """Return one line per listed failure, and a count of the others."""
        lines = list(self.failures.values())
        if (omitted_count := self.unfinished_count - len(lines)) > 0:
            lines.append(f"... and {omitted_count:,} more; see `reason`.")
        return lines


def summarise_result(result: ResultFile, max_listed: int = 5) -> Summary:
    """Summarise an open result file, with at most `max_listed` failures, and warnings per stage."""
    return summarise_stages(result.stages, max_listed)


def summarise_stages(stages: Mapping[str, Any], max_listed: int = 5) -> Summary:
    """Summarise `stages`, each of which has the interface of a `StoredStage`."""
    rows: list[list[object]] = []
    warnings: list[str] = []
    failures: dict[str, str] = {}
    for name, stage in stages.items():
        status_counts = np.bincount(stage.status, minlength=3).tolist()
        cpu_seconds = f"{stage.cpu_seconds.sum():.1f}"
        rows.append([name, stage.kind, len(stage), *status_counts, cpu_seconds, _format_variables(stage)])
        if "warning" in stage:
            warning_counts = Counter(filter(None, stage.read("warning"))).most_common(max_listed)
            warnings += [f"[{name}] {text} ({count} of {len(stage)} runs)" for text, count in warning_counts]
        for run in np.flatnonzero(stage.status != Status.DONE)[: max_listed - len(failures)]:
            status = Status(stage.status[run]).name.lower()
            point = ", ".join(f"{label} = {values[run]}" for label, values in stage.coordinates.items())
            failures[f"{name}:{run}"] = f"{name}:{run} ({point}) {status}: {stage.reasons[run]}"
    unfinished_count = sum(np.count_nonzero(stage.status) for stage in stages.values())
    return Summary(rows, warnings, failures, int(unfinished_count))


def describe_plan(plan: Plan) -> str:
    """Return the text of `cytomech check`: the stages, how each table was parsed, and the warnings."""
    rows: list[list[object]] = [["stage", "kind", "runs", "sweep", "input"]]
    for name, runs in plan.stages.items():
        sweep = " x ".join(f"{len(values)} {parameter}" for parameter, values in runs.stage.sweep.items())
        upstream = runs.upstream.dependency.reference if runs.upstream else "-"
        rows.append([name, runs.stage.kind_name, len(runs), sweep or "-", upstream])
    lines = [format_table(rows)]
    if plan.tables:
        from solver.studies.results.table_summaries import describe_input_tables  # pandas is slow to import

        lines += describe_input_tables(plan)
    return "\n".join([*lines, *(f"warning: {warning}" for warning in plan.format_warnings())])


def format_quartiles(values: ArrayLike) -> str:
    """Return "median [first quartile, third quartile]", or the median alone if the quartiles are equal."""
    low, median, high = np.nanquantile(np.asarray(values, dtype=float), [0.25, 0.5, 0.75])
    return f"{median:.3g}" if low == high else f"{median:.3g} [{low:.3g}, {high:.3g}]"


def format_table(rows: Sequence[Sequence[object]]) -> str:
    """Return `rows` as text in left-aligned columns."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, map(str, row), widths)).rstrip() for row in rows)


def _format_variables(stage: StoredStage) -> str:
    """Return the quartiles of each summary variable over the stage's successful runs."""
    names = (name for name in get_kind(stage.kind).summary_variables if name in stage)
    samples = {name: stage.read(name)[stage.status == Status.DONE] for name in names}
    return "; ".join(
        f"{name} {format_quartiles(values)}" for name, values in samples.items() if np.isfinite(values).any()
    )
