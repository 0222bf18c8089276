import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple

import rlframe
from runs import SMALL_PPO, SMALL_SAC, cli
from toy_envs import Spaces

PLACE = Box(990, 1010, (2,), np.float64)


def trained(agent, observation_space, action_space):
    def make():
        return Spaces(observation_space, action_space, lambda action: float(np.sum(action) % 3))

    return rlframe.train({"agent": agent, "steps": 200}, env=make)


@pytest.mark.parametrize(
    ("agent", "observation_space", "action_space", "inputs"),
    [
        (
            SMALL_SAC | {"normalize_obs": True},
            PLACE,
            Box(np.float32([0, 10]), np.float32([1, 20])),
            {"obs": lambda o: o},
        ),
        (
            SMALL_PPO,
            Dict(place=PLACE, tool=Discrete(3, start=1)),
            MultiDiscrete([3, 4], start=[-1, 2]),
            {"obs.place": lambda o: o["place"], "obs.tool": lambda o: o["tool"]},
        ),
        (
            "q_learning",
            Tuple([Discrete(3), Discrete(5, start=-2)]),
            MultiDiscrete([2, 3], start=[1, 0]),
            {"obs.0": lambda o: o[0], "obs.1": lambda o: o[1]},
        ),
    ],
    ids=["sac", "ppo", "tabular"],
)
def test_the_model_maps_raw_observations_to_ready_actions(agent, observation_space, action_space, inputs):
    run = trained(agent, observation_space, action_space)
    session, policy = onnxruntime.InferenceSession(rlframe.export(run)), rlframe.load_policy(run)
    observation_space.seed(1)
    for size in (1, 9):
        batch = [observation_space.sample() for _ in range(size)]
        (actions,) = session.run(["action"], {name: np.array(list(map(part, batch))) for name, part in inputs.items()})
        assert actions.dtype == action_space.dtype
        assert np.allclose(actions, [policy(obs) for obs in batch], atol=1e-4)


def test_independent_learners_are_not_mixed_into_one_model():
    run = rlframe.train(
        None, ["env=FrozenLake-v1", "env.num_envs=2", "agent=sarsa", "agent.independent=true", "steps=9"]
    )
    with pytest.raises(rlframe.InputError, match="independent learners"):
        rlframe.export(run)


def test_a_masked_policy_takes_its_mask():
    run = rlframe.train({"env": "Taxi-v4", "agent": SMALL_PPO, "steps": 40, "eval": {"episodes": 0}})
    assert cli("export", run.path, "--out", "taxi.onnx").exit_code == 0
    obs, _ = gym.make("Taxi-v4").reset(seed=0)
    inputs = {"obs": np.full(6, obs), "action_mask": np.eye(6, dtype=bool)}
    assert onnxruntime.InferenceSession("taxi.onnx").run(None, inputs)[0].tolist() == list(range(6))
