"""Validating, running and loading studies."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from solver.api.results import Results
from solver.errors import StudyWarning
from solver.storage.result_file import ResultFile
from solver.studies.execution.job import Job, JobOptions
from solver.studies.execution.process_pool import resolve_worker_count, run_on_workers
from solver.studies.planning.plan import plan_study
from solver.studies.results.summary import describe_plan, summarise_result
from solver.studies.schema.study_file import StudyLike, read_study


def run(
    study: StudyLike,
    output: str | os.PathLike[str] | None = None,
    *,
    workers: int | Literal["all"] = 1,
    overwrite: bool = False,
    progress: bool = False,
) -> Results:
    """Run a study, with its replicas, sweeps and chained stages. No report is written.

    A failed run raises no exception: it emits a `StudyWarning`, and is recorded in `status` and `reason`.

    Args:
        study: A TOML file, a preset name, or a dict with the structure of the file. A dict may also contain
            arrays, functions, parameter objects and a `SpringNetwork`. Its paths are relative to the working
            directory.
        output: The result file. Runs that it already contains are reused. By default nothing is kept on disk.
        workers: The number of processes, or "all" for one per core. The results do not depend on it.
        overwrite: Whether runs in `output` that are not part of this study may be deleted.
        progress: Whether to print the progress of the job.

    Raises:
        StudyError: If the input is invalid, before any work.
        OutputError: If the results cannot be written.

    Example:
        >>> results = solver.run({"actin": {"kind": "grow", "replicas": 3, "sweep": {"load": [2, 18]}}})
        >>> results["actin"].mean_front_density.groupby("load").median().shape
        (2,)
    """
    worker_count = resolve_worker_count(workers)
    plan = plan_study(read_study(study))
    _emit_warnings(plan.format_warnings())
    options = JobOptions(overwrite=overwrite, show_progress=progress)
    with TemporaryDirectory(prefix="cytomech-") as temporary_directory:
        path = Path(output or Path(temporary_directory, "result.h5"))
        run_on_workers(lambda communicator: Job(plan, path, options, communicator).run(), worker_count)
        with ResultFile(path) as result:
            summary = summarise_result(result)
        _emit_warnings([*summary.warnings, *summary.format_failures()])
        base_directory = next(iter(plan.study.stages.values())).base_directory
        return Results(path, in_memory=not output, base_directory=base_directory, is_trusted=True)


@dataclass(frozen=True)
class CheckedStudy:
    """The return value of `check`. It prints as the table of `cytomech check`."""

    runs: dict[str, int]  # the run count of each stage
    warnings: list[str]
    text: str

    def __repr__(self) -> str:
        return self.text


def check(study: StudyLike) -> CheckedStudy:
    """Validate a study at every sweep point, as `cytomech check` does, without running it.

    The return value prints as a table of the stages. It has `runs`, the run count of each stage, and
    `warnings`.

    Args:
        study: A TOML file, a preset name or a dict, as for `run`.

    Raises:
        StudyError: If any run could not start.

    Example:
        >>> solver.check({"train": {"kind": "learn", "replicas": 4, "sweep": {"network.size": [50, 100]}}})
        stage  kind   runs  sweep           input
        train  learn  8     2 network.size  -
    """
    plan = plan_study(read_study(study))
    runs = {name: len(stage) for name, stage in plan.stages.items()}
    return CheckedStudy(runs, plan.format_warnings(), describe_plan(plan))


def load(path: str | os.PathLike[str]) -> Results:
    """Open a result file. The variables of a file larger than 256 MiB are read on first use.

    Args:
        path: The file that a job or `run` wrote.

    Example:
        >>> _ = solver.run({"actin": {"kind": "grow", "replicas": 2}}, "actin.h5")
        >>> solver.load("actin.h5")
        <Results of actin: grow, 2 runs>
    """
    return Results(path)


def _emit_warnings(lines: Iterable[str]) -> None:
    for line in lines:
        warnings.warn(line, StudyWarning, stacklevel=3)
