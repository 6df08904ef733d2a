"""Placement of the contacts between 3D filaments.

A contact region is a stretch of one filament that stays within the contact distance of another. A short
region is one contact, at the closest points. A long one, between nearly parallel filaments, has evenly spaced
contacts, and so a constant stiffness per unit length. Neither depends on how a filament is cut into segments.
"""

from typing import NamedTuple

import numpy as np

from solver.core.arrays import Booleans, Floats, Integers
from solver.errors import RunError
from solver.mechanics.connectivity import expand_counts
from solver.mechanics.dim3.neighbours import PARALLEL_ANGLE, SegmentPairs, find_contact_intervals
from solver.mechanics.parameters import MAX_CONTACTS
from solver.network.filaments import Filaments, compute_norms
from solver.numerics.jit import kernel

CONTACT_SPACING = 5  # in contact distances; 35 nm for actin, which is about its helical repeat
GAP_TOLERANCE = 1e-6  # in contact distances


class PointPairs(NamedTuple):
    """Pairs of points on two segments."""

    segments: Integers  # (pair, 2)
    distance: Floats  # (pair, 2), along each segment from its start, in um
    gap: Floats  # (pair, 3), from the first point to the second, in um

    def select(self, selection: Booleans | Integers) -> "PointPairs":
        """Return the pairs that the mask or index array `selection` selects."""
        return PointPairs._make(values[selection] for values in self)

    def concatenate(self, other: "PointPairs") -> "PointPairs":
        """Return these pairs followed by `other`."""
        return PointPairs._make(map(np.concatenate, zip(self, other, strict=True)))


def project_points(filaments: Filaments, segments: Integers, offset: Floats, distance: Floats) -> PointPairs:
    """Pair the point at `distance` along each first segment with the closest point of the second.

    `offset` is the vector between the starts of the two `segments`.
    """
    first, second = segments.T
    to_start, direction = offset - distance[:, None] * filaments.direction[first], filaments.direction[second]
    projection = np.clip(-np.einsum("ij,ij->i", to_start, direction), 0, filaments.length[second])
    gap = to_start + projection[:, None] * direction
    return PointPairs(segments, np.column_stack([distance, projection]), gap)


def compute_arc_offsets(filaments: Filaments) -> Floats:
    """Return the arc length (um) from the start of its filament to the start of each segment."""
    total = np.cumsum(filaments.length) - filaments.length
    return total - np.maximum.accumulate(np.where(filaments.is_first, total, 0))


def select_minima(group: Integers, *keys: Floats | Integers | Booleans) -> Integers:
    """Return the row with the smallest `keys`, compared in order, in each non-negative `group`."""
    order = np.lexsort((*keys[::-1], group))
    return order[np.diff(group[order], prepend=-1) != 0]


def find_contacts(
    filaments: Filaments, pairs: SegmentPairs, has_branch: Booleans, contact_distance: float
) -> PointPairs:
    """Return the contacts of `pairs`, each with a non-zero gap along its normal.

    A short region in which a pair `has_branch` is that branch, and has no contact.
    """
    closest = project_points(filaments, pairs.segments, pairs.offset, pairs.distance[:, 0])
    rows = np.flatnonzero(compute_norms(closest.gap) < contact_distance)
    if not len(rows):
        return closest.select(rows)
    tolerance = GAP_TOLERANCE * contact_distance
    arc_offset = compute_arc_offsets(filaments)[pairs.segments[:, 0]]
    intervals = arc_offset[rows, None] + find_contact_intervals(
        filaments, pairs.select(rows), contact_distance
    )
    order, region = _merge_intervals(filaments, pairs.select(rows), intervals, tolerance)
    rows, (low, high) = rows[order], intervals[order].T

    region_starts = np.flatnonzero(np.diff(region, prepend=-1))
    region_low = low[region_starts]
    region_length = np.maximum.reduceat(high, region_starts) - region_low
    count = np.maximum(np.rint(region_length / (CONTACT_SPACING * contact_distance)), 1).astype(np.int64)
    spacing = np.maximum(region_length / count, tolerance)
    count[(count == 1) & np.logical_or.reduceat(has_branch[rows], region_starts)] = 0
    if count.sum() > MAX_CONTACTS:
        raise RunError(f"the number of contacts between filaments exceeds the limit of {MAX_CONTACTS:,}.")
    first_contact = np.cumsum(count) - count

    # Contact j of a region lies at region_low + (j + 1/2) spacing. Each pair that covers it is a candidate.
    first_index = np.ceil((low - tolerance - region_low[region]) / spacing[region] - 0.5).clip(0)
    last_index = np.floor((high + tolerance - region_low[region]) / spacing[region] - 0.5)
    candidate_counts = (np.minimum(last_index + 1, count[region]) - first_index).clip(0).astype(np.int64)
    candidate, index = expand_counts(candidate_counts)
    index += first_index[candidate].astype(np.int64)
    spaced_rows, spaced_region = rows[candidate], region[candidate]
    distance = region_low[spaced_region] + (index + 0.5) * spacing[spaced_region] - arc_offset[spaced_rows]
    distance = np.clip(distance, 0, filaments.length[pairs.segments[spaced_rows, 0]])
    spaced = project_points(filaments, pairs.segments[spaced_rows], pairs.offset[spaced_rows], distance)

    # A single contact moves to the closest points, unless the middle of its region is as close.
    is_single = count[region] == 1
    single = closest.select(rows[is_single])
    contact = np.append(first_contact[spaced_region] + index, first_contact[region[is_single]])
    score = np.append(compute_norms(spaced.gap), compute_norms(single.gap) + 1e-3 * tolerance)
    contacts = spaced.concatenate(single).select(select_minima(contact, score))
    return _separate_intersections(filaments, contacts, tolerance)


def _merge_intervals(
    filaments: Filaments, pairs: SegmentPairs, intervals: Floats, tolerance: float
) -> tuple[Integers, Integers]:
    """Return the order of `pairs` by region and arc length, and the region of each pair in that order."""
    first, second = filaments.filament_index[pairs.segments].T
    filament_pair = first * (filaments.filament_index[-1] + 1) + second
    image = pairs.image @ [1 << 32, 1]
    order = np.lexsort((intervals[:, 0], image, filament_pair))
    is_new_group = np.append(True, (np.diff(filament_pair[order]) != 0) | (np.diff(image[order]) != 0))
    return order, _label_regions(is_new_group, intervals[order], tolerance)


@kernel
def _label_regions(is_new_group: Booleans, intervals: Floats, tolerance: float) -> Integers:
    """Number the unions of overlapping `intervals`, which are sorted by lower end within each group."""
    regions = np.empty(len(intervals), np.int64)
    region, region_high = -1, 0.0
    for row in range(len(intervals)):
        if is_new_group[row] or intervals[row, 0] > region_high + tolerance:
            region += 1
            region_high = intervals[row, 1]
        region_high = max(region_high, intervals[row, 1])
        regions[row] = region
    return regions


def _separate_intersections(filaments: Filaments, contacts: PointPairs, min_gap: float) -> PointPairs:
    """Give contacts whose axes intersect the gap `min_gap`, along the common normal of their segments."""
    intersects = compute_norms(contacts.gap) < min_gap
    first, second = filaments.direction[contacts.segments[intersects].T]
    normal = np.cross(first, second)
    # Collinear segments press end on end.
    normal = np.where(compute_norms(normal)[:, None] > PARALLEL_ANGLE, normal, first)
    contacts.gap[intersects] = min_gap * normal / compute_norms(normal)[:, None]
    return contacts
