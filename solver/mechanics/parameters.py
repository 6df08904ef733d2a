"""The parameters of a mechanics stage."""

import math
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from solver.config.parameters import InputTable, Parameters, declare_parameter
from solver.network.parameters import PointsFormat

MAX_MODES = 1000
MAX_AXIS_LENGTH = 1000
MAX_LOAD_STEPS = 1000
MAX_CONTACTS = 5_000_000
MAX_DENSE_DOFS = 6000

LinearSolver = Literal["auto", "direct", "iterative"]
Scale = Annotated[float, Field(ge=1e-40, le=1e40)]
Frequency = Annotated[float, Field(ge=0, le=1e20)]
SpectrumEdge = Annotated[float, Field(gt=0, le=1e40)]

CLAMPED_DEPTH = 0.5  # um
SUBSTRATE_GAP = 0.01  # um; grown filaments begin within a monomer of the substrate
PAPER_NODE_FORCE = 0.001
ELEMENT_LENGTH = 0.15  # um
WATER_VISCOSITY = 1e-3  # Pa s


class Compression(NamedTuple):
    """The boundary conditions of a filament network. Each field is the stage parameter of the same name."""

    clamp_height: float | None = None
    load_depth: float = 0.2
    node_force: float | None = None

    def resolve_clamp_height(self, base: float) -> float:
        """Return the height (um) up to which nodes are clamped, if the lowest point is at `base`."""
        if self.clamp_height is not None:
            return self.clamp_height
        return CLAMPED_DEPTH + (0 if abs(base) <= SUBSTRATE_GAP else base)


PAPER_COMPRESSION = Compression()


class Beam(Parameters):
    """The constants of every beam. The defaults are model values, far stiffer in bending than real actin.

    For 3D filaments the defaults are those of `ACTIN_BEAM` instead.
    """

    axial_stiffness: float = declare_parameter(
        1.0,
        "The axial stiffness AE, which sets the unit of force. For 3D filaments the default is 44,000 pN.",
        "force",
        ge=1e-40,
        le=1e40,
    )
    bending_stiffness: float = declare_parameter(
        0.01,
        "The bending stiffness EI. For 3D filaments the default is 0.07 pN um^2.",
        "force um^2",
        ge=1e-40,
        le=1e40,
    )
    torsional_stiffness: float | None = declare_parameter(
        None,
        "The torsional stiffness GJ in 3D. The default is 0.04 pN um^2 for filaments, or EI/1.3 for a frame.",
        "force um^2",
        ge=1e-40,
        le=1e40,
    )
    mass_per_length: float = declare_parameter(1.0, "The mass per unit length.", "mass/um", ge=1e-40, le=1e40)

    @property
    def effective_torsional_stiffness(self) -> float:
        """GJ, in force um^2, with its default resolved."""
        return self.torsional_stiffness or self.bending_stiffness / 1.3  # a rod with Poisson's ratio 0.3

    @property
    def gyration_radius(self) -> float:
        """The radius of gyration of the cross-section, sqrt(EI/AE), in um."""
        return math.sqrt(self.bending_stiffness / self.axial_stiffness)


class Joints(Parameters):
    """The joints between 3D filaments. The defaults are for branched actin with no crosslinker."""

    distance: float = declare_parameter(
        0.007, "Filaments whose axes pass within this distance are in contact.", "um", gt=0, le=1e40
    )
    contact: Literal["sliding", "pinned", "rigid"] = declare_parameter(
        "sliding", "The contact model: one spring along the common normal, three springs, or a weld."
    )
    contact_stiffness: float = declare_parameter(
        1000.0, "The stiffness of each spring of a contact.", "pN/um", ge=1e-40, le=1e40
    )
    branch_stiffness: float = declare_parameter(
        0.076, "The rotational stiffness of a branch about each axis.", "pN um/rad", ge=1e-40, le=1e40
    )
    lifetime: float | None = declare_parameter(
        None,
        "With `rheology_frequencies`: each sliding contact has a crosslink that relaxes in this time.",
        "s",
        ge=1e-9,
        le=1e6,
    )


PAPER_BEAM = Beam()
ACTIN_BEAM = Beam(axial_stiffness=4.4e4, bending_stiffness=0.07, torsional_stiffness=0.04)  # in pN and um
ACTIN_JOINTS = Joints()


class FrameFiles(Parameters):
    """The tables of a user-defined frame."""

    nodes: InputTable = declare_parameter(
        ...,
        "Table of x, y, fixed (0 or 1) and any of the loads fx, fy, mz. A 3D frame adds z, fz, mx, my.",
    )
    edges: InputTable = declare_parameter(
        ..., "Table of a, b: the two nodes of each beam. In a periodic frame, also its vector dx, dy, dz."
    )
    first_index: Literal[0, 1] = declare_parameter(0, "The index of the first node in `frame.edges`.")


class MechanicsParameters(Parameters):
    """One input network, its beam constants, and the analyses to run on it."""

    upstream: str | None = declare_parameter(
        None, 'The input networks: a grow stage, or "earlier.h5:stage".', alias="from"
    )
    filaments: InputTable | None = declare_parameter(
        None, "Table of x0, y0, x1, y1, with the second end not wrapped. 3D adds z0, z1.", "um"
    )
    points: InputTable | None = declare_parameter(
        None,
        "Curved filaments: a table of id, x, y and, in 3D, z, with each filament's points in order; or a "
        "file of Amira, IMOD, SOAX, TSOAX, MEDYAN, Cytosim or VTK.",
    )
    points_format: PointsFormat | None = declare_parameter(
        None, "The format of `points`. By default it is detected from the content."
    )
    points_frame: int | None = declare_parameter(
        None, "The time frame of `points` to read, if it has several; -1 is the last.", ge=-1
    )
    scale: Scale | Annotated[tuple[Scale, ...], Field(min_length=2, max_length=3)] | None = declare_parameter(
        None,
        "The length of one unit of `points` or `filaments`, or a list with that of each axis. The default is "
        "the unit that the file states, or else 1. Pixels have no default.",
        "um",
    )
    compression_axis: Literal["x", "y", "z"] | None = declare_parameter(
        None,
        "The axis along which `points` or `filaments` are compressed; by default the last. It becomes the "
        "height, and the last coordinate of the results.",
    )
    box_width: float | None = declare_parameter(
        None, "The period of `filaments` or `points` in x, and in 3D also in y.", "um", gt=0
    )
    frame: FrameFiles | None = declare_parameter(None, "A user-defined frame, with its supports and loads.")
    dimension: Literal[2, 3] | None = declare_parameter(
        None, "The dimension of the input, which is set automatically."
    )
    beam: Beam = declare_parameter(PAPER_BEAM, "The constants of every beam.")
    joints: Joints | None = declare_parameter(None, "The joints between 3D filaments.")

    join_distance: float | None = declare_parameter(
        None,
        "Points within this distance become one node. In 3D, a filament end this close to another filament "
        "is a branch. The default is the precision of the coordinates.",
        "um",
        gt=0,
    )
    clamp_height: float | None = declare_parameter(
        None,
        f"Nodes up to this height are clamped. By default {CLAMPED_DEPTH} above the base, adjusted to the "
        "extent of a sample that is not periodic. Not with `frame`.",
        "um",
    )
    load_depth: float | None = declare_parameter(
        None,
        "Nodes within this distance of the top are loaded, and the top plate lies at this depth. By default "
        f"{PAPER_COMPRESSION.load_depth}, adjusted like `clamp_height`. Not with `frame`.",
        "um",
        ge=0,
    )
    node_force: float | None = declare_parameter(
        None,
        f"The force on each loaded node, by default {PAPER_NODE_FORCE}. If given, it is also F0 of the "
        "stress-strain curve, whose steps are otherwise chosen to converge. In 3D, setting it "
        "adds the static solve. Not with `frame`.",
        "force",
        ge=1e-40,
        le=1e40,
    )

    profile_edges: tuple[float, ...] = declare_parameter(
        (),
        "Ascending heights that bound additional slabs for the plate test. Not with `frame`.",
        "um",
        max_length=MAX_AXIS_LENGTH,
    )
    linear_solver: LinearSolver = declare_parameter(
        "auto",
        'The solver of the plate test of 3D filaments. "auto" is iterative from 3,000 contacts. '
        "Rigid contacts and loose filaments always use the direct solver.",
    )
    max_strain: float | None = declare_parameter(
        None, "The final strain of the stress-strain curve. Not with `frame`.", gt=0, lt=1
    )
    compression_model: Literal["incremental", "corotational"] | None = declare_parameter(
        None,
        "The model of that curve: the paper's linear increments, the default in 2D, or corotational beams "
        "between plates, the only one in 3D.",
    )
    unloads: bool = declare_parameter(False, "Add the return to zero strain to a corotational curve.")
    sample_shape: Literal["wide", "pillar"] | None = declare_parameter(
        None,
        'In a corotational curve, the layers of a "pillar" may move sideways, and those of a "wide" sample '
        'may not. The default is "wide" in 3D, and "pillar" in 2D.',
    )
    load_steps: int | None = declare_parameter(
        None,
        "Apply the loads of a `frame` in this many increments, with large displacements and rotations.",
        ge=1,
        le=MAX_LOAD_STEPS,
    )
    element_length: float | None = declare_parameter(
        None,
        f"The largest length of a corotational element. The default is {ELEMENT_LENGTH} for filaments, "
        "and 1/16 of the extent of a `frame`.",
        "um",
        gt=0,
    )
    step_scale: float = declare_parameter(
        1.0,
        "Multiplies the adaptive steps of the stress-strain curve, to check its convergence.",
        ge=0.01,
        le=10,
    )
    modes: int | Literal["all"] = declare_parameter(
        0,
        f"The number of lowest eigenvalues to compute, up to {MAX_MODES}; "
        f'or "all", for up to {MAX_DENSE_DOFS} degrees of freedom.',
    )
    mode_shapes: int = declare_parameter(
        3, "The number of lowest modes whose shape is stored.", ge=0, le=MAX_MODES
    )
    spectrum_edges: tuple[SpectrumEdge, ...] = declare_parameter(
        (),
        "Values of omega^2 below which the eigenvalues are counted.",
        "1/time^2",
        max_length=MAX_AXIS_LENGTH,
    )
    frequencies: tuple[Frequency, ...] = declare_parameter(
        (), "Angular frequencies at which the response is computed.", "1/time", max_length=MAX_AXIS_LENGTH
    )
    map_frequencies: tuple[Frequency, ...] | None = declare_parameter(
        None,
        "The subset of `frequencies` at which each node's response is stored. The default is all.",
        "1/time",
    )
    damping: float = declare_parameter(
        0.0, "The drag coefficient of each degree of freedom in the response.", "mass/time", ge=0, le=1e40
    )
    translations_only: bool = declare_parameter(False, "Exclude rotations and moments from the response.")
    rheology_frequencies: tuple[Annotated[float, Field(ge=1e-9, le=1e6)], ...] = declare_parameter(
        (),
        "Frequencies of the storage and loss moduli of a periodic 3D network.",
        "Hz",
        max_length=MAX_AXIS_LENGTH,
    )
    viscosity: float = declare_parameter(
        WATER_VISCOSITY, "The solvent's viscosity, for `rheology_frequencies`.", "Pa s", ge=1e-9, le=1e6
    )

    @property
    def is_corotational(self) -> bool:
        """Whether the stage has a stress-strain curve of corotational beams."""
        return bool(self.max_strain) and (self.dimension == 3 or self.compression_model == "corotational")

    @property
    def compression(self) -> Compression:
        """The boundary conditions of a filament network."""
        values = {name: getattr(self, name) for name in Compression._fields}
        return Compression(**{name: value for name, value in values.items() if value is not None})

    @property
    def mapped_frequencies(self) -> tuple[float, ...]:
        """`map_frequencies`, with its default resolved."""
        return self.frequencies if self.map_frequencies is None else self.map_frequencies

    @model_validator(mode="before")
    @classmethod
    def _apply_actin_defaults(cls, values: Any) -> Any:
        if not isinstance(values, dict) or values.get("dimension") != 3 or values.get("frame") is not None:
            return values
        beam = values.get("beam", {})
        beam = beam.model_dump(exclude_unset=True) if isinstance(beam, Beam) else beam
        beam = ACTIN_BEAM.model_dump() | beam if isinstance(beam, dict) else beam
        return values | {"beam": beam, "joints": values.get("joints") or ACTIN_JOINTS}

    @field_validator("modes", mode="wrap")
    @classmethod
    def _validate_modes(cls, value: Any, validate: Any) -> int | str:
        try:
            modes = validate(value)
        except ValidationError:
            modes = -1
        if modes != "all" and not 0 <= modes <= MAX_MODES:
            raise ValueError(f'should be an integer from 0 to {MAX_MODES}, or "all"')
        return modes

    @field_validator("spectrum_edges", "frequencies", "map_frequencies", "rheology_frequencies")
    @classmethod
    def _reject_duplicates(cls, values: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if any(low == high for low, high in pairwise(sorted(values or ()))):
            raise ValueError("a value occurs twice")
        return values

    @field_validator("profile_edges")
    @classmethod
    def _validate_profile_edges(cls, heights: tuple[float, ...]) -> tuple[float, ...]:
        if len(heights) == 1 or any(low >= high for low, high in pairwise(heights)):
            raise ValueError("should be two or more ascending heights")
        return heights

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if (
            sum(source is not None for source in (self.upstream, self.filaments, self.points, self.frame))
            != 1
        ):
            raise ValueError(
                "give exactly one input: from, filaments, points, or frame.nodes with frame.edges"
            )
        if self.box_width is not None and not (self.filaments or self.points):
            raise ValueError(
                "box_width requires filaments or points: a grown network stores it, and a frame has none"
            )
        if not (self.filaments or self.points) and (self.scale or self.compression_axis):
            raise ValueError(f"{'scale' if self.scale else 'compression_axis'} requires filaments or points")
        if self.points is None and (self.points_format or self.points_frame is not None):
            raise ValueError(f"{'points_format' if self.points_format else 'points_frame'} requires points")
        for name in (*Compression._fields, "join_distance", "joints", "profile_edges", "max_strain"):
            if self.frame and getattr(self, name) not in (None, ()):
                raise ValueError(f"{name} requires filaments: a frame defines its joints, supports and loads")
        if self.linear_solver == "iterative" and self.frame:
            raise ValueError('linear_solver = "iterative" requires 3D filaments: a frame has no plate test')
        if self.step_scale != 1 and self.node_force is not None:
            raise ValueError(
                "step_scale has no effect with node_force, which sets the steps: give one of them"
            )
        if not set(self.mapped_frequencies) <= set(self.frequencies):
            raise ValueError("each of map_frequencies must be one of frequencies")
        return self
