"""The interface to CVODE: BDF with preconditioned GMRES, or with an assembled sparse Jacobian."""

import ctypes
import io
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array, csc_matrix
from sksundae.cvode import CVODE, CVODEJacTimes, CVODEPrecond

from solver.core.arrays import Floats
from solver.errors import RunError

RateFunction = Callable[[float, Floats, Floats], None]  # (t, y, out): out = dy/dt

# Twice CVODE's default: a non-smooth right-hand side needs a few more, and a convergence failure costs many.
_MAX_NEWTON_ITERATIONS = 6
# Each failure divides the step by 4. After a restart, very stiff springs need more than the default 10.
_MAX_CONVERGENCE_FAILURES = 30

# scikit-sundae 1.2 aborts the process if a sparse solver is freed before its first factorisation. This set
# keeps a reference to each until it has taken a step, and the extra reference count outlives shutdown.
_UNFACTORISED_SOLVERS: set[CVODE] = set()
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_UNFACTORISED_SOLVERS))


class KrylovSolver(NamedTuple):
    """GMRES with left preconditioning. CVODE calls both functions directly, with its own signatures."""

    product: Callable[..., None]  # (t, y, rates, v, out): out = J v
    precondition: Callable[..., None]  # (t, y, rates, b, out, h, tolerance, side): out ~ (I - h J)^-1 b

    def build_options(self) -> dict[str, Any]:
        """Return the keyword arguments of `CVODE` that select this linear solver."""
        return {
            "linsolver": "gmres",
            "jactimes": CVODEJacTimes(None, self.product),
            "precond": CVODEPrecond(None, self.precondition, "left"),
        }


class DirectSolver(NamedTuple):
    """SuperLU on the Jacobian at the last evaluation, whose nonzero entries all lie within `pattern`."""

    jacobian: Callable[[], csc_array]
    pattern: csc_array

    def build_options(self) -> dict[str, Any]:
        """Return the keyword arguments of `CVODE` that select this linear solver."""
        pattern = csc_matrix(self.pattern)
        pattern.sort_indices()
        pattern.indices, pattern.indptr = pattern.indices.astype(np.int32), pattern.indptr.astype(np.int32)
        columns = np.repeat(np.arange(pattern.shape[1]), np.diff(pattern.indptr))

        def fill_jacobian(time: float, y: Floats, rates: Floats, entries: Floats) -> None:
            entries[:] = self.jacobian()[pattern.indices, columns]

        return {"linsolver": "sparse", "sparsity": pattern, "jacfn": fill_jacobian}


class Cvode:
    """A restartable BDF integrator for dy/dt = rates(t, y). The CVODE object is created on first use."""

    def __init__(
        self,
        rates: RateFunction,
        linear_solver: KrylovSolver | DirectSolver,
        *,
        rtol: float,
        atol: Floats,
        first_step: float,
        max_order: int,
        max_steps: int,
    ) -> None:
        self._options = linear_solver.build_options() | {
            "rhsfn": rates,
            "rtol": rtol,
            "atol": atol.tolist(),  # scikit-sundae type-checks each element, which is fastest in a list
            "first_step": first_step,
            "max_order": max_order,
            "max_num_steps": max_steps,
            "max_nonlin_iters": _MAX_NEWTON_ITERATIONS,
            "max_conv_fails": _MAX_CONVERGENCE_FAILURES,
        }
        self._is_sparse = isinstance(linear_solver, DirectSolver)
        self._solver: Any = None
        self._pending_restart: tuple[float, Floats] | None = None

    def restart_at(self, time: float, y: Floats) -> None:
        """Discard the step history and start from y at `time`, as any discontinuity requires."""
        self._pending_restart = time, y.copy()

    def advance_to(self, time: float, limit: float) -> Floats:
        """Return the solution at `time`. CVODE may step past it and interpolate, but never past `limit`.

        Raises:
            RunError: If CVODE fails.
        """
        if self._pending_restart:
            self._initialise_solver(*self._pending_restart)
            self._pending_restart = None
        with redirect_stdout(io.StringIO()):  # scikit-sundae prints a failure as well as returning it
            result = self._solver.step(time, tstop=limit)
        if not result.success:
            raise RunError(f"CVODE stopped at time {result.t:.6g}: {result.message}")
        _UNFACTORISED_SOLVERS.discard(self._solver)
        return result.y

    def _initialise_solver(self, time: float, y: Floats) -> None:
        # A sparse solver leaks memory at each repeated `init_step`, so it is replaced instead.
        if self._solver is None or self._is_sparse:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Custom sparse Jacobian")
                self._solver = CVODE(**self._options)
            if self._is_sparse:
                _UNFACTORISED_SOLVERS.add(self._solver)
        self._solver.init_step(time, y)
