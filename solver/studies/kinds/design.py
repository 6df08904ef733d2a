"""`kind = "design"`: the loads that grow layers with a target modulus or density."""

from collections.abc import Mapping, Sequence
from typing import Any

from solver.core.arrays import Arrays
from solver.core.simulation import Simulation, Variable
from solver.errors import StudyError
from solver.growth.model import MONOMER_LENGTH
from solver.inverse.design.parameters import TARGET_UNITS, VARIABLES, DesignParameters
from solver.network.filaments import Filaments
from solver.studies.kinds.base import RunInputs, SingleChunkSimulation
from solver.studies.kinds.growth_model import CalibratedKind
from solver.studies.kinds.mechanics import require_petsc

_MIN_THICKNESS_IN_FILAMENTS, _SAFE_THICKNESS_IN_FILAMENTS = 7, 11.5  # in mean filament lengths


class DesignKind(CalibratedKind[DesignParameters]):
    """The adapter for `design` stages."""

    parameters = DesignParameters
    summary_variables = ("largest_miss", "yield")
    unsweepable = ("dimension", "layers", "calibration", "calibrated")
    variables = VARIABLES

    def get_stage_variables(
        self, parameters: DesignParameters, upstream_parameters: Any
    ) -> Mapping[str, Variable]:
        """Replace the placeholder `TARGET_UNITS` by the units of this stage's targets."""
        units = " or ".join(
            dict.fromkeys(parameters.get_units(layer.quantity) for layer in parameters.layers)
        )
        return {
            name: variable._replace(units=units) if variable.units == TARGET_UNITS else variable
            for name, variable in super().get_stage_variables(parameters, upstream_parameters).items()
        }

    def validate_inputs(self, parameters: DesignParameters, upstream_parameters: Any) -> list[str]:
        """Check that the mechanics can run, and return the model's warnings."""
        if parameters.needs_mechanics:
            require_petsc()
        if parameters.dimension == 2 and (parameters.joints or parameters.beam.torsional_stiffness):
            raise StudyError("`joints` and `beam.torsional_stiffness` apply only with `dimension = 3`.")
        if parameters.dimension == 2 and parameters.max_layer_strain is not None:
            raise StudyError(
                "`max_layer_strain` applies only with `dimension = 3`, where loads and moduli have one unit."
            )
        if parameters.dimension == 3 and not parameters.calibrated:  # fitted rates are not yet known
            _validate_thicknesses(parameters)
        return parameters.list_model_warnings(min(parameters.list_phase_loads(parameters.loads)))

    def get_round_sizes(self, parameters: DesignParameters) -> Sequence[int]:
        """Return the sizes of the load scan, the corrections and the test."""
        return parameters.round_sizes

    def create_calibrated_simulation(self, parameters: DesignParameters, inputs: RunInputs) -> Simulation:
        """Return the growth of one network, or the aggregation of all rounds."""
        from solver.inverse.design.rounds import aggregate_results, grow_subrun

        if (subrun := inputs.subrun) is None:
            return SingleChunkSimulation(lambda: aggregate_results(parameters, inputs.streams, inputs.rounds))
        return SingleChunkSimulation(lambda: grow_subrun(parameters, inputs.streams, inputs.rounds, subrun))

    def build_network(self, parameters: DesignParameters, results: Arrays) -> Filaments:
        """Return the filaments of the median test network."""
        return Filaments.from_columns(results, parameters.box_width)


def _validate_thicknesses(design: DesignParameters) -> None:
    """Reject a layer that is certainly too thin for a bulk modulus. A run finds the marginal cases."""
    rates = design.compute_rates()
    if not rates.cap:
        return
    filament_length = MONOMER_LENGTH * rates.on / rates.cap
    min_thickness = _MIN_THICKNESS_IN_FILAMENTS * filament_length
    too_thin = [i for i in design.list_required_moduli() if design.layers[i].thickness < min_thickness]
    if too_thin:
        raise StudyError(
            f"layers[{too_thin[0]}] is too thin to have a bulk modulus: it is "
            f"{design.layers[too_thin[0]].thickness:g} um thick, and filaments are {filament_length:.2g} um "
            f"long on average. Make it about {_SAFE_THICKNESS_IN_FILAMENTS * filament_length:.2g} um thick, "
            "or design only its `density`."
        )


KIND = DesignKind()
