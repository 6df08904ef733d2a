"""The entries of an inverse that lie on the pattern of the sparse factor, by Takahashi's recurrence."""

import numpy as np

from solver.core.arrays import Floats, Integers
from solver.numerics.block_pattern import Indices, Numbers, Pattern
from solver.numerics.block_products import subtract_product, subtract_transposed_product
from solver.numerics.jit import kernel
from solver.numerics.supernodes import multiply_inverse_by_supernode

_EPSILON = float(np.finfo(float).eps)
_PROBE_COUNT = 3


@kernel
def invert_selected(pattern: Pattern, values: Numbers) -> None:
    """Overwrite a factor with the corresponding blocks of Z = (L D L^T)^-1, at twice a factorisation's cost.

    Z L = L^-T D^-1 is upper triangular, which determines each column of Z from the later columns.
    """
    size, count = len(pattern.block), len(pattern.order)
    column_start, rows = pattern.column_start, pattern.rows
    blocks = values.reshape((len(rows), size, size))
    # A copy of the current column of L, indexed by row, while that of Z overwrites it
    lower = np.empty((count, size, size), values.dtype)
    from_below = np.empty((0, 0), values.dtype)

    for column in range(count - 1, -1, -1):
        diagonal, end = column_start[column], column_start[column + 1]
        if column + 1 == pattern.supernode_end[column] < count:
            from_below = multiply_inverse_by_supernode(pattern, values, column)
        for slot in range(diagonal, end):
            for a in range(size):
                for b in range(size):
                    lower[rows[slot], a, b] = blocks[slot, a, b]
                    blocks[slot, a, b] = 0

        # In a supernode, a dense product supplies the terms of the next sum with both i and k below it.
        below = np.uint32(end - len(from_below) // size) if pattern.supernode_end[column] < count else end
        offset = size * (column - np.int64(pattern.supernode_start[column]))
        for index in range(end - below):
            for a in range(size):
                for b in range(size):
                    blocks[below + index, a, b] = -from_below[size * index + a, offset + b]

        # Z[i, j] = -sum over k > j of Z[i, k] L[k, j]. Each stored Z[i, k], i >= k, gives two terms.
        for slot_k in range(np.uint32(diagonal + 1), below):
            k = rows[slot_k]
            slot_ik = column_start[k]
            for slot_i in range(slot_k, end):
                i = rows[slot_i]
                while rows[slot_ik] != i:
                    slot_ik = np.uint32(slot_ik + 1)
                subtract_product(pattern.block, blocks, slot_i, blocks, slot_ik, lower, k)
                if i != k:
                    subtract_transposed_product(pattern.block, blocks, slot_k, blocks, slot_ik, lower, i)

        # The same sum over this node's dofs in reverse order, and then for the diagonal block
        for slot in range(np.uint32(diagonal + 1), end):
            for a in range(size):
                for b in range(size - 2, -1, -1):
                    entry = blocks[slot, a, b]
                    for c in range(b + 1, size):
                        entry -= blocks[slot, a, c] * lower[column, c, b]
                    blocks[slot, a, b] = entry
            subtract_transposed_product(pattern.block, blocks, diagonal, blocks, slot, lower, rows[slot])
        for b in range(size - 1, -1, -1):
            blocks[diagonal, b, b] += 1 / lower[column, b, b]
            for a in range(size - 1, b - 1, -1):
                for c in range(b + 1, size):
                    blocks[diagonal, a, b] -= blocks[diagonal, a, c] * lower[column, c, b]
                blocks[diagonal, b, a] = blocks[diagonal, a, b]


def compute_imaginary_diagonal(
    pattern: Pattern,
    factor: Numbers,
    weights: Floats,
    tolerance: float | None,
    workspace: Numbers | None = None,
) -> Floats:
    """Return, for each block column, the weighted sum of Im Z over its diagonal entries.

    Small pivots amplify the recurrence's rounding errors, which can exceed a small entry. Each sum whose
    estimated relative error exceeds `tolerance` is recomputed by forward substitution.

    Args:
        pattern: The layout of `factor`.
        factor: The result of `factorise_ldl`.
        weights: One weight for each dof of a node.
        tolerance: None skips the error estimate, which saves time and a copy but overwrites `factor`.
        workspace: An array like `factor` for that copy. By default a new one is allocated.
    """
    inverse = factor
    if tolerance is not None:
        inverse = np.empty_like(factor) if workspace is None else workspace
        inverse[:] = factor
    invert_selected(pattern, inverse)
    diagonal = np.diagonal(inverse[pattern.column_start[:-1]], axis1=1, axis2=2).copy()
    weighted = diagonal.imag @ weights
    if tolerance is None:
        return weighted
    probes = np.random.default_rng(0).standard_normal((*diagonal.shape, _PROBE_COUNT))
    error = _estimate_rounding_errors(pattern, factor, diagonal, probes)
    inaccurate = np.flatnonzero(error @ weights > tolerance * np.abs(weighted))
    weighted[inaccurate] = _recompute_by_substitution(
        pattern, factor, inverse, error, inaccurate, weights, tolerance
    )
    return weighted


@kernel
def _estimate_rounding_errors(pattern: Pattern, factor: Numbers, diagonal: Numbers, probes: Floats) -> Floats:
    """Estimate the rounding errors in Im of Z's `diagonal`. `probes`, standard normal, are overwritten.

    An entry's local error is proportional to the size of its terms. It propagates to the preceding columns
    through L^-T on both sides, which a random probe scaled by its square root samples.
    """
    size, column_start, rows = len(pattern.block), pattern.column_start, pattern.rows
    blocks = factor.reshape((len(rows), size, size))
    error = np.empty(diagonal.shape)
    for column in range(len(pattern.order) - 1, -1, -1):
        for b in range(size - 1, -1, -1):
            # One scalar for each probe, so that the sums stay in registers
            terms = first = second = third = 0.0
            for slot in range(column_start[column], column_start[column + 1]):
                row = rows[slot]
                for a in range(size):
                    if row == column and a <= b:
                        continue
                    entry, later = blocks[slot, a, b], diagonal[row, a]
                    terms += entry.real**2 * abs(later.imag) + abs(entry.real * entry.imag * later.real)
                    first -= entry.real * probes[row, a, 0]
                    second -= entry.real * probes[row, a, 1]
                    third -= entry.real * probes[row, a, 2]
            error[column, b] = _EPSILON * (terms + first**2 + second**2 + third**2)
            for probe, propagated in enumerate((first, second, third)):
                probes[column, b, probe] = propagated + probes[column, b, probe] * np.sqrt(terms)
    return error


@kernel
def _recompute_by_substitution(
    pattern: Pattern,
    factor: Numbers,
    inverse: Numbers,
    error: Floats,
    columns: Integers,
    weights: Floats,
    tolerance: float,
) -> Floats:
    """Recompute the sums of `columns`: a diagonal entry of Z is the sum of x^2 / D, with L x a unit vector.

    x is nonzero on one path of the elimination tree. Beyond the small pivots, the remainder of the sum is
    r^T Z r for the remaining right-hand side r, so the cost does not grow with the matrix.
    """
    size, column_start, rows = len(pattern.block), pattern.column_start, pattern.rows
    blocks = factor.reshape((len(rows), size, size))
    x = np.zeros((len(pattern.order), size, size), factor.dtype)  # (row, dof, unit vector)
    sums = np.empty(len(columns))
    for index in range(len(columns)):
        column, head, steps, next_check = columns[index], 0.0, 0, 2
        for unit in range(size):
            x[column, unit, unit] = np.sqrt(weights[unit])
        while True:
            diagonal, end = np.int64(column_start[column]), np.int64(column_start[column + 1])
            for c in range(size):
                for unit in range(size):
                    for previous in range(c):
                        x[column, c, unit] -= blocks[diagonal, c, previous] * x[column, previous, unit]
                    head += (x[column, c, unit] * x[column, c, unit] / blocks[diagonal, c, c]).imag
            for slot in range(diagonal + 1, end):
                subtract_product(pattern.block, x, rows[slot], blocks, slot, x, column)
            x[column].fill(0)
            steps += 1
            if steps == next_check or diagonal + 1 == end:
                next_check = 2 * (steps + int(end - diagonal))  # a check costs about one step per row
                tail, error_estimate = _evaluate_quadratic_form(
                    pattern, inverse, error, x, rows[diagonal + 1 : end]
                )
                if error_estimate <= tolerance * abs(head + tail) or diagonal + 1 == end:
                    break
            column = np.int64(rows[diagonal + 1])
        sums[index] = head + tail
        for slot in range(diagonal + 1, end):
            x[rows[slot]].fill(0)
    return sums


@kernel
def _evaluate_quadratic_form(
    pattern: Pattern, inverse: Numbers, error: Floats, x: Numbers, used: Indices
) -> tuple[float, float]:
    """Return Im trace(x^T Z x) over the rows `used` of one column of L, and its estimated rounding error."""
    size, total, error_estimate = len(pattern.block), 0.0, 0.0
    minus_transposed, product = np.empty((1, size, size), x.dtype), np.empty((1, size, size), x.dtype)
    for offset, k in enumerate(used):
        for a in range(size):
            for unit in range(size):
                minus_transposed[0, unit, a] = -x[k, a, unit]
        slot = np.int64(pattern.column_start[k])
        for i in used[offset:]:
            while pattern.rows[slot] != i:
                slot += 1
            product.fill(0)
            subtract_product(pattern.block, product, 0, x, i, minus_transposed, 0)
            for a in range(size):
                for b in range(size):
                    entry, weight = inverse[slot, a, b], product[0, a, b]
                    first, second = entry.real * weight.imag, entry.imag * weight.real
                    total += (1 if i == k else 2) * (first + second)
                    error_estimate += _EPSILON * (abs(first) + abs(second))
                if i == k:
                    error_estimate += error[k, a] * abs(product[0, a, a].real)
    return total, error_estimate
