"""Two-level CG against sparse direct solves of the assembled Hessian."""

import numpy as np
import pytest
from scipy.sparse import eye_array
from scipy.sparse.linalg import spsolve

from solver import SpringNetwork
from solver.learning.linear import conjugate_gradients, node_solver
from solver.learning.linear.conjugate_gradients import CgSolver, CgStatus
from solver.learning.solvers.modes import assemble_hessian
from solver.learning.statics import create_passive_state
from solver.network.packing import generate_packed_network

FIXED_NODES = np.arange(4)


def create_network(size, dimension, rest_length_factor=0.99, stiffness_decades=1):
    """Return a network under tension, or under compression, with random stiffnesses of at most 1."""
    rng = np.random.default_rng(0)
    packed = generate_packed_network(size, dimension, rng)
    stiffnesses = 10 ** rng.uniform(-stiffness_decades, 0, len(packed.edges))
    return SpringNetwork(
        packed.positions, packed.edges, rest_length_factor * packed.rest_lengths, stiffnesses
    )


def create_problem(network):
    """Return the linearised state and a random load on its free nodes."""
    state = create_passive_state(network, FIXED_NODES)
    state.linearise_springs()
    load = np.random.default_rng(1).normal(size=network.positions.size)
    load[state.system.pinned] = 0
    return state, load


def create_cg_solver(state, h):
    return CgSolver(state.system, state.node_solver.aggregation, h, state.typical_stiffness)


@pytest.fixture
def cg_at_any_size(monkeypatch):
    monkeypatch.setattr(node_solver, "MIN_CG_NODES", {2: 0, 3: 0})
    monkeypatch.setattr(node_solver, "MAX_FACTORISED_NODES_3D", {"soft": 0, "stiff": 0})


@pytest.mark.parametrize("h", [1.0, 1e3, 1e13])
@pytest.mark.parametrize("dimension", [2, 3])
def test_solution_matches_direct_solve(dimension, h):
    state, load = create_problem(create_network(400, dimension))
    is_free = np.repeat(~state.system.is_pinned, dimension)
    matrix = (eye_array(len(load)) + h * assemble_hessian(state))[is_free][:, is_free]
    expected = spsolve(matrix.tocsc(), load[is_free])

    assert create_cg_solver(state, h).solve(load, 500, tolerance=1e-10) == CgStatus.CONVERGED
    np.testing.assert_allclose(load[is_free], expected, atol=1e-7 * np.abs(expected).max())
    assert not load[~is_free].any()


def test_coarse_level_makes_iteration_count_independent_of_size(monkeypatch):
    def count_iterations(network):
        state, load = create_problem(network)
        cg_solver = create_cg_solver(state, 1e9)
        assert cg_solver.solve(load, 5000) == CgStatus.CONVERGED
        return cg_solver.iteration_count

    small, large = (
        create_network(size, 2, rest_length_factor=1, stiffness_decades=0) for size in (300, 3000)
    )
    two_level_count = count_iterations(large)
    assert two_level_count < 1.5 * count_iterations(small)
    monkeypatch.setattr(conjugate_gradients, "_MIN_TWO_LEVEL_STEP", np.inf)
    assert count_iterations(large) > 5 * two_level_count


@pytest.mark.parametrize("dimension", [2, 3])
def test_indefinite_matrix_is_reported(dimension):
    state, load = create_problem(create_network(400, dimension, rest_length_factor=1.05))
    assert create_cg_solver(state, 1e6).solve(load, 500) == CgStatus.INDEFINITE


def test_iteration_limit_is_reported_as_failure(cg_at_any_size):
    state, load = create_problem(create_network(400, 3, rest_length_factor=1, stiffness_decades=24))
    assert create_cg_solver(state, 1e12).solve(load, 50) == CgStatus.ITERATION_LIMIT
    assert state.node_solver.solve_implicit_step(state.system, 1e12, load) is None


def test_factor_replaces_cg_at_iteration_limit_in_2d(cg_at_any_size):
    state, load = create_problem(create_network(400, 2, rest_length_factor=1, stiffness_decades=24))
    assert create_cg_solver(state, 1e10).solve(load.copy(), 200) == CgStatus.ITERATION_LIMIT
    step = state.node_solver.solve_implicit_step(state.system, 1e10, load)
    residual = assemble_hessian(state) @ step + step / 1e10 - load
    assert np.abs(residual[len(state.system.pinned) :]).max() < 1e-3


@pytest.mark.parametrize("rest_length_factor", [1.0, 1.3], ids=["stable", "unstable"])
def test_modes_from_cg_match_dense_eigenvalues(cg_at_any_size, rest_length_factor):
    network = create_network(200, 3, rest_length_factor)
    network.fixed = FIXED_NODES
    expected = np.linalg.eigvalsh(network.hessian().toarray()[12:, 12:])[:5]
    np.testing.assert_allclose(network.modes(5).eigenvalues, expected, rtol=1e-6)
