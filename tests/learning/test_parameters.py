"""Defaults, warnings and validation of the parameters of a learning stage."""

import subprocess
import sys

import pytest

import solver
from solver.learning.parameters import LearnParameters
from solver.learning.validation import collect_parameter_warnings
from tests.learning.cases import VARIANTS, make_study

OTHER_CASES = [
    {"from": "earlier"},
    {"model": {"rule": "stiffness"}, "task": {"source_stretch": 0.5, "target_strain": -0.02}},
    {"model": {"rule": "own.py:rule", "learns": "stiffness", "constants": {"a": 1.0}}},
    {"task": {"type": "pulses"}, "drive": {"amplitude": 0.01}},
    {"task": {"type": "classification", "patterns": "table.csv"}, "trace": {}},
]


@pytest.mark.parametrize("overrides", [*VARIANTS.values(), *OTHER_CASES])
def test_a_dump_gives_the_same_parameters(overrides):
    parameters = LearnParameters.model_validate(overrides)
    assert LearnParameters.model_validate(parameters.model_dump(mode="json", exclude_none=True)) == parameters


def test_defaults_come_from_the_rule_then_the_task_then_the_user():
    overrides = {"model": {"rule": "stiffness", "contractility": 2}, "task": {"type": "adaptation"}}
    parameters = LearnParameters.model_validate(overrides)
    assert (parameters.drive.amplitude, parameters.cycles) == (5, 450)
    assert parameters.model.contractility == 2


@pytest.mark.parametrize("overrides", VARIANTS.values(), ids=VARIANTS)
def test_defaults_do_not_warn(overrides):
    assert collect_parameter_warnings(LearnParameters.model_validate(overrides)) == []


@pytest.mark.parametrize(
    ("overrides", "warning"),
    [
        ({"model": {"threshold": 1e-5}}, "stop near an error of 0.096"),
        ({"model": {"threshold": 1e-7}}, "about 1,500 cycles"),
        ({"task": {"target_strain": -25}, "model": {"threshold": 1e-6}}, "low for a goal of this size"),
        ({"model": {"threshold": 0}}, "each fall undoes its rise"),
        ({"model": {"mechanosensitivity": 0}}, "model.mechanosensitivity is 0"),
        ({"model": {"learning_rate": 100}}, "may collapse"),
        ({"model": {"cubic_stiffness": 1}}, "no effect without"),
        ({"model": {"rule": "stiffness", "stiffness_sign": "plus"}}, "away from its goal"),
        ({"drive": {"fall_time": 20}}, "equals drive.fall_time"),
        ({"drive": {"fall_time": 5}}, "away from its goal"),
        ({"task": {"type": "pulses", "pulse_ratio": 0.5}}, "under the threshold"),
    ],
)
def test_parameters_that_prevent_learning_warn(overrides, warning):
    assert warning in " ".join(collect_parameter_warnings(LearnParameters.model_validate(overrides)))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"cycles": 10**7}, "cycles"),
        ({"model": 3}, "model should be a section"),
        ({"model": {"rule": "hebbian"}}, "model.rule"),
        ({"model": {"rule": "missing.py:rule"}}, "no such file"),
        ({"task": {"type": "pulses", "target_strain": 1}}, "task.target_strain belongs to"),
        ({"task": {"source_stretch": 1, "source_strain": 1}}, "not both"),
        ({"task": {"sources": [[0, 1], [1, 2]]}}, "share a node"),
        ({"task": {"sources": [[0, 1]], "targets": [[1, 0]]}}, "appears twice"),
        ({"task": {"sources": [[0, 108]]}}, "task.sources: node 108 is outside"),
        ({"task": {"targets": [[0, 1]], "target_strain": [1, 2]}}, "task.target_strain has 2"),
        ({"task": {"type": "classification", "target_strain": [1, 2, 3]}}, "each of the 2 classes"),
        ({"task": {"type": "pulses"}, "model": {"threshold": 0}}, "Give drive.amplitude"),
        ({"cycles": 5, "trace": {"cycle": 6}}, "trace.cycle"),
        ({"snapshots": 1000, "network": {"size": 10**5}}, "snapshots: a run would record"),
    ],
)
def test_errors_name_the_parameter(overrides, message):
    with pytest.raises(solver.StudyError, match=message):
        solver.run(make_study(overrides))


def test_checking_imports_no_heavy_library():
    script = (
        "import sys; from solver.studies.kinds.learn import KIND; "
        "KIND.validate_inputs(KIND.parameters(task={'type': 'classification'}), None); "
        "assert not {'numba', 'scipy', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
