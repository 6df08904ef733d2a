"""Growth of a stack of layers under set loads, and measurement of each layer."""

from collections.abc import Iterable, Sequence

import numpy as np

from solver.core.arrays import Arrays, Floats
from solver.core.heartbeat import send_heartbeat
from solver.core.random_streams import Streams
from solver.growth.calibration import dump_model_parameters
from solver.growth.height_loads import SwitchedGrowth
from solver.growth.model import MONOMER_LENGTH
from solver.growth.parameters import MAX_DURATION, GrowParameters
from solver.growth.phases import Phase
from solver.growth.simulation import GrowthState
from solver.inverse.design.parameters import DesignParameters
from solver.network.filaments import Filaments

_MIN_RELATIVE_SPEED = 0.01  # a trial stack times out below this fraction of the speed of a free filament


def create_designed_growth(
    parameters: GrowParameters, design: DesignParameters, design_results: Arrays, streams: Streams
) -> SwitchedGrowth:
    """Return the simulation of a `grow` run that applies the loads of a finished design."""
    phases = _build_stack_phases(design, design_results["layer_load"])
    if parameters.switch == "time":
        durations = np.hstack([design_results[f"{part}_duration"] for part in ("base", "layer", "cover")])
        phases = [
            phase._replace(thickness=0, duration=float(duration))
            for phase, duration in zip(phases, durations, strict=True)
        ]
    return SwitchedGrowth(parameters, phases, streams)


def grow_trial_stack(
    design: DesignParameters, loads: Floats, streams: Streams, round_index: int, subrun: int
) -> Arrays:
    """Grow one network of a design round, with a random stream that no `grow` stage uses.

    Returns the variables of a `grow` run, and `times`, the boundaries (s) of the base, layers and cover.
    """
    parameters = GrowParameters(**dump_model_parameters(design), duration=1.0, sample_interval=MAX_DURATION)
    growth = SwitchedGrowth(parameters, _build_stack_phases(design, loads), streams)
    growth.purpose = f"design round {round_index}, network {subrun}"
    min_speed = _MIN_RELATIVE_SPEED * growth.rates.on * MONOMER_LENGTH
    growth.max_duration = min(design.height / min_speed, MAX_DURATION)
    checkpoint = growth.create_state()
    while growth.get_progress(checkpoint) < 1:
        send_heartbeat()
        growth.advance_chunk(checkpoint)
    state = GrowthState.load_checkpoint(checkpoint)
    return growth.compute_results(state) | {"times": state.phase_starts[:, 0].copy()}


def measure_layers(design: DesignParameters, grown: Arrays, modulus_indices: Sequence[int]) -> Arrays:
    """Return each layer's `density`, and the plate tests of the layers `modulus_indices`.

    Those give `modulus`, which in 3D is the bulk modulus or NaN, `required_thickness` (um) and `width_bias`.
    """
    names = ("modulus", "required_thickness", "width_bias")
    results = {name: np.full(len(design.layers), np.nan) for name in names}
    if modulus_indices:
        from solver.mechanics.crosslinking import crosslink
        from solver.mechanics.parameters import ACTIN_JOINTS
        from solver.mechanics.plate_test import plate_test
        from solver.mechanics.slab.bulk import estimate_width_bias

        filaments = Filaments.from_columns(grown, design.box_width)
        frame, _ = crosslink(filaments, joints=design.joints or ACTIN_JOINTS)
        boundaries = design.layer_boundaries
        for index in modulus_indices:
            send_heartbeat()
            slab = plate_test(frame, boundaries[index], boundaries[index + 1], design.beam)
            results["modulus"][index] = slab.modulus if slab.bulk_failure else np.nan_to_num(slab.modulus)
            if design.dimension == 3:
                results["required_thickness"][index] = slab.required_thickness
                results["width_bias"][index] = estimate_width_bias(slab.crossing_count)
    return results | {"density": grown["layer_material_density"]}


def _build_stack_phases(design: DesignParameters, layer_loads: Iterable[float]) -> Sequence[Phase]:
    base_load, *loads, cover_load = design.list_phase_loads(layer_loads)
    layers = [Phase(f"layers[{i}]", layer.thickness, 0, loads[i]) for i, layer in enumerate(design.layers)]
    return [
        Phase("the base", design.base_thickness, 0, base_load, is_layer=False),
        *layers,
        Phase("the cover", design.cover_thickness, 0, cover_load, is_layer=False),
    ]
