"""`cytomech status`: the progress of a job."""

from argparse import Namespace

from solver.studies.execution.communicator import Communicator
from solver.studies.results.status import describe_status


def run_command(arguments: Namespace, communicator: Communicator) -> int:
    """Print the number of finished and remaining runs in each stage of a result."""
    print(describe_status(arguments.result))
    return 0
