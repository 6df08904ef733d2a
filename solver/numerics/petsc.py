"""PETSc's initialisation, and sequential PETSc matrices with their Cholesky factors."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array

from solver.core.arrays import Floats, Integers
from solver.core.rank_group import RankGroup
from solver.errors import RunError
from solver.numerics.block_pattern import compute_minimum_degree_order

Operator = Callable[[Floats], Floats]

# From this matrix size, CHOLMOD is faster than PETSc's built-in Cholesky factorisation.
MIN_CHOLMOD_SIZE = 15_000
MAX_CHOLMOD_ENTRIES = 1.7e9  # of a factor: the limit of 32-bit indices, allowing for supernodal padding

_ZERO_PIVOT_ERROR_CODE = 81  # PETSC_ERR_MAT_CH_ZRPVT
_INDEFINITE_MESSAGE = "the stiffness matrix is not positive definite in double precision."


@cache
def import_petsc() -> Any:
    """Initialise PETSc on first use, and return the module `petsc4py.PETSc`.

    PETSc's world is this rank alone, since other ranks may never use it. It does not read the command line
    or install signal handlers.
    """
    import petsc4py

    mpi = sys.modules.get("mpi4py.MPI")
    petsc4py.init(["cytomech", "-no_signal_handler"], comm=mpi.COMM_SELF if mpi else None)
    from petsc4py import PETSc

    return PETSc


def get_petsc_communicator(group: RankGroup) -> Any:
    """Return the `PETSc.Comm` of `group`, on which to create its distributed matrices and vectors."""
    petsc = import_petsc()
    return petsc.COMM_SELF if group.mpi_communicator is None else petsc.Comm(group.mpi_communicator)


@contextmanager
def unwrap_callback_errors() -> Iterator[None]:
    """Raise the original exception of a Python callback, which petsc4py wraps in `PETSc.Error`."""
    try:
        yield
    except import_petsc().Error as error:
        if error.__cause__ is None:
            raise
        raise error.__cause__ from None


@contextmanager
def create_product_operator(matrix: csr_array) -> Iterator[Operator]:
    """Yield the operator x -> `matrix` x, which is valid inside the block."""
    with ExitStack() as cleanup:
        petsc_matrix = _create_matrix(matrix, cleanup)
        yield _wrap_operator(petsc_matrix.mult, petsc_matrix, cleanup)


@contextmanager
def factorise_cholesky(matrix: csr_array, is_dissected: bool = False) -> Iterator[Operator]:
    """Yield the operator b -> `matrix`^-1 b, which is valid inside the block.

    Args:
        matrix: A symmetric positive definite matrix, already in a fill-reducing order.
        is_dissected: Whether that order is a nested dissection. CHOLMOD is then used at any size, and does
            not search for a better order.

    Raises:
        RunError: If the matrix is not positive definite.
    """
    petsc = import_petsc()
    with ExitStack() as cleanup:
        petsc_matrix = _create_matrix(matrix, cleanup)
        if np.iscomplexobj(petsc.ScalarType()):  # a complex build requires these flags for CHOLMOD
            petsc_matrix.setOption(petsc.Mat.Option.SYMMETRIC, True)
            petsc_matrix.setOption(petsc.Mat.Option.HERMITIAN, True)
        solver = petsc.PC().create(petsc.COMM_SELF)
        cleanup.callback(solver.destroy)
        solver.setOperators(petsc_matrix)
        solver.setType("cholesky")
        uses_cholmod = (is_dissected or matrix.shape[0] >= MIN_CHOLMOD_SIZE) and has_cholmod()
        if is_dissected:
            solver.setOptionsPrefix("dissected_")
            options = petsc.Options("dissected_mat_cholmod_")
            for name, value in (("nmethods", 1), ("factor", "supernodal")):
                options[name] = value
                cleanup.callback(options.delValue, name)
        solver.setFactorSolverType("cholmod" if uses_cholmod else "petsc")
        solver.setFactorOrdering("natural")
        solver.setFactorShift(petsc.Mat.FactorShiftType.NONE)
        solver.setFactorPivot(zeropivot=0.0)  # the default tolerance is absolute, so it depends on the units
        try:
            solver.setUp()
        except petsc.Error as error:
            if error.ierr != _ZERO_PIVOT_ERROR_CODE:
                raise
            raise RunError(_INDEFINITE_MESSAGE) from error
        factor = solver.getFactorMatrix()
        cleanup.callback(factor.destroy)
        # PETSc's built-in factorisation accepts negative pivots, which only the inertia reveals.
        if solver.getFailedReason() or (not uses_cholmod and any(factor.getInertia()[:2])):
            raise RunError(_INDEFINITE_MESSAGE)
        yield _wrap_operator(factor.solve, petsc_matrix, cleanup)


def compute_dissection_order(node_count: int, edge_nodes: Integers) -> Integers:
    """Return the nodes of a graph in METIS's nested dissection order, which suits 3D graphs.

    If PETSc was built without METIS, return a minimum degree order.
    """
    if not import_petsc().Sys.hasExternalPackage("metis"):
        return compute_minimum_degree_order(node_count, edge_nodes)
    edges = csr_array((np.ones(len(edge_nodes)), edge_nodes.T), shape=(node_count, node_count))
    with ExitStack() as cleanup:
        adjacency = _create_matrix(edges + edges.T + eye_array(node_count), cleanup)
        rows, columns = adjacency.getOrdering("metisnd")
        cleanup.callback(rows.destroy)
        cleanup.callback(columns.destroy)
        return np.array(rows.getIndices(), np.int64)


def has_cholmod() -> bool:
    """Return whether PETSc was built with CHOLMOD."""
    return bool(import_petsc().Sys.hasExternalPackage("cholmod"))


def _create_matrix(matrix: csr_array, cleanup: ExitStack) -> Any:
    """Return a sequential AIJ matrix that `cleanup` destroys."""
    petsc = import_petsc()
    convert_indices = partial(np.asarray, dtype=petsc.IntType)
    arrays = (convert_indices(matrix.indptr), convert_indices(matrix.indices), matrix.data)
    petsc_matrix = petsc.Mat().createAIJWithArrays(matrix.shape, arrays, comm=petsc.COMM_SELF)
    cleanup.callback(petsc_matrix.destroy)
    return petsc_matrix


def _wrap_operator(petsc_operator: Callable[[Any, Any], None], matrix: Any, cleanup: ExitStack) -> Operator:
    """Adapt `petsc_operator(input, output)`, on PETSc vectors of the size of `matrix`, to NumPy arrays."""
    input_vector, output_vector = matrix.createVecs()
    cleanup.callback(input_vector.destroy)
    cleanup.callback(output_vector.destroy)

    def apply_operator(vector: Floats) -> Floats:
        input_vector.array_w[:] = vector
        petsc_operator(input_vector, output_vector)
        return output_vector.array_r.real.copy()  # PETSc may have been built with complex scalars

    return apply_operator
