"""The distance within which an endpoint is joined to a filament, inferred from the coordinates.

Rounding moves the start of a branch off its mother. It leaves many endpoint gaps below one rounding step.
"""

from typing import NamedTuple

import numpy as np

from solver.core.arrays import Floats, Integers
from solver.errors import RunError
from solver.network.coordinate_precision import detect_rounding_steps
from solver.network.filaments import Filaments, compute_norms

SAMPLE_SIZE = 200  # filaments whose endpoint gaps are measured
# In rounding steps, by dimension: an endpoint and a filament can each move by half a grid cell's diagonal.
MAX_ROUNDING_GAP = {2: 1.42, 3: 1.74}
# The next four are fractions of the mean filament length.
NEGLIGIBLE_JOIN_FRACTION = 1e-4
MAX_JOIN_FRACTION = 0.012  # a larger join distance stiffens grown networks by over 4%
MAX_CURVED_JOIN_FRACTION = 0.002  # of curved filaments, whose gaps may also come from the tracing
COARSE_GRID_FRACTION = 0.1  # a coarser grid suggests coordinates that were typed and not rounded
MAX_INTENTIONAL_GAPS = 9  # endpoint gaps that are tolerated on such a grid


class EndpointGaps(NamedTuple):
    """A cluster of small gaps between endpoints and filaments."""

    fraction: float  # of the filaments that have such a gap
    join_distance: float  # um, a round value that closes the gaps


def compute_exact_join_distance(filaments: Filaments) -> float:
    """Return the join distance (um) for double-precision coordinates, at any scale and origin."""
    max_coordinate = np.abs(filaments.segments).max(initial=0)
    return float(1e-9 * filaments.length.max(initial=0) + 8 * np.spacing(max_coordinate))


def estimate_join_distance(filaments: Filaments) -> float:
    """Return the largest gap (um) that rounding can have opened between an endpoint and a filament.

    Raises:
        RunError: If the rounding is too coarse to distinguish branch points from chance gaps.
    """
    exact_distance = compute_exact_join_distance(filaments)
    has_length = filaments.length > exact_distance
    if has_length.sum() < 2:
        return exact_distance
    if filaments.fibre is not None:
        return _estimate_curved_join_distance(filaments, exact_distance)
    segments, mean_length = filaments.segments[has_length], filaments.length[has_length].mean()
    nonempty = Filaments(segments, filaments.box_width)
    for step in detect_rounding_steps(segments.reshape(2 * len(segments), -1), exact_distance / 2):
        distance = MAX_ROUNDING_GAP[filaments.dimension] * step
        gap_count, free_end_count = _count_rounding_gaps(nonempty, exact_distance, step)
        if distance <= MAX_JOIN_FRACTION * mean_length:
            if gap_count or len(segments) > SAMPLE_SIZE:
                # If the effect is negligible, allow for a previous rounding, such as to single precision.
                return max(distance, min(10 * distance, NEGLIGIBLE_JOIN_FRACTION * mean_length))
            continue
        allowed_gaps = MAX_INTENTIONAL_GAPS if distance > COARSE_GRID_FRACTION * mean_length else 0
        has_collapsed_filaments = np.sum(~has_length) > max(0.1 * len(segments), MAX_INTENTIONAL_GAPS)
        if has_collapsed_filaments or gap_count > max(0.05 * free_end_count, allowed_gaps):
            raise RunError(
                f"the coordinates are rounded to {step:.3g}, which is too coarse to tell which ends are "
                f"joined, with filaments {mean_length:.3g} long on average. Save the table with more digits. "
                f"Or set join_distance = {distance:.2g} to join every end that may be, which overstates the "
                f"stiffness, or join_distance = {exact_distance:.1g} if the coordinates are exact."
            )
    return exact_distance


def _estimate_curved_join_distance(filaments: Filaments, exact_distance: float) -> float:
    """Return a distance that closes a cluster of tiny endpoint gaps, or else `exact_distance`.

    The digits cannot decide, because a tracing may have a point in every pixel of its grid.
    """
    gaps = detect_endpoint_gaps(filaments, exact_distance)
    mean_length = filaments.length.sum() / filaments.is_first.sum()
    limit = min(MAX_CURVED_JOIN_FRACTION * mean_length, 0.1 * filaments.length.mean())
    if gaps is None or gaps.join_distance > limit:
        return exact_distance
    return float(min(5 * gaps.join_distance, limit))  # gaps between larger coordinates have fewer decimals


def _count_rounding_gaps(filaments: Filaments, exact_distance: float, step: float) -> tuple[int, int]:
    """Count the sampled endpoints with a gap under 0.7 `step`, and all those that touch no filament.

    A grid point is either on a grid line or diagonal, or at least 0.707 steps from it.
    """
    gaps = _measure_endpoint_gaps(filaments, _sample_filaments(filaments), step)
    min_gaps = np.array([endpoint_gaps.min(initial=np.inf) for endpoint_gaps in gaps])
    is_free = min_gaps > exact_distance
    return int(np.sum(is_free & (min_gaps < 0.7 * step))), int(np.sum(is_free))


def detect_endpoint_gaps(filaments: Filaments, join_distance: float) -> EndpointGaps | None:
    """Return the cluster of endpoint gaps just above `join_distance` (um), or None if there is none.

    Chance gaps are uniformly distributed, so twice as many lie between d and 3d as below d. A cluster has
    far more below d.
    """
    filaments = filaments.select_segments(filaments.length > join_distance)
    if filaments.is_first.sum() < 2:
        return None
    median_length = np.median(filaments.contour_length[filaments.filament_index[filaments.is_first]])
    sample = _sample_filaments(filaments)
    gaps = np.concatenate(_measure_endpoint_gaps(filaments, sample, 0.1 * median_length))
    gaps = gaps[gaps > join_distance]

    candidates = np.outer(10.0 ** np.arange(-20, 10), [1, 2, 5]).ravel()
    for distance in candidates[(candidates > join_distance) & (candidates < 0.03 * median_length)]:
        inner_count = int(np.sum(gaps <= distance))
        outer_count = int(np.sum(gaps <= 3 * distance)) - inner_count
        chance_margin = 0 if distance < 1e-4 * median_length else 10
        if inner_count >= 0.05 * len(sample) and inner_count > 4 * outer_count + chance_margin:
            return EndpointGaps(min(inner_count / len(sample), 1), float(2 * distance))
    return None


def _sample_filaments(filaments: Filaments) -> Integers:
    """Return the first and last segment of sampled filaments. Sampling by height ignores the row order."""
    rows = np.column_stack([np.flatnonzero(filaments.is_first), np.flatnonzero(filaments.is_last)])
    by_height = np.argsort(filaments.start[rows[:, 0], -1] + filaments.end[rows[:, 1], -1], kind="stable")
    return rows[by_height[np.unique(np.linspace(0, len(rows) - 1, SAMPLE_SIZE).astype(int))]]


def _measure_endpoint_gaps(filaments: Filaments, sample: Integers, radius: float) -> list[Floats]:
    """Return, for each sampled endpoint, its distance to every other filament within `radius`."""
    box_width, filament_index = filaments.box_width, filaments.filament_index
    midpoints, half_vectors = (filaments.start + filaments.end) / 2, (filaments.end - filaments.start) / 2
    bottom = midpoints[:, -1] - np.abs(half_vectors[:, -1]) - radius
    top = midpoints[:, -1] + np.abs(half_vectors[:, -1]) + radius
    gaps = []
    for first, last in sample:
        for endpoint in (filaments.start[first], filaments.end[last]):
            others = np.flatnonzero((bottom <= endpoint[-1]) & (endpoint[-1] <= top))
            others = others[filament_index[others] != filament_index[first]]
            offset, axis = endpoint - midpoints[others], half_vectors[others]
            if box_width is not None:
                offset[:, :-1] -= box_width * np.rint(offset[:, :-1] / box_width)
            along = np.clip(np.einsum("ij,ij->i", offset, axis) / np.einsum("ij,ij->i", axis, axis), -1, 1)
            gap = compute_norms(offset - along[:, None] * axis)
            if filaments.fibre is not None and len(gap):
                gap = np.minimum.reduceat(gap, np.flatnonzero(np.diff(filament_index[others], prepend=-1)))
            gaps.append(gap[gap <= radius])
    return gaps
