"""The parameters and the result variables of a `design` stage."""

from collections.abc import Iterable
from itertools import accumulate
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from solver.config.parameters import Parameters, declare_parameter
from solver.growth.calibration import CalibratedModel
from solver.growth.model import MAX_LOAD, MONOMER_LENGTH, apply_defaults, is_3d
from solver.growth.variables import CALIBRATION_VARIABLES, DENSITY_UNITS, declare_variables
from solver.growth.variables import VARIABLES as GROWTH_VARIABLES
from solver.mechanics.parameters import ACTIN_BEAM, PAPER_BEAM, Beam, Joints

# The number of loads in each round of the load scan. The highest are the most expensive, so they have their
# own rounds, which are skipped if no target needs them.
SCAN_LOAD_COUNTS = (5, 1, 1)

_DEFAULTS_3D = {"loads": (25.0, 1250.0), "networks": 4, "test_networks": 8, "joints": {}}


class TargetLayer(Parameters):
    """One layer of a design, with a target modulus or a target density."""

    modulus: float | None = declare_parameter(
        None,
        "Target modulus of the layer, as in `profile_modulus`. In 3D: the bulk modulus, in Pa",
        "force",
        gt=0,
    )
    density: float | None = declare_parameter(
        None, "Target density of the finished material, in place of `modulus`", DENSITY_UNITS, gt=0
    )
    thickness: float = declare_parameter(..., "Thickness of the layer", "um", ge=0.05, le=100)

    @model_validator(mode="after")
    def _validate_target(self) -> Self:
        if (self.modulus is None) == (self.density is None):
            raise ValueError("a layer needs either `modulus` or `density`, and not both")
        return self

    @property
    def quantity(self) -> str:
        """The name of the quantity that has a target."""
        return "density" if self.modulus is None else "modulus"

    @property
    def target(self) -> float:
        """The target value of `quantity`."""
        return float(getattr(self, self.quantity))


class DesignParameters(CalibratedModel):
    """A `design` stage: a growth model, the target layers, and the size of the search."""

    layers: tuple[TargetLayer, ...] = declare_parameter(
        ..., "The target layers, from the bottom up", min_length=1, max_length=50
    )
    base_thickness: float = declare_parameter(
        0.5, "Thickness of the base below the layers", "um", ge=0.05, le=100
    )
    base_load: float | None = declare_parameter(
        18.0, "The load under which the base grows. In 3D: the first layer's load", "f0", ge=0, le=MAX_LOAD
    )
    cover_thickness: float = declare_parameter(
        1.0, "Thickness of the cover that completes the top layer, under its load", "um", ge=0.05, le=100
    )
    loads: tuple[Annotated[float, Field(gt=0, le=MAX_LOAD)], ...] = declare_parameter(
        (2.0, 30.0), "The minimum and the maximum load. In 3D: 25 and 1250 Pa", "f0"
    )
    beam: Beam = declare_parameter(PAPER_BEAM, "The section of every beam.")
    joints: Joints | None = declare_parameter(None, "The joints between filaments in 3D.")
    rounds: int = declare_parameter(4, "Number of rounds that correct the loads", ge=1, le=50)
    networks: int = declare_parameter(32, "Number of networks in each round. In 3D: 4", ge=2, le=1000)
    test_networks: int = declare_parameter(
        40, "Number of held-out networks on which the design is tested. In 3D: 8", ge=2, le=1000
    )
    tolerance: float = declare_parameter(
        0.3, "Maximum relative deviation of a layer from its target that counts towards `yield`", gt=0
    )
    max_layer_strain: float | None = declare_parameter(
        None, "Limit of each layer's `peak_strain`. A design that exceeds it fails. 3D only", gt=0
    )

    @model_validator(mode="before")
    @classmethod
    def _apply_3d_defaults(cls, values: Any) -> Any:
        if not is_3d(values):
            return values
        beam = apply_defaults(values.get("beam"), ACTIN_BEAM.model_dump())
        return {"base_load": None} | apply_defaults(values, _DEFAULTS_3D) | {"beam": beam}

    @model_validator(mode="after")
    def _validate_limits(self) -> Self:
        if len(self.loads) != 2 or self.loads[0] >= self.loads[1]:
            raise ValueError("`loads` should be two numbers: the minimum load, and then the maximum")
        min_duration = self.height / (self.compute_rates().on * MONOMER_LENGTH)
        if violation := self.describe_size_violation(min_duration):
            raise ValueError(violation)
        return self

    @property
    def layer_boundaries(self) -> list[float]:
        """The heights (um) of the layers' bottoms, and of the last layer's top."""
        return list(accumulate((layer.thickness for layer in self.layers), initial=self.base_thickness))

    @property
    def height(self) -> float:
        """The total height (um) of the base, the layers and the cover."""
        return self.layer_boundaries[-1] + self.cover_thickness

    @property
    def needs_mechanics(self) -> bool:
        """Whether the design measures moduli, for a target or for `max_layer_strain`."""
        return any(layer.modulus for layer in self.layers) or self.max_layer_strain is not None

    def list_required_moduli(self) -> list[int]:
        """Return the indices of the layers that must have a modulus."""
        is_constrained = self.max_layer_strain is not None
        return [index for index, layer in enumerate(self.layers) if layer.modulus or is_constrained]

    @property
    def scan_networks(self) -> int:
        """The number of networks at each load of the load scan."""
        return max(self.networks // 4, 2)

    @property
    def round_sizes(self) -> list[int]:
        """The number of networks in each round: the load scan, the corrections and the test."""
        scan_sizes = [count * self.scan_networks for count in SCAN_LOAD_COUNTS]
        return [*scan_sizes, *[self.networks] * self.rounds, self.test_networks]

    def list_phase_loads(self, layer_loads: Iterable[float]) -> list[float]:
        """Return the loads of the base, the layers and the cover.

        In 2D the base needs a high load, or the initial filaments would grow through the first layer.
        """
        loads = list(map(float, layer_loads))
        return [loads[0] if self.base_load is None else self.base_load, *loads, loads[-1]]

    def get_units(self, quantity: str) -> str:
        """Return the units of `quantity`, which is "modulus" or "density"."""
        if quantity == "modulus":
            return "force" if self.dimension == 2 else "Pa"
        return DENSITY_UNITS if self.dimension == 2 else "uM"


TARGET_UNITS = "as the targets"  # a placeholder that each stage replaces

VARIABLES = {
    **CALIBRATION_VARIABLES,
    **declare_variables(
        "layer",
        layer_target=(TARGET_UNITS, "target modulus or density"),
        layer_load=("f0", "load of the layer"),
        layer_duration=("s", "median growth time of the layer"),
        layer_bottom=("um", "height at which the layer begins"),
        achieved=(TARGET_UNITS, "median over the test networks"),
        peak_strain=("1", "highest load on the layer over its modulus, in 3D; NaN if that is not measured"),
        achieved_spread=(TARGET_UNITS, "half the range of the middle 68% of the test networks"),
    ),
    **declare_variables(
        "network",
        "layer",
        tested=(TARGET_UNITS, "modulus or density in each test network; NaN if it has no bulk modulus"),
    ),
    **declare_variables(
        base_duration=("s", "median growth time of the base"),
        cover_duration=("s", "median growth time of the cover"),
        largest_miss=("1", "largest relative deviation of a layer's median from its target"),
        warning=("", "warnings of the run"),
        **{"yield": ("1", "fraction of the test networks with every layer within the tolerance")},
    ),
    # The protocol, and the filaments of the median test network.
    **{name: variable for name, variable in GROWTH_VARIABLES.items() if variable.axes == ("step",)},
    **{name: variable for name, variable in GROWTH_VARIABLES.items() if variable.axes == ("filament",)},
}
