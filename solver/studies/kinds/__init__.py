"""The adapters between the study framework and the physics, one module for each kind of stage."""

from importlib import import_module
from typing import Any

from solver.studies.kinds.base import Kind

KIND_NAMES = ("learn", "grow", "control", "mechanics", "fit", "design")


def get_kind(name: str) -> Kind[Any]:
    """Import the module `name` of this package, and return its `KIND`."""
    kind: Kind[Any] = import_module(f"{__name__}.{name}").KIND
    return kind
