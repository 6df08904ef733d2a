"""Conjugate gradients on the Schur complement of the contact dofs, with PETSc's KSP.

The distributed matrix C maps the contact dofs w to the extensions h of the half springs. With the H and M of
`forest`, the Schur complement is S = C' (I - H M^-1 H') C.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from solver.core.arrays import Floats
from solver.core.rank_group import RankGroup, get_rank_group
from solver.errors import RunError
from solver.mechanics.dim3.springs import find_hinged_contacts, find_underconstrained_nodes
from solver.mechanics.iterative.distributed import DistributedObjects, get_local_values
from solver.mechanics.iterative.forest import Forest
from solver.mechanics.iterative.partition import Subdomain, partition_slab
from solver.mechanics.iterative.preconditioner import configure_preconditioner
from solver.mechanics.parameters import Beam, LinearSolver
from solver.mechanics.slab.solution import (
    LOAD_AXES,
    HeightProfile,
    PlateSolution,
    compute_height_bins,
    sum_by_height,
)
from solver.network.frames import Frame
from solver.numerics.petsc import unwrap_callback_errors

MIN_AUTO_CONTACTS = 3000  # about 45,000 dofs; below that the direct solve is exact and takes under a second
# CG stops when neither the energy nor the central strain has changed by this fraction in the last third of
# its iterations.
TOLERANCE = 3e-4
MIN_STRAIN_SCALE = 0.1  # of the imposed strain; a smaller central strain gets an absolute tolerance
RESIDUAL_TOLERANCE = 1e-12  # relative; a small system converges exactly before MIN_ITERATIONS
MIN_ITERATIONS = 16
MAX_ITERATIONS = 5000
MIN_DIAGONAL = 1e-8  # of diag(S) over a half spring's stiffness; rounding can make an entry negative


def is_iterative_solver_suitable(frame: Frame, linear_solver: LinearSolver) -> bool:
    """Return whether to solve a slab's load path `frame` iteratively, under the parameter `linear_solver`.

    The method needs sliding or pinned contacts to split, and every tree must be attached to a plate.
    """
    min_contact_count = {"auto": MIN_AUTO_CONTACTS, "iterative": 1, "direct": np.inf}[linear_solver]
    if np.count_nonzero(find_hinged_contacts(frame)) < min_contact_count:
        return False
    return not find_underconstrained_nodes(frame).any()


def solve_iteratively(frame: Frame, beam: Beam) -> list[PlateSolution]:
    """Solve compression and shear of a slab's load path `frame` on the ranks of the current run."""
    group = get_rank_group()
    return group.call_on_all_ranks(partial(_solve_subdomain, beam=beam), partition_slab(frame, group.size))


def _solve_subdomain(subdomain: Subdomain, group: RankGroup, *, beam: Beam) -> list[PlateSolution]:
    """The collective part of `solve_iteratively`. Every rank returns the same solutions."""
    forest = Forest(subdomain, beam)
    half_stiffness = forest.compute_half_spring_stiffness()
    group.check_stop()
    with DistributedObjects(group) as objects:
        system = _SchurSystem(objects, subdomain, forest)
        load_cases = [_LoadCase(system, axis) for axis in LOAD_AXES]
        # With w = 0 the contacts move affinely, which gives the moduli that the coarse level must match.
        work = np.sqrt(load_cases[0].initial_work * load_cases[1].initial_work)
        solver = system.create_solver(half_stiffness, work / subdomain.bounds.size.prod() / 2)
        return [load_case.solve_contacts(solver) for load_case in load_cases]


class _SchurSystem:
    """One rank's part of S. It is also the context of a PETSc MATPYTHON matrix."""

    def __init__(self, objects: DistributedObjects, subdomain: Subdomain, forest: Forest) -> None:
        self.objects, self.subdomain, self.forest = objects, subdomain, forest
        bounds, half_count = subdomain.bounds, len(forest.half_dof)
        self.relative_height = (forest.height - bounds.corner[2]) / bounds.size[2]
        self._coefficients = -forest.half_root * forest.half_sign
        rows = (self._coefficients, forest.half_dof, np.arange(half_count + 1))
        local_rows = csr_array(rows, shape=(half_count, bounds.contact_dof_count))
        self._split = objects.create_matrix(local_rows, len(subdomain.dof_axis))
        self._halves = objects.register(self._split.createVecLeft())

    def create_vector(self) -> Any:
        """Return a zero vector of contact dofs."""
        return self.objects.register(self._split.createVecRight())

    def distribute_dofs(self, contact_dofs: Any) -> Floats:
        """Return this rank's entries of C `contact_dofs`."""
        self._split.mult(contact_dofs, self._halves)
        return get_local_values(self._halves)

    def accumulate_halves(self, half_values: Floats, result: Any) -> Any:
        """Set the vector `result` to C' `half_values`, and return it."""
        self._halves.array_w[:] = half_values
        self._split.multTranspose(self._halves, result)
        return result

    def mult(self, _matrix: Any, contact_dofs: Any, result: Any) -> None:
        """Set `result` to S `contact_dofs`. PETSc requires this name."""
        self.accumulate_halves(self.forest.relax_half_springs(self.distribute_dofs(contact_dofs)), result)

    def compute_profile(self, translation: Floats) -> HeightProfile:
        """Return the whole slab's profile, from the `translation` (um) of this rank's free nodes."""
        local = sum_by_height(self.relative_height, translation / self.subdomain.bounds.size[2])
        return HeightProfile._make(self.objects.sum_over_ranks(local))

    def create_solver(self, half_stiffness: Floats, coarse_modulus: float) -> Any:
        """Return the KSP for S. `half_stiffness` is that of `Forest.compute_half_spring_stiffness`."""
        objects, petsc = self.objects, self.objects.petsc
        size = ((len(self.subdomain.dof_axis), self.subdomain.bounds.contact_dof_count),) * 2
        operator = objects.register(petsc.Mat().createPython(size, self, comm=objects.communicator))
        diagonal = objects.register(petsc.Mat().createAIJ(size, nnz=1, comm=objects.communicator))
        entries = self.accumulate_halves(self._coefficients * half_stiffness, self.create_vector())
        entries.array[:] = np.maximum(get_local_values(entries), MIN_DIAGONAL * self.forest.half_root**2)
        diagonal.setDiagonal(entries)

        solver = objects.register(petsc.KSP().create(objects.communicator))
        solver.setOperators(operator, diagonal)
        solver.setType("cg")
        solver.setNormType(petsc.KSP.NormType.NATURAL)
        solver.setTolerances(max_it=MAX_ITERATIONS)
        configure_preconditioner(objects.register(solver.getPC()), objects, self.subdomain, coarse_modulus)
        return solver


class _LoadCase:
    """The motion of the plate along `axis`.

    Twice the energy is initial_work - w . (force + residual). The central strain is linear in w.
    """

    def __init__(self, system: _SchurSystem, axis: int) -> None:
        self._system, self._axis, forest = system, axis % 3, system.forest
        self._extensions = forest.compute_affine_extensions(axis)
        work, displacement, half_extension = forest.minimise_energy(*self._extensions)
        system.objects.group.check_stop()
        self.initial_work = float(system.objects.sum_over_ranks(work))
        self._force = system.accumulate_halves(-half_extension, system.create_vector())

        profile = system.compute_profile(displacement[:, self._axis])
        bin_weights = profile.compute_strain_weights()
        self._initial_strain = 1 + bin_weights @ profile.displacement_sum
        weights = np.zeros_like(displacement)
        weights[:, self._axis] = bin_weights[compute_height_bins(system.relative_height)]
        sensitivity = forest.compute_sensitivity(weights / system.subdomain.bounds.size[2])
        self._strain_gradient = system.accumulate_halves(sensitivity, system.create_vector())
        self._contact_dofs, self._residual = system.create_vector(), system.create_vector()
        self._history: list[tuple[float, float, float]] = []  # work, strain and residual norm

    def _test_convergence(self, solver: Any, iteration: int, residual_norm: float) -> bool:
        self._system.objects.group.check_stop()
        solver.buildResidual(self._residual)
        self._residual.axpy(1, self._force)
        work = self.initial_work - self._contact_dofs.dot(self._residual).real
        strain = self._initial_strain + self._contact_dofs.dot(self._strain_gradient).real
        self._history.append((work, strain, residual_norm))
        if residual_norm <= RESIDUAL_TOLERANCE * self._history[0][2]:
            return True
        work_change, strain_change, _ = np.ptp(self._history[2 * iteration // 3 :], axis=0)
        return bool(
            iteration >= MIN_ITERATIONS
            and work_change <= TOLERANCE * work
            and strain_change <= TOLERANCE * max(abs(strain), MIN_STRAIN_SCALE)
        )

    def solve_contacts(self, solver: Any) -> PlateSolution:
        """Solve for w with the KSP `solver`. Raise `RunError` if it does not converge."""
        system = self._system
        solver.setConvergenceTest(self._test_convergence)
        with unwrap_callback_errors():
            solver.solve(self._force, self._contact_dofs)
        iteration_count, reason = solver.getIterationNumber(), solver.getConvergedReason()
        if reason <= 0:
            raise RunError(
                f"conjugate gradients did not converge: PETSc stopped at iteration {iteration_count} with "
                f'KSPConvergedReason {reason}. Set linear_solver = "direct".'
            )
        beam_extension, half_extension = self._extensions
        half_extension = half_extension + system.distribute_dofs(self._contact_dofs)
        work, displacement, _ = system.forest.minimise_energy(beam_extension, half_extension)
        profile = system.compute_profile(displacement[:, self._axis])
        return PlateSolution(float(system.objects.sum_over_ranks(work)), 0.0, profile, iteration_count)
