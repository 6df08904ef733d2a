"""Classification of users' patterns with the margin loss, against the bias-only baseline."""

import numpy as np
import pytest

import solver
from solver.learning import train
from tests.learning.cases import generate_flower_table


def classify_flowers(seed, scale=1.0, task=None, **overrides):
    table = generate_flower_table(seed)
    table |= {name: scale * column for name, column in table.items() if name != "label"}
    return train(
        seed=seed, task={"type": "classification", "patterns": table, "tests": 1} | (task or {}), **overrides
    )


def compute_mean_advantage(runs):
    return np.mean([run["accuracy"] - run["bias_only_accuracy"] for run in runs])


def test_the_untrained_network_is_the_baseline_and_training_lowers_the_loss():
    runs = [classify_flowers(seed, protocol="gradient", cycles=150) for seed in range(4)]
    for run in runs:
        assert run["test_accuracy"][0] == run["bias_only_accuracy"]
        distances = np.abs(run["test_strain"] - run["goal"])
        losses = [
            max(0, 1 + (row[target] - np.delete(row, target).min()) / run["margin"])
            for row, target in zip(distances, run["test_class"], strict=True)
        ]
        assert run["final_error"] == pytest.approx(np.mean(losses))
    assert compute_mean_advantage(runs) > 0
    assert np.mean([run["final_error"] / run["initial_error"] for run in runs]) < 1


def test_patterns_scaled_in_amplitude_are_classified_the_same():
    large, small = (classify_flowers(0, scale, protocol="coupled", cycles=40) for scale in (1e-2, 1e-4))
    assert large["target_edge"].tolist() == small["target_edge"].tolist()
    np.testing.assert_allclose(small["test_error"], large["test_error"], rtol=0.02)


def test_shuffled_labels_end_below_the_baseline_and_warn():
    with pytest.warns(solver.StudyWarning, match="below the baseline"):
        run = classify_flowers(0, task={"labels": "shuffled"}, protocol="gradient", cycles=100)
    assert run["accuracy"] < run["bias_only_accuracy"] - 0.1


def test_generated_patterns_keep_the_loss_of_the_paper():
    run = solver.train({"size": 40}, cycles=0, task={"type": "classification", "source_count": 3})
    assert run.parameters.task.loss == "true_class" and run.goal.values.tolist() == [0.25, -0.25]


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["coupled", "gradient"])
def test_baselines_beat_a_fitted_bias_on_twenty_tables(protocol):
    assert compute_mean_advantage([classify_flowers(seed, protocol=protocol) for seed in range(100, 120)]) > 0
