"""Numba decorators for growth kernels.

No growth kernel allocates memory, so all are compiled without reference counting, which costs 20% of the
run time.
"""

from typing import Any

import numpy as np

from solver.numerics.jit import kernel

in_place_kernel = kernel(_nrt=False)
inline_kernel = kernel(_nrt=False, forceinline=True)


@inline_kernel
def cast_unsigned(index: int) -> Any:
    """Cast `index` to uint64, so that Numba omits its check for a negative index."""
    return np.uint64(index)
