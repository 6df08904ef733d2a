import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from solver.numerics.block_ldl import BAD_PIVOT, factorise_ldl, solve_ldl
from solver.numerics.block_pattern import analyse_pattern, compute_column_counts, scatter_blocks
from solver.numerics.selected_inversion import invert_selected


def sample_system(seed, count, size, dtype=float, degree=4):
    """Return a graph with repeated edges and isolated nodes, its blocks, and the indefinite dense matrix."""
    rng = np.random.default_rng(seed)
    edges = rng.integers(count, size=(degree * count // 2, 2))
    edges = edges[edges[:, 0] != edges[:, 1]]

    def sample_blocks(number):
        real = rng.normal(size=(number, size, size))
        return real if dtype is float else real + 1j * rng.normal(size=real.shape)

    edge_blocks, node_blocks = sample_blocks(len(edges)), sample_blocks(count)
    node_blocks = node_blocks + node_blocks.transpose(0, 2, 1)
    node_blocks += rng.choice([-30, 30], size=(count, size, 1)) * np.eye(size)
    dense = np.zeros((count, size, count, size), dtype)
    dense[np.arange(count), :, np.arange(count)] = node_blocks
    for (first, second), block in zip(edges, edge_blocks, strict=True):
        dense[first, :, second] += block
        dense[second, :, first] += block.T
    return edges, node_blocks, edge_blocks, dense.reshape(count * size, -1)


def compute_expected_inverse(pattern, dense):
    count, size = len(pattern.order), len(pattern.block)
    columns = np.repeat(pattern.order, np.diff(pattern.column_start))
    return np.linalg.inv(dense).reshape(count, size, count, size)[pattern.order[pattern.rows], :, columns]


@pytest.mark.parametrize(("size", "dtype"), [(2, float), (3, float), (3, complex), (6, float)])
@given(seed=st.integers(0, 1000), count=st.integers(1, 40), has_explicit_order=st.booleans())
def test_solution_and_inertia_match_dense_algebra(size, dtype, seed, count, has_explicit_order):
    edges, node_blocks, edge_blocks, dense = sample_system(seed, count, size, dtype)
    rng = np.random.default_rng(seed)
    pattern = analyse_pattern(count, edges, size, rng.permutation(count) if has_explicit_order else None)
    values = pattern.allocate_values(dtype) + 7
    scatter_blocks(pattern, node_blocks, edge_blocks, values)
    negative_pivots = factorise_ldl(pattern, values)
    load = rng.normal(size=count * size).astype(dtype)
    solution = load.copy()
    solve_ldl(pattern, values, solution)

    np.testing.assert_allclose(dense @ solution, load, atol=1e-11)
    if dtype is float:
        assert negative_pivots == np.sum(np.linalg.eigvalsh(dense) < 0)


@given(seed=st.integers(0, 1000), count=st.integers(1, 40))
def test_selected_inversion_matches_a_dense_inverse(seed, count):
    edges, node_blocks, edge_blocks, dense = sample_system(seed, count, 3, complex)
    pattern = analyse_pattern(count, edges, 3)
    values = pattern.allocate_values(complex)
    scatter_blocks(pattern, node_blocks, edge_blocks, values)
    factorise_ldl(pattern, values)
    invert_selected(pattern, values)
    np.testing.assert_allclose(values, compute_expected_inverse(pattern, dense), atol=1e-13)


@pytest.mark.parametrize(("size", "dtype"), [(2, float), (3, complex), (6, complex)])
@pytest.mark.parametrize("seed", range(3))
def test_supernodes_match_dense_algebra(size, dtype, seed):
    count = 300
    edges, node_blocks, edge_blocks, dense = sample_system(seed, count, size, dtype, degree=6)
    pattern = analyse_pattern(count, edges, size)
    assert len(np.unique(pattern.supernode_end)) > 2
    values = pattern.allocate_values(dtype)
    scatter_blocks(pattern, node_blocks, edge_blocks, values)
    factorise_ldl(pattern, values)
    invert_selected(pattern, values)
    np.testing.assert_allclose(values, compute_expected_inverse(pattern, dense), atol=1e-13)


@pytest.mark.parametrize("pivot", [0, np.nan, np.inf])
def test_factorisation_reports_bad_pivot(pivot):
    pattern = analyse_pattern(1, np.empty((0, 2), int), 2)
    assert factorise_ldl(pattern, np.array([[[1.0, 0], [0, pivot]]])) == BAD_PIVOT


def test_minimum_degree_order_creates_no_fill_in_star_graph():
    edges = np.column_stack([np.zeros(50, int), np.arange(1, 51)])
    assert len(analyse_pattern(51, edges, 2).rows) == 51 + 50
    assert len(analyse_pattern(51, edges, 2, order=np.arange(51)).rows) == 51 * 52 // 2


def test_column_counts_match_factor():
    edges = np.column_stack([np.arange(59), np.random.default_rng(0).integers(np.arange(1, 60), 60)])
    pattern = analyse_pattern(60, edges, 3, np.arange(60))
    assert np.array_equal(compute_column_counts(60, edges), np.diff(pattern.column_start))


def test_unsupported_block_size_is_rejected():
    with pytest.raises(ValueError, match="not 4"):
        analyse_pattern(2, np.array([[0, 1]]), 4)
