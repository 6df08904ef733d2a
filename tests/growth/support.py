"""Helpers that the tests of growth and control have in common."""

import copy

import numpy as np

from solver.core.random_streams import Streams
from solver.core.simulation import run_to_completion
from solver.growth.parameters import GrowParameters
from solver.growth.protocol import build_protocol
from solver.growth.simulation import GrowthState, OpenLoopGrowth


def assert_same_results(expected, actual):
    """Assert that `actual` has every variable of `expected`, bit for bit."""
    for name, values in expected.items():
        np.testing.assert_array_equal(actual[name], values, err_msg=name)


def run_with_restarts(create_simulation):
    """Run each chunk in a new simulation, on a copy of the checkpoint. Return the results and chunk count."""
    checkpoint, chunk_count = create_simulation().create_state(), 0
    while create_simulation().get_progress(checkpoint) < 1:
        checkpoint = copy.deepcopy(checkpoint)
        create_simulation().advance_chunk(checkpoint)
        chunk_count += 1
    return create_simulation().collect_results(checkpoint), chunk_count


def create_growth(seed=0, replica=0, **parameters):
    parameters = GrowParameters(dimension=3, **parameters)
    protocol = build_protocol(parameters.load, parameters)
    return OpenLoopGrowth(parameters, protocol, Streams(seed, replica))


def grow_3d(**parameters):
    return run_to_completion(create_growth(**parameters))


def grow_with_state(parameters):
    """Return the final state, its filaments including those of length 0, and the results."""
    growth = create_growth(**parameters)
    checkpoint = growth.create_state()
    while growth.get_progress(checkpoint) < 1:
        growth.advance_chunk(checkpoint)
    state = GrowthState.load_checkpoint(checkpoint)
    return state, state.get_filaments(), growth.compute_results(state)


def list_monomers(filaments):
    """Return each monomer's filament index, its one-based index in that filament, and its height."""
    owner = np.repeat(np.arange(len(filaments)), filaments["length"])
    monomer_index = np.arange(len(owner)) - np.searchsorted(owner, owner) + 1
    return owner, monomer_index, filaments["base_height"][owner] + monomer_index * filaments["rise"][owner]


def compute_late_mean(run, name):
    return run[name][run["time"] > run["final_time"] / 2].mean()


def measure_steady_state(replicas, **parameters):
    runs = [grow_3d(replica=replica, duration=160, **parameters) for replica in range(replicas)]
    columns = {
        "velocity_um_min": [60 * run["mean_velocity"] for run in runs],
        "free_ends": [compute_late_mean(run, "free_ends") for run in runs],
        "material_density_uM": [run["mean_material_density"] for run in runs],
        "branching_rate": [compute_late_mean(run, "branching_rate") for run in runs],
        "filament_length_nm": [1000 * run["mean_filament_length"] for run in runs],
    }
    return {name: np.mean(values) for name, values in columns.items()}
