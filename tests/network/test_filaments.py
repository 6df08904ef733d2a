"""Validation, cropping, structure and plots of `Filaments`, and validation of `Frame.from_nodes`."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

import solver
from solver import Filaments, Frame, StudyError

CROSS = [[0, 0, 2, 3], [2, 0, 0, 3]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"segments": [[0, 0, 1]]}, r"segments: .*not shape \(1, 3\)"),
        ({"segments": [0, 0, 1, 1]}, r"segments: .*not shape \(4,\)"),
        ({"segments": np.empty((0, 4))}, r"segments: .*not shape \(0, 4\)"),
        ({"segments": [[0, 0, 1, 1], [0, 0]]}, "segments: .*rows of equal length"),
        ({"segments": [["a", 0, 1, 1]]}, "segments: should be an array of real numbers"),
        ({"segments": [[0, 0, 1, 1], [0, np.nan, 1, 1]]}, "segments: the value in row 1 is not a finite"),
        ({"box_width": 0}, "box_width: should be a positive number"),
        ({"mother": [-1, 2]}, "mother: 2 in row 1 is not an integer from -1 to 1"),
        ({"mother": [-1]}, r"mother: should have shape \(2,\)"),
        ({"mother": [-1, 1]}, "mother: row 1 is its own mother"),
        ({"fibre": [1, 0]}, "fibre: the index decreases in row 1"),
        ({"fibre": [0, 0.5]}, "fibre: 0.5 in row 1 is not an integer"),
        ({"fibre": [0, 0]}, "fibre: row 1 continues the filament of row 0, but not from its end"),
    ],
)
def test_invalid_filaments_are_rejected(arguments, cause):
    with pytest.raises(StudyError, match=cause):
        Filaments(**{"segments": CROSS} | arguments)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"beam_nodes": [[0, 2]]}, "beam_nodes: 2 in row 0 is not an integer from 0 to 1"),
        ({"beam_nodes": [[0, -1]]}, "beam_nodes: -1 in row 0"),
        ({"beam_nodes": [[0, 0.5]]}, "beam_nodes: 0.5 in row 0"),
        ({"beam_nodes": [0, 1]}, "beam_nodes: should have rows of a, b"),
        ({"beam_nodes": [[0, 1], [1, 0]]}, "beam_nodes: row 1 repeats"),
        ({"position": [[0], [1]]}, "position: should have rows of x, y or of x, y, z"),
        ({"position": [[0, 0], [1, np.inf]]}, "position: the value in row 1 is not a finite"),
        ({"fixed": [True]}, r"fixed: should have shape \(2,\)"),
        ({"fixed": [0, 5]}, "fixed: 5 in row 1"),
        ({"load": [[0, 1], [0, 1]]}, "load: should have a row of fx, fy, mz for each of the 2 nodes"),
    ],
)
def test_an_invalid_frame_is_rejected(arguments, cause):
    valid = {"position": [[0, 0], [1, 0]], "beam_nodes": [[0, 1]], "fixed": [True, False]}
    with pytest.raises(StudyError, match=cause):
        Frame.from_nodes(**valid | arguments)


def create_sticks(dimension, count=4000, box_width=2.0, seed=0):
    """Return isotropic sticks of length 0.4, whose centres are uniform up to a height of 4."""
    rng = np.random.default_rng(seed)
    centres = rng.uniform(0, [2] * (dimension - 1) + [4], (count, dimension))
    directions = rng.normal(size=centres.shape)
    half = 0.2 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    return Filaments(np.hstack([centres - half, centres + half]), box_width)


def subdivide_and_shuffle(filaments, seed=0):
    """Return the same straight filaments in another order and direction, each as three segments."""
    rng = np.random.default_rng(seed)
    ends = rng.permutation(filaments.segments).reshape(-1, 2, filaments.dimension)
    ends = np.where(rng.random((len(ends), 1, 1)) < 0.5, ends[:, ::-1], ends)
    points = ends[:, :1] + np.array([0, 0.2, 0.7, 1])[:, None] * np.diff(ends, axis=1)
    segments = np.concatenate([points[:, :-1], points[:, 1:]], axis=2).reshape(3 * len(ends), -1)
    return Filaments(segments, filaments.box_width, fibre=np.arange(len(segments)) // 3)


def test_a_fibre_that_leaves_the_crop_and_returns_becomes_two():
    arch = Filaments([[0, 0, 0, 1], [0, 1, 1, 3], [1, 3, 2, 1]], fibre=[0, 0, 0])
    cropped = arch.crop(y=(0.5, 2))
    assert cropped.segments.tolist() == [[0, 0.5, 0, 1], [0, 1, 0.5, 2], [1.5, 2, 2, 1]]
    assert cropped.fibre.tolist() == [0, 0, 1]


@pytest.mark.parametrize("dimension", [2, 3])
def test_crops_conserve_length_and_repeat_a_periodic_box(dimension):
    sticks = create_sticks(dimension, count=200)
    halves = sticks.crop(x=(0, 0.7)), sticks.crop(x=(0.7, 2))
    assert sum(half.length.sum() for half in halves) == pytest.approx(80)
    assert sticks.crop(x=(-1, 3)).length.sum() == pytest.approx(160)
    assert halves[0].box_width is None and sticks.crop(**{"xyz"[dimension - 1]: (1, 2)}).box_width == 2


@pytest.mark.parametrize(
    ("bounds", "cause"),
    [({"x": (5, 6)}, "x = 0 to 2, y = 0 to 3"), ({"x": (1, 0)}, "x: should be"), ({"z": (0, 1)}, "2D")],
)
def test_an_invalid_crop_is_rejected(bounds, cause):
    with pytest.raises(StudyError, match=cause):
        Filaments(CROSS).crop(**bounds)


def test_the_structure_of_a_cubic_lattice_is_exact():
    levels = [0.25, 0.75]
    segments = [[a, b, 0, a, b, 1] for a in levels for b in levels]
    segments += [row for a in levels for z in levels for row in ([0, a, z, 1, a, z], [a, 0, z, a, 1, z])]
    structure = Filaments(segments, box_width=1).measure_structure(bin_count=2)
    np.testing.assert_allclose(structure.length_density, 12)
    np.testing.assert_allclose(structure.mesh_size, 0.5)
    np.testing.assert_allclose(structure.orientation_order, 0, atol=1e-14)
    assert structure.bin_height.values.tolist() == levels and not structure.branch_density.any()


@pytest.mark.parametrize("dimension", [2, 3])
def test_isotropic_sticks_have_their_nominal_density_with_or_without_a_box(dimension):
    sticks = create_sticks(dimension)
    expected = 4000 * 0.4 / (4 * 2 ** (dimension - 1))
    for sample in (sticks, sticks.crop(x=(0, 2))):
        interior = sample.measure_structure(bin_count=10).isel(height_bin=slice(1, -1))
        assert float(interior.length_density.mean()) == pytest.approx(expected, rel=0.04)
        assert abs(interior.orientation_order.mean()) < 0.04


def test_the_density_of_a_tilted_lamella_is_that_of_its_material():
    lamella = create_sticks(3, count=20_000).crop(x=(0, 2), y=(0, 2), z=(1, 1.2))
    rotation = np.array([[0.8, 0, -0.6], [0, 1, 0], [0.6, 0, 0.8]])
    tilted = Filaments((lamella.segments.reshape(-1, 3) @ rotation.T).reshape(-1, 6))
    assert float(tilted.measure_structure(bin_count=5).length_density.mean()) == pytest.approx(500, rel=0.1)


def test_the_tip_of_the_convex_hull_has_no_density():
    structure = Filaments([[0, 0, 1, 1], [2, 0, 1, 1]]).measure_structure(bin_count=10)
    assert np.isnan(structure.length_density.values).tolist() == [False] * 9 + [True]


def test_branches_are_counted_once_whether_or_not_the_mother_is_split():
    mother, branch, tip = [0.5, 0, 0.5, 2], [0.5, 0.5, 1.2, 0.8], [0.5, 2, 0.7, 4]
    halves = [[0.5, 0, 0.5, 0.5], [0.5, 0.5, 0.5, 2]]
    for segments in (
        [mother, branch, tip],
        [*halves, branch, tip],
        [mother, np.add(branch, [1, 0, 1, 0]), tip],
    ):
        structure = Filaments(segments, box_width=1).measure_structure(bin_count=4)
        np.testing.assert_allclose(structure.branch_density, [1, 0, 0, 0])


def test_the_structure_does_not_depend_on_order_sampling_origin_or_declared_mothers():
    grown = solver.grow(load=10, duration=30).network
    expected = grown.measure_structure()
    assert expected.branch_density.sum() > 0
    shifted = Filaments(grown.segments + np.tile([0.3, -7], 2), grown.box_width)
    actual = subdivide_and_shuffle(shifted).measure_structure()
    for name in ("length_density", "orientation_order", "mesh_size"):
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-9)
    # A branch at the very tip of its mother cannot be told from a bend.
    assert float(actual.branch_density.sum()) == pytest.approx(float(expected.branch_density.sum()), rel=0.05)


def test_the_structure_along_x_is_that_of_the_permuted_sample():
    sample = create_sticks(3, count=300, box_width=None)
    permuted = Filaments(sample.segments[:, [1, 2, 0, 4, 5, 3]])
    assert sample.measure_structure("x").equals(permuted.measure_structure())


def test_a_plot_shows_the_largest_plane_unless_a_view_is_set():
    lamella = create_sticks(3, count=300).crop(x=(0, 0.2))
    axes = lamella.plot()
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("y (µm)", "z (µm)")
    assert sum(len(line.get_xdata()) for line in axes.lines) == 3 * len(lamella.segments)
    assert lamella.plot("xy").get_xlabel() == "x (µm)"
    plt.close("all")
    with pytest.raises(StudyError, match="view: should be two different letters of xy"):
        Filaments(CROSS).plot("xz")
