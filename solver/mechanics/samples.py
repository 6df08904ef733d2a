"""Preparation of a user's sample for the plate test: its axis of compression and its default plates."""

import numpy as np

from solver.core.arrays import Floats
from solver.errors import StudyError
from solver.mechanics.parameters import CLAMPED_DEPTH, PAPER_COMPRESSION, MechanicsParameters
from solver.network.filaments import Filaments

# In a thin sample, the depths of the default plates are these fractions of its thickness.
CLAMP_FRACTION, LOAD_FRACTION = 0.25, 0.1
MIN_COVERAGE = 0.5  # filaments that a default plate cuts / mean filaments per cross-section
_SEARCH_STEPS = 200


def orient_sample(filaments: Filaments, axis: str | None, parameter_name: str) -> Filaments:
    """Return `filaments` with the coordinate `axis` last, as the height. The others keep their order."""
    axes = list("xyz"[: filaments.dimension])
    if axis in (None, axes[-1]):
        return filaments
    if axis not in axes:
        raise StudyError(
            f"{parameter_name}: should be one of {', '.join(axes)}, not {axis!r}. The sample is "
            f"{filaments.dimension}D; a constant z does not count."
        )
    if filaments.box_width is not None:
        raise StudyError(f"{parameter_name}: {axis} is periodic with box_width, so it cannot be the height.")
    order = np.argsort([name == axis for name in axes], kind="stable")
    segments = np.hstack([filaments.start[:, order], filaments.end[:, order]])
    return Filaments(segments, filaments.box_width, filaments.mother, filaments.fibre)


def fit_plates(parameters: MechanicsParameters, filaments: Filaments) -> MechanicsParameters:
    """Return `parameters` with `clamp_height` and `load_depth` fitted to the sample, unless they are set.

    A plate lies at its default depth, or at a fixed fraction of the thickness if that is less. It then moves
    inward until it cuts enough filaments, past the corner of a tilted sample or a stray filament. A periodic
    sample is a slab already, and keeps the defaults of a grown network if they fit.
    """
    heights = filaments.segments[filaments.length > 0, filaments.dimension - 1 :: filaments.dimension]
    low, high = float(heights.min()), float(heights.max())
    thickness, middle = high - low, (low + high) / 2
    bottom, top = PAPER_COMPRESSION.resolve_clamp_height(low), high - PAPER_COMPRESSION.load_depth
    if filaments.box_width is not None and bottom < top:
        return parameters
    if CLAMP_FRACTION * thickness < CLAMPED_DEPTH:
        bottom, top = low + CLAMP_FRACTION * thickness, high - LOAD_FRACTION * thickness

    fitted = {}
    if parameters.clamp_height is None:
        fitted["clamp_height"] = _find_covered_level(heights, bottom, middle)
    if parameters.load_depth is None:
        depth = high - _find_covered_level(heights, top, middle)
        if not np.isclose(depth, PAPER_COMPRESSION.load_depth, rtol=1e-9, atol=0):
            fitted["load_depth"] = depth
    return parameters.model_copy(update=fitted)


def _find_covered_level(heights: Floats, start: float, limit: float) -> float:
    """Return the first level from `start` to `limit` that enough segments cross, or `start` if none is."""
    lows, highs = np.sort(heights.min(axis=1)), np.sort(heights.max(axis=1))
    levels = np.linspace(start, limit, _SEARCH_STEPS, endpoint=False)
    crossings = np.searchsorted(lows, levels, side="right") - np.searchsorted(highs, levels, side="right")
    is_covered = crossings * (highs[-1] - lows[0]) >= MIN_COVERAGE * (highs - lows).sum()
    return float(levels[is_covered.argmax()])
