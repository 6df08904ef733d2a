"""Comparison of ensemble means by their standard errors."""

import numpy as np
import xarray as xr

from solver.core.arrays import Floats
from solver.storage.record import Status


def are_runs_complete(*stages: xr.Dataset) -> bool:
    """Return whether every run of `stages` has the status done."""
    return all((runs.status.values == Status.DONE).all() for runs in stages)


def is_significantly_greater(larger: Floats, smaller: Floats) -> bool:
    """Return whether the mean of `larger` exceeds that of `smaller` by three standard errors."""
    return bool(
        larger.mean() - smaller.mean()
        > 3 * np.hypot(_compute_standard_error(larger), _compute_standard_error(smaller))
    )


def _compute_standard_error(values: Floats) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values)))
