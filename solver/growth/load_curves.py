"""Observables as functions of the load, from runs whose load changes in steps."""

from collections.abc import Mapping

import numpy as np

from solver.core.arrays import Arrays, Floats


def load_curves(time: Floats, applied_load: Floats, height: Floats, series: Mapping[str, Floats]) -> Arrays:
    """Average each run over the second half of each load step, when it is nearly stationary.

    Args:
        time: Sample times (s), with shape (time).
        applied_load: The load protocol that all runs have in common, with shape (time).
        height: Barrier heights (um), with shape (run, time).
        series: Other time series by name, each with shape (run, time).

    Returns:
        `load` with shape (step), and `velocity` (um/s) and each of `series` with shape (run, step). Steps
        with fewer than two samples are omitted.
    """
    loads = applied_load[np.isfinite(applied_load)]
    boundaries = np.r_[0, np.flatnonzero(np.diff(loads[:-1])) + 1, len(loads) - 1]
    is_long = np.diff(boundaries) >= 2
    starts, ends = boundaries[:-1][is_long], boundaries[1:][is_long]
    midpoints = (starts + ends) // 2
    curves = {
        "load": loads[starts],
        "velocity": (height[:, ends] - height[:, midpoints]) / (time[ends] - time[midpoints]),
    }
    for name, values in series.items():
        sums = np.cumsum(values, axis=1)
        curves[name] = (sums[:, ends] - sums[:, midpoints]) / (ends - midpoints)
    return curves
