"""The parameters of a learning stage, with the defaults that depend on its rule, protocol and task."""

from collections.abc import Mapping
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import (
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from solver.config.parameters import Parameters, declare_parameter
from solver.core.random_streams import Streams
from solver.learning.model.parameters import learns_stiffness
from solver.learning.tasks import TASKS
from solver.learning.tasks.base import Task
from solver.learning.tasks.parameters import TaskParameters
from solver.learning.training_parameters import TrainingParameters
from solver.network.parameters import NetworkParameters

if TYPE_CHECKING:
    AnyTaskParameters = TaskParameters
else:
    AnyTaskParameters = Annotated[
        reduce(or_, (task.parameter_class for task in TASKS.values())), Field(discriminator="type")
    ]

# The sections in which a default can depend on another parameter
_SECTIONS = ("network", "model", "drive", "integrator", "task")
OPTIONAL_SECTIONS = ("turnover", "noise")  # the value `false` disables one
_BASELINES = ("coupled", "gradient", "aging", "pruning")
MAX_TASKS = 100
_MOTOR_SWITCH_PERIOD = 10
_QUASISTATIC_CYCLES = 200
_QUASISTATIC_TOLERANCE = 1e-6
_ELASTICITY_TOLERANCE = 1e-3
_PRUNING_TOLERANCE = 0.01
_STIFFNESS_RULE_DEFAULTS = {
    "cycles": 400,
    "model.contractility": 5.0,
    "model.learning_rate": 1000.0,
    "model.threshold_decay": 0.01,
    "drive.amplitude": 5.0,
}


class LearnParameters(TrainingParameters):
    """The defaults shown are those of the response task. Other tasks and the stiffness rule change some."""

    upstream: str | None = declare_parameter(
        None,
        'The stage, or "earlier.h5:stage", to continue, with its model, protocol and task. The network of a '
        "`grow` or `mechanics` stage is coarse-grained.",
        alias="from",
    )
    coarse_nodes: int | None = declare_parameter(
        None,
        "The number of nodes to which a grown network is coarse-grained. By default 108.",
        ge=12,
        le=10_000,
    )
    network: NetworkParameters | None = declare_parameter(
        NetworkParameters(), "The network to train. It cannot be combined with `from`."
    )
    task: AnyTaskParameters = declare_parameter(
        ..., "What the network is trained to do. The parameters of this section depend on `task.type`."
    )
    tasks: tuple[AnyTaskParameters, ...] | None = declare_parameter(
        None,
        "Several tasks to train in turn, in place of `task`. Each is a section like it.",
        min_length=1,
        max_length=MAX_TASKS,
    )

    _automatic_names: frozenset[str] = PrivateAttr(frozenset())

    @model_validator(mode="wrap")
    @classmethod
    def _apply_defaults(cls, values: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(values, dict):
            return validate(values)
        values = values | {section: _normalise_section(section, values.get(section)) for section in _SECTIONS}
        values |= {section: None for section in OPTIONAL_SECTIONS if values.get(section) is False}
        if values.get("from") is not None or values.get("upstream") is not None:
            if values["network"]:
                raise ValueError("give from or network parameters, not both: from supplies the network")
            values["network"] = None
        if values.get("tasks") is not None:
            values |= _expand_tasks(values)
        explicit_names = {*values, *(f"model.{name}" for name in values["model"])}
        for dotted_name, default in _compute_defaults(values).items():
            section, _, name = dotted_name.rpartition(".")
            if not section or values[section] is not None:  # with `from`, there is no network section
                (values[section] if section else values).setdefault(name, default)
        parameters = validate(values)
        parameters._automatic_names = parameters._list_calibrated_names() - explicit_names
        return parameters

    @model_serializer(mode="wrap")
    def _omit_derived_values(self, serialise: SerializerFunctionWrapHandler) -> Any:
        """Omit nominal values, and `task` if it is the first of `tasks`. They would count as explicit."""
        dump = serialise(self)
        if self.tasks:
            dump.pop("task", None)
        for dotted_name in self._automatic_names:
            section, _, name = dotted_name.rpartition(".")
            (dump.get(section, {}) if section else dump).pop(name, None)
        return dump

    @model_validator(mode="after")
    def _validate_trace_cycle(self) -> Self:
        if self.trace and self.trace.cycle > self.cycles:
            raise ValueError(f"trace.cycle is {self.trace.cycle}, but there are only {self.cycles} cycles")
        return self

    @model_validator(mode="after")
    def _validate_tasks(self) -> Self:
        if self.tasks is None:
            if self.switch_period is not None:
                raise ValueError("switch_period needs tasks, a list of the tasks between which to switch")
            return self
        if any(task.type != self.task.type for task in self.tasks):
            raise ValueError("tasks should all have the same type")
        if not TASKS[self.task.type].can_switch:
            types = " or ".join(f'"{name}"' for name, task in TASKS.items() if task.can_switch)
            raise ValueError(
                f'tasks should have type = {types}, with one input and goal, not "{self.task.type}"'
            )
        if len({getattr(task, "probes", None) for task in self.tasks}) > 1:
            raise ValueError("tasks should all have the same number of probes")
        if self.turnover:
            raise ValueError("give tasks or turnover, not both")
        return self

    def split_tasks(self) -> list[Self]:
        """Return these parameters once for each of `tasks`, with that one as `task`."""
        if self.tasks is None:
            return [self]
        return [self.model_copy(update={"task": task, "tasks": None}) for task in self.tasks]

    @property
    def explicit_node_indices(self) -> dict[str, list[int]]:
        """The nodes that are given by index, for each parameter that has any."""
        traced = [node for pair in (self.trace and self.trace.edges) or () for node in pair]
        return self.task.explicit_node_indices | ({"trace.edges": traced} if traced else {})

    @property
    def first_index(self) -> int:
        """The index of the first node in the user's parameters: 0 or 1."""
        return self.network.first_index if self.network else 0

    @property
    def strains_box(self) -> bool:
        """Whether the task drives a periodic box, and so has no sources or targets."""
        return TASKS[self.task.type].strains_box

    @property
    def automatic_names(self) -> frozenset[str]:
        """The parameters that each run calibrates, since they are not explicit. They hold nominal values."""
        return self._automatic_names

    def _list_calibrated_names(self) -> frozenset[str]:
        task = TASKS[self.task.type]
        if self.protocol == "aging" and task.strains_box:  # it approaches no goal for the moduli
            return frozenset()
        if self.protocol in _BASELINES and task.has_steady_input and task.has_goals:
            return frozenset({"cycles"})
        if not (self.has_motors and task.has_goals):
            return frozenset()
        return frozenset(
            {"model.threshold", "model.learning_rate"} if self.model.learns_stiffness else {"model.threshold"}
        )

    def resolve_automatic(self, values: Mapping[str, Any]) -> Self:
        """Return a copy in which the automatic parameters among `values`, by dotted name, are explicit."""
        names = self._automatic_names & values.keys()
        if not names:
            return self
        model = {name.removeprefix("model."): values[name] for name in names - {"cycles"}}
        cycles = int(values["cycles"]) if "cycles" in names else self.cycles
        resolved = self.model_copy(update={"cycles": cycles, "model": self.model.model_copy(update=model)})
        resolved._automatic_names = self._automatic_names - names
        return resolved

    def list_non_default_parameters(self) -> list[str]:
        """Return the dotted names, outside `task`, that differ from the defaults of this rule and task."""
        context: dict[str, Any] = {section: {} for section in _SECTIONS}
        context["task"]["type"] = self.task.type
        context["model"] = {"rule": self.model.rule, "learns": self.model.learns}
        defaults = _compute_defaults(context | {"protocol": self.protocol, "noise": self.noise})
        fields = [(name, self, name) for name in ("tolerance", "nudge", "step_size")]
        for section_name in ("model", "drive", "integrator"):
            section = getattr(self, section_name)
            fields += [(f"{section_name}.{name}", section, name) for name in type(section).model_fields]
        return [
            dotted_name
            for dotted_name, owner, name in fields
            if getattr(owner, name)
            not in (None, defaults.get(dotted_name, type(owner).model_fields[name].default))
        ]

    def has_same_task_type(self, other: "LearnParameters") -> bool:
        """Return whether `other` has the same `task.type`."""
        return self.task.type == other.task.type

    def create_task(self, streams: Streams | None = None) -> Task[Any]:
        """Create the `Task` that `task.type` selects."""
        return TASKS[self.task.type](self.task, self, streams or Streams())


def _normalise_section(name: str, section: Any) -> dict[str, Any]:
    """Return the explicit values of a dict or `Parameters` object. None counts as unspecified."""
    if isinstance(section, Parameters):
        explicit = {field: getattr(section, field) for field in section.model_fields_set}
        section = explicit | ({"type": section.type} if isinstance(section, TaskParameters) else {})
    if not isinstance(section or {}, dict):
        raise ValueError(f"{name} should be a section of parameters")
    return {field: value for field, value in (section or {}).items() if value is not None}


def _expand_tasks(values: dict[str, Any]) -> dict[str, Any]:
    """Return `tasks` with the defaults of each, its first one as `task`, and the `switch_period`."""
    if values["task"]:
        raise ValueError("give task or tasks, not both")
    if not isinstance(values["tasks"], list | tuple) or not values["tasks"]:
        raise ValueError("tasks should be a list of at least one task section")
    tasks = [_normalise_section("each of tasks", section) for section in values["tasks"]]
    first_task = dict(tasks[0])
    for task in tasks:
        for dotted_name, default in _compute_defaults(values | {"task": task}).items():
            if dotted_name.startswith("task."):
                task.setdefault(dotted_name.removeprefix("task."), default)
    period = values.get("switch_period")
    if period is None:
        period = _MOTOR_SWITCH_PERIOD if values.get("protocol", "sawtooth") == "sawtooth" else 1
    return {"tasks": tasks, "task": first_task, "switch_period": period}


def _get_task_class(section: dict[str, Any]) -> type[Task[Any]]:
    """Return the class that `task.type` selects, and reject parameters of other task types."""
    task_type = section.get("type", "response")
    if not isinstance(task_type, str) or task_type not in TASKS:
        raise ValueError(f"task.type: should be {' or '.join(map(repr, TASKS))} (got {task_type!r})")
    for name in sorted(section.keys() - TASKS[task_type].parameter_class.model_fields.keys()):
        if owners := [f'"{other}"' for other in TASKS if name in TASKS[other].parameter_class.model_fields]:
            raise ValueError(f"task.{name} belongs to task.type = {' or '.join(owners)}")
    return TASKS[task_type]


def _compute_defaults(values: dict[str, Any]) -> dict[str, Any]:
    """Return the defaults, by dotted name, that depend on the explicit `values`.

    The task's defaults override the rule's. A parameter has no default if one that excludes it is explicit.
    """
    task = _get_task_class(values["task"])
    explicit = {
        f"{section}.{name}": value for section in _SECTIONS for name, value in (values[section] or {}).items()
    }
    is_pruning = values.get("protocol") == "pruning"
    default_rule = "stiffness" if is_pruning else task.get_default_rule(explicit)
    is_stiffness_rule = learns_stiffness({"rule": default_rule} | values["model"])

    defaults: dict[str, Any] = {"task.type": values["task"].get("type", "response")}
    defaults["model.rule"] = default_rule
    if is_stiffness_rule:
        defaults |= _STIFFNESS_RULE_DEFAULTS
    if values.get("noise") is not None:
        defaults["integrator.method"] = "explicit"
    if values.get("protocol", "sawtooth") != "sawtooth":
        defaults["cycles"] = _QUASISTATIC_CYCLES
        if task.has_steady_input:
            defaults["tolerance"] = _ELASTICITY_TOLERANCE if task.strains_box else _QUASISTATIC_TOLERANCE
        if is_pruning and task.has_steady_input:
            defaults["tolerance"] = _PRUNING_TOLERANCE
    defaults |= task.get_defaults(explicit, is_stiffness_rule)

    decided_pairs = [
        pair for pair in task.parameter_class.exclusive_pairs if values["task"].keys() & set(pair)
    ]
    excluded = {f"task.{name}" for pair in decided_pairs for name in pair}
    return {name: default for name, default in defaults.items() if name not in excluded}
