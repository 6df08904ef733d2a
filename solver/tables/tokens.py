"""The lexical rules of a text table: numbers, missing values, comments and cells."""

import csv
import re
from collections.abc import Iterable

NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eEdD][-+]?\d+)?")
# A number whose point or comma could be a thousands separator
AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# What programs write for a missing number. Those that begin with # do not start a comment.
MISSING_VALUE = re.compile(r"(?i:[-+]?(?:nan|inf)|n/?a|#N/A|#[A-Z/0]+[!?])|#{3,}(?=[,;\t])")
# A cell that is intended as a number, even if it has a suffix, a typo or no value
NUMERIC_CELL = re.compile(rf"{NUMBER.pattern}(?: ?[^\d\s]{{1,3}})?|{MISSING_VALUE.pattern}")
# The start of a comment line. Group 1 is the quotation mark that a spreadsheet may put before it.
COMMENT_PREFIX = re.compile(rf'^[ \t]*("?)(?!{MISSING_VALUE.pattern})(?:#|%|//|```)+')
# These two begin with a literal, which makes the search fast.
_COMMENT_LINE = re.compile(rf'\n(?=[ \t"]*[#%/`]){COMMENT_PREFIX.pattern.removeprefix("^")}.*')
_TRAILING_HASH = re.compile(r"#(?<=[ \t]#)(?<![^\W\d] #).*")
_NUMBERS_ONLY = re.compile(r'[-+.\deEdD,;|"\s]*[\d."]\s+')


def has_comment_character(text: str, start: int) -> bool:
    """Return whether `text` can have a comment after offset `start`. This is far faster than stripping."""
    return any(text.find(character, start) >= 0 for character in "#%/`")


def strip_comments(text: str, separator: str = " ", column_count: int = 0) -> str:
    """Remove the comments from `text`, and keep its line breaks.

    A comment fills a line, or starts with # after a complete row: `column_count` cells that are all numbers.
    Any other # is part of a cell, as in `Fiber #1`.
    """
    text = _COMMENT_LINE.sub("\n", "\n" + text)

    def strip_trailing_comment(match: re.Match[str]) -> str:
        row = text[text.rfind("\n", 0, match.start()) + 1 : match.start()]
        is_complete = (
            _NUMBERS_ONLY.fullmatch(row) and len(split_cells(row.strip(), separator)) >= column_count
        )
        return "" if is_complete and not MISSING_VALUE.match(match[0]) else match[0]

    return _TRAILING_HASH.sub(strip_trailing_comment, text)[1:]


def split_cells(line: str, separator: str) -> list[str]:
    """Split one line into stripped cells. A `separator` of " " matches any run of whitespace."""
    if separator == " ":
        line = " ".join(line.split())
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def detect_decimal_mark(cells: Iterable[str]) -> str:
    """Return the first point or comma in a number that cannot be a thousands separator, or ""."""
    for cell in cells:
        for mark in ".,":
            if mark in cell and NUMBER.fullmatch(cell) and not AMBIGUOUS_NUMBER.fullmatch(cell):
                return mark
    return ""
