"""The strain that a design's own loads put on its finished layers, in 3D.

The growth model treats finished material as rigid. That holds only while

    peak strain = highest load from the layer's growth onwards / modulus of the layer

is small enough for the network to recover.
"""

from collections.abc import Iterator

import numpy as np

from solver.core.arrays import Floats
from solver.errors import RunError
from solver.inverse.design.parameters import DesignParameters

MAX_MODEL_STRAIN = 0.3  # up to which simulated slabs recover with little loss

_MAX_UNCHECKED_LOAD_RATIO = 1.5  # of a later load to that of a layer whose modulus is unknown


def compute_peak_loads(loads: Floats) -> Floats:
    """Return the highest load (Pa) on each layer: its own, or that of a layer above it."""
    return np.maximum.accumulate(loads[::-1])[::-1]


def validate_strains(design: DesignParameters, loads: Floats, moduli: Floats, margin: float = 1.0) -> None:
    """Raise `RunError` if a layer's peak strain exceeds `margin` x `max_layer_strain`. NaN is skipped."""
    if design.max_layer_strain is None:
        return
    with np.errstate(divide="ignore"):
        violations = np.flatnonzero(compute_peak_loads(loads) / moduli > margin * design.max_layer_strain)
    if violations.size:
        raise RunError(
            f"{_describe_strain(violations[0], loads, moduli)}, over the `max_layer_strain` of "
            f"{design.max_layer_strain:.0%}. {_suggest_order(loads, moduli, design.max_layer_strain)}"
        )


def generate_strain_warnings(loads: Floats, moduli: Floats) -> Iterator[str]:
    """Warn of the layers that are strained beyond the model's range, or may be if their modulus is NaN."""
    peak_loads = compute_peak_loads(loads)
    with np.errstate(divide="ignore"):
        overstrained = np.flatnonzero(peak_loads / moduli > MAX_MODEL_STRAIN)
    unchecked = np.flatnonzero(np.isnan(moduli) & (peak_loads > _MAX_UNCHECKED_LOAD_RATIO * loads))
    for index in overstrained.tolist():
        yield f"{_describe_strain(index, loads, moduli)}."
    for index in unchecked.tolist():
        yield (
            f"layers[{index}] grows under {loads[index]:.3g} Pa and later carries {peak_loads[index]:.3g} "
            "Pa. Its strain is unknown, since its modulus was not measured: `max_layer_strain` does that."
        )
    if overstrained.size or unchecked.size:
        yield (
            f"A strain over {MAX_MODEL_STRAIN:.0%} is outside the range of the model, which keeps finished "
            f"layers rigid: a real one may be crushed. {_suggest_order(loads, moduli, MAX_MODEL_STRAIN)}"
        )


def _describe_strain(index: int, loads: Floats, moduli: Floats) -> str:
    peak_load = compute_peak_loads(loads)[index]
    strain = peak_load / moduli[index] if moduli[index] else np.inf
    return (
        f"layers[{index}] has a modulus of {moduli[index]:.4g} Pa and carries up to {peak_load:.4g} Pa, a "
        f"linear strain of {strain:.0%}"
    )


def _suggest_order(loads: Floats, moduli: Floats, max_strain: float) -> str:
    """In the order of decreasing load, each layer carries only its own load, which no order can avoid."""
    order = ", ".join(map(str, np.argsort(-loads, kind="stable")))
    advice = f"grow the layers by decreasing load, in the order {order} from the bottom up."
    unavoidable = np.flatnonzero(loads > max_strain * moduli)
    if not unavoidable.size:
        return f"To avoid it, {advice}"
    index = unavoidable[0]
    cause = (
        f"No order of the layers avoids that, since layers[{index}] exceeds it under its own growth load of "
        f"{loads[index]:.4g} Pa."
    )
    return f"{cause} To reduce it, {advice}" if (np.diff(loads) > 0).any() else cause
