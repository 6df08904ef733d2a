import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from solver.learning.linear import node_solver
from solver.learning.model.equations import take_euler_steps
from solver.learning.model.parameters import ModelParameters
from solver.learning.solvers.equilibrium import relax_network
from solver.learning.solvers.input_ramp import apply_inputs
from solver.learning.state.inputs import Inputs
from solver.learning.state.network import NetworkState
from solver.learning.state.outputs import Outputs
from solver.learning.state.springs import Springs
from solver.network.packing import generate_packed_network


def create_pinned_state(seed, dimension=2, size=30):
    network, model = generate_packed_network(size, dimension, np.random.default_rng(seed)), ModelParameters()
    return NetworkState(
        model, Springs().initialise(network, model), Inputs(network.find_hull_edges()[:1]), Outputs([0])
    )


@given(seed=st.integers(0, 1000), strain=st.floats(-0.3, 1.0), dimension=st.sampled_from([2, 3]))
def test_equilibrium_has_imposed_strain_and_zero_force(seed, strain, dimension):
    state = relax_network(create_pinned_state(seed, dimension), np.array([strain]))
    assert state.get_strains(state.inputs.source_edge) == pytest.approx(strain, abs=1e-10)
    assert np.abs(state.rates).max() < 1e-8


def test_equilibrium_matches_long_euler_integration():
    state, integrated = create_pinned_state(1), create_pinned_state(1)
    apply_inputs(state, np.array([1.0]))
    integrated.system.pin_velocity[:] = integrated.compute_input_motion(np.array([1.0])) / 1000
    take_euler_steps(integrated.system, 0.0, 0.1, 10_000, integrated.y, integrated.rates)
    integrated.system.pin_velocity.fill(0)
    take_euler_steps(integrated.system, 0.0, 0.1, 1_000_000, integrated.y, integrated.rates)
    np.testing.assert_allclose(state.system.length, integrated.system.length, atol=1e-6)


@pytest.mark.parametrize("dimension", [2, 3])
def test_cg_equilibrium_matches_factorised_equilibrium(monkeypatch, dimension):
    factored = relax_network(create_pinned_state(2, dimension, 300), np.array([0.5]))
    monkeypatch.setitem(node_solver.MIN_CG_NODES, dimension, 0)
    monkeypatch.delattr(node_solver.NodeSolver, "create_direct_solver")
    iterated = relax_network(create_pinned_state(2, dimension, 300), np.array([0.5]))
    np.testing.assert_allclose(iterated.system.length, factored.system.length, atol=1e-6)
