import numpy as np
import pytest
from gymnasium.spaces import Discrete

from replaying import UNIT, by_hand, made, set_outputs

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
    agent.exploration.noise.value[:] = 1
    agent.begin_episodes(np.array([0, 2, 4]))
    assert agent.exploration.noise.value[:5, 0].tolist() == [0, 1, 0, 1, 0]


@pytest.mark.parametrize("temperature", [0, 0.5, 2])
def test_boltzmann_takes_allowed_actions_by_the_softmax_of_their_values(temperature):
    config = {"name": "dqn", "exploration": {"name": "boltzmann", "temperature": temperature}, "warmup_steps": 0}
    agent = by_hand(config, Discrete(4))
    set_outputs(agent.policy, [1.0, 0, 9, 1], [0.0] * 4)
    action = agent.act(
        np.zeros((ENVS, 1), np.float32), explore=True, mask=np.tile([True, True, False, True], (ENVS, 1))
    )
    odds = np.array([1, np.exp(-1 / temperature) if temperature else 0, 0, 1])
    assert np.bincount(action, minlength=4) / ENVS == pytest.approx(odds / odds.sum(), abs=0.015)
