"""Termination of a process whose run ignores Ctrl-C or the wall time.

A run normally stops at its next heartbeat, or when Python handles a signal. A user-defined function in an
infinite loop sends no heartbeat, and if it is compiled, Python never handles the signal. Exiting is safe at
any moment, since finished runs are in the journals.
"""

import math
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import numpy as np

from solver.studies.execution.communicator import MpiAbort

SIGNAL_TIMEOUT_SECONDS = 3.0
WALLTIME_TIMEOUT_SECONDS = 6.0  # longer than the grace period in which a run stops at a heartbeat

_SIGNAL_MESSAGE = (
    f"\nInterrupted. A run did not respond within {SIGNAL_TIMEOUT_SECONDS:g} s, so its process was "
    "terminated. Repeat the command to resume.\n"
)
_WALLTIME_MESSAGE = (
    f"\nA run did not stop within {WALLTIME_TIMEOUT_SECONDS:g} s of the wall time, so its process was "
    "terminated. `cytomech status` names the run. If it has a user-defined function, check that for an "
    "infinite loop. Repeat the command to resume.\n"
)


class Watchdog:
    """A context manager that exits the process if it is still inside the block some time after Ctrl-C.

    Args:
        owns_process: Whether the process is a cytomech command, and not a user's program. Only then are
            `deadline` and SIGTERM enforced. In a user's program Ctrl-C is enforced only where it normally
            ends the program: not in an interactive session, and not with a user-defined signal handler.
        deadline: The end of the wall time, as a value of `time.monotonic`.
        mpi_abort: Terminates the other ranks of an MPI job too.
    """

    def __init__(
        self, owns_process: bool = False, deadline: float = math.inf, mpi_abort: MpiAbort | None = None
    ) -> None:
        self._signals = _select_signals(owns_process)
        self._deadline = deadline if owns_process else math.inf
        self._mpi_abort = mpi_abort
        self._needs_thread = bool(self._signals) or self._deadline < math.inf
        self._step_exit_time = np.array([math.inf])
        self._is_in_step = False
        self._compiler_depth = 0
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @contextmanager
    def watch_step(self) -> Iterator[None]:
        """Enforce the deadline on one step of a simulation. The first call starts the watchdog's thread.

        The timeout counts from the deadline, the start of the step or the end of a compilation, whichever
        is latest, so that a short wall time still allows progress.
        """
        if self._needs_thread:
            self._needs_thread = False
            self._start_thread()
        self._is_in_step = True
        self._reset_timer()
        try:
            yield
        finally:
            self._is_in_step = False
            self._reset_timer()

    def _update_compiler_depth(self, change: int) -> None:
        self._compiler_depth += change
        self._reset_timer()

    def _reset_timer(self) -> None:
        if self._deadline < math.inf and self._is_in_step and not self._compiler_depth:
            remaining_seconds = max(self._deadline - time.monotonic(), 0) + WALLTIME_TIMEOUT_SECONDS
            self._step_exit_time[0] = time.clock_gettime(time.CLOCK_MONOTONIC) + remaining_seconds
        else:
            self._step_exit_time[0] = math.inf

    def _start_thread(self) -> None:
        # Numba is imported late, since a process that only distributes runs does not need it.
        from numba import typeof
        from numba.core.event import install_listener

        from solver.studies.execution.watchdog_kernel import (
            STOP_BYTE,
            CompilationListener,
            create_poll_request,
            run_watchdog,
        )

        read_end, write_end = os.pipe()
        self._cleanup.callback(os.close, read_end)
        self._cleanup.callback(os.close, write_end)
        is_running = np.zeros(1, bool)
        signal_timeouts = np.full(signal.NSIG, math.inf)
        signal_timeouts[list(self._signals)] = SIGNAL_TIMEOUT_SECONDS
        arguments = (
            create_poll_request(read_end),
            is_running,
            self._step_exit_time,
            os.EX_TEMPFAIL,
            np.frombuffer(_WALLTIME_MESSAGE.encode(), np.uint8),
            signal_timeouts,
            np.frombuffer(_SIGNAL_MESSAGE.encode(), np.uint8),
            *(self._mpi_abort or (None, 0)),
        )
        dispatcher: Any = run_watchdog
        if not dispatcher.overloads:  # compile in this thread, so that an error or Ctrl-C is raised
            dispatcher.compile(tuple(map(typeof, arguments)))
        thread = threading.Thread(target=run_watchdog, args=arguments, name="watchdog", daemon=True)
        thread.start()
        self._cleanup.callback(thread.join)
        self._cleanup.callback(os.write, write_end, bytes([STOP_BYTE]))
        while not is_running[0] and thread.is_alive():
            time.sleep(1e-5)
        if self._signals:
            os.set_blocking(write_end, False)
            self._cleanup.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(write_end))
        if self._deadline < math.inf:
            listener = CompilationListener(self._update_compiler_depth)
            self._cleanup.enter_context(install_listener("numba:compiler_lock", listener))


def _select_signals(owns_process: bool) -> tuple[int, ...]:
    """Return the signals after which this process may be terminated."""
    if threading.current_thread() is not threading.main_thread():
        return ()
    if owns_process:
        return signal.SIGINT, signal.SIGTERM
    is_interactive = hasattr(sys, "ps1") or sys.flags.interactive  # IPython and Jupyter set `ps1` too
    if is_interactive or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return ()
    return (signal.SIGINT,)
