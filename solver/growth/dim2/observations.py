"""The parts of an observation that are specific to the 2D model."""

from solver.growth.dim2.barrier import move_barrier
from solver.growth.kernels.decorators import inline_kernel
from solver.growth.kernels.filament import compute_height
from solver.growth.kernels.network import GrowingNetwork
from solver.growth.model import FRONT_DEPTH, TIRF_DEPTH, Rates2D

# If no reaction is possible, the frozen scheme would never move the barrier again.
MAX_FREEZE_TIME = 1.0  # s


@inline_kernel
def update_barrier(network: GrowingNetwork, rates: Rates2D, is_logged: bool) -> None:
    """Advance the barrier for an observation. The frozen scheme does so only for an overdue log entry."""
    front = network.front[0]
    if not rates.frozen or (is_logged and front.time - front.barrier_time >= MAX_FREEZE_TIME):
        move_barrier(front, rates, network.generator[0])


@inline_kernel
def finish_observation(network: GrowingNetwork, rates: Rates2D, front_branches: int) -> None:
    """Add the free ends and the propensities (1/s), and convert the front density to 1000/um^2.

    `front_branches` is the number of monomers at the front that already carry a branch.
    """
    front, observation = network.front[0], network.observation[0]
    front_bottom, tirf_bottom = front.barrier - FRONT_DEPTH, front.barrier - TIRF_DEPTH
    free_ends = tirf_free_ends = cappable_count = 0
    for slot in range(front.uncapped_count):
        filament = network.filaments[network.uncapped[slot]]
        tip_height = compute_height(filament, filament.length)
        cap_height = compute_height(filament, filament.length + 1)
        free_ends += (filament.length > 0) & (tip_height > front_bottom)
        tirf_free_ends += (filament.length > 0) & (tip_height > tirf_bottom)
        cappable_count += (filament.length > 0) & (cap_height > 0) & (cap_height < front.barrier)

    free_npfs = max(0.0, rates.npf - free_ends)
    observation.branching_rate = rates.branch * free_npfs * (observation.front_density - front_branches)
    observation.capping_rate = rates.cap * cappable_count
    observation.free_ends = free_ends
    observation.tirf_free_ends = tirf_free_ends
    observation.front_density /= 1000 * FRONT_DEPTH * rates.box_width
