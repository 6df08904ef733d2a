"""Growth models that take some parameter values from a `fit` stage."""

from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from solver.config.parameters import declare_parameter
from solver.growth.model import GrowthModel

Model = TypeVar("Model", bound=GrowthModel)

FittableParameter = Literal[
    "kinetics.actin",
    "kinetics.capper",
    "kinetics.arp23",
    "kinetics.on_rate",
    "kinetics.cap_rate",
    "kinetics.branch_rate",
    "kinetics.off_rate",
    "kinetics.npf",
    "kinetics.front_on_rate",
    "kinetics.loading_rate",
    "unit_force",
    "barrier_drag",
    "tip_stiffness",
    "tether_stress",
    "joints.distance",
    "joints.contact_stiffness",
    "joints.branch_stiffness",
]


class CalibratedModel(GrowthModel):
    """A growth model that can refer to a `fit` stage for its parameter values."""

    calibration: str | None = declare_parameter(
        None,
        "The `fit` stage, or `earlier.h5:stage`, that supplies the model. Parameters set in this stage "
        "override it",
    )
    calibrated: tuple[FittableParameter, ...] | None = declare_parameter(
        None,
        "The parameters that take their values from the fit. By default, all fitted parameters that this "
        "stage does not set",
    )


def get_parameter_value(model: GrowthModel, name: str) -> Any:
    """Return the value of the parameter with the dotted name `name`, or None if `model` lacks it."""
    section, _, field = name.rpartition(".")
    return getattr(getattr(model, section, None) if section else model, field, None)


def replace_parameter_values(model: Model, values: Mapping[Any, float]) -> Model:
    """Return a copy of `model` with `values`, a mapping from the dotted names of fittable parameters."""
    for name, value in values.items():
        section, _, field = name.rpartition(".")
        update: dict[str, Any] = {field: float(value)}
        if section:
            update = {section: getattr(model, section).model_copy(update=update)}
        model = model.model_copy(update=update)
    return model


def dump_model_parameters(model: GrowthModel) -> dict[str, Any]:
    """Return the `GrowthModel` parameters of any stage that has a growth model."""
    return model.model_dump(include=set(GrowthModel.model_fields), exclude_none=True)
