"""A hash of all the source code from which a module's kernels can be compiled."""

import ast
import hashlib
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

_SOURCE_ROOT = Path(__file__).parents[2]


def compute_source_digest(module: str) -> str:
    """Return the SHA-256 of `module` and of every `solver` module that it imports, transitively."""
    visited, pending = set(), [module]
    while pending:
        if (name := pending.pop()) not in visited and _find_module_path(name):
            visited.add(name)
            pending += _list_imports(name)
    return hashlib.sha256(b"".join(map(_read_source, sorted(visited)))).hexdigest()


@cache
def _find_module_path(module: str) -> Path | None:
    if module.partition(".")[0] != "solver":
        return None
    stem = _SOURCE_ROOT.joinpath(*module.split("."))
    return next((path for path in (stem / "__init__.py", stem.with_suffix(".py")) if path.is_file()), None)


@cache
def _read_source(module: str) -> bytes:
    path = _find_module_path(module)
    return path.read_bytes() if path else b""


def _is_package(module: str) -> bool:
    path = _find_module_path(module)
    return path is not None and path.stem == "__init__"


@cache
def _list_imports(module: str) -> list[str]:
    package = module if _is_package(module) else module.rpartition(".")[0]
    imported = []
    for statement in _iter_global_imports(ast.parse(_read_source(module)).body):
        if isinstance(statement, ast.Import):
            imported += [alias.name for alias in statement.names]
            continue
        parent = resolve_name("." * statement.level + (statement.module or ""), package)
        for alias in statement.names:
            imported += _resolve_from_import(alias.name, parent)
    return imported


def _resolve_from_import(name: str, parent: str) -> list[str]:
    """Return the modules on which `from parent import name` depends."""
    if not _is_package(parent):
        return [parent]
    if _find_module_path(f"{parent}.{name}"):
        return [f"{parent}.{name}"]
    # A package may export a function through `__getattr__`, with no import statement to follow.
    return [parent, getattr(getattr(sys.modules.get(parent), name, None), "__module__", parent)]


def _iter_global_imports(nodes: Iterable[ast.AST]) -> Iterator[ast.Import | ast.ImportFrom]:
    """Skip imports inside functions and under TYPE_CHECKING, since a kernel can use only globals."""
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield node
        elif isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
            yield from _iter_global_imports(node.orelse)
        elif not isinstance(node, ast.FunctionDef | ast.expr):
            yield from _iter_global_imports(ast.iter_child_nodes(node))
