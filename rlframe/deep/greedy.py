"""Action values, and the policies that always take the action which looks best by them."""

from collections.abc import Callable
from functools import reduce

import torch
from torch import Tensor, nn

from rlframe.deep.distributions import masked


def taken(values: Tensor, action: Tensor) -> Tensor:
    """From values [B,A] or [B,A,N], those of the actions [B]: [B] or [B,N]."""
    index = action.reshape(-1, *[1] * (values.ndim - 1)).expand(-1, 1, *values.shape[2:])
    return values.gather(1, index).squeeze(1)


def best(values: Tensor, mask: Tensor | None, explore: bool) -> Tensor:
    """The best allowed action [B] by ``values`` [B,A]. Of tied ones it is the first, or while exploring any."""
    values = masked(values, mask)
    if explore:
        values = torch.rand_like(values).masked_fill(values < values.amax(1, keepdim=True), -1)
    return values.argmax(1)


class QNetwork(nn.Module):
    """Gives [B,A], or [B,A,atoms]. If ``dueling``, Q(s,a) = V(s) + A(s,a) − mean A(s,·).

    ``make`` builds a network with a given number of outputs, as ``DeepAgent.network`` does.
    """

    def __init__(self, make: Callable[[int], nn.Module], actions: int, *, dueling: bool, atoms: int = 0) -> None:
        super().__init__()
        self.dueling, self.shape = dueling, (actions + dueling, atoms) if atoms else (actions + dueling,)
        self.network = make((actions + dueling) * (atoms or 1))

    def forward(self, obs: Tensor) -> Tensor:
        output: Tensor = self.network(obs).unflatten(1, self.shape)
        if not self.dueling:
            return output
        value, advantage = output[:, :1], output[:, 1:]
        return value + advantage - advantage.mean(1, keepdim=True)


class Critics(nn.ModuleList):
    """Several Q-functions that learn the same target, so that the least of them can stand against overestimation.

    Each gives Q(obs, action) as [B] or, called without an action, the values of all actions as [B,A].
    """

    def forward(self, obs: Tensor, action: Tensor | None = None) -> list[Tensor]:
        return [critic(obs) if action is None else critic(obs, action).squeeze(1) for critic in self]

    def least(self, obs: Tensor, action: Tensor | None = None) -> Tensor:
        least: Tensor = reduce(torch.minimum, self(obs, action))
        return least


class GreedyPolicy(nn.Module):
    """The best allowed action, by a module that gives action values [B,A]."""

    def __init__(self, q: nn.Module) -> None:
        super().__init__()
        self.q = q

    def forward(self, obs: Tensor, mask: Tensor | None = None, explore: bool = False) -> Tensor:
        return best(self.q(obs), mask, explore)


class DeterministicPolicy(nn.Module):
    """Continuous actions [B,K] in [−1,1]."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, obs: Tensor, mask: Tensor | None = None, explore: bool = False) -> Tensor:
        action: Tensor = self.network(obs).tanh()
        return action
