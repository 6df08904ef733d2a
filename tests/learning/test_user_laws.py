import numpy as np
import pytest

import solver
from solver.errors import RunError, StudyError
from solver.learning import train
from tests.learning.cases import compute_relative_deviation, make_study


def test_user_rule_reproduces_the_rest_length_rule(laws):
    user_defined = train(cycles=30, model={"rule": f"{laws}:rest_length_rule"})
    assert compute_relative_deviation(user_defined, train(cycles=30)) < 0.003


def test_user_tension_law_reproduces_the_cubic_spring(laws):
    parameters = {"cycles": 10, "task": {"source_stretch": 1.0}}
    user_defined = train(**parameters, model={"tension": f"{laws}:cubic_spring"})
    assert compute_relative_deviation(user_defined, train(**parameters, model={"tension": "cubic"})) < 0.003
    assert compute_relative_deviation(user_defined, train(**parameters)) > 0.006


def test_user_rule_reads_a_swept_constant(laws):
    """Rest lengths that follow the lengths relax every strain."""
    parameters = {"cycles": 10, "model": {"rule": f"{laws}:ageing"}, "drive": {"amplitude": 0}}
    results = solver.run(make_study(parameters | {"sweep": {"model.constants.rate": [0.0, 0.01]}}))
    frozen, aged = results["train"].target_strain.values[:, :, 0]
    assert frozen[-1] == pytest.approx(frozen[0], rel=1e-3)
    assert abs(aged[-1]) < 0.01 * abs(aged[0])


def test_user_rule_reproduces_the_stiffness_rule(laws):
    results = train(cycles=20, model={"rule": f"{laws}:stiffness_rule", "learns": "stiffness"})
    assert compute_relative_deviation(results, train(cycles=20, model={"rule": "stiffness"})) < 0.003
    assert np.array_equal(results["rest_length"], results["initial_rest_length"])


def test_editing_a_law_file_changes_the_run_identity(tmp_path):
    path = tmp_path / "rule.py"
    study = make_study({"cycles": 1, "model": {"rule": f"{path}:rule"}})
    path.write_text("def rule(edge, model):\n    return 0\n")
    before = solver.run(study, tmp_path / "out.h5")["train"].rest_length.values
    path.write_text("def rule(edge, model):\n    return 1e-5\n")
    with pytest.raises(StudyError, match="overwrite"):
        solver.run(study, tmp_path / "out.h5")
    assert (solver.run(study)["train"].rest_length.values - before).max() == pytest.approx(820e-5)


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("absent", StudyError, "defines no function absent. It has rest_length_rule"),
        ("limiter", StudyError, "must take two arguments"),
        ("misspelt", RunError, "could not be compiled: Unknown attribute 'strian'"),
        ("noisy", StudyError, "noisy draws random numbers"),
        ("not_finite", RunError, "the law not_finite (returned|raised) .* In cycle 1"),
    ],
)
def test_invalid_law_is_rejected_with_its_name(laws, name, error, message):
    with pytest.raises(error, match=message):
        train(cycles=1, model={"rule": f"{laws}:{name}"})
