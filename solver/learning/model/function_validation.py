"""Static validation of a user's function, which does not execute it."""

import ast
import re
from collections.abc import Iterable
from inspect import signature
from typing import NamedTuple

from solver.config.parameters import require_input_file
from solver.errors import StudyError
from solver.learning.model.function_reference import UserFunction

RANDOM_NUMBERS_MESSAGE = (
    "draws random numbers. A law must be deterministic: "
    "the integrator evaluates it many times per step, and no seed would determine the result."
)
_RANDOM_MODULE_PATTERN = re.compile(r"(_?random|numpy\.random)(\.|$)")


class _FunctionInfo(NamedTuple):
    min_argument_count: int
    max_argument_count: int
    library_names: Iterable[str]  # such as "numpy.random.normal"


def validate_function(
    parameter_name: str,
    function: UserFunction,
    arguments: tuple[str, ...] = ("edge", "model"),
    is_law: bool = True,
) -> None:
    """Raise `StudyError` if `function` does not accept `arguments`, or is a law that draws random numbers."""
    try:
        info = _inspect_file(function) if function.is_in_a_file else _inspect_object(function)
    except StudyError as error:
        raise StudyError(f"{parameter_name}: {error}") from None
    if not info.min_argument_count <= len(arguments) <= info.max_argument_count:
        expected = "one argument" if len(arguments) == 1 else "two arguments"
        raise StudyError(f"{parameter_name}: {function.name} must take {expected}, ({', '.join(arguments)}).")
    if is_law and any(map(_RANDOM_MODULE_PATTERN.match, info.library_names)):
        raise StudyError(f"{parameter_name}: {function.name} {RANDOM_NUMBERS_MESSAGE}")


def _inspect_object(function: UserFunction) -> _FunctionInfo:
    frozen = function.get_python_function()
    parameters = signature(frozen.function).parameters.values()
    required_count = sum(parameter.default is parameter.empty for parameter in parameters)
    return _FunctionInfo(required_count, frozen.function.__code__.co_argcount, frozen.library_names)


def _inspect_file(function: UserFunction) -> _FunctionInfo:
    require_input_file(function.path)
    try:
        module = ast.parse(function.path.read_bytes())
    except (SyntaxError, ValueError) as error:
        raise StudyError(f"{function.path} is not valid Python: {error}.") from None
    definitions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    if function.name not in definitions:
        hint = f" It has {', '.join(definitions)}." if definitions else ""
        raise StudyError(f"{function.path} defines no function {function.name}.{hint}")
    arguments = definitions[function.name].args
    max_count = len(arguments.posonlyargs) + len(arguments.args)
    library_names = _find_used_imports(module, definitions, function.name)
    return _FunctionInfo(max_count - len(arguments.defaults), max_count, library_names)


def _find_used_imports(module: ast.Module, definitions: dict[str, ast.FunctionDef], root: str) -> set[str]:
    """Return the qualified names of the imports that the function `root` and its callees use."""
    qualified_names = _map_import_aliases(module)
    used, reachable = set(), [root]
    for name in reachable:
        for node in ast.walk(definitions[name]):
            if isinstance(node, ast.Name | ast.Attribute):
                head, dot, tail = ast.unparse(node).partition(".")
                if head in definitions and head not in reachable:
                    reachable.append(head)
                elif head in qualified_names:
                    used.add(qualified_names[head] + dot + tail)
    return used


def _map_import_aliases(module: ast.Module) -> dict[str, str]:
    """Return the qualified name of each name that an import statement binds."""
    qualified_names: dict[str, str] = {}
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            for alias in node.names:
                package = alias.name.partition(".")[0]
                qualified_names[alias.asname or package] = alias.name if alias.asname else package
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                qualified_names[alias.asname or alias.name] = f"{node.module}.{alias.name}"
    return qualified_names
