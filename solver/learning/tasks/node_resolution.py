"""Resolves the nodes and node pairs in a task's parameters to indices in one network."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from solver.core.arrays import Floats, Integers
from solver.errors import RunError
from solver.learning.state.pairs import find_pair_edges
from solver.learning.tasks.edge_selection import find_nearest_points
from solver.learning.tasks.parameters import TaskParameters
from solver.network.springs import SpringNetworkData

_MAX_POINT_DISTANCE = 1.5  # distance to the nearest node / network radius, so that one point suits many sizes


class ResolvedNodes(NamedTuple):
    """The edges and nodes that a task's parameters specify, as zero-based indices."""

    source_edges: Integers
    target_pairs: Integers
    input_nodes: Integers
    output_nodes: Integers
    fixed_nodes: Integers


def validate_node_indices(indices_by_name: dict[str, list[int]], node_count: int, first_index: int) -> None:
    """Raise `RunError` if an index, counted from `first_index`, is out of range."""
    for name, indices in indices_by_name.items():
        if invalid := [index for index in indices if not 0 <= index - first_index < node_count]:
            raise RunError(
                f"{name}: node {invalid[0]} is outside the {node_count} that count from {first_index}."
            )


def validate_vector_dimensions(task: TaskParameters, dimension: int) -> None:
    """Raise `RunError` unless every point and vector in `task` has `dimension` components."""
    values_by_name = {
        "input_nodes": [value for spec in task.input_node_specs for value in (spec.node, spec.vector)],
        "output_nodes": [value for spec in task.output_node_specs for value in (spec.node, spec.direction)],
        "fixed_nodes": list(task.fixed_nodes or ()),
    }
    for name, values in values_by_name.items():
        if invalid := [value for value in values if isinstance(value, tuple) and len(value) != dimension]:
            raise RunError(
                f"task.{name}: {list(invalid[0])} should have the network's {dimension} components."
            )


def validate_point_distances(
    task: TaskParameters, compute_distances: Callable[[Floats], Floats], radius: float
) -> None:
    """Raise `RunError` if a point that names a node is far outside the network, as with a wrong unit.

    `compute_distances` returns the distance of each point from the network, whose radius is `radius`.
    """
    nodes_by_name = {
        "input_nodes": [spec.node for spec in task.input_node_specs],
        "output_nodes": [spec.node for spec in task.output_node_specs],
        "fixed_nodes": list(task.fixed_nodes or ()),
    }
    for name, nodes in nodes_by_name.items():
        if points := [node for node in nodes if isinstance(node, tuple)]:
            distances = compute_distances(np.array(points))
            if distances.max() > _MAX_POINT_DISTANCE * radius:
                raise RunError(
                    f"task.{name}: the point {list(points[distances.argmax()])} is {distances.max():.3g} "
                    f"from the nearest node, far outside this network of radius {radius:.3g}."
                )


def validate_support_count(task: TaskParameters, support_count: int, dimension: int) -> None:
    """Raise `RunError` if too few nodes are pinned. In `support_count`, collinear nodes count as two."""
    has_forces = any(spec.force for spec in task.input_node_specs)
    if (task.output_node_specs or has_forces) and support_count < dimension:
        subject = "a force in task.input_nodes" if has_forces else "task.output_nodes"
        nodes = "3 pinned nodes that are not collinear" if dimension == 3 else "2 pinned nodes"
        raise RunError(f"{subject} needs {nodes}, or the network can rotate. Add task.fixed_nodes.")
    if support_count < 2:
        raise RunError("a single input node would only translate the network. Add task.fixed_nodes.")


def resolve_nodes(task: TaskParameters, network: SpringNetworkData, first_index: int) -> ResolvedNodes:
    """Return the indices in `network` of the nodes in `task`, or raise `RunError` if they are invalid."""
    validate_node_indices(task.explicit_node_indices, len(network.positions), first_index)
    validate_vector_dimensions(task, network.dimension)
    positions = network.positions
    radius = np.linalg.norm(positions - positions.mean(axis=0), axis=1).max()
    validate_point_distances(task, lambda points: find_nearest_points(positions, points)[0], radius)
    nodes = ResolvedNodes(
        source_edges=find_pair_edges(network, task.sources or (), first_index, "task.sources"),
        target_pairs=np.array(task.targets or (), np.int64).reshape(-1, 2) - first_index,
        input_nodes=_find_indices([spec.node for spec in task.input_node_specs], positions, first_index),
        output_nodes=_find_indices([spec.node for spec in task.output_node_specs], positions, first_index),
        fixed_nodes=np.unique(_find_indices(task.fixed_nodes or (), positions, first_index)),
    )
    is_displaced = np.array([spec.force is None for spec in task.input_node_specs], dtype=bool)
    _validate_node_roles(nodes, nodes.input_nodes[~is_displaced], network, first_index)
    return nodes


def _validate_node_roles(
    nodes: ResolvedNodes, forced_nodes: Integers, network: SpringNetworkData, first_index: int
) -> None:
    """Raise `RunError` if a node is pinned twice, or if an output cannot move."""
    source_nodes, targets = network.edges[nodes.source_edges].ravel(), nodes.target_pairs
    used, use_counts = np.unique(
        np.concatenate([source_nodes, nodes.input_nodes, nodes.fixed_nodes]), return_counts=True
    )
    if len(repeated := used[use_counts > 1] + first_index):
        raise RunError(
            f"node {repeated[0]} is named twice in task.sources, task.input_nodes and task.fixed_nodes."
        )
    pinned = np.setdiff1d(used, forced_nodes)
    if len(pinned_outputs := nodes.output_nodes[np.isin(nodes.output_nodes, pinned)] + first_index):
        raise RunError(f"task.output_nodes: node {pinned_outputs[0]} is pinned, so it cannot respond.")
    if len(self_pairs := targets[targets[:, 0] == targets[:, 1]] + first_index):
        raise RunError(f"task.targets: {self_pairs[0].tolist()} should be two different nodes.")
    is_pinned_non_edge = np.isin(targets, pinned).all(axis=1) & (network.find_edge_indices(targets) < 0)
    is_immobile = is_pinned_non_edge | np.isin(targets, nodes.fixed_nodes).all(axis=1)
    if is_immobile.any():
        first, second = targets[is_immobile][0] + first_index
        raise RunError(f"task.targets: nodes {first} and {second} are both pinned, so they cannot respond.")


def _find_indices(nodes: Sequence[Any], positions: Floats, first_index: int) -> Integers:
    """Return the zero-based index of each of `nodes`, which are indices or points."""
    points = [node for node in nodes if isinstance(node, tuple)]
    nearest = iter(find_nearest_points(positions, np.array(points))[1] if points else ())
    return np.array(
        [node - first_index if isinstance(node, int) else next(nearest) for node in nodes], np.int64
    )
