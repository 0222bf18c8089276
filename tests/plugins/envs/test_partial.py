import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import rlframe
from rlframe_plugins.envs.partial import HideCoordinates


@pytest.mark.parametrize("delay", [1, 5])
def test_the_cue_is_shown_once_and_asked_for_after_the_delay(delay):
    env, cues = gymnasium.make("rlframe/Recall-v0", delay=delay, cues=3), set()
    check_env(env.unwrapped, skip_render_check=True)
    for seed in range(12):
        first, _ = env.reset(seed=seed)
        cues.add(cue := int(first.argmax()))
        steps = [env.step(seed % 3) for _ in range(delay + 1)]
        assert first.sum() == 1
        assert [step[0].tolist() for step in steps[:-1]] == [[0, 0, 0, 0]] * (delay - 1) + [[0, 0, 0, 1]]
        assert [step[1:3] for step in steps] == [(0, False)] * delay + [(cue == seed % 3, True)]
    assert cues == {0, 1, 2}


@pytest.mark.parametrize("kwargs", [{"delay": 0}, {"cues": 1}, {"lag": 3}])
def test_bad_settings_are_refused(kwargs):
    with pytest.raises(rlframe.InputError, match=next(iter(kwargs))):
        gymnasium.make("rlframe/Recall-v0", **kwargs)


def test_hidden_coordinates_are_gone():
    whole, env = gymnasium.make("CartPole-v1"), HideCoordinates(gymnasium.make("CartPole-v1"), [1, -1])
    assert np.array_equal(env.reset(seed=0)[0], whole.reset(seed=0)[0][[0, 2]])
    assert np.array_equal(env.step(1)[0], whole.step(1)[0][[0, 2]])
    assert np.array_equal(env.observation_space.high, whole.observation_space.high[[0, 2]])


@pytest.mark.parametrize("hidden", [[4], [0.5], [True], 1, "13", [0, 1, 2, 3]])
def test_what_is_no_list_of_some_coordinates_is_refused(hidden):
    with pytest.raises(rlframe.InputError, match="hidden"):
        HideCoordinates(gymnasium.make("CartPole-v1"), hidden)
