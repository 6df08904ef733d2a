"""Parser of a spatial graph that Amira or Avizo exported as a workbook of Nodes, Points and Segments."""

import re
from typing import Any

import numpy as np
import pandas as pd

from solver.core.arrays import Floats, Integers
from solver.tables.csv_header import parse_header_cells
from solver.tables.formats.amira_graph import build_graph_polylines
from solver.tables.formats.numeric_text import FormatError
from solver.tables.formats.polylines import Polylines, validate_point_count
from solver.tables.input_content import InputContent
from solver.tables.length_units import UNSTATED_UNIT
from solver.tables.schema import TableSchema
from solver.tables.workbooks import Sheet, list_sheet_names, read_sheets

_COORDINATES = ("X Coord", "Y Coord", "Z Coord")
_ID_LIST = re.compile(r"\s*[0-9]{1,15}(?:\s*,\s*[0-9]{1,15})*\s*")


def is_amira_spreadsheet(content: InputContent) -> bool:
    """Return whether `content` is a workbook with the sheets Points and Segments."""
    return content.is_workbook and {"points", "segments"} <= set(map(str.lower, list_sheet_names(content)))


def parse_amira_spreadsheet(content: InputContent) -> Polylines:
    """Return the filaments of the graph. Its unit is the one after `X Coord`, if there is one."""
    sheets = {name.lower(): rows for name, rows in read_sheets(content).items()}
    points, segments = _SheetColumns("Points", sheets), _SheetColumns("Segments", sheets)
    id_lists = segments.get_cells("Point IDs")
    for row, cell in enumerate(id_lists):
        if not (isinstance(cell, str) and _ID_LIST.fullmatch(cell)):
            problem = f"Point IDs must be text that lists integers between commas, not {str(cell)[:40]!r}."
            raise segments.create_error(row, problem)
    point_counts = np.array([cell.count(",") + 1 for cell in id_lists], np.int64)
    validate_point_count(int(point_counts.sum()))
    point_ids = np.array(",".join(id_lists).split(","), float)
    segment_rows = np.repeat(np.arange(len(id_lists)), point_counts)
    point_rows = _look_up_ids(points, "Point ID", point_ids, segments, segment_rows)
    coordinates = points.stack_numbers(*_COORDINATES)[point_rows]

    nodes = _SheetColumns("Nodes", sheets)
    node_ids = segments.stack_numbers("Node ID #1", "Node ID #2").ravel()
    edge_nodes = _look_up_ids(nodes, "Node ID", node_ids, segments, np.arange(len(node_ids)) // 2)
    polylines = build_graph_polylines(
        nodes.stack_numbers(*_COORDINATES), edge_nodes.reshape(-1, 2), coordinates, point_counts, ""
    )
    units = [points.get_unit(name) or UNSTATED_UNIT for name in _COORDINATES]
    return polylines._replace(units=dict(zip("xyz", units, strict=True)))


class _SheetColumns:
    """The columns of one sheet, by the names in its first row that has several cells."""

    def __init__(self, name: str, sheets: dict[str, Sheet]) -> None:
        self.name = name
        rows = {
            number: row
            for number, row in enumerate(sheets.get(name.lower(), []), 1)
            if sum(cell is not None for cell in row) > 1
        }
        if len(rows) < 2:
            raise FormatError(f"the sheet {name} is missing or empty.")
        self._row_numbers, (header_row, *self._rows) = list(rows)[1:], rows.values()
        self._header = parse_header_cells([str(cell) for cell in header_row], TableSchema(name, ()))

    def create_error(self, row: int, problem: str) -> FormatError:
        """Return an error at data row `row`."""
        return FormatError(f"sheet {self.name}, row {self._row_numbers[row]}: {problem}")

    def get_unit(self, name: str) -> str:
        """Return the unit in the header of the column `name`, or ""."""
        return self._header.units[self._find_column(name)]

    def get_cells(self, name: str) -> list[Any]:
        """Return the cells of the column `name`."""
        column = self._find_column(name)
        return [row[column] if column < len(row) else None for row in self._rows]

    def stack_numbers(self, *names: str) -> Floats:
        """Return the named columns as a (row, column) array of finite numbers."""
        columns = (pd.Series(self.get_cells(name), dtype=object) for name in names)
        values = np.column_stack([pd.to_numeric(column, errors="coerce").astype(float) for column in columns])
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0]
            raise self.create_error(row, f"{names[column]} is not a finite number.")
        return values

    def _find_column(self, name: str) -> int:
        if name.lower() not in self._header.names:
            raise FormatError(f"the sheet {self.name} has no column {name}.")
        return self._header.names.index(name.lower())


def _look_up_ids(
    sheet: _SheetColumns, id_column: str, ids: Floats, segments: _SheetColumns, segment_rows: Integers
) -> Integers:
    """Return the row of `sheet` that has each of `ids`, which come from the `segment_rows` of `segments`."""
    index = pd.Index(sheet.stack_numbers(id_column)[:, 0])
    if index.has_duplicates:
        raise sheet.create_error(
            int(index.duplicated().argmax()), f"this {id_column} repeats a previous one."
        )
    rows = index.get_indexer(ids)
    if (rows < 0).any():
        missing = rows.argmin()
        problem = f"the sheet {sheet.name} has no {id_column} {ids[missing]:g}."
        raise segments.create_error(segment_rows[missing], problem)
    return rows
