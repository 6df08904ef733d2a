import numba
import numpy as np
import pytest
from scipy import stats

from solver.growth.kernels.rng import (
    create_generator,
    sample_bits,
    sample_exponential,
    sample_normal,
    sample_uniform,
)


def test_bits_match_numpy_sfc64():
    rng = create_generator(np.random.default_rng(3))[0]
    expected = np.random.SFC64(np.random.default_rng(3).integers(2**63, size=3)).random_raw(100)
    assert [sample_bits(rng) for _ in range(100)] == expected.tolist()


@pytest.mark.parametrize(
    ("sampler", "distribution"),
    [(sample_uniform, stats.uniform), (sample_exponential, stats.expon), (sample_normal, stats.norm)],
)
def test_samples_follow_their_distribution_including_tails(sampler, distribution):
    @numba.njit
    def fill_array(generator, values):
        for index in range(len(values)):
            values[index] = sampler(generator[0])

    values = np.empty(4_000_000)
    fill_array(create_generator(np.random.default_rng(0)), values)
    tail = np.geomspace(1e-5, 1e-3, 10, endpoint=False)
    probabilities = np.r_[0, tail, np.linspace(1e-3, 1 - 1e-3, 500), 1 - tail[::-1], 1]
    counts = np.histogram(values, distribution.ppf(probabilities))[0]
    assert stats.chisquare(counts, np.diff(probabilities) * len(values)).pvalue > 0.001
