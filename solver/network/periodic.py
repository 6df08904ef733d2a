"""The geometry of a periodic box, whose rows are its vectors. An edge's vector is x_b - x_a + image @ box."""

from itertools import combinations, permutations, product

import numpy as np
from numpy.typing import ArrayLike

from solver.core.arrays import Floats, Integers
from solver.errors import StudyError
from solver.network.spring_validation import convert_to_floats

IMAGE_COLUMNS = ("image_x", "image_y", "image_z")

_MIN_RELATIVE_VOLUME = 1e-9  # volume / the product of the lengths of the box vectors
_MAX_IMAGE = 10**6
_MAX_STRAIN = 10.0
# Both are in mean node spacings.
_IMAGE_MARGIN = 5.0  # the thickness of the layer of images that a triangulation tries first
_JITTER = 1e-6  # it splits cocircular nodes in the same way in every image


def validate_box(box: ArrayLike, dimension: int) -> Floats:
    """Return `box` as a non-singular matrix with a row for each box vector."""
    vectors = convert_to_floats("box", box)
    if vectors.shape != (dimension, dimension):
        raise StudyError(
            f"box: should have {dimension} rows of {dimension} numbers, one row for each box vector, "
            f"not shape {vectors.shape}."
        )
    if compute_volume(vectors) <= _MIN_RELATIVE_VOLUME * np.linalg.norm(vectors, axis=1).prod():
        raise StudyError(f"box: {vectors.tolist()} is singular: its vectors are linearly dependent.")
    return vectors


def validate_images(images: ArrayLike, edge_count: int, dimension: int) -> Integers:
    """Return `images` as integers of shape (`edge_count`, `dimension`)."""
    values = convert_to_floats("images", images)
    if values.shape != (edge_count, dimension):
        raise StudyError(f"images: should have shape {(edge_count, dimension)}, not {values.shape}.")
    is_invalid = ((values != np.rint(values)) | (np.abs(values) > _MAX_IMAGE)).any(axis=1)
    if is_invalid.any():
        edge = is_invalid.argmax()
        raise StudyError(
            f"images: should be integers up to {_MAX_IMAGE:,}, but edge {edge} has {values[edge].tolist()}."
        )
    return values.astype(np.int64)


def validate_strain(strain: ArrayLike, box: Floats | None) -> Floats:
    """Return `strain` as a matrix of the shape of `box`, with NaN for each component that is None."""
    if box is None:
        raise StudyError("strain: it needs a periodic network. Give the network a box.")
    try:
        matrix = np.array(strain, dtype=float)
    except (TypeError, ValueError) as error:
        raise StudyError(f"strain: should be a matrix of numbers ({error}).") from None
    if matrix.shape != box.shape:
        raise StudyError(f"strain: should have shape {box.shape}, not {matrix.shape}.")
    is_free = np.isnan(matrix)
    if (is_free != is_free.T).any():
        raise StudyError("strain: a free shear component should be None on both sides of the diagonal.")
    imposed = np.where(is_free, 0.0, matrix)
    if np.abs(imposed).max() > _MAX_STRAIN:
        raise StudyError(f"strain: a component exceeds the limit of {_MAX_STRAIN:g}.")
    eigenvalues = np.linalg.eigvals(imposed)
    if ((eigenvalues.imag == 0) & (eigenvalues.real <= -1)).any():
        raise StudyError(f"strain: {imposed.tolist()} would compress the box to zero volume.")
    return matrix


def compute_volume(box: Floats) -> float:
    """Return the volume of the box, or its area in 2D."""
    return float(abs(np.linalg.det(box)))


def find_minimum_images(positions: Floats, edges: Integers, box: Floats) -> Integers:
    """Return the image that makes each edge shortest. It is exact if `validate_box_width` accepts them."""
    basis = _reduce_basis(box)
    vectors = positions[edges[:, 1]] - positions[edges[:, 0]]
    return -np.rint(vectors @ np.linalg.inv(basis @ box)).astype(np.int64) @ basis


def validate_box_width(box: Floats, edges: Integers, lengths: Floats) -> None:
    """Raise `StudyError` unless all `lengths` are under half of the width, so minimum images are unique."""
    width, edge = _compute_widths(_reduce_basis(box) @ box).min(), lengths.argmax()
    if lengths[edge] >= (1 - 1e-9) * width / 2:
        raise StudyError(
            f"box: it is too small for its edges. Edge {edge}, {edges[edge].tolist()}, has a length or rest "
            f"length of {lengths[edge]:.4g}, and the minimum image needs less than half of the box's width, "
            f"{width:.4g}. Use a larger box, or give the images."
        )


def triangulate_periodic_points(positions: Floats, box: Floats) -> tuple[Integers, Integers]:
    """Return the edges of the periodic Delaunay triangulation, and their images.

    Raises:
        StudyError: If the box is so small that a node is adjacent to itself, or to two images of a node.
    """
    node_count, dimension = positions.shape
    basis = _reduce_basis(box)
    cell = basis @ box
    spacing = (compute_volume(box) / node_count) ** (1 / dimension)
    jitter = _JITTER * spacing * np.random.default_rng(0).standard_normal(positions.shape)
    wraps, fractions = np.divmod((positions + jitter) @ np.linalg.inv(cell), 1)

    for margins in (_IMAGE_MARGIN * spacing / _compute_widths(cell), np.ones(dimension)):
        nodes, shifts, is_complete = _triangulate_cell(fractions, cell / spacing, margins)
        if is_complete:
            break
    sides = list(combinations(range(dimension + 1), 2))
    pairs = nodes[:, sides].reshape(-1, 2)
    images = np.diff((shifts - wraps[nodes].astype(np.int64))[:, sides], axis=2).reshape(-1, dimension)
    images[pairs[:, 0] > pairs[:, 1]] *= -1
    pairs.sort(axis=1)
    _, first, inverse = np.unique(pairs @ [node_count, 1], return_index=True, return_inverse=True)
    if not is_complete or (pairs[:, 0] == pairs[:, 1]).any() or (images != images[first][inverse]).any():
        raise StudyError(
            f"box: it is too small for the Delaunay edges of its {node_count} nodes, since a node would be "
            "joined to two images of a node. Use more nodes, or repeat the cell."
        )
    return pairs[first], images[first] @ basis


def _triangulate_cell(fractions: Floats, cell: Floats, margins: Floats) -> tuple[Integers, Integers, bool]:
    """Triangulate the points at the `fractions` of `cell`, with their images within `margins` of it.

    Returns:
        The node and the image of each corner of the simplices whose centroid is in the cell, and whether
        those fill one cell.
    """
    from scipy.spatial import Delaunay  # too slow to import for every `check`

    all_shifts = np.array(list(product((-1, 0, 1), repeat=len(cell))))
    tiled = fractions + all_shifts[:, None]
    shift_indices, nodes = np.nonzero((np.abs(tiled - 0.5) < 0.5 + margins).all(axis=2))
    tiled = tiled[shift_indices, nodes]
    simplices = Delaunay((tiled - 0.5) @ cell).simplices
    simplices = simplices[(np.floor(tiled[simplices].mean(axis=1)) == 0).all(axis=1)]
    volume = np.abs(np.linalg.det(tiled[simplices[:, 1:]] - tiled[simplices[:, :1]])).sum()
    is_complete = abs(volume / np.arange(1, len(cell) + 1).prod() - 1) < 1e-9
    return nodes[simplices], all_shifts[shift_indices[simplices]], bool(is_complete)


def _reduce_basis(box: Floats) -> Integers:
    """Return the unimodular matrix U for which U @ `box` spans the same lattice with short vectors."""
    basis, has_changed = np.eye(len(box), dtype=np.int64), True
    while has_changed:
        has_changed = False
        for row, other in permutations(range(len(box)), 2):
            vector, other_vector = basis[row] @ box, basis[other] @ box
            projection = vector @ other_vector / (other_vector @ other_vector)
            if abs(projection) > 0.5 + 1e-9:
                basis[row] -= round(projection) * basis[other]
                has_changed = True
    return basis


def _compute_widths(box: Floats) -> Floats:
    """Return the distance between each pair of opposite faces."""
    return 1 / np.linalg.norm(np.linalg.inv(box), axis=0)
