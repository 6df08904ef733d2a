"""Decorators for the learning kernels, tuned for call overhead, which at 108 nodes can equal the work."""

from collections.abc import Callable
from typing import Any

from numba import typeof
from numba.extending import register_jitable

from solver.numerics.jit import kernel

# Without Numba's runtime (NRT) a kernel cannot allocate, but it does no reference counting on its arrays.
_OPTIONS = {"_nrt": False, "no_cfunc_wrapper": True}

callback = kernel(**_OPTIONS)  # called from Python
subroutine = register_jitable(error_model="numpy", **_OPTIONS)  # called from kernels only
formula = register_jitable(error_model="numpy", forceinline=True, **_OPTIONS)  # inlined, so loops vectorise
allocating_subroutine = register_jitable(_nrt=True)

_entry_points: dict[tuple[Any, int], Callable[..., Any]] = {}


def get_entry_point(function: Any, dimension: int, *example_arguments: Any) -> Callable[..., Any]:
    """Return the compiled `callback` for the types of `example_arguments`, which depend only on `dimension`.

    This bypasses Numba's dispatch, which is slower than the kernel. Later calls are not type-checked.
    """
    if (function, dimension) not in _entry_points:
        _entry_points[function, dimension] = function.compile(tuple(map(typeof, example_arguments)))
    return _entry_points[function, dimension]
