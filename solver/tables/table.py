"""A user's table, with its columns matched to a `TableSchema`."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from solver.config.parameters import InputTable
from solver.core.arrays import Booleans, Floats
from solver.errors import StudyError
from solver.tables.grid import validate_size
from solver.tables.input_content import InputContent
from solver.tables.schema import TableSchema
from solver.tables.sources import load_file_grid, load_inline_grid
from solver.tables.tokens import AMBIGUOUS_NUMBER, NUMBER, NUMERIC_CELL, detect_decimal_mark
from solver.tables.units import compute_conversion_factor, is_image_unit, is_known_unit

PANDAS_HEADER_HINT = (
    "The first row, 0, 1..., could be data or the header that pandas gives to unnamed columns. "
    "If it is a header, replace it with the column names; if it is data, add the names above it."
)
ROW_LABEL_NAMES = ("", "unnamed:0")  # of the index that pandas and R write by default
_INDEX_NAME = re.compile(r"unnamed:\d+|idx|row|(node|edge|beam|filament)?(id|index)?")
_COUNTER_NAMES = ("n", "no", "nr", "number")  # these can also name a quantity, so they must count the rows
_NUMBER_IN_NAME = re.compile(r"(?:(?<![^\W_])-)?\d+(?:\.\d+)?(?:e[-+]?\d+)?")  # the hyphen of s-1 is no sign
_UNIT_COLUMN_NAME = re.compile(r"units?\b.*|.*units?")
_EMPTY_CELLS = ("", "na", "n/a", "#n/a", "nan")
_BOOLEANS = {"true": 1, "false": 0, "yes": 1, "no": 0, "1": 1, "0": 0, "1.0": 1, "0.0": 0}


class Table:
    """A file or an inline table, whose columns are looked up by name in any order and case.

    An index column and named text columns are allowed beside those of the schema.

    Attributes:
        name: The path or the parameter name, for messages.
        grid: The cells, indexed by line number in a file and by row index in an inline table.
        header: The column names in lower case and without units. It is empty if there is no header.
        column_indices: The index of each column of the schema that is present, and of the "index" column.
        series: The indices of the columns that form `schema.series`.
        summary: The row count and the role of each column.
        may_be_header: The first row is 0, 1, 2..., which is also pandas' default header.
    """

    def __init__(self, source: InputTable, schema: TableSchema, content: InputContent | None = None) -> None:
        """Read `source`. `content` is that of its file, if the caller has loaded it already."""
        self.name = source.get_display_name(schema.parameter_name)
        if source.rows is None:
            content = content or InputContent(source.path)
            grid, self.row_noun = load_file_grid(content, schema), "row" if content.is_npy else "line"
        else:
            grid, self.row_noun = load_inline_grid(source.rows, schema), "row"
        cells, self._header, self._decimal_mark, self.may_be_header = grid
        self.header = self._header.names
        self.grid = cells.dropna(how="all") if cells[0].hasnans else cells
        validate_size(self.name, len(self), 0, schema.max_rows)
        nonempty = [column for column in self.grid if self.grid[column].notna().any()]
        if self.may_be_header and not (schema.defers_header_check and (len(nonempty) == 2 or schema.series)):
            raise self.create_error(0, PANDAS_HEADER_HINT)

        self.column_indices: dict[str, int] = {}
        self.series: list[int] = []
        self._assign_columns(schema, nonempty, self._resolve_names(schema, nonempty))
        self._sort_series()
        if schema.is_indexed and "index" in self:
            self._sort_rows_by_index()
        self.summary = self._summarise_columns(schema, nonempty)

    def __getitem__(self, name: str) -> Floats:
        return self.get_numbers(self.column_indices[name])

    def __contains__(self, name: str) -> bool:
        return name in self.column_indices

    def __len__(self) -> int:
        return len(self.grid)

    def stack_columns(self, *names: str) -> Floats:
        """Return the named columns as a (row, column) array."""
        return np.column_stack([self[name] for name in names])

    def get_unit(self, name: str) -> str:
        """Return the unit that the header states for the column `name`, or ""."""
        return self._get_column_unit(self.column_indices[name]) if name in self else ""

    def get_conversion_factor(self, name: str, target_unit: str, unit_force: float | None = None) -> float:
        """Return the factor that converts the column `name` to `target_unit`: 1 if it states no unit."""
        if name in self and not self.get_unit(name):
            self.reject_unassigned_units(name, target_unit, unit_force)
        factor = compute_conversion_factor(self.get_unit(name) or target_unit, target_unit, unit_force)
        if factor is None:
            raise StudyError(
                f"{self.name}: {name} is in {self.get_unit(name)!r}, which cannot be converted to "
                f"{target_unit}. Give it in {target_unit}, and state that unit in the header."
            )
        return factor

    def reject_unassigned_units(self, name: str, target_unit: str, unit_force: float | None = None) -> None:
        """Raise `StudyError` if a title or a column of units suggests that `name` is not in `target_unit`."""
        for location, unit in self._find_unassigned_units():
            factor = compute_conversion_factor(unit, target_unit, unit_force)
            could_apply = not is_known_unit(unit) or (is_image_unit(unit) and target_unit == "um")
            if factor != 1 and (factor is not None or could_apply):
                raise StudyError(
                    f"{self.name}: {location} mentions the unit {unit!r}, but {name} has no unit and would "
                    f"be read in {target_unit}. Put its unit in the header: `{name} ({unit})` or "
                    f"`{name} ({target_unit})`."
                )

    def _find_unassigned_units(self) -> Iterator[tuple[str, str]]:
        yield from self._header.unassigned_units
        for column, name in enumerate(self.header):
            has_values = column in self.grid and self.grid[column].notna().any()
            if not has_values and is_known_unit(name):
                yield "the header", name
            elif has_values and _UNIT_COLUMN_NAME.fullmatch(name):
                units = self.grid[column].dropna().unique()
                yield from ((self.describe_column(column), str(unit).strip()) for unit in units)

    def _get_column_unit(self, column: int) -> str:
        return self._header.units[column] if column < len(self.header) else ""

    def create_error(self, row: int, problem: str) -> StudyError:
        """Return an error that gives `problem` after the table's name and the line of data row `row`."""
        return StudyError(f"{self.name}, {self.row_noun} {self.grid.index[row]}: {problem}")

    def reject_rows(self, is_invalid: Booleans, problem: str) -> None:
        """Raise `StudyError` with `problem` for the first row where `is_invalid` is true, if any."""
        if is_invalid.any():
            message = f"{problem} {PANDAS_HEADER_HINT}" if self.may_be_header else problem
            raise self.create_error(int(is_invalid.argmax()), message)

    def get_column_name(self, column: int) -> str:
        """Return the header cell above the column with index `column`, or ""."""
        return self.header[column] if column < len(self.header) else ""

    def describe_column(self, column: int) -> str:
        """Return a label for messages, such as `column 2 (load in kPa)`."""
        name = self.get_column_name(column)
        label = " in ".join(filter(None, (name, self._get_column_unit(column))))
        return f"column {column + 1} ({label})" if label else f"column {column + 1}"

    def get_strings(self, column: int) -> list[str]:
        """Return a column as stripped lower-case strings, with "" for an empty cell."""
        return [str(cell).strip().lower() for cell in self.grid[column].to_numpy(object, na_value="")]

    def is_text(self, column: int) -> bool:
        """Return whether a column contains no number."""
        if self.grid[column].dtype.kind in "fiu":
            return False
        return not any(map(NUMBER.fullmatch, self.get_strings(column)))

    def get_numbers(self, column: int, fill_value: float = np.nan) -> Floats:
        """Return a column as finite numbers. An empty or NA cell is an error without a `fill_value`."""
        if self.grid[column].dtype.kind in "fiub":
            values = self.grid[column].to_numpy(float, na_value=fill_value)
        else:
            values = self._parse_strings(column, fill_value)
        is_finite = np.isfinite(values)
        if not is_finite.all():
            row = int(is_finite.argmin())
            cell = self.grid[column].iloc[row]
            problem = (
                "has no value" if pd.isna(cell) else f"holds {str(cell)[:40]!r}, which is not a finite number"
            )
            raise self.create_error(row, f"{self.describe_column(column)} {problem}. Fix or delete the row.")
        return values

    def _parse_strings(self, column: int, fill_value: float) -> Floats:
        """Parse a column that pandas left as text. A cell that is not a number becomes NaN."""
        cells = self.get_strings(column)
        if set(cells) <= _BOOLEANS.keys():
            return np.array([_BOOLEANS[cell] for cell in cells], float)
        decimal_mark = detect_decimal_mark(cells) or self._decimal_mark
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            if decimal_mark not in cell and AMBIGUOUS_NUMBER.fullmatch(cell):
                raise self.create_error(
                    row,
                    f"{cell} in {self.describe_column(column)} could be a decimal or have a thousands "
                    "separator. Save the table without thousands separators.",
                )
            if NUMBER.fullmatch(cell):
                values[row] = float(cell.replace(",", ".").replace("d", "e"))
            elif cell in _EMPTY_CELLS:
                values[row] = fill_value
        return values

    def _resolve_names(self, schema: TableSchema, nonempty: list[int]) -> dict[int, str]:
        """Return each column's schema name: from the header or, if that only numbers them, by position."""
        label_count = 1 if self.header[:1] == [""] else 0
        numbers = [re.sub(r"^(v|var|x|column ?)(?=\d)", "", name) for name in self.header[label_count:]]
        if numbers not in ([str(index + first) for index in range(len(numbers))] for first in (0, 1)):
            return {column: schema.resolve_name(self.get_column_name(column)) for column in self.grid}
        if any(self._header.units):
            raise StudyError(f"{self.name}: the header has units but no column names. Name the columns.")
        self.header = []
        labels = dict.fromkeys(nonempty[:label_count], "")
        return labels | self._name_by_position(schema, nonempty[label_count:])

    def _name_by_position(self, schema: TableSchema, columns: list[int]) -> dict[int, str]:
        extra_count = len(columns) - len(schema.required)
        if schema.series and extra_count > 0:
            return dict(zip(columns, (schema.series,) * extra_count + schema.required, strict=True))
        if extra_count == 0 or (extra_count == len(schema.optional) and not self.grid[columns[-1]].hasnans):
            return dict(zip(columns, schema.required + schema.optional, strict=False))
        if extra_count > 0:
            problem, row = "a column too many", self.grid[columns[len(schema.required)]].notna().argmax()
        else:
            problem, row = f"too few columns ({len(columns)})", 0
        expected = f"With no header the columns are {', '.join(schema.required)}."
        raise self.create_error(row, f"{problem}. {expected} For any others, such as an id, add a header.")

    def _assign_columns(self, schema: TableSchema, nonempty: list[int], names: dict[int, str]) -> None:
        """Fill `column_indices` and `series`, and reject missing and unexpected columns."""
        location = f"{self.name}, line {self._header.line}" if self._header.line else self.name
        expected = f"The columns are {', '.join(filter(None, (schema.series, *schema.column_names)))}."
        missing = [name for name in schema.required if name not in map(names.get, nonempty)]
        if missing:
            problem = f"no column named {missing[0]} holds values under {', '.join(self.header)[:80]}."
            raise StudyError(f"{location}: {problem} {expected} If that is a title, put a header under it.")
        for column, name in names.items():
            is_named_series = bool(name and schema.series and schema.required)  # it must not be empty
            if name in schema.ignored or not (column in nonempty or is_named_series):
                continue
            if name in schema.column_names:
                if self.column_indices.setdefault(name, column) != column:
                    raise StudyError(f"{location}: two columns are named {name}.")
            elif not name and column != nonempty[0] and schema.required:
                self.reject_rows(self.grid[column].notna().to_numpy(), "a column too many: it has no name.")
            elif self.is_text(column):
                if self._is_damaged_series(column, name, schema):
                    self.series.append(column)  # so that reading it reports the invalid cell
            elif (name or column == nonempty[0]) and self._is_index(column, name, schema):
                if name not in ROW_LABEL_NAMES or "index" not in self:
                    self.column_indices["index"] = column
            elif schema.series:
                self.series.append(column)
            else:
                problem = f"{self.get_column_name(column)} is a column too many."
                raise StudyError(f"{location}: {problem} {expected}")

    def _is_damaged_series(self, column: int, name: str, schema: TableSchema) -> bool:
        """Return whether a text column belongs to the series, but has missing values or unit suffixes."""
        if not schema.series:
            return False
        if name == schema.series or name[-1:].isdigit():
            return True
        return all(NUMERIC_CELL.fullmatch(cell) or cell in ("", "-") for cell in self.get_strings(column))

    def _is_index(self, column: int, name: str, schema: TableSchema) -> bool:
        if not _INDEX_NAME.fullmatch(name):
            return name in _COUNTER_NAMES and is_row_counter(np.sort(self.get_numbers(column)))
        values = self.get_numbers(column)
        self.reject_rows(
            (values != np.rint(values)) | (values < 0),
            f"{self.describe_column(column)} is named as an index, but this value is not a non-negative "
            "integer. Rename the column.",
        )
        if schema.is_indexed or (schema.series and name):
            self.reject_rows(self.grid[column].duplicated().to_numpy(), "this index repeats a previous one.")
        return True

    def _sort_series(self) -> None:
        """Order columns named s1, s2... or y=0.5, y=1... by the numbers in their names."""
        names = (self.get_column_name(column).replace(",", ".") for column in self.series)
        numbers = [tuple(map(float, _NUMBER_IN_NAME.findall(name))) for name in names]
        if all(numbers) and len(set(numbers)) == len(numbers):
            self.series = [column for _, column in sorted(zip(numbers, self.series, strict=True))]

    def _sort_rows_by_index(self) -> None:
        index = self["index"]
        is_out_of_range = index >= min(index.min(), 1) + len(self)
        self.reject_rows(is_out_of_range, "the index column must number the rows from 0 or 1 with no gap.")
        self.grid = self.grid.iloc[np.argsort(index)]

    def _summarise_columns(self, schema: TableSchema, nonempty: list[int]) -> str:
        """Return the row count and the role of each column, as `cytomech check` prints them."""
        roles = {name: [column] for name, column in self.column_indices.items()} | {
            schema.series: self.series
        }
        roles["not used"] = sorted(set(nonempty).difference(*roles.values()))
        parts = ["1 row" if len(self) == 1 else f"{len(self):,} rows"]
        for role, columns in roles.items():
            if columns:
                parts.append(f"{role}: {', '.join(map(self.describe_column, columns))}")
        return "; ".join(parts)


def is_row_counter(values: Floats) -> bool:
    """Return whether `values` are 0, 1, 2... or 1, 2, 3..."""
    return bool(values[0] in (0, 1) and (np.diff(values) == 1).all())
