"""Partitions the nodes into compact aggregates, and renumbers the graph so that each is contiguous."""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from solver.core.arrays import Floats, Integers
from solver.numerics.block_pattern import Indices, Pattern, analyse_pattern

_MAX_AGGREGATE_SIZE = {2: 48, 3: 96}  # nodes, by dimension; an aggregate has at least half as many
_MAX_AGGREGATE_COUNT_3D = 1000  # the cost of the coarse factorisation grows as the square of this count


class Aggregation(NamedTuple):
    """The renumbered graph. A link is a pair of nodes that the matrix couples: an edge or a non-edge pair.

    Links are sorted by their nodes, so that a pass over them accesses node vectors almost sequentially.
    """

    node_order: Integers  # the original index of each node
    node_index: Integers  # the new index of each original node
    aggregate: Indices  # of each node, ascending
    first: Indices  # the lower node of each link
    second: Indices
    link_index: Indices  # the new index of each original link
    coarse_block: Indices  # of each link: its aggregate, or the aggregate count plus its coarse edge
    coarse_pattern: Pattern  # a block of rigid motions for each aggregate


def build_aggregation(positions: Floats, links: Integers) -> Aggregation:
    """Aggregate the nodes by recursive coordinate bisection of `positions`. `links` holds node pairs."""
    node_count, dimension = positions.shape
    max_size = _MAX_AGGREGATE_SIZE[dimension]
    if dimension == 3:
        max_size = max(max_size, 2 * node_count // _MAX_AGGREGATE_COUNT_3D)
    tree = cKDTree(positions, leafsize=max_size)
    sizes = _list_leaf_sizes(tree.tree)
    aggregate = np.repeat(np.arange(len(sizes)), sizes)
    node_index = np.argsort(tree.indices)

    endpoints = node_index[links.T]
    first, second = endpoints.min(axis=0), endpoints.max(axis=0)
    link_order = np.argsort(first * node_count + second)
    first, second = first[link_order], second[link_order]
    link_index = np.empty(len(links), np.uint32)
    link_index[link_order] = np.arange(len(links))

    coarse_block, second_aggregate = aggregate[first], aggregate[second]
    is_cut = coarse_block != second_aggregate
    pair_keys = coarse_block[is_cut] * len(sizes) + second_aggregate[is_cut]
    edge_keys, coarse_edge = np.unique(pair_keys, return_inverse=True)
    coarse_block[is_cut] = len(sizes) + coarse_edge
    coarse_edges = np.column_stack(np.divmod(edge_keys, len(sizes)))
    return Aggregation(
        node_order=tree.indices,
        node_index=node_index,
        aggregate=aggregate.astype(np.uint32),
        first=first.astype(np.uint32),
        second=second.astype(np.uint32),
        link_index=link_index,
        coarse_block=coarse_block.astype(np.uint32),
        coarse_pattern=analyse_pattern(len(sizes), coarse_edges, dimension * (dimension + 1) // 2),
    )


def _list_leaf_sizes(tree_node: Any) -> list[int]:
    if tree_node.lesser is None:
        return [tree_node.children]
    return _list_leaf_sizes(tree_node.lesser) + _list_leaf_sizes(tree_node.greater)
