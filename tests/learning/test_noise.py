"""Thermal noise against equipartition, pruned networks, and the modes of a run."""

import numpy as np
import pytest

import solver
from solver.learning import solvers, train
from solver.learning.model.parameters import ModelParameters
from solver.learning.state.inputs import Inputs
from solver.learning.state.network import NetworkState
from solver.learning.state.outputs import Outputs
from solver.learning.state.springs import Springs
from solver.network.edge_pruning import prune_edges
from solver.network.packing import generate_packed_network

KT = 1e-6


def assert_mean(samples, expected):
    """Assert agreement within four standard errors, and that those are under 3% of `expected`."""
    means = np.reshape(samples, (40, -1)).mean(axis=1)
    error = means.std(ddof=1) / np.sqrt(len(means))
    assert abs(means.mean() - expected) < 4 * error < 0.03 * expected


def generate_thermal_states(count, dimension=2, step=None, **model_values):
    """Yield an unconstrained network of 20 nodes at the temperature KT, every 5 time units."""
    rng, model = np.random.default_rng(0), ModelParameters(**model_values)
    state = NetworkState(
        model, Springs().initialise(generate_packed_network(20, dimension, rng), model), Inputs(), Outputs()
    )
    stepper = solvers.ExplicitStepper(state, step, 1.0, 0.01)
    stepper.take_steps = solvers.ThermalSteps(KT, rng, rng.normal(size=20 * dimension))
    for sample in range(-100, count):
        stepper.advance_to(5.0 * (sample + 101), np.inf)
        if sample >= 0:
            yield state


@pytest.mark.parametrize(("dimension", "rigid"), [(2, 3), (3, 6)])
def test_each_non_rigid_mode_has_energy_half_kt(dimension, rigid):
    energies = [
        (state.get_strains() ** 2).sum() / 2
        for state in generate_thermal_states(4000, dimension, contractility=0)
    ]
    assert_mean(energies, (20 * dimension - rigid) * KT / 2)


@pytest.mark.parametrize("protein", ["instant", "dynamic"])
def test_motors_respond_to_thermal_strain(protein):
    """With a negligible unbinding rate, m = beta e."""
    model_values = {"protein": protein, "contractility": 0, "motor_unbinding": 1e-9}
    *_, state = generate_thermal_states(1, step=0.1, **model_values)
    total_binding = state.motors + state.protein / 50
    np.testing.assert_allclose(
        total_binding, 0.1 * state.get_strains(), atol=0.02 * np.abs(state.motors).max()
    )


def test_recorded_energy_obeys_equipartition_and_pinned_nodes_stay_fixed():
    run = train(
        cycles=2000,
        network={"size": 20},
        noise={"temperature": KT},
        model={"contractility": 0},
        drive={"amplitude": 0, "rise_time": 5, "fall_time": 5, "warmup_cycles": 30},
        task={"source_strain": 0, "probes": 0},
    )
    assert_mean(run["spring_energy"][1:], (2 * 20 - 4) * KT / 2)
    pinned_nodes = run["edge_nodes"][run["source_edge"]]
    np.testing.assert_allclose(
        run["loaded_position"][pinned_nodes], run["initial_position"][pinned_nodes], atol=1e-12
    )


def test_weak_noise_preserves_learning_and_strong_noise_prevents_it():
    def measure_error_reduction(temperature):
        run = train(cycles=30, network={"size": 30}, noise={"temperature": temperature})
        return run["initial_error"] - run["final_error"]

    noiseless = measure_error_reduction(0)
    assert (
        noiseless > 0.1
        and measure_error_reduction(1e-13) == pytest.approx(noiseless, rel=0.02)
        and abs(measure_error_reduction(1e-7)) < noiseless / 4
    )


def count_floppy_modes(network):
    count, dimension = network.positions.shape
    rigidity = np.zeros((len(network.edges), count, dimension))
    along = np.diff(network.positions[network.edges], axis=1)[:, 0]
    rigidity[np.arange(len(along)), network.edges.T] = [-along, along]
    rank = np.linalg.matrix_rank(rigidity.reshape(len(along), -1))
    return count * dimension - dimension * (dimension + 1) // 2 - rank


@pytest.mark.parametrize(("dimension", "coordination"), [(2, 4), (2, 4.1), (2, 5), (3, 6), (3, 8)])
def test_pruned_network_has_the_requested_degree_and_is_rigid(dimension, coordination):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        unpruned = generate_packed_network(108, dimension, rng)
        network = prune_edges(unpruned, coordination, rng)
        assert len(network.edges) == round(54 * coordination)
        assert (unpruned.find_edge_indices(network.edges) >= 0).all() and count_floppy_modes(network) == 0


def test_unattainable_coordination_is_rejected():
    with pytest.raises(solver.errors.RunError, match="is above the 5"):
        train(network={"coordination": 5.9})
    with pytest.raises(solver.StudyError, match="rigidity needs 6"):
        solver.run({"train": {"kind": "learn", "network": {"dimension": 3, "coordination": 5}}})


def test_eigenvalues_match_dense_hessians_before_and_after_training():
    run = train(
        protocol="gradient", modes=6, network={"size": 40, "coordination": 4.5}, model={"rule": "stiffness"}
    )
    along = np.diff(run["initial_position"][run["edge_nodes"]], axis=1)[:, 0] / run["rest_length"][:, None]
    rigidity = np.zeros((90, 40, 2))
    rigidity[np.arange(90), run["edge_nodes"].T] = [-along, along]
    rigidity = rigidity.reshape(90, 80)
    for name, stiffness in (("eigenvalue", run["stiffness"]), ("untrained_eigenvalue", 1)):
        np.testing.assert_allclose(
            run[name], np.linalg.eigvalsh(rigidity.T * stiffness @ rigidity)[3:9], rtol=1e-5
        )
    assert not np.allclose(run["eigenvalue"], run["untrained_eigenvalue"], rtol=1e-3)
