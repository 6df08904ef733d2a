"""Static condensation: fewer dofs for the same stiffness between the retained nodes.

Dangling ends carry no force and are removed. A chain of elements in series becomes one element, whose
flexibility is the sum of theirs. This is exact if the removed nodes have no load and no mass.
"""

from typing import NamedTuple

import numpy as np

from solver.core.arrays import Booleans, Floats, Integers
from solver.mechanics.dim3.springs import (
    Springs,
    compute_beam_axes,
    compute_spring_stiffness,
    find_hinged_contacts,
)
from solver.mechanics.parameters import Beam
from solver.network.frames import Frame
from solver.numerics.jit import kernel

_EPSILON = float(np.finfo(float).eps)


class _Chains(NamedTuple):
    links: Integers  # the elements, chain by chain
    link_start: Integers  # (chain + 1), the start of each chain in `links`
    arm: Floats  # (link, 3), from the midpoint of the link to that of its chain
    nodes: Integers  # (chain, 2)
    vector: Floats  # (chain, 3)


def build_condensed_springs(frame: Frame, beam: Beam, is_retained: Booleans, length_scale: float) -> Springs:
    """Return the condensed springs of `frame`, in which every node that `is_retained` keeps its dofs."""
    is_kept = ~_find_dangling(frame.beam_nodes, is_retained)
    nodes, vector = frame.beam_nodes[is_kept], frame.beam_vector[is_kept]
    is_inner = ~is_retained & (np.bincount(nodes.ravel(), minlength=len(is_retained)) == 2)
    is_inner[frame.beam_nodes[is_kept & find_hinged_contacts(frame)]] = False  # its flexibility is infinite
    chains = _Chains(*_trace_chains(nodes, vector, is_inner))

    link_stiffness = compute_spring_stiffness(frame, beam, length_scale)[is_kept]
    axes, stiffness = np.zeros((len(chains.nodes), 6, 6)), np.empty((len(chains.nodes), 6))
    link_axes, chain_axes = compute_beam_axes(vector), compute_beam_axes(chains.vector)
    _combine_links(chains, link_axes, link_stiffness, chain_axes, length_scale, axes, stiffness)
    return Springs(chains.nodes, chains.vector, axes, stiffness, length_scale)


@kernel
def _count_incidence(nodes: Integers, node_count: int) -> tuple[Integers, Integers]:
    """Return each node's degree, and the sum of its element indices, which identifies its last element."""
    degree = np.zeros(node_count, np.int64)
    element_sum = np.zeros(node_count, np.int64)
    for element in range(len(nodes)):
        for end in range(2):
            degree[nodes[element, end]] += 1
            element_sum[nodes[element, end]] += element
    return degree, element_sum


@kernel
def _find_dangling(nodes: Integers, is_retained: Booleans) -> Booleans:
    """Return a mask of the elements that repeated removal of unretained leaves removes."""
    degree, element_sum = _count_incidence(nodes, len(is_retained))
    is_dangling = np.zeros(len(nodes), np.bool_)
    for leaf in range(len(is_retained)):
        node = leaf
        while degree[node] == 1 and not is_retained[node]:
            element = element_sum[node]
            is_dangling[element] = True
            degree[node] = 0
            node = nodes[element, 0] + nodes[element, 1] - node
            degree[node] -= 1
            element_sum[node] -= element
    return is_dangling


@kernel
def _trace_chains(
    nodes: Integers, vector: Floats, is_inner: Booleans
) -> tuple[Integers, Integers, Floats, Integers, Floats]:
    """Follow each chain through the nodes that are `is_inner`, and return the fields of `_Chains`."""
    count = len(nodes)
    element_sum = _count_incidence(nodes, len(is_inner))[1]
    links = np.empty(count, np.int64)
    link_start = np.zeros(count + 1, np.int64)
    arm = np.empty((count, 3))
    chain_nodes = np.empty((count, 2), np.int64)
    span = np.zeros((count, 3))
    is_visited = np.zeros(count, np.bool_)
    chain = link = 0
    for first_element in range(count):
        element = first_element
        node = nodes[element, 1] if is_inner[nodes[element, 0]] else nodes[element, 0]
        if is_visited[element] or is_inner[node]:
            continue
        chain_nodes[chain, 0] = node
        while True:
            sign = 1 if nodes[element, 0] == node else -1
            for axis in range(3):
                arm[link, axis] = -span[chain, axis] - sign * vector[element, axis] / 2
                span[chain, axis] += sign * vector[element, axis]
            links[link] = element
            is_visited[element] = True
            link += 1
            node = nodes[element, 0] + nodes[element, 1] - node
            if not is_inner[node]:
                break
            element = element_sum[node] - element
        for previous_link in range(link_start[chain], link):
            for axis in range(3):
                arm[previous_link, axis] += span[chain, axis] / 2
        chain_nodes[chain, 1] = node
        chain += 1
        link_start[chain] = link
    return links[:link], link_start[: chain + 1], arm[:link], chain_nodes[:chain], span[:chain]


@kernel
def _combine_links(
    chains: _Chains,
    link_axes: Floats,
    link_stiffness: Floats,
    chain_axes: Floats,
    length_scale: float,
    axes: Floats,
    stiffness: Floats,
) -> None:
    """Write the `axes`, which must be zero, and the `stiffness` of each chain's springs.

    The flexibility is summed in `chain_axes`, where that of a straight chain is diagonal.
    """
    flexibility = np.empty((6, 6))
    motion = np.empty(6)
    local_motion = np.empty(6)
    for chain in range(len(axes)):
        for i in range(3):
            for j in range(3):
                axes[chain, i, j] = axes[chain, 3 + i, 3 + j] = chain_axes[chain, i, j]
        first_link, end_link = chains.link_start[chain], chains.link_start[chain + 1]
        if end_link == first_link + 1:
            for spring in range(6):
                stiffness[chain, spring] = link_stiffness[chains.links[first_link], spring]
            continue

        # F = sum of m m' / k, where m is the motion of the chain's midpoint per unit extension of a spring:
        # m = (a, 0) for a translation along a, and m = (a x arm / length_scale, a) for a rotation about a.
        flexibility.fill(0)
        for link in range(first_link, end_link):
            element = chains.links[link]
            for spring in range(6):
                axis = spring % 3
                for i in range(3):
                    j, k = (i + 1) % 3, (i + 2) % 3
                    cross = link_axes[element, axis, j] * chains.arm[link, k]
                    cross -= link_axes[element, axis, k] * chains.arm[link, j]
                    motion[i] = link_axes[element, axis, i] if spring < 3 else cross / length_scale
                    motion[3 + i] = 0.0 if spring < 3 else link_axes[element, axis, i]
                for i in range(6):
                    local_motion[i] = 0.0
                    for j in range(6):
                        local_motion[i] += axes[chain, i, j] * motion[j]
                for i in range(6):
                    scaled = local_motion[i] / link_stiffness[element, spring]
                    for j in range(6):
                        flexibility[i, j] += scaled * local_motion[j]
        _diagonalise_flexibility(flexibility, axes[chain], stiffness[chain])


@kernel
def _diagonalise_flexibility(flexibility: Floats, axes: Floats, stiffness: Floats) -> None:
    """Factorise F = L D L' with diagonal pivoting, and set `axes` to L^-1 `axes` and `stiffness` to 1/D.

    The largest pivot comes first, so the entries of L are at most 1 and a stiff spring stays separate.
    """
    for i in range(6):
        stiffness[i] = -_EPSILON * flexibility[i, i]  # minus the pivot's lower limit, until it is eliminated
    for _ in range(6):
        pivot = -1
        for i in range(6):
            if stiffness[i] < 0 and (pivot < 0 or flexibility[i, i] > flexibility[pivot, pivot]):
                pivot = i
        stiffness[pivot] = 1 / max(flexibility[pivot, pivot], -stiffness[pivot])
        for i in range(6):
            if stiffness[i] < 0:
                multiplier = min(max(flexibility[i, pivot] * stiffness[pivot], -1.0), 1.0)
                for j in range(6):
                    flexibility[i, j] -= multiplier * flexibility[pivot, j]
                    axes[i, j] -= multiplier * axes[pivot, j]
