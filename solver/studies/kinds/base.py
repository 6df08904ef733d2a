"""The interface that a kind of stage implements for the study framework."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, TypeVar

import numpy as np

from solver.config.dotted_names import FlatParameters
from solver.config.parameters import Parameters
from solver.core.arrays import Arrays
from solver.core.random_streams import Streams
from solver.core.simulation import Simulation, Variable

P = TypeVar("P", bound=Parameters)


@dataclass(frozen=True)
class Dependency:
    """A reference to the upstream stage whose results a stage reads.

    With `mode = "each"` the stage has one run per upstream run. With "one" the upstream stage must have a
    single run, and with "all" a single sweep point; every run then receives all upstream runs.
    """

    parameter_name: str  # the parameter that holds the reference, such as "from"
    reference: str  # "stage" or "earlier.h5:stage"
    kind: str | tuple[str, ...]  # the required kind of the upstream stage, or the alternatives
    mode: Literal["each", "one", "all"]
    variables: tuple[str, ...] | None = None  # the upstream variables to read; None for all

    def select_variables(self, results: Arrays) -> Arrays:
        """Return the entries of an upstream run's `results` that are listed in `variables`."""
        return {
            name: values for name, values in results.items() if not self.variables or name in self.variables
        }


@dataclass(frozen=True)
class RunInputs:
    """The inputs of a run other than its parameters."""

    streams: Streams
    upstream_parameters: Any = None
    upstream_results: Sequence[Arrays] = ()
    subrun: int | None = None  # the index within its round; None for the run itself
    rounds: Sequence[Sequence[Arrays]] = ()  # the subrun results of all previous rounds


@dataclass(frozen=True)
class SingleChunkSimulation:
    """A `Simulation` around a function that is too short to need checkpoints."""

    compute: Callable[[], Arrays]

    def create_state(self) -> Arrays:
        """Return an empty state."""
        return {}

    def advance_chunk(self, state: Arrays) -> None:
        """Call `compute`, and store its results in `state`."""
        state |= self.compute() | {"_done": np.array(1)}

    def get_progress(self, state: Arrays) -> float:
        """Return 1 after the only chunk, and 0 before it."""
        return float("_done" in state)

    def collect_results(self, state: Arrays) -> Arrays:
        """Return the results of `compute`."""
        return {name: values for name, values in state.items() if name != "_done"}


class Kind(ABC, Generic[P]):
    """The adapter between a study section and a simulation.

    `cytomech check` loads every kind, so only `create_simulation` may import Numba or PETSc.
    """

    parameters: type[P]
    variables: ClassVar[Mapping[str, Variable]]  # every variable that a run can return
    summary_variables: ClassVar[tuple[str, ...]]  # scalars for the summary table and the sweep figures
    unsweepable: ClassVar[tuple[str, ...]] = ()  # parameters that define an axis or the set of variables
    continuation_parameter: ClassVar[str | None] = None  # names the stage whose runs this one continues

    def compute_continued_values(
        self, explicit: FlatParameters, upstream_parameters: Any, base_directory: Path
    ) -> FlatParameters:
        """Return the values, by dotted name, that a run takes from the upstream run that it continues.

        This is called for each pair of sweep points of the two stages. The `explicit` values of the
        continuation are not validated yet, since they may be incomplete without those returned.
        """
        return {}

    def get_inherited_parameters(
        self, parameters: P, upstream_parameters: Any, given: Collection[str]
    ) -> dict[str, Any]:
        """Return the values, by dotted name, that a stage inherits from its upstream stage.

        `given` lists the names that the stage sets explicitly. `parameters` are its first sweep point's.
        """
        return {}

    def get_stage_variables(self, parameters: P, upstream_parameters: Any) -> Mapping[str, Variable]:
        """Return `variables` with the units of a stage whose first sweep point has `parameters`."""
        return self.variables

    def get_parameter_units(self, parameters: P, key: str, declared: str) -> str:
        """Return the units of the swept parameter `key` in one stage; by default its `declared` units."""
        return declared

    def get_dependency(self, parameters: P) -> Dependency | None:
        """Return the reference to the upstream stage, if there is one."""
        return None

    def validate_inputs(self, parameters: P, upstream_parameters: Any) -> list[str]:
        """Read the input files, raise `StudyError` for invalid input, and return the physics warnings.

        This is called for every sweep point before any run starts, so it must not simulate.
        """
        return []

    def get_round_sizes(self, parameters: P) -> Sequence[int]:
        """Return the number of subruns in each round. Rounds run in order, before the run itself.

        The subruns of one round are independent, and are distributed over the ranks. Each receives the
        results of all previous rounds and derives its work from them. A subrun with no work returns {}.
        """
        return ()

    @abstractmethod
    def create_simulation(self, parameters: P, inputs: RunInputs) -> Simulation:
        """Return the simulation, ready to start or resume. A string result `warning` is shown to the user."""

    def get_effective_parameters(self, parameters: P, results: Mapping[str, Any]) -> P:
        """Return a finished run's parameters, including values that it took from upstream results."""
        return parameters

    def build_network(self, parameters: P, results: Arrays) -> Any:
        """Return a finished run's `SpringNetworkData`, `Filaments` or `Frame`."""
        raise TypeError("runs of this kind have no network")
