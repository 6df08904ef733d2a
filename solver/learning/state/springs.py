"""The nodes and edges of a network in training."""

from typing import Self

import numpy as np

from solver.core.arrays import Arrays, Floats, Integers
from solver.core.state import Stateful, declare_result, declare_state
from solver.errors import RunError
from solver.learning.model.parameters import ModelParameters
from solver.network.springs import SpringNetworkData


class Springs(Stateful):
    """The state of the network between two cycles. `copy.copy` returns an independent state."""

    edge_nodes: Integers = declare_result("edge end", "1", "nodes of the edge, counted from 0")
    initial_position: Floats = declare_result("node component", "length", "position before training")
    initial_rest_length: Floats = declare_result("edge", "length", "rest length before training")
    rest_length: Floats = declare_result("edge", "length", "rest length")
    initial_stiffness: Floats = declare_result("edge", "1/time", "stiffness before training")
    stiffness: Floats = declare_result("edge", "1/time", "stiffness")
    intact: Floats = declare_result("edge", "1", "1, or 0 for an edge that is severed at the end")
    trainable: Floats = declare_result(
        "edge", "1", "1, or 0 for an edge that may not learn. Absent if every edge may learn"
    )
    reference_position: Floats = declare_result(
        "node component", "length", "position from which node displacements and non-edge strains are measured"
    )
    box: Floats = declare_result("box_vector component", "length", "vectors of the periodic box")
    edge_image: Floats = declare_result(  # not integers, in which -1 marks a missing value
        "edge component", "1", "periodic image of the edge's second node, in box vectors"
    )
    origin: Floats = declare_state()  # the centroid; subtracting it avoids cancellation in the forces
    position: Floats = declare_state()  # relative to `origin`
    untrained_position: Floats = declare_state()  # under the first input, relative to `origin`
    unknowns: Floats = declare_state()  # the vector y; see `model.system`
    has_learned: bool = declare_state()

    def initialise(self, network: SpringNetworkData, model: ModelParameters) -> Self:
        """Set the untrained state from `network`, and return self.

        Raises:
            RunError: If stiffnesses are learned, and the network's are outside the model's bounds.
        """
        edge_count = len(network.edges)
        stiffness = network.stiffnesses
        if stiffness is None:
            stiffness = np.full(edge_count, model.stiffness)
        low, high = model.stiffness_bounds
        if model.learns_stiffness and not low <= stiffness.min() <= stiffness.max() <= high:
            raise RunError(
                f"the network's stiffnesses, {stiffness.min():.3g} to {stiffness.max():.3g}, are outside the "
                f"bounds {low:.3g} to {high:.3g}. Set model.stiffness, min_stiffness or max_stiffness."
            )
        self.edge_nodes = network.edges
        if network.box is not None and network.images is not None:
            self.box, self.edge_image = network.box, network.images.astype(float)
        self.intact = np.ones(edge_count)
        self.trainable = np.ones(edge_count) if network.trainable is None else network.trainable.astype(float)
        self.initial_position = network.positions
        self.origin = network.positions.mean(axis=0)
        self.position = network.positions - self.origin
        self.initial_rest_length, self.rest_length = network.rest_lengths, network.rest_lengths.copy()
        self.initial_stiffness, self.stiffness = stiffness, stiffness.copy()
        unknowns_per_edge = 3 if model.protein == "dynamic" else 2
        self.unknowns = np.zeros(network.positions.size + unknowns_per_edge * edge_count)
        self.has_learned = False
        return self

    @property
    def is_periodic(self) -> bool:
        """Whether the network fills a periodic box."""
        return hasattr(self, "box")

    def get_results(self) -> Arrays:
        """Return the result variables, without `trainable` if every edge may learn."""
        results = super().get_results()
        if self.trainable.all():
            del results["trainable"]
        return results

    def __copy__(self) -> "Springs":
        other = Springs()
        vars(other).update(vars(self))
        for name in ("position", "rest_length", "stiffness", "intact", "unknowns"):
            setattr(other, name, getattr(self, name).copy())
        return other

    def reset_training(self) -> None:
        """Restore the untrained network under its first input, in place: `System` shares these arrays."""
        self.position[:] = self.untrained_position
        self.intact[:] = 1
        self.rest_length[:] = self.initial_rest_length
        self.stiffness[:] = self.initial_stiffness

    def build_initial_network(self) -> SpringNetworkData:
        """Return the geometry and rest lengths before training."""
        box, images = (self.box, self.edge_image) if self.is_periodic else (None, None)
        return SpringNetworkData(
            self.initial_position, self.edge_nodes, self.initial_rest_length, box=box, images=images
        )
