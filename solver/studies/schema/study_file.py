"""Reading a study from TOML or from a dict, applying `--set` overrides, and formatting it as TOML."""

import json
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from solver.config.dotted_names import flatten_sections, is_within_section, suggest_closest_name
from solver.config.inline_tables import InlineTable, convert_long_table, has_named_columns, reject_time_dtype
from solver.config.parameters import Parameters, decode_text
from solver.config.user_functions import STORED_FUNCTION_PATTERN, PythonFunction
from solver.errors import StudyError
from solver.studies.schema.presets import PRESET_DIRECTORY, get_preset_paths
from solver.studies.schema.study import Study, StudyHeader, add_error_context, parse_study

_TABLE_REFERENCE = "\0table"  # the key that stands for a long table while a study is copied as JSON
MAX_STUDY_BYTES = 4 << 20
_MAX_FORMATTED_ROWS = 10_000

StudyLike = str | os.PathLike[str] | Mapping[str, Any]


def read_study(study: StudyLike, overrides: Sequence[str] = ()) -> Study:
    """Parse a study from a path, a preset name or a dict. Each override is STAGE.PARAMETER=VALUE."""
    if isinstance(study, Mapping):
        return parse_study(normalise_document(study), Path.cwd())
    path = find_study(study)
    with add_error_context(f"{path}:"):
        document = normalise_document(_read_toml(path))
    base_directory = path.absolute().parent
    for override in overrides:
        _apply_override(override, document, base_directory)
    name = path.stem if path.parent == PRESET_DIRECTORY else path.name
    parsed = parse_study(document, base_directory, str(study))
    return replace(parsed, arguments=format_study_arguments(name, overrides))


def format_study_arguments(name: str, overrides: Sequence[str]) -> list[str]:
    """Return the command-line arguments that select the study `name` with `overrides`."""
    return [name, *(argument for override in overrides for argument in ("--set", override))]


def find_study(name: str | os.PathLike[str]) -> Path:
    """Return the path of a study file or, if no such file exists, of the preset `name`."""
    with add_error_context("study:"):
        if Path(name).is_file():
            return Path(name)
    presets = get_preset_paths()
    if str(name) not in presets:
        local_files = [path.name for path in Path().glob("*.toml")]
        suggestion = suggest_closest_name(str(name), [*presets, *local_files])
        raise StudyError(
            f"{name}: no such study file or preset. {suggestion} `cytomech list` shows the presets."
        )
    return presets[str(name)]


def format_toml(document: Mapping[str, Any]) -> str:
    """Return a study as the text of a TOML file."""
    sections = {name: value for name, value in document.items() if isinstance(value, dict)}
    lines = [
        f"{name} = {format_toml_value(value)}" for name, value in document.items() if name not in sections
    ]
    for stage_name, section in sections.items():
        flat = flatten_sections({name: value for name, value in section.items() if name != "sweep"})
        flat |= {f'sweep."{name}"': values for name, values in section.get("sweep", {}).items()}
        is_bare_key = re.fullmatch("[A-Za-z0-9_-]+", stage_name)
        lines += ["", f"[{stage_name if is_bare_key else format_toml_value(stage_name)}]"]
        lines += [f"{name} = {format_toml_value(value)}" for name, value in flat.items()]
    return "\n".join(lines) + "\n"


def format_toml_value(value: Any) -> str:
    """Return `value` as a TOML literal. A table of over 10,000 rows is replaced by a description."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{name} = {format_toml_value(item)}" for name, item in value.items()) + " }"
    if isinstance(value, list) and len(value) > _MAX_FORMATTED_ROWS and isinstance(value[0], list):
        return format_toml_value(f"a table of {len(value):,} rows, which results.study holds")
    if isinstance(value, list):
        return "[" + ", ".join(map(format_toml_value, value)) + "]"
    if isinstance(value, str) and (stored := STORED_FUNCTION_PATTERN.fullmatch(value)):
        value = stored["reference"]  # as the original study had it
    return json.dumps(value, ensure_ascii=False)


def _read_toml(path: Path) -> dict[str, Any]:
    if (size := path.stat().st_size) > MAX_STUDY_BYTES:
        raise StudyError(
            f"its {size:,} bytes are larger than the limit of {MAX_STUDY_BYTES >> 20} MiB for a study file."
        )
    text = decode_text(path.read_bytes())
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise StudyError(
            f"not valid TOML: {error}. Write decimals as 0.5, strings in straight quotes, "
            "paths with /, and comments after #."
        ) from None


def normalise_document(document: Mapping[str, Any]) -> dict[str, Any]:
    """Return a deep copy that contains only JSON types and long tables, which stay arrays."""
    long_tables: list[InlineTable] = []

    def encode_value(value: Any) -> Any:
        if (table := convert_long_table(value)) is None:
            return _convert_to_json(value)
        long_tables.append(table)
        return {_TABLE_REFERENCE: len(long_tables) - 1}

    def encode_columns(section: Mapping[str, Any]) -> Any:
        """Encode each dict of long columns as a table. In a sweep, long arrays are the swept values."""
        if convert_long_table(section):
            return encode_value(section)
        return {
            name: encode_columns(value)
            if isinstance(value, dict) and not str(name).startswith("sweep")
            else value
            for name, value in section.items()
        }

    def decode_section(section: dict[str, Any]) -> Any:
        return long_tables[section[_TABLE_REFERENCE]] if _TABLE_REFERENCE in section else section

    normalised: dict[str, Any] = json.loads(
        json.dumps(encode_columns(document), default=encode_value), object_hook=decode_section
    )
    return normalised


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, Parameters):
        return value.get_explicit_values()
    if hasattr(value, "as_tables"):
        return value.as_tables()
    if callable(value):
        return PythonFunction.from_callable(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    try:
        reject_time_dtype(value)
        if has_named_columns(value):
            return InlineTable.from_value(value)
    except ValueError as error:
        raise StudyError(f"a DataFrame or an array in the study: {error}.") from None
    if hasattr(value, "data_vars"):
        raise StudyError(
            'only a direct call accepts a Run. In a study, name a previous stage, or "earlier.h5:stage".'
        )
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range) and len(value) < MAX_STUDY_BYTES:
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    description = repr(value) if len(repr(value)) < 80 else f"a {type(value).__name__}"
    raise StudyError(
        f"{description} is not a valid value in a study. Use numbers, strings, lists and tables."
    )


def _apply_override(override: str, document: dict[str, Any], base_directory: Path) -> None:
    target, separator, value_text = (part.strip() for part in override.partition("="))
    stage_name, _, name = re.sub("[\"']", "", target).partition(".")
    if not separator or not (name or stage_name in StudyHeader.model_fields):
        raise StudyError(f"--set {override}: write it as STAGE.PARAMETER=VALUE, for example train.cycles=50.")
    if not name:  # a top-level parameter
        is_title = stage_name == "title"
        document[stage_name] = value_text.strip('"') if is_title else _parse_value(value_text, base_directory)
        return
    stage_names = [key for key, value in document.items() if isinstance(value, dict)]
    if stage_name not in stage_names:
        raise StudyError(
            f"--set {override}: there is no stage {stage_name}. The stages are {', '.join(stage_names)}."
        )

    # The override replaces both a fixed value and a sweep of the same parameter.
    parameter_name = name.removeprefix("sweep.")
    retained = {
        existing: value
        for existing, value in flatten_sections(document[stage_name]).items()
        if not is_within_section(existing, name)
        and not is_within_section(existing.removeprefix("sweep."), parameter_name)
        and not is_within_section(parameter_name, existing)
    }
    document[stage_name] = retained | {name: _parse_value(value_text, base_directory)}


def _parse_value(text: str, base_directory: Path) -> Any:
    """Parse a TOML value or a bare string. A file name falls back to the working directory."""
    try:
        value = normalise_document(tomllib.loads(f"value = {text}"))["value"]
    except tomllib.TOMLDecodeError:
        value = text
    if isinstance(value, str):
        file = Path(value.partition(":")[0])
        if file.suffix and not (base_directory / file).exists() and file.exists():
            return str(Path.cwd() / value)
    return value
