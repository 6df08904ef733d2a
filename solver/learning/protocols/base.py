"""The base class of protocols."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from solver.core.arrays import Booleans
from solver.core.random_streams import Streams
from solver.core.state import Stateful
from solver.learning.observers import Observer
from solver.learning.tasks.base import Task
from solver.learning.training_parameters import TrainingParameters

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState


class Protocol(Stateful, ABC):
    """Defines how one cycle changes the network. An instance lives for one chunk."""

    def __init__(
        self, parameters: TrainingParameters, task: Task[Any], observers: Sequence[Observer], streams: Streams
    ) -> None:
        self._settings, self._task, self._observers = parameters, task, observers
        self._streams = streams

    @property
    def warmup_cycles(self) -> int:
        """The number of cycles without learning that precede cycle 1."""
        return 0

    @property
    def is_mid_cycle(self) -> bool:
        """Whether `run_cycle` returned before the end of the cycle, which was too long for one chunk."""
        return False

    @property
    def touched_bounds(self) -> Booleans:
        """For each edge, whether its stiffness reached a bound within the last cycle; or False for all."""
        return np.array(False)

    @abstractmethod
    def begin_chunk(self, state: NetworkState, first: int) -> range:
        """Prepare for the cycles from `first` on, and return those that fit in a chunk of a few seconds."""

    @abstractmethod
    def run_cycle(self, state: NetworkState, cycle: int) -> None:
        """Simulate one cycle. Learning cycles count from 1, and warm-up cycles have indices <= 0."""
