"""3D beams and joints, each as up to six springs between two nodes.

With v the vector from the first node to the second, the springs act on the relative motion of the two nodes
at the midpoint of v, which is zero for any rigid-body motion:

    d = (u2 - u1 - (theta1 + theta2)/2 x v,  length_scale (theta2 - theta1))

In the axes of a round beam of length L the six components are uncoupled. Their stiffnesses are AE/L (axial),
12 EI/L^3 (sway, twice), GJ/L (torsion) and EI/L (bending, twice). One length scale for the whole frame gives
all springs the unit force/um.
"""

from typing import NamedTuple

import numpy as np

from solver.core.arrays import Booleans, Floats, Integers
from solver.mechanics.connectivity import find_connected
from solver.mechanics.elements import GROUND, Elements
from solver.mechanics.parameters import Beam
from solver.network.filaments import compute_norms
from solver.network.frames import Frame, Joint
from solver.numerics.jit import kernel
from solver.numerics.memory import require_memory

# The rigid directions of a joint have the stiffness of a beam of this length, in radii of gyration.
RIGID_LENGTH = 1e-6
# Stiffness of the regularisation springs, relative to that of a network that bends between its contacts
REGULARISATION_RATIO = 1e-4
# Largest ratio of a spring to a regularisation spring that double precision resolves
MAX_STIFFNESS_RATIO = 1e13
BYTES_PER_ELEMENT = 8000  # of a direct analysis, without its factor
MEMORY_HINT = "Analyse a narrower or thinner sample, or give the job more memory."


class Springs(NamedTuple):
    """Elements in a compact form, whose springs act on the relative motion d of the module's docstring."""

    nodes: Integers  # (element, 2)
    vector: Floats  # (element, 3), um
    axes: Floats  # (element, spring, 6): the derivative of each spring's extension with respect to d
    stiffness: Floats  # (element, spring), in force/um; 0 in the free directions of a contact
    length_scale: float  # um

    def concatenate(self, other: "Springs") -> "Springs":
        """Return these elements followed by `other`, which must have the same length scale."""
        arrays = map(np.concatenate, zip(self[:-1], other[:-1], strict=True))
        return Springs._make([*arrays, self.length_scale])


def compute_beam_axes(vector: Floats) -> Floats:
    """Return right-handed orthonormal axes (beam, axis, 3). The first is along `vector`, or x if it is 0."""
    length = compute_norms(vector)[:, None]
    tangent = np.divide(vector, length, out=np.tile([1.0, 0, 0], (len(vector), 1)), where=length > 0)
    normal = np.cross(tangent, np.eye(3)[np.abs(tangent).argmin(axis=1)])
    normal /= compute_norms(normal)[:, None]
    return np.stack([tangent, normal, np.cross(tangent, normal)], axis=1)


def compute_length_scale(frame: Frame) -> float:
    """Return the `length_scale` (um) of the springs of `frame`, which is its largest extent."""
    return float(max(np.ptp(frame.position, axis=0).max(), frame.beam_length.max()))


def compute_spring_stiffness(frame: Frame, beam: Beam, length_scale: float) -> Floats:
    """Return the (beam, spring) stiffnesses of `frame` in force/um, in the axes of `compute_beam_axes`."""
    rigid_length = RIGID_LENGTH * beam.gyration_radius
    span = np.where(frame.is_filament, frame.beam_length, rigid_length)[:, None]
    axial, bending = beam.axial_stiffness, beam.bending_stiffness
    torsional = beam.effective_torsional_stiffness
    stiffness = np.array([axial, 12 * bending, 12 * bending, torsional, bending, bending]) / span
    stiffness[:, 1:3] /= span**2
    if frame.joints:
        joint_type, contact, branch = frame.joints
        stiffness[joint_type != Joint.NONE, :3] = axial / rigid_length
        stiffness[joint_type == Joint.BRANCH, 3:] = branch
        stiffness[joint_type == Joint.SLIDING] = [contact, 0, 0, 0, 0, 0]
        stiffness[joint_type == Joint.PINNED] = [contact, contact, contact, 0, 0, 0]
    stiffness[:, 3:] /= length_scale**2
    return stiffness


def build_springs(frame: Frame, beam: Beam) -> Springs:
    """Return the springs of each beam and joint of `frame`, in its order."""
    length_scale = compute_length_scale(frame)
    stiffness = compute_spring_stiffness(frame, beam, length_scale)
    axes = np.zeros((len(stiffness), 6, 6))
    axes[:, :3, :3] = axes[:, 3:, 3:] = compute_beam_axes(frame.beam_vector)
    return Springs(frame.beam_nodes, frame.beam_vector, axes, stiffness, length_scale)


def find_hinged_contacts(frame: Frame) -> Booleans:
    """Return a mask of the beams that are sliding or pinned contacts, which transmit no moment."""
    if frame.joints is None:
        return np.zeros(len(frame.beam_nodes), bool)
    return (frame.joints.joint_type == Joint.SLIDING) | (frame.joints.joint_type == Joint.PINNED)


def find_underconstrained_nodes(frame: Frame) -> Booleans:
    """Return a mask of the nodes whose every path to a support passes a sliding or pinned contact.

    Only these nodes can be part of a mechanism.
    """
    if frame.joints is None:
        return np.zeros(len(frame.position), bool)
    return ~find_connected(frame.fixed, frame.beam_nodes[~find_hinged_contacts(frame)])


def convert_to_elements(springs: Springs, frame: Frame, beam: Beam) -> Elements:
    """Return the elements of `springs`, followed by the regularisation elements of `frame`.

    Each of those is a weak tie to the ground at an underconstrained end of a contact.
    """
    count = len(springs.nodes)
    description = f"even before its factorisation, a frame of {count:,} beams"
    require_memory(BYTES_PER_ELEMENT * count, description, MEMORY_HINT)
    contact_nodes = springs.nodes[~springs.stiffness.all(axis=1)].ravel()
    tied_nodes, cap = contact_nodes[find_underconstrained_nodes(frame)[contact_nodes]], np.inf
    if len(tied_nodes):
        translational, rotational = _compute_regularisation_stiffness(frame, beam)
        stiffness = np.repeat([translational, rotational / springs.length_scale**2], 3)
        springs = springs.concatenate(build_ground_springs(tied_nodes, stiffness, springs.length_scale))
        cap = MAX_STIFFNESS_RATIO * translational
    return expand_springs(springs, cap)


def build_ground_springs(nodes: Integers, stiffness: Floats, length_scale: float) -> Springs:
    """Return an element from each of `nodes` to GROUND, with a `stiffness` (force/um) per global dof."""
    count = len(nodes)
    return Springs(
        np.column_stack([nodes, np.full_like(nodes, GROUND)]),
        np.zeros((count, 3)),
        np.tile(np.eye(6), (count, 1, 1)),
        np.tile(stiffness, (count, 1)),
        length_scale,
    )


def expand_springs(springs: Springs, cap: float = np.inf) -> Elements:
    """Return `springs` as `Elements` with that `cap`. A spring of zero stiffness gets a row of zeros."""
    rows = np.empty((len(springs.nodes), 2, 6, 6))
    vector = np.ascontiguousarray(springs.vector)
    _fill_rows(springs.axes, springs.stiffness, vector, springs.length_scale, rows)
    # Callers divide by the stiffness, and any positive value is equivalent for a row of zeros.
    stiffness = np.where(
        springs.stiffness == 0, springs.stiffness.max(axis=1, keepdims=True), springs.stiffness
    )
    return Elements(springs.nodes, springs.vector, rows, stiffness, cap)


@kernel
def _fill_rows(axes: Floats, stiffness: Floats, vector: Floats, length_scale: float, rows: Floats) -> None:
    # With axes = (a, b), and the sign -1 at the first end: row = (sign a, a x v / 2 + sign length_scale b)
    for element in range(len(axes)):
        for spring in range(6):
            weight = 1.0 if stiffness[element, spring] > 0 else 0.0
            for i in range(3):
                j, k = (i + 1) % 3, (i + 2) % 3
                translation = weight * axes[element, spring, i]
                rotation = weight * length_scale * axes[element, spring, 3 + i]
                cross = (
                    axes[element, spring, j] * vector[element, k]
                    - axes[element, spring, k] * vector[element, j]
                )
                rows[element, 0, spring, i] = -translation
                rows[element, 1, spring, i] = translation
                rows[element, 0, spring, 3 + i] = weight * cross / 2 - rotation
                rows[element, 1, spring, 3 + i] = weight * cross / 2 + rotation


def _compute_regularisation_stiffness(frame: Frame, beam: Beam) -> tuple[float, float]:
    """Return the translational (force/um) and rotational (force um) stiffness of a regularisation element.

    Both decrease with the frame's height, which bounds the motion of an underconstrained part.
    """
    assert frame.joints is not None
    mesh_size = frame.beam_length[frame.is_filament].sum() / (2 * np.sum(~frame.is_filament))
    height = max(frame.height - frame.base, mesh_size)
    network_stiffness = min(beam.bending_stiffness / mesh_size**3, frame.joints.contact_stiffness)
    stiffness = max(
        REGULARISATION_RATIO * network_stiffness * (mesh_size / height) ** 2,
        10 * beam.axial_stiffness / mesh_size / MAX_STIFFNESS_RATIO,
    )
    return stiffness, stiffness * mesh_size * height
