import numpy as np
import pytest
from scipy import stats

from solver.growth.dim2.barrier import advance_gap
from solver.growth.kernels.rng import create_generator

DIFFUSION = 2.07e-3


def build_gap_cdf(gap, speed, duration):
    deviation = np.sqrt(2 * DIFFUSION * duration)

    def evaluate_cdf(x):
        reflected = np.exp(-speed * x / DIFFUSION) * stats.norm.cdf((-x - gap + speed * duration) / deviation)
        return stats.norm.cdf((x - gap + speed * duration) / deviation) - reflected

    return evaluate_cdf


def sample_gaps(gap, speed, duration, steps=1):
    rng = create_generator(np.random.default_rng(1))[0]
    gaps = np.full(4000, gap)
    for _ in range(steps):
        gaps = np.array([advance_gap(start, speed, DIFFUSION, duration / steps, rng) for start in gaps])
    return gaps


@pytest.mark.parametrize(
    "case",
    [(0.0, 0.75, 1e-3), (0.004, 0.75, 2e-3), (0.002, 13.5, 1e-4), (0.001, 3.0, 5.0), (0.003, 0.0, 1e-2)],
)
def test_gap_follows_reflected_diffusion(case):
    assert stats.kstest(sample_gaps(*case), build_gap_cdf(*case)).pvalue > 0.01


def test_short_steps_compose_to_one_long_step():
    assert (
        stats.kstest(sample_gaps(0.004, 0.75, 4e-3, steps=4), build_gap_cdf(0.004, 0.75, 4e-3)).pvalue > 0.01
    )


def test_distribution_test_detects_wrong_drift():
    assert stats.kstest(sample_gaps(0.004, 0.9, 4e-3), build_gap_cdf(0.004, 0.75, 4e-3)).pvalue < 1e-6
