import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from solver.control.environment import GrowthEnvironment


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("observes", ["tirf", "front"])
def test_gymnasium_checker_passes(observes):
    check_env(gymnasium.make("cytomech/Growth-v0", observes=observes).unwrapped)


def test_load_matching_target_has_highest_reward():
    def measure_mean_reward(action):
        environment = GrowthEnvironment(target=2.35, decisions=300)
        environment.reset(seed=0)
        steps = [environment.step(action) for _ in range(300)]
        assert [truncated for *_, truncated, _ in steps] == [False] * 299 + [True]
        return np.mean([reward for _, reward, *_ in steps])

    assert measure_mean_reward(0) < measure_mean_reward(5) > measure_mean_reward(12)


def test_only_render_mode_none_is_accepted():
    gymnasium.make("cytomech/Growth-v0", render_mode=None).reset(seed=0)
    with pytest.raises(ValueError, match="not 'human'"):
        GrowthEnvironment(render_mode="human")


def test_out_of_range_action_is_rejected():
    environment = GrowthEnvironment()
    environment.reset(seed=0)
    with pytest.raises(ValueError, match="from 0 to 12"):
        environment.step(-1)
