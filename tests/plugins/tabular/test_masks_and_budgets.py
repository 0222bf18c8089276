"""Classical and planning agents neither take nor count on a forbidden action, and say when they learned nothing."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import rlframe
from rlframe import InputError, RunError
from toy_envs import Spaces, Walk


class Lure(gym.Env):
    """From state 0, action 1 ends with a reward of 1. Action 0 leads to state 1, whose 10 is forbidden."""

    action_space = spaces.Discrete(3)
    P = {  # noqa: RUF012
        0: {0: [(1.0, 1, 0.0, False)], 1: [(1.0, 0, 1.0, True)], 2: [(1.0, 0, 0.0, True)]},
        1: {0: [(1.0, 1, 10.0, True)], 1: [(1.0, 1, 0.0, True)], 2: [(1.0, 1, 0.0, True)]},
    }
    MASKS = np.array([[1, 1, 1], [0, 1, 1]], np.int8)
    initial_state_distrib = np.array([1.0, 0.0])

    def __init__(self, source, strict):
        self.strict = strict
        self.source, self.observation_space = source, spaces.Discrete(2)
        if source == "observation":
            self.observation_space = spaces.Dict(s=spaces.Discrete(2), action_mask=spaces.MultiBinary(3))
        if source == "method":
            self.action_masks = lambda: self.MASKS[self.s]

    def set_observation(self, obs):
        self.s = int(obs["s"] if self.source == "observation" else obs)

    def shown(self, is_step):
        mask = {"action_mask": self.MASKS[self.s]}
        in_info = self.source == "info" or (self.source == "step" and is_step)
        return {"s": self.s} | mask if self.source == "observation" else self.s, mask if in_info else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s = 0
        return self.shown(False)

    def step(self, action):
        if not self.MASKS[self.s, action] and self.strict:
            pytest.fail("a forbidden action was taken")
        _, self.s, reward, terminated = self.P[self.s][action][0]
        obs, info = self.shown(True)
        return obs, reward, terminated, False, info


HOPEFUL = {"initial_value": 5.0, "lr": 0.5}
"""A forbidden action keeps its first value, so an agent that bootstraps from it goes for the lure."""
LEARNERS = [
    *({"name": name} | HOPEFUL for name in ("q_learning", "sarsa", "expected_sarsa", "double_q", "linear_sarsa")),
    {"name": "sarsa", "lam": 0.5} | HOPEFUL,
    {"name": "dyna_q", "bonus": 0.001} | HOPEFUL,
    {"name": "mc_control", "rollout_steps": 1} | HOPEFUL,
    *({"name": name} for name in ("epsilon_greedy", "ucb", "thompson", "gradient_bandit")),
]
SEARCHERS = [
    {"name": "mcts", "simulations": 30},
    {"name": "mpc", "horizon": 2, "candidates": 30, "iterations": 1},
]


def score(agent, source, steps, strict=True):
    config = {"agent": agent, "steps": steps, "eval": {"episodes": 3}}
    return rlframe.train(config, env=lambda: Lure(source, strict), progress=False).evaluation.mean_return


@pytest.mark.parametrize("source", ["info", "method", "observation", "step"])
@pytest.mark.parametrize("agent", LEARNERS, ids=lambda agent: agent["name"])
def test_a_learner_is_not_lured(agent, source):
    assert score(agent, source, 300) == 1


@pytest.mark.parametrize("source", ["info", "method", "observation", "step"])
@pytest.mark.parametrize("agent", SEARCHERS, ids=lambda agent: agent["name"])
def test_a_search_of_the_simulator_is_not_lured(agent, source):
    assert score(agent | {"model": {"name": "exact", "source": "simulator"}}, source, 3) == 1


@pytest.mark.parametrize("source", ["info", "method", "step"])
@pytest.mark.parametrize("agent", [{"name": "planner"}, *(one | {"model": "exact"} for one in SEARCHERS)], ids=str)
def test_a_plan_in_a_table_that_lists_forbidden_actions_is_not_lured(agent, source):
    assert score(agent, source, 3, strict=False) == 1  # The table is tried against every action.


@pytest.mark.parametrize("agent", ["planner", {"name": "mcts", "simulations": 30}], ids=str)
def test_a_mask_that_changes_between_visits_takes_no_action_out_of_the_table(agent):
    class Fickle(Lure):
        def shown(self, is_step):
            self.visits += self.s
            return self.s, {"action_mask": self.MASKS[self.s if self.visits == 1 else 0]}

        visits = 0

    env = lambda: Fickle("info", strict=False)  # noqa: E731
    policy = rlframe.load_policy(rlframe.train({"agent": agent, "steps": 1}, env=env, progress=False), env=env)
    assert policy(0, [1, 1, 1]) == policy(1, [1, 1, 1]) == 0


def test_a_table_is_refused_if_the_mask_of_a_state_cannot_be_read(monkeypatch):
    monkeypatch.setattr("rlframe.planning.masks.PATIENCE", 1)
    with pytest.raises(InputError, match=r"masks forbid actions that its table lists, and state \d+ was not reached"):
        rlframe.train({"env": "Taxi-v4", "agent": "planner"})


def test_a_search_splits_exact_ties_evenly_among_the_allowed_actions():
    class Flat(Spaces):
        def set_observation(self, obs):
            self.time = 0

        def step(self, action):
            return 0, 0.0, True, False, {}

    config = {"agent": {"name": "mcts", "simulations": 1}, "steps": 1, "eval": {"episodes": 0}}
    env = lambda: Flat(spaces.Discrete(1), spaces.Discrete(10))  # noqa: E731
    agent = rlframe.load_policy(rlframe.train(config, env=env, progress=False), env=env).agent
    mask = np.tile(np.isin(np.arange(10), [0, 1, 7]), (3000, 1))
    actions = agent.act(np.ones((3000, 1), np.uint8), explore=True, mask=mask).action
    assert np.bincount(actions, minlength=10) == pytest.approx(1000 * mask[0], rel=0.1)


def test_thompson_splits_equal_draws_evenly():
    agent = {"name": "thompson", "rewards": "bernoulli", "prior_pulls": 1e-9}
    run = rlframe.train({"agent": agent, "steps": 1}, env=lambda: Spaces(spaces.Discrete(1), spaces.Discrete(3)))
    agent = rlframe.load_policy(run).agent
    agent.q[:], agent.pulls[:] = 0.5, 1e-9  # Every draw is 0 or 1.
    assert np.bincount(agent.act(np.zeros(3000, int), explore=True)) == pytest.approx([1000] * 3, rel=0.1)


@pytest.mark.parametrize(
    ("agent", "enough"),
    [
        ("mc_control", 7),
        ("prediction", 7),
        ({"name": "sarsa", "n_steps": 3}, 4),
        ({"name": "sarsa", "lam": 0.5}, 2),
        ("linear_sarsa", 2),
    ],
)
def test_a_run_that_ends_before_its_first_update_fails(agent, enough):
    config = {"agent": agent, "env": {"num_envs": 4}, "eval": {"episodes": 0}}
    with pytest.raises(RunError, match=r"nothing was learned in \d+ steps: no e.*env\.num_envs"):
        rlframe.train(config | {"steps": 4 * (enough - 1)}, env=Walk, progress=False)
    assert rlframe.train(config | {"steps": 4 * enough}, env=Walk, progress=False).steps == 4 * enough


def test_mpc_refuses_a_budget_in_which_its_model_is_never_fitted():
    with pytest.raises(InputError, match="warmup_steps"):
        rlframe.train({"env": "Pendulum-v1", "agent": "mpc", "steps": 249})


def test_tiles_and_the_simulator_see_large_float64_observations_whole():
    class Clock(gym.Env):
        """Pays for the action 0 at the early time, and for 1 at the late one."""

        observation_space, action_space = spaces.Box(1.7e9, 1.7e9 + 100, (1,), np.float64), spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.state = np.array([1.7e9 + 10 + 40 * self.np_random.integers(2)])
            return self.state, {}

        def step(self, action):
            return self.state, float(action == (self.state[0] > 1.7e9 + 30)), True, False, {}

    for agent, steps in ("linear_sarsa", 200), ({"name": "mcts", "simulations": 4}, 1):
        assert rlframe.train({"agent": agent, "steps": steps}, env=Clock, progress=False).evaluation.mean_return == 1
