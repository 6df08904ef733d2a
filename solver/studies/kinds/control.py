"""`kind = "control"`: a controller that maintains front densities by changing the load."""

from collections.abc import Sequence
from typing import Any, ClassVar

from solver.control.parameters import Q_LEARNERS, ControlParameters
from solver.control.variables import VARIABLES
from solver.core.simulation import Simulation
from solver.growth.variables import CALIBRATION_VARIABLES
from solver.studies.kinds.base import RunInputs, SingleChunkSimulation
from solver.studies.kinds.growth_model import CalibratedKind


class ControlKind(CalibratedKind[ControlParameters]):
    """The adapter for `control` stages."""

    parameters = ControlParameters
    summary_variables = ("mean_tracking_error", "mean_constant_tracking_error")
    unsweepable = ("dimension", "targets", "loads", "calibration", "calibrated")
    variables: ClassVar = {**CALIBRATION_VARIABLES, **VARIABLES}

    def validate_inputs(self, parameters: ControlParameters, upstream_parameters: Any) -> list[str]:
        """Return the model's warnings, and warn of a Q-learner in 3D."""
        parameters.validate_load(parameters.loads[0])
        warnings = parameters.list_model_warnings(parameters.loads[-1])
        if parameters.dimension == 3 and parameters.method in Q_LEARNERS:
            warnings.append(
                f"in 3D `{parameters.method}` does about as well as a constant load. "
                '`method = "pi"` does better.'
            )
        return warnings

    def get_round_sizes(self, parameters: ControlParameters) -> Sequence[int]:
        """Return one round with a subrun for each target, if the targets are trained separately."""
        return [parameters.subrun_count] if parameters.subrun_count else []

    def create_calibrated_simulation(self, parameters: ControlParameters, inputs: RunInputs) -> Simulation:
        """Return a training, or the merging of finished subruns."""
        from solver.control.training import ControllerTraining, merge_subruns

        if inputs.rounds:
            return SingleChunkSimulation(lambda: merge_subruns(inputs.rounds[0]))
        return ControllerTraining(parameters, inputs.streams, inputs.subrun)


KIND = ControlKind()
