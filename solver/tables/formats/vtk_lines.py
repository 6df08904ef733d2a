"""The filaments in the line cells of a VTK data set, for the legacy and the XML file formats."""

from typing import NamedTuple

import numpy as np

from solver.core.arrays import Floats, Integers
from solver.tables.formats.graph_edges import link_edges
from solver.tables.formats.numeric_text import FormatError, convert_to_indices
from solver.tables.formats.polylines import Polylines, validate_point_count
from solver.tables.frame_export import trace_filament_beams

_VERTEX_TYPES, _LINE_TYPES = (1, 2), (3, 4)  # VTK's cell types: vertex, poly-vertex; line, polyline


class Cells(NamedTuple):
    """The cells of a data set, as the file has them."""

    connectivity: Floats  # the point indices of all cells, cell after cell
    end_offsets: Floats  # (cell), where each cell ends in `connectivity`
    types: Floats | None = None  # (cell); None if all are lines
    joint_types: Floats | None = None  # (cell), the field beam_joint of an exported 3D frame


def build_vtk_polylines(coordinates: Floats, cells: Cells) -> Polylines:
    """Return the filaments in the line cells. VTK has no units, so the `coordinates` are taken as um."""
    if len(coordinates) % 3 or not np.isfinite(coordinates).all():
        raise FormatError("the points must be triples of finite numbers.")
    points = coordinates.reshape(-1, 3)
    connectivity = convert_to_indices(cells.connectivity, len(points), "the point index")
    end_offsets = convert_to_indices(cells.end_offsets, len(connectivity) + 1, "the cell offset")
    counts = np.diff(end_offsets, prepend=0)
    field_lengths = {len(field) for field in (counts, cells.types, cells.joint_types) if field is not None}
    if (counts < 0).any() or counts.sum() != len(connectivity) or len(field_lengths) > 1:
        raise FormatError("the offsets, types and point indices of the cells do not agree.")

    types = np.full(len(counts), _LINE_TYPES[0]) if cells.types is None else cells.types
    is_line = np.isin(types, _LINE_TYPES) & (counts > 0)
    if cells.joint_types is not None:
        is_line &= (cells.joint_types == 0) & (counts == 2)
    if not is_line.any():
        raise FormatError("the data set has no line or polyline cells.")
    connectivity, counts = connectivity[np.repeat(is_line, counts)], counts[is_line]
    validate_point_count(len(connectivity))

    if cells.joint_types is None:
        last = np.cumsum(counts) - 1
        edge_vertices = connectivity[np.column_stack([last - counts + 1, last])]
        filament_points, filament_index = link_edges(points[connectivity], counts, edge_vertices)
    else:
        filament_points, filament_index = _trace_exported_frame(points, connectivity.reshape(-1, 2))
    other_count = np.count_nonzero(~np.isin(types, _VERTEX_TYPES + _LINE_TYPES))
    warnings = (f"{other_count:,} cells are not lines, and are not read.",) if other_count else ()
    return Polylines(filament_points, filament_index, dict.fromkeys("xyz", ""), warnings)


def _trace_exported_frame(points: Floats, beams: Integers) -> tuple[Floats, Integers]:
    """Join the beams of a 3D frame, whose nodes are numbered along each filament, across a periodic box."""
    first, second = beams.T
    is_first, resolution = np.diff(first, prepend=-2) != 1, 64 * float(np.spacing(np.abs(points).max()))
    return trace_filament_beams(points[first], points[second] - points[first], is_first, resolution)
