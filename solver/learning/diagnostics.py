"""Explains why a run made little progress towards its goals."""

import numpy as np

from solver.learning.solvers.linear_response import LinearResponse
from solver.learning.state.network import NetworkState
from solver.learning.tasks.edge_selection import compute_redundancies

_MIN_REDUNDANCY = 0.05
_MAX_EXAMINED_TARGETS = 50
_MIN_RELATIVE_GRADIENT = 1e-8


def diagnose_unresponsive_outputs(state: NetworkState) -> list[str]:
    """Return a warning if the outputs of `state`, which is at equilibrium, can hardly be trained."""
    edges = state.outputs.edges[:_MAX_EXAMINED_TARGETS]
    redundancies = compute_redundancies(state, edges)
    if len(edges) and redundancies.min() < _MIN_REDUNDANCY:
        first, second = state.springs.edge_nodes[edges[redundancies.argmin()]]
        return [
            f"The target between nodes {first} and {second} (counted from 0) cannot respond: the rest of the "
            f"network provides only {max(redundancies.min(), 0):.1%} of the stiffness between those nodes, "
            "so it cannot keep that edge strained. Use another target, or a higher network.coordination."
        ]

    # d(output)/d(ln w) is at most of the order of the largest strain for w = k, and of the length for w = L0.
    residual_norm = np.linalg.norm(state.outputs.compute_residuals(state.system))
    gradient = LinearResponse(state).compute_gradient() * state.learned * state.system.plastic
    length_scale = np.abs(state.get_strains()).max() if state.model.learns_stiffness else state.spacing
    if residual_norm and np.linalg.norm(gradient) <= _MIN_RELATIVE_GRADIENT * length_scale * residual_norm:
        return [
            "The outputs cannot respond to training: they do not depend on any trainable edge. "
            "Check that strained, trainable edges connect them to the input."
        ]
    return []
