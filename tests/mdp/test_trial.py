import json
import threading
from functools import partial
from itertools import cycle

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers

import rlframe
from rlframe import FiniteMDP, InputError
from rlframe.mdp import ModelEnv, evaluate_policy, model_of
from runs import cli

LAKE = partial(gymnasium.make, "FrozenLake8x8-v1")
TAXI = partial(gymnasium.make, "Taxi-v4")


def textbook_env(name):
    return gymnasium.make(f"rlframe_plugins.envs:rlframe/{name}-v0")


class Repeat(gymnasium.Wrapper):
    def step(self, action):
        obs, first, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            return obs, first, terminated, truncated, info
        obs, second, *rest = self.env.step(action)
        return obs, first + second, *rest


class Bonus(gymnasium.Wrapper):
    """Changes one step in thousands: the one that reaches the goal."""

    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        return obs, 2 * reward if reward > 0 else reward, *rest


class Unlucky(gymnasium.Wrapper):
    def step(self, action):
        return self.env.step(0 if self.np_random.random() < 0.02 else action)


class Endless(gymnasium.Wrapper):
    def step(self, action):
        obs, reward, _, *rest = self.env.step(action)
        return obs, reward, False, *rest


class Idle(gymnasium.Wrapper):
    """Changes nothing, and cannot be copied."""

    def __init__(self, env):
        super().__init__(env)
        self.lock = threading.Lock()


class Corridor(gymnasium.Env):
    """Four cells. A step right succeeds with the probability ``real``; the table says 0.8."""

    observation_space, action_space = spaces.Discrete(4, start=1), spaces.Discrete(1, start=7)

    def __init__(self, real=0.8, starts=(2,)):
        self.real, self.starts = real, starts
        self.P = {cell: {7: [(0.8, min(cell + 1, 4), -1, cell >= 3), (0.2, cell, -1, False)]} for cell in range(1, 5)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = [int(self.np_random.choice(self.starts))]
        self.shown = self.place[0]  # It follows the state, but setting it moves nothing.
        return self.shown, {}

    def step(self, action):
        self.place[0] += self.np_random.random() < self.real
        self.shown = self.place[0]
        return self.shown, -1, self.shown == 4, False, {}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Repeat(TAXI()), "Taxi-v4 under Repeat does not describe its steps"),
        (lambda: Bonus(TAXI()), "ended the episode and paid 40"),
        (lambda: Bonus(LAKE()), "ended the episode and paid 2"),
        (lambda: Unlucky(TAXI()), "rules out"),
        (lambda: Endless(LAKE()), "rules out"),
        (lambda: wrappers.NormalizeReward(LAKE()), "rules out"),
        (lambda: wrappers.MaxAndSkipObservation(TAXI(), 2), "does not describe"),
        (lambda: Repeat(textbook_env("Gridworld")), "rules out"),
        (lambda: Repeat(textbook_env("Tiger")), "rules out"),
        (lambda: Corridor(real=0.7), "with the probability 0.[82] came in"),
        (lambda: Corridor(real=1), "with the probability 0.[82] came in"),
    ],
)
def test_a_model_that_the_envs_steps_contradict_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        model_of(make())


@pytest.mark.parametrize(
    "make",
    [
        LAKE,
        TAXI,
        partial(TAXI, is_rainy=True),
        partial(gymnasium.make, "CliffWalkingSlippery-v1"),
        *(partial(textbook_env, name) for name in ("Gambler", "Tiger", "Forest", "RandomWalk")),
    ],
)
def test_a_true_model_passes_under_a_wrapper_that_changes_nothing(make):
    model = model_of(Idle(make()))
    assert getattr(model, "mdp", model).has_start


def test_an_env_that_passed_is_tried_again_once_its_step_is_replaced():
    FiniteMDP.from_env(env := TAXI())
    step = env.unwrapped.step
    env.unwrapped.step = lambda action: step(0)
    with pytest.raises(InputError, match="does not describe"):
        FiniteMDP.from_env(lambda: env)


def test_the_callers_episode_goes_on_undisturbed():
    tried, untouched = (wrappers.RecordEpisodeStatistics(LAKE()) for _ in range(2))
    for env in tried, untouched:
        env.reset(seed=3)
    FiniteMDP.from_env(tried)
    assert [tried.step(2)[0] for _ in range(9)] == [untouched.step(2)[0] for _ in range(9)]


@pytest.mark.parametrize("agent", ["planner", "mcts"])
def test_no_agent_plans_in_a_table_that_is_not_the_envs(agent):
    with pytest.raises(InputError, match="does not describe its steps"):
        rlframe.train({"agent": agent, "steps": 1}, env=lambda: Repeat(TAXI()), progress=False)


def test_an_env_whose_copies_differ_has_no_one_model():
    maps = cycle([["SF", "HG"], ["SH", "FG"]])
    with pytest.raises(InputError, match="each copy"):
        rlframe.train({"agent": "planner", "steps": 1}, env=lambda: gymnasium.make("FrozenLake-v1", desc=next(maps)))


def test_the_start_is_where_the_env_really_starts():
    env = Corridor()
    assert FiniteMDP.from_env(env).start.tolist() == [0, 1, 0, 0, 0]
    env.initial_state_distrib = [0.5, 0.5, 0, 0]
    assert FiniteMDP.from_env(env).start.tolist() == [0, 1, 0, 0, 0]
    env.starts = (1, 2)
    assert FiniteMDP.from_env(env).start.tolist() == [0.5, 0.5, 0, 0, 0]


def test_a_start_that_is_not_known_gives_no_start_value():
    FiniteMDP.from_env(Corridor(starts=(1, 2))).save("model.npz")
    mdp = FiniteMDP.load("model.npz")
    assert np.isnan(evaluate_policy(mdp, None, 1).expected_return)
    assert rlframe.solve(mdp, "rtdp", 0.9).v == pytest.approx(rlframe.solve(mdp, gamma=0.9).v, abs=1e-5)
    for use in (lambda: mdp.start, lambda: ModelEnv(mdp)):
        with pytest.raises(InputError, match="initial_state_distrib"):
            use()
    assert json.loads(cli("solve", "mdp=model.npz", "--json").stdout)["start_value"] is None
    assert "start value unknown" in cli("solve", "mdp=model.npz").stdout


class Grid(gymnasium.Env):
    """No walk gets to the far corner, and no attribute sets the state."""

    def __init__(self, *, hidden=False, side=16):
        self.side, self.observation_space, self.action_space = side, spaces.Discrete(side**2), spaces.Discrete(4)
        self.P = {cell: {action: [self.outcome(cell, action)] for action in range(4)} for cell in range(side**2)}
        self.initial_state_distrib = np.eye(side**2)[0]
        if hidden:
            self.model, self.observation_space = FiniteMDP.from_env(self), spaces.Box(0, side**2, ())

    def outcome(self, cell, action):
        place = np.add(divmod(cell, self.side), [(1, 0), (-1, 0), (0, 1), (0, -1)][action]).clip(0, self.side - 1)
        return 1.0, (cell := int(place @ [self.side, 1])), -1.0, cell == self.side**2 - 1

    def reset(self, *, seed=None, options=None):
        self.path = [0]
        return 0, {}

    def step(self, action):
        _, self.path[0], reward, terminated = self.P[self.path[0]][action][0]
        return self.path[0], reward, terminated, False, {}


class GoalBonus(gymnasium.Wrapper):
    def step(self, action):
        obs, reward, terminated, *rest = self.env.step(action)
        return obs, reward + 100 * terminated, terminated, *rest


@pytest.mark.parametrize("hidden", [False, True])
def test_the_trial_follows_the_model_to_a_distant_goal(hidden):
    env = wrappers.TimeLimit(Grid(hidden=hidden), 100)
    model_of(Idle(env))
    with pytest.raises(InputError, match="paid 99"):
        model_of(GoalBonus(env))


@pytest.mark.parametrize("hidden", [False, True])
def test_a_goal_that_no_trial_reaches_is_trusted_only_without_a_foreign_wrapper(hidden):
    env = wrappers.TimeLimit(Grid(hidden=hidden), 20)
    model_of(wrappers.RecordEpisodeStatistics(env))
    with pytest.raises(InputError, match="may not describe its steps: no trial reached a step that ends the episode"):
        model_of(GoalBonus(env))


def test_an_attribute_that_equals_the_only_state_seen_is_not_taken_for_the_state():
    assert FiniteMDP.from_env(gymnasium.make("FrozenLake-v1", max_episode_steps=1)).start[0] == 1
