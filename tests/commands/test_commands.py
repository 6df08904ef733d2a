import csv
from xml.etree import ElementTree

import meshio
import numpy as np
import pandas as pd
import pytest

import solver
from solver.cli import main
from solver.studies.schema.presets import get_preset_paths

STUDY = {
    "train": {"kind": "learn", "cycles": 4, "snapshots": 3, "replicas": 2, "network": {"size": 30}},
    "grown": {"kind": "grow", "duration": 60, "snapshots": 3, "replicas": 2, "sweep": {"load": [6, 12]}},
    "beams": {"kind": "mechanics", "from": "grown", "modes": 2, "frequencies": [0.5, 30]},
}


@pytest.fixture(autouse=True)
def _empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return solver.run(STUDY, tmp_path_factory.mktemp("result") / "all.h5")


def run_export(results, *options):
    assert main(["export", str(results.path), "-o", ".", *options]) == 0


def test_every_preset_is_listed_copied_and_checked(capsys):
    assert main(["list"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == list(get_preset_paths())
    for preset in get_preset_paths():
        assert main(["init", preset]) == 0
        assert main(["check", f"{preset}.toml"]) == 0


def test_init_keeps_an_edited_file(tmp_path):
    (tmp_path / "tour.toml").write_text("user data")
    assert main(["init", "tour"]) == 2
    assert (tmp_path / "tour.toml").read_text() == "user data"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "tuor"], "Did you mean tour?"),
        (["run", "--set", "cycles=5"], "STAGE.PARAMETER=VALUE"),
        (["run", "--only", "train:99"], "train:0 to train:7"),
        (["run", "-o", "."], "is a directory"),
        (["status", "none.h5"], "no job has written"),
        (["report", "none.h5"], "no such result file"),
        (["reproduce", "tour"], "is not a preset of the papers"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(arguments, message, capsys, tmp_path):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("seconds", ["nan", "-1", "10s"])
def test_invalid_checkpoint_interval_is_rejected(seconds, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["run", f"--checkpoint-every={seconds}"])
    assert f"non-negative number of seconds, not '{seconds}'" in capsys.readouterr().err


def test_csv_is_tidy_and_has_full_precision(results):
    run_export(results)
    series = pd.read_csv("grown-time.csv").set_index(["load", "replica", "time"])
    assert series.barrier_height[12, 1, 30] == results["grown"].barrier_height[3, 30]
    assert len(series) == 4 * 61
    nodes = pd.read_csv("beams-node.csv").query("run == 2")
    np.testing.assert_array_equal(nodes.displacement_rotation, results.run("beams", 2).displacement[:, 2])
    np.testing.assert_array_equal(pd.read_csv("train-runs.csv").final_error, results["train"].final_error)
    assert pd.read_csv("grown-columns.csv").set_index("name").units["barrier_height"] == "um"


def test_csv_escapes_text_that_a_spreadsheet_would_evaluate(tmp_path):
    for name in ("=1+1.csv", "plain.csv"):
        (tmp_path / name).write_text(f"0,{len(name)}\n")
    run_export(
        solver.run(
            {"g": {"kind": "grow", "duration": 1, "sweep": {"load": ["=1+1.csv", "plain.csv"]}}}, "f.h5"
        )
    )
    with (tmp_path / "g-runs.csv").open() as file:
        assert [row["load"] for row in csv.DictReader(file)] == ["'=1+1.csv", "plain.csv"]


def test_vtk_has_geometry_fields_and_snapshots(results):
    run_export(results, "--format", "vtk", "--run", "1")
    trained = meshio.read("train-1.vtu")
    np.testing.assert_array_equal(trained.cell_data["rest_length"][0], results.run("train", 1).rest_length)

    beams, run = meshio.read("beams-1.vtu"), results.run("beams", 1)
    ends = beams.points[beams.cells[0].data]
    assert run.seam_beams > 0
    np.testing.assert_allclose((ends[:, 1] - ends[:, 0])[:, :2], run.beam_vector, atol=1e-8)
    np.testing.assert_array_equal(
        beams.point_data["displacement"][: run.sizes["node"], 1], run.displacement[:, 1]
    )

    for stage in ("train", "grown"):
        frames = [
            meshio.read(entry.get("file")) for entry in ElementTree.parse(f"{stage}-1.pvd").iter("DataSet")
        ]
        assert len(frames) == 3
        assert not np.array_equal(frames[0].points, frames[-1].points)


def test_exported_networks_and_protocols_are_valid_inputs(results):
    run_export(results, "--format", "network")
    run_export(results, "--format", "protocol")
    reimported = solver.run(
        {
            "beams": {"kind": "mechanics", "filaments": "grown-3-filaments.csv", "box_width": 2.7},
            "grown": {"kind": "grow", "duration": 60, "load": "grown-runs-2-3-load.csv"},
            "train": {
                "kind": "learn",
                "cycles": 0,
                "network": {"nodes": "train-0-nodes.csv", "edges": "train-0-edges.csv"},
            },
        }
    )
    assert reimported["beams"].modulus == results["beams"].modulus[3]
    assert (reimported["grown"].applied_load == 12).all()
    np.testing.assert_array_equal(
        reimported.network("train").rest_lengths, results.network("train").rest_lengths
    )
