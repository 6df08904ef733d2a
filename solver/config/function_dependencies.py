"""The modules, data files and environment variables on which user code depends, found without running it."""

import dis
import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from importlib import metadata
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType
from typing import NamedTuple

_BUILT_IN_PACKAGES = frozenset({*sys.stdlib_module_names, "solver"})
_INSTALL_DIRECTORIES = frozenset({"site-packages", "dist-packages"})
_DYNAMIC_IMPORTERS = frozenset({"import_module", "__import__"})
_READER_PATTERN = re.compile(r"open|load.*|read.*|genfromtxt|fromfile")
_WRITER_PATTERN = re.compile(r"(write|save|dump|to_|tofile).*")
_WRITE_MODES = frozenset({"w", "a", "wb", "ab", "w+", "a+"})
_NON_DATA_SUFFIXES = ("", ".py", ".h5")  # a script may name its own result file


class Import(NamedTuple):
    """The arguments of `__import__` for one import statement."""

    name: str
    fromlist: tuple[str, ...]
    level: int


class CodeSummary(NamedTuple):
    """What a code object and the code objects nested in it mention."""

    names: frozenset[str]  # of globals, attributes and modules
    strings: frozenset[str]
    imports: tuple[Import, ...]


class Dependencies:
    """Accumulates what user code reads from outside itself.

    A user's module counts by its source, and an installed package by its version. `directories` are searched
    for modules before `sys.path`.
    """

    def __init__(self, directories: Iterable[Path] = ()) -> None:
        self._directories = list(directories)
        self._fallback_directories: list[Path] = []  # that the code may add to `sys.path`
        self.modules: dict[str, Path] = {}  # by name; the path is a directory for a namespace package
        self.data_files: set[Path] = set()
        self._values: dict[str, str | None] = {}  # package versions and environment variables

    def add_source_file(self, path: Path, package: str = "") -> None:
        """Add all that the Python file `path`, a module of `package`, imports or reads, transitively."""
        summary = _summarise_source(path.read_bytes())
        if {"sys", "path"} <= summary.names:
            roots = (path.parent, path.parent.parent, Path.cwd())
            candidates = (root / text for root in roots for text in ("", *sorted(summary.strings)))
            self._fallback_directories += filter(os.path.isdir, candidates)
        self.add_external_data(summary.names, summary.strings, path.parent)
        for name, fromlist, level in summary.imports:
            if level <= len(package.split(".") if package else ()):
                module = resolve_name("." * level + name, package)
                for imported in (module, *(f"{module}.{member}" for member in fromlist)):
                    self.add_module(imported)

    def add_module(self, name: str) -> None:
        """Add the module `name` and its parent packages. A name that is no module is ignored."""
        parent, _, leaf = name.rpartition(".")
        if name in self.modules or name in _BUILT_IN_PACKAGES:
            return
        if parent:
            self.add_module(parent)
            directory = get_package_directory(self.modules[parent]) if parent in self.modules else None
            path = _find_source(leaf, [directory]) if directory else None
        else:
            path = self._find_top_level_module(name)
        if path:
            self.modules[name] = path
            if path.suffix == ".py":
                self.add_source_file(path, name if path.stem == "__init__" else parent)

    def add_package_version(self, package: str) -> None:
        """Add the version of an installed top-level package."""
        if package not in _BUILT_IN_PACKAGES:
            self._values[f"version of {package}"] = _get_version(package)

    def add_external_data(self, names: frozenset[str], strings: frozenset[str], directory: Path) -> None:
        """Add the environment variables and data files that code with these names and strings reads.

        Code that also writes files adds none of them, since its own output would change its identity.
        """
        if names & {"environ", "getenv"}:
            self._values |= {f"${text}": os.environ.get(text) for text in strings if text.isidentifier()}
        is_writer = strings & _WRITE_MODES or any(map(_WRITER_PATTERN.fullmatch, names))
        if is_writer or not any(map(_READER_PATTERN.fullmatch, names)):
            return
        file_names = [text for text in strings if Path(text).suffix not in _NON_DATA_SUFFIXES]
        candidates = (root / name for name in file_names for root in (directory, Path.cwd()))
        self.data_files.update(filter(os.path.isfile, candidates))

    def list_files(self) -> list[Path]:
        """Return the source files and the data files."""
        return [path for path in (*self.modules.values(), *sorted(self.data_files)) if path.is_file()]

    def compute_digest(self) -> str:
        """Return a SHA-256 of the files' contents, the package versions and the environment variables."""
        files = {(path.name, compute_cached_digest(path)) for path in self.list_files()}
        return hashlib.sha256(repr([sorted(files), sorted(self._values.items())]).encode()).hexdigest()

    def _find_top_level_module(self, name: str) -> Path | None:
        """Return the path of a user's module. For an installed package, add its version instead."""
        local = _find_source(name, self._directories)
        if local and local.is_file():
            return local
        path = locate_top_level_module(name)
        if path and is_installed(path):
            self.add_package_version(name)
            return None
        return path or local or _find_source(name, self._fallback_directories)


def summarise_code(code: CodeType) -> CodeSummary:
    """Return the names, string literals and imports of `code`. A literal may name a dynamic import."""
    codes = list(iter_nested_code(code))
    names = frozenset(name for nested in codes for name in nested.co_names)
    constants = [constant for nested in codes for constant in nested.co_consts]
    constants += [item for constant in constants if isinstance(constant, tuple) for item in constant]
    strings = frozenset(constant for constant in constants if isinstance(constant, str))
    imports = [statement for nested in codes for statement in _iter_imports(nested)]
    if names & _DYNAMIC_IMPORTERS:
        module_names = (text for text in sorted(strings) if all(map(str.isidentifier, text.split("."))))
        imports += [Import(name, (), 0) for name in module_names]
    return CodeSummary(names, strings, tuple(imports))


def iter_nested_code(code: CodeType) -> Iterator[CodeType]:
    """Yield `code`, and the code of all functions and classes that it defines."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from iter_nested_code(constant)


def locate_top_level_module(name: str) -> Path | None:
    """Return the file or namespace directory that `import name` uses, without importing it."""
    spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name)
    if spec is None or name in _BUILT_IN_PACKAGES:
        return None
    location = spec.origin if spec.has_location else next(iter(spec.submodule_search_locations or ()), None)
    return Path(location) if location and Path(location).exists() else None


def is_installed(path: Path) -> bool:
    """Return whether `path` belongs to an installed package."""
    return not _INSTALL_DIRECTORIES.isdisjoint(path.parts)


def get_package_directory(path: Path) -> Path | None:
    """Return the directory of the submodules of the module at `path`, or None if it is no package."""
    if path.is_dir():
        return path
    return path.parent if path.stem == "__init__" else None


def compute_cached_digest(path: Path) -> str:
    """Return the SHA-256 of a file, cached by its modification time and size."""
    status = path.stat()
    return _hash_file(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=1024)
def _hash_file(path: Path, _mtime_ns: int, _size: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@lru_cache(maxsize=256)
def _summarise_source(source: bytes) -> CodeSummary:
    try:
        return summarise_code(compile(source, "<user module>", "exec", dont_inherit=True))
    except (SyntaxError, ValueError):  # importing the module will report this
        return CodeSummary(frozenset(), frozenset(), ())


def _iter_imports(code: CodeType) -> Iterator[Import]:
    """Yield each IMPORT_NAME instruction with its two preceding constants, the level and the fromlist."""
    instructions = [item for item in dis.get_instructions(code) if item.opname != "EXTENDED_ARG"]
    for level, fromlist, instruction in zip(instructions, instructions[1:], instructions[2:], strict=False):
        if instruction.opname == "IMPORT_NAME":
            yield Import(instruction.argval, fromlist.argval or (), level.argval)


def _find_source(name: str, directories: Iterable[Path]) -> Path | None:
    """Return the first package, module or namespace package `name` in `directories`."""
    stems = [directory / name for directory in directories]
    files = (path for stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py")))
    return next(filter(os.path.isfile, files), None) or next(filter(os.path.isdir, stems), None)


@cache
def _get_version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # the distribution has another name; this search is much slower
        return " ".join(sorted(map(metadata.version, metadata.packages_distributions().get(package, ()))))
