"""Node pairs and directed nodes, from which a task's inputs and outputs are built."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from solver.core.arrays import Floats, Integers
from solver.errors import RunError
from solver.network.springs import SpringNetworkData


class DirectedNodes(NamedTuple):
    """Nodes with one vector each: an input displacement, or the direction along which an output is read."""

    indices: Integers
    vectors: Floats
    reference_positions: Floats  # from which displacements are measured

    @property
    def directions(self) -> Floats:
        """The vectors, normalised to unit length."""
        return self.vectors / np.linalg.norm(self.vectors, axis=1, keepdims=True)


class NonEdgePairs(NamedTuple):
    """Target node pairs that no edge joins."""

    nodes: Integers
    distances: Floats  # at zero strain


NO_NODES = DirectedNodes(np.zeros(0, np.int64), np.zeros((0, 2)), np.zeros((0, 2)))
NO_PAIRS = NonEdgePairs(np.zeros((0, 2), np.int64), np.zeros(0))


def find_pair_edges(
    network: SpringNetworkData, pairs: Sequence[Sequence[int]], first_index: int, parameter_name: str
) -> Integers:
    """Return the index of the edge that joins each pair of nodes, which are numbered from `first_index`.

    Raises:
        RunError: If no edge joins a pair. The message starts with `parameter_name`.
    """
    edges = network.find_edge_indices(np.array(pairs) - first_index)
    if (edges < 0).any():
        first_node, second_node = pairs[int(np.argmax(edges < 0))]
        raise RunError(
            f"{parameter_name}: no edge joins nodes {first_node} and {second_node}. "
            f"The nodes count from {first_index} to {len(network.positions) - 1 + first_index}."
        )
    return edges
