"""The implicit stepper: CVODE applied to the equations of the network."""

import numpy as np

from solver.core.arrays import Floats
from solver.core.heartbeat import send_heartbeat
from solver.errors import RunError
from solver.learning.linear.jacobian import apply_jacobian, assemble_jacobian, compute_jacobian_sparsity
from solver.learning.linear.secants import apply_secants
from solver.learning.model.kernel_decorators import get_entry_point
from solver.learning.model.system import split_blocks
from solver.learning.solvers.preconditioners import (
    CgPreconditioner,
    FactorCachePreconditioner,
    Preconditioner,
)
from solver.learning.solvers.tolerances import ErrorControl, Tolerances
from solver.learning.state.network import NetworkState
from solver.numerics.cvode import Cvode, DirectSolver, KrylovSolver, RateFunction

_EDGE_CYCLES_PER_SECOND = 50_000


class ImplicitStepper:
    """A `Stepper` with two CVODE solvers: one for the transient after a restart, and one for the rest.

    With `is_direct`, Newton's method uses SuperLU on the assembled Jacobian instead of GMRES.
    """

    def __init__(self, state: NetworkState, control: ErrorControl, is_direct: bool = False) -> None:
        self._state, self.ramp_width = state, control.ramp_width
        self.cycle_cost = len(state.motors) / _EDGE_CYCLES_PER_SECOND
        self._preconditioner: Preconditioner = (
            FactorCachePreconditioner(state) if state.node_solver.can_factorise else CgPreconditioner(state)
        )
        rates, linear_solver = (
            _build_direct_callbacks(state)
            if is_direct
            else _build_gmres_callbacks(state, self._preconditioner)
        )

        def create_solver(tolerances: Tolerances) -> Cvode:
            return Cvode(
                rates,
                linear_solver,
                rtol=tolerances.relative,
                atol=build_absolute_tolerances(state, tolerances),
                first_step=tolerances.first_step,
                max_order=control.max_order,
                max_steps=control.max_steps,
            )

        self._transient_solver = create_solver(control.transient_tolerances)
        self._steady_solver = create_solver(control.steady_tolerances)
        self._active_solver = self._transient_solver
        self._transient_duration, self._transient_end = control.transient_duration, np.inf

    def restart_at(self, time: float) -> None:
        """Start a new transient from the current y at `time`."""
        self._transient_end = time + self._transient_duration
        self._active_solver = self._transient_solver
        self._active_solver.restart_at(time, self._state.y)

    def invalidate_geometry(self) -> None:
        """Discard the preconditioner's factorisations."""
        self._preconditioner.clear()

    def advance_to(self, time: float, limit: float) -> None:
        """Integrate up to `time`, and check for collapsed edges if it equals `limit` or CVODE fails."""
        state = self._state
        try:
            state.y[:] = self._solve_until(time, limit)
        except RunError:
            state.check_collapse()
            raise
        state.update_rates(time)
        if time == limit:
            state.check_collapse()

    def _solve_until(self, time: float, limit: float) -> Floats:
        """Return y at `time`. The steady solver takes over only if a long enough interval remains for it."""
        transient_end = self._transient_end
        if self._active_solver is self._steady_solver or limit < transient_end + self._transient_duration:
            return self._active_solver.advance_to(time, limit)
        if time <= transient_end * (1 + 1e-12):
            return self._transient_solver.advance_to(min(time, transient_end), transient_end)
        y = self._transient_solver.advance_to(transient_end, transient_end)
        self._active_solver = self._steady_solver
        self._active_solver.restart_at(transient_end, y)
        return self._active_solver.advance_to(time, limit)


def build_absolute_tolerances(state: NetworkState, tolerances: Tolerances) -> Floats:
    """Return CVODE's absolute tolerance for each entry of y, in that entry's units."""
    atol = np.full(len(state.y), tolerances.others)
    nodes, motors, learned, _ = split_blocks(state.system, atol)
    nodes.fill(tolerances.length)
    motors.fill(tolerances.motors)
    learned.fill(
        tolerances.others * state.typical_stiffness if state.model.learns_stiffness else tolerances.length
    )
    return atol


def _build_gmres_callbacks(
    state: NetworkState, preconditioner: Preconditioner
) -> tuple[RateFunction, KrylovSolver | DirectSolver]:
    """Return the right-hand side, and GMRES with the matrix-free Jacobian."""
    system, evaluate_rates = state.system, state.evaluate_rates
    multiply = get_entry_point(apply_jacobian, state.dimension, system, state.y, state.y)
    set_secants = get_entry_point(apply_secants, state.dimension, system, 1.0, state.y, state.y)
    is_new_iteration = False

    def compute_rates(time: float, y: Floats, out: Floats) -> None:
        nonlocal is_new_iteration
        evaluate_rates(system, time, y, out, True)
        is_new_iteration = True

    def multiply_jacobian(time: float, y: Floats, rates: Floats, vector: Floats, out: Floats) -> None:
        multiply(system, vector, out)

    def precondition_residual(
        time: float, y: Floats, rates: Floats, b: Floats, z: Floats, h: float, tolerance: float, side: int
    ) -> None:
        nonlocal is_new_iteration
        if is_new_iteration:  # the first call of a GMRES solve, so b is the Newton residual
            send_heartbeat()
            set_secants(system, h, y, b)
            preconditioner.prepare(h)
            is_new_iteration = False
        preconditioner.solve(h, b, z)

    return compute_rates, KrylovSolver(multiply_jacobian, precondition_residual)


def _build_direct_callbacks(state: NetworkState) -> tuple[RateFunction, KrylovSolver | DirectSolver]:
    """Return the right-hand side, and SuperLU with the assembled Jacobian."""

    def compute_rates(time: float, y: Floats, out: Floats) -> None:
        state.evaluate_rates(state.system, time, y, out, True)
        state.rates[:] = out
        send_heartbeat()

    return compute_rates, DirectSolver(
        lambda: assemble_jacobian(state.system, state.rates),
        compute_jacobian_sparsity(state.system, state.rates),
    )
