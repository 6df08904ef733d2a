"""The actin paper's claims about growth under a rising load: Fig. 2 and S1."""

from collections.abc import Callable
from functools import partial

import numpy as np

from solver.core.arrays import Arrays, Floats
from solver.growth.load_curves import load_curves
from solver.reproduction.claim import Case, Claim, Finding, create_finding
from solver.reproduction.ensemble_statistics import are_runs_complete, is_significantly_greater
from solver.studies.results.datasets import StageDatasets

_STEP_SECONDS = 50
_DENSITIES = ("tirf_actin", "tirf_arp23", "tirf_caps")
_SERIES = (*_DENSITIES, "tirf_free_ends", "branching_rate", "capping_rate")

Rule = Callable[[Arrays], tuple[str, bool]]


def _apply_rule(rule: Rule, stage: str, scheme: str, results: StageDatasets) -> Finding:
    """Apply `rule` to the (run, load step) means. A constant load is divided into the same steps."""
    runs = results[stage]
    if "scheme" in runs.coords:
        runs = runs.isel(run=runs.scheme.values == scheme)
    time, series = runs.time.values, {name: runs[name].values for name in _SERIES}
    curves = load_curves(time, 1 + time // _STEP_SECONDS, runs.barrier_height.values, series)
    return create_finding(*rule(curves), are_runs_complete(runs))


def _average_thirds(values: Floats) -> list[Floats]:
    return [part.mean(axis=1) for part in np.array_split(values, 3, axis=1)]


def _is_increasing(values: Floats) -> bool:
    low, middle, high = _average_thirds(values)
    return is_significantly_greater(middle, low) and is_significantly_greater(high, middle)


def _describe_ratio(values: Floats) -> str:
    return f"{values[:, -1].mean() / values[:, 0].mean():.3g} times as high in the last step as in the first"


def _check_growth_slows(curves: Arrays) -> tuple[str, bool]:
    velocity = curves["velocity"]
    keeps_growing = all(is_significantly_greater(step, 0 * step) for step in velocity.T)
    return f"velocity {_describe_ratio(velocity)}", keeps_growing and _is_increasing(-velocity)


def _check_densities_rise(curves: Arrays) -> tuple[str, bool]:
    measured = f"actin {_describe_ratio(curves['tirf_actin'])}"
    return measured, all(_is_increasing(curves[name]) for name in _DENSITIES)


def _check_propensities_balance_and_peak(curves: Arrays) -> tuple[str, bool]:
    branching, capping = curves["branching_rate"], curves["capping_rate"]
    pairs = zip(_average_thirds(branching), _average_thirds(capping), strict=True)
    is_balanced = all(abs(branched.mean() / capped.mean() - 1) < 0.1 for branched, capped in pairs)
    peak = branching.mean(axis=0).argmax()
    has_peak = all(
        is_significantly_greater(rate[:, peak], rate[:, 0])
        and is_significantly_greater(rate[:, peak], rate[:, -1])
        for rate in (branching, capping)
    )
    drop = 1 - branching[:, -1].mean() / branching[:, peak].mean()
    return f"branching ends {drop:.0%} below its peak", is_balanced and has_peak and bool(drop > 0.05)


def _check_free_ends_saturate(curves: Arrays) -> tuple[str, bool]:
    ends = curves["tirf_free_ends"]
    middle, last = ends[:, 10] - ends[:, 6], ends[:, 17] - ends[:, 13]
    holds = (
        _is_increasing(ends)
        and _is_increasing(-curves["velocity"])
        and is_significantly_greater(middle, last)
    )
    return f"free ends {_describe_ratio(ends)}", holds


def _create_claim(figure: str, statement: str, rule: Rule, rule_text: str, cause: str) -> Claim:
    evaluate_scheme = partial(_apply_rule, rule, "staircase")
    return Claim(
        figure=figure,
        statement=statement,
        preset="actin-frozen",
        rule=f"{rule_text} Each difference is over three standard errors.",
        evaluate=partial(evaluate_scheme, "frozen"),
        control=Case("a constant load of 4 f₀", partial(_apply_rule, rule, "constant-load", "frozen")),
        variants=(
            Case("the exact scheme", partial(evaluate_scheme, "exact"), "actin-staircase"),
            Case("the rates and f₀ of Table 1", partial(evaluate_scheme, "frozen"), "actin-table1"),
            Case("Table 1 and the exact scheme", partial(evaluate_scheme, "exact"), "actin-table1"),
        ),
        cause=cause,
    )


CLAIMS = [
    _create_claim(
        "2a, 2b",
        "Under a rising load the network keeps growing, but more slowly",
        _check_growth_slows,
        "The velocity is positive in every step, and falls from each third of the staircase to the next.",
        "With the values of Table 1, the velocity ends lower but does not fall throughout.",
    ),
    _create_claim(
        "2c",
        "Actin, Arp2/3 and caps near the barrier rise with the load",
        _check_densities_rise,
        "All three rise from each third of the staircase to the next.",
        "This holds with the values of Table 1 too.",
    ),
    _create_claim(
        "2d",
        "Branching and capping balance, and both fall at high loads",
        _check_propensities_balance_and_peak,
        "They agree within 10% in each third of the staircase. Both rise to the peak of branching and fall "
        "from it, branching by over 5%.",
        "With the values of Table 1 they do not fall by 18 f₀. With the exact scheme they fall by only 4%.",
    ),
    _create_claim(
        "S1",
        "Free ends rise as the velocity falls, and level off",
        _check_free_ends_saturate,
        "Free ends rise and the velocity falls from each third of the staircase to the next. Free ends rise "
        "less from step 14 to 18 than from 7 to 11.",
        "With the values of Table 1 the rule fails.",
    ),
]
