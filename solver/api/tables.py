"""Conversion of `Filaments` and `Frame` objects to inline tables, so they are validated like any input."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from solver.config.inline_tables import ArrayTable
from solver.errors import StudyError
from solver.network.filaments import ENDPOINT_COLUMNS_2D, ENDPOINT_COLUMNS_3D, Filaments
from solver.network.frames import LOAD_COLUMNS, Frame
from solver.tables.frame_export import number_parallel_beams


def convert_filaments(filaments: Filaments) -> dict[str, Any]:
    """Return the parameters of a `mechanics` stage that describe `filaments`."""
    columns = _split_columns("segments", filaments.segments, ENDPOINT_COLUMNS_2D, ENDPOINT_COLUMNS_3D)
    indices = {"mother": filaments.mother, "fibre": filaments.fibre}
    extra_fields = {
        name: np.array(values, np.int64) for name, values in indices.items() if values is not None
    }
    box = {} if filaments.box_width is None else {"box_width": float(filaments.box_width)}
    return {"filaments": ArrayTable(columns, extra_fields), **box}


def convert_frame(frame: Frame) -> dict[str, Any]:
    """Return the parameters of a `mechanics` stage that describe `frame`."""
    if frame.joints:
        raise StudyError("network: this Frame has the joints of 3D filaments. Pass those Filaments instead.")
    nodes = _split_columns("position", frame.position, ("x", "y"), ("x", "y", "z")) | {"fixed": frame.fixed}
    nodes |= _split_columns("load", frame.load, *LOAD_COLUMNS.values())
    edges = _split_columns("beam_nodes", frame.beam_nodes, ("a", "b"))
    # Beam vectors are explicit, since a beam may cross the periodic boundary.
    edges |= _split_columns("beam_vector", frame.beam_vector, ("dx", "dy"), ("dx", "dy", "dz"))
    if (copies := number_parallel_beams(frame.beam_nodes, frame.beam_vector)).any():
        edges["copy"] = copies  # overlapping filaments give parallel beams
    return {"frame": {"nodes": ArrayTable(nodes), "edges": ArrayTable(edges)}}


def _split_columns(name: str, rows: ArrayLike, *headers: tuple[str, ...]) -> dict[str, Any]:
    """Return the columns of `rows`, named by the header whose length equals the column count."""
    values = np.asarray(rows)
    for header in headers:
        if values.shape[1:] == (len(header),) and len(values):
            return dict(zip(header, values.T, strict=True))
    choices = " or of ".join(map(", ".join, headers))
    raise StudyError(f"{name}: should have rows of {choices}, not shape {values.shape}.")
