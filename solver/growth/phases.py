"""Growth in phases, such as a base and layers, that each end at a height or after a duration."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from solver.core.arrays import Arrays, Floats
from solver.core.random_streams import Streams
from solver.errors import RunError
from solver.growth.model import FRONT_DEPTH
from solver.growth.observables import log_observation
from solver.growth.parameters import MAX_DURATION, MAX_SAMPLES, GrowParameters
from solver.growth.results import compute_material_densities, compute_time_averages
from solver.growth.simulation import Growth, GrowthState

STALL_TIMEOUT = 1000.0  # s in which a phase that ends by thickness must gain at least FRONT_DEPTH


class Phase(NamedTuple):
    """One phase of growth. It ends at `thickness` (um), or after `duration` (s) if `thickness` is 0."""

    name: str  # used in error messages
    thickness: float
    duration: float
    load: float | None = None  # None under feedback control
    is_layer: bool = True  # only layers appear in the results, and they must be consecutive


def build_phases(parameters: GrowParameters) -> list[Phase]:
    """Return the base, if it has a thickness, and the layers of a `grow` stage."""
    base, layers = parameters.base, parameters.layers
    assert base is not None and layers is not None
    phases = [Phase("the base", base.thickness, 0, base.load, is_layer=False)] if base.thickness else []
    return phases + [
        Phase(f"layers[{index}]", layer.thickness or 0, layer.duration or 0, layer.load)
        for index, layer in enumerate(layers)
    ]


class PhasedGrowth(Growth):
    """Growth through `phases`. Each phase counts as an equal fraction of the run's progress."""

    def __init__(self, parameters: GrowParameters, phases: Sequence[Phase], streams: Streams) -> None:
        super().__init__(parameters, streams)
        self.phases = phases
        self.max_duration = min(MAX_DURATION, MAX_SAMPLES * parameters.sample_interval)

    @abstractmethod
    def grow_in_phase(self, state: GrowthState, phase_index: int, end_time: float, end_height: float) -> bool:
        """Grow until `end_time` (s) or `end_height` (um). Return False if the chunk ends first."""

    def finish_phase(self, state: GrowthState, phase: Phase) -> None:
        """Record the current time and height as the start of the phase after `phase`."""
        state.last_progress = _get_time_and_height(state)
        state.phase_starts = np.vstack([state.phase_starts, state.last_progress])

    def initialise_state(self, state: GrowthState) -> None:
        """Start the first phase at time 0 and height 0."""
        super().initialise_state(state)
        state.phase_starts = np.zeros((1, 2))
        state.last_progress = np.zeros(2)

    def grow_to_fraction(self, state: GrowthState, fraction: float) -> bool:
        """Grow through `fraction` of the phases, which may end inside a phase."""
        end_position = fraction * len(self.phases)
        while (index := len(state.phase_starts) - 1) < end_position:
            phase, phase_fraction = self.phases[index], min(end_position - index, 1)
            grow_phase = self._grow_by_thickness if phase.thickness else self._grow_by_duration
            if not grow_phase(state, index, phase_fraction):
                return False
            if phase_fraction < 1:
                break
            self.finish_phase(state, phase)
        return True

    def get_fraction_grown(self, state: GrowthState) -> float:
        """Return the fraction of the phases that is complete."""
        index = len(state.phase_starts) - 1
        phase = self.phases[index]
        elapsed, height_gain = _get_time_and_height(state) - state.phase_starts[-1]
        phase_fraction = height_gain / phase.thickness if phase.thickness else elapsed / phase.duration
        return float(index + np.clip(phase_fraction, 0, 1)) / len(self.phases)

    def compute_results(self, state: GrowthState) -> Arrays:
        """Add each layer's start and densities to the results."""
        log = state.get_log()
        time, density = log["time"], log["front_density"]
        boundary_times, heights = self.get_layer_boundaries(state)
        starts = boundary_times[:-1]
        # A thin layer can start and end at the same poll. Its time averages are then NaN.
        ends = np.where(np.diff(boundary_times) > 0, boundary_times[1:], np.nan)
        return super().compute_results(state) | {
            "layer_start": starts.copy(),
            "layer_bottom": heights[:-1].copy(),
            "layer_density": compute_time_averages(time, density, starts, ends),
            "settled_layer_density": compute_time_averages(time, density, (starts + ends) / 2, ends),
            "layer_material_density": compute_material_densities(state, heights, self.parameters),
        }

    def get_layer_boundaries(self, state: GrowthState) -> Floats:
        """Return two rows: the times (s) and the heights (um) of the layers' boundaries."""
        layer_indices = np.flatnonzero([phase.is_layer for phase in self.phases])
        return state.phase_starts[layer_indices[0] : layer_indices[-1] + 2].T

    def _grow_by_duration(self, state: GrowthState, index: int, fraction: float) -> bool:
        phase = self.phases[index]
        end_time = float(round(state.phase_starts[-1, 0] + fraction * phase.duration, 9))
        if end_time > self.max_duration:
            raise _create_duration_error(phase)
        if not self.grow_in_phase(state, index, end_time, np.inf):
            return False
        # Log only at the end of the phase: in 2D an observation at a snapshot would consume random numbers.
        return fraction < 1 or state.run_kernel(lambda network: log_observation(network, self.rates))

    def _grow_by_thickness(self, state: GrowthState, index: int, fraction: float) -> bool:
        phase, start_height = self.phases[index], state.phase_starts[-1, 1]
        end_height = float(start_height + fraction * phase.thickness)
        while True:
            deadline = float(min(state.last_progress[0] + STALL_TIMEOUT, self.max_duration))
            if not self.grow_in_phase(state, index, deadline, end_height):
                return False
            if state.time < deadline:
                return True
            if deadline == self.max_duration:
                raise _create_duration_error(phase)
            if state.barrier_height < state.last_progress[1] + FRONT_DEPTH:
                raise RunError(
                    f"{phase.name} stalled at {state.barrier_height - start_height:.3g} of its "
                    f"{phase.thickness:g} um: it gained less than {1000 * FRONT_DEPTH:g} nm in the last "
                    f"{STALL_TIMEOUT:g} s. The load exceeds the stall load of these kinetics."
                )
            state.last_progress = _get_time_and_height(state)


def _create_duration_error(phase: Phase) -> RunError:
    return RunError(
        f"{phase.name} does not end within the limits of {MAX_SAMPLES:,} samples and "
        f"{MAX_DURATION:,.0f} s: increase `sample_interval`, or reduce its thickness or duration"
    )


def _get_time_and_height(state: GrowthState) -> Floats:
    return np.array([state.time, state.barrier_height])
