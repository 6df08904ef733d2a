"""Random numbers for kernels: NumPy's SFC64 bit generator, and Marsaglia and Tsang's ziggurat method.

The generator state is an array that checkpoints store, so a run does not depend on its chunk boundaries. The
samplers are inlined, whereas Numba would call a NumPy generator through a function pointer.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from solver.core.arrays import Floats
from solver.growth.kernels.decorators import in_place_kernel, inline_kernel

GENERATOR_DTYPE = np.dtype([(name, "u8") for name in ("a", "b", "c", "counter")])

_LAYER_COUNT = 1024
# With the tail starting at these values, the top layer of the ziggurat ends at the peak of the density.
_EXPONENTIAL_TAIL_START = 9.256164544265545
_NORMAL_TAIL_START = 4.038849846109505


def create_generator(seed: np.random.Generator) -> NDArray[Any]:
    """Return one generator record: the state of `numpy.random.SFC64`, seeded from the stream `seed`."""
    state = np.random.SFC64(seed.integers(2**63, size=3)).state["state"]["state"]
    return np.array([tuple(state)], GENERATOR_DTYPE)


def _compute_layer_widths(
    density: Callable[[float], float], inverse: Callable[[float], float], tail_start: float, tail_area: float
) -> Floats:
    """Return the widths of the equal-area layers that cover a decreasing density. Layer 0 has the tail."""
    area = tail_start * density(tail_start) + tail_area
    widths = [area / density(tail_start), tail_start]
    while len(widths) < _LAYER_COUNT:
        widths.append(inverse(density(widths[-1]) + area / widths[-1]))
    return np.array([*widths, 0.0])


_EXPONENTIAL_WIDTHS = _compute_layer_widths(
    lambda x: math.exp(-x),
    lambda y: -math.log(y),
    _EXPONENTIAL_TAIL_START,
    math.exp(-_EXPONENTIAL_TAIL_START),
)
_NORMAL_WIDTHS = _compute_layer_widths(
    lambda x: math.exp(-x * x / 2),
    lambda y: math.sqrt(-2 * math.log(y)),
    _NORMAL_TAIL_START,
    math.sqrt(math.pi / 2) * math.erfc(_NORMAL_TAIL_START / math.sqrt(2)),
)
_EXPONENTIAL_HEIGHTS = np.exp(-_EXPONENTIAL_WIDTHS)
_NORMAL_HEIGHTS = np.exp(-(_NORMAL_WIDTHS**2) / 2)


@inline_kernel
def sample_bits(rng: Any) -> Any:
    """Advance the SFC64 state `rng`, and return 64 random bits."""
    bits = rng.a + rng.b + rng.counter
    rng.counter += np.uint64(1)
    rng.a = rng.b ^ (rng.b >> np.uint64(11))
    rng.b = rng.c + (rng.c << np.uint64(3))
    rng.c = ((rng.c << np.uint64(24)) | (rng.c >> np.uint64(40))) + bits
    return bits


@inline_kernel
def _convert_to_fraction(bits: Any) -> Any:
    """Map the highest 53 bits to [0, 1). The lowest 10 bits remain free to select a layer."""
    return np.int64(bits >> np.uint64(11)) * 2.0**-53


@inline_kernel
def _convert_to_signed_fraction(bits: Any) -> Any:
    """Map the highest 53 bits to [-1, 1)."""
    return (np.int64(bits) >> 11) * 2.0**-52


@inline_kernel
def sample_uniform(rng: Any) -> float:
    """Sample the uniform distribution on [0, 1)."""
    return _convert_to_fraction(sample_bits(rng))


@inline_kernel
def sample_exponential(rng: Any) -> float:
    """Sample the exponential distribution with mean 1."""
    bits = sample_bits(rng)
    layer = np.int64(bits) & (_LAYER_COUNT - 1)
    x = _convert_to_fraction(bits) * _EXPONENTIAL_WIDTHS[layer]
    return x if x < _EXPONENTIAL_WIDTHS[layer + 1] else _sample_exponential_edge(rng, layer, x)


@inline_kernel
def sample_normal(rng: Any) -> float:
    """Sample the standard normal distribution."""
    bits = sample_bits(rng)
    layer = np.int64(bits) & (_LAYER_COUNT - 1)
    x = _convert_to_signed_fraction(bits) * _NORMAL_WIDTHS[layer]
    return x if abs(x) < _NORMAL_WIDTHS[layer + 1] else _sample_normal_edge(rng, layer, x)


@inline_kernel
def _sample_exponential_by_inversion(rng: Any) -> float:
    return -math.log(1 - sample_uniform(rng))


@in_place_kernel
def _sample_exponential_edge(rng: Any, layer: Any, x: float) -> float:
    """Handle a candidate `x` in the tail, or in the part of its layer that the density curve crosses."""
    if layer == 0:
        return _EXPONENTIAL_TAIL_START + _sample_exponential_by_inversion(rng)
    low, high = _EXPONENTIAL_HEIGHTS[layer], _EXPONENTIAL_HEIGHTS[layer + 1]
    if low + sample_uniform(rng) * (high - low) < math.exp(-x):
        return x
    return _sample_exponential_by_inversion(rng)


@in_place_kernel
def _sample_normal_edge(rng: Any, layer: Any, x: float) -> float:
    """Like `_sample_exponential_edge`. A rejected candidate is replaced by a Box-Muller sample."""
    while layer == 0:
        excess = _sample_exponential_by_inversion(rng) / _NORMAL_TAIL_START
        if 2 * _sample_exponential_by_inversion(rng) > excess * excess:
            return math.copysign(_NORMAL_TAIL_START + excess, x)
    low, high = _NORMAL_HEIGHTS[layer], _NORMAL_HEIGHTS[layer + 1]
    if low + sample_uniform(rng) * (high - low) < math.exp(-x * x / 2):
        return x
    radius = math.sqrt(2 * _sample_exponential_by_inversion(rng))
    return radius * math.cos(2 * math.pi * sample_uniform(rng))
