"""Coupled learning against a NumPy baseline with dense Newton steps."""

import time
import warnings
from functools import partial

import numpy as np

from solver.learning import train
from solver.network.packing import generate_packed_network
from tests.benchmarks.timing import Row, measure_cpu_seconds
from tests.learning.reference_solvers import run_dense_coupled_learning

DENSE = "plain NumPy, dense Newton"
PARAMETERS = {"protocol": "coupled", "task": {"probes": 0}}


def measure_rows(large):
    warnings.simplefilter("ignore")
    coupled = [measure_cpu_seconds(partial(train, seed=seed, protocol="coupled")) for seed in (7, 8, 9)]
    motors = [measure_cpu_seconds(partial(train, seed=seed), repeats=1) for seed in (7, 8, 9)]
    yield Row(
        "coupled learning", "108 nodes, a whole run", np.mean(coupled), "the motors' run", np.mean(motors)
    )

    for size, cycles in ((108, 20), (1000, 20 if large else 3)):
        run_training = partial(
            train, generate_packed_network(size, 2, np.random.default_rng(7)), cycles=cycles, **PARAMETERS
        )
        seconds = measure_cpu_seconds(run_training)
        dense = measure_cpu_seconds(
            partial(run_dense_coupled_learning, run_training(cycles=0), cycles), repeats=1
        )
        yield Row("coupled learning", f"{size:,} nodes, a run of {cycles} cycles", seconds, DENSE, dense)

    if large:
        seconds = []
        for size in (10_000, 100_000):
            network, start = generate_packed_network(size, 2, np.random.default_rng(7)), time.process_time()
            assert train(network, cycles=20, **PARAMETERS)["final_error"] < 1e-3
            seconds.append(time.process_time() - start)
        case = "100,000 nodes, a run of 20 cycles"
        yield Row("coupled learning", case, seconds[1], "ten networks a tenth the size", 10 * seconds[0])
