"""The work of the drive in each cycle, and the total change of the learned quantity.

The drive's tension is saw(t) dU/de. Integration by parts gives its work in one cycle as

    W = integral over saw from 0 to 1 of [U(rising) - U(falling)].

Gauss-Legendre quadrature samples both terms at the same levels of the sawtooth, so the recoverable energy
cancels exactly.

In a stiff network, or under a weak drive, W is smaller than CVODE's error in U. That error appears as a
residual force F(x) - dx/dt, so U is corrected by the displacement that this force would cause.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from solver.core.arrays import Floats
from solver.core.state import declare_result
from solver.learning.observers.base import Observer
from solver.learning.training_parameters import TrainingParameters

if TYPE_CHECKING:
    from solver.learning.solvers import Cycle, TimedEvent
    from solver.learning.state.network import NetworkState

# (sawtooth level, weight) of four-point Gauss-Legendre quadrature on [0, 1]
_QUADRATURE = [
    ((1 + x) / 2, weight / 2) for x, weight in np.transpose(np.polynomial.legendre.leggauss(4)).tolist()
]
_DIFFERENCE_INTERVAL = 1e-4  # for dx/dt, as a fraction of the rise or fall time


class Work(Observer):
    """Records the work of the drive and the remodelling in each cycle."""

    work: Floats = declare_result("cycle", "force length", "work of the drive in the cycle")
    remodelling: Floats = declare_result("cycle", "1", "summed |change| of the learned quantity in the rise")
    retained_remodelling: Floats = declare_result(
        "cycle", "1", "summed |change| of the learned quantity in the whole cycle"
    )
    total_work: float = declare_result("", "force length", "work of the drive")

    _response: _OutputResponse | None

    @classmethod
    def is_enabled(cls, parameters: TrainingParameters) -> bool:
        """Return True for the sawtooth protocol on targets; the other protocols have no drive."""
        return parameters.has_motors and not parameters.strains_box

    def start_training(self, state: NetworkState) -> None:
        """Allocate one entry for each cycle."""
        self.work, self.remodelling, self.retained_remodelling = np.zeros((3, self._parameters.cycles + 1))

    def get_events(self, state: NetworkState, cycle: int) -> Iterator[TimedEvent]:
        """Yield events at the quadrature points and at the corners of the sawtooth."""
        drive = self._parameters.drive
        yield 0.0, lambda *_: self.work.put(cycle, 0)  # a rejected cycle is simulated again
        yield drive.rise_time, partial(_record_remodelling, self.remodelling, cycle)
        yield drive.period, partial(_record_remodelling, self.retained_remodelling, cycle)
        self._response = None
        if self._parameters.integrator.method == "cvode":
            self._response = _OutputResponse.from_state(state, drive.rise_time / 8)
        for level, weight in _QUADRATURE:
            yield level * drive.rise_time, partial(self._add_potential, level, weight, cycle)
            yield drive.period - level * drive.fall_time, partial(self._add_potential, level, -weight, cycle)

    def interpolate_skipped_cycles(self, interpolate: Callable[[Floats], None]) -> None:
        """Fill the skipped cycles of all three series."""
        for series in (self.work, self.remodelling, self.retained_remodelling):
            interpolate(series)

    def finish_training(self) -> None:
        """Sum the work over all cycles."""
        self.total_work = self.work.sum()

    def _add_potential(
        self, level: float, weight: float, cycle_index: int, cycle: Cycle, time: float
    ) -> None:
        """Add one quadrature term. `weight` is positive in the rise and negative in the fall."""
        state, drive = cycle.state, self._parameters.drive
        if self._response:
            interval = _DIFFERENCE_INTERVAL * (drive.rise_time if weight > 0 else drive.fall_time)
            self.work[cycle_index] += weight * self._response.compute_correction(cycle, time, interval, level)
        cycle.advance_to(time)
        self.work[cycle_index] += weight * state.outputs.compute_potential(state.system)


class _OutputResponse(NamedTuple):
    """The linear response of the outputs, projected on the direction of the drive, to nodal forces."""

    direction: Floats  # unit vector of the drive forces, by output
    sensitivity: Floats  # response to a unit force on each degree of freedom
    feedback: float  # the drive's stiffness along `direction`, times the network's compliance

    @classmethod
    def from_state(cls, state: NetworkState, duration: float) -> _OutputResponse | None:
        """Return the response over an implicit step of length `duration`, or None if it is unstable."""
        state.linearise_springs()
        drive_forces = state.outputs.compute_drive_forces(state.system)
        direction = drive_forces / (np.linalg.norm(drive_forces) or 1.0)
        gradient = state.outputs.compute_gradient(state.system, direction)
        sensitivity = state.node_solver.solve_implicit_step(state.system, duration, gradient)
        if sensitivity is None:
            return None
        drive_stiffness = state.outputs.drive_gain @ direction**2
        return cls(direction, sensitivity, float(sensitivity @ gradient * drive_stiffness))

    def compute_correction(self, cycle: Cycle, time: float, interval: float, level: float) -> float:
        """Advance `cycle` to `time`, where saw(t) = `level`, and return the correction to U there.

        dx/dt is a backward difference over `interval`.
        """
        state, outputs = cycle.state, cycle.state.outputs
        cycle.advance_to(time - interval)
        start_time, start_value = cycle.time, self.sensitivity @ state.displacement
        cycle.advance_to(time)
        if cycle.time == start_time:
            return 0.0
        velocity = (self.sensitivity @ state.displacement - start_value) / (time - start_time)
        output_error = self.sensitivity @ state.rates[: len(self.sensitivity)] - velocity
        output_error /= 1 + level * self.feedback
        return float(output_error * (outputs.compute_drive_forces(state.system) @ self.direction))


def _record_remodelling(series: Floats, cycle_index: int, cycle: Cycle, time: float) -> None:
    cycle.advance_to(time)
    series[cycle_index] = np.abs(cycle.state.change).sum()
