"""3D frames against OpenSeesPy, and the plate test of grown networks against direct solves."""

from bisect import bisect_left
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import numpy as np

from solver.growth.simulation import grow
from solver.mechanics.crosslinking import crosslink
from solver.mechanics.parameters import Compression
from solver.mechanics.plate_test import plate_test
from solver.mechanics.structure import Structure
from solver.network.filaments import Filaments
from solver.network.frames import Frame
from solver.numerics.petsc import factorise_cholesky
from tests.benchmarks.mechanics import compare_with_opensees
from tests.benchmarks.timing import Row, measure_cpu_seconds

WIDTH = 0.7  # um


def measure_rows(large):
    if find_spec("openseespy"):
        for dof_count in (10_000, 100_000) if large else (10_000,):
            yield from compare_with_opensees(_build_rigid_frame(dof_count), f"3D frame, {dof_count:,} dofs")
    for load, duration in ((255, 130), (1020, 255)) if large else ((255, 130),):
        yield _time_moduli(load, duration)
    yield _compare_solvers(1.4 if large else 0.7)
    if large:
        yield _time_tenfold_area(0.7)


def _grow_network(load, duration, width=WIDTH):
    return Filaments.from_columns(grow(0, dimension=3, load=load, duration=duration, box_width=width), width)


def _build_rigid_frame(dof_count):
    """The first filaments of a grown network. Nodes are nudged apart, so that each joint can be a beam."""
    full = _grow_network(255, 130)

    def crosslink_first(count):
        return crosslink(full.select_segments(np.arange(len(full.segments)) < count), Compression(0.1))[0]

    counts = range(len(full.segments))
    frame = crosslink_first(
        bisect_left(counts, dof_count, lo=200, key=lambda count: 6 * np.sum(~crosslink_first(count).fixed))
    )
    position = frame.position + np.random.default_rng(0).normal(0, 0.002, frame.position.shape)
    return Frame.from_nodes(position, frame.beam_nodes, frame.fixed, frame.load)


def _time_moduli(load, duration):
    """The baseline is handed our matrix for the same slab, with every node kept."""
    filaments = _grow_network(load, duration)
    seconds = measure_cpu_seconds(lambda: plate_test(crosslink(filaments)[0], 0.5, 5.5), 2)
    frame = crosslink(filaments)[0]
    fixed = frame.fixed | (frame.position[:, 2] >= 5.5)
    structure = Structure(replace(frame, fixed=fixed))
    stiffness = structure.assemble_stiffness(structure.compute_capped_springs()).tocsr()

    def solve_baseline():
        with factorise_cholesky(stiffness) as solve:
            for _ in range(4):
                solve(np.ones(structure.size))

    case = f"5 um slab grown at {load:,} Pa, {structure.size:,} dofs"
    baseline = "CHOLMOD in its own order, and four solves"
    return Row(
        "from filaments to both moduli", case, seconds, baseline, measure_cpu_seconds(solve_baseline, 1)
    )


def _count_slab_dofs(frame):
    return 6 * np.sum((frame.position[:, 2] > 0.5) & (frame.position[:, 2] < 5.5))


def _compare_solvers(width):
    frame = crosslink(_grow_network(255, 130, width))[0]
    iterative, direct = (
        measure_cpu_seconds(partial(plate_test, frame, 0.5, 5.5, linear_solver=name), repeats)
        for name, repeats in (("iterative", 2), ("direct", 1))
    )
    case = f"5 um slab grown at 255 Pa, {_count_slab_dofs(frame):,} dofs"
    return Row("both moduli, iterative solver", case, iterative, "the direct solver (CHOLMOD)", direct)


def _time_tenfold_area(width):
    def measure_moduli(filaments):
        return plate_test(crosslink(filaments)[0], 0.5, 5.5)

    small, large = (_grow_network(255, 130, side) for side in (width, width * 10**0.5))
    small_seconds, large_seconds = (
        measure_cpu_seconds(partial(measure_moduli, network), 2) for network in (small, large)
    )
    case = f"5 um slab grown at 255 Pa, {10 * width**2:.1f} um^2"
    return Row(
        "from filaments to both moduli",
        case,
        large_seconds,
        "ten slabs of a tenth the area",
        10 * small_seconds,
    )
