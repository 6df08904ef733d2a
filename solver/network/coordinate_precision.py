"""Inference of the step to which coordinates were rounded."""

import numpy as np

from solver.core.arrays import Floats

MAX_DIGITS = 12
MIN_SAMPLE_SIZE = 20  # values that must fit a step before chance is ruled out


def detect_rounding_steps(points: Floats, resolution: float) -> list[float]:
    """Return each step above `resolution` that the (point, axis) coordinates fit, coarsest first.

    Exact round numbers fit a step too, so a fit alone does not prove that the coordinates were rounded.
    """
    magnitudes = np.unique(np.abs(points[points != 0]))
    if not magnitudes.size:
        return []
    decimal_step = _detect_decimal_step(magnitudes)
    steps = {
        _detect_pixel_size(points, resolution, decimal_step),
        decimal_step,
        max(decimal_step, _detect_single_precision_step(magnitudes)),
    }
    return sorted((step for step in steps if step > resolution), reverse=True)


def _detect_decimal_step(magnitudes: Floats) -> float:
    """Return the unit of the last digit of the largest sorted `magnitudes`, or 0. It covers %.3f and %g."""
    decades = 10.0 ** np.floor(np.log10(magnitudes) + 1e-13)
    largest = magnitudes[-MIN_SAMPLE_SIZE:]
    largest_fit = False
    for digits in range(MAX_DIGITS):
        step = decades[-1] / 10**digits
        largest_fit = largest_fit or _are_integers(largest / step)
        # If small values have more significant digits than large ones, the large ones are exactly round.
        if largest_fit and _are_integers(magnitudes / decades * 10**digits):
            return step
    return 0.0


def _are_integers(values: Floats) -> bool:
    return bool((np.abs(values - np.rint(values)) <= 1e-14 * values).all())


def _detect_single_precision_step(magnitudes: Floats) -> float:
    """Return the float32 spacing if `magnitudes` are float32 values or their shortest decimals, or else 0."""
    largest = magnitudes[-MIN_SAMPLE_SIZE:]
    single = np.minimum(largest, np.finfo(np.float32).max).astype(np.float32)
    is_single = (single == largest).all() or (single.astype(str).astype(float) == largest).all()
    return float(np.spacing(single[-1])) if is_single else 0.0


def _detect_pixel_size(points: Floats, resolution: float, decimal_step: float) -> float:
    """Return the spacing of a grid, of any origin, on which `points` lay before decimal rounding, or 0."""
    gaps = np.diff(np.sort(points, axis=0), axis=0).ravel()
    gaps = gaps[gaps > resolution]
    if len(gaps) < MIN_SAMPLE_SIZE or gaps.min() < 1.5 * decimal_step:
        return 0.0
    tolerance = 1.1 * decimal_step + 0.05 * gaps.min()
    one_pixel_gaps = gaps[gaps < gaps.min() + tolerance]
    pixel_size, short_gaps = float(one_pixel_gaps.mean()), gaps[gaps < 5 * gaps.min()]
    residuals = np.abs(short_gaps - pixel_size * np.rint(short_gaps / pixel_size))
    return pixel_size if len(one_pixel_gaps) >= MIN_SAMPLE_SIZE and (residuals < tolerance).all() else 0.0
