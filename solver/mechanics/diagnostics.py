"""The warnings of a finished mechanics run."""

from collections.abc import Iterator

import numpy as np

from solver.mechanics.parameters import MechanicsParameters
from solver.mechanics.plate_test import MAX_REGULARISATION_FRACTION, round_up
from solver.mechanics.slab.bulk import estimate_width_bias
from solver.mechanics.variables import AnalysisState
from solver.network.filaments import Filaments
from solver.network.frames import Frame

RESPONSE_TOLERANCE = 1e-3
MIN_CROSSING_COUNT = 125  # filaments per cross-section of a 3D sample, for a width bias under 10%
MIN_INNER_CORE_RATIO = 0.75
MIN_PLATE_COVERAGE = 0.1  # beams on a plate / mean beams per cross-section
MIN_SHALLOW_PLATE_COVERAGE = (
    0.5  # if load_depth < SHALLOW_LOAD_DEPTH, as when coordinates are in nm or pixels
)
SHALLOW_LOAD_DEPTH = 0.05  # mean filament lengths
MIN_SLAB_THICKNESS_2D = 2  # mean filament lengths


def collect_warnings(
    state: AnalysisState, parameters: MechanicsParameters, network: Filaments | Frame
) -> Iterator[str]:
    """Yield the warnings of the run of `parameters` on `network` that ended in `state`."""
    if isinstance(network, Filaments):
        yield from _check_plates(state, parameters, network)
        if network.dimension == 2:
            yield from _check_network_2d(state, parameters, network)
        else:
            yield from _check_moduli_3d(state, parameters, network)
            yield from _check_topology_3d(state, parameters)
    if parameters.is_corotational:
        yield from _check_corotational_curve(state, parameters, network)
    elif parameters.max_strain and np.isnan(state.final_stress):
        step_parameter = "node_force" if parameters.node_force else "step_scale"
        yield (
            "The stress-strain curve ends before max_strain: "
            f"every node is clamped, or {step_parameter} is too small for the step limit."
        )
    if parameters.frequencies and state.response_error.max() > RESPONSE_TOLERANCE:
        yield (
            f"At omega = {state.frequency[state.response_error.argmax()]:g} the error of the response may "
            f"exceed {RESPONSE_TOLERANCE:.1%}: a resonance is very near (set damping), "
            "or a member has too many beams."
        )


def _check_corotational_curve(
    state: AnalysisState, parameters: MechanicsParameters, network: Filaments | Frame
) -> Iterator[str]:
    if np.isnan(state.final_stress):
        yield (
            f"The strain of the central half is only {state.strain.max():.3g} at a plate strain of "
            f"{state.plate_strain.max():.3g}, short of max_strain = {parameters.max_strain:g}: the slab is "
            "softer near the plates. Select a uniform part with clamp_height and load_depth."
        )
    if isinstance(network, Filaments) and network.dimension == 3 and network.box_width is None:
        yield (
            "The stress-strain curve is that of a sample with free sides, which is softer than the bulk. "
            "If the sample is periodic, set box_width."
        )


def _compute_mean_length(filaments: Filaments) -> float:
    return float(filaments.contour_length[filaments.contour_length > 0].mean())


def _check_plates(
    state: AnalysisState, parameters: MechanicsParameters, filaments: Filaments
) -> Iterator[str]:
    is_shallow = parameters.compression.load_depth < SHALLOW_LOAD_DEPTH * _compute_mean_length(filaments)
    if np.isnan(state.plate_coverage):
        yield "There is no modulus: the network's height does not exceed clamp_height + load_depth."
    elif state.plate_coverage < (MIN_SHALLOW_PLATE_COVERAGE if is_shallow else MIN_PLATE_COVERAGE):
        yield (
            "A plate is attached to only a few filaments, which then determine the modulus: increase "
            "load_depth or clamp_height, in the unit of the coordinates, until both plates lie in the bulk."
        )
    if parameters.profile_edges:
        plate_moduli = state.profile_modulus if filaments.dimension == 2 else state.profile_plate_modulus
        if np.isnan(plate_moduli[0]) and np.isfinite(state.profile_density[0]):
            yield "A slab that begins below the network has no moduli: increase the first of profile_edges."


def _check_network_2d(
    state: AnalysisState, parameters: MechanicsParameters, filaments: Filaments
) -> Iterator[str]:
    if state.floating_parts:
        yield "Components that are not connected to the base were dropped: see floating_parts."
    if state.overlaps:
        yield "Some collinear filaments overlap, and both carry load there: see overlaps."
    min_thickness = MIN_SLAB_THICKNESS_2D * _compute_mean_length(filaments)
    consequence = "is thinner than two mean filament lengths, and so is stiffer than the bulk."
    if 0 < state.slab_thickness < min_thickness:
        yield f"The slab of modulus {consequence}"
    if parameters.profile_edges:
        is_thin = state.profile_top - state.profile_bottom < min_thickness
        if (is_thin & np.isfinite(state.profile_modulus)).any():
            yield f"A slab of the profile {consequence}"


def _check_moduli_3d(
    state: AnalysisState, parameters: MechanicsParameters, filaments: Filaments
) -> Iterator[str]:
    if not state.area:
        yield "The filaments lie in one vertical plane, so there is no area for a modulus: set box_width."
    if state.bulk_failure:
        yield (
            f"The slab has no bulk modulus: {state.bulk_failure}. "
            "plate_modulus is the stiffness of this finite sample."
        )
    if state.profile_bulk_failure:
        yield f"A slab of the profile has no bulk modulus, such as that {state.profile_bulk_failure}."
    if state.regularisation_fraction > MAX_REGULARISATION_FRACTION:
        yield (
            "Between its plates a slab is nearly a mechanism, so its plate moduli may be off by "
            f"{round_up(state.regularisation_fraction):.0%} or more."
        )
    if state.inner_core_ratio < MIN_INNER_CORE_RATIO:
        yield (
            f"The moduli of this crop depend on its width: its inner half is only about "
            f"{round(state.inner_core_ratio, 1):.0%} as stiff as the whole. "
            "A wider sample is probably stiffer, which modulus_error does not include."
        )
    elif state.crossing_count < MIN_CROSSING_COUNT:
        yield _describe_narrow_sample(state, filaments)
    if parameters.linear_solver == "iterative" and not state.solver_iterations and state.slab_thickness:
        yield (
            "The direct solver was used: the iterative one needs sliding or pinned contacts, "
            "and no loose filaments."
        )


def _describe_narrow_sample(state: AnalysisState, filaments: Filaments) -> str:
    required_width = np.sqrt(state.area * MIN_CROSSING_COUNT / state.crossing_count)
    advice = "Use a sample of at least" if filaments.box_width is None else "Use a box_width of at least"
    bias = round(estimate_width_bias(state.crossing_count), 1)
    return (
        f"The sample is narrow: under {MIN_CROSSING_COUNT} filaments cross it at each height. "
        f"In grown actin that lowers the moduli by about {bias:.0%}, which modulus_error does not include. "
        f"{advice} {round_up(required_width):g} um."
    )


def _check_topology_3d(state: AnalysisState, parameters: MechanicsParameters) -> Iterator[str]:
    if not state.contacts:
        yield "No filaments are in contact: check the unit of length, and joints.distance."
    elif state.modulus == 0:
        yield "The modulus is 0: nothing connects the plates, or only a mechanism does."
    if not (parameters.node_force or parameters.modes or parameters.spectrum_edges or parameters.frequencies):
        return
    if state.floating_parts:
        yield "Components not connected to the base take part only in the plate test: see floating_parts."
    if state.loose_filaments:
        yield (
            "Some filaments can slide or rotate freely: see loose_filaments. Those mechanisms have "
            "eigenvalues near zero, and dominate the displacement and the response at low frequencies."
        )
