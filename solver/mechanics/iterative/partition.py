"""Distribution of a slab over ranks. Each tree of branched filaments goes to one rank, whole."""

import heapq
from typing import NamedTuple

import numpy as np

from solver.core.arrays import Floats, Integers
from solver.mechanics.connectivity import expand_counts, label_components
from solver.mechanics.dim3.springs import compute_beam_axes, find_hinged_contacts
from solver.network.frames import Frame, Joint


class SlabBounds(NamedTuple):
    """What every rank knows of the whole slab."""

    corner: Floats  # (3), the lowest coordinates, in um
    size: Floats  # (3), um
    contact_spacing: float  # the mean length of filament between two contacts, in um
    contact_count: int
    contact_dof_count: int


class Subdomain(NamedTuple):
    """The input of one rank: its trees, their half springs, and the contact dofs that it owns."""

    bounds: SlabBounds
    trees: Frame  # without the contacts
    half_node: Integers  # (half spring)
    half_dof: Integers  # (half spring), the global index of its contact dof
    half_sign: Floats  # (half spring), -1 at the contact's first node and 1 at its second
    half_axis: Floats  # (half spring, 3), a unit vector
    half_gap: Floats  # (half spring, 3), from the contact's first node to its second, in um
    dof_position: Floats  # (owned dof, 3), um
    dof_axis: Floats  # (owned dof, 3)


def assign_nodes(frame: Frame, rank_count: int) -> Integers:
    """Return the rank of each node. The largest remaining tree goes to the rank with the fewest nodes."""
    tree = label_components(len(frame.position), frame.beam_nodes[~find_hinged_contacts(frame)])
    tree_sizes = np.bincount(tree)
    tree_rank, rank_loads = np.empty(len(tree_sizes), np.int64), [(0, rank) for rank in range(rank_count)]
    for index in np.argsort(-tree_sizes, kind="stable").tolist():
        node_count, rank = rank_loads[0]
        tree_rank[index] = rank
        heapq.heapreplace(rank_loads, (node_count + int(tree_sizes[index]), rank))
    return tree_rank[tree]


def partition_slab(frame: Frame, rank_count: int) -> list[Subdomain]:
    """Split the load path `frame` of a slab into `rank_count` subdomains, some of which may be empty."""
    assert frame.joints is not None
    node_rank, is_contact = assign_nodes(frame, rank_count), find_hinged_contacts(frame)
    beam_rank = node_rank[frame.beam_nodes[:, 0]]

    # PETSc numbers dofs rank by rank. A contact's dofs belong to the rank of its first node.
    contacts = np.flatnonzero(is_contact)
    contacts = contacts[np.argsort(beam_rank[contacts], kind="stable")]
    index, spring = expand_counts(np.where(frame.joints.joint_type[contacts] == Joint.PINNED, 3, 1))
    dof_nodes, dof_gap = frame.beam_nodes[contacts[index]], frame.beam_vector[contacts[index]]
    dof_axis, dof_ranks = compute_beam_axes(frame.beam_vector[contacts])[index, spring], node_rank[dof_nodes]

    corner, extent = frame.position.min(axis=0), np.ptp(frame.position, axis=0)
    spacing = float(frame.beam_length[frame.is_filament].sum() / (2 * len(contacts)))
    bounds = SlabBounds(corner, np.maximum(extent, 1e-3 * extent.max()), spacing, len(contacts), len(index))
    subdomains = []
    for rank in range(rank_count):
        nodes, is_local_beam = np.flatnonzero(node_rank == rank), ~is_contact & (beam_rank == rank)
        local_index = np.empty(len(node_rank), np.int64)
        local_index[nodes] = np.arange(len(nodes))
        trees = Frame(
            frame.position[nodes],
            local_index[frame.beam_nodes[is_local_beam]],
            frame.beam_vector[is_local_beam],
            frame.fixed[nodes],
            np.empty((len(nodes), 0)),
            frame.joints.select_beams(is_local_beam),
        )
        dof, end = np.nonzero(dof_ranks == rank)
        owned = dof[end == 0]
        subdomains.append(
            Subdomain(
                bounds,
                trees,
                half_node=local_index[dof_nodes[dof, end]],
                half_dof=dof,
                half_sign=2.0 * end - 1,
                half_axis=dof_axis[dof],
                half_gap=dof_gap[dof],
                dof_position=frame.position[dof_nodes[owned, 0]],
                dof_axis=dof_axis[owned],
            )
        )
    return subdomains
