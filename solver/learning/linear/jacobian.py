"""The analytic Jacobian J = d(dy/dt)/dy at the last evaluation, as an operator or as a sparse matrix.

B maps node displacements to edge extensions. An edge has the tension T, the length L and the direction u.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import block_array, coo_array, csc_array, csr_array, diags_array

from solver.core.arrays import Floats
from solver.learning.model.equations import set_extensions
from solver.learning.model.kernel_decorators import callback, subroutine
from solver.learning.model.non_edge_outputs import add_non_edge_force_changes
from solver.learning.model.system import Derivatives, System, split_blocks


@callback
def apply_jacobian(system: System, vector: Floats, result: Floats) -> None:
    """Set `result` to J `vector`, without assembling J.

    The change of dL/dt due to the rotation of an edge is omitted; it vanishes at equilibrium.
    """
    law, derivatives = system.law[0], system.derivatives
    displacement, motors, learned, protein = split_blocks(system, vector)
    velocity, motor_rates, learning_rates, protein_rates = split_blocks(system, result)
    extension, along = system.extension, system.load
    across = motor_rates  # work array until the motor rates are written
    xi, kn, ku = law.contractility, law.motor_binding, law.motor_unbinding

    # d(T u) = along u + across dx, with across = T / L and along = dT - across dL
    set_extensions(system, displacement, extension)
    for e in range(len(motors)):
        across[e] = system.tension[e] / system.length[e]
        along[e] = (derivatives.tension_length[e] - across[e]) * extension[e]
        along[e] += derivatives.tension_learned[e] * learned[e] + system.intact[e] * xi * motors[e]
    set_force_changes(system, along, across, 1.0, displacement, velocity)

    # d(dw/dt) = rule_L dL + rule_m dm + rule_w dw, where w is the learned quantity
    for e in range(len(motors)):
        rule = derivatives.rule_length[e] * extension[e] + derivatives.rule_motors[e] * motors[e]
        learning_rates[e] = rule + derivatives.rule_learned[e] * learned[e]

    # The motors and the protein respond to the change of the strain rate, dr = B dv - d(dL0/dt).
    strain_rate = extension
    set_extensions(system, velocity, strain_rate)
    learns_length = 1.0 - law.learns_stiffness
    for e in range(len(motors)):
        strain_rate[e] -= learns_length * learning_rates[e]
        motor_rates[e] = derivatives.motors_rate[e] * strain_rate[e] + kn * protein[e] - ku * motors[e]
    if law.is_dynamic:
        for e in range(len(motors)):
            rate_term = derivatives.protein_rate[e] * strain_rate[e]
            protein_rates[e] = rate_term + derivatives.protein_protein[e] * protein[e]


@subroutine
def set_force_changes(
    system: System, along: Floats, across: Floats, scale: float, displacement: Floats, forces: Floats
) -> None:
    """Set `forces` to the sum of d(T u) = along u + across dx over the edges of each free node.

    `along` and `across` already include the factor `scale`, which is applied here to the non-edge outputs.
    """
    direction, dimension = system.direction, len(system.direction)
    for index in range(len(forces)):
        forces[index] = 0.0
    for e in range(len(along)):
        i, j = dimension * system.first[e], dimension * system.second[e]
        axial, transverse = along[e], across[e]
        for axis in range(dimension):
            relative = displacement[j + axis] - displacement[i + axis]
            force = axial * direction[axis][e] + transverse * relative
            forces[i + axis] += force
            forces[j + axis] -= force
    add_non_edge_force_changes(system, scale, displacement, forces)
    for index in system.pinned:
        forces[index] = 0.0


def assemble_jacobian(system: System, rates: Floats) -> csc_array:
    """Return the exact J as a sparse matrix. `rates` is dy/dt at the last evaluation."""
    law, derivatives = system.law[0], system.derivatives
    dimension, edge_count = len(system.direction), len(system.length)
    free = diags_array(np.repeat(~system.is_pinned, dimension).astype(float))
    identity = diags_array(np.ones(edge_count))

    # Each list is a block row, with the columns x, m and the learned quantity.
    difference, extension = _build_edge_operators(system)
    velocity = [
        -free @ assemble_stiffness_matrix(system),
        -free @ extension.T @ diags_array(law["contractility"] * system.intact),
        -free @ extension.T @ diags_array(derivatives.tension_learned),
    ]
    rule = [
        diags_array(derivatives.rule_length) @ extension,
        diags_array(derivatives.rule_motors),
        diags_array(derivatives.rule_learned),
    ]

    # dr = B dv + (transverse velocity / L) . dx - d(dL0/dt)
    node_velocity = rates[: len(system.position)]
    transverse = (difference @ node_velocity).reshape(edge_count, dimension)
    transverse -= (extension @ node_velocity)[:, None] * np.column_stack(system.direction)
    learns_length = 1 - law["learns_stiffness"]
    strain_rate = [extension @ v - learns_length * w for v, w in zip(velocity, rule, strict=True)]
    strain_rate[0] += _build_projection(transverse / system.length[:, None]) @ difference

    motors = [diags_array(derivatives.motors_rate) @ block for block in strain_rate]
    motors[1] -= law["motor_unbinding"] * identity
    blocks = [velocity, motors, rule]
    if law["is_dynamic"]:
        protein = [diags_array(derivatives.protein_rate) @ block for block in strain_rate]
        last_column = [None, law["motor_binding"] * identity, None, diags_array(derivatives.protein_protein)]
        blocks = [[*row, last] for row, last in zip([*blocks, protein], last_column, strict=True)]
    return block_array(blocks, format="csc")


def assemble_stiffness_matrix(system: System) -> csr_array:
    """Return the Hessian K = sum of (dT/dL) u u' + (T / L) (I - u u'), including the pinned nodes' rows.

    While the drive is on, K includes its stiffness.
    """
    dimension = len(system.direction)
    difference, extension = _build_edge_operators(system)
    geometric = system.tension / system.length
    stiffness = extension.T @ diags_array(system.derivatives.tension_length - geometric) @ extension
    stiffness += difference.T @ diags_array(np.repeat(geometric, dimension)) @ difference
    if len(outputs := system.non_edges):
        relative = _build_difference(system, outputs["first"], outputs["second"], outputs["is_pair"])
        readout = _build_projection(outputs["direction"][:, :dimension]) @ relative
        stiffness += readout.T @ diags_array(outputs["along"]) @ readout
        stiffness += relative.T @ diags_array(np.repeat(outputs["across"], dimension)) @ relative
    return csr_array(stiffness)


def compute_jacobian_sparsity(system: System, rates: Floats) -> csc_array:
    """Return a matrix with a nonzero wherever J or I - h J can have one, in any state.

    J is assembled with random coefficients, so that no entry vanishes or cancels.
    """
    rng = np.random.default_rng(0)

    def sample_values(count: int = len(system.length)) -> Floats:
        return rng.uniform(1, 2, count)

    non_edges = system.non_edges.copy()
    for name in ("along", "across", "direction"):
        non_edges[name] = rng.uniform(1, 2, non_edges[name].shape)
    generic_system = system._replace(
        non_edges=non_edges,
        direction=tuple(sample_values() for _ in system.direction),
        derivatives=Derivatives(*(sample_values() for _ in Derivatives._fields)),
        length=sample_values(),
        tension=sample_values(),
        intact=sample_values(),
    )
    jacobian = assemble_jacobian(generic_system, sample_values(len(rates)))
    return csc_array(abs(jacobian) + diags_array(np.ones(len(rates))))


def _build_edge_operators(system: System) -> tuple[csr_array, csr_array]:
    """Return the maps from node displacements to each edge's x_second - x_first and to its extension (B)."""
    difference = _build_difference(system, system.first, system.second, np.ones(len(system.length)))
    return difference, _build_projection(np.column_stack(system.direction)) @ difference


def _build_difference(
    system: System, first: NDArray[Any], second: NDArray[Any], first_weight: Floats
) -> csr_array:
    """Return the map from node displacements to x[second] - first_weight x[first], for each node pair."""
    dimension = len(system.direction)
    endpoints = np.concatenate([second, first]).astype(np.int64)
    columns = (dimension * endpoints[:, None] + np.arange(dimension)).ravel()
    signs = np.repeat(np.concatenate([np.ones(len(second)), -first_weight]), dimension)
    shape = (dimension * len(second), len(system.position))
    return coo_array((signs, (np.tile(np.arange(shape[0]), 2), columns)), shape=shape).tocsr()


def _build_projection(vectors: Floats) -> coo_array:
    """Return the map from one vector for each edge to its dot product with that edge's row of `vectors`."""
    rows = np.repeat(np.arange(len(vectors)), vectors.shape[1])
    return coo_array((vectors.ravel(), (rows, np.arange(vectors.size))))
