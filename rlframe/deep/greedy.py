"""Policies that always take the action which looks best, and the action values behind them."""

from collections.abc import Callable

from torch import Tensor, nn

from rlframe.deep.distributions import masked


def taken(values: Tensor, action: Tensor) -> Tensor:
    """From values [B,A] or [B,A,N], those of the actions [B]: [B] or [B,N]."""
    index = action.reshape(-1, *[1] * (values.ndim - 1)).expand(-1, 1, *values.shape[2:])
    return values.gather(1, index).squeeze(1)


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
        return masked(self.q(obs), mask).argmax(1)


class DeterministicPolicy(nn.Module):
    """Continuous actions [B,K] in [−1,1]."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, obs: Tensor, mask: Tensor | None = None, explore: bool = False) -> Tensor:
        action: Tensor = self.network(obs).tanh()
        return action
