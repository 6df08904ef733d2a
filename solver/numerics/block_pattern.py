"""The layout of a sparse symmetric matrix and its factor, with a block for each node and edge of a graph."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csc_array
from scipy.sparse.linalg import spilu

from solver.core.arrays import Integers
from solver.numerics.jit import kernel

# Unsigned, so that compiled code need not test for negative indices.
Indices = NDArray[np.uint32]
Numbers = NDArray[Any]

BLOCK_SIZES = (2, 3, 6)
# In blocks. BLAS gains nothing on a smaller supernode, and a wider one has too much scalar work inside.
_MIN_SUPERNODE_WIDTH, _MAX_SUPERNODE_WIDTH, _MIN_SUPERNODE_DEPTH = 4, 20, 32


class Pattern(NamedTuple):
    """The storage layout of a factor. Rows and columns are numbered in elimination order.

    Column j occupies the slots from `column_start[j]` to `column_start[j + 1]`: its diagonal block, then the
    blocks below it by ascending row. A caller may assemble directly into `values[node_slot[n]]` and
    `values[edge_slot[e]]`. The row of an edge's block is the endpoint that is eliminated last.

    A supernode is a range of columns with the same rows below the range, so it is a dense matrix.
    """

    order: Indices  # the node of each column
    column_start: Indices
    rows: Indices  # the row of each slot
    supernode_start: Indices  # the first column of each column's supernode
    supernode_end: Indices  # one past its last column; the column count, outside any supernode
    node_slot: Indices
    edge_slot: Indices
    edge_is_transposed: NDArray[np.bool_]  # the edge's first node is eliminated first
    block: tuple[int, ...]  # its length is the block size, as a compile-time constant for unrolling

    def allocate_values(self, dtype: DTypeLike = float) -> Numbers:
        """Return zeroed storage for one matrix or its factor, with the axes (slot, row, column)."""
        return np.zeros((len(self.rows), len(self.block), len(self.block)), dtype)


def analyse_pattern(
    node_count: int, edge_nodes: Integers, block_size: int, order: Integers | None = None
) -> Pattern:
    """Run the symbolic factorisation of a graph.

    Args:
        node_count: The number of nodes.
        edge_nodes: Two distinct nodes for each edge. Edges may repeat.
        block_size: The dofs of a node: 2, 3 or 6.
        order: The nodes in elimination order. By default, the minimum degree order.
    """
    if block_size not in BLOCK_SIZES:
        raise ValueError(f"block_size must be one of {BLOCK_SIZES}, not {block_size}")
    if order is None:
        order = compute_minimum_degree_order(node_count, edge_nodes)
    column_of = np.empty(node_count, np.int64)
    column_of[order] = np.arange(node_count)
    first, second = column_of[edge_nodes].T
    by_row, row_start, columns = _build_lower_triangle(node_count, first, second)
    parent, block_counts = _build_elimination_tree(row_start, columns)
    column_start, rows, sorted_slots = _compute_fill(row_start, columns, parent, block_counts)
    edge_slot = np.empty_like(sorted_slots)
    edge_slot[by_row] = sorted_slots
    return Pattern(
        order.astype(np.uint32),
        column_start,
        rows,
        *_find_supernodes(column_start, rows),
        node_slot=column_start[column_of],
        edge_slot=edge_slot,
        edge_is_transposed=first < second,
        block=(0,) * block_size,
    )


def compute_column_counts(node_count: int, edge_nodes: Integers) -> Indices:
    """Return the number of blocks in each column of the factor in natural order, without allocating it."""
    _, row_start, columns = _build_lower_triangle(node_count, *edge_nodes.astype(np.int64).T)
    return _build_elimination_tree(row_start, columns)[1]


def _build_lower_triangle(
    count: int, first: Integers, second: Integers
) -> tuple[Integers, Integers, Integers]:
    """Return the lower triangle in CSR form: the edges sorted by row, the row starts and the columns."""
    columns, rows = np.minimum(first, second), np.maximum(first, second)
    by_row = np.argsort(rows, kind="stable")
    return by_row, np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=count))]), columns[by_row]


def compute_minimum_degree_order(node_count: int, edge_nodes: Integers) -> Integers:
    """Return the nodes in a fill-reducing elimination order (multiple minimum degree)."""
    nodes = np.arange(node_count)
    first, second = edge_nodes.T
    entries = np.concatenate([np.ones(len(edge_nodes)), np.full(node_count, 1e9)])
    coordinates = [
        np.append(pick(first, second), nodes).astype(np.int32) for pick in (np.minimum, np.maximum)
    ]
    # SciPy offers SuperLU's ordering only with a factor. An incomplete one that drops everything is cheap.
    factor = spilu(
        csc_array((entries, coordinates), shape=(node_count, node_count)),
        drop_tol=1,
        fill_factor=1,
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        relax=1,
        panel_size=1,
        options={"SymmetricMode": True},
    )
    return np.argsort(factor.perm_c)


@kernel
def _build_elimination_tree(row_start: Integers, columns: Integers) -> tuple[Indices, Indices]:
    """Return each column's parent and block count. Row i of L is the union of the paths from A's row to i."""
    count = len(row_start) - 1
    parent = np.empty(count, np.uint32)
    last_row = np.empty(count, np.uint32)
    block_counts = np.empty(count, np.uint32)
    for row in range(count):
        parent[row] = last_row[row] = row
        block_counts[row] = 1
        for entry in range(row_start[row], row_start[row + 1]):
            column = columns[entry]
            while last_row[column] != row:
                if parent[column] == column:
                    parent[column] = row
                last_row[column] = row
                block_counts[column] += 1
                column = parent[column]
    return parent, block_counts


@kernel
def _compute_fill(
    row_start: Integers, columns: Integers, parent: Indices, block_counts: Indices
) -> tuple[Indices, Indices, Indices]:
    """Return the factor's column starts, the row of each slot, and the slot of each matrix entry."""
    count = len(parent)
    column_start = np.empty(count + 1, np.uint32)
    column_start[0] = 0
    for row in range(count):
        column_start[row + 1] = column_start[row] + block_counts[row]

    rows = np.empty(column_start[count], np.uint32)
    last_slot = np.empty(count, np.uint32)
    entry_slot = np.empty(len(columns), np.uint32)
    for row in range(count):
        last_slot[row] = column_start[row]
        rows[last_slot[row]] = row
        for entry in range(row_start[row], row_start[row + 1]):
            column = columns[entry]
            while rows[last_slot[column]] != row:
                last_slot[column] += 1
                rows[last_slot[column]] = row
                column = parent[column]
            entry_slot[entry] = last_slot[columns[entry]]
    return column_start, rows, entry_slot


@kernel
def _find_supernodes(column_start: Indices, rows: Indices) -> tuple[Indices, Indices]:
    """Return the start and the end of each column's supernode, as `Pattern` stores them."""
    count = len(column_start) - 1
    supernode_start, supernode_end = np.empty(count, np.uint32), np.empty(count, np.uint32)
    first = 0
    for end in range(1, count + 1):
        depth = column_start[end] - column_start[end - 1] - 1
        next_is_parent = depth > 0 and rows[column_start[end - 1] + 1] == end
        has_same_rows = next_is_parent and depth == column_start[end + 1] - column_start[end]
        if has_same_rows and end - first < _MAX_SUPERNODE_WIDTH:
            continue
        is_supernode = end - first >= _MIN_SUPERNODE_WIDTH and depth >= _MIN_SUPERNODE_DEPTH
        for column in range(first, end):
            supernode_start[column], supernode_end[column] = first, end if is_supernode else count
        first = end
    return supernode_start, supernode_end


@kernel
def scatter_blocks(pattern: Pattern, node_blocks: Numbers, edge_blocks: Numbers, values: Numbers) -> None:
    """Set `values` to the matrix with A[n, n] = node_blocks[n] and A[first, second] = edge_blocks[e]."""
    size = len(pattern.block)
    values.fill(0)
    for node, slot in enumerate(pattern.node_slot):
        for a in range(size):
            for b in range(size):
                values[slot, a, b] = node_blocks[node, a, b]
    for edge, slot in enumerate(pattern.edge_slot):
        is_transposed = pattern.edge_is_transposed[edge]
        for a in range(size):
            for b in range(size):
                values[slot, a, b] += edge_blocks[edge, b, a] if is_transposed else edge_blocks[edge, a, b]
