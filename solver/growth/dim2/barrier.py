"""The 2D barrier: a Brownian particle that drifts down under the load and reflects at the highest tip."""

import math
from typing import Any

from solver.growth.kernels.decorators import inline_kernel
from solver.growth.kernels.rng import sample_exponential, sample_normal
from solver.growth.model import Rates2D


@inline_kernel
def compute_free_path(
    speed: float, diffusion: float, duration: float, normal: float, exponential: float
) -> tuple[float, float]:
    """Return the displacement w (um) of a free path dh = -speed dt + sqrt(2 D) dW, and its rebound (um).

    The rebound is the rise from the path's minimum to its end: (w + sqrt(w^2 + 4 D t e)) / 2. `normal` is a
    standard normal sample, and `exponential` is the unit exponential sample e.
    """
    variance = 2 * diffusion * duration
    displacement = math.sqrt(variance) * normal - speed * duration
    rebound = 0.5 * (displacement + math.sqrt(displacement * displacement + 2 * variance * exponential))
    return displacement, rebound


@inline_kernel
def reflect_barrier(barrier: float, highest_tip: float, displacement: float, rebound: float) -> float:
    """Return the exact height (um) of the barrier after a free path that reflects at `highest_tip`."""
    return max(barrier + displacement, highest_tip + rebound)


@inline_kernel
def advance_gap(gap: float, speed: float, diffusion: float, duration: float, rng: Any) -> float:
    """Sample the gap (um) between the highest tip and the barrier after `duration` (s)."""
    normal = sample_normal(rng)
    exponential = sample_exponential(rng)
    displacement, rebound = compute_free_path(speed, diffusion, duration, normal, exponential)
    return reflect_barrier(gap, 0.0, displacement, rebound)


@inline_kernel
def move_barrier(front: Any, rates: Rates2D, rng: Any) -> None:
    """Advance the barrier to `front.time`. The highest tip and the load must not have changed meanwhile."""
    elapsed = front.time - front.barrier_time
    gap = front.barrier - front.highest_tip
    gap = advance_gap(gap, front.load * rates.drift, rates.diffusion, elapsed, rng)
    front.barrier = front.highest_tip + gap
    front.barrier_time = front.time
