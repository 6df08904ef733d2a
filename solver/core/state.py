"""Typed simulation state: declared attributes, from which checkpoints and result variables are derived."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from solver.core.arrays import Arrays
from solver.core.simulation import Variable


@dataclass(frozen=True)
class _Declaration:
    """A non-data descriptor: it is consulted only until the instance attribute is assigned."""

    variable: Variable | None

    def __get__(self, instance: object, _: type) -> Any:
        if instance is None:
            return self
        raise AttributeError(f"this attribute of {type(instance).__name__} has not been set")


def declare_state() -> Any:
    """Declare a checkpointed attribute: an array, a number or a string."""
    return _Declaration(None)


def declare_result(axes: str, units: str, long_name: str) -> Any:
    """Declare a checkpointed attribute that is also a result variable. `axes` is space-separated."""
    return _Declaration(Variable(tuple(axes.split()), units, long_name))


class Stateful:
    """Base class of objects that hold part of a run's state.

    Every mutable public attribute must be declared with `declare_state` or `declare_result`. Attributes that
    are never assigned are omitted. Attributes with a leading underscore are not checkpointed, and so are
    valid for one chunk at most.
    """

    _declared: ClassVar[dict[str, Variable | None]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        members = (item for base in reversed(cls.__mro__) for item in vars(base).items())
        cls._declared = {
            name: member.variable for name, member in members if isinstance(member, _Declaration)
        }

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_") and name not in self._declared:
            raise AttributeError(f"{type(self).__name__}.{name} is declared neither as state nor as a result")
        super().__setattr__(name, value)

    @classmethod
    def get_variables(cls) -> dict[str, Variable]:
        """Return the declared result variables by name."""
        return {name: variable for name, variable in cls._declared.items() if variable}

    def get_results(self) -> Arrays:
        """Return the values of the result variables that have been assigned."""
        values = vars(self)
        return {name: np.asarray(values[name]) for name in self.get_variables() if name in values}

    def save_state(self, checkpoint: Arrays) -> None:
        """Store the public attributes in `checkpoint` as "Class.attribute". Arrays are shared, not copied."""
        for name, value in vars(self).items():
            if not name.startswith("_"):
                checkpoint[f"{type(self).__name__}.{name}"] = np.asarray(value)

    def restore_state(self, checkpoint: Arrays) -> None:
        """Assign the declared attributes that `checkpoint` contains. 0-d arrays become Python scalars."""
        for name in self._declared:
            if (value := checkpoint.get(f"{type(self).__name__}.{name}")) is not None:
                vars(self)[name] = value if value.ndim else value.item()
