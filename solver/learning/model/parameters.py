"""The `model.*` parameters: the mechanics, kinetics and learning rule of an edge."""

from typing import Any, Literal

from pydantic import model_validator

from solver.config.parameters import Parameters, declare_parameter
from solver.learning.model.function_reference import UserFunction


def learns_stiffness(values: dict[str, Any]) -> bool:
    """Return whether the `model.*` values select a rule that changes stiffnesses, not rest lengths."""
    rule = values.get("rule", "rest_length")
    return rule == "stiffness" or (rule != "rest_length" and values.get("learns") == "stiffness")


def find_unused_parameters(values: dict[str, Any]) -> dict[str, str]:
    """Map each parameter that the `model.*` values leave unused to the option that would use it."""
    protein = values.get("protein", "dynamic")
    rule = values.get("rule", "rest_length")
    tension = values.get("tension")
    has_user_rule = rule not in ("rest_length", "stiffness")
    has_user_tension = tension not in (None, "linear", "cubic")
    conditions = [
        (("protein_unbinding", "motor_binding"), protein == "dynamic", 'model.protein = "dynamic"'),
        (("quadratic_sensitivity", "cubic_sensitivity"), protein == "cubic", 'model.protein = "cubic"'),
        (("quadratic_stiffness", "cubic_stiffness"), tension == "cubic", 'model.tension = "cubic"'),
        (("min_stiffness", "max_stiffness"), learns_stiffness(values), "a rule that changes the stiffness"),
        (("stiffness_sign",), rule == "stiffness", 'model.rule = "stiffness"'),
        (("learns",), has_user_rule, "a rule of your own"),
        (("constants",), has_user_rule or has_user_tension, "a law of your own"),
    ]
    return {name: option for names, is_used, option in conditions if not is_used for name in names}


class ModelParameters(Parameters):
    """The laws of an edge. The friction coefficient is 1, so a stiffness has the units of a rate."""

    stiffness: float = declare_parameter(
        1.0, "Spring stiffness k, unless the network specifies stiffnesses.", "1/time", gt=0, le=1e9
    )
    contractility: float = declare_parameter(
        0.5, "Contractility ξ: the force per unit of bound motors.", "force", ge=0, le=1e15
    )
    mechanosensitivity: float = declare_parameter(
        0.1, "Sensitivity β of protein unbinding to the strain rate.", "time/length", ge=0, le=1e15
    )
    motor_unbinding: float = declare_parameter(0.5, "Motor unbinding rate k_u.", "1/time", gt=0, le=1e9)
    learning_rate: float = declare_parameter(
        5.0, "Learning rate alpha. The authors' program halves its input value.", ge=0, le=1e24
    )
    threshold: float = declare_parameter(
        1e-6, "Learning threshold g_c: a smaller signal causes no learning.", "force", ge=0, le=1e15
    )
    threshold_decay: float = declare_parameter(
        1.0, "Ratio of the last cycle's threshold to the first's. The decay is geometric.", ge=1e-6, le=1e6
    )

    protein: Literal["dynamic", "instant", "cubic"] = declare_parameter(
        "dynamic", "Protein kinetics: integrated in time, or a linear or cubic function of the strain rate."
    )
    protein_unbinding: float | None = declare_parameter(
        50.0, "Unbinding rate k_un of the dynamic protein.", "1/time", gt=0, le=1e9
    )
    motor_binding: float | None = declare_parameter(
        1.0, "Rate k_n at which the dynamic protein recruits motors.", "1/time", ge=0, le=1e6
    )
    quadratic_sensitivity: float | None = declare_parameter(
        0.1, "Quadratic coefficient β₂ of the cubic protein.", "time/length^2"
    )
    cubic_sensitivity: float | None = declare_parameter(
        0.1, "Cubic coefficient β₃ of the cubic protein.", "time^2/length^3"
    )

    tension: Literal["linear", "cubic"] | UserFunction = declare_parameter(
        "linear", 'Tension law of the springs: "linear", "cubic", "file.py:name", or a Python function.'
    )
    quadratic_stiffness: float | None = declare_parameter(
        -0.1, "Quadratic coefficient k₂ of the cubic spring.", "force/length^2"
    )
    cubic_stiffness: float | None = declare_parameter(
        0.1, "Cubic coefficient k₃ of the cubic spring.", "force/length^3", ge=0
    )

    rule: Literal["rest_length", "stiffness"] | UserFunction = declare_parameter(
        "rest_length", 'Learning rule: "rest_length", "stiffness", "file.py:name", or a Python function.'
    )
    learns: Literal["rest_length", "stiffness"] | None = declare_parameter(
        "rest_length", "The quantity whose rate of change a user-defined rule returns."
    )
    stiffness_sign: Literal["minus", "plus"] | None = declare_parameter(
        "minus", "Sign of the stiffness rule. The paper prints plus, which increases the error."
    )
    min_stiffness: float | None = declare_parameter(
        0.05, "Lower bound on a learned stiffness, as a multiple of `model.stiffness`.", gt=0, le=1
    )
    max_stiffness: float | None = declare_parameter(
        3.0, "Upper bound on a learned stiffness, as a multiple of `model.stiffness`.", ge=1, le=1e6
    )
    constants: dict[str, float] | None = declare_parameter(
        None, "Constants that user-defined laws read as `model.NAME`."
    )

    @model_validator(mode="before")
    @classmethod
    def _clear_unused_defaults(cls, values: Any) -> Any:
        return dict.fromkeys(find_unused_parameters(values)) | values if isinstance(values, dict) else values

    @property
    def unused_parameters(self) -> dict[str, str]:
        """The explicit parameters that have no effect, each mapped to the option that would use it."""
        unused = find_unused_parameters(vars(self))
        return {name: option for name, option in unused.items() if getattr(self, name) is not None}

    @property
    def learns_stiffness(self) -> bool:
        """Whether the learned quantity is the stiffness, as opposed to the rest length."""
        return learns_stiffness(vars(self))

    @property
    def spring_law(self) -> dict[str, Any]:
        """The parameters that determine a spring's tension. A user-defined law may read any numeric one."""
        if self.tension == "linear":
            return {}
        values = self.get_explicit_values()
        return {name: values[name] for name in values if name not in ("rule", "learns", "stiffness_sign")}

    @property
    def motor_response(self) -> float:
        """The active force per unit of a small, constant strain rate: xi m / r = xi beta k_n / k_u."""
        recruitment = self.motor_binding if self.protein == "dynamic" else 1.0
        return self.contractility * self.mechanosensitivity * (recruitment or 0.0) / self.motor_unbinding

    @property
    def gain(self) -> float:
        """The ratio of dL0/dt to the strain rate above the threshold: alpha xi beta k_n / k_u."""
        return self.learning_rate * self.motor_response

    @property
    def stiffness_bounds(self) -> tuple[float, float]:
        """The lower and upper bounds on a learned stiffness, in 1/time."""
        return (self.min_stiffness or 0) * self.stiffness, (self.max_stiffness or 0) * self.stiffness
