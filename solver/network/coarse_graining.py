"""Coarse-grains filaments to a spring network, in which an edge stands for a bundle.

A crosslinked network resists a load mostly by bending, and would be floppy with central springs alone. The
triangulated network of its bundles is rigid.
"""

import numpy as np
from scipy.spatial import cKDTree

from solver.core.arrays import Floats, Integers
from solver.errors import RunError
from solver.network.filaments import Filaments, wrap_points
from solver.network.springs import SpringNetworkData

_MEAN_EDGE_LENGTH = 2.5  # that of a generated network, to which the defaults of training refer
_SAMPLES_PER_NODE = 200
_LLOYD_ITERATIONS = 20
_MIN_RELATIVE_STIFFNESS = 0.05


def coarse_grain_filaments(
    filaments: Filaments, node_count: int, rng: np.random.Generator
) -> SpringNetworkData:
    """Return the Delaunay network of the centroids of `node_count` clusters of the filaments' material.

    A periodic sample is cut open at its boundary. Lengths are rescaled to a mean edge length of 2.5, and
    stiffnesses to a mean of about 1.

    Raises:
        RunError: If there are fewer segments than nodes.
    """
    filaments = filaments.select_segments(filaments.length > 0)
    if len(filaments.segments) < node_count:
        raise RunError(
            f"coarse_nodes = {node_count:,} exceeds the {len(filaments.segments):,} segments of the "
            "upstream network. Grow it for longer, or lower coarse_nodes."
        )
    points, tangents = _sample_material(filaments, _SAMPLES_PER_NODE * node_count)
    centroids, clusters = _cluster_points(points, node_count, rng)
    network = SpringNetworkData(centroids)
    stiffnesses = _compute_affine_stiffnesses(network, clusters, tangents)
    stiffnesses = np.maximum(stiffnesses / stiffnesses.mean(), _MIN_RELATIVE_STIFFNESS)
    scale = _MEAN_EDGE_LENGTH / network.rest_lengths.mean()
    positions = scale * (centroids - centroids.mean(axis=0))
    return SpringNetworkData(positions, network.edges, stiffnesses=stiffnesses)


def _sample_material(filaments: Filaments, count: int) -> tuple[Floats, Floats]:
    """Return `count` points at equal intervals along all segments, and the unit tangent at each."""
    ends = np.cumsum(filaments.length)
    arc_lengths = (np.arange(count) + 0.5) * ends[-1] / count
    segments = np.searchsorted(ends, arc_lengths)
    tangents = filaments.direction[segments]
    points = filaments.end[segments] - (ends[segments] - arc_lengths)[:, None] * tangents
    return wrap_points(points, filaments.box_width), tangents


def _cluster_points(points: Floats, count: int, rng: np.random.Generator) -> tuple[Floats, Integers]:
    """Return the centroids after Lloyd's iterations, and the cluster of each point."""
    centroids = points[rng.choice(len(points), count, replace=False)]
    for _ in range(_LLOYD_ITERATIONS):
        clusters = cKDTree(centroids).query(points)[1]
        sizes = np.bincount(clusters, minlength=count)[:, None]
        sums = np.column_stack([np.bincount(clusters, coordinates, count) for coordinates in points.T])
        np.divide(sums, sizes, out=centroids, where=sizes > 0)
    return centroids, clusters


def _compute_affine_stiffnesses(network: SpringNetworkData, clusters: Integers, tangents: Floats) -> Floats:
    """Return stiffnesses in proportion to the local modulus along each edge, under an affine strain.

    Under a unit strain along n, the filaments of a cluster store an energy in proportion to the sum of
    (t . n)^4 over its points, and the springs of its node one in proportion to k times the sum of L^2.
    An edge with the direction n takes the mean ratio of the two at its nodes.
    """
    node_count, lengths = len(network.positions), network.compute_lengths()

    def compute_outer_squares(vectors: Floats) -> Floats:
        return np.einsum("pi,pj->pij", vectors, vectors).reshape(len(vectors), -1)

    squares = compute_outer_squares(tangents)
    moments = np.zeros((node_count, squares.shape[1], squares.shape[1]))
    for row, column in np.ndindex(moments.shape[1:]):
        moments[:, row, column] = np.bincount(clusters, squares[:, row] * squares[:, column], node_count)
    moments /= np.bincount(network.edges.ravel(), np.repeat(lengths**2, 2), node_count)[:, None, None]
    edge_squares = compute_outer_squares(network.compute_vectors() / lengths[:, None])
    return np.einsum("ea,eab,eb->e", edge_squares, moments[network.edges].mean(axis=1), edge_squares)
