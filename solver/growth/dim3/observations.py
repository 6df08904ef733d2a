"""The parts of an observation that are specific to the 3D model."""

import math

from solver.growth.dim3.barrier import compute_insertion_work, compute_tip_force
from solver.growth.dim3.npf_pools import count_nucleating_npfs
from solver.growth.kernels.decorators import inline_kernel
from solver.growth.kernels.filament import compute_height
from solver.growth.kernels.network import GrowingNetwork
from solver.growth.model import FRONT_DEPTH, MONOMERS_PER_MICROMOLAR, TIRF_DEPTH, Rates3D


@inline_kernel
def update_barrier(network: GrowingNetwork, rates: Rates3D, is_logged: bool) -> None:
    """Do nothing: the 3D barrier moves only at reactions, so `run_reactions` keeps it current."""


@inline_kernel
def finish_observation(network: GrowingNetwork, rates: Rates3D, front_branches: int) -> None:
    """Add the free ends, the propensities (1/s) and the strain energy (pN um), all per um^2.

    Also convert the TIRF counts to 1/um^2 and the front density to uM.
    """
    front, observation = network.front[0], network.observation[0]
    tirf_free_ends = 0
    boltzmann_sum = squared_force_sum = 0.0
    # strain energy = sum of f^2 / (2 k); capping propensity = cap sum of exp(-insertion work)
    for slot in range(front.nearby_count):
        filament = network.filaments[network.nearby[slot]]
        squared_force_sum += compute_tip_force(front, filament, rates) ** 2
        if not filament.capped:
            tip_height = compute_height(filament, filament.length)
            tirf_free_ends += (filament.rise > 0) & (tip_height > front.barrier - TIRF_DEPTH)
            if filament.length > 0 and tip_height + filament.rise > 0:
                boltzmann_sum += math.exp(-compute_insertion_work(front, filament, rates))
    front.budget -= front.nearby_count

    area = rates.box_width**2
    are_tips_registered = not math.isnan(front.proposal_time)
    free_ends = front.free_ends if are_tips_registered else front.uncapped_count
    free_npfs = max(0.0, rates.npf - free_ends)
    if rates.pool_size:
        free_npfs *= count_nucleating_npfs(network, front.barrier - FRONT_DEPTH, rates) / rates.npf
    observation.branching_rate = rates.branch * free_npfs / area if observation.front_density > 0 else 0.0
    observation.capping_rate = rates.cap * boltzmann_sum / area
    observation.free_ends = free_ends / area
    observation.tirf_free_ends = tirf_free_ends / area
    observation.strain_energy = squared_force_sum / (2 * rates.tip_stiffness * area)
    observation.front_density /= MONOMERS_PER_MICROMOLAR * FRONT_DEPTH * area
    observation.tirf_actin /= area
    observation.tirf_arp23 /= area
    observation.tirf_caps /= area
