"""Excel workbooks as rows of cells: .xlsx, and the XML format that Amira exports."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

from solver.errors import StudyError
from solver.tables.grid import MAX_CELLS
from solver.tables.input_content import InputContent, validate_decompressed_size

_MAX_SHEET_ROWS, _MAX_SHEET_COLUMNS = 2**20, 2**14  # Excel's own limits
_NAMESPACE = "{urn:schemas-microsoft-com:office:spreadsheet}"

Sheet = list[Sequence[Any]]  # rows of numbers, text and None
_LazySheets = Iterator[tuple[str, Iterable[Sequence[Any]]]]


def list_sheet_names(content: InputContent) -> list[str]:
    """Return the names of a workbook's sheets."""
    if not content.is_xlsx:
        return re.findall(r'Worksheet\s+(?:\w+:)?Name="([^"]*)"', content.text)
    with _report_damage(content):
        return [name for name, _ in _iter_xlsx_sheets(content)]


def read_sheets(content: InputContent) -> dict[str, Sheet]:
    """Return the sheets of a workbook by name. A formula gives the value that was saved with it."""
    sheets: dict[str, Sheet] = {}
    cell_count = 0
    with _report_damage(content):
        for name, rows in _iter_xlsx_sheets(content) if content.is_xlsx else _iter_xml_sheets(content):
            sheet = sheets[name] = []
            for row in rows:
                sheet.append(row)
                cell_count += len(row) + 1
                if cell_count > MAX_CELLS or len(sheet) > _MAX_SHEET_ROWS:
                    raise StudyError(
                        f"{content.path}, sheet {name}, row {len(sheet)}: the workbook exceeds the limit of "
                        f"{MAX_CELLS:,} cells, or of {_MAX_SHEET_ROWS:,} rows in a sheet."
                    )
    return sheets


@contextmanager
def _report_damage(content: InputContent) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of styles that it does not support
            yield
    except StudyError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip, zlib and XML layers raise
        raise StudyError(f"{content.path} (Excel workbook): the file is damaged: {error}") from None


def _iter_xlsx_sheets(content: InputContent) -> _LazySheets:
    from openpyxl import load_workbook  # slow to import

    members = ZipFile(BytesIO(content.data)).infolist()
    validate_decompressed_size(content.path, sum(member.file_size for member in members))
    for sheet in load_workbook(BytesIO(content.data), read_only=True, data_only=True).worksheets:
        sheet.reset_dimensions()  # some programs declare a wrong size, which would truncate the sheet
        yield sheet.title, sheet.iter_rows(values_only=True)


def _iter_xml_sheets(content: InputContent) -> _LazySheets:
    # Amira declares the encoding "System", which no parser knows. The text is already decoded.
    root = ElementTree.fromstring(re.sub(r"\A\s*<\?xml [^>]*>", "", content.text))
    for sheet in root.iter(f"{_NAMESPACE}Worksheet"):
        yield sheet.get(f"{_NAMESPACE}Name", ""), map(_parse_xml_row, sheet.iter(f"{_NAMESPACE}Row"))


def _parse_xml_row(row: ElementTree.Element) -> list[Any]:
    cells: list[Any] = []
    for cell in row.iter(f"{_NAMESPACE}Cell"):
        # A cell that follows empty ones gives its column, counted from 1.
        column = min(int(cell.get(f"{_NAMESPACE}Index", 0)), _MAX_SHEET_COLUMNS)
        cells += [None] * (column - 1 - len(cells))
        data = cell.find(f"{_NAMESPACE}Data")
        if data is None or not data.text:
            cells.append(None)
        else:
            cells.append(float(data.text) if data.get(f"{_NAMESPACE}Type") == "Number" else data.text)
    return cells
