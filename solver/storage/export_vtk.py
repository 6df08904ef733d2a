"""Export of one run's network for ParaView: lines with node and edge fields, and a series of snapshots."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import meshio
import numpy as np

from solver.core.arrays import Arrays, Floats, Integers

Axes = Mapping[str, tuple[str, ...]]

_SNAPSHOT_PREFIX = "snapshot_"
_TIME_VARIABLES = ("snapshot_time", "snapshot_cycle", "snapshot_step")
_ENDPOINT_VARIABLES = ("x0", "y0", "z0", "x1", "y1", "z1")
_GEOMETRY_VARIABLES = {"position", "edge_nodes", "beam_nodes", "beam_vector", *_ENDPOINT_VARIABLES}
_GEOMETRY_VARIABLES |= {"box", "edge_image"}


class _LineMesh(NamedTuple):
    points: Floats  # (point, component)
    lines: Integers  # (line, 2), indices of points
    node_indices: Integers  # (point), the node that each point represents
    element_indices: Integers  # (line), the edge, beam or filament that each line represents


def has_geometry(axes: Axes) -> bool:
    """Return whether a stage whose variables have these `axes` stores a network."""
    return not _GEOMETRY_VARIABLES.isdisjoint(axes)


def export_vtk(arrays: Arrays, axes: Axes, stem: str, get_path: Callable[[str], Path]) -> None:
    """Write STEM.vtu and, if the run has snapshots, STEM.pvd with its frames in the directory STEM.

    Args:
        arrays: The results of one run.
        axes: The stored axes of each variable.
        stem: The prefix of the file names.
        get_path: Maps a file name to the path to write.
    """
    final_state = {name: values for name, values in arrays.items() if not name.startswith(_SNAPSHOT_PREFIX)}
    _write_mesh(get_path(f"{stem}.vtu"), final_state, axes)

    times = next((arrays[name] for name in _TIME_VARIABLES if name in arrays), np.empty(0))
    if not times.size:
        return
    series, frame_axes = {}, dict(axes)
    for name, values in arrays.items():
        if axes[name][1:2] == ("snapshot",) and values.ndim > 1:
            field_name = name.removeprefix(_SNAPSHOT_PREFIX)
            series[field_name] = values
            frame_axes[field_name] = (axes[name][0], *axes[name][2:])
    constants = {
        name: values
        for name, values in final_state.items()
        if name in _GEOMETRY_VARIABLES or name.startswith("initial_")
    }
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(root, "Collection")
    for index in np.flatnonzero(times >= 0):
        frame = constants | {name: values[:, index] for name, values in series.items()}
        frame_name = f"{stem}/{index:05}.vtu"
        _write_mesh(get_path(frame_name), frame, frame_axes)
        ElementTree.SubElement(collection, "DataSet", timestep=str(times[index]), file=frame_name)
    ElementTree.ElementTree(root).write(get_path(f"{stem}.pvd"), encoding="utf-8", xml_declaration=True)


def _write_mesh(path: Path, arrays: Arrays, axes: Axes) -> None:
    mesh = _build_filament_mesh(arrays) if "x0" in arrays else _build_graph_mesh(arrays)
    point_data, cell_data = {}, {}
    for name in arrays.keys() - _GEOMETRY_VARIABLES:
        for field, values in _split_fields(name, arrays[name], axes[name]):
            if axes[name][0] == "node":
                point_data[field] = values[mesh.node_indices]
            elif axes[name][0] in ("edge", "beam", "filament"):
                cell_data[field] = [values[mesh.element_indices]]
    meshio.Mesh(
        _pad_to_3d(mesh.points),
        [("line", mesh.lines)],
        dict(sorted(point_data.items())),
        dict(sorted(cell_data.items())),
    ).write(path, file_format="vtu")


def _build_filament_mesh(arrays: Arrays) -> _LineMesh:
    """Return one line for each filament. In a snapshot, filaments that do not exist yet are NaN."""
    filaments = np.flatnonzero(np.isfinite(arrays["x1"]))
    endpoints = np.column_stack([arrays[name][filaments] for name in _ENDPOINT_VARIABLES if name in arrays])
    points = endpoints.reshape(-1, endpoints.shape[1] // 2)
    return _LineMesh(points, np.arange(len(points)).reshape(-1, 2), filaments[:0], filaments)


def _build_graph_mesh(arrays: Arrays) -> _LineMesh:
    """Return one line for each edge or beam. One across a periodic boundary ends on a copy of its node."""
    points = arrays["position"]
    lines = arrays["edge_nodes" if "edge_nodes" in arrays else "beam_nodes"].astype(np.int64)
    nodes = np.arange(len(points))
    if "beam_vector" in arrays or "edge_image" in arrays:
        if "edge_image" in arrays:
            ends = points[lines[:, 1]] + arrays["edge_image"] @ arrays["box"]
        else:
            ends = points[lines[:, 0]] + arrays["beam_vector"]
        crosses_boundary = np.abs(ends - points[lines[:, 1]]).max(axis=1) > 1e-6 * np.ptp(points)
        nodes = np.concatenate((nodes, lines[crosses_boundary, 1]))
        lines[crosses_boundary, 1] = np.arange(len(points), len(nodes))
        points = np.concatenate((points, ends[crosses_boundary]))
    return _LineMesh(points, lines, nodes, np.arange(len(lines)))


def _split_fields(name: str, values: Floats, axes: tuple[str, ...]) -> Iterator[tuple[str, Floats]]:
    """Yield a variable as named scalar and vector fields. Any other axis, such as the mode, is numbered."""
    if len(axes) == 1 or axes[0] == "run":
        yield name, values
    elif axes[1] == "component":
        yield name, _pad_to_3d(values)
    elif axes[1] == "dof":
        is_2d = values.shape[1] == 3
        yield name, _pad_to_3d(values[:, : 2 if is_2d else 3])
        yield f"{name}_rotation", values[:, 2] if is_2d else values[:, 3:]
    else:
        for index in range(values.shape[1]):
            yield from _split_fields(f"{name}_{index}", values[:, index], (axes[0], *axes[2:]))


def _pad_to_3d(vectors: Floats) -> Floats:
    return np.pad(vectors, ((0, 0), (0, 3 - vectors.shape[1])))
