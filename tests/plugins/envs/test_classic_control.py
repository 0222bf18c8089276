"""The compiled classic control problems do what Gymnasium's do."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from rlframe.compiled import compiled_form


def pumping(speed, choices):
    """Pushes along one speed, which soon reaches every limit and goal."""
    return lambda obs: choices[int(obs[speed] > 0)]


TORQUES = np.array([[-2.5], [2.5]], np.float32)  # Beyond the bounds, which both clip.
PUSHES = np.array([[-1], [0.9]], np.float32)
CASES = [
    ("CartPole-v1", {}, lambda obs: int(obs[2] + obs[3] > 0.15)),
    ("CartPole-v0", {"sutton_barto_reward": True}, pumping(3, [0, 1])),
    ("Pendulum-v1", {}, pumping(2, TORQUES)),
    ("Pendulum-v1", {"g": 1.6}, pumping(2, TORQUES)),
    ("Acrobot-v1", {}, pumping(5, [0, 2])),
    ("MountainCar-v0", {}, pumping(1, [0, 2])),
    ("MountainCar-v0", {"goal_velocity": 0.06}, pumping(1, [0, 2])),
    ("MountainCarContinuous-v0", {}, pumping(1, PUSHES)),
    ("MountainCarContinuous-v0", {"goal_velocity": 0.069}, pumping(1, PUSHES)),
]


def pair(env_id, **kwargs):
    theirs = gym.make(env_id, disable_env_checker=True, **kwargs)
    rules, limit = compiled_form(theirs)
    return theirs, rules.make(max_episode_steps=limit, **rules.model_dump())


def assert_same_step(ours, theirs, action):
    ours.state[:] = theirs.unwrapped.state
    if isinstance(action, np.ndarray) and len(ours.state) == 2 and ours.observation_space.shape == (3,):
        ours.state[0] = np.arctan2(np.sin(ours.state[0]), np.cos(ours.state[0]))  # Gymnasium counts whole turns.
    (obs, reward, *flags, _), (expected, paid, *ends, _) = ours.step(action), theirs.step(action)
    # Gymnasium does a few of its sums in float32.
    np.testing.assert_allclose(obs, expected, rtol=1e-5, atol=2e-6)
    assert obs.dtype == expected.dtype
    assert reward == pytest.approx(paid, rel=1e-6, abs=1e-9)
    assert flags == ends
    return expected, *ends


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize(("env_id", "kwargs", "policy"), CASES)
def test_each_step_of_whole_episodes_is_gymnasiums(env_id, kwargs, policy):
    theirs, ours = pair(env_id, **kwargs)
    theirs.action_space.seed(0)
    rng, terminations = np.random.default_rng(0), 0
    for episode, randomness in enumerate([0, 0, 0.3, 1]):
        (obs, _), _ = theirs.reset(seed=episode), ours.reset(seed=episode)
        terminated = truncated = False
        while not (terminated or truncated):
            action = theirs.action_space.sample() if rng.random() < randomness else policy(obs)
            obs, terminated, truncated = assert_same_step(ours, theirs, action)
        terminations += terminated
    assert terminations or env_id == "Pendulum-v1" or "goal_velocity" in kwargs


@pytest.mark.parametrize(
    ("env_id", "low", "high"),
    [
        ("CartPole-v1", [-2.6, -3, -0.25, -3], [2.6, 3, 0.25, 3]),
        ("Pendulum-v1", [-np.pi, -8], [np.pi, 8]),
        ("Acrobot-v1", [-np.pi, -np.pi, -4 * np.pi, -9 * np.pi], [np.pi, np.pi, 4 * np.pi, 9 * np.pi]),
        ("MountainCar-v0", [-1.2, -0.07], [0.6, 0.07]),
        ("MountainCarContinuous-v0", [-1.2, -0.07], [0.6, 0.07]),
    ],
)
def test_a_step_from_anywhere_is_gymnasiums(env_id, low, high):
    theirs, ours = pair(env_id)
    theirs.action_space.seed(0)
    for state in np.random.default_rng(0).uniform(low, high, (500, len(low))):
        theirs.reset(seed=0), ours.reset(seed=0)
        theirs.unwrapped.state = state
        assert_same_step(ours, theirs, theirs.action_space.sample())


@pytest.mark.parametrize("env_id", dict.fromkeys(case[0] for case in CASES if case[0] != "CartPole-v0"))
def test_episodes_start_as_gymnasiums_do(env_id):
    starts = [np.array([env.reset(seed=seed)[0] for seed in range(1000)]) for env in pair(env_id)]
    assert stats.ks_2samp(*starts).statistic.max() < 0.09  # By chance once in 1,000 for each coordinate.
