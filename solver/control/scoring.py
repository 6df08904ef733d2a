"""The tracking error that scores every controller, and the scan over constant loads."""

import numpy as np

from solver.control.episode import DENSITY
from solver.control.parameters import ControlParameters
from solver.control.policy import Policy
from solver.control.step_scheduler import Chunk
from solver.core.arrays import Floats
from solver.core.random_streams import Streams
from solver.errors import RunError

SETTLING_DECISIONS = 50
SCORED_DECISIONS = 100
# A target is rejected only if it lies outside the scanned densities by both of these margins together.
RANGE_RELATIVE_MARGIN = 0.05
RANGE_STANDARD_ERRORS = 4


def measure_tracking_error(chunk: Chunk, policy: Policy, rng: np.random.Generator) -> float:
    """Return the mean of |front density - target| over seconds 51 to 150 after one episode's burn-in."""
    densities = measure_settled_densities(chunk, policy, rng, SCORED_DECISIONS)
    return float(np.abs(densities - policy.target).mean())


def measure_settled_densities(
    chunk: Chunk, policy: Policy, rng: np.random.Generator, decision_count: int
) -> Floats:
    """Return the front density at `decision_count` decisions of one episode, after its settling time."""
    with chunk.open_episode(rng) as episode:
        episode.apply_policy(policy, SETTLING_DECISIONS + decision_count)
    return episode.get_history()[-decision_count:, DENSITY]


def run_scan_episode(load_scan: Floats, streams: Streams, chunk: Chunk, step: int) -> None:
    """Grow one episode under a constant load, and store its signals in `load_scan` (load, sample, signal)."""
    load_index, episode_index = divmod(step, chunk.parameters.scan_episodes)
    with chunk.open_episode(streams("survey", load_index, episode_index)) as episode:
        episode.apply_load(chunk.parameters.loads[load_index], SETTLING_DECISIONS + SCORED_DECISIONS)
    start = episode_index * SCORED_DECISIONS
    load_scan[load_index, start : start + SCORED_DECISIONS] = episode.get_history()[-SCORED_DECISIONS:]


def validate_target_range(parameters: ControlParameters, load_scan: Floats) -> None:
    """Raise `RunError` if a target lies outside the densities that the constant loads give."""
    episode_means = load_scan[:, :, DENSITY].reshape(len(load_scan), -1, SCORED_DECISIONS).mean(axis=2)
    densities = episode_means.mean(axis=1)
    margins = RANGE_STANDARD_ERRORS * episode_means.std(axis=1, ddof=1) / np.sqrt(parameters.scan_episodes)
    min_target = (1 - RANGE_RELATIVE_MARGIN) * (densities - margins).min()
    max_target = (1 + RANGE_RELATIVE_MARGIN) * (densities + margins).max()
    if unreachable := [target for target in parameters.targets if not min_target <= target <= max_target]:
        raise RunError(
            f"`targets`: the loads cannot reach {unreachable[0]:g}. With these kinetics, `loads` from "
            f"{parameters.loads[0]:g} to {parameters.loads[-1]:g} {parameters.load_units} give front "
            f"densities from {densities.min():.2f} to {densities.max():.2f}. "
            "Change the target, or widen `loads`."
        )
