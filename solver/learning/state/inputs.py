"""The inputs of a task: the edges and nodes on which it imposes values."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from solver.core.arrays import Arrays, Booleans, Floats, Integers
from solver.core.state import Stateful, declare_result, declare_state
from solver.errors import RunError
from solver.learning.state.pairs import NO_NODES, DirectedNodes

if TYPE_CHECKING:
    from solver.learning.model.system import System


class Inputs(Stateful):
    """The sources (edges first, then input nodes) and the fixed nodes.

    An input value is the strain of a source edge, or the displacement or the force of an input node along its
    direction. All of these nodes are pinned, except those with a force.
    """

    source_edge: Integers = declare_result("source", "1", "edge of the source, or -1 for an input node")
    input_node: Integers = declare_result(
        "input", "1", "input node, counted from 0. These are the last sources"
    )
    input_displacement: Floats = declare_result(
        "input component", "length", "displacement of the input node, or 0"
    )
    input_force: Floats = declare_result("input component", "force", "force on the input node, or 0")
    fixed_node: Integers = declare_result("fixed", "1", "fixed node, counted from 0")
    input_reference_position: Floats = declare_state()  # of the input nodes at zero input
    force_fractions: Floats = declare_state()  # the current multiple of each row of `input_force`

    def __init__(
        self,
        edges: ArrayLike = (),
        fixed_nodes: ArrayLike = (),
        nodes: DirectedNodes = NO_NODES,
        is_forced: ArrayLike = False,
    ) -> None:
        """`is_forced` marks the input `nodes` whose vectors are forces, and not displacements."""
        self.source_edge = np.append(np.array(edges, dtype=np.int64), np.full(len(nodes.indices), -1))
        self.fixed_node = np.array(fixed_nodes, dtype=np.int64)
        self.input_node, vectors, self.input_reference_position = nodes
        is_force_row = np.reshape(is_forced, (-1, 1))
        self.input_displacement, self.input_force = (
            np.where(is_force_row, 0.0, vectors),
            np.where(is_force_row, vectors, 0.0),
        )
        self.force_fractions = np.zeros(len(vectors))

    def get_results(self) -> Arrays:
        """Return the result variables that are not empty."""
        return {name: values for name, values in super().get_results().items() if values.size}

    @property
    def count(self) -> int:
        """The number of sources, including input nodes."""
        return len(self.source_edge)

    @property
    def edges(self) -> Integers:
        """The indices of the source edges."""
        return self.source_edge[: self.count - len(self.input_node)]

    @property
    def input_sizes(self) -> Floats:
        """The magnitude of each input node's displacement or force."""
        return np.linalg.norm(self.input_displacement + self.input_force, axis=1)

    @property
    def is_forced(self) -> Booleans:
        """For each input node, whether its input is a force."""
        return np.asarray(self.input_force.any(axis=1))

    def set_forces(self, values: Floats, external_force: Floats) -> None:
        """Set the forces to those of the input `values`, here and in the flat array `external_force`."""
        self.force_fractions = values[len(self.edges) :] / self.input_sizes
        self.write_forces(external_force)

    def write_forces(self, external_force: Floats) -> None:
        """Write the current force of each input node that has one to the flat array `external_force`."""
        is_forced, dimension = self.is_forced, self.input_force.shape[1]
        dofs = dimension * self.input_node[is_forced, None] + np.arange(dimension)
        external_force[dofs] = (self.force_fractions[:, None] * self.input_force)[is_forced]

    def release_sources(self) -> "Inputs":
        """Return new inputs that keep only the fixed nodes."""
        return Inputs(fixed_nodes=self.fixed_node)

    def get_pinned_pairs(self, edge_nodes: Integers) -> Integers:
        """Return the node pair of each source edge, then each other pinned node paired with itself."""
        single_nodes = np.concatenate([self.input_node[~self.is_forced], self.fixed_node])
        return np.concatenate([edge_nodes[self.edges], np.column_stack([single_nodes, single_nodes])])

    def compute_motion(self, system: "System", values: Floats, min_length: Floats) -> Floats:
        """Return the flat node motion that sets the inputs to `values`.

        The two nodes of a source edge move symmetrically along it.

        Raises:
            RunError: If a source edge would be no longer than its entry in `min_length`.
        """
        edges = self.edges
        strains, displacements = values[: len(edges)], values[len(edges) :]
        is_collapsed = system.rest_length[edges] + strains <= min_length[edges]
        if is_collapsed.any():
            source = is_collapsed.argmax()
            raise RunError(
                f"the input strain {strains[source]:.3g} would shorten a source of rest length "
                f"{system.rest_length[edges[source]]:.3g} to nothing. Use a smaller strain."
            )
        direction = np.column_stack([axis[edges] for axis in system.direction])
        extensions = strains - (system.length[edges] - system.rest_length[edges])
        end_motion = extensions[:, None] * direction / 2
        motion = np.zeros((len(system.is_pinned), len(system.direction)))
        motion[system.first[edges]] = -end_motion
        motion[system.second[edges]] = end_motion
        if len(displacements):
            fractions = displacements / self.input_sizes
            new_position = self.input_reference_position + fractions[:, None] * self.input_displacement
            motion[self.input_node] = new_position - system.position.reshape(motion.shape)[self.input_node]
            motion[self.input_node[self.is_forced]] = 0
        return motion.ravel()
