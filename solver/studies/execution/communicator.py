"""The interface between the processes of a job, with its single-process implementation."""

import gc
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn, TypeVar

from solver.errors import OutputError, StudyError

T = TypeVar("T")


def prepare_process() -> None:
    """Default to one BLAS and OpenMP thread, and to fewer garbage collections. Call it before NumPy loads."""
    gc.set_threshold(50_000)  # at the default of 700, collection takes 10% of the import time
    for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")


def exit_process(status: int) -> NoReturn:
    """Exit without Python's slow shutdown. PETSc is finalised, or its MPI would leak shared memory."""
    if petsc := sys.modules.get("petsc4py.PETSc"):
        petsc._finalize()
    os._exit(status)


class MpiAbort(NamedTuple):
    """What a compiled thread needs to terminate every rank of an MPI job."""

    function: Any  # `MPI_Abort` as a ctypes function
    world_handle: int


class Communicator:
    """The collective operations of a job, for one process. The process pool and MPI provide subclasses.

    Every rank must call the same methods in the same order.
    """

    is_root = True
    worker_count = 1  # the number of runs that can execute concurrently
    mpi_abort: MpiAbort | None = None

    def broadcast(self, value: T) -> T:
        """Return rank 0's `value` on every rank."""
        return value

    def iterate_indices(self, count: int) -> Iterator[int]:
        """Yield this rank's part of `range(count)`. Each index goes to the first rank that requests it."""
        return iter(range(count))

    def gather(self, value: T, while_waiting: Callable[[], None]) -> list[T]:
        """Return the `value` of every rank. `while_waiting` is called repeatedly until all have arrived."""
        return [value]

    def run_on_root(self, function: Callable[[], T]) -> T:
        """Call `function` on rank 0. Every rank returns its result, or raises its input or output error."""
        outcome: Any = None
        if self.is_root:
            try:
                outcome = function()
            except (StudyError, OutputError) as error:
                outcome = error
        outcome = self.broadcast(outcome)
        if isinstance(outcome, Exception):
            raise outcome
        result: T = outcome
        return result
