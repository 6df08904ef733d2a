"""The learning paper's claims on classification, turnover, pulses and adaptation: Fig. 4 to 9 and S6."""

from functools import partial

import numpy as np
import xarray as xr

from solver.core.arrays import Booleans, Floats
from solver.learning.tasks.pulses import Phase
from solver.reproduction.claim import Case, Claim, Evaluator, Finding, combine_findings
from solver.reproduction.learning_measures import (
    LEARNED_ERROR,
    RunSelection,
    aggregate_tests,
    create_late_median_measure,
    create_network_evaluator,
    create_variable_measure,
    require_above,
    require_below,
    require_decrease,
    select_runs,
)
from solver.studies.results.datasets import StageDatasets

_measure_late_error = create_late_median_measure("error")


def _require_classification(selection: RunSelection) -> Evaluator:
    return create_network_evaluator(
        "the paper's accuracy", create_variable_measure("score"), require_above(0.9), selection
    )


def _require_faster_classification(*selections: RunSelection) -> Evaluator:
    """Compare the mean score over all tests, which is higher for a network that learns sooner."""

    def check_increase(*points: Floats) -> tuple[Floats, Booleans]:
        return points[-1] - points[0], (np.diff(points, axis=0) > 0.02).all(axis=0)

    return create_network_evaluator(
        "mean accuracy higher by",
        lambda data: data.test_score.values.mean(axis=1),
        check_increase,
        *selections,
    )


_require_learning = partial(
    create_network_evaluator, "late error", _measure_late_error, require_below(LEARNED_ERROR)
)
_require_no_learning = partial(
    create_network_evaluator, "late error", _measure_late_error, require_above(LEARNED_ERROR)
)


def _create_slowdown_case(stage: str) -> Case:
    def count_cycles_to_learn(data: xr.Dataset) -> Floats:
        return (data.error.values >= LEARNED_ERROR).cumprod(axis=1).sum(axis=1)

    def is_slower(baseline: Floats, variant: Floats) -> tuple[Floats, Booleans]:
        return variant / baseline, variant > 1.1 * baseline

    evaluator = create_network_evaluator(
        "cycles multiplied by", count_cycles_to_learn, is_slower, select_runs("signed"), select_runs(stage)
    )
    return Case("another rule: the error first passes 0.1 a tenth later than in Fig. 5B", evaluator)


def _require_restored_learning(low: RunSelection, high: RunSelection) -> Evaluator:
    def check_errors(
        low: Floats, high: Floats, low_intact: Floats, high_intact: Floats
    ) -> tuple[Floats, Booleans]:
        is_restored = (high < LEARNED_ERROR) & (high - high_intact < low - low_intact)
        return high / low, (low > 1.5 * low_intact) & is_restored

    return create_network_evaluator(
        "late error multiplied by", _measure_late_error, check_errors, low, high, select_runs("no-turnover")
    )


def _require_worst_corner(corner: RunSelection, more_active: RunSelection, slower: RunSelection) -> Evaluator:
    def check_errors(corner: Floats, more_active: Floats, slower: Floats) -> tuple[Floats, Booleans]:
        ratio = np.maximum(more_active, slower) / corner
        return ratio, ratio < 0.9

    return create_network_evaluator(
        "late error multiplied by at most", _measure_late_error, check_errors, corner, more_active, slower
    )


def _require_lower_connectivity(other: RunSelection) -> Evaluator:
    degree = create_network_evaluator(
        "connectivity multiplied by",
        create_late_median_measure("degree"),
        require_decrease(0.03),
        select_runs("signed"),
        other,
    )
    survival = create_network_evaluator(
        "", create_late_median_measure("survival"), require_decrease(0.5), select_runs("signed"), other
    )
    return lambda results: combine_findings(degree(results), survival(results)._replace(measured=""))


def _require_sustained_contraction(selection: RunSelection) -> Evaluator:
    def measure_contraction_ratio(data: xr.Dataset) -> Floats:
        strain, quarter = data.target_strain.values[:, :, 0], data.sizes["cycle"] // 4
        return (strain[:, -1 - quarter] - strain[:, -1]) / np.abs(strain[:, 0] - strain[:, quarter])

    return create_network_evaluator(
        "late over early contraction", measure_contraction_ratio, require_above(2 / 3), selection
    )


def _require_plateau(selection: RunSelection) -> Evaluator:
    def measure_plateau(data: xr.Dataset) -> Floats:
        """Return the contraction, or 0 if the target is still moving."""
        contraction = -data.length_change.values
        return np.where(data.late_drift.values < 0.02 * contraction, contraction, 0)

    def check_deeper_plateaus(*points: Floats) -> tuple[Floats, Booleans]:
        return points[-1], (np.diff(points, axis=0, prepend=0) > 0).all(axis=0)

    return create_network_evaluator(
        "the strongest pulses stop at a contraction of", measure_plateau, check_deeper_plateaus, selection
    )


def _evaluate_phase_order(stages: tuple[str, ...], results: StageDatasets) -> Finding:
    phases = np.concatenate(
        [
            select_runs(stage).measure_sweep_points(results, create_variable_measure("phase"))
            for stage in stages
        ]
    ).T
    models = (
        results.parameters(stage, index).model
        for stage in stages
        for index in range(0, results[stage].sizes["run"], len(phases))
    )
    strength = np.log([model.motor_response for model in models])

    def is_ordered(network_phases: Floats) -> bool:
        groups = [strength[network_phases == phase] for phase in Phase]
        return all(map(len, groups)) and bool((np.diff([group.mean() for group in groups]) > 0).all())

    passes = np.array([is_ordered(network_phases) for network_phases in phases])
    return aggregate_tests("", passes * 1.0, passes, np.isnan(phases).any(axis=1) & ~passes)


def _require_adaptation(stage: str) -> Evaluator:
    def measure_remaining_strain(data: xr.Dataset) -> Floats:
        """Return the final over the initial strain of each episode after the first, which only trains."""
        return (
            data.episode_last_error[:, 1:].sum("episode") / data.episode_first_error[:, 1:].sum("episode")
        ).values

    return create_network_evaluator(
        "share of the strain left", measure_remaining_strain, require_below(0.2), select_runs(stage)
    )


def _select_activity(contractility: float, sever_time: float) -> RunSelection:
    return select_runs("activity", contractility=contractility, sever_time=sever_time)


_WEAK_INTACT, _INTACT = (
    select_runs("no-turnover", contractility=0.1),
    select_runs("no-turnover", contractility=0.5),
)
_NO_TURNOVER, _NO_LEARNING = "no turnover", "turnover at a ratio of 50, but a learning rate of 0"
_SYMMETRIC_PROTECTION = "compression protects an edge too"
_SHORT_FALL = f"{_SYMMETRIC_PROTECTION}, with the paper's fall time of 80 and 2,400 cycles"
_LATE = "median error in the last quarter of 700 cycles"
_FASTER = "a target at the centre, a learning rate of 20 and a threshold of 10⁻⁴"
_CONSTANT = select_runs("printed", feedback="constant")

_create_classification_claim = partial(Claim, preset="learning-classification")
_create_turnover_claim = partial(Claim, preset="learning-turnover")
_create_pulse_claim = partial(Claim, preset="learning-pulses")

CLAIMS = [
    _create_classification_claim(
        figure="4C",
        statement="The network learns to tell the two classes of inputs apart",
        rule="After 1,500 cycles the paper's accuracy, on 100 fresh inputs, is over 0.9.",
        evaluate=_require_classification(select_runs("printed", contractility=0.5)),
        control=Case("shuffled labels", _require_classification(select_runs("shuffled"))),
        variants=(
            Case(
                "a threshold of 10⁻⁶, for 5,000 cycles", _require_classification(select_runs("low-threshold"))
            ),
            Case(
                "inputs that rise or fall", _require_classification(select_runs("gradients", readout="fixed"))
            ),
            Case(
                "those inputs, with chosen targets",
                _require_classification(select_runs("gradients", readout="chosen")),
            ),
        ),
        cause="We chose the paper's highest threshold, 10⁻⁵, whose remaining error hides the classes in two "
        "networks. At its lowest, 10⁻⁶, all six pass in 5,000 cycles. The printed classes differ in "
        "size, not in slope.",
    ),
    _create_classification_claim(
        figure="4D",
        statement="More activity classifies sooner",
        rule="The mean accuracy of 16 tests rises by 0.02 from a contractility of "
        "0.25 to 0.5, and again to 1.",
        evaluate=_require_faster_classification(select_runs("printed")),
        control=Case(
            "more contractility, but the same active force",
            _require_faster_classification(
                select_runs("printed", contractility=0.5), select_runs("same-force")
            ),
        ),
        cause="The threshold is 10⁻⁵.",
    ),
    _create_turnover_claim(
        figure="5B",
        statement="The network learns while its edges turn over",
        rule=f"At τ_sev/τ_con = 50, the {_LATE} is under 0.1.",
        evaluate=_require_learning(select_runs("signed")),
        control=Case(_NO_LEARNING, _require_learning(select_runs("no-learning"))),
        variants=(
            Case(_SYMMETRIC_PROTECTION, _require_learning(_select_activity(0.5, 500))),
            Case(_SHORT_FALL, _require_learning(select_runs("short-fall"))),
        ),
        cause="Only tension protects an edge, as printed.",
    ),
    _create_turnover_claim(
        figure="5C",
        statement="Learning stops when τ_sev/τ_con is under about 10",
        rule=f"At a ratio of 9, the {_LATE} is over 0.1.",
        evaluate=_require_no_learning(select_runs("fast-severing")),
        control=Case(_NO_TURNOVER, _require_no_learning(_INTACT)),
        variants=(
            Case(
                f"{_SYMMETRIC_PROTECTION}, at a ratio of 3", _require_no_learning(_select_activity(0.5, 30))
            ),
            Case(
                f"{_SHORT_FALL}, at a ratio of 5",
                _require_no_learning(select_runs("short-fall-fast-severing")),
            ),
            _create_slowdown_case("fast-severing"),
        ),
        cause="With the program's fall time, learning is three times slower but does not stop. With the "
        "paper's, and compression protecting an edge too, it stops in 3 of 4 networks at a ratio of "
        "5.",
    ),
    _create_turnover_claim(
        figure="5D",
        statement="A high critical strain stops learning",
        rule=f"At a critical strain of 0.1, the {_LATE} is over 0.1.",
        evaluate=_require_no_learning(select_runs("critical-strain")),
        control=Case(_NO_TURNOVER, _require_no_learning(_INTACT)),
        variants=(
            Case(_SHORT_FALL, _require_no_learning(select_runs("short-fall-critical-strain"))),
            _create_slowdown_case("critical-strain"),
        ),
        cause="With the program's fall time, learning is slower but seldom stops. With the paper's, and "
        "compression protecting an edge too, it stops in 4 of 4 networks.",
    ),
    _create_turnover_claim(
        figure="6A",
        statement="Activity restores the learning that turnover took away",
        rule=f"At a contractility of 0.1, turnover raises the {_LATE} by half. At 0.5 it adds less, and the "
        "error is under 0.1.",
        evaluate=_require_restored_learning(_select_activity(0.1, 30), _select_activity(0.5, 30)),
        control=Case(_NO_TURNOVER, _require_restored_learning(_WEAK_INTACT, _INTACT)),
        change=f"{_SYMMETRIC_PROTECTION}, and τ_sev/τ_con is 3, not 9",
        cause="Activity restores learning in both networks where turnover had harmed it. With the program's "
        "fall time, the other four lose little.",
    ),
    _create_turnover_claim(
        figure="6B",
        statement="Both more activity and slower severing improve learning",
        rule=f"From a contractility of 0.1 and a ratio of 3, the {_LATE} falls by a tenth both at a "
        "contractility of 0.5 and at a ratio of 50.",
        evaluate=_require_worst_corner(
            _select_activity(0.1, 30), _select_activity(0.5, 30), _select_activity(0.1, 500)
        ),
        control=Case(
            "no turnover in place of the ratio of 3",
            _require_worst_corner(_WEAK_INTACT, _INTACT, _select_activity(0.1, 500)),
        ),
        change=_SYMMETRIC_PROTECTION,
        cause="More activity helps every network. Two of them lose too little to turnover for slower "
        "severing to help.",
    ),
    _create_turnover_claim(
        figure="S6",
        statement="Faster severing lowers connectivity, and fewer edges survive",
        rule="There are two parts. From a ratio of 50 to one of 9, the late connectivity falls by "
        "3%, and the share of edges never cut by half.",
        evaluate=_require_lower_connectivity(select_runs("fast-severing")),
        control=Case(_NO_LEARNING, _require_lower_connectivity(select_runs("no-learning"))),
        cause="The ratios are 50 and 9.",
    ),
    _create_pulse_claim(
        figure="7B",
        statement="Under constant pulses the target keeps contracting",
        rule="It contracts at least two thirds as much in the last quarter of 4,000 cycles as in the first.",
        evaluate=_require_sustained_contraction(_CONSTANT),
        control=Case(
            "pulses in proportion to the length",
            _require_sustained_contraction(select_runs("printed", feedback="length")),
        ),
        change=_FASTER,
        cause="In the other networks the contraction slows, for a reason that is not known. The paper gives "
        "no amplitude, and ours is only 5% above the least that teaches.",
    ),
    _create_pulse_claim(
        figure="7C",
        statement="With pulses in proportion to its length the target settles, where the amplitude decides",
        rule="The last sixth of 20,000 cycles adds under 2% to the contraction, which is larger at a pulse "
        "ratio of 1.2 than at 1.05.",
        evaluate=_require_plateau(select_runs("settling")),
        control=Case("constant pulses, for 4,000 cycles", _require_plateau(_CONSTANT)),
        variants=(
            Case(
                "feedback ten times as steep, on the rim, at ratios 1.5 and 4",
                _require_plateau(select_runs("steep")),
            ),
        ),
        change=_FASTER,
        cause="The paper gives no amplitudes. Ours are 5% and 20% above the least that teaches.",
    ),
    _create_pulse_claim(
        figure="8",
        statement="More activity and mechanosensitivity, and slower motors, lead from no learning "
        "to conserved and then to altered geometry",
        rule="A network shows all three phases in 200 cycles, in that order of their mean log(ξβ/k_u).",
        evaluate=partial(_evaluate_phase_order, ("motor-turnover", "mechanosensitivity")),
        control=Case("feedback ten times as steep", partial(_evaluate_phase_order, ("steep-phases",))),
        change="a threshold of 10⁻⁴",
        cause="The paper gives no amplitude or duration, and judges phases by eye. Ours are 0.04, 200 "
        "cycles and a fixed rule.",
    ),
    Claim(
        figure="9",
        statement="The protected region returns to low strain after each perturbation",
        preset="learning-adaptation",
        rule="Of the strain that the second and third perturbations bring, under a fifth is left.",
        evaluate=_require_adaptation("adapting"),
        control=Case("no mechanosensitivity", _require_adaptation("no-mechanosensitivity")),
        cause="The paper gives no perturbations. Ours stretch the sources by 20% to 100%.",
    ),
]
