"""The active subdomain and two-level CG, against the same code without them."""

import warnings
from functools import partial
from unittest.mock import patch

import numpy as np

from solver import SpringNetwork
from solver.learning import train
from solver.learning.linear import node_solver
from solver.network.packing import generate_packed_network
from tests.benchmarks.timing import Row, measure_cpu_seconds

STIFF = {"model": {"stiffness": 1000}, "drive": {"amplitude": 500}}
FULL_NETWORK = "integrator.active_subdomain = false"
FACTORISATION = "our block LDLᵀ in place of CG"


def measure_rows(large):
    warnings.simplefilter("ignore")
    train(network={"size": 5000}, cycles=8)  # compiles the kernels
    size = 10_000 if large else 5000
    network = generate_packed_network(size, 2, np.random.default_rng(7))
    yield time_training(f"{size:,} nodes", network, {})
    yield time_training(f"{size:,} nodes, k = 1000", network, STIFF)
    if large:
        classification = {"task": {"type": "classification"}, "cycles": 40}
        yield time_training(f"{size:,} nodes, 40 cycles of classification", network, classification)

    size = 100_000 if large else 20_000
    network = create_network(size, 2)
    x = network.positions[:, 0]
    relax = partial(network.relax, np.flatnonzero(x < x.min() + 5), {int(x.argmax()): [0, 0.01]})
    yield time_static_solver("relax", f"{size:,} nodes", relax)
    size = 8000 if large else 3000
    yield time_static_solver("10 modes", f"{size:,} nodes in 3D", create_network(size, 3).modes)


def create_network(size, dimension):
    packed = generate_packed_network(size, dimension, np.random.default_rng(7))
    return SpringNetwork(packed.positions, packed.edges)


def time_training(case, network, parameters):
    run = partial(train, network, **parameters)
    baseline_seconds = measure_cpu_seconds(partial(run, integrator={"active_subdomain": False}), repeats=1)
    return Row(
        "training on a subdomain", case, measure_cpu_seconds(run, repeats=1), FULL_NETWORK, baseline_seconds
    )


def time_static_solver(feature, case, solve):
    seconds = measure_cpu_seconds(solve, repeats=2)
    with (
        patch.dict(node_solver.MIN_CG_NODES, {2: np.inf, 3: np.inf}),
        patch.dict(node_solver.MAX_FACTORISED_NODES_3D, soft=np.inf),
    ):
        return Row(feature, case, seconds, FACTORISATION, measure_cpu_seconds(solve, repeats=2))
