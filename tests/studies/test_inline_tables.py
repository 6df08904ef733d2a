"""Tables written directly in a study."""

import subprocess
import sys
import tomllib

import numpy as np
import pandas as pd
import pytest

import solver
from solver import StudyError
from solver.cli import main
from solver.growth.parameters import GrowParameters
from solver.growth.protocol import build_protocol
from solver.growth.simulation import grow
from solver.network.parameters import NetworkParameters
from solver.studies.planning.plan import plan_study
from solver.studies.schema.study_file import format_toml, read_study
from solver.tables.spring_reader import read_network

COLUMNS = {"load": [4, 18], "time": [0, 2]}
FORMS = {
    "rows": [[0, 4], [2, 18]],
    "rows under a header": [["Load (f0)", "t"], [4, 0], [18, 2]],
    "array": np.array([[0.0, 4], [2, 18]]),
    "structured array": np.array([(4, 0), (18, 2)], dtype=[("load", float), ("time", int)]),
    "dict": COLUMNS,
    "dict of arrays": {"load": pd.Series([4, 18]), "time": np.array([0, 2])},
    "DataFrame": pd.DataFrame(COLUMNS).assign(note=["low", None]),
    "bare DataFrame": pd.DataFrame([[0, 4], [2, 18]]),
    "indexed DataFrame": pd.DataFrame(COLUMNS).set_index("time"),
}
KITE = [[0, 0], [1, 0], [1, 1], [0, 1.5]]


def plan_stage(kind="grow", **parameters):
    return plan_study(read_study({"s": {"kind": kind, **parameters}}))


@pytest.mark.parametrize("form", FORMS)
def test_all_table_types_are_equivalent_in_a_study_and_in_a_call(form):
    first = plan_stage(load=FORMS[form])
    protocol = build_protocol(first.study.stages["s"].build_parameters(0).load, GrowParameters())
    assert (protocol.time.tolist(), protocol.load.tolist()) == ([0, 2], [4, 18])
    restored = plan_study(read_study(tomllib.loads(format_toml(first.document))))
    assert (restored.document, restored.stages["s"].identities) == (
        first.document,
        first.stages["s"].identities,
    )
    assert grow(load=FORMS[form], duration=3)["applied_load"].tolist() == [4, 4, 18, 18]


def test_identity_depends_on_table_content():
    rows, array, other = (
        plan_stage(load=load).stages["s"].identities
        for load in (FORMS["rows"], FORMS["array"], [[0, 4], [2, 17]])
    )
    assert rows == array != other


def test_inline_tables_are_restored_from_the_result_file(tmp_path):
    long_table = np.column_stack([np.arange(50) / 20, np.full(50, 0.1 + 0.2)])
    study = {"s": {"kind": "grow", "duration": 3, "sweep": {"load": [COLUMNS, long_table]}}}
    solver.run(study, tmp_path / "out.h5")
    results = solver.load(tmp_path / "out.h5")
    assert results["s"].applied_load[0].values.tolist() == [4, 4, 18, 18]
    assert (
        build_protocol(results.parameters("s", 1).load, GrowParameters()).load.tolist()
        == long_table[:, 1].tolist()
    )
    assert results["s"]["load"].values[1].endswith("of 50 rows")


def test_swept_section_with_tables_has_a_short_coordinate():
    points = np.random.default_rng(0).random((2, 200, 2))
    planned = plan_stage("learn", sweep={"network": [{"nodes": nodes} for nodes in points]}).stages["s"]
    assert [len(text) < 50 for text in set(planned.coordinates["network"][1])] == [True, True]
    np.testing.assert_array_equal(
        read_network(planned.stage.build_parameters(1).network).positions, points[1]
    )


def test_sorted_dataframe_keeps_its_node_indices():
    nodes = pd.DataFrame(KITE, columns=["x", "y"]).sort_values("y", ascending=False)
    assert read_network(NetworkParameters(nodes=nodes)).positions.tolist() == KITE


@pytest.mark.parametrize(
    ("kind", "parameters", "message"),
    [
        ("grow", {"load": [[0, 4], [0, 5]]}, "load, row 1: each time"),
        ("grow", {"load": [[0, 4], [1]]}, "load, row 1: column 2 has no value"),
        ("grow", {"load": np.array([[0, 4], [1, np.nan]])}, "load, row 1: column 2 has no value"),
        ("grow", {"load": [[0, 4], [1, "high"]]}, "load, row 1: .*'high'"),
        ("grow", {"load": [4, 18]}, "load: should be .* a list of rows"),
        ("grow", {"load": []}, "load: should hold at least one row"),
        ("grow", {"load": {"time": [0, 1], "load": [4]}}, "load: .*one length"),
        ("grow", {"load": {"time": [0], "weight": [4]}}, "load: no column named load"),
        ("learn", {"network.nodes": [*KITE, [1, 0]]}, "network.nodes, row 4: .* repeats the one on row 1"),
        (
            "learn",
            {"network": {"nodes": KITE, "edges": [[0, 1], [1, 9]]}},
            "network.edges, row 1: .*got 9",
        ),
        ("learn", {"network": {"nodes": 5}}, "network.nodes: should be the name of a file, or a table"),
        (
            "learn",
            {"task": {"type": "classification", "patterns": [[0.1, "a"], [0.2, "b"]]}},
            "patterns, row 0",
        ),
        ("mechanics", {"filaments": [[0, 1, 0, 1]]}, "filaments: every filament has zero length"),
        ("mechanics", {"frame": {"nodes": [[0, 0, 1], [1, 0, 2]], "edges": [[0, 1]]}}, "frame.nodes, row 1"),
    ],
)
def test_error_names_the_parameter_and_row(kind, parameters, message):
    with pytest.raises(StudyError, match=message):
        plan_stage(kind, **parameters)


def test_check_prints_the_role_of_each_column(tmp_path, capsys):
    (tmp_path / "nodes.csv").write_text("id,Y,X,note\n0,0,0,a\n1,0,1,b\n2,1,1,c\n3,1.5,0,d\n")
    (tmp_path / "s.toml").write_text(
        '[a]\nkind = "learn"\nnetwork.nodes = "nodes.csv"\n[b]\nkind = "grow"\nload = [[0, 4], [100, 18]]\n'
    )
    assert main(["check", str(tmp_path / "s.toml")]) == 0
    printed = capsys.readouterr().out
    assert (
        "network.nodes (nodes.csv): 4 rows; index: column 1 (id); y: column 2 (y); x: column 3 (x); "
        in printed
    )
    assert "not used: column 4 (note)\nload: 2 rows; time: column 1; load: column 2\n" in printed


def test_check_without_tables_does_not_import_pandas(tmp_path):
    (tmp_path / "s.toml").write_text(
        '[a]\nkind = "learn"\ntask.type = "classification"\n[b]\nkind = "grow"\n'
        '[c]\nkind = "mechanics"\nfrom = "b"\n'
    )
    program = "import sys, solver.cli; sys.exit(solver.cli.main(sys.argv[1:]) or 'pandas' in sys.modules)"
    subprocess.run([sys.executable, "-c", program, "check", tmp_path / "s.toml"], check=True)
