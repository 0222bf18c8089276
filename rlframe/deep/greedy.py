"""Policies that always take the action which looks best, and the action values behind them."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from rlframe.deep.distributions import masked
from rlframe.interfaces.records import Array
from rlframe.kernels import kernel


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


def any_best(values: Array, rng: np.random.Generator) -> Array:
    """The same choice while exploring, on an array. It draws a random number only where there is a tie."""
    action = np.empty(len(values), np.int64)
    if _first_best(values, action):
        action = np.where(values < values.max(1, keepdims=True), -1, rng.random(values.shape)).argmax(1)
    return action


@kernel
def _first_best(values: Array, action: Array) -> bool:
    """Fills ``action``, and says whether any row has a tie."""
    tied = False
    for row in range(len(values)):
        action[row] = values[row].argmax()
        for column in range(action[row] + 1, values.shape[1]):
            tied |= values[row, column] == values[row, action[row]]
    return tied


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
