"""Extraction of a spring network's arrays from a networkx graph."""

import warnings
from collections.abc import Hashable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from solver.errors import StudyError, StudyWarning


def get_node_labels(graph: Any) -> list[Hashable]:
    """Return the labels in graph order, or sorted if all are integers, so that 0 to n - 1 stay indices."""
    if not (hasattr(graph, "nodes") and hasattr(graph, "is_multigraph")):
        raise StudyError(f"graph: should be a networkx graph, not a {type(graph).__name__}.")
    labels = list(graph.nodes)
    if all(isinstance(label, Integral) for label in labels):
        labels.sort()
    for index, label in enumerate(labels):
        if isinstance(label, Integral) and label != index:
            warnings.warn(
                f"Node indices start at 0, so the graph's node {label} is node {index}. "
                f"network.labels.index({label}) returns that index.",
                StudyWarning,
                stacklevel=3,
            )
            break
    return labels


def get_node_positions(graph: Any, labels: list[Hashable], pos: str | Mapping[Any, Any]) -> list[Any]:
    """Return the position of each of `labels`, from the attribute or dict `pos`, without a constant z."""
    positions = dict(graph.nodes(data=pos)) if isinstance(pos, str) else pos
    if missing := [label for label in labels if positions.get(label) is None]:
        raise StudyError(
            f"pos: node {missing[0]!r} has no position. Give each node the attribute 'pos', "
            "or pass pos= with another attribute's name or with a dict such as networkx.spring_layout's."
        )
    points = [positions[label] for label in labels]
    is_flat = all(np.shape(point) == (3,) and point[2] == points[0][2] for point in points)
    return [point[:2] for point in points] if is_flat else points


def get_edge_values(graph: Any, attribute: str, default_attribute: str) -> list[Any] | None:
    """Return `attribute` of every edge, or None if it is `default_attribute` and no edge has it."""
    edges = list(graph.edges(data=attribute))
    missing = [(first, second) for first, second, value in edges if value is None]
    if attribute == default_attribute and len(missing) == len(edges):
        return None
    if missing:
        raise StudyError(f"graph: the edge from {missing[0][0]!r} to {missing[0][1]!r} has no {attribute!r}.")
    return [value for *_, value in edges]
