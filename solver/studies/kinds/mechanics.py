"""`kind = "mechanics"`: beam analysis of grown networks, or of user-defined filaments or frames."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import lru_cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from solver.core.arrays import Arrays
from solver.core.simulation import Simulation, Variable
from solver.errors import RunError, StudyError
from solver.mechanics.parameters import MAX_DENSE_DOFS, MechanicsParameters
from solver.mechanics.samples import fit_plates, orient_sample
from solver.mechanics.validation import validate_large_strain, validate_rheology
from solver.mechanics.variables import VARIABLES, VARIABLES_3D
from solver.network.filaments import ENDPOINT_COLUMNS_3D, Filaments
from solver.network.join_tolerance import detect_endpoint_gaps, estimate_join_distance
from solver.studies.kinds.base import Dependency, Kind, RunInputs

if TYPE_CHECKING:
    from solver.network.frames import Frame
    from solver.tables.polyline_reader import Tracing


class MechanicsKind(Kind[MechanicsParameters]):
    """The adapter between a mechanics stage and `Analysis`."""

    parameters = MechanicsParameters
    summary_variables = ("modulus", "shear_modulus", "plate_modulus", "final_stress", "lowest_eigenvalue")
    unsweepable = (
        "dimension",
        "frequencies",
        "map_frequencies",
        "spectrum_edges",
        "profile_edges",
        "rheology_frequencies",
    )
    variables = VARIABLES

    def get_inherited_parameters(
        self, parameters: MechanicsParameters, upstream_parameters: Any, given: Collection[str]
    ) -> dict[str, Any]:
        """Return `dimension = 3` if the input is 3D."""
        return {"dimension": 3} if (upstream_parameters or _read_network(parameters)).dimension == 3 else {}

    def get_stage_variables(
        self, parameters: MechanicsParameters, upstream_parameters: Any
    ) -> Mapping[str, Variable]:
        """Return the variables, in pN and Pa for 3D filaments."""
        return VARIABLES_3D if parameters.joints else VARIABLES

    def get_parameter_units(self, parameters: MechanicsParameters, key: str, declared: str) -> str:
        """Return the `declared` units, with forces in pN for 3D filaments."""
        return declared.replace("force", "pN") if parameters.joints else declared

    def get_dependency(self, parameters: MechanicsParameters) -> Dependency | None:
        """Return the dependency on each run of the upstream grow stage, if there is one."""
        if parameters.upstream is None:
            return None
        return Dependency(
            "from", parameters.upstream, kind="grow", mode="each", variables=(*ENDPOINT_COLUMNS_3D, "mother")
        )

    def validate_inputs(self, parameters: MechanicsParameters, upstream_parameters: Any) -> list[str]:
        """Read and validate the input tables. Return warnings, and raise `StudyError` for bad input."""
        require_petsc()
        _validate_dimension(parameters, (upstream_parameters or _read_network(parameters)).dimension)
        validate_large_strain(parameters)
        validate_rheology(parameters)
        if parameters.upstream is not None:
            return []
        network = _read_network(parameters)
        if isinstance(network, Filaments):
            warnings = _read_tracing(parameters).warnings if parameters.points else ()
            return [*warnings, *_validate_filaments(network, fit_plates(parameters, network))]
        return _validate_frame(network, parameters)

    def create_simulation(self, parameters: MechanicsParameters, inputs: RunInputs) -> Simulation:
        """Return the analysis of the upstream network or of the input tables."""
        from solver.mechanics.analysis import Analysis

        if parameters.upstream is None:
            network = _read_network(parameters)
            return Analysis(
                fit_plates(parameters, network) if isinstance(network, Filaments) else parameters, network
            )
        return Analysis(
            parameters,
            Filaments.from_columns(inputs.upstream_results[0], inputs.upstream_parameters.box_width),
        )

    def build_network(self, parameters: MechanicsParameters, results: Arrays) -> "Frame":
        """Rebuild the frame of a run from its `results`."""
        from solver.network.frames import Frame, FrameJoints

        beam_nodes, fixed = results["beam_nodes"].astype(np.int64), results["fixed"].astype(bool)
        frame = Frame(results["position"], beam_nodes, results["beam_vector"], fixed, results["node_load"])
        if (joints := parameters.joints) is None:
            return frame
        frame_joints = FrameJoints(results["beam_joint"], joints.contact_stiffness, joints.branch_stiffness)
        return replace(frame, joints=frame_joints, area=float(results["area"]))


def require_petsc() -> None:
    """Raise `StudyError`, with installation instructions, if petsc4py is missing."""
    if find_spec("petsc4py") is None:
        raise StudyError(
            "mechanics needs PETSc, and petsc4py is not installed. In a clone, ./run sets it up. "
            "Otherwise use `conda install -c conda-forge petsc4py`, "
            "or `pip install petsc petsc4py`, which compiles it."
        )


def _read_network(parameters: MechanicsParameters) -> "Filaments | Frame":
    from solver.tables.frame_reader import read_frame, read_segments

    if parameters.frame:
        return read_frame(parameters.frame.nodes, parameters.frame.edges, parameters.frame.first_index)
    if parameters.points:
        filaments = _read_tracing(parameters).filaments
    else:
        assert parameters.filaments is not None
        segments = read_segments(parameters.filaments, parameters.box_width, parameters.scale)
        filaments = parameters.filaments.apply_extra_fields(segments)
    return orient_sample(filaments, parameters.compression_axis, "compression_axis")


def _read_tracing(parameters: MechanicsParameters) -> "Tracing":
    from solver.tables.polyline_reader import read_cached_tracing

    assert parameters.points is not None
    return read_cached_tracing(
        parameters.points,
        parameters.scale,
        parameters.box_width,
        parameters.points_frame,
        parameters.points_format,
    )


def _validate_dimension(parameters: MechanicsParameters, dimension: int) -> None:
    if dimension != (parameters.dimension or 2):
        raise StudyError(
            f"the input has {dimension} dimensions, and the stage has {parameters.dimension or 2}. "
            "Omit dimension, and use separate stages for 2D and 3D inputs."
        )
    if dimension == 2 and (parameters.joints or parameters.beam.torsional_stiffness):
        name = "joints" if parameters.joints else "beam.torsional_stiffness"
        raise StudyError(f"{name} requires a 3D input. This input is 2D, where all joints are rigid.")
    if dimension == 2 and parameters.linear_solver == "iterative":
        raise StudyError('linear_solver = "iterative" requires 3D filaments, and this input is 2D.')


def _validate_frame(frame: "Frame", parameters: MechanicsParameters) -> list[str]:
    if parameters.modes == "all" and frame.dofs_per_node * np.sum(~frame.fixed) > MAX_DENSE_DOFS:
        raise StudyError(
            f'modes = "all" is limited to {MAX_DENSE_DOFS} degrees of freedom. Use spectrum_edges.'
        )
    warnings = []
    if not frame.load[~frame.fixed].any():
        warnings.append(
            "no free node of frame.nodes has a load, such as fx or fy, so the displacement is zero."
        )
    return warnings


def _validate_filaments(filaments: Filaments, parameters: MechanicsParameters) -> list[str]:
    table, vertical = parameters.points or parameters.filaments, filaments.dimension - 1
    assert table is not None
    path = table.get_display_name("points" if parameters.points else "filaments")
    heights = filaments.segments[filaments.length > 0, vertical :: vertical + 1]
    low, high = heights.min(), heights.max()
    if low == high:
        raise StudyError(f"{path}: every point is at the height {low:g}. Choose another compression_axis.")
    clamp_height = parameters.compression.resolve_clamp_height(low)
    if not low <= clamp_height < high:
        problem = "has no support" if low > clamp_height else "has no free node"
        axis = parameters.compression_axis or "xyz"[vertical]
        raise StudyError(
            f"{path}: the frame {problem}: {axis} runs from {low:g} to {high:g}, "
            f"and clamp_height is {clamp_height:g}."
        )
    try:
        return [
            f"{path}: {warning}" for warning in _validate_join_distance(filaments, parameters.join_distance)
        ]
    except RunError as error:
        raise StudyError(f"{path}: {error}") from None


@lru_cache(maxsize=8)
def _validate_join_distance(filaments: Filaments, explicit: float | None) -> tuple[str, ...]:
    distance = explicit or estimate_join_distance(filaments)
    is_short = filaments.length <= distance
    if filaments.dimension == 2 and (is_short[1:] & is_short[:-1] & ~filaments.is_first[1:]).any():
        raise RunError(
            f"join_distance = {distance:g} exceeds two consecutive segments of a filament, and "
            "would break it. Reduce join_distance, or use fewer points."
        )
    if gaps := detect_endpoint_gaps(filaments, distance):
        message = (
            f"about {gaps.fraction:.0%} of the filaments have an end that narrowly misses another, "
            f"as in a tracing. To join them, set join_distance = {gaps.join_distance:g}."
        )
        if explicit is None:
            raise RunError(f"{message} If the gaps are intended, set it below their size.")
        return (message,)
    return ()


KIND = MechanicsKind()
