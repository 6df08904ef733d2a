"""Regression, its table, and the baseline of classification."""

import numpy as np
import pytest

import solver
from solver.config.parameters import InputTable
from solver.learning import train
from solver.learning.tasks.datasets.examples import read_examples
from tests.learning.reference_solvers import REGRESSION, minimise_energy

X, Y = (
    np.column_stack([REGRESSION["examples"][name] for name in ("in1", "in2")]),
    REGRESSION["examples"]["out1"],
)


def test_coupled_learning_fits_held_out_examples():
    run = train(seed=100, protocol="coupled", cycles=100, task=REGRESSION | {"tests": 1, "held_out": 0.03})
    rows, initial = run["test_example"], run["initial_position"]
    assert len(rows) == 12 and not np.isin(rows, run["shown_example"]).any()
    outputs = []
    for inputs in X[rows]:
        start = initial.copy()
        start[run["input_node"], 0] += 0.5 * inputs
        moved = minimise_energy(run, start, [*run["input_node"], *run["fixed_node"]]) - initial
        outputs.append(moved[run["output_node"][0], 0])
    error = np.abs(outputs - Y[rows]).sum() / Y[rows].sum()
    assert error == pytest.approx(run["final_error"], abs=1e-4)
    assert error < 0.05 < run["initial_error"]


def test_the_motors_halve_the_error_and_from_continues():
    task = REGRESSION | {"tests": 1, "held_out": 0.05}
    later = {"kind": "learn", "from": "first", "cycles": 0}
    results = solver.run(
        {
            "first": {"kind": "learn", "cycles": 150, "network": {"size": 40}, "task": task},
            "second": later | {"task": {key: value for key, value in task.items() if "nodes" not in key}},
        }
    )
    first, second = results.run("first"), results.run("second")
    assert first.final_error < first.initial_error / 2
    assert float(second.initial_error) == pytest.approx(float(first.final_error), abs=1e-6)


def test_edges_are_drawn_for_the_columns():
    examples = {"in1": X[:40, 0], "in2": X[:40, 1], "out1": 0.1 * X[:40, 0], "out2": -0.05 * X[:40, 1]}
    run = train(
        protocol="gradient", cycles=100, task={"type": "regression", "examples": examples, "tests": 1}
    )
    assert (len(run["source_edge"]), len(run["target_edge"])) == (2, 2)
    assert run["final_error"] < run["initial_error"] / 2


def read_text(tmp_path, text, inputs=0, outputs=0):
    (tmp_path / "examples.csv").write_text(text)
    return read_examples(InputTable.model_validate(tmp_path / "examples.csv"), inputs, outputs)


@pytest.mark.parametrize(
    ("text", "inputs"),
    [
        ("in1,in2,out1\n0.1,0.2,0.3\n0.4,0.5,0.6\n", 0),
        ("id;Output;Input 2;in_1;note\n1;0,3;0,2;0,1;first\n2;0,6;0,5;0,4;\n", 0),
        ("in1,in2,out1\n-,-,mm\n0.1,0.2,0.3\n0.4,0.5,0.6\n", 0),
        ("0.1 0.2 0.3\n0.4 0.5 0.6\n", 2),
    ],
)
def test_columns_are_matched_by_name_or_by_count(tmp_path, text, inputs):
    examples = read_text(tmp_path, text, inputs)
    assert examples.inputs.tolist() == [[0.1, 0.2], [0.4, 0.5]] and examples.outputs.tolist() == [
        [0.3],
        [0.6],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.1,0.2,0.3\n0.4,0.5,0.6\n", "ambiguous which of its 3 columns"),
        ("in1,in3,out1\n0.1,0.2,0.3\n0.4,0.5,0.6\n", "no in2"),
        ("in1,weight,out1\n0.1,0.2,0.3\n0.4,0.5,0.6\n", r"\(weight\) is neither an input"),
        ("in1,in2,out1\n0.1,,0.3\n0.4,,0.6\n", r"\(in2\) has no value"),
        ("in1,in2\n0.1,0.2\n0.4,0.5\n", "no column named out1"),
        ("in1,out1\n0.1,0.2\n", "one to test"),
        ("in1,out1\n0.1,0\n0.2,0\n", "every output is 0"),
    ],
)
def test_invalid_tables_are_rejected(tmp_path, text, message):
    with pytest.raises(solver.StudyError, match=message):
        read_text(tmp_path, text)


def test_the_columns_must_fit_the_nodes():
    task = REGRESSION | {"input_nodes": REGRESSION["input_nodes"][:1]}
    with pytest.raises(solver.StudyError, match=r"has 2 inputs, but .* have 1"):
        train(task=task)


def test_a_bias_alone_classifies_only_what_the_untrained_network_separates():
    def classify_untrained(labels, scale=1.0):
        table = {"s1": scale * X[:160, 0], "s2": scale * X[:160, 1], "label": labels}
        task = {
            "type": "classification",
            "patterns": table,
            "tests": 1,
            "held_out": 0.5,
            "loss": "true_class",
        }
        return train(cycles=0, network={"size": 40}, task=task)

    separable = classify_untrained(np.where(X[:160, 0] > 0.5, "high", "low"))
    assert separable["bias_only_accuracy"] > 0.85 and separable["accuracy"] < 0.7
    assert classify_untrained(np.where(X[160:320, 0] > 0.5, "high", "low"))["bias_only_accuracy"] < 0.7
    assert "Scale the features" in str(classify_untrained(np.arange(160) % 2, scale=3)["warning"])


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["sawtooth", "coupled"])
def test_regression_is_learned_on_ten_networks(protocol):
    runs = [train(seed=seed, protocol=protocol, task=REGRESSION) for seed in range(100, 110)]
    before, after = (np.median([run[name] for run in runs]) for name in ("initial_error", "final_error"))
    assert after < (before / 2 if protocol == "sawtooth" else 0.05)
