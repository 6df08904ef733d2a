"""The sparse direct solver of a 2D frame."""

from contextlib import AbstractContextManager

from solver.mechanics.structure import Structure
from solver.numerics.petsc import Operator, factorise_cholesky


def open_direct_solver(structure: Structure) -> AbstractContextManager[Operator]:
    """Factorise the capped stiffness matrix K with PETSc. The context's value maps F to K^-1 F."""
    return factorise_cholesky(structure.assemble_stiffness(structure.compute_capped_springs()).tocsr())
