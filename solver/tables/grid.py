"""The cells and header of a table, in the form that every source of tables produces."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from solver.errors import StudyError

MAX_CELLS = 32_000_000


class Header(NamedTuple):
    """The column names of a table, and the units that it states."""

    names: list[str]  # in lower case and without units; empty if there is no header
    units: list[str]  # for each name, as written, or ""
    line: int = 0  # 0 if the table is not a text file
    # Units that a title or comment mentions without assigning them to a column, each with its location
    unassigned_units: tuple[tuple[str, str], ...] = ()


class Grid(NamedTuple):
    """The data cells of a table, with its header."""

    cells: pd.DataFrame  # indexed by line number in a file, and from 0 in an array
    header: Header
    decimal_mark: str = "."
    may_be_header: bool = False  # the first row is 0, 1, 2..., which is also pandas' default header


def validate_size(name: Path | str, row_count: int, cell_count: int, max_rows: int) -> None:
    """Raise `StudyError` if the table called `name` has more than `max_rows` rows or `MAX_CELLS` cells."""
    if row_count > max_rows:
        raise StudyError(f"{name}: {row_count:,} rows exceed the limit of {max_rows:,} rows for this table.")
    if cell_count > MAX_CELLS:
        raise StudyError(f"{name}: {cell_count:,} cells exceed the limit of {MAX_CELLS:,} cells.")
