"""The parameters and the result variables of a `fit` stage."""

import math
from typing import Any, Literal, Self, get_args

from pydantic import field_validator, model_validator

from solver.config.dotted_names import suggest_closest_name
from solver.config.parameters import InputTable, declare_parameter
from solver.core.simulation import Variable
from solver.errors import StudyError
from solver.growth.calibration import FittableParameter, get_parameter_value
from solver.growth.model import GrowthModel, apply_defaults, is_3d
from solver.growth.parameters import MAX_DURATION
from solver.growth.variables import COUNT_VARIABLES, DENSITY_UNITS, convert_variable_units, declare_variables
from solver.mechanics.parameters import ACTIN_BEAM, Beam, Joints

Observable = Literal[
    "velocity",
    "density",
    "free_ends",
    "branching_rate",
    "filament_length",
    "tirf_actin",
    "tirf_arp23",
    "tirf_caps",
    "modulus",
    "shear_modulus",
]
OBSERVABLES: tuple[str, ...] = get_args(Observable)
GROWTH_OBSERVABLES, MODULI = OBSERVABLES[:-2], OBSERVABLES[-2:]
CONCENTRATIONS = ("actin", "capper", "arp23")  # parameters of `kinetics` that a column can set for each row

SEARCH_REPEATS, FINAL_REPEATS, CURVE_REPEATS = 2, 6, 12
MIN_TURNOVERS = 5  # filament lifetimes in the burn-in of a simulation


class FitParameters(GrowthModel):
    """A `fit` stage: the initial growth model, the measurements, and the parameters to adjust."""

    data: InputTable = declare_parameter(
        ...,
        f"Table of `load`, optionally {', '.join(CONCENTRATIONS)}, and any of {', '.join(OBSERVABLES)}, each "
        "with an optional NAME_error",
    )
    free: tuple[FittableParameter, ...] = declare_parameter(
        ..., "The parameters to fit. Each starts from its value in this stage", min_length=1
    )
    relative: tuple[Observable, ...] = declare_parameter((), "Columns that are known only up to a factor")
    duration: float = declare_parameter(
        800.0,
        "Minimum duration of each simulation: half is averaged, after a burn-in of at least as long that "
        "lasts until growth is stationary. In 3D: 60",
        "s",
        ge=1,
        le=MAX_DURATION,
    )
    rounds: int = declare_parameter(8, "Maximum number of steps of the search", ge=1, le=50)
    beam: Beam | None = declare_parameter(None, "The section of every beam, for moduli. 3D only.")
    joints: Joints | None = declare_parameter(None, "The joints between filaments, for moduli. 3D only.")

    @model_validator(mode="before")
    @classmethod
    def _apply_3d_defaults(cls, values: Any) -> Any:
        if not is_3d(values):
            return values
        beam = apply_defaults(values.get("beam"), ACTIN_BEAM.model_dump())
        return apply_defaults(values, {"duration": 60.0, "joints": {}}) | {"beam": beam}

    @field_validator("free", mode="before")
    @classmethod
    def _validate_free_names(cls, names: Any) -> Any:
        fittable = get_args(FittableParameter)
        unknown = [name for name in names if name not in fittable] if isinstance(names, list | tuple) else []
        if unknown:
            raise ValueError(
                f"{unknown[0]!r} cannot be fitted. {suggest_closest_name(str(unknown[0]), fittable)} "
                f"These can: {', '.join(fittable)}"
            )
        return names

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        if self.dimension == 2 and (self.beam or self.joints):
            raise ValueError("`beam` and `joints` apply only with `dimension = 3`")
        for name in self.free:
            if self.free.count(name) > 1:
                raise ValueError(f"`free` lists {name} twice")
            if get_parameter_value(self, name) is None:
                raise ValueError(
                    f"`free` lists {name}, which is unused with `dimension = {self.dimension}` and "
                    f'`growth_model = "{self.growth_model}"`'
                )
            if get_parameter_value(self, name) == 0:
                raise ValueError(f"`free` lists {name}, which is 0: the fit needs an initial value above 0")
        if violation := self.describe_size_violation(self.duration):
            raise ValueError(violation)
        return self

    def validate_steady_state(self) -> None:
        """Raise `StudyError` if the model has no steady state, or cannot reach it within the size limits."""
        rates = self.compute_rates()
        if not rates.cap and not rates.branch * rates.npf:
            return
        min_duration = MIN_TURNOVERS / rates.cap + self.duration / 2 if rates.cap else math.inf
        if min_duration > min(MAX_DURATION, self.compute_max_duration()):
            raise StudyError(
                f"with `capper` = {self.kinetics.capper:g} uM and `cap_rate` = {self.kinetics.cap_rate:g} "
                "/(uM s), growing ends accumulate and the model reaches no steady state within the size "
                "limits of a run. Increase either, or reduce `box_width`."
            )

    @property
    def point_count(self) -> int:
        """The number of simulated points in one repeat: the centre, and two for each free parameter."""
        return 1 + 2 * len(self.free)

    @property
    def round_sizes(self) -> list[int]:
        """The number of subruns in each round: the search, a more precise final step, and the curves."""
        repeats = [*[SEARCH_REPEATS] * self.rounds, FINAL_REPEATS]
        return [*(count * self.point_count for count in repeats), CURVE_REPEATS]


_UNITS = dict(
    zip(OBSERVABLES, ("um/s", DENSITY_UNITS, "1", "1/s", "um", "1", "1", "1", "Pa", "Pa"), strict=True)
)
_LABELS = {name: name.replace("_", " ").replace("tirf", "TIRF") for name in OBSERVABLES}

VARIABLES = {
    **declare_variables(
        "parameter",
        parameter=("", "name of the model parameter"),
        fitted_value=("", "fitted value, in the parameter's units"),
        fitted_error=("", "standard error of the fitted value; infinite if the data do not determine it"),
    ),
    **declare_variables(
        misfit=("1", "root mean square of the relative differences between the model and the data"),
        reduced_chi_square=("1", "chi-square per degree of freedom, if the data have errors"),
        warning=("", "warnings of the run"),
        **{f"{name}_factor": ("1", f"ratio of data to model, if {name} is relative") for name in OBSERVABLES},
    ),
    **declare_variables(
        "row",
        data_load=("f0", "load"),
        **{f"data_{name}": ("uM", name) for name in CONCENTRATIONS},
        **{f"data_{name}": (_UNITS[name], f"measured {_LABELS[name]}") for name in OBSERVABLES},
        **{
            f"data_{name}_error": (_UNITS[name], f"stated or estimated error of the {_LABELS[name]}")
            for name in OBSERVABLES
        },
    ),
    **declare_variables(
        "curve",
        curve_load=("f0", "load"),
        **{f"curve_{name}": ("uM", name) for name in CONCENTRATIONS},
        **{f"curve_{name}": (_UNITS[name], _LABELS[name]) for name in OBSERVABLES},
    ),
}


def get_variables(dimension: int) -> dict[str, Variable]:
    """Return `VARIABLES` in the units of `dimension`."""
    count_units = "1" if dimension == 2 else "1/um^2"
    patterns = ("data_{}", "data_{}_error", "curve_{}")
    count_names = {pattern.format(name) for pattern in patterns for name in COUNT_VARIABLES}
    return {
        name: variable._replace(units=count_units) if name in count_names else variable
        for name, variable in convert_variable_units(dimension, VARIABLES).items()
    }
