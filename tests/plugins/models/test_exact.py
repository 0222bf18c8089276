import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers

import toy_envs
from planning import context_of, random_steps
from rlframe import InputError, build
from rlframe.planning import Simulator, Table


def exact(env, **options):
    context = context_of(env)
    return build("model", {"name": "exact", **options}).build(context), context


class Settable(toy_envs.Walk):
    def set_observation(self, obs):
        self.cell = int(obs)


class Drifting(gymnasium.Env):
    """Its ``state`` is its observation, but its speed is hidden."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.speed = np.zeros(1), 0
        return self.state.astype(np.float32), {}

    def step(self, action):
        self.speed += 2 * action - 1
        self.state = self.state + self.speed
        return self.state.astype(np.float32), 0.0, False, False, {}


def doubled_reward():
    return wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda reward: 2 * reward)


CLASSIC = ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0"]


@pytest.mark.parametrize(
    ("env", "source"),
    [
        *((env, source) for env in CLASSIC for source in ("compiled", "simulator")),
        *((env, "auto") for env in ("CliffWalking-v1", "rlframe/DynaMaze-v0", doubled_reward)),
        *((f"compiled_envs:compiled/{name}-v0", "compiled") for name in ("Echo", "Corridor")),
        (
            lambda: wrappers.TransformReward(gymnasium.make("compiled_envs:compiled/Corridor-v0"), lambda x: 2 * x),
            "auto",
        ),
    ],
)
def test_it_repeats_real_steps_from_their_observations(env, source):
    model, context = exact(env, source=source)
    steps = random_steps(context, 100, seed=1)
    outcome = model.step(model.start(steps.obs, steps.mask)[0], steps.action, np.random.default_rng(0))
    going = ~steps.terminated
    assert model.draws == 1
    assert model.observation(outcome.state)[going] == pytest.approx(steps.next_obs[going], abs=1e-4)
    assert outcome.reward == pytest.approx(steps.reward, abs=1e-4)
    assert outcome.ending.tolist() == steps.terminated.tolist()


def test_the_table_comes_first_unless_the_simulator_is_asked_for():
    assert isinstance(exact("rlframe/DynaMaze-v0")[0], Table)
    assert isinstance(exact("rlframe/DynaMaze-v0", source="simulator")[0], Simulator)
    with pytest.raises(InputError, match="there is no table: CartPole-v1 has no model"):
        exact("CartPole-v1", source="table")


def test_a_random_simulator_draws_each_row_anew_from_the_given_generator():
    model, context = exact(Settable)
    obs, action = context.observations.encode([2] * 900), np.zeros(900, np.int64)
    one, other = (model.step(obs, action, np.random.default_rng(0)) for _ in range(2))
    assert model.draws > 1
    assert one.state.mean(axis=0) == pytest.approx([1 / 3, 1 / 3, 1 / 3, 0, 0], abs=0.06)
    assert one.state.tolist() == other.state.tolist()


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        ("Hopper-v5", "HopperEnv cannot be put into the state"),
        ("Blackjack-v1", "BlackjackEnv cannot be put into the state"),
        (Drifting, "loses its state .* another observation"),
        (lambda: wrappers.NormalizeReward(gymnasium.make("Pendulum-v1")), "loses its state .* another reward"),
        (lambda: wrappers.FrameStackObservation(gymnasium.make("CartPole-v1"), 2), "fails when it is set"),
        ("rlframe/Tiger-v0", "its model is a POMDP"),
    ],
)
def test_a_simulator_that_would_lose_its_state_is_refused(env, reason):
    with pytest.raises(InputError, match=reason):
        exact(env)


class Board(gymnasium.Env):
    """Keeps the array that it is given, indexes by it, and offers no mask once the episode is over."""

    observation_space, action_space = spaces.Box(0, 4, (1,), np.int64), spaces.Discrete(2)
    prizes = (0, 0, 0, 1, 2)

    def __init__(self, last_info):
        self.last_info = last_info

    def set_observation(self, obs):
        self.cell = obs

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = np.zeros(1, np.int64)
        return self.cell, {"action_mask": [1, 1]}

    def step(self, action):
        self.cell += 1 + action
        over = self.cell[0] >= 3
        return self.cell, self.prizes[self.cell[0]], over, False, self.last_info if over else {"action_mask": [1, 1]}


@pytest.mark.parametrize("last_info", [{"action_mask": [1, 1]}, {}])
def test_a_simulator_takes_what_training_takes_and_gets_raw_observations_of_its_own(last_info):
    model, state = exact(lambda: Board(last_info))[0], np.array([[0], [2]], np.float32)
    outcome = model.step(state, np.array([0, 1]), np.random.default_rng(0))
    assert (outcome.state.tolist(), outcome.reward.tolist()) == ([[1], [4]], [0, 2])
    assert outcome.mask.all()
    assert state.tolist() == [[0], [2]]
