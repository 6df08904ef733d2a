import os
import subprocess
import sys
from functools import partial
from types import ModuleType

import numba
import pytest

import solver
from solver.cli import main
from solver.config.user_functions import PythonFunction
from solver.learning.model import ModelParameters
from tests.support import find_differences

SMALL_TRAINING = {"network": {"size": 30}, "cycles": 1}
CYCLE_TIME = 820

CELL = """
import numpy as np
RATES = np.array([1e-5, 2e-5])
def rate(index=1):
    return RATES[index] * np.exp(0.0) if index in {0, 1} else 0.0
def make(factor):
    return lambda edge, model: factor * rate()
rule = make(1.0)
"""


def execute_cell(text=CELL):
    """Return the globals that a notebook has after executing `text`."""
    names = {"__name__": "__main__"}
    exec(text, names)
    return names


def get_max_growth(run):
    return float((run["rest_length"] - run["initial_rest_length"]).max())


def test_function_object_is_bit_identical_to_the_same_law_in_a_file(tmp_path):
    text = "import solver\ndef rule(edge, model):\n    return 5 * solver.gate(edge.active_force, model)\n"
    (tmp_path / "law.py").write_text(text)
    runs = [
        solver.train(**SMALL_TRAINING, model=model)
        for model in ({"rule": f"{tmp_path}/law.py:rule"}, ModelParameters(rule=execute_cell(text)["rule"]))
    ]
    assert get_max_growth(runs[0]) > 0 and runs[0]["rest_length"].equals(runs[1]["rest_length"])


def test_changing_a_global_of_a_helper_triggers_recompilation():
    names = execute_cell()
    assert get_max_growth(solver.train(**SMALL_TRAINING, model={"rule": names["rule"]})) == pytest.approx(
        2e-5 * CYCLE_TIME
    )
    names["RATES"][1] = 3e-5
    assert get_max_growth(solver.train(**SMALL_TRAINING, model={"rule": names["rule"]})) == pytest.approx(
        3e-5 * CYCLE_TIME
    )


@pytest.mark.parametrize(
    "edit",
    [
        ("2e-5", "3e-5"),
        ("make(1.0)", "make(2.0)"),
        ("index=1", "index=0"),
        ("exp", "cos"),
        ("r * r", "r + r"),
    ],
)
def test_identity_depends_on_every_value_that_a_function_reads(edit):
    assert edit[0] in CELL
    assert PythonFunction.from_callable(
        execute_cell(CELL.replace(*edit))["rule"]
    ) != PythonFunction.from_callable(execute_cell()["rule"])


def test_identity_ignores_comments_and_unused_globals():
    assert PythonFunction.from_callable(
        execute_cell("# a note\nother = 3\n" + CELL)["rule"]
    ) == PythonFunction.from_callable(execute_cell()["rule"])


def test_modules_and_jitted_helpers_are_hashed_by_content():
    def compute_id(rate, factor):
        module = ModuleType("module")
        module.rate, module.helper = rate, numba.njit(lambda: factor)
        return PythonFunction.from_callable(lambda edge, model: module.rate * module.helper())

    assert (
        compute_id(1, 1) == compute_id(1, 1)
        and len({compute_id(1, 1), compute_id(2, 1), compute_id(1, 2)}) == 3
    )


def test_installed_library_is_not_copied():
    names = execute_cell(
        "import pandas\nfrom scipy.special import logsumexp\nf = lambda: pandas.isna(logsumexp([0]))"
    )
    function = PythonFunction.from_callable(names["f"])
    assert len(function.reachable_functions) == 1 and not function.function()


def test_function_reaches_workers_and_is_not_needed_to_load_results(tmp_path):
    def build_study(rule):
        return {"train": {"kind": "learn", **SMALL_TRAINING, "sweep": {"model.rule": ["rest_length", rule]}}}

    one, two = tmp_path / "one.h5", tmp_path / "two.h5"
    assert get_max_growth(
        solver.run(build_study(execute_cell()["rule"]), one).run("train", 1)
    ) == pytest.approx(2e-5 * CYCLE_TIME)
    solver.run(build_study(execute_cell()["rule"]), two, workers=2)
    assert find_differences(one, two) == []
    with pytest.raises(solver.StudyError, match="overwrite"):
        solver.run(build_study(execute_cell()["make"](2.0)), one)

    program = f"""
import pytest, solver
results = solver.load("one.h5")
assert results.run("train", 1).parameters.model.rule.name == "lambda" and results.network("train", 1)
with pytest.raises(solver.StudyError, match="Give the function itself"):
    solver.run(results.study)
exec({CELL!r})
stage = {{"kind": "learn", **{SMALL_TRAINING}, "sweep": {{"model.rule": ["rest_length", rule]}}}}
solver.run({{"train": stage}}, "one.h5")
"""
    written = one.stat().st_mtime_ns
    path = os.pathsep.join(sys.path)
    subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, check=True, env=os.environ | {"PYTHONPATH": path}
    )
    assert one.stat().st_mtime_ns == written


@pytest.mark.parametrize(
    ("imports", "draw"),
    [
        ("import numpy as np", "np.random.normal()"),
        ("import random", "random.random()"),
        ("from random import gauss", "gauss(0, 1)"),
        ("from numpy.random import rand as r", "r()"),
        ("from numpy import random as r", "r.rand()"),
    ],
)
def test_check_rejects_a_law_that_draws_random_numbers(tmp_path, capsys, imports, draw):
    text = f"{imports}\ndef noise():\n    return {draw}\n"
    text += "def noisy(edge, model):\n    return noise()\ndef quiet(edge, model):\n    return 0.0\n"
    with pytest.raises(solver.StudyError, match=r"model\.rule: noisy draws random numbers"):
        solver.check({"train": {"kind": "learn", "model": {"rule": execute_cell(text)["noisy"]}}})
    (tmp_path / "law.py").write_text(text)
    for name, status in (("noisy", 2), ("quiet", 0)):
        (tmp_path / "study.toml").write_text(f'[train]\nkind = "learn"\nmodel.rule = "law.py:{name}"')
        assert main(["check", str(tmp_path / "study.toml")]) == status
    assert "draws random numbers" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda edge: 0, "must take two arguments"),
        (partial(max, 1), "Give a plain function"),
        (
            execute_cell("import numpy\nrng = numpy.random.default_rng()\nf = lambda e, m: rng.normal()")[
                "f"
            ],
            "random",
        ),
    ],
)
def test_invalid_callable_is_rejected(rule, message):
    with pytest.raises(solver.StudyError, match=message):
        solver.train(model={"rule": rule})
