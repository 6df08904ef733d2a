"""The parameters of a `grow` stage."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter, ValidationInfo, field_validator, model_validator

from solver.config.inline_tables import is_table_like
from solver.config.parameters import InputTable, Parameters, declare_parameter
from solver.growth.calibration import CalibratedModel
from solver.growth.model import MAX_FILAMENTS, MAX_LOAD, MONOMER_LENGTH, GrowthModel, apply_defaults, is_3d

DEFAULT_DURATIONS = {2: 200.0, 3: 150.0}  # s, by dimension
MAX_DURATION = 1e6  # s
MAX_SAMPLES = 1_000_000
MAX_STEPS = 1_000_000  # of a load protocol
MAX_SNAPSHOT_VALUES = 20_000_000  # filaments x snapshots

# By default, a 3D network under a constant load grows thick enough to have a bulk modulus.
_MIN_DEFAULT_HEIGHT, _MAX_DEFAULT_HEIGHT = 10.0, 40.0  # um
_BULK_HEIGHT_IN_FILAMENTS = 19  # in mean filament lengths
DEFAULT_HEIGHT_TIMEOUT = 3000.0  # s

_DEFAULT_LOADS = {2: 4.0, 3: 250.0}  # f0 and Pa, by dimension
_STAIRCASE_DEFAULTS_3D = {"start": 100.0, "step": 100.0}
_CANTILEVER_DEFAULTS_3D = {"start": 100.0}
_BASE_DEFAULTS_3D = {"load": 1000.0}

Load = Annotated[float, Field(ge=0, le=MAX_LOAD, allow_inf_nan=False, strict=True)]
_CONSTANT_LOAD: TypeAdapter[float] = TypeAdapter(Load)


class Staircase(Parameters):
    """A load that changes by a fixed step at fixed intervals."""

    start: float = declare_parameter(1.0, "The initial load. In 3D: 100 Pa", "f0", ge=0, le=MAX_LOAD)
    step: float = declare_parameter(
        1.0, "Load increment of each step. In 3D: 100 Pa", "f0", ge=-MAX_LOAD, le=MAX_LOAD
    )
    every: float = declare_parameter(50.0, "Time between steps", "s", ge=1e-6)

    def count_steps(self, duration: float) -> int:
        """Count the load changes before the time `duration` (s)."""
        return max(0, math.ceil(round(duration / self.every, 9)) - 1)


class Cantilever(Parameters):
    """A spring that the network deflects: load = start + stiffness x height."""

    start: float = declare_parameter(1.0, "The initial load. In 3D: 100 Pa", "f0", ge=0, le=MAX_LOAD)
    stiffness: float = declare_parameter(
        ..., "Load increment of a cantilever per um of height", "f0/um", ge=0, le=1e6
    )


class Layer(Parameters):
    """One layer, with a target density or a load, and a thickness or a duration."""

    target: float | None = declare_parameter(
        None, "Front density that the `controller` maintains", "1000/um^2", gt=0
    )
    load: float | None = declare_parameter(
        None, "Constant load of the layer, in place of `target`", "f0", ge=0, le=MAX_LOAD
    )
    thickness: float | None = declare_parameter(None, "Thickness at which the layer ends", "um", gt=0, le=1e4)
    duration: float | None = declare_parameter(
        None, "Growth time of the layer, in place of `thickness`", "s", ge=1e-6, le=MAX_DURATION
    )

    @model_validator(mode="after")
    def _validate_alternatives(self) -> Self:
        if (self.target is None) == (self.load is None):
            raise ValueError("a layer needs either `target` or `load`, and not both")
        if (self.thickness is None) == (self.duration is None):
            raise ValueError("a layer needs either `thickness` or `duration`, and not both")
        return self


class Base(Parameters):
    """The material that grows under a constant load before the first layer."""

    thickness: float = declare_parameter(
        0.5,
        "Thickness of the base below the first layer. Without a controller, there is a base only if `base` "
        "is set",
        "um",
        ge=0,
        le=1e4,
    )
    load: float = declare_parameter(
        18.0, "The load under which the base grows. In 3D: 1000 Pa", "f0", ge=0, le=MAX_LOAD
    )


def compute_bulk_height(model: GrowthModel) -> float:
    """Return a height (um) at which a 3D network is safely thick enough to have a bulk modulus."""
    rates = model.compute_rates()
    filament_length = MONOMER_LENGTH * rates.on / rates.cap if rates.cap else math.inf
    return min(_BULK_HEIGHT_IN_FILAMENTS * filament_length, _MAX_DEFAULT_HEIGHT)


def _is_cantilever(load: Any) -> bool:
    return isinstance(load, Cantilever) or (isinstance(load, dict) and "stiffness" in load)


def _is_table_source(load: Any) -> bool:
    return isinstance(load, str | Path | InputTable) or is_table_like(load)


def _select_defaults(values: dict[str, Any]) -> dict[str, Any]:
    """Return the defaults that apply to the source of the load in the unvalidated input `values`."""
    if values.get("replay") is not None:
        return {"replay_load": "recorded"}
    if values.get("design") is not None:
        return {"switch": "height"}
    if values.get("controller") is not None:
        return {"base": {}}
    if values.get("layers") is not None:
        return {"base": {"thickness": 0.0}}
    if _is_table_source(values.get("load")):
        return {}
    dimension = 3 if is_3d(values) else 2
    if dimension == 3 and not isinstance(values.get("load"), dict | Staircase | Cantilever):
        return {"load": _DEFAULT_LOADS[3]}  # growth ends at `GrowParameters.default_height`
    return {"load": _DEFAULT_LOADS[dimension], "duration": DEFAULT_DURATIONS[dimension]}


class GrowParameters(CalibratedModel):
    """A `grow` stage. Exactly one of `load`, `layers`, `design` and `replay` determines its load."""

    duration: float | None = declare_parameter(
        None,
        "Growth time. By default 200, or to the end of a longer table or of a replayed protocol. In 3D: "
        "until the network is 10 um high under a constant load, and otherwise 150",
        "s",
        ge=1e-6,
        le=MAX_DURATION,
    )
    sample_interval: float = declare_parameter(1.0, "Time between samples", "s", ge=1e-6, le=MAX_DURATION)
    load: float | Staircase | Cantilever | InputTable | None = declare_parameter(
        None,
        "The load: a number (4 by default; in 3D: 250 Pa), a staircase, a cantilever, or a table of time and "
        "load",
        "f0",
    )
    controller: str | None = declare_parameter(
        None, "The `control` stage, or `earlier.h5:stage`, that sets the load"
    )
    layers: tuple[Layer, ...] | None = declare_parameter(
        None, "The layers, from the bottom up", min_length=1, max_length=1000
    )
    base: Base | None = declare_parameter(None, "The base that grows without feedback below the layers")
    design: str | None = declare_parameter(
        None, "The `design` stage, or `earlier.h5:stage`, that supplies the layers and the model"
    )
    switch: Literal["height", "time"] | None = declare_parameter(
        None, "Whether the loads of `design` change at its heights, the default, or at its times"
    )
    replay: str | None = declare_parameter(
        None, "The `grow` stage, or `earlier.h5:stage`, whose loads are applied"
    )
    replay_load: Literal["recorded", "mean"] | None = declare_parameter(
        None,
        "With `recorded`, the default, each run gets the loads of one run of `replay`. With `mean`, all runs "
        "get the mean load",
    )
    snapshots: int = declare_parameter(0, "Number of snapshots of the growing network to store", ge=0, le=500)

    @model_validator(mode="before")
    @classmethod
    def _apply_load_defaults(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        values = apply_defaults(values, _select_defaults(values))
        if not is_3d(values):
            return values
        is_cantilever = _is_cantilever(values.get("load"))
        load_defaults = _CANTILEVER_DEFAULTS_3D if is_cantilever else _STAIRCASE_DEFAULTS_3D
        for name, defaults in (("load", load_defaults), ("base", _BASE_DEFAULTS_3D)):
            section = values.get(name)
            if isinstance(section, dict | Staircase | Cantilever | Base) and not is_table_like(section):
                values[name] = apply_defaults(section, defaults)
        return values

    @field_validator("load", mode="before")
    @classmethod
    def _parse_load(cls, load: Any, info: ValidationInfo) -> Any:
        """Validate `load` as one member of its union. Pydantic would report an error for each member."""
        if isinstance(load, str | Path) or is_table_like(load):
            return InputTable.model_validate(load, context=info.context)
        if _is_cantilever(load):
            if isinstance(load, dict) and load.keys() & {"step", "every"}:
                raise ValueError("`stiffness` is for a cantilever, and `step` and `every` for a staircase")
            return Cantilever.model_validate(load)
        if isinstance(load, dict):
            return Staircase.model_validate(load)
        if load is None or isinstance(load, Staircase | InputTable):
            return load
        return _CONSTANT_LOAD.validate_python(load)

    @model_validator(mode="after")
    def _validate_load_source(self) -> Self:
        candidates = ("load", "controller" if self.controller else "layers", "design", "replay")
        sources = [name for name in candidates if getattr(self, name) is not None]
        if len(sources) > 1:
            raise ValueError(f"`{sources[0]}` and `{sources[1]}` both set the load: remove one of them")
        has_target = [layer.target is not None for layer in self.layers or ()]
        if (self.controller is not None) != any(has_target):
            raise ValueError("`controller` and `layers` with a `target` require each other: set both")
        if any(has_target) and not all(has_target):
            raise ValueError("with a `controller`, every layer needs a `target` in place of a `load`")
        if self.layers is not None and self.duration is not None:
            raise ValueError("`layers` determine when growth ends: remove `duration`, or set it in a layer")
        if self.design is not None and self.duration is not None:
            raise ValueError("`design` determines when growth ends: remove `duration`")
        if self.layers is None and self.base is not None:
            raise ValueError("`base` applies only to growth with `layers`")
        if self.design is None and self.switch is not None:
            raise ValueError("`switch` applies only to growth with `design`")
        if self.calibration is not None and sources[0] not in ("load", "layers"):
            raise ValueError(f"`{sources[0]}` supplies the model: set `calibration` in that stage instead")
        if self.replay is None and self.replay_load is not None:
            raise ValueError("`replay_load` applies only to growth with `replay`")
        return self

    @model_validator(mode="after")
    def _validate_limits(self) -> Self:
        duration = self.duration or sum(layer.duration or 0 for layer in self.layers or ())
        if duration > MAX_DURATION:
            raise ValueError(
                f"`layers` last {duration:g} s in total, over the limit of {MAX_DURATION:,.0f} s"
            )
        if duration / self.sample_interval > MAX_SAMPLES:
            raise ValueError(
                f"`duration` and `sample_interval` give {duration / self.sample_interval:,.0f} samples, "
                f"over the limit of {MAX_SAMPLES:,}: increase `sample_interval`"
            )
        if isinstance(self.load, Staircase):
            step_count = self.load.count_steps(duration)
            if step_count > MAX_STEPS:
                raise ValueError(f"`load.every` gives {step_count:,} steps, over the limit of {MAX_STEPS:,}")
            final_load = round(self.load.start + step_count * self.load.step, 9)
            if not 0 <= final_load <= MAX_LOAD:
                raise ValueError(
                    f"`load.step` takes the load to {final_load:g} within `duration`: it must stay "
                    f"between 0 and {MAX_LOAD:,.0f}"
                )
        thickness = sum(phase.thickness or 0 for phase in (*(self.layers or ()), self.base) if phase)
        min_duration = duration + thickness / (self.compute_rates().on * MONOMER_LENGTH)
        if violation := self.describe_size_violation(min_duration):
            raise ValueError(violation)
        return self

    @property
    def default_height(self) -> float:
        """The height (um) at which a 3D run with a constant load and no `duration` ends."""
        return max(compute_bulk_height(self), _MIN_DEFAULT_HEIGHT)

    def describe_size_violation(self, duration: float) -> str | None:
        """Check the limit on snapshot storage as well as the limit on filaments."""
        filament_count = self.estimate_max_filament_count(duration)
        if filament_count <= MAX_FILAMENTS and filament_count * self.snapshots > MAX_SNAPSHOT_VALUES:
            return (
                f"{self.snapshots} snapshots of up to {filament_count:,.0f} filaments are over the limit of "
                f"{MAX_SNAPSHOT_VALUES:,} values: reduce `snapshots`"
            )
        return super().describe_size_violation(duration)
