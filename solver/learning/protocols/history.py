"""Samples of the most recent simulated cycles, and polynomial extrapolation through them."""

from collections.abc import Sequence
from math import log, prod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from solver.core.arrays import Arrays, Booleans, Floats

_CHECKPOINT_PREFIX = "Sample."
_MAX_DECAY_EXPONENT = 2.0


class Sample(NamedTuple):
    """The state at the end of a simulated cycle. Nodal vectors are flat."""

    cycle: int
    change: Floats  # of the learned quantity during this cycle
    is_free: Booleans  # False for an edge whose stiffness reached a bound
    position: Floats
    force: Floats  # on the nodes
    load: Floats  # the mean effect of the drive: the nodes' mean velocity over the cycle, minus `force`
    unknowns: Floats  # y, in which only m and n are nonzero
    outputs: Floats


def estimate_decay_rate(older: Sample, newer: Sample, cycle_count: int) -> float:
    """Return the rate per cycle at which the norm of the learned change decays, or 0 if it does not.

    The rate is limited so that the decay over `cycle_count` cycles is at most exp(-_MAX_DECAY_EXPONENT).
    """
    is_free = older.is_free & newer.is_free
    older_norm, newer_norm = (float(np.linalg.norm(sample.change * is_free)) for sample in (older, newer))
    if not 0 < newer_norm < older_norm:
        return 0.0
    interval = newer.cycle - older.cycle
    return min(log(older_norm / newer_norm) / interval, _MAX_DECAY_EXPONENT / max(cycle_count, interval))


class Extrapolant:
    """The polynomial through `samples`, evaluated at one cycle or summed over an array of `cycles`.

    Its variable is exp(-decay_rate cycle), which makes it exact for an exponential approach to a fixed point.
    In the limit of a zero `decay_rate`, it is a polynomial in the cycle number.
    """

    def __init__(self, samples: Sequence[Sample], decay_rate: float, cycles: ArrayLike) -> None:
        def transform_cycles(cycles: ArrayLike) -> Floats:
            offsets = np.subtract(cycles, samples[-1].cycle, dtype=float)
            return np.expm1(-decay_rate * offsets) if decay_rate else offsets

        knots, points = (
            transform_cycles([sample.cycle for sample in samples]).tolist(),
            transform_cycles(cycles),
        )
        self._samples = samples
        self._weights = [
            np.sum(prod((points - other) / (knot - other) for other in knots if other != knot))
            for knot in knots
        ]

    def evaluate_field(self, field: str) -> Floats:
        """Return the value for the attribute `field` of the samples."""
        return np.array(self._weights) @ np.array([getattr(sample, field) for sample in self._samples])


def save_samples(samples: Sequence[Sample], checkpoint: Arrays) -> None:
    """Replace the samples in `checkpoint`."""
    for name in [name for name in checkpoint if name.startswith(_CHECKPOINT_PREFIX)]:
        del checkpoint[name]
    for index, sample in enumerate(samples):
        for field, value in sample._asdict().items():
            checkpoint[f"{_CHECKPOINT_PREFIX}{index}.{field}"] = np.asarray(value)


def restore_samples(checkpoint: Arrays) -> list[Sample]:
    """Return the samples that `save_samples` stored in `checkpoint`."""
    count = sum(name.startswith(_CHECKPOINT_PREFIX) for name in checkpoint) // len(Sample._fields)
    return [
        Sample._make(checkpoint[f"{_CHECKPOINT_PREFIX}{index}.{field}"][()] for field in Sample._fields)
        for index in range(count)
    ]
