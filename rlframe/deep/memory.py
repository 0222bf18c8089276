"""Networks that remember: the module that a ``memory`` plugin builds, and the network that is made around it.

An algorithm calls such a network as any other, on a batch of observations [B,...]. The skeleton has given that tensor
a ``History``, which says what came before each row, so the network's output [B,outputs] depends on it too.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rlframe.deep.torch_internals import writes_to
from rlframe.errors import RunError


class Memory(nn.Module):
    """A subclass writes ``step``. Its outputs are [B,size].

    All that it remembers is in the state [B,state_size], which is 0 when an episode starts.
    """

    def __init__(self, size: int, state_size: int) -> None:
        super().__init__()
        self.size, self.state_size = size, state_size

    def project(self, x: Tensor) -> Tensor:
        """The part of a step that needs no state, on the last axis of the inputs. ``step`` gets the result."""
        return x

    def step(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The output, and the next state."""
        raise NotImplementedError(f"{type(self).__name__} should have a method step(x, state)")

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return self.step(self.project(x), state)

    def unroll(self, x: Tensor, state: Tensor, restart: Tensor, stored: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs and states [T,B,...] after each of the inputs [T,B,...], from ``state``.

        Where ``restart`` [T,B] is true, the step does not follow the one before, and begins from ``stored`` [T,B,...].
        """
        outputs, states = [], []
        for inputs, restarts, given in zip(self.project(x), restart[..., None], stored, strict=True):
            output, state = self.step(inputs, torch.where(restarts, given, state))
            outputs.append(output)
            states.append(state)
        return torch.stack(outputs), torch.stack(states)


class Recurrent(nn.Module):
    """observation → ``encoder`` → ``memory`` → ``head``. A critic's action joins at the head.

    With ``skip`` the head sees the memory's inputs beside its outputs.
    """

    def __init__(self, encoder: nn.Module, memory: Memory, head: nn.Module, *, skip: bool, number: int) -> None:
        super().__init__()
        self.encoder, self.memory, self.head, self.skip = encoder, memory, head, skip
        self.number = number
        """Says which of the agent's states is this network's. A target network has that of its original."""

    def inputs(self, obs: Tensor, last: Tensor | None) -> Tensor:
        """What the memory takes: the encoded observation, and ``last``, the action and reward before it."""
        features: Tensor = self.encoder(obs)
        return features if last is None else torch.cat([features, last], dim=1)

    def forward(self, obs: Tensor, *action: Tensor) -> Tensor:
        if (history := history_of(obs)) is None:
            raise RunError(
                "a network with a memory got observations without their history. Pass it batch.obs or batch.next_obs "
                "as they are, and select from its outputs; a network that needs no memory has role='model'"
            )
        inputs, outputs, _ = history.read(self)
        output: Tensor = self.head(torch.cat([outputs, inputs], dim=1) if self.skip else outputs, *action)
        return output


class Reading(NamedTuple):
    """For each row of a batch, what a memory took, what it gave, and the state that it left."""

    inputs: Tensor
    outputs: Tensor
    state: Tensor


class History(ABC):
    @abstractmethod
    def read(self, network: Recurrent) -> Reading: ...


@dataclass
class OneStep(History):
    """Each row is one step from a state that ``before`` gives for each network."""

    obs: Tensor
    last: Tensor | None
    before: Callable[[Recurrent], Tensor]
    after: dict[Recurrent, Tensor] = field(default_factory=dict)
    """The states that the networks have left."""

    def read(self, network: Recurrent) -> Reading:
        inputs = network.inputs(self.obs, self.last)
        outputs, self.after[network] = network.memory(inputs, self.before(network))
        return Reading(inputs, outputs, self.after[network])


@dataclass
class Unrolled(History):
    """The batch's rows are some of the steps of B sequences of T steps. Gradients flow back along the sequences."""

    obs: Tensor
    """[T·B,...], as ``last`` is."""
    last: Tensor | None
    stored: Callable[[Recurrent], Tensor]
    """For a network, the state [T,B,...] that it had before each step when the agent acted."""
    restart: Tensor
    """[T,B]: whether a step does not follow the one before."""
    rows: Tensor
    """Which of the steps make up the batch, counted from the end of the burn-in."""
    burn_in: int = 0
    """The first steps, which only bring the stored state up to date with the weights. They carry no gradient."""

    def read(self, network: Recurrent) -> Reading:
        state = self.stored(network)[0]
        if self.burn_in:
            with torch.no_grad():
                state = self._unroll(network, state, 0, self.burn_in).state[-1]
        steps = self._unroll(network, state, self.burn_in, len(self.restart))
        return Reading(*(each.flatten(0, 1).index_select(0, self.rows) for each in steps))

    def _unroll(self, network: Recurrent, state: Tensor, start: int, stop: int) -> Reading:
        width = self.restart.shape[1]
        rows = slice(start * width, stop * width)
        inputs = network.inputs(self.obs[rows], None if self.last is None else self.last[rows]).unflatten(
            0, (-1, width)
        )
        restart, stored = self.restart[start:stop], self.stored(network)[start:stop]
        return Reading(inputs, *network.memory.unroll(inputs, state, restart, stored))


def with_history(obs: Tensor, history: History) -> Tensor:
    """The same observations, for networks with a memory too. No tensor that is computed from them has the history."""
    obs = obs.detach()
    obs.history = history, writes_to(obs)  # type: ignore[attr-defined]
    return obs


def history_of(obs: Tensor) -> History | None:
    """None if it has none, or has been changed in place since."""
    history, writes = getattr(obs, "history", (None, 0))
    return history if writes == writes_to(obs) else None
