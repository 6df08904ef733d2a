"""`cytomech export`: a result as CSV tables, VTK files, or input tables for another study."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from solver.core.arrays import Arrays
from solver.errors import StudyError
from solver.learning.trained_network import build_trained_network
from solver.network.filaments import get_endpoint_columns
from solver.storage.derived_files import DerivedDirectory, get_derived_path
from solver.storage.export_csv import export_csv, write_table
from solver.storage.export_vtk import export_vtk, has_geometry
from solver.storage.record import Status
from solver.storage.result_file import ResultFile, StoredStage
from solver.studies.execution.communicator import Communicator
from solver.tables.frame_export import build_frame_tables

PathGetter = Callable[[str], Path]  # maps a file name to the path to write

_MAX_PRINTED_PATHS = 12


def run_command(arguments: Namespace, communicator: Communicator) -> int:
    """Export the selected stages and runs. If any file conflicts with an existing one, none is written."""
    with ResultFile(arguments.result) as result:
        stages = {arguments.stage: result.get_stage(arguments.stage)} if arguments.stage else result.stages
        stages = {name: stage for name, stage in stages.items() if _supports_format(stage, arguments.format)}
        if not stages:
            subject = f"stage {arguments.stage}" if arguments.stage else "every stage"
            raise StudyError(
                f"{arguments.result}: {subject} lacks the variables that --format {arguments.format} needs."
            )
        runs = {name: _select_runs(name, stage, arguments.run) for name, stage in stages.items()}
        path = arguments.output or get_derived_path(arguments.result, "-export")
        directory = DerivedDirectory(path, arguments.result, arguments.overwrite)
        export_stage = _EXPORTERS[arguments.format]
        with directory.write_together():
            for name, stage in stages.items():
                export_stage(stage, runs[name], name, partial(directory.create_temporary_file, stage=name))
    paths = directory.written_paths
    for path in paths[:_MAX_PRINTED_PATHS]:
        print(f"Wrote {path}")
    if len(paths) > _MAX_PRINTED_PATHS:
        print(f"... and {len(paths) - _MAX_PRINTED_PATHS:,} more.")
    return 0


def _supports_format(stage: StoredStage, file_format: str) -> bool:
    if file_format == "protocol":
        return "applied_load" in stage or "protocol_load" in stage
    return file_format == "csv" or has_geometry(stage.axes)


def _select_runs(stage_name: str, stage: StoredStage, requested: list[int] | None) -> list[int]:
    """Validate the run indices of `--run`, which default to all runs."""
    if invalid := [run for run in requested or () if not 0 <= run < len(stage)]:
        raise StudyError(f"--run {invalid[0]}: stage {stage_name} has runs 0 to {len(stage) - 1}.")
    if requested and (stage.status[requested] != Status.DONE).all():
        run = requested[0]
        raise StudyError(f"--run {run}: that run of {stage_name} is not done. {stage.reasons[run]}")
    return sorted(set(requested or range(len(stage))))


def _filter_done_runs(stage: StoredStage, runs: list[int]) -> Iterator[int]:
    return (run for run in runs if stage.status[run] == Status.DONE)


def _export_meshes(stage: StoredStage, runs: list[int], stem: str, get_path: PathGetter) -> None:
    for run in _filter_done_runs(stage, runs):
        export_vtk(stage.read_record(run).arrays, stage.axes, f"{stem}-{run}", get_path)


def _export_networks(stage: StoredStage, runs: list[int], stem: str, get_path: PathGetter) -> None:
    """Write each network as the tables that `network`, `filaments`, `points` or `frame` accept."""
    for run in _filter_done_runs(stage, runs):
        arrays = stage.read_record(run).arrays
        if "x0" in stage:
            tables = {"filaments": {column: arrays[column] for column in get_endpoint_columns(arrays)}}
        elif "beam_nodes" in stage:
            tables = build_frame_tables(arrays)
        else:
            tables = _build_spring_tables(arrays)
        for table_name, columns in tables.items():
            write_table(get_path(f"{stem}-{run}-{table_name}.csv"), columns)


def _build_spring_tables(arrays: Arrays) -> dict[str, dict[str, Any]]:
    network = build_trained_network(arrays)
    edges: dict[str, Any] = dict(zip("ab", network.edges.T, strict=True))
    edges |= {"rest_length": network.rest_lengths, "stiffness": network.stiffnesses}
    if network.trainable is not None:
        edges["trainable"] = network.trainable.astype(int)
    tables = {
        "nodes": dict(zip("xyz", network.positions.T, strict=False)),
        "edges": edges | network.get_image_columns(),
    }
    return tables if network.box is None else tables | {"box": dict(zip("xyz", network.box.T, strict=False))}


def _export_protocols(stage: StoredStage, runs: list[int], stem: str, get_path: PathGetter) -> None:
    """Write each run's load as a table that `load` accepts. Replicas with equal loads get one table."""
    from solver.growth.protocol import get_recorded_protocol

    units = stage.read_description("protocol_load" if "protocol_load" in stage else "applied_load")[0]
    swept_values = [values for name, values in stage.coordinates.items() if name != "replica"]
    runs_by_point: dict[tuple[object, ...], list[int]] = {}
    for run in _filter_done_runs(stage, runs):
        runs_by_point.setdefault(tuple(values[run] for values in swept_values), []).append(run)
    for replicas in runs_by_point.values():
        protocols = {f"-{run}": get_recorded_protocol(stage.read_record(run).arrays) for run in replicas}
        first = protocols[f"-{replicas[0]}"]
        if all(np.array_equal(protocol, first) for protocol in protocols.values()):
            protocols = {f"-runs-{replicas[0]}-{replicas[-1]}" if len(runs_by_point) > 1 else "": first}
        for suffix, protocol in protocols.items():
            columns = {"time (s)": protocol.time, f"load ({units})": protocol.load}
            write_table(get_path(f"{stem}{suffix}-load.csv"), columns)


_EXPORTERS = {
    "csv": export_csv,
    "vtk": _export_meshes,
    "network": _export_networks,
    "protocol": _export_protocols,
}
