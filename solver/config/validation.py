"""Validation of a study section against a parameter class, with errors that name the parameter."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from solver.config.dotted_names import get_fields, suggest_closest_name
from solver.config.parameters import Parameters
from solver.errors import NotAFileNameError, StudyError

P = TypeVar("P", bound=Parameters)

STAGE_PARAMETER_NAMES = ("kind", "replicas", "first_replica", "sweep")  # common to all kinds

# Replacements for pydantic's messages that name Python types, by its error type.
_MESSAGE_TEMPLATES = {
    "value_error": "{error}",
    "model_type": "should be a table of parameters",
    "tuple_type": "should be a list",
    "too_short": "the list should have at least {min_length} item(s), not {actual_length}",
    "too_long": "the list should have at most {max_length} item(s), not {actual_length}",
}


def validate_parameters(
    parameters: type[P], section: dict[str, Any], base_directory: Path | None = None
) -> P:
    """Return `section` as an instance of `parameters`, or raise `StudyError`.

    Relative file names are resolved against `base_directory`, by default the working directory.
    """
    try:
        return parameters.model_validate(section, context={"base_directory": base_directory})
    except ValidationError as error:
        raise StudyError(_format_validation_error(error, parameters)) from None


def reject_type_coercions(raw: Any, validated: Any, name: str = "") -> None:
    """Raise `StudyError` where pydantic coerced a value of `raw`, such as `true` to 1 or "5" to 5."""
    for key, raw_value, validated_value in _zip_values(raw, validated):
        child_name = f"{name}.{key}" if name and isinstance(key, str) else name or key
        if isinstance(raw_value, dict | list):
            reject_type_coercions(raw_value, validated_value, child_name)
        elif isinstance(validated_value, bool) and not isinstance(raw_value, bool):
            raise StudyError(f"{child_name}: should be true or false, not {raw_value!r}.")
        elif type(validated_value) in (int, float) and isinstance(raw_value, bool | str):
            raise StudyError(f"{child_name}: should be a number, without quotes, not {raw_value!r}.")


def _zip_values(raw: Any, validated: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Yield (key or index, raw value, validated value) for two dicts or two lists."""
    if isinstance(raw, dict) and isinstance(validated, dict):
        yield from ((key, value, validated.get(key)) for key, value in raw.items())
    elif isinstance(raw, list) and isinstance(validated, list):
        yield from zip(range(len(raw)), raw, validated, strict=False)


def _format_validation_error(error: ValidationError, parameters: type[Parameters]) -> str:
    fields = get_fields(parameters)
    details = max(error.errors(), key=lambda details: _score_relevance(details, fields))
    name = _get_parameter_name(details, fields)
    if details["type"] == "extra_forbidden":
        name = f"{name}.{details['loc'][-1]}".lstrip(".")
        return f"{name}: unknown parameter. {suggest_closest_name(name, [*fields, *STAGE_PARAMETER_NAMES])}"

    if template := _MESSAGE_TEMPLATES.get(details["type"]):
        message = template.format(**details.get("ctx", {})).rstrip(".")
    else:
        message = details["msg"].removeprefix("Input ")
    if not isinstance(details["input"], dict):
        message += f" (got {repr(details['input'])[:60]})"
    return f"{name}: {message}." if name else f"{message}."


def _score_relevance(details: ErrorDetails, field_names: Collection[str]) -> tuple[bool, int, bool]:
    """Rank the errors of a union's members: the member that validated furthest is the intended one."""
    cause = details.get("ctx", {}).get("error")
    is_type_mismatch = details["type"].endswith("_type") or isinstance(cause, NotAFileNameError)
    depth = len(_get_parameter_name(details, field_names))
    return details["type"] == "extra_forbidden", depth, not is_type_mismatch


def _get_parameter_name(details: ErrorDetails, field_names: Collection[str]) -> str:
    """Return the error's location as a dotted name, without list indices and union member tags."""
    name = ""
    for part in details["loc"]:
        if (candidate := f"{name}.{part}".lstrip(".")) in field_names:
            name = candidate
    return name
