"""The files of tracing and simulation programs: read exactly, or rejected with the format and the line."""

import gzip
import time
import tracemalloc
from contextlib import suppress
from io import BytesIO

import meshio
import numpy as np
import pytest

import solver
from solver import StudyError
from solver.cli import main
from solver.network.parameters import NetworkParameters
from solver.tables.formats import polylines
from solver.tables.spring_reader import read_network
from tests.tables import writers
from tests.tables.writers import FORMATS, LAMMPS_DATA, create_fibres

FIBRES = create_fibres()
TEXT_FORMATS = ["csv", "amira", "amira xml", "imod", "soax", "tsoax", "medyan", "vtk 4", "vtk 5"]


@pytest.fixture
def save_file(tmp_path):
    def save_content(content):
        path = tmp_path / f"input-{len(list(tmp_path.iterdir()))}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save_content


def list_segments(fibres):
    return np.vstack([np.hstack([fibre[:-1], fibre[1:]]) for fibre in fibres])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_filaments(save_file, name):
    write, options = FORMATS[name]
    filaments = solver.read_filaments(save_file(write(FIBRES)), **options)
    np.testing.assert_allclose(filaments.segments, list_segments(FIBRES), rtol=1e-14)
    assert np.bincount(filaments.fibre).tolist() == [len(fibre) - 1 for fibre in FIBRES]


@pytest.mark.parametrize("name", TEXT_FORMATS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_line_endings_encodings_and_gzip_do_not_change_the_filaments(save_file, name, encoding):
    write, options = FORMATS[name]
    content = gzip.compress(write(FIBRES).decode("latin-1").replace("\n", "\r\n").encode(encoding))
    filaments = solver.read_filaments(save_file(content), **options)
    np.testing.assert_allclose(filaments.segments, list_segments(FIBRES), rtol=1e-14)


@pytest.mark.parametrize("name", ["imod", "soax", "amira xlsx"])
def test_a_format_without_a_length_unit_needs_a_scale(save_file, name):
    with pytest.raises(StudyError, match="Set `scale`"):
        solver.read_filaments(save_file(FORMATS[name][0](FIBRES)))


@pytest.mark.parametrize(("name", "frame", "listing"), [("tsoax", 0, "0 to 1"), ("medyan", 1, "0 to 2")])
def test_a_file_with_several_frames_needs_a_frame(save_file, name, frame, listing):
    path = save_file(FORMATS[name][0](FIBRES))
    for invalid in (None, 7):
        with pytest.raises(StudyError, match=f"frames {listing}"):
            solver.read_filaments(path, scale=1, frame=invalid)
    assert len(solver.read_filaments(path, scale=1, frame=frame).contour_length) == 1


def test_four_aligned_columns_are_imod_unless_the_format_is_set(save_file):
    path = save_file("     2    991    701    122\n     2    984    721    127\n")
    with pytest.raises(StudyError, match=r"\(IMOD model2point\): x is in pixels"):
        solver.read_filaments(path)
    assert solver.read_filaments(path, points_format="table").start.tolist() == [[991, 701, 122]]
    assert solver.read_filaments(path, scale=[1, 1, 2]).start.tolist() == [[991, 701, 244]]


def test_a_closed_snake_gets_its_last_segment_and_touching_numbers_are_split(save_file):
    rows = "".join(
        f"0 {n} {x} {y}-1.5e-05 9 1\n" for n, (x, y) in enumerate([(0, 0), (1, 0), (1, 1), (0, 1)])
    )
    for marker, length in (("#1", 3), ("#0", 4)):
        filaments = solver.read_filaments(save_file(f"s p x y z fg_int bg_int\n{marker}\n{rows}"), scale=1)
        assert filaments.length.sum() == length


def test_medyan_linkers_and_motors_are_counted_in_a_warning(save_file):
    text = "0 0 1 1 1 0 0\nFILAMENT 0 0 2 0 0\n0 0 0 0 0 1000\n"
    text += "LINKER 0 0\n1 2 3 4 5 6\nMOTOR 0 0 1\n1 2 3 4 5 6\n"
    with pytest.warns(solver.StudyWarning, match="2 linkers and motors are not read"):
        assert solver.read_filaments(save_file(text)).length.tolist() == [1]


@pytest.mark.parametrize("seed", range(4))
def test_graph_edges_are_linked_into_a_mother_and_a_branch_in_any_order(save_file, seed):
    vertices = np.array([[0, 0, 0], [0, 0.1, 1], [0, 0, 2], [0.9, 0, 1.3], [0.9, 0.6, 1.3]])
    rng = np.random.default_rng(seed)
    edges = rng.permuted(rng.permutation([[0, 1], [1, 2], [1, 3], [3, 4]]), axis=1)
    # The points of an edge may run in either direction.
    fibres = [rng.permutation(vertices[edge]) for edge in edges]
    filaments = solver.read_filaments(save_file(writers.write_amira(fibres, vertices, edges)))
    lengths = np.linalg.norm(vertices[[1, 2, 3, 4]] - vertices[[0, 1, 1, 3]], axis=1)
    np.testing.assert_allclose(sorted(filaments.contour_length), [lengths[2:].sum(), lengths[:2].sum()])


def test_edges_that_stop_short_of_a_shared_vertex_are_extended_to_it(save_file):
    vertices = np.array([[0, 0, 0], [0, 0, 1], [0, 1, 1]])
    fibres = [np.array([[0, 0, 0], [0, 0, 0.9]]), np.array([[0, 0.1, 1], [0, 1, 1]])]
    filaments = solver.read_filaments(save_file(writers.write_amira(fibres, vertices, [[0, 1], [1, 2]])))
    np.testing.assert_allclose(filaments.contour_length, [2])


@pytest.mark.parametrize(
    ("file_format", "options"),
    [
        ("vtu", {}),
        ("vtu", {"binary": False}),
        ("vtu", {"compression": None}),
        ("vtk", {}),
        ("vtk42", {"binary": False}),
    ],
)
def test_lines_written_by_meshio_are_linked_into_fibres_and_loops(tmp_path, file_format, options):
    ring = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0.0]])
    lines = [[0, 1], [6, 5], [2, 3], [3, 0], [4, 5], [2, 1]]
    mesh = meshio.Mesh(np.vstack([ring, [[0, 0, 1], [0, 0, 2], [0, 2, 2]]]), [("line", np.array(lines))])
    mesh.write(tmp_path / "mesh", file_format=file_format, **options)
    assert solver.read_filaments(tmp_path / "mesh").contour_length.tolist() == [4, 3]


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("amira", b"@9\n", b"@9\nx", r"Amira spatial graph\), line 52: 'x\d' is not a finite number"),
        ("amira", b"\n@11\n", b"\n@12\n", "the file ends without block @11"),
        ("amira", b"@2\n0 1", b"@2\n0 12", "line 43: the vertex index 12 is not an integer from 0 to 11"),
        ("amira", b"define EDGE 6", b"define EDGE 7", "line 43: EdgeConnectivity has 12 numbers"),
        ("amira", b"ASCII", b"BINARY-LITTLE-ENDIAN", "line 1: the file is binary"),
        ("amira xml", b">10,11", b">99,11", "sheet Segments, row 2: the sheet Points has no Point ID 99"),
        ("imod", b"  2   4 ", b"  1   1 ", r"IMOD model2point\), line \d+: this contour has come before"),
        ("soax", b"6  1  ", b"6  ", r"SOAX\), line \d+: expected 7 numbers, but found 6"),
        ("soax", b"6  1  ", b"6  2  ", "the point number does not follow"),
        ("tsoax", b"$frame 1\n", b"", r"TSOAX\), line \d+: the file ends before the line `\$frame 1`"),
        ("medyan", b"2.0004 6", b"2.0004 7", r"MEDYAN snapshot\), line 9: the snapshot declares 7 filaments"),
        ("medyan", b"FILAMENT 1 0 ", b"FILAMENT 1 0 1", "line 13: .* beads need"),
        ("vtk 4", b"double\n", b"double\n1 ", r"VTK\), line 5: the section declares"),
        ("vtk 4", b"LINES", b"POLYGONS", "no LINES or CELLS section"),
        ("vtp", b"</Piece>", b"", r"VTK\), line 6: the XML is damaged"),
        ("csv", b"id,", b"name,", r"line 1: no column named id.*Detected format: table"),
    ],
)
def test_an_error_names_the_format_and_the_line(save_file, name, old, new, cause):
    write, options = FORMATS[name]
    with pytest.raises(StudyError, match=cause):
        solver.read_filaments(save_file(write(FIBRES).replace(old, new)), **options)


def write_array(array):
    output = BytesIO()
    np.save(output, array)
    return output.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x89HDF\r\n\x1a\n", "an HDF5 file"),
        (b"IMODV1.2\0\0", "a binary IMOD model"),
        (b"II*\0\x08\0", "an image"),
        (bytes(range(256)), "binary, of an unknown type"),
        (gzip.compress(b"id,x,y\n" * 100)[:-12], r"\(gzip\): the file is damaged"),
        (write_array(np.array([[1, "a"]], object)), r"\(NumPy array\): the file cannot be read"),
        (write_array(np.zeros((2, 3, 3))), r"not shape \(2, 3, 3\)"),
        (writers.write_workbook({"A": [[1, 2]], "B": [[3, 4]]}), "the workbook has 2: A, B"),
        (LAMMPS_DATA.encode(), "a LAMMPS data file, which is an input for network.nodes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_of_another_type_is_named(save_file, content, cause):
    with pytest.raises(StudyError, match=cause):
        solver.read_filaments(save_file(content))


@pytest.mark.parametrize("name", FORMATS)
def test_the_limit_on_points_holds_in_every_format(save_file, name, monkeypatch):
    monkeypatch.setattr(polylines, "MAX_POINTS", 10)
    write, options = FORMATS[name]
    with pytest.raises(StudyError, match=f"{sum(map(len, FIBRES))} points exceed the limit of 10"):
        solver.read_filaments(save_file(write(FIBRES)), **options)


@pytest.mark.parametrize("name", ["gzip", "xlsx"])
def test_the_limit_on_bytes_holds_after_decompression(save_file, name, monkeypatch):
    monkeypatch.setattr("solver.tables.input_content.MAX_FILE_BYTES", 1000)
    with pytest.raises(StudyError, match="after decompression, larger than the limit"):
        solver.read_filaments(save_file(FORMATS[name][0](FIBRES)))


def test_a_compressed_vtk_array_has_a_size_limit(save_file, monkeypatch):
    monkeypatch.setattr("solver.tables.formats.vtk_xml._MAX_ARRAY_BYTES", 1000)
    with pytest.raises(StudyError, match="after decompression it exceeds the limit"):
        solver.read_filaments(save_file(writers.write_vtp(FIBRES, bytes(24_000))))


def damage_content(content, rng):
    """Return `content` truncated, or with a part deleted, repeated or replaced."""
    start = rng.integers(len(content))
    end = start + rng.choice([1, 3, 40])
    replacements = [
        b"",
        content[start:end] * 2,
        rng.bytes(2),
        b"\n",
        b"-",
        b" 999999999999 ",
        b"e308",
        b" nan ",
    ]
    choice = rng.integers(len(replacements) + 2)
    return content[:start] + (replacements[choice] + content[end:] if choice < len(replacements) else b"")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("case_count", [25, pytest.param(500, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", [*FORMATS, "lammps"])
def test_a_damaged_file_is_read_or_rejected_within_a_time_and_memory_cap(tmp_path, name, case_count):
    def read_content(content, index):
        path = tmp_path / str(index)
        path.write_bytes(content)
        if name == "lammps":
            return read_network(NetworkParameters(nodes=path))
        return solver.read_filaments(path, **FORMATS[name][1])

    content = LAMMPS_DATA.encode() if name == "lammps" else FORMATS[name][0](FIBRES[:2])
    read_content(content, "intact")
    rng = np.random.default_rng(0)
    tracemalloc.start()
    try:
        for index in range(case_count):
            start = time.process_time()
            with suppress(StudyError):
                read_content(damage_content(content, rng), index)
            assert time.process_time() - start < 5
        assert tracemalloc.get_traced_memory()[1] < 400e6  # gzip reserves the 256 MiB of the file limit
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("style", ["full", "molecular"])
def test_a_lammps_data_file_gives_nodes_edges_and_spring_constants(save_file, style):
    text = (
        LAMMPS_DATA if style == "full" else LAMMPS_DATA.replace(" # full", "").replace(" 1 1 0.0 ", " 1 1 ")
    )
    network = read_network(NetworkParameters(nodes=save_file(text)))
    assert network.positions.tolist() == [[0, 0], [1, 0], [1, 1], [0, 1]]
    assert network.edges.tolist() == [[0, 1], [1, 2], [2, 3], [3, 0], [0, 2]]
    assert network.rest_lengths.tolist() == [1, 1, 1, 1, 1.25]
    assert network.stiffnesses.tolist() == [1, 1, 1, 1, 3]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("4 1 4 1\n", "4 1 4 9\n", r"\(LAMMPS data file\), line 31: this bond names an atom"),
        ("4 1 4 1\n", "", "line 26: Bonds has 4 rows for 5 bonds"),
        ("# harmonic", "# morse", "line 14: only harmonic bonds"),
        ("1.0 1.0 0.0 0 0 0", "1.0 1.0 0.2 0 0 0", "set network.dimension = 3"),
        ("4 atoms", "4000000 atoms", "4,000,000 atoms exceed the limit"),
    ],
)
def test_an_invalid_lammps_data_file_is_rejected(save_file, old, new, cause):
    with pytest.raises(StudyError, match=cause):
        read_network(NetworkParameters(nodes=save_file(LAMMPS_DATA.replace(old, new))))


def test_node_pairs_of_a_lammps_network_count_from_one(save_file):
    stage = {"kind": "learn", "network": {"nodes": save_file(LAMMPS_DATA)}, "task": {"sources": [[1, 2]]}}
    with pytest.raises(StudyError, match=r"Set network\.first_index = 1"):
        solver.check({"train": stage})


def test_check_prints_the_format_and_size_of_each_input_every_time(save_file, tmp_path, capsys):
    pytest.importorskip("petsc4py")
    tracing, springs = save_file(writers.write_amira(FIBRES)), save_file(LAMMPS_DATA)
    (tmp_path / "study.toml").write_text(
        f'[traced]\nkind = "mechanics"\npoints = "{tracing.name}"\n'
        f'[train]\nkind = "learn"\nnetwork.nodes = "{springs.name}"\n'
    )
    length = np.linalg.norm(np.diff(list_segments(FIBRES).reshape(-1, 2, 3), axis=1), axis=2).sum()
    for _ in range(2):
        assert main(["check", str(tmp_path / "study.toml")]) == 0
        printed = capsys.readouterr().out
        assert f"(input-0): Amira spatial graph; 3D; filaments: 6; total length: {length:.6g} um" in printed
        assert "network.nodes (input-1): LAMMPS data file; atoms: 4; bonds: 5" in printed
