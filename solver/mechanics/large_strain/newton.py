"""Newton's method for a minimum of the energy under dead loads and linear constraints."""

from contextlib import ExitStack
from functools import cached_property
from typing import NamedTuple

import numpy as np

from solver.core.arrays import Floats, Integers
from solver.core.heartbeat import send_heartbeat
from solver.mechanics.large_strain.beam_element import compute_strains
from solver.mechanics.large_strain.energy import Energy, LocalModel, State
from solver.mechanics.large_strain.mesh import Configuration
from solver.mechanics.large_strain.preconditioner import Preconditioner, compute_dof_order
from solver.mechanics.large_strain.step import (
    compute_model_change,
    find_negative_curvature,
    minimise_model,
)

MAX_ITERATIONS = 100
MAX_SUBDIVISIONS = 4  # halvings of an increment that does not converge
# The decrease that a step may still predict at a minimum, relative to the energy
SMOOTH_TOLERANCE = 1e-9
CONTACT_TOLERANCE = 1e-3
# The weight of the penalty on rotations, relative to the median bending stiffness EI/L of the elements
INITIAL_PENALTY = 0.1
_MIN_PENALTY = 1e-4
_MAX_STEP_ROTATION = 1.0  # rad
_MAX_BACKTRACKS = 12
_MAX_CORRECTIONS = 4
_MAX_REUSE_ITERATIONS = 4  # a factor is kept while a step needs no more iterations than this


class Minimum(NamedTuple):
    """A stable equilibrium."""

    state: State
    reactions: Floats  # the force that each constraint applies along its row
    penalty: float  # the weight to start the next minimisation with


class _Trial(NamedTuple):
    state: State
    fraction: float  # of the step that was taken
    strains: Floats  # that the model predicts
    agreement: float  # the actual change of energy over the predicted one


class Minimiser:
    """Finds minima of `energy` - load' u, where `constraints` fix sums of the flat translations u."""

    def __init__(self, energy: Energy, constraints: Floats | None = None) -> None:
        self.energy, self._mesh = energy, energy.mesh
        mesh = self._mesh
        self._constraints = np.empty((0, mesh.position.size)) if constraints is None else constraints
        self._dof_constraints = self._constraints @ mesh.build_selection(mesh.dofs[:, :3].ravel())
        rotation_dofs = mesh.dofs[:, 3:][(mesh.dofs[:, 3:] >= 0).any(axis=1)]
        self._rotations = mesh.build_selection(rotation_dofs.ravel())
        self._stiffness, self._force_map = mesh.elements.stiffness, mesh.coordinate_map.T
        # A rotation by this angle turns as much axial stiffness sideways as the elements have in bending.
        self._max_reuse_rotation = 3 * np.sqrt(self._mesh.bending_stiffness / self._stiffness[:, 0].max())
        self._tolerance = CONTACT_TOLERANCE if energy.contacts else SMOOTH_TOLERANCE
        self._order: Integers | None = None

    def find_minimum(
        self,
        start: Configuration,
        targets: Floats,
        load: Floats | float = 0,
        penalty: float = INITIAL_PENALTY,
    ) -> Minimum | None:
        """Return the minimum that descent reaches from `start`, or None after `MAX_ITERATIONS`.

        `targets` are the values of the constraints, and `load` the force on each dof.
        """
        state = self.energy.evaluate_state(start)
        assert isinstance(state, State)
        strains, is_feasible, needs_factor = state.strains, not len(targets), True
        min_energy = self._tolerance * state.energy  # the scale of an unloading to zero energy
        with ExitStack() as cleanup:
            for _ in range(MAX_ITERATIONS):
                send_heartbeat()
                model = self.energy.build_local_model(state, self._stiffness * strains)
                model = model._replace(gradient=model.gradient - load)
                if needs_factor:
                    cleanup.close()
                    preconditioner, factored = self._factorise_model(model, cleanup), state.configuration
                violation = targets - self._constraints @ state.configuration.translation.ravel()
                imposed = preconditioner.compute_imposed_motion(violation)
                problem = (
                    model,
                    preconditioner,
                    self._rotations,
                    penalty * self._mesh.bending_stiffness,
                    imposed,
                )
                step = minimise_model(*problem)
                tolerance = self._tolerance * max(state.energy, min_energy)
                predicted = compute_model_change(model, step.motion)
                if is_feasible and -predicted <= tolerance:
                    direction = find_negative_curvature(model, preconditioner, self._probe_force)
                    escape = step if direction is None else minimise_model(*problem, direction)
                    if -compute_model_change(model, escape.motion) <= tolerance:
                        return Minimum(state, -step.multipliers, penalty)
                    step = escape

                trial = self._take_step(state, model, preconditioner, step.motion, load, is_feasible)
                if trial is None:
                    return None
                state, strains = trial.state, trial.strains
                rotation = 2 * np.abs(state.configuration.rotation - factored.rotation).max()
                needs_factor = (
                    rotation > self._max_reuse_rotation or step.iteration_count > _MAX_REUSE_ITERATIONS
                )
                penalty = _adapt_penalty(penalty, trial, is_feasible)
                is_feasible |= trial.fraction == 1
        return None

    @cached_property
    def _probe_force(self) -> Floats:
        """Moments that excite every mode. They need not be random, and results must not depend on a seed."""
        return self._rotations.T @ np.sin(np.arange(self._rotations.shape[0]) ** 2.0)

    def _factorise_model(self, model: LocalModel, cleanup: ExitStack) -> Preconditioner:
        if self._order is None or self.energy.contacts:
            self._order = compute_dof_order(
                self._mesh, model.convex_hessian if self.energy.contacts else model.hessian
            )
        return Preconditioner(
            model.convex_hessian, self._dof_constraints, self._order, self._mesh.dimension == 3, cleanup
        )

    def _take_step(
        self,
        state: State,
        model: LocalModel,
        preconditioner: Preconditioner,
        motion: Floats,
        load: Floats | float,
        must_descend: bool,
    ) -> _Trial | None:
        """Return the longest fraction of `motion` that crosses no filaments and, if required, descends."""
        coordinate_change = (self._mesh.coordinate_map @ motion).reshape(len(state.strains), 1, -1)
        strain_change = (coordinate_change @ model.strain_jacobian)[:, 0]
        fraction = _MAX_STEP_ROTATION / np.abs(self._rotations @ motion).max(initial=_MAX_STEP_ROTATION)
        for _ in range(_MAX_BACKTRACKS):
            predicted = compute_model_change(model, fraction * motion)
            strains = state.strains + fraction * strain_change
            corrected = self._correct_step(
                state, model, preconditioner, fraction * motion, strains, abs(predicted)
            )
            outcome = self.energy.evaluate_state(self._mesh.apply_step(state.configuration, corrected), state)
            if not isinstance(outcome, State):
                fraction *= max(0.7 * outcome, 0.1)
                continue
            change = outcome.energy - state.energy - float(np.sum(load * corrected))
            if change < 0 or (not must_descend and np.isfinite(change)):
                return _Trial(outcome, fraction, strains, change / predicted if predicted else 1.0)
            fraction /= 2
        return None

    def _correct_step(
        self,
        state: State,
        model: LocalModel,
        preconditioner: Preconditioner,
        motion: Floats,
        strains: Floats,
        energy_scale: float,
    ) -> Floats:
        """Return `motion`, corrected so that the elements take the predicted `strains`.

        A straight step stretches a rotating element to second order, which can cost more than its bending.
        """
        best_motion, best_energy = motion, np.inf
        for correction in range(_MAX_CORRECTIONS + 1):
            configuration = self._mesh.apply_step(state.configuration, motion)
            error = compute_strains(self._mesh.elements, *configuration) - strains
            error_energy = float(np.vdot(self._stiffness * error, error)) / 2
            if not error_energy < best_energy:
                break
            best_motion, best_energy = motion, error_energy
            if error_energy < 0.02 * energy_scale or correction == _MAX_CORRECTIONS:
                break
            force = self._force_map @ (model.strain_jacobian @ (self._stiffness * error)[..., None]).ravel()
            motion = motion - preconditioner.solve_constrained(force)[0]
        return best_motion


def _adapt_penalty(penalty: float, trial: _Trial, is_descent: bool) -> float:
    """Return a larger penalty after a poorly predicted step, and a smaller one after a good step."""
    if trial.fraction < 1:
        return penalty * min(10, 1 / trial.fraction**2)
    if is_descent and trial.agreement > 0.6:
        return max(penalty / 3, _MIN_PENALTY)
    return 2 * penalty if is_descent and trial.agreement < 0.3 else penalty
