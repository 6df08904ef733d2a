"""Every rule, protein and task agrees on both steppers, and resumes to the same bits."""

import numpy as np
import pytest

from solver.core.heartbeat import register_heartbeat_listener
from solver.core.random_streams import Streams
from solver.core.simulation import run_to_completion
from solver.learning import train
from solver.learning.parameters import LearnParameters
from solver.learning.protocols import sawtooth
from solver.learning.training import NetworkTraining
from tests.learning.cases import VARIANTS, compute_relative_deviation


def run_first_cycles(overrides, count, seed=0):
    """Return the first `count` cycles of a run of the default length, on which its schedules depend."""
    training = NetworkTraining(
        LearnParameters(**{"integrator": {"skip_cycles": False}} | overrides), Streams(seed)
    )
    state = training.create_state()
    while state.get("CycleLoop.cycles_done", 0) < count:
        training.advance_chunk(state)
    return {"target_strain": training.collect_results(state)["target_strain"][: count + 1]}


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
def test_cvode_agrees_with_the_explicit_stepper(name, seed):
    step = {"stiffness rule": 0.05, "pulses": 0.005, "classification": 0.1}.get(name, 0.15)
    explicit = VARIANTS[name] | {"integrator": {"method": "explicit", "step": step}}
    assert (
        compute_relative_deviation(
            run_first_cycles(VARIANTS[name], 30, seed), run_first_cycles(explicit, 30, seed)
        )
        < 0.02
    )


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize("method", ["cvode", pytest.param("explicit", marks=pytest.mark.slow)])
def test_a_resumed_run_has_the_same_bits(name, method):
    overrides = VARIANTS[name] | {"network": VARIANTS[name].get("network", {}) | {"size": 50}}
    overrides |= {"cycles": 45, "snapshots": 3, "trace": {"cycle": 21}}
    integrator = {"method": method} | ({"step": 0.04} if method == "explicit" else {})
    parameters = LearnParameters(**overrides, drive={"fall_time": 41}, integrator=integrator)
    expected = run_to_completion(NetworkTraining(parameters, Streams(3)))

    state = NetworkTraining(parameters, Streams(3)).create_state()
    while NetworkTraining(parameters, Streams(3)).get_progress(state) < 1:
        state = {name: np.array(values) for name, values in state.items()}
        NetworkTraining(parameters, Streams(3)).advance_chunk(state)
    np.testing.assert_equal(NetworkTraining(parameters, Streams(3)).collect_results(state), expected)


@pytest.mark.parametrize(
    ("overrides", "tolerance"),
    [
        ({"integrator": {"method": "explicit", "step": 0.05}}, 0.002),
        ({"turnover": {"reconnect_time": 0.2}}, 0.01),
    ],
)
def test_a_long_cycle_is_split_into_chunks(monkeypatch, overrides, tolerance):
    parameters = LearnParameters(**overrides, cycles=3, network={"size": 30}, trace={"cycle": 2})
    unsegmented = run_to_completion(NetworkTraining(parameters, Streams(1)))
    monkeypatch.setattr(sawtooth, "_CHUNK_COST", 0.003)
    state, chunks = NetworkTraining(parameters, Streams(1)).create_state(), 0
    while (training := NetworkTraining(parameters, Streams(1))).get_progress(state) < 1:
        training.advance_chunk(state)
        chunks += 1
    assert chunks > 15
    pieces = training.collect_results(state)
    assert compute_relative_deviation(pieces, unsegmented) < tolerance
    np.testing.assert_allclose(pieces["trace_strain"], unsegmented["trace_strain"], atol=0.001)


@pytest.mark.parametrize("linear_solver", ["krylov", "direct"])
@pytest.mark.parametrize("beats", [5, 60, 200])
def test_ctrl_c_interrupts_any_phase(linear_solver, beats):
    remaining = iter(range(beats))

    def raise_interrupt():
        if next(remaining, None) is None:
            raise KeyboardInterrupt

    with register_heartbeat_listener(raise_interrupt), pytest.raises(KeyboardInterrupt):
        train(cycles=20, network={"size": 20}, integrator={"linear_solver": linear_solver})
