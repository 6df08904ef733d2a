"""`cytomech check`: validation of a study without running it."""

from argparse import Namespace

from solver.studies.execution.communicator import Communicator
from solver.studies.planning.plan import plan_study
from solver.studies.results.summary import describe_plan
from solver.studies.schema.study_file import read_study


def run_command(arguments: Namespace, communicator: Communicator) -> int:
    """Validate the study at every sweep point, and print its stages and warnings."""
    print(describe_plan(plan_study(read_study(arguments.study, arguments.set))))
    print(f"{arguments.study} is ready to run.")
    return 0
