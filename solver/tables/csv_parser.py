"""Parser of delimited text. The first lines give the separator and header, and pandas reads the data."""

import re
import warnings
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from solver.errors import StudyError
from solver.tables.csv_header import SampleRows, find_header
from solver.tables.grid import Grid, validate_size
from solver.tables.schema import TableSchema
from solver.tables.text_stream import EXACT_FLOAT_OPTIONS, TextStream, count_lines
from solver.tables.tokens import (
    COMMENT_PREFIX,
    NUMBER,
    detect_decimal_mark,
    has_comment_character,
    split_cells,
    strip_comments,
)

MAX_LINE_LENGTH = 100_000
# The separator and header are detected from this many lines, or this many numeric rows if those come first.
_SAMPLE_LINES, _SAMPLE_ROWS = 250, 30

_READ_OPTIONS = EXACT_FLOAT_OPTIONS | {
    "index_col": False,
    "keep_default_na": False,
    "na_values": [""],
    "skipinitialspace": True,
    "skip_blank_lines": False,  # so that the row index gives the line number
}
_OPEN_QUOTED_CELL = re.compile(r'(?:^|[,;\t| ])"(?:[^"]|"")*+$')
_DATA_LINE_START = re.compile(r"[-+.\d]+[,;\t][-+.\d]")


def parse_csv(path: Path, text: str, schema: TableSchema) -> Grid:
    """Parse `text`, the content of `path`. `schema` identifies the header and sets the row limit."""
    text = _join_multiline_cells(path, text)
    lines = _sample_lines(path, text)
    separator, rows = _split_sample(lines)
    header, data_index = find_header(path, lines, rows, separator, schema)
    data_rows = [row for index, row in rows.items() if index >= data_index]
    if header.names and _has_unnamed_row_labels(header.names, data_rows, lines[data_index], separator):
        header = header._replace(names=["", *header.names], units=["", *header.units])
    decimal_mark = detect_decimal_mark(chain(*data_rows)) or ("," if separator == ";" else ".")
    may_be_header = not header.names and _starts_like_pandas_header(data_rows, separator)

    sample_width = max(map(len, data_rows))
    start = sum(len(line) + 1 for line in lines[:data_index])
    if has_comment_character(text, start):
        text, start = strip_comments(text[start:], separator, len(header.names) or sample_width), 0
    body = _Body(path, text, start, data_index + 1, separator, decimal_mark)
    # A cell that begins with # was cut from the sample as a comment, but may have been kept in the body.
    first_row = split_cells(text[start : text.index("\n", start)], separator)
    cells = body.parse(max(sample_width, len(first_row)), schema.max_rows)
    return Grid(cells, header, decimal_mark, may_be_header)


def _join_multiline_cells(path: Path, text: str) -> str:
    """Put each row whose quoted cell spans lines on one line. Blank lines keep the later line numbers."""
    if '"' not in text:
        return text
    characters = np.frombuffer(text.encode(), np.uint8)
    quote_lines = np.searchsorted(
        np.flatnonzero(characters == ord("\n")), np.flatnonzero(characters == ord('"'))
    )
    unbalanced = iter(np.flatnonzero(np.bincount(quote_lines) % 2).tolist())
    lines: list[str] = []
    for first in unbalanced:
        lines = lines or text.split("\n")
        if COMMENT_PREFIX.match(lines[first]) or not _OPEN_QUOTED_CELL.search(lines[first]):
            continue
        last = next(unbalanced, None)
        # Two stray quotation marks would otherwise hide the data rows between them.
        if last is None or any(map(_DATA_LINE_START.match, lines[first + 1 : last + 1])):
            raise StudyError(f"{path}, line {first + 1}: a quotation mark is not closed in its row.")
        lines[first : last + 1] = [" ".join(lines[first : last + 1])] + [""] * (last - first)
    return "\n".join(lines) if lines else text


def _sample_lines(path: Path, text: str) -> list[str]:
    lines = [match[1] for match in islice(re.finditer("(.*)\n", text), _SAMPLE_LINES)]
    _validate_line_lengths(path, lines)
    numeric_indices = [index for index, line in enumerate(lines) if line.lstrip(' \t"-')[:1].isdigit()]
    return lines[: numeric_indices[_SAMPLE_ROWS]] if len(numeric_indices) > _SAMPLE_ROWS else lines


def _validate_line_lengths(path: Path, lines: Sequence[str], first_line: int = 1) -> None:
    for number, line in enumerate(lines, first_line):
        if len(line) > MAX_LINE_LENGTH:
            raise StudyError(
                f"{path}, line {number}: longer than the limit of {MAX_LINE_LENGTH:,} characters."
            )


def _split_sample(lines: list[str]) -> tuple[str, SampleRows]:
    """Return the separator, and the cells of the sampled lines."""
    uncommented = enumerate(map(strip_comments, lines))
    nonempty = {index: line for index, line in uncommented if line.strip(' \t,;|"')}
    separator = _detect_separator([line for line in nonempty.values() if re.search(r"\b\d", line)][-3:])
    return separator, {index: split_cells(line, separator) for index, line in nonempty.items()}


def _detect_separator(lines: list[str]) -> str:
    """Return the separator that yields most numbers. Space needs all words numeric, and is the fallback."""

    def count_numbers(separator: str) -> float:
        cells = [cell for line in lines if separator in line.strip() for cell in split_cells(line, separator)]
        count = sum(bool(NUMBER.fullmatch(cell)) and not cell.endswith(",") for cell in cells)
        return 0.5 if separator == " " and (not cells or count < len(cells)) else count

    return max(";\t| ,", key=count_numbers)


def _has_unnamed_row_labels(
    names: list[str], data_rows: list[list[str]], first_data_line: str, separator: str
) -> bool:
    """Return whether the rows start with labels that the header omits, as R's write.table does."""
    is_wider = all(len(row) == len(names) + 1 and row[-1] for row in data_rows)
    is_numbered = separator in " \t" and "".join(row[0] for row in data_rows[:3]) in ("012", "123")
    return is_wider and (is_numbered or first_data_line.startswith('"'))


def _starts_like_pandas_header(data_rows: list[list[str]], separator: str) -> bool:
    """Return whether the first row is 0, 1, 2... Integers between spaces are taken as data."""
    first_row = [cell for cell in data_rows[0] if cell]
    has_only_integers = all(cell.lstrip("-").isdigit() for row in data_rows for cell in row)
    is_column_numbers = first_row == [str(index) for index in range(len(first_row))]
    return is_column_numbers and not (separator == " " and has_only_integers)


class _Body(NamedTuple):
    """The data lines of a file, without comments."""

    path: Path
    text: str
    start: int  # the offset of the first data line in `text`
    first_line: int
    separator: str
    decimal_mark: str

    def parse(self, column_count: int, max_rows: int) -> pd.DataFrame:
        """Return the cells, indexed by line number. `column_count` is that of the first rows."""
        line_count = self._count_lines(max_rows)
        cells = self._read_cells(line_count, column_count)
        if cells is not None:
            return cells

        # Either a later row is wider than the first ones, or its quotation marks are invalid.
        lines = self.text[self.start :].split("\n")
        _validate_line_lengths(self.path, lines, self.first_line)
        separator = None if self.separator == " " else self.separator
        cells = self._read_cells(line_count, max(len(line.split(separator)) for line in lines))
        if cells is not None:
            return cells
        index = next((index for index, line in enumerate(lines) if line.count('"') % 2), 0)
        raise StudyError(
            f"{self.path}, line {self.first_line + index}: a quotation mark is not closed in its row."
        )

    def _count_lines(self, max_rows: int) -> int:
        """Return the number of lines, after rejecting a table that clearly has over `max_rows` rows."""
        line_count = count_lines(self.text, self.start)
        if line_count > max_rows + _SAMPLE_LINES:
            stripped = self.text[self.start :].encode().translate(None, b' \t,;|"')
            is_break = np.frombuffer(b"\n" + stripped, np.uint8) == ord("\n")
            validate_size(self.path, int(np.count_nonzero(is_break[1:] & ~is_break[:-1])), 0, max_rows)
        return line_count

    def _read_cells(self, line_count: int, column_count: int) -> pd.DataFrame | None:
        """Return the cells, or None unless each line is one row of at most `column_count` cells."""
        validate_size(self.path, 0, line_count * column_count, 0)
        try:
            try:
                with warnings.catch_warnings(action="error", category=pd.errors.DtypeWarning):
                    cells = self._call_pandas(column_count, is_chunked=True)
            except pd.errors.DtypeWarning:  # a column has numbers in one chunk and text in another
                cells = self._call_pandas(column_count, is_chunked=False)
        except pd.errors.ParserError:
            return None
        cells.index += self.first_line
        return cells if len(cells) == line_count else None

    def _call_pandas(self, column_count: int, is_chunked: bool) -> pd.DataFrame:
        return pd.read_csv(
            TextStream(self.text, self.start, len(self.text)),
            names=range(column_count),
            sep=self.separator.replace(" ", r"\s+"),
            decimal=self.decimal_mark,
            low_memory=is_chunked,
            **_READ_OPTIONS,
        )
