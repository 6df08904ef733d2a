"""Detection of the branch joints between 3D filaments."""

import numpy as np

from solver.core.arrays import Integers
from solver.errors import RunError
from solver.mechanics.dim3.contacts import PointPairs, compute_arc_offsets, project_points, select_minima
from solver.mechanics.dim3.neighbours import SegmentPairs
from solver.network.filaments import Filaments, compute_norms

_INTERIOR = -1  # instead of the index of a filament end


def find_declared_branches(
    filaments: Filaments, pairs: SegmentPairs, max_gap: float
) -> tuple[PointPairs, Integers]:
    """Join the start of each daughter to its `mother`. Return the branches, and their rows in `pairs`."""
    mother = filaments.mother
    assert mother is not None
    first, second = pairs.segments.T
    rows = np.flatnonzero((mother[first] == second) | (mother[second] == first))
    branches, rows = _project_ends(filaments, pairs, rows, end=0)
    daughter, gap = branches.segments[:, 0], compute_norms(branches.gap)
    candidates = np.flatnonzero((mother[daughter] == branches.segments[:, 1]) & (gap <= max_gap))
    selected = candidates[select_minima(daughter[candidates], gap[candidates])]
    is_detached = (mother >= 0) & (np.bincount(daughter[selected], minlength=len(mother)) == 0)
    if is_detached.any():
        start = ", ".join(f"{value:g}" for value in filaments.start[is_detached.argmax()])
        raise RunError(f"the filament that starts at {start} does not start on its mother.")
    return branches.select(selected), rows[selected]


def infer_branches(
    filaments: Filaments, pairs: SegmentPairs, join_distance: float, exact_distance: float
) -> tuple[PointPairs, Integers]:
    """Infer the branches from the geometry. Return them, and their rows in `pairs`.

    Either end of a filament is joined to a filament within `join_distance` (um) of it. Two filaments are also
    joined at each interior vertex that they share within `exact_distance`.
    """
    at_ends, end_rows = _join_ends(filaments, pairs, join_distance, exact_distance)
    rows = np.flatnonzero(~filaments.is_last[pairs.segments].any(axis=1))
    segments = pairs.segments[rows]
    gap = pairs.offset[rows] + np.diff((filaments.end - filaments.start)[segments], axis=1)[:, 0]
    is_shared = compute_norms(gap) <= exact_distance
    at_vertices = PointPairs(segments, filaments.length[segments], gap).select(is_shared)
    return at_ends.concatenate(at_vertices), np.append(end_rows, rows[is_shared])


def _project_ends(
    filaments: Filaments, pairs: SegmentPairs, rows: Integers, end: int
) -> tuple[PointPairs, Integers]:
    """Project the filament starts (`end` 0) or ends (1) in `pairs[rows]` on the other segment."""
    segments = np.vstack([pairs.segments[rows], pairs.segments[rows, ::-1]])
    has_end = (filaments.is_last if end else filaments.is_first)[segments[:, 0]]
    segments, offset = segments[has_end], np.vstack([pairs.offset[rows], -pairs.offset[rows]])[has_end]
    points = project_points(filaments, segments, offset, end * filaments.length[segments[:, 0]])
    return points, np.tile(rows, 2)[has_end]


def _join_ends(
    filaments: Filaments, pairs: SegmentPairs, join_distance: float, exact_distance: float
) -> tuple[PointPairs, Integers]:
    """Give each filament end at most one joint, such that the joints at one junction form no ring.

    An end prefers the nearest filament that passes it. Ends that only meet each other are all joined to the
    first of their filaments. The ends of filament f have the indices 2 f and 2 f + 1.
    """
    all_rows = np.arange(len(pairs.segments))
    (starts, start_rows), (ends, end_rows) = (
        _project_ends(filaments, pairs, all_rows, end) for end in (0, 1)
    )
    points, rows = starts.concatenate(ends), np.append(start_rows, end_rows)
    source, target = filaments.filament_index[points.segments].T
    source_end = 2 * source + (np.arange(len(rows)) >= len(start_rows))
    gap, filament_count = compute_norms(points.gap), filaments.filament_index[-1] + 1

    # The closest point of each target to each end
    candidates = np.flatnonzero(gap <= join_distance)
    candidates = candidates[
        select_minima((source_end * filament_count + target)[candidates], gap[candidates])
    ]
    points, rows = points.select(candidates), rows[candidates]
    source_end, target, gap = source_end[candidates], target[candidates], gap[candidates]
    arc = compute_arc_offsets(filaments)[points.segments[:, 1]] + points.distance[:, 1]
    remaining_arc = filaments.contour_length[target] - arc
    meets_end = np.minimum(arc, remaining_arc) <= join_distance
    target_end = np.where(meets_end, 2 * target + (remaining_arc < arc), _INTERIOR)

    rank = np.where(meets_end, np.inf, np.maximum(gap, exact_distance))
    selected = select_minima(source_end, rank, target)
    source_end, target, target_end = source_end[selected], target[selected], target_end[selected]

    # Drop the joint to an end whose own joint already connects the two filaments.
    chosen_target = np.full(2 * filament_count + 1, -1)  # _INTERIOR selects the last entry, which stays unset
    chose_end = np.zeros(2 * filament_count + 1, bool)
    chosen_target[source_end], chose_end[source_end] = target, target_end != _INTERIOR
    source = source_end // 2
    is_redundant = np.where(chose_end[target_end], target > source, chosen_target[target_end] == source)
    return points.select(selected[~is_redundant]), rows[selected[~is_redundant]]
