"""Solves the symmetric system on the nodes, by a block LDL^T factorisation or by conjugate gradients."""

from collections.abc import Callable
from functools import cache, cached_property

import numpy as np

from solver.core.arrays import Floats, Integers
from solver.learning.linear.aggregation import Aggregation, build_aggregation
from solver.learning.linear.conjugate_gradients import DEFAULT_TOLERANCE, CgSolver, CgStatus
from solver.learning.linear.schur import assemble_node_matrix
from solver.learning.model.kernel_decorators import get_entry_point
from solver.learning.model.system import System
from solver.numerics.block_ldl import factorise_ldl, solve_ldl
from solver.numerics.block_pattern import Pattern, analyse_pattern

# Factorising a 3D network takes O(N^2) operations, so above these node counts CG is faster even than a factor
# that serves many solves. Stiff springs need more CG iterations.
MAX_FACTORISED_NODES_3D = {"soft": 1200, "stiff": 4000}
_MIN_STIFF_STIFFNESS = 10.0
# By dimension: the networks on which CG is faster than a factor that serves one or two solves. Near the
# isostatic coordination, 2 d, the softest motions are far from rigid and CG needs many more iterations.
MIN_CG_NODES = {2: 4000, 3: 1200}
_MIN_CG_COORDINATION = {2: 5.2, 3: 8.0}
MAX_CG_ITERATIONS = 2000
_MAX_CG_ITERATIONS_BEFORE_FACTORISING = 200

StepSolver = Callable[[Floats], Floats | None]


class NodeSolver:
    """The symbolic analysis of one graph, and the solvers for I + h K that use it.

    It holds no numerical factor, so results do not depend on how long an instance has been in use.

    Args:
        positions: The initial position of each node.
        links: The node pairs that the matrix couples.
        stiffness: The stiffness of a typical edge (1/time).

    Attributes:
        can_factorise: Whether a factorisation is affordable. If not, CG solves every system.
    """

    def __init__(self, positions: Floats, links: Integers, stiffness: float) -> None:
        self._positions, self._links, self._stiffness = positions, links, stiffness
        node_count, dimension = self._node_count, self._dimension = positions.shape
        max_nodes = MAX_FACTORISED_NODES_3D["stiff" if stiffness >= _MIN_STIFF_STIFFNESS else "soft"]
        self.can_factorise = dimension == 2 or node_count <= max_nodes
        is_well_connected = 2 * len(links) >= _MIN_CG_COORDINATION[dimension] * node_count
        self._is_cg_faster = node_count > MIN_CG_NODES[dimension] and is_well_connected

    @cached_property
    def diagonal_pattern(self) -> Pattern:
        """The layout of the diagonal blocks alone."""
        return analyse_pattern(
            self._node_count, self._links[:0], self._dimension, np.arange(self._node_count)
        )

    @cached_property
    def full_pattern(self) -> Pattern:
        """The layout of the complete factor."""
        return analyse_pattern(self._node_count, self._links, self._dimension)

    @cached_property
    def factorisation_cost(self) -> float:
        """The cost of one factorisation, in GMRES iterations, from operation counts."""
        counts = np.diff(self.full_pattern.column_start).astype(float)
        return float(self._dimension * (counts @ counts) / (4 * counts.sum() + 20 * len(self._links)))

    @cached_property
    def aggregation(self) -> Aggregation:
        """The aggregates of the two-level preconditioner."""
        return build_aggregation(self._positions, self._links)

    def compute_factor(self, system: System, pattern: Pattern, h: float) -> tuple[Floats, bool]:
        """Factorise I + h K at the last evaluation. Return the factor and whether it is positive definite."""
        values = pattern.allocate_values()
        assemble = get_entry_point(assemble_node_matrix, self._dimension, system, pattern, h, values)
        assemble(system, pattern, h, values)
        negative_pivots = get_entry_point(factorise_ldl, self._dimension, pattern, values)(pattern, values)
        return values, negative_pivots == 0

    def solve_implicit_step(self, system: System, h: float, rates: Floats) -> Floats | None:
        """Return the displacement (I / h + K)^-1 F, where F is the node block of `rates`.

        Return None if the step is too long: if the matrix is not positive definite, so that the step would
        head for a saddle point, or if CG does not converge and a factorisation is not affordable.
        """
        return self.create_step_solver(system, h)(rates)

    def create_step_solver(
        self,
        system: System,
        h: float,
        is_reused: bool = False,
        tolerance: float = DEFAULT_TOLERANCE,
        absolute_tolerance: float = 0.0,
    ) -> StepSolver:
        """Return `solve_implicit_step` as a function of `rates`, with one set-up for all calls.

        Args:
            system: The linearised network.
            h: The step size (time).
            is_reused: Whether many calls are expected, which favours a factorisation.
            tolerance: The relative residual at which CG stops.
            absolute_tolerance: The error of a displacement (length) at which CG stops sooner.
        """
        if self.can_factorise and (is_reused or not self._is_cg_faster):
            return self.create_direct_solver(system, h)
        cg_solver = CgSolver(system, self.aggregation, h, self._stiffness)
        max_iterations = _MAX_CG_ITERATIONS_BEFORE_FACTORISING if self.can_factorise else MAX_CG_ITERATIONS
        get_direct_solver = cache(lambda: self.create_direct_solver(system, h))

        def solve_step(rates: Floats) -> Floats | None:
            step = h * rates[: len(system.position)]
            status = cg_solver.solve(step, max_iterations, tolerance, absolute_tolerance)
            if status == CgStatus.ITERATION_LIMIT and self.can_factorise:
                return get_direct_solver()(rates)
            return step if status == CgStatus.CONVERGED else None

        return solve_step

    def create_direct_solver(self, system: System, h: float) -> StepSolver:
        """Return a solver like `create_step_solver`'s that uses a factorisation, whatever its cost."""
        pattern = self.full_pattern
        factor, is_definite = self.compute_factor(system, pattern, h)

        def solve_step(rates: Floats) -> Floats | None:
            if not is_definite:
                return None
            step = h * rates[: len(system.position)]
            get_entry_point(solve_ldl, self._dimension, pattern, factor, step)(pattern, factor, step)
            return step

        return solve_step
