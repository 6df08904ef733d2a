"""Validation of a learning stage from its parameters and input files, before anything is simulated."""

from typing import Any

import numpy as np

from solver.config.dotted_names import is_within_section
from solver.errors import RunError, StudyError
from solver.learning.model.function_reference import UserFunction
from solver.learning.model.function_validation import validate_function
from solver.learning.parameters import LearnParameters
from solver.learning.state.pairs import find_pair_edges
from solver.learning.tasks.base import HIGH_ERROR_FLOOR
from solver.learning.tasks.node_resolution import (
    resolve_nodes,
    validate_node_indices,
    validate_point_distances,
    validate_support_count,
    validate_vector_dimensions,
)
from solver.network.parameters import MAX_PRUNED_NODES_3D
from solver.network.springs import SpringNetworkData

MAX_RECORDED_VALUES = 200_000_000
MAX_TURNOVER_ATTEMPTS = 1_000_000  # in one cycle
_MAX_RAMP_TIME_RATIO = 1e10  # above it, times within the shorter ramp lose their precision
_CYCLE_ESTIMATE_FACTOR = 2.4  # measured at fall times of 80 and 800
_DEFAULT_CYCLES = 700  # a shorter run is assumed to be short on purpose
_COLLAPSE_GAIN = 6.0
_RADIUS_FACTORS = {2: 1.25, 3: 1.37}  # radius of a generated network / size^(1 / dimension)
_MAX_NOISE_RATIO = 0.75  # thermal signal / threshold. Measured final errors: 0.03 at 0.5, and 0.2 at 0.87.
_STRAIN_PER_INPUT = 0.03  # typical strain of the edges that the stiffness rule trains, over the input strain
_MOTOR_SECTIONS = ("drive", "integrator", "turnover", "noise")
# The `model` parameters that a protocol without motors reads
_SPRING_PARAMETERS = {
    *("stiffness", "min_stiffness", "max_stiffness", "rule", "constants"),
    *("tension", "quadratic_stiffness", "cubic_stiffness"),
}


def validate_training(parameters: LearnParameters, network: SpringNetworkData | None = None) -> None:
    """Read the input files, and raise `StudyError` if the run cannot start.

    An explicit `network` replaces the one that `parameters.network` describes.
    """
    for index, task_parameters in enumerate(parameters.split_tasks()):
        try:
            _validate_single_task(task_parameters, network)
        except StudyError as error:
            if parameters.tasks is None:
                raise
            raise StudyError(f"tasks[{index}]: {error}") from None


def _validate_single_task(parameters: LearnParameters, network: SpringNetworkData | None) -> None:
    _validate_user_functions(parameters)
    _validate_protocol_options(parameters)
    parameters.create_task().validate_parameters()
    rise_time, fall_time = parameters.drive.rise_time, parameters.drive.fall_time
    if max(rise_time / fall_time, fall_time / rise_time) > _MAX_RAMP_TIME_RATIO:
        raise StudyError(
            f"drive.rise_time {rise_time:g} and fall_time {fall_time:g} differ by more than the limit of "
            f"{_MAX_RAMP_TIME_RATIO:g} times."
        )

    section = parameters.network
    if network is None and section and section.nodes:
        from solver.tables.spring_reader import read_network, validate_index_base

        network = read_network(section)
        for name in parameters.explicit_node_indices:
            validate_index_base(section, name)
    try:
        if network or section:
            is_periodic = network.box is not None if network else bool(section and section.periodic)
            validate_periodicity(parameters, is_periodic)
        if not parameters.strains_box:
            _validate_nodes(parameters, network)
    except RunError as error:
        raise StudyError(str(error)) from None
    _validate_size_limits(parameters, len(network.positions) if network else (section and section.size) or 0)


def validate_periodicity(parameters: LearnParameters, is_periodic: bool) -> None:
    """Raise `RunError` unless the network is periodic if, and only if, the task strains a box."""
    if is_periodic and not parameters.strains_box:
        raise RunError(
            f'task.type = "{parameters.task.type}" cannot train a periodic network. Use "elasticity".'
        )
    if parameters.strains_box and not is_periodic:
        raise RunError(
            'task.type = "elasticity" needs a periodic network. Set network.periodic = true, or give a box.'
        )


def _validate_user_functions(parameters: LearnParameters) -> None:
    model = parameters.model
    for name, function in (("model.rule", model.rule), ("model.tension", model.tension)):
        if isinstance(function, UserFunction):
            validate_function(name, function)
    if isinstance(parameters.protocol, UserFunction):
        validate_function("protocol", parameters.protocol, arguments=("trial",), is_law=False)


def _validate_protocol_options(parameters: LearnParameters) -> None:
    """Reject parameters that the protocol or the integration method does not support."""
    if parameters.noise and parameters.integrator.method == "cvode":
        raise StudyError('noise: CVODE cannot integrate it. Omit integrator.method, or set it to "explicit".')
    if parameters.noise and parameters.model.protein == "cubic":
        raise StudyError('noise: it makes the strain rate unbounded, so model.protein cannot be "cubic".')
    if parameters.has_motors:
        return
    if dynamic := [name for name in ("turnover", "noise", "trace") if getattr(parameters, name) is not None]:
        raise StudyError(f'{dynamic[0]}: needs protocol = "sawtooth". The other protocols are quasistatic.')
    if isinstance(parameters.model.rule, UserFunction):
        raise StudyError(
            'model.rule: a user-defined rule needs protocol = "sawtooth", whose motors it reads.'
        )
    if not parameters.create_task().has_goals:
        raise StudyError(
            f'task.type = "{parameters.task.type}" has no goal, so it needs protocol = "sawtooth".'
        )


def _validate_nodes(parameters: LearnParameters, network: SpringNetworkData | None) -> None:
    """Check the nodes that the parameters name against `network`, or else against `network.size`."""
    section, task, first_index = parameters.network, parameters.task, parameters.first_index
    if network is not None:
        resolve_nodes(task, network, first_index)
        if parameters.trace and parameters.trace.edges:
            find_pair_edges(network, parameters.trace.edges, first_index, "trace.edges")
    elif section and section.size:
        validate_node_indices(parameters.explicit_node_indices, section.size, first_index)
        validate_vector_dimensions(task, section.dimension)
        radius = _RADIUS_FACTORS[section.dimension] * section.size ** (1 / section.dimension)
        validate_point_distances(task, lambda points: np.linalg.norm(points, axis=1) - radius, radius)
    if section:
        displaced_count = sum(spec.force is None for spec in task.input_node_specs)
        source_node_count = 2 * parameters.create_task().source_count + displaced_count
        validate_support_count(task, source_node_count + len(task.fixed_nodes or ()), section.dimension)


def _validate_size_limits(parameters: LearnParameters, node_count: int) -> None:
    is_3d = parameters.network is not None and parameters.network.dimension == 3
    if parameters.protocol == "pruning" and is_3d and node_count > MAX_PRUNED_NODES_3D:
        raise StudyError(
            f'protocol = "pruning" has a limit of {MAX_PRUNED_NODES_3D:,} nodes in three dimensions, and the '
            f"network has {node_count:,}."
        )
    if turnover := parameters.turnover:
        for name in ("sever_time", "reconnect_time"):
            if 3 * node_count / getattr(turnover, name) > MAX_TURNOVER_ATTEMPTS:
                raise StudyError(
                    f"turnover.{name}: {getattr(turnover, name):g} exceeds the limit of "
                    f"{MAX_TURNOVER_ATTEMPTS:,} attempts in a cycle."
                )
    output_count = (parameters.task.requested_target_count or 1) + len(parameters.task.output_node_specs)
    value_counts = {
        "snapshots": 12 * node_count * parameters.snapshots,
        "cycles": parameters.cycles * output_count,
    }
    for name, count in value_counts.items():
        if count > MAX_RECORDED_VALUES:
            raise StudyError(
                f"{name}: a run would record {count:,} values. The limit is {MAX_RECORDED_VALUES:,}."
            )


def estimate_required_cycles(parameters: LearnParameters) -> float | None:
    """Estimate the cycles that the rest-length rule needs to come within 5% of its goal, if applicable.

    If the fall also exceeds the threshold, it undoes nearly all of the rise. So a cycle changes a rest length
    by at most about alpha g_c (tau_s - tau_f), whatever the drive amplitude.
    """
    model, drive = parameters.model, parameters.drive
    if model.rule != "rest_length" or parameters.task.output_node_specs:
        return None
    goal = np.abs(getattr(parameters.task, "target_strain", None) or 0).mean()
    change_per_cycle = model.learning_rate * model.threshold * (drive.fall_time - drive.rise_time)
    change_per_cycle *= max(model.threshold_decay, 1)
    return float(_CYCLE_ESTIMATE_FACTOR * goal / change_per_cycle) if goal and change_per_cycle > 0 else None


def collect_parameter_warnings(parameters: LearnParameters) -> list[str]:
    """Return warnings about parameters that have no effect, or that prevent learning."""
    warnings = _collect_unused_parameter_warnings(parameters)
    if parameters.cycles == 0:
        return warnings
    if parameters.has_motors:
        if isinstance(parameters.model.rule, UserFunction):
            return warnings
        calibrated = _estimate_calibration(parameters)
        warnings += _collect_direction_warnings(calibrated) + _collect_convergence_warnings(calibrated)
        warnings += _collect_noise_warnings(calibrated)
    if (
        parameters.tasks
        and (parameters.switch_period or 0) * (len(parameters.tasks) - 1) >= parameters.cycles
    ):
        warnings.append(
            f"The last of tasks is never trained, since switch_period = {parameters.switch_period} is too "
            f"long for {parameters.cycles} cycles."
        )
    return warnings + parameters.create_task().collect_parameter_warnings()


def _collect_unused_parameter_warnings(parameters: LearnParameters) -> list[str]:
    protocol, integrator = parameters.protocol, parameters.integrator
    warnings = [
        f"model.{name} has no effect without {requirement}."
        for name, requirement in parameters.model.unused_parameters.items()
    ]
    description = f'protocol = "{protocol}"' if isinstance(protocol, str) else "a user-defined protocol"
    unused = [
        name for name in parameters.list_non_default_parameters() if not is_used_by_protocol(name, protocol)
    ]
    warnings += [f"{name} has no effect with {description}." for name in unused]
    if parameters.has_motors and integrator.step and integrator.method != "explicit":
        warnings.append('integrator.step has no effect without integrator.method = "explicit".')
    return warnings


def is_used_by_protocol(dotted_name: str, protocol: Any) -> bool:
    """Return whether `protocol`, a built-in name or a user's function, reads the parameter `dotted_name`."""
    if dotted_name == "nudge":
        return protocol not in ("sawtooth", "gradient", "aging", "pruning")
    if dotted_name == "step_size":
        return protocol not in ("sawtooth", "pruning")
    if protocol == "sawtooth":
        return True
    section, _, name = dotted_name.partition(".")
    if section == "model":
        return any(is_within_section(name, used) for used in _SPRING_PARAMETERS)
    return section not in _MOTOR_SECTIONS


def _estimate_calibration(parameters: LearnParameters) -> LearnParameters:
    """Return `parameters` with an automatic threshold scaled by the amplitude that the task specifies."""
    amplitude = parameters.create_task().estimate_amplitude() or 1.0
    factor = amplitude**2 if parameters.model.learns_stiffness else amplitude
    return parameters.resolve_automatic({"model.threshold": factor * parameters.model.threshold})


def _collect_noise_warnings(parameters: LearnParameters) -> list[str]:
    """Warn if thermal motion alone gives a signal near the threshold: xi m = xi beta sqrt(kT / k)."""
    model = parameters.model
    signal_per_strain = model.motor_response * model.motor_unbinding
    if not (parameters.noise and signal_per_strain and model.threshold):
        return []
    if model.learns_stiffness:
        signal_per_strain *= _STRAIN_PER_INPUT * (parameters.create_task().estimate_amplitude() or 1.0)
    max_threshold = model.threshold * max(model.threshold_decay, 1)
    max_temperature = model.stiffness * (_MAX_NOISE_RATIO * max_threshold / signal_per_strain) ** 2
    if parameters.noise.temperature <= max_temperature:
        return []
    return [
        f"Little or nothing is learned at noise.temperature = {parameters.noise.temperature:g}: above about "
        f"{max_temperature:.1g}, thermal motion alone takes the motors over model.threshold."
    ]


def _collect_direction_warnings(parameters: LearnParameters) -> list[str]:
    """Warn if the net update of a cycle is zero, or points away from the goal."""
    model, drive = parameters.model, parameters.drive
    factors = {
        "drive.amplitude": drive.amplitude,
        "model.learning_rate": model.learning_rate,
        "model.contractility": model.contractility,
        "model.mechanosensitivity": model.mechanosensitivity,
    }
    warnings = [f"Nothing is learned, since {name} is 0." for name, value in factors.items() if value == 0]
    if model.threshold == 0:
        warnings.append("Nothing is learned, since with model.threshold = 0 each fall undoes its rise.")
    has_plus_sign = model.stiffness_sign == "plus"
    if drive.fall_time == drive.rise_time:
        warnings.append("Nothing is learned, since drive.rise_time equals drive.fall_time.")
    elif (drive.fall_time < drive.rise_time) != has_plus_sign:
        cause = 'model.stiffness_sign is "plus"' if has_plus_sign else "the drive falls faster than it rises"
        warnings.append(f"The network will move away from its goal, since {cause}.")
    return warnings


def _collect_convergence_warnings(parameters: LearnParameters) -> list[str]:
    """Warn if the rest-length rule will stop early, converge slowly or collapse an edge."""
    model, warnings = parameters.model, []
    floor = parameters.create_task().estimate_error_floor()
    if floor and floor > HIGH_ERROR_FLOOR:
        warnings.append(
            f"Learning will stop near an error of {floor:.2g}. To reduce it, lower model.threshold, "
            "or raise drive.amplitude or model.contractility."
        )
    required_cycles = estimate_required_cycles(parameters)
    if required_cycles and required_cycles > max(parameters.cycles, _DEFAULT_CYCLES):
        warnings.append(
            f"Reaching the goal will take about {float(f'{required_cycles:.2g}'):,.0f} cycles, since "
            "model.threshold is low for a goal of this size: each fall undoes most of its rise. Raise it, or "
            "model.learning_rate."
        )
    if model.rule == "rest_length" and model.gain >= _COLLAPSE_GAIN:
        warnings.append(
            f"At a gain (alpha xi beta / k_u) of {model.gain:.3g} an edge may collapse. "
            "Lower model.learning_rate."
        )
    return warnings
