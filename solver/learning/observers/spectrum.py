"""The lowest eigenvalues of the Hessian, before and after training."""

from __future__ import annotations

from typing import TYPE_CHECKING

from solver.core.arrays import Floats
from solver.core.state import declare_result
from solver.learning import solvers
from solver.learning.observers.base import Observer
from solver.learning.observers.final_state import FinalState
from solver.learning.training_parameters import TrainingParameters

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState


class Spectrum(Observer):
    """Records the `modes` lowest eigenvalues with the sources released."""

    eigenvalue: Floats = declare_result(
        "mode", "1/time", "eigenvalue of the Hessian, with the sources released"
    )
    untrained_eigenvalue: Floats = declare_result(
        "mode", "1/time", "eigenvalue of the Hessian before training"
    )

    @classmethod
    def is_enabled(cls, parameters: TrainingParameters) -> bool:
        """Return whether any mode is requested."""
        return parameters.modes > 0

    def measure_equilibrium(self, equilibrium: NetworkState, final_state: FinalState) -> None:
        """Compute the eigenvalues of the trained and the untrained network."""
        released = equilibrium.copy(equilibrium.inputs.release_sources())
        self.eigenvalue = self._compute_eigenvalues(released, final_state.position)
        released.springs.reset_training()
        self.untrained_eigenvalue = self._compute_eigenvalues(released, released.springs.initial_position)

    def _compute_eigenvalues(self, state: NetworkState, position: Floats) -> Floats:
        state.springs.position[:] = position - state.springs.origin
        return solvers.compute_lowest_modes(solvers.relax_network(state), self._parameters.modes).eigenvalues
