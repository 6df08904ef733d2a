"""2D reference solutions that share no code with the solver, and test networks."""

from bisect import bisect_left
from functools import cache
from pathlib import Path

import numpy as np
from scipy.sparse import block_array, bsr_array, coo_array
from scipy.sparse.linalg import splu

from solver.core.simulation import run_to_completion
from solver.growth.simulation import grow
from solver.mechanics.analysis import Analysis
from solver.mechanics.crosslinking import crosslink
from solver.mechanics.parameters import Beam, MechanicsParameters
from solver.network.filaments import Filaments
from solver.network.frames import Frame

REFERENCE = Path(__file__).parent / "reference"
REAL_ACTIN = Beam(bending_stiffness=2e-6)


def grow_filaments(load, duration, seed=0, **parameters):
    results = grow(seed, load=load, duration=duration, **parameters)
    return Filaments.from_columns(results, parameters.get("box_width", 2.7))


@cache
def load_reference_network(name):
    """The "sparse" or the "dense" reference network, which no change to growth can alter."""
    table = REFERENCE / "filaments" / name / "filaments.csv"
    return Filaments(np.loadtxt(table, delimiter=",", skiprows=1), 2.7)


@cache
def grow_varied_networks(count):
    """Return networks from sparse to dense, each 3 to 8 um high."""
    growth = [(4, 300), (10, 300), (18, 400), (24, 600)]
    return [grow_filaments(*growth[index % 4], seed=index // 4) for index in range(count)]


def analyse_filaments(filaments, **parameters):
    return run_to_completion(Analysis(MechanicsParameters(upstream="grown", **parameters), filaments))


@cache
def grow_dense_network(dof_count):
    """Return the first filaments of a dense network that give `dof_count` dofs. The width grows with it."""
    scale = max(1, round(np.sqrt(dof_count / 10_000)))
    full = grow_filaments(
        24 * scale,
        1200 * scale,
        box_width=2.7 * scale,
        initial_filaments=100 * scale,
        barrier_drag=2.0 * scale,
        kinetics={"npf": 30.0 * scale, "branch_rate": 0.003 / scale},
    )

    def select_first(count):
        return Filaments(full.segments[:count], full.box_width)

    def count_dofs(count):
        return 3 * np.sum(~crosslink(select_first(count))[0].fixed)

    return select_first(bisect_left(range(len(full.segments)), dof_count, lo=100, key=count_dofs))


def create_random_filaments(seed, count=25, box_width=None):
    """Return random filaments, some of which reach the base."""
    rng = np.random.default_rng(seed)
    start = rng.random((count, 2)) * [2, 1.5]
    start[:3, 1] = 0
    angle = rng.uniform(0.2, np.pi - 0.2, count)
    vector = rng.uniform(0.8, 1.5, (count, 1)) * np.column_stack([np.cos(angle), np.sin(angle)])
    vector[0] = [0.1, 1.4]
    return Filaments(np.hstack([start, start + vector]), box_width)


def create_cantilever(elements, length=2.0, angle=0.0, tip_load=(0, 0, 0)):
    along = np.linspace(0, length, elements + 1)
    load = np.zeros((elements + 1, 3))
    load[-1] = tip_load
    beams = np.column_stack([np.arange(elements), np.arange(1, elements + 1)])
    return Frame.from_nodes(np.outer(along, [np.cos(angle), np.sin(angle)]), beams, along == 0, load)


def get_free_dof_mask(frame):
    return np.repeat(~frame.fixed, 3)


def permute_to_frame_order(structure, matrix):
    dofs = (3 * np.argsort(structure.free_nodes)[:, None] + np.arange(3)).ravel()
    return matrix.toarray()[np.ix_(dofs, dofs)]


def assemble_paper_matrices(frame, axial=1.0, bending=0.01):
    """Assemble K and M on the free dofs, entry by entry from Eq. 18 and 24."""
    size = 3 * len(frame.position)
    stiffness, mass = np.zeros((2, size, size))
    for nodes, vector in zip(frame.beam_nodes, frame.beam_vector, strict=True):
        length = np.hypot(*vector)
        x, y = vector / length
        a, i = axial / length, bending / length
        s, t = 12 * i / length**2, 6 * i / length
        xx, xy, yy = a * x * x + s * y * y, (a - s) * x * y, a * y * y + s * x * x
        k = [xx, xy, -t * y, -xx, -xy, -t * y, yy, t * x, -xy, -yy, t * x, 4 * i, t * y, -t * x, 2 * i]
        k += [xx, xy, t * y, yy, -t * x, 4 * i]
        p, q, lx, ly = 4 * (35 * x * x + 39 * y * y), 4 * (39 * x * x + 35 * y * y), length * x, length * y
        m = [p, -16 * x * y, -22 * ly, 70 * x * x + 54 * y * y, 16 * x * y, 13 * ly]
        m += [q, 22 * lx, 16 * x * y, 54 * x * x + 70 * y * y, -13 * lx]
        m += [4 * length**2, -13 * ly, 13 * lx, -3 * length**2]
        m += [p, -16 * x * y, 22 * ly, q, -22 * lx, 4 * length**2]
        dofs = (3 * nodes[:, None] + np.arange(3)).ravel()
        for matrix, entries in ((stiffness, k), (mass, np.array(m) * length / 420)):
            upper = np.zeros((6, 6))
            upper[np.triu_indices(6)] = entries
            np.add.at(matrix, np.ix_(dofs, dofs), upper + np.triu(upper, 1).T)
    free = np.ix_(*[get_free_dof_mask(frame)] * 2)
    return stiffness[free], mass[free]


def create_mixed_solver(frame, axial=1.0, bending=0.01, inertia=None):
    """Return F -> u from a mixed formulation in tip forces and displacements, where no entry is large."""
    dx, dy = frame.beam_vector.T
    length, zero = np.hypot(dx, dy), np.zeros(len(dx))
    c, s = dx / length, dy / length
    # The second end's motion, seen from a clamp at the first, and a cantilever's flexibility
    rows = [
        [-c, -s, zero, c, s, zero],
        [s, -c, -length, -s, c, zero],
        [zero, zero, zero - 1, zero, zero, zero + 1],
    ]
    flexibility = [
        [length / axial, zero, zero],
        [zero, length**3 / (3 * bending), length**2 / (2 * bending)],
        [zero, length**2 / (2 * bending), length / bending],
    ]
    row, column = np.broadcast_arrays(
        np.arange(3 * len(dx)).reshape(-1, 3, 1),
        (3 * frame.beam_nodes[..., None] + np.arange(3)).reshape(-1, 1, 6),
    )
    shape = (3 * len(dx), 3 * len(frame.position))
    motion = coo_array((np.transpose(rows, (2, 0, 1)).ravel(), (row.ravel(), column.ravel())), shape).tocsc()
    motion = motion[:, get_free_dof_mask(frame)]
    compliance = bsr_array((np.transpose(flexibility, (2, 0, 1)), np.arange(len(dx)), np.arange(len(dx) + 1)))
    lower_right = None if inertia is None else coo_array(-inertia)
    matrix = block_array([[-compliance, motion], [motion.T, lower_right]], format="csc")
    factor = splu(matrix)

    def solve_system(load):
        right = np.concatenate([np.zeros((shape[0], *load.shape[1:])), load])
        solution = factor.solve(right.astype(matrix.dtype))
        return (solution + factor.solve(right - matrix @ solution))[shape[0] :]

    return solve_system


def compute_exact_displacement(frame, **beam):
    displacement = np.zeros_like(frame.load)
    displacement[~frame.fixed] = create_mixed_solver(frame, **beam)(frame.load[~frame.fixed].ravel()).reshape(
        -1, 3
    )
    return displacement


def compute_relative_error(actual, exact):
    return np.abs(actual - exact).max() / np.abs(exact).max()
