"""The parameters of a `control` stage."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from solver.config.parameters import declare_parameter
from solver.errors import StudyError
from solver.growth.calibration import CalibratedModel
from solver.growth.model import apply_defaults, is_3d
from solver.growth.parameters import GrowParameters, Load

DEFAULT_LOADS_2D = (1.0, 2.0, 4.0, 6.0, 8.0, 10.0, 12.0, 14.0, 16.0, 18.0, 22.0, 26.0, 30.0)
DEFAULT_EPISODES_2D = {"fitted_q": 2000, "double_q": 500, "pi": 12}
Q_LEARNERS = ("fitted_q", "double_q")
MAX_EPISODE_DURATION = 470.0  # s, of the centring episodes of `fitted_q`

# In 3D the density fluctuates by only 4%, so feedback needs finely spaced loads: these are 6% apart.
# Q-learners must explore each load, and use every fourth. A 3D episode has about 50 times the reactions.
DEFAULT_LOADS_3D = tuple(float(f"{10 ** (step / 40):.3g}") for step in range(68, 125))
_DEFAULT_EPISODES_3D = {"fitted_q": 400, "double_q": 200, "pi": 4}
_DEFAULTS_3D = {"targets": (100.0, 300.0, 600.0), "method": "pi", "observes": "front", "test_episodes": 20}


class ControlParameters(CalibratedModel):
    """A `control` stage: a growth model, and the controller to train for it."""

    targets: tuple[Annotated[float, Field(gt=0)], ...] = declare_parameter(
        (1.0, 2.0, 3.0, 4.0, 5.0),
        "Front densities to maintain. In 3D: 100, 300 and 600 uM",
        "1000/um^2",
        min_length=1,
        max_length=100,
    )
    method: Literal["fitted_q", "double_q", "pi", "constant"] = declare_parameter(
        "fitted_q",
        "The type of controller. `fitted_q`: one Q-network for all targets. `double_q`: the paper's learner, "
        "one for each target. `pi`: proportional-integral feedback, the default in 3D. `constant`: the best "
        "constant load",
    )
    observes: Literal["tirf", "front"] = declare_parameter(
        "tirf",
        "The controller's inputs. `tirf`: counts of actin, Arp2/3 and caps within 100 nm, as in an "
        "experiment. `front`, the default in 3D: also the front density, the free ends and the last load",
    )
    loads: tuple[Load, ...] = declare_parameter(
        DEFAULT_LOADS_2D,
        "The selectable loads, in increasing order. In 3D: 50 to 1260 Pa, 6% apart, or 26% for Q-learners",
        "f0",
        min_length=2,
        max_length=200,
    )
    episodes: int | None = declare_parameter(
        None,
        "Number of training episodes: by default 2000 in total for `fitted_q`, 500 per target for "
        "`double_q`, and 12 per pair of gains for `pi`. In 3D: 400, 200 and 4",
        ge=1,
        le=100_000,
    )
    test_episodes: int = declare_parameter(
        100, "Number of held-out episodes on which each target is scored. In 3D: 20", ge=2, le=10_000
    )

    @model_validator(mode="before")
    @classmethod
    def _apply_method_defaults(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        if not is_3d(values):
            method = str(values.get("method", "fitted_q"))
            return apply_defaults(values, {"episodes": DEFAULT_EPISODES_2D.get(method)})
        values = apply_defaults(values, _DEFAULTS_3D)
        method = str(values["method"])
        loads = DEFAULT_LOADS_3D[::4] if method in Q_LEARNERS else DEFAULT_LOADS_3D
        return apply_defaults(values, {"loads": loads, "episodes": _DEFAULT_EPISODES_3D.get(method)})

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        if len(set(self.targets)) < len(self.targets):
            raise ValueError("`targets` lists a target twice")
        if any(low >= high for low, high in pairwise(self.loads)):
            raise ValueError("`loads` must be strictly increasing")
        if self.method == "constant" and self.episodes is not None:
            raise ValueError('`episodes` does not apply to `method = "constant"`: remove it')
        if violation := self.describe_size_violation(MAX_EPISODE_DURATION):
            raise ValueError(f"an episode of {violation}")
        return self

    @property
    def scan_episodes(self) -> int:
        """The number of episodes at each constant load of the load scan."""
        return 16 if self.dimension == 2 else 2

    @property
    def subrun_count(self) -> int:
        """The number of independent trainings, or 0 if one training covers all targets."""
        return len(self.targets) if self.method in ("double_q", "pi") else 0

    def validate_growth(self, growth: GrowParameters) -> None:
        """Raise `StudyError` if `growth` has a model or a target that this controller is not trained for."""
        if differences := growth.find_differences(self):
            name, value, trained_value = differences[0]
            raise StudyError(
                f"`{name}` is {value} here, but the `controller` was trained with {trained_value}. It "
                "maintains its targets only in the model of its training: use one value in both stages."
            )
        if overridden := [name for name in self.calibrated or () if name not in (growth.calibrated or ())]:
            raise StudyError(
                f"`{overridden[0]}` is set here, but the `controller` takes it from a fit. Remove it."
            )
        for index, layer in enumerate(growth.layers or ()):
            if layer.target is not None and not self.supports_target(layer.target):
                targets = ", ".join(f"{target:g}" for target in self.targets)
                between = " and those between them" if self.method == "fitted_q" else ""
                raise StudyError(
                    f"`layers[{index}].target` is {layer.target:g}, but the `controller` supports only its "
                    f"targets ({targets}){between}. Add this one to that stage's `targets`."
                )

    def supports_target(self, target: float) -> bool:
        """Return whether the controller can maintain `target`. Only `fitted_q` interpolates."""
        if self.method == "fitted_q":
            return min(self.targets) <= target <= max(self.targets)
        return target in self.targets
