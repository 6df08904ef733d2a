"""The `cytomech` command line: options and exit statuses. Commands are imported on use, for a fast start."""

import re
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from solver import __version__
from solver.commands.console import suppress_console_errors
from solver.errors import OutputError, RunError, StudyError, WalltimeExceededError
from solver.studies.execution.communicator import Communicator, exit_process, prepare_process

# Exit statuses. 70, 74 and 75 are those of sysexits.h.
EXIT_BAD_INPUT = 2
EXIT_INTERNAL_ERROR = 70
EXIT_WRITE_ERROR = 74
EXIT_OUT_OF_TIME = 75
EXIT_INTERRUPTED = 130

_RESUME_HINT = "Finished runs are safe: repeat the command to resume."
_WALLTIME = re.compile(r"(?:(\d+)-)?(\d+):([0-5]?\d):([0-5]?\d(?:\.\d*)?)")
_WALLTIME_WITH_UNIT = re.compile(r"(\d+(?:\.\d*)?)([smhd]?)")
_SECONDS_PER_UNIT = {"d": 86400, "h": 3600, "m": 60, "s": 1, "": 1}


def _parse_deadline(text: str) -> float:
    """Convert the duration of `--walltime` to a value of `time.monotonic`."""
    if match := _WALLTIME.fullmatch(text):
        seconds = sum(
            float(count or 0) * _SECONDS_PER_UNIT[unit]
            for count, unit in zip(match.groups(), "dhms", strict=True)
        )
    elif match := _WALLTIME_WITH_UNIT.fullmatch(text):
        seconds = float(match[1]) * _SECONDS_PER_UNIT[match[2]]
    else:
        raise ArgumentTypeError(
            f"write {text!r} as H:MM:SS or D-HH:MM:SS, or with a unit, as in 90s, 30m or 4h"
        )
    return time.monotonic() + seconds


def _parse_seconds(text: str) -> float:
    with suppress(ValueError):
        if (seconds := float(text)) >= 0:
            return seconds
    raise ArgumentTypeError(f"expected a non-negative number of seconds, not {text!r}")


def _add_study_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "study", nargs="?", default="tour", help="a TOML file or a preset's name (default: tour)"
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="STAGE.PARAMETER=VALUE",
        help="set a parameter; may be repeated",
    )


def _add_job_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--workers",
        type=lambda text: int(text) if text.isdecimal() else text,
        default=1,
        metavar="N",
        help="distribute the runs over N processes, or over all available CPUs with `all` (default: 1)",
    )
    parser.add_argument(
        "--walltime",
        dest="deadline",
        type=_parse_deadline,
        default=float("inf"),
        metavar="H:MM:SS",
        help="save and stop after this long, with exit status 75",
    )
    parser.add_argument(
        "--checkpoint-every",
        type=_parse_seconds,
        default=10.0,
        metavar="SECONDS",
        help="interval between checkpoints of a long run (default: 10)",
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="allow dropping finished runs from the output"
    )
    parser.add_argument("--no-report", action="store_true", help="write no HTML report")


def _add_run_options(parser: ArgumentParser) -> None:
    _add_study_options(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="OUT.h5",
        help="default: the study's name, in the working directory",
    )
    parser.add_argument("--only", metavar="STAGE:RUN", help="execute only this run and its upstream runs")
    _add_job_options(parser)


def _add_reproduce_options(parser: ArgumentParser) -> None:
    parser.add_argument("presets", nargs="*", help="only these presets (default: all)")
    parser.add_argument("-o", "--output", type=Path, default=Path("reproduction"), metavar="DIR")
    _add_job_options(parser)


def _add_init_options(parser: ArgumentParser) -> None:
    parser.add_argument("preset")


def _add_result_options(parser: ArgumentParser) -> None:
    parser.add_argument("result", type=Path, metavar="OUT.h5")


def _add_derived_file_options(parser: ArgumentParser) -> None:
    _add_result_options(parser)
    parser.add_argument(
        "--overwrite", action="store_true", help="allow replacing files that were made from another result"
    )


def _add_report_options(parser: ArgumentParser) -> None:
    _add_derived_file_options(parser)
    parser.add_argument("-o", "--output", type=Path, metavar="OUT.html", help="default: beside the result")
    parser.add_argument(
        "--figures", choices=("png", "pdf", "svg"), help="also save each figure, in OUT-figures/"
    )


def _add_export_options(parser: ArgumentParser) -> None:
    _add_derived_file_options(parser)
    parser.add_argument("--stage", help="default: every stage that has this format")
    parser.add_argument(
        "--format",
        choices=("csv", "vtk", "network", "protocol"),
        default="csv",
        help="tidy tables (default), ParaView files, or networks or loads as input tables",
    )
    parser.add_argument("--run", type=int, action="append", help="only this run; may be repeated")
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help="default: OUT-export/")


# The description and options of each command. Its module in `solver.commands` has the same name.
COMMANDS: dict[str, tuple[str, Callable[[ArgumentParser], None]]] = {
    "list": ("show the presets", lambda _: None),
    "init": ("copy a preset and its input files to the working directory", _add_init_options),
    "check": ("validate a study, and show its stages and warnings", _add_study_options),
    "run": ("run a study; repeat the command to resume it", _add_run_options),
    "status": ("show the progress of a job", _add_result_options),
    "report": ("write the HTML report of a result", _add_report_options),
    "export": ("write a result for other tools", _add_export_options),
    "reproduce": ("run both papers' presets, and evaluate each claim", _add_reproduce_options),
}


def execute_command(command: str, arguments: Namespace, communicator: Communicator) -> int:
    """Run `command` and return its exit status. Expected errors are printed without a traceback."""
    with suppress_console_errors():
        try:
            return int(import_module(f"solver.commands.{command}").run_command(arguments, communicator))
        except StudyError as error:
            status, message = EXIT_BAD_INPUT, f"error: {error}"
        except OutputError as error:
            status, message = EXIT_WRITE_ERROR, f"error: {error}"
            if command in ("run", "reproduce"):
                message = f"{message} {_RESUME_HINT}"
        except RunError as error:  # a worker process has died
            status, message = EXIT_INTERNAL_ERROR, f"error: {error} {_RESUME_HINT}"
        except WalltimeExceededError:
            status, message = EXIT_OUT_OF_TIME, "Stopped at the wall time. Repeat the command to resume."
        if communicator.is_root:
            print(message, file=sys.stderr, flush=True)
        return status


def flush_and_exit(status: int) -> NoReturn:
    """Flush the console, and exit immediately with `status`."""
    with suppress_console_errors():
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
    exit_process(status)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv` and return its exit status. Without `argv`, use `sys.argv` and exit."""
    parser = ArgumentParser(prog="cytomech", description="Design cytoskeletal materials.")
    parser.add_argument("--version", action="version", version=f"cytomech {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (description, add_options) in COMMANDS.items():
        add_options(commands.add_parser(name, help=description, description=description))
    with suppress_console_errors():
        arguments = parser.parse_args(argv, Namespace(owns_process=argv is None))
    prepare_process()
    try:
        status = execute_command(arguments.command, arguments, Communicator())
    except KeyboardInterrupt:
        with suppress_console_errors():
            print("\nInterrupted. Repeat the command to resume.", file=sys.stderr)
        return EXIT_INTERRUPTED
    if argv is None:
        flush_and_exit(status)
    return status
