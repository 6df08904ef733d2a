"""The steady state of the growth model under a constant load."""

import math

import numpy as np

from solver.core.arrays import Floats
from solver.core.heartbeat import send_heartbeat
from solver.growth.dimensions import initialise_network
from solver.growth.kernels.network import CHUNK_WORK, NetworkState, Records
from solver.growth.model import GrowthModel
from solver.growth.observables import grow_under_load, record_final_observations
from solver.growth.parameters import DEFAULT_HEIGHT_TIMEOUT, MAX_DURATION, compute_bulk_height
from solver.growth.results import compute_filament_geometry, compute_time_averages, compute_window_averages
from solver.growth.simulation import select_log_interval
from solver.inverse.fit.parameters import GROWTH_OBSERVABLES, MIN_TURNOVERS, OBSERVABLES, FitParameters
from solver.network.filaments import Filaments

_MAX_BURN_IN = 500  # in lifetimes of an unloaded filament; a network that needs longer counts as stalled
_BURN_IN_GROWTH = 1.1  # factor by which the burn-in is extended between checks
_MIN_SLAB_HEIGHT = 3.0  # um

# The observables that are averages of `compute_window_averages`. The others are fields of the log.
_WINDOW_AVERAGES = {
    "velocity": "mean_velocity",
    "density": "mean_material_density",
    "filament_length": "mean_filament_length",
}


def simulate_steady_state(
    model: FitParameters, load: float, with_moduli: bool, rng: np.random.Generator
) -> tuple[Floats, float]:
    """Return the steady `OBSERVABLES` under `load`, and the fraction by which the box lowers the moduli.

    The burn-in lasts at least `duration` / 2, and until the network is stationary. The next `duration` / 2 is
    averaged. A value that is not positive or not measured is NaN, as are all if the network stalls.
    """
    state, window = NetworkState(), model.duration / 2
    values, width_bias = np.full(len(OBSERVABLES), np.nan), 0.0
    initialise_network(state, model, MAX_DURATION, select_log_interval(model.duration), rng)
    if not _run_burn_in(state, model, load, window):
        return values, width_bias
    start_time = state.time
    _grow_until(state, model, load, start_time + window)

    log, averages = state.get_log(), compute_window_averages(state, model, start_time)
    for index, name in enumerate(GROWTH_OBSERVABLES):
        if name in _WINDOW_AVERAGES:
            values[index] = averages[_WINDOW_AVERAGES[name]]
        else:
            values[index] = compute_time_averages(log["time"], log[name], start_time, state.time)
    if with_moduli:
        values[-2], values[-1], width_bias = _measure_moduli(state, model, load)
    return np.where(values > 0, values, np.nan), width_bias


def _measure_moduli(state: NetworkState, model: FitParameters, load: float) -> tuple[float, float, float]:
    """Grow the network until it is thick enough, and return its two bulk moduli (Pa) and their width bias."""
    from solver.mechanics.crosslinking import crosslink
    from solver.mechanics.plate_test import bulk_slab
    from solver.mechanics.slab.bulk import estimate_width_bias

    assert model.joints is not None
    height = max(compute_bulk_height(model), _MIN_SLAB_HEIGHT)
    timeout = min(state.time + DEFAULT_HEIGHT_TIMEOUT, model.compute_max_duration())
    while state.barrier_height < height and state.time < timeout:
        _grow_until(state, model, load, state.time + 1)
    filaments = Filaments.from_columns(compute_filament_geometry(state, model), model.box_width)
    slab = bulk_slab(crosslink(filaments, joints=model.joints)[0], model.beam)
    return slab.modulus, slab.shear_modulus, estimate_width_bias(slab.crossing_count)


def _run_burn_in(state: NetworkState, model: GrowthModel, load: float, min_duration: float) -> bool:
    """Grow for at least `min_duration` (s), and until the network is stationary. False if it never is."""
    _grow_until(state, model, load, min_duration)
    capping_rate = model.compute_rates().cap
    if not capping_rate:
        return True  # the initial filaments grow for ever, since a fit rejects branching without capping
    timeout = min(_MAX_BURN_IN / capping_rate, MAX_DURATION, model.compute_max_duration() - min_duration)
    while not _is_stationary(state.get_log()):
        if state.time >= timeout:
            return False
        _grow_until(state, model, load, min(_BURN_IN_GROWTH * state.time, timeout))
    return True


def _is_stationary(log: Records) -> bool:
    """Return whether the initial state has decayed, which it does as exp(-turnovers).

    The number of turnovers is the integrated capping rate of one uncapped filament. A count is used in place
    of a test for drift, which noise would pass too early and which would bias the averages.
    """
    uncapped = np.maximum(log["filaments"] - log["caps"], 1)
    turnovers = np.sum(np.diff(log["caps"]) / np.maximum(uncapped[:-1], uncapped[1:]))
    initial_excess = max(uncapped[0] / uncapped[len(log) // 2 :].mean(), 1)
    is_extinct = log["filaments"][-1] == log["caps"][-1] and log["branching_rate"][-1] == 0
    return bool(is_extinct or turnovers >= MIN_TURNOVERS + math.log(initial_excess))


def _grow_until(state: NetworkState, model: GrowthModel, load: float, end_time: float) -> None:
    rates, is_done = model.compute_rates(), False
    while not is_done:
        send_heartbeat()
        state.front["budget"] = CHUNK_WORK
        is_done = state.run_kernel(
            lambda network: (
                grow_under_load(network, rates, load, end_time) and record_final_observations(network, rates)
            )
        )
