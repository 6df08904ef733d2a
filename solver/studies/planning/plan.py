"""Validation of a study at every sweep point, and the list of its runs with their identities.

A run's identity is a hash of its parameters, seed, replica, input file contents and upstream runs.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from itertools import islice
from pathlib import Path
from typing import Any

from solver.config.dotted_names import FlatParameters, flatten_sections, is_within_section, nest_sections
from solver.config.inline_tables import InlineTable
from solver.config.parameters import InputTable, compute_file_digest
from solver.config.user_functions import PythonFunction
from solver.config.validation import reject_type_coercions, validate_parameters
from solver.core.simulation import Variable
from solver.errors import StudyError
from solver.storage.record import IDENTITY_BYTES
from solver.studies.planning.code_version import get_code_version
from solver.studies.planning.coordinates import build_coordinates
from solver.studies.planning.upstream import StageRuns, Upstream, find_upstream
from solver.studies.schema.study import MAX_RUNS, Stage, Study, add_error_context, format_location

MAX_SUBRUNS = 5_000_000  # of one stage
_MAX_LISTED_WARNINGS = 12


@dataclass(frozen=True)
class PlannedStage(StageRuns):
    """The runs of a validated stage, with their upstream runs, subruns and result variables."""

    upstream: Upstream | None
    round_sizes: list[Sequence[int]]  # by sweep point
    variables: Mapping[str, Variable]

    def get_upstream_runs(self, run: int) -> range:
        """Return the indices of the upstream runs that the run with index `run` reads."""
        if self.upstream is None:
            return range(0)
        selected = self.upstream.selected_runs
        return selected[run % len(selected) :][:1] if self.upstream.dependency.mode == "each" else selected

    @property
    def round_count(self) -> int:
        """The largest number of subrun rounds at any sweep point."""
        return max(map(len, self.round_sizes))

    def compute_subrun_identities(self, run: int) -> list[list[bytes]]:
        """Return the identities of a run's subruns, with one list per round."""
        return [
            [_hash_bytes(self.identities[run], b"%d %d" % (round_index, subrun)) for subrun in range(size)]
            for round_index, size in enumerate(self.round_sizes[self.get_point_index(run)])
        ]


@dataclass
class Plan:
    """A validated study: all that a job needs to run it."""

    study: Study
    stages: dict[str, PlannedStage] = field(default_factory=dict)
    document: dict[str, Any] = field(default_factory=dict)  # the study with its defaults filled in
    files: dict[Path, str] = field(default_factory=dict)  # the digest of each input file
    tables: dict[str, InputTable] = field(default_factory=dict)  # file and inline tables, by digest
    functions: set[PythonFunction] = field(default_factory=set)  # pickled to the workers with the plan
    warnings: dict[tuple[str, str], int] = field(default_factory=dict)  # sweep point count by stage and text

    def format_warnings(self) -> list[str]:
        """Return one line per warning, and a count of those beyond `_MAX_LISTED_WARNINGS`."""
        lines = []
        for (stage, text), count in islice(self.warnings.items(), _MAX_LISTED_WARNINGS):
            point_count = self.stages[stage].stage.point_count
            suffix = f" (at {count} of {point_count} sweep points)" if point_count > 1 else ""
            lines.append(f"[{stage}] {text}{suffix}")
        omitted_count = len(self.warnings) - len(lines)
        return [*lines, f"and {omitted_count:,} more."] if omitted_count else lines

    def compute_input_digests(self, code_version: str) -> set[str]:
        """Return the digests of the input files and upstream result files, as `code_version` stores them."""
        digests = set(self.files.values())
        for stage in self.stages.values():
            if (upstream := stage.upstream) and upstream.file:
                digests.add(compute_upstream_digest(upstream, code_version))
        return digests


def compute_upstream_digest(upstream: Upstream, code_version: str) -> str:
    """Return the hash of all runs of an upstream stage in a result file, as `code_version` stores it."""
    return _hash_bytes(*upstream.get_versioned_identities(range(len(upstream.runs)), code_version)).hex()


def plan_study(study: Study, finished_stages: Mapping[str, StageRuns] = {}) -> Plan:
    """Return the plan of `study`, or raise `StudyError` if any run could not start.

    `finished_stages` are additional stages, outside the study, that it may name as upstream.
    """
    plan = Plan(study, document=study.header.model_dump())
    for name, stage in study.stages.items():
        with add_error_context(format_location(study.origin, name)):
            upstream = _resolve_upstream(stage, {**finished_stages, **plan.stages})
            plan.stages[name] = _plan_stage(stage, upstream, plan)
    return plan


def _resolve_upstream(stage: Stage, preceding_stages: Mapping[str, StageRuns]) -> Upstream | None:
    name, section = stage.kind.continuation_parameter, stage.build_section(0)
    if name and section.get(name) is not None:  # its other values may be incomplete until it has inherited
        section = {name: section[name]}
    dependency = stage.kind.get_dependency(
        validate_parameters(stage.kind.parameters, section, stage.base_directory)
    )
    if dependency is None:
        return None
    with add_error_context(f"{dependency.parameter_name}:"):
        return find_upstream(dependency, preceding_stages, stage.base_directory)


def _plan_stage(stage: Stage, upstream: Upstream | None, plan: Plan) -> PlannedStage:
    """Validate `stage`, and add its document, files and warnings to `plan`."""
    # In mode "each", the upstream runs take the role of the replicas.
    replica_source = upstream if upstream and upstream.dependency.mode == "each" else None
    stage = replace(stage, inherited=())
    runs_per_point = _count_runs_per_point(stage, replica_source, plan)

    upstream_digests = [b""] * runs_per_point
    upstream_parameters = [None]
    if upstream:
        versioned = upstream.get_versioned_identities(upstream.selected_runs, get_code_version())
        upstream_digests = versioned if replica_source else [_hash_bytes(*versioned)] * runs_per_point
        points = dict.fromkeys(map(upstream.runs.get_point_index, upstream.selected_runs))
        upstream_parameters = [upstream.runs.stage.build_parameters(point) for point in points]
    swept_point_count = stage.point_count
    if replica_source and stage.kind.continuation_parameter:
        stage = _add_continued_values(stage, upstream_parameters)
    inherited = stage.kind.get_inherited_parameters(
        stage.build_parameters(0), upstream_parameters[0], flatten_sections(stage.build_section(0))
    )
    stage = replace(stage, fixed_values=inherited | stage.fixed_values)
    coordinates = build_coordinates(stage, replica_source, swept_point_count, runs_per_point)
    replicas = coordinates["replica"][1][:runs_per_point].tolist()
    seeds = [b"%d %d " % (plan.study.header.seed, replica) for replica in replicas]

    identities, round_sizes, subrun_count = [], [], 0
    common_values: FlatParameters = {}  # equal at all sweep points so far
    point_by_digest: dict[tuple[int, bytes], int] = {}
    # Upstream runs whose continuations have the same parameters form a group. Usually there is only one.
    group_count = stage.point_count // swept_point_count
    run_digests = list(zip(seeds, upstream_digests, strict=True))
    for point in range(stage.point_count):
        group = point % group_count
        group_parameters = _get_group(upstream_parameters, group, group_count)
        try:
            parameters, values, digest = _validate_point(stage, point, upstream, group_parameters, plan)
            if (first_point := point_by_digest.setdefault((group, _hash_values(values)), point)) != point:
                raise StudyError(
                    f"sweep: a value is repeated, since {_describe_point(stage, first_point)} gives the same "
                    "parameters. Use replicas to repeat a run."
                )
        except StudyError as error:
            description = _describe_point(stage, point)
            raise StudyError(f"{error} This is at {description}." if description else error) from None
        identities += [_hash_bytes(digest, *pair) for pair in _get_group(run_digests, group, group_count)]
        round_sizes.append(stage.kind.get_round_sizes(parameters))
        subrun_count += sum(round_sizes[-1]) * (len(identities) // len(round_sizes))
        if subrun_count > MAX_SUBRUNS:
            raise StudyError(
                f"the stage has at least {subrun_count:,} subruns, over the limit of {MAX_SUBRUNS:,}. Reduce "
                "`replicas`, the sweep, or the number and size of its rounds."
            )
        if point == 0:
            common_values = values
        common_values = {name: value for name, value in common_values.items() if values.get(name) == value}

    plan.document[stage.name] = _build_stored_section(stage, common_values, has_replicas=not replica_source)
    variables = stage.kind.get_stage_variables(stage.build_parameters(0), upstream_parameters[0])
    return PlannedStage(stage, identities, coordinates, upstream, round_sizes, variables)


def _add_continued_values(stage: Stage, upstream_parameters: list[Any]) -> Stage:
    """Return `stage` with the values that it inherits from each of the upstream sweep points."""
    by_point = [
        stage.kind.compute_continued_values(
            flatten_sections(stage.build_section(point)), other, stage.base_directory
        )
        for point in range(stage.point_count)
        for other in upstream_parameters
    ]
    common = {
        name: value
        for name, value in by_point[0].items()
        if all(other.get(name) == value for other in by_point)
    }
    varying = [{name: value for name, value in values.items() if name not in common} for values in by_point]
    unspecified = {name for name, value in stage.fixed_values.items() if value is None or value == {}}
    explicit = {name: value for name, value in stage.fixed_values.items() if name not in unspecified}
    # An unspecified value is kept only if it hides nothing: `turnover = {}` enables turnover.
    for name in unspecified:
        if not any(is_within_section(inherited, name) for values in by_point for inherited in values):
            explicit[name] = stage.fixed_values[name]
    return replace(stage, fixed_values=common | explicit, inherited=tuple(varying) if any(varying) else ())


def _get_group(items: list[Any], group: int, group_count: int) -> list[Any]:
    """Return the part with index `group` of `items`, split evenly into `group_count` consecutive parts."""
    size = len(items) // group_count
    return items[group * size : (group + 1) * size]


def _count_runs_per_point(stage: Stage, replica_source: Upstream | None, plan: Plan) -> int:
    if replica_source and (stage.replication.replicas > 1 or stage.replication.first_replica):
        raise StudyError(
            "replicas: this stage has one run for each run of its upstream stage. Set the replicas there."
        )
    runs_per_point = len(replica_source.selected_runs) if replica_source else stage.replication.replicas
    total = stage.point_count * runs_per_point + sum(map(len, plan.stages.values()))
    if total > MAX_RUNS:
        raise StudyError(f"replicas and sweep bring the study to {total:,} runs. The limit is {MAX_RUNS:,}.")
    return runs_per_point


def _validate_point(
    stage: Stage, point: int, upstream: Upstream | None, upstream_parameters: list[Any], plan: Plan
) -> tuple[Any, FlatParameters, bytes]:
    """Return a sweep point's parameters, their values by dotted name, and their part of the identity."""
    parameters = stage.build_parameters(point)
    dump = parameters.model_dump(mode="json", exclude_none=True, context={})
    reject_type_coercions(stage.build_section(point), dump)
    if stage.kind.get_dependency(parameters) != (upstream and upstream.dependency):
        raise StudyError("all sweep points must have the same upstream stage. Use a stage for each input.")

    hashed_values, files = parameters.dump_without_files()
    plan.files |= {path: compute_file_digest(path) for file in files for path in file.list_paths()}
    plan.tables |= {table.compute_digest(): table for table in parameters.iter_input_tables()}
    if upstream:  # it enters the identity by its runs' identities, not by its name
        del hashed_values[upstream.dependency.parameter_name]

    warnings = (
        text for other in upstream_parameters for text in stage.kind.validate_inputs(parameters, other)
    )
    for text in dict.fromkeys(warnings):
        plan.warnings[stage.name, text] = plan.warnings.get((stage.name, text), 0) + 1

    values = flatten_sections(dump)
    strings = (value for value in values.values() if type(value) is str)
    plan.functions.update(filter(None, map(PythonFunction.get_registered, strings)))
    content = [stage.kind_name, hashed_values, [file.compute_digest() for file in files]]
    return parameters, values, _hash_bytes(json.dumps(content, sort_keys=True).encode())


def _build_stored_section(stage: Stage, common_values: FlatParameters, has_replicas: bool) -> dict[str, Any]:
    """Return the stage with its defaults filled in, as the result file stores it.

    Defaults that differ between sweep points are omitted, so that the stored study plans the same runs.
    """
    flat = {
        name: value
        for name, value in common_values.items()
        if not any(is_within_section(name, swept) for swept in stage.sweep)
    }
    for name, value in stage.fixed_values.items():
        # `common_values` has only the digest of an inline table.
        if isinstance(value, InlineTable) or (name not in flat and value not in (None, {})):
            flat[name] = value
    return {
        "kind": stage.kind_name,
        **(stage.replication.model_dump() if has_replicas else {}),
        **nest_sections(flat),
        **({"sweep": stage.sweep} if stage.sweep else {}),
        **({"inherited": list(map(nest_sections, stage.inherited))} if stage.inherited else {}),
    }


def _describe_point(stage: Stage, point: int) -> str:
    return ", ".join(f"{name} = {value}" for name, value in stage.get_swept_values(point).items())


def _hash_values(values: FlatParameters) -> bytes:
    """Return a hash that is equal for 4 and 4.0, and for 0.0 and -0.0, at any nesting depth."""
    normalised = json.loads(json.dumps(values, sort_keys=True), parse_float=_parse_number)
    return _hash_bytes(repr(normalised).encode())


def _parse_number(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number


def _hash_bytes(*parts: bytes) -> bytes:
    return blake2b(b"".join(parts), digest_size=IDENTITY_BYTES).digest()
