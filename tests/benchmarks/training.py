"""Whole training runs: with and without skipping, and against the authors' program."""

import time
import warnings
from functools import partial

from solver.learning import train
from tests.benchmarks.learning import PERIOD, STIFF, TimedRun
from tests.benchmarks.learning_baselines import time_euler_step
from tests.benchmarks.timing import Row, measure_cpu_seconds

# The authors' job, and the ratio of their Fortran's time to our compiled Euler's, at the same step of 0.01.
AUTHORS_JOB = {
    "model": {"protein": "instant"},
    "drive": {"warmup_cycles": 3},
    "task": {"source_stretch": 1.0},
}
FORTRAN_OVER_EULER, FORTRAN_JOB_SECONDS = 8.1, 589.0

CASES = {
    "the default job": {},
    "learning rate 1": {"cycles": 1500, "model": {"learning_rate": 1}},
    "learning rate 20": {"model": {"learning_rate": 20}},
    "two targets": {"task": {"target_strain": [-0.2, 0.1]}},
    "stiffness rule": {"model": {"rule": "stiffness"}},
    "pulses": {"task": {"type": "pulses"}},
    "adaptation": {"task": {"type": "adaptation"}},
    "k = 1000": STIFF,
    "3D, 150 nodes": {"network": {"size": 150, "dimension": 3}},
}
LARGE_CASES = {
    "1,000 nodes": {"network": {"size": 1000}},
    "1,000 nodes, k = 1000": STIFF | {"network": {"size": 1000}},
    "10,000 nodes": {"network": {"size": 10_000}},
    "3D, 1,500 nodes": {"cycles": 250, "network": {"size": 1500, "dimension": 3}},
}


def measure_rows(large):
    warnings.simplefilter("ignore")
    jobs = [measure_cpu_seconds(partial(train, seed=seed, **AUTHORS_JOB)) for seed in (7, 8, 9)]
    euler = time_euler_step(TimedRun({}, 1).build_network_state()) * PERIOD / 0.01 * 700
    row = partial(Row, "training", "the authors' job", sum(jobs) / len(jobs))
    yield row("the authors' Fortran, as 8.1 times our Euler", FORTRAN_OVER_EULER * euler)

    train(cycles=10, network={"size": 20, "dimension": 3})  # compiles
    for case, parameters in (CASES | (LARGE_CASES if large else {})).items():
        every_cycle = _time_training(**parameters, integrator={"skip_cycles": False})
        yield Row(
            "training", case, _time_training(**parameters), "the same, simulating every cycle", every_cycle
        )

    sizes = (108, 1080, 10_800) if large else (108, 1080)
    seconds = [
        TimedRun({"turnover": {}, "network": {"size": size}, "cycles": 30}, 32).seconds for size in sizes
    ]
    for size, smaller, larger in zip(sizes[1:], seconds, seconds[1:], strict=False):
        yield Row(
            "cycle with turnover", f"{size:,} nodes", larger, "ten networks a tenth the size", 10 * smaller
        )


def _time_training(**parameters):
    start = time.process_time()
    train(seed=7, **parameters)
    return time.process_time() - start
