"""Growth under a constant load, with observations of the front at the sample and log times.

A kernel that returns False was interrupted, by a full array or by the end of its work budget. Calling it
again with the same arguments resumes it.
"""

import math
from typing import Any

from solver.growth.dimensions import finish_observation, run_reactions, update_barrier
from solver.growth.kernels.decorators import in_place_kernel, inline_kernel
from solver.growth.kernels.filament import compute_height, count_monomers_above, is_buried
from solver.growth.kernels.network import GrowingNetwork
from solver.growth.model import FRONT_DEPTH, TIRF_DEPTH, Rates


@in_place_kernel
def grow_under_load(network: GrowingNetwork, rates: Rates, load: float, end_time: float) -> bool:
    """Grow under `load` until `end_time` (s), and record the observations that are due before then.

    Observations due at `end_time` are recorded by the next call, which knows the load from that time on.
    """
    front = network.front[0]
    while front.time < end_time:
        interval_count = math.floor(front.time / front.log_interval)
        is_log_due = load != front.load or front.time == interval_count * front.log_interval
        if front.budget <= 0 or (is_log_due and not log_observation(network, rates)):
            return False
        front.work_offset += (front.load - load) * front.barrier
        front.load = load
        if not _record_sample_if_due(network, rates):
            return False
        next_observation_time = min((interval_count + 1) * front.log_interval, _get_next_sample_time(front))
        if not run_reactions(network, rates, min(end_time, next_observation_time)):
            return False
    return True


@in_place_kernel
def record_final_observations(network: GrowingNetwork, rates: Rates) -> bool:
    """Record the log entry, and any sample, at the end of a run."""
    return log_observation(network, rates) and _record_sample_if_due(network, rates)


@inline_kernel
def log_observation(network: GrowingNetwork, rates: Rates) -> bool:
    """Append an observation to the log, unless it has one for the current time. False if the log is full."""
    front = network.front[0]
    if front.log_count > 0 and network.log[front.log_count - 1].time == front.time:
        return True
    if front.log_count == len(network.log):
        return False
    update_barrier(network, rates, True)
    _update_observation(network, rates)
    network.log[front.log_count] = network.observation[0]
    front.log_count += 1
    return True


@inline_kernel
def _record_sample_if_due(network: GrowingNetwork, rates: Rates) -> bool:
    """Append an observation to `samples` if its time has come. False if `samples` is full."""
    front, observation = network.front[0], network.observation[0]
    if _get_next_sample_time(front) <= front.time:
        if front.sample_count == len(network.samples):
            return False
        if observation.time != front.time:
            update_barrier(network, rates, False)
            _update_observation(network, rates)
        observation.applied_load = front.load
        network.samples[front.sample_count] = observation
        front.sample_count += 1
    return True


@in_place_kernel
def _update_observation(network: GrowingNetwork, rates: Rates) -> None:
    """Measure the front into `network.observation`, and drop buried filaments from `network.nearby`."""
    front, observation = network.front[0], network.observation[0]
    front.budget -= 4 + front.nearby_count
    front_bottom = front.barrier - FRONT_DEPTH
    tirf_bottom = front.barrier - TIRF_DEPTH

    front_monomers = tirf_monomers = 0.0
    front_branches = tirf_branches = tirf_caps = kept_count = 0
    for slot in range(front.nearby_count):
        index = network.nearby[slot]
        filament = network.filaments[index]
        if is_buried(filament, front.min_barrier):
            continue
        network.nearby[kept_count] = index
        kept_count += 1
        front_monomers += count_monomers_above(filament, front_bottom)
        tirf_monomers += count_monomers_above(filament, tirf_bottom)
        is_daughter = index >= front.initial_count
        front_branches += is_daughter & (filament.base_height > front_bottom)
        tirf_branches += is_daughter & (filament.base_height > tirf_bottom)
        tirf_caps += (filament.capped == 1) & (compute_height(filament, filament.length + 1) > tirf_bottom)
    front.nearby_count = kept_count

    observation.time = front.time
    observation.applied_load = front.load
    observation.barrier_height = front.barrier
    observation.front_density = front_monomers  # `finish_observation` converts the counts to result units
    observation.tirf_actin = tirf_monomers
    observation.tirf_arp23 = tirf_branches
    observation.tirf_caps = tirf_caps
    observation.work = front.work_offset + front.load * front.barrier
    observation.monomers = front.monomers
    observation.filaments = front.filament_count
    observation.caps = front.filament_count - front.uncapped_count
    finish_observation(network, rates, front_branches)


@inline_kernel
def _get_next_sample_time(front: Any) -> float:
    return round_to_nanoseconds(front.sample_count * front.sample_interval)


@inline_kernel
def round_to_nanoseconds(time: float) -> float:
    """Round `time` (s) to 1 ns, so that the sample at 3 * 0.1 s coincides with a load step at 0.3 s."""
    return math.floor(time * 1e9 + 0.5) / 1e9
