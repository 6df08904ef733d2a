"""Search for the points where 2D segments cross or touch, with a cell list."""

from typing import NamedTuple

import numpy as np

from solver.core.arrays import Booleans, Floats, Integers
from solver.errors import RunError
from solver.mechanics.connectivity import expand_counts
from solver.mechanics.parameters import MAX_CONTACTS
from solver.numerics.jit import kernel

CROSSING = -1
_MAX_PAIR_CONTACTS = 4  # each end of each of two segments


class Contacts(NamedTuple):
    """One row per crossing, and one per segment end that lies on another segment."""

    segments: Integers  # (contact, 2)
    distance: Floats  # (contact, 2), along each of the two segments from its start, in um
    end: Integers  # CROSSING, or the end (0 or 1) of the first segment that lies on the second


def find_contacts(segments: Floats, box_width: float | None, tolerance: float) -> Contacts:
    """Find all contacts of `segments`, which are rows of x0, y0, x1, y1 and periodic in x with `box_width`.

    An end lies on a segment if it is within `tolerance` (um) of it.
    """
    x0, y0, x1, y1 = segments.T
    length = np.hypot(x1 - x0, y1 - y0)
    lines = np.column_stack([x0, y0, (x1 - x0) / length, (y1 - y0) / length, length])
    bounds = np.column_stack([np.minimum(x0, x1), np.minimum(y0, y1), np.maximum(x0, x1), np.maximum(y0, y1)])
    bounds += [-tolerance, -tolerance, tolerance, tolerance]

    segment = np.arange(len(segments))
    is_image = np.zeros(len(segments), bool)
    if box_width is not None:
        # Each segment starts in the box, and has a periodic image for each boundary that it crosses.
        first_box, last_box = np.floor(bounds[:, ::2].T / box_width).astype(np.int64)
        segment, image = expand_counts(last_box - first_box + 1)
        is_image, offset = image > 0, (first_box[segment] + image) * box_width
        lines, bounds = lines[segment], bounds[segment]
        lines[:, 0] -= offset
        bounds[:, ::2] -= offset[:, None]

    corner_flags, cell_start, members = _build_cell_list(bounds)
    capacity = 16 * len(lines)
    while True:
        rows = np.empty((capacity, 5))
        count = _search_cells(lines, bounds, is_image, corner_flags, cell_start, members, tolerance, rows)
        if count + _MAX_PAIR_CONTACTS <= capacity:
            break
        if count > MAX_CONTACTS:
            raise RunError(f"the number of contacts between filaments exceeds the limit of {MAX_CONTACTS:,}.")
        capacity = min(4 * capacity, MAX_CONTACTS + 2 * _MAX_PAIR_CONTACTS)
    rows = rows[:count]
    return Contacts(segment[rows[:, :2].astype(np.int64)], rows[:, 2:4], rows[:, 4].astype(np.int64))


def _build_cell_list(bounds: Floats) -> tuple[Integers, Integers, Integers]:
    """Sort the bounding boxes into the square cells that they overlap.

    Returns:
        The corner flags of each member, where bit 0 (x) or bit 1 (y) is set if its box begins in that cell;
        the start of each occupied cell among the members; and the box of each member.
    """
    extent = bounds[:, 2:] - bounds[:, :2]
    cell_size = np.sqrt(np.mean(np.sum(extent**2, axis=1)))
    left, bottom, right, top = np.floor(bounds.T / cell_size).astype(np.int64)
    width = right - left + 1
    box, index = expand_counts(width * (top - bottom + 1))
    row, column = np.divmod(index, width[box])
    cell = (bottom[box] + row) * (right.max() - left.min() + 1) + left[box] + column
    order = np.argsort(cell, kind="stable")
    cell_start = np.concatenate([[0], np.flatnonzero(np.diff(cell[order])) + 1, [len(cell)]])
    return ((column == 0) + 2 * (row == 0))[order], cell_start, box[order]


@kernel
def _search_cells(
    lines: Floats,
    bounds: Floats,
    is_image: Booleans,
    corner_flags: Integers,
    cell_start: Integers,
    members: Integers,
    tolerance: float,
    rows: Floats,
) -> int:
    """Write (line, line, distance, distance, end) to `rows` until it may overflow, and return the count."""
    count = 0
    for cell in range(len(cell_start) - 1):
        for first in range(cell_start[cell], cell_start[cell + 1]):
            i = members[first]
            for second in range(first + 1, cell_start[cell + 1]):
                j = members[second]
                # A pair is tested once, in the cell where the overlap of its bounding boxes begins.
                is_owner = (corner_flags[first] | corner_flags[second] == 3) & ~(is_image[i] & is_image[j])
                overlaps_in_x = (bounds[i, 0] <= bounds[j, 2]) & (bounds[j, 0] <= bounds[i, 2])
                overlaps_in_y = (bounds[i, 1] <= bounds[j, 3]) & (bounds[j, 1] <= bounds[i, 3])
                if not is_owner & overlaps_in_x & overlaps_in_y:
                    continue
                if count + _MAX_PAIR_CONTACTS > len(rows):
                    return count

                # An end touches a line if normal^2 + (axial - clip(axial, 0, length))^2 <= tolerance^2.
                axial_i0, normal_i0, axial_i1, normal_i1 = _project_ends(lines, i, j)
                axial_j0, normal_j0, axial_j1, normal_j1 = _project_ends(lines, j, i)
                initial_count = count
                for line, target, end, axial, normal in (
                    (i, j, 0, axial_i0, normal_i0),
                    (i, j, 1, axial_i1, normal_i1),
                    (j, i, 0, axial_j0, normal_j0),
                    (j, i, 1, axial_j1, normal_j1),
                ):
                    nearest = min(max(axial, 0.0), lines[target, 4])
                    if normal**2 + (axial - nearest) ** 2 <= tolerance**2:
                        _write_row(rows, count, line, target, end * lines[line, 4], nearest, end)
                        count += 1

                # Two lines cross if the ends of each lie on opposite sides of the other.
                if count == initial_count and normal_i0 * normal_i1 < 0 and normal_j0 * normal_j1 < 0:
                    fraction = normal_i0 / (normal_i0 - normal_i1)
                    distance_j = axial_i0 + fraction * (axial_i1 - axial_i0)
                    if 0 < distance_j < lines[j, 4]:  # rounding lets distant collinear lines pass that test
                        _write_row(rows, count, i, j, fraction * lines[i, 4], distance_j, CROSSING)
                        count += 1
    return count


@kernel(inline="always")
def _write_row(
    rows: Floats, row: int, line: int, target: int, distance: float, target_distance: float, end: int
) -> None:
    rows[row, 0] = line
    rows[row, 1] = target
    rows[row, 2] = distance
    rows[row, 3] = target_distance
    rows[row, 4] = end


@kernel(inline="always")
def _project_ends(lines: Floats, line: int, target: int) -> tuple[float, float, float, float]:
    """Return the axial and normal coordinates of both ends of `line` in the axes of `target`.

    A row of `lines` is x, y, cosine, sine and length.
    """
    cosine, sine = lines[target, 2], lines[target, 3]
    x0, y0 = lines[line, 0] - lines[target, 0], lines[line, 1] - lines[target, 1]
    x1, y1 = x0 + lines[line, 2] * lines[line, 4], y0 + lines[line, 3] * lines[line, 4]
    return x0 * cosine + y0 * sine, y0 * cosine - x0 * sine, x1 * cosine + y1 * sine, y1 * cosine - x1 * sine
