"""The `task.*` parameters that all tasks have."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from solver.config.parameters import Parameters, declare_parameter
from solver.learning.tasks.node_parameters import FixedNodes, InputNodes, OutputNodes
from solver.learning.training_parameters import MAX_EDGES, NodePairs

Stretch = Annotated[float, Field(gt=-1, le=10)]
Stretches = Annotated[tuple[Stretch, ...], Field(min_length=1, max_length=MAX_EDGES)]
Strains = Annotated[tuple[float, ...], Field(min_length=1, max_length=MAX_EDGES)]


class TaskParameters(Parameters):
    """The base class of the `task` section: its type, sources, targets and fixed nodes."""

    # Mutually exclusive parameters. An explicit second one removes the default of the first.
    exclusive_pairs: ClassVar[tuple[tuple[str, str], ...]] = ()

    type: str = declare_parameter("response", "What the network is trained to do.")
    sources: NodePairs | None = declare_parameter(
        None, "The node pairs of the edges that receive the input. By default they are selected at random."
    )
    targets: NodePairs | None = declare_parameter(
        None, "The node pairs that are driven, with or without an edge. By default the task selects them."
    )
    source_count: int | None = declare_parameter(
        None, "The number of sources to select. By default, one for each input value.", ge=1, le=MAX_EDGES
    )
    fixed_nodes: FixedNodes | None = declare_parameter(
        None,
        "The nodes that never move, each as an index or as a point such as [0, 12] for the nearest node.",
    )

    @model_validator(mode="before")
    @classmethod
    def _resolve_exclusive_pairs(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        for primary, alternative in cls.exclusive_pairs:
            if values.get(alternative) is not None:
                if values.get(primary) is not None:
                    raise ValueError(f"give task.{primary} or task.{alternative}, not both")
                values = values | {primary: None}
        return values

    @model_validator(mode="after")
    def _validate_sources_and_targets(self) -> Self:
        for values in (self.get_per_source_values(), self.get_per_target_values()):
            counts = _get_implied_counts(values)
            if len(set(counts.values())) > 1:
                sizes = ", ".join(f"task.{name} has {count}" for name, count in counts.items())
                raise ValueError(f"these parameters imply different numbers of edges: {sizes}")
        nodes = [node for pair in self.sources or () for node in pair]
        if len(set(nodes)) < len(nodes):
            repeated_node = next(node for node in nodes if nodes.count(node) > 1)
            raise ValueError(
                f"task.sources share a node, {repeated_node}. Each source must pin two other nodes"
            )
        edges = [sorted(pair) for pair in (*(self.sources or ()), *(self.targets or ()))]
        if len(set(map(tuple, edges))) < len(edges):
            repeated_edge = next(edge for edge in edges if edges.count(edge) > 1)
            raise ValueError(f"the edge {repeated_edge} appears twice in task.sources and task.targets")
        return self

    def get_per_source_values(self) -> dict[str, Any]:
        """Return the parameters that can imply the number of sources, by their length or their value."""
        return {"sources": self.sources, "source_count": self.source_count}

    def get_per_target_values(self) -> dict[str, Any]:
        """Return the parameters that can imply the number of targets, by their length or their value."""
        return {"targets": self.targets}

    @property
    def requested_source_count(self) -> int | None:
        """The number of source edges, if the parameters imply it."""
        return next(iter(_get_implied_counts(self.get_per_source_values()).values()), None)

    @property
    def requested_target_count(self) -> int | None:
        """The number of target pairs, if the parameters imply it."""
        return next(iter(_get_implied_counts(self.get_per_target_values()).values()), None)

    @property
    def input_node_specs(self) -> InputNodes:
        """`input_nodes`, or an empty tuple if the task has none."""
        return getattr(self, "input_nodes", None) or ()

    @property
    def output_node_specs(self) -> OutputNodes:
        """`output_nodes`, or an empty tuple if the task has none."""
        return getattr(self, "output_nodes", None) or ()

    @property
    def explicit_node_indices(self) -> dict[str, list[int]]:
        """The nodes that are given by index, for each parameter that has any."""
        nodes_by_name: dict[str, list[Any]] = {
            "task.sources": [node for pair in self.sources or () for node in pair],
            "task.targets": [node for pair in self.targets or () for node in pair],
            "task.input_nodes": [spec.node for spec in self.input_node_specs],
            "task.output_nodes": [spec.node for spec in self.output_node_specs],
            "task.fixed_nodes": list(self.fixed_nodes or ()),
        }
        indices_by_name = {
            name: [node for node in nodes if isinstance(node, int)] for name, nodes in nodes_by_name.items()
        }
        return {name: indices for name, indices in indices_by_name.items() if indices}


class NodeTaskParameters(TaskParameters):
    """The parameters of a task whose inputs and outputs may be nodes as well as edges."""

    input_nodes: InputNodes | None = declare_parameter(
        None, "The nodes that receive an input, in addition to any source edges."
    )
    output_nodes: OutputNodes | None = declare_parameter(
        None, "The nodes whose displacements are outputs, in addition to any targets."
    )


def _get_implied_counts(values: dict[str, Any]) -> dict[str, int]:
    """Return the length of each tuple in `values`, and each integer as it is."""
    return {
        name: value if isinstance(value, int) else len(value)
        for name, value in values.items()
        if isinstance(value, tuple | int)
    }
