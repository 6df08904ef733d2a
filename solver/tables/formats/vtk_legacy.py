"""Parser of legacy VTK files (.vtk): POLYDATA or UNSTRUCTURED_GRID, in ASCII or binary."""

import re

import numpy as np

from solver.core.arrays import Floats
from solver.tables.formats.numeric_text import FormatError, TextSpan
from solver.tables.formats.polylines import MAX_POINTS, Polylines, validate_point_count
from solver.tables.formats.vtk_lines import Cells, build_vtk_polylines
from solver.tables.input_content import InputContent

SIGNATURE = re.compile(r"\A\s*# *vtk DataFile", re.IGNORECASE)
_BINARY_MARKER = re.compile(r"\A\s*.*\n.*\n\s*BINARY", re.IGNORECASE)
_NEXT_KEYWORD = re.compile(r"\n(?=[ \t]*[A-Za-z_]{4})")
_BINARY_DTYPES = {"float": ">f4", "double": ">f8", "int": ">i4", "long": ">i8"}
_BINARY_DTYPES |= {"vtktypeint32": ">i4", "vtktypeint64": ">i8"}


def parse_vtk_legacy(content: InputContent) -> Polylines:
    """Return the filaments in the LINES, or in the line CELLS, of the file."""
    is_binary = bool(_BINARY_MARKER.match(content.head))
    # Latin-1 maps each byte to one character, so offsets in the text are offsets in the data.
    sections = _Sections(content.data.decode("latin-1") if is_binary else content.text, is_binary)
    sections.find("DATASET", r"(POLYDATA|UNSTRUCTURED_GRID)")
    point_count, type_name = sections.find("POINTS", r"([0-9]{1,15}) +(\w+)")
    validate_point_count(int(point_count))
    coordinates = sections.read_array(3 * int(point_count), type_name)

    keyword, first_count, second_count = sections.find("(LINES|CELLS)", r"([0-9]{1,15}) +([0-9]{1,15})")
    validate_point_count(max(int(second_count) - int(first_count), 1))
    if sections.is_next("OFFSETS"):  # version 5
        offsets = sections.read_array(int(first_count), *sections.find("OFFSETS", r"(\w+)"))
        connectivity = sections.read_array(int(second_count), *sections.find("CONNECTIVITY", r"(\w+)"))
        cells = Cells(connectivity, offsets[1:])
    else:
        cells = _split_cell_list(sections.read_array(int(second_count), "int"), int(first_count))
    if keyword.upper() == "CELLS":
        (cell_count,) = sections.find("CELL_TYPES", r"([0-9]{1,15})")
        cells = cells._replace(types=sections.read_array(int(cell_count), "int"))
    return build_vtk_polylines(coordinates, cells)


class _Sections:
    """A cursor over the sections of a file, each a keyword line followed by an array."""

    def __init__(self, text: str, is_binary: bool) -> None:
        self._text, self._is_binary, self._offset = text, is_binary, 0

    def find(self, keyword: str, arguments: str) -> tuple[str, ...]:
        """Move past the next line with `keyword` and `arguments`, and return the groups of both patterns."""
        pattern = re.compile(rf"\n[ \t]*{keyword} +{arguments}[ \t\r]*(?=\n)", re.IGNORECASE)
        match = pattern.search(self._text, self._offset)
        if match is None:
            name = keyword.strip("()").replace("|", " or ")
            expected = "POLYDATA or UNSTRUCTURED_GRID" if keyword == "DATASET" else "section"
            raise TextSpan(self._text, self._offset, self._offset).create_error(
                f"no {name} {expected} follows, so the file is truncated or has no lines."
            )
        self._offset = match.end()
        return match.groups()

    def is_next(self, keyword: str) -> bool:
        """Return whether the next line begins with `keyword`."""
        return self._text[self._offset : self._offset + 80].lstrip().startswith(keyword)

    def read_array(self, count: int, type_name: str) -> Floats:
        """Return the `count` numbers that follow the current line."""
        if self._is_binary:
            dtype = np.dtype(_BINARY_DTYPES.get(type_name.lower(), "V1"))
            span = TextSpan(self._text, self._offset + 1, self._offset + 1 + count * dtype.itemsize)
            if dtype.kind == "V" or span.end > len(self._text):
                raise span.create_error(f"{count:,} binary values of the type {type_name} cannot be read.")
            with np.errstate(invalid="ignore"):
                values = np.frombuffer(span.content.encode("latin-1"), dtype).astype(float)
        else:
            next_keyword = _NEXT_KEYWORD.search(self._text, self._offset)
            span = TextSpan(
                self._text, self._offset, next_keyword.start() if next_keyword else len(self._text)
            )
            values = span.parse_numbers()
            if len(values) != count:
                raise span.create_error(f"the section declares {count:,} numbers, but has {len(values):,}.")
        self._offset = span.end
        return values


def _split_cell_list(values: Floats, cell_count: int) -> Cells:
    """Split the list of format versions before 5, in which each cell's point count precedes its indices."""
    numbers, count_indices, index = values.tolist(), [], 0
    while index < len(numbers) and 0 <= numbers[index] <= MAX_POINTS:
        count_indices.append(index)
        index += int(numbers[index]) + 1
    if index != len(numbers) or len(count_indices) != cell_count:
        raise FormatError(f"the point counts of the cells do not add up to {cell_count:,} cells.")
    return Cells(np.delete(values, count_indices), np.cumsum(values[count_indices]))
