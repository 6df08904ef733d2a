"""Validation of points and node pairs, shared by the readers of springs and of beams."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from solver.core.arrays import Booleans, Floats, Integers
from solver.tables.table import PANDAS_HEADER_HINT, Table, is_row_counter

_EDGE_COLUMN_PAIRS = (
    ("i", "j"),
    ("source", "target"),
    ("from", "to"),
    ("node1", "node2"),
    ("nodea", "nodeb"),
    ("start", "end"),
    ("endnodes1", "endnodes2"),
)
EDGE_ALIASES = {alias: name for pair in _EDGE_COLUMN_PAIRS for alias, name in zip(pair, "ab", strict=True)}
_MIN_ID_ROWS = 4  # fewer rows cannot show a pattern of ids
_DUPLICATE_TOLERANCE = 1e-10  # relative to the extent of the points


def reject_duplicates(
    table: Table, points: Floats | Integers, noun: str, rows: Integers | None = None
) -> None:
    """Raise `StudyError` if two of `points` are equal up to rounding.

    `noun` names a point in the message. `rows` gives the table row of each point, if some rows are left out.
    """
    tolerance = _DUPLICATE_TOLERANCE * np.ptp(points, axis=0).max() + 8 * np.spacing(
        float(np.abs(points).max())
    )
    # Sort along an irrational direction, so that duplicates become adjacent even on a lattice.
    order = np.argsort((points - points[0]) @ np.exp(-np.arange(points.shape[1]) / np.pi), kind="stable")
    is_duplicate = (np.abs(np.diff(points[order], axis=0)) <= tolerance).all(axis=1)
    if is_duplicate.any():
        pair = order[is_duplicate.argmax() :][:2]
        lines = table.grid.index
        first_line, second_line = sorted(lines[pair if rows is None else rows[pair]])
        table.reject_rows(
            lines == second_line, f"this {noun} repeats the one on {table.row_noun} {first_line}."
        )


def reject_unnamed_ids(table: Table, points: Floats, names: str, allow_integer_coordinates: bool) -> None:
    """Raise `StudyError` if the table has no header and a column numbers the rows or groups of rows.

    `names` lists the expected columns. With `allow_integer_coordinates`, a table of integers is accepted.
    """
    if table.header or len(points) < _MIN_ID_ROWS:
        return
    is_integer = (points == np.rint(points)).all(axis=0)
    for column in np.flatnonzero(is_integer):
        values = points[:, column]
        distinct_count = len(np.unique(values))
        has_repeats = 2 * distinct_count <= len(values)
        if column == 0:
            resembles_ids = (has_repeats and not allow_integer_coordinates) or (
                (has_repeats or is_row_counter(values)) and not is_integer[2]
            )
        else:  # a lattice has integer layers too, so only filament ids count: consecutive groups of rows
            is_grouped = has_repeats and set(np.diff(values)) == {0, 1}
            resembles_ids = is_grouped and not allow_integer_coordinates and not is_integer.all()
        if resembles_ids:
            raise table.create_error(
                0,
                f"column {column + 1} holds integers that look like ids, not like coordinates. "
                f"If the columns are {names}, name them in a header.",
            )


def find_detached_nodes(edges: Integers, node_count: int) -> Booleans:
    """Return whether each node lies outside the largest connected component of `edges`."""
    adjacency = coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(node_count, node_count))
    _, component = connected_components(adjacency, directed=False)
    return component != np.bincount(component).argmax()


def convert_node_indices(
    table: Table, values: Floats, node_count: int, first_index: int, parameter_name: str
) -> Integers:
    """Validate node numbers that count from `first_index`, and return them as indices from 0.

    `parameter_name` is the parameter that sets `first_index`.
    """
    if first_index == 0 and values.max(initial=0) == node_count and not (values == 0).any():
        problem = f"index {node_count} is out of range. If your nodes count from 1, set {parameter_name} = 1."
        table.reject_rows((values == node_count).any(axis=1), problem)

    def reject_values(is_invalid: np.ndarray, problem: str) -> None:
        if is_invalid.any():
            message = f"a node index {problem} (got {values[is_invalid][0]:.15g})."
            table.reject_rows(is_invalid.any(axis=1), message)

    last_index = node_count - 1 + first_index
    reject_values(values != np.rint(values), "must be a whole number")
    reject_values(
        (values < first_index) | (values > last_index),
        f"is out of range: the nodes run from {first_index} to {last_index}",
    )
    return values.astype(np.int64) - first_index


def read_node_pairs(table: Table, positions: Floats, first_index: int, parameter_name: str) -> Integers:
    """Return the columns a and b as indices into `positions`.

    A first row of 0, 1 is rejected as pandas' header if it is repeated, or if the edge is over twice as long
    as every other edge of its nodes.
    """
    values = table.stack_columns("a", "b")
    pairs = convert_node_indices(table, values, len(positions), first_index, parameter_name)
    if table.may_be_header:
        lengths = np.linalg.norm(positions[pairs[:, 0]] - positions[pairs[:, 1]], axis=1)
        shared_nodes = (pairs[1:] < 2).sum(axis=1)
        is_only_edge = not np.isin((0, 1), pairs[1:]).all()
        if (shared_nodes == 2).any() or not (
            is_only_edge or lengths[0] <= 2 * lengths[1:][shared_nodes == 1].max()
        ):
            raise table.create_error(0, PANDAS_HEADER_HINT)
    return pairs
