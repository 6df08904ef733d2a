"""Users' samples: the same moduli in every format, any axis of compression, and plates that fit them."""

import numpy as np
import pytest

import solver
from solver.cli import main
from tests.tables.writers import FORMATS, create_fibres

pytest.importorskip("petsc4py")

JOINTS = {"distance": 0.05, "contact": "rigid"}
FIBRES = create_fibres(count=70, size=(0.5, 0.5, 1))
STRUCTURE = ("length_density", "orientation_order", "branch_density", "mesh_size")


def list_points(fibres):
    return np.vstack([np.insert(fibre, 0, index, axis=1) for index, fibre in enumerate(fibres)])


def measure_moduli(run):
    prefix = "plate_" if "plate_modulus" in run else ""
    return [float(run[f"{prefix}modulus"]), float(run[f"{prefix}shear_modulus"])]


@pytest.fixture(scope="module")
def reference():
    run = solver.analyse(points=list_points(FIBRES), joints=JOINTS)
    assert min(measure_moduli(run)) > 0
    return run


@pytest.mark.parametrize("name", FORMATS)
def test_reordered_fibres_give_the_same_moduli_and_structure_in_every_format(tmp_path, reference, name):
    rng = np.random.default_rng(list(FORMATS).index(name))
    fibres = [FIBRES[index][:: rng.choice([1, -1])] for index in rng.permutation(len(FIBRES))]
    write, options = FORMATS[name]
    (tmp_path / "tracing").write_bytes(write(fibres))
    run = solver.analyse(
        points=tmp_path / "tracing",
        scale=options.get("scale"),
        points_frame=options.get("frame"),
        joints=JOINTS,
    )
    np.testing.assert_allclose(measure_moduli(run), measure_moduli(reference), rtol=1e-5)
    for variable in STRUCTURE:
        np.testing.assert_allclose(run[variable], reference[variable], rtol=1e-6)


def test_filaments_that_were_read_first_give_the_results_of_the_stage(tmp_path, reference):
    (tmp_path / "tracing.csv").write_bytes(FORMATS["csv"][0](FIBRES))
    filaments = solver.read_filaments(tmp_path / "tracing.csv")
    run = solver.analyse(filaments, joints=JOINTS)
    np.testing.assert_allclose(measure_moduli(run), measure_moduli(reference), rtol=1e-5)
    np.testing.assert_allclose(filaments.measure_structure().mesh_size, reference.mesh_size)


@pytest.mark.parametrize(("axis", "order"), [("x", [2, 0, 1]), ("y", [0, 2, 1])])
def test_compression_along_another_axis_equals_that_of_the_permuted_sample(reference, axis, order):
    points = list_points([fibre[:, order] for fibre in FIBRES])
    run = solver.analyse(points=points, compression_axis=axis, joints=JOINTS)
    np.testing.assert_allclose(measure_moduli(run), measure_moduli(reference), rtol=1e-9)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        (
            {"filaments": [[0, 0, 1, 2]], "compression_axis": "z"},
            "compression_axis: should be one of x, y, not",
        ),
        ({"filaments": [[0, 0, 1, 2]], "compression_axis": "x", "box_width": 3}, "x is periodic"),
        ({"filaments": [[0, 1, 2, 1]]}, "Choose another compression_axis"),
        ({"filaments": [[0, 0, 1, 2]], "points_format": "imod"}, "points_format requires points"),
        ({"points": [[1, 0, 0], [1, 1, 2]], "points_format": "imod"}, "needs a file"),
    ],
)
def test_an_invalid_axis_or_format_is_rejected(parameters, cause):
    with pytest.raises(solver.StudyError, match=cause):
        solver.analyse(**parameters)


@pytest.mark.parametrize(("thickness", "bottom", "top"), [(0.2, 0.05, 0.18), (3, 0.5, 2.8)])
@pytest.mark.parametrize("base", [0, 40])
def test_the_default_plates_follow_the_thickness(thickness, bottom, top, base):
    run = solver.analyse(filaments=[[0, base, 2, base + thickness], [2, base, 0, base + thickness]])
    assert float(run.slab_bottom) == pytest.approx(base + bottom)
    assert float(run.slab_thickness) == pytest.approx(top - bottom)
    assert run.modulus > 0


def test_the_default_plates_pass_a_stray_filament_and_explicit_ones_do_not():
    columns = [[x, 0, x + 0.1, 3] for x in np.arange(8) + 0.25]
    sample = [*columns, [20.25, -2, 20.5, 5]]
    run = solver.analyse(filaments=sample)
    assert 0 <= run.slab_bottom < 0.1 and 2.8 < run.slab_thickness <= 3
    explicit = solver.analyse(filaments=sample, clamp_height=-1.5, load_depth=0.2)
    assert float(explicit.slab_thickness) == pytest.approx(6.3)


def test_a_sample_without_a_modulus_has_a_structure_and_a_figure_of_it():
    fibres = create_fibres(count=12, size=(3, 3, 0.1))
    run = solver.analyse(points=list_points(fibres), compression_axis="x")
    assert not run.plate_modulus > 0
    assert run.length_density.units == "um/um^3" and (run.length_density > 0).any()
    assert len(run.plot("structure")["structure"].axes) == 4


@pytest.mark.parametrize("dimension", [2, 3])
def test_the_vtk_exports_of_a_grown_network_and_of_its_frame_give_its_moduli(tmp_path, dimension):
    growth = (
        {"kind": "grow", "load": 10} if dimension == 2 else {"kind": "grow", "load": 300, "box_width": 0.3}
    )
    study = {"grown": growth | {"dimension": dimension, "duration": 60 if dimension == 2 else 25}}
    results = solver.run(study | {"beams": {"kind": "mechanics", "from": "grown"}}, tmp_path / "result.h5")
    assert main(["export", str(tmp_path / "result.h5"), "--format", "vtk", "-o", str(tmp_path / "vtk")]) == 0
    expected = results.run("beams")
    np.testing.assert_allclose(
        expected.branch_density, results.network("grown").measure_structure().branch_density
    )
    for stage in ("grown", "beams"):
        run = solver.analyse(
            points=tmp_path / f"vtk/{stage}-0.vtu", box_width=results.parameters("grown").box_width
        )
        np.testing.assert_allclose(measure_moduli(run), measure_moduli(expected), rtol=0.01)
        assert min(measure_moduli(run)) > 0


def test_branches_of_curved_filaments_stay_joined_when_saved_with_six_digits():
    grown = solver.grow(load=10, duration=60).network
    ends = grown.segments[grown.length > 0].reshape(-1, 2, 2)
    points = list_points([[start, (start + end) / 2, end] for start, end in ends])
    rounded = np.char.mod("%.6g", points).astype(float)
    expected, actual = (solver.analyse(points=rows, box_width=grown.box_width) for rows in (points, rounded))
    assert actual.joined_within > 100 * expected.joined_within
    assert float(actual.modulus) == pytest.approx(float(expected.modulus), rel=0.01)
