"""The elastic energy of the springs."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from solver.core.arrays import Floats
from solver.core.state import declare_result
from solver.learning.observers.base import Observer
from solver.learning.training_parameters import TrainingParameters

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState


class Energy(Observer):
    """Records the elastic energy at the end of each cycle."""

    spring_energy: Floats = declare_result(
        "cycle", "force length", "elastic energy of the springs at the end of the cycle"
    )

    @classmethod
    def is_enabled(cls, parameters: TrainingParameters) -> bool:
        """Return True for a built-in tension law, whose energy has a closed form."""
        return isinstance(parameters.model.tension, str)

    def start_training(self, state: NetworkState) -> None:
        """Allocate one entry for each cycle."""
        self.spring_energy = np.zeros(self._parameters.cycles + 1)

    def record_cycle(self, state: NetworkState, cycle: int) -> None:
        """Record the sum of k e^2 / 2 + k2 e^3 / 3 + k3 e^4 / 4 over the intact edges."""
        e, k2, k3 = state.get_strains(), state.law["quadratic_stiffness"], state.law["cubic_stiffness"]
        energies = e**2 * (state.system.stiffness / 2 + e * (k2 / 3 + e * k3 / 4))
        self.spring_energy[cycle] = energies @ state.system.intact

    def interpolate_skipped_cycles(self, interpolate: Callable[[Floats], None]) -> None:
        """Fill in the energy of the skipped cycles."""
        interpolate(self.spring_energy)
