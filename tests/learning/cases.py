"""Parameter sets, states and metrics that several test modules use."""

import numpy as np

from solver.learning import train
from solver.learning.model.parameters import ModelParameters
from solver.learning.state.inputs import Inputs
from solver.learning.state.network import NetworkState
from solver.learning.state.outputs import Outputs
from solver.learning.state.springs import Springs
from solver.network.packing import generate_packed_network

# Each range spans a decade or more.
PARAMETER_RANGES = {
    "model.stiffness": (0.4, 4),
    "model.contractility": (0.15, 1.5),
    "model.mechanosensitivity": (0.03, 0.3),
    "model.motor_unbinding": (0.15, 1.5),
    "model.learning_rate": (1.5, 15),
    "model.threshold": (3e-7, 1e-5),
    "drive.amplitude": (0.15, 1.5),
    "drive.fall_time": (80, 800),
}


TIME, THRESHOLD = 7.0, 1e-3


def make_perturbed_state(parameters, dimension=2, seed=0, size=0.05):
    """Return a small driven state far from equilibrium, with edges around the ramp and one severed edge."""
    rng = np.random.default_rng(seed)
    model = ModelParameters(**parameters)
    springs, outputs = Springs().initialise(generate_packed_network(16, dimension, rng), model), Outputs([20])
    springs.intact[10] = 0
    outputs.set_drive(2 * size, 0.5)
    state = NetworkState(model, springs, Inputs([3]), outputs)
    state.law["is_learning"], state.law["drive_slope"] = 1, 0.05
    state.law["threshold"], state.law["ramp_start"], state.law["ramp_end"] = (
        THRESHOLD,
        THRESHOLD / 2,
        THRESHOLD * 2,
    )
    state.y[:] = rng.normal(0, size, len(state.y))
    state.motors[:] = rng.normal(0, 0.05 if model.learns_stiffness else 0.004, len(state.motors))
    state.update_rates(TIME, linearise=True)
    return state


def sample_parameters(seed, stiff=False):
    """Sample `train` parameters log-uniformly from PARAMETER_RANGES."""
    rng = np.random.default_rng(seed)
    parameters = {"seed": seed, "model": {}, "drive": {}, "task": {"probes": 0}}
    for dotted_name, bounds in PARAMETER_RANGES.items():
        section, name = dotted_name.split(".")
        parameters[section][name] = float(np.exp(rng.uniform(*np.log(bounds))))
    if stiff:
        factor = 10 ** rng.uniform(1.5, 3)
        parameters["model"]["stiffness"] *= factor
        parameters["drive"]["amplitude"] *= factor
    return parameters


def train_with_converged_euler(parameters, step=0.03):
    """Train by forward Euler with the hard threshold, at a tenth of its stability limit or less."""
    stiffness = max(parameters.get("model", {}).get("stiffness", 1), 1)
    return train(**parameters, integrator={"method": "explicit", "step": step / stiffness})


def compute_relative_deviation(results, reference):
    """Return the largest difference in target strain, relative to the largest strain."""
    expected = reference["target_strain"]
    return np.abs(results["target_strain"] - expected).max() / np.abs(expected).max()


USER_LAWS = """
import math

import numpy as np

from solver.learning import gate


def rest_length_rule(edge, model):
    return model.learning_rate * gate(edge.active_force, model)


def later_rule(edge, model):
    return model.learning_rate * gate(0.6 * edge.active_force, model)


def ageing(edge, model):
    return model.rate * edge.strain


def limiter(stiffness, strain, gain):
    return stiffness / (stiffness + 2 * gain * strain**2)


def stiffness_rule(edge, model):
    gain = model.learning_rate * model.contractility * model.mechanosensitivity / model.motor_unbinding
    signal = gate(edge.strain * edge.active_force, model)
    return -model.learning_rate * signal * limiter(edge.stiffness, edge.strain, gain)


def cubic_spring(edge, model):
    return edge.stiffness * edge.strain - 0.1 * edge.strain**2 + 0.1 * edge.strain**3


def misspelt(edge, model):
    return edge.strian


def winding(edge, model):
    return -model.rate if edge.stiffness < 0.1 else 0.0


def noisy(edge, model):
    return 1e-6 * np.random.normal()


def never_finite(edge, model):
    return math.nan


def not_finite(edge, model):
    return math.sqrt(edge.active_force)
"""

# Every rule, protein, spring and task, and turnover, each with its defaults.
VARIANTS = {
    "response": {},
    "instant protein": {"model": {"protein": "instant"}},
    "cubic protein": {"model": {"protein": "cubic"}},
    "cubic spring": {"model": {"tension": "cubic"}},
    "stiffness rule": {"model": {"rule": "stiffness"}},
    "classification": {"task": {"type": "classification"}},
    "pulses": {"task": {"type": "pulses"}},
    "adaptation": {"task": {"type": "adaptation"}},
    "turnover": {"turnover": {"sever_time": 200.0}},
    "three dimensions": {"network": {"dimension": 3, "size": 150}},
}


def generate_flower_table(seed, rows_per_class=50):
    """Return synthetic patterns like Iris: 3 classes, two of which overlap, in 4 correlated features.

    The features are z-scores times 0.25.
    """
    rng = np.random.default_rng(seed)
    means = np.array([[5.0, 3.4, 1.5, 0.25], [5.9, 2.8, 4.3, 1.3], [6.6, 3.0, 5.5, 2.0]])
    deviations = np.array([[0.35, 0.38, 0.17, 0.1], [0.5, 0.3, 0.47, 0.2], [0.63, 0.32, 0.55, 0.27]])
    size, shape = rng.normal(size=(3, rows_per_class, 1)), rng.normal(size=(3, rows_per_class, 4))
    features = (means[:, None] + deviations[:, None] * (0.6**0.5 * size + 0.4**0.5 * shape)).reshape(-1, 4)
    strains = 0.25 * (features - features.mean(axis=0)) / features.std(axis=0)
    columns = {f"s{index + 1}": column for index, column in enumerate(strains.T)}
    return columns | {"label": np.repeat(["a", "b", "c"], rows_per_class)}


def make_study(parameters):
    return {"train": {"kind": "learn", **parameters}}
