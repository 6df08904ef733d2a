"""MPI ranks as a `Communicator`. The leader of each rank group takes its next run from a shared counter."""

import ctypes
from collections.abc import Callable, Iterator
from typing import TypeVar

from mpi4py import MPI

from mpi_drivers.counters import create_shared_counter
from mpi_drivers.polling import wait_for_request
from solver.studies.execution.communicator import Communicator, MpiAbort

T = TypeVar("T")

_MAX_POLL_INTERVAL = 0.05  # s
_MAX_SERVER_POLL_INTERVAL = 0.001  # s


class MpiCommunicator(Communicator):
    """The communicator of a job on the two or more ranks of `world`.

    Consecutive ranks form groups of `ranks_per_run`, which must divide the size of `world`. Only the group
    leaders, which are all ranks by default, may call the methods. If rank 0 must serve the counter, it leaves
    the first group, so that the rest of that group still executes runs.
    """

    def __init__(self, world: MPI.Intracomm, ranks_per_run: int = 1) -> None:
        self.is_root = world.rank == 0
        self._counter = create_shared_counter(world)
        has_server = self._counter.needs_server and world.size > ranks_per_run
        self._is_server = has_server and self.is_root
        group_index = 0 if self._is_server else 1 + world.rank // ranks_per_run
        self.group_ranks = MPI.Intracomm(world.Split(group_index, world.rank))
        is_leader = self.group_ranks.rank == 0
        self._leaders = MPI.Intracomm(world.Split(0 if is_leader else MPI.UNDEFINED, world.rank))
        if is_leader:
            self.worker_count = self._leaders.size - 1 if has_server else self._leaders.size
        abort_type = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_ssize_t, ctypes.c_int)
        self.mpi_abort = MpiAbort(abort_type(("MPI_Abort", ctypes.CDLL(MPI.__file__))), world.handle)

    def broadcast(self, value: T) -> T:
        """Return rank 0's `value` on every leader."""
        self.wait_for_all()
        root_value: T = self._leaders.bcast(value)
        return root_value

    def iterate_indices(self, count: int) -> Iterator[int]:
        """Yield indices from the shared counter. A rank that serves the counter gets none."""
        if self._leaders.size == 1:
            yield from range(count)
            return
        if self.is_root:
            self._counter.reset_count()
        self.wait_for_all()
        while not self._is_server and (index := self._counter.fetch_and_increment()) < count:
            yield index

    def gather(self, value: T, while_waiting: Callable[[], None]) -> list[T]:
        """Return the `value` of every leader. `while_waiting` is called repeatedly until all have arrived."""
        self.wait_for_all(while_waiting)
        return self._leaders.allgather(value)

    def wait_for_all(self, while_waiting: Callable[[], None] = lambda: None) -> None:
        """Wait at a barrier that sleeps, where `MPI_Barrier` would spin, and serve the counter meanwhile."""

        def handle_poll() -> bool:
            while_waiting()
            return self._is_server and self._counter.serve_request()

        max_interval = _MAX_SERVER_POLL_INTERVAL if self._is_server else _MAX_POLL_INTERVAL
        wait_for_request(self._leaders.Ibarrier(), max_interval, handle_poll)
