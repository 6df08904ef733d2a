"""Conversion of 2D filaments to a frame with a rigid joint at each intersection."""

from typing import NamedTuple

import numpy as np

from solver.core.arrays import Booleans, Floats, Integers
from solver.errors import RunError
from solver.mechanics.boundary_conditions import apply_compression, create_unsupported_error
from solver.mechanics.connectivity import label_components, sort_along_segments
from solver.mechanics.dim2.contacts import CROSSING, Contacts, find_contacts
from solver.mechanics.parameters import Compression
from solver.network.filaments import Filaments
from solver.network.frames import Frame


class TopologyCounts2D(NamedTuple):
    """Counts from crosslinking. Each field is the result variable of the same name."""

    crossings: int
    branch_points: int
    t_junctions: int
    overlaps: int
    seam_beams: int
    floating_parts: int
    floating_beams: int
    empty_filaments: int


def join_filaments(
    filaments: Filaments, compression: Compression, join_distance: float
) -> tuple[Frame, TopologyCounts2D]:
    """Return the frame with a node at each end, branch point and crossing, and its topology counts.

    Points within `join_distance` (um) become one node. Components that are not connected to the base are
    dropped. Overlapping collinear filaments both remain, joined where the overlap begins and ends.
    """
    has_length = filaments.length > join_distance
    if not has_length.any():
        raise RunError(f"no filament is longer than join_distance = {join_distance:g}, so there is no beam.")
    nonempty = filaments if has_length.all() else filaments.select_segments(has_length)
    contacts = find_contacts(nonempty.segments, filaments.box_width, join_distance)
    position, beam_nodes, beam_vector = _divide_into_beams(nonempty, contacts, join_distance)

    clamp_height = compression.resolve_clamp_height(position[:, -1].min())
    compression = compression._replace(clamp_height=clamp_height)
    full_frame = apply_compression(position, beam_nodes, beam_vector, compression)
    component = label_components(len(position), beam_nodes)
    is_component_supported = np.bincount(component, weights=full_frame.fixed) > 0
    is_beam_supported = is_component_supported[component[beam_nodes[:, 0]]]
    if not is_beam_supported.any():
        raise create_unsupported_error(clamp_height)
    supported = full_frame.select_beams(is_beam_supported)
    # The highest node may have been dropped, which changes the loaded nodes.
    frame = apply_compression(supported.position, supported.beam_nodes, supported.beam_vector, compression)

    first_x, second_x = frame.position[frame.beam_nodes.T, 0]
    image_offset = np.abs(first_x + frame.beam_vector[:, 0] - second_x)
    return frame, TopologyCounts2D(
        *_count_joints(contacts, nonempty, join_distance),
        seam_beams=int(np.sum(image_offset > (filaments.box_width or np.inf) / 2)),
        floating_parts=int(np.sum(~is_component_supported)),
        floating_beams=len(beam_nodes) - len(frame.beam_nodes),
        empty_filaments=int(filaments.is_first.sum() - nonempty.is_first.sum()),
    )


def _divide_into_beams(
    filaments: Filaments, contacts: Contacts, tolerance: float
) -> tuple[Floats, Integers, Floats]:
    """Cut each segment at its contacts. Return the node positions, and each beam's nodes and vector."""
    length, direction = filaments.length, filaments.direction
    segment, distance, point = _sort_cut_points(contacts, length)
    spacing = np.diff(distance)
    is_same_segment = segment[1:] == segment[:-1]
    is_beam = is_same_segment & (spacing > tolerance)
    coincident_points = np.column_stack([point[:-1], point[1:]]).compress(is_same_segment & ~is_beam, axis=0)
    node = label_components(int(point.max()) + 1, coincident_points)[point]

    location = filaments.start[segment] + distance[:, None] * direction[segment]
    is_interior = (distance > 0) & (distance < length[segment])
    position, offset = _locate_nodes(node, location, is_interior, filaments.box_width)

    # Each beam must run exactly from node to node, or a rigid rotation would strain a closed loop.
    beams = np.flatnonzero(is_beam)
    beam_vector = direction.take(segment[beams], axis=0) * spacing[beams, None]
    beam_vector += offset[beams + 1] - offset[beams]
    has_length = np.hypot(*beam_vector.T) > 1e-3 * tolerance  # other filaments may have merged its two ends
    return position, np.column_stack([node[beams], node[beams + 1]])[has_length], beam_vector[has_length]


def _sort_cut_points(contacts: Contacts, length: Floats) -> tuple[Integers, Floats, Integers]:
    """Return the segment, distance along it and point index of every end and contact, sorted in that order.

    A contact appears once on each of its two segments, with the same point index.
    """
    ends = np.arange(2 * len(length))
    segment = np.concatenate([ends // 2, contacts.segments.ravel()])
    distance = np.concatenate([(ends % 2) * length[ends // 2], contacts.distance.ravel()])
    point = np.concatenate([ends, len(ends) + np.arange(contacts.segments.size) // 2])
    order = sort_along_segments(segment, distance)
    return segment[order], distance[order], point[order]


def _locate_nodes(
    node: Integers, location: Floats, is_interior: Booleans, box_width: float | None
) -> tuple[Floats, Floats]:
    """Return the position of each node, and the vector from each cut point to its node.

    A node lies at the mean of its cut points in the interior of segments, which keeps those straight. A node
    with none lies at the mean of its segment ends.
    """
    position = np.empty((node.max() + 1, location.shape[1]))
    position[node] = location
    offset = position[node] - location
    if box_width is not None:
        offset[:, 0] -= box_width * np.rint(offset[:, 0] / box_width)
    weight = is_interior | (np.bincount(node, is_interior)[node] == 0)
    mean_offset = np.column_stack([np.bincount(node, weight * component) for component in offset.T])
    mean_offset /= np.bincount(node, weight)[:, None]
    position -= mean_offset
    if box_width is not None:
        position[:, 0] %= box_width
    return position, offset - mean_offset[node]


def _count_joints(contacts: Contacts, filaments: Filaments, tolerance: float) -> tuple[int, int, int, int]:
    """Count the crossings, branch points, T-junctions and overlaps, without a polyline's own vertices."""
    length = filaments.length
    if filaments.fibre is not None:
        is_vertex = (contacts.end != CROSSING) & np.equal(*filaments.fibre[contacts.segments].T)
        contacts = Contacts(*(values[~is_vertex] for values in contacts))
    end_contacts = np.flatnonzero(contacts.end != CROSSING)
    segment, target = contacts.segments[end_contacts].T
    segment_distance, target_distance = contacts.distance[end_contacts].T
    end = contacts.end[end_contacts]
    is_interior = (tolerance < target_distance) & (target_distance < length[target] - tolerance)

    # The contacts of one pair are consecutive. Two segments that touch at two distinct points overlap.
    pair = np.minimum(segment, target) * len(length) + np.maximum(segment, target)
    distance = np.where(segment < target, segment_distance, target_distance)
    touches_twice = (np.diff(pair) == 0) & (np.abs(np.diff(distance)) > 4 * tolerance)
    overlapping_pairs = set(pair[1:][touches_twice & (segment != target)[1:]].tolist())
    return (
        len(contacts.end) - len(end_contacts),
        int(np.count_nonzero(np.bincount(segment[(end == 0) & filaments.is_first[segment]]))),
        int(np.count_nonzero(np.bincount(segment[(end == 1) & is_interior & filaments.is_last[segment]]))),
        len(overlapping_pairs),
    )
