"""Detection of a jump in a user's law, within the range of edge states that a simulation has visited."""

from collections.abc import Callable
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from solver.core.arrays import Floats
from solver.learning.model.user_calls import evaluate_user_law
from solver.learning.model.user_laws import CompiledLaw

_STATE_NAMES = ("rest_length", "strain", "stiffness", "active_force")
_REST_LENGTH, _STRAIN, _STIFFNESS, _FORCE = range(4)
_POINTS_PER_DECADE = 3
_DECADES = 7  # below the largest magnitude, that the grid of a signed variable resolves
_BISECTIONS = 22
_MIN_RELATIVE_JUMP = 1e-3  # of the law's magnitude at the ends of the grid interval
_MIN_STRAIN = 1e-8  # over the rest length; rounding of length - rest_length dominates below it
_RANGE_STEPS_PER_OCTAVE = 4


class Discontinuity(NamedTuple):
    """A value of an edge attribute at which a law jumps."""

    attribute: str
    value: float


def find_discontinuities(law: CompiledLaw, threshold: float) -> list[Discontinuity]:
    """Return the jumps of `law` in the range of states that its monitor has recorded.

    The law is evaluated with `model.threshold = threshold`, and with a ramp in `gate`, which is continuous.
    """
    low, high = law.get_visited_range()
    if not (low <= high).all():  # the law was not called
        return []
    model = law.model.copy()
    model["threshold"], model["ramp_start"], model["ramp_end"] = threshold, 0.5 * threshold, 1.5 * threshold
    model["drive_level"] = model["drive_slope"] = model["is_learning"] = 0
    # A range that is rounded outwards rarely changes from one chunk to the next, so the search is cached.
    return _search_range(law, model.tobytes(), tuple(-_round_up(-low)), tuple(_round_up(high)))


def _round_up(values: Floats) -> Floats:
    """Round towards +infinity, to a signed power of 2^(1/4)."""
    sign, magnitude = np.sign(values), np.abs(values).clip(min=1e-300)
    steps = sign * np.ceil(sign * _RANGE_STEPS_PER_OCTAVE * np.log2(magnitude))
    return sign * 2 ** (steps / _RANGE_STEPS_PER_OCTAVE)


@lru_cache(maxsize=256)
def _search_range(
    law: CompiledLaw, model_bytes: bytes, low: tuple[float, ...], high: tuple[float, ...]
) -> list[Discontinuity]:
    """Bisect every grid interval along each axis, with the other three variables at a few fixed values."""
    model = np.frombuffer(model_bytes, np.uint8).copy()

    def evaluate_law(states: Floats) -> Floats:
        values = np.empty(len(states))
        evaluate_user_law(law.address, model, law.monitor.view(np.int64), states, values)
        return values

    min_magnitudes = (0.0, _MIN_STRAIN * high[_REST_LENGTH], 0.0, 0.0)
    grids = [_build_grid(*bounds) for bounds in zip(low, high, min_magnitudes, strict=True)]
    fixed_values = [np.quantile(grid, [0.02, 0.2, 0.8, 0.98], method="nearest") for grid in grids]
    for axis in (_REST_LENGTH, _STIFFNESS):
        fixed_values[axis] = np.median(grids[axis], keepdims=True)

    discontinuities = []
    for axis, grid in enumerate(grids):
        starts = np.array(list(product(*fixed_values[:axis], grid[:-1], *fixed_values[axis + 1 :])))
        ends = np.array(list(product(*fixed_values[:axis], grid[1:], *fixed_values[axis + 1 :])))
        with np.errstate(all="ignore"):
            locations = _locate_jumps(evaluate_law, starts, ends)[:, axis]
        discontinuities += [
            Discontinuity(_STATE_NAMES[axis], value) for value in np.unique(locations).tolist()
        ]
    return discontinuities


def _build_grid(low: float, high: float, min_magnitude: float) -> Floats:
    """Return points from `low` to `high`: evenly spaced, and also logarithmically spaced around zero."""
    largest = max(abs(low), abs(high))
    magnitudes = largest * np.logspace(-_DECADES, 0, _DECADES * _POINTS_PER_DECADE + 1)
    points = np.concatenate([np.linspace(low, high, 8), -magnitudes, magnitudes])
    is_inside = (low < points) & (points < high) & (np.abs(points) > min_magnitude)
    return np.concatenate([[low], np.unique(points[is_inside]), [high]])


def _locate_jumps(evaluate_law: Callable[[Floats], Floats], starts: Floats, ends: Floats) -> Floats:
    """Return the states at which the law jumps, at most one for each segment from `starts` to `ends`.

    Bisection keeps the half with the larger second difference. For a width h, that is O(h^2) if the law is
    smooth, O(h) at a kink, and constant at a jump.
    """
    start_values, middle_values, end_values = map(evaluate_law, (starts, (starts + ends) / 2, ends))
    magnitude = np.abs([start_values, middle_values, end_values]).max(axis=0)
    for _ in range(_BISECTIONS):
        middles = (starts + ends) / 2
        first_values, second_values = evaluate_law((starts + middles) / 2), evaluate_law((middles + ends) / 2)
        first_curvature = np.abs(start_values - 2 * first_values + middle_values)
        second_curvature = np.abs(middle_values - 2 * second_values + end_values)
        is_in_first = first_curvature > second_curvature
        starts, ends = np.where(is_in_first[:, None], [starts, middles], [middles, ends])
        start_values, middle_values, end_values = np.where(
            is_in_first,
            [start_values, first_values, middle_values],
            [middle_values, second_values, end_values],
        )
    return starts[np.abs(end_values - start_values) > _MIN_RELATIVE_JUMP * magnitude]
