"""A compiled env is an exact model, and its rollouts in one call are those of single steps."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest

import rlframe
from compiled_envs import Catch, Corridor
from planning import built, context_of, random_steps
from rlframe import InputError, RunError
from rlframe.planning import CompiledModel, Imagination, Search, Simulator, random_returns
from runs import Crash, CrashAfter, assert_same_run

RNG = partial(np.random.default_rng, 0)


def starts(env, count):
    context = context_of(env)
    model, one = rlframe.build("model", "exact").build(context), context.make_env()
    obs = context.observations.encode([one.reset(seed=seed)[0] for seed in range(count)])
    return model, context.actions, model.start(obs, None)[0]


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "compiled/Corridor-v0"])
def test_following_plans_equals_taking_their_steps(env):
    model, actions, state = starts(env, 40)
    plans = actions.random(RNG(), 40 * 20).reshape(40, 20, *actions.shape)
    whole, stepwise = (Imagination(model, state, None, 0.9, RNG()) for _ in range(2))
    whole.follow(plans)
    for time in range(20):
        stepwise.step(plans[:, time])
    going = stepwise.discount > 0
    assert isinstance(model, CompiledModel)
    assert going.any()
    assert going.all() == (env == "Pendulum-v1")
    assert whole.total == pytest.approx(stepwise.total)
    assert whole.discount == pytest.approx(stepwise.discount)
    assert whole.state[going] == pytest.approx(stepwise.state[going])


def test_random_play_has_the_value_of_the_uniform_policy():
    model, actions, state = starts("compiled/Corridor-v0", 1)
    chain = 0.5 * (np.eye(4, k=1) + np.eye(4, k=-1) + np.diag([1, 0, 0, 0]))
    value = np.linalg.solve(np.eye(4) - 0.9 * chain, [0, 0, 0, 0.5])[0]
    returns = random_returns(model, actions, state.repeat(20_000, 0), None, 200, 0.9, RNG())
    assert returns.mean() == pytest.approx(value, abs=0.006)
    assert model.draws == 1


def test_a_search_finds_in_it_what_it_finds_in_gymnasiums_simulator():
    context, found = context_of("CartPole-v1"), []
    obs = random_steps(context, 200).obs
    for source in "compiled", "simulator":
        model = rlframe.build("model", {"name": "exact", "source": source}).build(context)

        def guess(state, mask, model=model):
            seen = model.observation(state)
            return 0.5 + np.tanh(seen[:, 3:]) * [-0.4, 0.4], -np.abs(seen).sum(1)

        options = {"simulations": 16, "gamma": 0.99, "depth": 10, "exploration": 0.5, "parallel": 2}
        found.append(Search(model=model, actions=2, backup="mean", guided=True, **options)(obs, None, guess, RNG()))
    assert found[0].visits.tolist() == found[1].visits.tolist()
    assert found[0].value == pytest.approx(found[1].value, abs=1e-4)


def test_chance_is_drawn_anew_for_each_row():
    model, _, state = starts("compiled/Catch-v0", 1)
    state[0, 1] = 0
    after = model.step(state.repeat(8000, 0), np.ones(8000, np.int64), RNG()).state
    assert model.draws > 1
    assert after[:, 1].mean() == pytest.approx(1 / 8, abs=0.015)
    assert model.observation(after).shape == (8000, 5, 5)


@pytest.mark.parametrize(
    "agent", [{"name": "mcts", "simulations": 200}, {"name": "mpc", "model": "exact", "horizon": 4}]
)
def test_planners_catch_the_ball_from_pixels_and_resume_exactly(agent):
    env = {"id": "compiled/Catch-v0", "vector": "compiled", "num_envs": 2}
    config = {
        "env": env,
        "agent": agent,
        "steps": 40,
        "log_every": 10,
        "checkpoint_every": 14,
        "eval": {"episodes": 60},
    }
    with pytest.raises(Crash):
        rlframe.train(config, ["out=crashed"], hooks=[CrashAfter(20)])
    assert_same_run(rlframe.resume("crashed"), run := rlframe.train(config))
    assert run.evaluation.mean_return > 0.75  # Chance is 0.2, and the last drift, 1 in 8, cannot be foreseen.


def test_an_env_that_the_compiled_form_would_misstate_gets_the_simulator():
    def heavy():
        env = gym.make("CartPole-v1")
        env.unwrapped.gravity = 20
        return env

    assert isinstance(built("exact", heavy, "model"), Simulator)
    with pytest.raises(InputError, match="there is no compiled model: the env's gravity is 20"):
        built({"name": "exact", "source": "compiled"}, heavy, "model")


class Blind(Corridor):
    def observe(self, state, obs):
        obs[0] = min(state[0], 2)


class Guessing(Blind):
    def recover(self, obs, state):
        state[0] = obs[0]


@pytest.mark.parametrize(("rules", "message"), [(Blind, "has no method recover"), (Guessing, "loses its state")])
def test_an_env_that_hides_its_state_is_no_model(rules, message):
    with pytest.raises(InputError, match=f"no compiled model: {rules.__name__} {message}"):
        built("exact", rules.make, "model")


def test_a_search_refuses_integers_that_it_would_round():
    class Bits(Corridor):
        def spaces(self):
            return super().spaces()._replace(observation=gym.spaces.Box(0, 9, (1,), np.int64))

        def step(self, state, action, rng):
            state[0] = 2**53 + 1
            return 0.0, False

    with pytest.raises(RunError, match="would round"):
        built({"name": "mcts", "simulations": 4}, Bits.make).search(np.ones((1, 1), np.float32))


def test_bad_input_reaches_no_kernel():
    model, _, state = starts(Catch.make, 2)
    for states, action in (state, [0, 3]), (state, [0]), (state[:, :2], [0, 0]):
        with pytest.raises(RunError, match="the model got"):
            model.step(states, np.array(action), RNG())
