"""The 3D reactions, by thinning: each is proposed at an upper bound of its rate, and accepted at random."""

import math
from typing import Any, NamedTuple

from solver.growth.dim3.barrier import (
    LEVEL_SPACING,
    compute_barrier_height,
    compute_barrier_level,
    compute_insertion_work,
    compute_required_overlap,
    is_at_front,
    rebuild_histogram,
    register_tip,
    remove_tip,
    solve_force_balance,
)
from solver.growth.dim3.npf_pools import change_loaded_count, get_cell, sample_pool_site, try_npf_loading
from solver.growth.dim3.sites import append_tip_site, are_sites_stale, rebuild_sites, sample_site
from solver.growth.kernels.decorators import cast_unsigned, in_place_kernel, inline_kernel
from solver.growth.kernels.filament import add_daughter, compute_height, mark_capped
from solver.growth.kernels.network import GrowingNetwork, is_full
from solver.growth.kernels.rng import sample_exponential, sample_normal, sample_uniform
from solver.growth.model import (
    BRANCH_ANGLE,
    BRANCH_ANGLE_SPREAD,
    FRONT_DEPTH,
    MONOMER_LENGTH,
    THERMAL_ENERGY,
    Rates3D,
)

PROPOSAL_WORK = 4  # cost of one proposal in the widest box, in units of one 2D proposal


class _ProposalRates(NamedTuple):
    """Upper bounds of the reaction rates, while no cell has more than `max_loaded` loaded NPFs."""

    max_loaded: int
    tip_rate: float  # 1/s, of all proposals for one uncapped tip
    on_fraction: float  # of `tip_rate`
    on_or_off_fraction: float
    branch_weight: float  # rate of branching proposals / `tip_rate`
    surface_weight: float  # rate of branching and NPF loading proposals / `tip_rate`


@inline_kernel
def _compute_proposal_rates(front: Any, rates: Rates3D) -> _ProposalRates:
    max_on = max(rates.on, rates.delivery * front.max_loaded)
    max_active_npfs = rates.cells_per_side**2 * front.max_loaded if rates.cells_per_side else rates.npf
    tip_rate = max_on + rates.off + rates.cap
    branch_weight = rates.branch * max_active_npfs / tip_rate
    surface_weight = branch_weight + rates.loading * rates.npf / tip_rate
    on_or_off_fraction = (max_on + rates.off) / tip_rate
    return _ProposalRates(
        front.max_loaded, tip_rate, max_on / tip_rate, on_or_off_fraction, branch_weight, surface_weight
    )


@inline_kernel
def _sample_waiting_time(front: Any, bounds: _ProposalRates, rng: Any) -> float:
    return sample_exponential(rng) / (bounds.tip_rate * (front.uncapped_count + bounds.surface_weight))


@in_place_kernel
def run_reactions(network: GrowingNetwork, rates: Rates3D, end_time: float) -> bool:
    """Simulate until `end_time` (s). Return False if an array fills up or the work budget ends first.

    Interruptions and observations consume no random numbers, so they do not change the trajectory.
    """
    # A constant `has_pools` lets the compiler remove the other model's branches from each loop.
    if rates.cells_per_side:
        return _run_proposals(network, rates, end_time, True)
    return _run_proposals(network, rates, end_time, False)


@inline_kernel
def _run_proposals(network: GrowingNetwork, rates: Rates3D, end_time: float, has_pools: bool) -> bool:
    front, rng = network.front[0], network.generator[0]
    bounds = _compute_proposal_rates(front, rates)
    if math.isnan(front.proposal_time):
        rebuild_histogram(network)
        front.proposal_time = _sample_waiting_time(front, bounds, rng)
    front.required_overlap = compute_required_overlap(front.load, rates)

    # total proposal rate = tip_rate (uncapped_count + surface_weight)
    while True:
        solve_force_balance(network)
        if front.budget <= 0 or is_full(network):
            break
        if not front.proposal_time < end_time:
            front.time = end_time
            break
        if are_sites_stale(front):
            rebuild_sites(network)
            continue

        # The selector's integer part identifies the tip, and its fractional part the reaction.
        if has_pools:
            selector = _skip_rejected_additions(network, rates, bounds, end_time, rng)
            if selector < 0:
                continue
        else:
            selector = sample_uniform(rng) * (front.uncapped_count + bounds.surface_weight)
        front.time = front.proposal_time
        front.budget -= PROPOSAL_WORK
        slot = int(selector)
        if slot >= front.uncapped_count:
            if has_pools and selector - front.uncapped_count >= bounds.branch_weight:
                front.events += try_npf_loading(network, rates, rng)
            else:
                front.events += _try_branching(network, rates, rng)
        elif selector - slot < bounds.on_fraction:
            if has_pools:
                threshold = (selector - slot) * bounds.tip_rate
                front.events += _try_pool_addition(network, slot, threshold, rates)
            else:
                front.events += _try_monomer_addition(network, slot, rates, rng)
        elif selector - slot < bounds.on_or_off_fraction:
            front.events += _try_monomer_loss(network, slot)
        else:
            front.events += _try_capping(network, slot, rates, rng)
        if has_pools and front.max_loaded != bounds.max_loaded:
            bounds = _compute_proposal_rates(front, rates)
        front.proposal_time += _sample_waiting_time(front, bounds, rng)

    front.barrier = compute_barrier_height(front)
    return front.time >= end_time


@inline_kernel
def _accept_insertion(front: Any, filament: Any, rates: Rates3D, rng: Any) -> bool:
    """Accept a monomer or a cap with probability exp(-insertion work), if it is above the substrate."""
    is_above_substrate = compute_height(filament, filament.length + 1) > 0
    return is_above_substrate & (sample_exponential(rng) >= compute_insertion_work(front, filament, rates))


@inline_kernel
def _try_monomer_addition(network: GrowingNetwork, slot: int, rates: Rates3D, rng: Any) -> bool:
    """Extend filament `uncapped[slot]`. The updates are branchless, since acceptance is unpredictable."""
    index = network.uncapped[cast_unsigned(slot)]
    filament = network.filaments[cast_unsigned(index)]
    is_accepted = _accept_insertion(network.front[0], filament, rates, rng)
    _extend_filament(network, index, filament, is_accepted)
    return is_accepted


@inline_kernel
def _extend_filament(network: GrowingNetwork, index: int, filament: Any, is_accepted: bool) -> None:
    remove_tip(network, filament)
    filament.length += is_accepted
    register_tip(network, filament)
    append_tip_site(network, index, filament)
    network.front[0].monomers += is_accepted


@inline_kernel
def _compute_pool_on_rate(front: Any, filament: Any, cell: Any, rates: Rates3D) -> float:
    """Return the force-free rate of addition (1/s): from the loaded NPFs of `cell`, or from solution."""
    uses_pool = is_at_front(front, filament)
    return rates.delivery * (cell.loaded_count * uses_pool) + rates.on * (1 - uses_pool)


@inline_kernel
def _skip_rejected_additions(
    network: GrowingNetwork, rates: Rates3D, bounds: _ProposalRates, end_time: float, rng: Any
) -> float:
    """Return the selector of the next proposal that may be accepted, or -1 if `end_time` (s) comes first.

    With pools, most proposals under load are rejected additions, which change nothing but the time.
    """
    front = network.front[0]
    tip_count = front.uncapped_count
    total_weight = tip_count + bounds.surface_weight
    mean_wait = 1 / (bounds.tip_rate * total_weight)
    barrier_level = compute_barrier_level(front)
    work_per_level = rates.tip_stiffness * LEVEL_SPACING / THERMAL_ENERGY  # per um of rise
    time = front.proposal_time
    skipped_count = 0
    selector = -1.0
    # An addition is rejected if threshold exp(w) >= rate, and exp(w) >= 1 + w + w^2 / 2 + w^3 / 6.
    while time < end_time:
        selector = sample_uniform(rng) * total_weight
        slot = int(selector)
        if slot >= tip_count or selector - slot >= bounds.on_fraction:
            break
        filament = network.filaments[cast_unsigned(network.uncapped[cast_unsigned(slot)])]
        cell = get_cell(network, filament, filament.length, rates)
        work = work_per_level * max(filament.tip_level - barrier_level, 0.0) * max(filament.rise, 0.0)
        threshold = (selector - slot) * bounds.tip_rate
        min_exponential = 1 + work * (1 + work * (0.5 + work * (1 / 6)))
        if threshold * min_exponential < _compute_pool_on_rate(front, filament, cell, rates):
            break
        time += sample_exponential(rng) * mean_wait
        skipped_count += 1
    front.proposal_time = time
    front.budget -= skipped_count
    return selector if time < end_time else -1.0


@inline_kernel
def _try_pool_addition(network: GrowingNetwork, slot: int, threshold: float, rates: Rates3D) -> bool:
    """Extend filament `uncapped[slot]` if its rate exceeds `threshold` (1/s). At the front, empty an NPF."""
    front = network.front[0]
    index = network.uncapped[cast_unsigned(slot)]
    filament = network.filaments[cast_unsigned(index)]
    cell = get_cell(network, filament, filament.length, rates)
    boltzmann_factor = math.exp(-compute_insertion_work(front, filament, rates))
    rate = _compute_pool_on_rate(front, filament, cell, rates) * boltzmann_factor
    is_accepted = (threshold < rate) & (compute_height(filament, filament.length + 1) > 0)
    change_loaded_count(network, cell, -int(is_accepted & is_at_front(front, filament)))
    _extend_filament(network, index, filament, is_accepted)
    return is_accepted


@inline_kernel
def _try_monomer_loss(network: GrowingNetwork, slot: int) -> bool:
    """Remove the last monomer of filament `uncapped[slot]`, unless it carries a branch."""
    filament = network.filaments[network.uncapped[slot]]
    if filament.length <= filament.anchored_length:
        return False
    remove_tip(network, filament)
    filament.length -= 1
    register_tip(network, filament)
    network.front[0].monomers -= 1
    return True


@inline_kernel
def _try_capping(network: GrowingNetwork, slot: int, rates: Rates3D, rng: Any) -> bool:
    """Cap filament `uncapped[slot]`, if it has a monomer and the insertion is accepted."""
    filament = network.filaments[network.uncapped[slot]]
    if filament.length == 0 or not _accept_insertion(network.front[0], filament, rates, rng):
        return False
    remove_tip(network, filament)
    mark_capped(network, slot)
    register_tip(network, filament)
    return True


@inline_kernel
def _try_branching(network: GrowingNetwork, rates: Rates3D, rng: Any) -> bool:
    """Branch at a random monomer of the front. The rate is branch x active NPFs x free fraction.

    The free fraction is max(0, 1 - free ends / npf). All NPFs are active, or in pools the loaded ones.
    """
    front = network.front[0]
    if sample_uniform(rng) * rates.npf < front.free_ends:
        return False
    front_bottom = compute_barrier_height(front) - FRONT_DEPTH
    if rates.cells_per_side:
        site_index = sample_pool_site(network, front_bottom, rates, rng)
    else:
        site_index = sample_site(network, front_bottom, rng)
    if site_index < 0:
        return False
    site = network.sites[site_index]
    mother = network.filaments[site.filament]
    daughter = add_daughter(network, site)
    daughter.base_x = (mother.base_x + site.monomer * mother.step_x) % rates.box_width
    daughter.base_y = (mother.base_y + site.monomer * mother.step_y) % rates.box_width
    angle = BRANCH_ANGLE + BRANCH_ANGLE_SPREAD * sample_normal(rng)
    azimuth = 2 * math.pi * sample_uniform(rng)
    _orient_daughter(daughter, mother, angle, azimuth)
    register_tip(network, daughter)
    return True


@inline_kernel
def _orient_daughter(daughter: Any, mother: Any, angle: float, azimuth: float) -> None:
    """Point `daughter` at `angle` (rad) from the axis of `mother`, and at `azimuth` (rad) about that axis."""
    mother_azimuth = math.atan2(mother.step_y, mother.step_x)
    mother_radial = math.hypot(mother.step_x, mother.step_y)
    axial = math.cos(angle)
    meridional = math.sin(angle) * math.cos(azimuth)
    radial = axial * mother_radial + meridional * mother.rise
    tangential = MONOMER_LENGTH * math.sin(angle) * math.sin(azimuth)
    daughter.step_x = radial * math.cos(mother_azimuth) - tangential * math.sin(mother_azimuth)
    daughter.step_y = radial * math.sin(mother_azimuth) + tangential * math.cos(mother_azimuth)
    daughter.rise = axial * mother.rise - meridional * mother_radial
