"""Sparse LDL^T of a symmetric matrix with a block of size 2, 3 or 6 for each node and edge of a graph.

    pattern = analyse_pattern(node_count, edge_nodes, block_size)  # once for each graph
    values = pattern.allocate_values()                             # once for each factor
    scatter_blocks(pattern, node_blocks, edge_blocks, values)
    factorise_ldl(pattern, values)
    solve_ldl(pattern, values, vector)

The last three are kernels, which other kernels may call. The matrix is real or complex symmetric (not
Hermitian). There is no pivoting, which is stable for a definite matrix; otherwise, check the residual.
"""

from typing import Any

import numpy as np

from solver.numerics.block_pattern import Numbers, Pattern
from solver.numerics.block_products import subtract_product
from solver.numerics.jit import kernel
from solver.numerics.supernodes import subtract_supernode

BAD_PIVOT = -1


@kernel
def factorise_ldl(pattern: Pattern, values: Numbers) -> int:
    """Overwrite the matrix in `values` with L, and store D in place of L's unit diagonal.

    Returns:
        The number of negative pivots, which for a real matrix equals the number of negative eigenvalues,
        or BAD_PIVOT if a pivot is zero or not finite.
    """
    size, column_count = len(pattern.block), len(pattern.order)
    column_start, rows, supernode_end = pattern.column_start, pattern.rows, pattern.supernode_end
    blocks = values.reshape((len(rows), size, size))  # a view whose block shape is a compile-time constant
    scaled = np.empty((1, size, size), values.dtype)
    reciprocals = np.empty(size, values.dtype)  # of the current column's pivots
    slot_of_row = np.empty(column_count, np.uint32)
    # Left-looking: each finished column is in the linked list of the next row in which it has a block.
    # The columns of a supernode are listed only within it, and then update all later columns at once.
    next_slot = np.empty(column_count, np.uint32)
    list_head = np.empty(column_count, np.uint32)
    list_next = np.empty(column_count, np.uint32)
    list_head.fill(column_count)
    negative_pivots = 0

    for column in range(column_count):
        diagonal, end = column_start[column], column_start[column + 1]
        for slot in range(diagonal, end):
            slot_of_row[rows[slot]] = slot

        # A[i, j] -= L[i, k] D[k] L[j, k]^T, for each finished column k with a block in row j
        source = list_head[column]
        while source != column_count:
            top, source_end = next_slot[source], column_start[source + 1]
            for b in range(size):
                for c in range(size):
                    scaled[0, c, b] = blocks[top, b, c] * blocks[column_start[source], c, c]
            for slot in range(top, source_end):
                subtract_product(pattern.block, blocks, slot_of_row[rows[slot]], blocks, slot, scaled, 0)
            next_source = list_next[source]
            if top + 1 < source_end and rows[top + 1] < supernode_end[source]:
                next_slot[source] = top + 1
                list_next[source] = list_head[rows[top + 1]]
                list_head[rows[top + 1]] = source
            source = next_source

        # One dof at a time: inverting the block would round off a soft direction beside a stiff one.
        for c in range(size):
            pivot = blocks[diagonal, c, c]
            if not 0 < abs(pivot.real) + abs(pivot.imag) < np.inf:
                return BAD_PIVOT
            negative_pivots += pivot.real < 0
            for b in range(size):
                scaled[0, c, b] = blocks[diagonal, b, c]
            reciprocals[c] = 1 / pivot
            for a in range(c + 1, size):
                blocks[diagonal, a, c] *= reciprocals[c]
                for b in range(c + 1, size):
                    blocks[diagonal, a, b] -= blocks[diagonal, a, c] * scaled[0, c, b]
        for slot in range(np.uint32(diagonal + 1), end):
            for a in range(size):
                for b in range(size):
                    entry = blocks[slot, a, b]
                    for c in range(b):
                        entry -= blocks[slot, a, c] * scaled[0, c, b]
                    blocks[slot, a, b] = entry * reciprocals[b]
        if column + 1 == supernode_end[column] < column_count:
            subtract_supernode(pattern, values, column)
        elif diagonal + 1 < end:
            next_slot[column] = diagonal + 1
            list_next[column] = list_head[rows[diagonal + 1]]
            list_head[rows[diagonal + 1]] = column
    return negative_pivots


@kernel
def solve_ldl(pattern: Pattern, values: Numbers, vector: Numbers) -> None:
    """Solve L D L^T x = b in place. `vector` is flat, in the graph's original node order."""
    size, column_count = len(pattern.block), len(pattern.order)
    order, column_start, rows = pattern.order, pattern.column_start, pattern.rows
    blocks = values.reshape((len(rows), size, size))
    width = min(size, 3)  # a node's dofs are processed in groups of this size
    x = np.empty((column_count, size), vector.dtype)
    for column in range(column_count):
        for a in range(size):
            x[column, a] = vector[order[column] * size + a]

    # L y = b
    for column in range(column_count):
        diagonal = column_start[column]
        for a in range(size):
            for c in range(a):
                x[column, a] -= blocks[diagonal, a, c] * x[column, c]
        for first_dof in range(0, size, 3):
            loaded = _load_dofs(x, column, first_dof, width)
            for slot in range(np.uint32(diagonal + 1), column_start[column + 1]):
                row = rows[slot]
                for a in range(size):
                    product = blocks[slot, a, first_dof] * loaded[0]
                    for c in range(1, width):
                        product += blocks[slot, a, first_dof + c] * loaded[c]
                    x[row, a] -= product

    # L^T x = y / D
    for column in range(column_count - 1, -1, -1):
        diagonal = column_start[column]
        for c in range(size):
            x[column, c] /= blocks[diagonal, c, c]
        for first_dof in range(size - width, -1, -3):
            first, second, third = _load_dofs(x, column, first_dof, width)
            for slot in range(np.uint32(diagonal + 1), column_start[column + 1]):
                for top in range(0, size, 3):
                    loaded = _load_dofs(x, rows[slot], top, width)
                    first -= _dot_block_column(blocks, slot, top, first_dof, loaded, width)
                    second -= _dot_block_column(blocks, slot, top, first_dof + 1, loaded, width)
                    third -= _dot_block_column(blocks, slot, top, first_dof + width - 1, loaded, width)
            for c in range(width - 1, -1, -1):
                entry = (first, second, third)[c]
                for a in range(first_dof + c + 1, size):
                    entry -= blocks[diagonal, a, first_dof + c] * x[column, a]
                x[column, first_dof + c] = vector[order[column] * size + first_dof + c] = entry


@kernel(forceinline=True, _nrt=False)
def _load_dofs(x: Numbers, row: int, first: int, width: int) -> tuple[Any, Any, Any]:
    """Load two or three dofs of a node into registers, so that writes to `x` do not force reloads."""
    return x[row, first], x[row, first + 1], x[row, first + width - 1]


@kernel(forceinline=True, _nrt=False)
def _dot_block_column(
    blocks: Numbers, slot: int, top: int, c: int, loaded: tuple[Any, Any, Any], width: int
) -> Any:
    """Return the dot product of `loaded` with column `c` of a block, from row `top` on."""
    product = blocks[slot, top, c] * loaded[0]
    for a in range(1, width):
        product += blocks[slot, top + a, c] * loaded[a]
    return product
