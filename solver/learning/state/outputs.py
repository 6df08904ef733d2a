"""The outputs of a task: the edges and nodes that it reads and drives."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from solver.core.arrays import Arrays, Booleans, Floats, Integers
from solver.core.state import Stateful, declare_result, declare_state
from solver.learning.state.pairs import NO_NODES, NO_PAIRS, DirectedNodes, NonEdgePairs

if TYPE_CHECKING:
    from solver.learning.model.system import System


class Outputs(Stateful):
    """The targets: node pairs, with or without an edge, followed by output nodes.

    An output value e is an edge's strain, the change in a pair's distance, or a node's displacement along its
    direction. The drive opposes it with the tension saw(t) (force + gain e).
    """

    target_edge: Integers = declare_result("target", "1", "edge of the target, or -1 if it has none")
    springless_pair: Integers = declare_result(
        "pair end", "1", "nodes of a target that no edge joins, counted from 0"
    )
    output_node: Integers = declare_result(
        "output", "1", "output node, counted from 0. These are the last targets"
    )
    output_direction: Floats = declare_result(
        "output component", "1", "direction along which the node is read"
    )
    references: Floats = declare_state()  # distance or coordinate at which each non-edge output is zero
    drive_force: Floats = declare_state()
    drive_gain: Floats = declare_state()
    cycle_goals: Floats = declare_state()  # in the current cycle; NaN for an output without a goal

    def __init__(
        self, edges: ArrayLike = (), pairs: NonEdgePairs = NO_PAIRS, nodes: DirectedNodes = NO_NODES
    ) -> None:
        """Create undriven outputs. `edges` contains -1 at the index of each of `pairs`."""
        self.target_edge = np.append(np.array(edges, dtype=np.int64), np.full(len(nodes.indices), -1))
        self.springless_pair = pairs.nodes
        self.output_node, self.output_direction = nodes.indices, nodes.directions
        node_references = (nodes.directions * nodes.reference_positions).sum(axis=1)
        self.references = np.append(pairs.distances, node_references)
        self.drive_force, self.drive_gain = np.zeros(self.count), np.zeros(self.count)
        self.cycle_goals = np.full(self.count, np.nan)

    def __copy__(self) -> "Outputs":
        other = Outputs()
        vars(other).update({name: values.copy() for name, values in vars(self).items()})
        return other

    def get_results(self) -> Arrays:
        """Return the result variables that are not empty."""
        return {name: values for name, values in super().get_results().items() if values.size}

    @property
    def count(self) -> int:
        """The number of targets, including output nodes."""
        return len(self.target_edge)

    @property
    def edges(self) -> Integers:
        """The indices of the target edges."""
        return self.target_edge[self.target_edge >= 0]

    @property
    def has_goal(self) -> Booleans:
        """For each output, whether it has a goal in the current cycle."""
        return ~np.isnan(self.cycle_goals)

    def get_node_pairs(self, edge_nodes: Integers) -> Integers:
        """Return the node pair of each target. An output node is paired with itself."""
        pairs = edge_nodes[self.target_edge]
        pairs[self.target_edge < 0] = self._get_non_edge_pairs()
        return pairs

    def _get_non_edge_pairs(self) -> Integers:
        return np.concatenate([self.springless_pair, np.column_stack([self.output_node] * 2)])

    def build_non_edge_records(self, dtype: np.dtype[Any]) -> NDArray[Any]:
        """Return the kernels' record of each non-edge output, node pairs first."""
        pair_count = len(self.springless_pair)
        records = np.zeros(len(self.references), dtype)
        records["output"] = np.flatnonzero(self.target_edge < 0)
        records["reference"] = self.references
        records["first"], records["second"] = self._get_non_edge_pairs().T
        records["is_pair"][:pair_count] = 1
        records["direction"][pair_count:, : self.output_direction.shape[1]] = self.output_direction
        return records

    def get_values(self, system: "System") -> Floats:
        """Return the value of each output at the last evaluation, as a length."""
        values = system.length[self.target_edge] - system.rest_length[self.target_edge]
        if len(system.non_edges):
            values[system.non_edges["output"]] = system.non_edges["value"]
        return values

    def get_rest_lengths(self, rest_length: Floats) -> Floats:
        """Return each target's rest length, from those of all edges. It is infinite for an output node."""
        lengths = rest_length[self.target_edge]
        lengths[self.target_edge < 0] = self.references
        lengths[self.count - len(self.output_node) :] = np.inf
        return lengths

    def set_drive(self, force: Floats | float, gain: Floats | float) -> None:
        """Set the drive T = saw(t) (force + gain e) in place, because `System` shares these arrays."""
        self.drive_force[:] = force
        self.drive_gain[:] = gain

    def set_goal_drive(self, goals: Floats, amplitude: float, is_driven: Booleans | bool = True) -> None:
        """Drive the outputs selected by `is_driven` towards `goals`: T = amplitude saw(t) (e - e*)."""
        gain = np.where(is_driven, amplitude, 0.0)
        self.set_drive(-gain * goals, gain)
        self.cycle_goals[:] = np.where(is_driven, goals, np.nan)

    def compute_residuals(self, system: "System") -> Floats:
        """Return e - e* for each output, or 0 if it has no goal in this cycle."""
        return np.where(self.has_goal, self.get_values(system) - self.cycle_goals, 0.0)

    def compute_drive_forces(self, system: "System") -> Floats:
        """Return the drive's tension on each output at saw(t) = 1, for the current output values."""
        return self.drive_force + self.drive_gain * self.get_values(system)

    def compute_gradient(self, system: "System", weights: Floats) -> Floats:
        """Return the flat gradient of sum(weights e) with respect to the positions; 0 on pinned nodes."""
        gradient = np.zeros((len(system.is_pinned), len(system.direction)))
        if len(edges := self.edges):
            direction = np.column_stack([axis[edges] for axis in system.direction])
            terms = weights[self.target_edge >= 0, None] * direction
            np.add.at(gradient, system.second[edges], terms)
            np.add.at(gradient, system.first[edges], -terms)
        if len(records := system.non_edges):
            terms = weights[records["output"], None] * records["direction"][:, : len(system.direction)]
            np.add.at(gradient, records["second"], terms)
            np.add.at(gradient, records["first"], -records["is_pair"][:, None] * terms)
        gradient[system.is_pinned] = 0
        return gradient.ravel()

    def compute_changes(self, system: "System", motion: Floats) -> Floats:
        """Return the first-order change of each output under a flat node motion."""
        node_motion, edges = motion.reshape(len(system.is_pinned), -1), self.target_edge
        relative = node_motion[system.second[edges]] - node_motion[system.first[edges]]
        changes = (relative.T * [axis[edges] for axis in system.direction]).sum(axis=0)
        if len(records := system.non_edges):
            first_motion = records["is_pair"][:, None] * node_motion[records["first"]]
            relative = node_motion[records["second"]] - first_motion
            directions = records["direction"][:, : node_motion.shape[1]]
            changes[records["output"]] = (relative * directions).sum(axis=1)
        return changes

    def compute_potential(self, system: "System") -> float:
        """Return the drive's potential U = sum(force e + gain e^2 / 2). Its tension is saw(t) dU/de."""
        values = self.get_values(system)
        return float(values.dot(self.drive_force + self.drive_gain * values / 2))
