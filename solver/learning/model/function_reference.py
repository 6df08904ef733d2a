"""The parameter type of a user-defined learning rule, tension law or protocol."""

from pathlib import Path
from typing import Any, Self

from pydantic import SerializationInfo, ValidationInfo, model_validator

from solver.config.function_dependencies import Dependencies
from solver.config.parameters import InputFile, require_input_file
from solver.config.user_functions import (
    FUNCTION_ID_PATTERN,
    STORED_FUNCTION_PATTERN,
    PythonFunction,
    is_file_reference,
)
from solver.errors import StudyError


class UserFunction(InputFile):
    """A reference to a user's function, in one of the three forms that `config.user_functions` lists."""

    @classmethod
    def _parse_fields(cls, value: Any, info: ValidationInfo) -> dict[str, Any]:
        value = PythonFunction.from_callable(value) if callable(value) else value
        if isinstance(value, str) and _match_placeholder(value):
            return {"text": str(value), "base_directory": Path()}
        return super()._parse_fields(value, info)

    @model_validator(mode="after")
    def _validate_reference(self) -> Self:
        if self.is_in_a_file and not is_file_reference(self.text):
            raise ValueError('should be a built-in name, or "file.py:name" for a function of your own')
        return self

    def _serialise_value(self, info: SerializationInfo) -> Any:
        return super()._serialise_value(info) if self.is_in_a_file else self.text

    @property
    def is_in_a_file(self) -> bool:
        """Whether the user named a file, which may therefore be executed."""
        return not _match_placeholder(self.text)

    @property
    def name(self) -> str:
        """The name of the function."""
        match = _match_placeholder(self.text)
        return match["name"] if match else self.text.rpartition(":")[2]

    @property
    def path(self) -> Path:
        """The file that defines the function, if `is_in_a_file`."""
        return self.base_directory / Path(self.text.rpartition(":")[0]).expanduser()

    def find_dependencies(self) -> Dependencies:
        """Return what the function's file imports and reads, without executing it."""
        require_input_file(self.path)
        dependencies = Dependencies([self.path.parent])
        dependencies.add_source_file(self.path)
        return dependencies

    def list_paths(self) -> list[Path]:
        """Return the function's file, and the user's modules and data files that it reads."""
        return [self.path, *self.find_dependencies().list_files()]

    def compute_digest(self) -> str:
        """Return a hash of the function's code and of its dependencies."""
        if not self.is_in_a_file:
            return self.text
        return f"{super().compute_digest()}:{self.name}:{self.find_dependencies().compute_digest()}"

    def get_explicit_values(self) -> Any:
        """Return the reference, with a file's path resolved."""
        return f"{self.path}:{self.name}" if self.is_in_a_file else self.text

    def get_python_function(self) -> PythonFunction:
        """Return the function of a reference that is not `is_in_a_file`, or raise `StudyError`."""
        if stored := STORED_FUNCTION_PATTERN.fullmatch(self.text):
            raise StudyError(
                f"a result file names the function {stored['reference']}, and cytomech executes no code "
                f"that a result file names. If you trust that file, pass {stored['reference']!r} explicitly."
            )
        if (function := PythonFunction.get_registered(self.text)) is None:
            raise StudyError(
                f"{self.name} was a Python function, and a result holds only its name and a hash. "
                "Give the function itself in its place."
            )
        return function


def _match_placeholder(text: str) -> Any:
    return FUNCTION_ID_PATTERN.fullmatch(text) or STORED_FUNCTION_PATTERN.fullmatch(text)
