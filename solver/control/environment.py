"""The growth simulator as a Gymnasium environment. It needs the `gym` extra."""

from typing import Any

import gymnasium
import numpy as np

from solver.control.episode import DENSITY, OBSERVED_SIGNALS, Episode
from solver.control.parameters import ControlParameters
from solver.control.policy import Singles


class GrowthEnvironment(gymnasium.Env[Singles, np.int64]):
    """Maintain the front density `target` by selecting one of `parameters.loads` every second.

    `settings` are the parameters of a `control` stage, of which `observes`, `loads` and the model are used.
    The reward is -|front density - target|. An episode starts after its burn-in, and is truncated after
    `decisions` steps.
    """

    def __init__(
        self, target: float | None = None, decisions: int = 50, render_mode: None = None, **settings: Any
    ) -> None:
        if render_mode is not None:
            raise ValueError(
                f"this environment does not render, so `render_mode` must be None, not {render_mode!r}"
            )
        if target is None:
            target = float(np.median(ControlParameters(**settings).targets))
        self.parameters = ControlParameters(**settings, targets=(target,))
        self.target, self.decisions = target, decisions
        self._observed = OBSERVED_SIGNALS[self.parameters.observes]
        self.action_space = gymnasium.spaces.Discrete(len(self.parameters.loads))
        self.observation_space = gymnasium.spaces.Box(0, np.finfo(np.float32).max, (self._observed.stop,))
        self._episode: Episode | None = None
        self._step_count = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Singles, dict[str, Any]]:
        """Start a new network, run its burn-in, and return (observation, info)."""
        super().reset(seed=seed)
        self._episode, self._step_count = Episode(self.parameters, self.np_random), 0
        self._episode.run_burn_in()
        return self._get_observation(self._episode)

    def step(self, action: np.int64) -> tuple[Singles, float, bool, bool, dict[str, Any]]:
        """Apply `loads[action]` for 1 s, and return (observation, reward, terminated, truncated, info)."""
        if self._episode is None:
            raise gymnasium.error.ResetNeeded("call `reset` before `step`")
        if not self.action_space.contains(action):
            raise ValueError(
                f"an action is an index from 0 to {len(self.parameters.loads) - 1}, not {action}"
            )
        self._step_count += 1
        self._episode.apply_load(self.parameters.loads[int(action)], self._step_count)
        observation, info = self._get_observation(self._episode)
        reward = -abs(info["front_density"] - self.target)
        return observation, reward, False, self._step_count >= self.decisions, info

    def _get_observation(self, episode: Episode) -> tuple[Singles, dict[str, Any]]:
        signals = episode.get_signals(self._step_count)
        return signals[self._observed].astype(np.float32), {"front_density": float(signals[DENSITY])}


gymnasium.register("cytomech/Growth-v0", f"{__name__}:GrowthEnvironment")
