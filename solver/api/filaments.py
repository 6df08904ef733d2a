"""The public `Filaments` class: validated arguments, and methods that crop, measure and plot."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from solver.config.parameters import InputTable
from solver.core.arrays import Floats
from solver.errors import StudyError, StudyWarning
from solver.network import filaments as filament_data
from solver.network.cropping import crop_filaments
from solver.network.filaments import ENDPOINT_COLUMNS_2D, ENDPOINT_COLUMNS_3D, compute_norms
from solver.network.height_profile import (
    DEFAULT_BIN_COUNT,
    describe_profile_variables,
    measure_height_profile,
)
from solver.network.join_tolerance import compute_exact_join_distance, estimate_join_distance
from solver.network.parameters import PointsFormat
from solver.network.validation import convert_to_floats, convert_to_integers, convert_to_rows

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

_MAX_FIBRE_INDEX = 100_000_000
_MAX_BIN_COUNT = 1000

Interval = tuple[float, float] | None


@dataclass(frozen=True, eq=False, repr=False)
class Filaments(filament_data.Filaments):
    """Straight or curved filaments in 2D or 3D, stored as straight segments.

    The last coordinate is the height. If `box_width` is set, the other coordinates are periodic, and a
    segment's second endpoint is not wrapped.

    Args:
        segments: Rows of x0, y0, x1, y1 or of x0, y0, z0, x1, y1, z1, in um.
        box_width: The period of the box, in um.
        mother: For each row, the index of the row from which it branches, or -1.
        fibre: For curved filaments, a non-decreasing filament index for each row, from 0. Rows with the same
            index are consecutive segments of one filament.

    Attributes:
        length: The length of each segment, in um.
        contour_length: The length of each filament, in um.

    Raises:
        StudyError: If the arguments do not describe filaments.

    Example:
        >>> solver.Filaments([[0, 0, 3, 4], [2, 0, 2, 1]]).length
        array([5., 1.])
    """

    def __post_init__(self) -> None:
        segments = convert_to_rows("segments", self.segments, ENDPOINT_COLUMNS_2D, ENDPOINT_COLUMNS_3D)
        object.__setattr__(self, "segments", segments)
        if self.box_width is not None:
            object.__setattr__(self, "box_width", float(_convert_to_lengths("box_width", self.box_width, ())))
        rows = np.arange(len(segments))
        if self.mother is not None:
            mother = convert_to_integers("mother", self.mother, rows.shape, -1, len(rows) - 1)
            if (mother == rows).any():
                raise StudyError(f"mother: row {np.argmax(mother == rows)} is its own mother.")
            object.__setattr__(self, "mother", mother)
        if self.fibre is not None:
            object.__setattr__(
                self, "fibre", convert_to_integers("fibre", self.fibre, rows.shape, 0, _MAX_FIBRE_INDEX)
            )
            self._validate_continuity()

    @classmethod
    def from_data(cls, data: filament_data.Filaments) -> Self:
        """Return the public form of filaments that a stage or a reader built, which are valid already."""
        filaments = cls.__new__(cls)
        vars(filaments).update(vars(data))
        return filaments

    def __repr__(self) -> str:
        count, length = self.is_first.sum(), self.length.sum()
        return f"<Filaments: {count:,} in {self.dimension}D, {length:.4g} um long in total>"

    def crop(self, x: Interval = None, y: Interval = None, z: Interval = None) -> Filaments:
        """Return the parts of the filaments that lie within a box.

        Filaments are cut at its faces, and one that leaves the box and returns becomes two. A crop along a
        periodic axis is not periodic.

        Args:
            x: The minimum and maximum of x, in um. By default x is not limited.
            y: The minimum and maximum of y.
            z: The minimum and maximum of z, for 3D filaments.

        Example:
            >>> solver.Filaments([[0, 0, 4, 4], [3, 0, 3, 1]]).crop(x=(1, 2)).segments
            array([[1., 1., 2., 2.]])
        """
        if z is not None and self.dimension == 2:
            raise StudyError("z: these filaments are 2D.")
        bounds = [_convert_interval(axis, interval) for axis, interval in zip("xyz", (x, y, z), strict=True)]
        return Filaments.from_data(crop_filaments(self, np.array(bounds[: self.dimension])))

    def measure_structure(
        self, axis: str | None = None, bin_count: int = DEFAULT_BIN_COUNT, join_distance: float | None = None
    ) -> xr.Dataset:
        """Return the length density, orientation, branch density and mesh size against `bin_height`.

        These are the variables of a `mechanics` stage, but they need no joints and no PETSc.

        Args:
            axis: The axis of height: "x", "y" or "z". By default the last.
            bin_count: The number of equal bins between the lowest and the highest point.
            join_distance: An end within this distance (um) of another filament is a branch. By default the
                precision of the coordinates.

        Example:
            >>> columns = solver.Filaments([[0.25, 0, 0.25, 2], [0.75, 0, 0.75, 1]], box_width=1)
            >>> columns.measure_structure(bin_count=2)["length_density"].values
            array([2., 1.])
        """
        import xarray as xr

        from solver.mechanics.samples import orient_sample

        if not (isinstance(bin_count, Integral) and 1 <= bin_count <= _MAX_BIN_COUNT):
            raise StudyError(
                f"bin_count: should be an integer from 1 to {_MAX_BIN_COUNT}, not {bin_count!r}."
            )
        if not self.length.any():
            raise StudyError("every filament has zero length.")
        oriented = orient_sample(self, axis, "axis")
        if join_distance is None:
            join_distance = estimate_join_distance(oriented)
        distance = float(_convert_to_lengths("join_distance", join_distance, ()))
        profile = measure_height_profile(oriented, distance, bin_count)._asdict()
        variables = {
            name: (variable.axes, profile[name], {"units": variable.units, "long_name": variable.long_name})
            for name, variable in describe_profile_variables(self.dimension).items()
        }
        return xr.Dataset(variables).set_coords("bin_height")

    def plot(self, view: str | None = None, axes: Axes | None = None) -> Axes:
        """Plot the filaments, projected on a coordinate plane, and return the Matplotlib axes.

        Args:
            view: The horizontal and the vertical coordinate, such as "xz". By default the plane in which the
                sample is largest. In 3D the colour shows the third coordinate.
            axes: The axes to draw on. By default those of a new figure.

        Example:
            >>> solver.Filaments([[0, 0, 3, 4], [2, 0, 2, 1]]).plot().figure.savefig("filaments.png")
        """
        from solver.report.filaments import plot_filaments

        return plot_filaments(self, view, axes)

    def _validate_continuity(self) -> None:
        is_decreasing = np.diff(self.filament_index) < 0
        if is_decreasing.any():
            raise StudyError(
                f"fibre: the index decreases in row {is_decreasing.argmax() + 1}. Sort the rows."
            )
        gaps = self.start[1:] - self.end[:-1]
        if self.box_width is not None:
            gaps[:, :-1] -= self.box_width * np.rint(gaps[:, :-1] / self.box_width)
        is_detached = ~self.is_first[1:] & (compute_norms(gaps) > compute_exact_join_distance(self))
        if is_detached.any():
            row = is_detached.argmax() + 1
            raise StudyError(
                f"fibre: row {row} continues the filament of row {row - 1}, but not from its end."
            )


def read_filaments(
    path: str | Path,
    scale: float | ArrayLike | None = None,
    frame: int | None = None,
    *,
    points_format: PointsFormat | None = None,
    box_width: float | None = None,
) -> Filaments:
    """Read a tracing or a simulation snapshot, as the parameter `points` of a `mechanics` stage does.

    Args:
        path: A table of points, or a file of Amira, IMOD, SOAX, TSOAX, MEDYAN, Cytosim or VTK.
        scale: The um per unit of the file, for all axes or for each. By default the unit that it states.
        frame: The time frame, if the file has several; -1 is the last.
        points_format: The format, if it is not to be detected from the content.
        box_width: The period of the box in um, if the sample is periodic.

    Example:
        >>> with open("tracing.csv", "w") as file:
        ...     print("id,x (nm),y (nm)", "1,0,0", "1,300,400", "1,300,900", sep="\\n", file=file)
        >>> solver.read_filaments("tracing.csv")
        <Filaments: 1 in 2D, 1 um long in total>
    """
    from solver.tables.polyline_reader import read_tracing

    if not isinstance(path, str | Path):
        raise StudyError(f"path: should be the name of a file, not a {type(path).__name__}.")
    if frame is not None and not isinstance(frame, Integral):
        raise StudyError(f"frame: should be an integer, not {frame!r}.")
    if points_format not in (None, *get_args(PointsFormat)):
        choices = ", ".join(get_args(PointsFormat))
        raise StudyError(f"points_format: should be one of {choices}, not {points_format!r}.")
    factors: Any = None if scale is None else _convert_to_lengths("scale", scale, (), (2,), (3,)).tolist()
    period = None if box_width is None else float(_convert_to_lengths("box_width", box_width, ()))
    source = InputTable.model_validate(Path(path))
    tracing = read_tracing(
        source, tuple(factors) if isinstance(factors, list) else factors, period, frame, points_format
    )
    for message in tracing.warnings:
        warnings.warn(message, StudyWarning, stacklevel=2)
    return Filaments.from_data(tracing.filaments)


def _convert_to_lengths(name: str, value: Any, *shapes: tuple[int, ...]) -> Floats:
    lengths = convert_to_floats(name, value)
    if lengths.shape not in shapes or (lengths <= 0).any():
        alternative = ", or one for each axis" if len(shapes) > 1 else ""
        raise StudyError(f"{name}: should be a positive number{alternative}, not {str(value)[:40]}.")
    return lengths


def _convert_interval(axis: str, interval: Interval) -> tuple[float, float]:
    if interval is None:
        return -np.inf, np.inf
    try:
        low, high = map(float, interval)
    except (TypeError, ValueError):
        low = high = np.nan
    if not low < high:
        raise StudyError(f"{axis}: should be a minimum and a larger maximum, not {interval!r}.")
    return low, high
