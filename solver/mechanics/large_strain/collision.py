"""Pairs of straight segments: which come close, where they are closest, and whether they cross in a step.

Segment i joins the vertices i and i + 1. A pair is two segments and the shift that takes the second to its
periodic image. Lengths are in um.
"""

import math
from typing import NamedTuple

import numpy as np

from solver.core.arrays import Floats, Integers
from solver.mechanics.large_strain.vectors import Vector, add_scaled, compute_dot, read_vector, scale_vector
from solver.numerics.jit import kernel

# A step collides if it takes a pair closer than this fraction of its initial distance.
_COLLISION_FRACTION = 0.1
_MAX_ADVANCEMENTS = 10_000


class SegmentPairs(NamedTuple):
    """Pairs of segments, each with the lower index first."""

    segments: Integers  # (pair, 2)
    shift: Floats  # (pair, 3)


def find_close_pairs(
    start: Floats, end: Floats, segments: Integers, radius: float, box_width: float | None
) -> SegmentPairs:
    """Return each pair of `segments` that may come within `radius` as the vertices go from start to end."""
    corners = np.stack([start[segments], start[segments + 1], end[segments], end[segments + 1]])
    low, high = corners.min(axis=0) - radius / 2, corners.max(axis=0) + radius / 2
    origin = low.min(axis=0)
    cell_size = 1.5 * float(np.mean(high - low))
    if box_width:
        cell_size = box_width / math.ceil(box_width / cell_size)
    first_cell = ((low - origin) // cell_size).astype(np.int64)
    last_cell = ((high - origin) // cell_size).astype(np.int64)
    period = round(box_width / cell_size) if box_width else int(last_cell.max()) + 1
    entries = _list_grid_entries(first_cell, last_cell, period)
    entries = entries[np.argsort(entries[:, 0], kind="stable")]
    pairs = _match_grid_entries(entries, first_cell, low, high, cell_size)
    shift = np.zeros((len(pairs), 3))
    shift[:, :2] = cell_size * pairs[:, 2:]
    return SegmentPairs(segments[pairs[:, :2]], shift)


@kernel
def _list_grid_entries(first_cell: Integers, last_cell: Integers, period: int) -> Integers:
    """Return a row for each grid cell of each bounding box: wrapped cell, box, and unwrapped x, y and z."""
    extent = last_cell - first_cell + 1
    entries = np.empty(((extent[:, 0] * extent[:, 1] * extent[:, 2]).sum(), 5), np.int64)
    count = 0
    for box in range(len(first_cell)):
        for z in range(first_cell[box, 2], last_cell[box, 2] + 1):
            for y in range(first_cell[box, 1], last_cell[box, 1] + 1):
                for x in range(first_cell[box, 0], last_cell[box, 0] + 1):
                    entries[count] = (z * period + y % period) * period + x % period, box, x, y, z
                    count += 1
    return entries


@kernel
def _match_grid_entries(
    entries: Integers, first_cell: Integers, low: Floats, high: Floats, cell_size: float
) -> Integers:
    """Return the overlapping boxes, with the shift of the second in cells along x and y.

    A pair is reported only from the lowest cell that the two boxes share.
    """
    pairs, count = np.empty((4 * len(entries), 4), np.int64), 0
    for one in range(len(entries)):
        if count + len(entries) > len(pairs):
            pairs = np.concatenate((pairs, pairs))
        count = _match_cell(entries, one, first_cell, low, high, cell_size, pairs, count)
    return pairs[:count]


@kernel
def _match_cell(
    entries: Integers,
    one: int,
    first_cell: Integers,
    low: Floats,
    high: Floats,
    cell_size: float,
    pairs: Integers,
    count: int,
) -> int:
    """Append the pairs of entry `one` and the later entries of its cell, and return the new `count`."""
    for other in range(one + 1, len(entries)):
        if entries[other, 0] != entries[one, 0]:
            break
        a, b = entries[one, 1], entries[other, 1]
        is_match = a != b
        for axis in range(3):
            cell = entries[one, 2 + axis]
            shift = cell - entries[other, 2 + axis]
            is_match &= cell == max(first_cell[a, axis], first_cell[b, axis] + shift)
            is_match &= low[a, axis] <= high[b, axis] + shift * cell_size
            is_match &= high[a, axis] >= low[b, axis] + shift * cell_size
        if is_match:
            pairs[count] = a, b, entries[one, 2] - entries[other, 2], entries[one, 3] - entries[other, 3]
            count += 1
    return count


@kernel
def read_pair(vertices: Floats, pairs: SegmentPairs, pair: int) -> tuple[Vector, Vector, Vector]:
    """Return the vectors along the two segments, and the offset from the first's start to the second's."""
    a, b = pairs.segments[pair, 0], pairs.segments[pair, 1]
    start_a, start_b = read_vector(vertices, a), read_vector(vertices, b)
    along_a = add_scaled(read_vector(vertices, a + 1), -1.0, start_a)
    along_b = add_scaled(read_vector(vertices, b + 1), -1.0, start_b)
    return (
        along_a,
        along_b,
        add_scaled(add_scaled(start_b, -1.0, start_a), 1.0, read_vector(pairs.shift, pair)),
    )


@kernel
def project_on_segment(along: Vector, offset: Vector) -> float:
    """Return the fraction of the segment `along` that is closest to the point `offset` from its start."""
    return min(max(compute_dot(offset, along) / compute_dot(along, along), 0.0), 1.0)


@kernel
def find_closest_fractions(along_a: Vector, along_b: Vector, offset: Vector) -> tuple[float, float]:
    """Return the fractions s and t of two segments that minimise |offset + t along_b - s along_a|."""
    aa, ab, bb = compute_dot(along_a, along_a), compute_dot(along_a, along_b), compute_dot(along_b, along_b)
    determinant = aa * bb - ab * ab
    s = 0.0
    if determinant > 1e-12 * aa * bb:
        s = (bb * compute_dot(offset, along_a) - ab * compute_dot(offset, along_b)) / determinant
    s = min(max(s, 0.0), 1.0)
    t = project_on_segment(along_b, add_scaled(scale_vector(s, along_a), -1.0, offset))
    if t == 0 or t == 1:
        s = project_on_segment(along_a, add_scaled(offset, t, along_b))
    return s, t


@kernel
def compute_gap(along_a: Vector, along_b: Vector, offset: Vector, s: float, t: float) -> Vector:
    """Return the vector from the fraction s of the first segment to the fraction t of the second."""
    return add_scaled(add_scaled(offset, t, along_b), -s, along_a)


@kernel
def _compute_distance(along_a: Vector, along_b: Vector, offset: Vector) -> float:
    s, t = find_closest_fractions(along_a, along_b, offset)
    gap = compute_gap(along_a, along_b, offset, s, t)
    return math.sqrt(compute_dot(gap, gap))


@kernel
def find_collision_time(start: Floats, end: Floats, pairs: SegmentPairs, min_distance: float) -> float:
    """Return the fraction of the straight step from `start` to `end` at which a pair first collides, or 1.

    This is conservative advancement: a distance cannot fall faster than the largest relative speed of the
    endpoints. Pairs that start within `min_distance` have no side yet, and are skipped.
    """
    first_time = 1.0
    for pair in range(len(pairs.segments)):
        along_a, along_b, offset = read_pair(start, pairs, pair)
        end_a, end_b, end_offset = read_pair(end, pairs, pair)
        change_a, change_b = add_scaled(end_a, -1.0, along_a), add_scaled(end_b, -1.0, along_b)
        change_offset = add_scaled(end_offset, -1.0, offset)
        speed = 0.0
        for corner in range(4):
            velocity = compute_gap(change_a, change_b, change_offset, float(corner // 2), float(corner % 2))
            speed = max(speed, compute_dot(velocity, velocity))
        speed = math.sqrt(speed)

        distance = _compute_distance(along_a, along_b, offset)
        if distance < min_distance:
            continue
        threshold, time = _COLLISION_FRACTION * min(distance, 1000 * min_distance), 0.0
        for _ in range(_MAX_ADVANCEMENTS):
            time += (distance - threshold / 2) / speed
            if time >= first_time:
                break
            distance = _compute_distance(
                add_scaled(along_a, time, change_a),
                add_scaled(along_b, time, change_b),
                add_scaled(offset, time, change_offset),
            )
            if distance < threshold:
                break
        first_time = min(first_time, time)
    return first_time
