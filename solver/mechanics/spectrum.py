"""Normal modes: the eigenvalues lambda = omega^2 and eigenvectors v of K v = lambda M v."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from solver.core.arrays import Floats
from solver.core.heartbeat import send_heartbeat
from solver.errors import RunError
from solver.mechanics.dynamic_factor import factorise_dynamic_matrix
from solver.mechanics.parameters import MAX_DENSE_DOFS
from solver.mechanics.statics import open_static_solver
from solver.mechanics.structure import Structure
from solver.numerics.petsc import Operator, create_product_operator

MAX_SHAPE_BYTES = 8e9
LANCZOS_TOLERANCE = 1e-7  # of an eigenvector; the Rayleigh quotient squares this error
# The check for missed modes treats eigenvalues with a smaller relative difference as one repeated eigenvalue.
CLUSTER_TOLERANCE = 1e-3
SLICE_MODE_COUNT = 30  # target for one slice of the spectrum, which may hold twice as many
MAX_SLICE_RATIO = 10.0  # of a slice's upper edge to its lower edge
DENSE_SIZE = 300  # dofs up to which the dense solver is faster
DENSE_BAND_RATIO = 300.0  # one dense solve resolves the eigenvalues within this factor of its shift

_COUNT_MISMATCH = (
    "the computed eigenvalues disagree with the inertia count: the frame is too slender for double precision."
)


class Modes(NamedTuple):
    """Eigenvalues and mode shapes."""

    eigenvalues: Floats  # ascending, in 1/time^2
    shapes: Floats  # (node, mode, dof), with v' M v = 1 and the largest entry positive


class Slice(NamedTuple):
    """The state of spectrum slicing after one slice."""

    mode_count: int = 0  # eigenvalues below `edge`, which have all been computed
    edge: float = 0.0  # the slice's upper edge, in 1/time^2
    ratio: float = MAX_SLICE_RATIO  # initial guess for the next upper edge over `edge`


def count_below(structure: Structure, edge: float) -> int:
    """Return the number of eigenvalues below `edge` (1/time^2).

    By Sylvester's law of inertia, that is the number of negative pivots of K - edge M.
    """
    # A round value of `edge` can make a pivot exactly zero.
    return factorise_dynamic_matrix(structure, edge * (1 - 1e-13)).negative_pivot_count


def lowest_modes(structure: Structure, count: int | None = None, shapes: int | None = None) -> Modes:
    """Compute the lowest `count` eigenvalues and the lowest `shapes` mode shapes. None means all."""
    count = resolve_mode_count(structure, count, shapes)
    slices, state = [], Slice()
    while state.mode_count < count:
        modes, state = compute_next_modes(structure, count, count if shapes is None else shapes, state)
        slices.append(modes)
    eigenvalues, mode_shapes = zip(*slices, strict=True)
    return Modes(np.concatenate(eigenvalues), np.concatenate(mode_shapes, axis=1))


def resolve_mode_count(structure: Structure, count: int | None, shapes: int | None) -> int:
    """Return how many of the requested modes exist. Raise `RunError` if the request exceeds a size limit."""
    size = structure.size
    if count is None and size > MAX_DENSE_DOFS:
        raise RunError(
            f'modes = "all" is limited to {MAX_DENSE_DOFS} degrees of freedom, and this frame has {size:,}. '
            "Use spectrum_edges, which gives the exact histogram at any size."
        )
    count = size if count is None else min(count, size)
    shape_count = count if shapes is None else min(shapes, count)
    if 24 * shape_count * size > MAX_SHAPE_BYTES:
        raise RunError(
            f"{shape_count} mode shapes of {size:,} degrees of freedom need over "
            f"{MAX_SHAPE_BYTES / 1e9:g} GB. Reduce mode_shapes."
        )
    return count


def compute_next_modes(structure: Structure, count: int, shapes: int, previous: Slice) -> tuple[Modes, Slice]:
    """Compute the slice after `previous` of the lowest `count` modes, with the lowest `shapes` mode shapes.

    Slices are independent, so the total cost is proportional to `count`.
    """
    if structure.size <= min(max(5 * count, 60), DENSE_SIZE):
        eigenvalues, vectors = _solve_dense(structure, count)
        state = Slice(count)
    elif count <= 2 * SLICE_MODE_COUNT:
        eigenvalues, vectors = _solve_lowest(structure, count)
        state = Slice(count)
    else:
        lower_edge, state = _find_next_slice(structure, previous)
        eigenvalues, vectors = _solve_interval(
            structure, lower_edge, state.edge, state.mode_count - previous.mode_count
        )
    order = np.argsort(eigenvalues, kind="stable")[: count - previous.mode_count]
    shape_indices = order[: max(shapes - previous.mode_count, 0)]
    mode_shapes = np.empty((len(structure.frame.position), len(shape_indices), structure.dofs_per_node))
    for mode, vector in enumerate(vectors.T[shape_indices]):
        norm = np.copysign(np.sqrt(vector @ (structure.mass @ vector)), vector[np.abs(vector).argmax()])
        mode_shapes[:, mode] = structure.scatter_to_nodes(vector / norm)
    return Modes(eigenvalues[order], mode_shapes), state


def _find_next_slice(structure: Structure, previous: Slice) -> tuple[float, Slice]:
    """Return the lower edge of the next non-empty slice, and the state after that slice."""
    low, ratio = previous.edge, previous.ratio
    while True:
        high = low * ratio if low else _estimate_eigenvalue_scale(structure) * ratio
        count = count_below(structure, high) - previous.mode_count
        is_too_large = count > 2 * SLICE_MODE_COUNT
        if count <= 0:
            low, ratio = high, min(ratio**1.5, MAX_SLICE_RATIO)
        elif is_too_large and not low:
            ratio /= MAX_SLICE_RATIO
        elif is_too_large and ratio > 1 + CLUSTER_TOLERANCE:  # a repeated eigenvalue cannot be split
            ratio **= max(SLICE_MODE_COUNT / count, 0.25)
        else:
            ratio = ratio ** min(SLICE_MODE_COUNT / count, 3) if low else 2.0
            ratio = float(np.clip(ratio, 1 + CLUSTER_TOLERANCE, MAX_SLICE_RATIO))
            return low, Slice(previous.mode_count + count, high, ratio)


def _estimate_eigenvalue_scale(structure: Structure) -> float:
    """Return the order of magnitude of the lowest eigenvalue of one beam as long as the frame."""
    beam, length_squared = structure.beam, structure.length_scale**2
    stiffness = min(beam.bending_stiffness / length_squared, beam.axial_stiffness)
    return stiffness / (beam.mass_per_length * length_squared)


def _compute_rayleigh_quotients(structure: Structure, capped: Floats, vectors: Floats) -> Floats:
    """Return v' K v / v' M v for each column v of `vectors`, with K summed spring by spring."""
    energies = structure.compute_corrected_springs(capped) @ (structure.extension @ vectors) ** 2
    return energies / np.sum(vectors * (structure.mass @ vectors), axis=0)


def _solve_lowest(structure: Structure, count: int) -> tuple[Floats, Floats]:
    """Return at least the lowest `count` eigenpairs, by shift-and-invert Lanczos about zero.

    Lanczos can miss copies of a repeated eigenvalue, so it is repeated until the inertia count agrees.
    """
    capped, generator = structure.compute_capped_springs(), np.random.default_rng(0)
    eigenvalues, vectors, missing_count = np.empty(0), np.empty((structure.size, 0)), count
    for _ in range(count + 1):
        with open_static_solver(structure) as solve, create_product_operator(structure.mass.tocsr()) as mass:
            new_vectors = _run_lanczos(solve, mass, vectors, missing_count, generator)
        eigenvalues = np.append(eigenvalues, _compute_rayleigh_quotients(structure, capped, new_vectors))
        vectors = np.hstack([vectors, new_vectors])
        edge = np.sort(eigenvalues)[count - 1] * (1 - CLUSTER_TOLERANCE)
        computed_count = int(np.sum(eigenvalues < edge * (1 + CLUSTER_TOLERANCE / 2)))
        missing_count = min(count_below(structure, edge) - computed_count, count)
        if missing_count <= 0:
            return eigenvalues, vectors
    raise RunError(_COUNT_MISMATCH)


def _solve_interval(structure: Structure, low: float, high: float, count: int) -> tuple[Floats, Floats]:
    """Return the `count` eigenpairs between `low` and `high`, which are those nearest to the midpoint."""
    shift, radius = (low + high) / 2, (high - low) / 2
    factor, generator = factorise_dynamic_matrix(structure, shift), np.random.default_rng(0)
    eigenvalues, vectors, missing_count = np.empty(0), np.empty((structure.size, 0)), count
    with create_product_operator(structure.mass.tocsr()) as mass:
        while missing_count > 0:
            new_vectors = _run_lanczos(factor.solve_system, mass, vectors, missing_count, generator)
            new_values = _compute_rayleigh_quotients(structure, factor.capped, new_vectors)
            eigenvalues, vectors = np.append(eigenvalues, new_values), np.hstack([vectors, new_vectors])
            previous_missing_count = missing_count
            missing_count = count - int(np.sum(np.abs(eigenvalues - shift) <= radius))
            if missing_count == previous_missing_count:  # the remaining eigenvalues lie on an edge
                break
    nearest = np.argsort(np.abs(eigenvalues - shift))[:count]
    if abs(eigenvalues[nearest[-1]] - shift) > radius + CLUSTER_TOLERANCE * high:
        raise RunError(_COUNT_MISMATCH)
    return eigenvalues[nearest], vectors[:, nearest]


def _run_lanczos(
    solve: Operator, mass: Operator, converged: Floats, count: int, generator: np.random.Generator
) -> Floats:
    """Return the `count` eigenvectors nearest to the shift of `solve` and M-orthogonal to `converged`."""

    def solve_deflated(load: Floats) -> Floats:
        send_heartbeat()
        vector = solve(load)
        return vector - converged @ (converged.T @ mass(vector)) if converged.size else vector

    shape = (len(converged), len(converged))
    inverse, inertia = (LinearOperator(shape, apply, dtype=float) for apply in (solve_deflated, mass))
    try:
        # In shift-and-invert mode, ARPACK uses only the shape of its first argument.
        return eigsh(
            inverse, count, inertia, sigma=0, OPinv=inverse, tol=LANCZOS_TOLERANCE, maxiter=300, rng=generator
        )[1]
    except ArpackError as error:
        raise RunError(f"the Lanczos iteration for {count} modes failed: {error}") from error


def _solve_dense(structure: Structure, count: int) -> tuple[Floats, Floats]:
    """Return at least the lowest `count` eigenpairs, from one dense solve per band.

    The spectrum spans more decades than a single solve in double precision can resolve.
    """
    size, mass = structure.size, structure.mass.toarray()
    shift = DENSE_BAND_RATIO * _estimate_eigenvalue_scale(structure)
    eigenvalues, vectors, start = np.empty(size), np.empty((size, size)), 0
    while start < count:
        stop = count_below(structure, shift * DENSE_BAND_RATIO)
        if stop > start:
            capped = structure.compute_capped_springs(shift if start else 0)
            shifted = structure.assemble_stiffness(capped).toarray() + shift * mass
            # M v = (K + shift M) v / (lambda + shift) has the lowest lambda last.
            band = eigh(mass, shifted, driver="gvd")[1][:, ::-1][:, start:stop]
            eigenvalues[start:stop] = _compute_rayleigh_quotients(structure, capped, band)
            vectors[:, start:stop] = band
            start = stop
        shift *= DENSE_BAND_RATIO**2
    return eigenvalues[:start], vectors[:, :start]
