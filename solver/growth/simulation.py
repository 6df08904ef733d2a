"""The simulation of one growing network, in resumable chunks."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from solver.config.validation import validate_parameters
from solver.core.arrays import Arrays, Floats
from solver.core.random_streams import Streams
from solver.core.simulation import run_to_completion
from solver.core.state import declare_state
from solver.errors import RunError, StudyError
from solver.growth.dimensions import initialise_network
from solver.growth.kernels.decorators import in_place_kernel
from solver.growth.kernels.network import CHUNK_WORK, GrowingNetwork, NetworkState, Records
from solver.growth.model import DECISION_INTERVAL, Rates
from solver.growth.observables import grow_under_load, record_final_observations
from solver.growth.parameters import (
    DEFAULT_HEIGHT_TIMEOUT,
    MAX_SAMPLES,
    MAX_SNAPSHOT_VALUES,
    Cantilever,
    GrowParameters,
)
from solver.growth.protocol import (
    LoadProtocol,
    build_protocol,
    find_min_load,
    is_height_limited,
    resolve_duration,
)
from solver.growth.results import (
    compute_filament_geometry,
    compute_snapshot_geometry,
    compute_summary,
    compute_time_series,
)

MIN_LOG_ENTRIES = 100  # of a run whose duration is set in advance


def grow(seed: int = 0, replica: int = 0, **settings: Any) -> Arrays:
    """Grow one network under a load protocol, and return the result variables of a `grow` stage as arrays.

    `settings` are the parameters of that stage. `seed` and `replica` determine all random numbers.
    """
    parameters = validate_parameters(GrowParameters, settings)
    if parameters.load is None or isinstance(parameters.load, Cantilever) or parameters.calibration:
        raise StudyError(
            "`solver.growth.simulation.grow` needs a `load` that depends only on time, and no `calibration`. "
            "Use `solver.grow` instead."
        )
    protocol = build_protocol(parameters.load, parameters)
    parameters.validate_load(find_min_load(protocol, resolve_duration(protocol, parameters)))
    return run_to_completion(create_open_loop_growth(parameters, protocol, Streams(seed, replica)))


def select_log_interval(duration: float) -> float:
    """Return the largest power of two, up to 1 s, that gives `MIN_LOG_ENTRIES` entries in `duration` (s)."""
    return min(2.0 ** math.floor(math.log2(duration / MIN_LOG_ENTRIES)), DECISION_INTERVAL)


class GrowthState(NetworkState):
    """The state of a `Growth` run. Only the subclasses named below set the last three attributes."""

    completed_stops: int = declare_state()  # index of the next entry of `Growth.stops`
    snapshot_fronts: Floats = declare_state()  # (snapshot, 3): time, barrier height and filament count
    snapshot_lengths: Floats = declare_state()  # filament lengths of all snapshots, concatenated
    phase_starts: Floats = declare_state()  # `PhasedGrowth`: (started phase, 2), time and height
    last_progress: Floats = declare_state()  # `PhasedGrowth`: time and height at the last stall check
    controller_state: Records = declare_state()  # `LayeredGrowth`


class Growth(ABC):
    """A `Simulation` of one network: chunking, snapshots and results. Subclasses set the load."""

    purpose = "network"  # names the random stream
    log_interval = DECISION_INTERVAL
    warning = ""  # becomes the result variable `warning`, unless it is empty

    def __init__(self, parameters: GrowParameters, streams: Streams) -> None:
        self.parameters = parameters
        self.streams = streams
        self.rates = parameters.compute_rates()
        # The fractions of the run at which growth pauses, for a snapshot or at the end.
        self.stops = np.linspace(0, 1, parameters.snapshots) if parameters.snapshots > 1 else np.ones(1)

    @abstractmethod
    def grow_to_fraction(self, state: GrowthState, fraction: float) -> bool:
        """Grow until `fraction` of the run is complete. Return False if the chunk ends first."""

    @abstractmethod
    def get_fraction_grown(self, state: GrowthState) -> float:
        """Return the fraction of the run that is complete."""

    def initialise_state(self, state: GrowthState) -> None:
        """Fill `state` with the network at time 0."""
        rng = self.streams(self.purpose)
        initialise_network(state, self.parameters, self.parameters.sample_interval, self.log_interval, rng)
        state.completed_stops = 0
        state.snapshot_fronts = np.empty((0, 3))
        state.snapshot_lengths = np.empty(0)

    def compute_results(self, state: GrowthState) -> Arrays:
        """Return the result variables of the finished run `state`."""
        model = self.parameters
        results = compute_time_series(state, model) | compute_summary(state, model)
        results |= compute_filament_geometry(state, model)
        if self.warning:
            results["warning"] = np.array(self.warning)
        if model.snapshots:
            results |= compute_snapshot_geometry(state, state.snapshot_fronts, state.snapshot_lengths, model)
        return results

    def create_state(self) -> Arrays:
        """Return the checkpoint at time 0."""
        state = GrowthState()
        self.initialise_state(state)
        checkpoint: Arrays = {}
        state.save_state(checkpoint)
        return checkpoint

    def advance_chunk(self, checkpoint: Arrays) -> None:
        """Advance `checkpoint` by at most `CHUNK_WORK`."""
        state = GrowthState.load_checkpoint(checkpoint)
        state.front["budget"] = CHUNK_WORK
        while state.completed_stops < len(self.stops) and self._grow_to_next_stop(state):
            state.completed_stops += 1
        state.save_state(checkpoint)

    def get_progress(self, checkpoint: Arrays) -> float:
        """Return the completed fraction of the run, which is 1 only at its end."""
        state = GrowthState.load_checkpoint(checkpoint)
        if state.completed_stops == len(self.stops):
            return 1.0
        return min(self.get_fraction_grown(state), 0.999)

    def collect_results(self, checkpoint: Arrays) -> Arrays:
        """Return the result variables of the finished run `checkpoint`."""
        return self.compute_results(GrowthState.load_checkpoint(checkpoint))

    def _grow_to_next_stop(self, state: GrowthState) -> bool:
        fraction = float(self.stops[state.completed_stops])
        if not self.grow_to_fraction(state, fraction):
            return False
        is_last = fraction == 1
        if is_last and not state.run_kernel(lambda network: record_final_observations(network, self.rates)):
            return False
        if self.parameters.snapshots:
            self._record_snapshot(state)
        return True

    def _record_snapshot(self, state: GrowthState) -> None:
        lengths = state.compute_filament_lengths()
        if len(lengths) * self.parameters.snapshots > MAX_SNAPSHOT_VALUES:
            raise RunError(
                f"{self.parameters.snapshots} snapshots of {len(lengths):,} filaments are over the limit of "
                f"{MAX_SNAPSHOT_VALUES:,} values: reduce `snapshots`"
            )
        row = [state.time, state.barrier_height, len(lengths)]
        state.snapshot_fronts = np.vstack([state.snapshot_fronts, row])
        state.snapshot_lengths = np.concatenate([state.snapshot_lengths, lengths])


class OpenLoopGrowth(Growth):
    """Growth under a load that is a function of time."""

    def __init__(self, parameters: GrowParameters, protocol: LoadProtocol, streams: Streams) -> None:
        super().__init__(parameters, streams)
        self.protocol = protocol
        self.duration = round(resolve_duration(protocol, parameters), 9)  # to 1 ns, like the sample times
        self.log_interval = select_log_interval(self.duration)

    def grow_to_fraction(self, state: GrowthState, fraction: float) -> bool:
        """Grow to the time `fraction` x duration."""
        times, loads = self.protocol
        end_time = fraction * self.duration
        return state.run_kernel(
            lambda network: _grow_under_protocol(network, self.rates, times, loads, end_time)
        )

    def get_fraction_grown(self, state: GrowthState) -> float:
        """Return the elapsed fraction of the duration."""
        return state.time / self.duration


class HeightLimitedGrowth(Growth):
    """3D growth under a constant load, to the first full second at which it has `default_height`."""

    def __init__(self, parameters: GrowParameters, protocol: LoadProtocol, streams: Streams) -> None:
        super().__init__(parameters, streams)
        self.protocol, self.height = protocol, parameters.default_height
        max_durations = (parameters.compute_max_duration(), MAX_SAMPLES * parameters.sample_interval)
        self.timeout = math.floor(min(DEFAULT_HEIGHT_TIMEOUT, *max_durations))

    def grow_to_fraction(self, state: GrowthState, fraction: float) -> bool:
        """Grow in steps of 1 s until `fraction` of the height is reached, or until the timeout."""
        times, loads = self.protocol

        def grow_to_next_second(network: GrowingNetwork) -> bool:
            return _grow_under_protocol(network, self.rates, times, loads, math.floor(state.time) + 1.0)

        while state.time % 1 or (state.barrier_height < fraction * self.height and state.time < self.timeout):
            if not state.run_kernel(grow_to_next_second):
                return False
        return True

    def get_fraction_grown(self, state: GrowthState) -> float:
        """Return the fraction of the height or of the timeout, whichever is larger."""
        return max(state.barrier_height / self.height, state.time / self.timeout)

    def compute_results(self, state: GrowthState) -> Arrays:
        """Add a warning if the run timed out."""
        if state.barrier_height < self.height:
            self.warning = (
                f"After {state.time:g} s the network is {state.barrier_height:.3g} um high, short of the "
                f"default of {self.height:.3g} um. Set `duration`, or reduce `load`."
            )
        return super().compute_results(state)


def create_open_loop_growth(parameters: GrowParameters, protocol: LoadProtocol, streams: Streams) -> Growth:
    """Return the simulation of growth under `protocol`, which ends at a time or at a height."""
    growth_class = HeightLimitedGrowth if is_height_limited(protocol, parameters) else OpenLoopGrowth
    return growth_class(parameters, protocol, streams)


@in_place_kernel
def _grow_under_protocol(
    network: GrowingNetwork, rates: Rates, times: Floats, loads: Floats, end_time: float
) -> bool:
    """Grow until `end_time` (s), under `loads[i]` from `times[i]` on. Returns False if interrupted."""
    front = network.front[0]
    step = 0
    while front.time < end_time:
        while step + 1 < len(times) and times[step + 1] <= front.time:
            step += 1
        step_end = times[step + 1] if step + 1 < len(times) else end_time
        if not grow_under_load(network, rates, loads[step], min(step_end, end_time)):
            return False
    return True
