"""Reliable delivery of Ctrl-C around compiled libraries that call back into Python."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import FrameType


@contextmanager
def record_interrupts(defer: bool) -> Iterator[Callable[[], None]]:
    """Record the exceptions of the SIGINT and SIGTERM handlers, and yield a function that raises the first.

    It is also raised at the end of the block. This is needed because a library may suppress a
    `KeyboardInterrupt`, or convert it into another exception.

    Args:
        defer: Do not raise from the signal handler. HDF5 cannot recover from an exception inside a write.
    """
    interrupts: list[BaseException] = []

    def handle_signal(
        previous_handler: Callable[[int, FrameType | None], object], number: int, frame: FrameType | None
    ) -> None:
        try:
            previous_handler(number, frame)
        except BaseException as interrupt:
            interrupts.append(interrupt)
            if not defer:
                raise

    def raise_interrupt() -> None:
        if interrupts:
            raise interrupts[0]

    is_main_thread = threading.current_thread() is threading.main_thread()
    with ExitStack() as cleanup:
        for number in (signal.SIGINT, signal.SIGTERM):
            if is_main_thread and callable(handler := signal.getsignal(number)):
                cleanup.callback(signal.signal, number, handler)
                signal.signal(number, partial(handle_signal, handler))
        yield raise_interrupt
    raise_interrupt()
