"""EnvPool's and ALE's vector envs against plain Gymnasium. EnvPool is large, so its tests skip where it is missing."""

from importlib.util import find_spec

import gymnasium as gym
import numpy as np
import pytest

import rlframe
from rlframe.run.config import EnvConfig
from rlframe.run.envs import open_envs
from rlframe.run.factory import EnvFactory
from runs import SMALL_PPO, Crash, CrashAfter, assert_same_run, rows

needs_envpool = pytest.mark.skipif(not find_spec("envpool"), reason="needs the envpool extra")
CLIP = {"name": "ClipReward", "min_reward": -1, "max_reward": 1}


def opened(count, **config):
    envs = open_envs(EnvFactory(EnvConfig(**config)), rlframe.build("agent", "ppo"), count)
    envs.reset(np.random.SeedSequence(0))
    return envs


def played(envs, steps):
    rng = np.random.default_rng(0)
    with envs:
        return rlframe.Transition.concatenate(
            [envs.step(envs.actions.random(rng, envs.num_envs)) for _ in range(steps)]
        )


def put_cartpole(env, obs):
    env.state, env.steps_beyond_terminated = obs.astype(float), None


def put_pendulum(env, obs):
    env.state = np.array([np.arctan2(obs[1], obs[0]), obs[2]], float)


def put_mujoco(env, obs):
    env.set_state(obs[:2], obs[2:])


@needs_envpool
@pytest.mark.parametrize(
    ("env_id", "limit", "put"),
    [("CartPole-v1", 14, put_cartpole), ("Pendulum-v1", 9, put_pendulum), ("InvertedPendulum-v5", 5, put_mujoco)],
)
def test_each_step_of_envpool_is_gymnasiums(env_id, limit, put):
    steps = played(envs := opened(4, id=env_id, vector="envpool", max_episode_steps=limit), 200)
    plain, lengths, returns, expected = gym.make(env_id).unwrapped, [0] * 4, [0.0] * 4, []
    plain.reset(seed=0)
    assert (envs.observations.space, envs.actions.space) == (plain.observation_space, plain.action_space)
    for i, (row, action) in enumerate(zip(steps.env, envs.actions.decode(steps.action), strict=True)):
        put(plain, steps.obs[i])
        obs, reward, terminated, _, _ = plain.step(action)
        lengths[row], returns[row] = lengths[row] + 1, returns[row] + reward
        assert [*steps.next_obs[i], steps.reward[i]] == pytest.approx([*obs, reward], abs=1e-4)
        assert (steps.terminated[i], steps.truncated[i]) == (terminated, lengths[row] == limit)
        if terminated or lengths[row] == limit:
            expected.append((row, returns[row], lengths[row]))
            lengths[row], returns[row] = 0, 0.0
    assert np.allclose([one for some in envs.finished for one in zip(*some, strict=True)], expected, atol=1e-3)
    assert (steps.terminated & steps.truncated).any() == (env_id != "Pendulum-v1")


@needs_envpool
def test_an_option_of_envpool_may_change_the_number_of_states():
    with opened(2, id="FrozenLake-v1", vector="envpool", kwargs={"size": 8}) as envs:
        assert envs.observations.space == gym.spaces.Discrete(64)


SCREEN = {"img_height": 210, "img_width": 160, "stack_num": 1, "use_fire_reset": False}
ALE = {"vector": "native", "kwargs": SCREEN | {"noop_max": 0, "maxpool": False}}
ENVPOOL = {"vector": "envpool", "kwargs": SCREEN | {"noop_max": 1}, "wrappers": [CLIP]}


@pytest.mark.parametrize("limit", [None, 250])
@pytest.mark.parametrize(
    ("config", "noops", "pooled"),
    [
        (ALE, 0, 1),
        (ALE | {"kwargs": ALE["kwargs"] | {"autoreset_mode": "SameStep"}}, 0, 1),
        pytest.param(ENVPOOL, 1, 2, marks=needs_envpool),
    ],
    ids=["ale", "ale, same step", "envpool"],
)
def test_an_atari_game_has_gymnasiums_score_length_and_last_screen(config, noops, pooled, limit):
    game = {"id": "ALE/SpaceInvaders-v5", "max_episode_steps": limit}
    envs = opened(1, **config | game | {"kwargs": config["kwargs"] | {"repeat_action_probability": 0.0}})
    plain = gym.make(game["id"], frameskip=1, repeat_action_probability=0, obs_type="grayscale")
    plain.reset(seed=0)
    for _ in range(noops):
        plain.step(0)
    score, length, terminated = 0, 0, False
    with envs:
        while not envs.finished:
            step, screens, paid = envs.step(np.ones(1, int)), [], 0
            while len(screens) < 4 and not terminated:
                screen, reward, terminated, _, _ = plain.step(1)
                screens, paid = [*screens, screen], paid + reward
            score, length = score + paid, length + 1
            assert (step.reward, step.terminated, step.truncated) == (min(paid, 1), terminated, length == limit)
        assert (envs.finished[0].returns, envs.finished[0].lengths) == ([score], [length])
        assert score > 1
        assert terminated or np.array_equal(step.next_obs[0, 0], np.max(screens[-pooled:], 0))


@pytest.mark.parametrize("config", [ALE, pytest.param(ENVPOOL, marks=needs_envpool)], ids=["ale", "envpool"])
def test_after_a_termination_and_a_truncation_the_game_starts_again_at_once(config):
    for limit, flag in (500, "terminated"), (30, "truncated"):
        kwargs = config["kwargs"] | {"repeat_action_probability": 0.0}
        with opened(2, **config | {"id": "ALE/Breakout-v5", "max_episode_steps": limit, "kwargs": kwargs}) as envs:
            episodes = [[], []]
            for ended, steps in enumerate(episodes):
                while len(envs.finished) == ended:
                    steps.append(envs.step(np.array([1, 1])))
        first, second = map(rlframe.Transition.concatenate, episodes)
        assert getattr(first, flag)[-1]
        assert np.array_equal(first.next_obs, second.next_obs)


@needs_envpool
def test_envpool_has_the_sticky_actions_and_the_frame_limit_of_the_id():
    with opened(1, id="ALE/Pong-v5", vector="envpool", kwargs={"frameskip": 2}) as envs:
        config = envs.members[0].pool.config
    assert [config[key] for key in ("repeat_action_probability", "frame_skip", "max_episode_steps")] == [0.25, 2, 54000]


@pytest.mark.parametrize(
    "env",
    [
        pytest.param({"id": "LunarLander-v3", "vector": "envpool"}, marks=needs_envpool),
        pytest.param({"id": "Hopper-v5", "vector": "envpool"}, marks=needs_envpool),
        pytest.param({"id": "ALE/Breakout-v5", "vector": "envpool"}, marks=needs_envpool),
        {"id": "ALE/Breakout-v5", "vector": "native"},
    ],
    ids=lambda env: "-".join(env.values()),
)
def test_the_seed_gives_the_run_and_a_short_one_resumes_exactly(env, caplog):
    small = {"kwargs": {"img_height": 8, "img_width": 8, "stack_num": 1}} if "ALE" in env["id"] else {}
    config = {"env": env | small | {"num_envs": 2, "max_episode_steps": 25}, "agent": SMALL_PPO, "steps": 192}
    config |= {"threads": 1, "log_every": 32, "checkpoint_every": 64, "eval": {"every": 0, "episodes": 1}}
    run = rlframe.train(config, progress=False)
    with pytest.raises(Crash):
        rlframe.train(config, ["out=crashed"], hooks=[CrashAfter(160)], progress=False)
    assert_same_run(rlframe.resume("crashed", progress=False), run)
    assert not caplog.messages
    assert rlframe.evaluate(run) == run.evaluation


@needs_envpool
def test_envpool_follows_the_seed_and_not_the_threads_and_its_policy_plays_gymnasiums_env():
    config = {"env": {"id": "LunarLander-v3", "num_envs": 4, "vector": "envpool"}, "agent": SMALL_PPO, "steps": 512}
    runs = [rlframe.train(config, [one]) for one in ("env.vector.threads=1", "env.vector.threads=3", "seed=1")]
    assert_same_run(*runs[:2])
    assert rows(runs[0])[-1]["return"] != rows(runs[2])[-1]["return"]
    assert len(rlframe.evaluate(runs[0], 2, env=lambda: gym.make("LunarLander-v3")).returns) == 2


def test_evaluation_knows_a_native_envs_own_time_limit():
    with opened(2, id="CartPole-v1", vector="native", max_episode_steps=900) as envs:
        assert (envs.time_limit, gym.spec("CartPole-v1").max_episode_steps) == (900, 500)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"id": "ALE/Pong-v5", "vector": "native", "kwargs": {"batch_size": 1}}, "batch_size.*step together"),
        pytest.param({"id": "toy_envs:Walk-v0"}, "no version of Walk-v0", marks=needs_envpool),
        pytest.param({"id": "CartPole-v1", "kwargs": {"seed": 1}}, "kwargs.seed.*run's seed", marks=needs_envpool),
        pytest.param({"id": "ALE/Pong-v5", "kwargs": {"reward_clip": True}}, "ClipReward", marks=needs_envpool),
        pytest.param({"id": "ALE/Pong-v5", "kwargs": {"obs_type": "ram"}}, "obs_type", marks=needs_envpool),
        pytest.param({"id": "Pendulum-v1", "kwargs": {"g": 2}}, "'g'", marks=needs_envpool),
    ],
)
def test_what_would_be_ignored_or_wrong_is_refused(config, message):
    with pytest.raises(rlframe.InputError, match=message):
        opened(2, **{"vector": "envpool"} | config)


def test_a_missing_envpool_names_its_extra(monkeypatch):
    monkeypatch.setattr("rlframe_plugins.vectors.envpool.find_spec", lambda _: None)
    with pytest.raises(rlframe.InputError, match=r"env.vector.*\[envpool\]"):
        opened(2, id="CartPole-v1", vector="envpool")
