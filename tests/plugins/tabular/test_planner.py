import numpy as np
import pytest

import rlframe


def train(env, **agent):
    return rlframe.train({"env": env, "agent": {"name": "planner", **agent}, "steps": 50}, progress=False)


@pytest.mark.parametrize(
    ("env", "gamma", "best"),
    [
        ("CliffWalking-v1", 0.99, -13),
        ({"id": "rlframe/WindyGridworld-v0", "vector": "native", "num_envs": 2}, 1, -15),
        ({"id": "FrozenLake8x8-v1", "kwargs": {"is_slippery": False}}, 1, 1),
    ],
)
def test_the_saved_planner_earns_the_optimum(env, gamma, best):
    assert rlframe.evaluate(train(env, gamma=gamma).path, episodes=2).mean_return == best


def test_the_planner_obeys_a_mask_that_is_stricter_than_the_model():
    policy = rlframe.load_policy(train("CliffWalking-v1").path)
    assert policy(36) == 0
    assert policy(36, mask=np.array([0, 1, 1, 0], bool)) == 2


def test_a_planner_whose_solver_stops_early_does_not_act():
    with pytest.raises(rlframe.RunError, match="did not converge"):
        train("FrozenLake-v1", solver={"name": "value_iteration", "max_iterations": 3})


def test_an_env_without_a_model_is_refused():
    with pytest.raises(rlframe.InputError, match="has no model"):
        train("Blackjack-v1")
