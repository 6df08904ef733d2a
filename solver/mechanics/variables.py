"""The state of a mechanics run, and its result variables."""

from typing import Any

from solver.core.arrays import Floats, Integers
from solver.core.state import Stateful, declare_result, declare_state
from solver.network.height_profile import describe_profile_variables

RESPONSE_UNITS = "(um/force)^2"


def _declare_profile_result(name: str) -> Any:
    (axis,), units, long_name = describe_profile_variables(2)[name]
    return declare_result(axis, units, long_name)


class AnalysisState(Stateful):
    """The checkpoint of `Analysis`. An attribute that a run does not compute stays unset."""

    completed_steps: float = declare_state()  # fractional during a step of several chunks
    plate_coverage: float = declare_state()  # `Slab.plate_coverage` of the whole network
    regularisation_fraction: float = declare_state()  # the maximum over all slabs
    crossing_count: float = declare_state()  # the minimum over the slabs that have bulk moduli
    inner_core_ratio: float = declare_state()  # likewise
    bulk_failure: str = declare_state()  # `Slab.bulk_failure` of the whole network
    profile_bulk_failure: str = declare_state()  # that of the lowest slab of the profile that has one
    spectrum_slice: Floats = declare_state()  # the fields of the last `Slice`
    response_error: Floats = declare_state()  # (frequency), `Response.error`
    load_factor: float = declare_state()  # the fraction of a frame's loads that is applied
    mesh_translation: Floats = declare_state()  # `Configuration.translation` of the last increment
    mesh_rotation: Floats = declare_state()  # `Configuration.rotation`
    relaxed_translation: Floats = declare_state()  # that at zero strain
    rotation_penalty: float = declare_state()  # `Increment.penalty`
    deformed_position: Floats = declare_state()  # `Curve.position`
    deformed_beam_vector: Floats = declare_state()  # `Curve.beam_vector`

    position: Floats = declare_result("node component", "um", "position, wrapped into a periodic box")
    fixed: Integers = declare_result("node", "1", "1 for a clamped node")
    node_load: Floats = declare_result("node dof", "force; force um", "static load: forces, then moments")
    beam_nodes: Integers = declare_result("beam end", "1", "the two nodes of each beam")
    beam_vector: Floats = declare_result(
        "beam component", "um", "vector from a beam's first node to its second"
    )
    beam_joint: Integers = declare_result(
        "beam", "1", "type of beam in 3D: 0 filament, 1 branch, 2 sliding, 3 pinned, 4 rigid"
    )
    area: float = declare_result("", "um^2", "cross-sectional area of a 3D sample")
    height: float = declare_result("", "um", "height of the highest node")
    free_nodes: int = declare_result("", "1", "number of nodes that are not clamped")
    joined_within: float = declare_result("", "um", "the join_distance that was used")

    # The fields of `HeightProfile`
    bin_height: Floats = _declare_profile_result("bin_height")
    length_density: Floats = _declare_profile_result("length_density")
    orientation_order: Floats = _declare_profile_result("orientation_order")
    branch_density: Floats = _declare_profile_result("branch_density")
    mesh_size: Floats = _declare_profile_result("mesh_size")

    crossings: int = declare_result("", "1", "number of points where two 2D filaments cross")
    contacts: int = declare_result("", "1", "number of contacts between 3D filaments")
    loose_filaments: int = declare_result(
        "", "1", "number of 3D filaments supported only by sliding or pinned contacts"
    )
    branch_points: int = declare_result("", "1", "number of filaments that start on another")
    t_junctions: int = declare_result("", "1", "number of 2D filaments that end on the side of another")
    overlaps: int = declare_result("", "1", "number of pairs of overlapping collinear 2D filaments")
    seam_beams: int = declare_result("", "1", "number of 2D beams that cross the periodic boundary")
    floating_parts: int = declare_result("", "1", "number of components that are not connected to the base")
    floating_beams: int = declare_result("", "1", "number of beams in floating parts")
    empty_filaments: int = declare_result("", "1", "number of skipped filaments of zero length")

    displacement: Floats = declare_result(
        "node dof", "um; rad", "static displacement: translations, then rotations"
    )
    modulus: float = declare_result("", "force", "compressive modulus")
    shear_modulus: float = declare_result("", "force", "shear modulus")
    modulus_error: float = declare_result("", "force", "standard error of modulus from sampling, in 3D")
    shear_modulus_error: float = declare_result(
        "", "force", "standard error of shear_modulus from sampling, in 3D"
    )
    plate_modulus: float = declare_result("", "force", "compressive modulus between plates, in 3D")
    plate_shear_modulus: float = declare_result("", "force", "shear modulus between plates, in 3D")
    required_thickness: float = declare_result("", "um", "slab thickness that the bulk moduli need, in 3D")
    solver_iterations: int = declare_result("", "1", "iterations for both 3D moduli; 0 for the direct solver")
    spanning_filaments: int = declare_result("", "1", "number of 3D filaments that touch both plates")
    slab_bottom: float = declare_result("", "um", "height of the lower plate, up to which nodes are clamped")
    slab_thickness: float = declare_result("", "um", "distance between the plates that give the moduli")

    profile_bottom: Floats = declare_result("slab", "um", "height of the slab's lower plate")
    profile_top: Floats = declare_result("slab", "um", "height of the slab's upper plate")
    profile_modulus: Floats = declare_result("slab", "force", "compressive modulus of the slab")
    profile_shear_modulus: Floats = declare_result("slab", "force", "shear modulus of the slab")
    profile_modulus_error: Floats = declare_result(
        "slab", "force", "standard error of profile_modulus, in 3D"
    )
    profile_shear_modulus_error: Floats = declare_result(
        "slab", "force", "standard error of profile_shear_modulus, in 3D"
    )
    profile_plate_modulus: Floats = declare_result(
        "slab", "force", "compressive modulus of the slab between plates, in 3D"
    )
    profile_plate_shear_modulus: Floats = declare_result(
        "slab", "force", "shear modulus of the slab between plates, in 3D"
    )
    profile_required_thickness: Floats = declare_result(
        "slab", "um", "thickness that the slab needs for bulk moduli, in 3D"
    )
    profile_spanning_filaments: Integers = declare_result(
        "slab", "1", "number of 3D filaments that touch both plates of the slab"
    )
    profile_density: Floats = declare_result("slab", "1000/um^2", "density of monomers in the slab")

    load_step: Integers = declare_result("load_step", "1", "step of the stress-strain curve")
    strain: Floats = declare_result("load_step", "1", "compressive strain; in 3D, that of the central half")
    stress: Floats = declare_result("load_step", "force", "compressive stress")
    final_stress: float = declare_result("", "force", "stress at max_strain")
    plate_strain: Floats = declare_result(
        "load_step", "1", "the plates' approach over their initial distance"
    )
    tangent_modulus: Floats = declare_result("load_step", "force", "tangent modulus")
    contact_count: Integers = declare_result("load_step", "1", "number of closed contacts")
    lateral_displacement: Floats = declare_result(
        "load_step", "um", "root mean square horizontal displacement of the filaments"
    )
    initial_stress: float = declare_result("", "force", "stress at zero strain, which `stress` excludes")
    dissipated_fraction: float = declare_result(
        "", "1", "fraction of the work that unloading does not return"
    )
    snapshot_step: Integers = declare_result("snapshot", "1", "load step of the snapshot")
    snapshot_tension: Floats = declare_result("edge snapshot", "force", "tension of a corotational element")
    snapshot_x0: Floats = declare_result("edge snapshot", "um", "x of the element's first end")
    snapshot_y0: Floats = declare_result("edge snapshot", "um", "y of the element's first end")
    snapshot_z0: Floats = declare_result("edge snapshot", "um", "z of the element's first end")
    snapshot_x1: Floats = declare_result("edge snapshot", "um", "x of the element's second end")
    snapshot_y1: Floats = declare_result("edge snapshot", "um", "y of the element's second end")
    snapshot_z1: Floats = declare_result("edge snapshot", "um", "z of the element's second end")

    rheology_frequency: Floats = declare_result("rheology_frequency", "Hz", "frequency")
    storage_modulus: Floats = declare_result("rheology_frequency", "Pa", "compressive storage modulus")
    loss_modulus: Floats = declare_result("rheology_frequency", "Pa", "compressive loss modulus")
    shear_storage_modulus: Floats = declare_result("rheology_frequency", "Pa", "shear storage modulus")
    shear_loss_modulus: Floats = declare_result("rheology_frequency", "Pa", "shear loss modulus")

    eigenvalue: Floats = declare_result("mode", "1/time^2", "eigenvalue, omega squared")
    lowest_eigenvalue: float = declare_result("", "1/time^2", "lowest eigenvalue")
    mode_shape: Floats = declare_result("node shape dof", "1/mass^0.5", "mode shape of unit modal mass")
    spectrum_edge: Floats = declare_result(
        "spectrum_edge", "1/time^2", "edge of the histogram, omega squared"
    )
    eigenvalue_count: Integers = declare_result("spectrum_edge", "1", "number of eigenvalues below the edge")

    frequency: Floats = declare_result("frequency", "1/time", "angular frequency")
    response: Floats = declare_result(
        "frequency", RESPONSE_UNITS, "response to unit random forces, Tr(G G^H)"
    )
    load_response: Floats = declare_result(
        "frequency", "um^2", "response to the static load's pattern, |G F|^2"
    )
    map_frequency: Floats = declare_result("map_frequency", "1/time", "angular frequency of node_response")
    node_response: Floats = declare_result(
        "node map_frequency", RESPONSE_UNITS, "each node's part of response"
    )

    warning: str = declare_result("", "", "warnings about this run")


VARIABLES = AnalysisState.get_variables()

# Crosslinked 3D filaments have forces in pN.
_UNITS_3D = {name: "Pa" for name in VARIABLES if "modulus" in name or "stress" in name} | {
    "profile_density": "uM"
}
VARIABLES_3D = {
    name: variable._replace(units=_UNITS_3D.get(name, variable.units.replace("force", "pN")))
    for name, variable in VARIABLES.items()
} | describe_profile_variables(3)
