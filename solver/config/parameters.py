"""The base class of all parameters: the single source of defaults, units, limits and the reference page."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import charset_normalizer
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    InstanceOf,
    SerializationInfo,
    ValidationInfo,
    model_serializer,
    model_validator,
)

from solver.config.function_dependencies import compute_cached_digest
from solver.config.inline_tables import ArrayTable, InlineTable
from solver.config.user_functions import FUNCTION_ID_PATTERN
from solver.errors import NotAFileNameError, StudyError

MAX_FILE_BYTES = 256 * 2**20


class Parameters(BaseModel):
    """Immutable parameters. Validating their dump, with None values excluded, gives equal parameters.

    Validators read no file, so that the parameters of a stored result can be rebuilt without its inputs.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, serialize_by_alias=True, validate_by_name=True
    )

    def dump_without_files(self) -> tuple[dict[str, Any], list["InputFile"]]:
        """Return the JSON dump with every file name replaced by "", and the list of those files."""
        files: list[InputFile] = []
        return self.model_dump(mode="json", exclude_none=True, context={"files": files}), files

    def get_explicit_values(self) -> Any:
        """Return the equivalent study section: the explicit values, and `type`, which selects a class."""
        values = {}
        for name, field in type(self).model_fields.items():
            is_explicit = name in self.model_fields_set or name == "type"
            if is_explicit and getattr(self, name) is not None:
                values[field.alias or name] = getattr(self, name)
        return values

    def iter_input_tables(self) -> Iterator["InputTable"]:
        """Yield the input tables of this section and of all nested sections."""
        for value in vars(self).values():
            if isinstance(value, InputTable):
                yield value
            elif isinstance(value, Parameters):
                yield from value.iter_input_tables()


def declare_parameter(default: Any, description: str, units: str = "", **limits: Any) -> Any:
    """Declare a documented field. `default` is `...` if required; `limits` go to pydantic (gt, le, alias)."""
    return Field(default, description=description, json_schema_extra={"units": units}, **limits)


class InputFile(Parameters):
    """A file that a study names. It serialises as its name, and a run's identity depends on its content."""

    text: str  # the name as the user wrote it
    base_directory: Path  # against which a relative name is resolved

    @model_validator(mode="before")
    @classmethod
    def _parse_input(cls, value: Any, info: ValidationInfo) -> dict[str, Any]:
        return cls._parse_fields(value, info)

    @classmethod
    def _parse_fields(cls, value: Any, info: ValidationInfo) -> dict[str, Any]:
        """Convert the user's value to field values. Subclasses override this."""
        if isinstance(value, str) and FUNCTION_ID_PATTERN.fullmatch(value):
            raise ValueError("cannot be a function")
        if not isinstance(value, str | Path):
            raise NotAFileNameError("should be the name of a file")
        return {
            "text": str(value),
            "base_directory": (info.context or {}).get("base_directory") or Path.cwd(),
        }

    @model_serializer
    def _serialise_model(self, info: SerializationInfo) -> Any:
        return self._serialise_value(info)

    def _serialise_value(self, info: SerializationInfo) -> Any:
        """Return the file name or, for `dump_without_files`, collect the file. Subclasses override this."""
        if not info.context:
            return self.text
        info.context["files"].append(self)
        return ""

    @property
    def path(self) -> Path:
        """The location of the file."""
        return self.base_directory / Path(self.text).expanduser()

    def list_paths(self) -> list[Path]:
        """Return all files whose content a run depends on."""
        return [self.path]

    def compute_digest(self) -> str:
        """Return the hash of the content, as it enters a run's identity."""
        return compute_file_digest(self.path)

    def get_explicit_values(self) -> Any:
        """Return the resolved path, which is valid in a study in any directory."""
        return self.path


class InputTable(InputFile):
    """A table, either as a file or inline in `rows`."""

    rows: InstanceOf[InlineTable] | None = None

    @classmethod
    def _parse_fields(cls, value: Any, info: ValidationInfo) -> dict[str, Any]:
        if isinstance(value, str | Path):
            return super()._parse_fields(value, info)
        return {"text": "", "base_directory": Path(), "rows": InlineTable.from_value(value)}

    def _serialise_value(self, info: SerializationInfo) -> Any:
        """With a serialisation context, inline rows are replaced by their digest, so the cost is constant."""
        if self.rows is None:
            return super()._serialise_value(info)
        return list(self.rows) if info.context is None else self.rows.digest

    def compute_digest(self) -> str:
        """Return the hash of the file or of the inline rows."""
        return super().compute_digest() if self.rows is None else self.rows.digest

    def get_explicit_values(self) -> Any:
        """Return the resolved path or the inline rows."""
        return self.path if self.rows is None else list(self.rows)

    def apply_extra_fields(self, network: Any) -> Any:
        """Return `network`, a dataclass read from this table, with `ArrayTable.extra_fields` assigned."""
        return replace(network, **self.rows.extra_fields) if isinstance(self.rows, ArrayTable) else network

    def get_display_name(self, parameter_name: str) -> str:
        """Return the name for error messages: the path, or `parameter_name` for an inline table."""
        return str(self.path) if self.rows is None else parameter_name


def require_input_file(path: Path) -> None:
    """Raise `StudyError` if `path` is not a file or is larger than `MAX_FILE_BYTES`."""
    if not path.is_file():
        raise StudyError(f"{path}: there is no such file. Paths are relative to the study file.")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise StudyError(
            f"{path}: its {size:,} bytes are larger than the limit of {MAX_FILE_BYTES >> 20} MiB "
            "for an input file."
        )


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 of an input file, or raise `StudyError` if it is missing or too large."""
    require_input_file(path)
    return compute_cached_digest(path)


def decode_text(content: bytes) -> str:
    """Decode a user's file as UTF-8, UTF-16 or Latin-1, the encodings of editors and spreadsheets."""
    encodings = ["utf_8", "utf_16", "latin_1"]
    return str(charset_normalizer.from_bytes(content, cp_isolation=encodings, threshold=float("inf")).best())
