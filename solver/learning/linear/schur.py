"""Solves (I - h J) z = b through its Schur complement on the nodes, which is symmetric.

An edge's own unknowns s (motors, learned quantity and protein) are linear in its extension:
z_s = p + q B z_x. With T_L and T_s the derivatives of the tension, eliminating them leaves

    [I + h (B' (T_L + T_s.q) B + G)] z_x = b_x - h B' (T_s.p),    G = sum of (T / L) (I - u u').
"""

from solver.core.arrays import Floats
from solver.learning.model.equations import add_forces, set_extensions
from solver.learning.model.kernel_decorators import allocating_subroutine, callback, formula, subroutine
from solver.learning.model.system import Derivatives, System, split_blocks
from solver.numerics.block_ldl import solve_ldl
from solver.numerics.block_pattern import Pattern

StepConstants = tuple[float, float, float, float]


@formula
def compute_step_constants(system: System, h: float) -> StepConstants:
    """Return what all edges share in a step: h, k_n, 1 / (1 + h k_u), and 1 if rest lengths learn, else 0."""
    law = system.law[0]
    return h, law.motor_binding, 1 / (1 + h * law.motor_unbinding), 1.0 - law.learns_stiffness


@formula
def compute_motor_step(
    derivatives: Derivatives, e: int, constants: StepConstants, b_motors: float, b_protein: float
) -> tuple[float, float, float]:
    """Eliminate the protein of edge `e`, which leaves z_m linear in rho = h dr (dr: change of strain rate).

    Returns:
        z_m at rho = 0, the derivative dz_m/drho, and the protein's decay factor 1 / (1 - h dn'/dn).
    """
    h, kn, motor_decay, _ = constants
    protein_decay = 1 / (1 - h * derivatives.protein_protein[e])
    motors = motor_decay * (b_motors + h * kn * protein_decay * b_protein)
    through_protein = h * kn * protein_decay * derivatives.protein_rate[e]
    motors_by_rho = motor_decay * (derivatives.motors_rate[e] + through_protein)
    return motors, motors_by_rho, protein_decay


@formula
def _solve_edge(
    derivatives: Derivatives,
    e: int,
    constants: StepConstants,
    b: tuple[float, float, float],
    extension: float,
    net_extension: float,
) -> tuple[float, float, float]:
    """Return (z_m, z_learned, z_n) of edge `e`, for `extension` B z_x and `net_extension` B (z_x - b_x)."""
    h, _, _, learns_length = constants
    b_motors, b_learned, b_protein = b
    motors, motors_by_rho, protein_decay = compute_motor_step(derivatives, e, constants, b_motors, b_protein)

    rule = derivatives.rule_length[e] * extension + derivatives.rule_learned[e] * b_learned
    rule += derivatives.rule_motors[e] * (motors + motors_by_rho * net_extension)
    feedback = learns_length * derivatives.rule_motors[e] * motors_by_rho - derivatives.rule_learned[e]
    change = h * rule / (1 + h * feedback)

    rho = net_extension - learns_length * change
    protein = protein_decay * (b_protein + derivatives.protein_rate[e] * rho)
    return motors + motors_by_rho * rho, b_learned + change, protein


@formula
def compute_axial_stiffness(system: System, e: int, constants: StepConstants) -> float:
    """Return T_L + T_s.q (1/time): the stiffness of edge `e` over one step, with its own unknowns free."""
    derivatives, xi = system.derivatives, system.law[0].contractility
    motors, learned, _ = _solve_edge(derivatives, e, constants, (0.0, 0.0, 0.0), 1.0, 1.0)
    motor_term = system.intact[e] * xi * motors
    return derivatives.tension_length[e] + motor_term + derivatives.tension_learned[e] * learned


@callback
def assemble_node_matrix(system: System, pattern: Pattern, h: float, values: Floats) -> None:
    """Add the Schur complement to `values`. If `pattern` has no edges, add only the diagonal blocks."""
    direction, dimension = system.direction, len(system.direction)
    constants = compute_step_constants(system, h)
    for slot in pattern.node_slot:
        for a in range(dimension):
            values[slot, a, a] += 1.0

    # An edge's block is h [(along - across) u u' + across I]. Pinned nodes keep the identity.
    for e in range(len(system.length)):
        along = compute_axial_stiffness(system, e, constants)
        across = system.tension[e] / system.length[e]
        i, j = system.first[e], system.second[e]
        for a in range(dimension):
            for b in range(dimension):
                entry = h * ((along - across) * direction[a][e] * direction[b][e] + across * (a == b))
                if not system.is_pinned[i]:
                    values[pattern.node_slot[i], a, b] += entry
                if not system.is_pinned[j]:
                    values[pattern.node_slot[j], a, b] += entry
                if len(pattern.edge_slot) and not (system.is_pinned[i] or system.is_pinned[j]):
                    values[pattern.edge_slot[e], a, b] -= entry
    _assemble_non_edges(system, pattern, h, values)


@subroutine
def _assemble_non_edges(system: System, pattern: Pattern, h: float, values: Floats) -> None:
    """Add the drive's stiffness on the non-edge outputs, whose node pairs follow the edges in `pattern`."""
    dimension = len(system.direction)
    for index in range(len(system.non_edges)):
        output = system.non_edges[index]
        has_first = output.is_pair and not system.is_pinned[output.first]
        has_second = not system.is_pinned[output.second]
        for a in range(dimension):
            for b in range(dimension):
                axial = output.along * output.direction[a] * output.direction[b]
                entry = h * (axial + output.across * (a == b))
                if has_first:
                    values[pattern.node_slot[output.first], a, b] += entry
                if has_second:
                    values[pattern.node_slot[output.second], a, b] += entry
                if has_first and has_second and len(pattern.edge_slot):
                    values[pattern.edge_slot[len(system.length) + index], a, b] -= entry


@callback
def eliminate_edges(system: System, scale: float, h: float, b: Floats, z: Floats) -> None:
    """Set the node block of `z` to `scale` times the reduced right-hand side, b_x - h B' (T_s.p)."""
    derivatives, xi = system.derivatives, system.law[0].contractility
    constants = compute_step_constants(system, h)
    b_nodes, b_motors, b_learned, b_protein = split_blocks(system, b)
    z_nodes, b_extension, load = split_blocks(system, z)[0], system.b_extension, system.load

    set_extensions(system, b_nodes, b_extension)
    for e in range(len(load)):
        b_edge = (b_motors[e], b_learned[e], b_protein[e])
        motors, learned, _ = _solve_edge(derivatives, e, constants, b_edge, 0.0, -b_extension[e])
        load[e] = scale * h * (system.intact[e] * xi * motors + derivatives.tension_learned[e] * learned)
    for index in range(len(z_nodes)):
        z_nodes[index] = scale * b_nodes[index]
    add_forces(system, load, z_nodes)


@callback
def substitute_edges(system: System, h: float, b: Floats, z: Floats) -> None:
    """Set the edge blocks of `z` from its solved node block: z_s = p + q B z_x."""
    derivatives, constants = system.derivatives, compute_step_constants(system, h)
    b_nodes, b_motors, b_learned, b_protein = split_blocks(system, b)
    z_nodes, z_motors, z_learned, z_protein = split_blocks(system, z)
    for index in system.pinned:
        z_nodes[index] = b_nodes[index]

    extension = system.extension
    set_extensions(system, z_nodes, extension)
    if not system.law[0].is_dynamic:
        z_protein = system.unused
    for e in range(len(extension)):
        b_edge = (b_motors[e], b_learned[e], b_protein[e])
        net_extension = extension[e] - system.b_extension[e]
        z_edge = _solve_edge(derivatives, e, constants, b_edge, extension[e], net_extension)
        z_motors[e], z_learned[e], z_protein[e] = z_edge


@allocating_subroutine
def _solve_nodes(pattern: Pattern, factor: Floats, vector: Floats) -> None:
    """Call `solve_ldl`, which allocates, from a kernel that is compiled without Numba's runtime."""
    solve_ldl(pattern, factor, vector)


@callback
def apply_preconditioner(
    system: System, pattern: Pattern, factor: Floats, scale: float, h: float, b: Floats, z: Floats
) -> None:
    """Set `z` to (I - h J)^-1 `b`, taking `scale` times the inverse of `factor` for the Schur inverse."""
    eliminate_edges(system, scale, h, b, z)
    _solve_nodes(pattern, factor, z)
    substitute_edges(system, h, b, z)
