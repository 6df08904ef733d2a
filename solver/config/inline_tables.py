"""Tables written directly in a study, in the canonical form in which they are hashed and stored."""

import hashlib
import json
import pickle
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np

from solver.errors import NotAFileNameError

_MAX_REPR_CELLS = 12
_MAX_LIST_ROWS = 10_000  # a longer numeric table is kept as arrays


class InlineTable(list[list[Any]]):
    """Rows of floats, booleans and strings, with "" for a missing value. Treat an instance as immutable."""

    @classmethod
    def from_value(cls, table: Any) -> "InlineTable":
        """Convert a list of rows, a NumPy array, a pandas DataFrame or a dict of columns."""
        if isinstance(table, InlineTable):
            return table
        if array_table := convert_long_table(table):
            return array_table
        if isinstance(table, Mapping):
            rows = _transpose_columns(table)
        elif has_named_columns(table):
            rows = _extract_header_and_rows(table)
        else:
            rows = _convert_to_list(table)
        result = cls([_normalise_cell(cell) for cell in _convert_to_list(row)] for row in rows)
        data_rows = result[1:] if result and result.header else result
        if not any(cell != "" for row in data_rows for cell in row):
            raise ValueError("should hold at least one row of values")
        return result

    @property
    def header(self) -> list[str]:
        """The first row if it contains only strings, and otherwise an empty list."""
        return self[0] if all(isinstance(cell, str) for cell in self[0]) else []

    @property
    def width(self) -> int:
        """The number of cells in the longest row."""
        return max(map(len, self))

    def get_columns(self) -> dict[int, list[Any]]:
        """Return the values below the header by column index, with None for a missing value."""
        columns = zip_longest(*(self[1:] if self.header else self))
        return {
            index: [None if cell == "" else cell for cell in cells] for index, cells in enumerate(columns)
        }

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the content."""
        return hashlib.sha256(json.dumps(self).encode()).hexdigest()

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self.digest)

    def __repr__(self) -> str:
        """Return a string that is short enough for a message or a sweep coordinate."""
        if len(self) <= _MAX_REPR_CELLS and sum(map(len, self)) <= _MAX_REPR_CELLS:
            return json.dumps(list(self))
        row_count = len(self) - 1 if self.header else len(self)
        return f"table {self.digest[:8]} of {row_count:,} rows"


class ArrayTable(InlineTable):
    """Named numeric columns kept as arrays, so that a large network is not converted to lists or JSON.

    `extra_fields` holds the fields of the network for which the table format has no columns.
    """

    def __init__(self, columns: Mapping[str, Any], extra_fields: Mapping[str, Any] = {}) -> None:
        super().__init__([list(columns)])
        self.extra_fields = dict(extra_fields)
        self._arrays = [np.array(column, dtype=float) for column in columns.values()]

    def __len__(self) -> int:
        return 1 + len(self._arrays[0])

    def __iter__(self) -> Iterator[list[Any]]:
        yield self.header
        yield from np.column_stack(self._arrays).tolist()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ArrayTable) and self.digest == other.digest

    __hash__ = InlineTable.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return ArrayTable, (dict(zip(self.header, self._arrays, strict=True)), self.extra_fields)

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self._arrays)

    def get_columns(self) -> dict[int, Any]:
        """Return the arrays by column index, without copying them."""
        return dict(enumerate(self._arrays))

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the header, the extra fields and the arrays."""
        arrays = (array.tobytes() for array in self._arrays)
        return hashlib.sha256(
            b"".join([json.dumps(self.header).encode(), pickle.dumps(self.extra_fields), *arrays])
        ).hexdigest()


def convert_long_table(table: Any) -> ArrayTable | None:
    """Return a long table of finite numbers as arrays, and None for any other value.

    Its size can then be checked without converting its cells. Unnamed columns are numbered from 0.
    """
    if isinstance(table, Mapping):
        names, columns = list(map(str, table)), list(table.values())
        if not all(is_table_like(column) and len(column) > _MAX_LIST_ROWS for column in columns):
            return None
    elif isinstance(table, range) or not is_table_like(table) or len(table) <= _MAX_LIST_ROWS:
        return None
    elif hasattr(table, "itertuples"):
        has_index = table.index.name is not None or not np.array_equal(table.index, np.arange(len(table)))
        names, columns = list(map(str, table.columns)), [column for _, column in table.items()]
        if has_index:
            names, columns = [str(table.index.name or ""), *names], [table.index, *columns]
    elif has_named_columns(table):
        names, columns = list(table.dtype.names), [table[name] for name in table.dtype.names]
    else:
        has_header = isinstance(table[0], list | tuple) and all(isinstance(cell, str) for cell in table[0])
        rows = _convert_to_matrix(table[1:] if has_header else table)
        if rows is None or len(rows) <= _MAX_LIST_ROWS:
            return None
        names, columns = table[0] if has_header else list(map(str, range(rows.shape[1]))), list(rows.T)
    values = _convert_to_matrix(columns)
    if values is None or not len(values) == len(names) == len(set(names)):
        return None
    return ArrayTable(dict(zip(names, values, strict=True)))


def reject_time_dtype(values: Any) -> None:
    """Raise `ValueError` for NumPy dates or durations, whose `tolist` gives integers in an unstated unit."""
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype):
        fields = [dtype[name] for name in dtype.names] if dtype.names else [dtype]
        if any(field.kind in "mM" for field in fields):
            raise ValueError(
                f"values of the type {dtype} are not read. Convert times to seconds, as in "
                '`times / np.timedelta64(1, "s")`'
            )


def _convert_to_matrix(values: Any) -> np.ndarray | None:
    """Return `values` as a 2D array of finite numbers, or None if they are anything else."""
    if np.ma.is_masked(values):
        return None
    try:
        matrix = np.asarray(values)
    except (ValueError, TypeError):
        return None
    is_numeric = matrix.ndim == 2 and matrix.size and matrix.dtype.kind in "fiub"
    return matrix if is_numeric and np.isfinite(matrix).all() else None


def has_named_columns(value: Any) -> bool:
    """Return whether `value` is a DataFrame or a structured array."""
    return hasattr(value, "itertuples") or bool(getattr(getattr(value, "dtype", None), "names", None))


def is_table_like(value: Any) -> bool:
    """Return whether `value` is tabular data, as opposed to a file name, a scalar or a parameter section."""
    if isinstance(value, Mapping):
        return bool(value) and all(map(is_table_like, value.values()))
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def _transpose_columns(table: Mapping[Any, Any]) -> list[Any]:
    columns = [_convert_to_list(column) for column in table.values()]
    if len(lengths := set(map(len, columns))) > 1:
        raise ValueError(f"its columns should have one length, not {min(lengths)} and {max(lengths)}")
    return [list(map(str, table)), *zip(*columns, strict=True)]


def _extract_header_and_rows(table: Any) -> list[Any]:
    if not hasattr(table, "itertuples"):
        reject_time_dtype(table)
        return [table.dtype.names, *table.tolist()]
    # A DataFrame index other than the default 0, 1, 2... becomes the first column, as in `to_csv`.
    has_index = table.index.name is not None or table.index.tolist() != list(range(len(table)))
    names = [table.index.name or "", *table.columns] if has_index else table.columns
    cells = table.astype(object).where(table.notna(), "")
    return [list(map(str, names)), *cells.itertuples(index=has_index, name=None)]


def _convert_to_list(values: Any) -> Any:
    if type(values) is not list and not is_table_like(values):
        raise NotAFileNameError(
            "should be the name of a file, or a table: a list of rows such as [[0, 4], [100, 18]], "
            "an array with two axes, a DataFrame or a dict of columns"
        )
    reject_time_dtype(values)
    return values.tolist() if hasattr(values, "tolist") else values


def _normalise_cell(value: Any) -> Any:
    """Convert numbers to float, and None and NaN to ""."""
    if type(value) is int and abs(value) < 1e308:
        return float(value)
    if isinstance(value, float | None):
        return "" if value is None or value != value else float(value)
    if isinstance(value, str | bool):
        return value
    if getattr(value, "ndim", None) == 0:
        reject_time_dtype(value)
        return _normalise_cell(value.item())
    raise ValueError(f"table cells should be numbers or strings, not {repr(value)[:40]}")
