import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from torch import nn

import rlframe
from replaying import UNIT
from rlframe.spaces import Observations
from toy_envs import Spaces


def image(*shape):
    return Box(0, 255, shape, np.uint8)


def network(config, space, **shape):
    shape = rlframe.NetworkShape(observations=Observations(space), outputs=2, **shape)
    return rlframe.build("network", config).build(shape)


def layers(module, kind):
    return [layer for layer in module.modules() if isinstance(layer, kind)]


MIXED = Dict({"camera": image(6, 6, 3), "gear": Discrete(3), "speed": Box(-1, 1, (2,))})


@pytest.mark.parametrize(
    ("space", "channels"),
    [
        (Box(0, 1, (17,)), None),
        (Box(0, 1, (8, 17)), None),
        (image(4, 128), None),
        (Dict({"a": Discrete(3), "b": UNIT}), None),
        (image(40, 50), 1),
        (image(4, 84, 84), 4),
        (image(60, 40, 3), 3),
        (image(3, 60, 40), 3),
        (Box(0, 1, (17, 8, 8)), 17),
        (Box(0, 1, (7, 7, 20)), 20),
        (image(4, 12, 12, 3), 12),
        (Dict({"only": image(9, 9, 3)}), 3),
        (MIXED, 3),
    ],
    ids=lambda value: str(getattr(value, "shape", value)),
)
def test_the_default_puts_convolutions_on_images_alone(space, channels):
    module = network("auto", space, action_size=3)
    assert next((layer.in_channels for layer in layers(module, nn.Conv2d)), None) == channels
    assert module(torch.zeros(5, *Observations(space).shape), torch.zeros(5, 3)).shape == (5, 2)


def test_cnn_on_atari_frames_is_the_network_of_the_dqn_paper():
    shapes = [tuple(layer.weight.shape) for layer in layers(network("cnn", image(4, 84, 84)), nn.Conv2d | nn.Linear)]
    assert shapes == [(32, 4, 8, 8), (64, 32, 4, 4), (64, 64, 3, 3), (512, 3136), (2, 512)]


@pytest.mark.parametrize("stack", [(), (2,)])
def test_channels_first_and_last_are_the_same_picture(stack):
    first, last = network("cnn", image(*stack, 3, 8, 9)), network("cnn", image(*stack, 8, 9, 3))
    last.load_state_dict(first.state_dict())
    obs = torch.randn(2, *stack, 3, 8, 9, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(first(obs), last(obs.movedim(-3, -1)))


def test_the_parts_of_a_dict_reach_their_own_encoders():
    encoder, camera = network("auto", MIXED).encoder, np.arange(108, dtype=np.uint8).reshape(6, 6, 3)
    features = encoder(torch.tensor(Observations(MIXED).encode([{"camera": camera, "gear": 1, "speed": [0.5, -1]}])))
    torch.testing.assert_close(features[:, :256], encoder.encoders[0](torch.tensor(camera[None]).float()))
    assert features[0, 256:].tolist() == [0, 1, 0, 0.5, -1]


@pytest.mark.parametrize(
    ("options", "gain", "between"),
    [
        ({}, None, [nn.ReLU]),
        ({}, 1.0, [nn.Tanh]),
        ({"layer_norm": True, "activation": "elu"}, None, [nn.LayerNorm, nn.ELU]),
    ],
)
def test_what_follows_a_hidden_layer(options, gain, between):
    module = network({"name": "mlp", "hidden": [4]} | options, UNIT, output_gain=gain)
    assert list(map(type, module.layers)) == [nn.Linear, *between, nn.Linear]


@pytest.mark.parametrize(
    ("config", "space", "message"),
    [
        ("cnn", UNIT, r"agent.network: cnn needs one Box with 2 to 4 axes.*\[1\]"),
        ("cnn", MIXED, "use auto"),
        ({"name": "cnn", "convolutions": [[4, 3, 2], [4, 4, 1]]}, image(8, 8), r"convolutions.1: .*4.*3x3"),
    ],
)
def test_a_network_that_does_not_fit_is_refused(config, space, message):
    with pytest.raises(rlframe.InputError, match=message):
        network(config, space)


@pytest.mark.parametrize(
    ("agent", "actions"),
    [({"name": "ppo", "rollout_steps": 8, "epochs": 1}, Discrete(2)), ({"name": "sac", "warmup_steps": 12}, UNIT)],
    ids=["ppo", "sac"],
)
def test_agents_of_both_families_take_a_dict_with_an_image(agent, actions, caplog):
    config = {"agent": agent | {"batch_size": 8, "network": {"hidden": [8]}}, "steps": 16, "eval": {"episodes": 0}}
    run = rlframe.train(config, env=lambda: Spaces(MIXED, actions))
    assert actions.contains(rlframe.load_policy(run)(MIXED.sample()))
    assert any("loss" in name for name in run.metrics[-1])
    assert not caplog.messages


class Spot(gym.Env):
    """Pays 1 for naming the quarter of a noisy picture in which a bright pixel lies."""

    observation_space, action_space = image(8, 8, 1), Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.picture = self.np_random.integers(30, size=(8, 8, 1), dtype=np.uint8)
        row, column = self.np_random.integers(8, size=2)
        self.picture[row, column], self.quarter = 255, 2 * (row // 4) + column // 4
        return self.picture, {}

    def step(self, action):
        return self.picture, float(action == self.quarter), True, False, {}


def test_a_cnn_learns_from_pixels():
    agent = {"name": "dqn", "network": {"name": "cnn", "hidden": [32]}, "lr": 3e-3, "warmup_steps": 100, "epsilon": 1}
    config = {"env": {"num_envs": 4}, "agent": agent | {"batch_size": 32}, "steps": 1500, "eval": {"episodes": 100}}
    assert rlframe.train(config, env=Spot).evaluation.mean_return >= 0.95


@pytest.mark.parametrize(
    ("config", "space"),
    [
        ("mlp", MIXED),
        ("auto", MIXED),
        ({"name": "auto", "convolutions": [], "features": None}, MIXED),
        ("cnn", Box(0, 255, (4, 40, 40), np.uint8)),
    ],
)
def test_the_size_of_a_network_is_known_before_it_is_built(config, space):
    spec = rlframe.build("network", config)
    shape = rlframe.NetworkShape(observations=Observations(space), outputs=2, action_size=3)
    module, outputs = spec.build(shape), []
    for layer in module.modules():
        if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d):
            layer.register_forward_hook(lambda layer, inputs, output: outputs.append(output.numel()))
    module(torch.zeros(1, *shape.observations.shape), torch.zeros(1, 3))
    assert spec.least_size(shape) == (sum(weights.numel() for weights in module.parameters()), sum(outputs))
