"""The checks of a compiled env name each fault."""

import numpy as np
import pytest
from gymnasium import spaces

import compiled_envs
import rlframe
from compiled_envs import Catch, Corridor, paint
from rlframe.testing import checks, outcomes
from rlframe_plugins.envs.classic_control import Pendulum


class PastTheLastRow(Catch):
    """Only the last observation of an episode is out of range, and there it lands in the next copy's picture."""

    def observe(self, state, obs):
        obs[state[0] + 1, state[1]] = 100


class InAHelper(Corridor):
    """The fault is in another kernel."""

    def step(self, state, action, rng):
        paint(state, action)
        return 0.0, False


class InAModule(Corridor):
    """The same, by its module's name."""

    def step(self, state, action, rng):
        compiled_envs.paint(state, action)
        return 0.0, False


class Counts(Corridor):
    """It keeps a count in its settings."""

    def reset(self, state, rng):
        state[0] = 1
        self.prize += 1


class Narrow(Corridor):
    """Its space lacks the goal."""

    def spaces(self):
        return super().spaces()._replace(observation=spaces.Discrete(4, start=1))


class Unpaid(Corridor):
    """Its reward is NaN."""

    def step(self, state, action, rng):
        return np.sqrt(action - 1.0), False


class GlobalChance(Corridor):
    """It draws from Numba's own generator."""

    def reset(self, state, rng):
        state[0] = np.random.randint(1, 5)  # noqa: NPY002


class DrawsItsMap(Corridor):
    """Its constants are random."""

    def constants(self):
        return {"walls": np.random.default_rng().random(3)}


class ReadsPastItsMap(Corridor):
    """Its map is one cell short."""

    def constants(self):
        return {"levels": np.ones((1000, 5, 10), np.int8)}

    def step(self, state, action, rng):
        state[0] += self.levels[7][state[0], action]
        return 0.0, state[0] == 6


class Forgets(Pendulum):
    """It recovers no speed."""

    def recover(self, obs, state):
        state[0] = np.arctan2(obs[1], obs[0])


class Moon(Pendulum):
    """It does not take the other env's gravity."""

    @classmethod
    def like(cls, env):
        return cls.of(g=1.6)


def failures(rules):
    rlframe.register(rules, "tried")
    return {one.check.name: one.message for one in outcomes(checks("compiled_env", "tried")) if one.status != "passed"}


@pytest.mark.parametrize(
    ("rules", "check", "message"),
    [
        (PastTheLastRow, "indices", "an index outside its array"),
        (InAHelper, "indices", "an index outside its array"),
        (InAModule, "indices", "an index outside its array"),
        (Counts, "indices", "changed `self`"),
        (Narrow, "values", "is 5, outside Discrete"),
        (Unpaid, "values", "reward is not finite"),
        (GlobalChance, "repeatable", "two runs"),
        (DrawsItsMap, "repeatable", "two results"),
        (ReadsPastItsMap, "indices", "an index outside its array"),
        (Forgets, "model", "loses its state"),
        (Moon, "stands_for", "where PendulumEnv gave"),
    ],
)
def test_a_fault_is_named_first(rules, check, message):
    name, said = next(iter(failures(rules).items()))
    assert name == check
    assert message in said


def test_an_env_with_pixels_integers_and_chance_passes():
    assert not failures(Catch)
