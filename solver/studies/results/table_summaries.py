"""The lines of `cytomech check` that say how each input table was read."""

from collections.abc import Iterator

from solver.config.parameters import InputTable, Parameters
from solver.growth.protocol import LOAD_SCHEMA
from solver.inverse.fit.data import DATA_SCHEMA
from solver.learning.tasks.datasets.examples import EXAMPLE_SCHEMA
from solver.learning.tasks.datasets.patterns import PATTERN_SCHEMA
from solver.mechanics.parameters import FrameFiles, MechanicsParameters
from solver.network.parameters import NetworkParameters
from solver.studies.planning.plan import Plan
from solver.tables import frame_reader, spring_reader
from solver.tables.lammps_reader import read_lammps_data
from solver.tables.polyline_reader import read_cached_tracing
from solver.tables.table import Table

_SCHEMAS = {
    "load": LOAD_SCHEMA,
    "data": DATA_SCHEMA,
    "patterns": PATTERN_SCHEMA,
    "examples": EXAMPLE_SCHEMA,
}
_FRAME_SCHEMAS = {"nodes": frame_reader.NODE_SCHEMA, "edges": frame_reader.BEAM_SCHEMA}


def describe_input_tables(plan: Plan) -> Iterator[str]:
    """Yield a line for each distinct table of `plan`: its size, and its format or the role of its columns."""
    remaining = set(plan.tables)
    for runs in plan.stages.values():
        for point in range(runs.stage.point_count):
            if not remaining:
                return
            for section, field, source in _iter_tables(runs.stage.build_parameters(point)):
                if source.compute_digest() in remaining:
                    remaining.remove(source.compute_digest())
                    name, summary = _describe_table(section, field, source)
                    yield f"{name} ({source.text}): {summary}" if source.text else f"{name}: {summary}"


def _iter_tables(section: Parameters) -> Iterator[tuple[Parameters, str, InputTable]]:
    for field, value in vars(section).items():
        for item in value if isinstance(value, tuple) else (value,):
            if isinstance(item, InputTable):
                yield section, field, item
            elif isinstance(item, Parameters):
                yield from _iter_tables(item)


def _describe_table(section: Parameters, field: str, source: InputTable) -> tuple[str, str]:
    """Return the dotted name of the parameter `field` of `section`, and the summary of its table."""
    if isinstance(section, MechanicsParameters) and field == "points":
        options = section.scale, section.box_width, section.points_frame, section.points_format
        return field, read_cached_tracing(source, *options).summary
    if isinstance(section, NetworkParameters):
        if field == "nodes" and (lammps_data := read_lammps_data(source)):
            return "network.nodes", lammps_data.summary
        schema = spring_reader.select_network_schema(field, section.dimension)
    elif isinstance(section, MechanicsParameters):
        schema = frame_reader.select_filament_schema(source)
    elif isinstance(section, FrameFiles):
        schema = _FRAME_SCHEMAS[field]
    elif field in _SCHEMAS:
        schema = _SCHEMAS[field]
    else:  # a table of a user-defined kind
        return field, "read by its stage"
    return schema.parameter_name, Table(source, schema).summary
