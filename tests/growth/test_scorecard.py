"""The scorecard against the measurements of Li et al."""

from pathlib import Path

import numpy as np
import pytest

import solver
from solver.report.grow.scorecard import MEASUREMENTS, compute_scorecard, generate_scorecard_figures

LABELS = [row.label for row in MEASUREMENTS]


def test_scorecard_has_the_trends_with_capping_protein_and_ignores_other_rates():
    stage = {"kind": "grow", "dimension": 3, "box_width": 0.5, "duration": 80, "load": 25, "replicas": 2}
    sweep = {"growth_model": ["ratchet", "npf_pool"], "kinetics.capper": [0.05, 0.4]}
    pool = stage | {"growth_model": "npf_pool", "duration": 20, "replicas": 1}
    del pool["load"]
    results = solver.run(
        {
            "capping": stage | {"sweep": sweep},
            "loads": pool | {"sweep": {"load": [0, 25, 510]}},
            "other": stage | {"duration": 5, "kinetics": {"on_rate": 20}},
        }
    )
    scores = dict(zip(LABELS, compute_scorecard(results, list(results)), strict=True))
    ratchet_velocity, pool_velocity = scores["Velocity, 400 / 50 nM capper"]
    assert ratchet_velocity < 1 < pool_velocity
    assert (
        scores["TIRF actin, 400 / 50 nM capper"][1] < 0.7
        and scores["Nucleation, 400 / 50 nM capper"][1] > 1.5
    )
    expected = [np.nan, 60 * results["loads"].mean_velocity.values[1]]
    assert scores["Velocity, 25 Pa (µm/min)"] == pytest.approx(expected, nan_ok=True)
    (scorecard,) = generate_scorecard_figures(results, list(results))
    scorecard.figure.draw_without_rendering()


@pytest.mark.slow
def test_manual_gives_the_scorecard_of_the_preset():
    results = solver.run("actin-experiment")
    lines = (Path(__file__).parents[2] / "docs" / "three-dimensions.md").read_text("utf-8").splitlines()
    rows = {
        cells[1]: cells[2:]
        for line in lines
        if len(cells := line.replace("*", "").replace("| ", "|").replace(" |", "|").split("|")) > 4
    }
    for row, predictions in zip(MEASUREMENTS, compute_scorecard(results, list(results)), strict=True):
        measured, *documented = rows[row.label][:3]
        assert measured == row.measured
        assert [float(text.replace(",", "")) for text in documented] == pytest.approx(predictions, rel=0.05)
