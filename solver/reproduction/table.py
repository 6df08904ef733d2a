"""The table of claims, computed from the result files of their presets."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from solver.reproduction import growth_control, growth_staircase, learning_response, learning_tasks, mechanics
from solver.reproduction.claim import Claim, Finding, Outcome
from solver.studies.results.datasets import StageDatasets

PAPERS = {
    "Learning via mechanosensitivity and activity in cytoskeletal networks": [
        *learning_response.CLAIMS,
        *learning_tasks.CLAIMS,
    ],
    "Adaptive nonequilibrium design of actin-based metamaterials": [
        *growth_staircase.CLAIMS,
        *growth_control.CLAIMS,
        *mechanics.CLAIMS,
    ],
}
# These run only when named: they take minutes and decide no claim.
OPTIONAL_PRESETS = ("actin-controllers",)

_VERDICTS = {Outcome.HOLDS: "reproduced", Outcome.PARTLY: "partly", Outcome.FAILS: "not reproduced"}
_CHANGED_VERDICT = "with a stated change"
_CASE_VERDICTS = {
    Outcome.HOLDS: "passes the rule",
    Outcome.PARTLY: "passes in part",
    Outcome.FAILS: "fails the rule",
}


class ClaimRow(NamedTuple):
    """One row of claims.csv: a claim, its control or a variant."""

    paper: str
    figure: str
    claim: str
    preset: str
    measured: str
    verdict: str
    role: str  # claim, control or variant
    change: str
    cause: str
    rule: str


def list_paper_presets() -> list[str]:
    """Return the presets that the claims and their variants use, without duplicates."""
    claims = [claim for claims in PAPERS.values() for claim in claims]
    variant_presets = [case.preset or claim.preset for claim in claims for case in claim.variants]
    return list(dict.fromkeys([claim.preset for claim in claims] + variant_presets))


def evaluate_claims(directory: Path, presets: Iterable[str]) -> list[ClaimRow]:
    """Return the rows that `presets` decide, in figure order. Their result files are in `directory`."""
    results = {preset: StageDatasets(directory / f"{preset}.h5") for preset in presets}
    return [
        row
        for paper, claims in PAPERS.items()
        for claim in sorted(claims, key=lambda claim: claim.figure)
        for row in build_claim_rows(paper, claim, results)
    ]


def build_claim_rows(paper: str, claim: Claim, results: Mapping[str, StageDatasets]) -> Iterator[ClaimRow]:
    """Yield the rows of `claim`, its control and its variants. Reproduction needs a control that fails."""

    def create_row(
        role: str, preset: str, measured: str, verdict: str, change: str, cause: str = ""
    ) -> ClaimRow:
        return ClaimRow(
            paper, claim.figure, claim.statement, preset, measured, verdict, role, change, cause, claim.rule
        )

    if claim.preset in results:
        finding, control = (
            evaluate(results[claim.preset]) for evaluate in (claim.evaluate, claim.control.evaluate)
        )
        verdict, cause = _select_verdict(finding, claim.change), claim.cause
        if Outcome.FAILS not in (finding.outcome, control.best_case_outcome):
            verdict = _VERDICTS[Outcome.FAILS]
            cause = (
                f"Our test decides nothing, since its control ({claim.control.description}) does not fail it."
            )
        yield create_row("claim", claim.preset, finding.measured, verdict, claim.change, cause)
        yield create_row(
            "control",
            claim.preset,
            control.measured,
            _CASE_VERDICTS[control.best_case_outcome],
            claim.control.description,
        )
    for case in claim.variants:
        if (preset := case.preset or claim.preset) in results:
            finding = case.evaluate(results[preset])
            yield create_row(
                "variant", preset, finding.measured, _CASE_VERDICTS[finding.outcome], case.description
            )


def format_markdown(rows: list[ClaimRow]) -> Iterator[str]:
    """Yield the lines of claims.md: a table of claims for each paper."""
    claims = [row for row in rows if row.role == "claim"]
    for paper in dict.fromkeys(row.paper for row in claims):
        yield from (f"### {paper}", "", "| Figure | Claim | Verdict | Measured | Cause |", "|---" * 5 + "|")
        for row in claims:
            if row.paper == paper:
                cause = f"Changed: {row.change}. {row.cause}" if row.change else row.cause
                yield format_markdown_row(row.figure, row.claim, row.verdict, row.measured, cause.strip())
        yield ""
    yield "The rules, their controls and the variants are in `claims.csv`.\n"


def format_markdown_row(*cells: str) -> str:
    """Return `cells` as one row of a Markdown table."""
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _select_verdict(finding: Finding, change: str) -> str:
    return _CHANGED_VERDICT if change and finding.outcome == Outcome.HOLDS else _VERDICTS[finding.outcome]
