"""A job that would drop finished runs names what has changed."""

import re
from pathlib import Path

import pytest

import solver
from solver.studies.execution.resume import ResumeState

STAGE = {
    "kind": "grow",
    "duration": 3,
    "replicas": 2,
    "load": "load.csv",
    "sweep": {"kinetics.actin": [3, 4]},
}


@pytest.fixture(autouse=True)
def load_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("load.csv").write_text("0,4\n")


def assert_rejected(study, difference):
    with pytest.raises(
        solver.StudyError, match=f"would drop: {re.escape(difference)}. Choose another output"
    ):
        solver.run(study, "out.h5")


@pytest.mark.parametrize("is_finished", [True, False])
def test_message_names_the_parameter_seed_stage_or_file(monkeypatch, is_finished):
    if is_finished:
        solver.run({"g": STAGE}, "out.h5")
    else:
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(ResumeState, "merge_results", lambda *_: 1 / 0)
            solver.run({"g": STAGE}, "out.h5")
    assert_rejected({"g": STAGE | {"duration": 4}}, "[g] duration was 3.0 and is now 4.0")
    assert_rejected({"g": STAGE | {"replicas": 1}}, "[g] replicas was 2 and is now 1")
    assert_rejected({"seed": 1, "g": STAGE}, "seed was 0 and is now 1")
    assert_rejected({"h": STAGE | {"duration": 4}}, "the stage [g] is not in this study")
    fewer_values = STAGE | {"sweep": {"kinetics.actin": [3]}}
    assert_rejected({"g": fewer_values}, "[g] sweep.kinetics.actin was [3, 4] and is now [3]")
    Path("load.csv").write_text("0,15\n")
    assert_rejected({"g": STAGE}, f"the input file {Path.cwd() / 'load.csv'} is new or has changed")


def test_message_names_the_upstream_result():
    study = {"copy": {"kind": "grow", "replay": "first.h5:g"}}
    solver.run({"g": {"kind": "grow", "duration": 3}}, "first.h5")
    solver.run(study, "out.h5")
    solver.run({"seed": 1, "g": {"kind": "grow", "duration": 3}}, "first.h5", overwrite=True)
    assert_rejected(study, "the upstream result first.h5:g is new or has changed")
