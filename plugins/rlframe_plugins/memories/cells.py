"""The GRU and the LSTM, with their weights laid out as in torch's own.

The gates start as in the chrono initialisation (Tallec and Ollivier, 2018, arXiv:1804.11188): a unit whose gate has
the bias log τ keeps what it holds for about τ steps. Without it an early cue has faded before any gradient finds it.
"""

import math

import torch
from torch import Tensor, nn

from rlframe.deep import Memory


class Gated(Memory):
    """Holds W_x and W_h of all the gates."""

    def __init__(self, inputs: int, size: int, state_size: int, gates: int) -> None:
        super().__init__(size, state_size)
        self.from_input, self.from_state = nn.Linear(inputs, gates * size), nn.Linear(size, gates * size)
        nn.init.normal_(self.from_input.weight, std=inputs**-0.5)  # Inputs reach the gates at their own size.

    def project(self, x: Tensor) -> Tensor:
        projected: Tensor = self.from_input(x)
        return projected

    def bias(self, gate: int) -> Tensor:
        return self.from_input.bias.detach()[gate * self.size : (gate + 1) * self.size]


class GRUCell(Gated):
    """r, z = σ(W_x x + W_h h);  n = tanh(W_xn x + r W_hn h);  h ← (1 − z)n + zh."""

    def __init__(self, inputs: int, size: int, horizon: float) -> None:
        super().__init__(inputs, size, size, gates=3)
        self.bias(1).uniform_(0, math.log(horizon))

    def step(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        (x_gates, x_new), (h_gates, h_new) = (each.split(2 * self.size, 1) for each in (x, self.from_state(state)))
        reset, keep = (x_gates + h_gates).sigmoid().chunk(2, 1)
        new = (x_new + reset * h_new).tanh()
        h = new + keep * (state - new)
        return h, h


class LSTMCell(Gated):
    """i, f, g, o = W_x x + W_h h;  c ← σ(f)c + σ(i)tanh(g);  h ← σ(o)tanh(c). The state is h beside c."""

    def __init__(self, inputs: int, size: int, horizon: float) -> None:
        super().__init__(inputs, size, 2 * size, gates=4)
        self.bias(0).copy_(-self.bias(1).uniform_(0, math.log(horizon)))

    def step(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        h, c = state.chunk(2, 1)
        i, f, g, o = (x + self.from_state(h)).chunk(4, 1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
        return h, torch.cat([h, c], dim=1)
