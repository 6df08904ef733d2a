import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from solver.growth.thermodynamics import (
    DENSITY_BIN_WIDTHS,
    compute_information_rate,
    compute_system_entropy,
    speed_limit,
)


@given(arrays(float, (12, 4), elements=st.sampled_from([0.05, 0.15, 0.95, 3.05, np.nan])))
def test_entropy_is_shannon_entropy_with_miller_madow_correction(densities):
    for column, entropy in zip(densities.T, compute_system_entropy(densities), strict=True):
        counts = np.unique(column[np.isfinite(column)], return_counts=True)[1]
        expected = stats.entropy(counts) + (len(counts) - 1) / (2 * counts.sum()) if counts.size else np.nan
        assert entropy == pytest.approx(expected, nan_ok=True)


def test_common_protocol_has_zero_information_rate():
    loads = np.tile(np.random.default_rng(0).random(20), (50, 1))
    assert not compute_information_rate(np.arange(20.0), loads).any()


def test_markov_chain_of_loads_has_analytic_information_rate():
    flips = np.random.default_rng(0).random((5000, 30)) < 0.2
    rate = compute_information_rate(0.5 * np.arange(30), 2.0 + np.cumsum(flips, axis=1) % 2)
    assert rate.mean() == pytest.approx(stats.entropy([0.2, 0.8]) / 0.5, rel=0.01)


def test_narrowing_ensemble_has_analytic_encoding_rate():
    time = np.arange(0, 10.0, 2)
    densities = 50 + 40 * DENSITY_BIN_WIDTHS[2] * np.exp(-0.25 * time) * np.random.default_rng(0).normal(
        size=(20_000, 5)
    )
    densities[0, -1] = np.nan  # the ensemble is cut where its first run ends
    limit = speed_limit(time, densities, np.ones_like(densities), 3 * time * np.ones_like(densities))
    assert limit.time.tolist() == [2, 4, 6]
    assert limit.encoding == pytest.approx(0.25, abs=0.01)
    assert limit.bound == pytest.approx(3)
