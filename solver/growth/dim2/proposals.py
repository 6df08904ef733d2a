"""Reaction proposals, generated in blocks so that the compiler vectorises their arithmetic.

A proposal has a waiting time, a selector that identifies the reaction, and the barrier's free path over the
waiting time.
"""

from typing import Any

from solver.core.arrays import Floats
from solver.growth.dim2.barrier import compute_free_path
from solver.growth.kernels.decorators import in_place_kernel
from solver.growth.kernels.rng import sample_exponential, sample_normal, sample_uniform
from solver.growth.model import Rates2D

BLOCK_LENGTH = 128  # proposals
BLOCK_SIZE = 8 * BLOCK_LENGTH  # floats

# Offsets of a block's rows: four of raw random numbers, and four scaled to the current rates and load.
_UNIFORM, _UNIT_WAIT, _NORMAL, _EXPONENTIAL = range(0, BLOCK_SIZE // 2, BLOCK_LENGTH)
SELECTOR, WAIT, DISPLACEMENT, REBOUND = range(BLOCK_SIZE // 2, BLOCK_SIZE, BLOCK_LENGTH)


@in_place_kernel
def sample_block(block: Floats, frozen: bool, rng: Any) -> None:
    """Fill the raw rows of `block`. The frozen scheme needs no barrier paths."""
    for index in range(BLOCK_LENGTH):
        block[_UNIFORM + index] = sample_uniform(rng)
        block[_UNIT_WAIT + index] = sample_exponential(rng)
    if not frozen:
        for index in range(BLOCK_LENGTH):
            block[_NORMAL + index] = sample_normal(rng)
            block[_EXPONENTIAL + index] = sample_exponential(rng)


@in_place_kernel
def scale_block(block: Floats, rates: Rates2D, load: float, total_weight: float) -> None:
    """Fill the scaled rows of `block`. `total_weight` is the total proposal rate over that of one tip."""
    mean_wait = 1 / (total_weight * (rates.on + rates.off + rates.cap))
    speed = load * rates.drift
    for index in range(BLOCK_LENGTH):
        wait = block[_UNIT_WAIT + index] * mean_wait
        displacement, rebound = compute_free_path(
            speed, rates.diffusion, wait, block[_NORMAL + index], block[_EXPONENTIAL + index]
        )
        block[SELECTOR + index] = block[_UNIFORM + index] * total_weight
        block[WAIT + index] = wait
        block[DISPLACEMENT + index] = displacement
        block[REBOUND + index] = rebound
