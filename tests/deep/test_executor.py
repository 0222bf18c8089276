"""Eager torch is the reference: every faster way must give its results."""

import cProfile
import gc
import random
import sys
from argparse import Namespace
from copy import deepcopy
from functools import cached_property

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from torch import distributed, nn
from torch.distributions import Beta, Categorical, Normal, TanhTransform, TransformedDistribution, kl_divergence
from torch.nn.functional import dropout, one_hot
from torch.nn.utils import parameters_to_vector, vector_to_parameters
from torch.utils.checkpoint import checkpoint

import rlframe
from rlframe.deep import Executor, follow, target_of
from rlframe.deep.executor import examining
from runs import SMALL_PPO, SMALL_SAC

DEVICE = torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")


class Learner:
    calls_alike = False
    """Whether every call has the same shape and flags."""

    def __init__(self, layers, eager, replayable=True):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self.network = nn.Sequential(nn.Linear(4, 8), *layers(), nn.Linear(8, 2)).to(DEVICE)
        self.target, self.lr = target_of(self.network), torch.tensor(1e-2, device=DEVICE)
        self.optimizer = rlframe.build("optimizer", {"name": "adam", "eps": 1e-3}).build(
            [*self.network.parameters()], self.lr, 0.5
        )
        self.executor = Executor(self, DEVICE, seed=0, eager=eager, replayable=replayable)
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
            phase = 0 if self.calls_alike else index
            losses.append(self.step(rng.normal(size=(5 + phase % 2, 4)), sync=phase % 3 == 0)["loss"])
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


class Scale:
    def __init__(self):
        self.weight = torch.tensor(2.0)
        self.executor = Executor(self, torch.device("cpu"), seed=0, replayable=True)
        self.apply = self.executor.compile("apply", self.scaled)

    def scaled(self, x):
        return self.weight * x.sum()


def test_a_deep_copy_replays_on_its_own_tensors():
    original = Scale()
    for _ in range(4):
        original.apply(np.ones(1))
    twin = deepcopy(original)
    twin.weight += 1
    assert [twin.apply(np.full(1, x)) for x in (2, 3, 4)] == [6, 9, 12]
    assert original.apply(np.ones(1)) == 2


class Unrecordable(Learner):
    """The first two calls show that it cannot be replayed."""

    named = "test_executor.py:"


class ReadsAValue(Unrecordable):
    def extra(self, x):
        return x[:, :2] * (2 if x.sum() > 0 else -1)


class GoesThroughNumpy(Unrecordable):
    def extra(self, x):
        return x.new_tensor(np.sin(x.cpu().numpy()[:, :2]))


class SelectsRows(Unrecordable):
    def extra(self, x):
        return x[x > 0].sum()


class CountsClasses(Unrecordable):
    def extra(self, x):
        return one_hot((x[:, 0] > 0).long()).sum()


class AddsToALiteral(Unrecordable):
    def extra(self, x):
        total = x.new_tensor(0.0)
        total += x.mean()
        return total


class CheckpointsDropout(Unrecordable):
    def extra(self, x):
        return checkpoint(lambda x: dropout(self.network(x), 0.5), x, use_reentrant=False)


class HasABackwardInNumpy(Unrecordable):
    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x.sin()

        @staticmethod
        def backward(context, gradient):
            return gradient * gradient.new_tensor(np.cos(context.saved_tensors[0].detach().cpu().numpy()))

    def extra(self, x):
        return self.Sine.apply(self.network(x))


class HasItsOwnGenerator(Unrecordable):
    def between(self, index):
        self.generator = getattr(self, "generator", None) or torch.Generator(DEVICE).manual_seed(1)

    def extra(self, x):
        return torch.rand(2, generator=self.generator, device=DEVICE)


class SeedsTorch(Unrecordable):
    def extra(self, x):
        torch.manual_seed(3)
        return torch.rand_like(x[:, :2])


class UsesComplexNumbers(Unrecordable):
    def extra(self, x):
        return torch.fft.fft(x).conj().imag[:, :2]


class ReadsANumberThatAlwaysChanges(Unrecordable):
    def between(self, index):
        self.weight = index

    def extra(self, x):
        return self.weight


class CountsItsCalls(Unrecordable):
    named, calls = "it changes CountsItsCalls.calls", 0

    def extra(self, x):
        self.calls += 1
        return self.calls // 15


class CountsInItsClass(Unrecordable):
    named = "it reads CountsInItsClass.calls, which changes"

    def between(self, index):
        if not index:
            CountsInItsClass.calls = 0

    def extra(self, x):
        CountsInItsClass.calls += 1
        return self.calls // 15


class CountsInAClosure(Unrecordable):
    named = "it reads calls, which changes"

    def between(self, index):
        calls = 0

        def extra(x):
            nonlocal calls
            calls += 1
            return calls // 15

        self.extra = self.extra if index else extra


COUNTED = []


class CountsInAGlobal(Unrecordable):
    named = "it reads COUNTED, which changes"

    def between(self, index):
        if not index:
            COUNTED.clear()

    def extra(self, x):
        COUNTED.append(None)
        return len(COUNTED) // 15


class SeldomDrawsFromNumpy(Unrecordable):
    named = "it changes SeldomDrawsFromNumpy.rng"

    def between(self, index):
        self.rng = getattr(self, "rng", None) or np.random.default_rng(1)

    def extra(self, x):
        return float(self.rng.random() < 0.1)


class DrawsFromTheGlobalGenerator(Unrecordable):
    named = "global generator"

    def between(self, index):
        random.seed(index)

    def extra(self, x):
        return random.random()


class Replayable(Learner):
    """It replays, though it may have to be recorded again."""


class PenalisesItsLinearLayers(Replayable):
    def extra(self, x):
        return sum(layer.weight.square().sum() for layer in self.network.modules() if type(layer) is nn.Linear)


class RebindsItsTarget(Replayable):
    def between(self, index):
        if index == 11:
            self.target[0].weight.data = 2 * self.target[0].weight.data


class RebindsItsWeights(Replayable):
    def between(self, index):
        if index == 11:
            vector_to_parameters(2 * parameters_to_vector(self.network.parameters()), self.network.parameters())


class RebindsWhatItReadsThroughData(Replayable):
    def between(self, index):
        self.offset = getattr(self, "offset", nn.Parameter(torch.zeros(2, device=DEVICE)))
        if index == 11:
            self.offset.data = torch.ones(2, device=DEVICE)

    def extra(self, x):
        return self.offset.data


class FreezesALayerForAWhile(Replayable):
    def between(self, index):
        self.network[0].requires_grad_(not 5 <= index < 13)


class FillsACache(Replayable):
    @cached_property
    def offset(self):
        return torch.arange(2.0, device=DEVICE)

    def extra(self, x):
        return self.offset


class SwitchesModes(Replayable):
    layers = staticmethod(lambda: [nn.LayerNorm(8), nn.Dropout(0.2), nn.BatchNorm1d(8)])

    def extra(self, x):
        self.network.eval()
        output = self.network(x)
        self.network.train()
        return output / 2


class FreezesInsideTheUpdate(Replayable):
    def extra(self, x):
        for weight in self.network.parameters():
            weight.requires_grad = False
        output = self.network(x)
        self.network.requires_grad_(True)
        return output / 2


class Recurrent(nn.Module):
    def __init__(self, cell):
        super().__init__()
        self.cell = cell(4, 4, num_layers=2, batch_first=True)

    def forward(self, x):
        return self.cell(x.unflatten(1, (2, 4)))[0].flatten(1)


class HasAGRU(Replayable):
    layers = staticmethod(lambda: [Recurrent(nn.GRU)])


class HasAnLSTM(Replayable):
    layers = staticmethod(lambda: [Recurrent(nn.LSTM)])


class MakesOneHots(Replayable):
    def extra(self, x):
        return one_hot(x[:, :2].argmax(1), 2)


class UsesDistributions(Replayable):
    def extra(self, x):
        output = self.network(x)
        normal, choice = Normal(output, output.exp()), Categorical(logits=output)
        beta, squashed = Beta(*output.exp().add(1).T), TransformedDistribution(normal, TanhTransform(cache_size=1))
        spread = normal.log_prob(normal.sample()) + squashed.log_prob(squashed.rsample())
        each = choice.log_prob(choice.sample()) + choice.entropy() + beta.log_prob(beta.rsample())
        return (spread + each[:, None] + kl_divergence(normal, Normal(0.0, 1.0))) / 10


class Drifting(Learner):
    """It changes unseen, after some calls were replayed."""

    named = "the result 'loss' differs"


class ReadsAChangingNumber(Drifting):
    def between(self, index):
        self.weight = index // 10

    def extra(self, x):
        return vars(self)["weight"]


class ReadsAChangingClassAttribute(Drifting):
    def between(self, index):
        type(self).weight = index // 10

    def extra(self, x):
        return type(self).weight


class CallsAChangingFunction(Drifting):
    def between(self, index):
        self.extra = lambda x, weight=index // 10: weight


class HasALayerThatChanges(Drifting):
    def between(self, index):
        self.network[1].negative_slope = index // 10


class HasALayerThatReplacesItsBuffer(Drifting):
    def between(self, index):
        if index % 10 == 0:
            for network in (self.network, self.target):
                network.register_buffer("offset", torch.tensor(float(index), device=DEVICE))

    def extra(self, x):
        return self.network.offset


class SwapsALayer(Drifting):
    def between(self, index):
        if index == 10:
            self.network[1] = nn.Tanh()


class AddsAHook(Drifting):
    def between(self, index):
        if index == 10:
            self.network[1].register_forward_hook(lambda layer, inputs, output: 3 * output)


class BeginsToDecayItsWeights(Drifting):
    named = "BeginsToDecayItsWeights.network.2.weight differs"

    def between(self, index):
        self.late = index >= 10

    def update(self, x, **flags):
        metrics = super().update(x, **flags)
        if vars(self)["late"]:
            self.network[2].weight.data.mul_(0.9)
        return metrics


class BeginsToWriteElsewhere(Drifting):
    named = "it now changes BeginsToWriteElsewhere.total"

    def between(self, index):
        self.late, self.total = index >= 10, getattr(self, "total", torch.zeros((), device=DEVICE))

    def extra(self, x):
        if vars(self)["late"]:
            self.total.data.add_(1)
        return 0


KNOBS = Namespace(late=False)


class NamesWhatChanges(Learner):
    """No audit falls on the call that is different."""

    calls_alike = True


class CopiesItsTargetNowAndThen(NamesWhatChanges):
    named = "self.steps"

    def between(self, index):
        self.steps = index

    def due(self):
        return self.steps % 11 == 10

    def update(self, x, **flags):
        return super().update(x, sync=self.due())


class ReadsAFlagThatIsSeldomSet(NamesWhatChanges):
    named = "KNOBS.late"

    def between(self, index):
        KNOBS.late = index == 10

    def extra(self, x):
        return float(KNOBS.late)


class KeepsACountInADict(NamesWhatChanges):
    named = "self.counts"

    def between(self, index):
        self.counts = {"episodes": index // 5}

    def extra(self, x):
        return float(self.counts["episodes"] == 2)


def twins(kind, **options):
    """One that may replay, and the losses and final weights of its eager twin."""
    layers = getattr(kind, "layers", lambda: [nn.LeakyReLU()])
    eager = kind(layers, eager=True)
    return kind(layers, eager=False, **options), outcome(eager)


def outcome(learner):
    losses = learner.losses()
    weights = parameters_to_vector([*learner.network.parameters(), *learner.target.parameters()])
    return losses + weights.tolist()


def close(numbers):
    return pytest.approx(numbers, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("kind", [kind for family in Learner.__subclasses__() for kind in family.__subclasses__()])
def test_without_a_promise_anything_is_right(kind, caplog):
    learner, wanted = twins(kind, replayable=False)
    assert outcome(learner) == wanted
    assert not learner.executor.choices
    assert len(caplog.messages) == 1


@pytest.mark.parametrize("kind", Unrecordable.__subclasses__())
def test_what_cannot_be_recorded_runs_eagerly_and_says_where(kind, caplog):
    learner, wanted = twins(kind)
    assert outcome(learner) == close(wanted)
    assert "replay" not in learner.choices
    assert f"{kind.__name__}.update runs eagerly" in caplog.text
    assert all(kind.named in message for message in caplog.messages)


@pytest.mark.parametrize("kind", NamesWhatChanges.__subclasses__())
def test_code_that_names_a_changing_number_runs_eagerly_and_says_where(kind, caplog):
    learner, wanted = twins(kind)
    assert outcome(learner) == close(wanted)
    (message,) = caplog.messages
    assert f"it reads {kind.named}, which changes ({__file__}:" in message


def test_a_callback_of_the_garbage_collector_is_no_part_of_the_function():
    collections, thresholds = [], gc.get_threshold()
    gc.callbacks.append(lambda phase, _: collections.append(phase))
    gc.set_threshold(50)
    try:
        (learner := Learner(list, eager=False)).losses()
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.pop()
    assert collections
    assert learner.choices == {"replay"}


def test_a_recording_leaves_a_profiler_running():
    with cProfile.Profile() as profile:
        Learner(list, eager=False).losses()
        random.getrandbits(1)
    assert any("getrandbits" in str(entry.code) for entry in profile.getstats())


@pytest.mark.parametrize("kind", Drifting.__subclasses__())
def test_outside_code_does_not_excuse_the_calls_before_it(kind):
    learner, _ = twins(kind)
    learner.calls_alike, between = True, learner.between

    def hook(index):
        between(index)
        if index == 13:
            with learner.executor.lent():
                learner.note = 1

    learner.between = hook
    with pytest.raises(rlframe.RunError, match=r"at call 13: .* after call 8 may be wrong"):
        learner.losses()


@pytest.mark.parametrize("kind", Replayable.__subclasses__())
def test_everyday_code_replays(kind, caplog):
    if DEVICE.type == "cuda" and kind in (UsesDistributions, FillsACache, FreezesALayerForAWhile):
        pytest.skip("a CUDA graph can neither validate nor change Python state")
    learner, wanted = twins(kind)
    assert outcome(learner) == close(wanted)
    assert learner.choices == {"replay"}
    assert not caplog.messages


@pytest.mark.parametrize("kind", Drifting.__subclasses__())
def test_a_promise_that_is_broken_later_stops_at_the_next_audit(kind):
    learner, _ = twins(kind)
    learner.calls_alike = True
    with pytest.raises(rlframe.RunError, match=f"at call 16: {kind.named}.* after call 8 may be wrong"):
        learner.losses()


@pytest.mark.parametrize("kind", Drifting.__subclasses__())
def test_the_same_change_by_outside_code_just_takes_effect(kind, caplog):
    learner, wanted = twins(kind)
    between = learner.between

    def hook(index):
        with learner.executor.lent():
            between(index)

    learner.between = hook
    assert outcome(learner) == close(wanted)
    assert learner.choices == {"replay"}
    assert not caplog.messages


@pytest.mark.parametrize("kind", Drifting.__subclasses__())
def test_an_examination_audits_every_call_and_reports(kind, caplog):
    with examining() as findings:
        learner, wanted = twins(kind, replayable=False)
    assert outcome(learner) == close(wanted)
    assert all(finding.mismatch and finding.reason for finding in findings)
    assert {(finding.owner, finding.function) for finding in findings} == {(kind.__name__, "update")}
    assert not caplog.messages


def test_a_change_by_outside_code_is_not_hidden_by_more_outside_code():
    learner, wanted = twins(ReadsAChangingNumber)
    between = learner.between

    def hook(index):
        with learner.executor.lent():
            between(index)
            with learner.executor.lent():
                pass

    learner.between = hook
    assert outcome(learner) == close(wanted)


def test_what_is_recorded_anew_at_every_call_turns_eager(caplog):
    class Rebinds(Learner):
        def between(self, index):
            self.target[0].weight.data = self.target[0].weight.data + 0.01

    learner, _ = twins(Rebinds)
    learner.calls_alike = True
    learner.losses()
    assert "keeps changing" in caplog.text
    assert "replay" not in learner.choices


def test_a_distribution_still_validates_in_a_replay():
    executor = Executor(object(), torch.device("cpu"), seed=0, replayable=True)
    entropy = executor.compile("entropy", lambda scale: Normal(0 * scale, scale).entropy())
    for _ in range(2):
        entropy(np.ones(2))
    with pytest.raises(RuntimeError, match=r"invalid argument or value \(.*test_executor.py:"):
        entropy(-np.ones(2))


def test_an_all_reduce_is_never_dropped(tmp_path, monkeypatch, caplog):
    def averaged(x):
        distributed.all_reduce(total := x.clone())
        return total

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    distributed.init_process_group("gloo", store=distributed.FileStore(str(tmp_path / "store")), rank=0, world_size=1)
    try:
        reduce = Executor(object(), torch.device("cpu"), seed=0, replayable=True).compile("reduce", averaged)
        assert reduce(np.ones(2)).tolist() == [1, 1]
    finally:
        distributed.destroy_process_group()
    assert "c10d::allreduce_ is not an operation that the executor knows" in caplog.text
    with pytest.raises(ValueError, match="process group"):  # So the second call reaches it too.
        reduce(np.ones(2))


@pytest.mark.skipif(DEVICE.type == "cuda", reason="a GPU has no lowering")
def test_an_error_while_lowering_means_eager(monkeypatch, caplog):
    monkeypatch.setattr("rlframe.deep.executor.tape.lower", lambda *_: 1 / 0)
    learner, wanted = twins(Learner)
    assert outcome(learner) == wanted
    assert "ZeroDivisionError" in caplog.text


def test_a_function_first_called_under_inference_mode_works_outside_it():
    learner, wanted = twins(Learner)
    step, first = learner.step, iter([True] * 4)

    def call(*arrays, **flags):
        with torch.inference_mode(next(first, False)):
            return step(*arrays, **flags)

    learner.step = call
    assert outcome(learner) == close(wanted)
    assert learner.choices == {"replay"}


def test_ever_new_shapes_do_not_pile_up_recordings():
    learner = Learner(list, eager=False)
    for size in range(1, 30):
        learner.step(np.ones((size, 4)))
    assert len(learner.step.replays) == len(learner.executor.choices["update"]) == 8


def test_results_are_copies():
    double = Executor(object(), DEVICE, seed=0, replayable=True).compile("double", lambda x: 2 * x)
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
