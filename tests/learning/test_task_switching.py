"""Force inputs, several tasks in turn, `evaluate_task`, and the springs' energy."""

import numpy as np
import pytest

import solver
from solver.core.random_streams import Streams
from solver.learning import train
from solver.learning.parameters import LearnParameters
from solver.learning.training import NetworkTraining
from tests.learning.cases import compute_relative_deviation
from tests.learning.reference_solvers import ALLOSTERY

SMALL = {"network": {"size": 40}}
STIFFNESS = {"rule": "stiffness"}
PUSH = ALLOSTERY | {"input_nodes": [{"node": [-13, 0], "force": [0.2, 0]}]}
# This task pins other nodes than ALLOSTERY.
SIDEWAYS = {
    "input_nodes": [{"node": [0, 13], "force": [0, -0.1]}],
    "output_nodes": [{"node": [0, -13], "direction": [1, 0], "goal": 0.05}],
    "fixed_nodes": [[-9, -9], [9, -9], [9, 9]],
}
TASKS = [ALLOSTERY, SIDEWAYS]


def compute_output(run, force):
    """Return the output node's displacement under a force on the input node, from the trained network."""
    network = run.network
    relaxed = network.relax(fixed=network.fixed, forces={run.input_node.item(): force})
    return (relaxed.positions - network.positions)[run.output_node.item(), 1]


def test_a_force_input_gives_the_linear_response_of_the_hessian():
    task = PUSH | {"input_nodes": [{"node": [-13, 0], "force": [1e-5, 2e-5]}]}
    run = solver.train(cycles=0, protocol="gradient", task=task, **SMALL)
    is_free = np.repeat(~np.isin(np.arange(40), run.fixed_node), 2)
    forces, displacements = np.zeros((2, 40, 2))
    forces[run.input_node.item()] = [1e-5, 2e-5]
    hessian = run.network.hessian().toarray()[np.ix_(is_free, is_free)]
    displacements.ravel()[is_free] = np.linalg.solve(hessian, forces.ravel()[is_free])
    np.testing.assert_allclose(run.loaded_position - run.initial_position, displacements, atol=1e-8)
    assert run.input_force.values.tolist() == [[1e-5, 2e-5]]
    # Clapeyron's theorem
    assert run.spring_energy.item() == pytest.approx((forces * displacements).sum() / 2, rel=1e-3)


@pytest.mark.parametrize(("protocol", "error"), [("coupled", 1e-5), ("sawtooth", 0.05)])
def test_a_response_to_a_force_is_learned(protocol, error):
    run = solver.train(protocol=protocol, model=STIFFNESS, task=PUSH, **SMALL)
    assert run.initial_error > 0.3 and abs(run.offset.item()) < 1e-8
    assert compute_output(run, [0.2, 0]) == pytest.approx(-0.1, rel=error)
    assert solver.evaluate_task(run.network) == pytest.approx(float(run.final_error), abs=1e-6)


def test_an_example_multiplies_a_force():
    inputs = np.linspace(0.2, 1, 12)
    task = PUSH | {"type": "regression", "examples": {"in1": inputs, "out1": -0.05 * inputs}, "tests": 1}
    task["output_nodes"] = [{"node": [13, 0], "direction": [0, 1]}]
    run = solver.train(protocol="gradient", cycles=40, task=task, **SMALL)
    expected = [compute_output(run, [0.2 * value, 0]) for value in inputs[run.test_example]]
    np.testing.assert_allclose(run.test_strain[:, 0], expected, atol=1e-7)
    assert run.final_error < run.initial_error / 5


@pytest.fixture(scope="module", params=["stiffness", "rest_length"])
def alternated(request):
    return solver.train(protocol="gradient", model={"rule": request.param}, tasks=TASKS, **SMALL)


def test_tasks_in_turn_are_both_learned(alternated):
    assert (alternated.task_initial_error > 0.3).all() and alternated.converged
    for task, error in zip(TASKS, alternated.task_final_error.values, strict=True):
        assert solver.evaluate_task(alternated.network, task) == pytest.approx(error, abs=1e-7)
    np.testing.assert_allclose(alternated.error, alternated.task_error.mean("task_index"))
    continued = solver.train(alternated, cycles=0)
    np.testing.assert_allclose(continued.task_final_error, alternated.task_final_error, atol=1e-7)


def test_each_curve_is_the_error_of_a_chain_of_single_tasks():
    overrides = {"protocol": "aging", "model": {"rule": "rest_length"}}
    run = solver.train(tasks=TASKS, switch_period=3, cycles=6, **overrides, **SMALL)
    first = solver.train(task=ALLOSTERY, cycles=3, **overrides, **SMALL)
    second = solver.train(first, task=SIDEWAYS, cycles=3)
    np.testing.assert_allclose(run.task_error[:4, 0], first.error, rtol=1e-6)
    np.testing.assert_allclose(run.task_error[3:, 1], second.error, rtol=1e-6)
    assert float(run.task_error[6, 0]) == pytest.approx(solver.evaluate_task(second, ALLOSTERY), rel=1e-6)
    assert abs(run.task_error[6, 0] - run.task_error[3, 0]) > 1e-3


def test_the_motors_switch_tasks_with_and_without_skipping():
    tasks = [{"target_strain": -0.2}, {"source_stretch": 0.1, "target_strain": 0.2}]
    overrides = SMALL | {"tasks": tasks, "switch_period": 12, "cycles": 30}
    run, reference = train(**overrides), train(**overrides, integrator={"skip_cycles": False})
    assert not run["simulated"].all() and run["target_edge"][0] == run["target_edge"][1]
    assert compute_relative_deviation(run, reference) < 0.02
    np.testing.assert_allclose(run["spring_energy"], reference["spring_energy"], rtol=0.02)
    changes = np.diff(run["task_error"][[0, 12, 24, 30]], axis=0)
    assert np.sign(changes).tolist() == [[-1, 1], [1, -1], [-1, 1]]


def test_the_sources_and_targets_of_all_tasks_never_learn():
    tasks = [{}, {"target_count": 3, "source_count": 2}]
    run = train(protocol="coupled", tasks=tasks, cycles=4, **SMALL)
    is_changed = run["rest_length"] != run["initial_rest_length"]
    assert is_changed.mean() > 0.8 and not is_changed[[*run["source_edge"], *run["target_edge"]]].any()
    assert run["target_task"].tolist() == [0, 1, 1, 1] and "trainable" not in run


def test_a_resumed_run_has_the_same_bits():
    overrides = SMALL | {"protocol": "coupled", "tasks": TASKS, "switch_period": 2, "cycles": 5}
    parameters = LearnParameters(**overrides)
    state = NetworkTraining(parameters, Streams()).create_state()
    while (training := NetworkTraining(parameters, Streams())).get_progress(state) < 1:
        state = {name: values.copy() for name, values in state.items()}
        training.advance_chunk(state)
    np.testing.assert_equal(training.collect_results(state), train(**overrides))


def test_a_sweep_of_the_period_is_stored_plotted_and_continued(tmp_path):
    stage = {"kind": "learn", "protocol": "coupled", "tasks": TASKS, "cycles": 4, **SMALL}
    study = {"both": stage | {"sweep": {"switch_period": [1, 2]}}}
    study["more"] = {"kind": "learn", "from": "both", "cycles": 0}
    solver.run(study, tmp_path / "out.h5")
    results = solver.load(tmp_path / "out.h5")
    np.testing.assert_allclose(results["more"].task_final_error, results["both"].task_final_error, rtol=1e-6)
    assert results.parameters("more", 1).switch_period == 2
    assert len(results.run("both", 0).plot("task-errors")["task-errors"].axes[0].lines) == 2


@pytest.mark.parametrize("protocol", ["sawtooth", "coupled", "gradient", "aging"])
def test_the_energy_is_recorded_under_every_protocol(protocol):
    run = train(protocol=protocol, cycles=3, **SMALL)
    lengths = np.linalg.norm(np.diff(run["loaded_position"][run["edge_nodes"]], axis=1)[:, 0], axis=1)
    assert run["spring_energy"][-1] == pytest.approx(
        ((lengths - run["rest_length"]) ** 2).sum() / 2, rel=1e-3
    )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"tasks": TASKS, "task": {"probes": 0}}, "task or tasks"),
        ({"tasks": []}, "at least one"),
        ({"switch_period": 5}, "needs tasks"),
        ({"tasks": [{}, {"type": "adaptation"}]}, "same type"),
        ({"tasks": [{"type": "adaptation"}]}, "one input and goal"),
        ({"tasks": [{}, {"fixed_nodes": [400]}]}, r"tasks\[1\]: task.fixed_nodes: node 400"),
        ({"tasks": [{}, {"target_strian": 1}]}, "target_strian"),
        ({"task": {"input_nodes": [{"node": 0}]}}, "either a displacement or a force"),
        ({"task": {"input_nodes": [{"node": 0, "force": [1, 0]}]}}, "a force .* needs 2 pinned nodes"),
    ],
)
def test_invalid_tasks_are_rejected(overrides, message):
    with pytest.raises(solver.StudyError, match=message):
        solver.train(**overrides)


def test_a_task_with_no_goal_cannot_be_evaluated():
    with pytest.raises(solver.StudyError, match="no goal"):
        solver.evaluate_task(solver.train(cycles=0, **SMALL).network, {"type": "pulses", "probes": 0})
