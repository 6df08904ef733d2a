"""The interface of the implicit and the explicit stepper."""

from typing import Protocol


class Stepper(Protocol):
    """Integrates the equations of a `NetworkState` in time, updating its y in place."""

    ramp_width: float  # half-width of the gate's ramp, as a fraction of the threshold
    cycle_cost: float  # estimated CPU seconds for a cycle without events

    def restart_at(self, time: float) -> None:
        """Continue from the current y at `time`, after a discontinuity in y or in the equations."""

    def invalidate_geometry(self) -> None:
        """Discard cached factorisations, after a change of the edges or a large displacement."""

    def advance_to(self, time: float, limit: float) -> None:
        """Integrate up to `time`. The equations are valid up to `limit`, which no step may pass."""
