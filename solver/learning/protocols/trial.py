"""The interface through which a quasistatic protocol queries the network, and the built-in updates."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from solver.core.arrays import Floats

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState
    from solver.learning.tasks.base import TaskResponse

# The limits of `step_along` on the change of one edge
_MAX_STIFFNESS_STEP = 0.2  # relative to the mean stiffness
_MAX_REST_LENGTH_STEP = 0.05  # relative to the edge's rest length


class Trial:
    """The network at equilibrium under one cycle's input. A protocol returns the change of each edge.

    Attributes:
        learns_stiffness: Whether the learned quantity is the stiffness, and not the rest length.
        learned: The learned quantity of each edge.
        strains: The strain L - L0 of each edge, in the free state.
        trainable: For each edge, whether a change is applied to it.
        misses: The residual of each output: its value minus its goal, or 0 if it has no goal in this cycle.
        last_change: The change of each edge in the previous cycle, for methods with momentum.
        nudge: The parameter `nudge`.
        step_size: The parameter `step_size`, adapted as docs/protocols.md describes.
    """

    def __init__(
        self,
        state: NetworkState,
        response: TaskResponse,
        nudge: float,
        step_size: float,
        last_change: Floats,
        create_rng: Callable[[], np.random.Generator],
    ) -> None:
        self._state, self._create_rng, self.response = state, create_rng, response
        self.learns_stiffness, self.learned = state.model.learns_stiffness, state.learned.copy()
        self.strains, self.trainable = response.strains, state.system.plastic > 0
        self.misses, self.last_change = response.residuals, last_change
        self.nudge, self.step_size = nudge, step_size

    @cached_property
    def rng(self) -> np.random.Generator:
        """A random generator that depends only on the seed, the replica and the cycle."""
        return self._create_rng()

    def clamped_strains(self, nudge: float) -> Floats:
        """Return each edge's strain with the outputs clamped a fraction `nudge` towards their goals."""
        return self.response.solve_clamped_strains(nudge)

    def contrast(self, nudge: float) -> Floats:
        """Return d(E_clamped - E_free)/dw for each edge, where w is its learned quantity.

        It is the integral of dT/dw over the edge's length, by the trapezoid rule: exact for linear springs.
        """
        return self.response.compute_contrast(nudge)

    def gradient(self) -> Floats:
        """Return the gradient of half the sum of squared residuals, by each edge's learned quantity."""
        return self.response.compute_gradient()

    def step_along(self, direction: Floats) -> Floats:
        """Return the multiple of `direction` that moves the outputs by `step_size` times the residual norm.

        Components that would leave the bounds are dropped, and the change of any one edge is limited.
        """
        state = self._state
        direction = state.project_change(direction)
        if not direction.any():
            return direction
        if self.learns_stiffness:
            max_multiple = _MAX_STIFFNESS_STEP * state.typical_stiffness / np.abs(direction).max()
        else:
            max_multiple = _MAX_REST_LENGTH_STEP / np.abs(direction / self.learned).max()
        max_change = max_multiple * direction
        requested_shift = self.step_size * np.linalg.norm(self.misses)
        max_shift = np.linalg.norm(self.response.compute_output_change(max_change))
        return max_change * (requested_shift / max_shift) if max_shift > requested_shift else max_change


def compute_coupled_update(trial: Trial) -> Floats:
    """Return a step of coupled learning, along -d(E_clamped - E_free)/dw."""
    return trial.step_along(-trial.contrast(trial.nudge))


def compute_gradient_update(trial: Trial) -> Floats:
    """Return a step of steepest descent on the sum of squared residuals."""
    return trial.step_along(-trial.gradient())


def compute_aging_update(trial: Trial) -> Floats:
    """Return a step of directed aging: dL0 = s e, or dk = -s k (e / e_max)^2.

    Here s is the step size, and e is the edge's strain with the outputs clamped at their goals.
    """
    strains = trial.clamped_strains(1.0) * trial.trainable
    if not trial.learns_stiffness:
        return trial.step_size * strains
    return -trial.step_size * trial.learned * (strains / (np.abs(strains).max() or 1.0)) ** 2
