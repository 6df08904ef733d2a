"""Result files of previous releases. They are test data, and must never be regenerated."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import solver
from solver.cli import main
from solver.storage.record import Failure
from solver.storage.result_file import ResultFile

RELEASE_0_2_0 = Path(__file__).with_name("format-1.h5")
RELEASE_0_3_0 = Path(__file__).with_name("release-0.3.0.h5")
STAGE_KINDS = {
    RELEASE_0_2_0: ["learn", "control", "grow", "mechanics"],
    RELEASE_0_3_0: ["learn", "fit", "design", "control", "grow", "mechanics", "grow", "mechanics"],
}

for_each_release = pytest.mark.parametrize("path", STAGE_KINDS, ids=["0.2.0", "0.3.0"])


@for_each_release
def test_every_variable_and_parameter_is_loaded(path):
    results = solver.load(path)
    assert [stage.kind for stage in results.values()] == STAGE_KINDS[path]
    with h5py.File(path, locking=False) as file:
        assert file.attrs["format_version"] == 1
        for stage, group in file.items():
            for name, stored in group.items():
                if "units" in stored.attrs:
                    expected = stored.asstr()[:] if stored.dtype.hasobject else stored[:]
                    np.testing.assert_array_equal(results[stage][name], expected)
            last_run = results.run(stage, -1)
            assert last_run["identity"] == group["identity"].asstr()[-1]
            assert last_run.parameters == results.parameters(stage, -1)
    with ResultFile(path) as result:
        assert not result.list_user_additions()


@for_each_release
def test_report_and_csv_export_cover_every_stage(path, tmp_path):
    assert main(["report", str(path), "-o", str(tmp_path / "report.html")]) == 0
    assert main(["export", str(path), "-o", str(tmp_path)]) == 0
    stage_sections = (tmp_path / "report.html").read_text().split('<h2 id="stage-')[1:]
    for (name, stage), section in zip(solver.load(path).items(), stage_sections, strict=True):
        assert "<img" in section, name
        np.testing.assert_allclose(pd.read_csv(tmp_path / f"{name}-runs.csv").cpu_seconds, stage.cpu_seconds)


@pytest.mark.parametrize(
    ("file_format", "expected_names"),
    [
        ("vtk", {"train-0.pvd", "plan-0.vtu", "grown-1.vtu", "beams-1.vtu", "beams_3d-0.vtu"}),
        ("network", {"train-0-edges.csv", "grown_3d-0-filaments.csv", "beams-1-nodes.csv"}),
        ("protocol", {"plan-load.csv", "grown-runs-1-1-load.csv", "grown_3d-load.csv"}),
    ],
)
def test_release_0_3_0_exports_in_every_format(file_format, expected_names, tmp_path):
    assert main(["export", str(RELEASE_0_3_0), "--format", file_format, "-o", str(tmp_path)]) == 0
    assert expected_names <= {path.name for path in tmp_path.iterdir()}


def test_release_0_3_0_keeps_its_parameters_and_networks():
    results = solver.load(RELEASE_0_3_0)
    assert results.code_version.startswith("0.3.0+")
    assert results.parameters("grown", 1).load == 2
    assert results.parameters("grown_3d").box_width == 0.1
    assert len(results.network("train").positions) == 20
    assert results.network("grown_3d").segments.shape == (8, 6)
    assert results.network("beams_3d").position.shape == (23, 3)


def test_release_0_2_0_keeps_its_parameters_and_failures():
    results = solver.load(RELEASE_0_2_0)
    with ResultFile(RELEASE_0_2_0) as stored:
        assert not stored.list_user_additions()
        assert stored.get_stage("beams").failures.tolist() == [Failure.SIMULATION, Failure.NONE]
    assert results.parameters("train", 1).model.protein == "instant"
    assert len(results.network("train").positions) == 20
    assert results.run("grown", 0).time.values.tolist() == [0, 1]
    assert results["beams"].status.values.tolist() == [1, 0]  # the first network has no free node


def test_release_0_2_0_is_usable_as_an_upstream_stage():
    repeated = solver.run({"beams": {"kind": "mechanics", "from": f"{RELEASE_0_2_0}:grown:1"}})["beams"]
    stored = solver.load(RELEASE_0_2_0).run("beams", 1).displacement
    np.testing.assert_allclose(repeated.displacement, stored, atol=1e-6 * np.abs(stored).max().item())
