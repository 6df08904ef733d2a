"""The geometry and topology of a spring network, in 2D or 3D."""

from collections.abc import Hashable
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from solver.config.inline_tables import ArrayTable
from solver.core.arrays import Floats, Integers
from solver.errors import StudyError
from solver.network.coordinate_precision import detect_rounding_steps
from solver.network.periodic import (
    IMAGE_COLUMNS,
    find_minimum_images,
    triangulate_periodic_points,
    validate_box,
    validate_box_width,
    validate_images,
)
from solver.network.spring_validation import (
    validate_edge_flags,
    validate_edge_values,
    validate_edges,
    validate_positions,
)

# Both are fractions of the median edge length.
_MIN_SIMPLEX_HEIGHT = 1e-5  # a flatter simplex, or one flatter than the coordinate rounding, is a sliver
_MAX_ROUNDING_STEP = 0.03  # coordinates on a coarser grid are treated as exact


class SpringNetworkData:
    """The arrays of a spring network. `solver.SpringNetwork` documents them, and adds solvers and plots."""

    def __init__(
        self,
        positions: ArrayLike,
        edges: ArrayLike | None = None,
        rest_lengths: ArrayLike | None = None,
        stiffnesses: ArrayLike | None = None,
        trainable: ArrayLike | None = None,
        box: ArrayLike | None = None,
        images: ArrayLike | None = None,
    ) -> None:
        self.positions: Floats = validate_positions(positions)
        self.box = None if box is None else validate_box(box, self.dimension)
        self.edges, self.images = _resolve_edges(self.positions, edges, self.box, images)
        edge_count = len(self.edges)
        self.rest_lengths: Floats = (
            self.compute_lengths()
            if rest_lengths is None
            else validate_edge_values("rest_lengths", rest_lengths, edge_count)
        )
        if self.box is not None:
            lengths = validate_edge_values("the lengths of the edges", self.compute_lengths(), edge_count)
            if edges is not None and images is None:
                validate_box_width(self.box, self.edges, np.maximum(lengths, self.rest_lengths))
        self.stiffnesses = (
            None if stiffnesses is None else validate_edge_values("stiffnesses", stiffnesses, edge_count)
        )
        self.trainable = (
            None if trainable is None else validate_edge_flags("trainable", trainable, edge_count)
        )
        self.labels: list[Hashable] | None = None
        self.fixed: Integers = np.zeros(0, np.int64)
        self.forces: Floats = np.zeros(self.positions.shape)
        self.spring_law: dict[str, Any] = {}

    def as_tables(self) -> dict[str, Any]:
        """Return the `network` section of a study that trains this network."""
        edges = dict(zip("ab", self.edges.T, strict=True))
        columns = {
            "rest_length": self.rest_lengths,
            "stiffness": self.stiffnesses,
            "trainable": self.trainable,
        }
        edges |= {name: values for name, values in columns.items() if values is not None}
        nodes = dict(zip("xyz", self.positions.T, strict=False))
        # `dimension` cannot be swept, so omitting its default allows a sweep over 2D networks.
        dimension = {"dimension": 3} if self.dimension == 3 else {}
        box = {} if self.box is None else {"box": self.box.tolist()}
        edges |= self.get_image_columns()
        return {**dimension, **box, "nodes": ArrayTable(nodes), "edges": ArrayTable(edges)}

    def get_image_columns(self) -> dict[str, Integers]:
        """Return `images` as columns of a table of edges. A network without a box has none."""
        return {} if self.images is None else dict(zip(IMAGE_COLUMNS, self.images.T, strict=False))

    def __repr__(self) -> str:
        size = f"{len(self.positions):,} nodes and {len(self.edges):,} edges"
        space = f"{self.dimension}D" if self.box is None else f"a periodic {self.dimension}D box"
        return f"<SpringNetwork of {size} in {space}>"

    @property
    def dimension(self) -> int:
        """The number of coordinates of a node, 2 or 3."""
        return int(self.positions.shape[1])

    def compute_lengths(self) -> Floats:
        """Return the length of each edge at the current positions."""
        return np.linalg.norm(self.compute_vectors(), axis=1)

    def compute_vectors(self) -> Floats:
        """Return the vector from each edge's first node to its second, across any periodic boundary."""
        vectors = self.positions[self.edges[:, 1]] - self.positions[self.edges[:, 0]]
        return vectors if self.box is None or self.images is None else vectors + self.images @ self.box

    def find_edge_indices(self, pairs: ArrayLike) -> Integers:
        """Return the index of the edge between each node pair, in either order, or -1 if there is none."""
        node_count = len(self.positions)
        pairs = np.asarray(pairs, dtype=np.int64).reshape(-1, 2)
        edge_codes, query_codes = _encode_pairs(self.edges, node_count), _encode_pairs(pairs, node_count)
        order = np.argsort(edge_codes)
        candidates = order[np.searchsorted(edge_codes, query_codes, sorter=order).clip(max=len(order) - 1)]
        is_in_range = ((pairs >= 0) & (pairs < node_count)).all(axis=1)
        return np.where((edge_codes[candidates] == query_codes) & is_in_range, candidates, -1)

    def find_simplices(self) -> Integers:
        """Return the Delaunay triangles or tetrahedra whose sides are all edges of the network."""
        simplices = _triangulate_points(self.positions)
        sides = self.find_edge_indices(_list_sides(simplices)).reshape(len(simplices), -1)
        is_edge = sides >= 0 if self.images is None else (sides >= 0) & ~self.images.any(axis=1)[sides]
        return simplices[is_edge.all(axis=1)]

    def find_hull_edges(self) -> Integers:
        """Return the indices of the edges on the boundary of the triangulated region, which may be empty."""
        simplices = np.sort(self.find_simplices(), axis=1)
        face_corners = list(combinations(range(self.dimension + 1), self.dimension))
        faces = simplices[:, face_corners].reshape(-1, self.dimension)
        faces = faces[np.lexsort(faces.T)]
        equals_next = (faces[1:] == faces[:-1]).all(axis=1)
        is_boundary = np.ones(len(faces), dtype=bool)  # a boundary face belongs to only one simplex
        is_boundary[1:] &= ~equals_next
        is_boundary[:-1] &= ~equals_next
        return np.unique(self.find_edge_indices(_list_sides(faces[is_boundary])))


def compute_edge_lengths(positions: Floats, edges: Integers) -> Floats:
    """Return the Euclidean distance between the two nodes of each edge."""
    return np.linalg.norm(positions[edges[:, 1]] - positions[edges[:, 0]], axis=1)


def deduplicate_edges(pairs: Integers, node_count: int) -> Integers:
    """Return each node pair once, with the lower index first, in ascending order."""
    return np.column_stack(np.divmod(np.unique(_encode_pairs(pairs, node_count)), node_count))


def _resolve_edges(
    positions: Floats, edges: ArrayLike | None, box: Floats | None, images: ArrayLike | None
) -> tuple[Integers, Integers | None]:
    """Return the validated `edges` and `images`, or the default of each."""
    if images is not None and (box is None or edges is None):
        raise StudyError("images: they need both a box and edges.")
    if box is None:
        return _compute_delaunay_edges(positions) if edges is None else validate_edges(edges, positions), None
    if edges is None:
        return triangulate_periodic_points(positions, box)
    pairs = validate_edges(edges, positions, is_periodic=True)
    if images is None:
        return pairs, find_minimum_images(positions, pairs, box)
    return pairs, validate_images(images, len(pairs), len(box))


def _compute_delaunay_edges(positions: Floats) -> Integers:
    """Triangulate without slivers, so that collinear boundary nodes are joined only to their neighbours."""
    simplices = _triangulate_points(positions)
    side_vectors = positions[simplices[:, 1:]] - positions[simplices[:, :1]]
    lengths = compute_edge_lengths(positions, _list_sides(simplices)).reshape(len(simplices), -1)
    height = np.abs(np.linalg.det(side_vectors)) / lengths.max(axis=1) ** (positions.shape[1] - 1)
    median_length = float(np.median(lengths))
    min_height = _MIN_SIMPLEX_HEIGHT * median_length
    rounding_steps = (
        step
        for step in detect_rounding_steps(positions, min_height / 2)
        if step < _MAX_ROUNDING_STEP * median_length
    )
    resolution = max(min_height, 2 * next(rounding_steps, 0.0))
    # Keep thin simplices that are due to two close nodes, and those whose removal would isolate a node.
    is_kept = (height >= resolution) | (lengths.min(axis=1) < 10 * resolution)
    is_kept |= ~np.isin(simplices, simplices[is_kept]).all(axis=1)
    return deduplicate_edges(_list_sides(simplices[is_kept]), len(positions))


def _triangulate_points(positions: Floats) -> Integers:
    from scipy.spatial import Delaunay  # too slow to import for every `check`

    # Qhull squares the coordinates, and so loses precision far from the origin.
    centred = positions - positions.mean(axis=0)
    return Delaunay(centred / np.abs(centred).max()).simplices.astype(np.int64)


def _list_sides(simplices: Integers) -> Integers:
    """Return the node pairs of all sides of all simplices, with duplicates."""
    return simplices[:, list(combinations(range(simplices.shape[1]), 2))].reshape(-1, 2)


def _encode_pairs(pairs: Integers, node_count: int) -> Integers:
    """Return one integer per node pair, independent of the order of its nodes."""
    return pairs.min(axis=1) * node_count + pairs.max(axis=1)
