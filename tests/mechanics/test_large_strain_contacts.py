"""Contacts at large strain: their energy, the search for them, and the compression of 3D slabs."""

import meshio
import numpy as np
import pytest
from scipy.spatial import KDTree

import solver
from solver.cli import main
from solver.mechanics.crosslinking import crosslink
from solver.mechanics.large_strain import newton
from solver.mechanics.large_strain.collision import find_close_pairs
from solver.mechanics.large_strain.contacts import Contacts
from solver.mechanics.large_strain.energy import Energy
from solver.mechanics.large_strain.mesh import build_mesh
from solver.mechanics.parameters import ACTIN_BEAM, ACTIN_JOINTS, Compression
from solver.mechanics.slab.cutting import cut_slab

pytest.importorskip("petsc4py")

# One filament leans up from the bottom plate, and the other down from the top plate, across it.
CROSSED_PAIR = solver.Filaments(
    [[0, 0.5, -0.01, 0.9, 0.5, 0.89], [0.5, 1.008, 1.01, 0.5, 0.1, 0.102]], box_width=2
)
PAIR_PLATES = {"clamp_height": 0.0, "load_depth": 0.01, "sample_shape": "pillar"}


def count_crossings(start, end, has_segment, box_width, sample_count=32):
    """Count the pairs of segments that intersect as their vertices move in straight lines."""
    segments = np.flatnonzero(has_segment)
    middle = (start[segments] + start[segments + 1]) / 2
    motion = np.linalg.norm(end - start - np.median(end - start, axis=0), axis=1).max()
    tree = KDTree(np.c_[middle[:, :2] % box_width, middle[:, 2]], boxsize=[box_width, box_width, 0])
    pairs = tree.query_pairs(0.045 + min(2 * motion, 0.06), output_type="ndarray")
    shift = np.pad(
        np.rint(np.diff(middle[pairs, :2], axis=1)[:, 0] / box_width) * box_width, ((0, 0), (0, 1))
    )
    a, b = segments[pairs.T]
    is_apart = (
        np.linalg.norm(
            start[b[:, None] + [0, 0, 1, 1]] - shift[:, None] - start[a[:, None] + [0, 1, 0, 1]], axis=2
        ).min(axis=1)
        > 0.004
    )
    a, b, shift = a[is_apart], b[is_apart], shift[is_apart]
    count, previous = 0, None
    for time in np.linspace(0, 1, sample_count + 1):
        x = start + time * (end - start)
        u, v, w = x[a + 1] - x[a], x[b + 1] - x[b], x[b] - shift - x[a]
        normal = np.cross(u, v)
        s, t = (np.sum(np.cross(w, d) * normal, axis=1) / (np.sum(normal**2, axis=1) + 1e-30) for d in (v, u))
        height = np.sum(w * normal, axis=1) / (np.linalg.norm(normal, axis=1) + 1e-30)
        current = np.where(
            (s > 0) & (s < 1) & (t > 0) & (t < 1) & (np.abs(height) < 0.004), np.sign(height), 0
        )
        count += 0 if previous is None else np.count_nonzero(previous * current < 0)
        previous = current
    return count


@pytest.fixture
def crossing_counts(monkeypatch):
    """The result of `count_crossings` for each accepted Newton step."""
    take_step, counts = newton.Minimiser._take_step, []

    def check_step(minimiser, state, *arguments):
        trial, contacts = take_step(minimiser, state, *arguments), minimiser.energy.contacts
        if trial is not None:
            positions = state.positions, trial.state.positions
            counts.append(count_crossings(*positions, contacts._has_segment, contacts._box_width))
        return trial

    monkeypatch.setattr(newton.Minimiser, "_take_step", check_step)
    return counts


def compute_contact_energy(segments, fibre=None, element_length=0.15):
    frame = crosslink(solver.Filaments(segments, fibre=fibre), Compression(clamp_height=0), 1e-9)[0]
    slab = cut_slab(frame, 0, 1, 1e-12)
    mesh = build_mesh(slab.frame, ACTIN_BEAM, element_length, slab.is_on_top)
    energy = Energy(mesh, Contacts(slab.frame, mesh, ACTIN_JOINTS, None))
    return energy.evaluate_state(mesh.create_rest_configuration()).energy


@pytest.mark.parametrize("angle", [1.0, 0.05, 1e-3])
@pytest.mark.parametrize("element_length", [0.15, 0.125, 0.031])
def test_a_contact_counts_once_at_any_angle_and_on_any_mesh(angle, element_length):
    offset = 0.5 * np.tan(angle)
    segments = [[0, 0, 0, 0, 0, 1], [-offset, 0.005, 0, offset, 0.005, 1]]
    expected = 1000 * 0.002**2 * (0.5 + 4 * (2 / 7) ** 2)
    assert compute_contact_energy(segments, element_length=element_length) == pytest.approx(expected)


def test_the_energy_is_continuous_when_a_second_minimum_appears():
    """The distance along a filament has a dip, and then a plateau that tilts into a second dip."""
    energies = []
    for tilt in (-1e-5, 1e-5):
        points = np.c_[np.zeros(6), [0.03, 0.004, 0.005, 0.005 + tilt, 0.02, 0.03], np.linspace(0, 1, 6)]
        segments = np.vstack([[0, 0, 0, 0, 0, 1], np.hstack([points[:-1], points[1:]])])
        energies.append(compute_contact_energy(segments, np.array([0, 1, 1, 1, 1, 1])))
    assert energies[0] == pytest.approx(energies[1], rel=1e-2)
    assert energies[0] > energies[1] > 0


@pytest.mark.parametrize("box_width", [None, 0.3])
def test_the_search_finds_each_overlapping_pair_of_boxes_once(box_width):
    rng = np.random.default_rng(3)
    start = np.repeat(rng.uniform(-0.3, 0.6, (150, 3)), 2, axis=0) + rng.normal(0, 0.02, (300, 3))
    end, segments = start + rng.normal(0, 0.01, start.shape), np.arange(0, 300, 2)
    corners = np.hstack([start.reshape(-1, 2, 3), end.reshape(-1, 2, 3)])
    low, high = corners.min(axis=1) - 0.01, corners.max(axis=1) + 0.01
    expected = []
    for image in np.ndindex(9, 9) if box_width else [(4, 4)]:
        shift = np.append(np.array(image) - 4, 0) * (box_width or 0)
        overlaps = ((low[:, None] <= high + shift) & (high[:, None] >= low + shift)).all(axis=2)
        expected += [(2 * a, 2 * b, *shift.round(6)) for a, b in np.argwhere(np.triu(overlaps, 1))]
    pairs = find_close_pairs(start, end, segments, 0.02, box_width)
    assert expected and sorted(map(tuple, np.c_[pairs.segments, pairs.shift.round(6)])) == sorted(expected)


@pytest.mark.parametrize("detects_collisions", [True, False])
def test_filaments_that_are_pressed_together_cross_only_without_the_guards(
    crossing_counts, monkeypatch, detects_collisions
):
    joints = {}
    if not detects_collisions:  # the control of `count_crossings`
        monkeypatch.setattr(Contacts, "find_collision_time", lambda *_: 1.0)
        joints = {"contact_stiffness": 0.01}
    run = solver.analyse(CROSSED_PAIR, max_strain=0.1, joints=joints, **PAIR_PLATES)
    assert (sum(crossing_counts) == 0) == detects_collisions
    assert (run["contact_count"][-1] == 1) == detects_collisions


@pytest.mark.parametrize("contact", ["sliding", "pinned"])
def test_the_first_slope_of_two_touching_filaments_is_their_linear_modulus(contact):
    run = solver.analyse(CROSSED_PAIR, max_strain=2e-3, joints={"contact": contact}, **PAIR_PLATES)
    slope = float(run["stress"][1] / run["plate_strain"][1])
    assert slope == pytest.approx(float(run["plate_modulus"]), rel=0.05)


def test_each_increment_is_exported_and_plotted(tmp_path):
    columns = dict(zip(["x0", "y0", "z0", "x1", "y1", "z1"], CROSSED_PAIR.segments.T, strict=True))
    stage = {"kind": "mechanics", "filaments": columns, "box_width": 2, "max_strain": 0.05}
    run = solver.run({"pair": stage | PAIR_PLATES | {"unloads": True}}, tmp_path / "pair.h5").run("pair")
    assert main(["export", str(tmp_path / "pair.h5"), "--format", "vtk"]) == 0
    frames = [meshio.read(path) for path in sorted(tmp_path.glob("*/*/*.vtu"))]
    tops = np.array([frame.points[:, 2].max() for frame in frames])
    assert 1 - tops == pytest.approx(run.plate_strain.values, abs=1e-6)
    assert frames[2].cell_data["tension"][0].max() > 0
    assert main(["report", str(tmp_path / "pair.h5"), "--figures", "png"]) == 0
    assert {"pair-compression.png", "pair-compressing.gif"} <= {path.name for path in tmp_path.glob("*/*")}


def compress_grown_slab(seed, **parameters):
    network = solver.grow(dimension=3, box_width=0.5, load=255, duration=120, seed=seed).network
    load_depth = network.segments[:, 2::3].max() - 4.5
    return solver.analyse(
        network, **{"max_strain": 0.2, "clamp_height": 1.5, "load_depth": load_depth} | parameters
    )


@pytest.mark.slow
def test_no_filament_of_a_grown_slab_passes_through_another(crossing_counts):
    run = compress_grown_slab(0)
    assert sum(crossing_counts) == 0
    assert run["contact_count"][-1] > run["contact_count"][0]


@pytest.mark.slow
@pytest.mark.parametrize(
    "refinement",
    [
        {"element_length": 0.075},
        pytest.param(
            {"step_scale": 0.5}, marks=pytest.mark.xfail(reason="the stress at 20% differs by 5.8%")
        ),
    ],
)
def test_the_curve_does_not_depend_on_the_mesh_or_the_increment(refinement):
    runs = compress_grown_slab(0), compress_grown_slab(0, **refinement)
    default, refined = (np.interp([0.1, 0.2], run["strain"], run["stress"]) for run in runs)
    assert default == pytest.approx(refined, rel=0.05)
