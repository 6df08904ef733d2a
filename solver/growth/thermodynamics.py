"""The speed limit on encoding memory in an ensemble (the paper's Eq. 1): -dS_sys/dt <= <sigma_env> + dI/dt.

Arrays have the shape (run, time), with NaN after the end of a run. Entropies are in units of kB. Capping and
branching are irreversible, so their entropy production is unbounded. It is omitted, and the true right side
is larger than the computed one.
"""

from typing import NamedTuple

import numpy as np

from solver.core.arrays import Floats

DENSITY_BIN_WIDTHS = {2: 0.1, 3: 2.0}  # by dimension, in the units of the front density


class SpeedLimit(NamedTuple):
    """The terms of the speed limit in kB/s, each for the interval that ends at `time` (s)."""

    time: Floats
    encoding: Floats  # -dS_sys/dt, the left side
    dissipation: Floats  # <sigma_env>
    information: Floats  # dI/dt

    @property
    def bound(self) -> Floats:
        """The right side."""
        return self.dissipation + self.information


def compute_system_entropy(front_density: Floats, dimension: int = 2) -> Floats:
    """Return the Shannon entropy (kB) of the binned front density over the runs, at each time."""
    return _estimate_entropies(np.floor(front_density / DENSITY_BIN_WIDTHS[dimension]))


def compute_information_rate(time: Floats, applied_load: Floats) -> Floats:
    """Return H(A_t | A_t-1) / dt (kB/s), where A_t is the load of each interval.

    It is 0 if all runs have the same protocol. If every decision is sampled, it is an upper bound of the
    transfer entropy from the network to the load.
    """
    labels = np.unique(applied_load, return_inverse=True)[1].reshape(applied_load.shape).astype(float)
    current = labels[:, :-1]
    previous = np.where(np.isnan(applied_load[:, 1:]), np.nan, np.pad(current[:, :-1], ((0, 0), (1, 0))))
    pairs = previous * (labels.max() + 1) + current
    return (_estimate_entropies(pairs) - _estimate_entropies(previous)) / np.diff(time)


def speed_limit(
    time: Floats, front_density: Floats, applied_load: Floats, heat: Floats, *, dimension: int = 2
) -> SpeedLimit:
    """Compute both sides of the speed limit until the first run ends, since losing a run changes the entropy.

    `heat` (kT) is that of the complete box: in 3D, multiply the result variable `heat` by the area.
    """
    is_complete = np.isfinite(front_density).all(axis=0)
    time = time[is_complete]
    intervals = np.diff(time)
    return SpeedLimit(
        time[1:],
        -np.diff(compute_system_entropy(front_density[:, is_complete], dimension)) / intervals,
        np.diff(heat[:, is_complete].mean(axis=0)) / intervals,
        compute_information_rate(time, applied_load[:, is_complete]),
    )


def _estimate_entropies(labels: Floats) -> Floats:
    """Return the entropy of each column, plus the Miller-Madow correction (labels seen - 1) / (2 runs)."""
    sorted_labels = np.sort(labels.T, axis=1)
    is_present = np.isfinite(sorted_labels)
    run_counts = is_present.sum(axis=1)
    is_first = is_present.copy()  # marks the first occurrence of each label
    is_first[:, 1:] &= sorted_labels[:, 1:] != sorted_labels[:, :-1]
    column = np.nonzero(is_first)[0]
    label_counts = np.diff(np.flatnonzero(is_first[is_present]), append=run_counts.sum())
    probability = label_counts / run_counts[column]
    entropy = np.bincount(column, -probability * np.log(probability), len(sorted_labels))
    correction = (is_first.sum(axis=1) - 1) / np.maximum(2 * run_counts, 1)
    return np.where(run_counts > 0, entropy + correction, np.nan)
