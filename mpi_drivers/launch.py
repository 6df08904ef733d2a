"""Start-up and shutdown of a command on every rank, with checks of the MPI environment."""

import os
import signal
import sys
import time
import traceback
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn

_EXIT_BAD_INPUT = 2  # as in `solver.cli`, which cannot be imported if the package is shadowed
_ROOT_GRACE_PERIOD_SECONDS = 2.0  # after Ctrl-C, for rank 0 to release the output's lock
_OUTPUT_FORWARDING_SECONDS = 0.2  # for the launcher to forward what a rank has printed


class _InterruptHandler:
    """Defers Ctrl-C while MPI initialises and finalises.

    SIGTERM is handled too, since Open MPI forwards Ctrl-C as that signal.
    """

    def __init__(self) -> None:
        self.signal_number = 0
        self._is_enabled = False
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._handle_signal)

    def enable_interrupts(self) -> None:
        self._is_enabled = True
        if self.signal_number:
            self._handle_signal(self.signal_number, None)

    def disable_interrupts(self) -> None:
        self._is_enabled = False

    def _handle_signal(self, number: int, _frame: Any) -> None:
        self.signal_number = self.signal_number or number
        if self._is_enabled:
            raise KeyboardInterrupt


def launch_command(command: str, program: str) -> NoReturn:
    """Run the cytomech `command` with the options in `sys.argv`, and exit with its status on every rank.

    `program` is the name in the usage message.
    """
    interrupts = _InterruptHandler()
    _reject_shadowed_package()
    from solver import cli

    description, add_options = cli.COMMANDS[command]
    parser = ArgumentParser(prog=program, description=description)
    add_options(parser)
    parser.add_argument(
        "--ranks-per-run",
        type=int,
        default=1,
        metavar="N",
        help="solve each large 3D frame on a group of N ranks (default: 1)",
    )
    arguments = parser.parse_args(namespace=Namespace(owns_process=True))
    cli.prepare_process()

    world = _initialise_mpi()
    _validate_ranks_per_run(arguments.ranks_per_run, world)
    try:
        status = _execute_on_ranks(command, arguments, world, interrupts)
    except BaseException:  # without an abort, the other ranks would wait for this one indefinitely
        interrupts.disable_interrupts()
        # The signal number decides, since a library may have converted KeyboardInterrupt to another error.
        if not interrupts.signal_number:
            traceback.print_exc()
            _abort_job(world, cli.EXIT_INTERNAL_ERROR)
        if world is not None and world.rank > 0:
            time.sleep(_ROOT_GRACE_PERIOD_SECONDS)
        print("\nInterrupted. Repeat the command to resume.", file=sys.stderr)
        # The sender of SIGTERM is already terminating the other ranks.
        _abort_job(
            world if interrupts.signal_number == signal.SIGINT else None, 128 + interrupts.signal_number
        )
    if world is None:
        cli.flush_and_exit(status)
    # MPICH disconnects from its launcher in an exit handler. Otherwise the launcher kills the slower ranks.
    sys.exit(status)


def _execute_on_ranks(command: str, arguments: Namespace, world: Any, interrupts: _InterruptHandler) -> int:
    from solver.cli import execute_command
    from solver.studies.execution.communicator import Communicator

    interrupts.enable_interrupts()
    if world is None or world.size == 1:
        status = execute_command(command, arguments, Communicator())
    else:
        status = _execute_in_group(command, arguments, world)
    interrupts.disable_interrupts()
    return status


def _execute_in_group(command: str, arguments: Namespace, world: Any) -> int:
    """Execute the command on the leader of each rank group, while its followers serve its calls."""
    from mpi_drivers.communicator import MpiCommunicator
    from mpi_drivers.rank_group import MpiRankGroup
    from solver.cli import execute_command
    from solver.core.rank_group import RankGroup, use_rank_group

    communicator = MpiCommunicator(world, arguments.ranks_per_run)
    group = MpiRankGroup(communicator.group_ranks)
    if group.rank > 0:
        return group.serve_calls()
    with use_rank_group(group if group.size > 1 else RankGroup()):
        status = execute_command(command, arguments, communicator)
    communicator.wait_for_all()
    group.release_followers(status)
    return status


def _validate_ranks_per_run(ranks_per_run: int, world: Any) -> None:
    rank_count = 1 if world is None else world.size
    if ranks_per_run >= 1 and rank_count % ranks_per_run == 0:
        return
    if world is None or world.rank == 0:
        _exit_with_error(
            f"--ranks-per-run {ranks_per_run}: must be a positive divisor of the rank count, {rank_count}."
        )
    sys.exit(_EXIT_BAD_INPUT)


def _abort_job(world: Any, status: int) -> NoReturn:
    """Terminate every rank with `status`. If one rank simply exited, the launcher would report a kill."""
    from solver.cli import flush_and_exit

    if world is not None:
        time.sleep(_OUTPUT_FORWARDING_SECONDS)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # hides MPI's redundant message
        world.Abort(status)
    flush_and_exit(status)  # MPICH's Abort can return


def _initialise_mpi() -> Any:
    """Return `MPI.COMM_WORLD`, or None if there is no MPI library."""
    rank_count = _count_launched_ranks()
    try:
        import mpi4py

        mpi4py.rc.thread_level = "funneled"  # some transports do not support mpi4py's default, "multiple"
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        if rank_count > 1:
            _exit_with_error(
                f"{rank_count} ranks were launched, but mpi4py finds no MPI library. Load your site's MPI."
            )
        return None
    if MPI.COMM_WORLD.size == 1 and rank_count > 1:
        library = " ".join(MPI.Get_library_version().splitlines()[0].split())
        _exit_with_error(
            f"{rank_count} ranks were launched, but MPI_COMM_WORLD has size 1: the launcher is not from the "
            f"MPI that mpi4py uses ({library}). Use that library's mpirun, or give srun its --mpi option."
        )
    return MPI.COMM_WORLD


def _count_launched_ranks() -> int:
    """Return the rank count of the innermost launcher, since mpirun may run in a shell that srun started."""
    names = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"]
    if "SLURM_PTY_PORT" not in os.environ:  # under `srun --pty`, only one task runs the typed command
        names.append("SLURM_STEP_NUM_TASKS")
    return int(next(filter(None, map(os.environ.get, names)), 1))


def _reject_shadowed_package() -> None:
    """Exit if `solver` is a user's module, which `python -m` finds first in the working directory."""
    spec = find_spec("solver")
    if spec and spec.origin and not (Path(spec.origin).parent / "core" / "simulation.py").exists():
        _exit_with_error(
            f"{spec.origin} hides cytomech's `solver` package. Rename it, or run from another directory."
        )


def _exit_with_error(message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr, flush=True)
    sys.exit(_EXIT_BAD_INPUT)
