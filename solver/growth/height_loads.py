"""Loads that are a function of the barrier's height: layers with set loads, and a cantilever."""

import math

import numpy as np

from solver.core.arrays import Arrays
from solver.core.random_streams import Streams
from solver.growth.kernels.decorators import in_place_kernel
from solver.growth.kernels.network import GrowingNetwork
from solver.growth.model import MONOMER_LENGTH, Rates
from solver.growth.observables import grow_under_load, log_observation
from solver.growth.parameters import Cantilever, GrowParameters
from solver.growth.phases import Phase, PhasedGrowth
from solver.growth.protocol import build_protocol
from solver.growth.simulation import GrowthState, OpenLoopGrowth

HEIGHT_POLL_INTERVAL = 0.25  # s


class SwitchedGrowth(PhasedGrowth):
    """Growth in phases that each have a constant load."""

    log_interval = HEIGHT_POLL_INTERVAL

    def grow_in_phase(self, state: GrowthState, phase_index: int, end_time: float, end_height: float) -> bool:
        """Grow under the load of phase `phase_index`."""
        load = self.phases[phase_index].load
        assert load is not None
        return state.run_kernel(
            lambda network: _grow_under_height_load(network, self.rates, load, 0.0, end_time, end_height)
        )

    def finish_phase(self, state: GrowthState, phase: Phase) -> None:
        """Start the next phase at its planned height, so that overshoots between polls do not accumulate."""
        super().finish_phase(state, phase)
        if phase.thickness:
            state.phase_starts[-1, 1] = state.phase_starts[-2, 1] + phase.thickness

    def compute_results(self, state: GrowthState) -> Arrays:
        """Add each layer's load to the results."""
        loads = [phase.load for phase in self.phases if phase.is_layer]
        return super().compute_results(state) | {"layer_load": np.array(loads)}


class CantileverGrowth(OpenLoopGrowth):
    """Growth against a spring: load = start + stiffness x height."""

    def __init__(self, parameters: GrowParameters, cantilever: Cantilever, streams: Streams) -> None:
        super().__init__(parameters, build_protocol(cantilever.start, parameters), streams)
        self.cantilever = cantilever
        # Even at the speed of a free filament, the load changes by less than `load_scale` between two polls.
        max_load_rate = cantilever.stiffness * self.rates.on * MONOMER_LENGTH
        load_scale = max(cantilever.start, 1 if parameters.dimension == 2 else 100)
        max_interval = 2.0 ** math.floor(math.log2(load_scale / max_load_rate)) if max_load_rate else math.inf
        self.log_interval = min(self.log_interval, HEIGHT_POLL_INTERVAL, max_interval)

    def grow_to_fraction(self, state: GrowthState, fraction: float) -> bool:
        """Grow to the time `fraction` x duration."""
        start, stiffness = self.cantilever.start, self.cantilever.stiffness
        end_time = fraction * self.duration
        return state.run_kernel(
            lambda network: _grow_under_height_load(network, self.rates, start, stiffness, end_time, np.inf)
        )


@in_place_kernel
def _grow_under_height_load(
    network: GrowingNetwork, rates: Rates, start: float, stiffness: float, end_time: float, end_height: float
) -> bool:
    """Grow under load = `start` + `stiffness` h until `end_time` (s), or until h reaches `end_height` (um).

    h is the barrier height of the latest log entry. Returns False if interrupted.
    """
    front = network.front[0]
    while front.time < end_time:
        interval_count = math.floor(front.time / front.log_interval)
        if front.time == interval_count * front.log_interval and not log_observation(network, rates):
            return False
        height = network.log[front.log_count - 1].barrier_height
        if height >= end_height:
            return True
        next_poll_time = (interval_count + 1) * front.log_interval
        if not grow_under_load(network, rates, start + stiffness * height, min(next_poll_time, end_time)):
            return False
    return True
