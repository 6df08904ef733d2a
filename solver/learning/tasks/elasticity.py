"""The elasticity task: a periodic network should have the goal moduli, or the goal Poisson's ratio."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import model_validator

from solver.config.parameters import declare_parameter
from solver.core.arrays import Arrays, Floats
from solver.core.state import declare_result
from solver.errors import StudyError
from solver.learning.observers.final_state import FinalState
from solver.learning.state.moduli import convert_to_strain_matrix
from solver.learning.tasks.elastic_goals import ElasticGoalResponse, build_goals
from solver.learning.tasks.parameters import TaskParameters
from solver.learning.tasks.supervised import SupervisedTask

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState

MODULUS_NAMES = ("poisson_ratio", "bulk_modulus", "shear_modulus")
_MODULUS_UNITS = "force/length^(d-1)"
_MIN_STRAIN = 1e-5
_REFERENCE_EXTENSION = 0.0025  # task.strain times the mean edge length, at which the nominal rule applies


class ElasticityParameters(TaskParameters):
    """The `task` section of the elasticity task."""

    type: Literal["elasticity"] = "elasticity"
    poisson_ratio: float | None = declare_parameter(
        None, "The goal for -ε_yy / ε_xx under a uniaxial stress along x.", ge=-100, le=100
    )
    isotropic: bool = declare_parameter(False, "Whether `task.poisson_ratio` applies in every direction.")
    bulk_modulus: float | None = declare_parameter(
        None, "The goal for the bulk modulus.", _MODULUS_UNITS, ge=1e-30, le=1e30
    )
    shear_modulus: float | None = declare_parameter(
        None, "The goal for the shear modulus, averaged over directions.", _MODULUS_UNITS, ge=1e-30, le=1e30
    )
    strain: float = declare_parameter(
        0.001, "ε_xx under which the motors train, and of `loaded_position`.", ge=-0.1, le=0.1
    )

    @model_validator(mode="after")
    def _validate_goals(self) -> Self:
        if all(getattr(self, name) is None for name in MODULUS_NAMES):
            raise ValueError("give a goal: task.poisson_ratio, task.bulk_modulus or task.shear_modulus")
        if names := [name for name in TaskParameters.model_fields if name != "type" and getattr(self, name)]:
            raise ValueError(f"task.{names[0]} does not apply: the elasticity task strains the periodic box")
        if self.isotropic and not (self.poisson_ratio is not None and -1 < self.poisson_ratio < 1):
            raise ValueError("task.isotropic needs a task.poisson_ratio between -1 and 1")
        if abs(self.strain) < _MIN_STRAIN:
            raise ValueError(f"task.strain should have a magnitude of at least {_MIN_STRAIN:g}")
        return self


class Elasticity(SupervisedTask[ElasticityParameters]):
    """Trains the stiffnesses of a periodic network. Between cycles, its box is unstrained.

    The error is the largest residual: the deviation of Poisson's ratio, or the relative one of a modulus.
    """

    parameter_class = ElasticityParameters
    strains_box = True

    poisson_ratio: float = declare_result("", "1", "Poisson's ratio")
    bulk_modulus: float = declare_result("", _MODULUS_UNITS, "bulk modulus")
    shear_modulus: float = declare_result("", _MODULUS_UNITS, "shear modulus")
    initial_poisson_ratio: float = declare_result("", "1", "Poisson's ratio before training")
    initial_bulk_modulus: float = declare_result("", _MODULUS_UNITS, "bulk modulus before training")
    initial_shear_modulus: float = declare_result("", _MODULUS_UNITS, "shear modulus before training")
    cycle_poisson_ratio: Floats = declare_result("cycle", "1", "Poisson's ratio")
    cycle_bulk_modulus: Floats = declare_result("cycle", _MODULUS_UNITS, "bulk modulus")
    cycle_shear_modulus: Floats = declare_result("cycle", _MODULUS_UNITS, "shear modulus")
    elastic_tensor: Floats = declare_result(
        "stress_component strain_component", _MODULUS_UNITS, "elastic tensor, in Voigt notation"
    )
    loaded_box: Floats = declare_result(
        "box_vector component", "length", "box vectors after training, under a uniaxial stress along x"
    )

    # The latest response, and the values that determine it
    _response: ElasticGoalResponse | None = None
    _response_key: Floats

    @classmethod
    def get_default_rule(cls, explicit: Mapping[str, Any]) -> str:
        """Return the stiffness rule. To first order, rest lengths do not change the moduli."""
        return "stiffness"

    @classmethod
    def get_defaults(cls, explicit: Mapping[str, Any], learns_stiffness: bool) -> dict[str, Any]:
        """Return a periodic network, wide bounds on the stiffness, and the motors' constants."""
        defaults = {
            "cycles": 200,
            "model.min_stiffness": 0.005,
            "model.max_stiffness": 10.0,
            "model.learning_rate": 1e5,
            "model.threshold": 2.5e-8,
            "model.threshold_decay": 0.1,
            "drive.warmup_cycles": 0,
            "integrator.skip_cycles": False,
        }
        return defaults if "network.nodes" in explicit else defaults | {"network.periodic": True}

    def validate_parameters(self) -> None:
        """Reject the options that the task does not support."""
        training = self._training
        if not training.model.learns_stiffness:
            raise StudyError(
                'model.rule: the elasticity task needs a rule that changes stiffnesses, as "stiffness" does.'
            )
        options = {name: getattr(training, name) for name in ("turnover", "noise", "trace")}
        options["integrator.skip_cycles"] = training.has_motors and training.integrator.skip_cycles
        if names := [name for name, value in options.items() if value]:
            raise StudyError(f"{names[0]}: the elasticity task does not support it.")

    @property
    def source_count(self) -> int:
        """Zero: the input is a strain of the box."""
        return 0

    @property
    def target_count(self) -> int:
        """Zero: the outputs are moduli."""
        return 0

    def create_response(self, state: NetworkState) -> ElasticGoalResponse:
        """Return the response of `state`. It is computed again only if the state has changed."""
        key, task = _get_response_key(state), self._parameters
        if not (self._response and self._response.state is state and np.array_equal(key, self._response_key)):
            goals = build_goals(
                state.dimension, task.poisson_ratio, task.isotropic, task.bulk_modulus, task.shear_modulus
            )
            self._response, self._response_key = ElasticGoalResponse(state, goals, task.strain), key
        return self._response

    def compute_residuals(self, state: NetworkState) -> Floats:
        """Return the residuals of Poisson's ratio, and then those of the moduli."""
        return self.create_response(state).residuals

    def remove_edge(self, state: NetworkState, edge: int) -> None:
        """Remove `edge`. Without a prestress, nothing moves and a rank-one update gives the new response."""
        response = self.create_response(state)
        if response.elasticity.has_prestress:
            super().remove_edge(state, edge)
            return
        response.remove_edge(edge)
        state.remove_edge(edge)
        self._response_key = _get_response_key(state)

    def initialise_drive(self, state: NetworkState) -> None:
        """Allocate the records, and measure the network before training."""
        self.error, self.error_reference = np.zeros(self._training.cycles + 1), 1.0
        self.initial_error = self._compute_state_error(state)
        moduli = self.create_response(state).elasticity.get_moduli()
        for name in MODULUS_NAMES:
            setattr(self, f"initial_{name}", getattr(moduli, name))
            setattr(self, f"cycle_{name}", np.zeros(len(self.error)))

    def _compute_state_error(self, state: NetworkState) -> float:
        return float(np.abs(self.compute_residuals(state)).max())

    def is_within_tolerance(self, state: NetworkState, fraction: float) -> bool:
        """Return whether the error of `state` is at most `fraction` of the tolerance."""
        return self._compute_state_error(state) <= fraction * self.absolute_tolerance

    def compute_rule_factors(self) -> dict[str, float]:
        """Return the factors on the motors' constants. Their signal is the square of an edge's extension."""
        state = self._untrained
        signal = (self._parameters.strain * state.spacing / _REFERENCE_EXTENSION) ** 2
        return {"learning_rate": state.typical_stiffness / signal, "threshold": signal * self.initial_error}

    def compute_output_scale(self, outputs: Floats) -> float:
        """Return the extension of a typical edge under the input, relative to the mean edge length."""
        return abs(self._parameters.strain)

    def record_cycle(self, state: NetworkState, cycle: int) -> None:
        """Record the moduli and their error."""
        self.error[cycle] = self._compute_state_error(state)
        moduli = self.create_response(state).elasticity.get_moduli()
        for name in MODULUS_NAMES:
            getattr(self, f"cycle_{name}")[cycle] = getattr(moduli, name)

    def compute_final_results(self, equilibrium: NetworkState, final_state: FinalState) -> None:
        """Set the moduli, the final error, and the linear response to a uniaxial stress along x."""
        response, springs = self.create_response(equilibrium), equilibrium.springs
        self.final_error = self._compute_state_error(equilibrium)
        self.converged = int(self.final_error <= self.absolute_tolerance)
        moduli = response.elasticity.get_moduli()
        for name in (*MODULUS_NAMES, "elastic_tensor"):
            setattr(self, name, getattr(moduli, name))

        strain = self._parameters.strain * response.compliance[:, 0] / response.compliance[0, 0]
        deformation = np.eye(equilibrium.dimension) + convert_to_strain_matrix(strain, equilibrium.dimension)
        non_affine = (strain @ response.elasticity.displacements).reshape(springs.position.shape)
        self.loaded_box = springs.box @ deformation
        final_state.loaded_position = (
            final_state.position @ deformation + non_affine - non_affine.mean(axis=0)
        )
        del final_state.offset

    def get_results(self) -> Arrays:
        """Return the result variables, without the one for targets."""
        return {name: values for name, values in super().get_results().items() if name != "target_strain"}


def _get_response_key(state: NetworkState) -> Floats:
    return np.concatenate([state.system.start_position, state.learned, state.system.intact])
