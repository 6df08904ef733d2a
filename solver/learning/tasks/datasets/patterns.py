"""The labelled strain patterns of classification: generated, or read from a user's table."""

from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from solver.config.parameters import InputTable
from solver.core.arrays import Floats, Integers
from solver.errors import StudyError
from solver.learning.training_parameters import MAX_EDGES
from solver.tables.schema import TableSchema

MAX_PATTERNS = 100_000
MAX_CLASSES = 32
COMMENT_COLUMNS = ("note", "notes", "comment", "comments")  # ignored, and may be empty
PATTERN_SCHEMA = TableSchema(
    "task.patterns",
    ("label",),
    aliases={"class": "label"},
    ignored=COMMENT_COLUMNS,
    series="strains",
    max_rows=MAX_PATTERNS,
)


class Patterns(NamedTuple):
    """Input strains, with the class of each pattern."""

    strains: Floats  # (pattern, source)
    classes: Integers  # indices into `names`
    names: tuple[str, ...]

    def select_rows(self, rows: Integers) -> "Patterns":
        """Return the patterns in `rows`."""
        return Patterns(self.strains[rows], self.classes[rows], self.names)


def generate_gradient_patterns(
    kind: str | None, classes: Integers, source_count: int, rng: np.random.Generator
) -> Patterns:
    """Generate strains that rise (class 0) or fall (class 1) along the sources n, with slope s and noise r.

    gradient:  n s (1 + r)    and  (1 - (n - 1) s) (1 + r)
    mirror:    n s (1 + r)    and  (N + 1 - n) s (1 + r), so that the two have the same mean
    literal:   n s r          and  1 + (n - 1) s r, as in the paper

    Here n runs from 1 to N = 10 in `source_count` equal steps.
    """
    n = np.linspace(1, 10, source_count)
    s = rng.uniform(0.01, 0.1, (len(classes), 1))
    r = rng.uniform(0, 0.2, (len(classes), source_count))
    if kind == "literal":
        rising, falling = n * s * r, 1 + (n - 1) * s * r
    else:
        rising = n * s * (1 + r)
        falling = (n[::-1] * s if kind == "mirror" else 1 - (n - 1) * s) * (1 + r)
    return Patterns(np.where(classes[:, None] == 0, rising, falling), classes, ("+", "-"))


def split_patterns(
    table: Patterns, test_fraction: float, rng: np.random.Generator
) -> tuple[Patterns, Patterns]:
    """Split `table` into training and test patterns, with every class in both."""
    is_held_out = np.zeros(len(table.classes), dtype=bool)
    for index in range(len(table.names)):
        rows = rng.permutation(np.flatnonzero(table.classes == index))
        is_held_out[rows[: np.clip(round(test_fraction * len(rows)), 1, len(rows) - 1)]] = True
    return table.select_rows(np.flatnonzero(~is_held_out)), table.select_rows(np.flatnonzero(is_held_out))


def read_patterns(source: InputTable) -> Patterns:
    """Read one pattern per row: a strain per source, and a `label` (the last column, if unnamed)."""
    return _read_patterns(source, source.compute_digest())


@lru_cache(maxsize=4)
def _read_patterns(source: InputTable, _digest: str) -> Patterns:
    from solver.tables.table import Table, is_row_counter  # pandas is slow to import

    table = Table(source, PATTERN_SCHEMA)
    label = table.column_indices["label"]
    if not 1 <= (count := len(table.series)) <= MAX_EDGES:
        raise StudyError(f"{table.name}: a pattern has 1 to {MAX_EDGES} strains and a label, not {count}.")
    strains = np.column_stack([table.get_numbers(column) for column in table.series])
    if is_row_counter(strains[:, 0]) and not table.get_column_name(table.series[0])[-1:].isdigit():
        problem = "could be an index or a strain. In a header, name it id, or name the strains s1, s2..."
        raise table.create_error(0, f"{table.describe_column(table.series[0])} {problem}")

    label_texts = np.array(
        [normalize("NFKC", cell).lower() for cell in table.get_strings(label)]
    )  # "Up" is "up"
    table.reject_rows(np.isin(label_texts, ("", "na", "nan", "#n/a")), "this pattern has no label.")
    labels = label_texts if table.is_text(label) else table["label"]
    values, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if not 2 <= len(values) <= MAX_CLASSES:
        raise StudyError(
            f"{table.name}: there must be 2 to {MAX_CLASSES} different labels, not {len(values)}."
        )
    table.reject_rows(
        counts[classes] < 2, "no other pattern has this label. A class needs one to train and one to test."
    )
    names = tuple(value if isinstance(value, str) else f"{value:g}" for value in values.tolist())
    return Patterns(strains, classes, names)
