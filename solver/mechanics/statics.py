"""Static equilibrium under the frame's load, or under imposed spring extensions."""

from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

from solver.core.arrays import Floats
from solver.core.heartbeat import send_heartbeat
from solver.errors import RunError
from solver.mechanics.dim2 import direct_solver as direct_solver_2d
from solver.mechanics.dim3 import direct_solver as direct_solver_3d
from solver.mechanics.structure import Structure
from solver.network.frames import Frame
from solver.numerics.petsc import Operator

TOLERANCE = 1e-9  # of the last correction, relative to the displacement
# In a frame with joints, refinement can stagnate: rounding errors excite a mechanism, and the cap's error
# decays slowly in a very small ring of rigid joints.
STAGNATION_TOLERANCE = 1e-4
MAX_REFINEMENTS = 100

DIRECT_SOLVERS = {2: direct_solver_2d.open_direct_solver, 3: direct_solver_3d.open_direct_solver}


class Equilibrium(NamedTuple):
    """A static solution."""

    displacement: Floats  # (node, dof), in um and radians
    spring_force: Floats  # (spring), in units of force


def static_displacement(structure: Structure) -> Floats:
    """Solve K u = F (Eq. 17 of the actin paper) for the frame's load.

    Returns:
        u as (node, dof): the translations (um) and then the rotations (radians) of each node.
    """
    with open_static_solver(structure) as solve:
        return solve_equilibrium(structure, solve).displacement


def open_static_solver(structure: Structure) -> AbstractContextManager[Operator]:
    """Factorise the capped stiffness matrix K. The context's value maps F to K^-1 F."""
    return DIRECT_SOLVERS[structure.frame.dimension](structure)


def solve_equilibrium(structure: Structure, solve: Operator, imposed: Floats | float = 0) -> Equilibrium:
    """Solve for the true springs by iterative refinement, where `solve` inverts the capped K.

    With spring forces t, stiffnesses k and `imposed` extensions e (um), the equations are B' t = F and
    B u + e = t / k. Their residuals have no large rounding error, and refining both removes the cap's error.
    """
    extension, nodal_force = structure.extension, structure.nodal_force
    capped = structure.compute_capped_springs()
    dof_scale = np.where(structure.is_translation, 1, structure.length_scale)
    dof_scale = np.tile(dof_scale, len(structure.free_nodes))
    displacement, force = np.zeros(structure.size), np.zeros(len(capped))
    min_displacement_norm = np.abs(imposed).max()  # an affine solution has u = 0
    correction_norm = np.inf
    for _ in range(MAX_REFINEMENTS):
        send_heartbeat()
        force += capped * (extension @ displacement + imposed - force / structure.springs)
        correction = solve(structure.load - nodal_force @ force)
        displacement += correction
        force += capped * (extension @ correction)

        previous_norm, correction_norm = correction_norm, np.abs(dof_scale * correction).max()
        displacement_norm = max(np.abs(dof_scale * displacement).max(), min_displacement_norm)
        has_stagnated = structure.frame.joints is not None and correction_norm > previous_norm / 2
        tolerance = STAGNATION_TOLERANCE if has_stagnated else TOLERANCE
        if correction_norm <= tolerance * displacement_norm:
            return Equilibrium(structure.scatter_to_nodes(displacement), force)
    raise RunError(
        f"iterative refinement did not converge in {MAX_REFINEMENTS} iterations: the relative correction "
        f"{correction_norm / displacement_norm:.1e} exceeds {tolerance:.0e}. "
        "The frame is too slender for double precision."
    )


def modulus(frame: Frame, displacement: Floats) -> float:
    """Return the apparent modulus, total load / strain, in units of force, from the static `displacement`.

    The strain is the mean descent of the loaded nodes over their mean height above the highest support. It
    includes the bending of loaded dangling ends, so use `plate_test` for the modulus of the material.
    """
    vertical = frame.dimension - 1
    height, is_loaded = frame.position[:, vertical], frame.load[:, vertical] != 0
    span = height[is_loaded].mean() - height[frame.fixed].max()
    return float(frame.load[:, vertical].sum() * span / displacement[is_loaded, vertical].mean())
