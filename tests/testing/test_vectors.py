"""The checks of a vector plugin name each fault."""

import gymnasium as gym
import pytest

import rlframe
from rlframe.run.config import EnvConfig
from rlframe.testing import CheckFailed, vectors
from rlframe.vectors import LocalEnvs, make_numbered


class Faulty(rlframe.VectorSpec):
    """A vector env with one fault."""

    fault: str = rlframe.option("", "Which.")

    def make(self, factory, count):
        limit = None if self.fault == "limit" else factory.config.max_episode_steps
        kwargs = {} if self.fault == "kwargs" else factory.kwargs
        env = gym.make_vec("CartPole-v1", count, "sync", max_episode_steps=limit, **kwargs)
        if self.fault in ("unseeded", "fixed"):
            reset, fixed = env.reset, 1 if self.fault == "fixed" else None
            env.reset = lambda seed: reset(seed=fixed)
        return env


class Forgetful(LocalEnvs):
    def load_state_dict(self, state):
        return {}


class Silent(LocalEnvs):
    def step(self, action):
        step, self.starting = super().step(action), ()
        return step


class Overwriting(LocalEnvs):
    def step(self, action):
        step = super().step(action)
        step.next_obs = self.obs
        return step


class Own(rlframe.VectorSpec):
    """Envs with one fault."""

    fault: str = rlframe.option("", "Which.")

    def open(self, first, factory, count, observations, actions):
        return globals()[self.fault]([first, *make_numbered(factory, range(1, count), 1)], observations, actions)


@pytest.mark.parametrize(
    ("spec", "fault", "check", "message"),
    [
        (Faulty, "limit", vectors.time_limit, "max_episode_steps is ignored"),
        (Faulty, "kwargs", vectors.kwargs, "kwargs are ignored"),
        (Faulty, "unseeded", vectors.seeds, "one seed gave two runs"),
        (Faulty, "fixed", vectors.seeds, "two seeds gave one run"),
        (Own, "Forgetful", vectors.resume, "went on differently"),
        (Own, "Silent", vectors.episodes, "unannounced"),
        (Own, "Overwriting", vectors.episodes, "after the reset"),
    ],
)
def test_a_fault_is_named(spec, fault, check, message):
    rlframe.register(spec)
    with pytest.raises(CheckFailed, match=message):
        check(spec(fault=fault), 0)


def test_a_vector_is_stored_by_its_name_unless_it_has_options():
    rlframe.register(Faulty)
    assert EnvConfig().to_config()["vector"] == "sync" == EnvConfig(vector={"name": "sync"}).vector
    assert EnvConfig(vector="faulty").to_config()["vector"] == {"name": "faulty", "fault": ""}
