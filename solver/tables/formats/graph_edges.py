"""Assembly of a graph's edges into filaments.

A graph splits a filament at every vertex, but mechanics needs to know which edges continue each other. Two
edges are one filament if no other meets them at their vertex, or if they pass through it nearly straight.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from solver.core.arrays import Floats, Integers

MAX_DEFLECTION = np.radians(35)  # half the angle of an Arp2/3 branch
_MAX_PAIRED_DEGREE = 8  # at a vertex with more edges, all of them end


def link_edges(points: Floats, point_counts: Integers, edge_vertices: Integers) -> tuple[Floats, Integers]:
    """Return the points of the filaments in order, and the filament index of each point.

    Args:
        points: The points of all edges, edge after edge, each from its first vertex to its second.
        point_counts: The number of points of each edge, at least 1.
        edge_vertices: The two vertex indices of each edge. Edge e has the ends 2e and 2e + 1.
    """
    first_points = np.cumsum(point_counts) - point_counts
    end_points = np.column_stack([first_points, first_points + point_counts - 1]).ravel()
    partners = _pair_ends(edge_vertices.ravel(), _compute_tangents(points, end_points, point_counts))
    if (partners < 0).all():
        return points, np.repeat(np.arange(len(point_counts)), point_counts)

    entry_ends, filament_of_edge = _order_edges(partners)
    counts = point_counts[entry_ends // 2]
    steps = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    directions = np.repeat(1 - 2 * (entry_ends % 2), counts)
    order = np.repeat(end_points[entry_ends], counts) + directions * steps
    return points[order], np.repeat(filament_of_edge, counts)


def _compute_tangents(points: Floats, end_points: Integers, point_counts: Integers) -> Floats:
    """Return the unit vector from each end into its edge, or NaN if the edge has no extent there."""
    inward = np.tile([1, -1], len(point_counts))
    max_steps = np.repeat(point_counts - 1, 2)
    vectors = points[end_points + inward * np.minimum(max_steps, 1)] - points[end_points]
    # The vertex may be listed twice.
    second_vectors = points[end_points + inward * np.minimum(max_steps, 2)] - points[end_points]
    vectors = np.where(vectors.any(axis=1, keepdims=True), vectors, second_vectors)
    with np.errstate(all="ignore"):
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _pair_ends(vertices: Integers, tangents: Floats) -> Integers:
    """Return the end that continues each end, or -1. Both must be each other's straightest choice."""
    order = np.argsort(vertices, kind="stable")
    degrees = np.bincount(vertices)[vertices]
    best_cosine = np.where(degrees == 2, np.inf, -np.cos(MAX_DEFLECTION))
    best_end = np.full(len(vertices), -1)
    for offset in range(1, min(int(degrees.max()), _MAX_PAIRED_DEGREE)):
        first, second = order[:-offset], order[offset:]
        is_candidate = (vertices[first] == vertices[second]) & (degrees[first] <= _MAX_PAIRED_DEGREE)
        first, second = first[is_candidate], second[is_candidate]
        cosine = np.nan_to_num(np.einsum("ij,ij->i", tangents[first], tangents[second]), nan=1)
        for end, other in ((first, second), (second, first)):
            is_better = cosine < best_cosine[end]
            best_cosine[end[is_better]], best_end[end[is_better]] = cosine[is_better], other[is_better]
    return np.where((best_end >= 0) & (best_end[best_end] == np.arange(len(vertices))), best_end, -1)


def _order_edges(partners: Integers) -> tuple[Integers, Integers]:
    """Return the end through which each edge is entered, in the order of traversal, and its filament."""
    ends = np.arange(len(partners))
    filament_count, filament = connected_components(_build_end_graph(partners, ends[:0]), directed=False)
    # A filament starts at its first free end. A closed loop has none, and is opened at its first end.
    by_filament = np.lexsort((partners >= 0, filament))
    starts = by_filament[np.searchsorted(filament[by_filament], np.arange(filament_count))]
    loop_starts = starts[partners[starts] >= 0]
    partners = np.where(np.isin(ends, [loop_starts, partners[loop_starts]]), -1, partners)

    graph = _build_end_graph(partners, starts)
    visited = breadth_first_order(graph, len(ends), directed=False, return_predecessors=False)[1:]
    entry_ends = visited[np.argsort(filament[visited], kind="stable")][::2]
    return entry_ends, filament[entry_ends]


def _build_end_graph(partners: Integers, starts: Integers) -> coo_array:
    """Link the two ends of each edge, and partners. If there are `starts`, link an extra root to them."""
    ends, paired = np.arange(len(partners)), np.flatnonzero(partners >= 0)
    rows = np.concatenate([ends[::2], paired, np.full(len(starts), len(ends))])
    columns = np.concatenate([ends[1::2], partners[paired], starts])
    size = len(ends) + 1 if len(starts) else len(ends)
    return coo_array((np.ones(len(rows)), (rows, columns)), shape=(size, size))
