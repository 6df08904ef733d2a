"""The complex moduli against direct complex solves, and against their limits."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import diags_array
from scipy.sparse.linalg import splu

import solver
from solver.mechanics.crosslinking import crosslink
from solver.mechanics.parameters import ACTIN_BEAM, Joints
from solver.mechanics.plate_test import plate_test
from solver.mechanics.rheology import ViscoelasticSlab
from solver.mechanics.slab.cutting import cut_slab
from solver.network.frames import Frame, FrameJoints, Joint

pytest.importorskip("petsc4py")

BOTTOM, TOP = 1.0, 2.0


@pytest.fixture(scope="module")
def network():
    return solver.grow(dimension=3, box_width=0.25, load=255, duration=90).network


def create_slab(network, viscosity=1e-3, lifetime=None):
    load_path = cut_slab(crosslink(network)[0], BOTTOM, TOP, 1e-9).select_load_path()
    return ViscoelasticSlab(load_path, ACTIN_BEAM, Joints(lifetime=lifetime), viscosity)


def solve_complex_system(slab, frequency):
    """Return the compressive modulus from one complex factorisation, with dashpots as complex springs."""
    structure, s, lifetime = slab.structure, 2j * np.pi * frequency, slab.joints.lifetime or 0
    counts = [part.stiffness.size for part in (slab._elastic_elements, slab._drag_elements)]
    stiffness = np.minimum(structure.springs, 1e9).astype(complex)
    stiffness[counts[0] :] = s
    stiffness[sum(counts) :] *= (1 + slab.shift * lifetime) ** 2 / (1 + s * lifetime)
    rows, imposed = structure.extension.tocsr(), slab._compute_imposed_extensions(np.eye(3)[2])
    factor = splu(
        (rows.T @ diags_array(stiffness) @ rows).tocsc(),
        "MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )
    motion = np.zeros(structure.size, complex)
    for _ in range(3):
        motion -= factor.solve(rows.T @ (stiffness * (rows @ motion + imposed)))
    strain = 1 + slab.strain_weights @ structure.scatter_to_nodes(motion)[:, 2]
    return np.sum(stiffness * (rows @ motion + imposed) ** 2) / ((TOP - BOTTOM) * slab.frame.area) / strain


@pytest.mark.parametrize("lifetime", [None, 1.0])
def test_the_spectrum_matches_direct_complex_solves(network, lifetime):
    slab, frequencies = create_slab(network, lifetime=lifetime), np.array([0.01, 5000])
    expected = [solve_complex_system(slab, frequency) for frequency in frequencies]
    np.testing.assert_allclose(slab.compute_moduli(frequencies)[0], expected, rtol=1e-4)


def test_crosslinks_act_as_sliding_contacts_at_low_frequency_and_as_pinned_ones_at_high(network):
    slab = create_slab(network, viscosity=1e-9, lifetime=1.0)
    slab.__dict__["strain_weights"] = np.zeros(len(slab.frame.position))  # which gives the plate moduli
    for contact, moduli in zip(
        ("sliding", "pinned"), slab.compute_moduli(np.array([1e-7, 1e3])).T, strict=True
    ):
        expected = plate_test(crosslink(network, joints=Joints(contact=contact))[0], BOTTOM, TOP)
        assert moduli.real == pytest.approx([expected.plate_modulus, expected.plate_shear_modulus], rel=2e-3)


def test_a_rod_that_shears_with_the_solvent_has_the_slender_body_loss():
    """A clamped rod bends as 3 z^2 - 2 z^3 where the solvent moves as z, a mean square lag of 1/210."""
    count, viscosity, frequency, area = 16, 1e-3, 0.01, 0.04
    heights = np.linspace(0, 1, count + 1)
    rod = Frame.from_nodes(np.outer(heights, [0, 0, 1]), np.c_[:count, 1 : count + 1], heights % 1 == 0)
    rod = replace(rod, joints=FrameJoints(np.full(count, Joint.NONE), 1000, 1), area=area)
    slab = ViscoelasticSlab(rod, ACTIN_BEAM, Joints(), viscosity)
    slab.__dict__["strain_weights"] = np.zeros(count + 1)
    drag = 4 * np.pi * viscosity / np.log(np.sqrt(area) / 0.0035)
    modulus = slab.compute_moduli(np.array([frequency]))[1, 0]
    assert modulus.real == pytest.approx(12 * ACTIN_BEAM.bending_stiffness / area, rel=1e-4)
    assert modulus.imag == pytest.approx(2 * np.pi * frequency * drag / 210 / area, rel=1e-4)


def test_the_storage_moduli_tend_to_the_bulk_moduli():
    network = solver.grow(dimension=3, box_width=0.25, load=255, duration=220).network
    run = solver.analyse(network, rheology_frequencies=[1e-3, 100])
    for prefix in ("", "shear_"):
        assert run[f"{prefix}storage_modulus"][0] == pytest.approx(float(run[f"{prefix}modulus"]), rel=2e-3)
        assert run[f"{prefix}loss_modulus"][1] > 1000 * run[f"{prefix}loss_modulus"][0] > 0
    assert "rheology" in run.plot("rheology")
