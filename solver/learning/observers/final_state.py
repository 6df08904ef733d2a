"""Measurements of the trained network in equilibrium, and its diagnostic counts."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from solver.core.arrays import Floats, Integers
from solver.core.state import Stateful, declare_result
from solver.learning import solvers
from solver.learning.state.springs import Springs

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState

# A simplex under this fraction of the mean volume is a sliver of the hull, which any small motion inverts.
_MAX_SLIVER_VOLUME = 0.1


class FinalState(Stateful):
    """The equilibria of the trained network, under the last input and with the sources released."""

    position: Floats = declare_result(
        "node component", "length", "position after training, with the sources released"
    )
    loaded_position: Floats = declare_result(
        "node component", "length", "position after training, under the last input"
    )
    prestrain: Floats = declare_result("edge", "length", "strain with the sources released")
    tension: Floats = declare_result(
        "edge", "force", "tension with the sources released, for a user-defined tension law"
    )
    rms_prestrain: float = declare_result("", "length", "root mean square pre-strain")
    offset: Floats = declare_result("target", "length", "target strain with the sources released")
    inverted_triangles: int = declare_result(
        "", "1", "triangles or tetrahedra that stay inverted with the sources released"
    )
    input_inverted_triangles: int = declare_result(
        "", "1", "triangles or tetrahedra that the first input alone inverted permanently"
    )
    bounded_edges: int = declare_result("", "1", "edges whose stiffness ends at a bound")

    _simplices: Integers | None = None

    def measure_equilibrium(self, equilibrium: NetworkState) -> None:
        """Set all results from the trained equilibrium under the last input, without modifying it."""
        springs, released = equilibrium.springs, _release_sources(equilibrium.copy())
        self.loaded_position = springs.origin + springs.position
        self.position = springs.origin + released.springs.position
        self.offset = released.get_output_values()
        self.prestrain = released.get_strains() * springs.intact
        if not isinstance(released.model.tension, str):  # a reader of the result cannot evaluate the law
            self.tension = released.system.tension.copy()
        self.rms_prestrain = np.sqrt(np.mean(self.prestrain**2))

        initial = springs.initial_position
        self.inverted_triangles = self.count_inverted_simplices(springs, initial, self.position)
        self.input_inverted_triangles = 0
        if self.count_inverted_simplices(springs, initial, springs.untrained_position):
            untrained = equilibrium.copy()
            untrained.springs.reset_training()
            unloaded_position = _release_sources(untrained).springs.position
            self.input_inverted_triangles = self.count_inverted_simplices(springs, initial, unloaded_position)
        if equilibrium.model.learns_stiffness:
            self.bounded_edges = int(equilibrium.get_bounded_mask().sum())

    def count_inverted_simplices(self, springs: Springs, old_position: Floats, new_position: Floats) -> int:
        """Count the initial triangles or tetrahedra whose orientation differs between two configurations."""
        if self._simplices is None:
            self._simplices = springs.build_initial_network().find_simplices()
        corners = self._simplices
        old_volume, new_volume = (
            np.linalg.det(x[corners[:, 1:]] - x[corners[:, :1]]) for x in (old_position, new_position)
        )
        sliver_volume = _MAX_SLIVER_VOLUME * np.abs(old_volume).sum() / max(len(old_volume), 1)
        return int(np.count_nonzero((old_volume * new_volume < 0) & (np.abs(old_volume) >= sliver_volume)))

    def collect_run_warnings(self) -> list[str]:
        """Return a warning if the input inverted any simplex before training."""
        if not self.input_inverted_triangles:
            return []
        return ["The input alone buckled the network permanently, before any training. Use a smaller input."]


def _release_sources(state: NetworkState) -> NetworkState:
    """Ramp the inputs to zero, unpin the sources, and return the equilibrium. Fixed nodes stay pinned."""
    unloaded = solvers.relax_network(state, np.zeros(state.inputs.count))
    return solvers.relax_network(unloaded.copy(state.inputs.release_sources()))
