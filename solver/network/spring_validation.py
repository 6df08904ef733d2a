"""Validation of a spring network's arguments, and their conversion to the arrays that the kernels expect."""

from collections.abc import Hashable, Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from solver.core.arrays import Booleans, Floats, Integers
from solver.errors import StudyError


def validate_positions(positions: ArrayLike) -> Floats:
    """Return `positions` as an array of shape (nodes, 2 or 3) whose rows span that many dimensions."""
    points = convert_to_floats("positions", positions)
    if points.ndim != 2 or points.shape[1] not in (2, 3):
        raise StudyError(
            f"positions: should have a row of 2 or 3 numbers for each node, not shape {points.shape}."
        )
    dimension = points.shape[1]
    if len(points) <= dimension or np.linalg.matrix_rank(points - points[0], rtol=1e-7) < dimension:
        raise StudyError(f"positions: the nodes lie in one {'line' if dimension == 2 else 'plane'}.")
    return points


def validate_edges(edges: ArrayLike, positions: Floats, is_periodic: bool = False) -> Integers:
    """Return `edges` as an array of distinct node index pairs, each with a nonzero length."""
    values, node_count = convert_to_floats("edges", edges), len(positions)
    if values.ndim != 2 or values.shape[1] != 2 or not len(values):
        raise StudyError(f"edges: should have a pair of nodes in each row, not shape {values.shape}.")

    def reject_edges(is_invalid: np.ndarray, problem: str) -> None:
        if is_invalid.any():
            edge = is_invalid.argmax()
            raise StudyError(f"edges: edge {edge}, [{values[edge, 0]:g}, {values[edge, 1]:g}], {problem}.")

    is_invalid_index = (values != np.rint(values)) | (values < 0) | (values >= node_count)
    reject_edges(is_invalid_index.any(axis=1), f"should join two of the nodes 0 to {node_count - 1}")
    pairs = values.astype(np.int64)
    hint = ". If it joins another image, the box is too small: repeat the cell" if is_periodic else ""
    reject_edges((positions[pairs[:, 0]] == positions[pairs[:, 1]]).all(axis=1), f"has no length{hint}")
    is_duplicate = np.ones(len(pairs), bool)
    is_duplicate[np.unique(np.sort(pairs, axis=1) @ [node_count, 1], return_index=True)[1]] = False
    reject_edges(is_duplicate, f"repeats a previous edge{hint}")
    return pairs


def validate_edge_values(name: str, values: ArrayLike, edge_count: int) -> Floats:
    """Return one positive number per edge. A scalar is broadcast."""
    numbers = convert_to_floats(name, values)
    if numbers.shape not in ((), (edge_count,)):
        raise StudyError(f"{name}: there are {numbers.size} values for {edge_count} edges.")
    numbers = np.full(edge_count, numbers)
    if (numbers <= 0).any():
        edge = np.argmax(numbers <= 0)
        raise StudyError(f"{name}: should be positive, but the value of edge {edge} is {numbers[edge]:g}.")
    return numbers


def validate_edge_flags(name: str, values: ArrayLike, edge_count: int) -> Booleans:
    """Return one boolean per edge."""
    numbers = convert_to_floats(name, values)
    if numbers.shape != (edge_count,):
        raise StudyError(f"{name}: there are {numbers.size} values for {edge_count} edges.")
    if not (is_boolean := np.isin(numbers, (0, 1))).all():
        edge = is_boolean.argmin()
        raise StudyError(
            f"{name}: should be true or false, but the value of edge {edge} is {numbers[edge]:g}."
        )
    return numbers > 0


def resolve_node_indices(
    name: str, nodes: Iterable[Any], node_count: int, labels: list[Hashable] | None
) -> Integers:
    """Return the indices of `nodes`. An integer is always a zero-based index; any other value is a label."""
    if not isinstance(nodes, Iterable) or isinstance(nodes, str):
        raise StudyError(f"{name}: should be a list of nodes, not {nodes!r}.")
    index_by_label = {label: index for index, label in enumerate(labels or ())}
    indices = []
    for node in nodes:
        if isinstance(node, bool | np.bool_):
            raise StudyError(
                f"{name}: should be node indices, not a boolean mask. Use numpy.flatnonzero(mask)."
            )
        is_label = isinstance(node, Hashable) and not isinstance(node, Integral)
        index = index_by_label.get(node) if is_label else node
        if not isinstance(index, Integral) or not 0 <= int(index) < node_count:
            raise StudyError(f"{name}: there is no node {node}. The nodes are 0 to {node_count - 1}.")
        indices.append(index)
    return np.array(indices, np.int64)


def validate_node_vectors(
    name: str, vectors: Mapping[Any, ArrayLike] | None, shape: tuple[int, ...], labels: list[Hashable] | None
) -> Floats:
    """Convert the argument `name`, a dict of vectors by node, to an array of `shape`: (nodes, dimension)."""
    rows = np.zeros(shape)
    if vectors is None:
        return rows
    if not isinstance(vectors, Mapping):
        raise StudyError(f"{name}: should be a dict with a vector for each node, as in {{7: [0.1, 0]}}.")
    nodes = resolve_node_indices(name, vectors, shape[0], labels)
    for node, value in zip(nodes, vectors.values(), strict=True):
        vector = convert_to_floats(f"{name} of node {node}", value)
        if vector.shape != shape[1:]:
            raise StudyError(
                f"{name}: the vector of node {node} should be {shape[1]} numbers, not {value!r}."
            )
        rows[node] += vector
    return rows


def convert_to_floats(name: str, values: ArrayLike) -> Floats:
    """Return a C-contiguous copy, and reject non-finite entries."""
    try:
        numbers = np.array(values, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise StudyError(f"{name}: should be an array of numbers ({error}).") from None
    if not np.isfinite(numbers).all():
        index = np.argwhere(~np.isfinite(numbers))[0]
        raise StudyError(f"{name}: the entry at {index.tolist()} is {numbers[tuple(index)]}.")
    return numbers
