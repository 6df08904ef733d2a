"""Conversion of 3D filaments to a frame with a joint element at each branch and each contact."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from solver.core.arrays import Floats, Integers
from solver.core.heartbeat import send_heartbeat
from solver.errors import RunError
from solver.mechanics.boundary_conditions import apply_compression, create_unsupported_error
from solver.mechanics.connectivity import expand_counts, label_components, sort_along_segments
from solver.mechanics.dim3.branches import find_declared_branches, infer_branches
from solver.mechanics.dim3.contacts import PointPairs, find_contacts
from solver.mechanics.dim3.footprint import estimate_area
from solver.mechanics.dim3.neighbours import find_segment_pairs
from solver.mechanics.dim3.springs import find_underconstrained_nodes
from solver.mechanics.parameters import Compression, Joints
from solver.network.filaments import Filaments, wrap_points
from solver.network.frames import Frame, FrameJoints, Joint
from solver.network.join_tolerance import compute_exact_join_distance


class TopologyCounts3D(NamedTuple):
    """Counts from crosslinking. Each field is the result variable of the same name."""

    contacts: int
    branch_points: int
    loose_filaments: int
    floating_parts: int
    floating_beams: int
    empty_filaments: int


def join_filaments(
    filaments: Filaments, compression: Compression, join_distance: float, joints: Joints
) -> tuple[Frame, TopologyCounts3D]:
    """Return the frame of 3D `filaments`, and its topology counts.

    Each filament has its own nodes, at its ends, vertices and joints. Components that are not connected to
    the base are kept and clamped, since the plates of a slab may still attach to them.
    """
    exact_distance = compute_exact_join_distance(filaments)
    nonempty = filaments.select_segments(filaments.length > exact_distance)
    if not len(nonempty.segments):
        raise RunError("every filament has zero length, so there is no beam.")
    ordered = _sort_filaments(nonempty)
    branches, contacts = _find_joints(ordered, joints.distance, join_distance, exact_distance)
    send_heartbeat()
    position, node_filament, beam_nodes, beam_vector = _divide_into_beams(
        ordered, branches.concatenate(contacts), exact_distance
    )

    branch_count, contact_count = len(branches.gap), len(contacts.gap)
    joint_type = np.repeat(
        [Joint.NONE, Joint.BRANCH, Joint[joints.contact.upper()]],
        [len(beam_nodes) - branch_count - contact_count, branch_count, contact_count],
    )
    frame = apply_compression(position, beam_nodes, beam_vector, compression)
    if not frame.fixed.any():
        raise create_unsupported_error(compression.resolve_clamp_height(frame.base))
    component = label_components(len(position), beam_nodes)
    is_component_floating = np.bincount(component, frame.fixed) == 0
    is_floating = is_component_floating[component]
    frame.load[is_floating] = 0
    frame_joints = FrameJoints(joint_type, joints.contact_stiffness, joints.branch_stiffness)
    frame = replace(frame, fixed=frame.fixed | is_floating, joints=frame_joints)
    frame = replace(
        frame, area=estimate_area(frame) if filaments.box_width is None else filaments.box_width**2
    )
    return frame, TopologyCounts3D(
        contacts=contact_count,
        branch_points=branch_count,
        loose_filaments=len(np.unique(node_filament[find_underconstrained_nodes(frame)])),
        floating_parts=int(is_component_floating.sum()),
        floating_beams=int(is_floating[beam_nodes[:, 0]].sum()),
        empty_filaments=int(filaments.is_first.sum() - nonempty.is_first.sum()),
    )


def _sort_filaments(filaments: Filaments) -> Filaments:
    """Return the filaments in a canonical form, so that their input order and direction decide no tie.

    They are sorted by the mean height of their ends. Unless `mother` fixes their direction, they point
    upwards.
    """
    first_rows, last_rows = np.flatnonzero(filaments.is_first), np.flatnonzero(filaments.is_last)
    start, end = filaments.start[first_rows][:, [2, 0, 1]], filaments.end[last_rows][:, [2, 0, 1]]
    chord = end - start
    points_down = chord[np.arange(len(chord)), (chord != 0).argmax(axis=1)] < 0
    upward_chord = np.where(points_down[:, None], -chord, chord)
    order = np.lexsort(np.hstack([start + end, upward_chord]).T[::-1])

    filament, index = expand_counts((last_rows - first_rows + 1)[order])
    source = order[filament]
    is_reversed = points_down[source] & (filaments.mother is None)
    rows = np.where(is_reversed, last_rows[source] - index, first_rows[source] + index)
    segments = filaments.segments[rows]
    segments[is_reversed] = np.roll(segments[is_reversed], 3, axis=1)
    mother = None
    if filaments.mother is not None:
        mother = np.append(np.argsort(rows), -1)[filaments.mother[rows]]  # -1 selects the last entry
    return Filaments(segments, filaments.box_width, mother, filament)


def _find_joints(
    filaments: Filaments, contact_distance: float, join_distance: float, exact_distance: float
) -> tuple[PointPairs, PointPairs]:
    """Return the branches and the contacts."""
    radius = max(contact_distance, join_distance)
    pairs = find_segment_pairs(filaments, radius)
    if filaments.mother is None:
        branches, branch_rows = infer_branches(filaments, pairs, join_distance, exact_distance)
    else:
        branches, branch_rows = find_declared_branches(filaments, pairs, radius)
    send_heartbeat()
    has_branch = np.bincount(branch_rows, minlength=len(pairs.segments)) > 0
    return branches, find_contacts(filaments, pairs, has_branch, contact_distance)


def _divide_into_beams(
    filaments: Filaments, joints: PointPairs, tolerance: float
) -> tuple[Floats, Integers, Integers, Floats]:
    """Cut each segment at its joints. Cuts within `tolerance` (um) become one node.

    Returns:
        The position and the filament of each node; the nodes and the vector of each beam, and then of each
        joint.
    """
    length, direction = filaments.length, filaments.direction
    ends = np.arange(2 * len(length))
    segment = np.concatenate([ends // 2, joints.segments.ravel()])
    distance = np.concatenate([(ends % 2) * length[ends // 2], joints.distance.ravel()])
    order = sort_along_segments(segment, distance)
    segment, distance = segment[order], distance[order]
    spacing, filament = np.diff(distance), filaments.filament_index[segment]
    is_beam = (np.diff(segment) == 0) & (spacing > tolerance)
    is_new_node = np.append(True, is_beam | (np.diff(filament) != 0))
    node = np.cumsum(is_new_node) - 1
    unsorted_node = np.empty_like(node)
    unsorted_node[order] = node

    cuts, beams = np.flatnonzero(is_new_node), np.flatnonzero(is_beam)
    position = filaments.start[segment[cuts]] + distance[cuts, None] * direction[segment[cuts]]
    return (
        wrap_points(position, filaments.box_width),
        filament[cuts],
        np.vstack(
            [np.column_stack([node[beams], node[beams + 1]]), unsorted_node[len(ends) :].reshape(-1, 2)]
        ),
        np.vstack([spacing[beams, None] * direction[segment[beams]], joints.gap]),
    )
