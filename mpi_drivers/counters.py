"""The shared counter from which ranks take the indices of their runs.

Neither implementation uses an MPI window: over TCP, Open MPI 4.1 cannot create one, and Open MPI 5 with UCX
cannot free it.
"""

import os
from array import array
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from mpi4py import MPI

_COUNT_BYTES = 8


class PipeCounter:
    """A counter for one node, stored in a named pipe. A rank reads the value and writes its successor.

    No rank waits for another's run to end, and the counter needs neither a lock nor disk space.
    """

    needs_server = False

    def __init__(self, pipe: int) -> None:
        self._pipe = pipe

    def reset_count(self) -> None:
        """Set the counter to 0. Only rank 0 calls this."""
        os.read(self._pipe, _COUNT_BYTES)
        os.write(self._pipe, bytes(_COUNT_BYTES))

    def fetch_and_increment(self) -> int:
        """Atomically return the count and add 1 to it."""
        count = int.from_bytes(os.read(self._pipe, _COUNT_BYTES))
        os.write(self._pipe, (count + 1).to_bytes(_COUNT_BYTES))
        return count

    def serve_request(self) -> bool:
        """Return False, since this counter has no requests."""
        return False


class ServedCounter:
    """A counter for several nodes. Rank 0 holds it and serves the other ranks, so it executes no runs."""

    needs_server = True

    def __init__(self, world: MPI.Intracomm) -> None:
        self._world = world
        self._count = array("q", [0])

    def reset_count(self) -> None:
        """Set the counter to 0. Only rank 0 calls this."""
        self._count[0] = 0

    def fetch_and_increment(self) -> int:
        """Request the count from rank 0, which then adds 1 to it."""
        self._world.Sendrecv(b"", dest=0, recvbuf=self._count, source=0)
        return self._count[0]

    def serve_request(self) -> bool:
        """Answer one pending request on rank 0, and return whether there was one."""
        request = MPI.Status()
        if not self._world.Iprobe(status=request):
            return False
        self._world.Sendrecv(self._count, dest=request.source, recvbuf=bytearray(), source=request.source)
        self._count[0] += 1
        return True


def create_shared_counter(world: MPI.Intracomm) -> PipeCounter | ServedCounter:
    """Return a counter of the same class on every rank. This call is collective."""
    node = world.Split_type(MPI.COMM_TYPE_SHARED)
    is_single_node = node.size == world.size
    node.Free()
    pipe = _open_shared_pipe(world) if is_single_node else None
    return ServedCounter(world) if pipe is None else PipeCounter(pipe)


def _open_shared_pipe(world: MPI.Intracomm) -> int | None:
    """Return the descriptor of a new pipe, or None if any rank cannot open it, as in separate containers."""
    path = pipe = None
    with ExitStack() as cleanup:
        if world.rank == 0:
            with suppress(OSError):
                path = Path(cleanup.enter_context(TemporaryDirectory(prefix="cytomech-")), "counter")
                os.mkfifo(path)
        if path := world.bcast(path):
            with suppress(OSError):
                pipe = os.open(path, os.O_RDWR)
        if not world.allreduce(pipe is not None, MPI.LAND):
            return None
    if pipe is not None and world.rank == 0:
        os.write(pipe, bytes(_COUNT_BYTES))
    return pipe
