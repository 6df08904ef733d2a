"""Parser of a table of points with the columns id, x, y and z, which includes Cytosim's reports."""

import re

import numpy as np
import pandas as pd

from solver.config.parameters import InputTable
from solver.core.arrays import Floats, Integers
from solver.errors import StudyError
from solver.tables.formats.polylines import Polylines, select_frame, validate_point_count
from solver.tables.input_content import InputContent
from solver.tables.length_units import Scale, read_coordinate_units
from solver.tables.schema import TableSchema
from solver.tables.table import Table

_ID_NAMES = ("fiber", "fibre", "filament")
_ALIASES = {name + suffix: "id" for name in _ID_NAMES for suffix in ("", "id")} | {"identity": "id"}
_ALIASES |= {name + axis: axis for name in ("pos", "position") for axis in "xyz"}
_ALIASES |= {axis + name: axis for name in ("coord", "pos", "position") for axis in "xyz"}
_SCHEMA = TableSchema("points", ("id", "x", "y"), ("z",), _ALIASES, ("curvature",), named_only=("frame",))
_FRAME_COMMENT = re.compile(r'\n[ \t"]*[%#][ \t]*frame[^\w\n]+([0-9]{1,15})', re.IGNORECASE)  # Cytosim's


def parse_point_table(
    source: InputTable, content: InputContent | None, frame: int | None, scale: Scale
) -> Polylines:
    """Return the filaments of time frame `frame`. `content` is None for an inline table."""
    table = Table(source, _SCHEMA, content)
    frames = table["frame"] if "frame" in table else _parse_frame_comments(table, content)
    if frames is None:
        select_frame([0], frame)
    else:
        table.grid = table.grid[frames == select_frame(frames, frame)]
    validate_point_count(len(table))
    if "z" not in table and "z" in map(_SCHEMA.resolve_name, table.header):
        raise StudyError(f"{table.name}: the column z has no values. For a 2D network, delete it.")

    filament_index = _index_filaments(table)
    axes = "xyz" if "z" in table else "xy"
    points = table.stack_columns(*axes)
    if "z" in table and not table.header:
        _reject_unnamed_curvature(table, points[:, 2], filament_index)
    units = read_coordinate_units(table, axes, scale)
    return Polylines(points, filament_index, units, (), table.grid.index.to_numpy(), table.summary)


def _parse_frame_comments(table: Table, content: InputContent | None) -> Floats | None:
    """Return each row's frame, from the last frame comment above it, or None if there is no such comment."""
    if content is None or content.is_npy or content.is_workbook or not any(c in content.text for c in "%#"):
        return None
    text = "\n" + content.text
    first_lines, frames, offset = [0], [0], 0
    for match in _FRAME_COMMENT.finditer(text):
        first_lines.append(first_lines[-1] + text.count("\n", offset, match.end()))
        frames.append(int(match[1]))
        offset = match.end()
    return np.array(frames, float)[np.searchsorted(first_lines, table.grid.index, side="right") - 1]


def _index_filaments(table: Table) -> Integers:
    column = table.column_indices["id"]
    if table.grid[column].dtype.kind in "fiu" or not table.is_text(column):
        ids = table["id"]
        table.reject_rows(ids != np.rint(ids), "the id is no whole number. The columns are id, x, y and z.")
        run_starts = np.flatnonzero(np.append(True, ids[1:] != ids[:-1]))  # faster than hashing every row
        filament_index = np.repeat(pd.factorize(ids[run_starts])[0], np.diff(run_starts, append=len(ids)))
    else:
        codes, labels = pd.factorize(table.grid[column])
        table.reject_rows(codes < 0, "the id has no value.")
        filament_index = pd.factorize(np.array([str(label).strip().lower() for label in labels]))[0][codes]
    table.reject_rows(
        np.diff(filament_index, prepend=0) < 0,
        "this id has come before. Keep each filament's points together and in order, "
        "and if the table has several frames, number them in a column named frame.",
    )
    return filament_index


def _reject_unnamed_curvature(table: Table, values: Floats, filament_index: Integers) -> None:
    """Reject a last column that is non-negative and 0 at every end, as Cytosim's 2D curvature is."""
    continues = np.diff(filament_index) == 0
    is_end = ~(np.append(continues, False) & np.append(False, continues))
    if values.any() and (values >= 0).all() and not values[is_end].any():
        raise table.create_error(
            0, "the last column could be z or a curvature. Name the columns in a header."
        )
