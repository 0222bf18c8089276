"""Our optimisers against torch's, where the parameters do not stay as they were made."""

from copy import deepcopy
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import rlframe
from rlframe.deep import Executor, TorchOptimizer


def rebind(network, step):
    if step == 3:
        vector_to_parameters(2 * parameters_to_vector(network.parameters()).detach(), network.parameters())


def transpose(network, step):
    if step == 3:
        network[0].weight.data = network[0].weight.data.T


def freeze_for_a_while(network, step):
    network[0].requires_grad_(not 3 <= step < 6)


def thaw_late(network, step):
    network[2].bias.requires_grad_(step >= 5)


def built_in(name, **options):
    return lambda parameters, lr: rlframe.build("optimizer", {"name": name, **options}).build(parameters, lr, None)


def both(name, theirs, **options):
    return pytest.param(built_in(name, **options), partial(theirs, **options), id=f"{name}{options or ''}")


def wrapped(theirs, **options):
    ours = partial(TorchOptimizer, max_norm=None, make=theirs, **options)
    return pytest.param(ours, partial(theirs, **options), id=f"wrapped {theirs.__name__}")


PAIRS = [
    both("adam", torch.optim.Adam),
    both("adam", torch.optim.Adam, betas=(0.5, 0.9), eps=0.01),
    both("adamw", torch.optim.AdamW, weight_decay=0.3),
    both("rmsprop", torch.optim.RMSprop),
    both("sgd", torch.optim.SGD),
    both("sgd", torch.optim.SGD, momentum=0.9),
    both("sgd", torch.optim.SGD, momentum=0.9, nesterov=True),
    wrapped(torch.optim.AdamW, fused=True),
]


def problem():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 2)), torch.randn(8, 3)


@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
def test_each_replays_and_takes_torchs_steps(ours, theirs):
    network, x = problem()
    twin, owner = deepcopy(network), rlframe.Stateful()
    owner.optimizer, reference = ours(network.parameters(), torch.tensor(0.01)), theirs(twin.parameters(), 0.01)
    executor = Executor(owner, torch.device("cpu"), 0, replayable=True)
    update = executor.compile("update", lambda x: owner.optimizer.minimize(network(x).square().mean()))
    for _ in range(20):
        update(x.numpy())
        reference.zero_grad()
        twin(x).square().mean().backward()
        reference.step()
    assert list(executor.choices["update"].values()) == ["replay"]
    torch.testing.assert_close(network.state_dict(), twin.state_dict())


def test_weight_decay_leaves_a_bare_scalar_alone():
    scalar, vector = torch.tensor(1.0, requires_grad=True), torch.ones(1, requires_grad=True)
    built_in("adamw", weight_decay=0.5)([scalar, vector], torch.tensor(0.1)).minimize(0 * (scalar + vector.sum()))
    assert (scalar.item(), vector.item()) == pytest.approx((1, 0.95))


def test_a_subclass_sees_the_gradient_between_the_loss_and_the_step():
    class Halving(type(built_in("sgd")([], torch.tensor(1.0)))):
        def adjust(self, gradient):
            return super().adjust(gradient.mul_(0.5))

    weight = torch.zeros(2, requires_grad=True)
    norm = Halving(rlframe.build("optimizer", "sgd"), [weight], torch.tensor(1.0), 1.0).minimize(
        weight @ torch.tensor([6.0, 8])
    )
    assert (norm.item(), weight.tolist()) == (5, pytest.approx([-0.6, -0.8]))


def test_one_that_was_made_again_and_given_another_rate_is_restored_into_the_first():
    (network, x), (twin, _) = problem(), problem()
    built_in("adam")(network.parameters(), torch.tensor(0.01))
    again, first = (
        built_in("adam")(network.parameters(), torch.tensor(0.1)),
        built_in("adam")(twin.parameters(), torch.tensor(0.01)),
    )
    again.minimize(network(x).sum())
    twin.load_state_dict(network.state_dict())
    first.load_state_dict(deepcopy(again.state_dict()))
    for optimizer, trained in (again, network), (first, twin):
        optimizer.minimize(trained(x).square().sum())
    torch.testing.assert_close(network.state_dict(), twin.state_dict())


@pytest.mark.parametrize("change", [rebind, transpose, freeze_for_a_while, thaw_late])
@pytest.mark.parametrize(("ours", "theirs"), [*PAIRS[:-1], wrapped(torch.optim.NAdam)])
def test_it_takes_torchs_steps(ours, theirs, change):
    network, x = problem()
    twin = deepcopy(network)
    optimizer, reference = ours(network.parameters(), torch.tensor(0.01)), theirs(twin.parameters(), 0.01)
    for step in range(10):
        change(network, step)
        change(twin, step)
        optimizer.minimize(network(x).square().mean())
        reference.zero_grad()
        twin(x).square().mean().backward()
        reference.step()
    torch.testing.assert_close(network.state_dict(), twin.state_dict())


def test_a_parameter_that_it_left_out_cannot_be_thawed_unseen():
    layer = nn.Linear(1, 1)
    layer.bias.requires_grad_(False)
    optimizer = built_in("adam")(layer.parameters(), torch.tensor(0.01))
    layer.bias.requires_grad_(True)
    with pytest.raises(ValueError, match="frozen when its optimiser was made"):
        optimizer.minimize(layer(torch.ones(1)).sum())
