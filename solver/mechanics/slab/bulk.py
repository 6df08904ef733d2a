"""The bulk moduli of a 3D slab, from the strain of its central half.

The plates clamp the filaments that they cut, which stiffens a boundary layer at each plate. The stress is the
same at every height, so outside those layers

    modulus = stress / central strain = plate modulus / (central strain / imposed strain).
"""

from typing import NamedTuple

import numpy as np

from solver.core.arrays import Floats
from solver.mechanics.connectivity import label_components
from solver.mechanics.slab.solution import BIN_COUNT, HeightProfile
from solver.network.frames import Frame

MIN_THICKNESS = 4  # in boundary layers, so that the central half lies outside both
SPANNING_MARGIN = 1.25  # of the required thickness over the height of a filament that spans the slab
MIN_WINDOW_BINS = 2

# A fit to grown actin with sliding contacts: a periodic box that n filaments cross at each height has the
# fraction 1 / (1 + (NARROW_BOX_CROSSINGS / n)^NARROW_BOX_EXPONENT) of the moduli of a wide box.
NARROW_BOX_CROSSINGS = 23
NARROW_BOX_EXPONENT = 1.3


class FilamentStatistics(NamedTuple):
    """The length scales of the filaments in one slab, from their vertical extents."""

    boundary_layer: float  # um
    required_thickness: float  # um, for bulk moduli
    spanning_count: int  # filaments that touch both plates
    counting_error: float  # relative; from the finite number of long filaments in the central half


def measure_filaments(frame: Frame, bottom: float, top: float, tolerance: float) -> FilamentStatistics:
    """Return the statistics of the filaments of the uncut `frame` between `bottom` and `top` (um).

    With H the vertical extent of a filament and h its part in the slab, the boundary layer is
    sum(h H^2) / sum(h H). Long filaments have the most weight, since they transmit the plates' constraint.
    """
    low, high = _find_vertical_ranges(frame)
    extent, inner_extent = high - low, high.clip(bottom, top) - low.clip(bottom, top)
    weight = inner_extent * extent
    boundary_layer = float(weight @ extent / weight.sum()) if weight.any() else 0.0
    is_spanning = (low <= bottom + tolerance) & (high >= top - tolerance)
    required = max(MIN_THICKNESS * boundary_layer, SPANNING_MARGIN * extent[is_spanning].max(initial=0))

    centre = (3 * bottom + top) / 4, (bottom + 3 * top) / 4
    weight = (high.clip(*centre) - low.clip(*centre)) * extent
    counting_error = float(np.linalg.norm(weight) / weight.sum()) if weight.any() else 0.0
    return FilamentStatistics(boundary_layer, required, int(is_spanning.sum()), counting_error)


def _find_vertical_ranges(frame: Frame) -> tuple[Floats, Floats]:
    """Return the lowest and highest z of each filament. In a frame without joints each beam counts as one."""
    height = frame.position[:, -1]
    if frame.joints is None:
        return height[frame.beam_nodes].min(axis=1), height[frame.beam_nodes].max(axis=1)
    filament = label_components(len(height), frame.beam_nodes[frame.is_filament])
    low, high = np.full(filament.max() + 1, np.inf), np.full(filament.max() + 1, -np.inf)
    height = np.ascontiguousarray(height)
    np.minimum.at(low, filament, height)
    np.maximum.at(high, filament, height)
    return low, high


def fit_central_strain(profile: HeightProfile, boundary_layer: float) -> tuple[float, float]:
    """Return the central strain over the imposed strain, and its standard error. Both are NaN if undefined.

    `boundary_layer` is in slab thicknesses, and is also taken as the correlation length c of the local
    strain. Layers act in series, so the displacement is a random walk in height. With v the variance of the
    strain over windows of length c between the boundary layers, the slope of a fit over the length 1/2 has
    the variance (6/5) v c / (1/2).
    """
    weights = profile.compute_strain_weights()
    if not weights.any():
        return np.nan, np.nan
    strain = 1 + float(weights @ profile.displacement_sum)

    has_nodes = profile.node_count > 0
    height, displacement = (sums[has_nodes] / profile.node_count[has_nodes] for sums in profile[1:])
    window = max(boundary_layer, MIN_WINDOW_BINS / BIN_COUNT)
    starts = np.linspace(window, 1 - 2 * window, BIN_COUNT)
    increments = np.interp(starts + window, height, displacement) - np.interp(starts, height, displacement)
    # Subtracting the windows' own mean removes about this fraction of their standard deviation.
    overlap = window / (1 - 2 * window)
    variance = np.var(increments / window) / (1 - overlap) ** 2
    return strain, float(np.sqrt(1.2 * variance * window / 0.5))


def estimate_width_bias(crossing_count: float) -> float:
    """Return the fraction by which a periodic box of `crossing_count` filaments lowers the moduli."""
    return 1 / (1 + (crossing_count / NARROW_BOX_CROSSINGS) ** NARROW_BOX_EXPONENT)
