"""Identification of a table's header among the lines above its data, and of the units that it states."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from solver.errors import StudyError
from solver.tables.grid import Header
from solver.tables.schema import HeaderScore, TableSchema
from solver.tables.tokens import COMMENT_PREFIX, NUMBER, NUMERIC_CELL, split_cells
from solver.tables.units import is_known_unit

# A unit after a column name: (um), [um] or /um
_UNIT_SUFFIX = re.compile(r" *(?:\((?:[^()]|\([^()]*\))*\)|\[[^\[\]]*\]|/ *[^\s,;\"]+)")
_UNIT_PLACEHOLDER = re.compile("\x01(\\d+)\x02")
# A word that a title introduces as a unit: "in nm", "units: nm" or "(nm)". A final M is a concentration.
_UNIT_MENTION = re.compile(r"(?:\b(?i:in|units?)\b[\s:=,;\"]+|[(\[])([^\s,;()\[\]\"]+)(?<!M)(?![^\s,;)\]\"])")

SampleRows = dict[int, list[str]]  # the cells of each line that is no comment and not empty, by line index


def parse_header_cells(cells: Sequence[str], schema: TableSchema) -> Header:
    """Split each of the header `cells` into a name and a unit."""
    return _build_header([(_UNIT_SUFFIX.sub("", cell), _UNIT_SUFFIX.findall(cell)) for cell in cells], schema)


def find_header(
    path: Path, lines: list[str], rows: SampleRows, separator: str, schema: TableSchema
) -> tuple[Header, int]:
    """Return the header of a text table, and the index of its first data line among `lines`."""
    numeric_rows = {
        index: [cell for cell in row if cell]
        for index, row in rows.items()
        if any(map(NUMERIC_CELL.fullmatch, row))
    }
    header = _select_header(lines, rows, numeric_rows, separator, schema) if numeric_rows else Header([], [])
    data_indices = [index for index in numeric_rows if index >= header.line]
    if not data_indices:
        raise StudyError(f"{path}: no row of numbers. The file is empty, or is not a table.")
    data_index = data_indices[0] if header.names else _find_first_data_rows(numeric_rows)[0]

    if header.names:
        for index in range(header.line, data_index):
            unit_row = _parse_unit_row(path, lines[index], index, separator, len(header.names))
            if unit_row:
                header = header._replace(units=list(map(_merge_units, header.units, unit_row)))
    titles = {
        index: line
        for index, line in enumerate(lines[:data_index])
        if index != header.line - 1 or ": " in line  # a header's own units are assigned already
    }
    return header._replace(unassigned_units=tuple(_find_unit_mentions(titles))), data_index


def _find_first_data_rows(numeric_rows: SampleRows) -> tuple[int, int, int]:
    """Return the first row that must be data, the first row of full width, and that width.

    A title may contain a number, but a row of full width with a typo must not be skipped as a title.
    """
    column_count = len(numeric_rows[max(numeric_rows)])
    first_full = min(index for index, row in numeric_rows.items() if len(row) >= column_count)
    only_numbers = [index for index, row in numeric_rows.items() if all(map(NUMBER.fullmatch, row))]
    return min([first_full, *only_numbers]), first_full, column_count


def _select_header(
    lines: list[str], rows: SampleRows, numeric_rows: SampleRows, separator: str, schema: TableSchema
) -> Header:
    """Return the line with the best score. Ties go to a line that is not free text, then to the last."""
    first_data, first_full, column_count = _find_first_data_rows(numeric_rows)
    candidates = []
    for index, line in enumerate(lines[: first_full + 1]):
        cells, is_free_text = _split_line(line, separator, is_comment=index not in rows)
        header = _build_header(cells, schema)._replace(line=index + 1)
        score = schema.score_header(header.names, column_count, is_free_text)
        is_named = score == HeaderScore.EXPECTED_NAMES or (score != HeaderScore.TITLE and index < first_data)
        if is_named or header.names[:3] == ["", "0", "1"]:  # pandas' default header, above its index
            candidates.append((score, not is_free_text, index, header))
    return max(candidates)[-1] if candidates else Header([], [])


def _split_line(line: str, separator: str, is_comment: bool) -> tuple[list[tuple[str, list[str]]], bool]:
    """Return each cell of `line` with the unit suffixes removed from it, and whether it may be free text."""
    suffixes: list[str] = []

    def replace_suffix(match: re.Match[str]) -> str:
        suffixes.append(match[0])
        return f"\x01{len(suffixes) - 1}\x02"

    # A unit may contain spaces or separators, so a placeholder stands in for it while the line is split.
    text = _UNIT_SUFFIX.sub(replace_suffix, COMMENT_PREFIX.sub(r"\1", line.replace("\x01", "")))
    separator = _select_separator(text, separator)
    is_free_text = is_comment or (separator == " " and not text.startswith('"'))
    if is_free_text:
        text = text.rpartition(": ")[2]  # as in "# columns: x y"
    cells = [
        (_UNIT_PLACEHOLDER.sub("", cell), [suffixes[int(index)] for index in _UNIT_PLACEHOLDER.findall(cell)])
        for cell in split_cells(text, separator)
    ]
    return cells, is_free_text


def _select_separator(text: str, data_separator: str) -> str:
    """Return the separator of a line above the data. A comment need not use that of the data."""
    return next((mark for mark in (data_separator, ",") if mark in text.strip(" ")), " ")


def _build_header(cells: list[tuple[str, list[str]]], schema: TableSchema) -> Header:
    names, units = [], []
    for text, suffixes in cells:
        name, unit = schema.split_unit(text.strip().lower())
        names.append(name)
        units.append(_merge_units(unit, *suffixes))
    return Header(names, units)


def _parse_unit_row(path: Path, line: str, index: int, separator: str, column_count: int) -> list[str]:
    """Return the unit of each column if `line`, which lies between the header and the data, states units."""
    is_comment, text = bool(COMMENT_PREFIX.match(line)), COMMENT_PREFIX.sub(r"\1", line)
    text = text.rpartition(": ")[2]  # as in "# units: min pN"
    cells = [_merge_units(cell) for cell in split_cells(text, _select_separator(text, separator))]
    words = [cell for cell in cells if cell]
    # A single letter among other words is too weak a sign of a unit.
    has_units = bool(words) and (
        all(map(is_known_unit, words)) or any(len(word) > 1 and is_known_unit(word) for word in words)
    )
    if len(cells) >= column_count and not any(cells[column_count:]) and (has_units or not is_comment):
        return cells[:column_count]
    if has_units:
        raise StudyError(
            f"{path}, line {index + 1}: this line states units, but has {len(cells)} cells for "
            f"{column_count} columns. Put each unit after its column's name, as in `x (nm)`."
        )
    return []


def _merge_units(*units: str) -> str:
    """Return the distinct `units` without brackets. Two different ones give text that does not convert."""
    unbracketed = (re.sub(r"^[(\[](.*)[)\]]$", r"\1", unit.strip(" \t/")).strip(" -:") for unit in units)
    return ", ".join(dict.fromkeys(filter(None, unbracketed)))


def _find_unit_mentions(lines: dict[int, str]) -> Iterator[tuple[str, str]]:
    for index, line in lines.items():
        for word in _UNIT_MENTION.findall(line):
            unit = word.rstrip(".:")
            if is_known_unit(unit) and (len(unit) > 1 or not unit.isascii()):
                yield f"line {index + 1}", unit
