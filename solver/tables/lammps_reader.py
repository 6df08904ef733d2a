"""Reader of a LAMMPS data file that is given as `network.nodes`."""

from functools import lru_cache

import numpy as np

from solver.config.parameters import InputTable
from solver.errors import StudyError
from solver.network.parameters import NetworkParameters
from solver.network.springs import SpringNetworkData
from solver.tables.formats.lammps import SIGNATURE, LammpsNetwork, parse_lammps_data
from solver.tables.formats.numeric_text import FormatError
from solver.tables.input_content import InputContent
from solver.tables.validation import find_detached_nodes


def read_lammps_data(source: InputTable) -> LammpsNetwork | None:
    """Return the content of `source` if it is a LAMMPS data file, and None otherwise."""
    return _read_lammps_data(source, source.compute_digest()) if source.rows is None else None


def build_lammps_network(parameters: NetworkParameters, data: LammpsNetwork) -> SpringNetworkData:
    """Return the springs of `data`, after checking that they agree with `parameters`."""
    assert parameters.nodes is not None
    name = _describe_file(parameters.nodes)
    if parameters.edges or parameters.neighbors:
        raise StudyError(f"{name}: the file has its own bonds, so omit network.edges and network.neighbors.")
    dimension = 3 if np.ptp(data.positions[:, 2]) else 2
    if dimension != parameters.dimension:
        raise StudyError(f"{name}: the atoms are in {dimension}D, so set network.dimension = {dimension}.")
    is_detached = find_detached_nodes(data.edges, len(data.positions))
    if is_detached.any():
        raise StudyError(
            f"{name}: no bonds join atom {data.atom_ids[is_detached][0]} to the rest of the network."
        )
    if parameters.box is not None:
        raise StudyError(f"{name}: the file has its own box, so omit network.box.")
    box = data.box[:dimension, :dimension] if parameters.periodic or is_periodic(data, dimension) else None
    try:
        return SpringNetworkData(
            data.positions[:, :dimension], data.edges, data.rest_lengths, data.stiffnesses, box=box
        )
    except StudyError as error:
        raise StudyError(f"{name}: {error}") from None


def is_periodic(data: LammpsNetwork, dimension: int) -> bool:
    """Return whether a bond crosses the boundary of the box. A data file does not state that.

    A bond crosses if its minimum image is nearer to its rest length than its direct length is. With no
    rest lengths, the minimum image must be under half of the direct length.
    """
    box = data.box[:dimension, :dimension]
    if not np.diag(box).all():
        return False
    vectors = np.diff(data.positions[data.edges, :dimension], axis=1)[:, 0]
    direct = np.linalg.norm(vectors, axis=1)
    minimum = np.linalg.norm(vectors - np.rint(vectors @ np.linalg.inv(box)) @ box, axis=1)
    if data.rest_lengths is None:
        return bool(((minimum < direct / 2) & (minimum > 1e-6 * direct)).any())
    return bool((np.abs(minimum - data.rest_lengths) < np.abs(direct - data.rest_lengths) / 2).any())


@lru_cache(maxsize=8)
def _read_lammps_data(source: InputTable, _digest: str) -> LammpsNetwork | None:
    content = InputContent(source.path)
    if not SIGNATURE.search(content.head):
        return None
    try:
        return parse_lammps_data(content)
    except FormatError as error:
        raise StudyError(error.describe(_describe_file(source))) from None


def _describe_file(source: InputTable) -> str:
    return f"{source.path} (LAMMPS data file)"
