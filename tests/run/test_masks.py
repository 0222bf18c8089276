"""No forbidden action is taken, however the env says it."""

from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import rlframe
from runs import SMALL_PPO, SMALL_SAC, Crash, CrashAfter, assert_same_run

SMALL_DQN = {"name": "dqn", "warmup_steps": 40, "batch_size": 8, "network": {"hidden": [8]}}
RUN = {"steps": 200, "eval": {"episodes": 2}}


class Picky(gym.Env):
    """Episodes of 5 steps. After the first, only the action ``time % 4`` is allowed, and any other one raises."""

    action_space = spaces.Discrete(4)

    def __init__(self, source="info"):
        self.source, time = source, spaces.Discrete(6)
        self.observation_space = spaces.Dict(time=time, action_mask=spaces.MultiBinary(4)) if source == "obs" else time
        if source == "method":
            self.action_masks = self.mask

    def mask(self):
        assert self.time < 5, "the game is over"
        return np.int8(np.arange(4) == self.time % 4) | np.int8(self.time == 0)

    def show(self):
        mask = self.mask() if self.time < 5 else np.zeros(4, np.int8)
        in_info = self.source in ("info", "empty") or (self.source == "step" and 0 < self.time < 5)
        info = {"action_mask": mask * (self.source != "empty" or self.time != 2)} if in_info else {}
        return {"time": self.time, "action_mask": mask} if self.source == "obs" else self.time, info

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.show()

    def step(self, action):
        assert self.mask()[action], "forbidden"
        self.time += 1
        obs, info = self.show()
        return obs, 1, self.time == 5, False, info


@pytest.mark.parametrize("source", ["info", "method", "obs", "step"])
@pytest.mark.parametrize(("agent", "num_envs"), [("q_learning", 1), (SMALL_PPO, 3), (SMALL_DQN, 1), (SMALL_SAC, 2)])
def test_every_source_is_obeyed_in_training_and_evaluation(source, agent, num_envs):
    make = partial(Picky, source)
    run = rlframe.train(RUN | {"agent": agent, "env": {"num_envs": num_envs}}, env=make)
    assert run.evaluation.returns == rlframe.evaluate(run, env=make).returns == [5, 5]
    assert rlframe.load_policy(run).context.masked


@pytest.mark.parametrize("source", ["method", "step"])
def test_workers_obey_too(source):
    config = RUN | {"agent": "q_learning", "env": {"num_envs": 2, "vector": "subprocess"}}
    assert rlframe.train(config, env=partial(Picky, source)).evaluation.returns == [5, 5]


def test_a_mask_in_the_observation_survives_a_wrapper_that_flattens_it():
    config = RUN | {"agent": SMALL_PPO, "env": {"wrappers": ["FlattenObservation"]}}
    assert rlframe.train(config, env=partial(Picky, "obs")).evaluation.returns == [5, 5]


def test_a_loaded_policy_finds_the_mask_in_the_observation():
    policy = rlframe.load_policy(rlframe.train(RUN | {"agent": SMALL_PPO}, env=partial(Picky, "obs")))
    assert [policy({"time": 0, "action_mask": mask}) for mask in np.eye(4, dtype=np.int8)] == [0, 1, 2, 3]


def test_a_run_whose_mask_comes_only_from_step_resumes_exactly(caplog):
    config, make = RUN | {"agent": SMALL_DQN, "checkpoint_every": 70, "log_every": 20}, partial(Picky, "step")
    with pytest.raises(Crash):
        rlframe.train(config, ["out=crashed"], env=make, hooks=[CrashAfter(160)])
    assert_same_run(rlframe.resume("crashed", env=make), rlframe.train(config, env=make))
    assert not caplog.messages


@pytest.mark.parametrize("agent", [SMALL_PPO, SMALL_DQN, "q_learning"])
def test_a_mask_that_first_appears_after_a_checkpoint_is_obeyed_and_reported(agent, caplog):
    class Later(Picky):
        episodes = 0

        def mask(self):
            return super().mask() | np.int8(self.source == "none")

        def reset(self, *, seed=None, options=None):
            self.episodes += 1
            self.source = "info" if self.episodes > 10 else "none"
            return super().reset(seed=seed)

    assert rlframe.train(RUN | {"agent": agent, "checkpoint_every": 20}, env=Later).steps == 200
    assert "obeyed from here on" in caplog.text


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("source", ["info", "method", "obs", "step"])
def test_a_vector_env_may_omit_or_empty_the_mask_on_a_last_step(mode, source):
    def make():
        limits = [partial(gym.wrappers.TimeLimit, Picky(source), steps) for steps in (3, 5)]
        return SyncVectorEnv(limits, autoreset_mode=mode)

    assert rlframe.train(RUN | {"agent": SMALL_PPO}, env=make).evaluation.returns == [3, 5]


def test_a_mask_that_other_processes_hide_is_refused():
    with pytest.raises(rlframe.InputError, match="mask that is not in their info"):
        rlframe.train({"agent": SMALL_PPO}, env=lambda: AsyncVectorEnv([partial(Picky, "method")]))


@pytest.mark.parametrize("agent", [SMALL_PPO, SMALL_DQN, "q_learning"])
def test_the_masks_of_several_coordinates_lie_side_by_side(agent):
    class Pair(Picky):
        action_space = spaces.MultiDiscrete([2, 3])

        def show(self):
            return self.time, {"action_mask": [1, 0, 1, 0, 0]}

        def step(self, action):
            assert list(action) == [0, 0], "forbidden"
            return 0, 1, True, False, self.show()[1]

    assert rlframe.train(RUN | {"agent": agent}, env=Pair).evaluation.returns == [1, 1]


@pytest.mark.parametrize("make", [partial(Picky, "empty"), lambda: SyncVectorEnv([partial(Picky, "empty")] * 2)])
@pytest.mark.parametrize("num_envs", [1, 2])
def test_a_mask_that_allows_nothing_in_mid_episode_is_named(make, num_envs):
    with pytest.raises(rlframe.RunError, match="action_mask allows no action, but the episode goes on"):
        rlframe.train(RUN | {"agent": "q_learning", "env": {"num_envs": num_envs}}, env=make)


class Mirror(gym.ActionWrapper):
    def action(self, action):
        return 3 - action


class Fewer(gym.Wrapper):
    action_space = spaces.Discrete(3)


@pytest.mark.parametrize("source", ["info", "method", "obs"])
def test_a_wrapper_that_changes_the_actions_needs_a_mask_of_its_own(source):
    class MaskedMirror(Mirror):
        def action_masks(self):
            return self.unwrapped.mask()[::-1]

    config = RUN | {"agent": "q_learning"}
    for wrapper in Mirror, Fewer:
        with pytest.raises((rlframe.InputError, rlframe.RunError), match=r"give the wrapper its own action_masks\(\)"):
            rlframe.train(config, env=lambda wrapper=wrapper: wrapper(Picky(source)))
    assert rlframe.train(config, env=lambda: MaskedMirror(Picky(source))).evaluation.returns == [5, 5]


def test_a_wrapper_that_hides_the_mask_still_reaches_its_env():
    class Time(gym.ObservationWrapper):
        observation_space = spaces.Discrete(6)

        def observation(self, obs):
            return self.env.time

    assert rlframe.train(RUN | {"agent": "q_learning"}, env=lambda: Time(Picky("obs"))).evaluation.returns == [5, 5]


@pytest.mark.parametrize("agent", ["q_learning", SMALL_PPO, SMALL_DQN])
def test_a_policy_that_was_trained_without_masks_obeys_the_observations(agent):
    path = rlframe.train(RUN | {"agent": agent}, env=partial(Picky, "obs")).path / "policy.safetensors"
    policy = rlframe.load_policy(path)
    policy.context = replace(policy.context, masked=False)
    assert [policy({"time": 0, "action_mask": mask}) for mask in np.eye(4, dtype=np.int8)] == [0, 1, 2, 3]
