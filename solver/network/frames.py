"""Frames of straight beams in 2D or 3D, with their joints, supports and loads."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from solver.core.arrays import Booleans, Floats, Integers
from solver.errors import StudyError
from solver.network.filaments import compute_norms
from solver.network.validation import convert_to_floats, convert_to_integers, convert_to_rows

# The name of the load on each degree of freedom (dof) of a node, by dimension: forces, then moments
LOAD_COLUMNS = {2: ("fx", "fy", "mz"), 3: ("fx", "fy", "fz", "mx", "my", "mz")}


def compute_height_tolerance(heights: Floats) -> float:
    """Return the difference (um) below which two of `heights` are equal up to rounding, for any origin."""
    low, high = heights.min(), heights.max()
    return float(1e-11 * (high - low) + 8 * np.spacing(max(-low, high)))


class Joint(IntEnum):
    """The type of connection that a beam represents in a frame of 3D filaments."""

    NONE = 0  # a segment of a filament
    BRANCH = 1
    SLIDING = 2
    PINNED = 3
    RIGID = 4


class FrameJoints(NamedTuple):
    """The joint type of each beam, and the joint stiffnesses. A contact's beam vector is along its normal."""

    joint_type: Integers  # (beam), values of `Joint`
    contact_stiffness: float  # force/um
    branch_stiffness: float  # force um/rad

    def select_beams(self, is_kept: Booleans) -> "FrameJoints":
        """Return the joints of the beams where `is_kept` is true."""
        return self._replace(joint_type=self.joint_type[is_kept])


@dataclass(frozen=True, eq=False)
class Frame:
    """Straight beams that are rigidly joined where they share a node. The last coordinate is the height.

    Each beam stores its own vector, so the analyses need no special case for a periodic boundary.
    """

    position: Floats  # (node, dimension), um
    beam_nodes: Integers  # (beam, 2)
    beam_vector: Floats  # (beam, dimension), from the first node to the second, never wrapped
    fixed: Booleans  # (node), true if all dofs of the node are constrained
    load: Floats  # (node, dof), in the order of LOAD_COLUMNS
    joints: FrameJoints | None = None
    area: float | None = None  # um^2, the cross-section of a 3D network; by default its footprint area

    @classmethod
    def from_nodes(
        cls, position: ArrayLike, beam_nodes: ArrayLike, fixed: ArrayLike, load: ArrayLike = 0
    ) -> Self:
        """Build a non-periodic frame of rigidly joined beams, with supports and loads.

        Args:
            position: The coordinates of each node, in um.
            beam_nodes: The two node indices of each beam, counted from 0.
            fixed: For each node, whether it is clamped.
            load: For each node, the forces and then the moments, as in `frame.nodes`.

        Raises:
            StudyError: If an argument has the wrong shape, a value is not finite or an index is out of range.

        Example:
            >>> loads = [[0, 0, 0], [0, 0.003, 0]]
            >>> cantilever = solver.Frame.from_nodes([[0, 0], [1, 0]], [[0, 1]], [True, False], loads)
            >>> solver.analyse(cantilever)["displacement"].values[1, 1].round(6)
            np.float64(0.1)
        """
        points = convert_to_rows("position", position, ("x", "y"), ("x", "y", "z"))
        node_count, load_columns = len(points), LOAD_COLUMNS[points.shape[1]]
        pairs = convert_to_rows("beam_nodes", beam_nodes, ("a", "b"))
        node_pairs = convert_to_integers("beam_nodes", pairs, pairs.shape, 0, node_count - 1)
        is_fixed = (
            convert_to_integers("fixed", convert_to_floats("fixed", fixed).ravel(), (node_count,), 0, 1) == 1
        )
        loads = convert_to_floats("load", load)
        if loads.shape not in (
            (),
            (len(load_columns),),
            (1, len(load_columns)),
            (node_count, len(load_columns)),
        ):
            raise StudyError(
                f"load: should have a row of {', '.join(load_columns)} for each of the {node_count} nodes, "
                f"not shape {loads.shape}."
            )
        first_rows = np.unique(np.sort(node_pairs, axis=1) @ [node_count, 1], return_index=True)[1]
        if len(first_rows) < len(node_pairs):
            row = np.delete(np.arange(len(node_pairs)), first_rows)[0]
            raise StudyError(f"beam_nodes: row {row} repeats the beam of a previous row.")
        vectors = points[node_pairs[:, 1]] - points[node_pairs[:, 0]]
        return cls(points, node_pairs, vectors, is_fixed, np.full((node_count, len(load_columns)), loads))

    @property
    def dimension(self) -> int:
        """The number of coordinates of a node: 2 or 3."""
        return int(self.position.shape[1])

    @property
    def dofs_per_node(self) -> int:
        """The number of translations and rotations of a node: 3 in 2D and 6 in 3D."""
        return len(LOAD_COLUMNS[self.dimension])

    @cached_property
    def beam_length(self) -> Floats:
        """The length of each beam, in um."""
        return compute_norms(self.beam_vector)

    @cached_property
    def is_filament(self) -> Booleans:
        """Whether each beam is a filament segment and not a joint."""
        return self.joints.joint_type == Joint.NONE if self.joints else np.ones(len(self.beam_nodes), bool)

    @property
    def height(self) -> float:
        """The height of the highest node, in um."""
        return float(self.position[:, -1].max())

    @property
    def base(self) -> float:
        """The height of the lowest node, in um."""
        return float(self.position[:, -1].min())

    def select_beams(self, is_kept: Booleans) -> Self:
        """Return the frame of the beams where `is_kept` is true, with unused nodes removed."""
        beam_nodes = self.beam_nodes[is_kept]
        is_used = np.bincount(beam_nodes.ravel(), minlength=len(self.position)) > 0
        return replace(
            self,
            position=self.position[is_used],
            beam_nodes=(np.cumsum(is_used) - 1)[beam_nodes],
            beam_vector=self.beam_vector[is_kept],
            fixed=self.fixed[is_used],
            load=self.load[is_used],
            joints=self.joints.select_beams(is_kept) if self.joints else None,
        )

    def compute_support_distances(self) -> Floats:
        """Return each node's shortest path length (um) along beams to a fixed node, or inf if it has none."""
        first, second = self.beam_nodes.T
        node_count = len(self.position)
        order = np.argsort(first, kind="stable")
        row_starts = np.concatenate([[0], np.cumsum(np.bincount(first, minlength=node_count))])
        graph = csr_array((self.beam_length[order], second[order], row_starts), shape=(node_count,) * 2)
        return dijkstra(graph, directed=False, indices=np.flatnonzero(self.fixed), min_only=True)


def compute_footprint_area(points: Floats) -> float:
    """Return the area (um^2) of the convex hull of 3D `points` projected on x, y. It is 0 for a line."""
    from scipy.spatial import ConvexHull, QhullError

    try:
        return float(ConvexHull(points[:, :2] - points[0, :2]).volume)
    except QhullError:
        return 0.0
