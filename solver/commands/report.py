"""`cytomech report`: the HTML report of an existing result."""

from argparse import Namespace

from solver.errors import StudyError
from solver.report.page import write_report
from solver.storage.derived_files import get_derived_path
from solver.studies.execution.communicator import Communicator
from solver.studies.execution.progress import StepMonitor


def run_command(arguments: Namespace, communicator: Communicator) -> int:
    """Write the report and, with `--figures`, each figure as a separate file."""
    report_path = arguments.output or get_derived_path(arguments.result, ".html")
    if report_path.suffix.lower() not in (".html", ".htm"):
        raise StudyError(f"{report_path}: the report's name must end in .html.")
    monitor = StepMonitor("Report")
    for path in write_report(arguments.result, report_path, arguments.figures, arguments.overwrite, monitor):
        print(f"Wrote {path}")
    return 0
