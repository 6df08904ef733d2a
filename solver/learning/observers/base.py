"""The base class of observers."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from solver.core.arrays import Booleans, Floats
from solver.core.random_streams import Streams
from solver.core.state import Stateful
from solver.learning.training_parameters import TrainingParameters

if TYPE_CHECKING:
    from solver.learning.observers.final_state import FinalState
    from solver.learning.solvers import TimedEvent
    from solver.learning.state.network import NetworkState


class Observer(Stateful):
    """A set of hooks that are called around and within each simulated cycle. All default to no action."""

    def __init__(self, parameters: TrainingParameters, streams: Streams) -> None:
        self._parameters, self._streams = parameters, streams

    @classmethod
    def is_enabled(cls, parameters: TrainingParameters) -> bool:
        """Return whether a run with these parameters uses this observer."""
        return True

    def start_training(self, state: NetworkState) -> None:
        """Allocate the records. The first input has already been applied to `state`."""

    def prepare_cycle(self, state: NetworkState, cycle: int) -> None:
        """Observe the state before a learning cycle is simulated, with that cycle's input applied."""

    def get_events(self, state: NetworkState, cycle: int) -> Iterable[TimedEvent]:
        """Return the callbacks to run within a learning cycle, each with its time."""
        return ()

    def finish_cycle(self, state: NetworkState, cycle: int, touched_bounds: Booleans) -> None:
        """Observe the state just after a simulated cycle, which skipping may still correct or reject.

        `touched_bounds` marks the edges whose stiffness reached a bound within the cycle.
        """

    def record_cycle(self, state: NetworkState, cycle: int) -> None:
        """Record the accepted state at the end of `cycle`. Cycle 0 is the state after the warm-up."""

    def get_required_cycles(self) -> Iterable[int]:
        """Return the cycles that must be simulated, not skipped."""
        return ()

    def interpolate_skipped_cycles(self, interpolate: Callable[[Floats], None]) -> None:
        """Call `interpolate` on each series indexed by cycle. It fills the skipped cycles in place."""

    def measure_equilibrium(self, equilibrium: NetworkState, final_state: FinalState) -> None:
        """Measure the trained network in equilibrium under the last input, without modifying it."""

    def finish_training(self) -> None:
        """Compute the results that summarise the whole run."""
