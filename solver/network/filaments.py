"""Filaments as straight segments in 2D or 3D: the output of growth and the input of mechanics."""

from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from solver.core.arrays import Arrays, Booleans, Floats, Integers

# The names that results and tables give to the columns of `Filaments.segments`
ENDPOINT_COLUMNS_2D = ("x0", "y0", "x1", "y1")
ENDPOINT_COLUMNS_3D = ("x0", "y0", "z0", "x1", "y1", "z1")


def get_endpoint_columns(columns: Container[str]) -> tuple[str, ...]:
    """Return the 3D endpoint names if `columns` includes z0, and the 2D names otherwise."""
    return ENDPOINT_COLUMNS_3D if "z0" in columns else ENDPOINT_COLUMNS_2D


def compute_norms(vectors: Floats) -> Floats:
    """Return the Euclidean norm of each 2D or 3D row of `vectors`, without overflow or underflow."""
    xy_norms = np.hypot(vectors[:, 0], vectors[:, 1])
    return xy_norms if vectors.shape[1] == 2 else np.hypot(xy_norms, vectors[:, 2])


def wrap_points(points: Floats, box_width: float | None) -> Floats:
    """Wrap every coordinate except the height into [0, box_width). With no `box_width`, do nothing."""
    if box_width is None:
        return points
    # The first modulo of a tiny negative value rounds up to box_width, so a second one is needed.
    return np.column_stack([points[:, :-1] % box_width % box_width, points[:, -1]])


@dataclass(frozen=True, eq=False)
class Filaments:
    """Straight or curved filaments, stored as straight segments. `solver.Filaments` adds validation.

    The last coordinate is the height. If `box_width` is set, the other coordinates are periodic, and a
    segment's second endpoint is not wrapped.
    """

    segments: Floats  # rows of x0, y0, x1, y1 or of x0, y0, z0, x1, y1, z1, in um
    box_width: float | None = None  # um
    mother: Integers | None = None  # (segment), the segment from which it branches, or -1
    fibre: Integers | None = None  # (segment), the non-decreasing index of its curved filament

    def __post_init__(self) -> None:
        object.__setattr__(self, "segments", np.asarray(self.segments, float))

    @classmethod
    def from_columns(cls, columns: Arrays, box_width: float | None) -> Self:
        """Build filaments from the result variables x0, y0, ... and, if present, mother."""
        segments = np.column_stack([columns[name] for name in get_endpoint_columns(columns)])
        return cls(segments, box_width, columns["mother"].astype(np.int64) if "mother" in columns else None)

    @property
    def dimension(self) -> int:
        """The number of coordinates of a point: 2 or 3."""
        return self.segments.shape[1] // 2

    @property
    def start(self) -> Floats:
        """The first endpoint of each segment, in um."""
        return self.segments[:, : self.dimension]

    @property
    def end(self) -> Floats:
        """The second endpoint of each segment, in um."""
        return self.segments[:, self.dimension :]

    @cached_property
    def length(self) -> Floats:
        """The length of each segment, in um."""
        return compute_norms(self.end - self.start)

    @cached_property
    def direction(self) -> Floats:
        """The unit vector from the start to the end of each segment."""
        return (self.end - self.start) / self.length[:, None]

    @cached_property
    def filament_index(self) -> Integers:
        """The index of the straight or curved filament to which each segment belongs."""
        return np.arange(len(self.segments)) if self.fibre is None else self.fibre

    @cached_property
    def is_first(self) -> Booleans:
        """Whether each segment is the first of its filament."""
        return np.diff(self.filament_index, prepend=-1) != 0

    @property
    def is_last(self) -> Booleans:
        """Whether each segment is the last of its filament."""
        return np.roll(self.is_first, -1)

    @property
    def contour_length(self) -> Floats:
        """The summed segment length of each filament in um, indexed by `filament_index`."""
        return self.length if self.fibre is None else np.bincount(self.fibre, self.length)

    def select_segments(self, is_kept: Booleans) -> "Filaments":
        """Return the segments where `is_kept` is true. `mother` becomes -1 if the mother was removed."""
        new_index = np.append(np.where(is_kept, np.cumsum(is_kept) - 1, -1), -1)
        mother = None if self.mother is None else new_index[self.mother[is_kept]]
        fibre = None if self.fibre is None else self.fibre[is_kept]
        return Filaments(self.segments[is_kept], self.box_width, mother, fibre)
