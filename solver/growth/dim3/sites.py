"""The list of candidate branch sites: every monomer at the front exactly once, and some outdated entries."""

from typing import Any

from solver.growth.dim3.barrier import LEVEL_SPACING
from solver.growth.kernels.decorators import cast_unsigned, in_place_kernel, inline_kernel
from solver.growth.kernels.filament import compute_height, count_monomers_above
from solver.growth.kernels.network import GrowingNetwork
from solver.growth.kernels.rng import sample_uniform
from solver.growth.model import FRONT_DEPTH

DEPTH_MARGIN = FRONT_DEPTH / 4  # um that the barrier can move down before the list must be rebuilt


@inline_kernel
def are_sites_stale(front: Any) -> bool:
    """Return whether the list has reached its length limit, or no longer covers the front."""
    is_too_long = front.site_count >= front.site_limit
    return is_too_long | (front.level * LEVEL_SPACING - FRONT_DEPTH < front.min_site_height)


@in_place_kernel
def rebuild_sites(network: GrowingNetwork) -> None:
    """Rebuild the list from the nearby filaments. If `sites` is too short, mark it as full and stale."""
    front, sites = network.front[0], network.sites
    min_height = front.level * LEVEL_SPACING - FRONT_DEPTH - DEPTH_MARGIN
    front.budget -= front.nearby_count
    front.linked_site_count = 0
    site_count = 0
    for slot in range(front.nearby_count):
        index = network.nearby[slot]
        filament = network.filaments[index]
        monomer_count = int(count_monomers_above(filament, min_height))
        if site_count + monomer_count >= len(sites):
            front.site_count = len(sites)
            front.site_limit = 0
            return
        first_monomer = filament.length - monomer_count + 1 if filament.rise > 0 else 1
        for offset in range(monomer_count):
            site = sites[cast_unsigned(site_count + offset)]
            site.filament = index
            site.monomer = first_monomer + offset
        filament.listed_length = filament.length
        site_count += monomer_count
    front.site_count = site_count
    front.min_site_height = min_height
    front.site_limit = 2 * (site_count + front.uncapped_count) + 64
    front.budget -= site_count // 8


@inline_kernel
def append_tip_site(network: GrowingNetwork, index: int, filament: Any) -> None:
    """Append the last monomer of filament `index`, if it is unlisted and high enough. This is branchless."""
    front = network.front[0]
    site = network.sites[cast_unsigned(front.site_count)]
    site.filament = index
    site.monomer = filament.length
    is_unlisted = filament.length > filament.listed_length
    filament.listed_length += is_unlisted
    front.site_count += is_unlisted & (compute_height(filament, filament.length) > front.min_site_height)


@in_place_kernel
def sample_site(network: GrowingNetwork, min_height: float, rng: Any) -> int:
    """Return the index of a site sampled uniformly from those above `min_height` (um), or -1 if none is.

    Rejection sampling nearly always succeeds. Reservoir sampling settles the remaining cases.
    """
    front = network.front[0]
    for _ in range(front.site_count):
        front.budget -= 1
        site_index = int(sample_uniform(rng) * front.site_count)
        if is_site_above(network, site_index, min_height):
            return site_index
    selected_index = -1
    valid_count = 0
    for site_index in range(front.site_count):
        if is_site_above(network, site_index, min_height):
            valid_count += 1
            if sample_uniform(rng) * valid_count < 1:
                selected_index = site_index
    return selected_index


@inline_kernel
def is_site_above(network: GrowingNetwork, site_index: int, min_height: float) -> bool:
    """Return whether the monomer of `sites[site_index]` still exists and lies above `min_height` (um)."""
    site = network.sites[site_index]
    filament = network.filaments[site.filament]
    return site.monomer <= filament.length and compute_height(filament, site.monomer) > min_height
