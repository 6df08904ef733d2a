"""The result variables of a `grow` stage: their axes, units and long names."""

from collections.abc import Mapping

from solver.core.simulation import Variable

DENSITY_UNITS = "1000/um^2"

# The 3D units that replace each of the 2D units.
UNITS_3D = {
    "f0": "Pa",
    "f0/um": "Pa/um",
    DENSITY_UNITS: "uM",
    "1/s": "1/(um^2 s)",
    "kT": "kT/um^2",
    "kB/s": "kB/(um^2 s)",
}
COUNT_VARIABLES = ("tirf_actin", "tirf_arp23", "tirf_caps", "free_ends", "tirf_free_ends")


def convert_variable_units(dimension: int, variables: Mapping[str, Variable]) -> Mapping[str, Variable]:
    """Return `variables`, which are declared in 2D units, in the units of `dimension`."""
    if dimension == 2:
        return variables
    return {
        name: variable._replace(
            units="1/um^2" if name in COUNT_VARIABLES else UNITS_3D.get(variable.units, variable.units)
        )
        for name, variable in variables.items()
    }


def declare_variables(*axes: str, **descriptions: tuple[str, str]) -> dict[str, Variable]:
    """Declare variables that have the same `axes`. Each description is (units, long name)."""
    return {name: Variable(axes, units, long_name) for name, (units, long_name) in descriptions.items()}


CALIBRATION_VARIABLES = declare_variables(
    "parameter",
    parameter=("", "name of the model parameter"),
    calibrated_value=("", "value that the parameter took from the calibration, in the parameter's units"),
)

VARIABLES = {
    **CALIBRATION_VARIABLES,
    **declare_variables(
        "time",
        time=("s", "time"),
        applied_load=("f0", "load from this time on"),
        barrier_height=("um", "height of the barrier"),
        front_density=(DENSITY_UNITS, "density of monomers within 27 nm of the barrier"),
        tirf_actin=("1", "monomers within 100 nm of the barrier"),
        tirf_arp23=("1", "branch points within 100 nm of the barrier"),
        tirf_caps=("1", "caps within 100 nm of the barrier"),
        free_ends=("1", "free ends within 27 nm of the barrier"),
        tirf_free_ends=("1", "free ends within 100 nm of the barrier"),
        branching_rate=("1/s", "propensity of branching"),
        capping_rate=("1/s", "propensity of capping"),
        work=("kT", "cumulative work against the load"),
        heat=("kT", "cumulative heat released by polymerisation"),
        entropy_production=("kB/s", "rate of entropy flow to the medium since the previous sample"),
        target_density=(DENSITY_UNITS, "target of the controller since the previous sample"),
    ),
    **declare_variables(
        events=("1", "number of reactions"),
        final_time=("s", "final time"),
        final_height=("um", "final height"),
        mean_velocity=("um/s", "velocity over the second half"),
        mean_front_density=(DENSITY_UNITS, "front density over the second half"),
        mean_material_density=(DENSITY_UNITS, "monomers added per volume gained, in the second half"),
        mean_filament_length=("um", "length added per filament born, in the second half"),
        tracking_error=(DENSITY_UNITS, "mean distance from the target over all layers"),
        warning=("", "warnings of the run"),
    ),
    **declare_variables(
        "layer",
        layer_target=(DENSITY_UNITS, "target of the layer"),
        layer_load=("f0", "load of the layer, without a controller"),
        layer_start=("s", "time at which the layer began"),
        layer_bottom=("um", "height at which the layer began"),
        layer_density=(DENSITY_UNITS, "mean front density while the layer grew"),
        settled_layer_density=(DENSITY_UNITS, "mean front density over the second half of the layer's time"),
        layer_material_density=(DENSITY_UNITS, "density of the monomers that lie in the layer at the end"),
    ),
    **declare_variables(
        "step",
        protocol_time=("s", "time at which the load changed; the last is the end of the run"),
        protocol_load=("f0", "load from `protocol_time` on"),
    ),
    **declare_variables(
        "filament",
        x0=("um", "x of the base"),
        y0=("um", "y of the base"),
        z0=("um", "z of the base, in 3D"),
        x1=("um", "x of the tip, not wrapped"),
        y1=("um", "y of the tip"),
        z1=("um", "z of the tip, in 3D"),
        angle=("degrees", "angle from the vertical"),
        capped=("1", "whether the filament is capped"),
        mother=("1", "zero-based index of the mother filament within the run; -1 for an initial filament"),
        birth_time=("s", "time at which the filament was nucleated"),
    ),
    **declare_variables(
        "snapshot",
        snapshot_time=("s", "time of the snapshot"),
        snapshot_barrier_height=("um", "height of the barrier at the snapshot"),
    ),
    **declare_variables(
        "filament",
        "snapshot",
        snapshot_x1=("um", "x of the tip at the snapshot"),
        snapshot_y1=("um", "y of the tip at the snapshot"),
        snapshot_z1=("um", "z of the tip at the snapshot, in 3D"),
    ),
}
