from copy import deepcopy

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

import rlframe_plugins.envs  # noqa: F401
from models import textbook
from rlframe import InputError

IDS = [name for name in gymnasium.registry if name.startswith("rlframe/")]


def kwargs_of(name):
    return {"Model": {"env": "Taxi-v4"}, "CarRental": {"capacity": 6}, "BlockingMaze": {"change_at": 40}}.get(
        name[8:-3], {}
    )


def play(env, info, steps):
    rng, shape, seen = np.random.default_rng(1), env.action_space.shape, []
    actions = getattr(env, "single_action_space", env.action_space).n
    for _ in range(steps):
        *step, info = env.step((rng.random((*shape, actions)) * info.get("action_mask", 1)).argmax(axis=-1))
        seen.append((*step, info))
        if not shape and (step[2] or step[3]):
            _, info = env.reset()
    return seen, info


@pytest.mark.parametrize("name", [name for name in IDS if "Gambler" not in name and "CarRental" not in name])
def test_envs_without_masks_pass_gymnasiums_checks(name):
    check_env(gymnasium.make(name, **kwargs_of(name)).unwrapped)


@pytest.mark.parametrize(
    ("name", "vector"),
    [(name, False) for name in IDS] + [(name, True) for name in IDS if gymnasium.spec(name).vector_entry_point],
)
def test_a_saved_env_continues_exactly_in_a_new_one(name, vector):
    def make():
        return (
            gymnasium.make_vec(name, 3, **kwargs_of(name)) if vector else gymnasium.make(name, **kwargs_of(name))
        ).unwrapped

    env, other = make(), make()
    _, info = play(env, env.reset(seed=0)[1], 30)
    other.load_state_dict(env.state_dict())
    if "Dodge" in name or "Recall" in name:  # These leave the generator of their resets to the run, which saves it.
        other.np_random = deepcopy(env.np_random)
    assert data_equivalence(play(env, info, 120)[0], play(other, info, 120)[0], exact=True)


def test_another_envs_model_keeps_its_time_limit():
    envs = gymnasium.make_vec("rlframe/Model-v0", 2, env="Taxi-v4")
    envs.reset(seed=0)
    assert [step for step in range(1, 401) if envs.step([0, 0])[3].all()] == [200, 400]


def test_a_file_runs_as_an_env():
    textbook("Forest").save("forest.npz")
    env = gymnasium.make("rlframe/Model-v0", mdp="forest.npz")
    assert env.reset(seed=0) == (0, {})
    assert (env.unwrapped.model.rewards == textbook("Forest").rewards).all()


def test_a_maze_of_ones_own_is_drawn():
    env = gymnasium.make("rlframe/DynaMaze-v0", rows=["S#G", "..."], render_mode="ansi")
    env.reset()
    env.step(2)
    assert env.render() == ".#G\n@.."


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        ("Gambler", {"win_probability": 4}, "win_probability"),
        ("Gambler", {"gaol": 4}, "did you mean 'goal'"),
        ("DynaMaze", {"rows": ["S.", "G"]}, "equally long"),
        ("Model", {}, "either"),
        ("Model", {"env": "CartPole-v1"}, "has no model"),
        ("Model", {"env": "Nothing-v0"}, "cannot be made"),
    ],
)
def test_bad_kwargs_are_refused(name, kwargs, message):
    with pytest.raises(InputError, match=message):
        textbook(name, **kwargs)
