"""Readers of the tables `filaments` and `frame`. Results are cached, so do not modify their arrays."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from solver.config.inline_tables import ArrayTable
from solver.config.parameters import InputTable
from solver.core.arrays import Floats
from solver.errors import StudyError
from solver.network.filaments import ENDPOINT_COLUMNS_2D, Filaments, get_endpoint_columns
from solver.network.frames import LOAD_COLUMNS, Frame
from solver.tables.formats.polylines import MAX_POINTS
from solver.tables.frame_export import number_parallel_beams
from solver.tables.input_content import InputContent
from solver.tables.length_units import Scale, convert_to_micrometres, read_coordinate_units, read_shared_unit
from solver.tables.polyline_reader import FORMAT_NAMES, detect_format
from solver.tables.schema import TableSchema
from solver.tables.table import Table
from solver.tables.units import compute_conversion_factor
from solver.tables.validation import (
    EDGE_ALIASES,
    read_node_pairs,
    reject_duplicates,
    reject_unnamed_ids,
)

MAX_FILAMENTS = 500_000
MAX_FRAME_NODES = 1_000_000
MAX_BOUNDARY_CROSSINGS = 100  # of one filament in a periodic box

_LOADS_3D_ONLY = ("fz", "mx", "my")
_VECTOR_COLUMNS = ("dx", "dy", "dz")
_FILAMENT_SCHEMA = TableSchema(
    "filaments", ENDPOINT_COLUMNS_2D, named_only=("z0", "z1"), max_rows=MAX_FILAMENTS
)
NODE_SCHEMA = TableSchema(
    "frame.nodes",
    ("x", "y", "fixed"),
    LOAD_COLUMNS[2],
    named_only=("z", *_LOADS_3D_ONLY),
    is_indexed=True,
    max_rows=MAX_FRAME_NODES,
)
BEAM_SCHEMA = TableSchema(
    "frame.edges",
    ("a", "b"),
    named_only=(*_VECTOR_COLUMNS, "copy"),
    aliases=EDGE_ALIASES,
    defers_header_check=True,
)


def read_segments(source: InputTable, box_width: float | None, scale: Scale = None) -> Filaments:
    """Read a table of straight filaments. `box_width` is in um, and `scale` replaces the table's unit."""
    return _read_segments(source, box_width, scale, source.compute_digest())


def read_frame(nodes: InputTable, edges: InputTable, first_index: int) -> Frame:
    """Read a frame from its tables. `first_index` is the number that `edges` gives to the first node."""
    return _read_frame(nodes, edges, first_index, nodes.compute_digest() + edges.compute_digest())


def select_filament_schema(source: InputTable) -> TableSchema:
    """Return the schema of `filaments`. The segments of curved filaments have the row limit of `points`."""
    return (
        replace(_FILAMENT_SCHEMA, max_rows=MAX_POINTS) if _has_curved_filaments(source) else _FILAMENT_SCHEMA
    )


def _has_curved_filaments(source: InputTable) -> bool:
    return isinstance(source.rows, ArrayTable) and "fibre" in source.rows.extra_fields


@lru_cache(maxsize=8)
def _read_segments(source: InputTable, box_width: float | None, scale: Scale, _digest: str) -> Filaments:
    content = InputContent(source.path) if source.rows is None else None
    # IMOD's four aligned columns could be x0, y0, x1, y1 too, so they are left to the test for ids.
    if content and (file_format := detect_format(content)) not in ("table", "imod"):
        raise StudyError(
            f"{source.path}: this is a file of {FORMAT_NAMES[file_format]}. Give it as `points`."
        )
    table = Table(source, select_filament_schema(source), content)
    if ("z0" in table) != ("z1" in table):
        raise StudyError(f"{table.name}: it has only one of the columns z0 and z1.")
    columns = get_endpoint_columns(table.column_indices)
    segments = table.stack_columns(*columns)
    reject_unnamed_ids(table, segments, "x0, y0, x1, y1", allow_integer_coordinates=False)
    units = read_coordinate_units(table, columns, scale)
    filaments = Filaments(convert_to_micrometres(table.name, segments, units, scale), box_width)
    rows = np.flatnonzero(filaments.length)  # growth may leave two zero-length filaments at one point
    if not len(rows):
        raise StudyError(f"{table.name}: every filament has zero length.")
    if not _has_curved_filaments(source):
        reject_duplicates(table, segments[rows], "filament", rows)
    if box_width is not None:
        widths = np.abs(filaments.end - filaments.start)[:, :-1].max(axis=1)
        table.reject_rows(
            widths > MAX_BOUNDARY_CROSSINGS * box_width,
            f"this filament is over {MAX_BOUNDARY_CROSSINGS} times as wide as box_width. Check the units.",
        )
    return filaments


@lru_cache(maxsize=8)
def _read_frame(node_source: InputTable, edge_source: InputTable, first_index: int, _digest: str) -> Frame:
    nodes = Table(node_source, NODE_SCHEMA)
    nodes.reject_rows(~np.isin(nodes["fixed"], (0, 1)), "fixed must be 0 or 1.")
    dimension = 3 if "z" in nodes else 2
    load = _read_loads(nodes, dimension)

    edges = Table(edge_source, BEAM_SCHEMA)
    positions = nodes.stack_columns(*"xyz"[:dimension])
    beam_nodes = read_node_pairs(edges, positions, first_index, "frame.first_index")
    if "index" in nodes and nodes["index"][0] != first_index:
        # The beams may count differently from the index column, if they use a number that it lacks.
        is_unambiguous = (beam_nodes == (len(nodes) - 1) * first_index).any()
        problem = f"the index counts from {1 - first_index}. If the beams do too, set frame.first_index."
        nodes.reject_rows(np.array([not is_unambiguous]), problem)
    _require_micrometres(nodes, "xyz"[:dimension])
    vectors = _read_beam_vectors(edges, dimension)
    if vectors is None:
        vectors = positions[beam_nodes[:, 1]] - positions[beam_nodes[:, 0]]
    frame = Frame(positions, beam_nodes, vectors, nodes["fixed"].astype(bool), load)

    edges.reject_rows(frame.beam_length == 0, "this beam has zero length.")
    reject_duplicates(nodes, positions, "point")
    _reject_repeated_beams(frame, edges)
    _validate_supports(frame, nodes)
    return frame


def _read_loads(nodes: Table, dimension: int) -> Floats:
    unexpected = [name for name in _LOADS_3D_ONLY if name in nodes]
    if dimension == 2 and unexpected:
        raise StudyError(f"{nodes.name}: {unexpected[0]} is a load of a 3D frame, which needs a column z.")
    return np.column_stack(
        [nodes[name] if name in nodes else np.zeros(len(nodes)) for name in LOAD_COLUMNS[dimension]]
    )


def _read_beam_vectors(edges: Table, dimension: int) -> Floats | None:
    columns, expected = tuple(name for name in _VECTOR_COLUMNS if name in edges), _VECTOR_COLUMNS[:dimension]
    if not columns:
        return None
    if columns != expected:
        raise StudyError(f"{edges.name}: give all of {', '.join(expected)} and no more, or none.")
    _require_micrometres(edges, columns)
    return edges.stack_columns(*columns)


def _require_micrometres(table: Table, columns: Sequence[str]) -> None:
    """Reject another unit. Converting it would be wrong if the loads and beam constants use it too."""
    unit = read_shared_unit(table, columns)
    if unit and compute_conversion_factor(unit, "um") != 1:
        raise StudyError(
            f"{table.name}: {', '.join(columns)} are in {unit}, but the loads, the beam constants and the "
            f"results are in um. Convert the table to um or, if all of those use {unit} too, delete the unit "
            "from the header."
        )


def _reject_repeated_beams(frame: Frame, edges: Table) -> None:
    copies = number_parallel_beams(frame.beam_nodes, frame.beam_vector)
    edges.reject_rows(
        copies > (edges["copy"].max() if "copy" in edges else 0),
        "this beam repeats another. Delete it or, if both carry load, number them 0, 1... in a column copy.",
    )


def _validate_supports(frame: Frame, nodes: Table) -> None:
    if frame.fixed.all():
        raise StudyError(f"{nodes.name}: the frame has no free node: fixed is 1 on every line.")
    if not frame.fixed.any():
        raise StudyError(f"{nodes.name}: the frame is not held: set fixed to 1 on at least one node.")
    is_unsupported = np.isinf(frame.compute_support_distances())
    nodes.reject_rows(is_unsupported, "the frame is not held: no beams join this node to a fixed node.")
