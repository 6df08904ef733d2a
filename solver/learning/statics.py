"""The static equilibrium of a user's spring network under a load."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from solver.config.validation import validate_parameters
from solver.core.arrays import Floats, Integers
from solver.errors import CollapseError, RunError, StudyError
from solver.learning.model.parameters import ModelParameters
from solver.learning.solvers.elasticity import ElasticResponse, strain_box
from solver.learning.solvers.equilibrium import displace_pinned_nodes, relax_network
from solver.learning.state.inputs import Inputs
from solver.learning.state.moduli import Moduli
from solver.learning.state.network import NetworkState
from solver.learning.state.outputs import Outputs
from solver.learning.state.springs import Springs
from solver.network.springs import SpringNetworkData


def create_passive_state(network: SpringNetworkData, fixed: Integers) -> NetworkState:
    """Bind `network` to the equations, with its tension law, the `fixed` nodes pinned and no drive."""
    model = validate_parameters(ModelParameters, network.spring_law)
    return NetworkState(model, Springs().initialise(network, model), Inputs(fixed_nodes=fixed), Outputs())


def compute_moduli(network: SpringNetworkData) -> Moduli:
    """Return the moduli of a periodic `network`, after relaxing all of its nodes in its box."""
    if network.box is None:
        raise StudyError("compute_moduli needs a periodic network. Give the network a box.")
    state = relax_network(create_passive_state(network, np.zeros(0, np.int64)))
    state.check_collapse()
    return ElasticResponse(state).get_moduli()


def compute_equilibrium(
    network: SpringNetworkData, fixed: Integers, forces: Floats, displacements: Floats, strain: Floats | None
) -> tuple[Floats, Floats | None]:
    """Return the positions and the box at equilibrium.

    Args:
        network: The network.
        fixed: The indices of the fixed nodes.
        forces: The force on each node, as rows.
        displacements: The displacement of each fixed node after the strain, with a row for every node.
        strain: The strain of the box about the point 0, as a matrix with NaN for a free component, or None.
    """
    if strain is not None and np.isnan(strain).any() and len(fixed):
        raise StudyError("strain: a free component cannot be combined with fixed nodes.")
    _validate_supports(network, fixed, forces)
    state = create_passive_state(network, fixed)
    is_pinned = state.system.is_pinned[:, None]
    state.system.external_force[:] = forces.ravel()
    try:
        relax_network(state).check_collapse()
        if strain is not None:
            strain_box(state, strain)
        displace_pinned_nodes(state, displacements.ravel())
    except RunError as error:
        first, second = network.edges[np.argmin(state.system.length / network.rest_lengths)]
        collapse = f"the spring between nodes {first} and {second} is crushed."
        cause = collapse if isinstance(error, CollapseError) else error
        raise RunError(f"the network cannot hold this load: {cause}") from None
    positions, origin, box = network.positions, state.springs.origin, network.box
    if box is not None and strain is not None:
        deformation, box = np.linalg.solve(box, state.springs.box), state.springs.box
        positions, origin = positions @ deformation, origin @ deformation
    return np.where(is_pinned, positions + displacements, state.springs.position + origin), box


def _validate_supports(network: SpringNetworkData, fixed: Integers, forces: Floats) -> None:
    """Raise `StudyError` unless every loaded node is connected to a fixed node."""
    loaded = np.flatnonzero(forces.any(axis=1))
    if len(loaded) and not len(fixed):
        raise StudyError("forces: no node is fixed, so nothing holds the network. Give fixed=[...].")
    node_count = len(forces)
    adjacency = coo_array(
        (np.ones(len(network.edges)), tuple(network.edges.T)), shape=(node_count, node_count)
    )
    _, component = connected_components(adjacency, directed=False)
    unsupported = loaded[~np.isin(component[loaded], component[fixed])]
    if len(unsupported):
        raise StudyError(
            f"forces: no springs join node {unsupported[0]} to a fixed node, so nothing holds it."
        )
