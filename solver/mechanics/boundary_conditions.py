"""Supports and loads of a filament network: a clamped base, and downward forces near the top."""

import numpy as np

from solver.core.arrays import Floats, Integers
from solver.errors import RunError
from solver.mechanics.parameters import PAPER_NODE_FORCE, Compression
from solver.network.frames import LOAD_COLUMNS, Frame, compute_height_tolerance


def apply_compression(
    position: Floats, beam_nodes: Integers, beam_vector: Floats, compression: Compression
) -> Frame:
    """Return the frame of these beams with the boundary conditions of `compression`.

    Nodes up to `clamp_height` are clamped. Each free node within `load_depth` of the highest node carries the
    downward force `node_force`. The other arguments are the fields of `Frame`.
    """
    height, dimension = position[:, -1], position.shape[1]
    tolerance = compute_height_tolerance(height)
    fixed = height <= compression.resolve_clamp_height(height.min()) + tolerance
    is_loaded = ~fixed & (height >= height.max() - compression.load_depth - tolerance)
    load = np.zeros((len(position), len(LOAD_COLUMNS[dimension])))
    load[is_loaded, dimension - 1] = -(compression.node_force or PAPER_NODE_FORCE)
    return Frame(position, beam_nodes, beam_vector, fixed, load)


def create_unsupported_error(clamp_height: float) -> RunError:
    """Return the error for a network that has no node at or below `clamp_height` (um)."""
    return RunError(f"the frame has no support: no filament extends down to clamp_height = {clamp_height:g}.")
