"""A continuation starts where its upstream run stopped, with the same model, protocol and task."""

from operator import attrgetter

import numpy as np
import pytest

import solver
from solver.cli import main
from tests.learning.cases import generate_flower_table
from tests.learning.reference_solvers import ALLOSTERY, REGRESSION

SMALL = {"kind": "learn", "network": {"size": 40}}
CUBIC = {"tension": "cubic", "cubic_stiffness": 20}
STIFFNESS = {"rule": "stiffness"}
CASES = {
    "cubic springs": {"protocol": "coupled", "model": CUBIC},
    "stiffness rule": {"model": STIFFNESS | {"stiffness": 4}, "cycles": 12},
    "two sources": {"protocol": "gradient", "task": {"source_stretch": [0.2, 0.1], "target_strain": 0.3}},
    "nodes": {"protocol": "aging", "task": ALLOSTERY | {"targets": [[0, 30]]}},
    "regression": {"protocol": "coupled", "task": REGRESSION | {"tests": 1, "held_out": 0.02}},
    "patterns": {
        "protocol": "coupled",
        "cycles": 30,
        "task": {"type": "classification", "patterns": generate_flower_table(0, 20), "tests": 1},
    },
    "gradients": {"protocol": "coupled", "task": {"type": "classification", "source_count": 3, "tests": 1}},
    "adaptation": {"protocol": "gradient", "task": {"type": "adaptation"}},
    "turnover": {"turnover": {"sever_time": 50, "critical_strain": 1}, "drive": {"fall_time": 200}},
}


def run_continuation(first, second, **stages):
    results = solver.run(
        {"first": SMALL | first, "second": {"kind": "learn", "from": "first"} | second, **stages}
    )
    return [results.run(stage) for stage in results]


def get_physics(run):
    return run.parameters.model_dump(exclude={"upstream", "network", "cycles"})


@pytest.mark.parametrize("overrides", CASES.values(), ids=CASES)
def test_a_continuation_with_no_new_parameter_changes_nothing(overrides):
    first = solver.train({"size": 40}, seed=4, **{"cycles": 4} | overrides)
    third = solver.train(solver.train(first.network, cycles=0), cycles=0)
    assert abs(first.final_error - first.initial_error) > 1e-3
    assert float(third.final_error) == pytest.approx(float(first.final_error), rel=1e-4)
    assert get_physics(third) == get_physics(first)
    assert third.earlier_cycles == first.parameters.cycles


def test_each_run_of_a_sweep_inherits_its_own_parameters(tmp_path):
    first = SMALL | {"cycles": 3, "replicas": 2, "protocol": "coupled"}
    first["sweep"] = {"model": [CUBIC, STIFFNESS], "task.source_stretch": [0.1, 0.2]}
    second = {"kind": "learn", "from": "first", "cycles": 0, "sweep": {"protocol": ["gradient", "aging"]}}
    solver.run({"first": first, "second": second}, tmp_path / "two.h5")
    third = {"kind": "learn", "from": f"{tmp_path / 'two.h5'}:second", "cycles": 0}
    results, upstream = solver.run({"third": third}), solver.load(tmp_path / "two.h5")

    np.testing.assert_allclose(
        results["third"].final_error, np.tile(upstream["first"].final_error, 2), rtol=1e-5
    )
    for index in range(16):
        parameters, expected = results.parameters("third", index), upstream.parameters("first", index % 8)
        assert (parameters.model, parameters.task) == (expected.model, expected.task)
        assert parameters.protocol == ("gradient", "aging")[index // 8]
    loaded = upstream.run("second", 9)
    assert float(solver.train(loaded, cycles=0).final_error) == pytest.approx(float(loaded.final_error))


def test_one_run_of_a_continued_sweep_can_be_repeated_alone(tmp_path):
    study = '[a]\nkind = "learn"\ncycles = 2\nnetwork.size = 40\nsweep.protocol = ["coupled", "aging"]\n'
    (tmp_path / "study.toml").write_text(study + '[b]\nkind = "learn"\nfrom = "a"\ncycles = 2\n')
    for name, options in (("all.h5", ["--no-report"]), ("one.h5", ["--no-report", "--only", "b:1"])):
        assert main(["run", str(tmp_path / "study.toml"), "-o", str(tmp_path / name), *options]) == 0
    expected, repeated = (
        solver.load(tmp_path / "all.h5").run("b", 1),
        solver.load(tmp_path / "one.h5").run("b"),
    )
    assert repeated.identity == expected.identity and repeated.parameters.protocol == "aging"


def test_a_gain_refers_to_the_untrained_network():
    first = solver.train({"size": 40}, protocol="coupled", model=STIFFNESS, task={"target_gain": 2})
    same = solver.train(first, protocol="coupled", model=STIFFNESS, task={"target_gain": 2}, cycles=0)
    assert same.goal.item() == pytest.approx(first.goal.item())
    task = {"target_gain": 3, "source_strain": 0.5}
    direct = solver.train({"size": 40}, protocol="coupled", model=STIFFNESS, task=task, cycles=0)
    assert solver.train(same, task=task, cycles=0).goal.item() == pytest.approx(direct.goal.item(), rel=1e-6)


def test_pulses_continue_with_their_original_calibration():
    overrides = {"cycles": 10, "task": {"type": "pulses", "probes": 0}, "drive": {"fall_time": 40}}
    _, second, uninterrupted = run_continuation(
        overrides, overrides, uninterrupted=SMALL | overrides | {"cycles": 20}
    )
    expected = uninterrupted.target_strain.values
    np.testing.assert_allclose(second.target_strain, expected[10:], atol=0.03 * np.ptp(expected))


def test_a_modified_network_keeps_its_tension_law():
    network = solver.train({"size": 40}, protocol="coupled", model=CUBIC, cycles=0).network
    network.rest_lengths[0] *= 1.001
    assert solver.train(network, cycles=0).parameters.model.cubic_stiffness == 20
    assert solver.train(network, cycles=0, model={"tension": "linear"}).parameters.model.tension == "linear"


def test_a_stop_and_restart_gives_the_same_curve():
    task = {"task": {"source_stretch": 0.2, "target_strain": 0.15}}
    _, second, uninterrupted = run_continuation(
        task | {"cycles": 20}, {"cycles": 20}, uninterrupted=SMALL | task | {"cycles": 40}
    )
    np.testing.assert_allclose(second.target_strain, uninterrupted.target_strain[20:], atol=0.01 * 0.15)


@pytest.mark.filterwarnings("error::solver.StudyWarning")
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"model": STIFFNESS}, {"task": {"target_strain": 0.01}}, {"task.target_gain": None}),
        ({"model": CUBIC}, {"model": {"tension": "linear"}}, {"model.cubic_stiffness": None}),
        (
            {"model": {"learning_rate": 7, "motor_unbinding": 0.3}},
            {"model": STIFFNESS},
            {"model.motor_unbinding": 0.3, "model.contractility": 5, "task.target_strain": -0.25},
        ),
        (
            {"turnover": {}, "drive": {"fall_time": 100}},
            {"protocol": "gradient"},
            {"turnover": None, "drive.fall_time": 800, "tolerance": 1e-6},
        ),
        ({"turnover": {}}, {"turnover": False}, {"turnover": None}),
        ({}, {"noise": {"temperature": 0}, "drive": {"warmup_cycles": 0}}, {"integrator.method": "explicit"}),
        (
            {"task": {"target_strain": [0.1, 0.2]}},
            {"task": {"target_count": 3}},
            {"task.target_strain": -0.25},
        ),
        (
            {"model": CUBIC},
            {"task": {"type": "adaptation"}},
            {"model.tension": "cubic", "model.learning_rate": 10},
        ),
        (CASES["regression"], {"task": {"tests": 2}}, {"task.type": "regression", "task.held_out": 0.02}),
    ],
)
def test_explicit_parameters_override_inherited_ones(first, second, expected):
    run = solver.train(solver.train({"size": 40}, cycles=0, **first), cycles=0, **second)
    assert {name: attrgetter(name)(run.parameters) for name in expected} == expected


def test_inherited_nodes_keep_their_meaning_if_the_upstream_stage_counts_from_one():
    network = {"nodes": [[0, 0], [2, 0], [1, 2], [3, 2], [4, 0]], "first_index": 1}
    first = {"cycles": 0, "network": network, "task": {"sources": [[1, 3]], "targets": [[4, 5]]}}
    first, second = run_continuation(first, {"cycles": 0})
    assert (second.source_edge, second.target_edge) == (first.source_edge, first.target_edge)


def test_continuation_samples_new_examples_and_keeps_the_split():
    overrides = {"cycles": 12, "protocol": "coupled", "task": CASES["gradients"]["task"]}
    first, second, uninterrupted = run_continuation(
        overrides, {"cycles": 12}, uninterrupted=SMALL | overrides | {"cycles": 24}
    )
    assert second.shown_class.values.tolist() == uninterrupted.shown_class.values[12:].tolist()
    assert second.shown_class.values.tolist() != first.shown_class.values.tolist()
    assert (second.split_seed, second.bias_only_accuracy) == (first.split_seed, first.bias_only_accuracy)


def test_severed_edges_reconnect_in_a_continuation():
    overrides = {"cycles": 6, "turnover": {"sever_time": 100, "reconnect_time": 5, "critical_strain": 1}}
    first, second, uninterrupted = run_continuation(
        overrides, {"cycles": 6}, uninterrupted=SMALL | overrides | {"cycles": 12}
    )
    assert not first.intact.all()
    np.testing.assert_array_equal(second.intact, uninterrupted.intact)
