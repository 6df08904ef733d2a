"""Reads the examples of regression from a user's table."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from solver.config.parameters import InputTable
from solver.core.arrays import Floats
from solver.errors import StudyError
from solver.learning.tasks.datasets.patterns import COMMENT_COLUMNS, MAX_PATTERNS
from solver.learning.training_parameters import MAX_EDGES
from solver.tables.schema import TableSchema

if TYPE_CHECKING:
    from solver.tables.table import Table

_COLUMN_NAME_PATTERN = re.compile(r"(in|out)(?:put)?[\s_.-]*(\d*)")
_ALIASES = {side + ending: f"{side}1" for side in ("in", "out") for ending in ("", "put", "put1")}
_HEADER_HINT = "Name the columns in1, in2, ... and out1, ... in a header."
EXAMPLE_SCHEMA = TableSchema(
    "task.examples",
    ("in1", "out1"),
    aliases=_ALIASES,
    ignored=COMMENT_COLUMNS,
    series="other inputs and outputs",
    max_rows=MAX_PATTERNS,
)


class Examples(NamedTuple):
    """The inputs and the goal outputs of each example."""

    inputs: Floats  # (example, source)
    outputs: Floats  # (example, target)


def read_examples(source: InputTable, input_count: int | None, output_count: int | None) -> Examples:
    """Read a table of examples.

    With no header the inputs come first, and `input_count` or `output_count` must give the split.
    """
    return _read_examples(source, source.compute_digest(), input_count, output_count)


@lru_cache(maxsize=4)
def _read_examples(
    source: InputTable, _digest: str, input_count: int | None, output_count: int | None
) -> Examples:
    from solver.tables.table import Table  # pandas is slow to import

    table = Table(source, EXAMPLE_SCHEMA)
    columns = (
        _find_columns_by_name(table)
        if any(table.header)
        else _find_columns_by_position(table, input_count, output_count)
    )
    for side, indices in zip(("inputs", "outputs"), columns, strict=True):
        if not 1 <= len(indices) <= MAX_EDGES:
            raise StudyError(
                f"{table.name}: needs 1 to {MAX_EDGES} {side}, not {len(indices)}. {_HEADER_HINT}"
            )
    examples = Examples(
        *(np.column_stack([table.get_numbers(column) for column in side]) for side in columns)
    )
    if len(table) < 2:
        raise StudyError(f"{table.name}: needs an example to train on and one to test, and has {len(table)}.")
    if not examples.outputs.any():
        raise StudyError(f"{table.name}: every output is 0, and the error is relative to their size.")
    return examples


def _find_columns_by_name(table: "Table") -> tuple[list[int], list[int]]:
    sides: dict[str, dict[int, int]] = {"in": {}, "out": {}}
    for column in sorted({*range(len(table.header)), *table.series}):
        if name := _COLUMN_NAME_PATTERN.fullmatch(table.get_column_name(column)):
            if sides[name[1]].setdefault(int(name[2] or 1), column) != column:
                raise StudyError(f"{table.name}: two columns are named {name[0]}.")
            if column not in table.grid:
                raise StudyError(f"{table.name}: {table.describe_column(column)} has no values.")
        elif column in table.series:
            raise StudyError(
                f"{table.name}: {table.describe_column(column)} is neither an input nor an output. "
                + _HEADER_HINT
            )
    for side, columns in sides.items():
        if missing := set(range(1, max(columns, default=0))) - columns.keys():
            raise StudyError(f"{table.name}: there is an {side}{max(columns)}, but no {side}{min(missing)}.")
    inputs, outputs = ([column for _, column in sorted(columns.items())] for columns in sides.values())
    return inputs, outputs


def _find_columns_by_position(
    table: "Table", input_count: int | None, output_count: int | None
) -> tuple[list[int], list[int]]:
    from solver.tables.table import is_row_counter

    columns = [*table.series, table.column_indices["in1"], table.column_indices["out1"]]
    width = len(columns)
    if width > 2 and not (input_count or output_count):
        raise StudyError(
            f"{table.name}: it is ambiguous which of its {width} columns are inputs. " + _HEADER_HINT
        )
    if len(table) > 2 and is_row_counter(table.get_numbers(columns[0])):
        raise table.create_error(
            0, f"{table.describe_column(columns[0])} could be an index or an input. {_HEADER_HINT}"
        )
    first_output = input_count or max(width - (output_count or 1), 0)
    return columns[:first_output], columns[first_output:]
