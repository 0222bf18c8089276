"""One definition gives a Gymnasium env, a vector env and the loop's envs."""

from copy import deepcopy
from functools import partial, wraps

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.utils.env_checker import check_env
from scipy import stats

import rlframe
from compiled_envs import Catch, Corridor, Echo
from rlframe import InputError, RunError
from rlframe.compiled import Spaces, integer, normal, uniform
from rlframe.run.config import EnvConfig
from rlframe.run.envs import EnvFailure, NotFinite, open_envs
from rlframe.run.factory import EnvFactory
from rlframe.testing.verdict import differences
from runs import SMALL_PPO, Crash, CrashAfter, assert_same_run, python


def opened(env, count=3, agent="ppo", vector="compiled", **settings):
    env_id, make = (env, None) if isinstance(env, str) else (None, env)
    factory = EnvFactory(EnvConfig(id=env_id, vector=vector, **settings), make)
    envs = open_envs(factory, rlframe.build("agent", agent), count)
    envs.reset(np.random.SeedSequence(0))
    return envs


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize("env_id", ["compiled/Catch-v0", "compiled/Echo-v0", "compiled/Corridor-v0"])
def test_gymnasium_accepts_the_single_env(env_id):
    check_env(gym.make(env_id).unwrapped)


@pytest.mark.parametrize(
    ("env_id", "agent", "kwargs"),
    [
        ("compiled/Echo-v0", "ppo", {}),
        ("compiled/Echo-v0", "ppo", {"finite": True}),
        ("compiled/Echo-v0", "dqn", {"finite": True}),
        ("compiled/Corridor-v0", "ppo", {}),
        ("compiled/Corridor-v0", "q_learning", {"prize": 3}),
    ],
)
def test_without_chance_all_three_forms_take_the_same_steps(env_id, agent, kwargs):
    played = []
    for vector in "sync", "native", "compiled":
        envs, rng, steps = (
            opened(env_id, 3, agent, vector, kwargs=kwargs, max_episode_steps=9),
            np.random.default_rng(0),
            [],
        )
        for _ in range(60):
            action = envs.actions.random(rng, 3)
            steps.append((envs.step(1.3 * action if envs.actions.continuous else action).arrays(), list(envs.starting)))
            envs.starting = ()
        played.append((steps, envs.finished, envs.obs.dtype.name))
    assert not differences(played[0], played[1])
    assert not differences(played[0], played[2])


def test_the_vector_env_gives_the_final_picture_and_a_clean_first_one():
    envs = gym.make_vec("compiled/Catch-v0", 50, size=6)
    envs.reset(seed=0)
    for _ in range(5):
        obs, _, terminated, _, info = envs.step(np.zeros(50, int))
    assert terminated.all()
    assert obs in envs.observation_space
    assert (info["final_obs"][:, -1].sum(1) == 255).all()
    assert (obs[:, 0].sum(1) == 100).all()
    assert (obs.sum((1, 2)) == 255).all()


@pytest.mark.parametrize(
    ("env_id", "vector"),
    [("CartPole-v1", "compiled"), *(("compiled/Catch-v0", one) for one in ("compiled", "native", "sync"))],
)
def test_a_resume_is_exact(env_id, vector, caplog):
    env = {"id": env_id, "vector": vector, "num_envs": 3, "max_episode_steps": 17}
    config = {"env": env, "agent": SMALL_PPO, "steps": 300, "log_every": 30, "checkpoint_every": 70}
    with pytest.raises(Crash):
        rlframe.train(config, ["out=crashed"], hooks=[CrashAfter(170)])
    assert_same_run(rlframe.resume("crashed"), rlframe.train(config))
    assert not caplog.messages


def test_evaluation_is_on_gymnasiums_own_env():
    config = {"env": {"id": "CartPole-v1", "vector": "compiled", "num_envs": 12}, "agent": SMALL_PPO, "steps": 400}
    run = rlframe.train(config)
    assert run.evaluation.returns == rlframe.evaluate(run, env=partial(gym.make, "CartPole-v1")).returns
    with open_envs(EnvFactory(EnvConfig(**config["env"]), scoring=True), rlframe.build("agent", "ppo"), 2) as envs:
        assert type(envs.members[0].unwrapped).__module__.startswith("gymnasium.")


def changed(env_id, **attributes):
    env = gym.make(env_id)
    vars(env.unwrapped).update(attributes)
    return env


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("Taxi-v4", {}, "TaxiEnv has no compiled form, unlike .*CartPole.*; use sync"),
        ("CartPole-v1", {"wrappers": [{"name": "ClipReward", "max_reward": 0.5}]}, "the wrapper ClipReward"),
        ("compiled/Catch-v0", {"wrappers": ["FlattenObservation"]}, "the wrapper FlattenObservation"),
        ("CartPole-v1", {"kwargs": {"render_mode": "human"}}, "render_mode=human"),
        ("Pendulum-v1", {"kwargs": {"gravity": 3}}, "gravity"),
        ("compiled/Catch-v0", {"kwargs": {"sise": 3}}, "did you mean 'size'"),
        (partial(changed, "CartPole-v1", x_threshold=1), {}, "x_threshold is 1, but"),
        (partial(changed, "Acrobot-v1", book_or_nips="nips"), {}, "book_or_nips is nips"),
        (partial(changed, "CartPole-v1", step=lambda action: None), {}, "step has been replaced"),
        (partial(changed, "Acrobot-v1", _terminal=lambda: True), {}, "_terminal has been replaced"),
        (partial(changed, "CartPole-v1", step=wraps(CartPoleEnv.step)(lambda action: None)), {}, "step has been"),
        (lambda: gym.make("Pendulum-v1", g=np.random.uniform(5, 15)), {}, "different settings"),  # noqa: NPY002
    ],
)
def test_what_cannot_be_honoured_is_refused(env, settings, message):
    with pytest.raises(InputError, match=message):
        opened(env, **settings)


def test_time_limits_are_the_envs_own():
    assert opened("CartPole-v1").time_limit == 500
    assert opened(Corridor.make).time_limit is None
    assert opened(partial(Corridor.make, max_episode_steps=4), max_episode_steps=9).time_limit == 4


@pytest.mark.parametrize(
    ("env_id", "action", "error", "message"),
    [
        ("compiled/Catch-v0", [0, 3, 0], RunError, "bad action"),
        ("compiled/Catch-v0", [0, -1, 0], RunError, "bad action"),
        ("compiled/Catch-v0", [0, 1], RunError, "shape"),
        ("Pendulum-v1", [[0], [np.inf], [0]], NotFinite, "the action of env 1 is inf"),
        ("Pendulum-v1", [[0], [0], [np.nan]], NotFinite, "the action of env 2 is nan"),
    ],
)
def test_a_bad_action_reaches_no_kernel(env_id, action, error, message):
    envs = opened(env_id)
    before = envs.state_dict()
    with pytest.raises(error, match=message):
        envs.step(np.array(action, envs.actions.dtype))
    assert not differences(before, envs.state_dict())


@pytest.mark.parametrize("action", [2, 0.5, [0], np.nan])
def test_the_single_env_refuses_a_bad_action_too(action):
    env = Catch.make()
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="action"):
        env.step(action)


def test_the_single_env_takes_no_step_past_the_end():
    env = Catch.make()
    env.reset(seed=0)
    assert [env.step(0)[2] for _ in range(4)] == [False, False, False, True]
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


def test_what_is_not_finite_stops_the_run():
    with pytest.raises(NotFinite, match="the reward of env 0 is nan"):
        opened("compiled/Corridor-v0", kwargs={"prize": 1e200}).step(np.zeros(3, int))
    envs = opened("CartPole-v1")
    envs.copies.states[1, 1] = np.inf
    with pytest.raises(NotFinite, match="the observation of env 1 is inf"):
        envs.step(np.zeros(3, int))


def test_an_exception_in_a_kernel_is_the_envs_failure():
    class Divides(Echo):
        def spaces(self):
            return super().spaces()._replace(action=gym.spaces.MultiBinary(2))

    with pytest.raises(EnvFailure, match="ZeroDivisionError"):
        opened(Divides.make).step(np.zeros((3, 2), int))


@pytest.mark.parametrize(
    ("spaces", "message"),
    [
        (Spaces(gym.spaces.Dict(a=gym.spaces.Discrete(2)), gym.spaces.Discrete(2)), "needs one array"),
        (Spaces(gym.spaces.Discrete(2), gym.spaces.Box(0, 3, (1,), int)), "use MultiDiscrete"),
        (Spaces(gym.spaces.Discrete(2), gym.spaces.Discrete(2), np.zeros(3)), "needs a method observe"),
        (Spaces(gym.spaces.Discrete(2), gym.spaces.Discrete(2), 0), "an array of numbers"),
    ],
)
def test_spaces_that_no_kernel_can_fill_are_refused(spaces, message, monkeypatch):
    monkeypatch.setattr(Corridor, "spaces", lambda self: spaces)
    with pytest.raises(InputError, match=message):
        Corridor.make()


def test_a_method_of_self_in_a_kernel_is_refused_by_name():
    class Tidy(Corridor):
        def reset(self, state, rng):
            self.place(state)

    with pytest.raises(InputError, match=r"Tidy\.reset uses self\.place"):
        Tidy.make()


class ReturnsItsStart(Corridor):
    def reset(self, state, rng):
        return np.ones(1)


class Rebinds(Corridor):
    def step(self, state, action, rng):
        state = state + action
        return 0.0, state[0] == 5


class EndsFirst(Corridor):
    def step(self, state, action, rng):
        return state[0] == 5, -1.0


class WithoutChance(Corridor):
    def step(self, state, action):
        return 0.0, False


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (ReturnsItsStart, "must return nothing"),
        (Rebinds, r"Rebinds\.step assigns to the name state"),
        (EndsFirst, "the reward first"),
        (WithoutChance, r"should take the arguments \(self, state, action, rng\)"),
    ],
)
def test_a_kernel_whose_work_would_be_lost_is_refused(rules, message):
    with pytest.raises((InputError, EnvFailure), match=message):
        opened(rules.make).step(np.zeros(3, int))


def test_the_whole_state_may_change_in_place():
    class Adds(Corridor):
        def spaces(self):
            return tuple(super().spaces()[:2])

        def step(self, state, action, rng):
            state += action
            return 0, state[0] == 2

    env = Adds.make()
    env.reset()
    assert env.step(1)[:3] == (2, 0, True)


def test_actions_of_any_dtype_and_layout_mean_the_same():
    action = np.array([[0.5, -1], [0.25, 0], [1, 0.75]], np.float32)
    envs, read_only = opened("compiled/Echo-v0"), np.broadcast_to(action, action.shape)
    for given in read_only, action.astype(np.float64), np.asfortranarray(action), action.repeat(2, 0)[::2]:
        assert envs.step(given).next_obs.tolist() == envs.actions.decode_batch(action).tolist()


def test_a_copy_of_a_single_env_goes_on_by_itself():
    env = Catch.make()
    env.reset(seed=0), env.step(1)
    twin = deepcopy(env)
    assert not differences(*([one.step(0) for _ in range(3)] + [one.state_dict()] for one in (twin, env)))


def test_draws_have_their_distributions():
    rng = np.array([1], np.uint64)
    assert stats.kstest([uniform(rng, 2.0, 5.0) for _ in range(5000)], stats.uniform(2, 3).cdf).pvalue > 1e-3
    assert stats.kstest([normal(rng) for _ in range(5000)], "norm").pvalue > 1e-3
    assert stats.chisquare(np.bincount([integer(rng, 7) for _ in range(5000)]), 5000 / 7).pvalue > 1e-3


AGAIN = """
import sys
from compiled_envs import Corridor

env = Corridor.make()
env.reset(), env.step(1)
print(len(env.program.loops.advance._compiled.stats.cache_hits), "torch" in sys.modules)
"""


def test_another_process_finds_the_loops_on_disk_and_needs_no_torch():
    env = Corridor.make()
    env.reset(), env.step(1)
    assert python("-c", AGAIN).stdout.split() == ["1", "False"]
