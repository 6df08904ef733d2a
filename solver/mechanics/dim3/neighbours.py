"""Search for the pairs of 3D segments that pass close to each other, with a cell list.

Segments are cut into short pieces, whose midpoints are sorted into cubic cells. A pair of segments is
reported by the one pair of pieces that contains its closest points, so the result has no duplicates.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from solver.core.arrays import Booleans, Floats, Integers
from solver.core.heartbeat import send_heartbeat
from solver.errors import RunError
from solver.mechanics.connectivity import expand_counts
from solver.network.filaments import Filaments
from solver.numerics.jit import kernel
from solver.numerics.memory import require_memory

PIECE_LENGTH = 6  # in search radii
MAX_PIECES_PER_SEGMENT = 16  # of a segment of the mean length
MAX_CELLS_PER_AXIS = 1e6  # so that a cell's index fits in 64 bits
MAX_PIECE_PAIRS = 1e9  # within single cells; the search of that many takes minutes
BATCH_SIZE = 50_000  # pairs between two heartbeats
BYTES_PER_PAIR = 500  # of the whole contact search
PARALLEL_ANGLE = 1e-7  # radians
UNITS_HINT = "Check scale and joints.distance."

Vector = tuple[float, float, float]


class SegmentPairs(NamedTuple):
    """Pairs of segments of different filaments, with their closest points."""

    segments: Integers  # (pair, 2), ascending
    image: Integers  # (pair, 2): the periodic image of the second segment, in box widths along x and y
    offset: Floats  # (pair, 3), from the start of the first segment to that of the image, in um
    distance: Floats  # (pair, 2): the closest points, along each segment from its start, in um

    def select(self, selection: Booleans | Integers) -> "SegmentPairs":
        """Return the pairs that the mask or index array `selection` selects."""
        return SegmentPairs._make(values[selection] for values in self)


class _Segments(NamedTuple):
    start: Floats
    direction: Floats
    length: Floats
    filament: Integers
    piece_count: Integers


class _Pieces(NamedTuple):
    """Sorted by cell. A piece near the low side of a periodic box has a ghost copy beyond the high side."""

    cell: Integers
    midpoint: Floats  # (piece, 3), in the box
    direction: Floats  # (piece, 3)
    segment: Integers
    index_in_segment: Integers
    image: Integers  # (piece, 2): the box widths that were subtracted from the midpoint
    ghost_axes: Integers  # bit 0 is set for a ghost in x, and bit 1 for a ghost in y


def find_segment_pairs(filaments: Filaments, radius: float) -> SegmentPairs:
    """Find all pairs of segments within `radius` (um) of each other. Every segment must have a length."""
    length, box_width = filaments.length, filaments.box_width
    if box_width is not None and 4 * radius > box_width:
        raise RunError(f"the joint distance {radius:g} um exceeds a quarter of box_width = {box_width:g}.")
    piece_length = max(PIECE_LENGTH * radius, length.mean() / MAX_PIECES_PER_SEGMENT)
    piece_count = np.ceil(length / min(piece_length, (box_width or np.inf) / 5)).astype(np.int64)
    start = np.ascontiguousarray(filaments.start)
    segments = _Segments(start, filaments.direction, length, filaments.filament_index, piece_count)
    cutoff = 1.001 * ((length / piece_count).max() + radius)  # of the distance between two midpoints
    pieces, row_offsets = _sort_pieces(segments, box_width, cutoff)

    batches, next_piece, pair_count = [], 0, 0
    while next_piece < len(pieces.cell):
        send_heartbeat()
        capacity = BATCH_SIZE + len(pieces.cell)  # one piece can add a pair for each other piece
        indices, values = np.empty((capacity, 4), np.int64), np.empty((capacity, 5))
        count, next_piece = _search_cells(
            segments,
            pieces,
            row_offsets,
            next_piece,
            BATCH_SIZE,
            box_width or 0.0,
            cutoff,
            radius,
            indices,
            values,
        )
        batches.append((indices[:count].copy(), values[:count].copy()))
        pair_count += count
        require_memory(BYTES_PER_PAIR * pair_count, "the search for contacts", UNITS_HINT)
    indices, values = map(np.concatenate, zip(*batches, strict=True))
    return SegmentPairs(indices[:, :2], indices[:, 2:], values[:, :3], values[:, 3:])


def _sort_pieces(segments: _Segments, box_width: float | None, cutoff: float) -> tuple[_Pieces, Integers]:
    """Return the pieces, and the cell index offsets of the five rows of cells in a half neighbourhood."""
    segment, index = expand_counts(segments.piece_count)
    distance = (index + 0.5) * (segments.length / segments.piece_count)[segment]
    midpoint = segments.start[segment] + distance[:, None] * segments.direction[segment]
    source, ghost_axes = np.arange(len(segment)), np.zeros(len(segment), np.int64)
    image = np.zeros((len(segment), 2), np.int64)
    if box_width is not None:
        image[:] = np.floor(midpoint[:, :2] / box_width)
        near_axes = (midpoint[:, :2] - box_width * image < cutoff) @ [1, 2]
        copies = [np.flatnonzero(near_axes & axes == axes) for axes in range(4)]
        source, ghost_axes = np.concatenate(copies), np.repeat(np.arange(4), [len(rows) for rows in copies])
        image = image[source] - np.column_stack([ghost_axes & 1, ghost_axes >> 1])
        midpoint = midpoint[source]
        midpoint[:, :2] -= box_width * image

    cell, strides = np.zeros(len(source), np.int64), [1]
    for coordinate in midpoint.T:
        cell_size = max(cutoff, np.ptp(coordinate) / MAX_CELLS_PER_AXIS)
        cell_coordinate = ((coordinate - coordinate.min()) / cell_size).astype(np.int64)
        cell += strides[-1] * cell_coordinate
        strides.append(strides[-1] * (cell_coordinate.max() + 3))  # empty cells separate the rows
    order = np.argsort(cell, kind="stable")
    cell, source = cell[order], source[order]
    cell_counts = np.diff(np.flatnonzero(np.diff(cell, prepend=-1, append=-1)))
    if np.sum(cell_counts.astype(float) ** 2) > MAX_PIECE_PAIRS:
        raise RunError(
            f"up to {cell_counts.max():,} segments lie within {cutoff:.3g} um of each other, "
            f"which is too dense for the contact search. {UNITS_HINT}"
        )
    segment = segment[source]
    pieces = _Pieces(
        cell,
        midpoint[order],
        segments.direction[segment],
        segment,
        index[source],
        image[order],
        ghost_axes[order],
    )
    offsets = np.array(list(product((-1, 0, 1), repeat=2))) @ strides[1:3]
    return pieces, np.sort(offsets[offsets >= 0])


@kernel
def _search_cells(
    segments: _Segments,
    pieces: _Pieces,
    row_offsets: Integers,
    first_piece: int,
    batch_size: int,
    box_width: float,
    cutoff: float,
    radius: float,
    indices: Integers,
    values: Floats,
) -> tuple[int, int]:
    """Write about `batch_size` pairs, from `first_piece` on. Return their count and the next piece.

    A row of `indices` holds the segments and the image. A row of `values` holds the offset and the distances.
    """
    cell, midpoint, direction, image = pieces.cell, pieces.midpoint, pieces.direction, pieces.image
    row_start = np.empty(len(row_offsets), np.int64)
    row_start[:] = first_piece
    count = 0
    for p in range(first_piece, len(cell)):
        if count >= batch_size:
            return count, p
        for row in range(len(row_offsets)):
            # The three cells of a row are consecutive, and advance with p.
            centre = cell[p] + row_offsets[row]
            while row_start[row] < len(cell) and cell[row_start[row]] < centre - 1:
                row_start[row] += 1
            for q in range(max(row_start[row], p + 1), len(cell)):
                if cell[q] > centre + 1:
                    break
                # Necessary: |m| <= cutoff for the midpoints, and |m . n| <= radius |n| for n = d_p x d_q.
                separation = _add_scaled(_get_vector(midpoint, q), -1.0, _get_vector(midpoint, p))
                normal = _cross(_get_vector(direction, p), _get_vector(direction, q))
                normal_limit = 1.001 * radius**2 * (_dot(normal, normal) + PARALLEL_ANGLE**2)
                if (_dot(separation, separation) > cutoff**2) | (
                    _dot(separation, normal) ** 2 > normal_limit
                ):
                    continue
                low, high = (p, q) if pieces.segment[p] < pieces.segment[q] else (q, p)
                a, b = pieces.segment[low], pieces.segment[high]
                if (
                    segments.filament[a] == segments.filament[b]
                    or pieces.ghost_axes[p] & pieces.ghost_axes[q]
                ):
                    continue

                image_x = image[low, 0] - image[high, 0]
                image_y = image[low, 1] - image[high, 1]
                offset = _add_scaled(_get_vector(segments.start, b), -1.0, _get_vector(segments.start, a))
                offset = _add_scaled(offset, box_width, (float(image_x), float(image_y), 0.0))
                s, t, gap_squared = _find_closest_points(
                    _get_vector(direction, low),
                    _get_vector(direction, high),
                    segments.length[a],
                    segments.length[b],
                    offset,
                )
                piece_a = min(
                    int(s / segments.length[a] * segments.piece_count[a]), segments.piece_count[a] - 1
                )
                piece_b = min(
                    int(t / segments.length[b] * segments.piece_count[b]), segments.piece_count[b] - 1
                )
                is_owner = (
                    piece_a == pieces.index_in_segment[low] and piece_b == pieces.index_in_segment[high]
                )
                if is_owner and gap_squared <= radius**2:
                    for column, index in enumerate((a, b, image_x, image_y)):
                        indices[count, column] = index
                    for column, value in enumerate((offset[0], offset[1], offset[2], s, t)):
                        values[count, column] = value
                    count += 1
    return count, len(cell)


@kernel
def _find_closest_points(
    a: Vector, b: Vector, length_a: float, length_b: float, offset: Vector
) -> tuple[float, float, float]:
    """Minimise |offset + t b - s a|^2 on two segments, and return s, t and that minimum.

    Parallel segments are closest at the middle of their overlap.
    """
    cosine, offset_a, offset_b = _dot(a, b), _dot(offset, a), _dot(offset, b)
    normal = _cross(a, b)
    if _dot(normal, normal) < PARALLEL_ANGLE**2:
        s = (_clip(offset_a, length_a) + _clip(offset_a + cosine * length_b, length_a)) / 2
    else:
        s = _clip(_dot(_cross(offset, b), normal) / _dot(normal, normal), length_a)
    t = _clip(cosine * s - offset_b, length_b)
    s = _clip(cosine * t + offset_a, length_a)
    gap = _add_scaled(_add_scaled(offset, t, b), -s, a)
    return s, t, _dot(gap, gap)


def find_contact_intervals(filaments: Filaments, pairs: SegmentPairs, radius: float) -> Floats:
    """Return (pair, 2): the interval of the first segment that is within `radius` of the second, in um.

    The closest points of every pair must be less than `radius` apart.
    """
    segments, offset, closest = pairs.segments.copy(), pairs.offset.copy(), pairs.distance[:, 0].copy()
    return _find_intervals(filaments.direction, filaments.length, segments, offset, closest, radius)


@kernel
def _find_intervals(
    direction: Floats, length: Floats, segments: Integers, offsets: Floats, closest: Floats, radius: float
) -> Floats:
    intervals = np.empty((len(segments), 2))
    for pair in range(len(segments)):
        first, second = segments[pair, 0], segments[pair, 1]
        a, b, offset = (
            _get_vector(direction, first),
            _get_vector(direction, second),
            _get_vector(offsets, pair),
        )
        for end in range(2):
            # The distance g(s) to the second segment is convex, so Newton's method for g(s) = radius
            # converges monotonically from the end: s += (g - radius) / (a . gap / g).
            s = end * length[first]
            for _ in range(60):
                to_start = _add_scaled(offset, -s, a)
                gap = _add_scaled(to_start, _clip(-_dot(to_start, b), length[second]), b)
                gap_length = np.sqrt(_dot(gap, gap))
                if gap_length <= radius * (1 + 1e-11):
                    break
                s += (gap_length - radius) * gap_length / _dot(a, gap)
            # A comparison with NaN is false, so a grazing contact whose slope vanished keeps its closest
            # point.
            is_beyond_closest = (s - closest[pair]) * (2 * end - 1) > 0
            intervals[pair, end] = _clip(s, length[first]) if is_beyond_closest else closest[pair]
    return intervals


@kernel(forceinline=True, _nrt=False)
def _get_vector(vectors: Floats, row: int) -> Vector:
    return vectors[row, 0], vectors[row, 1], vectors[row, 2]


@kernel(forceinline=True)
def _add_scaled(a: Vector, scale: float, b: Vector) -> Vector:
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


@kernel(forceinline=True)
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel(forceinline=True)
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel(forceinline=True)
def _clip(value: float, upper: float) -> float:
    return min(max(value, 0.0), upper)
