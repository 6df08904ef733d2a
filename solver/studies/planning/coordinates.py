"""The coordinates of a stage's runs: its swept values, and its replica indices or upstream coordinates."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from solver.config.dotted_names import get_field_units, get_fields
from solver.config.inline_tables import InlineTable
from solver.core.simulation import Variable
from solver.studies.planning.upstream import Coordinates, Upstream
from solver.studies.schema.study import Stage


def build_coordinates(
    stage: Stage, upstream: Upstream | None, swept_point_count: int, runs_per_point: int
) -> Coordinates:
    """Return each coordinate's value for every run. With `upstream`, its coordinates are inherited."""
    coordinates: Coordinates = {}
    runs = np.arange(swept_point_count * runs_per_point)
    repeat_count = len(runs)  # of consecutive runs with the same value
    for name, values in stage.sweep.items():
        repeat_count //= len(values)
        variable = Variable((), _get_units(stage, name), name)
        coordinates[name] = variable, _convert_to_array(values)[runs // repeat_count % len(values)]

    if upstream is None:
        replicas = stage.replication.first_replica + runs % runs_per_point
        return coordinates | {"replica": (Variable((), "1", "replica"), replicas)}
    upstream_runs = upstream.selected_runs.start + runs % runs_per_point
    for name, (variable, upstream_values) in upstream.runs.coordinates.items():
        while name in coordinates:
            name = f"from.{name}"
        coordinates[name] = variable, upstream_values[upstream_runs]
    return coordinates


def _get_units(stage: Stage, name: str) -> str:
    parameter_class: Any = stage.kind.parameters
    if (field := get_fields(parameter_class).get(name)) is None:
        return ""
    return stage.kind.get_parameter_units(stage.build_parameters(0), name, get_field_units(field))


def _convert_to_array(values: list[Any]) -> NDArray[Any]:
    """Return a numeric array if all values are numbers, and otherwise an array of strings."""
    if all(isinstance(value, int | float) and abs(value) < 2**63 for value in values):
        return np.array(values)
    abbreviated = map(_abbreviate_tables, values)
    labels = [value if isinstance(value, str) else json.dumps(value) for value in abbreviated]
    return np.array(labels, dtype=object)


def _abbreviate_tables(value: Any) -> Any:
    """Replace inline tables by their short `repr`, since a coordinate is stored once per run."""
    if isinstance(value, dict):
        return {name: _abbreviate_tables(item) for name, item in value.items()}
    return repr(value) if isinstance(value, InlineTable) else value
