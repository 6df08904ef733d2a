"""The group of MPI ranks that cooperate on one run, with its single-rank implementation.

Only the group's leader, rank 0, executes a run. The other ranks wait for its collective calls.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from solver.core.heartbeat import send_heartbeat

Argument = TypeVar("Argument")
Result = TypeVar("Result")


class RankGroup:
    """A group of one rank, which needs no MPI. `mpi_drivers` provides a subclass for several."""

    size = 1
    rank = 0
    mpi_communicator: Any = None  # opaque outside `mpi_drivers`; `get_petsc_communicator` converts it

    def call_on_all_ranks(
        self, function: Callable[[Argument, "RankGroup"], Result], arguments: Sequence[Argument]
    ) -> Result:
        """Call `function(arguments[rank], group)` on every rank, and return the leader's result.

        Only the leader calls this. An exception on any rank is raised here.

        Args:
            function: A module-level function, or a `functools.partial` of one, since it is pickled.
            arguments: One picklable value for each rank.
        """
        (argument,) = arguments
        return function(argument, self)

    def check_stop(self) -> None:
        """Send a heartbeat, and raise on every rank if the job must stop or any rank has failed.

        This is collective: inside `call_on_all_ranks`, every rank must call it equally often. Call it in each
        iteration of a long loop, and between local work that can raise and the next PETSc collective.
        """
        send_heartbeat()

    def share_crash_dump(self, path: Path) -> None:
        """Make a crash of any other rank write its traceback to `path`, as a crash of the leader does."""


_SINGLE_RANK = RankGroup()
_current_group: ContextVar[RankGroup] = ContextVar("rank_group", default=_SINGLE_RANK)


def get_rank_group() -> RankGroup:
    """Return the group of the current run, which has one rank unless the job has `--ranks-per-run`."""
    return _current_group.get()


@contextmanager
def use_rank_group(group: RankGroup) -> Iterator[None]:
    """Make `group` the result of `get_rank_group` inside the block."""
    token = _current_group.set(group)
    try:
        yield
    finally:
        _current_group.reset(token)
