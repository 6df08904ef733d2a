"""Frictionless contacts between 3D filaments and with the plates, and pinned crosslinks.

A contact at the distance d has the overlap delta = D - d, and for delta > 0 the force and energy

    F = k delta (1 + (4 delta / D)^2),   U = k delta^2 (1/2 + 4 (delta / D)^2)

with the contact distance D (um) and stiffness k (pN/um). Each filament's centre line is a polyline. The
energy of two filaments is the sum of U over each local minimum of their distance, minus U at each saddle
point between two minima. So it is continuous when a second minimum appears between nearly parallel filaments,
and a contact counts once wherever it lies. That sum is computed by inclusion and exclusion: U of each pair of
segments, minus U of each vertex that two segments share, plus U of each pair of shared vertices.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, triu

from solver.core.arrays import Booleans, Floats, Integers
from solver.mechanics.connectivity import expand_counts, label_components
from solver.mechanics.large_strain.centre_lines import MaterialPoints
from solver.mechanics.large_strain.collision import (
    SegmentPairs,
    compute_gap,
    find_close_pairs,
    find_closest_fractions,
    find_collision_time,
    project_on_segment,
    read_pair,
)
from solver.mechanics.large_strain.mesh import Mesh
from solver.mechanics.large_strain.vectors import compute_cross, compute_dot, scale_vector
from solver.mechanics.parameters import Joints
from solver.network.frames import Frame, Joint
from solver.numerics.jit import kernel

# Relative to the contact distance
_SEGMENT_LENGTH = 6.0
_SEARCH_RADIUS = 4.0  # gaps below it are part of each Newton step
_MIN_DISTANCE = 1e-4  # closer centre lines intersect, and separate along their common normal


class ContactLaw(NamedTuple):
    """The force of a contact against its overlap (um)."""

    distance: float  # um
    stiffness: float  # pN/um

    def compute_energy(self, overlap: Floats) -> Floats:
        """Return U, in pN um."""
        squared = np.maximum(overlap, 0) ** 2
        return self.stiffness * squared * (0.5 + 4 * squared / self.distance**2)

    def compute_force(self, overlap: Floats) -> Floats:
        """Return F, in pN."""
        overlap = np.maximum(overlap, 0)
        return self.stiffness * overlap * (1 + 16 * (overlap / self.distance) ** 2)

    def compute_stiffness(self, overlap: Floats) -> Floats:
        """Return dF/d(overlap), in pN/um."""
        return self.stiffness * (overlap > 0) * (1 + 48 * (overlap / self.distance) ** 2)


class ContactTerms(NamedTuple):
    """The terms of the contact energy, each between a point on one segment and a point on another."""

    segments: Integers  # (term, 2)
    fractions: Floats  # (term, 2)
    normal: Floats  # (term, 3), from the first point to the second
    overlap: Floats  # (term), um
    sign: Floats  # (term), 1 at a minimum of the distance and -1 at a saddle point

    def build_overlap_jacobian(self, point_count: int) -> csr_array:
        """Return the derivative of each overlap with respect to the flat positions of the points."""
        weights = np.stack([1 - self.fractions, self.fractions], axis=2) * [[1], [-1]]
        values = weights[..., None] * self.normal[:, None, None]
        columns = 3 * self.segments[..., None] + np.arange(6)
        row_starts = np.arange(0, values.size + 1, 12)
        return csr_array((values.ravel(), columns.ravel(), row_starts), (len(values), 3 * point_count))


class Contacts:
    """The polylines of a 3D slab's filaments, with the contacts and crosslinks between them.

    Attributes:
        points: The vertices of the polylines, followed by the two ends of each crosslink.
        link_matrix: The map from the flat displacements of `points` to the extensions of the crosslinks.
    """

    def __init__(self, slab: Frame, mesh: Mesh, joints: Joints, box_width: float | None) -> None:
        assert slab.joints is not None
        self.law, self._box_width = ContactLaw(joints.distance, joints.contact_stiffness), box_width
        vertices, has_segment = _sample_centre_lines(mesh, _SEGMENT_LENGTH * joints.distance)
        self._segments = np.flatnonzero(has_segment)
        self._has_segment = np.append(has_segment, False)  # index -1 is the predecessor of vertex 0

        link_nodes = slab.beam_nodes[slab.joints.joint_type == Joint.PINNED].ravel()
        links = MaterialPoints(
            mesh.node_elements[link_nodes], mesh.node_fractions[link_nodes], mesh.position[link_nodes]
        )
        self.points = MaterialPoints._make(map(np.concatenate, zip(vertices, links, strict=True)))
        link_ends = 3 * (len(has_segment) + np.arange(len(link_nodes)).reshape(-1, 1, 2))
        columns = (link_ends + np.arange(3)[:, None]).ravel()
        self.link_matrix = csr_array(
            (np.resize([-1.0, 1.0], len(columns)), columns, np.arange(0, len(columns) + 1, 2)),
            (len(columns) // 2, 3 * len(self.points.element)),
        )

        vertex_nodes = _find_vertex_nodes(mesh, vertices)
        is_clamped = np.append(mesh.dofs[:, 0] < 0, False)[vertex_nodes]
        self._is_at_clamp = is_clamped | np.roll(is_clamped, -1)
        # Each plate is at the height of a vertex that it clamps.
        clamped = np.flatnonzero(is_clamped)
        heights = vertices.rest_position[clamped, 2]
        self._plate_vertices = clamped[[heights.argmin(), heights.argmax()]]
        link_arcs = links.element + np.minimum(links.fraction, 1 - 1e-9)
        link_segments = np.searchsorted(vertices.element + vertices.fraction, link_arcs, side="right") - 1
        self._excluded = _list_excluded_pairs(
            mesh, vertex_nodes, self._segments, link_segments.reshape(-1, 2)
        )

    def find_pairs(self, start: Floats, end: Floats) -> SegmentPairs:
        """Return the pairs of segments that may touch as the points move from `start` to `end`, or after."""
        radius = _SEARCH_RADIUS * self.law.distance
        pairs = find_close_pairs(start, end, self._segments, radius, self._box_width)
        is_kept = _mark_included_pairs(pairs.segments, self._has_segment, self._is_at_clamp, self._excluded)
        return SegmentPairs(pairs.segments[is_kept], pairs.shift[is_kept])

    def find_collision_time(self, start: Floats, end: Floats, pairs: SegmentPairs) -> float:
        """Return the fraction of the step from `start` to `end` before which no filaments cross."""
        return find_collision_time(start, end, pairs, _MIN_DISTANCE * self.law.distance)

    def list_terms(self, positions: Floats, pairs: SegmentPairs) -> ContactTerms:
        """Return the terms within the search radius: those between filaments, then those with the plates."""
        distance, topology = self.law.distance, (self._has_segment, self._is_at_clamp, self._excluded)
        rows = _list_pair_terms(
            positions, pairs, *topology, _SEARCH_RADIUS * distance, _MIN_DISTANCE * distance
        )
        # Terms at the same two vertices or segment interiors are equal, and most of them cancel.
        segments, fractions = rows[:, :2].astype(np.int64), rows[:, 2:4]
        features = 2 * segments + (fractions > 0) + (fractions == 1)
        keys = features @ [2 * len(positions), 1]
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        sign = np.bincount(inverse, rows[:, 8])
        kept = first[sign != 0]
        terms = [
            ContactTerms(
                segments[kept], fractions[kept], rows[kept, 4:7], distance - rows[kept, 7], sign[sign != 0]
            )
        ]
        for plate, inward in zip(self._plate_vertices, (1.0, -1.0), strict=True):
            terms.append(self._list_plate_terms(positions, plate, inward))
        return ContactTerms._make(map(np.concatenate, zip(*terms, strict=True)))

    def _list_plate_terms(self, positions: Floats, plate: int, inward: float) -> ContactTerms:
        """Return a term for each vertex near the plate that clamps the vertex `plate`."""
        overlap = inward * (positions[plate, 2] - positions[: len(self._is_at_clamp), 2])
        near = np.flatnonzero((overlap > -_SEARCH_RADIUS * self.law.distance) & ~self._is_at_clamp)
        vertices = np.column_stack([np.full_like(near, plate), near])
        is_last = ~self._has_segment[vertices]  # the last vertex of a filament ends the segment before it
        normal = np.tile([0, 0, inward], (len(near), 1))
        return ContactTerms(
            vertices - is_last, is_last.astype(float), normal, overlap[near], np.ones(len(near))
        )


def _sample_centre_lines(mesh: Mesh, segment_length: float) -> tuple[MaterialPoints, Booleans]:
    """Return the vertices of all filaments in order, and whether a segment joins each to the next."""
    nodes, direction, length, _ = mesh.beam_elements
    is_last = np.append(nodes[1:, 0] != nodes[:-1, 1], True)
    counts = np.ceil(length / segment_length).astype(np.int64)
    element, index = expand_counts(counts + is_last)
    fraction = index / counts[element]

    # Positions are summed along each filament, so that none is wrapped into the box.
    vector = length[:, None] * direction
    offset = np.cumsum(vector, axis=0) - vector
    is_first = np.roll(is_last, 1)
    first = np.flatnonzero(is_first)[np.cumsum(is_first) - 1]
    start = mesh.position[nodes[first, 0]] + offset - offset[first]
    return MaterialPoints(
        element, fraction, start[element] + fraction[:, None] * vector[element]
    ), fraction < 1


def _find_vertex_nodes(mesh: Mesh, vertices: MaterialPoints) -> Integers:
    """Return the node at each vertex, or -1 within an element."""
    first, second = mesh.elements.nodes[vertices.element].T
    return np.select([vertices.fraction == 0, vertices.fraction == 1], [first, second], -1)


def _list_excluded_pairs(
    mesh: Mesh, vertex_nodes: Integers, segments: Integers, links: Integers
) -> tuple[Integers, Integers]:
    """Return the pairs of segments whose overlap a branch, a crosslink or the filament itself maintains.

    Those are joined by a path of at most two further segments, or lie next to the ends of one crosslink.
    The result is the row starts and the columns of an upper triangular CSR matrix.
    """
    count = len(vertex_nodes)
    node_vertices = np.zeros(len(mesh.position), np.int64)
    node_vertices[vertex_nodes[vertex_nodes >= 0]] = np.flatnonzero(vertex_nodes >= 0)
    junction = label_components(count, node_vertices[mesh.elements.nodes[mesh.beam_element_count :]])
    ends = (np.tile(segments, 2), junction[np.append(segments, segments + 1)])
    incidence = csr_array((np.ones(2 * len(segments)), ends), (count, count))
    adjacent = incidence @ incidence.T
    linked = csr_array((np.ones(len(links)), links.T), (count, count))
    excluded = triu(adjacent @ (adjacent + linked + linked.T) @ adjacent, format="csr")
    return excluded.indptr.astype(np.int64), excluded.indices.astype(np.int64)


@kernel
def _is_included(
    a: int, b: int, has_segment: Booleans, is_at_clamp: Booleans, excluded: tuple[Integers, Integers]
) -> bool:
    """Return whether the segments a <= b both exist and repel each other."""
    if not (has_segment[a] and has_segment[b]) or (is_at_clamp[a] and is_at_clamp[b]):
        return False
    row_starts, columns = excluded
    is_included = True
    for entry in range(row_starts[a], row_starts[a + 1]):
        is_included &= columns[entry] != b
    return is_included


@kernel
def _mark_included_pairs(
    segments: Integers, has_segment: Booleans, is_at_clamp: Booleans, excluded: tuple[Integers, Integers]
) -> Booleans:
    is_included = np.empty(len(segments), np.bool_)
    for pair in range(len(segments)):
        is_included[pair] = _is_included(
            segments[pair, 0], segments[pair, 1], has_segment, is_at_clamp, excluded
        )
    return is_included


@kernel
def _list_pair_terms(
    positions: Floats,
    pairs: SegmentPairs,
    has_segment: Booleans,
    is_at_clamp: Booleans,
    excluded: tuple[Integers, Integers],
    radius: float,
    min_distance: float,
) -> Floats:
    """Return the terms within `radius`, as rows of two segments, two fractions, normal, distance and sign.

    A pair of segments contributes its closest points, and the terms of the vertices at which they start.
    """
    rows, count = np.empty((4 * len(pairs.segments), 9)), 0
    for pair in range(len(pairs.segments)):
        a, b = pairs.segments[pair, 0], pairs.segments[pair, 1]
        along_a, along_b, offset = read_pair(positions, pairs, pair)
        closest = find_closest_fractions(along_a, along_b, offset)
        gap = compute_gap(along_a, along_b, offset, closest[0], closest[1])
        if compute_dot(gap, gap) > radius**2:
            continue
        shares_a = _is_included(a - 1, b, has_segment, is_at_clamp, excluded)
        shares_b = _is_included(a, b - 1, has_segment, is_at_clamp, excluded)
        shares_both = shares_a and shares_b and _is_included(a - 1, b - 1, has_segment, is_at_clamp, excluded)
        for is_present, sign, s, t in (
            (True, 1.0, closest[0], closest[1]),
            (shares_a, -1.0, 0.0, project_on_segment(along_b, scale_vector(-1.0, offset))),
            (shares_b, -1.0, project_on_segment(along_a, offset), 0.0),
            (shares_both, 1.0, 0.0, 0.0),
        ):
            gap = compute_gap(along_a, along_b, offset, s, t)
            distance = math.sqrt(compute_dot(gap, gap))
            if is_present and distance <= radius:
                if distance < min_distance:
                    gap = compute_cross(along_a, along_b)
                x, y, z = scale_vector(1 / max(math.sqrt(compute_dot(gap, gap)), 1e-300), gap)
                rows[count] = float(a), float(b), s, t, x, y, z, distance, sign
                count += 1
    return rows[:count]
