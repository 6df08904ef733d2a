"""End-to-end studies of 3D networks and of polylines."""

import matplotlib
import meshio
import numpy as np
import pandas as pd
import pytest

import solver
from solver import StudyError
from solver.cli import main
from solver.growth.simulation import grow
from solver.mechanics.crosslinking import crosslink
from solver.mechanics.parameters import ACTIN_BEAM, Joints
from solver.mechanics.plate_test import bulk_slab, plate_test
from solver.network.filaments import Filaments
from solver.report.mechanics import generate_figures
from solver.report.style import STYLE
from tests.mechanics.support_2d import REFERENCE, create_random_filaments
from tests.mechanics.support_3d import create_curved_fibres

pytestmark = pytest.mark.filterwarnings("ignore::solver.StudyWarning")

GROWN = {"kind": "grow", "dimension": 3, "box_width": 0.25, "load": 100, "duration": 30}
FRAME_3D = {name: str(REFERENCE / "frames" / "space" / f"{name}.csv") for name in ("nodes", "edges")}
PIXEL = 0.002  # um
FIBRES = np.rint(create_curved_fibres(0, 100) / PIXEL)
PARAMETERS = {"box_width": 0.25, "clamp_height": 0.3, "load_depth": 0.4, "joints": {"distance": 0.0301}}


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    stage = {"kind": "mechanics", "from": "grown"}
    study = {
        "grown": GROWN,
        "plain": stage,
        "pinned": stage | {"joints": {"contact": "pinned"}, "sweep": {"beam.bending_stiffness": [0.05, 0.1]}},
        "full": stage | {"node_force": 0.01, "modes": 2, "frequencies": [3], "profile_edges": [0.5, 0.6, 9]},
        "frame": {"kind": "mechanics", "frame": FRAME_3D, "modes": 2},
    }
    with pytest.warns(solver.StudyWarning, match="has no bulk modulus"):
        return solver.run(study, tmp_path_factory.mktemp("space") / "space.h5")


def run_stage(**parameters):
    return solver.run({"stage": {"kind": "mechanics", **parameters}}).run("stage")


def convert_to_rows(fibres):
    return [[number, *point] for number, points in enumerate(fibres) for point in points.tolist()]


def format_cytosim_report(frames):
    lines = []
    for frame, fibres in frames.items():
        axes = "".join(f"      pos{axis}" for axis in "XYZ"[: fibres.shape[2]])
        lines += ["", f"% frame   {frame}", f"% time {frame / 10:.3f}", "% report fiber:point"]
        lines += [f"% identity{axes} curvature"]
        for number, points in enumerate(fibres, 1):
            lines += [f"% fiber f1:{number:04}  0.090"]
            lines += [f"{number:10}" + "".join(f"{x:10.3f}" for x in (*point, 0.25)) for point in points]
        lines += ["% end"]
    return "\n".join(lines) + "\n"


def test_stage_inherits_actin_constants_from_3d_growth(results):
    assert results.parameters("plain").beam == ACTIN_BEAM
    assert results.study["plain"]["beam"]["axial_stiffness"] == 4.4e4
    assert results.study["plain"]["joints"] == Joints().model_dump(exclude_none=True)
    assert results.parameters("pinned", 1).beam == ACTIN_BEAM.model_copy(update={"bending_stiffness": 0.1})
    assert results["pinned"]["beam.bending_stiffness"].units == "pN um^2"
    assert (results["plain"].plate_modulus.units, results["full"].profile_density.units) == ("Pa", "uM")
    assert results.parameters("frame").beam.axial_stiffness == 1

    modulus = results["plain"].plate_modulus.item()
    assert 0 < modulus < results["pinned"].plate_modulus.min()
    assert bulk_slab(results.network("plain")).plate_modulus == modulus
    assert bulk_slab(crosslink(results.network("grown"))[0]).plate_modulus == modulus
    assert solver.analyse(results.network("grown"))["plate_modulus"] == modulus
    later = {"kind": "mechanics", "from": f"{results.path}:grown"}
    assert solver.run({"later": later})["later"].plate_modulus == modulus


def test_thin_slab_reports_density_and_spanning_filaments(results):
    run, filaments = results.run("full"), results.network("grown")
    low, high = np.sort(filaments.segments[filaments.length > 0, 2::3]).T
    inside = (
        filaments.length[filaments.length > 0] * (high.clip(0.5, 0.6) - low.clip(0.5, 0.6)) / (high - low)
    )
    assert run.profile_density[0] == pytest.approx(inside.sum() / 0.0027 / (0.1 * 0.25**2) / 602.214076)
    assert run.profile_spanning_filaments[0] == np.sum((low <= 0.5) & (high >= 0.6)) > 0
    assert np.isnan(run.profile_modulus[0])
    assert "from 0.5 to 0.6 um: single filaments touch" in run.warning.item()


def test_exports_round_trip_with_six_dofs(results):
    for file_format in ("network", "vtk", "csv"):
        assert main(["export", str(results.path), "--format", file_format, "-o", "."]) == 0
    for table in ({"filaments": "grown-0-filaments.csv"}, {"points": "plain-0-points.csv"}):
        assert run_stage(box_width=0.25, **table).plate_modulus == pytest.approx(
            results["plain"].plate_modulus.item(), rel=1e-6
        )
    again = run_stage(frame={"nodes": "frame-0-nodes.csv", "edges": "frame-0-edges.csv"})
    np.testing.assert_array_equal(again.displacement, results.run("frame").displacement)

    run, mesh = results.run("full"), meshio.read("full-0.vtu")
    fields = np.hstack([mesh.point_data[name] for name in ("displacement", "displacement_rotation")])
    np.testing.assert_array_equal(fields[: run.sizes["node"]], run.displacement)
    np.testing.assert_allclose(
        np.diff(mesh.points[mesh.cells[0].data], axis=1)[:, 0], run.beam_vector, atol=1e-8
    )
    np.testing.assert_array_equal(
        meshio.read("grown-0.vtu").points.reshape(-1, 6), results.network("grown").segments
    )
    np.testing.assert_allclose(pd.read_csv("full-node.csv").displacement_rotation_z, run.displacement[:, 5])


def test_periodic_2d_frame_is_exported_with_beam_vectors():
    rows = create_random_filaments(0, box_width=2).segments.tolist()
    first = solver.run({"first": {"kind": "mechanics", "filaments": rows, "box_width": 2}}, "first.h5")
    assert main(["export", "first.h5", "--format", "network", "-o", "."]) == 0
    again = run_stage(frame={"nodes": "first-0-nodes.csv", "edges": "first-0-edges.csv"})
    assert first.run("first").seam_beams > 0
    np.testing.assert_array_equal(again.displacement, first.run("first").displacement)


def test_figures_separate_pascals_from_other_units(results):
    with matplotlib.rc_context(STYLE):
        drawn = {(one.stage, one.name): one for one in generate_figures(results, ["plain", "full", "frame"])}
    assert drawn[None, "mechanics-3d-stiffness"].figure.axes[0].get_ylabel() == "compressive modulus (Pa)"
    assert "contacts in red" in drawn["plain", "shapes"].caption
    assert "Dashed lines are plate moduli" in drawn["full", "profiles"].caption
    assert drawn["frame", "shapes"].figure.axes[0].get_ylabel() == "z (µm)"


@pytest.mark.parametrize("dimension", [2, 3])
def test_cytosim_and_pixel_tables_give_the_same_modulus(dimension, tmp_path):
    pixels = FIBRES if dimension == 3 else np.rint(create_curved_fibres(0, 25)[..., ::2] / PIXEL * 8) / 2
    parameters = PARAMETERS if dimension == 3 else {"box_width": 1, "join_distance": 1e-6}
    in_um = run_stage(points=[["id", *"xyz"[:dimension]], *convert_to_rows(pixels * PIXEL)], **parameters)
    (tmp_path / "fibers.txt").write_text(format_cytosim_report({0: pixels[:3], 10: pixels * PIXEL}))
    table = pd.DataFrame(
        convert_to_rows(pixels), columns=["Filament ID", *(f"{x} (px)" for x in "XYZ"[:dimension])]
    )
    table.to_csv("traced.csv", index=False)
    name = "plate_modulus" if dimension == 3 else "modulus"
    assert in_um[name] > 0.01
    for other in ({"points": "fibers.txt", "points_frame": 10}, {"points": "traced.csv", "scale": PIXEL}):
        assert run_stage(**other, **parameters)[name] == pytest.approx(in_um[name].item(), rel=1e-6)


def test_straight_2d_filaments_can_be_polylines():
    segments = create_random_filaments(0).segments
    fibres = segments[:, None, :2] + np.linspace(0, 1, 4)[:, None] * np.diff(
        segments.reshape(-1, 2, 2), axis=1
    )
    full, divided = run_stage(filaments=segments.tolist()), run_stage(points=convert_to_rows(fibres))
    assert divided.modulus == pytest.approx(full.modulus.item(), rel=1e-8)
    assert (divided.crossings, divided.branch_points) == (full.crossings, full.branch_points)


def test_rounded_3d_table_keeps_its_branches(results):
    table = pd.DataFrame(results.network("grown").segments, columns=["x0", "y0", "z0", "x1", "y1", "z1"])
    run = run_stage(filaments=table.round(4), box_width=0.25)
    assert run.branch_points == results["plain"].branch_points
    assert run.plate_modulus == pytest.approx(results["plain"].plate_modulus.item(), rel=0.05)
    ends = table.round(4).to_numpy().reshape(-1, 2, 3)
    from_points = run_stage(points=[["id", *"xyz"], *convert_to_rows(ends)], box_width=0.25)
    assert from_points.branch_points == run.branch_points
    assert from_points.plate_modulus == pytest.approx(run.plate_modulus.item(), rel=0.05)


UPRIGHT = [[1, 0, 0], [1, 0, 1], [1, 0, 2]]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"points": "fibers.txt"}, "it holds frames 0 to 10. Choose one with points_frame"),
        ({"points": "fibers.txt", "points_frame": 5}, "points_frame is 5, which it lacks"),
        ({"points": [*UPRIGHT, [2, 1, 1], [1, 1, 2]]}, "row 4: this id has come before"),
        ({"points": "flat.csv"}, "the column z has no values"),
        ({"points": [[0.5, 0, 0], [0.5, 0, 1]]}, "the id is no whole number"),
        ({"points": [[1, 0, 0], [2, 0, 1]]}, "no filament has two different points"),
        ({"points": [[1, 0, 0, 0], [1, 0.1, 1, 0.2], [1, 0, 2, 0]]}, "could be z or a curvature"),
        ({"points": [[1, 0.1, 0], [1, 0.9, 1], [1, 0.8, 2]], "box_width": 1}, "do not wrap"),
        ({"points": UPRIGHT, "join_distance": 1.5}, "would break it"),
        ({"points": UPRIGHT, "joints": {"contact": "pinned"}}, "joints requires a 3D input"),
        ({"points": UPRIGHT, "dimension": 3}, "the input has 2 dimensions"),
        (
            {"points": "fibers.txt", "points_frame": -1, "max_strain": 0.1, "joints": {"contact": "rigid"}},
            "max_strain in 3D requires joints.contact",
        ),
        (
            {"filaments": {"x0": [0], "y0": [0], "z0": [0], "x1": [0], "y1": [1]}},
            "only one of the columns z0",
        ),
        ({"frame": FRAME_3D, "joints": {"distance": 1}}, "joints requires filaments"),
        ({"frame": FRAME_3D, "scale": 2}, "scale requires filaments or points"),
    ],
)
def test_ambiguous_input_is_rejected(parameters, message, tmp_path):
    (tmp_path / "fibers.txt").write_text(format_cytosim_report({0: FIBRES[:3], 10: FIBRES[:3]}))
    (tmp_path / "flat.csv").write_text("id,x,y,z\n1,0,0,\n1,0,2,\n")
    with pytest.raises(StudyError, match=message):
        run_stage(**parameters)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("load", "duration", "sliding", "pinned"),
    [(25, 70, 270, 10e3), (100, 95, 420, 24e3), (255, 130, 1200, 60e3), (1020, 255, 7100, 270e3)],
)
def test_median_moduli_match_an_independent_program(load, duration, sliding, pinned):
    """Its medians, in Pa, are of 3 to 6 slabs of 0.7 x 0.7 x 5 um."""
    moduli = []
    for seed in range(5):
        grown = grow(seed, dimension=3, load=load, duration=duration, box_width=0.7)
        filaments = Filaments.from_columns(grown, 0.7)
        frames = (crosslink(filaments, joints=Joints(contact=name))[0] for name in ("sliding", "pinned"))
        moduli.append([plate_test(frame, 0.5, 5.5).plate_modulus for frame in frames])
    np.testing.assert_allclose(np.median(moduli, axis=0), [sliding, pinned], rtol=0.4)
