"""Eager torch is the reference: every faster way must give its results."""

import random

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from torch import nn

import rlframe
from rlframe.deep import Adam, Executor, follow, target_of
from runs import SMALL_PPO, SMALL_SAC

DEVICE = torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")


class Learner:
    def __init__(self, layers, eager):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self.network = nn.Sequential(nn.Linear(4, 8), *layers(), nn.Linear(8, 2)).to(DEVICE)
        self.target, self.lr = target_of(self.network), torch.tensor(1e-2, device=DEVICE)
        self.optimizer = Adam(self.network.parameters(), self.lr, eps=1e-3, max_norm=0.5)
        self.executor = Executor(self, DEVICE, seed=0, eager=eager)
        self.step = self.executor.compile("update", self.update)

    def update(self, x, *, sync=False):
        loss = (self.network(x) - self.target(x) - self.extra(x)).square().mean()
        self.optimizer.minimize(loss)
        if sync:
            follow(self.target, self.network, 0.5)
        return {"loss": loss}

    def extra(self, x):
        return x[:, :2] + torch.randn_like(x[:, :2])

    def between(self, index):
        self.lr.fill_(1e-2 / (1 + index))

    def losses(self):
        rng, losses = np.random.default_rng(0), []
        for index in range(20):
            self.between(index)
            losses.append(self.step(rng.normal(size=(5 + index % 2, 4)), sync=index % 3 == 0)["loss"])
        return losses

    @property
    def choices(self):
        return set(self.executor.choices["update"].values())


@pytest.mark.parametrize(
    "layers",
    [
        lambda: [nn.Tanh()],
        lambda: [nn.ReLU(inplace=True), nn.LayerNorm(8), nn.GELU()],
        lambda: [nn.BatchNorm1d(8), nn.SiLU()],
        lambda: [nn.Dropout(0.3), nn.ELU()],
        lambda: [nn.Unflatten(1, (2, 4)), nn.Conv1d(2, 2, 3, padding=1), nn.Softmax(2), nn.Flatten()],
    ],
    ids=["tanh", "layer norm", "batch norm", "dropout", "convolution"],
)
def test_a_replay_equals_eager_over_many_updates(layers):
    fast, eager = Learner(layers, eager=False), Learner(layers, eager=True)
    assert fast.losses() == pytest.approx(eager.losses(), rel=1e-4)
    assert fast.choices == {"replay"}
    torch.testing.assert_close(fast.target.state_dict(), eager.target.state_dict(), atol=1e-5, rtol=1e-4)


class ReadsAValue(Learner):
    def extra(self, x):
        return x[:, :2] * (2 if x.sum() > 0 else -1)


class GoesThroughNumpy(Learner):
    def extra(self, x):
        return x.new_tensor(np.sin(x.cpu().numpy()[:, :2]))


class SelectsRows(Learner):
    def extra(self, x):
        return x[x > 0].sum()


class CountsItsCalls(Learner):
    calls = 0

    def extra(self, x):
        self.calls += 1
        return self.calls


class ReadsAChangingNumber(Learner):
    def between(self, index):
        self.weight = index // 8

    def extra(self, x):
        return self.weight


class ReadsADefaultThatIsLaterReplaced(Learner):
    weight = 0

    def between(self, index):
        if index == 10:
            self.weight = 3

    def extra(self, x):
        return self.weight


class ReadsAChangingDict(Learner):
    def between(self, index):
        self.options = getattr(self, "options", {})
        self.options["weight"] = index // 8

    def extra(self, x):
        return self.options["weight"]


class DrawsFromNumpy(Learner):
    def between(self, index):
        self.rng = getattr(self, "rng", None) or np.random.default_rng(1)

    def extra(self, x):
        return self.rng.normal()


class HasALayerThatChanges(Learner):
    def between(self, index):
        self.network[1].negative_slope = index // 8


class HasALayerThatReplacesItsBuffer(Learner):
    def between(self, index):
        for network in (self.network, self.target):
            network.register_buffer("offset", torch.tensor(float(index // 8), device=DEVICE))

    def extra(self, x):
        return self.network.offset


class AddsToALiteral(Learner):
    def extra(self, x):
        total = x.new_tensor(0.0)
        total += x.mean()
        return total


class RebindsItsWeights(Learner):
    def between(self, index):
        if index == 10:
            self.target[0].weight.data = 2 * self.target[0].weight.data


class SwapsALayer(Learner):
    def between(self, index):
        if index == 10:
            self.network[1] = nn.Tanh()


class AddsAHook(Learner):
    def between(self, index):
        if index == 10:
            self.network[1].register_forward_hook(lambda layer, inputs, output: 3 * output)


class CallsAnObjectWithState(Learner):
    class Ramp:
        value = 0

        def __call__(self):
            return self.value

    def between(self, index):
        self.ramp = getattr(self, "ramp", None) or self.Ramp()
        self.ramp.value = index // 8

    def extra(self, x):
        return self.ramp()


class ReadsAnAttributeThatComesLater(Learner):
    def between(self, index):
        if index == 10:
            self.weight = 3

    def extra(self, x):
        return getattr(self, "weight", 0)


class DrawsFromTheGlobalGenerator(Learner):
    def between(self, index):
        random.seed(index)

    def extra(self, x):
        return random.random()


@pytest.mark.parametrize("kind", Learner.__subclasses__())
def test_what_a_recording_would_freeze_runs_eagerly(kind, caplog):
    fast, eager = kind(lambda: [nn.LeakyReLU()], eager=False), kind(lambda: [nn.LeakyReLU()], eager=True)
    assert fast.losses() == pytest.approx(eager.losses(), rel=1e-4)
    assert "replay" not in fast.choices
    assert f"{kind.__name__}.update runs eagerly" in caplog.text


def test_ever_new_shapes_do_not_pile_up_recordings():
    learner = Learner(list, eager=False)
    for size in range(1, 30):
        learner.step(np.ones((size, 4)))
    assert len(learner.step.replays) == len(learner.executor.choices["update"]) == 8


def test_results_are_copies():
    double = Executor(object(), DEVICE, seed=0).compile("double", lambda x: 2 * x)
    first, second = double(np.ones(2)), double(np.zeros(2))
    assert (first.tolist(), second.tolist()) == ([2, 2], [0, 0])


MOVING = {"lr": {"start": 3e-3, "end": 0}, "normalize_obs": True}


@pytest.mark.parametrize(
    ("env", "agent"),
    [
        (
            "CartPole-v1",
            SMALL_PPO | MOVING | {"clip": {"start": 0.05, "end": 0}, "entropy_weight": {"start": 1, "end": 0}},
        ),
        ("Pendulum-v1", SMALL_PPO | MOVING),
        ("Pendulum-v1", SMALL_SAC | MOVING),
    ],
    ids=["ppo, discrete", "ppo, continuous", "sac"],
)
def test_a_whole_run_equals_its_eager_twin(env, agent, caplog):
    config = {"env": env, "agent": agent, "steps": 200, "eval": {"episodes": 0}, "device": str(DEVICE)}
    fast, eager = (
        load_file(rlframe.train(config, [f"executor={way}"]).path / "policy.safetensors") for way in ("auto", "eager")
    )
    torch.testing.assert_close(fast, eager, atol=1e-4, rtol=1e-3)
    assert not caplog.messages
