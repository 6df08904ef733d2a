"""Dotted parameter names, such as `model.stiffness`, for nested sections and for parameter classes."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import cache
from typing import Any, get_args

from pydantic.fields import FieldInfo

from solver.config.inline_tables import InlineTable, is_table_like
from solver.config.parameters import InputFile, InputTable, Parameters
from solver.errors import StudyError

FlatParameters = dict[str, Any]  # values by dotted name


def flatten_sections(section: Mapping[str, Any], prefix: str = "") -> FlatParameters:
    """Convert `{"a": {"b": 1}}` to `{"a.b": 1}`. An empty section is kept as a value."""
    flat = {}
    for name, value in section.items():
        if isinstance(value, dict) and value:
            flat.update(flatten_sections(value, f"{prefix}{name}."))
        else:
            flat[f"{prefix}{name}"] = value
    return flat


def nest_sections(flat: FlatParameters) -> dict[str, Any]:
    """Convert `{"a.b": 1}` to `{"a": {"b": 1}}`."""
    root: dict[str, Any] = {}
    for name, value in sorted(flat.items(), key=lambda item: item[0].count(".")):
        *parents, leaf = name.split(".")
        section = root
        for parent in parents:
            section = section.setdefault(parent, {})
            if not isinstance(section, dict):
                raise StudyError(f"{name}: {parent} already has a value, so it cannot also be a section.")
        section[leaf] = dict(value) if isinstance(value, dict) else value
    return root


def is_within_section(name: str, section: str) -> bool:
    """Return whether the dotted `name` is `section` itself or a parameter inside it."""
    return name == section or name.startswith(f"{section}.")


@cache
def get_fields(parameters: type[Parameters]) -> dict[str, FieldInfo]:
    """Return all fields of a parameter class by dotted name, with each section before its members."""
    fields = {}
    for attribute, field in parameters.model_fields.items():
        name = field.alias or attribute
        fields[name] = field
        for section_class in iter_section_classes(field.annotation):
            fields |= {f"{name}.{child}": member for child, member in get_fields(section_class).items()}
    return fields


def iter_section_classes(annotation: Any) -> Iterator[type[Parameters]]:
    """Yield the parameter classes in a type annotation, other than input files."""
    if isinstance(annotation, type) and issubclass(annotation, Parameters):
        if not issubclass(annotation, InputFile):
            yield annotation
    else:
        for argument in get_args(annotation):
            yield from iter_section_classes(argument)


def convert_inline_tables(flat: FlatParameters, parameters: type[Parameters]) -> FlatParameters:
    """Return a copy of `flat` with each table value as an `InlineTable`, which all sweep points share."""
    for name, field in get_fields(parameters).items():
        if InputTable in (field.annotation, *get_args(field.annotation)):
            flat = _gather_columns(flat, name)
            if name in flat:
                flat[name] = _convert_table(name, flat[name])
            _convert_swept_tables(flat, name)
    return dict(flat)


def _gather_columns(flat: FlatParameters, name: str) -> FlatParameters:
    """Return a copy in which a dict of columns that `flatten_sections` split up is one value again."""
    prefix = f"{name}."
    columns = {other.removeprefix(prefix): flat[other] for other in flat if other.startswith(prefix)}
    if name in flat or not is_table_like(columns):
        return dict(flat)
    return {other: value for other, value in flat.items() if not other.startswith(prefix)} | {name: columns}


def _convert_swept_tables(flat: FlatParameters, name: str) -> None:
    """Convert the tables in a sweep of the parameter `name`, or in a sweep of its section."""
    sweep_name = f"sweep.{name}"
    if isinstance(values := flat.get(sweep_name), list):
        flat[sweep_name] = [_convert_table(sweep_name, value) for value in values]
    parent, _, leaf = name.rpartition(".")
    if isinstance(sections := flat.get(f"sweep.{parent}"), list):
        flat[f"sweep.{parent}"] = [
            section | {leaf: _convert_table(sweep_name, section[leaf])}
            if isinstance(section, dict) and leaf in section
            else section
            for section in sections
        ]


def _convert_table(name: str, value: Any) -> Any:
    try:
        return InlineTable.from_value(value) if is_table_like(value) else value
    except ValueError as error:
        raise StudyError(f"{name}: {error}.") from None


def get_field_units(field: FieldInfo) -> str:
    """Return the units passed to `declare_parameter`, or ""."""
    extra = field.json_schema_extra
    return str(extra.get("units", "")) if isinstance(extra, dict) else ""


def suggest_closest_name(name: str, choices: Iterable[str]) -> str:
    """Return "Did you mean X?" for the closest choice, preferring the same name in another section."""
    choices, name = list(choices), name.lower()
    same_leaf = [choice for choice in choices if choice.split(".")[-1] == name.split(".")[-1]]
    closest = get_close_matches(name, same_leaf or choices, n=1, cutoff=0)
    return f"Did you mean {closest[0]}?" if closest else ""
