"""Clipping of filaments to an axis-aligned box."""

from itertools import product

import numpy as np

from solver.core.arrays import Booleans, Floats
from solver.errors import StudyError
from solver.network.filaments import Filaments

MAX_PERIODIC_IMAGES = 10_000


def crop_filaments(filaments: Filaments, bounds: Floats) -> Filaments:
    """Return the parts of `filaments` within `bounds`: a row of minimum and maximum (um) for each axis.

    A filament that leaves the box and returns becomes two. Finite lateral bounds end the periodicity. The
    result has no `mother`, since a branch point may have been cut off.
    """
    box_width, shifts = filaments.box_width, np.zeros((1, filaments.dimension))
    if box_width is not None and np.isfinite(bounds[:-1]).any():
        lateral = np.where(np.isfinite(bounds[:-1]), bounds[:-1], [0, box_width])
        bounds = np.vstack([lateral, bounds[-1]])
        shifts = _list_periodic_shifts(filaments, lateral, box_width)
        box_width = None
    parts = [_clip_segments(filaments, shift, bounds) for shift in shifts]
    segments, starts_filament = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    if not len(segments):
        points = filaments.segments.reshape(-1, filaments.dimension)
        extents = zip("xyz", points.min(axis=0), points.max(axis=0), strict=False)
        listing = ", ".join(f"{axis} = {low:g} to {high:g}" for axis, low, high in extents)
        raise StudyError(f"crop: no filament lies within the bounds. The sample spans {listing} um.")
    fibre = None if filaments.fibre is None else np.cumsum(starts_filament) - 1
    return Filaments(segments, box_width, fibre=fibre)


def _list_periodic_shifts(filaments: Filaments, lateral_bounds: Floats, box_width: float) -> Floats:
    """Return the translation of every periodic image that can reach into `lateral_bounds`."""
    points = filaments.segments.reshape(-1, filaments.dimension)[:, :-1]
    first = np.floor((lateral_bounds[:, 0] - points.max(axis=0)) / box_width)
    last = np.ceil((lateral_bounds[:, 1] - points.min(axis=0)) / box_width)
    if np.prod(last - first + 1) > MAX_PERIODIC_IMAGES:
        raise StudyError(
            f"crop: the bounds span more than the limit of {MAX_PERIODIC_IMAGES:,} periodic boxes."
        )
    return box_width * np.array(list(product(*map(np.arange, first, last + 1), [0])))


def _clip_segments(filaments: Filaments, shift: Floats, bounds: Floats) -> tuple[Floats, Booleans]:
    """Return the clipped segments of one image (Liang-Barsky), and whether each starts a filament."""
    start, end = filaments.start + shift, filaments.end + shift
    vector, (low, high) = end - start, bounds.T
    is_parallel = vector == 0
    with np.errstate(divide="ignore", invalid="ignore"):
        to_low, to_high = (low - start) / vector, (high - start) / vector
    # The fractions of each segment at which it enters and leaves the box
    entry = np.where(is_parallel, 0, np.minimum(to_low, to_high)).max(axis=1).clip(min=0)
    leave = np.where(is_parallel, 1, np.maximum(to_low, to_high)).min(axis=1).clip(max=1)
    is_outside = (is_parallel & ((start < low) | (start > high))).any(axis=1)
    rows = np.flatnonzero((entry < leave) & ~is_outside)

    start, end, vector, entry, leave = (values[rows] for values in (start, end, vector, entry, leave))
    clipped = np.hstack([start + entry[:, None] * vector, end - (1 - leave[:, None]) * vector])
    starts_filament = filaments.is_first[rows] | (entry > 0) | (np.diff(rows, prepend=-2) > 1)
    return clipped.clip(np.tile(low, 2), np.tile(high, 2)), starts_filament
