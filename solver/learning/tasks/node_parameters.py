"""The parameters that identify nodes: input nodes, output nodes and fixed nodes."""

from math import hypot
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from solver.config.parameters import Parameters, declare_parameter
from solver.learning.training_parameters import MAX_EDGES, NodeIndex

MAX_FIXED_NODES = 100_000
_MAX_COORDINATE = 1e100  # so that squares neither overflow nor underflow


def _validate_nonzero(vector: tuple[float, ...]) -> tuple[float, ...]:
    if not any(vector):
        raise ValueError("should not be zero")
    return vector


def _validate_norm(vector: tuple[float, ...]) -> tuple[float, ...]:
    if not 1 / _MAX_COORDINATE <= hypot(*vector) <= _MAX_COORDINATE:
        raise ValueError(f"should have a length from {1 / _MAX_COORDINATE:g} to {_MAX_COORDINATE:g}")
    return vector


_Coordinate = Annotated[float, Field(ge=-_MAX_COORDINATE, le=_MAX_COORDINATE)]
Point = Annotated[tuple[_Coordinate, ...], Field(min_length=2, max_length=3)]
Direction = Annotated[tuple[float, ...], Field(min_length=2, max_length=3), AfterValidator(_validate_nonzero)]
Vector = Annotated[Direction, AfterValidator(_validate_norm)]
Node = NodeIndex | Point


class InputNode(Parameters):
    """A node that receives an input."""

    node: Node = declare_parameter(..., "The node's index, or a point such as [-12, 0] for the nearest node.")
    displacement: Vector | None = declare_parameter(
        None, "The imposed displacement. In regression, an example's input multiplies it.", "length"
    )
    force: Vector | None = declare_parameter(
        None, "A constant force on the node, which then moves freely, in place of `displacement`.", "force"
    )

    @model_validator(mode="after")
    def _validate_one_input(self) -> Self:
        if (self.displacement is None) == (self.force is None):
            raise ValueError("each input node needs either a displacement or a force")
        return self

    @property
    def vector(self) -> tuple[float, ...]:
        """The displacement or the force."""
        return self.displacement or self.force or ()


class OutputNode(Parameters):
    """A node whose displacement along a direction is an output."""

    node: Node = declare_parameter(..., "The node's index, or a point for the nearest node.")
    direction: Direction = declare_parameter(
        ..., "The direction along which the displacement is measured, as a vector of any length."
    )
    goal: float | None = declare_parameter(
        None,
        "The goal for that displacement. By default `task.target_strain` or `task.target_gain` sets it.",
        "length",
    )


InputNodes = Annotated[tuple[InputNode, ...], Field(max_length=MAX_EDGES)]
OutputNodes = Annotated[tuple[OutputNode, ...], Field(max_length=MAX_EDGES)]
FixedNodes = Annotated[tuple[Node, ...], Field(max_length=MAX_FIXED_NODES)]
