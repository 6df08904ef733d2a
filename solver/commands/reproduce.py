"""`cytomech reproduce` and its MPI driver: the papers' presets, and a verdict on each claim.

`solver.reproduction` is imported late, because it loads xarray and pandas, which only rank 0 needs.
"""

from argparse import Namespace
from collections import Counter
from functools import partial
from pathlib import Path

from solver.commands.run import EXIT_RUNS_FAILED, require_writable, run_study
from solver.errors import StudyError
from solver.storage.derived_files import DerivedDirectory
from solver.storage.record import Failure
from solver.storage.result_file import ResultFile
from solver.studies.execution.communicator import Communicator
from solver.studies.planning.plan import Plan, plan_study
from solver.studies.schema.presets import get_preset_paths
from solver.studies.schema.study_file import read_study

_CLAIMS_CSV, _CLAIMS_MARKDOWN = "claims.csv", "claims.md"


def run_command(arguments: Namespace, communicator: Communicator) -> int:
    """Run the selected presets into the output directory, and write the table of claims."""
    plans = communicator.run_on_root(partial(_plan_presets, arguments.presets))
    paths = {preset: arguments.output / f"{preset}.h5" for preset in plans}
    communicator.run_on_root(partial(_require_outputs_writable, list(paths.values()), arguments))
    for preset, plan in plans.items():
        if communicator.is_root:
            print(f"\n{preset}", flush=True)
        run_study(plan, [preset], paths[preset], arguments, communicator)
    communicator.run_on_root(partial(_write_claims, arguments.output, list(plans)))
    return communicator.run_on_root(lambda: max(map(get_exit_status, paths.values())))


def get_exit_status(path: Path) -> int:
    """Return the exit status for a preset's result. A collapse is no error, since the claims count it."""
    with ResultFile(path) as result:
        failures = {failure for stage in result.stages.values() for failure in stage.failures.tolist()}
    return EXIT_RUNS_FAILED if failures - {Failure.NONE, Failure.COLLAPSE, Failure.UPSTREAM} else 0


def _require_outputs_writable(result_paths: list[Path], arguments: Namespace) -> None:
    directory = DerivedDirectory(arguments.output)
    directory.require_replaceable(_CLAIMS_CSV)
    directory.require_replaceable(_CLAIMS_MARKDOWN)
    for path in result_paths:
        require_writable(path, arguments)


def _plan_presets(requested: list[str]) -> dict[str, Plan]:
    """Plan the `requested` presets, or the default ones, so that all are validated before any runs."""
    from solver.reproduction.table import OPTIONAL_PRESETS, list_paper_presets

    presets = list_paper_presets()
    if unknown := [name for name in requested if name not in presets]:
        raise StudyError(f"{unknown[0]}: is not a preset of the papers. Those are {', '.join(presets)}.")
    selected = requested or [name for name in presets if name not in OPTIONAL_PRESETS]
    return {name: plan_study(read_study(get_preset_paths()[name])) for name in selected}


def _write_claims(path: Path, presets: list[str]) -> None:
    from solver.reproduction.table import ClaimRow, evaluate_claims, format_markdown
    from solver.storage.export_csv import write_table

    rows = evaluate_claims(path, presets)
    columns = dict(zip(ClaimRow._fields, zip(*rows, strict=True), strict=True))
    markdown = "\n".join(format_markdown(rows))
    directory = DerivedDirectory(path)
    with directory.write_together():
        write_table(directory.create_temporary_file(_CLAIMS_CSV), columns)
        directory.create_temporary_file(_CLAIMS_MARKDOWN).write_text(markdown, encoding="utf-8")
    print()
    for verdict, count in Counter(row.verdict for row in rows if row.role == "claim").most_common():
        print(f"{verdict}: {count}")
    print(f"Claims: {path / _CLAIMS_MARKDOWN} and {_CLAIMS_CSV}", flush=True)
