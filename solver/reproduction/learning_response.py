"""The learning paper's claims on the strain response: Fig. 1 to 3 and S1 to S5."""

from functools import partial

import numpy as np
import xarray as xr

from solver.core.arrays import Booleans, Floats
from solver.reproduction.claim import Case, Claim, Evaluator, Finding, combine_findings, create_finding
from solver.reproduction.learning_measures import (
    LEARNED_ERROR,
    RunSelection,
    aggregate_tests,
    create_network_evaluator,
    create_variable_measure,
    measure_final_error,
    require_above,
    require_below,
    require_decrease,
    select_runs,
)
from solver.storage.record import Status
from solver.studies.results.datasets import StageDatasets

_TRACED_CYCLE = 21
_LINEAR, _SOFT = select_runs("linear", stiffness=1), select_runs("linear", stiffness=0.5)


def _measure_remaining_error(data: xr.Dataset) -> Floats:
    return (data.final_error / data.initial_error).values


def _require_learning(stage: str) -> Evaluator:
    return create_network_evaluator(
        "final error", measure_final_error, require_below(LEARNED_ERROR), select_runs(stage)
    )


def _require_no_learning(stage: str) -> Evaluator:
    return create_network_evaluator(
        "final over initial error", _measure_remaining_error, require_above(0.9), select_runs(stage)
    )


def _require_retained_remodelling(stage: str) -> Evaluator:
    def measure_retained_fraction(data: xr.Dataset) -> Floats:
        return (data.retained_remodelling / data.remodelling).values[:, _TRACED_CYCLE]

    return create_network_evaluator(
        "share kept", measure_retained_fraction, require_above(0.1), select_runs(stage)
    )


def _require_prestrain(stage: str) -> Evaluator:
    return create_network_evaluator(
        "rms pre-strain", create_variable_measure("rms_prestrain"), require_above(1e-3), select_runs(stage)
    )


def _require_error_decrease(fraction: float, *selections: RunSelection) -> Evaluator:
    return create_network_evaluator(
        "error multiplied by", measure_final_error, require_decrease(fraction), *selections
    )


def _compare_median_errors(stage: str, results: StageDatasets) -> Finding:
    medians = np.median(select_runs(stage).measure_sweep_points(results, measure_final_error), axis=1)
    ratio = medians.max() / medians.min()
    measured = f"largest over smallest median error {ratio:.3g}"
    return create_finding(measured, ratio < 2 and medians.max() < LEARNED_ERROR, bool(np.isfinite(ratio)))


def _require_unlearning_increase(stage: str) -> Evaluator:
    def compute_change(data: xr.Dataset) -> xr.DataArray:
        return abs(data.trace_learned - data.trace_learned.isel(sample=0))

    def measure_learning(data: xr.Dataset) -> Floats:
        return compute_change(data).max("sample").sum("traced").values

    def measure_unlearning(data: xr.Dataset) -> Floats:
        return measure_learning(data) - compute_change(data).isel(sample=-1).sum("traced").values

    def check_increase(*points: Floats) -> tuple[Floats, Booleans]:
        return points[-1] / points[0], require_decrease(0.1)(*reversed(points))[1]

    learns_more = create_network_evaluator("", measure_learning, check_increase, select_runs(stage))
    unlearns_more = create_network_evaluator(
        "unlearning multiplied by", measure_unlearning, check_increase, select_runs(stage)
    )
    return lambda results: combine_findings(
        unlearns_more(results), learns_more(results)._replace(measured="")
    )


def _compare_with_linear_curve(other: RunSelection, results: StageDatasets) -> Finding:
    """Compare the learning curves of `other` with those of `linear` at its first sweep point, k = 1."""
    stage = results[other.stage]
    replica_count = len(np.unique(stage.replica))
    curves = stage.error.values[-replica_count:], results["linear"].error.values[:replica_count]
    gaps = np.abs(np.subtract(*curves)).max(axis=1)
    return aggregate_tests("largest gap between the curves", gaps, gaps < 0.01, np.isnan(gaps))


def _require_stiffness_learning(stage: str) -> Evaluator:
    halves = create_network_evaluator("", _measure_remaining_error, require_below(0.5), select_runs(stage))
    return lambda results: combine_findings(
        _require_learning(stage)(results), halves(results)._replace(measured="")
    )


def _evaluate_stiffening(stage: str, results: StageDatasets) -> Finding:
    has_failed = results[stage].status.values != Status.DONE
    fractions = np.zeros(len(has_failed))
    for index in np.flatnonzero(~has_failed).tolist():
        run = results.run(stage, index)
        change = (run.stiffness - run.initial_stiffness).values
        fractions[index] = np.sum(change > 0) / max(int(np.sum(change != 0)), 1)
    return aggregate_tests("share of changed edges that stiffen", fractions, fractions > 0.95, has_failed)


_LEARNING_RULE = "The final error is under 0.1."
_SYMMETRIC, _SAME_FORCE = "a fall as fast as the rise", "more contractility, but the same active force"
_PLUS, _GAIN = "the plus sign of Eq. 9", "a goal of twice the untrained response, with cytomech's defaults"
_LIMITER = "a limiter, and k between 0.005 and 10"
_PROTEIN_ALONE = Case(
    "a cubic protein, but linear springs",
    _require_error_decrease(0.01, _LINEAR, select_runs("cubic-protein")),
)

CLAIMS = [
    Claim(
        figure="1D, S1",
        statement="The fast rise changes rest lengths, and the slow fall undoes only a part",
        preset="learning-response",
        rule="In cycle 21, over a tenth of the summed change of the rise is kept.",
        evaluate=_require_retained_remodelling("one-cycle"),
        control=Case(_SYMMETRIC, _require_retained_remodelling("symmetric")),
        cause="With the program's fall time the fall undoes almost nothing. The share can pass 1 because "
        "the motors lag behind the rise.",
    ),
    Claim(
        figure="2A to 2C",
        statement="Changed rest lengths bring the target to its goal",
        preset="learning-response",
        rule=_LEARNING_RULE,
        evaluate=_require_learning("trained"),
        control=Case(_SYMMETRIC, _require_learning("symmetric")),
        variants=(
            Case(
                "the paper's rate of 1 and fall time of 80, for 15,000 cycles", _require_learning("printed")
            ),
        ),
        cause="The paper's own rate and fall time reach the same error, in about 7,500 cycles.",
    ),
    Claim(
        figure="2D",
        statement="More activity gives a lower error",
        preset="learning-activity",
        rule="The final error falls by a tenth at each step of the contractility, from 0.1 to 2.",
        evaluate=_require_error_decrease(0.1, select_runs("activity")),
        control=Case(_SAME_FORCE, _require_error_decrease(0.1, select_runs("same-force"))),
        cause="Learning stops at an error that is inversely proportional to the contractility.",
    ),
    Claim(
        figure="3A, 3C",
        statement="Changed stiffnesses bring the target to its goal",
        preset="learning-stiffness",
        rule=f"There are two parts. {_LEARNING_RULE} It is under half of the initial one.",
        evaluate=_require_stiffness_learning("printed-goal"),
        control=Case(_PLUS, _require_stiffness_learning("plus")),
        variants=(Case(_GAIN, _require_stiffness_learning("trained")),),
        change=_LIMITER,
        cause="The rule has the program's minus sign, without which the error rises. Three networks end far "
        "from the goal: two snap through, and the cause in the third is not known.",
    ),
    Claim(
        figure="3B",
        statement="Every change of stiffness is positive",
        preset="learning-stiffness",
        rule="Over 95% of the changed edges stiffen.",
        evaluate=partial(_evaluate_stiffening, "printed-goal"),
        control=Case(_PLUS, partial(_evaluate_stiffening, "plus")),
        variants=(Case(_GAIN, partial(_evaluate_stiffening, "trained")),),
        change=_LIMITER,
        cause="The other edges soften, with either sign of the rule. The cause is not known.",
    ),
    Claim(
        figure="3D",
        statement="Nonlinear springs and proteins lower the error",
        preset="learning-nonlinear",
        rule="The final error is 1% lower than in the linear network.",
        evaluate=_require_error_decrease(
            0.01, _LINEAR, select_runs("cubic-spring", quadratic_stiffness=-0.1)
        ),
        control=_PROTEIN_ALONE,
        variants=(
            Case(
                "k₂ = +0.1",
                _require_error_decrease(0.01, _LINEAR, select_runs("cubic-spring", quadratic_stiffness=0.1)),
            ),
        ),
        cause="The paper's negative k₂ stiffens a compressed edge, and stiffer networks learn worse (Fig. "
        "S2B). Why the paper finds a gain is not known.",
    ),
    Claim(
        figure="S2A",
        statement="A nonlinear protein hardly changes learning",
        preset="learning-nonlinear",
        rule="The error stays within 0.01 of the linear network's in every cycle.",
        evaluate=partial(_compare_with_linear_curve, select_runs("cubic-protein")),
        control=Case("springs half as stiff", partial(_compare_with_linear_curve, _SOFT)),
        cause="Strain rates are too small for the higher terms to matter.",
    ),
    Claim(
        figure="S2B",
        statement="Softer networks learn better",
        preset="learning-nonlinear",
        rule="With springs half as stiff, the final error is 1% lower.",
        evaluate=_require_error_decrease(0.01, _LINEAR, _SOFT),
        control=_PROTEIN_ALONE,
        cause="Learning stops at an error that is proportional to the stiffness.",
    ),
    Claim(
        figure="S3",
        statement="Training by rest lengths leaves a pre-strain",
        preset="learning-response",
        rule="With the source let go, the rms strain is over 0.001.",
        evaluate=_require_prestrain("trained"),
        control=Case("training by stiffnesses, as in Fig. S3B", _require_prestrain("by-stiffness")),
        cause="Training by stiffnesses leaves none, as Fig. S3B shows.",
    ),
    Claim(
        figure="S4",
        statement="The size of the network hardly matters",
        preset="learning-activity",
        rule="From 50 to 400 nodes, the median final errors are under 0.1 and within a factor of 2.",
        evaluate=partial(_compare_median_errors, "size"),
        control=Case("the contractility varied, not the size", partial(_compare_median_errors, "activity")),
        cause="Each network has its own source and target.",
    ),
    Claim(
        figure="S5",
        statement="With more activity a cycle both learns and unlearns more",
        preset="learning-activity",
        rule="There are two parts. In cycle 2, on two edges beside the target, the largest change of the "
        "rest length and the amount then undone each grow by a ninth at each step of the "
        "contractility, from 0.1 to 2.",
        evaluate=_require_unlearning_increase("activity"),
        control=Case(_SAME_FORCE, _require_unlearning_increase("same-force")),
        cause="Unlearning grows from the lowest to the highest contractility in every network, but in two "
        "not by our margin at every step.",
    ),
    Claim(
        figure="Section IV",
        statement="There is no learning unless the rise is faster than the fall",
        preset="learning-controls",
        rule="With a rise and a fall of 410 each, over 90% of the initial error is left.",
        evaluate=_require_no_learning("symmetric"),
        control=Case("the rise of 20 and the fall of 800", _require_no_learning("complete")),
        variants=(
            Case("a rise of 80 and a fall of 20", _require_no_learning("reversed")),
            Case("the usual cycle, but no threshold", _require_no_learning("no-threshold")),
            Case("the usual cycle, but a threshold of 0.001", _require_no_learning("high-threshold")),
        ),
        cause="A fall as fast as the rise undoes all that the rise taught.",
    ),
]
