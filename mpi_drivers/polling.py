"""Waiting for an MPI request without spinning, so that waiting ranks leave their CPUs to others."""

import time
from collections.abc import Callable

from mpi4py import MPI

# The polling interval is this fraction of the time waited so far, which bounds the relative delay.
_POLL_INTERVAL_FRACTION = 0.02


def wait_for_request(
    request: MPI.Request, max_interval: float, on_poll: Callable[[], bool | None] = lambda: None
) -> None:
    """Test `request` until it completes, and sleep for up to `max_interval` (s) between tests.

    `on_poll` is called after each test. It returns True if it did work, which restarts the short intervals.
    """
    last_activity_time = time.monotonic()
    while not request.Test():
        if on_poll():
            last_activity_time = time.monotonic()
        else:
            time.sleep(min(_POLL_INTERVAL_FRACTION * (time.monotonic() - last_activity_time), max_interval))
