"""The strings that represent a user's function in a study.

| String | Meaning |
|---|---|
| `rules.py:creeping` | A function in a file, which running the study executes |
| `<function creeping 3fa9c2d1e0b47a55>` | A Python function that this process received: `PythonFunction` |
| `<stored rules.py:creeping>` | A function that a result file names, which is never executed |
"""

import pickle
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from types import FunctionType
from typing import Any

from solver.config.function_freezer import FunctionFreezer
from solver.errors import StudyError

FUNCTION_ID_PATTERN = re.compile(r"<function (?P<name>\w+) [0-9a-f]{16}>")
STORED_FUNCTION_PATTERN = re.compile(r"<stored (?P<reference>.*:(?P<name>[^:]+))>", re.DOTALL)

_registry: dict[str, "PythonFunction"] = {}  # the functions that this process received, by id


class PythonFunction(str):
    """The id of a Python function, with a frozen copy of the function attached.

    The copy has its own closure, globals and helpers, so that the code that runs is the code that was hashed.
    """

    function: Any  # a FunctionType, which a type checker would take for a method
    reachable_functions: list[FunctionType]  # the copies of the function and of its helpers
    library_names: set[str]  # all that these use of libraries, such as "numpy.random.normal"
    user_modules: set[str]
    imported_attributes: dict[str, dict[str, Any]]

    @classmethod
    def from_callable(cls, function: Callable[..., Any]) -> "PythonFunction":
        """Freeze and register `function`, which may be compiled with Numba."""
        function = getattr(function, "py_func", function)
        if not isinstance(function, FunctionType):
            raise StudyError(
                f"{function!r} is not supported in a study. Give a plain function, made with def or lambda."
            )
        frozen = FunctionFreezer(function)
        name = re.sub(r"\W", "", function.__name__)
        attributes = {
            "function": frozen.function,
            "reachable_functions": frozen.functions,
            "library_names": frozen.library_names,
            "user_modules": frozen.user_modules,
            "imported_attributes": frozen.imported_attributes,
        }
        return _register_function(f"<function {name} {frozen.digest[:16]}>", attributes)

    @staticmethod
    def get_registered(function_id: str) -> "PythonFunction | None":
        """Return the function with this id, or None if this process never received it."""
        return _registry.get(function_id)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the user's classes by value: a worker that imported them would miss run-time changes."""
        import cloudpickle

        with ExitStack() as stack:
            for name in self.user_modules & sys.modules.keys() - cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(sys.modules[name])
                stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
            return _unpickle_function, (str(self), cloudpickle.dumps(vars(self)))


def _unpickle_function(function_id: str, pickled: bytes) -> PythonFunction:
    if function_id in _registry:
        return _registry[function_id]
    function = _register_function(function_id, pickle.loads(pickled))
    for module, attributes in function.imported_attributes.items():
        vars(import_module(module)).update(attributes)
    return function


def _register_function(function_id: str, attributes: dict[str, Any]) -> PythonFunction:
    """Replace any previous copy, whose state a run may have modified."""
    function = _registry[function_id] = PythonFunction(function_id)
    vars(function).update(attributes)
    return function


def is_file_reference(text: str) -> bool:
    """Return whether `text` has the form "file.py:name"."""
    file_name, _, name = text.rpartition(":")
    return Path(file_name).suffix == ".py" and name.isidentifier()


def is_unavailable_function(value: Any) -> bool:
    """Return whether `value` names a function that this process cannot, or must not, execute."""
    if not isinstance(value, str):
        return False
    is_unregistered = bool(FUNCTION_ID_PATTERN.fullmatch(value)) and value not in _registry
    return is_unregistered or bool(STORED_FUNCTION_PATTERN.fullmatch(value))


def disable_file_references(study: dict[str, Any]) -> dict[str, Any]:
    """Return a study from a result file with each "file.py:name" replaced by "<stored file.py:name>".

    Every reader of a stored study must apply this before it builds parameters that can reach a simulation.
    """
    return {
        name: _disable_in_value(value) if isinstance(value, dict) else value for name, value in study.items()
    }


def _disable_in_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _disable_in_value(item) for name, item in value.items()}
    if isinstance(value, list):  # a sweep; a nested list is a row of a table
        return [item if isinstance(item, list) else _disable_in_value(item) for item in value]
    return f"<stored {value}>" if isinstance(value, str) and is_file_reference(value) else value
