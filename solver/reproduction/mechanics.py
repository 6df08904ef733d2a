"""The actin paper's claims on mechanics: Fig. 1b, 4, 5 and S3."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
from scipy.stats import binomtest, mannwhitneyu

from solver.core.arrays import Floats
from solver.report.mechanics.ensembles import Ensemble, compute_mean_difference, get_stage_ensembles
from solver.reproduction.claim import Case, Claim, Finding, create_finding
from solver.reproduction.ensemble_statistics import are_runs_complete
from solver.studies.results.datasets import StageDatasets

_STAGE = "mechanics"
_UNIFORM = ("1", "2", "3", "4", "5")
_SOFT_BASE, _STIFF_BASE = _LAYERED = ("1 → 5", "5 → 1")
_SIGNIFICANCE = 0.01
_LOW_MODES, _HIGH_MODES = (1.0, 1e3), (1e5, 1e8)  # ω²
_BASE_HEIGHT, _LAYER_THICKNESS, _LAYER_MARGIN = (
    0.5,
    2.0,
    0.2,
)  # um; the margin is left out at each end of a layer

Classes = dict[str, Ensemble]
Measure = Callable[[Ensemble], Floats]
Rule = Callable[[StageDatasets, Classes], tuple[str, bool]]


def _apply_rule(rule: Rule, results: StageDatasets, is_shuffled: bool = False) -> Finding:
    """Apply `rule` to the density classes. `is_shuffled` spreads each class evenly over all of them."""
    if not are_runs_complete(results[_STAGE]):
        return create_finding("no ensemble", False, False)
    classes = {
        ensemble.label.removeprefix("density "): ensemble for ensemble in get_stage_ensembles(results, _STAGE)
    }
    if is_shuffled:
        runs = np.arange(results[_STAGE].sizes["run"])
        classes = {
            name: replace(ensemble, runs=runs[index :: len(classes)])
            for index, (name, ensemble) in enumerate(classes.items())
        }
    return create_finding(*rule(results, classes))


def _ranks_higher(higher: Floats, lower: Floats) -> bool:
    return bool(mannwhitneyu(higher, lower, alternative="greater").pvalue < _SIGNIFICANCE)


def _check_density_order(
    label: str, measure: Measure, _: StageDatasets, classes: Classes
) -> tuple[str, bool]:
    values = {name: measure(ensemble) for name, ensemble in classes.items()}
    medians = {name: np.median(runs) for name, runs in values.items()}
    has_decrease = any(
        _ranks_higher(values[lower], values[higher]) for lower, higher in combinations(_UNIFORM, 2)
    )
    is_layered_between = all(
        medians["1"] < medians[name] and not _ranks_higher(values[name], values["5"]) for name in _LAYERED
    )
    measured = f"{label} {medians['5'] / medians['1']:.3g} times as high at density 5 as at 1"
    return measured, _ranks_higher(values["5"], values["1"]) and is_layered_between and not has_decrease


def _check_stiffness_order(results: StageDatasets, classes: Classes) -> tuple[str, bool]:
    measured, holds = _check_density_order(
        "stress", lambda ensemble: ensemble["final_stress"], results, classes
    )
    return measured, holds and _ranks_higher(*(classes[name]["final_stress"] for name in _LAYERED))


def _get_cumulative_spectrum(ensemble: Ensemble) -> tuple[Floats, Floats]:
    fractions = ensemble.compute_cumulative_spectrum()
    assert fractions is not None, "the preset sets spectrum_edges"
    return fractions


def _compute_median_eigenvalue(ensemble: Ensemble) -> Floats:
    edges, fractions = _get_cumulative_spectrum(ensemble)
    return 10 ** np.array([np.interp(0.5, fraction, np.log10(edges)) for fraction in fractions])


def _compute_band_response(low: float, high: float, ensemble: Ensemble) -> Floats:
    """Return the median response per free node from ω = `low` to `high`, which one resonance cannot sway."""
    omega = ensemble.dataset.frequency.values
    return np.median(
        ensemble.normalise_by_free_nodes("response")[:, (low <= omega) & (omega <= high)], axis=1
    )


def _compute_band_fraction(ensemble: Ensemble, band: tuple[float, float]) -> Floats:
    edges, fractions = _get_cumulative_spectrum(ensemble)
    return np.diff(fractions[:, np.searchsorted(edges, band)])[:, 0]


def _check_mixed_spectra(_: StageDatasets, classes: Classes) -> tuple[str, bool]:
    scores = []
    for name in _LAYERED:
        for uniform, low_sign in (("1", -1), ("5", 1)):
            for band, sign in ((_LOW_MODES, low_sign), (_HIGH_MODES, -low_sign)):
                fractions = (_compute_band_fraction(classes[compared], band) for compared in (name, uniform))
                change, error = compute_mean_difference(*fractions)
                scores.append(sign * change / error)
    return f"the least of eight differences is {min(scores):.1f} standard errors", bool(min(scores) > 3)


def _compute_layer_response_ratio(results: StageDatasets, index: int, omega: float) -> float:
    """Return the median node response of the upper layer divided by that of the lower layer."""
    run = results.run(_STAGE, index)
    height, response = run.position.values[:, 1], run.node_response.sel(map_frequency=omega).values
    lower, upper = (
        np.median(
            response[
                np.abs(height - _BASE_HEIGHT - middle * _LAYER_THICKNESS)
                < _LAYER_THICKNESS / 2 - _LAYER_MARGIN
            ]
        )
        for middle in (0.5, 1.5)
    )
    return float(upper / lower)


def _check_dense_layer_response(omega: float, results: StageDatasets, classes: Classes) -> tuple[str, bool]:
    dense_leads = [
        np.array(
            [
                _compute_layer_response_ratio(results, index, omega) ** power > 1
                for index in classes[name].runs
            ]
        )
        for name, power in ((_SOFT_BASE, 1), (_STIFF_BASE, -1))
    ]
    p_value = max(binomtest(runs.sum(), len(runs), alternative="greater").pvalue for runs in dense_leads)
    measured = (
        f"the dense layer leads in {sum(map(sum, dense_leads))} of {sum(map(len, dense_leads))} networks"
    )
    return measured, p_value < _SIGNIFICANCE


def _create_claim(
    figure: str, statement: str, rule: Rule, rule_text: str, *variants: Case, **notes: str
) -> Claim:
    return Claim(
        figure=figure,
        statement=statement,
        preset="metamaterials",
        rule=rule_text,
        evaluate=partial(_apply_rule, rule),
        control=Case(
            "the same networks, dealt evenly among the classes", partial(_apply_rule, rule, is_shuffled=True)
        ),
        variants=variants,
        **notes,
    )


_ORDER_RULE = (
    "By rank tests at the 1% level, density 5 is above density 1, no density is below a lower one, and no "
    "layered class is above density 5. Both layered medians are above that of density 1."
)

CLAIMS = [
    _create_claim(
        "1b",
        "At ω = 0.5 the denser layer of a network responds more",
        partial(_check_dense_layer_response, 0.5),
        "In each layered class the dense layer's median node leads in most networks, at the 1% level.",
        Case("ω = 300", partial(_apply_rule, partial(_check_dense_layer_response, 300))),
        cause="The sparse layer responds more, and the cause is not known. At ω = 300 the dense layer leads "
        "in 59 of 60.",
    ),
    _create_claim(
        "4a",
        "Eigenvalues rise with density, and layered networks lie in between",
        partial(_check_density_order, "median eigenvalue", _compute_median_eigenvalue),
        _ORDER_RULE,
        cause="Denser networks have shorter beams.",
    ),
    _create_claim(
        "4b",
        "The response per node rises with density, and layered networks lie in between",
        partial(_check_density_order, "response", partial(_compute_band_response, 100, 1000)),
        _ORDER_RULE,
        *(
            Case(
                f"ω from {low:g} to {high:g}",
                partial(
                    _apply_rule,
                    partial(_check_density_order, "response", partial(_compute_band_response, low, high)),
                ),
            )
            for low, high in ((0.5, 2), (10, 30))
        ),
        change="ω from 100 to 1,000",
        cause="The paper's text names no frequencies for this figure. From ω = 10 to 30 the order is lost, "
        "and from 0.5 to 2 it is reversed.",
    ),
    _create_claim(
        "5",
        "Layered networks have fewer low and more high modes than sparse ones, and the reverse of dense ones",
        _check_mixed_spectra,
        "For both layered classes, the shares of ω² from 1 to 10³ and from 10⁵ to 10⁸ differ in "
        "that way from those of densities 1 and 5, each by three standard errors.",
        cause="Low modes have ω² from 1 to 10³, and high ones from 10⁵ to 10⁸.",
    ),
    _create_claim(
        "S3",
        "Stiffness rises with density, layered networks lie in between, and a dense top is the stiffer",
        _check_stiffness_order,
        f"The stress is taken at strain 0.3. {_ORDER_RULE} A dense top is above a dense base.",
        cause="The stress is taken at strain 0.3, with the paper's steps.",
    ),
]
