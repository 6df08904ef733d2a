"""The four 2D reactions, by thinning: each is proposed at its maximum rate, and accepted if it is possible.

The exact scheme advances the barrier to the time of each proposal. The frozen scheme tests a proposal against
the barrier's height at the previous reaction, and advances the barrier after each accepted one.
"""

import math
from typing import Any

from solver.growth.dim2.barrier import move_barrier, reflect_barrier
from solver.growth.dim2.proposals import (
    BLOCK_LENGTH,
    DISPLACEMENT,
    REBOUND,
    SELECTOR,
    WAIT,
    sample_block,
    scale_block,
)
from solver.growth.kernels.decorators import cast_unsigned, in_place_kernel, inline_kernel
from solver.growth.kernels.filament import add_daughter, compute_height, mark_capped
from solver.growth.kernels.network import GrowingNetwork, is_full
from solver.growth.kernels.rng import sample_normal, sample_uniform
from solver.growth.model import BRANCH_ANGLE, BRANCH_ANGLE_SPREAD, FRONT_DEPTH, MONOMER_LENGTH, Rates2D

FILAMENTS_PER_WORK_UNIT = 4  # scanning this many filaments takes as long as one proposal


@in_place_kernel
def run_reactions(network: GrowingNetwork, rates: Rates2D, end_time: float) -> bool:
    """Simulate until `end_time` (s). Return False if an array fills up or the work budget ends first.

    An interruption consumes no random number, so it does not change the trajectory.
    """
    front, block, rng = network.front[0], network.workspace, network.generator[0]
    tip_rate = rates.on + rates.off + rates.cap
    site_weight = rates.branch * rates.npf / tip_rate
    on_fraction = rates.on / tip_rate
    on_or_off_fraction = (rates.on + rates.off) / tip_rate

    # An observation has advanced the barrier. Waiting times are memoryless, so the next starts from there.
    if not rates.frozen and front.barrier_time != front.proposal_time:
        front.proposal_time = front.barrier_time
        front.cursor += 1

    # total proposal rate = uncapped_count (on + off + cap) + site_limit branch npf
    # Unused entries of `sites` are proposed too, so that adding a monomer does not change that rate.
    while True:
        if front.budget <= 0 or is_full(network):
            return False
        if front.site_count >= front.site_limit:
            _drop_buried_sites(network)
        _refresh_block(network, rates, front.uncapped_count + front.site_limit * site_weight)
        if not _add_monomers(network, rates, on_fraction, end_time):
            continue

        cursor = front.cursor
        time = front.proposal_time + block[WAIT + cursor]
        if not time < end_time:
            front.time = end_time
            return True
        front.cursor += 1
        front.time = front.proposal_time = time
        if not rates.frozen:
            front.barrier = reflect_barrier(
                front.barrier, front.highest_tip, block[DISPLACEMENT + cursor], block[REBOUND + cursor]
            )
            front.barrier_time = time

        # The selector's integer part identifies the tip, and its fractional part the reaction.
        selector = block[SELECTOR + cursor]
        slot = int(selector)
        if slot >= front.uncapped_count:
            site_index = int((selector - front.uncapped_count) / site_weight)
            is_accepted = _try_branching(network, site_index, rates, rng)
        elif selector - slot < on_or_off_fraction:
            is_accepted = _try_monomer_loss(network, slot)
        else:
            is_accepted = _try_capping(network, slot)
        front.events += is_accepted
        if is_accepted and rates.frozen:
            move_barrier(front, rates, rng)


@inline_kernel
def _refresh_block(network: GrowingNetwork, rates: Rates2D, total_weight: float) -> None:
    """Resample the block of proposals if it is used up, and rescale it if the rates or the load changed."""
    front = network.front[0]
    if front.cursor >= BLOCK_LENGTH:
        sample_block(network.workspace, rates.frozen, network.generator[0])
        front.cursor = 0
        front.scaled_weight = math.nan
        front.budget -= BLOCK_LENGTH
    if total_weight != front.scaled_weight or front.load != front.scaled_load:
        scale_block(network.workspace, rates, front.load, total_weight)
        front.scaled_weight = total_weight
        front.scaled_load = front.load
        front.budget -= BLOCK_LENGTH // 8


@inline_kernel
def _add_monomers(network: GrowingNetwork, rates: Rates2D, on_fraction: float, end_time: float) -> bool:
    """Process consecutive proposals of monomer addition. False if the block or the site capacity ends first.

    Nearly all proposals are additions. Their acceptance is unpredictable, and a branch misprediction costs
    more than a proposal, so the updates are branchless.
    """
    front, block, sites = network.front[0], network.workspace, network.sites
    cursor, time = front.cursor, front.proposal_time
    barrier, highest_tip = front.barrier, front.highest_tip
    uncapped_count, site_count = front.uncapped_count, front.site_count
    added_count = 0
    max_site_count = min(front.site_limit, len(sites))
    min_site_height = front.min_barrier - FRONT_DEPTH if rates.branch * rates.npf > 0 else math.inf

    while cursor < BLOCK_LENGTH and site_count < max_site_count:
        selector = block[cast_unsigned(SELECTOR + cursor)]
        next_time = time + block[cast_unsigned(WAIT + cursor)]
        slot = int(selector)
        if slot >= uncapped_count or selector - slot >= on_fraction or not next_time < end_time:
            break
        if not rates.frozen:
            displacement = block[cast_unsigned(DISPLACEMENT + cursor)]
            rebound = block[cast_unsigned(REBOUND + cursor)]
            barrier = reflect_barrier(barrier, highest_tip, displacement, rebound)
        cursor += 1
        time = next_time

        index = network.uncapped[cast_unsigned(slot)]
        filament = network.filaments[cast_unsigned(index)]
        monomer = filament.length + 1
        height = compute_height(filament, monomer)
        is_accepted = (height > 0) & (height < barrier)
        highest_tip = max(highest_tip, height * is_accepted)
        added_count += is_accepted
        filament.length += is_accepted

        site = sites[cast_unsigned(site_count)]
        site.height = height
        site.filament = index
        site.monomer = monomer
        is_unlisted = is_accepted & (monomer > filament.listed_length)
        filament.listed_length += is_unlisted
        site_count += is_unlisted & (height > min_site_height)

        if rates.frozen and is_accepted:
            front.time = time
            front.highest_tip = highest_tip
            move_barrier(front, rates, network.generator[0])
            barrier = front.barrier

    if cursor > front.cursor:
        front.cursor = cursor
        front.time = front.proposal_time = time
        front.highest_tip = highest_tip
        front.site_count = site_count
        front.monomers += added_count
        front.events += added_count
        if not rates.frozen:
            front.barrier = barrier
            front.barrier_time = time
    return cursor < BLOCK_LENGTH and site_count < max_site_count


@inline_kernel
def _count_free_ends(network: GrowingNetwork, min_height: float) -> int:
    """Count the uncapped filaments of at least one monomer whose tip is above `min_height` (um)."""
    front = network.front[0]
    front.budget -= front.uncapped_count // FILAMENTS_PER_WORK_UNIT
    count = 0
    for slot in range(front.uncapped_count):
        filament = network.filaments[network.uncapped[slot]]
        count += (filament.length > 0) & (compute_height(filament, filament.length) > min_height)
    return count


@inline_kernel
def _try_monomer_loss(network: GrowingNetwork, slot: int) -> bool:
    """Remove the last monomer of filament `uncapped[slot]`, unless it carries a branch."""
    front, filament = network.front[0], network.filaments[network.uncapped[slot]]
    if filament.length <= filament.anchored_length:
        return False
    is_highest = compute_height(filament, filament.length) >= front.highest_tip
    filament.length -= 1
    front.monomers -= 1
    if is_highest:
        front.highest_tip = front.min_barrier
        front.budget -= front.uncapped_count // FILAMENTS_PER_WORK_UNIT
        for index in network.uncapped[: front.uncapped_count]:
            other = network.filaments[index]
            front.highest_tip = max(front.highest_tip, compute_height(other, other.length))
    return True


@inline_kernel
def _try_capping(network: GrowingNetwork, slot: int) -> bool:
    """Cap filament `uncapped[slot]`, if it has a monomer and the cap fits between substrate and barrier."""
    front, filament = network.front[0], network.filaments[network.uncapped[slot]]
    height = compute_height(filament, filament.length + 1)
    if filament.length == 0 or not 0 < height < front.barrier:
        return False
    mark_capped(network, slot)
    front.highest_tip = max(front.highest_tip, height)
    front.min_barrier = max(front.min_barrier, height)
    return True


@inline_kernel
def _try_branching(network: GrowingNetwork, site_index: int, rates: Rates2D, rng: Any) -> bool:
    """Branch at `sites[site_index]`. A monomer at the front does so at the rate branch max(0, npf - ends)."""
    front = network.front[0]
    if site_index >= front.site_count:
        return False
    site = network.sites[site_index]
    mother = network.filaments[site.filament]
    front_bottom = front.barrier - FRONT_DEPTH
    if site.height <= front_bottom or site.monomer > mother.length:
        return False
    if sample_uniform(rng) * rates.npf < _count_free_ends(network, front_bottom):
        return False

    side = 1.0 if sample_uniform(rng) < 0.5 else -1.0
    daughter = add_daughter(network, site)
    site_x = mother.base_x + site.monomer * MONOMER_LENGTH * math.sin(mother.angle)
    daughter.base_x = site_x % rates.box_width
    daughter.angle = mother.angle + side * (BRANCH_ANGLE + BRANCH_ANGLE_SPREAD * sample_normal(rng))
    daughter.rise = MONOMER_LENGTH * math.cos(daughter.angle)
    front.min_barrier = max(front.min_barrier, site.height)
    front.site_count -= 1
    network.sites[site_index] = network.sites[front.site_count]
    return True


@inline_kernel
def _drop_buried_sites(network: GrowingNetwork) -> None:
    """Compact `sites` to those that can still be at the front, and set the next `site_limit`."""
    front, sites = network.front[0], network.sites
    min_height = front.min_barrier - FRONT_DEPTH
    kept_count = 0
    for index in range(front.site_count):
        source = sites[index]
        destination = sites[cast_unsigned(kept_count)]
        kept_count += source.height > min_height
        destination.height = source.height
        destination.filament = source.filament
        destination.monomer = source.monomer
    front.site_count = kept_count
    front.site_limit = kept_count + kept_count // 2 + 16
