"""Load protocols: constant, a staircase, a table, or a replay of upstream runs."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from solver.config.parameters import InputTable
from solver.core.arrays import Arrays, Floats
from solver.errors import StudyError
from solver.growth.model import MAX_LOAD
from solver.growth.parameters import (
    DEFAULT_DURATIONS,
    MAX_DURATION,
    MAX_SAMPLES,
    MAX_STEPS,
    GrowParameters,
    Staircase,
)
from solver.tables.schema import TableSchema

_INITIAL_TRANSIENT = 5.0  # s in which the initial filaments dominate growth
_COLUMN_ALIASES = {"t": "time", "force": "load", "appliedload": "load"}
LOAD_SCHEMA = TableSchema(
    "load", ("time", "load"), aliases=_COLUMN_ALIASES, defers_header_check=True, max_rows=MAX_STEPS + 1
)


class LoadProtocol(NamedTuple):
    """A piecewise constant load: `load[i]` applies from `time[i]` (s) on. `time[0]` is 0."""

    time: Floats
    load: Floats


def build_protocol(load: float | Staircase | InputTable, parameters: GrowParameters) -> LoadProtocol:
    """Convert the parameter `load` to a protocol, in the load units of `parameters`."""
    if isinstance(load, InputTable):
        return _read_protocol(load, parameters.load_units, parameters.unit_force, load.compute_digest())
    if isinstance(load, Staircase):
        steps = np.arange(load.count_steps(parameters.duration or DEFAULT_DURATIONS[2]) + 1.0)
        return LoadProtocol(np.round(steps * load.every, 9), np.maximum(load.start + steps * load.step, 0))
    return LoadProtocol(np.zeros(1), np.array([float(load)]))


def is_height_limited(protocol: LoadProtocol, parameters: GrowParameters) -> bool:
    """Return whether the run ends at `default_height`: in 3D, under a constant load, without `duration`."""
    is_constant = parameters.load is not None and len(protocol.time) == 1
    return parameters.dimension == 3 and parameters.duration is None and is_constant


def resolve_duration(protocol: LoadProtocol, parameters: GrowParameters) -> float:
    """Return the duration (s) of a run under `protocol`, or raise `StudyError` if it exceeds a limit.

    Unless `duration` is set, a replay ends with its protocol, and a table is never truncated. For a run that
    `is_height_limited`, the result is only a typical duration.
    """
    last_time = float(protocol.time[-1])
    default = last_time if parameters.replay else max(last_time, DEFAULT_DURATIONS[parameters.dimension])
    duration = parameters.duration or default
    if not 0 < duration <= min(MAX_DURATION, MAX_SAMPLES * parameters.sample_interval):
        raise StudyError(
            f"the protocol lasts {duration:g} s, but a run must have between 1 and {MAX_SAMPLES:,} samples, "
            f"and at most {MAX_DURATION:,.0f} s: set `duration` or `sample_interval`"
        )
    if violation := parameters.describe_size_violation(duration):
        raise StudyError(f"{violation}.")
    return duration


def find_min_load(protocol: LoadProtocol, duration: float) -> float:
    """Return the lowest load within `duration` (s), ignoring steps that end during the initial transient."""
    end_times = np.append(protocol.time[1:], np.inf)
    is_relevant = (protocol.time < duration) & (end_times > min(_INITIAL_TRANSIENT, duration / 2))
    return float(protocol.load[is_relevant].min())


def compress_protocol(boundaries: Floats, loads: Floats) -> LoadProtocol:
    """Return the protocol that applies `loads[i]` from `boundaries[i]` to `boundaries[i + 1]` (s).

    Consecutive equal loads are merged, and the last row marks the end.
    """
    starts = np.flatnonzero(np.diff(loads, prepend=np.nan))
    return LoadProtocol(np.append(boundaries[starts], boundaries[-1]), np.append(loads[starts], loads[-1]))


def get_recorded_protocol(run: Arrays) -> LoadProtocol:
    """Return the protocol of the finished `run`. The last row marks the end of the run.

    A result file of release 0.2.0 has the load only at the sample times.
    """
    names = ("protocol_time", "protocol_load") if "protocol_time" in run else ("time", "applied_load")
    time, load = (run[name] for name in names)
    is_recorded = np.isfinite(load)
    return LoadProtocol(time[np.flatnonzero(is_recorded)], load[is_recorded])


def average_protocols(protocols: Sequence[LoadProtocol]) -> LoadProtocol:
    """Average recorded protocols over the runs that have not ended, until half of them have."""
    end_times = np.sort([protocol.time[-1] for protocol in protocols])
    boundaries = np.unique(np.concatenate([protocol.time for protocol in protocols]))
    boundaries = boundaries[boundaries <= end_times[len(end_times) // 2]]
    starts = boundaries[: max(len(boundaries) - 1, 1)]
    total_load = np.zeros(len(starts))
    for time, load in protocols:
        total_load += load[np.searchsorted(time, starts, "right") - 1] * (starts < time[-1])
    run_counts = np.maximum(len(end_times) - np.searchsorted(end_times, starts, "right"), 1)
    return compress_protocol(boundaries, total_load / run_counts)


@lru_cache(maxsize=64)
def _read_protocol(
    source: InputTable, load_units: str, unit_force: float | None, _digest: str
) -> LoadProtocol:
    """Read a table of time and load. `_digest` invalidates the cache when the file changes."""
    from solver.tables.table import Table  # deferred, since pandas is slow to import

    table = Table(source, LOAD_SCHEMA)
    time = table["time"].copy()
    load = table["load"] * table.get_conversion_factor("load", load_units, unit_force)
    if (seconds_per_unit := table.get_conversion_factor("time", "s")) != 1:
        time = np.round(time * seconds_per_unit, 9)  # to 1 ns, like the sample times
    table.reject_rows(time[:1] != 0, "the first time must be 0, so that the load is defined from the start.")
    table.reject_rows(np.diff(time, prepend=-1) <= 0, "each time must be later than the one before.")
    table.reject_rows((load < 0) | (load > MAX_LOAD), f"a load must be between 0 and {MAX_LOAD:,.0f}.")
    return LoadProtocol(time, load)
