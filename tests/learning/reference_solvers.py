"""Reference solvers that are independent of the package's, and node tasks that several tests share."""

import numpy as np
from scipy.optimize import minimize

# A node on the left is displaced inwards, with the top and bottom fixed. One on the right should move down.
ALLOSTERY = {
    "input_nodes": [{"node": [-13, 0], "displacement": [0.5, 0]}],
    "output_nodes": [{"node": [13, 0], "direction": [0, 1], "goal": -0.1}],
    "fixed_nodes": [[0, 13], [0, -13]],
}


def minimise_energy(run, start, pinned):
    """Return the trained network's energy minimum near the positions `start`, with `pinned` nodes fixed."""
    first, second = np.asarray(run["edge_nodes"]).T
    stiffness, rest_length = np.asarray(run["stiffness"]), np.asarray(run["rest_length"])

    def compute_energy(flat):
        x = flat.reshape(start.shape)
        edge_vector = x[second] - x[first]
        length = np.linalg.norm(edge_vector, axis=1)
        edge_force = (stiffness * (length - rest_length) / length)[:, None] * edge_vector
        gradient = np.zeros_like(x)
        np.add.at(gradient, second, edge_force)
        np.add.at(gradient, first, -edge_force)
        gradient[pinned] = 0
        return stiffness @ (length - rest_length) ** 2 / 2, gradient.ravel()

    options = {"ftol": 0, "gtol": 1e-10, "maxiter": 5000}
    return minimize(compute_energy, start.ravel(), jac=True, method="L-BFGS-B", options=options).x.reshape(
        start.shape
    )


def compute_output_displacements(run):
    """Return the output nodes' displacements under the input, starting from the initial positions."""
    initial = np.asarray(run["initial_position"])
    start = initial.copy()
    start[run["input_node"]] += run["input_displacement"]
    moved = minimise_energy(run, start, [*run["input_node"], *run["fixed_node"]]) - initial
    return (moved[run["output_node"]] * run["output_direction"]).sum(axis=1)


# Two nodes on the left are displaced inwards, and a central node should move by a weighted sum of the two.
_X = np.random.default_rng(0).uniform(0, 1, (400, 2))
REGRESSION = {
    "type": "regression",
    "examples": {"in1": _X[:, 0], "in2": _X[:, 1], "out1": _X @ [0.2, 0.05]},
    "input_nodes": [{"node": [-11, y], "displacement": [0.5, 0]} for y in (6, -6)],
    "output_nodes": [{"node": [0, 0], "direction": [1, 0]}],
    "fixed_nodes": [[9, 9], [9, -9]],
}


def run_dense_coupled_learning(untrained, cycles, nudge=0.01):
    """Return the error by cycle as the rest lengths of a 0-cycle run learn, by half the residual a step."""
    x, rest_length = np.array(untrained["loaded_position"]), np.array(untrained["rest_length"])
    edges, target, goal = (
        np.asarray(untrained["edge_nodes"]),
        untrained["target_edge"][0],
        untrained["goal"][0],
    )
    is_trainable = ~np.isin(np.arange(len(edges)), [target, *untrained["source_edge"]])
    free = np.repeat(~np.isin(np.arange(len(x)), edges[untrained["source_edge"]]), 2)
    edge_dofs = (2 * edges[:, :, None] + np.arange(2)).reshape(-1, 4)

    def linearise_network(x, clamp_force=0.0):
        """Return strains, dL/dx of each edge, forces and the Hessian, with `clamp_force` on the target."""
        edge_vector = x[edges[:, 1]] - x[edges[:, 0]]
        length = np.linalg.norm(edge_vector, axis=1)
        u, tension = (
            edge_vector / length[:, None],
            length - rest_length + clamp_force * (np.arange(len(edges)) == target),
        )
        along, length_gradients = u[:, :, None] * u[:, None, :], np.hstack([-u, u])
        block = along + (tension / length)[:, None, None] * (np.eye(2) - along)
        hessian = np.zeros((x.size, x.size))
        np.add.at(
            hessian,
            (edge_dofs[:, :, None], edge_dofs[:, None, :]),
            np.block([[block, -block], [-block, block]]),
        )
        return (
            length - rest_length,
            length_gradients,
            assemble_forces(tension, length_gradients),
            hessian[np.ix_(free, free)],
        )

    def assemble_forces(tension, length_gradients):
        return -np.bincount(edge_dofs.ravel(), (tension[:, None] * length_gradients).ravel(), x.size)[free]

    def solve_equilibrium(x, clamp=None):
        x, clamp_force, unit = x.copy(), 0.0, 1.0 * (np.arange(len(edges)) == target)
        for _ in range(50):
            strains, length_gradients, forces, hessian = linearise_network(x, clamp_force)
            gap = 0.0 if clamp is None else strains[target] - clamp
            if max(np.abs(forces).max(), abs(gap)) < 1e-10:
                return x, strains, length_gradients, hessian
            unit_load = -assemble_forces(unit, length_gradients)
            motion, response = np.linalg.solve(hessian, np.column_stack([forces, unit_load])).T
            extra = 0.0 if clamp is None else (gap + unit_load @ motion) / (unit_load @ response)
            x.reshape(-1)[free] += motion - extra * response
            clamp_force += extra
        raise AssertionError("Newton's method did not converge")

    errors = []
    for cycle in range(cycles + 1):
        x, strains, length_gradients, hessian = solve_equilibrium(x)
        errors.append(abs((residual := strains[target] - goal) / goal))
        if cycle < cycles:
            change = (solve_equilibrium(x, strains[target] - nudge * residual)[1] - strains) * is_trainable
            change *= 0.05 / np.abs(change / rest_length).max()
            motion = np.zeros(x.size)
            motion[free] = np.linalg.solve(hessian, -assemble_forces(change, length_gradients))
            rest_length += change * min(
                1, abs(0.5 * residual / (length_gradients[target] @ motion[edge_dofs[target]]))
            )
    return np.array(errors)
