"""The kernels against NumPy equations, and the Jacobian and its elimination against finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from solver.learning.linear.jacobian import apply_jacobian, assemble_jacobian, compute_jacobian_sparsity
from solver.learning.linear.schur import apply_preconditioner
from tests.learning.cases import THRESHOLD, TIME, make_perturbed_state

MODELS = {
    "dynamic": {},
    "instant": {"protein": "instant"},
    "cubic": {"protein": "cubic", "tension": "cubic"},
    "stiffness": {"rule": "stiffness"},
    "stiffness, instant": {"rule": "stiffness", "protein": "instant", "tension": "cubic"},
    "user-defined": {"rule": "{}:stiffness_rule", "learns": "stiffness", "tension": "{}:cubic_spring"},
    "user-defined, with a constant": {"rule": "{}:ageing", "constants": {"rate": 0.3}},
}


def compute_reference_rates(state):
    model, springs = state.model, state.springs
    first, second = springs.edge_nodes.T
    position = springs.position + state.displacement.reshape(springs.position.shape)
    length = np.linalg.norm(position[second] - position[first], axis=1)
    u = (position[second] - position[first]) / length[:, None]
    k = springs.stiffness + state.change * model.learns_stiffness
    strain = length - springs.rest_length - state.change * (not model.learns_stiffness)
    force = model.contractility * state.motors

    tension = k * strain + force + (model.tension == "cubic") * (-0.1 * strain**2 + 0.1 * strain**3)
    tension[20] += 0.05 * TIME * (state.outputs.drive_force[0] + 0.5 * strain[20])
    tension[10] = 0
    velocity = np.zeros_like(position)
    np.add.at(velocity, first, tension[:, None] * u)
    np.add.at(velocity, second, -tension[:, None] * u)
    velocity[springs.edge_nodes[3]] = 0

    def apply_gate(x):
        return np.sign(x) * np.interp(abs(x), [THRESHOLD / 2, 2 * THRESHOLD, 1e3], [0, 2 * THRESHOLD, 1e3])

    alpha, beta, ku = model.learning_rate, model.mechanosensitivity, model.motor_unbinding
    learning = alpha * apply_gate(force)
    if model.learns_stiffness:
        learning = (
            -alpha
            * apply_gate(strain * force)
            * k
            / (k + 2 * alpha * model.contractility * beta / ku * strain**2)
        )
    learning[[3, 10, 20]] = 0
    r = ((velocity[second] - velocity[first]) * u).sum(axis=1) - learning * (not model.learns_stiffness)
    r[10] = 0
    if model.protein == "dynamic":
        protein = 50 * (1 - np.exp(-beta * r) * (1 + state.protein))
        return np.concatenate([velocity.ravel(), state.protein - ku * state.motors, learning, protein])
    motors = beta * r - ku * state.motors + (model.protein == "cubic") * 0.1 * (r**3 - r**2)
    return np.concatenate([velocity.ravel(), motors, learning])


@given(
    name=st.sampled_from([name for name in MODELS if "user-defined" not in name]),
    dimension=st.sampled_from([2, 3]),
    seed=st.integers(0, 1000),
    size=st.sampled_from([1e-3, 0.1]),
)
def test_compiled_rates_match_the_reference_equations(name, dimension, seed, size):
    state = make_perturbed_state(MODELS[name], dimension, seed, size)
    np.testing.assert_allclose(state.rates, compute_reference_rates(state), rtol=1e-9, atol=1e-12)


@pytest.fixture(params=[(name, 2) for name in MODELS] + [("dynamic", 3), ("stiffness", 3)], ids=str)
def state(request, laws):
    name, dimension = request.param
    values = {
        key: value.format(laws) if isinstance(value, str) else value for key, value in MODELS[name].items()
    }
    return make_perturbed_state(values, dimension)


def test_assembled_jacobian_matches_finite_differences(state):
    jacobian, pattern = (
        assemble_jacobian(state.system, state.rates).toarray(),
        compute_jacobian_sparsity(state.system, state.rates).toarray(),
    )
    forward, backward, differences = np.zeros_like(state.y), np.zeros_like(state.y), []
    for step in 1e-7 * np.eye(len(state.y)):
        state.evaluate_rates(state.system, TIME, state.y + step, forward, False)
        state.evaluate_rates(state.system, TIME, state.y - step, backward, False)
        differences.append((forward - backward) / 2e-7)
    np.testing.assert_allclose(jacobian, np.transpose(differences), rtol=1e-4, atol=1e-5)
    assert not jacobian[pattern == 0].any()


def test_matrix_free_product_matches_the_jacobian_at_zero_velocity(state):
    vector, result = np.random.default_rng(1).normal(size=(2, len(state.y)))
    apply_jacobian(state.system, vector, result)
    np.testing.assert_allclose(result, assemble_jacobian(state.system, 0 * state.rates) @ vector, atol=1e-10)


@pytest.mark.parametrize("h", [0.01, 1.0, 3.0])
def test_the_schur_complement_solves_the_whole_system(state, h):
    b, z = np.random.default_rng(2).normal(size=(2, len(state.y)))
    b[state.system.pinned] = 0
    factor, _ = state.node_solver.compute_factor(state.system, state.node_solver.full_pattern, h)
    apply_preconditioner(state.system, state.node_solver.full_pattern, factor, 1.0, h, b, z)
    matrix = np.eye(len(b)) - h * assemble_jacobian(state.system, 0 * state.rates).toarray()
    np.testing.assert_allclose(z, np.linalg.solve(matrix, b), atol=1e-8)
