"""`cytomech run` and the ensemble driver: a job, followed by its summary and report."""

import math
import shlex
import sys
from argparse import Namespace
from pathlib import Path

from solver.errors import StudyError, WalltimeExceededError
from solver.storage.derived_files import ReportFile, get_derived_path
from solver.storage.output import Output
from solver.storage.result_file import ResultFile
from solver.studies.execution.communicator import Communicator
from solver.studies.execution.job import Job, JobOptions
from solver.studies.execution.process_pool import resolve_worker_count, run_on_workers
from solver.studies.execution.progress import StepMonitor
from solver.studies.planning.plan import Plan, plan_study
from solver.studies.planning.single_run import extract_single_run_study
from solver.studies.results.summary import SUMMARY_HEADER, format_table, summarise_result
from solver.studies.schema.study_file import find_study, format_study_arguments, read_study

EXIT_RUNS_FAILED = 1


def run_command(arguments: Namespace, communicator: Communicator) -> int:
    """Run or resume the study that `arguments` name."""
    study_arguments = format_study_arguments(arguments.study, arguments.set)
    output = arguments.output or communicator.run_on_root(lambda: _get_default_output(arguments))
    plan = communicator.run_on_root(lambda: _build_plan(arguments))
    return run_study(plan, study_arguments, output, arguments, communicator)


def run_study(
    plan: Plan, study_arguments: list[str], output: Path, options: Namespace, communicator: Communicator
) -> int:
    """Run `plan`, print its summary, write its report, and return the exit status.

    Args:
        plan: The runs to execute.
        study_arguments: The command-line arguments that select the study, for the hint to repeat a run.
        output: The path of the result file.
        options: The parsed job options.
        communicator: The MPI ranks, or this process alone.
    """
    communicator.run_on_root(lambda: require_writable(output, options))
    if communicator.is_root:
        for warning in plan.format_warnings():
            print(f"warning: {warning}", file=sys.stderr, flush=True)
    job_options = JobOptions(
        overwrite=options.overwrite,
        deadline=options.deadline,
        checkpoint_seconds=options.checkpoint_every,
        show_progress=True,
        owns_process=options.owns_process,
    )

    def run_job(job_communicator: Communicator) -> bool:
        return Job(plan, output, job_options, job_communicator).run()

    worker_count = resolve_worker_count(options.workers)
    if worker_count == 1:
        has_new_runs = run_job(communicator)
    elif type(communicator) is Communicator:
        has_new_runs = run_on_workers(run_job, worker_count)
    else:
        raise StudyError("--workers: the MPI ranks share the runs already. Omit it, or do not use mpirun.")
    status = communicator.run_on_root(lambda: _print_summary(output, study_arguments))
    if options.no_report or communicator.run_on_root(
        lambda: _try_write_report(output, options, has_new_runs)
    ):
        return status
    raise WalltimeExceededError


def require_writable(output: Path, options: Namespace) -> None:
    """Raise `StudyError` before the job if its result or report could not be written after it."""
    if output.suffix.lower() in (".html", ".htm"):
        raise StudyError(f"{output}: that is the report's name. Name the result {output.with_suffix('.h5')}.")
    Output(output)  # rejects a directory
    if not options.no_report:
        try:
            _get_report_file(output, options).require_replaceable()
        except StudyError as error:
            raise StudyError(f"{error} With --no-report, no report is written.") from None


def _get_report_file(output: Path, options: Namespace) -> ReportFile:
    return ReportFile(get_derived_path(output, ".html"), output, options.overwrite)


def _get_default_output(arguments: Namespace) -> Path:
    run_suffix = f"-{arguments.only.replace(':', '-')}" if arguments.only else ""
    return Path(f"{find_study(arguments.study).stem}{run_suffix}.h5")


def _build_plan(arguments: Namespace) -> Plan:
    plan = plan_study(read_study(arguments.study, arguments.set))
    return plan_study(extract_single_run_study(plan, arguments.only)) if arguments.only else plan


def _print_summary(output: Path, study_arguments: list[str]) -> int:
    """Print the summary table, warnings and failures of a result, and return the exit status."""
    with ResultFile(output) as result:
        summary = summarise_result(result)
        is_single_run = "--only" in shlex.split(result.command)
    lines = [format_table([SUMMARY_HEADER, *summary.rows])]
    lines += [f"warning: {text}" for text in summary.warnings]
    lines += summary.format_failures()
    if summary.failures and not is_single_run:
        command = shlex.join(["cytomech", "run", *study_arguments, "--only", next(iter(summary.failures))])
        lines.append(f"To repeat one run alone: {command}")
    print("\n".join([*lines, f"Results: {output}"]), flush=True)
    return EXIT_RUNS_FAILED if summary.failures else 0


def _try_write_report(output: Path, options: Namespace, has_new_runs: bool) -> bool:
    """Write the report unless it is current, and return False if the deadline stopped that.

    A job without new runs ignores the deadline, so that every job makes progress.
    """
    report_file = _get_report_file(output, options)
    if has_new_runs or not report_file.is_current():
        monitor = StepMonitor("Report", deadline=options.deadline if has_new_runs else math.inf)
        try:
            monitor("starting")
            from solver.report.page import write_report

            write_report(output, report_file.path, overwrite=options.overwrite, on_progress=monitor)
        except WalltimeExceededError:
            return False
    print(f"Report:  {report_file.path}", flush=True)
    return True
