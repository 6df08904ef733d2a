"""A learning cycle against compiled Euler, SciPy's BDF, the authors' Fortran and the default task."""

import tempfile
import time
from functools import partial
from pathlib import Path

from solver.core.random_streams import Streams
from solver.learning.parameters import LearnParameters
from solver.learning.training import NetworkTraining
from solver.learning.training_state import TrainingState
from tests.benchmarks.learning_baselines import time_euler_step, time_scipy_cycle
from tests.benchmarks.timing import Row
from tests.learning.cases import USER_LAWS, VARIANTS

# A cycle of github.com/DebsankarBanerjee/Learning-in-Cytoskeletal-Networks, at 108 nodes.
FORTRAN_SECONDS = 0.845
STIFF = {"model": {"stiffness": 1000}, "drive": {"amplitude": 500}}
EULER, SCIPY = "tuned compiled Euler, step 0.01", "SciPy's BDF, same Jacobian"
PERIOD = 820
STABLE_STEP = 0.25  # in units of 1 / stiffness


class TimedRun:
    """A run prepared up to its first cycle. `seconds` is the mean CPU time of its first `cycles` cycles."""

    def __init__(self, parameters, cycles, seed=7, repeats=1):
        self.parameters = LearnParameters(**{"integrator": {"skip_cycles": False}} | parameters)
        self.training = NetworkTraining(self.parameters, Streams(seed))
        self.state = self.training.create_state()
        while self.state["Progress.steps_done"] < 2:
            self.training.advance_chunk(self.state)
        self.seconds = min(self._time_cycles(cycles) for _ in range(repeats))

    def build_network_state(self):
        copy = {name: values.copy() for name, values in self.state.items()}
        run = TrainingState(self.parameters, Streams(), copy)
        return run.build_network_state()

    def _time_cycles(self, cycles):
        state = {name: values.copy() for name, values in self.state.items()}
        first, start = int(state["CycleLoop.cycles_done"]), time.process_time()
        while state["CycleLoop.cycles_done"] < first + cycles:
            self.training.advance_chunk(state)
        return (time.process_time() - start) / (int(state["CycleLoop.cycles_done"]) - first)


def measure_rows(large):
    TimedRun({}, 1)  # compiles
    yield from _measure_default_size()
    for scale in (1, 10) if large else (1,):
        yield from _measure_variants(scale)
    for size in (1000, 10_000, 100_000) if large else (1000,):
        yield from _measure_size(size, against_scipy=large and size == 1000)


def _disable_warmup(parameters):
    return parameters | {"drive": parameters.get("drive", {}) | {"warmup_cycles": 0}}


def _measure_default_size():
    runs = [TimedRun(_disable_warmup({}), 20, seed, repeats=3) for seed in (7, 8, 9)]
    row = partial(Row, "learning cycle", "108 nodes", sum(run.seconds for run in runs) / len(runs))
    yield row("the authors' Fortran (recorded)", FORTRAN_SECONDS)
    yield row(SCIPY, sum(map(time_scipy_cycle, runs)) / len(runs))
    yield row(EULER, time_euler_step(runs[0].build_network_state()) * PERIOD / 0.01)


def _measure_variants(scale):
    """Yield a row for each variant, at `scale` times its default number of nodes."""

    def scale_network(parameters):
        network = {"size": 108} | parameters.get("network", {})
        return parameters | {"network": network | {"size": scale * network["size"]}}

    def time_cycle(parameters):
        return (
            sum(TimedRun(parameters, 30, seed, repeats=2 if scale == 1 else 1).seconds for seed in (7, 8)) / 2
        )

    baseline = time_cycle(scale_network({}))
    with tempfile.TemporaryDirectory() as directory:
        (Path(directory) / "laws.py").write_text(USER_LAWS)
        user_variants = {"a user's rule": {"model": {"rule": f"{directory}/laws.py:rest_length_rule"}}}
        for name, variant in (VARIANTS | user_variants).items():
            parameters = scale_network(variant)
            case = f"{parameters['network']['size']:,} nodes"
            if name == "three dimensions":
                run = TimedRun(parameters, 20)
                explicit = TimedRun(
                    parameters | {"cycles": 1, "integrator": {"method": "explicit", "step": 0.01}},
                    1,
                    repeats=2 if scale == 1 else 1,
                )
                yield Row("learning cycle, 3D", case, run.seconds, "our Euler, step 0.01", explicit.seconds)
            elif variant:
                yield Row(
                    f"learning cycle, {name}", case, time_cycle(parameters), "the response task", baseline
                )


def _measure_size(size, against_scipy):
    cycles = 20 if size < 100_000 else 3
    network = {"network": {"size": size}, "task": {"probes": 0}}
    case = f"{size:,} nodes, first {cycles} cycles"
    soft = TimedRun(_disable_warmup(network | {"cycles": cycles}), cycles)
    stiff = TimedRun(_disable_warmup(network | STIFF | {"cycles": cycles}), cycles)
    step = time_euler_step(stiff.build_network_state())
    yield Row("learning cycle", case, soft.seconds, EULER, step * PERIOD / 0.01)
    if against_scipy:
        yield Row("learning cycle", case, soft.seconds, SCIPY, time_scipy_cycle(soft))
    limit = "tuned compiled Euler at its stability limit"
    yield Row("learning cycle, k = 1000", case, stiff.seconds, limit, step * PERIOD * 1000 / STABLE_STEP)
