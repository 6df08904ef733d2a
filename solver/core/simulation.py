"""The interface of a resumable simulation, and the description of its result variables."""

from typing import NamedTuple, Protocol

from solver.core.arrays import Arrays

# Runs are concatenated along these axes, with `node_count` and so on for each run. Other axes are padded.
RAGGED_AXES = ("node", "edge", "beam", "filament")


class Variable(NamedTuple):
    """The axes, units and description of a result variable, for a single run.

    `axes` exclude `run`, and only the first may be ragged. A variable named after its only axis is that
    axis's coordinate. Padding is NaN for floats, -1 for integers and "" for strings.
    """

    axes: tuple[str, ...]
    units: str
    long_name: str


class Simulation(Protocol):
    """A computation that can be checkpointed between any two chunks.

    `state` holds all mutable data: a new instance that continues from a saved state, without a call to
    `create_state`, produces bit-identical results. Any method may raise `RunError`.
    """

    def create_state(self) -> Arrays:
        """Return the state before the first chunk."""

    def advance_chunk(self, state: Arrays) -> None:
        """Advance `state` in place by at most a few seconds of work. No clock may decide where it stops."""

    def get_progress(self, state: Arrays) -> float:
        """Return the completed fraction of the work, which is 1 only after the last chunk."""

    def collect_results(self, state: Arrays) -> Arrays:
        """Return the results by variable name."""


def run_to_completion(simulation: Simulation) -> Arrays:
    """Run all chunks of `simulation` without checkpoints, and return its results."""
    state = simulation.create_state()
    while simulation.get_progress(state) < 1:
        simulation.advance_chunk(state)
    return simulation.collect_results(state)
