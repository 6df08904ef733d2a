"""A subdomain as a network of its own, and the exchange of state with the full network.

The neighbours of the interior nodes, the halo, are pinned. The edges that lead to them are softened until
they yield as much as the network beyond would (a Robin boundary condition). A constant load makes up for
the tension that they lose, so every interior node starts a cycle under the same force as in the network.
"""

from copy import copy

import numpy as np

from solver.core.arrays import Booleans, Integers
from solver.learning.solvers.equilibrium import take_backward_step
from solver.learning.state.inputs import Inputs
from solver.learning.state.network import NetworkState
from solver.learning.state.outputs import Outputs
from solver.learning.state.springs import Springs

MAX_NODE_FRACTION = 0.6  # a larger subdomain gains too little


class Subdomain:
    """Some nodes of `network`, with their edges and their halo.

    Args:
        network: The full network.
        is_interior: For each node, whether it is integrated. The nodes of the outputs are added.

    Attributes:
        state: The subdomain in its own numbering.
        edges: The index in `network` of each edge of `state`.
        dofs: The index in `network` of each degree of freedom of `state`.
        is_boundary: For each edge of `state`, whether it is softened.
        size: The number of interior nodes.
    """

    def __init__(self, network: NetworkState, is_interior: Booleans) -> None:
        self._network, system = network, network.system
        is_interior = is_interior.copy()
        is_interior[network.outputs.get_node_pairs(network.springs.edge_nodes)] = True
        self.size = int(np.count_nonzero(is_interior))
        self.edges = np.flatnonzero(is_interior[system.first] | is_interior[system.second])
        edge_nodes = network.springs.edge_nodes[self.edges]
        nodes = np.union1d(edge_nodes, np.flatnonzero(is_interior))
        self.dofs = (network.dimension * nodes[:, None] + np.arange(network.dimension)).ravel()
        is_free = is_interior[nodes] & ~system.is_pinned[nodes]
        self._is_free_dof = np.repeat(is_free, network.dimension)

        springs = _extract_springs(network, nodes, self.edges)
        is_halo = ~is_interior[nodes] & ~system.is_pinned[nodes]
        self.is_boundary = is_halo[springs.edge_nodes].any(axis=1)
        is_outermost = np.zeros(len(nodes), bool)
        is_outermost[springs.edge_nodes[self.is_boundary]] = True
        self._is_near_boundary = is_outermost[springs.edge_nodes].any(axis=1)
        springs.trainable = system.plastic[self.edges] * ~self.is_boundary

        inputs = Inputs(fixed_nodes=np.flatnonzero(~is_free))
        self.state = NetworkState(
            network.model, springs, inputs, _extract_outputs(network, nodes, self.edges)
        )

    def soften_boundary(self, factor: float) -> None:
        """Multiply the tension of the boundary edges by `factor`. Call `load_state` before a cycle."""
        self.state.springs.intact[self.is_boundary] = factor

    def load_state(self) -> None:
        """Copy the network's current state and drive into `state`."""
        network, state = self._network, self.state
        network.commit_increments()
        network.update_rates()
        state.y.fill(0)
        state.system.start_position[:] = network.system.start_position[self.dofs]
        state.learned[:] = network.learned[self.edges]
        state.motors[:] = network.motors[self.edges]
        state.protein[:] = network.protein[self.edges]
        state.outputs.set_drive(network.outputs.drive_force, network.outputs.drive_gain)
        state.outputs.cycle_goals[:] = network.outputs.cycle_goals

        state.system.external_force.fill(0)
        state.update_rates()
        missing_force = network.rates[self.dofs] - state.rates[: len(self.dofs)]
        state.system.external_force[:] = np.where(self._is_free_dof, missing_force, 0.0)
        state.update_rates()

    def compute_boundary_learning(self) -> float:
        """Return the norm of the change since `load_state` at the outermost nodes, over that on all edges."""
        change = self.state.learned - self._network.learned[self.edges]
        return float(np.linalg.norm(change[self._is_near_boundary]) / (np.linalg.norm(change) or 1.0))

    def store_state(self, duration: float) -> bool:
        """Copy `state` into the network, and let the rest of the network follow over `duration` (time).

        The network takes one backward Euler step, under a load that preserves the interior nodes' velocities.

        Returns:
            Whether that step has a stable solution.
        """
        network, state = self._network, self.state
        state.update_rates()
        free_dofs = self.dofs[self._is_free_dof]
        network.system.start_position[free_dofs] = state.system.start_position[self._is_free_dof]
        network.learned[self.edges] = state.learned
        network.springs.has_learned |= state.springs.has_learned
        network.y.fill(0)
        network.motors[self.edges] = state.motors * ~self.is_boundary
        network.protein[self.edges] = state.protein * ~self.is_boundary

        load = np.zeros(len(network.displacement))
        load[free_dofs] = -state.rates[: len(self.dofs)][self._is_free_dof]
        return take_backward_step(network, network.system.start_position.copy(), duration, load)


def grow_region(network: NetworkState, is_interior: Booleans, min_size: int) -> bool:
    """Add layers of neighbours to `is_interior`, in place: at least one, and up to `min_size` nodes.

    Returns:
        Whether the region reaches that size and is small enough to serve as a subdomain.
    """
    first, second = network.system.first, network.system.second
    while True:
        cut_edges = np.flatnonzero(is_interior.take(first) != is_interior.take(second))
        is_interior[first[cut_edges]] = is_interior[second[cut_edges]] = True
        size = int(np.count_nonzero(is_interior))
        if size >= min_size or not len(cut_edges):
            return min_size <= size <= MAX_NODE_FRACTION * len(is_interior)


def _extract_springs(network: NetworkState, nodes: Integers, edges: Integers) -> Springs:
    source, springs = network.springs, Springs()
    springs.edge_nodes = nodes.searchsorted(source.edge_nodes[edges])
    springs.origin, springs.has_learned = source.origin, False
    springs.initial_position, springs.position = source.initial_position[nodes], source.position[nodes]
    springs.initial_rest_length = source.initial_rest_length[edges]
    springs.initial_stiffness = source.initial_stiffness[edges]
    springs.rest_length, springs.stiffness = source.rest_length[edges], source.stiffness[edges]
    springs.intact = source.intact[edges]
    blocks_per_edge = (len(network.y) - len(network.displacement)) // len(network.learned)
    springs.unknowns = np.zeros(springs.position.size + blocks_per_edge * len(edges))
    return springs


def _extract_outputs(network: NetworkState, nodes: Integers, edges: Integers) -> Outputs:
    outputs = copy(network.outputs)
    outputs.target_edge[outputs.target_edge >= 0] = edges.searchsorted(outputs.edges)
    outputs.springless_pair = nodes.searchsorted(outputs.springless_pair)
    outputs.output_node = nodes.searchsorted(outputs.output_node)
    return outputs
