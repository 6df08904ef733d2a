"""Connected components of a graph, and related index utilities."""

import numpy as np

from solver.core.arrays import Booleans, Floats, Integers
from solver.numerics.jit import kernel


def expand_counts(counts: Integers) -> tuple[Integers, Integers]:
    """Return every pair (i, j) with 0 <= j < counts[i], as two arrays sorted by i and then j."""
    outer = np.repeat(np.arange(len(counts)), counts)
    return outer, np.arange(len(outer)) - (np.cumsum(counts) - counts)[outer]


def sort_along_segments(segment: Integers, distance: Floats) -> Integers:
    """Return the order of points by `segment` and then `distance`. This is much faster than lexsort."""
    rank = np.empty(len(segment), np.int64)
    rank[np.argsort(distance)] = np.arange(len(segment))
    return np.argsort(segment * len(segment) + rank)


def find_connected(is_source: Booleans, edges: Integers) -> Booleans:
    """Return a mask of the nodes that a path along `edges` (edge, 2) connects to a source node."""
    component = label_components(len(is_source), edges)
    return (np.bincount(component, is_source) > 0)[component]


@kernel
def label_components(node_count: int, edges: Integers) -> Integers:
    """Return the connected component of each node, numbered in the order of their lowest nodes.

    This is Rem's union-find algorithm. SciPy's `connected_components` would double the crosslinking time.
    """
    parent = np.empty(node_count, np.int64)
    for node in range(node_count):
        parent[node] = node
    for edge in range(len(edges)):
        first, second = edges[edge, 0], edges[edge, 1]
        while parent[first] != parent[second]:
            if parent[first] < parent[second]:
                first, second = second, first
            previous_parent = parent[first]
            parent[first] = parent[second]
            first = previous_parent

    # parent[node] <= node, so a parent is labelled before its children.
    label = np.empty(node_count, np.int64)
    label_count = 0
    for node in range(node_count):
        if parent[node] == node:
            label[node] = label_count
            label_count += 1
        else:
            label[node] = label[parent[node]]
    return label
