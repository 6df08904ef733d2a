"""The result variables of a `control` stage: their axes, units and long names."""

from solver.core.simulation import Variable
from solver.growth.variables import DENSITY_UNITS

VARIABLES = {
    "target": Variable(("target",), DENSITY_UNITS, "target front density"),
    "tracking_error": Variable(("target",), DENSITY_UNITS, "tracking error on held-out episodes"),
    "tracking_standard_error": Variable(("target",), DENSITY_UNITS, "standard error of the tracking error"),
    "constant_tracking_error": Variable(
        ("target",), DENSITY_UNITS, "tracking error of the best constant load"
    ),
    "constant_load": Variable(("target",), "f0", "best constant load"),
    "mean_tracking_error": Variable((), DENSITY_UNITS, "tracking error"),
    "mean_constant_tracking_error": Variable((), DENSITY_UNITS, "error of constant loads"),
    "learning_curve": Variable(("target", "trial"), DENSITY_UNITS, "distance from the target in training"),
    "experience": Variable(("trial",), "s", "simulated growth time used for training"),
    "action_load": Variable(("action",), "f0", "load that the controller can select"),
    "steady_density": Variable(("action",), DENSITY_UNITS, "front density under the constant `action_load`"),
    "weights": Variable(("target", "weight"), "1", "weights of the controller"),
}
