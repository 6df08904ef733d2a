"""Selection of source and target edges."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from solver.core.arrays import Floats, Integers
from solver.errors import RunError
from solver.learning import solvers
from solver.network.springs import SpringNetworkData

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState

_SUFFICIENT_DISTANCE = 0.7  # relative to the network's diameter
_MAX_RELATIVE_LENGTH = 5.0  # edge length / mean length. A large network's hull has edges too long to stretch.
_MIN_BOUNDARY_EDGES = 12
_SUFFICIENT_REDUNDANCY = 0.15
_REDUNDANCY_CANDIDATES = 40  # each costs one linear solve
_TRIANGULATED_EDGES_PER_DOF = 1.35  # from this ratio on, the boundary edges have enough redundancy


def compute_midpoints(network: SpringNetworkData, pairs: Integers | None = None) -> Floats:
    """Return the midpoints of node `pairs`, or of all edges, relative to the network's centroid."""
    midpoints = network.positions[network.edges if pairs is None else pairs].mean(axis=1)
    return midpoints - network.positions.mean(axis=0)


def find_nearest_points(points: Floats, queries: Floats) -> tuple[Floats, Integers]:
    """Return the distance from each of `queries` to the nearest of `points`, and that point's index."""
    from scipy.spatial import cKDTree  # too slow to import for every `check`

    distances, indices = cKDTree(points).query(queries)
    return distances, indices


def find_boundary_edges(network: SpringNetworkData) -> Integers:
    """Return the hull edges of moderate length, together with the outermost edges if those are few."""
    lengths, radii = network.compute_lengths(), np.linalg.norm(compute_midpoints(network), axis=1)
    is_moderate = lengths < _MAX_RELATIVE_LENGTH * lengths.mean()
    hull = network.find_hull_edges()
    moderate_hull = hull[is_moderate[hull]]
    if len(moderate_hull) >= _MIN_BOUNDARY_EDGES or 0 < len(moderate_hull) == len(hull):
        return moderate_hull
    outermost = np.argsort(-radii * is_moderate, kind="stable")[: 2 * _MIN_BOUNDARY_EDGES]
    return np.union1d(moderate_hull, outermost)


def compute_redundancies(state: NetworkState, edges: Integers) -> Floats:
    """Return 1 - k b' K^-1 b for each of `edges`, where b maps node displacements to its extension.

    That is the fraction of the stiffness between the edge's nodes that the rest of the network provides. At
    0 the edge is in no state of self-stress, and so has no strain at equilibrium.
    """
    response, system = solvers.LinearResponse(state), state.system
    redundancies = np.zeros(len(edges))
    for index, edge in enumerate(edges):
        direction = np.array([axis[edge] for axis in system.direction])
        forces = np.zeros_like(system.position)
        node_forces = forces[: state.springs.position.size].reshape(-1, state.dimension)
        node_forces[system.first[edge]], node_forces[system.second[edge]] = -direction, direction
        forces[system.pinned] = 0
        redundancies[index] = 1 - system.stiffness[edge] * forces @ response.solve_displacement(forces)
    return redundancies


def sample_distant_edges(
    network: SpringNetworkData,
    state: NetworkState,
    excluded_pairs: Integers,
    count: int,
    rng: np.random.Generator,
    prefer_long: bool = False,
) -> Integers:
    """Sample `count` node-disjoint boundary edges, preferring those far from `excluded_pairs`.

    With `prefer_long`, edges shorter than the mean rank last. In a sparse network, so do edges that the
    rest of `state` cannot keep strained, since they neither transmit an input nor respond to one.
    """
    boundary, midpoints = rng.permutation(find_boundary_edges(network)), compute_midpoints(network)
    radii = np.linalg.norm(midpoints, axis=1)
    if len(excluded_pairs):
        diameter = 2 * radii.max()
        distances, _ = find_nearest_points(compute_midpoints(network, excluded_pairs), midpoints[boundary])
        boundary = boundary[
            np.argsort(-np.minimum(distances, _SUFFICIENT_DISTANCE * diameter), kind="stable")
        ]
    if prefer_long:
        lengths = network.compute_lengths()
        boundary = boundary[np.argsort(lengths[boundary] < lengths.mean(), kind="stable")]
    ranking = np.concatenate([boundary, np.argsort(-radii, kind="stable")])
    if len(network.edges) < _TRIANGULATED_EDGES_PER_DOF * network.positions.size:
        candidates = ranking[: _REDUNDANCY_CANDIDATES + 2 * count]
        redundancies = np.minimum(compute_redundancies(state, candidates), _SUFFICIENT_REDUNDANCY)
        ranking = np.concatenate([candidates[np.argsort(-redundancies.round(3), kind="stable")], ranking])
    return select_disjoint_edges(network, [ranking] * count, excluded_pairs)


def select_disjoint_edges(
    network: SpringNetworkData, rankings: Sequence[Integers], excluded_pairs: Integers
) -> Integers:
    """Return the first edge of each ranking that is node-disjoint from `excluded_pairs` and the others."""
    is_excluded = np.zeros(len(network.positions), dtype=bool)
    is_excluded[excluded_pairs] = True
    selected = []
    for ranking in rankings:
        available = ranking[~is_excluded[network.edges[ranking]].any(axis=1)]
        if not len(available):
            raise RunError(
                f"a network of {len(network.positions)} nodes is too small for so many sources and targets. "
                "Use a larger one, or give task.sources and task.targets."
            )
        selected.append(available[0])
        is_excluded[network.edges[available[0]]] = True
    return np.array(selected, dtype=np.int64)


def select_edges_at_angles(
    network: SpringNetworkData, candidates: Integers, angles: Floats, excluded_pairs: Integers
) -> Integers:
    """Return the candidate edge nearest to the boundary at each of `angles` (radians, in the x-y plane)."""
    midpoints = compute_midpoints(network)[candidates]
    directions = np.zeros((len(angles), network.dimension))
    directions[:, 0], directions[:, 1] = np.cos(angles), np.sin(angles)
    points = directions * (midpoints @ directions.T).max(axis=0)[:, None]
    rankings = [
        candidates[np.argsort(np.linalg.norm(midpoints - point, axis=1), kind="stable")] for point in points
    ]
    return select_disjoint_edges(network, rankings, excluded_pairs)
