"""`kind = "fit"`: the growth model, fitted to measured steady states."""

from collections.abc import Mapping, Sequence
from typing import Any

from solver.core.simulation import Simulation, Variable
from solver.inverse.fit.conditions import validate_conditions
from solver.inverse.fit.data import read_measurements
from solver.inverse.fit.parameters import VARIABLES, FitParameters, get_variables
from solver.studies.kinds.base import RunInputs, SingleChunkSimulation
from solver.studies.kinds.growth_model import GrowthModelKind
from solver.studies.kinds.mechanics import require_petsc


class FitKind(GrowthModelKind[FitParameters]):
    """The adapter for `fit` stages."""

    parameters = FitParameters
    summary_variables = ("misfit", "reduced_chi_square")
    unsweepable = ("dimension", "free", "relative")
    variables = VARIABLES

    def get_stage_variables(
        self, parameters: FitParameters, upstream_parameters: Any
    ) -> Mapping[str, Variable]:
        """Return the variables in the units of the stage's dimension."""
        return get_variables(parameters.dimension)

    def validate_inputs(self, parameters: FitParameters, upstream_parameters: Any) -> list[str]:
        """Read the measurements, and return the model's warnings under their conditions."""
        data = read_measurements(parameters)
        if data.has_modulus.any():
            require_petsc()
        return validate_conditions(parameters, data)

    def get_round_sizes(self, parameters: FitParameters) -> Sequence[int]:
        """Return the sizes of the search rounds, the final round and the round of curves."""
        return parameters.round_sizes

    def create_simulation(self, parameters: FitParameters, inputs: RunInputs) -> Simulation:
        """Return the simulation of one point, or the aggregation of all rounds."""
        from solver.inverse.fit.rounds import aggregate_results, simulate_subrun

        if (subrun := inputs.subrun) is None:
            return SingleChunkSimulation(lambda: aggregate_results(parameters, inputs.rounds))
        return SingleChunkSimulation(
            lambda: simulate_subrun(parameters, inputs.streams, inputs.rounds, subrun)
        )


KIND = FitKind()
