"""The table reader against a bare `pandas.read_csv` that is given the separator and decimal mark."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import solver
from solver.config.parameters import InputTable
from solver.tables.schema import TableSchema
from solver.tables.table import Table
from tests.benchmarks.timing import Row, measure_cpu_seconds
from tests.tables.writers import FORMATS

ROWS = 100_000
TRACING_FORMATS = ("csv", "amira", "imod", "soax", "medyan", "vtk 5")


def read_columns(source, names):
    return Table(source, TableSchema("table", names)).stack_columns(*names)


def measure_rows(large):
    rng = np.random.default_rng(0)
    points = pd.DataFrame(rng.normal(size=(ROWS, 2)), columns=["x", "y"])
    pairs = pd.DataFrame(rng.integers(ROWS, size=(ROWS, 2)), columns=["a", "b"])
    cases = {
        "points with commas": (points, {}),
        "points with spaces": (points, {"sep": " "}),
        "points with semicolons and decimal commas": (points, {"sep": ";", "decimal": ","}),
        "edges": (pairs, {}),
    }
    with TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        for case, (frame, csv_options) in cases.items():
            frame.to_csv(path, index=False, **csv_options)
            reader_seconds = measure_cpu_seconds(
                partial(read_columns, InputTable.model_validate(path), tuple(frame)), 9
            )
            pandas_seconds = measure_cpu_seconds(partial(pd.read_csv, path, **csv_options), 9)
            yield Row("table reader", f"{ROWS:,} {case}", reader_seconds, "pandas.read_csv", pandas_seconds)
        yield from measure_tracings(Path(directory), 1_000_000 if large else ROWS)


def measure_tracings(directory, point_count):
    """Compare `read_filaments` on each format with `pandas.read_csv` on the same points as CSV."""
    rng = np.random.default_rng(0)
    steps = rng.normal(0, 0.02, (point_count // 50, 50, 3))
    fibres = list(rng.uniform(0, 10, (len(steps), 1, 3)) + np.cumsum(steps, axis=1))
    for name in TRACING_FORMATS:
        write, options = FORMATS[name]
        (directory / name).write_bytes(write(fibres))
        reader_seconds = measure_cpu_seconds(partial(solver.read_filaments, directory / name, **options))
        pandas_seconds = measure_cpu_seconds(partial(pd.read_csv, directory / "csv"))
        case = f"{point_count:,} points, {name}"
        yield Row("read_filaments", case, reader_seconds, "pandas.read_csv", pandas_seconds)
