"""The Hessian of a spring network at its current positions, and its lowest normal modes."""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, null_space, orth
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, eigsh

from solver.core.arrays import Booleans, Floats
from solver.learning.linear.jacobian import assemble_stiffness_matrix
from solver.learning.state.network import NetworkState

_MAX_DENSE_DOFS = 400
# Both are relative to the largest entry of the Hessian.
_ZERO_EIGENVALUE = 1e-9  # about ten times the force tolerance of an equilibrium
_INITIAL_SHIFT = 1e-7
_TOLERANCE = 1e-8  # relative residual of an eigenvector, and of CG
_CHECK_TOLERANCE = 1e-4  # in the search for an omitted eigenvalue, whose error goes as the square


class _SolveError(Exception):
    """The shifted Hessian is indefinite, or too ill-conditioned for CG."""


class Modes(NamedTuple):
    """Normal modes. The friction is 1, so an eigenvalue is both a stiffness and a decay rate (1/time)."""

    eigenvalues: Floats  # ascending
    shapes: Floats  # (mode, node, component), each of norm 1


def assemble_hessian(state: NetworkState) -> csr_array:
    """Return the Hessian of the springs' energy in the order x0, y0, x1, y1, ..., including pinned nodes."""
    state.linearise_springs()
    return assemble_stiffness_matrix(state.system)


def compute_lowest_modes(state: NetworkState, count: int) -> Modes:
    """Return up to `count` lowest modes with the pinned nodes fixed, excluding zero-energy rigid motions."""
    is_free = np.repeat(~state.system.is_pinned, state.dimension)
    matrix = assemble_hessian(state)[is_free][:, is_free]
    scale = float(abs(matrix).max()) if matrix.nnz else 1.0
    matrix = matrix / scale
    rigid = compute_rigid_motions(state, is_free)
    if rigid.size:  # a load can give a rotation a nonzero eigenvalue
        _, singular_values, right_vectors = np.linalg.svd(matrix @ rigid, full_matrices=False)
        rigid = rigid @ right_vectors[singular_values < _ZERO_EIGENVALUE].T

    dof_count = len(rigid)
    count = min(count, dof_count - rigid.shape[1])
    if not count:
        values, vectors = np.zeros(0), np.zeros((dof_count, 0))
    elif dof_count <= max(_MAX_DENSE_DOFS, 6 * count):
        upper_bound = 2 * abs(matrix).sum(axis=1).max()
        deflated = matrix.toarray() + upper_bound * rigid @ rigid.T
        values, vectors = eigh(deflated, subset_by_index=(0, count - 1))
    else:
        values, vectors = _run_lanczos(state, matrix, scale, rigid, count)
    shapes = np.zeros((count, len(is_free)))
    shapes[:, is_free] = vectors.T
    return Modes(scale * values, shapes.reshape(count, len(state.system.is_pinned), state.dimension))


def compute_rigid_motions(state: NetworkState, is_free: Booleans) -> Floats:
    """Return an orthonormal basis of the translations and rotations that move no pinned node.

    Args:
        state: The network. A periodic one has no rotations.
        is_free: A flag for each degree of freedom. The basis has a row for each free one.
    """
    dimension = state.dimension
    positions = state.system.position.reshape(-1, dimension)
    centred = positions - positions.mean(axis=0)
    centred /= np.abs(centred).max()
    axes = np.eye(dimension)
    motions = [np.tile(axis, len(positions)) for axis in axes]
    if not state.springs.is_periodic:
        motions += [(centred @ (np.outer(a, b) - np.outer(b, a))).ravel() for a, b in combinations(axes, 2)]
    columns = np.column_stack(motions)
    constrained = columns[~is_free]
    allowed = columns[is_free] @ null_space(constrained.T @ constrained, rcond=1e-14)
    return orth(allowed) if allowed.size else np.zeros((len(allowed), 0))


def _run_lanczos(
    state: NetworkState, matrix: csr_array, scale: float, rigid: Floats, count: int
) -> tuple[Floats, Floats]:
    """Return the `count` lowest eigenpairs of `matrix`, the Hessian over `scale`, orthogonal to `rigid`.

    The shift is raised until the shifted matrix is positive definite. If CG fails, a factor replaces it.
    """
    system, node_solver, shift = state.system, state.node_solver, _INITIAL_SHIFT
    is_free = np.repeat(~system.is_pinned, state.dimension)
    solve = node_solver.create_step_solver(system, 1 / (shift * scale), True, _TOLERANCE)

    def apply_inverse(vector: Floats) -> Floats:
        forces = np.zeros(len(is_free))
        forces[is_free] = scale * vector
        if (solution := solve(forces)) is None:
            raise _SolveError
        return solution[is_free]

    while True:
        try:
            return _find_lowest_eigenpairs(matrix, apply_inverse, shift, rigid, count)
        except _SolveError:
            shift *= 10
            solve = node_solver.create_direct_solver(system, 1 / (shift * scale))


def _find_lowest_eigenpairs(
    matrix: csr_array, apply_inverse: Callable[[Floats], Floats], shift: float, rigid: Floats, count: int
) -> tuple[Floats, Floats]:
    """Run shift-and-invert Lanczos, where `apply_inverse` solves with `matrix` + `shift` I.

    Lanczos can omit copies of a repeated eigenvalue, so the search is repeated in the orthogonal complement
    of the eigenvectors until it yields no lower eigenvalue.
    """
    rng = np.random.default_rng(0)
    values, vectors = np.zeros(0), np.zeros((len(rigid), 0))
    while True:
        deflated = np.column_stack([rigid, vectors])

        def apply_deflated_inverse(vector: Floats, deflated: Floats = deflated) -> Floats:
            solution = apply_inverse(vector - deflated @ (deflated.T @ vector))
            return solution - deflated @ (deflated.T @ solution)

        operator = LinearOperator(matrix.shape, apply_deflated_inverse, dtype=float)
        start = rng.normal(size=len(rigid))
        if len(values):
            inverses, candidates = eigsh(operator, 1, which="LA", v0=start, tol=_CHECK_TOLERANCE)
            if 1 / inverses[0] - shift > values[-1] - _ZERO_EIGENVALUE:
                return values, vectors
            start = candidates[:, 0]
        _, new_vectors = eigsh(operator, 1 if len(values) else count, which="LA", v0=start, tol=_TOLERANCE)
        values = np.append(values, np.einsum("ij,ij->j", new_vectors, matrix @ new_vectors))
        lowest = np.argsort(values)[:count]
        values, vectors = values[lowest], np.column_stack([vectors, new_vectors])[:, lowest]
