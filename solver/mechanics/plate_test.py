"""The plate test: the moduli of a slab that is cut from a frame and clamped between two rigid plates.

Height is the last coordinate, and shear is along the first.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from solver.core.arrays import Floats
from solver.growth.model import MONOMER_LENGTH, MONOMERS_PER_MICROMOLAR
from solver.mechanics.crosslinking import crosslink
from solver.mechanics.dim3.footprint import Core, find_core, is_periodic
from solver.mechanics.iterative.schur import is_iterative_solver_suitable, solve_iteratively
from solver.mechanics.parameters import PAPER_COMPRESSION, Beam, Compression, LinearSolver
from solver.mechanics.slab.bulk import FilamentStatistics, fit_central_strain, measure_filaments
from solver.mechanics.slab.cutting import CutSlab, cut_slab
from solver.mechanics.slab.direct_solver import solve_directly
from solver.mechanics.slab.sides import find_side_nodes, trim_to_core
from solver.mechanics.slab.solution import LOAD_AXES, PlateSolution
from solver.mechanics.structure import get_default_beam
from solver.network.filaments import Filaments
from solver.network.frames import Frame, compute_footprint_area, compute_height_tolerance

MAX_REGULARISATION_FRACTION = 0.03  # above it, a slab is nearly a mechanism
MAX_FRINGE_FRACTION = 0.06  # of the filament length, outside the core and not explained by the joints there


class Slab(NamedTuple):
    """The results of one plate test. Moduli are in force/um^2 in 3D, and in units of force in 2D.

    All moduli are NaN if a plate lies outside the network, and 0 if nothing connects the plates. In 2D,
    `modulus` and `shear_modulus` are the plate moduli. In 3D they are the bulk moduli, or NaN for the reason
    `bulk_failure`.
    """

    bottom: float  # um
    top: float  # um
    modulus: float = np.nan
    shear_modulus: float = np.nan
    modulus_error: float = np.nan  # one standard error of sampling, in 3D
    shear_modulus_error: float = np.nan
    plate_modulus: float = np.nan  # the stress on the plate over the imposed strain
    plate_shear_modulus: float = np.nan
    bulk_failure: str = ""
    required_thickness: float = np.nan  # um, for bulk moduli
    length: float = np.nan  # um of filament between the plates; NaN above the network
    crossing_count: float = np.nan  # the mean number of filaments that cross a horizontal plane
    inner_core_ratio: float = np.nan  # of a crop: the stiffness of its inner half over that of its whole core
    plate_coverage: float = np.nan  # beams on the plate that has fewer, over `crossing_count`
    spanning_filaments: int = 0  # 3D filaments that touch both plates
    regularisation_fraction: float = 0.0  # regularisation energy over network energy, for the plate moduli
    iteration_count: int = 0  # of the iterative solver, for both moduli; 0 for the direct solver

    @property
    def thickness(self) -> float:
        """The distance between the plates, in um."""
        return self.top - self.bottom

    def compute_density(self, width: float) -> float:
        """Return the thousands of monomers per um^2 in a 2D network of `width` (um)."""
        return self.length / (1000 * MONOMER_LENGTH * self.thickness * width) if width else np.nan

    def compute_concentration(self, area: float) -> float:
        """Return the monomer concentration in uM in a 3D network of cross-sectional `area` (um^2)."""
        volume = self.thickness * area
        return self.length / (MONOMERS_PER_MICROMOLAR * MONOMER_LENGTH * volume) if area else np.nan


def plate_tests(
    network: Filaments | Frame,
    heights: Sequence[float],
    beam: Beam | None = None,
    linear_solver: LinearSolver = "auto",
) -> list[Slab]:
    """Run `plate_test` between each two of the ascending `heights` (um). Filaments are crosslinked once."""
    frame = network if isinstance(network, Frame) else crosslink(network)[0]
    return [plate_test(frame, bottom, top, beam, linear_solver) for bottom, top in pairwise(heights)]


def bulk_slab(
    frame: Frame,
    beam: Beam | None = None,
    compression: Compression = PAPER_COMPRESSION,
    linear_solver: LinearSolver = "auto",
) -> Slab:
    """Run `plate_test` from the `clamp_height` of `compression` to its `load_depth` below the top."""
    bottom, top = compression.resolve_clamp_height(frame.base), frame.height - compression.load_depth
    return plate_test(frame, bottom, top, beam, linear_solver)


def plate_test(
    frame: Frame, bottom: float, top: float, beam: Beam | None = None, linear_solver: LinearSolver = "auto"
) -> Slab:
    """Measure the compressive and shear moduli of the slab between two heights.

    The top plate moves by d, vertically or along x, and plate modulus = force / (d / thickness). In 3D that
    is also divided by the frame's area, so that pN and um give Pa.

    Args:
        frame: The crosslinked network. Its own supports and loads are ignored.
        bottom: The height of the lower plate, in um.
        top: The height of the upper plate, in um.
        beam: The constants of every beam. The default is that of `Structure`.
        linear_solver: The stage parameter of the same name.
    """
    tolerance, thickness = compute_height_tolerance(frame.position[:, -1]), top - bottom
    if thickness <= 2 * tolerance or top > frame.height + tolerance:
        return Slab(bottom, top)
    cut = cut_slab(frame, bottom, top, tolerance)
    if bottom < frame.base - tolerance:
        return Slab(bottom, top, length=cut.filament_length)

    beam, load_path = beam or get_default_beam(frame), cut.select_load_path()
    is_iterative = is_iterative_solver_suitable(load_path, linear_solver)
    solutions = solve_iteratively(load_path, beam) if is_iterative else solve_directly(load_path, beam)
    moduli, regularisation_fractions = _compute_plate_moduli(solutions, thickness * _get_area(frame))
    crossing_count = cut.count_crossings(thickness)
    slab = Slab(
        bottom,
        top,
        plate_modulus=float(moduli[0]),
        plate_shear_modulus=float(moduli[1]),
        length=cut.filament_length,
        crossing_count=crossing_count,
        plate_coverage=cut.count_attachments() / crossing_count if crossing_count else 0.0,
        regularisation_fraction=float(regularisation_fractions.max()),
        iteration_count=sum(solution.iteration_count for solution in solutions),
    )
    if frame.dimension == 2:
        return slab._replace(modulus=slab.plate_modulus, shear_modulus=slab.plate_shear_modulus)

    statistics = measure_filaments(frame, bottom, top, tolerance)
    slab = slab._replace(
        required_thickness=statistics.required_thickness, spanning_filaments=statistics.spanning_count
    )
    if not len(load_path.beam_nodes):
        return slab._replace(modulus=0.0, shear_modulus=0.0, modulus_error=0.0, shear_modulus_error=0.0)
    if thickness < statistics.required_thickness:
        return slab._replace(bulk_failure=_describe_thin_slab(slab))
    if frame.joints is None or is_periodic(frame):
        return _add_bulk_moduli(slab, statistics, solutions, _get_area(frame))
    return _add_bulk_moduli_of_crop(slab, statistics, solutions, cut, beam)


def _get_area(frame: Frame) -> float:
    """Return the area that converts force to stress: 1 in 2D, and NaN for a 3D frame with no area."""
    if frame.dimension == 2:
        return 1.0
    return (compute_footprint_area(frame.position) if frame.area is None else frame.area) or np.nan


def _compute_plate_moduli(solutions: list[PlateSolution], volume: float) -> tuple[Floats, Floats]:
    """Return the plate modulus of each solution, and its regularisation energy over its network energy."""
    work, regularisation_work = np.array([solution[:2] for solution in solutions]).T
    work[work < regularisation_work] = 0  # only a mechanism connects the plates
    # At unit strain the plate moves by the thickness, so its force is work / thickness.
    return work / volume, regularisation_work / np.where(work > 0, work, np.inf)


def _describe_thin_slab(slab: Slab) -> str:
    cause = "single filaments touch both plates" if slab.spanning_filaments else "it is too thin"
    return f"{cause}, and it needs a thickness of about {round_up(slab.required_thickness):g} um"


def round_up(value: float) -> float:
    """Round a positive `value` up to one significant digit, so that replicas share the text of a warning."""
    unit = 10 ** np.floor(np.log10(value))
    return float(np.ceil(value / unit) * unit)


def _add_bulk_moduli_of_crop(
    slab: Slab, statistics: FilamentStatistics, free_solutions: list[PlateSolution], cut: CutSlab, beam: Beam
) -> Slab:
    """Return `slab` with the bulk moduli of a non-periodic sample, from its core with constrained sides."""
    core = find_core(cut.frame)
    if core is None:
        return _add_bulk_moduli(slab, statistics, free_solutions, _get_area(cut.frame))
    trimmed = trim_to_core(cut, core)
    fringe_fraction = core.joint_fraction - trimmed.filament_length / cut.filament_length
    if fringe_fraction > MAX_FRINGE_FRACTION:
        return slab._replace(
            bulk_failure="it has no distinct sides, since many filaments lie in a sparse fringe "
            "(if the sample is periodic, set box_width, and otherwise crop it)"
        )
    solutions = _solve_core(trimmed, core, beam, LOAD_AXES)
    stresses = _compute_plate_moduli(solutions, slab.thickness * core.area)[0]
    if not stresses.all():
        return slab._replace(bulk_failure="it is a mechanism, as a crop can be if it is too narrow")

    inner_core = core.halve_area()
    inner_solutions = _solve_core(trim_to_core(cut, inner_core), inner_core, beam, LOAD_AXES[:1])
    inner_stress = _compute_plate_moduli(inner_solutions, slab.thickness * inner_core.area)[0][0]
    slab = slab._replace(inner_core_ratio=float(inner_stress / stresses[0]))
    return _add_bulk_moduli(slab, statistics, solutions, core.area)


def _solve_core(trimmed: CutSlab, core: Core, beam: Beam, axes: Sequence[int]) -> list[PlateSolution]:
    load_path = trimmed.select_load_path()
    return solve_directly(load_path, beam, find_side_nodes(load_path, core), axes)


def _add_bulk_moduli(
    slab: Slab, statistics: FilamentStatistics, solutions: list[PlateSolution], area: float
) -> Slab:
    """Return `slab` with its bulk moduli and their errors, or with the reason why one is undefined."""
    stresses, regularisation_fractions = _compute_plate_moduli(solutions, slab.thickness * area)
    moduli, errors, failure = [np.nan, np.nan], [np.nan, np.nan], ""
    for index, (solution, stress) in enumerate(zip(solutions, stresses.tolist(), strict=True)):
        strain, strain_error = fit_central_strain(
            solution.profile, statistics.boundary_layer / slab.thickness
        )
        if stress == 0:
            moduli[index] = errors[index] = 0.0
        elif regularisation_fractions[index] > MAX_REGULARISATION_FRACTION:
            failure = "it is nearly a mechanism, in which loose filaments move much farther than the plates"
        elif not strain > strain_error:
            failure = (
                "its central half has too few joints, or deforms too little, for a strain to be measured"
            )
        else:
            moduli[index] = stress / strain
            errors[index] = moduli[index] * float(np.hypot(strain_error / strain, statistics.counting_error))
    return slab._replace(
        modulus=moduli[0],
        shear_modulus=moduli[1],
        modulus_error=errors[0],
        shear_modulus_error=errors[1],
        bulk_failure=failure,
    )
