"""Loading of a user's function: the only module that executes a file that a study names."""

import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from inspect import isfunction
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from solver.config.function_dependencies import get_package_directory, is_installed, locate_top_level_module
from solver.errors import OutputError, RunError, WalltimeExceededError
from solver.learning.model.function_reference import UserFunction


class _UncachedLoader(SourceFileLoader):
    """Ignores .pyc files, which miss an edit that keeps the size and falls in the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class _PrivateModules:
    """An import finder that gives one file its own copies of the user's modules, loaded from their source.

    The copies in `sys.modules` may be older than the source that was hashed, or belong to another study.
    """

    def __init__(self, paths: dict[str, Path]) -> None:
        self._paths = paths
        self.modules: dict[str, ModuleType] = {}

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Replace the user's modules in `sys.modules` by the private copies inside the `with` block."""
        originals = self._pop_modules()
        sys.modules.update(self.modules)
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            self.modules = self._pop_modules()
            sys.modules.update(originals)

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        """Return the spec of a hashed module, and reject a user's module that is not part of the hash."""
        if (path := self._paths.get(name)) is None:
            self._reject_untracked(name)
            return None
        if path.suffix == ".py":
            return spec_from_file_location(name, path, loader=_UncachedLoader(name, str(path)))
        if path.is_file():  # a compiled extension
            return spec_from_file_location(name, path)
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(get_package_directory(path))]
        return spec

    def _reject_untracked(self, name: str) -> None:
        if "." in name:
            return
        sys.meta_path.remove(self)
        try:
            path = locate_top_level_module(name)
        finally:
            sys.meta_path.insert(0, self)
        if path and path.suffix == ".py" and not is_installed(path):
            raise RunError(
                f"the module {name} ({path}) is found only at run time, so an edit of it would leave stale "
                "results. Import it by name, from the directory of your function's file or from PYTHONPATH."
            )

    def _pop_modules(self) -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in self._paths if name in sys.modules}


class LoadedFunction(NamedTuple):
    """A user's Python function, ready to call or to compile."""

    function: FunctionType
    helpers: list[FunctionType]  # all of the user's functions that it can call, including itself
    private_modules: _PrivateModules | None  # for a function from a file


def load_user_function(reference: UserFunction) -> LoadedFunction:
    """Return the function that `reference` names. A file is executed once for each version of its content."""
    if reference.is_in_a_file:
        return _execute_file(reference, reference.compute_digest())
    frozen = reference.get_python_function()
    return LoadedFunction(frozen.function, frozen.reachable_functions, None)


def load_protocol(reference: UserFunction) -> Callable[..., Any]:
    """Return a user's protocol, wrapped so that any exception or `sys.exit` in it raises `RunError`."""
    function, _, private_modules = load_user_function(reference)

    @wraps(function)
    def call_protocol(*arguments: Any) -> Any:
        with _convert_exceptions(f"the protocol {reference.name} failed"):
            if private_modules is None:
                return function(*arguments)
            with private_modules.activate():
                return function(*arguments)

    return call_protocol


def describe_exception(error: BaseException) -> str:
    """Return the `repr` of `error`, and the file and line that raised it."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{error!r} (in {Path(frame.filename).name}, line {frame.lineno})"


@cache
def _execute_file(reference: UserFunction, _digest: str) -> LoadedFunction:
    private_modules = _PrivateModules(reference.find_dependencies().modules)
    with _convert_exceptions(f"{reference.text} could not be loaded"), private_modules.activate():
        namespace = runpy.run_path(str(reference.path))
    helpers = [
        value
        for module_globals in (namespace, *map(vars, private_modules.modules.values()))
        for value in module_globals.values()
        if isfunction(value) and value.__module__ == module_globals["__name__"]
    ]
    return LoadedFunction(namespace[reference.name], helpers, private_modules)


@contextmanager
def _convert_exceptions(prefix: str) -> Iterator[None]:
    """Raise `RunError` for a failure of the user's code, and pass on the exceptions that control a job."""
    try:
        yield
    except (RunError, OutputError, WalltimeExceededError):
        raise
    except (Exception, SystemExit) as error:
        raise RunError(f"{prefix}: {describe_exception(error)}.") from error
