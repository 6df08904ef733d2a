"""The structure of a filament network against height: density, orientation, branches and mesh size."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from solver.core.arrays import Floats, Integers
from solver.core.simulation import Variable
from solver.network.filaments import Filaments, compute_norms, wrap_points

DEFAULT_BIN_COUNT = 20
# Relative to the largest. The tip of a convex hull encloses a few filaments, and overstates their density.
MIN_CROSS_SECTION = 0.1
_GAUSS_POINTS = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)  # on [0, 1]


class HeightProfile(NamedTuple):
    """A value for each bin of height. `describe_profile_variables` gives the units."""

    bin_height: Floats
    length_density: Floats
    orientation_order: Floats
    branch_density: Floats
    mesh_size: Floats


def describe_profile_variables(dimension: int) -> dict[str, Variable]:
    """Return the axes, units and description of each field of a `HeightProfile` in 2D or 3D."""
    axes, measure = ("height_bin",), "volume" if dimension == 3 else "area"
    return {
        "bin_height": Variable(axes, "um", "height of the bin's centre"),
        "length_density": Variable(axes, f"um/um^{dimension}", f"filament length per {measure}"),
        "orientation_order": Variable(
            axes, "1", "alignment with the height axis: 1 along it, 0 if isotropic"
        ),
        "branch_density": Variable(axes, f"1/um^{dimension}", f"branch points per {measure}"),
        "mesh_size": Variable(axes, "um", "spacing of a square or cubic lattice with that length density"),
    }


def measure_height_profile(
    filaments: Filaments, join_distance: float, bin_count: int = DEFAULT_BIN_COUNT
) -> HeightProfile:
    """Measure the structure in `bin_count` equal bins from the lowest to the highest point.

    In dimension d, with the angle t of a segment from the height axis and means weighted by length:

        length_density    rho = length in the bin / volume of the bin
        orientation_order S = (d <cos^2 t> - 1) / (d - 1)
        mesh_size         xi = (d / rho)^(1 / (d - 1))

    A bin's volume is its part of the periodic box, or else of the sample's convex hull. An end within
    `join_distance` (um) of another filament is a branch, unless `filaments.mother` declares the branches.
    """
    dimension = filaments.dimension
    if not filaments.length.any():
        return HeightProfile._make(np.full((len(HeightProfile._fields), bin_count), np.nan))
    if filaments.mother is None:
        filaments = filaments.select_segments(filaments.length > 0)
        branch_heights, branch_weights = _find_branches(filaments, join_distance)
    else:
        branch_heights, branch_weights = filaments.start[filaments.mother >= 0, -1], None
        filaments = filaments.select_segments(filaments.length > 0)
    heights = filaments.segments[:, dimension - 1 :: dimension]
    edges = np.linspace(heights.min(), heights.max(), bin_count + 1)
    weights = filaments.length * np.stack([np.ones(len(heights)), filaments.direction[:, -1] ** 2])
    length, aligned_length = _sum_over_bins(heights, weights, edges)
    branch_count = np.histogram(branch_heights.clip(edges[0], edges[-1]), edges, weights=branch_weights)[0]

    cross_sections = _measure_cross_sections(filaments, edges)
    is_measurable = (cross_sections > MIN_CROSS_SECTION * cross_sections.max()) & (edges[-1] > edges[0])
    volume = np.where(is_measurable, cross_sections * np.diff(edges), np.nan)
    nonzero_length = np.where(length > 0, length, np.nan)
    return HeightProfile(
        bin_height=(edges[:-1] + edges[1:]) / 2,
        length_density=length / volume,
        orientation_order=(dimension * aligned_length / nonzero_length - 1) / (dimension - 1),
        branch_density=branch_count / volume,
        mesh_size=(dimension * volume / nonzero_length) ** (1 / (dimension - 1)),
    )


def _sum_over_bins(heights: Floats, weights: Floats, edges: Floats) -> Floats:
    """Divide each row of `weights` among the bins, in proportion to each segment's extent in them."""
    low, extent = heights.min(axis=1), np.abs(heights[:, 1] - heights[:, 0])
    extent = np.maximum(extent, np.finfo(float).tiny)
    with np.errstate(over="ignore"):
        below = [weights @ ((edge - low) / extent).clip(0, 1) for edge in edges[1:-1]]
    cumulative = np.column_stack([np.zeros(len(weights)), *below, weights @ np.ones(len(low))])
    return np.diff(cumulative, axis=1)


def _measure_cross_sections(filaments: Filaments, edges: Floats) -> Floats:
    """Return the mean width (2D) or area (3D) of the sample in each bin. It is 0 for a degenerate sample."""
    dimension = filaments.dimension
    if filaments.box_width is not None:
        return np.full(len(edges) - 1, filaments.box_width ** (dimension - 1))
    from scipy.spatial import ConvexHull, QhullError  # slow to import

    origin = filaments.start[0]
    points = np.vstack([filaments.start, filaments.end[filaments.is_last]]) - origin
    try:
        facets = ConvexHull(points).simplices
        hull_edges = points[np.vstack([facets[:, pair] for pair in combinations(range(dimension), 2)])]
        levels = edges[:-1, None] + np.diff(edges)[:, None] * _GAUSS_POINTS - origin[-1]
        outlines = [_intersect_level(hull_edges, level) for level in levels.ravel()]
        sizes = [np.ptp(outline) if dimension == 2 else ConvexHull(outline).volume for outline in outlines]
    except QhullError:
        return np.zeros(len(edges) - 1)
    return np.reshape(sizes, levels.shape).mean(axis=1)


def _intersect_level(segments: Floats, level: float) -> Floats:
    """Return the lateral coordinates at which (segment, end, axis) `segments` cross the height `level`."""
    start, end = segments[(segments[:, 0, -1] < level) != (segments[:, 1, -1] < level)].transpose(1, 0, 2)
    fraction = (level - start[:, -1]) / (end[:, -1] - start[:, -1])
    return (start + fraction[:, None] * (end - start))[:, :-1]


def _find_branches(filaments: Filaments, join_distance: float) -> tuple[Floats, Floats]:
    """Return the height of each filament end, and the number of branches that it stands for.

    An end on the side of another filament is one branch. Where k ends meet only each other, two of them
    continue each other, so there are k - 2 branches.
    """
    ends = np.vstack([filaments.start[filaments.is_first], filaments.end[filaments.is_last]])
    filament_of_segment = np.cumsum(filaments.is_first) - 1
    filament_count = len(ends) // 2
    end_index, segment = _find_touching_segments(filaments, ends, join_distance)
    end_index, other = np.divmod(
        np.unique(end_index * filament_count + filament_of_segment[segment]), filament_count
    )
    is_other = other != end_index % filament_count
    end_index, other = end_index[is_other], other[is_other]

    end_gaps = [
        compute_norms(_apply_minimum_image(ends[end_index] - ends[other + offset], filaments.box_width))
        for offset in (0, filament_count)
    ]
    meets_end = np.minimum(*end_gaps) <= join_distance
    is_on_side = np.bincount(end_index[~meets_end], minlength=len(ends)) > 0
    meeting_count = 1 + np.bincount(end_index[meets_end], minlength=len(ends))
    return ends[:, -1], np.where(is_on_side, 1, np.maximum(meeting_count - 2, 0) / meeting_count)


def _find_touching_segments(
    filaments: Filaments, points: Floats, distance: float
) -> tuple[Integers, Integers]:
    """Return the pairs of a point and a segment that lie within `distance` of each other."""
    from scipy.spatial import cKDTree  # slow to import

    # Cover each segment with probes, so that any point of it is within spacing / 2 of one.
    spacing, box_width = float(filaments.length.mean()) / 2, filaments.box_width
    if box_width is not None:
        spacing = min(spacing, box_width / 2)
    counts = np.ceil(filaments.length / spacing).astype(np.int64)
    segment = np.repeat(np.arange(len(counts)), counts)
    half_length = (filaments.length / counts / 2)[segment]
    rank = np.arange(len(segment)) - (np.cumsum(counts) - counts)[segment]
    direction = filaments.direction[segment]
    probes = filaments.start[segment] + ((2 * rank + 1) * half_length)[:, None] * direction

    periods = (
        None if box_width is None else [box_width] * (filaments.dimension - 1) + [0]
    )  # 0 is not periodic
    point_tree, probe_tree = (
        cKDTree(wrap_points(values, box_width), boxsize=periods, balanced_tree=False)
        for values in (points, probes)
    )
    pairs = point_tree.sparse_distance_matrix(probe_tree, 0.501 * spacing + distance, output_type="ndarray")
    point, probe = pairs["i"], pairs["j"]
    offset = _apply_minimum_image(points[point] - probes[probe], box_width)
    along = np.einsum("ij,ij->i", offset, direction[probe]).clip(-half_length[probe], half_length[probe])
    is_touching = compute_norms(offset - along[:, None] * direction[probe]) <= distance
    return point[is_touching], segment[probe[is_touching]]


def _apply_minimum_image(offsets: Floats, box_width: float | None) -> Floats:
    if box_width is not None:
        offsets[:, :-1] -= box_width * np.rint(offsets[:, :-1] / box_width)
    return offsets
