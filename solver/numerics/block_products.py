"""Numba intrinsics for the product of two small blocks, with one SIMD vector for each row.

Numba compiles the triple loop to scalar code, which is half as fast. A real entry undergoes the same
operations in the same order as in that loop, and a complex entry uses exact fused multiply-adds. The bits
therefore do not depend on the processor.
"""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _generate_code(is_transposed: bool, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """Emit the LLVM IR for C[i] -= A[j] B[k], with A[j] transposed if `is_transposed`."""
    size, parts = len(signature.args[0]), 1 + isinstance(signature.args[1].dtype, types.Complex)
    width = size * parts  # a complex row interleaves real and imaginary parts
    row, lanes = ir.VectorType(ir.DoubleType(), width), ir.VectorType(ir.IntType(32), width)

    def get_pointers(position: int, stride: int) -> list[Any]:
        """Return a pointer to every `stride`-th double of `arguments[position][arguments[position + 1]]`."""
        data = context.make_array(signature.args[position])(context, builder, arguments[position]).data
        index = context.cast(builder, arguments[position + 1], signature.args[position + 1], types.intp)
        block = builder.gep(data, [builder.mul(index, index.type(size * size))])
        doubles = builder.bitcast(block, ir.DoubleType().as_pointer())
        return [builder.gep(doubles, [index.type(start)]) for start in range(0, size * width, stride)]

    def shuffle_lanes(vector: Any, order: list[int]) -> Any:
        return builder.shuffle_vector(vector, vector, lanes(order))

    def broadcast_scalar(pointer: Any) -> Any:
        """Load one double into all lanes, which is cheaper than a shuffle of a loaded row."""
        vector = builder.insert_element(row(None), builder.load(pointer, align=8), ir.IntType(32)(0))
        return shuffle_lanes(vector, [0] * width)

    def subtract_term(total: Any, entry: int, other: Any) -> Any:
        """Return `total` minus entry `entry` of A[j] times the row `other`."""
        if parts == 1:
            return builder.fsub(total, builder.fmul(broadcast_scalar(left[entry]), other))
        fma_type = ir.FunctionType(row, [row] * 3)
        fma = cgutils.get_or_insert_function(builder.module, fma_type, f"llvm.fma.v{width}f64")
        swapped = shuffle_lanes(other, [lane ^ 1 for lane in range(width)])
        times_minus_i = builder.fmul(swapped, row([1, -1] * size))
        total = builder.call(fma, [broadcast_scalar(left[2 * entry]), builder.fneg(other), total])
        return builder.call(fma, [broadcast_scalar(left[2 * entry + 1]), times_minus_i, total])

    left = get_pointers(3, 1)
    targets, right_rows = (
        [builder.bitcast(pointer, row.as_pointer()) for pointer in get_pointers(position, width)]
        for position in (1, 5)
    )
    right, totals = ([builder.load(pointer, align=8) for pointer in rows] for rows in (right_rows, targets))
    for m in range(size):
        for n in range(size):
            entry = size * m + n if is_transposed else size * n + m
            totals[n] = subtract_term(totals[n], entry, right[m])
    for total, pointer in zip(totals, targets, strict=True):
        builder.store(total, pointer, align=8)


def _create_intrinsic(is_transposed: bool) -> Any:
    def resolve_signature(_: Any, block: Any, c: Any, i: Any, a: Any, j: Any, b: Any, k: Any) -> Any:
        if c.dtype == a.dtype == b.dtype and c.layout == a.layout == b.layout == "C":
            return types.void(block, c, i, a, j, b, k), partial(_generate_code, is_transposed)
        return None

    return intrinsic(resolve_signature)


# Kernels call these as (pattern.block, C, i, A, j, B, k), with (block, row, column) arrays of one type.
subtract_product = _create_intrinsic(is_transposed=False)  # C[i] -= A[j] B[k]
subtract_transposed_product = _create_intrinsic(is_transposed=True)  # C[i] -= A[j]^T B[k]
