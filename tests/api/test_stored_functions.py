"""Nothing that is read from a result file executes code."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pytest

import solver
from solver.cli import main

LAW = """
import pathlib
pathlib.Path(__file__).with_name("executed").touch()

def cubic(edge, model):
    return edge.stiffness * edge.strain + 20 * edge.strain**3

def protocol(trial):
    return trial.step_along(-trial.gradient())
"""
STAGE = {"kind": "learn", "network": {"size": 20}, "cycles": 3}


@pytest.fixture(scope="module")
def author_results(tmp_path_factory):
    """The results as their author's `solver.run` returned them."""
    directory = tmp_path_factory.mktemp("author")
    (directory / "law.py").write_text(LAW)
    study = {
        "law": STAGE | {"sweep": {"model.tension": ["law.py:cubic", "linear"]}},
        "protocol": STAGE | {"protocol": "law.py:protocol"},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        return solver.run(study, directory / "result.h5")


@pytest.fixture(autouse=True)
def received_copy(author_results, tmp_path, monkeypatch):
    """A working directory with the result, and a version of its law file that was never executed."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(author_results.path, "result.h5")
    Path("law.py").write_text(f"{LAW}# {tmp_path}\n")


def test_tensions_and_figures_use_the_stored_values(author_results):
    results = solver.load("result.h5")
    network = results.network("law")
    strain = (
        np.linalg.norm(np.diff(network.positions[network.edges], axis=1)[:, 0], axis=1) - network.rest_lengths
    )
    assert np.abs(strain).max() > 1e-4
    assert network.tensions() == pytest.approx(strain + 20 * strain**3, abs=1e-12)
    assert network.tensions() == pytest.approx(author_results.network("law").tensions(), abs=1e-12)
    assert len(network.plot().figure.axes) == 2  # with a colour bar
    assert not Path("executed").exists()


@pytest.mark.slow
def test_report_and_export_do_not_execute_the_stored_function():
    solver.load("result.h5").run("law").plot("network")
    assert main(["report", "result.h5"]) == main(["export", "result.h5"]) == 0
    assert (
        "law.py:cubic" in Path("result.html").read_text()
        and "stored law" not in Path("result.html").read_text()
    )
    assert not Path("executed").exists()


@pytest.mark.parametrize(
    "operation",
    [
        lambda results: results.network("law").relax(),
        lambda results: results.network("law").hessian(),
        lambda results: results.network("law").modes(1),
        lambda results: solver.run(results.study),
        lambda results: solver.train(cycles=1, model=results.parameters("law").model),
        lambda results: solver.train(cycles=1, model=results.network("law").spring_law),
        lambda results: solver.train(cycles=1, protocol=results.parameters("protocol").protocol),
    ],
)
def test_operation_that_needs_the_function_asks_for_it(operation):
    with pytest.raises(solver.StudyError, match=r"law\.py:.*result file"):
        operation(solver.load("result.h5"))
    assert not Path("executed").exists()


@pytest.mark.parametrize("reference", ["law.py/:cubic", "./law.py/.:cubic", "{}/law.py:cubic"])
def test_other_spellings_of_the_path_are_not_executed(tmp_path, reference):
    with h5py.File("result.h5", "r+") as file:
        study = json.loads(file.attrs["study"])
        study["law"]["sweep"]["model.tension"][0] = reference.format(tmp_path)
        file.attrs["study"] = json.dumps(study)
    with pytest.raises(solver.StudyError):
        solver.load("result.h5").network("law").relax()
    assert not Path("executed").exists()


def test_modified_network_does_not_use_the_stored_tensions():
    network = solver.load("result.h5").network("law")
    network.rest_lengths[0] *= 1.1
    with pytest.raises(solver.StudyError, match="spring_law"):
        network.tensions()
    with pytest.warns(solver.StudyWarning, match="not coloured by tension"):
        network.plot()
    assert not Path("executed").exists()


def test_explicit_function_is_executed():
    network = solver.load("result.h5").network("law")
    network.spring_law["tension"] = "law.py:cubic"
    assert network.relax().positions == pytest.approx(network.positions, abs=1e-7)
    assert Path("executed").exists()


@pytest.mark.parametrize("stage", ["law", "protocol"])
def test_continuation_does_not_execute_the_stored_function(stage):
    results = solver.load("result.h5")
    modified = results.network(stage)
    modified.rest_lengths[0] *= 1.01
    study = {"more": {"kind": "learn", "cycles": 1, "from": f"result.h5:{stage}"}}
    for upstream in (results.run(stage), results.network(stage)):
        with pytest.raises(solver.StudyError):
            solver.train(upstream, cycles=1)
    with suppress(solver.StudyError):  # it keeps a tension law, but no protocol
        solver.train(modified, cycles=1)
    with pytest.raises(solver.StudyError):
        solver.run(study)
    assert not Path("executed").exists()
    explicit = {"law": {"model": {"tension": "law.py:cubic"}}, "protocol": {"protocol": "law.py:protocol"}}
    solver.train(results.run(stage), cycles=1, **explicit[stage])
    assert Path("executed").exists()
