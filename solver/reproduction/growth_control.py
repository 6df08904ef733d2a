"""The actin paper's claims about feedback and its cost: Fig. 3, S4 and S5, and Section V."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np
import xarray as xr

from solver.reproduction.claim import Case, Claim, Finding, create_finding
from solver.reproduction.ensemble_statistics import are_runs_complete, is_significantly_greater
from solver.studies.results.datasets import StageDatasets

_PROFILES = ("sparse", "soft_base", "stiff_base", "dense")
_DENSITY_TOLERANCE = 0.5  # half of the step between the paper's targets
_SWITCH_TIME = 200  # s, from the first layer to the second


def _iter_settled_layers(results: StageDatasets, stage: str) -> Iterator[tuple[float, xr.DataArray]]:
    """Yield each layer's target, and its front density (run, time) in the second half of its duration.

    A stage without feedback is compared with the layers of `soft_base`.
    """
    source = results.run(stage if results.parameters(stage).layers else "soft_base")
    intervals = pairwise([*source.layer_start.values, float(source.final_time)])
    for target, (start, end) in zip(source.layer_target.values, intervals, strict=True):
        yield target, results[stage].front_density.sel(time=slice((start + end) / 2, end))


def _evaluate_target_densities(stages: tuple[str, ...], results: StageDatasets) -> Finding:
    if not are_runs_complete(*(results[stage] for stage in stages)):
        return create_finding("no density", False, False)
    layers = [
        (target, float(runs.mean()))
        for stage in stages
        for target, runs in _iter_settled_layers(results, stage)
    ]
    worst = dict(sorted(layers, key=lambda layer: (layer[0], abs(layer[1] - layer[0]))))
    measured = " and ".join(f"{density:.2f} for {target:g}" for target, density in worst.items())
    return create_finding(
        f"density {measured}", all(abs(density - target) < _DENSITY_TOLERANCE for target, density in layers)
    )


def _compare_with_recorded_loads(stage: str, results: StageDatasets) -> Finding:
    if not are_runs_complete(results[stage], results["recorded"]):
        return create_finding("no density", False, False)
    stage_error, recorded_error = (
        np.mean(
            [abs(runs - target).mean("time") for target, runs in _iter_settled_layers(results, name)], axis=0
        )
        for name in (stage, "recorded")
    )
    ratio = stage_error.mean() / recorded_error.mean()
    measured = f"tracking error {ratio:.2f} of that under another network's loads"
    return create_finding(measured, is_significantly_greater(recorded_error, stage_error))


def _evaluate_entropy_transient(stage: str, results: StageDatasets) -> Finding:
    if not are_runs_complete(*(results[name] for name in _PROFILES)):
        return create_finding("no entropy production", False, False)
    rate = results[stage].entropy_production
    after, steady = (
        rate.sel(time=_SWITCH_TIME + 1).values,
        rate.sel(time=slice(_SWITCH_TIME + 100, None)).mean("time"),
    )
    is_positive = all((results[name].entropy_production[:, 1:].mean("run") > 0).all() for name in _PROFILES)
    measured = f"{after.mean() / float(steady.mean()):.3g} times the steady rate just after the switch"
    return create_finding(measured, is_positive and is_significantly_greater(after, 2 * steady.values))


def _compare_with_constant_loads(results: StageDatasets) -> Finding:
    if not are_runs_complete(results["double_q"]):
        return create_finding("no controller", False, False)
    run = results.run("double_q")
    error = float(np.linalg.norm(run.tracking_standard_error)) / run.sizes["target"]
    learned, constant = float(run.mean_tracking_error), float(run.mean_constant_tracking_error)
    measured = f"tracking error {learned / constant:.2f} of that under the best constant loads"
    return create_finding(measured, learned + 3 * np.sqrt(2) * error < constant)


_create_layer_claim = partial(Claim, preset="actin-layers")
_DENSITY_RULE = "Each layer's mean density, in the second half of its time, is within 0.5 of its target."
_MEAN_LOAD = "the mean load, with no feedback"
_ONE_LOAD = Case("10 f₀ for both layers", partial(_evaluate_target_densities, ("one_load",)))

CLAIMS = [
    _create_layer_claim(
        figure="3a",
        statement="The load that holds a density depends on the network's state",
        rule="The mean distance from the target is three standard errors lower than under recorded loads.",
        evaluate=partial(_compare_with_recorded_loads, "soft_base"),
        control=Case(
            "recorded loads on other networks", partial(_compare_with_recorded_loads, "recorded_again")
        ),
        variants=(
            Case(_MEAN_LOAD, partial(_compare_with_recorded_loads, "open_loop")),
            Case(
                "against constant loads, by the exact scheme with loads up to 30 f₀",
                _compare_with_constant_loads,
                "actin-controllers",
            ),
        ),
        cause="The gain is small: the mean load, with no feedback, tracks almost as well.",
    ),
    _create_layer_claim(
        figure="3b",
        statement="Feedback grows a sparse layer and then a dense one",
        rule=_DENSITY_RULE,
        evaluate=partial(_evaluate_target_densities, ("soft_base",)),
        control=_ONE_LOAD,
        variants=(
            Case(
                "a second training of the learner", partial(_evaluate_target_densities, ("second_soft_base",))
            ),
            Case("PI feedback for the learner", partial(_evaluate_target_densities, ("gentle_soft_base",))),
        ),
        cause="The sparse layer is about a fifth too sparse, also after a second training. PI feedback "
        "comes nearer.",
    ),
    _create_layer_claim(
        figure="S4",
        statement="Feedback holds the targets of all four profiles",
        rule=_DENSITY_RULE,
        evaluate=partial(_evaluate_target_densities, _PROFILES),
        control=_ONE_LOAD,
        cause="Sparse layers are too sparse, as in Fig. 3b.",
    ),
    _create_layer_claim(
        figure="S5",
        statement="Entropy production is positive, and transients differ markedly from the steady state",
        rule="The ensemble's rate is positive in every second of all four profiles. In the second after the "
        "switch from 5 to 1 it is over twice the steady rate, by three standard errors.",
        evaluate=partial(_evaluate_entropy_transient, "stiff_base"),
        control=Case("no switch: density 5 throughout", partial(_evaluate_entropy_transient, "dense")),
        cause="The transient follows the switch from density 5 to 1.",
    ),
    _create_layer_claim(
        figure="Section V",
        statement="The distribution of protocols can stand in for feedback",
        rule=_DENSITY_RULE,
        evaluate=partial(_evaluate_target_densities, ("recorded",)),
        control=_ONE_LOAD,
        variants=(
            Case(_MEAN_LOAD, partial(_evaluate_target_densities, ("open_loop",))),
            Case("the mean load of PI feedback", partial(_evaluate_target_densities, ("gentle_open_loop",))),
        ),
        cause="Each fresh network gets the recorded loads of another.",
    ),
]
