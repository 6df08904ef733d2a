"""A design as rounds of networks: a load scan, the corrections, and a test on held-out networks."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from solver.core.arrays import Arrays, Floats
from solver.core.random_streams import Streams
from solver.errors import RunError
from solver.growth.protocol import compress_protocol
from solver.inverse.design.load_selection import Round, get_layer_values, needs_higher_loads, select_loads
from solver.inverse.design.parameters import SCAN_LOAD_COUNTS, VARIABLES, DesignParameters, TargetLayer
from solver.inverse.design.stack import grow_trial_stack, measure_layers
from solver.inverse.design.strain import compute_peak_loads, generate_strain_warnings, validate_strains

_BUFFER_LAYER = TargetLayer(density=1, thickness=2)  # separates a scanned layer from a base of another load
_WARNING_DEVIATION = 0.15
_WARNING_WIDTH_BIAS = 0.1
_THICKNESS_MARGIN = 1.25  # of a suggested thickness over the median required one
_STRAIN_MARGIN = 1.3  # a strain is rejected before the test round only if it exceeds its limit by this factor


def grow_subrun(design: DesignParameters, streams: Streams, rounds: Sequence[Round], subrun: int) -> Arrays:
    """Grow and measure network number `subrun` of the round that follows `rounds`."""
    scan_rounds, corrections = rounds[: len(SCAN_LOAD_COUNTS)], rounds[len(SCAN_LOAD_COUNTS) :]
    load_scan = [network for networks in scan_rounds for network in networks if network]
    if len(rounds) < len(SCAN_LOAD_COUNTS):
        return _grow_scan_network(design, streams, load_scan, len(rounds), subrun)
    _reject_missing_moduli(design, list(chain(*corrections)), _list_target_moduli(design))
    loads = select_loads(design, load_scan, corrections)
    target_moduli = np.array([layer.modulus or np.nan for layer in design.layers])
    validate_strains(design, loads, target_moduli, _STRAIN_MARGIN)

    modulus_indices = _list_target_moduli(design)
    if len(corrections) == design.rounds and design.dimension == 3 and design.needs_mechanics:
        modulus_indices = list(range(len(design.layers)))  # the test round measures all, for `peak_strain`
    grown = grow_trial_stack(design, loads, streams, len(rounds), subrun)
    return measure_layers(design, grown, modulus_indices) | {"loads": loads, "times": grown["times"]}


def aggregate_results(design: DesignParameters, streams: Streams, rounds: Sequence[Round]) -> Arrays:
    """Return the results of the stage, from the test round, which is the last of `rounds`."""
    tests = rounds[-1]
    _reject_missing_moduli(design, tests, design.list_required_moduli())
    loads, tested = tests[0]["loads"], get_layer_values(design, tests)
    targets = np.array([layer.target for layer in design.layers])
    low, achieved, high = np.nanquantile(tested, [0.16, 0.5, 0.84], axis=0)
    times = np.median([test["times"] for test in tests], axis=0)
    durations, protocol = np.diff(times), compress_protocol(times, np.array(design.list_phase_loads(loads)))
    max_deviations = np.abs(tested / targets - 1).max(axis=1)  # NaN, which sorts last, fails the tolerance
    median_index = int(np.argsort(max_deviations)[(len(tests) - 1) // 2])
    median_network = grow_trial_stack(design, loads, streams, len(rounds) - 1, median_index)
    results = {
        "layer_target": targets,
        "layer_load": loads,
        "layer_duration": durations[1:-1],
        "layer_bottom": np.array(design.layer_boundaries[:-1]),
        "base_duration": np.array(durations[0]),
        "cover_duration": np.array(durations[-1]),
        "achieved": achieved,
        "achieved_spread": (high - low) / 2,
        "tested": tested,
        "largest_miss": np.array(np.abs(achieved / targets - 1).max()),
        "yield": np.array(np.mean(max_deviations <= design.tolerance)),
        "protocol_time": protocol.time,
        "protocol_load": protocol.load,
    }
    warnings = list(_generate_warnings(design, tests, achieved / targets - 1))
    if design.dimension == 3:
        moduli = _compute_medians(tests, "modulus")
        validate_strains(design, loads, moduli)
        warnings += generate_strain_warnings(loads, moduli)
        with np.errstate(divide="ignore"):
            results["peak_strain"] = compute_peak_loads(loads) / moduli
    if warnings:
        results["warning"] = np.array(" ".join(warnings))
    return {name: values for name, values in median_network.items() if name in VARIABLES} | results


def _grow_scan_network(
    design: DesignParameters, streams: Streams, load_scan: Round, round_index: int, subrun: int
) -> Arrays:
    """Grow and measure one uniform network. The result is empty if its load is not needed, or stalls."""
    scan_design, layer_index = _build_scan_design(design)
    if round_index:
        index_offset = layer_index + 1 - len(scan_design.layers)
        _reject_missing_moduli(scan_design, load_scan, _list_target_moduli(scan_design), index_offset)
        if not needs_higher_loads(design, load_scan):
            return {}
    load_index = subrun // design.scan_networks + sum(SCAN_LOAD_COUNTS[:round_index])
    load = np.geomspace(design.loads[0], design.loads[1], sum(SCAN_LOAD_COUNTS))[load_index]
    loads = np.full(len(scan_design.layers), load)
    try:
        grown = grow_trial_stack(scan_design, loads, streams, round_index, subrun)
    except RunError:
        return {}
    return measure_layers(scan_design, grown, _list_target_moduli(scan_design)) | {"loads": loads}


def _build_scan_design(design: DesignParameters) -> tuple[DesignParameters, int]:
    """Return the stack that the load scan grows, and the index of the layer that it represents.

    That is the layer of median thickness among those with a target modulus, or among all if none has one.
    """
    layers = design.layers
    candidates = _list_target_moduli(design) or range(len(layers))
    index = sorted(candidates, key=lambda index: layers[index].thickness)[len(candidates) // 2]
    scan_layers = (layers[index],) if design.base_load is None else (_BUFFER_LAYER, layers[index])
    return design.model_copy(update={"layers": scan_layers}), index


def _list_target_moduli(design: DesignParameters) -> list[int]:
    return [index for index, layer in enumerate(design.layers) if layer.modulus]


def _compute_medians(networks: Round, name: str) -> Floats:
    """Return each layer's median of the measurement `name` over the networks that have it, or else NaN."""
    return np.ma.median(np.ma.masked_invalid([network[name] for network in networks]), axis=0).filled(np.nan)


def _reject_missing_moduli(
    design: DesignParameters, networks: Round, indices: Sequence[int], index_offset: int = 0
) -> None:
    """Raise `RunError` if one of the layers `indices` has no bulk modulus in most of `networks`."""
    missing_counts = np.sum([np.isnan(network["modulus"]) for network in networks], axis=0)
    failing = [index for index in indices if networks and 2 * missing_counts[index] > len(networks)]
    if not failing:
        return
    name, thickness = f"layers[{index_offset + failing[0]}]", design.layers[failing[0]].thickness
    required = _compute_medians(networks, "required_thickness")[failing[0]]
    if thickness < required:
        raise RunError(
            f"{name} is too thin to have a bulk modulus: it is {thickness:g} um thick, and its filaments "
            f"need {required:.2g} um. Make it at least {_THICKNESS_MARGIN * required:.2g} um thick."
        )
    raise RunError(
        f"{name} has no bulk modulus in most networks, which are nearly mechanisms or too sparse. Increase "
        "its thickness, `box_width` or the minimum of `loads`."
    )


def _generate_warnings(design: DesignParameters, tests: Round, deviations: Floats) -> Iterator[str]:
    for index in np.flatnonzero(np.abs(deviations) > _WARNING_DEVIATION):
        yield (
            f"The median of layers[{index}] deviates from its target by {deviations[index]:+.0%}: make the "
            "layer thicker, or increase `rounds`, `networks` and `test_networks`."
        )
    width_biases = _compute_medians(tests, "width_bias")
    for index in np.flatnonzero(width_biases > _WARNING_WIDTH_BIAS):
        yield (
            f"A `box_width` of {design.box_width:g} um lowers the modulus of layers[{index}] by about "
            f"{width_biases[index]:.0%}, so a wide sample will be stiffer than its target. Increase it."
        )
