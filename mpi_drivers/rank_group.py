"""A group of MPI ranks that cooperate on one run.

The leader executes the run. Its followers sleep in `serve_calls` until it calls `call_on_all_ranks`.

An exception on one rank must not leave the others waiting in a collective. So the ranks exchange a failure
flag at each `check_stop` and at the end of each call, and a rank that has failed joins the next exchange. If
the others are blocked inside PETSc and never reach it, that rank aborts the job after a timeout.
"""

import faulthandler
import pickle
import time
from array import array
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import Any

from mpi4py import MPI
from mpi4py.util import pkl5
from threadpoolctl import threadpool_limits

from mpi_drivers.polling import wait_for_request
from solver.core.heartbeat import register_heartbeat_listener, send_heartbeat
from solver.core.rank_group import Argument, RankGroup, Result
from solver.errors import RunError
from solver.studies.execution.worker import describe_failure

FAILURE_TIMEOUT_SECONDS = 30.0  # for the other ranks to reach `check_stop` after one has failed

_MAX_IDLE_POLL_INTERVAL = 0.01  # s
_MAX_BUSY_POLL_INTERVAL = 0.001  # s


class GroupDeadlockError(BaseException):
    """A rank has failed, and its group does not respond. It is no `Exception`, so that it aborts the job."""


class MpiRankGroup(RankGroup):
    """The ranks of `communicator`, whose rank 0 is the leader."""

    def __init__(self, communicator: MPI.Intracomm) -> None:
        self.size, self.rank, self.mpi_communicator = communicator.size, communicator.rank, communicator
        # A separate communicator, which no collective of PETSc can match. pkl5 allows messages over 2 GB.
        self._control = pkl5.Intracomm(communicator.Dup())
        self._crash_dump_path: Path | None = None
        self._caller_context = copy_context()
        self._error: Exception | None = None  # that has stopped the current call on all ranks

    def share_crash_dump(self, path: Path) -> None:
        """Make a crash of any follower write its traceback to `path`."""
        self._crash_dump_path = path

    def call_on_all_ranks(
        self, function: Callable[[Argument, RankGroup], Result], arguments: Sequence[Argument]
    ) -> Result:
        """Call `function(arguments[rank], group)` on every rank, and return the leader's result."""
        if len(arguments) != self.size:
            raise ValueError(f"expected one argument for each of {self.size} ranks, not {len(arguments)}")
        # Pickling comes first, so that its failure leaves no follower waiting.
        calls = [pickle.dumps((function, argument), pickle.HIGHEST_PROTOCOL) for argument in arguments[1:]]
        self._scatter_messages([None, *((call, self._crash_dump_path) for call in calls)])
        del calls
        # Only `check_stop` forwards heartbeats to the job, since only there can all ranks stop together.
        self._caller_context = copy_context()
        with register_heartbeat_listener(lambda: None):
            result: Result = self._run_call(partial(function, arguments[0], self))
        if error := self._error:
            self._error = None  # its traceback refers to the arrays of the call
            raise error
        return result

    def check_stop(self) -> None:
        """Send a heartbeat, and raise on every rank if the job must stop or any rank has failed."""
        if self._error is None:
            try:
                self._caller_context.run(send_heartbeat)
            except Exception as error:
                self._exchange_errors(error)
            else:
                self._exchange_errors(None)
        if self._error:
            raise self._error

    def serve_calls(self) -> int:
        """Execute the leader's calls on a follower, and return the exit status of `release_followers`."""
        while not isinstance(message := self._scatter_messages(None), int):
            call, self._crash_dump_path = message
            self._run_call(partial(self._run_pickled_call, call))
            self._error = message = call = None  # frees the arrays while the rank is idle
        return message

    def release_followers(self, exit_status: int) -> None:
        """End `serve_calls` on every follower."""
        self._scatter_messages([exit_status] * self.size)

    def _scatter_messages(self, messages: list[Any] | None) -> Any:
        wait_for_request(self._control.Ibarrier(), _MAX_IDLE_POLL_INTERVAL)
        return self._control.scatter(messages)

    def _run_pickled_call(self, call: bytes) -> None:
        with ExitStack() as cleanup:
            if self._crash_dump_path:
                faulthandler.enable(cleanup.enter_context(self._crash_dump_path.open("ab")))
                cleanup.callback(faulthandler.disable)
            function, argument = pickle.loads(call)
            cleanup.enter_context(threadpool_limits(1))
            function(argument, self)

    def _run_call(self, call: Callable[[], Any]) -> Any:
        """Return the result of `call`. If it fails on any rank, set `_error` on every rank."""
        result, local_error = None, None
        try:
            result = call()
        except Exception as error:
            local_error = error
        if self._error is None:
            self._exchange_errors(local_error)
        return result

    def _exchange_errors(self, local_error: Exception | None) -> None:
        """If any rank has a `local_error`, set `_error` to the local one or to that of the lowest rank."""
        reason = None
        if local_error:
            reason = f"On rank {self.rank} of the run's {self.size} ranks: {describe_failure(local_error)}"
        deadline = time.monotonic() + FAILURE_TIMEOUT_SECONDS

        def check_timeout() -> None:
            if reason and time.monotonic() > deadline:
                self._record_crash(reason)
                raise GroupDeadlockError(
                    f"{reason} The other ranks did not stop within {FAILURE_TIMEOUT_SECONDS:g} s."
                ) from local_error

        has_failed = array("i", [local_error is not None])
        request = self._control.Iallreduce(MPI.IN_PLACE, has_failed, MPI.MAX)
        wait_for_request(request, _MAX_BUSY_POLL_INTERVAL, check_timeout)
        if has_failed[0]:
            first_reason = next(filter(None, self._control.allgather(reason)))
            self._error = local_error or RunError(first_reason)

    def _record_crash(self, reason: str) -> None:
        """Write a crash dump, so that a run that aborts every job is eventually marked as failed."""
        if self._crash_dump_path:
            with suppress(OSError), self._crash_dump_path.open("a", errors="backslashreplace") as file:
                print(reason, file=file)
