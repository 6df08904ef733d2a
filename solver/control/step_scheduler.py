"""Training as a sequence of numbered steps, run in chunks of bounded work that can end inside an episode."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np

from solver.control.episode import Episode, OutOfBudgetError
from solver.control.parameters import ControlParameters
from solver.core.arrays import Arrays
from solver.core.state import Stateful, declare_state
from solver.growth.kernels.network import CHUNK_WORK

_STEP_WORK = 10_000  # Python overhead of one step, in the units of CHUNK_WORK


class ScheduleState(Stateful):
    """The position of a training in its sequence of steps."""

    completed_steps: int = declare_state()  # counted through all loops
    is_episode_interrupted: bool = declare_state()  # if so, the checkpoint contains that episode's state


class Chunk:
    """One chunk of training: the position restored from `checkpoint`, and the remaining work budget."""

    def __init__(self, parameters: ControlParameters, checkpoint: Arrays) -> None:
        self.parameters = parameters
        self.budget = CHUNK_WORK
        self.schedule = ScheduleState()
        self.schedule.restore_state(checkpoint)
        self._checkpoint = checkpoint

    @contextmanager
    def open_episode(self, rng: np.random.Generator) -> Iterator[Episode]:
        """Yield a new episode after its burn-in, or the episode that the previous chunk interrupted."""
        episode = Episode(self.parameters, rng)
        if self.schedule.is_episode_interrupted:
            episode.state.restore_state(self._checkpoint)
            self.schedule.is_episode_interrupted = False
        episode.state.front["budget"] = self.budget
        try:
            episode.run_burn_in()
            yield episode
        except OutOfBudgetError:
            episode.state.save_state(self._checkpoint)
            self.schedule.is_episode_interrupted = True
            raise
        self.budget = int(episode.state.front["budget"][0])

    def run_loops(self, loops: Sequence["Loop"]) -> None:
        """Run the remaining steps of `loops` until the budget ends, and save the new position."""
        with suppress(OutOfBudgetError):
            self._run_steps(loops)
        self.schedule.save_state(self._checkpoint)

    def _run_steps(self, loops: Sequence["Loop"]) -> None:
        first_step = 0
        for step_count, run_step in loops:
            for step in range(self.schedule.completed_steps - first_step, step_count):
                if self.budget <= 0:
                    return
                run_step(self, step)
                self.schedule.completed_steps += 1
                self.budget -= _STEP_WORK
            first_step += step_count


class Loop(NamedTuple):
    """`run_step(chunk, step)` opens at most one episode, and is called again if that is interrupted."""

    step_count: int
    run_step: Callable[[Chunk, int], None]
