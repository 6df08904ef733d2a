"""Copying and hashing of a Python function together with every value that it reads."""

import copyreg
import dis
import hashlib
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from enum import Enum
from functools import cached_property
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from solver.config.function_dependencies import (
    Dependencies,
    Import,
    is_installed,
    iter_nested_code,
    locate_top_level_module,
    summarise_code,
)
from solver.errors import StudyError

_LIBRARY_PACKAGES = frozenset({*sys.stdlib_module_names, "numba", "numpy", "solver"})
_MODULE_IDENTITY_GLOBALS = ("__builtins__", "__name__", "__package__")


class FunctionFreezer:
    """Copies a function with its closure, globals and helpers, and hashes what it copies.

    A library's functions and classes are hashed by name and version, and everything else by content. The
    hash contains no address, set order or pickle, so it is the same in every process.
    """

    def __init__(self, function: FunctionType) -> None:
        self.functions: list[FunctionType] = []  # the copies of the function and of all that it can call
        self.library_names: set[str] = set()  # such as "numpy.random.normal"
        self.user_modules: set[str] = set()  # that define a class or an attribute that is read
        self.imported_attributes: dict[str, dict[str, Any]] = {}  # by module, for imports inside functions

        self._root_module = function.__module__ or ""
        self._hash = hashlib.sha256()
        self._dependencies = Dependencies()
        self._copies: dict[FunctionType, FunctionType] = {}
        self._visited: dict[int, tuple[int, Any]] = {}  # visit index and object, by id
        self._module_stack: list[ModuleType] = []
        self._names: set[str] = set()
        self._strings: set[str] = set()

        self.function = self._copy_function(function)
        for name in self.user_modules - {self._root_module, "__main__"}:
            self._dependencies.add_module(name)
        directory = Path(function.__code__.co_filename).absolute().parent
        self._dependencies.add_external_data(frozenset(self._names), frozenset(self._strings), directory)
        self._update_hash(self._dependencies.compute_digest())
        self.digest = self._hash.hexdigest()

    def _copy_function(self, original: FunctionType) -> FunctionType:
        if original in self._copies:
            self._update_hash("function", list(self._copies).index(original))
            return self._copies[original]
        cells = tuple(CellType() for _ in original.__closure__ or ())
        source_globals = original.__globals__
        namespace = {
            name: source_globals[name] for name in _MODULE_IDENTITY_GLOBALS if name in source_globals
        }
        copied = FunctionType(original.__code__, namespace, original.__name__, None, cells)
        self._copies[original] = copied
        self.functions.append(copied)

        summary = summarise_code(original.__code__)
        self._names |= summary.names
        self._strings |= summary.strings
        attributes = sorted(summary.names | summary.strings)  # a string may be an argument of `getattr`
        for code in iter_nested_code(original.__code__):
            constants = [_normalise_constant(constant) for constant in code.co_consts]
            self._update_hash(
                code.co_code, code.co_exceptiontable, code.co_names, code.co_argcount, constants
            )
        for name in sorted(set(_iter_global_names(original.__code__)) & source_globals.keys()):
            self._update_hash(name)
            namespace[name] = self._copy_value(source_globals[name], attributes)
        for statement in summary.imports:
            self._add_import(statement, source_globals, attributes)
        for cell, source_cell in zip(cells, original.__closure__ or (), strict=True):
            if source_cell != CellType():  # an empty cell is a variable that is not assigned yet
                cell.cell_contents = self._copy_value(source_cell.cell_contents, attributes)
        copied.__defaults__ = self._copy_value(original.__defaults__, attributes)
        copied.__kwdefaults__ = self._copy_value(original.__kwdefaults__, attributes)
        vars(copied).update(self._copy_value(_select_attributes(original, attributes), attributes))
        return copied

    def _copy_value(self, value: Any, attributes: list[str]) -> Any:
        """Hash `value` and return its copy. `attributes` are the names that the code can read of a module."""
        if isinstance(value, ModuleType):
            return self._copy_module(value, attributes)
        self._update_hash(type(value).__name__)
        if not self._is_library(type(value).__module__):
            self._hash_class(type(value), attributes)
        if isinstance(value, Enum):
            self._update_hash(value.name)
            self._copy_value(value.value, attributes)
            return value
        if isinstance(value, str | Path):
            self._strings.add(str(value))
        if isinstance(value, str | bytes | int | float | complex | Path | np.generic | None):
            self._update_hash(value.tobytes() if isinstance(value, np.generic) else value)
            return value
        if type(value) is np.ndarray and not value.dtype.hasobject:
            self._update_hash(value.dtype.descr, value.shape, hashlib.sha256(value.tobytes()).digest())
            return value.copy()
        if type(value) is dict:
            return dict(self._copy_value(list(value.items()), attributes))
        if isinstance(value, tuple) or type(value) is list:
            self._update_hash(len(value), getattr(value, "_fields", None))
            return getattr(value, "_make", type(value))(
                [self._copy_value(item, attributes) for item in value]
            )
        if type(value) in (set, frozenset):
            return type(value)(self._copy_value(sorted(value, key=repr), attributes))
        return self._copy_reference(value, attributes)

    def _copy_reference(self, value: Any, attributes: list[str]) -> Any:
        """Hash and copy a function, a class or an instance."""
        module = _get_defining_module(value)
        if self._is_library(module) and _is_module_member(value, module):
            self._add_library_name(f"{module}.{value.__name__}")
            return value
        if isinstance(function := getattr(value, "py_func", value), FunctionType):
            return self._copy_function(function)
        if isinstance(value, type):
            self._hash_class(value, attributes)
            return value
        self.library_names.add(f"{module}.{type(value).__name__}")
        try:
            self._hash_instance(value, attributes)
            return deepcopy(value)
        except (TypeError, pickle.PicklingError):
            raise StudyError(
                f"a function in the study reads {value!r}, which cannot be copied. Use numbers or arrays."
            ) from None

    def _copy_module(self, module: ModuleType, attributes: list[str]) -> ModuleType:
        """Return a library as it is, and otherwise a new module with copies of its `attributes`."""
        if self._is_library(module.__name__):
            self._add_library_name(module.__name__)
            self.library_names |= {f"{module.__name__}.{name}" for name in attributes}
            return module
        self.user_modules.add(module.__name__)
        copied = ModuleType(f"copy of {module.__name__}")
        if module not in self._module_stack:
            self._module_stack.append(module)
            vars(copied).update(self._copy_value(_select_attributes(module, attributes), attributes))
            self._module_stack.pop()
        return copied

    def _add_import(self, statement: Import, source_globals: dict[str, Any], attributes: list[str]) -> None:
        """Hash a module that a function imports in its body, and record its attributes for the workers."""
        if statement.level == 0 and self._is_library(statement.name):
            self._add_library_name(statement.name)
            return
        try:
            # With a fromlist, `__import__` returns the submodule instead of its top-level package.
            fromlist = statement.fromlist or ("__name__",)
            module = __import__(statement.name, source_globals, None, fromlist, statement.level)
        except ImportError:  # the function may handle this; otherwise its run reports it
            return
        self._record_attributes(module, self._copy_module(module, attributes), attributes)

    def _record_attributes(self, module: ModuleType, copied: ModuleType, attributes: list[str]) -> None:
        recorded = self.imported_attributes.setdefault(module.__name__, {})
        for name, value in _select_attributes(copied, attributes).items():
            if not isinstance(value, ModuleType):
                recorded[name] = value
            elif value is not getattr(module, name):  # the copy of a user's module
                self._record_attributes(getattr(module, name), value, attributes)

    def _hash_class(self, cls: type, attributes: list[str]) -> None:
        """Hash the bases, methods and class attributes of a user's class. The class is not copied."""
        if self._is_revisited(cls):
            return
        self.user_modules.add(cls.__module__)
        self._update_hash(cls.__qualname__)
        self._copy_value(cls.__bases__, attributes)
        for name, member in sorted(vars(cls).items()):
            functions = _unwrap_descriptor(member)
            is_internal = name.startswith("_") and name.endswith("_")  # __dunder__, or Enum's _sunder_
            if functions or not is_internal:
                self._update_hash(name)
                with suppress(StudyError):  # an uncopyable attribute, such as a lock, holds no parameter
                    self._copy_value(functions or member, attributes)

    def _hash_instance(self, value: Any, attributes: list[str]) -> None:
        """Hash the constructor and state that pickling would store."""
        if self._is_revisited(value):
            return
        if hasattr(value, "__wrapped__"):  # a decorator object, such as `functools.cache`
            self._copy_value(value.__wrapped__, attributes)
            return
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        parts = [reduced] if isinstance(reduced, str) else reduced
        self._copy_value([list(part) if isinstance(part, Iterator) else part for part in parts], attributes)

    def _is_revisited(self, value: Any) -> bool:
        """Record a visit to `value`. A repeated visit hashes a back-reference, which ends any cycle."""
        if id(value) in self._visited:
            self._update_hash("object", self._visited[id(value)][0])
            return True
        self._visited[id(value)] = len(self._visited), value  # the reference keeps the id unique
        return False

    def _is_library(self, module: str) -> bool:
        """Return whether `module` is in the standard library, cytomech, or an installed package.

        The package that defines the function counts as the user's even if it is installed.
        """
        package = module.partition(".")[0]
        if package in _LIBRARY_PACKAGES:
            return True
        if package in (self._root_module.partition(".")[0], "__main__") or not package.isidentifier():
            return False
        path = locate_top_level_module(package)
        return path is not None and is_installed(path)

    def _add_library_name(self, name: str) -> None:
        self._update_hash(name)
        self.library_names.add(name)
        self._dependencies.add_package_version(name.partition(".")[0])

    def _update_hash(self, *values: Any) -> None:
        self._hash.update(repr(values).encode())


def _iter_global_names(code: CodeType) -> Iterator[str]:
    for nested in iter_nested_code(code):
        for instruction in dis.get_instructions(nested):
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                yield instruction.argval


def _select_attributes(owner: Any, names: list[str]) -> dict[str, Any]:
    return {name: vars(owner)[name] for name in names if name in vars(owner) and not name.startswith("__")}


def _unwrap_descriptor(member: Any) -> list[Any]:
    """Return the functions behind a method or a property, or an empty list for any other class attribute."""
    if isinstance(member, staticmethod | classmethod):
        return [member.__func__]
    if isinstance(member, property):
        return [member.fget, member.fset]
    if isinstance(member, cached_property):
        return [member.func]
    return [member] if isinstance(member, FunctionType) else []


def _get_defining_module(value: Any) -> str:
    """Return the module of a function or class, or of the class of an instance or of a method's owner."""
    owner = getattr(value, "__self__", None)
    if owner is not None and not isinstance(owner, ModuleType):
        return type(owner).__module__
    return getattr(value, "__module__", None) or type(value).__module__


def _is_module_member(value: Any, module: str) -> bool:
    """Return False for an instance of a library's class, or a library's wrapper of a user's function."""
    name = getattr(value, "__name__", "")
    if isinstance(value, np.ufunc | type):
        return True
    return isinstance(name, str) and getattr(sys.modules.get(module), name, None) is value


def _normalise_constant(constant: Any) -> Any:
    """Remove the address of a code object and the order of a set, which differ between processes."""
    if isinstance(constant, CodeType):
        return constant.co_name
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
