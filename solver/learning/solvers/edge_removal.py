"""The effect of removing one edge on the inverse of the Hessian K, without a new factorisation.

Edge i has the stiffness k_i, and b_i maps node displacements to its extension. Its redundancy is
s_i = 1 - k_i b_i' K^-1 b_i. Removing it adds k_i z z' / s_i to K^-1, with z = K^-1 b_i, and so creates a
floppy mode if s_i = 0.
"""

from typing import NamedTuple

import numpy as np

from solver.core.arrays import Floats
from solver.errors import RunError
from solver.learning.linear.node_solver import NodeSolver
from solver.learning.model.system import System
from solver.learning.state.network import NetworkState
from solver.numerics.selected_inversion import invert_selected

_MAX_STEP, _MIN_STEP = 1e10, 1.0  # h k, where K + I / h is the regularised Hessian
_CG_TOLERANCE = 1e-8
_INDEFINITE_HESSIAN = "the network is not at a stable equilibrium: its Hessian is indefinite."


class Removal(NamedTuple):
    """The response to a unit pair of forces that stretches an edge, just before it was removed."""

    displacement: Floats  # z, flat
    extensions: Floats  # b_j' z of each edge j
    weight: float  # k_i / s_i


class HessianInverse:
    """Solves with the Hessian of a linearised `system`, and follows the removal of edges.

    Attributes:
        directions: The unit vector of each edge.
        stiffness: dT/dL of each edge (1/time), which is 0 once it is removed.
    """

    def __init__(self, system: System, node_solver: NodeSolver, typical_stiffness: float) -> None:
        self._system, self._node_solver, self._typical_stiffness = system, node_solver, typical_stiffness
        self.directions = np.column_stack(system.direction)
        self.stiffness = system.derivatives.tension_length.copy()
        self._removals: list[Removal] = []
        self._set_step(_MAX_STEP / typical_stiffness)

    @classmethod
    def from_state(cls, state: NetworkState) -> "HessianInverse":
        """Linearise `state` with its tensions and its pinned nodes."""
        state.linearise_springs()
        return cls(state.system, state.node_solver, state.typical_stiffness)

    def _set_step(self, step: float) -> None:
        if step * self._typical_stiffness < _MIN_STEP:
            raise RunError(_INDEFINITE_HESSIAN)
        self._step = step
        self._solve = self._node_solver.create_step_solver(self._system, step, True, _CG_TOLERANCE)

    def solve_displacement(self, forces: Floats) -> Floats:
        """Return the flat displacement K^-1 `forces` (length). `forces` must be 0 on the pinned nodes."""
        while (displacement := self._solve(forces)) is None:
            self._set_step(self._step / 8)
        for removal in self._removals:
            displacement += removal.weight * (removal.displacement @ forces) * removal.displacement
        return displacement

    def compute_relative_motion(self, displacement: Floats) -> Floats:
        """Return the displacement of each edge's second node minus that of its first, as rows."""
        by_node = displacement.reshape(-1, self.directions.shape[1])
        return by_node.take(self._system.second, axis=0) - by_node.take(self._system.first, axis=0)

    def compute_extensions(self, displacement: Floats) -> Floats:
        """Return the first-order extension of each edge under a flat `displacement`."""
        return np.einsum("ij,ij->i", self.compute_relative_motion(displacement), self.directions)

    def compute_redundancies(self) -> Floats:
        """Return s_i of every edge, by selected inversion of one factor. Call it before any removal."""
        system, pattern, directions = self._system, self._node_solver.full_pattern, self.directions
        blocks, is_definite = self._node_solver.compute_factor(system, pattern, self._step)
        if not is_definite:
            self._set_step(self._step / 8)
            return self.compute_redundancies()
        invert_selected(pattern, blocks)
        node_blocks = blocks[pattern.node_slot] * ~system.is_pinned[:, None, None]
        edge_blocks = blocks[pattern.edge_slot[: len(directions)]]
        compliances = node_blocks[system.first] + node_blocks[system.second] - 2 * edge_blocks
        return 1 - self._step * self.stiffness * np.einsum(
            "ea,eab,eb->e", directions, compliances, directions
        )

    def remove_edge(self, edge: int) -> Removal:
        """Take the axial stiffness of `edge` out of the Hessian."""
        system, direction = self._system, self.directions[edge]
        forces = np.zeros((len(system.is_pinned), len(direction)))
        forces[system.first[edge]], forces[system.second[edge]] = -direction, direction
        forces[system.is_pinned] = 0
        displacement = self.solve_displacement(forces.ravel())
        extensions, k = self.compute_extensions(displacement), self.stiffness[edge]
        removal = Removal(displacement, extensions, k / (1 - k * extensions[edge]))
        self._removals.append(removal)
        self.stiffness[edge] = 0
        return removal


class Rigidity:
    """The redundancies of a network without its tensions and pinned nodes, which could hide a floppy mode.

    Attributes:
        redundancies: s_i of each edge, between 0 and 1.
    """

    def __init__(self, state: NetworkState) -> None:
        released = state.copy()
        released.linearise_springs()
        released.system.tension.fill(0)
        released.system.is_pinned.fill(False)
        self._inverse = HessianInverse(released.system, state.node_solver, state.typical_stiffness)
        self.redundancies = self._inverse.compute_redundancies()

    def remove_edge(self, edge: int) -> None:
        """Update the redundancies: s_j -= k_j (b_j' z)^2 k_i / s_i."""
        removal = self._inverse.remove_edge(edge)
        self.redundancies -= removal.weight * self._inverse.stiffness * removal.extensions**2
