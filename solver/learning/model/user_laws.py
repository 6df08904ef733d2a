"""Compilation of a user's learning rule or tension law, `def name(edge, model)`, to a C function.

A C function cannot raise, so it records a failure in its `monitor` and returns NaN.
`monitor_user_laws` turns that record into a `RunError`.
"""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numba import carray, cfunc, types
from numba.extending import intrinsic, register_jitable

from solver.core.arrays import Floats
from solver.errors import CollapseError, RunError
from solver.learning.model.function_loader import describe_exception, load_user_function
from solver.learning.model.function_reference import UserFunction
from solver.learning.model.function_validation import RANDOM_NUMBERS_MESSAGE
from solver.learning.model.kernel_decorators import formula

# A state is (rest length, strain, stiffness, active force).
_MONITOR_DTYPE = np.dtype(
    [
        ("has_failed", np.int64),  # the law raised or returned None; every later call returns NaN
        ("has_returned_non_finite", np.int64),  # an integrator can recover from this with a shorter step
        ("last_bad_state", np.float64, 4),
        ("min_states", np.float64, (4, 4)),  # row i is the visited state with the smallest component i
        ("max_states", np.float64, (4, 4)),
    ]
)
_RELEVANT_NUMBA_MESSAGES = ("Unknown attr", "Untyped", "Field", "NameError")


class Edge(NamedTuple):
    """The first argument of a user's law."""

    length: float
    rest_length: float
    strain: float
    stiffness: float
    active_force: float


class CompiledLaw:
    """A user's law as a C function of (model, length, rest length, stiffness, active force)."""

    def __init__(self, reference: UserFunction, model_dtype: np.dtype[Any]) -> None:
        self.name = reference.name
        self.monitor = np.zeros(1, _MONITOR_DTYPE)
        self.model = np.zeros(1, model_dtype)  # the model record of the latest `get_law_address`
        self._function, helpers, _ = load_user_function(reference)
        try:
            for helper in helpers:
                register_jitable(error_model="numpy", boundscheck=True)(helper)
            self._c_function = _compile_c_function(self._function, model_dtype, self.monitor.ctypes.data)
        except Exception as error:
            raise RunError(
                f"{reference.text} could not be compiled: {_summarise_compiler_error(error)}. "
                "A law takes (edge, model), uses plain arithmetic, math or NumPy, and returns a number. "
                "From outside it may read numbers, tuples, arrays and functions, but no dict or list. "
                f"An edge has {', '.join(Edge._fields)}."
            ) from None
        # Static validation does not see random numbers inside a library or an imported module.
        if re.search(r"numba_get_\w+_random_state", self._c_function.inspect_llvm()):
            raise RunError(f"{reference.text} {RANDOM_NUMBERS_MESSAGE}")
        self.address = int(self._c_function.address)
        self.reset_monitor()

    def reset_monitor(self) -> None:
        """Clear the recorded failures and the range of visited states."""
        self.monitor[:] = 0
        self.monitor["min_states"], self.monitor["max_states"] = np.inf, -np.inf

    def get_visited_range(self) -> tuple[Floats, Floats]:
        """Return the minimum and maximum of each state component since `reset_monitor`."""
        return self.monitor["min_states"][0].diagonal(), self.monitor["max_states"][0].diagonal()

    def detect_unassigned_variable(self) -> None:
        """Record a failure if the law reads an unassigned variable, which Numba takes as 0.

        Python evaluates the law at the extreme states that the compiled law has visited.
        """
        states = np.concatenate([self.monitor["min_states"][0], self.monitor["max_states"][0]])
        for state in states[np.isfinite(states).all(axis=1)]:
            if isinstance(self._evaluate_in_python(state), UnboundLocalError):
                self.monitor["has_failed"], self.monitor["last_bad_state"] = 1, state

    def describe_bad_call(self) -> str:
        """Repeat the last failed call in Python, which gives the exception's message and line."""
        state = self.monitor["last_bad_state"][0]
        result = self._evaluate_in_python(state)
        outcome = (
            f"raised {describe_exception(result)}" if isinstance(result, Exception) else f"returned {result}"
        )
        arguments = ", ".join(f"{name} = {value:.4g}" for name, value in _build_edge(state)._asdict().items())
        return f"law {self.name} {outcome} for an edge with {arguments}."

    def _evaluate_in_python(self, state: Floats) -> Any:
        """Return the law's value at `state`, or the exception that it raises."""
        function = getattr(self._function, "py_func", self._function)
        try:
            with np.errstate(all="ignore"):
                return function(_build_edge(state), self.model.view(np.recarray)[0])
        except Exception as error:
            return error


def _build_edge(state: Floats) -> Edge:
    rest_length, strain, stiffness, force = state.tolist()
    return Edge(rest_length + strain, rest_length, strain, stiffness, force)


# Never evicted: the machine code must outlive every system that holds its address.
_compiled_laws: dict[tuple[str, np.dtype[Any]], CompiledLaw] = {}
_monitored_laws: list[set[CompiledLaw]] = []  # the laws used inside each active `monitor_user_laws` block


def get_law_address(reference: UserFunction, model: np.ndarray) -> int:
    """Compile a law if necessary, and return its address. `model` holds the record that the law reads."""
    key = reference.compute_digest(), model.dtype
    if key not in _compiled_laws:
        _compiled_laws[key] = CompiledLaw(reference, model.dtype)
    law = _compiled_laws[key]
    law.model = model
    if not any(law in laws for laws in _monitored_laws):
        law.reset_monitor()
    for laws in _monitored_laws:
        laws.add(law)
    return law.address


@contextmanager
def monitor_user_laws() -> Iterator[set[CompiledLaw]]:
    """Raise `RunError` if a law of a system that is created inside the `with` block fails.

    The yielded set collects those laws.
    """
    laws: set[CompiledLaw] = set()
    _monitored_laws.append(laws)
    try:
        yield laws
    except (RunError, ArithmeticError, ValueError) as error:
        _raise_recorded_failure(laws, "has_failed")
        if not isinstance(error, CollapseError):
            _raise_recorded_failure(laws, "has_returned_non_finite", f" {error}")
        raise
    finally:
        _monitored_laws.pop()
    for law in laws:
        law.detect_unassigned_variable()
    _raise_recorded_failure(laws, "has_failed")


def _raise_recorded_failure(laws: set[CompiledLaw], flag: str, consequence: str = "") -> None:
    failed = sorted((law for law in laws if law.monitor[flag][0]), key=lambda law: law.name)
    if failed:
        raise RunError(f"the {failed[0].describe_bad_call()}{consequence}") from None


def _define_pointer_cast(_: Any, address: Any) -> Any:
    def generate_cast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.int64), generate_cast


_cast_to_pointer: Any = intrinsic(_define_pointer_cast)


@formula
def _store_state(state: tuple[float, ...], destination: Floats) -> None:
    for index in range(4):
        destination[index] = state[index]


def _compile_c_function(law: Any, model_dtype: np.dtype[Any], monitor_address: int) -> Any:
    @cfunc(types.float64(types.voidptr, *[types.float64] * 4), error_model="numpy")
    def call_law(model: Any, length: float, rest_length: float, stiffness: float, force: float) -> float:
        monitor = carray(_cast_to_pointer(monitor_address), 1, _MONITOR_DTYPE)[0]
        if monitor.has_failed:
            return math.nan
        strain = length - rest_length
        state = (rest_length, strain, stiffness, force)
        if not math.isfinite(rest_length + strain + stiffness + force):
            return math.nan  # the integrator diverged, which is not a failure of the law
        for index in range(4):
            if state[index] < monitor.min_states[index, index]:
                _store_state(state, monitor.min_states[index])
            if state[index] > monitor.max_states[index, index]:
                _store_state(state, monitor.max_states[index])

        value = math.nan
        try:
            result = law(
                Edge(length, rest_length, strain, stiffness, force), carray(model, 1, model_dtype)[0]
            )
            if result is None:
                monitor.has_failed = 1
            else:
                value = result
        except Exception:
            monitor.has_failed = 1
        if not math.isfinite(value):
            monitor.has_returned_non_finite = 1
            _store_state(state, monitor.last_bad_state)
        return value

    return call_law


def _summarise_compiler_error(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    relevant = [line for line in lines if line.startswith(_RELEVANT_NUMBA_MESSAGES)]
    return (relevant or lines[1:] or lines or [repr(error)])[0][:200]
