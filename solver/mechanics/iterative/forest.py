"""The trees of one rank: their matrix, its factor, and their response to the extension of the half springs.

Every row includes the square root of its spring's stiffness. With the beam rows B, the half spring rows H,
and imposed extensions e and h, twice the energy is |B u + e|^2 + |H u + h|^2, and the matrix is M = B'B +
H'H.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from solver.core.arrays import Floats, Integers
from solver.core.heartbeat import send_heartbeat
from solver.errors import RunError
from solver.mechanics.connectivity import label_components
from solver.mechanics.dim3.condensation import build_condensed_springs
from solver.mechanics.dim3.springs import expand_springs
from solver.mechanics.elements import find_free_pairs, renumber_nodes
from solver.mechanics.iterative.partition import Subdomain
from solver.mechanics.parameters import Beam
from solver.numerics.block_ldl import factorise_ldl, solve_ldl
from solver.numerics.block_pattern import Indices, Pattern, analyse_pattern, compute_column_counts
from solver.numerics.jit import kernel
from solver.numerics.memory import require_memory
from solver.numerics.petsc import compute_dissection_order
from solver.numerics.selected_inversion import invert_selected

# The stiffness cap over the network's stiffness between two contacts, and its minimum over a filament's axial
# stiffness there. For actin both give about 1e8 pN/um. There is no refinement, and both the cap's error and
# the rounding error are negligible from a tenth of that value to a hundred times it.
NETWORK_CAP = 1e5
AXIAL_CAP = 100
BYTES_PER_BEAM = 900  # of the uncondensed trees, without the factor
BYTES_PER_BLOCK = 2 * 36 * 8  # of the factor and its selected inverse
MEMORY_HINT = "Analyse a narrower or thinner sample, or spread it over several machines with --ranks-per-run."


class _Rows(NamedTuple):
    values: Floats  # (element, end, spring, 6)
    nodes: Integers  # (element, end), indices of free nodes, or -1

    def apply(self, displacement: Floats, imposed: Floats) -> Floats:
        """Return the flat extensions: the rows times `displacement`, plus `imposed`."""
        extension = imposed.copy()
        _add_extensions(self.values, self.nodes, displacement, extension)
        return extension


class Forest:
    """The condensed and factorised trees of `subdomain`, whose beams have the constants `beam`.

    Attributes:
        height: The height of each free node, in um.
        half_dof: The global contact dof of each half spring, in the order of the rows of H.
        half_sign: Its sign in that order, as in `Subdomain`.
        half_root: The square root of a half spring's stiffness.
    """

    def __init__(self, subdomain: Subdomain, beam: Beam) -> None:
        trees, node_count = subdomain.trees, len(subdomain.trees.position)
        assert trees.joints is not None
        description = f"a subdomain of {len(trees.beam_nodes):,} beams"
        require_memory(BYTES_PER_BEAM * len(trees.beam_nodes), description, MEMORY_HINT)
        has_contact = np.bincount(subdomain.half_node, minlength=node_count) > 0
        length_scale = float(subdomain.bounds.size.max())
        elements = expand_springs(
            build_condensed_springs(trees, beam, trees.fixed | has_contact, length_scale)
        )
        send_heartbeat()

        is_used = has_contact | (np.bincount(elements.nodes.ravel(), minlength=node_count) > 0)
        free_nodes = np.flatnonzero(is_used & ~trees.fixed)
        free_nodes = free_nodes[
            _order_nodes(len(free_nodes), find_free_pairs(elements.nodes, free_nodes, node_count))
        ]
        self.height: Floats = trees.position[free_nodes, 2]

        cap = _compute_stiffness_cap(beam, trees.joints.contact_stiffness, subdomain.bounds.contact_spacing)
        elements.rows[:] *= np.sqrt(np.minimum(elements.stiffness, cap))[:, None, :, None]
        self._elements = elements
        self._beams = _Rows(elements.rows, renumber_nodes(elements.nodes, free_nodes, node_count))

        # The half springs are sorted by node, so that each product reads the displacement in order.
        half_nodes = renumber_nodes(subdomain.half_node, free_nodes, node_count)
        order = np.argsort(half_nodes)
        self.half_dof, self.half_sign = subdomain.half_dof[order], subdomain.half_sign[order]
        self.half_root = float(np.sqrt(2 * trees.joints.contact_stiffness))
        # Each measures the motion of the contact's midpoint, as if that were rigidly attached to its node.
        axis, half_gap = self.half_root * subdomain.half_axis[order], subdomain.half_gap[order] / 2
        rows = np.hstack([self.half_sign[:, None] * axis, np.cross(axis, half_gap)])
        self._halves = _Rows(rows.reshape(-1, 1, 1, 6), half_nodes[order].reshape(-1, 1))
        self._half_axis, self._half_rise = axis, half_gap[:, 2]
        self._displacement = np.zeros(6 * len(free_nodes))
        self._factorise_matrix(description)

    def _factorise_matrix(self, description: str) -> None:
        node_count, nodes = len(self.height), self._beams.nodes
        is_edge = (nodes[:, 0] >= 0) & (nodes[:, 1] >= 0) & (nodes[:, 0] != nodes[:, 1])
        edges = nodes[is_edge].astype(np.int64)
        self._tree = label_components(node_count, edges)
        block_count = int(compute_column_counts(node_count, edges).sum(dtype=np.int64))
        require_memory(BYTES_PER_BEAM * len(nodes) + BYTES_PER_BLOCK * block_count, description, MEMORY_HINT)
        self._pattern = pattern = analyse_pattern(node_count, edges, 6, np.arange(node_count))
        self._factor = pattern.allocate_values()
        edge_slot = np.zeros(len(nodes), np.uint32)
        edge_slot[is_edge] = pattern.edge_slot
        for rows in (self._beams, self._halves):
            _add_blocks(rows.values, rows.nodes, pattern.node_slot, edge_slot, self._factor)
        send_heartbeat()
        if factorise_ldl(pattern, self._factor) != 0:
            raise RunError(
                "the stiffness matrix of the filament trees is not positive definite in double precision. "
                'Set linear_solver = "direct".'
            )

    def compute_affine_extensions(self, axis: int) -> tuple[Floats, Floats]:
        """Return e and h for the affine displacement along `axis` at unit strain."""
        beam_extension = self._elements.compute_affine_extensions(np.eye(3)[axis])
        return beam_extension, self._half_axis[:, axis] * self._half_rise

    def relax_half_springs(self, half_extension: Floats) -> Floats:
        """Return H u + h at the energy minimum for h = `half_extension` and e = 0."""
        displacement = self._displacement
        displacement.fill(0)
        _subtract_forces(*self._halves, half_extension, displacement)
        solve_ldl(self._pattern, self._factor, displacement)
        return self._halves.apply(displacement, half_extension)

    def minimise_energy(self, beam_extension: Floats, half_extension: Floats) -> tuple[float, Floats, Floats]:
        """Return twice the minimum energy for e and h, and u as (node, dof) and H u + h at that minimum."""
        displacement = np.zeros_like(self._displacement)
        _subtract_forces(*self._beams, beam_extension, displacement)
        _subtract_forces(*self._halves, half_extension, displacement)
        solve_ldl(self._pattern, self._factor, displacement)
        beam_extension = self._beams.apply(displacement, beam_extension)
        half_extension = self._halves.apply(displacement, half_extension)
        work = beam_extension @ beam_extension + half_extension @ half_extension
        return float(work), displacement.reshape(-1, 6), half_extension

    def compute_sensitivity(self, weights: Floats) -> Floats:
        """Return the derivative -H M^-1 c of c . u with respect to h, for the (node, dof) `weights` c."""
        adjoint = -weights.ravel()
        solve_ldl(self._pattern, self._factor, adjoint)
        return self._halves.apply(adjoint, np.zeros(len(self._half_rise)))

    def compute_half_spring_stiffness(self) -> Floats:
        """Return the part of diag(S) that each half spring contributes, over its own stiffness.

        With the force g = sign H' that a unit contact dof exerts through a half spring, that is 1 - g' M^-1
        g, less g' M^-1 g2 if the other half g2 of its contact acts on the same tree.
        """
        inverse = self._factor.copy()
        invert_selected(self._pattern, inverse)
        order, partner = np.argsort(self.half_dof), np.full(len(self.half_dof), -1)
        is_pair = np.diff(self.half_dof[order]) == 0
        first, second = order[:-1][is_pair], order[1:][is_pair]
        partner[first], partner[second] = second, first
        forces, nodes = self.half_sign[:, None] * self._halves.values[:, 0, 0], self._halves.nodes[:, 0]
        tree = np.append(self._tree, -1)[nodes]
        partner[tree[partner] != tree] = -1
        return 1 - _compute_compliances(self._pattern, self._factor, inverse, forces, nodes, partner)


def _compute_stiffness_cap(beam: Beam, contact_stiffness: float, contact_spacing: float) -> float:
    """Return the upper limit (force/um) of a spring, in a network with `contact_spacing` (um)."""
    axial, bending = beam.axial_stiffness / contact_spacing, beam.bending_stiffness / contact_spacing**3
    return max(AXIAL_CAP * axial, NETWORK_CAP * max(bending, min(axial, contact_stiffness)))


def _order_nodes(node_count: int, edges: Integers) -> Integers:
    """Return an elimination order. For a forest it is reverse breadth-first, which causes no fill."""
    if not len(edges):
        return np.arange(node_count)
    edges = edges[edges[:, 0] != edges[:, 1]].astype(np.int64)
    cycle_count = len(edges) - node_count + label_components(node_count, edges).max() + 1
    if cycle_count:  # traced filaments can have a branch joint at both ends
        return compute_dissection_order(node_count, edges)
    graph = csr_array((np.ones(len(edges), np.int8), edges.T), shape=(node_count, node_count))
    return np.asarray(reverse_cuthill_mckee(graph), np.int64)


@kernel
def _add_blocks(
    rows: Floats, nodes: Integers, node_slot: Indices, edge_slot: Indices, blocks: Floats
) -> None:
    # M[a, b] += rows[a]' rows[b], for the free ends a and b of an element with node a >= node b
    for element in range(len(rows)):
        for a in range(rows.shape[1]):
            for b in range(rows.shape[1]):
                if not nodes[element, a] >= nodes[element, b] >= 0:
                    continue
                is_diagonal = nodes[element, a] == nodes[element, b]
                slot = node_slot[nodes[element, a]] if is_diagonal else edge_slot[element]
                for i in range(6):
                    for j in range(6):
                        product = 0.0
                        for spring in range(rows.shape[2]):
                            product += rows[element, a, spring, i] * rows[element, b, spring, j]
                        blocks[slot, i, j] += product


@kernel
def _compute_compliances(
    pattern: Pattern, factor: Floats, inverse: Floats, forces: Floats, nodes: Integers, partner: Integers
) -> Floats:
    """Return g' Z (g + g2) for each of `forces` g on `nodes`, with Z = M^-1 and g2 its `partner`, if any."""
    column_start = pattern.column_start
    compliances = np.zeros(len(nodes))
    pair = np.empty((2, 6))
    for half in range(len(nodes)):
        for other in (half, partner[half]):
            if other < 0 or nodes[half] < 0:
                continue
            for dof in range(6):
                pair[0, dof] = forces[half, dof]
                pair[1, dof] = forces[other, dof]
            # Move the earlier force to its parent, g = -L[parent, node] L[node, node]^-1 g, until both act on
            # one node. A node in a cycle has several parents, and the term is then left out.
            first, second = nodes[half], nodes[other]
            while (
                first != second
                and column_start[min(first, second) + 1] - column_start[min(first, second)] == 2
            ):
                side, slot = int(second < first), column_start[min(first, second)]
                for i in range(6):
                    for j in range(i):
                        pair[side, i] -= factor[slot, i, j] * pair[side, j]
                reduced = (
                    pair[side, 0],
                    pair[side, 1],
                    pair[side, 2],
                    pair[side, 3],
                    pair[side, 4],
                    pair[side, 5],
                )
                for i in range(6):
                    pair[side, i] = 0.0
                    for j in range(6):
                        pair[side, i] -= factor[slot + 1, i, j] * reduced[j]
                parent = np.int32(pattern.rows[slot + 1])
                first, second = (first, parent) if side else (parent, second)
            if first == second:
                for i in range(6):
                    for j in range(6):
                        compliances[half] += pair[0, i] * inverse[column_start[first], i, j] * pair[1, j]
    return compliances


@kernel
def _add_extensions(rows: Floats, nodes: Integers, displacement: Floats, extension: Floats) -> None:
    # extension += rows displacement
    spring_count = rows.shape[2]
    for element in range(len(rows)):
        for end in range(rows.shape[1]):
            node = nodes[element, end]
            if node < 0:
                continue
            for spring in range(spring_count):
                product = 0.0
                for dof in range(6):
                    product += rows[element, end, spring, dof] * displacement[6 * node + dof]
                extension[spring_count * element + spring] += product


@kernel
def _subtract_forces(rows: Floats, nodes: Integers, extension: Floats, force: Floats) -> None:
    # force -= rows' extension
    spring_count = rows.shape[2]
    for element in range(len(rows)):
        for end in range(rows.shape[1]):
            node = nodes[element, end]
            if node < 0:
                continue
            for spring in range(spring_count):
                value = extension[spring_count * element + spring]
                for dof in range(6):
                    force[6 * node + dof] -= rows[element, end, spring, dof] * value
