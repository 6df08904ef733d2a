"""Training, and growth under each controller."""

import numpy as np

import solver
from solver.control import double_q
from solver.control.environment import GrowthEnvironment
from solver.control.layers import grow_layers
from solver.control.parameters import DEFAULT_EPISODES_2D, DEFAULT_LOADS_2D
from solver.control.q_network import Learner, LearnerState
from solver.control.training import train
from solver.growth.simulation import grow
from tests.benchmarks.growth import AUTHORS, AUTHORS_SPEED
from tests.benchmarks.timing import Row, measure_cpu_seconds

PYTORCH_UPDATE = 1.11e-3  # s, in version 2.13 on one thread, with fused Adam
TARGET = 2.35  # the density that a constant 10 f0 gives
FIXED_LOAD = 10


def measure_update():
    rng = np.random.default_rng(0)
    state = LearnerState()
    state.initialise_weights(2, 3, len(DEFAULT_LOADS_2D), rng)
    learner = Learner(state, 3, len(DEFAULT_LOADS_2D))
    states, next_states = rng.random((2, double_q.BATCH_SIZE, 3), np.float32)
    actions, costs = (
        rng.integers(len(DEFAULT_LOADS_2D), size=double_q.BATCH_SIZE),
        rng.random(double_q.BATCH_SIZE, np.float32),
    )
    seconds = measure_cpu_seconds(
        lambda: [double_q.train_on_batch(learner, states, actions, costs, next_states) for _ in range(1000)]
    )
    return Row("double Q-learning", "one update", seconds / 1000, "PyTorch (recorded)", PYTORCH_UPDATE)


def measure_environment():
    environment = GrowthEnvironment()
    environment.reset(seed=0)
    seconds = (
        measure_cpu_seconds(
            lambda: [environment.step(DEFAULT_LOADS_2D.index(FIXED_LOAD)) for _ in range(2000)]
        )
        / 2000
    )
    return Row("Gymnasium environment", "one step at 10 f0", seconds, AUTHORS, 1 / AUTHORS_SPEED[FIXED_LOAD])


def measure_training(method, episodes):
    """The baseline is the growth alone that the training needs, at the authors' speed for a middling load."""
    study = {"trained": {"kind": "control", "method": method, "episodes": episodes, "targets": [TARGET]}}
    trained = solver.run(study)["trained"]
    baseline = float(trained.experience.max()) / AUTHORS_SPEED[FIXED_LOAD]
    case = f"one target with its scoring, episodes = {episodes:,}"
    return Row(f"training, {method}", case, trained.cpu_seconds.item(), f"{AUTHORS}, growth alone", baseline)


def measure_controlled_growth(controller, duration):
    replicas = range(20_000 // duration)
    layers = [{"target": TARGET, "duration": duration}]
    controlled = measure_cpu_seconds(
        lambda: [grow_layers(controller, layers, n, base={"thickness": 0}) for n in replicas], 2
    )
    fixed = measure_cpu_seconds(lambda: [grow(n, load=FIXED_LOAD, duration=duration) for n in replicas], 2)
    feature, case = f"growth under {controller.parameters.method}", f"{duration:,} s at density {TARGET}"
    return Row(
        feature, case, controlled / len(replicas), "a fixed load of that density", fixed / len(replicas)
    )


def measure_rows(large):
    yield measure_update()
    yield measure_environment()
    for method, episodes in DEFAULT_EPISODES_2D.items():
        controller = train(method=method, targets=[TARGET], episodes=episodes // 10, test_episodes=2)
        for duration in (400, 4000) if large else (400,):
            yield measure_controlled_growth(controller, duration)
        for count in (episodes, 10 * episodes) if large else (episodes // 10,):
            yield measure_training(method, count)
