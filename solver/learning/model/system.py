"""The arrays and records on which the kernels operate.

The unknowns are y = [node displacements | motors m | changes of the learned quantity | protein n].
Displacements and changes are measured from the start of the cycle, so that a relative tolerance applies to
the increments of one cycle. The block n exists only for the dynamic protein.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from solver.core.arrays import Booleans, Floats, Integers
from solver.learning.model.kernel_decorators import formula

# Fields of LAW_DTYPE that are copied from the attribute of `ModelParameters` with the same name.
LAW_PARAMETER_NAMES = (
    "contractility",
    "mechanosensitivity",
    "motor_unbinding",
    "motor_binding",
    "protein_unbinding",
    "quadratic_sensitivity",
    "cubic_sensitivity",
    "quadratic_stiffness",
    "cubic_stiffness",
    "learning_rate",
    "threshold",
)

# The model's scalars as one record. Every field is 8 bytes wide, so user-defined constants can follow it.
LAW_DTYPE = np.dtype(
    [(name, np.float64) for name in LAW_PARAMETER_NAMES]
    + [(name, np.float64) for name in ("ramp_start", "ramp_end")]  # the signal range of the gate's ramp
    + [(name, np.float64) for name in ("min_stiffness", "max_stiffness", "stiffness_sign")]
    + [(name, np.float64) for name in ("drive_level", "drive_slope")]  # saw(t) = drive_level + drive_slope t
    + [(name, np.int64) for name in ("is_dynamic", "learns_stiffness", "is_learning")]
    + [(name, np.int64) for name in ("user_rule", "user_tension")]  # function addresses; 0 for a built-in law
)

# One non-edge output; see `non_edge_outputs`. For a single node, `first` equals `second`.
NON_EDGE_DTYPE = np.dtype(
    [(name, np.int64) for name in ("output", "first", "second")]
    + [(name, np.float64) for name in ("is_pair", "reference", "value", "along", "across")]
    + [("direction", np.float64, 3)]
)


class Derivatives(NamedTuple):
    """Partial derivatives of each edge's laws. A field `f_x` is the derivative of f with respect to x.

    As x, `rate` is the strain rate and `learned` is L0 or k. As f, `rule`, `motors` and `protein` are the
    time derivatives of the learned quantity, m and n.
    """

    tension_length: Floats
    tension_learned: Floats
    rule_length: Floats
    rule_motors: Floats
    rule_learned: Floats
    motors_rate: Floats
    protein_rate: Floats
    protein_protein: Floats


class System(NamedTuple):
    """All arrays of one network, passed to the kernels as a single argument. Nodal vectors are flat."""

    law: NDArray[Any]  # one record of LAW_DTYPE
    first: NDArray[np.uint32]  # first node of each edge
    second: NDArray[np.uint32]

    # State at the start of the cycle
    start_position: Floats
    start_rest_length: Floats
    start_stiffness: Floats
    intact: Floats  # 1, or 0 while the edge is severed
    plastic: Floats  # 1 if the edge may learn, else 0

    # Boundary conditions and drive. The drive adds the tension saw(t) (force + gain strain) to each target.
    pinned: Integers  # constrained degrees of freedom
    is_pinned: Booleans  # by node
    pin_velocity: Floats
    external_force: Floats  # a constant load on the free nodes
    targets: Integers  # edge of each output, or -1 for those in `non_edges`
    non_edges: NDArray[Any]  # records of NON_EDGE_DTYPE, node pairs first
    drive_force: Floats
    drive_gain: Floats

    # A periodic box adds image_offset + saw(t) drive_offset to each edge's vector. Otherwise, no rows.
    image_offset: Floats  # (edge, axis), image @ box
    drive_offset: Floats  # (edge, axis), the affine change under the box strain at the peak of the drive

    # Results of the last evaluation
    direction: tuple[Floats, ...]  # one array for each axis, so the dimension is a compile-time constant
    position: Floats
    length: Floats
    rest_length: Floats
    stiffness: Floats
    tension: Floats
    strain_rate: Floats
    derivatives: Derivatives

    # Work arrays with one entry for each edge
    extension: Floats
    b_extension: Floats  # B b_x, kept between elimination and back-substitution
    load: Floats
    unused: Floats
    no_protein: Floats  # zeros; replaces the block n if the protein is not dynamic


@formula
def split_blocks(system: System, vector: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Return views of the node, motor, learned and protein blocks of a vector with the layout of y."""
    dof_count = len(system.position)
    edge_count = len(system.length)
    nodes = vector[:dof_count]
    motors = vector[dof_count : dof_count + edge_count]
    learned = vector[dof_count + edge_count : dof_count + 2 * edge_count]
    protein = vector[dof_count + 2 * edge_count : dof_count + 3 * edge_count]
    return nodes, motors, learned, protein if len(protein) == edge_count else system.no_protein
