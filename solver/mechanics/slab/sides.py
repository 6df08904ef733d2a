"""Side conditions for a 3D sample that was cropped from a larger network.

Cutting the filaments at the sides removes their support, and a crop with free sides is many times too soft.
Prescribing the whole affine displacement there stretches the filaments, and is a hundred times too stiff. So
cut ends follow the affine displacement across the plate's motion, and are free along it. The sides then carry
none of the plate's force, and the stress is the same at every height.
"""

from dataclasses import replace

import numpy as np

from solver.core.arrays import Booleans
from solver.mechanics.dim3.footprint import Core
from solver.mechanics.slab.cutting import CutSlab
from solver.network.frames import Frame


def trim_to_core(slab: CutSlab, core: Core) -> CutSlab:
    """Return the part of `slab` inside `core`, with a new node wherever a side cuts a filament."""
    frame = slab.frame
    is_outside = core.compute_side_distances(frame.position).max(axis=1) > 0
    is_partial = is_outside[frame.beam_nodes].any(axis=1)
    partial = np.flatnonzero(is_partial & frame.is_filament)

    # A beam is inside from its last entry through a side to its first exit, as fractions of its length.
    start = frame.position[frame.beam_nodes[partial, 0]]
    distance, rate = core.compute_side_distances(start), frame.beam_vector[partial, :2] @ core.normals.T
    crossing = np.divide(-distance, rate, out=np.where(distance > 0, -np.inf, np.inf), where=rate != 0)
    entry = np.where(rate < 0, crossing, 0).max(axis=1, initial=0)
    exit_ = np.where(rate >= 0, crossing, 1).min(axis=1, initial=1)
    has_length = exit_ - entry > 1e-9
    partial, start = partial[has_length], start[has_length]
    fractions = np.column_stack([entry, exit_])[has_length]

    nodes, vector = frame.beam_nodes.copy(), frame.beam_vector.copy()
    rows, ends = np.nonzero(is_outside[nodes[partial]])
    cut_position = start[rows] + fractions[rows, ends, None] * vector[partial[rows]]
    nodes[partial[rows], ends] = len(frame.position) + np.arange(len(rows))
    vector[partial] *= np.diff(fractions)
    is_kept = ~is_partial
    is_kept[partial] = True

    padding = (0, len(rows))
    trimmed = replace(
        frame,
        position=np.vstack([frame.position, cut_position]),
        beam_nodes=nodes[is_kept],
        beam_vector=vector[is_kept],
        fixed=np.pad(frame.fixed, padding),
        load=np.pad(frame.load, (padding, (0, 0))),
        joints=frame.joints.select_beams(is_kept) if frame.joints else None,
        area=core.area,
    )
    return CutSlab(trimmed, np.pad(slab.is_on_top, padding))


def find_side_nodes(frame: Frame, core: Core) -> Booleans:
    """Return a mask of the free nodes of a trimmed `frame` that lie on a side of `core`."""
    tolerance = 1e-9 * np.sqrt(core.area) + 8 * np.spacing(np.abs(core.centre).max())
    return ~frame.fixed & (core.compute_side_distances(frame.position).max(axis=1) > -tolerance)
