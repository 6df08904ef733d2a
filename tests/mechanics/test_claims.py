import tomllib
from pathlib import Path

import pytest

import solver
from solver.reproduction.claim import Outcome
from solver.reproduction.mechanics import CLAIMS

PRESET = Path(__file__).parents[2] / "data" / "studies" / "metamaterials.toml"


@pytest.mark.slow
def test_small_ensemble_reproduces_the_strong_and_the_reversed_trends():
    study = tomllib.loads(PRESET.read_text())
    study["controllers"]["method"] = "constant"
    study["grown"]["replicas"] = 14
    results = solver.run(study)
    holds = {claim.figure: claim.evaluate(results).outcome == Outcome.HOLDS for claim in CLAIMS}

    assert holds["4a"] and not holds["1b"]
    assert CLAIMS[0].variants[0].evaluate(results).outcome == Outcome.HOLDS  # Fig. 1b at a high frequency
    assert all(claim.control.evaluate(results).best_case_outcome == Outcome.FAILS for claim in CLAIMS)
