"""Operations on one filament record, in either dimension.

Monomer k, for k from 1 to `length`, is at the height `base_height` + k `rise`. A cap has k = `length` + 1.
"""

from typing import Any

import numpy as np

from solver.growth.kernels.decorators import inline_kernel
from solver.growth.kernels.network import GrowingNetwork
from solver.growth.model import TIRF_DEPTH


@inline_kernel
def compute_height(filament: Any, monomer: int) -> float:
    """Return the height (um) of the filament's monomer number `monomer`."""
    return filament.base_height + monomer * filament.rise


@inline_kernel
def count_monomers_above(filament: Any, height: float) -> float:
    """Count the filament's monomers that lie above `height` (um)."""
    before_crossing = np.floor((height - filament.base_height) / filament.rise)
    before_crossing = min(max(before_crossing, 0.0), filament.length)
    return filament.length - before_crossing if filament.rise > 0 else before_crossing


@inline_kernel
def is_buried(filament: Any, min_barrier: float) -> bool:
    """Return whether the filament is capped and below the TIRF field of any barrier above `min_barrier`."""
    max_height = max(filament.base_height, compute_height(filament, filament.length + 1))
    return filament.capped == 1 and max_height < min_barrier - TIRF_DEPTH


@inline_kernel
def add_daughter(network: GrowingNetwork, site: Any) -> Any:
    """Append an uncapped filament of length 0 at the branch site `site`, and return its record.

    The caller sets its lateral position and its direction.
    """
    front = network.front[0]
    mother = network.filaments[site.filament]
    daughter = network.filaments[front.filament_count]
    daughter.base_height = compute_height(mother, site.monomer)
    daughter.mother = site.filament
    daughter.birth_time = front.time
    mother.anchored_length = max(mother.anchored_length, site.monomer)

    network.uncapped[front.uncapped_count] = front.filament_count
    network.nearby[front.nearby_count] = front.filament_count
    front.uncapped_count += 1
    front.nearby_count += 1
    front.filament_count += 1
    return daughter


@inline_kernel
def mark_capped(network: GrowingNetwork, slot: int) -> None:
    """Cap the filament `network.uncapped[slot]`, and remove it from that list."""
    front = network.front[0]
    network.filaments[network.uncapped[slot]].capped = 1
    front.uncapped_count -= 1
    network.uncapped[slot] = network.uncapped[front.uncapped_count]
