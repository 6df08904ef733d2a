"""Conversion of the arguments of `Filaments` and `Frame` to arrays, with errors that name the argument."""

from typing import Any

import numpy as np

from solver.core.arrays import Floats, Integers
from solver.errors import StudyError


def convert_to_floats(name: str, values: Any) -> Floats:
    """Return `values` as an array of finite numbers."""
    try:
        if np.asarray(values).dtype.kind in "cmM":
            raise TypeError
        array = np.asarray(values, float)
    except (TypeError, ValueError, OverflowError):
        raise StudyError(f"{name}: should be an array of real numbers, with rows of equal length.") from None
    if not np.isfinite(array).all():
        location = f" in row {np.argwhere(~np.isfinite(array))[0, 0]}" if array.ndim else ""
        raise StudyError(f"{name}: the value{location} is not a finite number.")
    return array


def convert_to_rows(name: str, values: Any, *headers: tuple[str, ...]) -> Floats:
    """Return `values` as at least one row of finite numbers, with the columns of one of `headers`."""
    array = convert_to_floats(name, values)
    if array.ndim != 2 or not len(array) or array.shape[1] not in map(len, headers):
        choices = " or of ".join(map(", ".join, headers))
        raise StudyError(f"{name}: should have rows of {choices}, not shape {array.shape}.")
    return array


def convert_to_integers(name: str, values: Any, shape: tuple[int, ...], low: int, high: int) -> Integers:
    """Return `values` as an array of `shape` whose entries are integers from `low` to `high`."""
    array = convert_to_floats(name, values)
    if array.shape != shape:
        raise StudyError(f"{name}: should have shape {shape}, not {array.shape}.")
    is_invalid = (array < low) | (array > high) | (array != np.rint(array))
    if is_invalid.any():
        raise StudyError(
            f"{name}: {array[is_invalid][0]:.15g} in row {np.argwhere(is_invalid)[0, 0]} is not an integer "
            f"from {low} to {high}."
        )
    return array.astype(np.int64)
