"""Conversion of a stored frame to the input tables that reproduce it."""

import numpy as np

from solver.core.arrays import Arrays, Booleans, Floats, Integers
from solver.network.filaments import compute_norms
from solver.network.frames import LOAD_COLUMNS, Joint

_MIN_BEND_ANGLE = 1e-12  # radians


def build_frame_tables(run: Arrays) -> dict[str, Arrays]:
    """Return the tables `nodes` and `edges`. Those cannot hold joints, so 3D filaments give `points`."""
    if "beam_joint" in run:
        return {"points": _build_point_table(run)}
    position, beam_nodes, vector = run["position"], run["beam_nodes"], run["beam_vector"]
    nodes = dict(zip("xyz", position.T, strict=False)) | {"fixed": run["fixed"]}
    nodes |= zip(LOAD_COLUMNS[position.shape[1]], run["node_load"].T, strict=True)
    edges = dict(zip("ab", beam_nodes.T, strict=True))
    if not np.array_equal(position[beam_nodes[:, 1]] - position[beam_nodes[:, 0]], vector):
        edges |= zip(("dx", "dy", "dz"), vector.T, strict=False)
    copies = number_parallel_beams(beam_nodes, vector)
    if copies.any():
        edges["copy"] = copies
    return {"nodes": nodes, "edges": edges}


def number_parallel_beams(beam_nodes: Integers, beam_vector: Floats) -> Integers:
    """Return the column `copy`: 0, 1, 2... among the beams that join the same two nodes along one vector."""
    is_reversed = beam_nodes[:, 0] > beam_nodes[:, 1]
    vector = np.where(is_reversed[:, None], -beam_vector, beam_vector)
    # Beams between two nodes are either equal up to rounding, or differ by a period of the box.
    resolution = 1e-6 * np.abs(vector).max() or 1.0
    nodes = np.sort(beam_nodes, axis=1)
    order = np.lexsort((vector @ np.exp(-np.arange(vector.shape[1]) / np.pi), *nodes.T))
    has_same_nodes = (np.diff(nodes[order], axis=0) == 0).all(axis=1)
    is_copy = np.append(False, has_same_nodes & (compute_norms(np.diff(vector[order], axis=0)) <= resolution))
    ranks = np.arange(len(order))
    copies = np.empty(len(order), np.int64)
    copies[order] = ranks - np.maximum.accumulate(np.where(is_copy, 0, ranks))
    return copies


def trace_filament_beams(
    start: Floats, vector: Floats, is_first: Booleans, resolution: float = 0
) -> tuple[Floats, Integers]:
    """Return the unwrapped endpoints and bends of each filament, and the filament index of each point.

    The beams, from `start` along `vector`, are in order along their filaments. `resolution` (um) is the
    rounding error of `vector`.
    """
    filament, origin = np.cumsum(is_first) - 1, start[is_first]
    cumulative = np.cumsum(vector, axis=0)
    points = cumulative + (origin - (cumulative - vector)[is_first])[filament]
    length = compute_norms(vector)
    with np.errstate(divide="ignore", invalid="ignore"):
        direction = vector / length[:, None]
        min_angle = _MIN_BEND_ANGLE + resolution / np.minimum(length, np.roll(length, -1))
    is_bend = compute_norms(np.roll(direction, -1, axis=0) - direction) > min_angle
    is_kept = np.roll(is_first, -1) | is_bend
    ids = np.concatenate([filament[is_first], filament[is_kept]])
    order = np.argsort(ids, kind="stable")
    return np.vstack([origin, points[is_kept]])[order], ids[order]


def _build_point_table(run: Arrays) -> Arrays:
    is_filament = run["beam_joint"] == Joint.NONE
    beam_nodes, vector = run["beam_nodes"][is_filament], run["beam_vector"][is_filament]
    is_first = beam_nodes[:, 0] != np.roll(beam_nodes[:, 1], 1)
    points, ids = trace_filament_beams(run["position"][beam_nodes[:, 0]], vector, is_first)
    return {"id": ids} | dict(zip("xyz", points.T, strict=True))
