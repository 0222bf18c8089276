import gymnasium
import numpy as np
import pytest

from rlframe import FiniteMDP, InputError
from rlframe.mdp import evaluate_policy


def make(name, **kwargs):
    return gymnasium.make(f"rlframe_plugins.envs.aliased:rlframe/{name}-v0", **kwargs)


@pytest.mark.parametrize(("right", "value"), [(2 - 2**0.5, -11.656854), (0.95, -44.210526), (0.05, -82.105263)])
def test_the_short_corridor_has_the_textbook_values(right, value):
    model = FiniteMDP.from_env(make("ShortCorridor", aliased=False))
    assert evaluate_policy(model, [[1 - right, right]] * 4, 1).expected_return == pytest.approx(value)


@pytest.mark.parametrize(("right", "value"), [(0.5, 0.774790), (0, 0.542), (1, 0.542)])
def test_in_the_aliased_gridworld_a_coin_beats_either_direction(right, value):
    up, east, down, west = np.eye(4)
    coin = right * east + (1 - right) * west
    model = FiniteMDP.from_env(make("AliasedGridworld", aliased=False))
    assert evaluate_policy(model, [east, coin, down, coin, west, up], 0.9).expected_return == pytest.approx(value)


def test_aliased_states_look_alike_from_the_first_observation_on():
    corridor, grid = make("ShortCorridor"), make("AliasedGridworld")
    assert [corridor.reset(seed=0)[0], *(corridor.step(action)[0] for action in (1, 0))] == [0, 0, 0]
    assert corridor.step(1)[1:3] == (-1, True)
    views = {(grid.reset(seed=seed)[0], grid.unwrapped.state) for seed in range(40)}
    assert views == {(0, 0), (1, 1), (2, 2), (1, 3), (3, 4)}


def test_a_planner_cannot_take_the_hidden_model_for_one_of_the_observations():
    with pytest.raises(InputError, match="no model describes it"):
        FiniteMDP.from_env(make("ShortCorridor"))
