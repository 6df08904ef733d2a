"""The sawtooth protocol for large networks: CVODE integrates only the active subdomain.

Between cycles the state is always that of the full network, so the cycle loops, tasks and observers are
unaffected. The subdomain is selected again in each chunk, and so adds nothing to a checkpoint.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from solver.core.arrays import Floats
from solver.core.state import declare_result
from solver.errors import RunError
from solver.learning import solvers
from solver.learning.protocols.sawtooth import Sawtooth
from solver.learning.training_parameters import TrainingParameters

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState

MIN_NETWORK_SIZE = 2000  # nodes
_MIN_SUBDOMAIN_SIZE = 200  # nodes
# A subdomain is kept while the drive stays within this range of the one that it was selected for.
_LOAD_RANGE = 0.6, 1.25
_MAX_LOAD_DEVIATION = 0.2  # the part that is no multiple of that drive, over the norm


class SubdomainSawtooth(Sawtooth):
    """Falls back to `Sawtooth` for small networks, and for cycles in which most edges may learn."""

    max_active_nodes: int = declare_result(
        "", "1", "largest number of nodes that CVODE integrated in one cycle, in a large network"
    )

    # Valid for one chunk.
    _subdomain: solvers.Subdomain | None = None
    _selected_load: Floats | None = None
    _selected_accuracy_factor = 1.0
    _min_size = 0

    @staticmethod
    def is_applicable(parameters: TrainingParameters) -> bool:
        """Return whether only the edges that the drive takes over a threshold can change."""
        integrator, model = parameters.integrator, parameters.model
        is_gated = model.rule in ("rest_length", "stiffness") and model.threshold > 0
        is_requested = integrator.active_subdomain and integrator.method == "cvode"
        return is_requested and is_gated and parameters.has_smooth_cycles

    def rebuild_stepper(self, state: NetworkState, first: int, accuracy_factor: float = 1.0) -> None:
        """Select a subdomain if the current one does not fit the drive, and create the stepper for it."""
        if len(state.system.is_pinned) >= MIN_NETWORK_SIZE:
            if accuracy_factor != self._selected_accuracy_factor or self._is_selection_stale(state, first):
                self._select_subdomain(state, first, accuracy_factor)
            if self._subdomain:
                self._subdomain.load_state()
                state = self._subdomain.state
        super().rebuild_stepper(state, first, accuracy_factor)

    def run_cycle(self, state: NetworkState, cycle: int) -> None:
        """Simulate `cycle` on the subdomain, and repeat it on a larger one if the boundary mattered."""
        node_count, trace = len(state.system.is_pinned), self._settings.trace
        if node_count < MIN_NETWORK_SIZE:
            super().run_cycle(state, cycle)
            return
        if trace and trace.cycle == cycle:  # the traced edges can be anywhere
            self._replace_subdomain(state, cycle, node_count)
        elif self._min_size == node_count:  # such a fallback lasts for one cycle
            self._replace_subdomain(state, cycle, 0)
        elif self._subdomain and self._is_selection_stale(state, cycle):
            self._replace_subdomain(state, cycle, self._min_size)

        while self._subdomain and (min_size := self._try_cycle(state, self._subdomain, cycle)):
            self._replace_subdomain(state, cycle, min_size)
        if not self._subdomain:
            super().run_cycle(state, cycle)
        active_count = self._subdomain.size if self._subdomain else node_count
        self.max_active_nodes = max(getattr(self, "max_active_nodes", 0), active_count)

    def _try_cycle(self, state: NetworkState, region: solvers.Subdomain, cycle: int) -> int:
        """Return 0 on success. Otherwise leave `state` unchanged, and return the node count to try next."""
        node_count = len(state.system.is_pinned)
        region.load_state()
        try:
            super().run_cycle(region.state, cycle)
        except RunError:  # the full network may not fail, and its message has the user's node numbers
            return node_count
        if region.compute_boundary_learning() > self._settings.integrator.accuracy:
            return 2 * region.size

        initial_state, initial_lengths = state.pack_state(), state.system.length.copy()
        is_stable = region.store_state(self._settings.drive.period)
        if not is_stable or self._has_exterior_signal(state, region, initial_lengths, cycle):
            state.unpack_state(initial_state)
            return node_count
        touched_bounds = state.get_bounded_mask()
        touched_bounds[region.edges] = self._touched_bounds
        self._touched_bounds = touched_bounds
        return 0

    def _has_exterior_signal(
        self, state: NetworkState, region: solvers.Subdomain, initial_lengths: Floats, cycle: int
    ) -> bool:
        """Return whether an edge outside `region` has deformed fast enough to learn, as in a snap-through."""
        strain_rates = np.abs(state.system.length - initial_lengths) / self._settings.drive.period
        signals = state.model.motor_response * strain_rates * state.system.plastic
        if state.model.learns_stiffness:
            signals *= np.abs(state.get_strains())
        signals[region.edges] = 0
        return bool(signals.max() > self._settings.compute_threshold(cycle))

    def _replace_subdomain(self, state: NetworkState, cycle: int, min_size: int) -> None:
        self._min_size, self._selected_load = min_size, None
        self.rebuild_stepper(state, cycle, self._selected_accuracy_factor)

    def _select_subdomain(self, state: NetworkState, cycle: int, accuracy_factor: float) -> None:
        parameters = self._settings
        self._selected_load = self._compute_load(state, cycle)
        self._selected_accuracy_factor = accuracy_factor
        accuracy = accuracy_factor * self._task.effective_accuracy
        min_size = max(self._min_size, _MIN_SUBDOMAIN_SIZE)
        self._subdomain = solvers.select_subdomain(
            state, parameters.drive, parameters.compute_threshold(cycle), accuracy, min_size
        )

    def _is_selection_stale(self, state: NetworkState, cycle: int) -> bool:
        if self._selected_load is None:
            return True
        load, selected = self._compute_load(state, cycle), self._selected_load
        if not selected.any():
            return bool(load.any())
        ratio = load @ selected / (selected @ selected)
        is_parallel = np.linalg.norm(load - ratio * selected) <= _MAX_LOAD_DEVIATION * np.linalg.norm(load)
        return not (is_parallel and _LOAD_RANGE[0] <= abs(ratio) <= _LOAD_RANGE[1])

    def _compute_load(self, state: NetworkState, cycle: int) -> Floats:
        """Return the drive force on each output over the threshold, to which the signals are proportional."""
        return state.outputs.compute_drive_forces(state.system) / self._settings.compute_threshold(cycle)
