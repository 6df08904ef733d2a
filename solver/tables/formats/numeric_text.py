"""Fast parsing of whitespace-separated numbers, with errors that give the line."""

import csv
import math
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from solver.core.arrays import Floats, Integers
from solver.tables.text_stream import EXACT_FLOAT_OPTIONS, TextStream

_WHITESPACE_TO_NEWLINE = bytes.maketrans(b" \t\r", b"\n\n\n")
_DECIMAL = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


class FormatError(Exception):
    """A file violates its format. The caller adds the path and the format's name."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(problem)
        self.line = line

    def describe(self, source_name: str) -> str:
        """Return the message for the user, beginning with `source_name` and the line."""
        return f"{source_name}: {self}" if self.line is None else f"{source_name}, line {self.line}: {self}"


class TextSpan(NamedTuple):
    """The part of a file's `text` from offset `start` to `end`."""

    text: str
    start: int
    end: int

    @property
    def content(self) -> str:
        """The characters of the span."""
        return self.text[self.start : self.end]

    @property
    def line(self) -> int:
        """The number of the line on which the span starts."""
        return self.text.count("\n", 0, self.start) + 1

    def create_error(self, problem: str, line_offset: int = 0) -> FormatError:
        """Return an error at the line that lies `line_offset` lines after the start of the span."""
        return FormatError(problem, self.line + line_offset)

    def create_row_error(self, problem: str, row: int, content: str | None = None) -> FormatError:
        """Return an error at the line of `row`, counting the lines of `content` that are not blank."""
        lines = (self.content if content is None else content).split("\n")
        return self.create_error(problem, [index for index, line in enumerate(lines) if line.strip()][row])

    def parse_numbers(self, content: str | None = None) -> Floats:
        """Return all numbers in the span, or in `content`: a copy of it with the same line breaks."""
        source = self if content is None else TextSpan(content, 0, len(content))
        values = _read_floats(source, "\t", _WHITESPACE_TO_NEWLINE)
        if values is None:
            raise self._locate_error(source.content, None)
        return values.ravel()

    def parse_rows(self, content: str | None = None) -> Floats:
        """Return a (row, column) array of the lines that are not blank. They must be equally long."""
        source = self if content is None else TextSpan(content, 0, len(content))
        values = _read_floats(source, r"\s+")
        if values is None:
            content = source.content
            raise self._locate_error(content, len(content.lstrip().partition("\n")[0].split()))
        return values

    def _locate_error(self, content: str, column_count: int | None) -> FormatError:
        for index, line in enumerate(content.split("\n")):
            words = line.split()
            for word in words:
                if not (_DECIMAL.fullmatch(word) and math.isfinite(float(word))):
                    return self.create_error(f"{word[:40]!r} is not a finite number.", index)
            if words and column_count not in (None, len(words)):
                return self.create_error(f"expected {column_count} numbers, but found {len(words)}.", index)
        return self.create_error("the numbers from here on are separated by an invalid character.")


def convert_to_indices(values: Floats, count: int, noun: str, line: int | None = None) -> Integers:
    """Return `values` as integers, after checking that each indexes one of `count` items called `noun`."""
    is_invalid = ~((values >= 0) & (values < count) & (values == np.rint(values)))
    if is_invalid.any():
        raise FormatError(f"{noun} {values[is_invalid][0]:g} is not an integer from 0 to {count - 1}.", line)
    return values.astype(np.int64)


def _read_floats(span: TextSpan, separator: str, translation: bytes | None = None) -> Floats | None:
    """Return the rows of finite numbers in `span`, or None if it contains anything else."""
    if span.text.find("\0", span.start, span.end) >= 0:  # pandas would end the number there
        return None
    stream = TextStream(*span, translation)
    try:
        table = pd.read_csv(
            stream, sep=separator, header=None, dtype=float, quoting=csv.QUOTE_NONE, **EXACT_FLOAT_OPTIONS
        )
    except pd.errors.EmptyDataError:
        return np.empty((0, 1))
    except ValueError:
        return None
    values = table.to_numpy()
    return values if np.isfinite(values).all() else None
