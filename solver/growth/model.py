"""Constants and parameters of the growth model, common to the `grow`, `control`, `fit` and `design` kinds."""

import math
from numbers import Real
from typing import Any, Literal, NamedTuple, Self

from pydantic import model_validator

from solver.config.parameters import Parameters, declare_parameter
from solver.errors import StudyError

MONOMER_LENGTH = 0.0027  # um added to a filament by a monomer or a cap
FRONT_DEPTH = 10 * MONOMER_LENGTH  # um; filaments branch within this distance of the barrier
TIRF_DEPTH = 0.1  # um; depth of the field of a TIRF microscope
THERMAL_ENERGY = 4.14e-3  # pN um
MONOMERS_PER_MICROMOLAR = 602.214076  # in 1 um^3
BRANCH_ANGLE = math.radians(70)
BRANCH_ANGLE_SPREAD = math.radians(10)  # standard deviation
DECISION_INTERVAL = 1.0  # s between a controller's decisions
MAX_LOAD = 1e5  # f0 or Pa
MAX_FILAMENTS = 2**23  # in one network
MAX_BOX_WIDTH_3D = 10.0  # um
INITIAL_FILAMENTS_PER_AREA = 100  # 1/um^2, in 3D
NPF_CELL_WIDTH = 0.25  # um; the barrier is divided into the whole number of cells nearest to this width

_MIN_DISTRIBUTED_LOAD = 10.0  # Pa; a lower load rests on so few tips that results depend on the area
_DEFAULT_KINETICS_3D = {"on_rate": 10.0, "off_rate": 1.0, "branch_rate": 0.4, "npf": 1850.0}
_NPF_POOL_KINETICS = {"cap_rate": 4.7, "branch_rate": 2.1, "front_on_rate": 94.0, "loading_rate": 0.49}
_NPF_POOL_TETHER_STRESS = 25.0  # Pa
_DIMENSION_PARAMETERS = {2: ("unit_force", "barrier_drag"), 3: ("tip_stiffness", "tether_stress")}


class Rates2D(NamedTuple):
    """The 2D model in the form that kernels take. Passing this type selects the 2D kernels."""

    on: float  # 1/s, for an uncapped end that is not obstructed
    off: float  # 1/s
    cap: float  # 1/s
    branch: float  # 1/s, for one monomer and one free nucleation promoting factor (NPF)
    npf: float  # NPFs on the barrier
    drift: float  # um/s of the barrier, per f0 of load
    diffusion: float  # um^2/s of the barrier
    box_width: float  # um
    frozen: bool


class Rates3D(NamedTuple):
    """The 3D model in the form that kernels take. Passing this type selects the 3D kernels."""

    on: float  # 1/s, for an uncapped end under no force
    off: float  # 1/s
    cap: float  # 1/s
    branch: float  # 1/s, for one free NPF, which in a pool must also be loaded
    npf: float  # NPFs on the barrier
    tip_stiffness: float  # pN/um
    box_width: float  # um
    tether_stress: float  # Pa
    cells_per_side: int = 0  # of the grid of NPF pools; 0 in the ratchet model
    pool_size: int = 0  # NPFs in each cell
    delivery: float = 0.0  # 1/s at which one loaded NPF adds its monomer to one force-free tip of its cell
    loading: float = 0.0  # 1/s, for one empty NPF


Rates = Rates2D | Rates3D


def is_3d(values: Any) -> bool:
    """Return whether the unvalidated input `values` has `dimension = 3`."""
    return isinstance(values, dict) and str(values.get("dimension")) in ("3", "3.0")


def apply_defaults(values: Any, defaults: dict[str, Any]) -> Any:
    """Fill the unset parameters of `values`, a dict or a `Parameters` object, from `defaults`.

    A value of any other type is returned unchanged, so that validation rejects it.
    """
    if isinstance(values, Parameters):
        values = {name: getattr(values, name) for name in values.model_fields_set}
    if values is None:
        return defaults
    if not isinstance(values, dict):
        return values
    return values | {name: default for name, default in defaults.items() if values.get(name) is None}


class Kinetics(Parameters):
    """Concentrations and rate constants."""

    actin: float = declare_parameter(5.0, "Concentration of actin monomers", "uM", ge=1e-6, le=1e3)
    capper: float = declare_parameter(0.1, "Concentration of capping protein", "uM", ge=0, le=1e3)
    arp23: float = declare_parameter(0.1, "Concentration of Arp2/3", "uM", ge=0, le=1e3)
    on_rate: float = declare_parameter(
        11.6, "Rate constant of monomer addition. In 3D: 10", "1/(uM s)", ge=1e-6, le=1e3
    )
    cap_rate: float = declare_parameter(
        2.6, "Rate constant of capping. With `npf_pool`: 4.7", "1/(uM s)", ge=0, le=1e3
    )
    branch_rate: float = declare_parameter(
        0.003,
        "Rate constant of branching, for one monomer and one free NPF. In 3D: 0.4, for one free NPF. "
        "With `npf_pool`: 2.1, for one free, loaded NPF",
        "1/(uM s)",
        ge=0,
        le=1e3,
    )
    off_rate: float = declare_parameter(1.4, "Rate of monomer loss. In 3D: 1", "1/s", ge=0, le=1e4)
    npf: float = declare_parameter(
        30.0,
        "Number of nucleation promoting factors (NPFs) on the barrier. In 3D: 1850 per um^2",
        ge=0,
        le=1e5,
    )
    front_on_rate: float | None = declare_parameter(
        None,
        "Rate constant of monomer addition at the front, if all NPFs are loaded. `npf_pool` only: 94",
        "1/(uM s)",
        ge=1e-6,
        le=1e4,
    )
    loading_rate: float | None = declare_parameter(
        None,
        "Rate constant at which an empty NPF binds a monomer. `npf_pool` only: 0.49",
        "1/(uM s)",
        ge=1e-6,
        le=1e3,
    )

    @property
    def affinity(self) -> float:
        """The free energy of adding one monomer, ln(on / off), in kT. NaN if `off_rate` is 0."""
        return math.log(self.on_rate * self.actin) - math.log(self.off_rate) if self.off_rate else math.nan


class GrowthModel(Parameters):
    """All parameters of growth except the load. Parameters of the other dimension are None."""

    dimension: Literal[2, 3] = declare_parameter(
        2,
        "2 selects the paper's 2D model. 3 selects [our 3D model](three-dimensions.md), with loads in Pa, "
        "densities in uM, and counts, rates and energies per um^2",
    )
    growth_model: Literal["ratchet", "npf_pool"] = declare_parameter(
        "ratchet",
        "The rate laws: `ratchet`, or in 3D [`npf_pool`](npf-pools.md), in which local pools of NPFs supply "
        "the monomers of the front, and tethers hold the barrier",
    )
    scheme: Literal["exact", "frozen"] = declare_parameter(
        "exact",
        "The stochastic algorithm: `exact`, or in 2D `frozen`, the paper's Algorithm 1, which fixes the "
        "barrier between reactions",
    )
    kinetics: Kinetics = declare_parameter(Kinetics(), "Concentrations and rate constants")
    unit_force: float | None = declare_parameter(1.5, "The unit of load, f0. 2D only", "pN", gt=0, le=1e3)
    barrier_drag: float | None = declare_parameter(
        2.0, "Drag coefficient of the barrier. 2D only", "pN s/um", ge=1e-6, le=1e6
    )
    tip_stiffness: float | None = declare_parameter(
        200.0, "Stiffness of a tip against the barrier. 3D only", "pN/um", ge=1, le=1e4
    )
    tether_stress: float | None = declare_parameter(
        0.0,
        "Stress with which tethers pull the barrier onto the tips, besides the load. 3D only. With "
        "`npf_pool`: 25",
        "Pa",
        ge=0,
        le=MAX_LOAD,
    )
    box_width: float = declare_parameter(
        2.7, "Width of the periodic box. In 3D: 1, and at most 10", "um", ge=0.01, le=1e4
    )
    initial_filaments: int = declare_parameter(
        100, "Number of initial filaments, of one monomer each. In 3D: 100 per um^2", ge=1, le=100_000
    )
    initial_spread: float = declare_parameter(
        45.0, "Maximum angle of the initial filaments from the vertical", "degrees", ge=0, lt=90
    )

    @model_validator(mode="before")
    @classmethod
    def _apply_dimension_defaults(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        dimension, other_dimension = (3, 2) if is_3d(values) else (2, 3)
        if dimension == 3 and values.get("growth_model") == "npf_pool":
            values = apply_defaults(values, {"tether_stress": _NPF_POOL_TETHER_STRESS})
            values["kinetics"] = apply_defaults(values.get("kinetics"), _NPF_POOL_KINETICS)
        defaults = {name: cls.model_fields[name].default for name in _DIMENSION_PARAMETERS[dimension]}
        values = apply_defaults(values, defaults | dict.fromkeys(_DIMENSION_PARAMETERS[other_dimension]))
        if dimension == 2:
            return values
        values = apply_defaults(values, {"box_width": 1.0})
        width: Any = values["box_width"] if isinstance(values["box_width"], Real) else 1
        if width > MAX_BOX_WIDTH_3D:  # before the field's wider 2D limit
            raise ValueError(
                f"`box_width` is {width} um, over the limit of {MAX_BOX_WIDTH_3D:g} um in 3D. "
                "For a larger sample, add `replicas`"
            )
        area = width**2 if width > 0 else 1
        filament_count = max(round(INITIAL_FILAMENTS_PER_AREA * area), 1)
        values = apply_defaults(values, {"initial_filaments": filament_count})
        return values | {"kinetics": apply_defaults(values.get("kinetics"), _DEFAULT_KINETICS_3D)}

    @model_validator(mode="after")
    def _validate_dimension(self) -> Self:
        other_dimension = 5 - self.dimension
        unexpected = [
            name for name in _DIMENSION_PARAMETERS[other_dimension] if getattr(self, name) is not None
        ]
        if unexpected:
            raise ValueError(
                f"`{unexpected[0]}` applies only with `dimension = {other_dimension}`, and this stage has "
                f"`dimension = {self.dimension}`"
            )
        if self.dimension == 3 and self.scheme == "frozen":
            raise ValueError(
                '`scheme = "frozen"` applies only with `dimension = 2`, and this stage has `dimension = 3`'
            )
        return self

    @model_validator(mode="after")
    def _validate_growth_model(self) -> Self:
        if self.growth_model == "npf_pool" and self.dimension == 2:
            raise ValueError('`growth_model = "npf_pool"` applies only with `dimension = 3`: add that')
        pool_rates = {
            "front_on_rate": self.kinetics.front_on_rate,
            "loading_rate": self.kinetics.loading_rate,
        }
        unexpected = [name for name, value in pool_rates.items() if value is not None]
        if self.growth_model == "ratchet" and unexpected:
            raise ValueError(f'`kinetics.{unexpected[0]}` applies only with `growth_model = "npf_pool"`')
        return self

    @property
    def load_units(self) -> str:
        """The units of loads."""
        return "f0" if self.dimension == 2 else "Pa"

    @property
    def cross_section(self) -> float:
        """The cross-section of the box: um in 2D, um^2 in 3D."""
        return self.box_width if self.dimension == 2 else self.box_width**2

    @property
    def reported_area(self) -> float:
        """The divisor of reported counts and energies: 1 in 2D, the area of the box (um^2) in 3D."""
        return 1.0 if self.dimension == 2 else self.cross_section

    @property
    def density_unit(self) -> float:
        """The unit of reported densities, in monomers/um^2 (2D) or monomers/um^3 (3D)."""
        return 1000.0 if self.dimension == 2 else MONOMERS_PER_MICROMOLAR

    def compute_rates(self) -> Rates:
        """Return the first-order rates and the constants that the kernels of this dimension take."""
        kinetics = self.kinetics
        on, off = kinetics.on_rate * kinetics.actin, kinetics.off_rate
        cap, branch = kinetics.cap_rate * kinetics.capper, kinetics.branch_rate * kinetics.arp23
        if self.tip_stiffness is not None and self.tether_stress is not None:
            npf_count = kinetics.npf * self.cross_section
            rates = Rates3D(
                on, off, cap, branch, npf_count, self.tip_stiffness, self.box_width, self.tether_stress
            )
            return self._add_npf_pools(rates) if self.growth_model == "npf_pool" else rates
        assert self.unit_force is not None and self.barrier_drag is not None
        return Rates2D(
            on,
            off,
            cap,
            branch,
            npf=kinetics.npf,
            drift=self.unit_force / self.barrier_drag,
            diffusion=THERMAL_ENERGY / self.barrier_drag,
            box_width=self.box_width,
            frozen=self.scheme == "frozen",
        )

    def _add_npf_pools(self, rates: Rates3D) -> Rates3D:
        kinetics = self.kinetics
        assert kinetics.front_on_rate is not None and kinetics.loading_rate is not None
        cells_per_side = max(round(self.box_width / NPF_CELL_WIDTH), 1)
        pool_size = round(rates.npf / cells_per_side**2)
        return rates._replace(
            npf=float(pool_size * cells_per_side**2),
            cells_per_side=cells_per_side,
            pool_size=pool_size,
            delivery=kinetics.front_on_rate * kinetics.actin / max(pool_size, 1),
            loading=kinetics.loading_rate * kinetics.actin,
        )

    def estimate_max_filament_count(self, duration: float) -> float:
        """Return the filament count after `duration` (s) at the maximum branching rate.

        With NPF pools, half of the NPFs are assumed to be loaded. The 2D model has no maximum, and gives 0.
        """
        rates = self.compute_rates()
        if isinstance(rates, Rates2D):
            return 0
        active_fraction = 0.5 if rates.cells_per_side else 1
        return self.initial_filaments + active_fraction * rates.branch * rates.npf * duration

    def compute_max_duration(self) -> float:
        """Return the time (s) at which `estimate_max_filament_count` reaches `MAX_FILAMENTS`."""
        initial_count = self.estimate_max_filament_count(0)
        birth_rate = self.estimate_max_filament_count(1) - initial_count
        return (MAX_FILAMENTS - initial_count) / birth_rate if birth_rate else math.inf

    def describe_size_violation(self, duration: float) -> str | None:
        """Return an error message if growth for `duration` (s) can exceed a size limit, and else None."""
        filament_count = self.estimate_max_filament_count(duration)
        if filament_count <= MAX_FILAMENTS:
            return None
        return (
            f"{duration:g} s on {self.cross_section:g} um^2 can give {filament_count:,.0f} filaments, over "
            f"the limit of {MAX_FILAMENTS:,}: reduce the growth time or `box_width`"
        )

    def find_differences(self, other: "GrowthModel") -> list[tuple[str, float | str, float | str]]:
        """Return (name, value, other value) for each model parameter that differs, `dimension` first."""
        values, other_values = self._flatten_model(), other._flatten_model()
        return [
            (name, value, other_values[name]) for name, value in values.items() if value != other_values[name]
        ]

    def _flatten_model(self) -> dict[str, float | str]:
        values = {name: getattr(self, name) for name in GrowthModel.model_fields if name != "kinetics"}
        return values | {f"kinetics.{name}": value for name, value in self.kinetics}

    def validate_load(self, load: float) -> None:
        """Raise `StudyError` if the results of growth under `load` would depend on the size of the box."""
        rates = self.compute_rates()
        if isinstance(rates, Rates2D) or not rates.branch * rates.npf:
            return
        if load + rates.tether_stress < _MIN_DISTRIBUTED_LOAD:
            hint = ' To describe unloaded growth, use `growth_model = "npf_pool"`.'
            raise StudyError(
                f"a load of {load:g} Pa and a `tether_stress` of {rates.tether_stress:g} Pa rest on only a "
                "few tips, so the results would depend on `box_width`. Their sum must be at least "
                f"{_MIN_DISTRIBUTED_LOAD:g} Pa.{hint if self.growth_model == 'ratchet' else ''}"
            )

    def list_model_warnings(self, load: float) -> list[str]:
        """Return the physics warnings of growth whose lowest load is `load`, after `validate_load`."""
        self.validate_load(load)
        rates = self.compute_rates()
        warnings = []
        if self.scheme == "frozen":
            warnings.append(
                "the frozen scheme is biased: it gives denser, slower networks than the exact one."
            )
        if rates.on <= rates.off:
            warnings.append("`kinetics.actin` is not above the critical concentration, so nothing will grow.")
        elif rates.cap > 0 and rates.branch * rates.npf == 0:
            warnings.append(
                "with capping and no branching, growth ends once the initial filaments are capped."
            )
        if self.unit_force is None:
            return warnings
        # The mean gap between the barrier and the highest tip is kT / (load f0).
        min_load = THERMAL_ENERGY / (FRONT_DEPTH * self.unit_force)
        if load < min_load and rates.cap > 0:
            warnings.append(
                f"under a load of {load:g} f0 the barrier diffuses away from the filaments, which then "
                f"cannot branch, so growth slows or ends. This model needs at least {min_load:.2g} f0, "
                "and does not describe unloaded growth. The 3D model `npf_pool` does."
            )
        return warnings
