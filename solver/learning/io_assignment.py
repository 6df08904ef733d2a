"""Assigns the sources and targets of a run: explicit ones, else inherited ones, else selected ones."""

from typing import Any

import numpy as np

from solver.core.arrays import Floats, Integers
from solver.learning.continuation import UpstreamRun
from solver.learning.solvers.equilibrium import relax_network
from solver.learning.state.inputs import Inputs
from solver.learning.state.network import NetworkState
from solver.learning.state.outputs import Outputs
from solver.learning.state.pairs import DirectedNodes, NonEdgePairs, find_pair_edges
from solver.learning.tasks.node_resolution import resolve_nodes, validate_support_count
from solver.learning.training_state import TrainingState
from solver.network.springs import compute_edge_lengths

_COLLINEARITY_TOLERANCE = 1e-6  # relative to the extent of the pinned nodes
_REPINNING_STEPS = 10


def assign_inputs_and_outputs(training: TrainingState, upstream: UpstreamRun | None) -> None:
    """Set the inputs and outputs of the active task, and relax the network with no input.

    Args:
        training: The state of the run.
        upstream: The run that this one continues, if it had the same type of task.
    """
    active, springs = training.active, training.springs
    task, parameters, section = active.task, active.parameters, active.parameters.task
    if task.strains_box:
        relax_network(training.build_network_state())
        return
    network = springs.build_initial_network()
    if training.original.is_set:  # a point names the same node in every run of a chain
        network.positions = training.original.original_position
    explicit = resolve_nodes(section, network, parameters.first_index)
    sources, targets = explicit.source_edges, explicit.target_pairs
    single_nodes = np.concatenate([explicit.input_nodes, explicit.output_nodes, explicit.fixed_nodes])
    self_pairs = np.column_stack([single_nodes, single_nodes])

    def get_inherited_edges(variable: str, excluded_edges: Integers, count: int) -> Integers:
        """Return the upstream run's edges that are still available, if it had `count` of them."""
        pairs = upstream.get_node_pairs(variable).tolist() if upstream else []
        edges = find_pair_edges(network, pairs, 0, "from")
        is_available = ~np.isin(edges, excluded_edges) & ~np.isin(network.edges[edges], single_nodes).any(
            axis=1
        )
        return edges[is_available] if len(edges) == count else edges[:0]

    # A user's network may have unbalanced forces.
    active.inputs = Inputs(fixed_nodes=explicit.fixed_nodes)
    unloaded = relax_network(training.build_network_state())
    if not len(sources):
        sources = get_inherited_edges("source_edge", network.find_edge_indices(targets), task.source_count)
    if len(sources) < task.source_count:
        sources = task.select_sources(network, unloaded, np.concatenate([targets, self_pairs]))
    if not len(targets):
        targets = network.edges[get_inherited_edges("target_edge", sources, task.target_count)]

    inherited_reference = upstream.reference_position if upstream else None
    reference = (
        springs.position.copy() if inherited_reference is None else inherited_reference - springs.origin
    )

    def build_directed_nodes(nodes: Integers, vectors: list[Any]) -> DirectedNodes:
        return DirectedNodes(nodes, np.reshape(vectors, (-1, network.dimension)), reference[nodes])

    is_forced = [spec.force is not None for spec in section.input_node_specs]
    input_nodes = build_directed_nodes(
        explicit.input_nodes, [spec.vector for spec in section.input_node_specs]
    )
    active.inputs = Inputs(sources, explicit.fixed_nodes, input_nodes, is_forced)
    pinned_pairs = active.inputs.get_pinned_pairs(network.edges)
    validate_support_count(section, _count_supports(reference[pinned_pairs.ravel()]), network.dimension)
    if upstream and inherited_reference is not None:
        _move_to_reference(training.build_network_state(), np.unique(pinned_pairs), reference)
    if len(targets) < task.target_count:
        excluded_pairs = np.concatenate([pinned_pairs, self_pairs])
        targets = network.edges[task.select_targets(network, training.build_network_state(), excluded_pairs)]

    target_edges = network.find_edge_indices(targets)
    non_edges = targets[target_edges < 0]
    # Without this scaling, the norm of a very long or short vector would overflow or underflow.
    directions = [
        np.divide(spec.direction, np.abs(spec.direction).max()) for spec in section.output_node_specs
    ]
    active.outputs = Outputs(
        target_edges,
        NonEdgePairs(non_edges, compute_edge_lengths(reference, non_edges)),
        build_directed_nodes(explicit.output_nodes, directions),
    )
    if len(single_nodes) or len(non_edges) or len(sources) > 1 or parameters.switch_period:
        springs.reference_position = springs.origin + reference


def _count_supports(positions: Floats) -> int:
    """Return the number of affinely independent `positions`: collinear points count as two."""
    if not len(positions):
        return 0
    return 1 + int(np.linalg.matrix_rank(positions - positions[0], rtol=_COLLINEARITY_TOLERANCE))


def _move_to_reference(state: NetworkState, nodes: Integers, reference: Floats) -> None:
    """Move pinned `nodes` quasistatically to their `reference` positions.

    They moved when the upstream run released them, or while it trained without pinning them.
    """
    position = state.springs.position
    if np.array_equal(position[nodes], reference[nodes]):
        return
    for waypoint in np.linspace(position[nodes], reference[nodes], _REPINNING_STEPS + 1)[1:]:
        position[nodes] = waypoint
        relax_network(state)
