"""Preconditioners for CVODE's GMRES: the Schur complement on the nodes, solved by a factor or by CG."""

from dataclasses import dataclass
from math import log, nan
from typing import Protocol

from solver.core.arrays import Floats
from solver.learning.linear.coarse_space import CoarseSpace
from solver.learning.linear.conjugate_gradients import CgSolver, CgStatus
from solver.learning.linear.node_solver import MAX_CG_ITERATIONS
from solver.learning.linear.schur import apply_preconditioner, eliminate_edges, substitute_edges
from solver.learning.model.kernel_decorators import get_entry_point
from solver.learning.state.network import NetworkState
from solver.numerics.block_pattern import Pattern

# Below this node count a factorisation costs about one GMRES iteration, so step sizes are binned finely.
_SMALL_NODE_COUNT = 400
_STEP_RATIO, _SMALL_NETWORK_STEP_RATIO = 4.0, 2**0.5  # between neighbouring bins
_EXPECTED_SOLVES = 3  # in one GMRES call with an up-to-date factor


class Preconditioner(Protocol):
    """An approximate inverse of I - h J."""

    def clear(self) -> None:
        """Discard all cached data, after edges were cut or reconnected or nodes moved far."""

    def prepare(self, h: float) -> None:
        """Set up for one GMRES call at the step size `h`."""

    def solve(self, h: float, b: Floats, z: Floats) -> None:
        """Set `z` to an approximation of (I - h J)^-1 `b`."""


@dataclass(slots=True)
class _Factor:
    pattern: Pattern
    values: Floats
    step: float
    excess_solves: int = 0  # above _EXPECTED_SOLVES, summed over GMRES calls


class FactorCachePreconditioner:
    """Caches one factor for each bin of step sizes.

    A factor goes stale as edges cross the learning threshold. It is recomputed once the additional GMRES
    iterations have cost as much as a factorisation.
    """

    def __init__(self, state: NetworkState) -> None:
        self._system, self._node_solver = state.system, state.node_solver
        self._stiffness = state.typical_stiffness
        is_small = len(state.system.is_pinned) < _SMALL_NODE_COUNT
        self._step_ratio = _SMALL_NETWORK_STEP_RATIO if is_small else _STEP_RATIO
        # Over a shorter step the coupling between nodes is weak, and the diagonal blocks suffice.
        self._min_coupled_step = 0.0 if is_small else 0.25 / self._stiffness

        self._factors: dict[int, _Factor] = {}
        diagonal = state.node_solver.diagonal_pattern
        self._factor = _Factor(diagonal, diagonal.allocate_values(), 1.0)
        self._solve_count, self._scale = 0, 1.0
        example = (state.system, diagonal, self._factor.values, 1.0, 1.0, state.y, state.y)
        self._apply = get_entry_point(apply_preconditioner, state.dimension, *example)

    def clear(self) -> None:
        """Discard the cached factors."""
        self._factors.clear()

    def prepare(self, h: float) -> None:
        """Select the factor for the step size `h`, and recompute it if it is missing or stale."""
        self._factor.excess_solves += max(self._solve_count - _EXPECTED_SOLVES, 0)
        self._solve_count = 0
        level = round(log(h * self._stiffness, self._step_ratio))
        factor = self._factors.get(level)
        if factor is None or factor.excess_solves >= self._node_solver.factorisation_cost:
            factor = self._compute_factor(self._step_ratio**level / self._stiffness)
        self._factor = self._factors[level] = factor
        node_rate = 4 * self._stiffness  # relaxation rate of a typical node
        self._scale = (1 + node_rate * factor.step) / (1 + node_rate * h)

    def solve(self, h: float, b: Floats, z: Floats) -> None:
        """Set `z` to an approximation of (I - h J)^-1 `b`, from the selected factor."""
        self._solve_count += 1
        self._apply(self._system, self._factor.pattern, self._factor.values, self._scale, h, b, z)

    def _compute_factor(self, step: float) -> _Factor:
        node_solver = self._node_solver
        pattern = node_solver.full_pattern if step >= self._min_coupled_step else node_solver.diagonal_pattern
        return _Factor(pattern, node_solver.compute_factor(self._system, pattern, step)[0], step)


class CgPreconditioner:
    """Solves the Schur complement by two-level CG, for networks that are too costly to factorise.

    It caches one coarse level for each bin of step sizes.
    """

    _cg_solver: CgSolver

    def __init__(self, state: NetworkState) -> None:
        self._system = system = state.system
        self._aggregation, self._stiffness = state.node_solver.aggregation, state.typical_stiffness
        self._coarse_spaces: dict[int, CoarseSpace | None] = {}
        dimension = state.dimension
        self._eliminate = get_entry_point(eliminate_edges, dimension, system, 1.0, 1.0, state.y, state.y)
        self._substitute = get_entry_point(substitute_edges, dimension, system, 1.0, state.y, state.y)

    def clear(self) -> None:
        """Discard the cached coarse levels."""
        self._coarse_spaces.clear()

    def prepare(self, h: float) -> None:
        """Assemble the Schur complement for the step size `h`."""
        level = round(log(h * self._stiffness, _STEP_RATIO))
        coarse_space = self._coarse_spaces.get(level)
        self._cg_solver = CgSolver(self._system, self._aggregation, h, self._stiffness, coarse_space)
        self._coarse_spaces[level] = self._cg_solver.coarse_space

    def solve(self, h: float, b: Floats, z: Floats) -> None:
        """Set `z` to an approximation of (I - h J)^-1 `b`, or to NaN if CG fails."""
        self._eliminate(self._system, 1.0, h, b, z)
        if self._cg_solver.solve(z[: len(self._system.position)], MAX_CG_ITERATIONS) != CgStatus.CONVERGED:
            z.fill(nan)  # CVODE then tries a shorter step
        self._substitute(self._system, h, b, z)
