"""The degrees of freedom (dofs) and matrices of a frame.

Two crossings can be arbitrarily close, and the rounding error in 12 EI/L^3 of the short beam between them
acts as a spurious spring to the ground. Assembled matrices therefore limit each spring to a stiffness cap,
and each analysis corrects for the cap where it can, spring by spring.
"""

from functools import cached_property

import numpy as np
from scipy.sparse import bsr_array

from solver.core.arrays import Booleans, Floats, Integers
from solver.errors import RunError
from solver.mechanics.dim2 import discretisation as discretisation_2d
from solver.mechanics.dim3 import discretisation as discretisation_3d
from solver.mechanics.dim3.springs import BYTES_PER_ELEMENT, MEMORY_HINT
from solver.mechanics.elements import Discretisation, Elements, find_free_pairs, renumber_nodes
from solver.mechanics.parameters import ACTIN_BEAM, PAPER_BEAM, Beam
from solver.network.filaments import compute_norms
from solver.network.frames import Frame
from solver.numerics.block_ldl import factorise_ldl, solve_ldl
from solver.numerics.block_pattern import (
    Numbers,
    Pattern,
    analyse_pattern,
    compute_column_counts,
    scatter_blocks,
)
from solver.numerics.memory import require_memory
from solver.numerics.petsc import Operator

# The cap relative to the frame's static stiffness, and relative to a beam's inertia at omega^2. Each balances
# the error that the cap causes against the rounding error that it prevents.
STATIC_CAP = 1e10
DYNAMIC_CAP = 1e9
BYTES_PER_FACTOR_ENTRY = 10  # of a 3D factor, including its padding and workspace

DISCRETISATIONS: dict[int, Discretisation] = {2: discretisation_2d, 3: discretisation_3d}


def get_default_beam(frame: Frame) -> Beam:
    """Return actin's beam constants for crosslinked 3D filaments, and the paper's for any other frame."""
    return ACTIN_BEAM if frame.joints else PAPER_BEAM


class Structure:
    """The finite-element model of a frame. The dofs are the translations and rotations of each free node.

    Args:
        frame: The beams, supports and loads.
        beam: The constants of every beam. The default is that of `get_default_beam`.
        reference: The structure of the same frame before it moved or more nodes were clamped. Its node
            order and support distances are reused.
        elements: Elements that replace those of the frame's beams. The structure then has no mass matrix.

    Attributes:
        free_nodes: The nodes that carry dofs, in the order of the dof vector.
        size: The number of dofs.
        length_scale: The longest path from a node to its nearest support, in um.
        springs: The stiffness of each spring, in force/um.
        extension: The matrix B, which maps dofs to spring extensions.
        nodal_force: The matrix B', which maps spring forces to forces on the dofs.
        load: The force vector F.
    """

    def __init__(
        self,
        frame: Frame,
        beam: Beam | None = None,
        reference: "Structure | None" = None,
        elements: Elements | None = None,
    ) -> None:
        self.frame, self.beam = frame, beam or get_default_beam(frame)
        self._discretisation = DISCRETISATIONS[frame.dimension]
        self.length = compute_norms(elements.vector) if elements else frame.beam_length
        if reference is None:
            _validate_frame(frame)
        self.elements = elements or self._discretisation.build_elements(frame, self.beam)
        if reference is None:
            self._support_distance: Floats = _compute_support_distances(frame, self.elements)
            candidates = self._discretisation.list_free_nodes(frame.fixed, self.elements.nodes)
        else:
            self._support_distance, candidates = reference._support_distance, reference.free_nodes
        self.length_scale = float(self._support_distance.max())
        self.free_nodes: Integers = candidates[~frame.fixed[candidates]]
        self.dofs_per_node = frame.dofs_per_node
        self.size = self.dofs_per_node * len(self.free_nodes)
        self.load = frame.load[self.free_nodes].ravel()
        self.springs = self.elements.stiffness.ravel()
        self.extension = self._stack_rows(self.elements.rows, self.elements.nodes)
        self.nodal_force = self.extension.T
        self._pattern: Pattern | None = None
        self._storage: dict[int, Numbers] = {}
        # The springs of the last call of assemble_blocks, and the blocks of their K
        self._stiffness_cache: tuple[Floats, tuple[Floats, ...]] | None = None

    @property
    def is_translation(self) -> Booleans:
        """A mask of the translations among the dofs of one node."""
        return np.arange(self.dofs_per_node) < self.frame.dimension

    def compute_capped_springs(self, omega_squared: float = 0, cap_scale: float = 1) -> Floats:
        """Return the spring stiffnesses to assemble near `omega_squared`, with the cap times `cap_scale`."""
        beam = self.beam
        static_cap = (
            STATIC_CAP * np.sqrt(beam.axial_stiffness * beam.bending_stiffness) / self.length_scale**2
        )
        dynamic_cap = DYNAMIC_CAP * omega_squared * beam.mass_per_length * self.length.mean()
        # An integer, so that neighbouring frequencies use the same K.
        decades = np.rint(np.log10(max(dynamic_cap / static_cap, 1)))
        # A frame is stiffer near its supports, so the cap is higher there.
        cap = cap_scale * static_cap * np.maximum(self.length_scale / self._support_distance, 10**decades)
        if self.elements.cap < np.inf:
            cap = np.minimum(cap, cap_scale * max(self.elements.cap, dynamic_cap))
        limits = self._discretisation.compute_spring_caps(cap, self.length, self.length_scale)
        return np.minimum(self.springs, limits.ravel())

    def compute_corrected_springs(self, capped: Floats) -> Floats:
        """Return the stiffnesses that give the solution for `capped` its true energy, to first order."""
        return capped * (2 - capped / self.springs)

    @cached_property
    def node_order(self) -> Integers:
        """The order of elimination, as indices into `free_nodes`."""
        return self._discretisation.compute_elimination_order(len(self.free_nodes), self._node_pairs)

    @cached_property
    def factor_entry_count(self) -> int:
        """The number of entries in the block factor of K."""
        counts = compute_column_counts(len(self.free_nodes), np.argsort(self.node_order)[self._node_pairs])
        return self.dofs_per_node**2 * int(counts.sum(dtype=np.int64))

    def require_memory(self, factor_count: int = 1, entry_count: int | None = None) -> None:
        """Raise `RunError` unless `factor_count` real factors of `entry_count` entries fit in memory."""
        if self.frame.dimension == 2:  # the input limits keep a 2D factor small
            return
        factor_bytes = BYTES_PER_FACTOR_ENTRY * factor_count * (entry_count or self.factor_entry_count)
        required_bytes = factor_bytes + BYTES_PER_ELEMENT * len(self.elements.nodes)
        require_memory(required_bytes, f"a frame with {self.size:,} degrees of freedom", MEMORY_HINT)

    def assemble_stiffness(self, springs: Floats) -> bsr_array:
        """Return K = B' diag(springs) B (Eq. 20 of the actin paper)."""
        return _compute_gram_matrix(self.extension, springs)

    @cached_property
    def mass(self) -> bsr_array:
        """The consistent mass matrix M (Eq. 26 of the actin paper). Joints have no mass."""
        frame, beam_mass = self.frame, self.beam.mass_per_length * self.length
        if frame.joints:
            beam_mass = beam_mass * frame.is_filament
        inertia_rows = self._discretisation.build_inertia_rows(frame.beam_vector, self.beam)
        rows = self._stack_rows(inertia_rows, frame.beam_nodes)
        return _compute_gram_matrix(rows, np.repeat(beam_mass, rows.blocksize[0]))

    def scatter_to_nodes(self, dofs: Numbers) -> Numbers:
        """Return a dof vector as (node, dof), in the frame's node order and with zeros at the supports."""
        field = np.zeros((len(self.frame.position), self.dofs_per_node), dofs.dtype)
        field[self.free_nodes] = dofs.reshape(-1, self.dofs_per_node)
        return field

    def assemble_blocks(self, springs: Floats, omega_squared: float = 0) -> tuple[Floats, Floats]:
        """Return the node blocks and the edge blocks of K - omega^2 M, for `scatter_blocks`."""
        self.require_memory()
        if self._stiffness_cache is None or not np.array_equal(self._stiffness_cache[0], springs):
            self._stiffness_cache = springs, self._split_blocks(self.assemble_stiffness(springs))
        node_blocks, edge_blocks = self._stiffness_cache[1]
        if not omega_squared:
            return node_blocks, edge_blocks
        node_mass, edge_mass = self._mass_blocks
        return node_blocks - omega_squared * node_mass, edge_blocks - omega_squared * edge_mass

    @property
    def pattern(self) -> Pattern:
        """The layout of the block LDL^T, once `assemble_blocks` has run."""
        assert self._pattern is not None
        return self._pattern

    def get_storage(self, index: int, dtype: type) -> Numbers:
        """Return the persistent array `index` in the shape of a factor.

        For a sweep over frequencies, the page faults of new arrays would take a fifth of the time.
        """
        if index not in self._storage:
            self._storage[index] = self.pattern.allocate_values(complex)
        storage = self._storage[index]
        return storage.reshape(-1).view(dtype)[: storage.size].reshape(storage.shape)

    def create_block_solver(self) -> Operator:
        """Return the map F -> K^-1 F for the capped springs, from the block LDL^T.

        For the many small factorisations of a 2D frame this is faster than PETSc.
        """
        blocks = self.assemble_blocks(self.compute_capped_springs())
        pattern, values = self.pattern, self.pattern.allocate_values()
        scatter_blocks(pattern, *blocks, values)
        if factorise_ldl(pattern, values) != 0:
            raise RunError("the stiffness matrix is not positive definite in double precision.")

        def solve_system(load: Floats) -> Floats:
            displacement = load.copy()
            solve_ldl(pattern, values, displacement)
            return displacement

        return solve_system

    @property
    def _node_pairs(self) -> np.ndarray:
        return find_free_pairs(self.elements.nodes, self.free_nodes, len(self.frame.position))

    @cached_property
    def _mass_blocks(self) -> tuple[Floats, ...]:
        return self._split_blocks(self.mass)

    def _split_blocks(self, matrix: bsr_array) -> tuple[Floats, ...]:
        """Return the diagonal and the upper blocks of `matrix`. The first call sets the factor's pattern."""
        nodes = np.arange(len(self.free_nodes))
        row, column = np.repeat(nodes, np.diff(matrix.indptr)), matrix.indices
        is_upper = row < column
        if self._pattern is None:
            pairs = np.column_stack([row[is_upper], column[is_upper]])
            self._pattern = analyse_pattern(len(nodes), pairs, matrix.blocksize[0], self.node_order)
        return matrix.data.compress(row == column, axis=0), matrix.data.compress(is_upper, axis=0)

    def _stack_rows(self, rows: Floats, nodes: Integers) -> bsr_array:
        """Return the (element, end, row, dof) `rows` at `nodes` as one sparse matrix on the dofs."""
        columns = renumber_nodes(nodes, self.free_nodes, len(self.frame.position)).ravel()
        is_free = columns >= 0
        row_starts = np.zeros(len(nodes) + 1, np.int32)
        row_starts[1:] = np.cumsum(is_free)[1::2]
        blocks = rows.reshape(len(columns), *rows.shape[2:]).compress(is_free, axis=0)
        return bsr_array(
            (blocks, columns[is_free], row_starts), shape=(rows.shape[2] * len(nodes), self.size)
        )


def _compute_gram_matrix(rows: bsr_array, weights: Floats) -> bsr_array:
    """Return rows' diag(weights) rows."""
    roots = np.repeat(np.sqrt(weights).reshape(-1, rows.blocksize[0], 1), np.diff(rows.indptr), axis=0)
    scaled = bsr_array((rows.data * roots, rows.indices, rows.indptr), shape=rows.shape)
    gram = scaled.T @ scaled
    gram.sort_indices()
    return gram


def _validate_frame(frame: Frame) -> None:
    """Raise `RunError` if `frame` has no free node, a non-finite value or a beam of zero length."""
    if frame.fixed.all():
        raise RunError(
            "the frame has no free node: all are clamped, "
            f"and the highest is at {'xyz'[frame.dimension - 1]} = {frame.height:g}."
        )
    if not (np.isfinite(frame.beam_length).all() and np.isfinite(frame.load).all()):
        raise RunError("the frame has a position or a load that is not finite.")
    is_degenerate = frame.is_filament & (frame.beam_length == 0)
    if is_degenerate.any():
        raise RunError(f"beam {is_degenerate.argmax()} has zero length.")


def _compute_support_distances(frame: Frame, elements: Elements) -> Floats:
    """Return the path length (um) from the farther end of each element to its nearest support."""
    node_distance = frame.compute_support_distances()
    max_distance = node_distance.max()
    if np.isinf(max_distance):
        raise RunError(
            f"the frame is not supported: no beams connect node {node_distance.argmax()} to a fixed node."
        )
    farther_end = np.maximum(*np.append(node_distance, 0)[elements.nodes.T])
    return np.maximum(
        farther_end, np.clip(compute_norms(elements.vector), 1e-30 * max_distance, max_distance)
    )
