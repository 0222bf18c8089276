import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import rlframe
from planning import built
from rlframe import FiniteMDP, InputError
from rlframe.mdp import ModelEnv


class Line(gymnasium.Env):
    """Moves by its action, and pays −(x² + a²) for where it arrives."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Box(-2, 2, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.ones(1)
        return self.state, {}

    def step(self, action):
        self.state = self.state + action
        return self.state, -(self.state[0] ** 2 + action[0] ** 2), False, False, {}


def mpc(env, **options):
    return built({"name": "mpc", "model": "exact", **options}, env)


@pytest.mark.parametrize(
    ("options", "gain"),
    [
        ({"horizon": 1, "method": "shooting", "candidates": 400}, 1 / 2),
        ({"horizon": 2, "iterations": 6}, 3 / 5),
        ({"horizon": 2, "hold": 2, "iterations": 4}, 3 / 7),
        ({"horizon": 2, "gamma": 0, "iterations": 4}, 1 / 2),
    ],
)
def test_it_finds_the_linear_quadratic_regulator_for_every_env(options, gain):
    agent, obs = mpc(Line, **options), np.array([[1.5], [-1.0]], np.float32)
    action = agent.context.actions.decode(agent.act(obs, explore=False))
    assert action == pytest.approx(-gain * obs, abs=0.02)


def test_all_candidates_of_all_envs_are_one_batch(monkeypatch):
    agent, sizes = mpc(Line, horizon=3, candidates=10, elites=2, iterations=2, samples=2), []
    step = agent.model.step
    monkeypatch.setattr(agent.model, "step", lambda state, *rest: sizes.append(len(state)) or step(state, *rest))
    agent.act(np.ones((4, 1), np.float32), explore=True)
    assert sizes == [4 * 10 * 2] * (3 * 2)


def test_a_plan_ends_with_the_episode_and_keeps_to_the_masks():
    # Leaving at once costs 1.5. The way round costs 2, and has only one action in its second step.
    outcomes = [(0, 0, 2, -1.5, 1), (0, 2, 1, -1, 1), (1, 1, 2, -1, 1), (2, 2, 2, 0, 1)]
    agent = mpc(lambda: ModelEnv(FiniteMDP.from_dynamics(outcomes, start=0)), horizon=4)
    state, mask = agent.model.start(agent.context.observations.encode([0]), None)
    assert agent.returns(state, mask, np.array([[[0] * 4, [2] * 4]])).tolist() == [[-1.5, -2]]


def test_a_lucky_rollout_does_not_win():
    outcomes = [(0, 0, 1, 0.5, 1), (0, 1, 1, 1, 0.1), (0, 1, 1, 0, 0.9), (1, 0, 1, 0, 1)]
    agent = mpc(lambda: ModelEnv(FiniteMDP.from_dynamics(outcomes, start=0)), horizon=1, samples=64)
    assert not agent.act(agent.context.observations.encode([0] * 8), explore=False).any()


def test_a_policy_with_a_learned_model_needs_no_env_and_holds_no_data(tmp_path):
    model = {"network": {"hidden": [8]}, "warmup_steps": 20, "gradient_steps": 2}
    agent = {"name": "mpc", "horizon": 2, "model": model}
    config = {"agent": agent, "steps": 21, "out": str(tmp_path), "eval": {"episodes": 0}}
    policy = rlframe.load_policy(rlframe.train(config, env=Line, progress=False))
    assert policy.agent.model.ready
    assert not hasattr(policy.agent.model, "training")
    assert policy(np.ones(1)) in Line.action_space


@pytest.mark.parametrize(
    ("options", "problem"),
    [({"candidates": 5}, "elites: should be at most"), ({"candidates": 10**6, "horizon": 1000}, "too many")],
)
def test_impossible_settings_are_refused(options, problem):
    with pytest.raises(InputError, match=problem):
        mpc(Line, **options)
