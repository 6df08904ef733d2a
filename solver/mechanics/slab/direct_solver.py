"""The plate test with a sparse direct solver, for any frame."""

from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np

from solver.core.arrays import Booleans
from solver.mechanics.dim2.discretisation import build_elements
from solver.mechanics.dim3.condensation import build_condensed_springs
from solver.mechanics.dim3.springs import (
    build_ground_springs,
    compute_length_scale,
    convert_to_elements,
    expand_springs,
)
from solver.mechanics.elements import GROUND, Elements
from solver.mechanics.parameters import Beam
from solver.mechanics.slab.solution import LOAD_AXES, PlateSolution, sum_by_height
from solver.mechanics.statics import open_static_solver, solve_equilibrium
from solver.mechanics.structure import Structure
from solver.network.frames import Frame

# A side constraint is a spring with the axial stiffness of a filament this long, in slab thicknesses.
SIDE_SPRING_LENGTH = 1e-3


def solve_directly(
    frame: Frame, beam: Beam, is_side_node: Booleans | None = None, axes: Sequence[int] = LOAD_AXES
) -> list[PlateSolution]:
    """Solve a slab's load path `frame` for the plate's motion along each of `axes`.

    The nodes that are `is_side_node` move only along the plate's motion. The constraints then differ between
    the motions, and each needs its own factorisation.
    """
    if not len(frame.beam_nodes):
        return [PlateSolution(0.0, 0.0, sum_by_height(np.empty(0), np.empty(0)))] * len(axes)
    if frame.dimension == 2:
        elements = build_elements(frame, beam)
        return _solve_elements(frame, beam, elements, np.zeros(len(elements.nodes), bool), axes)

    is_retained = frame.fixed if is_side_node is None else frame.fixed | is_side_node
    length_scale = compute_length_scale(frame)
    elements = convert_to_elements(
        build_condensed_springs(frame, beam, is_retained, length_scale), frame, beam
    )
    is_regularisation = elements.nodes[:, 1] == GROUND
    if is_side_node is None:
        return _solve_elements(frame, beam, elements, is_regularisation, axes)

    side_nodes, solutions = np.flatnonzero(is_side_node), []
    is_regularisation = np.pad(is_regularisation, (0, len(side_nodes)))
    for axis in axes:
        stiffness = np.zeros(6)
        stiffness[:3] = beam.axial_stiffness / (SIDE_SPRING_LENGTH * (frame.height - frame.base))
        stiffness[axis % 3] = 0
        constraints = expand_springs(build_ground_springs(side_nodes, stiffness, length_scale))
        solutions += _solve_elements(
            frame, beam, elements.concatenate(constraints), is_regularisation, [axis]
        )
    return solutions


def _solve_elements(
    frame: Frame, beam: Beam, elements: Elements, is_regularisation: Booleans, axes: Sequence[int]
) -> list[PlateSolution]:
    """Solve the plate's motion along each of `axes` with one factorisation."""
    directions = np.eye(frame.dimension)[list(axes)]
    has_no_dofs = frame.fixed[elements.nodes].all(axis=1) & (elements.nodes[:, 1] != GROUND)
    affine_work = np.zeros(len(axes))
    if has_no_dofs.any():
        affine, elements = elements.select(has_no_dofs), elements.select(~has_no_dofs)
        affine_work[:] = [
            affine.stiffness.ravel() @ affine.compute_affine_extensions(d) ** 2 for d in directions
        ]
    if has_no_dofs.all():
        return [PlateSolution(work, 0.0, sum_by_height(np.empty(0), np.empty(0))) for work in affine_work]

    structure, thickness = Structure(frame, beam, elements=elements), frame.height - frame.base
    is_weak = np.repeat(is_regularisation[~has_no_dofs], frame.dofs_per_node)
    relative_height = (frame.position[structure.free_nodes, -1] - frame.base) / thickness
    # A 2D slab is small, and the block LDL^T has less overhead than PETSc.
    is_2d = frame.dimension == 2
    solutions = []
    with nullcontext(structure.create_block_solver()) if is_2d else open_static_solver(structure) as solve:
        for direction, work in zip(directions, affine_work, strict=True):
            imposed = elements.compute_affine_extensions(direction)
            displacement, force = solve_equilibrium(structure, solve, imposed)
            regularisation_work = np.sum((force**2 / structure.springs)[is_weak])
            if is_weak.any():
                # With their anchors moved to the solution, the regularisation springs exert far less force.
                imposed = imposed - is_weak * force / structure.springs
                displacement, force = solve_equilibrium(structure, solve, imposed)
            total_work = work + np.sum((force**2 / structure.springs)[~is_weak])
            translation = displacement[structure.free_nodes, : frame.dimension] @ direction
            profile = sum_by_height(relative_height, translation / thickness)
            solutions.append(PlateSolution(float(total_work), float(regularisation_work), profile))
    return solutions
