"""The `network.*` parameters of a learning stage, and the formats of the parameter `points`."""

from typing import Any, Literal, Self

from pydantic import model_validator

from solver.config.parameters import InputTable, Parameters, declare_parameter

PointsFormat = Literal["table", "amira", "imod", "soax", "tsoax", "medyan", "vtk"]

MAX_NODES = 1_000_000
MAX_PRUNED_NODES_3D = 10_000
MIN_PERIODIC_NODES = {2: 25, 3: 100}


class NetworkParameters(Parameters):
    """A generated spring network, or a user-defined one if `nodes` is set."""

    size: int | None = declare_parameter(
        108, "The number of nodes of a generated network. Not with `network.nodes`.", ge=12, le=MAX_NODES
    )
    radius_ratio: float | None = declare_parameter(
        2.5,
        "The ratio of the large to the small radius in the packing that generates the network.",
        ge=1,
        le=4,
    )
    coordination: float | None = declare_parameter(
        None,
        "The mean number of neighbours of a node, to which a generated network is pruned. It stays rigid.",
        ge=4,
        le=15,
    )
    dimension: Literal[2, 3] = declare_parameter(2, "The number of spatial dimensions.")
    periodic: bool = declare_parameter(
        False, "Whether a generated network fills a periodic box. The elasticity task makes it the default."
    )
    box: tuple[tuple[float, ...], ...] | None = declare_parameter(
        None, "The vectors of the periodic box of `network.nodes`, as rows.", "length"
    )
    nodes: InputTable | None = declare_parameter(
        None,
        "Table of x, y and, in 3D, z. With no table of edges, the edges are the Delaunay triangulation. "
        "A LAMMPS data file gives both nodes and edges.",
    )
    edges: InputTable | None = declare_parameter(
        None,
        "Table of the node indices a, b, and optionally rest_length, stiffness, trainable and, with a box, "
        "image_x, image_y and image_z.",
    )
    neighbors: InputTable | None = declare_parameter(
        None, "Table with a row of neighbour indices for each node, padded with -1."
    )
    first_index: Literal[0, 1] = declare_parameter(
        0, "The index of the first node in the input tables and in node pairs."
    )

    @model_validator(mode="before")
    @classmethod
    def _clear_generator_defaults(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("nodes") is not None:
            return {"size": None, "radius_ratio": None} | values
        return values

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if self.edges and self.neighbors:
            raise ValueError("give network.edges or network.neighbors, not both")
        if self.nodes is None and (self.edges or self.neighbors):
            raise ValueError("network.edges and network.neighbors need network.nodes")
        if self.nodes and (self.size or self.radius_ratio):
            raise ValueError(
                "network.size and network.radius_ratio generate a network, so not with network.nodes"
            )
        if self.box is not None and self.nodes is None:
            raise ValueError("network.box needs network.nodes. To generate a network, set network.periodic")
        if self.periodic and self.size and self.size < MIN_PERIODIC_NODES[self.dimension]:
            raise ValueError(
                f"network.size is {self.size}, and so the periodic box is too small for its edges. "
                f"Use at least {MIN_PERIODIC_NODES[self.dimension]} nodes"
            )
        if self.coordination:
            self._validate_coordination(self.coordination)
        if self.nodes is None and not (self.size and self.radius_ratio):
            raise ValueError("give network.size or network.nodes")
        return self

    def _validate_coordination(self, coordination: float) -> None:
        if self.nodes:
            raise ValueError("network.coordination prunes a generated network, so not with network.nodes")
        lower_limit, upper_limit = (4, 6) if self.dimension == 2 else (6, 15)
        if not lower_limit <= coordination < upper_limit:
            raise ValueError(
                f"network.coordination is {coordination:g}, but in {self.dimension} dimensions rigidity "
                f"needs {lower_limit}, and a generated network has less than {upper_limit}"
            )
        if self.dimension == 3 and (self.size or 0) > MAX_PRUNED_NODES_3D:
            raise ValueError(
                f"network.coordination has a limit of {MAX_PRUNED_NODES_3D:,} nodes in three dimensions, "
                f"and network.size is {self.size:,}"
            )
