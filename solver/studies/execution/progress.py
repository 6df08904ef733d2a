"""Progress reporting: a bar on a terminal, and a line every few seconds in a log."""

import math
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from solver.errors import WalltimeExceededError

_MIN_LINE_INTERVAL_SECONDS = 5.0
_MAX_LINE_INTERVAL_SECONDS = 300.0
_BAR_INTERVAL_SECONDS = 0.25
_GRACE_PERIOD_SECONDS = 2.0
_MAX_COMPILATION_SECONDS = 60.0


def format_duration(seconds: float) -> str:
    """Return `seconds` as H:MM:SS, preceded by any days."""
    return str(timedelta(seconds=round(seconds)))


def print_message(message: str) -> None:
    """Print a line to stderr, over any progress bar. A closed pipe is ignored."""
    with suppress(OSError):
        erase_line = "\r\033[K" if sys.stderr and sys.stderr.isatty() else ""
        print(erase_line + message, file=sys.stderr, flush=True)


class StepMonitor:
    """A progress callback for a step that has no checkpoints, such as the merge or the report.

    It prints a message every few seconds if `show_progress` is set, and raises `WalltimeExceededError` after
    `deadline`. A stopped step must restart, so the deadline has a short grace period.
    """

    def __init__(self, label: str, show_progress: bool = True, deadline: float = math.inf) -> None:
        self._label, self._deadline = label, deadline + _GRACE_PERIOD_SECONDS
        self._next_line_time = time.monotonic() + _MIN_LINE_INTERVAL_SECONDS if show_progress else math.inf

    def __call__(self, message: str) -> None:
        now = time.monotonic()
        if now > self._deadline:
            raise WalltimeExceededError
        if now > self._next_line_time:
            self._next_line_time = now + _MIN_LINE_INTERVAL_SECONDS
            print_message(f"{self._label}: {message}")


class _Sample(NamedTuple):
    time: float
    completed: float  # work items, including the fraction of the current one


class Progress:
    """The progress display of one stage.

    Args:
        label: The name of the stage.
        item_count: The number of work items to execute.
        count_ended: Returns how many items have ended on all ranks. If None, only the local run is shown.
        on_terminal: Whether to draw a bar instead of printing lines.
    """

    def __init__(
        self, label: str, item_count: int, count_ended: Callable[[], int] | None, on_terminal: bool
    ) -> None:
        self._label, self._item_count, self._count_ended = label, item_count, count_ended
        self._start_time = self._last_update_time = time.monotonic()
        self._first_sample: _Sample | None = None
        self._last_sample: _Sample | None = None
        self._bar = None
        if on_terminal:
            from tqdm import tqdm

            style = "{desc}: {percentage:3.0f}%|{bar}| {n:.0f}/{total} [{elapsed}<{remaining}]"
            self._bar = tqdm(desc=label, total=item_count, bar_format=style, smoothing=0)

    def show(self, run: int | None = None, fraction: float = 0.0) -> None:
        """Update the display if that is due. This rank has completed `fraction` of run number `run`."""
        now = time.monotonic()
        if now - self._last_update_time < self._get_update_interval(now):
            return
        self._last_update_time = now
        ended_count = self._get_ended_count()
        if self._bar is not None:
            self._bar.update(min(ended_count + fraction, self._item_count) - self._bar.n)
            return
        parts = [f"{ended_count} of {self._item_count} ended"] if self._count_ended else []
        if fraction:
            parts.append(f"run {run} at {fraction:.0%}")
        remaining_seconds = self._estimate_remaining_time(_Sample(now, ended_count + fraction))
        if self._count_ended and remaining_seconds is not None:
            parts.append(f"about {format_duration(remaining_seconds)} to go")
        if parts:
            print_message(f"{self._label}: {', '.join(parts)}")

    def close(self) -> None:
        """Draw the final state of the bar, if there is one."""
        if self._bar is not None:
            self._bar.update(self._get_ended_count() - self._bar.n)
            self._bar.close()

    def _get_ended_count(self) -> int:
        return min(self._count_ended(), self._item_count) if self._count_ended else 0

    def _get_update_interval(self, now: float) -> float:
        """Return an interval (s) that grows with the elapsed time, so that the log of a long job is short."""
        if self._bar is not None:
            return _BAR_INTERVAL_SECONDS
        return min(max(_MIN_LINE_INTERVAL_SECONDS, (now - self._start_time) / 20), _MAX_LINE_INTERVAL_SECONDS)

    def _estimate_remaining_time(self, sample: _Sample) -> float | None:
        """Extrapolate from the first sample after compilation: once a run has ended, or after a minute."""
        if self._last_sample is None or sample.completed != self._last_sample.completed:
            self._last_sample = sample  # the estimate stays constant during a long chunk
        may_be_compiling = sample.time - self._start_time < _MAX_COMPILATION_SECONDS
        if self._first_sample is None or (self._first_sample.completed < 1 and may_be_compiling):
            self._first_sample = self._last_sample
        first, last = self._first_sample, self._last_sample
        if not first.completed < last.completed < self._item_count:
            return None
        seconds_per_item = (last.time - first.time) / (last.completed - first.completed)
        return seconds_per_item * (self._item_count - last.completed)
