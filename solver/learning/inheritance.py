"""The parameters that a stage with `from` inherits: the model, protocol and task of its upstream run."""

from pathlib import Path
from typing import Any

from solver.config.dotted_names import FlatParameters, flatten_sections, is_within_section
from solver.config.parameters import InputFile, InputTable, Parameters
from solver.learning.model.parameters import find_unused_parameters, learns_stiffness
from solver.learning.parameters import OPTIONAL_SECTIONS, LearnParameters
from solver.learning.validation import is_used_by_protocol

# The duration and the records of a run belong to its own stage.
_NOT_INHERITED = ("from", "coarse_nodes", "network", "cycles", "snapshots", "modes", "trace")
# Their units and suitable values depend on the learned quantity.
_RULE_CONSTANTS = ("model.learning_rate", "model.threshold", "model.threshold_decay")
_TENSION_PARAMETERS = ("tension", "quadratic_stiffness", "cubic_stiffness", "constants")
_SOURCE_SELECTORS = ("task.sources", "task.input_nodes", "task.source_count")
_TARGET_SELECTORS = ("task.targets", "task.output_nodes", "task.target_count")
_INPUT_VALUES = ("task.source_stretch", "task.source_strain")
_GOAL_VALUES = ("task.target_strain", "task.target_gain")


def compute_inherited_values(
    explicit: FlatParameters, upstream: LearnParameters, base_directory: Path
) -> FlatParameters:
    """Return the values, by dotted name, that a continuation takes from the `upstream` parameters.

    Args:
        explicit: The values that the continuation specifies. They are never among those returned.
        upstream: The parameters of the run that is continued.
        base_directory: The directory against which the continuation resolves file names.
    """
    disabled = [name for name in OPTIONAL_SECTIONS if explicit.get(name, True) in (False, None)]
    explicit = {name: value for name, value in explicit.items() if value is not None}
    values = {
        name: value
        for name, value in export_values(upstream, base_directory).items()
        if not any(is_within_section(name, section) for section in (*_NOT_INHERITED, *disabled))
    }
    changed = {name: value for name, value in explicit.items() if value != values.get(name)}

    has_same_task_type = _get_task_type(explicit, upstream) == upstream.task.type
    if "tasks" in explicit or not has_same_task_type:
        values = {name: value for name, value in values.items() if not name.startswith("task.")}
    values = _remove_overridden_task_values(values, changed, upstream)
    if any(name.startswith("task.") for name in explicit) and "tasks" in values:
        del values["tasks"], values["switch_period"]
        values["task.type"] = upstream.task.type

    merged = values | explicit
    protocol = merged["protocol"]
    model = {
        name.removeprefix("model."): value for name, value in merged.items() if name.startswith("model.")
    }
    has_same_quantity = learns_stiffness(model) == upstream.model.learns_stiffness
    has_same_noise = any(is_within_section(name, "noise") for name in merged.keys() - disabled) == bool(
        upstream.noise
    )
    excluded = {f"model.{name}" for name in find_unused_parameters(model)}
    if not (has_same_task_type and has_same_quantity and has_same_noise and "protocol" not in changed):
        excluded |= _list_default_names(values, upstream)  # the new combination has other defaults
    if not has_same_quantity:
        excluded.update(_RULE_CONSTANTS)
    if "protocol" in changed:
        excluded.update(("step_size", "switch_period"))
    return {
        name: value
        for name, value in values.items()
        if name not in explicit
        and not any(is_within_section(name, section) for section in excluded)
        and is_used_by_protocol(name, protocol)
    }


def _get_task_type(explicit: FlatParameters, upstream: LearnParameters) -> Any:
    tasks = explicit.get("tasks")
    if isinstance(tasks, list) and tasks and isinstance(tasks[0], dict):
        return tasks[0].get("type", "response")
    return explicit.get("task.type", upstream.task.type)


def export_values(parameters: LearnParameters, base_directory: Path) -> FlatParameters:
    """Return the values of `parameters` as a study would state them, with nodes counted from 0."""
    section = _export_value(parameters, base_directory)
    if parameters.tasks:
        del section["task"]
    for task in section.get("tasks") or [section["task"]]:
        _shift_node_indices(task, -parameters.first_index)
    values = flatten_sections(section)
    return {name: value for name, value in values.items() if name not in parameters.automatic_names}


def _shift_node_indices(task: dict[str, Any], offset: int) -> None:
    def shift_node(node: Any) -> Any:
        return node + offset if isinstance(node, int) else node

    for name in task.keys() & {"sources", "targets"}:
        task[name] = [list(map(shift_node, pair)) for pair in task[name]]
    for name in task.keys() & {"input_nodes", "output_nodes"}:
        task[name] = [spec | {"node": shift_node(spec["node"])} for spec in task[name]]
    if "fixed_nodes" in task:
        task["fixed_nodes"] = list(map(shift_node, task["fixed_nodes"]))


def _export_value(value: Any, base_directory: Path) -> Any:
    if isinstance(value, InputTable) and value.rows is not None:
        return value.rows
    if isinstance(value, InputFile):
        return value.text if value.base_directory == base_directory else str(value.get_explicit_values())
    if isinstance(value, Parameters):
        return {
            field.alias or name: _export_value(getattr(value, name), base_directory)
            for name, field in type(value).model_fields.items()
            if getattr(value, name) is not None
        }
    if isinstance(value, tuple):
        return [_export_value(item, base_directory) for item in value]
    return value


def _list_default_names(values: FlatParameters, upstream: LearnParameters) -> set[str]:
    """Return the names in `values` that were upstream defaults, other than the rule, protocol and task."""
    non_default = {
        *upstream.list_non_default_parameters(),
        "model.rule",
        "model.learns",
        "protocol",
        "tasks",
        "switch_period",
    }
    return {
        name
        for name in values
        if not any(is_within_section(name, kept) for kept in (*non_default, *OPTIONAL_SECTIONS, "task"))
    }


def _remove_overridden_task_values(
    values: FlatParameters, changed: FlatParameters, upstream: LearnParameters
) -> FlatParameters:
    """Return `values` without the task values that conflict with the `changed` ones."""
    removed: set[str] = set()
    exclusive_pairs = [(f"task.{first}", f"task.{second}") for first, second in upstream.task.exclusive_pairs]
    for pair in (*exclusive_pairs, ("task.pulse_ratio", "drive.amplitude")):
        if changed.keys() & pair:
            removed.update(pair)
    if changed.keys() & {"task.inputs", "task.patterns"} - values.keys():  # generated patterns or a table
        removed.update(("task.loss", "task.target_strain", "task.held_out", "task.source_count"))

    # New sources replace all upstream sources, and likewise for targets.
    for selectors, per_edge_names in ((_SOURCE_SELECTORS, _INPUT_VALUES), (_TARGET_SELECTORS, _GOAL_VALUES)):
        if changed.keys() & selectors:
            removed.update(selectors, (name for name in per_edge_names if isinstance(values.get(name), list)))
        if any(isinstance(changed.get(name), list) for name in per_edge_names):
            removed.add(selectors[-1])

    values = {name: value for name, value in values.items() if name not in removed}
    # A list of goals applies only to `task.targets`, and any other new goal also to the output nodes.
    has_new_goal = any(not isinstance(changed.get(name, []), list) for name in _GOAL_VALUES)
    if has_new_goal and "task.output_nodes" in values:
        values["task.output_nodes"] = [
            {"node": spec["node"], "direction": spec["direction"]} for spec in values["task.output_nodes"]
        ]
    return values


def add_spring_law(model: Any, spring_law: dict[str, Any]) -> Any:
    """Return the `model` section with the tension law of a network, unless the section has its own."""
    section = model.get_explicit_values() if isinstance(model, Parameters) else model or {}
    if not spring_law or not isinstance(section, dict) or "tension" in section:
        return model
    return {name: spring_law[name] for name in _TENSION_PARAMETERS if name in spring_law} | section
