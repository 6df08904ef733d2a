"""Large-strain compression against OpenSeesPy, and the cost of a 3D curve and of a spectrum."""

from functools import partial
from importlib.util import find_spec

import numpy as np

import solver
from solver.mechanics.crosslinking import crosslink
from solver.mechanics.large_strain.compression import Increment, SlabCompression
from solver.mechanics.parameters import ELEMENT_LENGTH, PAPER_BEAM
from solver.mechanics.slab.cutting import CutSlab, cut_slab
from tests.benchmarks.timing import Row, measure_cpu_seconds

STRAINS = np.linspace(0, 0.2, 11)[1:]


def cut_grown_slab(copy_count):
    """Return a 2D slab of copies of one network, with no periodic boundary, which OpenSeesPy lacks."""
    network = solver.grow(load=10, duration=300).network
    shifts = network.box_width * np.arange(copy_count)[:, None, None] * [1, 0, 1, 0]
    frame = crosslink(solver.Filaments((network.segments + shifts).reshape(-1, 4)))[0]
    frame = cut_slab(frame, 0.5, 3, 1e-9).select_load_path()
    return CutSlab(frame, frame.fixed & (frame.position[:, 1] > 1))


def create_compression(slab):
    return SlabCompression(slab, PAPER_BEAM, None, ELEMENT_LENGTH, None, is_wide=False)


def compress_slab(slab, strains=STRAINS):
    compression = create_compression(slab)
    increments = [Increment(0.0, compression.mesh.create_rest_configuration())]
    for strain in strains:
        increment = increments[-1]
        while increment.plate_strain < strain:
            increment = compression.solve_increment(increment, strain)
        increments.append(increment)
    return np.array([increment.stress for increment in increments[1:]])


def compress_in_opensees(slab, mesh, strains=STRAINS):
    """Return the stresses of OpenSeesPy's corotational beams on the same mesh, up to its first failure."""
    import openseespy.opensees as peer

    peer.wipe()
    peer.model("basic", "-ndm", 2, "-ndf", 3)
    for node in np.unique(mesh.elements.nodes).tolist():
        peer.node(node, *mesh.position[node, :2].tolist())
    peer.geomTransf("Corotational", 1)
    for element, nodes in enumerate(mesh.elements.nodes.tolist()):
        peer.element("elasticBeamColumn", element, *nodes, 1.0, 1.0, PAPER_BEAM.bending_stiffness, 1)
    peer.timeSeries("Linear", 1)
    peer.pattern("Plain", 1, 1)
    plate_node = int(slab.is_on_top.argmax())
    peer.load(plate_node, 0.0, -1.0, 0.0)
    for node in np.flatnonzero(slab.frame.fixed).tolist():
        peer.fix(node, 1, int(not slab.is_on_top[node]), 1)
        if slab.is_on_top[node] and node != plate_node:
            peer.equalDOF(plate_node, node, 2)
    peer.system("Mumps")
    peer.numberer("Plain")
    peer.constraints("Transformation")
    peer.test("NormDispIncr", 1e-5, 30)
    peer.algorithm("Newton")
    peer.integrator(
        "DisplacementControl", plate_node, 2, -STRAINS[0] * float(np.ptp(slab.frame.position[:, 1]))
    )
    peer.analysis("Static")
    stresses = []
    while len(stresses) < len(strains) and peer.analyze(1) == 0:
        stresses.append(peer.getLoadFactor(1))
    return np.array(stresses)


def measure_rows(large):
    for copy_count in (2, 22) if find_spec("openseespy") else ():
        slab = cut_grown_slab(copy_count)
        mesh = create_compression(slab).mesh
        expected = compress_in_opensees(slab, mesh)
        strains = STRAINS[: len(expected)]
        difference = np.abs(compress_slab(slab, strains) / expected - 1).max()
        yield Row(
            "2D compression",
            f"{mesh.dof_count:,} dofs, to the {strains[-1]:.0%} that OpenSeesPy reaches",
            measure_cpu_seconds(partial(compress_slab, slab, strains), 2),
            f"OpenSeesPy, whose stresses differ by {difference:.2%}",
            measure_cpu_seconds(partial(compress_in_opensees, slab, mesh, strains), 2),
        )

    network = solver.grow(dimension=3, box_width=0.5, load=255, duration=240).network
    static_seconds = measure_cpu_seconds(partial(solver.analyse, network), 2)
    seconds = measure_cpu_seconds(
        partial(solver.analyse, network, rheology_frequencies=np.logspace(-2, 4, 100)), 1
    )
    yield Row(
        "storage and loss moduli", "100 frequencies, 0.5 µm box", seconds, "the static moduli", static_seconds
    )
    if large:
        plates = {"clamp_height": 1.5, "load_depth": network.segments[:, 2::3].max() - 4.5}
        static_seconds = measure_cpu_seconds(partial(solver.analyse, network, **plates), 1)
        seconds = measure_cpu_seconds(partial(solver.analyse, network, max_strain=0.2, **plates), 1)
        yield Row(
            "3D compression to 20%",
            "0.5 x 0.5 x 3 µm at 255 Pa",
            seconds,
            "the static moduli",
            static_seconds,
        )
