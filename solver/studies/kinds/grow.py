"""`kind = "grow"`: branched actin under a set, a controlled, a designed or a replayed load."""

import math
from typing import Any

from solver.core.arrays import Arrays
from solver.core.simulation import Simulation
from solver.errors import StudyError
from solver.growth.model import DECISION_INTERVAL
from solver.growth.parameters import Cantilever, GrowParameters
from solver.growth.protocol import (
    LoadProtocol,
    average_protocols,
    build_protocol,
    find_min_load,
    get_recorded_protocol,
    is_height_limited,
    resolve_duration,
)
from solver.growth.variables import VARIABLES
from solver.network.filaments import Filaments
from solver.studies.kinds.base import Dependency, RunInputs
from solver.studies.kinds.growth_model import CalibratedKind

_INITIAL_HEIGHT = 0.5  # um in which the initial filaments dominate growth
_REPLAY_INPUTS = ("protocol_time", "protocol_load", "time", "applied_load", "calibrated_value")
_DESIGN_INPUTS = ("layer_load", "layer_duration", "base_duration", "cover_duration", "calibrated_value")


class GrowKind(CalibratedKind[GrowParameters]):
    """The adapter for `grow` stages."""

    parameters = GrowParameters
    summary_variables = ("mean_front_density", "mean_velocity", "final_height")
    unsweepable = (
        "dimension",
        "sample_interval",
        "snapshots",
        "controller",
        "replay",
        "design",
        "calibration",
        "calibrated",
    )
    variables = VARIABLES

    def get_dependency(self, parameters: GrowParameters) -> Dependency | None:
        """Return the stage that supplies the controller, the replayed loads, the design or the fit."""
        if parameters.controller is not None:
            return Dependency(
                "controller", parameters.controller, "control", "one", ("weights", "calibrated_value")
            )
        if parameters.replay is not None:
            return Dependency("replay", parameters.replay, "grow", "all", _REPLAY_INPUTS)
        if parameters.design is not None:
            return Dependency("design", parameters.design, "design", "one", _DESIGN_INPUTS)
        return super().get_dependency(parameters)

    def validate_inputs(self, parameters: GrowParameters, upstream_parameters: Any) -> list[str]:
        """Check the model against the upstream stage's, and the load protocol against the duration."""
        warnings = _compare_with_upstream(parameters, upstream_parameters)
        duration, interval = parameters.duration, parameters.sample_interval
        loads = [parameters.base.load] if parameters.base and parameters.base.thickness else []
        loads += [layer.load for layer in parameters.layers or () if layer.load is not None]
        if isinstance(parameters.load, Cantilever):
            loads = [parameters.load.start + parameters.load.stiffness * _INITIAL_HEIGHT]
        elif parameters.load is not None:
            protocol = build_protocol(parameters.load, parameters)
            duration, last_time = resolve_duration(protocol, parameters), protocol.time[-1]
            loads = [find_min_load(protocol, duration)]
            if is_height_limited(protocol, parameters):
                duration = None
            elif last_time > duration:
                warnings.append(f"`load` ends at {last_time:g} s, but `duration` is {duration:g} s.")
        if duration is not None and round(duration / interval, 6) % 1:
            warnings.append(
                f"`duration` ({duration:g}) is not a multiple of `sample_interval` ({interval:g}), "
                "so the last sample is taken before the end."
            )
        return parameters.list_model_warnings(min(loads, default=math.inf)) + warnings

    def create_calibrated_simulation(self, parameters: GrowParameters, inputs: RunInputs) -> Simulation:
        """Return the `Growth` subclass for the source of the load."""
        if parameters.controller is not None:
            from solver.control.controller import Controller
            from solver.control.layers import LayeredGrowth

            controller = Controller(inputs.upstream_parameters, inputs.upstream_results[0])
            return LayeredGrowth(parameters, controller, inputs.streams)

        if parameters.design is not None:
            from solver.inverse.design.stack import create_designed_growth

            return create_designed_growth(
                parameters, inputs.upstream_parameters, inputs.upstream_results[0], inputs.streams
            )
        if parameters.layers is not None:
            from solver.growth.height_loads import SwitchedGrowth
            from solver.growth.phases import build_phases

            return SwitchedGrowth(parameters, build_phases(parameters), inputs.streams)
        if isinstance(parameters.load, Cantilever):
            from solver.growth.height_loads import CantileverGrowth

            return CantileverGrowth(parameters, parameters.load, inputs.streams)

        from solver.growth.simulation import create_open_loop_growth

        protocol = _select_protocol(parameters, inputs)
        parameters.validate_load(find_min_load(protocol, resolve_duration(protocol, parameters)))
        growth = create_open_loop_growth(parameters, protocol, inputs.streams)
        if parameters.replay is not None and "protocol_time" not in inputs.upstream_results[0]:
            interval = inputs.upstream_parameters.sample_interval
            if interval > DECISION_INTERVAL:
                growth.warning = (
                    f"the stage to replay, from release 0.2.0, has loads only every {interval:g} s."
                )
        return growth

    def build_network(self, parameters: GrowParameters, results: Arrays) -> Filaments:
        """Return the filaments of the final network."""
        return Filaments.from_columns(results, parameters.box_width)


def _compare_with_upstream(parameters: GrowParameters, upstream: Any) -> list[str]:
    """Raise `StudyError` if the upstream stage is incompatible, and warn if its model differs."""
    if parameters.controller is not None:
        upstream.validate_growth(parameters)
    if parameters.design is not None:
        return [
            f"`{name}` is {value} here, but the `design` was made for {upstream_value}."
            for name, value, upstream_value in parameters.find_differences(upstream)
        ]
    if parameters.replay is None:
        return []
    if parameters.dimension != upstream.dimension:
        raise StudyError(
            f"`dimension` is {parameters.dimension} here, but {upstream.dimension} in the stage to `replay`, "
            f"whose loads are in {upstream.load_units}."
        )
    return [
        f"`{name}` is {value} here, but {upstream_value} in the stage to replay."
        for name, value, upstream_value in parameters.find_differences(upstream)
    ]


def _select_protocol(parameters: GrowParameters, inputs: RunInputs) -> LoadProtocol:
    """Return the protocol of `load`, or the one to replay."""
    assert not isinstance(parameters.load, Cantilever)
    if parameters.load is not None:
        return build_protocol(parameters.load, parameters)
    runs = inputs.upstream_results
    if parameters.replay_load == "mean":
        return average_protocols([get_recorded_protocol(run) for run in runs])
    return get_recorded_protocol(runs[inputs.streams.replica % len(runs)])


KIND = GrowKind()
