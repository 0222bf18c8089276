"""Copies of a model env share the model, unless it could differ."""

import gc
import weakref

import gymnasium as gym
import numpy as np
import pytest

from rlframe.mdp import FiniteMDP, Problem
from rlframe_plugins.envs.forest import Forest


def made(name, **kwargs):
    return gym.make(f"rlframe/{name}-v0", **kwargs).unwrapped


@pytest.mark.parametrize(("name", "kwargs"), [("DynaMaze", {}), ("Tiger", {}), ("Model", {"env": "FrozenLake-v1"})])
def test_copies_share_the_model_and_its_tables(name, kwargs):
    one, other = made(name, **kwargs), made(name, **kwargs)
    assert one.model is other.model
    assert one._sampler is other._sampler


def test_the_last_copy_frees_the_model():
    model = weakref.ref(made("Forest", ages=77).model)
    gc.collect()
    assert model() is None


def test_each_copy_meets_a_change_in_its_own_time():
    early, late = made("BlockingMaze", change_at=1), made("BlockingMaze", change_at=1)
    before = early.model
    early.reset(seed=0), early.step(0)
    assert early.model is not before
    assert late.model is before


def test_other_settings_and_a_rewritten_file_give_another_model():
    envs = [made("Forest", ages=ages) for ages in (3, 4)]
    assert [env.model.num_states for env in envs] == [3, 4]
    for reward in 1, 2:
        FiniteMDP([[[1.0]]], [reward]).save("model.npz")
        envs.append(made("Model", mdp="model.npz"))
        assert envs[-1].model.rewards.item() == reward
        assert made("Model", mdp="model.npz").model is envs[-1].model


def test_a_model_that_may_be_drawn_at_random_is_not_shared():
    class Drawn(Problem):
        def model(self):
            return FiniteMDP([[[1.0]]], np.random.default_rng().random(1))

    class DrawnForest(Forest):
        model = Drawn.model

    lakes = [made("Model", env="FrozenLake-v1", kwargs={"map_name": None}) for _ in range(2)]
    for one, other in lakes, [Drawn.make(), Drawn.make()], [DrawnForest.make(), DrawnForest.make()]:
        assert one.model is not other.model
