"""Disordered spring networks from jammed packings of discs or spheres."""

from math import gamma, pi

import numpy as np
from scipy.spatial import cKDTree

from solver.core.arrays import Floats, Integers
from solver.core.heartbeat import send_heartbeat
from solver.network.cell_list import find_close_pairs
from solver.network.springs import SpringNetworkData
from solver.numerics.jit import kernel

# By dimension. The packing has more particles than nodes, so that a ball fits in the periodic box.
PACKING_FRACTION = {2: 0.9, 3: 0.7}
VOLUME_PER_NODE = {2: 4.9, 3: 10.85}
PARTICLES_PER_NODE = {2: 2.2, 3: 2.6}

_IMAGE_GAP = 12  # particle spacings between a large ball and its periodic image

# A small packing converges. In a large one, the local structure converges long before the longest waves.
_MAX_STEPS, _MAX_STEPS_IF_LARGE = 1500, 500
_LARGE_PARTICLE_COUNT = 5000
_MIN_CELL_LIST_COUNT = 20_000  # particles. The order of the pairs decides the network of a given seed.
_FORCE_TOLERANCE = 1e-4
_SKIN = 0.8  # of the Verlet neighbour list (length)


def generate_packed_network(
    size: int, dimension: int, rng: np.random.Generator, radius_ratio: float = 2.5
) -> SpringNetworkData:
    """Return the Delaunay network of a ball of particles, cut from a jammed 1:1 mixture of two radii.

    The nodes are sorted by their distance from node 0, which is at the origin. The mean edge length is
    about 2.5.

    Args:
        size: The number of nodes.
        dimension: 2 or 3.
        rng: The source of the initial positions and of the ball's centre.
        radius_ratio: The large radius over the small one.
    """
    unit_ball_volume = _compute_unit_ball_volume(dimension)
    enclosing_count = (2 * (size / unit_ball_volume) ** (1 / dimension) + _IMAGE_GAP) ** dimension
    particle_count = round(min(PARTICLES_PER_NODE[dimension] * size, enclosing_count))
    positions, box = _pack_particles(particle_count, dimension, rng, radius_ratio)

    offsets = positions - positions[rng.integers(particle_count)]
    offsets -= box * np.rint(offsets / box)
    nearest = np.argsort(np.linalg.norm(offsets, axis=1), kind="stable")[:size]
    # Triangulating after the cut adds the long hull edges, without which learning is 2.5 times slower.
    return SpringNetworkData(offsets[nearest])


def generate_periodic_network(
    size: int, dimension: int, rng: np.random.Generator, radius_ratio: float = 2.5
) -> SpringNetworkData:
    """Return the Delaunay network of a whole packing, in its periodic square or cube with a corner at 0."""
    positions, box = _pack_particles(size, dimension, rng, radius_ratio)
    return SpringNetworkData(positions % box, box=box * np.eye(dimension))


def _pack_particles(
    particle_count: int, dimension: int, rng: np.random.Generator, radius_ratio: float
) -> tuple[Floats, float]:
    """Return the positions of a jammed packing, and the side of its periodic box."""
    unit_ball_volume = _compute_unit_ball_volume(dimension)
    box = (particle_count * VOLUME_PER_NODE[dimension]) ** (1 / dimension)
    radii = np.where(np.arange(particle_count) % 2, radius_ratio, 1.0)
    particle_volume = unit_ball_volume * np.sum(radii**dimension)
    radii *= box * (PACKING_FRACTION[dimension] / particle_volume) ** (1 / dimension)

    positions = rng.uniform(0, box, (particle_count, dimension))
    spatial_order = cKDTree(positions).indices  # for cache locality in large packings
    positions, radii = positions[spatial_order], radii[spatial_order]
    _minimise_overlap(positions, radii, box)
    return positions, box


def _compute_unit_ball_volume(dimension: int) -> float:
    return float(pi ** (dimension / 2) / gamma(dimension / 2 + 1))


def _minimise_overlap(positions: Floats, radii: Floats, box: float) -> None:
    """Minimise the overlap energy in place, and rebuild the neighbour list whenever it expires."""
    velocities = np.zeros_like(positions)
    remaining_steps = _MAX_STEPS if len(radii) < _LARGE_PARTICLE_COUNT else _MAX_STEPS_IF_LARGE
    axes = (0,) * positions.shape[1]
    while remaining_steps > 0:
        send_heartbeat()
        positions %= box
        positions[positions == box] = 0
        candidates = _find_candidate_pairs(positions, radii, box)
        step_count, has_converged = _run_descent(
            axes, positions, velocities, radii, candidates, box, remaining_steps
        )
        if has_converged:
            return
        remaining_steps -= step_count


def _find_candidate_pairs(positions: Floats, radii: Floats, box: float) -> Integers:
    """Return node pairs that include all those with d_ij < r_i + r_j + skin."""
    if len(radii) >= _MIN_CELL_LIST_COUNT:
        return find_close_pairs(positions, radii, _SKIN, box)
    return cKDTree(positions, boxsize=box).query_pairs(2 * radii.max() + _SKIN, output_type="ndarray")


@kernel
def _run_descent(
    axes: tuple[int, ...],
    positions: Floats,
    velocities: Floats,
    radii: Floats,
    candidates: Integers,
    box: float,
    max_steps: int,
) -> tuple[int, bool]:
    """Run heavy-ball descent on U = sum of (r_i + r_j - d_ij)^2 / 2 over the overlapping pairs.

    It stops on convergence, after `max_steps`, or once a particle has moved by half of the skin.

    Returns:
        The number of steps, and whether the descent has converged.
    """
    particle_count, dimension = len(positions), len(axes)  # a compile-time constant, for unrolling
    step_size, momentum, max_speed = 0.25, 0.95, 0.1
    initial_positions = positions.copy()
    forces = np.empty_like(positions)

    # Keep the candidates with d_ij < r_i + r_j + skin, each with the offset of its nearest periodic image.
    pairs = np.empty(candidates.shape, np.uint32)
    images = np.empty((len(candidates), dimension))
    pair_count = 0
    for pair in range(len(candidates)):
        i, j = candidates[pair, 0], candidates[pair, 1]
        squared_distance = 0.0
        for axis in range(dimension):
            difference = positions[j, axis] - positions[i, axis]
            images[pair_count, axis] = box * np.rint(difference / box)
            squared_distance += (difference - images[pair_count, axis]) ** 2
        if squared_distance < (radii[i] + radii[j] + _SKIN) ** 2:
            pairs[pair_count, 0], pairs[pair_count, 1] = i, j
            pair_count += 1

    for step in range(1, max_steps + 1):
        # F_j = -F_i = max((r_i + r_j) / d_ij - 1, 0) (x_j - x_i)
        forces.fill(0.0)
        for pair in range(pair_count):
            i, j = pairs[pair, 0], pairs[pair, 1]
            squared_distance = 0.0
            for axis in range(dimension):
                squared_distance += (positions[j, axis] - positions[i, axis] - images[pair, axis]) ** 2
            repulsion = max((radii[i] + radii[j]) / np.sqrt(squared_distance) - 1, 0.0)
            for axis in range(dimension):
                force = repulsion * (positions[j, axis] - positions[i, axis] - images[pair, axis])
                forces[i, axis] -= force
                forces[j, axis] += force

        # v = clip(momentum v + step_size F), x += v
        max_force = max_squared_displacement = 0.0
        for i in range(particle_count):
            squared_displacement = 0.0
            for axis in range(dimension):
                velocity = momentum * velocities[i, axis] + step_size * forces[i, axis]
                velocities[i, axis] = min(max(velocity, -max_speed), max_speed)
                positions[i, axis] += velocities[i, axis]
                squared_displacement += (positions[i, axis] - initial_positions[i, axis]) ** 2
                max_force = max(max_force, abs(forces[i, axis]))
            max_squared_displacement = max(max_squared_displacement, squared_displacement)
        if max_force < _FORCE_TOLERANCE or max_squared_displacement > (_SKIN / 2) ** 2:
            return step, max_force < _FORCE_TOLERANCE
    return max_steps, False
