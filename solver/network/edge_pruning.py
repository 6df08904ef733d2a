"""Removes edges from a network down to a requested mean degree, without creating a floppy mode."""

import numpy as np

from solver.core.arrays import Booleans, Floats, Integers
from solver.core.heartbeat import send_heartbeat
from solver.errors import RunError
from solver.network.springs import SpringNetworkData
from solver.numerics.block_ldl import factorise_ldl, solve_ldl
from solver.numerics.block_pattern import Pattern, analyse_pattern, scatter_blocks

_BATCH_FRACTION = 0.05  # edges removed in one round / nodes
_EIGENVALUE_SHIFT = 1e-8  # a mode whose eigenvalue is below about ten times this counts as floppy
_MIN_FLOPPY_EXTENSION = 1e-6  # of an edge that a floppy mode of amplitude 1 stretches
_MAX_STALLED_ROUNDS = 100


def prune_edges(
    network: SpringNetworkData, coordination: float, rng: np.random.Generator
) -> SpringNetworkData:
    """Return a rigid copy of `network` whose mean node degree is `coordination`.

    Edges between the nodes of highest degree are removed first, which keeps the degrees uniform. After each
    round, the removed edges that a floppy mode would stretch are restored.

    Raises:
        RunError: If `coordination` exceeds that of `network`, or is too low for a rigid network.
    """
    edges, node_count = network.edges, len(network.positions)
    requested_count = round(coordination * node_count / 2)
    if requested_count > len(edges):
        raise RunError(
            f"network.coordination = {coordination:g} is above the {2 * len(edges) / node_count:.3g} of the "
            "unpruned network. Lower it, or leave it out."
        )
    is_kept, restore_counts = np.ones(len(edges), bool), np.zeros(len(edges))
    pattern = analyse_pattern(node_count, edges, network.dimension)
    directions = network.compute_vectors() / network.compute_lengths()[:, None]
    batch_size, stalled_rounds = int(_BATCH_FRACTION * node_count) + 1, 0
    while excess_count := int(is_kept.sum()) - requested_count:
        send_heartbeat()
        degrees = np.bincount(edges[is_kept].ravel(), minlength=node_count)[edges]
        priority = degrees.min(axis=1) + degrees.sum(axis=1) / 4 + rng.random(len(edges)) - restore_counts
        priority[~is_kept | (degrees.min(axis=1) <= network.dimension)] = -np.inf
        removed = _select_disjoint_edges(edges, priority, node_count)[: min(batch_size, excess_count)]
        is_kept[removed] = False

        motion = _sample_floppy_motion(pattern, edges, directions * is_kept[:, None], rng)
        extensions = (np.diff(motion[edges[removed]], axis=1)[:, 0] * directions[removed]).sum(axis=1)
        restored = removed[np.abs(extensions) > _MIN_FLOPPY_EXTENSION]
        is_kept[restored] = True
        restore_counts[restored] += 1
        if 2 * len(restored) > len(removed):
            batch_size = (batch_size + 1) // 2
        stalled_rounds = stalled_rounds + 1 if len(restored) == len(removed) else 0
        if stalled_rounds > _MAX_STALLED_ROUNDS:
            raise RunError(
                f"network.coordination = {coordination:g} is too low: below "
                f"{2 * is_kept.sum() / node_count:.3g} this network is no longer rigid."
            )
    images = None if network.images is None else network.images[is_kept]
    return SpringNetworkData(network.positions, edges[is_kept], box=network.box, images=images)


def _select_disjoint_edges(edges: Integers, priority: Floats, node_count: int) -> Integers:
    """Return the edges that have the highest `priority` at both of their nodes, in descending priority."""
    max_priority = np.full(node_count, -np.inf)
    np.maximum.at(max_priority, edges, priority[:, None])
    is_selected: Booleans = (priority[:, None] == max_priority[edges]).all(axis=1) & np.isfinite(priority)
    return np.flatnonzero(is_selected)[np.argsort(-priority[is_selected])]


def _sample_floppy_motion(
    pattern: Pattern, edges: Integers, directions: Floats, rng: np.random.Generator
) -> Floats:
    """Return a random motion projected onto the null space of the stiffness matrix, by inverse iteration."""
    node_count, dimension = len(pattern.order), directions.shape[1]
    edge_blocks = directions[:, :, None] * directions[:, None, :]
    node_blocks = np.tile(_EIGENVALUE_SHIFT * np.eye(dimension), (node_count, 1, 1))
    np.add.at(node_blocks, edges, edge_blocks[:, None])
    factor, motion = pattern.allocate_values(), rng.standard_normal(node_count * dimension)
    scatter_blocks(pattern, node_blocks, -edge_blocks, factor)
    factorise_ldl(pattern, factor)
    for _ in range(6):
        solve_ldl(pattern, factor, motion)
        motion *= _EIGENVALUE_SHIFT
    return motion.reshape(node_count, dimension)
