"""A resume restores all state with its types, or the state is refused by name."""

import enum
import random
import sys
import warnings
from collections import Counter, OrderedDict, defaultdict, deque
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn, optim
from torch.optim import lr_scheduler as schedulers

from rlframe import InputError, Stateful
from rlframe.interfaces.state import capture, restore
from rlframe.run import store


class Holder(Stateful):
    def __init__(self, **attributes):
        vars(self).update(attributes)


class OwnState:
    """As an env saves itself."""

    def __init__(self, value=None):
        self.value = value

    def state_dict(self):
        return {"value": self.value}

    def load_state_dict(self, state):
        assert list(state) == ["value"]
        self.value = state["value"]


class Memory(NamedTuple):
    h: object
    c: object


@dataclass(slots=True)
class Step:
    obs: object


class Phase(enum.IntEnum):
    WARM = 1


@pytest.fixture
def carried(tmp_path):
    def carry(one, other):
        store.save(tmp_path / "state", "checkpoint", capture(one, "one"))
        return restore(other, store.load(tmp_path / "state", "checkpoint"))

    return carry


def described(value):
    """Tells apart any two values that differ in type or content, at any depth."""
    if isinstance(value, dict):
        inner = [(described(key), described(item)) for key, item in value.items()]
        return type(value), inner, getattr(value, "default_factory", None)
    if isinstance(value, list | tuple | deque):
        return type(value), list(map(described, value)), getattr(value, "maxlen", None)
    if isinstance(value, Step):
        return Step, described(value.obs)
    return type(value), getattr(value, "dtype", None), getattr(value, "shape", None), repr(value)


DTYPES = torch.float32, torch.float64, torch.bfloat16, torch.float16, torch.complex64, torch.int64, torch.bool
LEAVES = st.one_of(
    st.none(),
    st.integers(),
    st.floats(),
    st.text("ab$.", max_size=2),
    st.sampled_from([b"ab", 1j, Phase.WARM, slice(1, None), range(3), np.float32(2), torch.Size([2])]),
    st.builds(np.ones, st.sampled_from([(), (0,), (2, 1)]), st.sampled_from(["f4", "i1", "?", "c8", "i2,f4"])),
    st.builds(
        lambda shape, dtype: torch.ones(shape, dtype=dtype), st.sampled_from([(), (2,)]), st.sampled_from(DTYPES)
    ),
)
KEYS = st.one_of(st.text("ab$.", max_size=2), st.integers(0, 3), st.tuples(st.integers(0, 1), st.booleans()))
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        st.lists(inner, max_size=3).map(partial(deque, maxlen=4)),
        st.builds(Memory, inner, inner),
        st.builds(Step, inner),
        *(st.dictionaries(KEYS, inner, max_size=3).map(cls) for cls in (dict, OrderedDict, partial(defaultdict, list))),
    ),
    max_leaves=8,
)


@settings(max_examples=120, deadline=None, derandomize=True)
@given(VALUES)
def test_types_survive_at_any_depth(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "typed"
    for one, other in (Holder(value=value), Holder(value=None)), (OwnState(value), OwnState()):
        store.save(path, "checkpoint", capture(one, "one"))
        assert described(restore(other, store.load(path, "checkpoint")).value) == described(value)


def test_a_pair_that_began_as_none_comes_back_as_tensors(carried):
    h, c = carried(Holder(memory=(torch.ones(2), torch.zeros(2))), Holder(memory=None)).memory
    assert torch.equal(h, torch.ones(2))
    assert torch.equal(c, torch.zeros(2))


def test_an_array_or_a_tensor_that_changed_its_dtype_or_grew_is_not_squeezed_into_the_old_one(carried):
    one = Holder(mean=np.array([0.5]), seen=torch.ones(3), total=torch.tensor(0.5))
    other = carried(one, Holder(mean=np.array([0]), seen=torch.ones(0), total=torch.tensor(0)))
    assert described(vars(other)) == described(vars(one))


@pytest.mark.parametrize("make", [np.array, torch.tensor, list, lambda items: dict(enumerate(items))])
def test_two_names_of_one_value_part_if_they_had_parted_and_stay_one_if_not(carried, make):
    other = carried(Holder(h=make([1.0]), c=make([2.0])), Holder(h=(both := make([0.0])), c=both))
    assert (other.h[0], other.c[0]) == (1, 2)
    other = carried(Holder(h=(both := make([1.0])), c=both), Holder(h=(both := make([0.0])), c=both))
    assert other.h is other.c


@pytest.mark.parametrize(
    ("make", "draw"),
    [
        (np.random.default_rng, lambda rng: rng.random()),
        (np.random.RandomState, lambda rng: rng.normal()),
        (random.Random, lambda rng: rng.gauss(0, 1)),
        (lambda seed: torch.Generator().manual_seed(seed), lambda rng: torch.rand((), generator=rng)),
    ],
)
@pytest.mark.parametrize("began_as_none", [False, True])
def test_generators_go_on(carried, make, draw, began_as_none):
    draw((one := Holder(rng=make(0))).rng)
    other = carried(one, Holder(rng=None if began_as_none else make(1)))
    assert draw(other.rng) == draw(one.rng)


@dataclass(frozen=True)
class Bonus:
    counts: Counter = field(default_factory=Counter)

    def __call__(self):
        self.counts[7] += 1
        return self.counts[7]


def tally(seen):
    seen.append(0)
    return len(seen)


class Slotted(Stateful):
    __slots__ = ("count",)

    def __init__(self):
        self.count = 0

    def __call__(self):
        self.count += 1
        return self.count


class Sampler(Stateful):
    def __init__(self):
        self.space = spaces.Dict({"a": spaces.Discrete(10**6)}, seed=0)

    def __call__(self):
        return self.space.sample()


@pytest.mark.parametrize(
    "make", [Bonus, Slotted, Sampler, lambda: partial(tally, []), lambda: np.random.default_rng(0).normal]
)
def test_what_a_callable_holds_is_state(carried, make):
    (one := Holder(function=make())).function()
    assert carried(one, Holder(function=make())).function() == one.function()


def test_functions_in_containers_and_references_back_to_the_owner_stay(carried):
    def make(count):
        holder = Holder(stages=[np.tanh, count], named={"squash": np.tanh, "count": count}, part=Holder())
        holder.part.owner = holder
        return holder

    other = carried(make(1), make(0))
    assert (other.stages, other.named) == ([np.tanh, 1], {"squash": np.tanh, "count": 1})
    assert other.part.owner is other


class Layer(nn.Module):
    def __init__(self, envs=2):
        super().__init__()
        self.linear, self.dropout, self.gru = nn.Linear(2, 2), nn.Dropout(), nn.GRU(2, 2)
        self.calls, self.seen, self.memory = 0, set(), None
        self.register_buffer("noise", torch.randn(2), persistent=False)
        self.register_buffer("h", torch.zeros(envs, 2), persistent=False)
        self.register_buffer("first", None)

    def get_extra_state(self):
        return {"seen": tuple(self.seen)}

    def set_extra_state(self, state):
        self.seen = set(state["seen"])

    def used(self):
        self.calls, self.seen, self.first, self.dropout.p = 3, {4}, torch.ones(1), 0.25
        self.memory = (self.h.add_(1).clone(), self.h.clone())
        self.linear(self.noise).sum().backward()
        self.dropout.eval()
        self.linear.bias.requires_grad_(False)
        return self


def test_a_module_keeps_all_that_its_state_dict_leaves_out(carried):
    one, other = Layer().used(), Layer()
    noise = other.noise
    carried(one, other)
    assert (other.calls, other.seen, other.dropout.p) == (3, {4}, 0.25)
    assert (other.training, other.dropout.training) == (True, False)
    assert (other.linear.weight.requires_grad, other.linear.bias.requires_grad) == (True, False)
    assert other.noise is noise
    assert "noise" not in other.state_dict()
    torch.testing.assert_close(*([m.noise, m.first, m.memory, m.linear.weight.grad, m.gru(m.h)] for m in (one, other)))


def test_a_policy_keeps_counters_and_noise_but_not_what_belongs_to_the_training_envs():
    one, other = Holder(layer=Layer(envs=2).used()), Holder(layer=Layer(envs=5))
    other.load_state_dict(one._capture(["layer"]))
    assert other.layer.calls == 3
    assert torch.equal(other.layer.noise, one.layer.noise)
    assert torch.equal(other.layer.h, torch.zeros(5, 2))
    assert other.layer.memory is None
    assert other.layer.linear.weight.grad is None


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.utils.spectral_norm(nn.Linear(2, 2)),
        lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(2, 2)),
        lambda: nn.utils.parametrizations.orthogonal(nn.Linear(2, 2)),
        lambda: nn.TransformerEncoderLayer(2, 1, 4, dropout=0),
        lambda: nn.LSTM(2, 2),
        lambda: nn.BatchNorm1d(2),
    ],
)
def test_torchs_own_layers_go_on(carried, make):
    one, batch = make(), torch.randn(3, 2)
    one(batch)
    other = carried(one, make())
    torch.testing.assert_close(other(batch), one(batch), rtol=0, atol=0)


def test_a_module_may_hold_a_distribution(carried):
    one, other = nn.Identity(), nn.Identity()
    one.last, other.last = torch.distributions.Normal(torch.ones(2), 2.0), None
    assert torch.equal(carried(one, other).last.entropy(), one.last.entropy())


class Learner(Stateful):
    def __init__(self, optimizer, scheduler=None, dtype=torch.float32):
        sparse = optimizer is optim.SparseAdam
        self.layer = nn.Embedding(3, 2, sparse=sparse, _weight=torch.arange(6, dtype=dtype).view(3, 2))
        self.optimizer = optimizer(self.layer.parameters(), lr=0.1)
        self.scheduler = scheduler and scheduler(self.optimizer)

    def loss(self):
        self.optimizer.zero_grad()
        (loss := self.layer(torch.tensor([0, 2])).cos().sum()).backward()
        return loss

    def run(self, steps):
        for _ in range(steps):
            self.optimizer.step(self.loss)
            if self.scheduler:
                self.scheduler.step(*[1.0][: isinstance(self.scheduler, schedulers.ReduceLROnPlateau)])
        return self.layer.weight.tolist(), float(self.optimizer.param_groups[0]["lr"])


OPTIMIZERS = [cls for cls in vars(optim).values() if isinstance(cls, type) and optim.Optimizer in cls.__mro__[1:]]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_every_optimiser_of_torch_goes_on_exactly(carried, optimizer, dtype):
    (one := Learner(optimizer, dtype=dtype)).run(3)
    assert carried(one, Learner(optimizer, dtype=dtype)).run(3) == one.run(3)


def two(optimizer):
    return [schedulers.MultiStepLR(optimizer, [1, 5]), schedulers.ExponentialLR(optimizer, 0.9)]


SCHEDULERS = {
    "LambdaLR": {"lr_lambda": lambda step: 1 / (1 + step)},
    "MultiplicativeLR": {"lr_lambda": lambda step: 0.9},
    "StepLR": {"step_size": 2},
    "MultiStepLR": {"milestones": [2, 5]},
    "ConstantLR": {},
    "LinearLR": {},
    "ExponentialLR": {"gamma": 0.9},
    "PolynomialLR": {"total_iters": 9},
    "CosineAnnealingLR": {"T_max": 4},
    "CosineAnnealingWarmRestarts": {"T_0": 2, "T_mult": 2},
    "CyclicLR": {"base_lr": 0.01, "max_lr": 0.1, "step_size_up": 2},
    "OneCycleLR": {"max_lr": 0.1, "total_steps": 9},
    "ReduceLROnPlateau": {"patience": 3},
}
MAKERS = {name: partial(getattr(schedulers, name), **options) for name, options in SCHEDULERS.items()} | {
    "SequentialLR": lambda optimizer: schedulers.SequentialLR(optimizer, two(optimizer), [4]),
    "ChainedScheduler": lambda optimizer: schedulers.ChainedScheduler(two(optimizer)),
    "SWALR": partial(optim.swa_utils.SWALR, swa_lr=0.01),
}


def test_no_scheduler_of_torch_is_left_out():
    assert set(schedulers.__all__) - {"LRScheduler"} <= set(MAKERS)


@pytest.mark.parametrize("tensor_rate", [False, True])
@pytest.mark.parametrize("name", MAKERS)
def test_every_scheduler_of_torch_goes_on_exactly(carried, name, tensor_rate):
    def adam(parameters, lr):
        return optim.Adam(parameters, torch.tensor(lr) if tensor_rate else lr)

    with warnings.catch_warnings(action="ignore"):
        (one := Learner(adam, MAKERS[name])).run(3)
        assert carried(one, Learner(adam, MAKERS[name])).run(4) == one.run(4)


def test_an_optimiser_keeps_following_the_very_tensor_of_its_rate(carried):
    def make(rate):
        return Learner(lambda parameters, lr: optim.AdamW(parameters, rate))

    (one := make(torch.tensor(0.5))).run(2)
    other = carried(one, make(rate := torch.tensor(0.1)))
    assert other.optimizer.param_groups[0]["lr"] is rate
    assert rate == 0.5


def test_a_custom_optimiser_keeps_its_own_attributes(carried):
    class Counting(optim.SGD):
        calls = 0

        def step(self, closure):
            self.calls += 1
            return super().step(closure)

    (one := Learner(Counting)).run(2)
    assert carried(one, Learner(Counting)).optimizer.calls == 2


def test_format_1_state_of_torchs_objects_opens():
    """It had no types: numbers as text, tuples as lists, tensors as bare arrays, and nothing but a module's weights."""
    (one := Learner(optim.Adam)).run(2)
    state = deepcopy(one.optimizer.state_dict())
    moments = {"0": {name: tensor.numpy() for name, tensor in state["state"][0].items()}}
    old = {
        "layer": {"weight": one.layer.weight.detach().numpy().copy()},
        "optimizer": {"state": moments, "param_groups": [state["param_groups"][0] | {"betas": [0.9, 0.999]}]},
        "pair": [1, 2],
        "last": np.ones(2, np.float32),
        "(kinds)": {"pair": "tuple", "last": "tensor"},
    }
    (other := Learner(optim.Adam)).load_state_dict(old)
    assert other.run(2) == one.run(2)
    assert described((other.pair, other.last)) == described(((1, 2), torch.ones(2)))


def test_what_a_layer_holds_and_cannot_be_saved_is_refused_by_name_unless_it_is_transient():
    holder = Holder(net=nn.Sequential(nn.Identity()))
    holder.net[0].seen = {1}
    with pytest.raises(InputError, match=r"Holder\.net\.0\.seen is a set"):
        holder.state_dict()
    holder.net[0].transient = ("seen",)
    assert "seen" not in holder.state_dict()["net"]["(layers)"]["0"]


@pytest.mark.parametrize("value", [np.array([{}]), np.ma.array([1]), iter([]), {np.tanh: 1}, nn.LazyLinear(2)])
def test_what_cannot_be_saved_is_refused_by_name(value):
    with pytest.raises(InputError, match=r"Holder\.odd"):
        Holder(odd=value).state_dict()


@pytest.mark.parametrize(
    ("before", "now", "words"),
    [
        (nn.Linear(1, 1), None, r"Holder\.part cannot be restored: it was a Linear"),
        (nn.Linear(1, 1), nn.Linear(1, 2), r"Holder\.part\.\w+ was saved as float32"),
        (nn.Sequential(nn.Tanh()), nn.Sequential(), r"Holder\.part\.0 cannot be restored"),
        (Bonus(), None, r"Holder\.part cannot be restored: it was a Bonus"),
    ],
)
def test_what_a_new_object_has_no_place_for_is_refused_by_name(carried, before, now, words):
    with pytest.raises(InputError, match=words):
        carried(Holder(part=before), Holder(part=now))


def test_a_class_that_a_file_names_is_not_imported(tmp_path, monkeypatch):
    (tmp_path / "theirs.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    saved = Holder(memory=Memory(1, 2), step=Step(1)).state_dict()
    saved["memory"]["(class)"][0] = saved["step"]["(class)"][0] = "theirs"
    other = Holder()
    with pytest.raises(InputError, match=r"Holder\.step"):
        other.load_state_dict(saved)
    assert (other.memory.h, other.memory.c) == (1, 2)
    assert "theirs" not in sys.modules


@pytest.mark.parametrize("make", [list, partial(deque, maxlen=3)])
def test_a_sequence_that_a_nested_object_shares_stays_shared(make):
    old, new = (Holder(recent=recent, inner=Holder(recent=recent)) for recent in (make(), make()))
    old.recent.append(1.5)
    new.load_state_dict(old.state_dict())
    assert new.recent is new.inner.recent
    assert list(new.recent) == [1.5]


def test_a_list_that_a_nested_object_no_longer_shares_comes_back_as_two():
    old, new = (Holder(recent=recent, inner=Holder(recent=recent)) for recent in ([], []))
    old.recent = [1.5]
    restore(new, capture(old, "old"))
    assert (new.recent, new.inner.recent) == ([1.5], [])


def test_a_bare_tensor_keeps_its_gradient():
    old, new = (Holder(alpha=torch.ones((), requires_grad=True)) for _ in range(2))
    (3 * old.alpha).backward()
    new.load_state_dict(old.state_dict())
    assert new.alpha.grad == 3


def test_the_state_of_one_class_does_not_go_into_another():
    old, new = (Holder(optimizer=kind([torch.ones(1)])) for kind in (optim.SGD, optim.Adam))
    with pytest.raises(InputError, match=r"Holder\.optimizer cannot be restored: it was a SGD"):
        new.load_state_dict(old.state_dict())
