"""The 3D barrier's height h, from the balance sum of k max(0, z - h) = (load + tether) x area.

Tip heights z are rounded to levels 0.04 nm apart and kept in a histogram. The sum is then an integer, free
of accumulated rounding error, and h is updated after every reaction at a cost independent of the area.
"""

from typing import Any

import numpy as np

from solver.growth.kernels.decorators import cast_unsigned, in_place_kernel, inline_kernel
from solver.growth.kernels.filament import compute_height, is_buried
from solver.growth.kernels.network import GrowingNetwork
from solver.growth.model import FRONT_DEPTH, MONOMER_LENGTH, THERMAL_ENERGY, Rates3D

LEVEL_SPACING = MONOMER_LENGTH / 64  # um
FRONT_LEVELS = round(FRONT_DEPTH / LEVEL_SPACING)

# The histogram covers this many levels around the barrier. Its first and last bins include all tips beyond.
HISTOGRAM_LENGTH = 8192
HISTOGRAM_DTYPE = np.dtype([("tips", "i4"), ("upward_uncapped_tips", "i4")])


@inline_kernel
def register_tip(network: GrowingNetwork, filament: Any) -> None:
    """Add the filament's tip, at its current height, to the histogram and to the sums over tips."""
    height = compute_height(filament, filament.length + filament.capped)
    filament.tip_level = int(height * (1 / LEVEL_SPACING) + 0.5)
    _update_tip_counts(network, filament, 1)


@inline_kernel
def remove_tip(network: GrowingNetwork, filament: Any) -> None:
    """Undo `register_tip`. Call this before the filament changes."""
    _update_tip_counts(network, filament, -1)


@inline_kernel
def _update_tip_counts(network: GrowingNetwork, filament: Any, increment: int) -> None:
    front = network.front[0]
    levels_above = filament.tip_level - front.level
    upward_increment = increment * ((filament.rise > 0) & (filament.capped == 0))
    front.contact_count += increment * (levels_above > 0)
    front.overlap += increment * max(levels_above, 0)
    front.free_ends += upward_increment * is_at_front(front, filament)
    bin_index = min(max(filament.tip_level - front.histogram_origin, 0), HISTOGRAM_LENGTH - 1)
    counts = network.workspace[cast_unsigned(bin_index)]
    counts.tips += increment
    counts.upward_uncapped_tips += upward_increment


@inline_kernel
def is_at_front(front: Any, filament: Any) -> bool:
    """Return whether the filament's tip lies above h - FRONT_DEPTH."""
    return filament.tip_level - front.level > -FRONT_LEVELS


@inline_kernel
def compute_required_overlap(load: float, rates: Rates3D) -> float:
    """Return the total overlap of tips and barrier, in levels, under `load` (Pa): (load + tether) A / k."""
    return (load + rates.tether_stress) * rates.box_width**2 / (rates.tip_stiffness * LEVEL_SPACING)


@inline_kernel
def is_balanced(front: Any) -> bool:
    """Return whether h lies in the interval (`level`, `level` + 1], or the barrier is on the substrate."""
    is_too_low = front.overlap - front.contact_count > front.required_overlap
    is_too_high = (front.overlap <= front.required_overlap) & (front.level > 0)
    return not (is_too_low | is_too_high)


@inline_kernel
def solve_force_balance(network: GrowingNetwork) -> None:
    """Move `front.level` one level at a time until `is_balanced`, and update the sums over tips."""
    front, histogram = network.front[0], network.workspace
    while not is_balanced(front):
        bin_index = front.level - front.histogram_origin
        if not FRONT_LEVELS < bin_index < HISTOGRAM_LENGTH - 2:
            rebuild_histogram(network)
        elif front.overlap > front.required_overlap:
            front.overlap -= front.contact_count
            front.contact_count -= histogram[cast_unsigned(bin_index + 1)].tips
            front.free_ends -= histogram[cast_unsigned(bin_index + 1 - FRONT_LEVELS)].upward_uncapped_tips
            front.level += 1
        else:
            front.contact_count += histogram[cast_unsigned(bin_index)].tips
            front.free_ends += histogram[cast_unsigned(bin_index - FRONT_LEVELS)].upward_uncapped_tips
            front.overlap += front.contact_count
            front.level -= 1
        front.budget -= 1


@in_place_kernel
def rebuild_histogram(network: GrowingNetwork) -> None:
    """Centre the histogram on the barrier and recount the tips.

    If the barrier has moved down, filaments that were buried return to `network.nearby`.
    """
    front = network.front[0]
    has_moved_down = front.level - HISTOGRAM_LENGTH // 2 < front.histogram_origin
    front.histogram_origin = front.level - HISTOGRAM_LENGTH // 2
    front.min_barrier = front.histogram_origin * LEVEL_SPACING
    if has_moved_down:
        front.nearby_count = 0
        for index in range(front.filament_count):
            if not is_buried(network.filaments[index], front.min_barrier):
                network.nearby[front.nearby_count] = index
                front.nearby_count += 1
        front.budget -= front.filament_count

    front.contact_count = front.overlap = front.free_ends = 0
    for bin_index in range(HISTOGRAM_LENGTH):
        network.workspace[bin_index].tips = 0
        network.workspace[bin_index].upward_uncapped_tips = 0
    for slot in range(front.nearby_count):
        register_tip(network, network.filaments[network.nearby[slot]])


@inline_kernel
def _compute_barrier_offset(front: Any) -> float:
    """Return the height of the barrier above `front.level`, in levels."""
    return max(front.overlap - front.required_overlap, 0.0) / max(front.contact_count, 1)


@inline_kernel
def compute_barrier_level(front: Any) -> float:
    """Return h in levels."""
    return front.level + _compute_barrier_offset(front)


@inline_kernel
def compute_barrier_height(front: Any) -> float:
    """Return h (um)."""
    return LEVEL_SPACING * compute_barrier_level(front)


@inline_kernel
def compute_tip_force(front: Any, filament: Any, rates: Rates3D) -> float:
    """Return the force on the filament's tip, f = k max(0, z - h), in pN."""
    levels_above = filament.tip_level - front.level - _compute_barrier_offset(front)
    return (rates.tip_stiffness * LEVEL_SPACING) * max(levels_above, 0.0)


@inline_kernel
def compute_insertion_work(front: Any, filament: Any, rates: Rates3D) -> float:
    """Return w = f l max(0, cos angle) / kT. The addition of a monomer or a cap is slowed by exp(-w)."""
    return compute_tip_force(front, filament, rates) * (max(filament.rise, 0.0) * (1 / THERMAL_ENERGY))
