"""Each type of table, as other programs write it, is read correctly or rejected with the cause."""

import numpy as np
import pandas as pd
import pytest

import solver
from solver import StudyError
from solver.config.parameters import InputTable
from solver.growth.parameters import GrowParameters
from solver.growth.protocol import build_protocol
from solver.learning.tasks.datasets.patterns import read_patterns
from solver.network.parameters import NetworkParameters
from solver.studies.planning.plan import plan_study
from solver.studies.schema.study_file import read_study
from solver.tables.frame_reader import read_frame, read_segments
from solver.tables.spring_reader import read_network

SEGMENTS = np.array([[0.25, 0, 0.5, 2], [0.1, 1, 1.5, 1.5], [1.25, 0, 1, 2], [0.3, 0.5, 2, 0.75]])
FIBRES = "1 0.1 0.2 0\n1 0.3 0.9 0\n2 1.1 0.2 0\n2 0.2 0.8 0\n"
KITE = np.array([[0, 0], [1, 0], [1, 1], [0, 1.5]])
BEAM = "x,y,fixed\n0,0,1\n1,0,0\n2,0,0\n"


@pytest.fixture
def save_table(tmp_path):
    def save_text(text):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        path.write_text(text)
        return InputTable.model_validate(path)

    return save_text


def format_rows(rows):
    return "\n".join(" ".join(map(repr, row)) for row in np.asarray(rows).tolist())


def read_springs(**parameters):
    return read_network(NetworkParameters(**parameters))


@pytest.mark.parametrize("mark", ["", "# ", "% "])
@pytest.mark.parametrize(
    "header", ["x y dx dy", "x1 x2 y1 y2", "x1 y1 x2 y2", "x start y start length angle"]
)
def test_filaments_with_other_column_names_are_rejected(save_table, mark, header):
    with pytest.raises(StudyError, match="line 1: no column named x0"):
        read_segments(save_table(f"{mark}{header}\n{format_rows(SEGMENTS)}"), None)


@pytest.mark.parametrize(
    ("head", "message"),
    [
        ("", "look like ids"),
        ("V1 V2 V3 V4\n", "look like ids"),
        ("% frame 0\n% time 0.000\n% identity posX posY curvature\n% fiber f1:0001\n", "line 3: .*posx"),
    ],
)
def test_point_tables_are_rejected_as_filaments(save_table, head, message):
    with pytest.raises(StudyError, match=message):
        read_segments(save_table(head + FIBRES), None)


def test_numbered_2d_points_are_rejected_as_3d_nodes(save_table):
    with pytest.raises(StudyError, match="look like ids"):
        read_springs(nodes=save_table(format_rows(np.column_stack([range(4), KITE]))), dimension=3)


def test_the_default_pandas_header_is_never_read_as_data(save_table):
    def save_dataframe(rows):
        return save_table(pd.DataFrame(rows).to_csv(index=False))

    chain = "x,y,fixed\n0,0,1\n3,0,0\n1,0,0\n2,0,0\n"
    for read_input in (
        lambda: read_springs(nodes=save_dataframe(KITE)),
        lambda: read_springs(nodes=save_table(pd.DataFrame(KITE + 2).to_csv(index=False, float_format="%g"))),
        lambda: read_springs(nodes=save_dataframe([[0, 0], [2, 0], [2, 2]])),
        lambda: read_springs(nodes=KITE, edges=save_dataframe([[0, 1], [1, 2], [2, 3]])),
        lambda: read_segments(save_dataframe(SEGMENTS), None),
        lambda: read_frame(save_table(BEAM), save_dataframe([[0, 1], [1, 2]]), 0),
        lambda: read_frame(save_table(BEAM), save_dataframe([[1, 2], [2, 3]]), 1),
        lambda: read_frame(save_table(chain), save_dataframe([[0, 2], [2, 3], [3, 1]]), 0),
        lambda: build_protocol(save_dataframe([[0, 4], [100, 18]]), GrowParameters()),
    ):
        with pytest.raises(StudyError, match="header that pandas gives"):
            read_input()


def test_typed_tables_may_start_with_zero_and_one(save_table):
    assert len(read_springs(nodes=save_table("0 1\n2 0\n1 3\n")).positions) == 3
    assert len(read_frame(save_table(BEAM), save_table("0,1\n1,2\n"), 0).beam_nodes) == 2
    assert build_protocol(save_table("0,1\n10,2.5\n"), GrowParameters()).load.tolist() == [1, 2.5]


@pytest.mark.parametrize("separator", [",", "\t", " "])
def test_three_decimals_are_not_a_thousands_group(save_table, separator):
    text = "time,load\n0,2\n10,2.500\n20,3\n".replace(",", separator)
    assert build_protocol(save_table(text), GrowParameters()).load.tolist() == [2, 2.5, 3]


def test_imagej_measurements_are_nodes(save_table):
    rows = "".join(f"{n + 1},12,80.5,3,255,{x:.3f},{y:.3f}\n" for n, (x, y) in enumerate(KITE))
    np.testing.assert_array_equal(
        read_springs(nodes=save_table(" ,Area,Mean,Min,Max,X,Y\n" + rows)).positions, KITE
    )


def test_neighbour_rows_are_sorted_by_their_index(save_table):
    rows = save_table("node,n1,n2,n3\n1,0,2\n0,1,2,3\n3,0,2,\n2,0,1,3\n")
    np.testing.assert_array_equal(
        read_springs(nodes=KITE, neighbors=rows).edges, read_springs(nodes=KITE).edges
    )
    with pytest.raises(StudyError, match="degree, n1, n2, n3 look like neighbours"):
        read_springs(nodes=KITE, neighbors=save_table("degree,n1,n2,n3\n3,1,2,3\n2,0,2\n3,0,1,3\n2,0,2\n"))


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (0, 1e-9), (0, 1e9), (-0.3, 1), (1e7, 1), (1e3, 1e-6)])
@pytest.mark.parametrize("table_type", ["frame", "springs", "filaments"])
def test_points_that_differ_by_rounding_are_duplicates(save_table, table_type, origin, unit):
    def read_input(second_x):
        x = np.array([0, 0.3, second_x, 0.6]) * unit + origin
        x[2] = np.nextafter(x[2], np.inf)
        y = np.array([0, 0, 0, unit]) + origin
        if table_type == "springs":
            return read_springs(nodes=save_table("x y\n" + format_rows(np.c_[x, y])))
        if table_type == "filaments":
            return read_segments(save_table("x0 y0 x1 y1\n" + format_rows(np.c_[x, y, x, y + unit])), None)
        return read_frame(
            save_table("x y fixed\n" + format_rows(np.c_[x, y, [1, 0, 0, 1]])), save_table("a,b\n0,1\n2,3"), 0
        )

    with pytest.raises(StudyError, match=r"line 4: this \w+ repeats the one on line 3"):
        read_input(0.1 + 0.2)
    read_input(0.31)


def plan_pairs(nodes, first_index, **parameters):
    network_parameters = {"nodes": nodes.path, "first_index": first_index}
    stages = {"first": {"kind": "learn", "network": network_parameters, **parameters}}
    return plan_study(
        read_study(stages | {"next": {"kind": "learn", "from": "first", "task.sources": [[0, 1]]}})
    )


@pytest.mark.parametrize("parameter_name", ["task.sources", "task.targets", "trace.edges"])
@pytest.mark.parametrize("start", [0, 1])
def test_node_pairs_must_count_like_the_node_ids(save_table, parameter_name, start):
    nodes = save_table("id x y\n" + format_rows(np.column_stack([np.arange(4) + start, KITE])))
    with pytest.raises(StudyError, match=f"{parameter_name}: .*Set network.first_index = {start}"):
        plan_pairs(nodes, 1 - start, **{parameter_name: [[2, 3]]})
    for plan in (plan_pairs(nodes, start, **{parameter_name: [[2, 3]]}), plan_pairs(nodes, 0)):
        assert any("nodes count from 0" in line for line in plan.format_warnings()) == bool(start)


def test_beams_must_count_like_the_node_ids(save_table):
    nodes = save_table("id,x,y,fixed\n1,0,0,1\n2,1,0,0\n3,2,0,1\n")
    with pytest.raises(StudyError, match="line 2: the index counts from 1"):
        read_frame(nodes, save_table("a,b\n1,2\n"), 0)
    assert read_frame(nodes, save_table("a,b\n1,2\n"), 1).beam_nodes.tolist() == [[0, 1]]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize(
    "labels", [["type #1", "type #2", "control"], ["#1", "#2", "none"], ["a#", "b # c", "d"]]
)
def test_a_hash_in_a_label_does_not_start_a_comment(save_table, labels, separator):
    table = pd.DataFrame({"s1": np.arange(6) / 10, "s2": 0.2, "label": np.repeat(labels, 2)})
    patterns = read_patterns(save_table(table.to_csv(index=False, sep=separator)))
    assert sorted(patterns[-1]) == sorted(labels)


def test_a_hash_in_an_id_does_not_merge_filaments(save_table):
    text = "x,y,id\n0,0,Fiber #1\n1,1,Fiber #1\n2,0,Fiber #2\n2,1,Fiber #2\n"
    assert solver.read_filaments(save_table(text).path).segments.tolist() == [[0, 0, 1, 1], [2, 0, 2, 1]]


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [0, 1, 3, 2], [3, 0, 1, 2]])
def test_beads_with_a_radius_and_a_filament_id_are_rejected_as_filaments(save_table, order):
    beads = np.column_stack([np.random.default_rng(0).random((6, 2)), [0.5] * 6, [0, 0, 0, 1, 1, 1]])
    with pytest.raises(StudyError, match="look like ids"):
        read_segments(save_table("t = 0\tN = 6\n" + format_rows(beads[:, order]).replace(" ", "\t")), None)


def test_a_filament_with_one_point_is_counted_in_a_warning(save_table):
    path = save_table("id,x,y\n1,0,0\n1,1,1\n11,2,2\n2,3,0\n2,3,1\n").path
    with pytest.warns(solver.StudyWarning, match="1 of 3 filaments have a single point.*line 4"):
        assert solver.read_filaments(path).fibre.tolist() == [0, 1]


def test_a_repeated_beam_is_rejected_unless_it_is_numbered_or_periodic(save_table):
    with pytest.raises(StudyError, match="line 4: this beam repeats another"):
        read_frame(save_table(BEAM), save_table("a,b\n0,1\n1,2\n1,0\n"), 0)
    with pytest.raises(StudyError, match="this beam repeats another"):
        read_frame(save_table(BEAM), save_table("a,b,dx,dy\n0,1,1,0\n1,2,1,0\n1,0,-1,0\n"), 0)
    for edges in ("a,b,copy\n0,1,0\n1,2,0\n1,0,1\n", "a,b,dx,dy\n0,1,1,0\n1,2,1,0\n1,0,2,0\n"):
        assert len(read_frame(save_table(BEAM), save_table(edges), 0).beam_nodes) == 3


@pytest.mark.parametrize("z", [0, 7.5])
def test_a_constant_z_gives_a_2d_network(save_table, z):
    points = save_table(f"id,x,y,z\n0,0,0,{z}\n0,1,2,{z}\n")
    assert solver.read_filaments(points.path).segments.tolist() == [[0, 0, 1, 2]]
    segments = save_table(f"x0,y0,z0,x1,y1,z1\n0,0,{z},1,2,{z}\n")
    assert read_segments(segments, None).segments.tolist() == [[0, 0, 1, 2]]
    graph = pytest.importorskip("networkx").cycle_graph(4)
    network = solver.SpringNetwork.from_networkx(graph, {node: (*KITE[node], z) for node in graph})
    np.testing.assert_array_equal(network.positions, KITE)


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        lambda rows: pd.DataFrame(rows, columns=["x", "y"]),
        lambda rows: {"x": rows[:, 0], "y": rows[:, 1]},
    ],
)
def test_an_array_past_the_row_limit_is_rejected_without_converting_its_cells(convert, monkeypatch):
    monkeypatch.setattr("solver.config.inline_tables._normalise_cell", None)
    nodes = convert(np.zeros((1_000_001, 2)))
    with pytest.raises(StudyError, match="1,000,001 rows exceed the limit of 1,000,000 rows"):
        solver.check({"train": {"kind": "learn", "network": {"nodes": nodes}}})


def test_a_long_array_has_the_identity_of_its_rows():
    rows = np.column_stack([np.arange(10_002), np.full(10_002, 2.5)])
    tables = (rows, rows.tolist(), [["0", "1"], *rows.tolist()], 2 * rows)
    first, *same, other = (InputTable.model_validate(table).compute_digest() for table in tables)
    assert same == [first, first] and other != first
