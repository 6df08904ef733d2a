"""Reader of curved filaments from any supported format."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from solver.config.parameters import InputTable
from solver.core.arrays import Floats
from solver.errors import StudyError
from solver.network.filaments import Filaments
from solver.network.parameters import PointsFormat
from solver.tables.formats import amira_graph, imod, lammps, medyan, soax, vtk_legacy, vtk_xml
from solver.tables.formats.amira_spreadsheet import is_amira_spreadsheet, parse_amira_spreadsheet
from solver.tables.formats.numeric_text import FormatError
from solver.tables.formats.point_table import parse_point_table
from solver.tables.formats.polylines import Polylines, select_frame
from solver.tables.input_content import InputContent
from solver.tables.length_units import Scale, convert_to_micrometres

FORMAT_NAMES: dict[PointsFormat, str] = {
    "table": "table",
    "amira": "Amira spatial graph",
    "imod": "IMOD model2point",
    "soax": "SOAX",
    "tsoax": "TSOAX",
    "medyan": "MEDYAN snapshot",
    "vtk": "VTK",
}
# The first that matches the start of a file decides. TSOAX has the parameter lines of SOAX.
_SIGNATURES: tuple[tuple[re.Pattern[str], PointsFormat], ...] = (
    (amira_graph.SIGNATURE, "amira"),
    (vtk_legacy.SIGNATURE, "vtk"),
    (vtk_xml.SIGNATURE, "vtk"),
    (soax.TSOAX_SIGNATURE, "tsoax"),
    (soax.SOAX_SIGNATURE, "soax"),
    (medyan.SIGNATURE, "medyan"),
    (imod.SIGNATURE, "imod"),
)


class Tracing(NamedTuple):
    """The filaments of a file in um, with what `cytomech check` reports about it."""

    filaments: Filaments
    layout: str  # the name of the format, or the role of each column of a table
    warnings: tuple[str, ...]

    @property
    def summary(self) -> str:
        """The layout, and the dimension, count and length of the filaments."""
        filaments = self.filaments
        return (
            f"{self.layout}; {filaments.dimension}D; filaments: {filaments.is_first.sum():,}; "
            f"total length: {filaments.length.sum():.6g} um"
        )


def read_cached_tracing(
    source: InputTable,
    scale: Scale,
    box_width: float | None,
    frame: int | None,
    points_format: PointsFormat | None,
) -> Tracing:
    """Return `read_tracing` from a cache that follows the file's content. Do not modify its arrays."""
    return _read_tracing_once(source.compute_digest(), source, scale, box_width, frame, points_format)


@lru_cache(maxsize=8)
def _read_tracing_once(_digest: str, *arguments: Any) -> Tracing:
    return read_tracing(*arguments)


def detect_format(content: InputContent) -> PointsFormat:
    """Return the format of `content`. It is "table" if no other format's signature matches."""
    if is_amira_spreadsheet(content):
        return "amira"
    return next((name for signature, name in _SIGNATURES if signature.search(content.head)), "table")


def read_tracing(
    source: InputTable,
    scale: Scale,
    box_width: float | None,
    frame: int | None,
    points_format: PointsFormat | None,
) -> Tracing:
    """Read the parameter `points`.

    Args:
        source: A file or an inline table.
        scale: The um per unit of the coordinates. By default the unit that the file states, or um.
        box_width: The period of the box, in um.
        frame: The time frame, or -1 for the last.
        points_format: The format. By default it is detected from the content.
    """
    name = source.get_display_name("points")
    content = InputContent(source.path) if source.rows is None else None
    if content is None and points_format not in (None, "table"):
        raise StudyError(f'points_format = "{points_format}" needs a file, but points is an inline table.')
    file_format = points_format or (detect_format(content) if content else "table")
    if file_format != "table":
        name = f"{name} ({FORMAT_NAMES[file_format]})"
    try:
        if content and file_format != "table":
            polylines = _parse_file(content, file_format, frame)
        else:
            polylines = _parse_table(source, content, frame, scale, is_fallback=points_format is None)
    except FormatError as error:
        raise StudyError(error.describe(name)) from None

    points = convert_to_micrometres(name, polylines.points, polylines.units, scale)
    if box_width is not None:
        _reject_wrapped_points(name, polylines, points, box_width, "line" if content else "row")
    filaments, warnings = _build_filaments(name, polylines, points, box_width)
    layout = polylines.column_summary or FORMAT_NAMES[file_format]
    return Tracing(filaments, layout, tuple(f"{name}: {text}" for text in (*polylines.warnings, *warnings)))


def _parse_file(content: InputContent, file_format: PointsFormat, frame: int | None) -> Polylines:
    if file_format == "tsoax":
        return soax.parse_tsoax(content, frame)
    if file_format == "medyan":
        return medyan.parse_medyan(content, frame)
    select_frame([0], frame)
    if file_format == "amira":
        return (
            parse_amira_spreadsheet(content)
            if content.is_workbook
            else amira_graph.parse_amira_graph(content)
        )
    if file_format == "vtk":
        is_xml = content.head.lstrip().startswith("<")
        return vtk_xml.parse_vtk_xml(content) if is_xml else vtk_legacy.parse_vtk_legacy(content)
    return soax.parse_soax(content) if file_format == "soax" else imod.parse_imod_points(content)


def _parse_table(
    source: InputTable, content: InputContent | None, frame: int | None, scale: Scale, is_fallback: bool
) -> Polylines:
    if content and lammps.SIGNATURE.search(content.head):
        raise FormatError("the file is a LAMMPS data file, which is an input for network.nodes.")
    try:
        return parse_point_table(source, content, frame, scale)
    except StudyError as error:
        if content is None or not is_fallback:
            raise
        raise StudyError(f"{error} (Detected format: table. points_format overrides it.)") from None


def _build_filaments(
    name: str, polylines: Polylines, points: Floats, box_width: float | None
) -> tuple[Filaments, list[str]]:
    """Connect consecutive points by segments, and warn of filaments that have none."""
    filament_index = polylines.filament_index
    has_step = np.logical_or.reduce([values[1:] != values[:-1] for values in points.T])
    starts = np.flatnonzero(has_step & (filament_index[1:] == filament_index[:-1]))
    if not len(starts):
        raise StudyError(f"{name}: no filament has two different points. Rows with one id are one filament.")
    segment_filaments = filament_index[starts]
    has_length = np.bincount(segment_filaments, minlength=filament_index[-1] + 1) > 0
    dimension = points.shape[1]
    segments = sliding_window_view(points.ravel(), 2 * dimension)[::dimension][starts]
    filaments = Filaments(segments, box_width, fibre=(np.cumsum(has_length) - 1)[segment_filaments])
    if has_length.all():
        return filaments, []
    warning = f"{np.sum(~has_length):,} of {len(has_length):,} filaments have a single point and are skipped."
    if polylines.lines is not None:
        line = polylines.lines[np.argmin(has_length[filament_index])]
        warning += f" The first is on line {line}: check its id."
    return filaments, [warning]


def _reject_wrapped_points(
    name: str, polylines: Polylines, points: Floats, box_width: float, row_noun: str
) -> None:
    """Reject a step of over half the box within a curved filament. A straight one may be that long."""
    filament_index = polylines.filament_index
    is_curved = np.bincount(filament_index)[filament_index[1:]] > 2
    is_long = (np.abs(np.diff(points[:, :-1], axis=0)) > box_width / 2).any(axis=1)
    is_jump = is_long & is_curved & (np.diff(filament_index) == 0)
    if is_jump.any():
        point = is_jump.argmax() + 1
        location = f"point {point}" if polylines.lines is None else f"{row_noun} {polylines.lines[point]}"
        raise StudyError(
            f"{name}, {location}: this point lies over half of box_width = {box_width:g} um from the one "
            "before. Check scale, and do not wrap a filament's points into the box."
        )
