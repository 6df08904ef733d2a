"""3D reference solutions that share no code with the solver, and test networks."""

from functools import cache
from itertools import product

import numpy as np
from scipy.linalg import lstsq, null_space
from scipy.spatial.transform import Rotation

from solver.network.filaments import Filaments
from solver.network.frames import Frame, Joint


@cache
def create_branched_network(seed, count=150, height=1.6, box_width=0.3, length=0.3):
    """Filaments that branch at 70 degrees from those that cross a rising front, as in growth."""
    rng = np.random.default_rng(seed)
    segments, mother = np.zeros((count, 2, 3)), np.full(count, -1)
    roots = max(3, round(count * length / (4 * height)))
    for row, front in enumerate(np.linspace(0, height, count - roots + 1)[1:].tolist(), roots):
        if row == roots:
            segments[:roots, 0, :2] = box_width * rng.random((roots, 2))
            segments[:roots, 1] = segments[:roots, 0] + length * (
                rng.normal(0, 0.5, (roots, 3)) * [1, 1, 0] + [0, 0, 1]
            )
        low, high = segments[:row, :, 2].T
        front = min(front, high.max() - 1e-3)
        mother[row] = rng.choice(np.flatnonzero((low < front) & (front < high)))
        start, end = segments[mother[row]]
        axis = (end - start) / np.linalg.norm(end - start)
        across = np.cross(axis, rng.normal(size=3))
        direction = Rotation.from_rotvec(np.radians(70) * across / np.linalg.norm(across)).apply(axis)
        point = start + (end - start) * (front - start[2]) / (end[2] - start[2])
        point[:2] %= box_width
        extent = min(rng.exponential(length), front / abs(direction[2]) if direction[2] < 0 else np.inf)
        segments[row] = (
            point,
            point
            + direction
            * min(extent, (height + 0.01 - front) / abs(direction[2]) if direction[2] > 0 else np.inf),
        )
    return Filaments(segments.reshape(count, 6), box_width, mother)


def create_curved_fibres(seed, count=40, points=6, box=(0.25, 0.25, 1.2), step=0.09):
    """(fibre, point, 3): persistent random walks with no branches."""
    rng = np.random.default_rng(seed)
    direction = rng.normal(size=(count, 1, 3)) + np.cumsum(rng.normal(0, 0.3, (count, points, 3)), axis=1)
    walk = np.cumsum(step * direction / np.linalg.norm(direction, axis=2, keepdims=True), axis=1)
    return walk - walk.mean(axis=1, keepdims=True) + rng.random((count, 1, 3)) * box


def convert_to_filaments(fibres, box_width=None):
    segments = np.vstack([np.hstack([points[:-1], points[1:]]) for points in fibres])
    fibre = np.repeat(np.arange(len(fibres)), [len(points) - 1 for points in fibres])
    return Filaments(segments, box_width, fibre=fibre)


def crop_periodic_network(filaments, width):
    """Return the non-periodic column of `filaments` with 0 <= x, y <= `width`."""
    pieces, vector = [], filaments.end - filaments.start
    for image in product(range(-4, 5), repeat=2):
        start = filaments.start + filaments.box_width * np.array([*image, 0])
        with np.errstate(all="ignore"):
            crossings = np.sort(
                [-start[:, :2] / vector[:, :2], (width - start[:, :2]) / vector[:, :2]], axis=0
            )
        low, high = crossings[0].max(axis=1).clip(0), crossings[1].min(axis=1).clip(max=1)
        inside = low < high
        ends = [start[inside] + fraction[inside, None] * vector[inside] for fraction in (low, high)]
        pieces.append(np.hstack(ends))
    return Filaments(np.vstack(pieces))


def create_lattice(across, layers, seed=0):
    """A disordered cubic frame, fixed at its base, with random forces and moments on its top."""
    rng = np.random.default_rng(seed)
    index = np.arange(layers * across**2).reshape(layers, across, across)
    position = np.indices(index.shape).reshape(3, -1).T[:, ::-1] + rng.uniform(-0.3, 0.3, (index.size, 3))
    beams = np.vstack(
        [np.column_stack([np.delete(index, end, axis).ravel() for end in (-1, 0)]) for axis in range(3)]
    )
    load = np.zeros((index.size, 6))
    load[index[-1].ravel()] = rng.normal(0, 1e-3, (across**2, 6))
    return Frame.from_nodes(position, beams[beams[:, 1] >= across**2], index.ravel() < across**2, load)


def assemble_textbook_matrices(frame, beam):
    """R of K = R' R, and M, from the 12 x 12 matrices in each beam's own axes. R keeps twice the digits."""
    roots, mass = [], np.zeros((6 * len(frame.position),) * 2)
    polar = 2 * beam.bending_stiffness / beam.axial_stiffness
    for nodes, vector in zip(
        frame.beam_nodes[frame.is_filament], frame.beam_vector[frame.is_filament], strict=True
    ):
        length = np.linalg.norm(vector)
        k, m = np.zeros((2, 12, 12))
        for pair, rigidity, inertia in (
            ([0, 6], beam.axial_stiffness, 1),
            ([3, 9], beam.effective_torsional_stiffness, polar),
        ):
            k[np.ix_(pair, pair)] = rigidity / length * np.array([[1, -1], [-1, 1]])
            m[np.ix_(pair, pair)] = inertia * np.array([[140, 70], [70, 140]])
        for plane, sign in (([1, 5, 7, 11], 1), ([2, 4, 8, 10], -1)):
            arms = np.outer(*[[1, sign * length, 1, sign * length]] * 2)
            bend = [[12, 6, -12, 6], [6, 4, -6, 2], [-12, -6, 12, -6], [6, 2, -6, 4]]
            swing = [[156, 22, 54, -13], [22, 4, 13, -3], [54, 13, 156, -22], [-13, -3, -22, 4]]
            k[np.ix_(plane, plane)], m[np.ix_(plane, plane)] = (
                beam.bending_stiffness / length**3 * arms * bend,
                arms * swing,
            )
        rotation = np.kron(np.eye(4), Rotation.align_vectors([1, 0, 0], vector)[0].as_matrix())
        dofs = (6 * nodes[:, None] + np.arange(6)).ravel()
        roots.append(np.zeros((6, len(mass))))
        roots[-1][:, dofs] = np.linalg.solve(np.linalg.cholesky(k[6:, 6:]), k[6:]) @ rotation
        mass[np.ix_(dofs, dofs)] += rotation.T @ m @ rotation * beam.mass_per_length * length / 420
    return np.vstack(roots), mass


def assemble_joint_matrices(frame, beam):
    """Return R including the joints' springs, M, and the constraint rows of the joints' rigid directions."""
    root, mass = assemble_textbook_matrices(frame, beam)
    joint, contact, branch = frame.joints
    roots, constraints = [root], [root[:0]]
    for index in np.flatnonzero(joint):
        gap, relative_motion = frame.beam_vector[index], np.zeros((6, len(mass)))
        for node, sign in zip(frame.beam_nodes[index], (-1, 1), strict=True):
            # The motion of the gap's middle, as a rigid arm from this node carries it
            arm = np.cross(np.eye(3), -sign * gap / 2).T
            relative_motion[:, 6 * node : 6 * node + 6] = sign * np.block(
                [[np.eye(3), arm], [0 * arm, np.eye(3)]]
            )
        if joint[index] == Joint.BRANCH:
            constraints.append(relative_motion[:3])
            roots.append(np.sqrt(branch) * relative_motion[3:])
        elif joint[index] == Joint.RIGID:
            constraints.append(relative_motion)
        else:
            along = gap / np.linalg.norm(gap) if joint[index] == Joint.SLIDING else np.eye(3)
            roots.append(np.sqrt(contact) * along @ relative_motion[:3])
    return np.vstack(roots), mass, np.vstack(constraints)


def compute_constraint_null_space(frame, constraints):
    """An orthonormal basis of the motions that supports and rigid joints allow."""
    is_free = np.repeat(~frame.fixed, 6)
    basis = null_space(constraints[:, is_free]) if len(constraints) else np.eye(is_free.sum())
    motions = np.zeros((len(is_free), basis.shape[1]))
    motions[is_free] = basis
    return motions


def compute_dense_moduli(frame, beam, bottom, top):
    """Return both plate moduli of a frame between the plates, by least squares, allowing mechanisms."""
    is_on_top, is_on_bottom = (np.abs(frame.position[:, 2] - plate) < 1e-12 for plate in (top, bottom))
    root, _, constraints = assemble_joint_matrices(frame, beam)
    root = np.vstack([root, 1e7 * constraints])
    plate = np.column_stack([np.outer(is_on_top, direction).ravel() for direction in np.eye(6)[[2, 0]]]) * (
        top - bottom
    )
    free = root[:, np.repeat(~is_on_top & ~is_on_bottom, 6)]
    residual = root @ plate - free @ lstsq(free, root @ plate, 1e-13, lapack_driver="gelsy")[0]
    return np.sum(residual**2, axis=0) / (top - bottom) / frame.area
