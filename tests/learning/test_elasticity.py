"""The elasticity task under each protocol, pruning, and the training of a grown network."""

import meshio
import numpy as np
import pytest

import solver
from solver import SpringNetwork, StudyError
from solver.cli import main
from solver.learning import solvers
from solver.learning.statics import create_passive_state
from solver.learning.tasks.elastic_goals import ElasticGoalResponse, build_goals
from solver.network.coarse_graining import coarse_grain_filaments
from solver.network.filaments import Filaments
from solver.report.figure_registry import generate_report_figures
from tests.learning.test_periodic import build_random_network

AUXETIC = {"type": "elasticity", "poisson_ratio": -0.5}
NO_NODES = np.zeros(0, np.int64)


def create_response(network, is_isotropic=True):
    goals = build_goals(network.dimension, -0.2, is_isotropic, 0.5, 0.3)
    return ElasticGoalResponse(create_passive_state(network, NO_NODES), goals, 0.001)


def copy_without_edge(network, edge):
    edges, rest_lengths, stiffnesses = (
        np.delete(values, edge, axis=0)
        for values in (network.edges, network.rest_lengths, network.stiffnesses)
    )
    return SpringNetwork(network.positions, edges, rest_lengths, stiffnesses, box=network.box)


@pytest.mark.parametrize("dimension", [2, 3])
def test_the_gradient_matches_finite_differences(dimension):
    network = build_random_network(dimension)
    response, change = create_response(network), np.random.default_rng(0).normal(0, 1e-6, len(network.edges))
    network.stiffnesses = network.stiffnesses + change
    difference = create_response(network).residuals - response.residuals
    np.testing.assert_allclose(response.compute_output_change(change), difference, atol=1e-11)
    assert response.compute_gradient() @ change == pytest.approx(response.residuals @ difference, rel=1e-3)


def test_coupled_learning_of_one_ratio_follows_the_gradient():
    state = create_passive_state(build_random_network(2), NO_NODES)
    response = ElasticGoalResponse(state, build_goals(2, -0.5, False, None, None), 0.001)
    contrast, gradient = response.compute_contrast(1e-6), response.compute_gradient()
    np.testing.assert_allclose(
        contrast / np.linalg.norm(contrast), gradient / np.linalg.norm(gradient), atol=1e-5
    )
    (free_strain,), (change,) = response.list_load_cases()
    assert (free_strain + change)[:2] == pytest.approx([0.001, 0.0005])


def test_rank_one_updates_match_a_new_factorisation():
    network = build_random_network(2)
    response = create_response(network)
    rigidity = solvers.Rigidity(response.state)
    assert rigidity.redundancies.sum() == pytest.approx(len(network.edges) - network.positions.size + 2)
    for edge in (100, 50, 3):
        predicted = response.predict_removal_errors(rigidity.redundancies)[edge]
        response.remove_edge(edge)
        rigidity.remove_edge(edge)
        network = copy_without_edge(network, edge)
        expected = create_response(network).residuals
        np.testing.assert_allclose(response.residuals, expected, atol=1e-6)
        assert predicted == pytest.approx(np.linalg.norm(expected), abs=1e-5)


@pytest.mark.parametrize(
    ("protocol", "tolerance"), [("gradient", 1e-3), ("coupled", 1e-3), ("pruning", 0.05)]
)
def test_a_network_becomes_auxetic(protocol, tolerance):
    run = solver.train(protocol=protocol, task=AUXETIC)
    assert run["initial_poisson_ratio"] == pytest.approx(0.3, abs=0.05)
    assert run.network.compute_moduli().poisson_ratio == pytest.approx(-0.5, abs=tolerance)
    assert float(run["cycle_poisson_ratio"][-1]) == pytest.approx(float(run["poisson_ratio"]), abs=1e-6)
    assert solver.evaluate_task(run.network) == pytest.approx(float(run["final_error"]), abs=1e-6)
    strained = run.network.relax(strain=[[1e-3, None], [None, None]])
    np.testing.assert_allclose(strained.box, run["loaded_box"], atol=1e-3)
    np.testing.assert_allclose(strained.positions, run["loaded_position"], atol=5e-3)


@pytest.mark.parametrize("protocol", ["gradient", "coupled"])
def test_both_moduli_reach_their_goals(protocol):
    run = solver.train(
        protocol=protocol, task={"type": "elasticity", "bulk_modulus": 0.7, "shear_modulus": 0.45}
    )
    assert run.network.compute_moduli()[1:3] == pytest.approx((0.7, 0.45), rel=1e-3)


def test_an_isotropic_goal_holds_in_any_direction():
    network = solver.train(
        protocol="gradient", task=AUXETIC | {"poisson_ratio": -0.2, "isotropic": True}
    ).network
    for angle in (0.4, 1.1, 2.5):
        rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        rotated = SpringNetwork(
            network.positions @ rotation, network.edges, None, network.stiffnesses, box=network.box @ rotation
        )
        assert rotated.compute_moduli().poisson_ratio == pytest.approx(-0.2, abs=2e-3)


def test_a_goal_is_reached_in_three_dimensions():
    run = solver.train({"dimension": 3}, protocol="gradient", task=AUXETIC | {"poisson_ratio": -0.1})
    assert run.network.compute_moduli().poisson_ratio == pytest.approx(-0.1, abs=1e-3)


def test_a_prestressed_network_learns():
    run = solver.train(
        build_random_network(2, 0.01), protocol="gradient", task=AUXETIC | {"poisson_ratio": 0}
    )
    assert run.network.compute_moduli().poisson_ratio == pytest.approx(0, abs=1e-3)


def test_aging_lowers_the_ratio():
    run = solver.train(protocol="aging", task=AUXETIC, cycles=100)
    assert run["poisson_ratio"] < run["initial_poisson_ratio"] - 0.05
    assert (run["stiffness"] <= 1).all()


def test_the_motors_follow_the_gradient_and_agree_with_forward_euler():
    def compute_change(**parameters):
        return solver.train({"size": 30}, task=AUXETIC, cycles=1, **parameters)["stiffness"].values - 1

    # Under a weak drive, the update is linear in the clamp, like the gradient.
    weak = compute_change(drive={"amplitude": 0.05}, model={"threshold": 1e-9, "learning_rate": 1e3})
    assert np.corrcoef(weak, compute_change(protocol="gradient"))[0, 1] > 0.9
    change, reference = compute_change(), compute_change(integrator={"method": "explicit"})
    assert np.linalg.norm(change - reference) < 0.1 * np.linalg.norm(reference)
    with pytest.warns(solver.StudyWarning, match="Nothing is learned"):
        assert not compute_change(drive={"amplitude": 0}).any()


def test_pruning_removes_the_best_edge():
    network = build_random_network(2)
    run = solver.train(network, protocol="pruning", task=AUXETIC, cycles=1)
    ratios = [copy_without_edge(network, edge).compute_moduli().poisson_ratio for edge in range(120)]
    assert run["pruned_edge"].values.tolist() == [-1, np.argmin(ratios)]
    assert np.flatnonzero(run["stiffness"] == 0).tolist() == [np.argmin(ratios)]


def test_pruning_stops_before_a_floppy_mode():
    task = {"type": "elasticity", "bulk_modulus": 1e-9}
    network = solver.train({"size": 40}, protocol="pruning", task=task, cycles=100).network
    assert 2 * 40 + 1 <= len(network.edges) < 90  # the box adds 3 degrees of freedom, less 2 translations
    assert network.modes(1).eigenvalues[0] > 1e-7
    assert np.linalg.eigvalsh(network.compute_moduli().elastic_tensor).min() > 1e-9


def test_pruning_lowers_the_held_out_error_of_a_regression():
    inputs = np.linspace(-0.2, 0.2, 20)
    task = {"type": "regression", "examples": {"input": inputs, "output": 0.3 * inputs}}
    run = solver.train({"size": 30}, protocol="pruning", task=task, cycles=5)
    assert (np.diff(run["test_error"]) < 0).all()


def test_pruning_lowers_the_loss_of_a_classification_unless_it_is_zero():
    separable, overlapping = (
        solver.train({"size": 50}, seed, protocol="pruning", task={"type": "classification"}, cycles=3)
        for seed in (0, 1)
    )
    assert separable["initial_error"] == 0 and separable["intact"].all()
    assert (np.diff(overlapping["test_error"]) < 0).all()


def test_pruning_trains_a_response():
    run = solver.train(protocol="pruning", cycles=30)
    assert run["final_error"] < 0.05 < run["initial_error"]
    assert (np.diff(run["error"]) < 1e-9).all()
    assert run.network.modes(1).eigenvalues[0] > 1e-7


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"task": {"type": "elasticity"}}, "give a goal"),
        ({"task": AUXETIC | {"fixed_nodes": [0]}}, "task.fixed_nodes does not apply"),
        ({"task": AUXETIC, "model": {"rule": "rest_length"}}, "changes stiffnesses"),
        ({"task": AUXETIC, "turnover": {}}, "turnover: the elasticity task"),
        ({"task": AUXETIC, "integrator": {"skip_cycles": True}}, "skip_cycles"),
        ({"task": AUXETIC, "network": {"periodic": False}}, "needs a periodic network"),
        ({"task": AUXETIC, "network": {"size": 12}}, "too small for its edges"),
        ({"task": {"type": "pulses"}, "protocol": "pruning"}, "has no goal"),
        ({"coarse_nodes": 50}, "needs from"),
    ],
)
def test_unsupported_parameters_are_rejected(parameters, cause):
    with pytest.raises(StudyError, match=cause):
        solver.train(**parameters)


def test_turnover_cannot_continue_a_pruned_run():
    with pytest.raises(StudyError, match="cannot continue a pruned run"):
        solver.train(solver.train(protocol="pruning", cycles=1), protocol="sawtooth", turnover={})


def test_a_study_is_continued_plotted_and_exported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pruned = {"kind": "learn", "protocol": "pruning", "task.type": "elasticity", "cycles": 3, "replicas": 2}
    pruned["sweep"] = {"network.size": [30, 40], "task.poisson_ratio": [-0.5, 0]}
    tuned = {"kind": "learn", "from": "pruned", "protocol": "gradient", "cycles": 3}
    results = solver.run({"pruned": pruned, "tuned": tuned}, "result.h5")
    np.testing.assert_allclose(results["tuned"]["initial_poisson_ratio"], results["pruned"]["poisson_ratio"])
    figures = {figure.qualified_name: figure for figure in generate_report_figures(results)}
    assert {"pruned-moduli", "pruned-deformed-box"} <= figures.keys()
    assert any("interquartile" in axes.get_ylabel() for axes in figures["pruned-sweep-map"].figure.axes)

    for file_format in ("network", "vtk", "csv"):
        assert (
            main(["export", "result.h5", "--format", file_format, "--stage", "pruned", "-o", file_format])
            == 0
        )
    network = results.run("pruned", 0).network
    tables = {name: f"network/pruned-0-{name}.csv" for name in ("nodes", "edges")}
    box = np.loadtxt("network/pruned-0-box.csv", delimiter=",", skiprows=1).tolist()
    reread = solver.train(tables | {"box": box}, protocol="gradient", task=AUXETIC, cycles=0)
    assert reread["poisson_ratio"] == pytest.approx(network.compute_moduli().poisson_ratio)
    with pytest.raises(StudyError, match=r"needs network\.box"):
        solver.train(tables)
    mesh = meshio.read("vtk/pruned-0.vtu")
    lengths = np.linalg.norm(np.diff(mesh.points[mesh.cells[0].data], axis=1)[:, 0], axis=1)
    np.testing.assert_allclose(lengths, mesh.cell_data["rest_length"][0])


def test_coarse_grained_stiffnesses_follow_the_density():
    rng = np.random.default_rng(0)
    starts = np.vstack([rng.uniform(0, 1, (15000, 2)), rng.uniform(0, 1, (5000, 2)) + np.array([0, 1])])
    filaments = Filaments(np.hstack([starts, starts + 0.01 * rng.normal(size=starts.shape)]))
    network = coarse_grain_filaments(filaments, 300, rng)
    heights = network.positions[network.edges, 1].mean(axis=1)
    fractions = (heights - heights.min()) / np.ptp(heights)
    dense, sparse = (
        np.median(network.stiffnesses[np.abs(fractions - centre) < 0.15]) for centre in (0.25, 0.75)
    )
    assert dense / sparse == pytest.approx(3, rel=0.2)


def test_a_grown_network_learns():
    grown = solver.grow(load=10)
    run = solver.train(grown)
    assert run["final_error"] < 0.1 and len(run.network.positions) == 108
    with pytest.raises(StudyError, match="needs a periodic network"):
        solver.train(grown, task=AUXETIC)
    with pytest.raises(solver.RunError, match="lower coarse_nodes"):
        solver.train(grown, coarse_nodes=5000)
