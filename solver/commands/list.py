"""`cytomech list`: the presets."""

from argparse import Namespace

from solver.studies.execution.communicator import Communicator
from solver.studies.schema.presets import read_preset_titles


def run_command(arguments: Namespace, communicator: Communicator) -> int:
    """Print the name and title of each preset."""
    titles = read_preset_titles()
    width = max(map(len, titles))
    for name, title in titles.items():
        print(f"{name:{width}}  {title}")
    return 0
