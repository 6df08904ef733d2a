"""Times each feature against its baseline, in one run. Keep the machine idle meanwhile."""

import sys
from argparse import ArgumentParser
from contextlib import redirect_stdout
from importlib import import_module

from solver.cli import prepare_process
from tests.benchmarks import PARTS


def main():
    parser = ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--large", action="store_true", help="add the large inputs")
    parser.add_argument("--write", action="store_true", help="put these rows in docs/performance.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {unknown.pop()}")

    prepare_process()
    from tests.benchmarks import page

    for part in arguments.parts or PARTS:
        with redirect_stdout(sys.stderr):
            rows = list(import_module(f"tests.benchmarks.{part}").measure_rows(arguments.large))
        print(page.format_tables(rows), flush=True)
        if arguments.write:
            page.write_tables(part, rows)


main()
