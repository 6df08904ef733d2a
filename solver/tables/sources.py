"""Loading of a table's cells from any source: inline rows, text, a workbook or a NumPy file."""

import csv
from collections.abc import Sequence
from io import BytesIO, StringIO

import numpy as np
import pandas as pd

from solver.config.inline_tables import InlineTable
from solver.errors import StudyError
from solver.tables.csv_header import parse_header_cells
from solver.tables.csv_parser import parse_csv
from solver.tables.grid import Grid, validate_size
from solver.tables.input_content import InputContent, normalise_text
from solver.tables.schema import TableSchema
from solver.tables.workbooks import read_sheets


def load_inline_grid(rows: InlineTable, schema: TableSchema) -> Grid:
    """Return the cells of a table that is written in the study or passed from Python."""
    row_count = len(rows) - 1 if rows.header else len(rows)
    validate_size(schema.parameter_name, row_count, row_count * rows.width, schema.max_rows)
    return Grid(pd.DataFrame(rows.get_columns()), parse_header_cells(rows.header, schema))


def load_file_grid(content: InputContent, schema: TableSchema) -> Grid:
    """Return the cells of a file, whose type is recognised from its content."""
    if content.is_npy:
        return _load_npy_grid(content, schema)
    if content.is_workbook:
        return parse_csv(content.path, _convert_workbook_to_text(content), schema)
    if "\0" in content.head or "\0" in content.text:
        raise StudyError(
            f"{content.path}: the file is binary, of an unknown type, or is damaged: it contains NUL bytes. "
            "Save the data as text, .xlsx or .npy."
        )
    return parse_csv(content.path, content.text, schema)


def _load_npy_grid(content: InputContent, schema: TableSchema) -> Grid:
    try:
        array = np.load(BytesIO(content.data), allow_pickle=False)
    except Exception as error:  # a damaged header can raise any error of the tokenizer
        raise StudyError(f"{content.path} (NumPy array): the file cannot be read: {error}") from None
    names: Sequence[str] = array.dtype.names or ()
    if array.ndim != (1 if names else 2) or not array.size:
        raise StudyError(f"{content.path} (NumPy array): expected rows and columns, not shape {array.shape}.")
    validate_size(content.path, len(array), array.size * max(len(names), 1), schema.max_rows)
    columns = [array[name] for name in names] if names else list(array.T)
    if not all(column.ndim == 1 and column.dtype.kind in "fiubU" for column in columns):
        raise StudyError(f"{content.path} (NumPy array): expected numbers or text, not dtype {array.dtype}.")
    native_columns = (column.astype(column.dtype.newbyteorder("=")) for column in columns)
    return Grid(pd.DataFrame(dict(enumerate(native_columns))), parse_header_cells(names, schema))


def _convert_workbook_to_text(content: InputContent) -> str:
    """Return the one sheet that contains numbers as tab-separated text, with a line for each row."""
    sheets = read_sheets(content)
    names = [
        name
        for name, rows in sheets.items()
        if any(isinstance(cell, int | float) for row in rows for cell in row)
    ] or [name for name, rows in sheets.items() if rows]
    if len(names) != 1:
        raise StudyError(
            f"{content.path}: expected one sheet with data, but the workbook has {len(names)}: "
            f"{', '.join(names)[:200] or 'it is empty'}. Save the table in a workbook of its own, or as CSV."
        )
    output = StringIO()
    csv.writer(output, delimiter="\t", lineterminator="\n").writerows(
        [" ".join(cell.split()) if isinstance(cell, str) else cell for cell in row]
        for row in sheets[names[0]]
    )
    return normalise_text(output.getvalue())
