"""The watchdog's thread. It is compiled and calls only C, so it runs while another thread holds the GIL."""

import select
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core.event import Event, Listener
from numpy.typing import NDArray

from solver.core.arrays import Booleans, Floats
from solver.numerics.jit import kernel

STOP_BYTE = 0  # no signal has this number

_POLL_REQUEST = np.dtype([("fd", "i4"), ("events", "i2"), ("revents", "i2")])  # struct pollfd
_POLL_INTERVAL_MILLISECONDS = 200
_OUTPUT_FORWARDING_MICROSECONDS = 200_000  # for an MPI launcher to forward the message
_CLOCK = time.CLOCK_MONOTONIC
_STDERR = 2


def _declare_c_function(name: str, result_type: Any, *argument_types: Any) -> Any:
    return types.ExternalFunction(name, result_type(*argument_types))


_poll = _declare_c_function("poll", types.intc, types.voidptr, types.uintp, types.intc)
_read = _declare_c_function("read", types.intp, types.intc, types.voidptr, types.uintp)
_write = _declare_c_function("write", types.intp, types.intc, types.voidptr, types.uintp)
_close = _declare_c_function("close", types.intc, types.intc)
_usleep = _declare_c_function("usleep", types.intc, types.uintc)
_clock_gettime = _declare_c_function("clock_gettime", types.intc, types.intc, types.voidptr)
_exit = _declare_c_function("_exit", types.void, types.intc)


class CompilationListener(Listener):
    """Calls `on_change` with 1 when Numba acquires its reentrant compiler lock, and with -1 on release."""

    def __init__(self, on_change: Callable[[int], None]) -> None:
        self._on_change = on_change

    def on_start(self, event: Event) -> None:
        """Report that the lock is acquired."""
        self._on_change(1)

    def on_end(self, event: Event) -> None:
        """Report that the lock is released."""
        self._on_change(-1)


def create_poll_request(descriptor: int) -> NDArray[Any]:
    """Return the argument of `poll` that waits for input on `descriptor`."""
    return np.array([(descriptor, select.POLLIN, 0)], _POLL_REQUEST)


@kernel(nogil=True)
def run_watchdog(
    poll_request: NDArray[Any],
    is_running: Booleans,
    step_exit_time: Floats,
    timeout_status: int,
    timeout_message: NDArray[np.uint8],
    signal_timeouts: Floats,
    signal_message: NDArray[np.uint8],
    mpi_abort: Any,
    mpi_world: int,
) -> None:
    """Exit the process at `step_exit_time` or some time after a signal, unless `STOP_BYTE` arrives first.

    Args:
        poll_request: For the pipe that receives the number of each signal, and `STOP_BYTE`.
        is_running: One element, which is set once the thread no longer needs the GIL.
        step_exit_time: One element on the monotonic clock (s), which the main thread keeps changing.
        timeout_status: The exit status at that time. After a signal it is 128 plus the signal's number.
        timeout_message: Written to stderr at that time.
        signal_timeouts: By signal number, the time (s) from the signal to the exit.
        signal_message: Written to stderr at that exit.
        mpi_abort: The C function `MPI_Abort`, or None without MPI.
        mpi_world: The handle of `MPI_COMM_WORLD`.
    """
    received = np.zeros(1, np.uint8)
    timespec = np.zeros(2, np.int64)
    signal_exit_time = np.inf
    signal_number = 0
    is_running[0] = True
    while True:
        has_input = _poll(poll_request.ctypes, 1, _POLL_INTERVAL_MILLISECONDS) > 0
        _clock_gettime(_CLOCK, timespec.ctypes)
        now = timespec[0] + 1e-9 * timespec[1]
        if has_input:
            if _read(poll_request[0].fd, received.ctypes, 1) != 1 or received[0] == STOP_BYTE:
                return
            if now + signal_timeouts[received[0]] < signal_exit_time:
                signal_number = received[0]
                signal_exit_time = now + signal_timeouts[signal_number]
        if now > signal_exit_time:
            status, message = 128 + signal_number, signal_message
            break
        if now > step_exit_time[0]:
            status, message = timeout_status, timeout_message
            break
    _write(_STDERR, message.ctypes, len(message))
    if mpi_abort is not None:
        _usleep(_OUTPUT_FORWARDING_MICROSECONDS)
        _close(_STDERR)  # hides MPI's redundant message
        mpi_abort(mpi_world, status)
    _exit(status)
