"""What every parser of filament points returns, and the steps that they share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from solver.core.arrays import Floats, Integers
from solver.tables.formats.numeric_text import FormatError

MAX_POINTS = 2_000_000  # in one time frame


class Polylines(NamedTuple):
    """The points of filaments, in the units of their file."""

    points: Floats  # (point, axis), with each filament's points together and in order
    filament_index: Integers  # (point), non-decreasing
    units: dict[str, str]  # the unit of each of the axes x, y and z; "" is um
    warnings: tuple[str, ...] = ()
    lines: Integers | None = None  # (point), the line or row of a table
    column_summary: str = ""  # the role of each column of a table


def validate_point_count(point_count: int) -> None:
    """Raise `FormatError` if a time frame has no points, or more than `MAX_POINTS`."""
    if point_count > MAX_POINTS:
        raise FormatError(f"{point_count:,} points exceed the limit of {MAX_POINTS:,} points in one frame.")
    if point_count < 1:
        raise FormatError("the frame has no filament points.")


def select_frame(frame_numbers: Sequence[float] | Floats, requested: int | None) -> float:
    """Return the number of the `requested` time frame. -1 is the last, and None requires a single frame."""
    available = np.unique(frame_numbers)
    first, last = available[0], available[-1]
    listing = f"frames {first:g} to {last:g}" if len(available) > 1 else f"only frame {first:g}"
    if requested is None and len(available) > 1:
        raise FormatError(
            f"it holds {listing}. Choose one with points_frame, or -1 for the last. In read_filaments it is "
            "called frame."
        )
    if requested is None or requested == -1:
        return float(last)
    if requested not in available:
        raise FormatError(f"points_frame is {requested}, which it lacks: it holds {listing}.")
    return requested


def index_runs(*ids: Floats) -> Integers:
    """Number the runs of consecutive rows in which none of the `ids` changes, from 0."""
    has_changed = np.any([values[1:] != values[:-1] for values in ids], axis=0)
    return np.append(0, np.cumsum(has_changed))
