"""Base classes of the kinds that have a growth model: its units, and its calibration by a fit."""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from solver.config.dotted_names import flatten_sections
from solver.core.arrays import Arrays
from solver.core.simulation import Simulation, Variable
from solver.errors import StudyError
from solver.growth.calibration import CalibratedModel, Model, dump_model_parameters, replace_parameter_values
from solver.growth.variables import UNITS_3D, convert_variable_units
from solver.inverse.fit.parameters import FitParameters
from solver.studies.kinds.base import Dependency, Kind, RunInputs

Calibrated = TypeVar("Calibrated", bound=CalibratedModel)

_FIXED_NAMES = {"dimension", "growth_model"}  # a stage that inherits its model cannot override these


class GrowthModelKind(Kind[Model]):
    """A kind whose units follow the `dimension` of its growth model."""

    def get_stage_variables(self, parameters: Model, upstream_parameters: Any) -> Mapping[str, Variable]:
        """Return the variables in the units of the stage's dimension."""
        return convert_variable_units(parameters.dimension, self.variables)

    def get_parameter_units(self, parameters: Model, name: str, declared: str) -> str:
        """Convert the `declared` 2D units of the parameter `name` to those of the stage's dimension."""
        if parameters.dimension == 2 or name == "kinetics.off_rate":
            return declared
        return "1/um^2" if name == "kinetics.npf" else UNITS_3D.get(declared, declared)


class CalibratedKind(GrowthModelKind[Calibrated]):
    """A kind that can use a fit. Fitted values exist only after the fit, so stages pass them as results."""

    def get_dependency(self, parameters: Calibrated) -> Dependency | None:
        """Return the `fit` stage that `calibration` names."""
        if parameters.calibration is None:
            return None
        return Dependency("calibration", parameters.calibration, "fit", "one", ("fitted_value",))

    def get_inherited_parameters(
        self, parameters: Calibrated, upstream_parameters: Any, explicit_names: Collection[str]
    ) -> dict[str, Any]:
        """Return the model of a calibrated or designed upstream stage, except for `explicit_names`."""
        fitted_names = _get_fitted_names(upstream_parameters)
        if unfitted := [name for name in parameters.calibrated or () if name not in fitted_names]:
            raise StudyError(
                f"calibrated: {unfitted[0]} was not fitted in the upstream stage. Remove `calibrated`."
            )
        if not fitted_names and getattr(parameters, "design", None) is None:
            return {}
        differences = parameters.find_differences(upstream_parameters)
        if conflicts := [entry for entry in differences if entry[0] in _FIXED_NAMES & set(explicit_names)]:
            name, value, upstream_value = conflicts[0]
            raise StudyError(
                f"`{name}` is {value} here, but {upstream_value} in the stage that supplies the model. "
                "Remove it."
            )
        inherited = flatten_sections(dump_model_parameters(upstream_parameters))
        if "box_width" in explicit_names and upstream_parameters.dimension == 3:
            del inherited["initial_filaments"]  # its default is proportional to the area
        if hasattr(parameters, "joints"):
            mechanics = upstream_parameters.model_dump(include={"beam", "joints"}, exclude_none=True)
            inherited |= flatten_sections(mechanics)
        if fitted_names:
            names = [name for name in fitted_names if name in inherited]
            inherited["calibrated"] = [name for name in names if name not in explicit_names]
        return {name: value for name, value in inherited.items() if name not in explicit_names}

    def create_simulation(self, parameters: Calibrated, inputs: RunInputs) -> Simulation:
        """Substitute the fitted values into `parameters`, and record them in the run's results."""
        if not parameters.calibrated:
            return self.create_calibrated_simulation(parameters, inputs)
        variable = "fitted_value" if parameters.calibration else "calibrated_value"
        names = _get_fitted_names(inputs.upstream_parameters)
        fitted = dict(zip(names, inputs.upstream_results[0][variable], strict=True))
        if not parameters.calibration:
            upstream_parameters = replace_parameter_values(inputs.upstream_parameters, fitted)
            inputs = replace(inputs, upstream_parameters=upstream_parameters)
        values = {name: fitted[name] for name in parameters.calibrated}
        simulation = self.create_calibrated_simulation(replace_parameter_values(parameters, values), inputs)
        return _CalibratedSimulation(simulation, values) if inputs.subrun is None else simulation

    @abstractmethod
    def create_calibrated_simulation(self, parameters: Calibrated, inputs: RunInputs) -> Simulation:
        """Like `create_simulation`, for `parameters` that already contain the fitted values."""

    def get_effective_parameters(self, parameters: Calibrated, results: Mapping[str, Any]) -> Calibrated:
        """Return `parameters` with the fitted values that the run used."""
        if not parameters.calibrated:
            return parameters
        values = np.asarray(results["calibrated_value"])
        return replace_parameter_values(parameters, dict(zip(parameters.calibrated, values, strict=True)))


def _get_fitted_names(parameters: Any) -> tuple[str, ...]:
    if isinstance(parameters, FitParameters):
        return parameters.free
    return (parameters and parameters.calibrated) or ()


class _CalibratedSimulation:
    """A wrapper that adds the fitted values to the results of a simulation."""

    def __init__(self, simulation: Simulation, values: Mapping[Any, float]) -> None:
        self._simulation, self._values = simulation, values

    def create_state(self) -> Arrays:
        return self._simulation.create_state()

    def advance_chunk(self, state: Arrays) -> None:
        self._simulation.advance_chunk(state)

    def get_progress(self, state: Arrays) -> float:
        return self._simulation.get_progress(state)

    def collect_results(self, state: Arrays) -> Arrays:
        return self._simulation.collect_results(state) | {
            "parameter": np.array(list(self._values)),
            "calibrated_value": np.array(list(self._values.values())),
        }
