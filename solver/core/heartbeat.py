"""Periodic callbacks from long-running loops, through which a job reports progress and enforces wall time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[], None]] = ContextVar("listener", default=lambda: None)


def send_heartbeat() -> None:
    """Call the registered listener, which may raise to abort the current chunk.

    Every loop that can run for seconds must call this.
    """
    _listener.get()()


@contextmanager
def register_heartbeat_listener(listener: Callable[[], None]) -> Iterator[None]:
    """Call `listener` on every heartbeat inside the `with` block."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
