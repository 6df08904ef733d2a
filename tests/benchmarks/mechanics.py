"""Beam mechanics against OpenSeesPy, the authors' code, and a basic SciPy implementation."""

from functools import partial
from importlib.util import find_spec

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh, splu

from solver.mechanics.crosslinking import crosslink
from solver.mechanics.parameters import PAPER_BEAM
from solver.mechanics.response import harmonic_response
from solver.mechanics.spectrum import count_below, lowest_modes
from solver.mechanics.statics import static_displacement
from solver.mechanics.stress_strain import stress_strain_curve
from solver.mechanics.structure import Structure
from solver.network.filaments import Filaments
from tests.benchmarks.timing import Row, measure_cpu_seconds
from tests.mechanics.support_2d import grow_dense_network

AUTHORS = "the authors' code (recorded)"
# CPU seconds of github.com/shriramc1/actin-control on `dense_network`, on one core of an AMD EPYC:
# crosslinking, K with one static solve, and K and M with each node's response at one frequency.
AUTHORS_SECONDS = {3000: (0.708, 2.43, 2.61), 6000: (2.00, 15.3, 14.7)}


def measure_rows(large):
    for dof_count, recorded in AUTHORS_SECONDS.items():
        yield from _compare_with_authors(dof_count, *recorded)
    if find_spec("openseespy"):
        for dof_count in (4000, 10_000, 100_000) if large else (4000, 10_000):
            frame, _ = crosslink(
                Filaments(grow_dense_network(dof_count).segments)
            )  # OpenSees has no periodic box
            yield from compare_with_opensees(frame, f"{dof_count:,} dofs")
    for dof_count in (1000, 10_000, 100_000) if large else (10_000,):
        yield from _compare_with_scipy(dof_count)
    yield _time_all_eigenvalues(1000)


def _solve_static_load(frame):
    return static_displacement(Structure(frame))


def _compute_modes(frame):
    return lowest_modes(Structure(frame), 20)


def _compute_response(frame):
    return harmonic_response(Structure(frame), 0.5)


def _compare_with_authors(dof_count, crosslinking, static, response):
    filaments, case = grow_dense_network(dof_count), f"{dof_count:,} dofs"
    frame, _ = crosslink(filaments)
    for feature, work, recorded in (
        ("crosslinking", partial(crosslink, filaments), crosslinking),
        ("beam matrices and static solve", partial(_solve_static_load, frame), static),
        ("beam matrices and response", partial(_compute_response, frame), response),
    ):
        yield Row(feature, case, measure_cpu_seconds(work, 20), AUTHORS, recorded)


def solve_in_opensees(frame):
    """Build and solve a frame with the paper's beams, and return the module that holds it."""
    import openseespy.opensees as peer

    peer.wipe()
    peer.model("basic", "-ndm", frame.dimension, "-ndf", frame.dofs_per_node)
    for node, position in enumerate(frame.position.tolist()):
        peer.node(node, *position)
    for node in np.flatnonzero(frame.fixed).tolist():
        peer.fix(node, *[1] * frame.dofs_per_node)
    if frame.dimension == 2:
        peer.geomTransf("Linear", 1)
        section = (1.0, 1.0, 0.01)  # A, E, I
    else:
        peer.geomTransf("Linear", 1, 0.48, 0.6, 0.64)  # any direction that no beam has
        section = (
            1.0,
            1.0,
            PAPER_BEAM.effective_torsional_stiffness / 0.02,
            0.02,
            0.01,
            0.01,
        )  # A, E, G, J, I, I
    for beam, ends in enumerate(frame.beam_nodes.tolist()):
        peer.element("elasticBeamColumn", beam, *ends, *section, 1, "-mass", 1.0, "-cMass")
    peer.timeSeries("Constant", 1)
    peer.pattern("Plain", 1, 1)
    for node in np.flatnonzero(frame.load.any(axis=1)).tolist():
        peer.load(node, *frame.load[node].tolist())
    peer.system("Mumps")  # faster here than UmfPack, BandSPD and ProfileSPD
    peer.numberer("Plain")
    peer.constraints("Plain")
    peer.integrator("LoadControl", 1.0)
    peer.algorithm("Linear")
    peer.analysis("Static")
    peer.analyze(1)
    return peer


def compare_with_opensees(frame, case):
    baseline, repeats = "OpenSeesPy with Mumps", 3 if frame.load.size < 50_000 else 1
    seconds = measure_cpu_seconds(partial(_solve_static_load, frame), repeats + 2)
    peers_seconds = measure_cpu_seconds(partial(solve_in_opensees, frame), repeats)
    yield Row("beam matrices and static solve", case, seconds, baseline, peers_seconds)
    import openseespy.opensees as peer

    peers_seconds = measure_cpu_seconds(partial(peer.eigen, 20), 1)
    yield Row(
        "20 modes",
        case,
        measure_cpu_seconds(partial(_compute_modes, frame), repeats),
        baseline,
        peers_seconds,
    )
    peer.wipe()


def _compare_with_scipy(dof_count):
    """SciPy is handed our matrices and our order, and corrects nothing for short beams."""
    frame, _ = crosslink(grow_dense_network(dof_count))
    structure = Structure(frame)
    stiffness, mass = (
        structure.assemble_stiffness(structure.compute_capped_springs()).tocsc(),
        structure.mass.tocsc(),
    )
    case, repeats = f"{dof_count:,} dofs", 3 if dof_count < 50_000 else 1

    def factorise_matrix(omega_squared=0):
        matrix = stiffness - omega_squared * mass
        return splu(matrix, "NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True})

    def create_row(feature, workload, baseline, seconds):
        return Row(feature, case, measure_cpu_seconds(workload, max(2, repeats)), baseline, seconds)

    seconds = measure_cpu_seconds(partial(eigsh, stiffness, 20, mass, sigma=0), repeats)
    yield create_row(
        "20 modes", partial(lowest_modes, structure, 20), "SciPy's eigsh with its own factor", seconds
    )
    seconds = measure_cpu_seconds(lambda: np.sum(factorise_matrix(100).U.diagonal() < 0), repeats)
    yield create_row("one histogram edge", partial(count_below, structure, 100), "SciPy's splu", seconds)
    seconds = (
        measure_cpu_seconds(partial(factorise_matrix(0.25).solve, np.eye(structure.size, 50)), 1)
        * structure.size
        / 50
    )
    baseline = "SciPy's splu, a solve for each dof (scaled from 50)"
    yield create_row("each node's response", partial(harmonic_response, structure, 0.5), baseline, seconds)
    steps = len(stress_strain_curve(structure, 0.1).strain) - 1
    seconds = steps * measure_cpu_seconds(lambda: splu(stiffness).solve(structure.load), repeats)
    baseline = "SciPy's default splu at each step (scaled from one)"
    yield create_row(
        "stress-strain curve to 0.1", partial(stress_strain_curve, structure, 0.1), baseline, seconds
    )


def _time_all_eigenvalues(dof_count):
    structure = Structure(crosslink(grow_dense_network(dof_count))[0])
    stiffness, mass = structure.assemble_stiffness(structure.springs).toarray(), structure.mass.toarray()
    return Row(
        "all eigenvalues",
        f"{dof_count:,} dofs",
        measure_cpu_seconds(partial(lowest_modes, structure, shapes=0), 1),
        "one call of SciPy's eigh, which loses the lowest",
        measure_cpu_seconds(partial(eigh, stiffness, mass), 1),
    )
