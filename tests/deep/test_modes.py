"""The mode of a network when it acts, explores, gives a target and is updated."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from torch.nn import functional as F

import rlframe
from on_policy import CONTINUOUS, DISCRETE, OBSERVATIONS
from rlframe.spaces import Actions, Observations


class Noisy(nn.Linear):
    """As such layers are usually written: the noise is a buffer, and train mode switches it on."""

    def __init__(self, width):
        super().__init__(width, width)
        self.noise = nn.Buffer(torch.zeros(width, width))

    def forward(self, x):
        if not self.training:
            return super().forward(x)
        self.noise.normal_()
        return F.linear(x, self.weight + self.noise, self.bias)


class Centring(nn.Module):
    """Running statistics, in a layer that is not torch's."""

    def __init__(self, width):
        super().__init__()
        self.running_mean = nn.Buffer(torch.zeros(width))

    def forward(self, x):
        if not self.training:
            return x - self.running_mean
        self.running_mean.lerp_(x.detach().mean(0), 0.1)
        return x - x.mean(0)


class AlwaysNoisy(nn.Module):
    def forward(self, x):
        return x + torch.randn_like(x)


class OwnSwitch(nn.Module):
    """Its noise hangs on its override of ``train``, and it holds a layer that its author put in eval mode."""

    def __init__(self):
        super().__init__()
        self.noise, self.quiet = 1.0, nn.Dropout(0.9).eval()

    def train(self, mode=True):
        self.noise = float(mode)
        return super().train(mode)

    def forward(self, x):
        assert not self.quiet.training
        return x + 9 * self.noise * torch.randn_like(x)


class Remembers(nn.GRUCell):
    hidden = None

    def forward(self, x):
        self.hidden = super().forward(x, self.hidden).detach()
        return self.hidden


LAYERS = {
    "own switch": OwnSwitch,
    "remembers": lambda: Remembers(8, 8),
    "plain": nn.Tanh,
    "noisy": lambda: Noisy(8),
    "dropout": lambda: nn.Dropout(0.5),
    "batch norm": lambda: nn.BatchNorm1d(8),
    "own statistics": lambda: Centring(8),
    "frozen batch norm": lambda: nn.BatchNorm1d(8).eval(),
    "always noisy": AlwaysNoisy,
    "always batch statistics": lambda: nn.BatchNorm1d(8, track_running_stats=False),
}


class Layered(nn.Sequential):
    def forward(self, *inputs):
        return super().forward(torch.cat(inputs, 1))


class With(rlframe.NetworkSpec):
    replayable = True
    layer: str

    def build(self, shape):
        first = nn.Linear(shape.observations.size + shape.action_size, 8)
        return Layered(first, LAYERS[self.layer](), nn.Linear(8, shape.outputs))


def agent_with(layer, config, actions=DISCRETE, executor="auto"):
    spec = rlframe.build("agent", config).model_copy(update={"network": With(layer=layer)})
    codecs = {"observations": Observations(OBSERVATIONS), "actions": Actions(actions)}
    seed = np.random.SeedSequence(0)
    return spec.build(rlframe.Context(**codecs, num_envs=1, steps=1000, seed=seed, executor=executor, threads=1))


def play(agent, steps):
    """The metrics of each update, on observations far from standard that drift."""
    rng, reports, no = np.random.default_rng(0), [], np.zeros(1, bool)
    for time in range(steps):
        obs = rng.normal(3 + time / 16, 2, (1, 3)).astype(np.float32)
        step = rlframe.Transition(obs, agent.act(obs, explore=True), rng.normal(size=1), obs, ~no, no, np.zeros(1, int))
        reports.append(agent.observe(step))
    return list(filter(None, reports))


def layers_of(module):
    return [network[1] for network in module.modules() if isinstance(network, Layered)]


GREEDY = {"epsilon": 0, "warmup_steps": 0, "batch_size": 4, "buffer": {"capacity": 100}}
SEEN = np.ones((1, 3), np.float32)


@pytest.mark.parametrize("executor", ["auto", "eager"])
@pytest.mark.parametrize(("name", "layer"), [("dqn", "noisy"), ("c51", "noisy"), ("dqn", "own switch")])
def test_a_noisy_network_explores_and_is_evaluated_without_noise(name, layer, executor):
    agent = agent_with(layer, GREEDY | {"name": name}, executor=executor)
    assert {agent.act(SEEN, explore=True).item() for _ in range(100)} == {0, 1, 2}
    assert len({agent.act(SEEN, explore=False).item() for _ in range(100)}) == 1


@pytest.mark.parametrize(("layer", "live"), [("dropout", True), ("noisy", True), ("batch norm", False)])
def test_dropout_and_noise_are_live_in_targets(layer, live):
    agent = agent_with(layer, {"name": "sac", "buffer": {"capacity": 100}}, CONTINUOUS)
    first, again = (agent.target_critics.least(torch.ones(8, 3), torch.ones(8, 2)) for _ in range(2))
    assert torch.equal(first, again) != live


@pytest.mark.parametrize("layer", ["batch norm", "own statistics"])
def test_only_an_update_moves_running_statistics(layer):
    agent = agent_with(layer, GREEDY | {"name": "dqn", "train_every": 8})
    (own,), (target,) = layers_of(agent.policy), layers_of(agent.target_q)
    play(agent, 7)
    assert not own.running_mean.any()
    play(agent, 1)
    assert own.running_mean.all()
    assert not target.running_mean.any()


@pytest.mark.parametrize("config", [GREEDY | {"name": "dqn"}, {"name": "ppo", "rollout_steps": 8, "epochs": 1}])
def test_a_layer_that_its_author_put_in_eval_mode_stays_there(config):
    agent = agent_with("frozen batch norm", config)
    assert play(agent, 8)
    assert not layers_of(agent.policy)[0].running_mean.any()


def assert_learns_from_the_policy_that_acted(agent):
    """With a policy that stands still, the ratio is 1. It is to the policy as it acted, but for early statistics."""
    taken, old, act, learn = [], [], agent.act, agent.learn

    def noting(obs, **options):
        action = act(obs, **options)
        taken.append(agent.policy.distribution(agent.normalizer(torch.tensor(obs))).log_prob(torch.tensor(action)))
        return action

    agent.act, agent.learn = noting, lambda batch: old.extend(batch.log_prob) or learn(batch)
    reports = play(agent, 48)
    assert [report["approx_kl"] for report in reports] == pytest.approx([0] * 3, abs=1e-8)
    start = 16 if agent.spec.epochs > 1 else 0
    assert old[start:] == pytest.approx(torch.cat(taken[start:]).tolist(), abs=1e-4)


STILL = {"rollout_steps": 16, "lr": 0}


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("layer", ["plain", "own switch", "noisy", "dropout", "batch norm", "own statistics"])
def test_the_first_ratio_of_ppo_is_1(layer, shared):
    config = STILL | {"name": "ppo", "shared_network": shared, "batch_size": 8, "epochs": 2}
    assert_learns_from_the_policy_that_acted(agent := agent_with(layer, config, CONTINUOUS, "eager"))
    assert agent.normalizer.count == 48
    assert all(layer.running_mean.all() for layer in layers_of(agent.policy) if hasattr(layer, "running_mean"))


@pytest.mark.parametrize(
    "options",
    [
        {"name": "ppo"},
        {"name": "reinforce"},
        {"name": "vpg", "critic_first": True},
        {"name": "a2c"},
        {"name": "a3c"},
        {"name": "trpo", "max_kl": 1e-12, "cg_steps": 1},
    ],
    ids=lambda options: options["name"],
)
def test_every_on_policy_agent_learns_from_the_policy_that_acted(options):
    assert_learns_from_the_policy_that_acted(agent_with("batch norm", STILL | options, CONTINUOUS))


@pytest.mark.parametrize(("layer", "reason"), [("always noisy", "is random"), ("always batch statistics", "mixes the")])
@pytest.mark.parametrize("actions", [DISCRETE, CONTINUOUS, spaces.MultiDiscrete([2, 3])])
def test_a_policy_whose_ratio_cannot_be_1_is_refused(layer, reason, actions):
    with pytest.raises(rlframe.InputError, match=f"agent.network: {reason}.* even in eval mode"):
        agent_with(layer, {"name": "ppo"}, actions)


def test_a_policy_with_a_hidden_state_is_refused_for_that():
    with pytest.raises(rlframe.InputError, match=r"agent\.network: remembers earlier calls"):
        agent_with("remembers", {"name": "ppo"})


@pytest.mark.parametrize(("layer", "said"), [("dropout", True), ("noisy", True), ("batch norm", False)])
def test_an_on_policy_agent_says_that_it_switches_off_the_noise_of_its_policy_but_not_of_its_critic(
    layer, said, caplog
):
    agent = agent_with(layer, {"name": "ppo"})
    assert ("dropout and noise stay off" in caplog.text) == said
    assert layers_of(agent.critic)[0].training
