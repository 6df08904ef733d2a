"""The structure of a study: stages, each with a kind, parameters, replicas and a sweep."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path
from typing import Any

from solver.config.dotted_names import (
    FlatParameters,
    convert_inline_tables,
    flatten_sections,
    is_within_section,
    nest_sections,
    suggest_closest_name,
)
from solver.config.parameters import Parameters, declare_parameter
from solver.config.validation import reject_type_coercions, validate_parameters
from solver.errors import StudyError
from solver.studies.kinds import KIND_NAMES, get_kind
from solver.studies.kinds.base import Kind

MAX_RUNS = 2_000_000
MAX_STAGES = 1000
MAX_FIRST_REPLICA = 2**31

_STAGE_NAME_PATTERN = re.compile(r"\w[\w +-]{0,99}")


class StudyHeader(Parameters):
    """The top-level parameters, above the first stage."""

    title: str = declare_parameter("", "The title of the report.")
    seed: int = declare_parameter(
        0, "The seed that, with a run's replica index, determines all its random numbers.", ge=0, lt=2**63
    )


class Replication(Parameters):
    """The parameters that every stage has, in addition to `kind` and `sweep`."""

    replicas: int = declare_parameter(
        1, "The number of independent runs at each sweep point.", ge=1, le=MAX_RUNS
    )
    first_replica: int = declare_parameter(0, "The index of the first replica.", ge=0, le=MAX_FIRST_REPLICA)


@dataclass(frozen=True)
class Stage:
    """One section of a study. Its parameters are validated only by `build_parameters`."""

    name: str
    kind_name: str
    fixed_values: FlatParameters  # the parameters that are not swept
    sweep: dict[str, list[Any]]
    replication: Replication
    base_directory: Path  # against which relative file names are resolved
    # In a continuation of a sweep, each point of `sweep` is repeated for each upstream sweep point. These
    # are the values that each of the resulting points inherits, if they are not the same for all.
    inherited: tuple[FlatParameters, ...] = ()

    @property
    def kind(self) -> Kind[Any]:
        """The adapter for `kind_name`."""
        return get_kind(self.kind_name)

    @property
    def point_count(self) -> int:
        """The number of sweep points, which is 1 without a sweep."""
        return len(self.inherited) or prod(map(len, self.sweep.values()))

    def get_swept_values(self, point: int) -> FlatParameters:
        """Return the swept values at sweep point `point`. The last swept parameter varies fastest."""
        point //= self.point_count // prod(map(len, self.sweep.values()))
        indices = {}
        for name, values in reversed(self.sweep.items()):
            point, indices[name] = divmod(point, len(values))
        return {name: values[indices[name]] for name, values in self.sweep.items()}

    def select_point(self, point: int) -> "Stage":
        """Return this stage with its sweep restricted to the sweep point `point`."""
        sweep = {name: [value] for name, value in self.get_swept_values(point).items()}
        return replace(self, sweep=sweep, inherited=self.inherited[point : point + 1])

    def build_section(self, point: int) -> dict[str, Any]:
        """Return the inherited, fixed and swept values at sweep point `point` as nested dicts."""
        inherited = self.inherited[point] if self.inherited else {}
        return nest_sections(inherited | self.fixed_values | flatten_sections(self.get_swept_values(point)))

    def build_parameters(self, point: int) -> Any:
        """Return the validated parameters at sweep point `point`, or raise `StudyError`."""
        return validate_parameters(self.kind.parameters, self.build_section(point), self.base_directory)


@dataclass(frozen=True)
class Study:
    """A parsed study, with its stages in the order in which they run."""

    header: StudyHeader
    stages: dict[str, Stage]
    origin: str | None = "study"  # its name in error messages; None for a direct call
    arguments: list[str] = field(default_factory=list)  # its command-line arguments; empty for a dict


@contextmanager
def add_error_context(prefix: str) -> Iterator[None]:
    """Prepend `prefix` to the message of a `StudyError`, and convert an `OSError` to `StudyError`."""
    try:
        yield
    except StudyError as error:
        raise StudyError(f"{prefix} {error}".lstrip()) from None
    except OSError as error:
        message = f"{prefix} could not read {error.filename or 'a file'}: {error.strerror}."
        raise StudyError(message.lstrip()) from None


def format_location(origin: str | None, stage_name: str | None = None) -> str:
    """Return the error prefix "study.toml: [stage]", or "" for a direct call, which has neither name."""
    if origin is None:
        return ""
    return f"{origin}:" if stage_name is None else f"{origin}: [{stage_name}]"


def parse_study(document: dict[str, Any], base_directory: Path, origin: str | None = "study") -> Study:
    """Validate the structure of `document`. The stages' parameters are validated by `plan_study`."""
    sections = {name: value for name, value in document.items() if isinstance(value, dict)}
    with add_error_context(format_location(origin)):
        header = _parse_header({name: value for name, value in document.items() if name not in sections})
        if not 1 <= len(sections) <= MAX_STAGES:
            raise StudyError(
                f"a study has 1 to {MAX_STAGES} stages, not {len(sections):,}. "
                'A stage is a section such as [train] with kind = "learn".'
            )
    stages = {}
    for name, section in sections.items():
        with add_error_context(format_location(origin, name)):
            stages[name] = _parse_stage(name, flatten_sections(section), base_directory)
    return Study(header, stages, origin)


def validate_strictly(parameters: type[Any], section: dict[str, Any]) -> Any:
    """Return `section` as an instance of `parameters`, and reject values that needed a type coercion."""
    result = validate_parameters(parameters, section)
    reject_type_coercions(section, result.model_dump())
    return result


def _parse_header(values: dict[str, Any]) -> StudyHeader:
    if unknown := [name for name in values if name not in StudyHeader.model_fields]:
        raise StudyError(
            f"{unknown[0]}: unknown parameter. Only title and seed are top-level parameters; "
            "all others go under a stage's [name], in single brackets."
        )
    header: StudyHeader = validate_strictly(StudyHeader, values)
    return header


def _parse_stage(stage_name: str, flat: FlatParameters, base_directory: Path) -> Stage:
    if not _STAGE_NAME_PATTERN.fullmatch(stage_name) or stage_name in StudyHeader.model_fields:
        raise StudyError("a stage's name has letters, digits, spaces, _, + and -, and is not title or seed.")
    if misplaced := [name for name in StudyHeader.model_fields if name in flat]:
        raise StudyError(f"{misplaced[0]}: belongs at the top of the file, above the first stage.")
    kind_name = _validate_kind_name(flat.pop("kind", None))
    kind = get_kind(kind_name)

    flat = convert_inline_tables(flat, kind.parameters)
    replication = validate_strictly(
        Replication, {name: flat.pop(name) for name in Replication.model_fields if name in flat}
    )
    if flat.pop("sweep", {}) != {}:
        raise StudyError('sweep: should be a section, as in sweep."model.stiffness" = [1, 2].')
    sweep = {name.removeprefix("sweep."): flat.pop(name) for name in list(flat) if name.startswith("sweep.")}
    for name, values in sweep.items():
        with add_error_context(f'sweep."{name}":'):
            _validate_sweep(name, values, flat, kind)
    stage = Stage(stage_name, kind_name, flat, sweep, replication, base_directory)
    if kind.continuation_parameter in flat and "inherited" in flat:
        return replace(stage, inherited=_parse_inherited(flat.pop("inherited"), stage.point_count))
    return stage


def _parse_inherited(sections: Any, point_count: int) -> tuple[FlatParameters, ...]:
    is_valid = isinstance(sections, list) and all(isinstance(section, dict) for section in sections)
    if not is_valid or len(sections) % point_count:
        raise StudyError("inherited: a result file writes this for its own sweep. Remove it.")
    return tuple(map(flatten_sections, sections))


def _validate_kind_name(name: Any) -> str:
    choices = f"The kinds are {', '.join(KIND_NAMES)}."
    if name is None:
        raise StudyError(f"kind: is missing. {choices}")
    if name not in KIND_NAMES:
        raise StudyError(
            f"kind: {name!r} is unknown. {suggest_closest_name(str(name), KIND_NAMES)} {choices}"
        )
    return str(name)


def _validate_sweep(name: str, values: Any, fixed_values: FlatParameters, kind: Kind[Any]) -> None:
    if not isinstance(values, list) or not values:
        raise StudyError("should be a list of at least one value.")
    swept_names = {leaf for value in values for leaf in flatten_sections({name: value})}
    unsweepable = ("kind", *Replication.model_fields, *kind.unsweepable)
    if any(is_within_section(leaf, section) for leaf in swept_names for section in unsweepable):
        raise StudyError(
            "cannot be swept, since it determines the axes or variables of the results. "
            "Use a stage for each value."
        )
    if any(name in variable.axes for variable in kind.variables.values()):
        raise StudyError("is the name of an axis of the results. Sweep its parameters individually.")
    if conflicts := swept_names & fixed_values.keys():
        raise StudyError(f"{min(conflicts)} is both set and swept. Remove one of the two.")
    if len({json.dumps(value, sort_keys=True) for value in values}) < len(values):
        raise StudyError("a value is repeated. Use replicas to repeat a run, and points for decimals.")
