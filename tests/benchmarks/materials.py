"""The elasticity task against NumPy baselines that factorise the dense Hessian in each cycle."""

import warnings
from functools import partial

import numpy as np

from solver.learning import train
from solver.network.packing import generate_periodic_network
from tests.benchmarks.timing import Row, measure_cpu_seconds

GOAL = -0.5
TASK = {"type": "elasticity", "poisson_ratio": GOAL}


def run_dense_cycle(network, protocol):
    """Return the gradient of Poisson's ratio, or its value without each edge, for unit stiffnesses."""
    lengths, edge_indices = network.rest_lengths, np.arange(len(network.edges))
    directions = network.compute_vectors() / lengths[:, None]
    dofs = (2 * network.edges[:, :, None] + np.arange(2)).reshape(-1, 4)
    rows = np.hstack([-directions, directions])
    hessian, blocks = 1e-9 * np.eye(network.positions.size), rows[:, :, None] * rows[:, None, :]
    np.add.at(hessian, (dofs[:, :, None], dofs[:, None, :]), blocks)
    affine = lengths[:, None] * directions[:, [0, 1, 0]] * directions[:, [0, 1, 1]]
    forces = np.zeros((len(hessian), 3))
    np.add.at(forces, dofs, -rows[:, :, None] * affine[:, None, :])
    inverse = np.linalg.inv(hessian) if protocol == "pruning" else None
    motion = np.linalg.solve(hessian, forces) if inverse is None else inverse @ forces
    extensions = affine + np.einsum("ed,edv->ev", rows, motion[dofs])
    tensor = extensions.T @ extensions
    if inverse is None:
        compliance = np.linalg.inv(tensor)
        axial, transverse = compliance[:2] @ extensions.T
        return axial * (transverse - axial * compliance[1, 0] / compliance[0, 0]) / compliance[0, 0]
    redundancies = 1 - (blocks * inverse[dofs[:, :, None], dofs[:, None, :]]).sum(axis=(1, 2))
    changes = extensions[:, :, None] * extensions[:, None, :] / redundancies[:, None, None]
    compliances = np.linalg.inv(tensor - changes)
    return -compliances[edge_indices, 1, 0] / compliances[edge_indices, 0, 0]


def measure_rows(large):
    warnings.simplefilter("ignore")
    network, cycles = generate_periodic_network(1000, 2, np.random.default_rng(7)), 50
    for protocol, feature in (("gradient", "gradient descent on the moduli"), ("pruning", "pruning")):
        seconds = measure_cpu_seconds(partial(train, network, protocol=protocol, task=TASK, cycles=cycles))
        dense = cycles * measure_cpu_seconds(partial(run_dense_cycle, network, protocol), repeats=2)
        yield Row(feature, f"1,000 nodes, {cycles} cycles", seconds, "plain NumPy, dense Hessian", dense)
