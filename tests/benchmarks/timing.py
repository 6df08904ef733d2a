"""One benchmark row, and the clock."""

import time
from typing import NamedTuple


class Row(NamedTuple):
    feature: str
    case: str
    seconds: float
    baseline: str
    baseline_seconds: float


def measure_cpu_seconds(work, repeats=3):
    """The least CPU time of `repeats` calls, so that the first one may compile."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)
