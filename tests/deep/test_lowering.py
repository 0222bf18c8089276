"""A tape gives eager torch's result, for torch's own operator samples and for generated programs."""

import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.nn import functional

from rlframe.deep.executor.recording import Recording
from rlframe.deep.executor.tape import Tape

SWEEP = Path(__file__).parents[1] / "benchmarks" / "operators.py"


def assert_replays(function, recorded, replayed):
    """Twice, so that a tape which spoils its own constants fails. Changes to the inputs are compared too."""
    inputs, recording = [x.clone() for x in recorded], Recording()
    result = recording.call(lambda: function(*inputs))
    assert not recording.obstacle
    tape = Tape(recording.operations, result, torch.Generator())
    for values in (replayed, recorded):
        others = [place.copy_(x).clone() for place, x in zip(inputs, values, strict=True)]
        tape()
        wanted = function(*others)
        torch.testing.assert_close((tape.result, inputs), (wanted, others), rtol=1e-4, atol=1e-4, equal_nan=True)


def uniform(seed, *shapes):
    generator = torch.Generator().manual_seed(seed)
    return [torch.rand(shape, generator=generator) for shape in shapes]


def test_a_seeded_sample_of_each_of_torchs_operators():
    """In a process of its own, since importing the samples changes torch's global settings."""
    done = subprocess.run([sys.executable, SWEEP, "--samples", "1"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]
    assert int(re.search(r"(\d+) replayed and equal", done.stdout)[1]) > 2000


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize(
    "name", ["binary_cross_entropy", "huber_loss", "mse_loss", "smooth_l1_loss", "soft_margin_loss", "l1_loss"]
)
def test_a_loss_and_its_gradient_are_right_and_silent(name, reduction, capfd):
    def loss(x, target):
        x = x.detach().requires_grad_()
        value = getattr(functional, name)(x, target, reduction=reduction)
        return value, torch.autograd.grad(value.sum(), x)

    assert_replays(loss, uniform(0, (5, 3), (5, 3)), uniform(1, (5, 3), (5, 3)))
    assert not capfd.readouterr().err


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int64])
@pytest.mark.parametrize("name", ["reciprocal", "sqrt", "log1p", "tanh"])
def test_functions_of_integers_are_computed_in_float32(name, dtype):
    assert_replays(getattr(torch, name), [torch.ones(3, dtype=dtype)], [torch.tensor([2, 3, 7]).to(dtype)])


def test_relu_of_integers():
    assert_replays(torch.relu, [torch.tensor([1, 1])], [torch.tensor([-2, 3])])


def test_nan_times_a_single_zero_is_nan():
    ones = [torch.ones(1, 1), torch.ones(1, 3)]
    assert_replays(lambda x, y: (x @ y, y.T @ x), ones, [0 * ones[0], torch.nan * ones[1]])


def test_a_long_sum_keeps_its_digits():
    assert_replays(lambda x: x.mean(0), [torch.ones(2**20, 3)], [torch.full((2**20, 3), 0.7)])


def test_interpolating_all_the_way_gives_the_end():
    assert_replays(lambda x, y: x.lerp_(y, 1.0), uniform(0, 2, 2), [torch.full((2,), 1e8), torch.ones(2)])


def test_a_follower_that_is_broadcast_is_not_joined_with_the_next():
    def follow(x, y):
        torch._foreach_lerp_([x[:4].view(2, 2), x[4:]], [y[:2], y[2:]], 0.25)

    assert_replays(follow, uniform(0, 6, 4), uniform(1, 6, 4))


def test_the_bytes_of_a_float_are_joined_at_an_odd_place():
    def join(x):
        return torch.cat([(x > 0.5).to(torch.uint8), (x * 2).view(torch.uint8)])

    assert_replays(join, uniform(0, 3), uniform(1, 3))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.tensor([x.sum(), x.max()]),
        lambda x: x.tensor_split(x[0].argmax(1)),
        lambda x: torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1).eval()(
            x, src_key_padding_mask=x[..., 0] > 2
        ),
    ],
    ids=["tensor of tensors", "split by a tensor", "padded transformer"],
)
def test_what_torch_reads_outside_its_operations_is_not_replayed(function):
    recording, (x,) = Recording(), uniform(0, (1, 3, 4))
    recording.call(lambda: function(x))
    assert "reads" in recording.obstacle


STEPS = [
    lambda x, y: x + y,
    lambda x, y: x * y.tanh(),
    lambda x, y: x - y.sum(0) / 4,
    lambda x, y: x / (1 + y * y),
    lambda x, y: x.tanh(),
    lambda x, y: x.relu(),
    lambda x, y: x.T,
    lambda x, y: x[:1].expand(4, 4),
    lambda x, y: x.clone(),
    lambda x, y: x.double().sin().float(),
    lambda x, y: x.tanh() @ y.tanh(),
    lambda x, y: functional.linear(x, y.tanh(), y[0]).relu(),
    lambda x, y: x.log_softmax(1),
    lambda x, y: x.max(0).values + y,
    lambda x, y: torch.ones(4, 4),
    lambda x, y: torch.zeros_like(x),
    lambda x, y: torch.cat([x[:0], y]),
    lambda x, y: torch.cat([x.flatten(), y.flatten()])[8:24].view(4, 4),
    lambda x, y: torch.cat([(z := x[0] * 2), z.tanh(), y[1], y.sum(1)]).view(4, 4),
    lambda x, y: torch.stack([x, y]).mean(0),
    lambda x, y: x.slice_scatter(y[:2].clone(), 0, 1, 3),
    lambda x, y: torch.ops.aten.tanh_backward(x, y.tanh()),
    lambda x, y: torch.ops.aten.threshold_backward(x, y, 0.123),
    lambda x, y: x.mul_(0.5),
    lambda x, y: x.add_(y.tanh()),
    lambda x, y: x.copy_(y * 1),
    lambda x, y: x.lerp_(y.clone(), 0.25),
    lambda x, y: x.addcmul_(y.tanh(), y.tanh()),
    lambda x, y: (x[1:3].zero_(), x)[1],
    lambda x, y: torch.tanh(y * 1, out=x),
]


def program(seed):
    """Steps on earlier values, some of them repeats, views or in place. A few of the values are returned."""

    def run(*inputs):
        rng, values = random.Random(seed), list(inputs)
        steps = rng.sample(STEPS, 8)
        for _ in range(20):
            x, y = rng.choice(values[-4:]), rng.choice(values)
            values.append(rng.choice(steps)(x.clone() if 0 in x.stride() and rng.random() < 0.9 else x, y))
        return values[-1], *rng.sample(values, 2)

    return run


def test_generated_programs_survive_the_rewrites_and_the_reuse_of_memory():
    compared = 0
    for seed in range(100):
        try:
            program(seed)(*uniform(0, (4, 4), (4, 4)))
        except RuntimeError:  # It writes to an expanded tensor.
            continue
        assert_replays(program(seed), uniform(0, (4, 4), (4, 4)), uniform(1, (4, 4), (4, 4)))
        compared += 1
    assert compared > 80
