"""Calls from the kernels to a user's law through a function pointer, so that one cached kernel serves all."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from solver.core.arrays import Floats, Integers
from solver.learning.model.kernel_decorators import callback, formula
from solver.learning.model.system import System

_RELATIVE_STEP = 1e-7  # of the finite differences


def _define_indirect_call(
    _: Any, address: Any, model: Any, length: Any, rest_length: Any, stiffness: Any, force: Any
) -> Any:
    """Return the Numba signature and the code generator of a call to the C function at `address`."""

    def generate_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(ir.DoubleType(), [argument.type for argument in arguments[1:]])
        return builder.call(builder.inttoptr(arguments[0], function_type.as_pointer()), arguments[1:])

    return types.float64(types.int64, types.uintp, *[types.float64] * 4), generate_call


_call_address: Any = intrinsic(_define_indirect_call)


@formula
def call_user_law(address: int, system: System, edge: int, force: float) -> float:
    """Return the value of the law at `address` for `edge`, under the active force `force`."""
    model = system.law.ctypes.data
    length, rest_length, stiffness = system.length[edge], system.rest_length[edge], system.stiffness[edge]
    return _call_address(address, model, length, rest_length, stiffness, force)


@formula
def differentiate_user_law(
    address: int, system: System, edge: int, force: float, value: float
) -> tuple[float, float, float]:
    """Return the derivatives of a law with respect to the length, the active force and the learned quantity.

    Each is the forward difference (f(x + h) - `value`) / h, where `value` is f(x).
    """
    model = system.law.ctypes.data
    length, rest_length, stiffness = system.length[edge], system.rest_length[edge], system.stiffness[edge]

    length_step = _RELATIVE_STEP * length
    perturbed = _call_address(address, model, length + length_step, rest_length, stiffness, force)
    length_derivative = (perturbed - value) / length_step

    force_step = _RELATIVE_STEP * (abs(force) + system.law[0].threshold + 1e-9)
    perturbed = _call_address(address, model, length, rest_length, stiffness, force + force_step)
    force_derivative = (perturbed - value) / force_step

    if system.law[0].learns_stiffness:
        learned_step = _RELATIVE_STEP * stiffness
        perturbed = _call_address(address, model, length, rest_length, stiffness + learned_step, force)
    else:
        learned_step = length_step
        perturbed = _call_address(address, model, length, rest_length + learned_step, stiffness, force)
    return length_derivative, force_derivative, (perturbed - value) / learned_step


@callback
def evaluate_user_law(
    address: int, model: NDArray[np.uint8], has_failed: Integers, states: Floats, values: Floats
) -> None:
    """Set `values` to the law at each row (rest length, strain, stiffness, active force) of `states`.

    `has_failed[0]` is the law's failure flag. It is cleared, so that a failure gives NaN for one row only.
    """
    for row in range(len(values)):
        has_failed[0] = 0
        rest_length = states[row, 0]
        length = rest_length + states[row, 1]
        values[row] = _call_address(
            address, model.ctypes.data, length, rest_length, states[row, 2], states[row, 3]
        )
    has_failed[0] = 0
