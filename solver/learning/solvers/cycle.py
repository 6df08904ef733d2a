"""The time integration of one cycle of the sawtooth."""

from collections.abc import Callable

from solver.learning.solvers.stepper import Stepper
from solver.learning.state.network import NetworkState
from solver.learning.training_parameters import DriveParameters

_TIME_RESOLUTION = 1e-12  # fraction of the period


class Cycle:
    """A cycle in progress, which begins or resumes at `start_time` within the period.

    The stepper restarts at both corners of the sawtooth. Otherwise, from equilibrium, it could step over a
    short pulse.
    """

    def __init__(
        self,
        state: NetworkState,
        stepper: Stepper,
        drive: DriveParameters,
        threshold: float,
        is_learning: bool,
        start_time: float = 0.0,
    ) -> None:
        self.state, self.time = state, start_time
        self._stepper, self._drive = stepper, drive
        law = state.law
        law["is_learning"] = is_learning
        law["threshold"] = threshold
        law["ramp_start"] = threshold * (1 - stepper.ramp_width)
        law["ramp_end"] = threshold * (1 + stepper.ramp_width)
        if start_time < drive.rise_time:
            self._begin_phase(drive.rise_time, 0.0, 1 / drive.rise_time)
        else:
            self._begin_fall()

    def _begin_fall(self) -> None:
        drive = self._drive
        self._begin_phase(drive.period, drive.period / drive.fall_time, -1 / drive.fall_time)

    def _begin_phase(self, end_time: float, level: float, slope: float) -> None:
        """Set saw(t) = level + slope t until `end_time`, and restart the stepper."""
        self._phase_end = end_time
        self.state.law["drive_level"] = level
        self.state.law["drive_slope"] = slope
        self._stepper.restart_at(self.time)

    def advance_to(self, time: float) -> None:
        """Integrate up to `time` within the period. A time that has already been reached is ignored."""
        drive = self._drive
        if time > drive.rise_time >= self._phase_end:
            self.advance_to(drive.rise_time)
            self._begin_fall()
        if time - self.time > _TIME_RESOLUTION * drive.period:
            self._stepper.advance_to(min(time, self._phase_end), self._phase_end)
            self.time = time

    def notify_edges_changed(self) -> None:
        """Restart the stepper after edges have been severed or reconnected."""
        self._stepper.invalidate_geometry()
        self._stepper.restart_at(self.time)
        self.state.update_rates(self.time)

    def run_to_end(self) -> None:
        """Integrate to the end of the period, disable learning and the drive, and commit the increments."""
        self.advance_to(self._drive.period)
        self.state.disable_learning_and_drive()
        self.state.commit_increments()


# A time within a cycle, and a callback for that time. The callback calls `advance_to` if it needs the state.
TimedEvent = tuple[float, Callable[[Cycle, float], None]]
