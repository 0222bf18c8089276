import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import rlframe
from rlframe.run.config import EnvConfig
from rlframe.run.envs import open_envs
from rlframe.run.factory import EnvFactory
from runs import SMALL_PPO, SMALL_SAC, assert_same_run, rows
from toy_envs import Counter, Spaces, Walk


def opened(make=None, count=1, seed=0, **config):
    envs = open_envs(EnvFactory(EnvConfig(**config), make), rlframe.build("agent", "ppo"), count)
    envs.reset(np.random.SeedSequence(seed))
    return envs


def play(envs, steps):
    with envs:
        return rlframe.Transition.concatenate([envs.step(np.zeros(envs.num_envs, int)) for _ in range(steps)])


@pytest.mark.parametrize("vector", ["sync", "subprocess"])
def test_the_final_observation_survives_an_env_that_reuses_its_array(vector):
    steps = play(opened(Counter, vector=vector), 4)
    assert steps.obs.ravel().tolist() == [0, 1, 0, 1]
    assert steps.next_obs.ravel().tolist() == [1, 2, 1, 2]


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_env_yields_only_real_steps(mode):
    def copying(length):
        return lambda: gym.wrappers.TransformObservation(Counter(length), np.copy, None)

    envs = opened(lambda: SyncVectorEnv([copying(2), copying(3)], autoreset_mode=mode))
    steps = play(envs, 12)
    assert np.array_equal(steps.next_obs, steps.obs + 1)
    assert np.all(steps.reward == 1)
    assert np.array_equal(steps.terminated, steps.next_obs[:, 0] == steps.env + 2)
    assert {episode for ended in envs.finished for episode in zip(*ended, strict=True)} == {(0, 2, 2), (1, 3, 3)}


def test_filler_steps_are_not_counted():
    config = {"agent": SMALL_PPO, "steps": 300, "log_every": 50, "eval": {"episodes": 3}}
    run = rlframe.train(config, env=lambda: SyncVectorEnv([Counter] * 3), progress=False)
    assert {(row["return"], row["length"]) for row in rows(run)} == {(2, 2)}
    assert (run.steps, rows(run)[-1]["episodes"], run.evaluation.returns) == (300, 150, [2, 2, 2])


def test_workers_give_the_same_run_as_one_process():
    config = {"env": {"id": "CartPole-v1", "num_envs": 3}, "agent": SMALL_PPO, "steps": 400, "eval": {"episodes": 3}}
    assert_same_run(*(rlframe.train(config, [f"env.vector={vector}"]) for vector in ("sync", "subprocess")))


def test_neighbouring_seeds_share_no_episode():
    starts = [play(opened(count=4, seed=seed, id="CartPole-v1"), 30).obs for seed in (0, 1)]
    assert len({row.tobytes() for row in np.concatenate(starts)}) == 2 * 4 * 30


def test_kwargs_wrappers_and_the_time_limit_reach_the_env():
    wrappers = [{"name": "ClipReward", "max_reward": 0.5, "min_reward": 0}, "gymnasium.wrappers:FlattenObservation"]
    steps = play(opened(id="toy_envs:Counter-v0", kwargs={"length": 9}, wrappers=wrappers, max_episode_steps=3), 3)
    assert (steps.reward.tolist(), steps.truncated.tolist()) == ([0.5] * 3, [False, False, True])


def test_masks_belong_to_their_observations():
    taxi = gym.make("Taxi-v4").unwrapped
    steps = play(opened(count=2, id="Taxi-v4", max_episode_steps=3), 8)
    for obs, mask in (steps.obs, steps.mask), (steps.next_obs, steps.next_mask):
        assert np.array_equal(mask, [taxi.action_mask(state) for state in obs.argmax(1)])


def test_evaluation_does_not_favour_short_episodes():
    lengths = itertools.cycle([1, 10])
    run = rlframe.train({"agent": SMALL_PPO, "steps": 32, "eval": {"episodes": 2}}, env=lambda: Counter(next(lengths)))
    assert run.evaluation.mean_return == 5.5


def test_evaluation_ends_where_the_env_never_does():
    run = rlframe.train({"env": "CliffWalking-v1", "agent": "q_learning", "steps": 1, "eval": {"episodes": 1}})
    assert (run.evaluation.lengths, run.evaluation.capped) == ([10_000], 1)


OBSERVATIONS = [
    Discrete(3, start=-1),
    MultiDiscrete([2, 3]),
    MultiBinary(3),
    Dict(place=Box(-1, 1, (2, 2), np.float64), rest=Tuple([Discrete(2), Box(0, 255, (2,), np.uint8)])),
]
ACTIONS = [Discrete(3, start=-1), MultiDiscrete([2, 3], start=[1, 1]), MultiBinary(2), Box(2, 5, (2, 1))]


@pytest.mark.parametrize(
    ("agent", "observation_space", "action_space"),
    [
        *((SMALL_PPO, *pair) for pair in zip(OBSERVATIONS, ACTIONS, strict=True)),
        *(("q_learning", *pair) for pair in zip(OBSERVATIONS[:3], ACTIONS[:3], strict=True)),
        (SMALL_SAC, OBSERVATIONS[3], ACTIONS[3]),
        (SMALL_PPO, OBSERVATIONS[0], Box(-np.inf, np.inf, (1,))),
    ],
)
def test_every_kind_of_space_trains_and_loads(agent, observation_space, action_space):
    run = rlframe.train({"agent": agent, "steps": 70}, env=lambda: Spaces(observation_space, action_space))
    assert action_space.contains(rlframe.load_policy(run)(observation_space.sample()))


def test_the_best_action_is_found_where_actions_start_below_zero():
    def make():
        return Spaces(Discrete(2, start=5), Discrete(3, start=-1), lambda action: float(action == -1))

    assert rlframe.load_policy(rlframe.train({"agent": "q_learning", "steps": 2000}, env=make))(6) == -1


@pytest.mark.parametrize("num_envs", [1, 3])
def test_arrays_of_one_element_count_as_their_values(num_envs):
    class Wrapped(Walk):
        def step(self, action):
            obs, reward, terminated, truncated, info = super().step(action)
            return np.array([obs]), np.array([reward]) if obs % 2 else reward, np.array([terminated]), truncated, info

    config = {"env": {"num_envs": num_envs}, "agent": "q_learning", "steps": 200}
    assert_same_run(rlframe.train(config, env=Wrapped), rlframe.train(config, env=Walk))


def test_a_factory_must_make_new_envs():
    env = Counter()
    with pytest.raises(rlframe.InputError, match="same env twice"):
        opened(lambda: env, count=2)
    with pytest.raises(rlframe.InputError, match="same env twice"):
        rlframe.train({"agent": SMALL_PPO, "eval": {"episodes": 1}}, env=lambda: env)
    with pytest.raises(rlframe.InputError, match="function that makes a new env"):
        rlframe.train({"agent": "ppo"}, env=env)
