"""The dense parts of the block LDL^T and of its selected inversion, which BLAS runs several times faster.

A supernode is identified by its last column, `last`. P is the submatrix of L below it, and R the rows of P.
"""

import numpy as np

from solver.core.arrays import Integers
from solver.numerics.block_pattern import Indices, Numbers, Pattern
from solver.numerics.jit import kernel

_STRIP_WIDTH = 16  # block columns of an (R, R) matrix that are processed together, to fit in the cache


@kernel
def subtract_supernode(pattern: Pattern, values: Numbers, last: int) -> None:
    """Apply the supernode's update to the remaining matrix: A[R, R] -= P D P^T."""
    size = len(pattern.block)
    blocks = values.reshape((len(pattern.rows), size, size))
    rows, dense = _gather_supernode(pattern, values, last)
    first, scaled = np.int64(pattern.supernode_start[last]), np.empty_like(dense)
    for c in range(dense.shape[1]):
        pivot = blocks[pattern.column_start[first + c // size], c % size, c % size]
        for a in range(len(dense)):
            scaled[a, c] = dense[a, c] * pivot

    from_end = np.empty(len(rows), np.int64)
    for start in range(0, len(rows), _STRIP_WIDTH):
        strip = np.dot(scaled[size * start : size * (start + _STRIP_WIDTH)], dense[size * start :].T)
        for j in range(len(strip) // size):
            end = _locate_rows(pattern, rows, start + j, from_end)
            for i in range(j, len(rows) - start):
                slot = np.uint32(end - from_end[np.uint32(start + i)])
                for a in range(size):
                    for b in range(size):
                        blocks[slot, a, b] -= strip[np.uint32(size * j + b), np.uint32(size * i + a)]


@kernel
def multiply_inverse_by_supernode(pattern: Pattern, values: Numbers, last: int) -> Numbers:
    """Return Z[R, R] P, where `values` holds the inverse Z in the columns after the supernode."""
    size = len(pattern.block)
    blocks = values.reshape((len(pattern.rows), size, size))
    rows, dense = _gather_supernode(pattern, values, last)
    product = np.zeros_like(dense)

    # Z = T + T^T, with T the stored triangle and half of its diagonal blocks
    from_end = np.empty(len(rows), np.int64)
    for start in range(0, len(rows), _STRIP_WIDTH):
        top, bottom = size * start, size * min(start + _STRIP_WIDTH, len(rows))
        strip = np.zeros((bottom - top, len(dense) - top), values.dtype)
        for j in range(len(strip) // size):
            end = _locate_rows(pattern, rows, start + j, from_end)
            for i in range(j, len(rows) - start):
                slot = np.uint32(end - from_end[np.uint32(start + i)])
                weight = 0.5 if i == j else 1.0
                for a in range(size):
                    for b in range(size):
                        strip[np.uint32(size * j + b), np.uint32(size * i + a)] = weight * blocks[slot, a, b]
        _add_matrix(product[top:], np.dot(strip.T, dense[top:bottom]))
        _add_matrix(product[top:bottom], np.dot(strip, dense[top:]))
    return product


@kernel
def _gather_supernode(pattern: Pattern, values: Numbers, last: int) -> tuple[Indices, Numbers]:
    """Return R, and P as a dense matrix."""
    size, first = len(pattern.block), np.int64(pattern.supernode_start[last])
    rows = pattern.rows[pattern.column_start[last] + 1 : pattern.column_start[last + 1]]
    dense = np.empty((size * len(rows), size * (last + 1 - first)), values.dtype)
    for j in range(last + 1 - first):
        top = pattern.column_start[first + j + 1] - len(rows)
        for i in range(len(rows)):
            for a in range(size):
                for b in range(size):
                    dense[size * i + a, size * j + b] = values[top + i, a, b]
    return rows, dense


@kernel
def _locate_rows(pattern: Pattern, rows: Indices, index: int, from_end: Integers) -> int:
    """Return the end slot of column rows[index], and set `from_end` to the offsets of rows[index:] from it.

    `index` must increase between calls: a column that continues the previous one reuses its offsets.
    """
    column, starts = np.int64(rows[index]), pattern.column_start
    slot, end = np.int64(starts[column]), np.int64(starts[column + 1])
    if index == 0 or rows[index - 1] != column - 1 or slot - starts[column - 1] != end - slot + 1:
        for row_index in range(index, len(rows)):
            while pattern.rows[np.uint32(slot)] != rows[row_index]:
                slot += 1
            from_end[row_index] = end - slot
    return int(end)


@kernel
def _add_matrix(total: Numbers, term: Numbers) -> None:
    """Add `term` to `total` in a loop, which compiles much faster than an array expression."""
    for a in range(term.shape[0]):
        for b in range(term.shape[1]):
            total[a, b] += term[a, b]
