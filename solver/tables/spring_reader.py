"""Reader of a user's spring network, from tables of nodes and of edges or neighbours."""

from functools import lru_cache

import numpy as np

from solver.config.parameters import InputTable
from solver.core.arrays import Floats, Integers
from solver.errors import StudyError
from solver.network.parameters import MAX_NODES, NetworkParameters
from solver.network.periodic import IMAGE_COLUMNS
from solver.network.springs import SpringNetworkData, deduplicate_edges
from solver.tables.lammps_reader import build_lammps_network, read_lammps_data
from solver.tables.length_units import read_shared_unit
from solver.tables.schema import TableSchema
from solver.tables.table import ROW_LABEL_NAMES, Table, is_row_counter
from solver.tables.validation import (
    EDGE_ALIASES,
    convert_node_indices,
    find_detached_nodes,
    read_node_pairs,
    reject_duplicates,
    reject_unnamed_ids,
)

_IMAGEJ_COLUMNS = ("area", "mean", "stddev", "min", "max")
_EDGE_SCHEMA = TableSchema(
    "network.edges",
    ("a", "b"),
    ("rest_length", "stiffness"),
    EDGE_ALIASES,
    named_only=("trainable", *IMAGE_COLUMNS),
    defers_header_check=True,
)
_NEIGHBOR_SCHEMA = TableSchema(
    "network.neighbors",
    (),
    series="neighbours",
    is_indexed=True,
    defers_header_check=True,
    max_rows=MAX_NODES,
)


def read_network(parameters: NetworkParameters) -> SpringNetworkData:
    """Read the network from the tables in `parameters`. The result is cached: do not modify its arrays."""
    tables = (parameters.nodes, parameters.edges, parameters.neighbors)
    return _read_network(parameters, tuple(table.compute_digest() for table in tables if table))


def select_network_schema(field: str, dimension: int) -> TableSchema:
    """Return the schema of `network.<field>`. In 2D the nodes may have a column z, which must be constant."""
    if field != "nodes":
        return {"edges": _EDGE_SCHEMA, "neighbors": _NEIGHBOR_SCHEMA}[field]
    axes, unused_axes = tuple("xyz"[:dimension]), tuple("xyz"[dimension:])
    return TableSchema(
        "network.nodes", axes, unused_axes, ignored=_IMAGEJ_COLUMNS, is_indexed=True, max_rows=MAX_NODES
    )


def get_first_node_id(parameters: NetworkParameters) -> int:
    """Return the number of the first node in the user's input: its id, or else `first_index`."""
    if parameters.nodes is None:
        return parameters.first_index
    if read_lammps_data(parameters.nodes):
        return 1
    nodes, _ = _read_nodes(parameters.nodes, parameters.dimension, parameters.nodes.compute_digest())
    # pandas and R write row labels by default, so first_index or a table of edges takes precedence over them.
    has_explicit_base = parameters.first_index or parameters.edges or parameters.neighbors
    if "index" not in nodes or (
        has_explicit_base
        and nodes.get_column_name(nodes.column_indices["index"]).replace(" ", "") in ROW_LABEL_NAMES
    ):
        return parameters.first_index
    return int(nodes["index"][0])


def validate_index_base(parameters: NetworkParameters, parameter_name: str) -> None:
    """Raise `StudyError` if the node pairs in `parameter_name` count differently from the node ids."""
    lammps_data = read_lammps_data(parameters.nodes) if parameters.nodes else None
    if lammps_data and lammps_data.atom_ids[-1] != len(lammps_data.atom_ids):
        raise StudyError(
            f"{parameter_name}: pairs count the nodes, but the atom ids of network.nodes have gaps. "
            "Renumber them from 1, as the LAMMPS command `reset_atoms id` does."
        )
    if (first_id := get_first_node_id(parameters)) != parameters.first_index:
        raise StudyError(
            f"{parameter_name}: pairs count from network.first_index = {parameters.first_index}, but the "
            f"index of network.nodes counts from {first_id}. Set network.first_index = {first_id}, or delete "
            "that column."
        )


@lru_cache(maxsize=8)
def _read_network(parameters: NetworkParameters, digests: tuple[str, ...]) -> SpringNetworkData:
    assert parameters.nodes is not None
    if lammps_data := read_lammps_data(parameters.nodes):
        return build_lammps_network(parameters, lammps_data)
    nodes, positions = _read_nodes(parameters.nodes, parameters.dimension, digests[0])
    if parameters.periodic and parameters.box is None:
        raise StudyError("network.periodic: a table of nodes needs network.box, with a row for each vector.")
    if parameters.edges:
        network = _read_edges(parameters.edges, positions, parameters, read_shared_unit(nodes, "xyz"))
    elif parameters.neighbors:
        edges = _read_neighbors(parameters.neighbors, len(positions), parameters.first_index)
        network = SpringNetworkData(positions, edges, box=parameters.box)
    else:
        network = SpringNetworkData(positions, box=parameters.box)

    is_detached = find_detached_nodes(network.edges, len(positions))
    nodes.reject_rows(is_detached, "no edges join this node to the rest of the network.")
    return network


@lru_cache(maxsize=8)
def _read_nodes(source: InputTable, dimension: int, _digest: str) -> tuple[Table, Floats]:
    table, axes = Table(source, select_network_schema("nodes", dimension)), "xyz"[:dimension]
    read_shared_unit(table, axes)  # a spring network has no unit of its own, so nothing is converted
    positions = table.stack_columns(*axes)
    if dimension == 3:
        reject_unnamed_ids(table, positions, "x, y, z", allow_integer_coordinates=True)
    elif "z" in table:
        problem = "z is a column too many. For 3D, set network.dimension = 3; for ids, name them in a header."
        table.reject_rows(table["z"] != table["z"][0], problem)
    reject_duplicates(table, positions, "point")
    if np.linalg.matrix_rank(positions - positions[0], rtol=1e-7) < dimension:
        raise StudyError(f"{table.name}: the nodes lie in one {'line' if dimension == 2 else 'plane'}.")
    return table, positions


def _read_edges(
    source: InputTable, positions: Floats, parameters: NetworkParameters, node_unit: str
) -> SpringNetworkData:
    table = Table(source, _EDGE_SCHEMA)
    edges = read_node_pairs(table, positions, parameters.first_index, "network.first_index")
    table.reject_rows(edges[:, 0] == edges[:, 1], "an edge joins a node to itself.")
    reject_duplicates(table, np.sort(edges, axis=1), "edge")
    optional_columns = {name: table[name] for name in _EDGE_SCHEMA.optional if name in table}
    for name, values in optional_columns.items():
        table.reject_rows(values <= 0, f"{name} must be positive.")
    if node_unit and table.get_unit("rest_length"):
        optional_columns["rest_length"] = table["rest_length"] * table.get_conversion_factor(
            "rest_length", node_unit
        )
    trainable = None
    if "trainable" in table:
        trainable = table["trainable"]
        table.reject_rows(
            ~np.isin(trainable, (0, 1)), "trainable must be 1 or 0, true or false, or yes or no."
        )
    rest_lengths, stiffnesses = optional_columns.get("rest_length"), optional_columns.get("stiffness")
    images = _read_images(table, parameters)
    return SpringNetworkData(positions, edges, rest_lengths, stiffnesses, trainable, parameters.box, images)


def _read_images(table: Table, parameters: NetworkParameters) -> Floats | None:
    columns = tuple(name for name in IMAGE_COLUMNS if name in table)
    if not columns:
        return None
    if parameters.box is None:
        raise StudyError(f"{table.name}: the column {columns[0]} needs network.box.")
    if columns != (expected := IMAGE_COLUMNS[: parameters.dimension]):
        raise StudyError(f"{table.name}: the columns of the images should be {', '.join(expected)}.")
    return table.stack_columns(*columns)


def _read_neighbors(source: InputTable, node_count: int, first_index: int) -> Integers:
    table = Table(source, _NEIGHBOR_SCHEMA)
    if len(table) != node_count or not table.series:
        problem = f"{len(table)} rows for {node_count} nodes. Each node needs one row of neighbours."
        table.reject_rows(np.arange(len(table)) == len(table) - 1, problem)
    if len({name[-1].isdigit() for name in map(table.get_column_name, table.series) if name}) > 1:
        names = ", ".join(map(table.get_column_name, table.series))
        raise StudyError(f"{table.name}: not all of {names[:80]} look like neighbours. Delete the others.")
    rows = np.column_stack([table.get_numbers(column, fill_value=-1) for column in table.series])
    if is_row_counter(rows[:, 0]):  # as neighbours, these would be out of range or the nodes themselves
        rows = rows[:, 1:]
    is_neighbor = rows != -1
    padded = np.where(is_neighbor, rows, rows.max(initial=first_index))
    neighbor_indices = convert_node_indices(table, padded, node_count, first_index, "network.first_index")
    node_indices = np.arange(node_count)[:, None]
    table.reject_rows(
        (is_neighbor & (neighbor_indices == node_indices)).any(axis=1), "an edge joins a node to itself."
    )
    return deduplicate_edges(
        np.column_stack([np.nonzero(is_neighbor)[0], neighbor_indices[is_neighbor]]), node_count
    )
