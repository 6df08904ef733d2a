"""Export of a stage as tidy CSV: one table for each set of axes, with one row for each observation."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from solver.core.arrays import Arrays
from solver.core.simulation import RAGGED_AXES
from solver.storage.record import Status
from solver.storage.result_file import StoredStage

# Axes that become columns, such as position_x, instead of rows, with the suffixes of those columns.
_COLUMN_AXES = {"component": ("x", "y", "z"), "end": ("a", "b"), "dof": ("x", "y", "rotation")}
_DOF_SUFFIXES_3D = ("x", "y", "z", "rotation_x", "rotation_y", "rotation_z")
_BUFFER_ROW_COUNT = 100_000
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def write_table(path: Path, columns: Mapping[str, Any]) -> None:
    """Write equally long `columns` as a CSV file with a header."""
    with _open_csv(path) as file:
        _append_rows(file, columns)


def export_csv(stage: StoredStage, runs: list[int], stem: str, get_path: Callable[[str], Path]) -> None:
    """Write STEM-runs.csv, a table such as STEM-time.csv for each set of axes, and STEM-columns.csv.

    Args:
        stage: The stage to export.
        runs: The indices of the runs to include.
        stem: The prefix of the file names.
        get_path: Maps a file name to the path to write.
    """
    names_by_axes: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name, axes in stage.axes.items():
        if axes != (name,):
            row_axes = tuple(axis for axis in axes if axis != "run" and axis not in _COLUMN_AXES)
            names_by_axes[row_axes].append(name)
    count_names = [f"{axis}_count" for axis in RAGGED_AXES if f"{axis}_count" in stage]
    outcome_names = [name for name in ("cpu_seconds", "failure", "reason") if name in stage]
    scalar_names = ["status", *names_by_axes.pop((), []), *count_names, *outcome_names]

    coordinates = {"run": np.arange(len(stage)), **stage.coordinates}
    scalars = coordinates | {name: stage.read(name) for name in scalar_names}
    scalars |= {name: np.where(stage.status == Status.DONE, scalars[name], -1) for name in count_names}
    with closing(_BufferedTable(get_path(f"{stem}-runs.csv"), coordinates)) as table:
        table.add_rows({name: values[runs] for name, values in scalars.items()})

    with ExitStack() as files:
        tables = {}
        for axes in names_by_axes:
            table = _BufferedTable(get_path(f"{stem}-{'-'.join(axes)}.csv"), [*coordinates, *axes])
            tables[axes] = files.enter_context(closing(table))
        for run in runs:
            if stage.status[run] != Status.DONE:
                continue
            arrays = stage.read_record(run).arrays
            for axes, names in names_by_axes.items():
                columns = _flatten_variables(axes, {name: stage.axes[name] for name in names}, arrays)
                row_count = len(columns[axes[0]])
                labels = {
                    name: values[run : run + 1].repeat(row_count) for name, values in coordinates.items()
                }
                tables[axes].add_rows(labels | columns)

    all_names = list(dict.fromkeys([*stage.coordinates, *scalar_names, *stage.axes]))
    units, meanings = zip(*map(stage.read_description, all_names), strict=True)
    write_table(get_path(f"{stem}-columns.csv"), {"name": all_names, "units": units, "meaning": meanings})


def _flatten_variables(
    row_axes: tuple[str, ...], variable_axes: Mapping[str, tuple[str, ...]], arrays: Arrays
) -> Arrays:
    """Return one run's columns: the coordinate or index along each of `row_axes`, and then the variables."""
    columns: Arrays = {}
    for name, axes in variable_axes.items():
        if axes[-1] in _COLUMN_AXES:
            is_3d_dof = arrays[name].shape[-1] == len(_DOF_SUFFIXES_3D)
            suffixes = _DOF_SUFFIXES_3D if is_3d_dof else _COLUMN_AXES[axes[-1]]
            components = zip(suffixes, np.moveaxis(arrays[name], -1, 0), strict=False)
            columns |= {f"{name}_{suffix}": values for suffix, values in components}
        else:
            columns[name] = arrays[name]
    indices = np.indices(next(iter(columns.values())).shape).reshape(len(row_axes), -1)
    coordinates = {
        axis: arrays[axis][index] if axis in arrays else index
        for axis, index in zip(row_axes, indices, strict=True)
    }
    return coordinates | {name: values.ravel() for name, values in columns.items()}


class _BufferedTable:
    """A CSV file that buffers the rows of small runs, since each pandas call has a high fixed cost.

    Outside the `coordinates` columns, the integer -1 is padding and becomes an empty cell, as NaN does.
    """

    def __init__(self, path: Path, coordinates: Collection[str]) -> None:
        self._file, self._coordinates = _open_csv(path), coordinates
        self._buffer: list[Arrays] = []
        self._row_count = 0

    def add_rows(self, columns: Arrays) -> None:
        self._buffer.append(columns)
        self._row_count += len(columns["run"])
        if self._row_count >= _BUFFER_ROW_COUNT:
            self._flush_buffer()

    def close(self) -> None:
        with self._file:
            self._flush_buffer()

    def _flush_buffer(self) -> None:
        blocks, self._buffer, self._row_count = self._buffer, [], 0
        if blocks:
            columns = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
            _append_rows(self._file, {name: self._mask_padding(name, columns[name]) for name in columns})

    def _mask_padding(self, name: str, values: Any) -> Any:
        if values.dtype.kind == "i" and name not in self._coordinates and (is_padding := values == -1).any():
            return pd.arrays.IntegerArray(values, is_padding)
        return values


def _append_rows(file: IO[str], columns: Mapping[str, Any]) -> None:
    """Write numbers at full precision, and quote text that a spreadsheet would evaluate as a formula."""
    frame = pd.DataFrame(columns)
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = [
            f"'{text}" if text.startswith(_FORMULA_PREFIXES) else text for text in map(str, frame[name])
        ]
    frame.to_csv(file, index=False, header=file.tell() == 0, lineterminator="\n")


def _open_csv(path: Path) -> IO[str]:
    return path.open("w", encoding="utf-8", newline="")
