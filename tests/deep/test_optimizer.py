"""Our optimisers against torch's, where the parameters do not stay as they were made."""

from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from rlframe.deep import Adam, RMSprop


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


@pytest.mark.parametrize("change", [rebind, transpose, freeze_for_a_while, thaw_late])
@pytest.mark.parametrize(("ours", "theirs"), [(Adam, torch.optim.Adam), (RMSprop, torch.optim.RMSprop)])
def test_it_takes_torchs_steps(ours, theirs, change):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network, x = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 2)), torch.randn(8, 3)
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
    optimizer = Adam(layer.parameters(), torch.tensor(0.01))
    layer.bias.requires_grad_(True)
    with pytest.raises(ValueError, match="frozen when its optimiser was made"):
        optimizer.minimize(layer(torch.ones(1)).sum())
