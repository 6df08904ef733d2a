"""The claim of one figure, the rule that evaluates it, and the control that must fail that rule."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from solver.studies.results.datasets import StageDatasets


class Outcome(IntEnum):
    """The result of applying a rule."""

    FAILS = 0
    PARTLY = 1
    HOLDS = 2


class Finding(NamedTuple):
    """The measured value, as text, and the outcome of a rule.

    Failed runs count as failing in `outcome` and as passing in `best_case_outcome`, so they support neither
    a claim nor its control.
    """

    measured: str
    outcome: Outcome
    best_case_outcome: Outcome


Evaluator = Callable[[StageDatasets], Finding]


class Case(NamedTuple):
    """A control or a variant: a rule applied to other runs than those of the claim."""

    description: str
    evaluate: Evaluator
    preset: str = ""  # by default that of the claim


@dataclass(frozen=True, kw_only=True)
class Claim:
    """A paper's statement about one figure, and how it is tested on the results of `preset`."""

    figure: str
    statement: str
    preset: str
    rule: str
    evaluate: Evaluator
    control: Case
    variants: tuple[Case, ...] = ()
    change: str = ""  # parameter values that are in neither the paper nor its authors' program
    cause: str = ""  # the reason for the verdict, and the source of the parameter values


def create_finding(measured: str, holds: object, is_complete: bool = True) -> Finding:
    """Return the finding of a rule on an ensemble. It is undecided unless `is_complete`."""
    if not is_complete:
        return Finding(f"{measured}; some runs failed", Outcome.FAILS, Outcome.HOLDS)
    outcome = Outcome.HOLDS if holds else Outcome.FAILS
    return Finding(measured, outcome, outcome)


def combine_findings(*findings: Finding) -> Finding:
    """Combine the findings on the parts of a claim. The outcome is `PARTLY` unless they all agree."""

    def combine_outcomes(outcomes: set[Outcome]) -> Outcome:
        return outcomes.pop() if len(outcomes) == 1 else Outcome.PARTLY

    measured, outcomes, best_case_outcomes = zip(*findings, strict=True)
    return Finding(
        "; ".join(filter(None, measured)),
        combine_outcomes(set(outcomes)),
        combine_outcomes(set(best_case_outcomes)),
    )
