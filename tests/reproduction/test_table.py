import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import solver
from solver.cli import main
from solver.commands.reproduce import get_exit_status
from solver.reproduction.claim import Case, Finding, Outcome, combine_findings, create_finding
from solver.reproduction.learning_measures import (
    aggregate_tests,
    create_network_evaluator,
    measure_final_error,
    require_above,
    require_below,
    select_runs,
)
from solver.reproduction.table import PAPERS, build_claim_rows, list_paper_presets
from solver.studies.schema.presets import get_preset_paths

FAILS, PARTLY, HOLDS = Outcome
CLAIMS = [claim for claims in PAPERS.values() for claim in claims]
# The other figures are diagrams.
FIGURES_WITH_DATA = (
    {*"123456789", *(f"S{number}" for number in range(1, 7))},
    {*"12345", "S1", "S3", "S4", "S5"},
)
COLLAPSING = {"kind": "learn", "network": {"size": 30}, "drive": {"amplitude": 5, "fall_time": 200}}
COLLAPSING |= {"model": {"learning_rate": 300, "threshold": 1e-4}, "task": {"target_strain": 8.0}}


def test_every_figure_with_data_has_one_claim_with_a_preset():
    for claims, figures in zip(PAPERS.values(), FIGURES_WITH_DATA, strict=True):
        assert figures <= {figure for claim in claims for figure in re.findall(r"S?\d", claim.figure)}
        assert len({claim.figure for claim in claims}) == len(claims)
    assert len(CLAIMS) <= 45
    assert set(list_paper_presets()) <= get_preset_paths().keys()


def test_the_presets_use_cvode():
    assert not [
        name for name in list_paper_presets() if "explicit" in get_preset_paths()[name].read_text("utf-8")
    ]


def test_the_manual_shows_every_claim_with_its_cause():
    page = (Path(__file__).parents[2] / "docs" / "validation.md").read_text("utf-8")
    for claim in CLAIMS:
        [line] = [line for line in page.splitlines() if f"| {claim.figure} | {claim.statement} |" in line]
        assert claim.change in line and claim.cause in line


def test_verdicts_are_computed_from_the_results(tmp_path):
    assert main(["reproduce", "actin-frozen", "-o", str(tmp_path), "--no-report"]) == 0
    table = pd.read_csv(tmp_path / "claims.csv").query("figure == '2c'")
    assert dict(zip(table.role, table.verdict, strict=True)) == {
        "claim": "reproduced",
        "control": "fails the rule",
    }
    assert f"| reproduced | {table.measured.iloc[0]} |" in (tmp_path / "claims.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("outcome", "control_best_case", "change", "verdict"),
    [
        (HOLDS, FAILS, "", "reproduced"),
        (HOLDS, FAILS, "a setting", "with a stated change"),
        (PARTLY, FAILS, "a setting", "partly"),
        (FAILS, FAILS, "a setting", "not reproduced"),
        (HOLDS, PARTLY, "", "not reproduced"),
        (PARTLY, HOLDS, "", "not reproduced"),
    ],
)
def test_a_verdict_needs_a_control_that_fails(outcome, control_best_case, change, verdict):
    control = Case("a control", lambda _: Finding("", FAILS, control_best_case))
    claim = replace(
        CLAIMS[0], preset="p", evaluate=lambda _: Finding("", outcome, HOLDS), control=control, change=change
    )
    row, _ = build_claim_rows("paper", claim, {"p": None})
    assert row.verdict == verdict
    assert ("a control" in row.cause) == (control_best_case != FAILS)


@pytest.mark.parametrize(
    ("passing", "failed", "expected"),
    [(8, 0, (HOLDS, HOLDS)), (7, 1, (PARTLY, HOLDS)), (3, 0, (FAILS, FAILS)), (0, 4, (FAILS, PARTLY))],
)
def test_a_failed_network_counts_for_neither_claim_nor_control(passing, failed, expected):
    index = np.arange(10)
    assert aggregate_tests("error", np.ones(10), index < passing + failed, index < failed)[1:] == expected


def test_a_claim_of_parts_holds_only_if_all_of_them_do():
    yes, no = create_finding("yes", True), create_finding("no", False)
    assert [combine_findings(*parts).outcome for parts in ((yes, yes), (yes, no), (no, no))] == [
        HOLDS,
        PARTLY,
        FAILS,
    ]
    assert create_finding("yes", True, is_complete=False)[1:] == (FAILS, HOLDS)


def test_a_collapse_is_undecided_and_any_other_failure_sets_the_exit_status(tmp_path):
    faulty = {"kind": "learn", "task": {"target_strain": -50}}
    for status, stage in enumerate((COLLAPSING, faulty)):
        results = solver.run({"train": stage}, tmp_path / f"{status}.h5")
        assert results["train"].status.item() == 1
        assert get_exit_status(results.path) == status
        for test in (require_below(0.1), require_above(0.1)):
            assert create_network_evaluator("error", measure_final_error, test, select_runs("train"))(
                results
            )[1:] == (FAILS, HOLDS)
