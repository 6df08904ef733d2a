"""The result variables of a grown network."""

import numpy as np

from solver.core.arrays import Arrays, Floats
from solver.growth.dimensions import get_geometry
from solver.growth.kernels.network import OBSERVATION_DTYPE, NetworkState
from solver.growth.model import MONOMER_LENGTH, THERMAL_ENERGY, GrowthModel
from solver.growth.protocol import compress_protocol

_INTERNAL_FIELDS = ("work", "strain_energy", "monomers", "filaments", "caps")
_REPORTED_FIELDS = [name for name in OBSERVATION_DTYPE.names or () if name not in _INTERNAL_FIELDS]


def compute_time_series(state: NetworkState, model: GrowthModel) -> Arrays:
    """Return the sampled time series. Energies are in kT, and in 3D per um^2.

    work = sum of load dh
    heat = (monomers added - monomers lost) ln(on / off) - work - strain energy of the tips
    """
    samples = state.get_samples()
    results = {name: samples[name].copy() for name in _REPORTED_FIELDS}

    work = samples["work"] * ((model.unit_force or 1) / THERMAL_ENERGY)
    strain_energy = samples["strain_energy"] / THERMAL_ENERGY
    heat = samples["monomers"] / model.reported_area * model.kinetics.affinity - work - strain_energy
    entropy_production = np.full(len(samples), np.nan)
    entropy_production[1:] = (heat[1:] - heat[:-1]) / state.front["sample_interval"][0]
    return results | {"work": work, "heat": heat, "entropy_production": entropy_production}


def compute_summary(state: NetworkState, model: GrowthModel) -> Arrays:
    """Return the protocol, the final values and the averages over the second half, all from the log."""
    log = state.get_log()
    time = log["time"].copy()
    protocol = compress_protocol(time, log["applied_load"][1:])
    return {
        "events": np.array(state.front["events"][0]),
        "final_time": np.array(time[-1]),
        "final_height": np.array(log["barrier_height"][-1]),
        **compute_window_averages(state, model, time[-1] / 2),
        "protocol_time": protocol.time,
        "protocol_load": protocol.load,
    }


def compute_window_averages(state: NetworkState, model: GrowthModel, start_time: float) -> Arrays:
    """Return the `mean_` variables, averaged from `start_time` (s) to the last log entry.

    The mean filament length is the length added divided by the number of filaments born. An average of the
    lengths themselves would be biased low in a short run, where the youngest filaments are still growing.
    """
    log = state.get_log()
    time = log["time"].copy()
    height_gain, monomers_added, filaments_born, caps_added = (
        log[name][-1] - np.interp(start_time, time, log[name])
        for name in ("barrier_height", "monomers", "filaments", "caps")
    )
    has_grown = height_gain > 0 and monomers_added > 0
    density = _convert_to_density(monomers_added, height_gain, model) if has_grown else np.nan
    length_added = MONOMER_LENGTH * (monomers_added + caps_added)
    averages = {
        "mean_velocity": height_gain / (time[-1] - start_time),
        "mean_front_density": compute_time_averages(time, log["front_density"], start_time, time[-1]),
        "mean_material_density": density,
        "mean_filament_length": length_added / filaments_born if has_grown and filaments_born else np.nan,
    }
    return {name: np.array(value) for name, value in averages.items()}


def compute_time_averages(
    time: Floats, values: Floats, starts: Floats | float, ends: Floats | float
) -> Floats:
    """Average `values` between `starts` and `ends`. `values[i]` applies from `time[i - 1]` to `time[i]`."""
    integral = np.cumsum(values * np.diff(time, prepend=time[0]))
    return np.asarray((np.interp(ends, time, integral) - np.interp(starts, time, integral)) / (ends - starts))


def compute_material_densities(state: NetworkState, heights: Floats, model: GrowthModel) -> Floats:
    """Return the monomer density between consecutive `heights` (um), or NaN where they do not increase."""
    filaments = state.get_filaments()
    base_height, rise, length = (filaments[name].copy() for name in ("base_height", "rise", "length"))

    def count_monomers_above(height: float) -> float:
        before_crossing = np.clip(np.floor((height - base_height) / rise), 0, length)
        return float(np.where(rise > 0, length - before_crossing, before_crossing).sum())

    thickness = np.where(np.diff(heights) > 0, np.diff(heights), np.nan)
    monomer_counts = -np.diff([count_monomers_above(height) for height in heights])
    return _convert_to_density(monomer_counts, thickness, model)


def _convert_to_density(monomer_count: Floats, thickness: Floats, model: GrowthModel) -> Floats:
    return monomer_count / (model.density_unit * thickness * model.cross_section)


def compute_filament_geometry(state: NetworkState, model: GrowthModel) -> Arrays:
    """Return the end points and attributes of the filaments of nonzero length."""
    lengths = state.compute_filament_lengths()
    indices = np.flatnonzero(lengths)
    filaments, geometry = state.filaments[indices], get_geometry(model)
    mothers = filaments["mother"]
    return {
        **geometry.get_bases(filaments),
        **geometry.compute_tips(filaments, lengths[indices]),
        "capped": filaments["capped"].astype(np.int8),
        "mother": np.where(mothers < 0, -1, np.searchsorted(indices, mothers)),
        "birth_time": filaments["birth_time"].copy(),
    }


def compute_snapshot_geometry(
    state: NetworkState, snapshot_fronts: Floats, snapshot_lengths: Floats, model: GrowthModel
) -> Arrays:
    """Return the tips of those filaments at each snapshot, with NaN before a filament's birth.

    `GrowthState` describes `snapshot_fronts` and `snapshot_lengths`.
    """
    final_lengths = state.compute_filament_lengths()
    indices = np.flatnonzero(final_lengths)
    time, height, filament_count = snapshot_fronts.T
    lengths = np.full((len(time), len(final_lengths)), np.nan)
    lengths[np.arange(len(final_lengths)) < filament_count[:, None]] = snapshot_lengths
    tips = get_geometry(model).compute_tips(state.filaments[indices], lengths[:, indices])
    return {
        "snapshot_time": time.copy(),
        "snapshot_barrier_height": height.copy(),
        **{f"snapshot_{name}": np.ascontiguousarray(values.T) for name, values in tips.items()},
    }
