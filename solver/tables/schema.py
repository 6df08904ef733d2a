"""The declaration of which columns a table has. Importing it does not load pandas."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from solver.tables.units import is_known_unit

_MAX_NAME_LENGTH = 40  # of a column name that is followed by a unit
_PROSE_WORD = re.compile(r"\b(the|of|by|in|for|with|and|my|nodes|edges|filaments|positions|coordinates)\b")


class HeaderScore(IntEnum):
    """How well a line above the data fits as the header."""

    TITLE = 0
    OTHER_NAMES = 1
    EXPECTED_NAMES = 2


@dataclass(frozen=True)
class TableSchema:
    """The columns of the table that one parameter takes.

    Attributes:
        parameter_name: The parameter, for messages.
        required: The columns that every table has. With no header they come in this order.
        optional: Further columns. A table with no header has all of them or none.
        aliases: Maps other names, in lower case and without separators, to column names.
        ignored: Numeric columns that may be present and are not read.
        named_only: Optional columns that only a header can introduce.
        series: The plural noun for all other numeric columns, if any are allowed. With no header they
            come first.
        is_indexed: Other tables refer to these rows by number, so an index column sets the row order.
        defers_header_check: A first row of 0, 1 is plausible data, so the caller checks `may_be_header`.
        max_rows: The limit on the number of data rows.
    """

    parameter_name: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)
    ignored: tuple[str, ...] = ()
    named_only: tuple[str, ...] = ()
    series: str = ""
    is_indexed: bool = False
    defers_header_check: bool = False
    max_rows: int = 8_000_000

    @property
    def column_names(self) -> tuple[str, ...]:
        """The names of all required and optional columns."""
        return self.required + self.optional + self.named_only

    def resolve_name(self, name: str) -> str:
        """Return the column that the lower-case header cell `name` means, or `name` without separators."""
        normalised = re.sub(r"[\s_.-]", "", name)
        matches = (column for column in self.column_names if column.replace("_", "") == normalised)
        return next(matches, self.aliases.get(normalised, normalised))

    def split_unit(self, name: str) -> tuple[str, str]:
        """Split a header cell such as `x_nm` or `time in min` into a column and a unit, which may be ""."""
        if self.resolve_name(name) not in self.column_names:
            for gap in re.finditer(r"[\s_.]+", name[:_MAX_NAME_LENGTH]):
                column, unit = name[: gap.start()], re.sub(r"[_.]", " ", name[gap.end() :]).strip()
                if self.resolve_name(column) in self.column_names and is_known_unit(unit):
                    return column, unit
        return name, ""

    def score_header(self, names: list[str], column_count: int, is_free_text: bool) -> HeaderScore:
        """Classify a line above the data.

        Args:
            names: The cells of the line, in lower case and without units.
            column_count: The number of columns of the data.
            is_free_text: The line is a comment or consists of unquoted words, so it may be a sentence.
        """
        expected, line = list(self.column_names), " ".join(names)
        resolved = [self.resolve_name(name) for name in names if name]
        is_prose = bool(
            re.search(r"=|\b\d", line) or (" " not in "".join(names) and _PROSE_WORD.search(line))
        )
        # A column of row labels may have no name.
        is_wide = len(resolved) >= max(column_count - 1, 2) and not (is_free_text and is_prose)
        has_required = bool(self.required) and set(self.required) <= set(resolved)
        if has_required and (is_wide or set(resolved) <= set(expected)):
            return HeaderScore.EXPECTED_NAMES
        if is_wide and (len(resolved) == column_count or not (is_free_text or is_prose)):
            return HeaderScore.OTHER_NAMES

        # A sentence that mentions columns in another order must not be skipped as a title.
        words = dict.fromkeys(map(self.resolve_name, line.split()))
        mentioned = [word for word in words if word in expected or re.fullmatch(r"[xyz]\d?", word)]
        is_reordered = len(mentioned) > 1 and mentioned != expected[: len(mentioned)]
        return HeaderScore.OTHER_NAMES if is_reordered else HeaderScore.TITLE
