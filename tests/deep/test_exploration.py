import numpy as np
import pytest
from gymnasium.spaces import Discrete

import rlframe
from replaying import UNIT, made, step

ENVS = 20_000


def noise(**options):
    return made("agent", {"name": "ddpg", "network": {"hidden": []}} | options, actions=UNIT, num_envs=ENVS)


def test_each_env_draws_for_itself_and_only_among_allowed_actions():
    exploration = made("agent", {"name": "dqn", "epsilon": 0.3}, actions=Discrete(4)).exploration
    action = exploration.perturb(np.zeros(ENVS, int), np.tile([True, True, False, True], (ENVS, 1)), 0)
    assert np.bincount(action) / ENVS == pytest.approx([0.8, 0.1, 0, 0.1], abs=0.01)
    assert 2 not in action


@pytest.mark.parametrize(("kind", "kept"), [("gaussian", 0), ("ornstein_uhlenbeck", 0.8)])
def test_noise_has_its_spread_and_its_memory(kind, kept):
    exploration = noise(noise=kind, noise_decay=0.2, noise_std={"start": 0.2, "end": 0, "fraction": 1}).exploration
    *_, before, after = (exploration.perturb(np.zeros((ENVS, 1)), None, 500)[:, 0] for _ in range(30))
    assert after.std() == pytest.approx(0.1 / np.sqrt(1 - kept**2), rel=0.02)
    assert np.corrcoef(before, after)[0, 1] == pytest.approx(kept, abs=0.03)


def test_noisy_actions_stay_within_their_bounds():
    action = noise(noise_std=5).exploration.perturb(np.zeros((ENVS, 1)), None, 0)
    assert (action.min(), action.max()) == (-1, 1)


def test_drift_restarts_with_the_episode_of_its_own_env():
    agent = noise(noise="ornstein_uhlenbeck")
    agent.exploration.noise[:] = 1
    ends = [{"terminated": True}, {}, {"truncated": True}]
    agent.observe(
        rlframe.Transition.concatenate([step(0, action=[0.0], env=env, **end) for env, end in enumerate(ends)])
    )
    agent.truncate(np.array([4]))
    assert agent.exploration.noise[:5, 0].tolist() == [0, 1, 0, 1, 0]
