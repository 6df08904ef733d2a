"""Conversion of filaments to a frame with a clamped base and a loaded top."""

from solver.mechanics.dim2 import joining as joining_2d
from solver.mechanics.dim3 import joining as joining_3d
from solver.mechanics.parameters import ACTIN_JOINTS, PAPER_COMPRESSION, Compression, Joints
from solver.network.filaments import Filaments
from solver.network.frames import Frame
from solver.network.join_tolerance import estimate_join_distance


def crosslink(
    filaments: Filaments,
    compression: Compression = PAPER_COMPRESSION,
    join_distance: float | None = None,
    joints: Joints = ACTIN_JOINTS,
) -> tuple[Frame, joining_2d.TopologyCounts2D | joining_3d.TopologyCounts3D]:
    """Join filaments wherever they meet, and return the frame and its topology counts.

    Args:
        filaments: The network.
        compression: The supports and loads of the frame.
        join_distance: Points within this distance (um) are joined. The default is the coordinates' precision.
        joints: The model of branches and contacts in 3D. In 2D all joints are rigid.
    """
    if join_distance is None:
        join_distance = estimate_join_distance(filaments)
    if filaments.dimension == 3:
        return joining_3d.join_filaments(filaments, compression, join_distance, joints)
    return joining_2d.join_filaments(filaments, compression, join_distance)
