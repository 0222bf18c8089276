"""Moves the running statistics of an on-policy agent between two rollouts, without undoing what it has learned.

As PopArt does for targets: a first layer computes W(o − μ)/σ + b. With new statistics μ' and σ', that is kept if

    b ← b + W(μ' − μ)/σ,   W ← Wσ'/σ
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rlframe.deep.agent import DeepAgent
from rlframe.deep.chunks import seen
from rlframe.deep.executor.batching import MAX_CHUNK
from rlframe.deep.modes import OnPolicyMode, inference, random_rows
from rlframe.deep.normalization import CLIP, ObservationNormalizer
from rlframe.deep.policies import StochasticPolicy
from rlframe.interfaces.records import Array, Transition

ASSESSED = ("_acting_log_prob", "_acting_value")
"""The extras in which an on-policy agent may keep each step's log-probability and value from acting."""
MOST_STRETCH = 2.0
"""Of a weight, in one move. A coordinate that was constant so far has a σ near 0, and its weights would explode."""


class MovingStatistics:
    """Those of the observation normaliser, and of the policy's layers such as BatchNorm.

    ``run(obs, mask)`` passes observations through the ``networks``.
    """

    def __init__(
        self, agent: DeepAgent[Any], policy: StochasticPolicy, networks: list[nn.Module], run: Callable[..., object]
    ) -> None:
        self.normalizer, self.policy, shape = agent.normalizer, policy, agent.context.observations.shape
        self.moves_normalizer = self.normalizer.running
        """A copy that is handed another agent's statistics turns it off."""
        as_input = agent._recurrence.first_steps if agent._recurrence else Tensor.detach
        self.mode = OnPolicyMode(policy, shape, as_input)
        with inference(*networks):
            self.layers = (
                input_layers(networks, run, as_input(random_rows(shape, 0))) if self.normalizer.running else []
            )
        self._show = agent._on_rows(
            partial(agent.executor.compile, "move_statistics", eager=True), self._show_to_policy
        )

    @contextmanager
    def around_update(self, steps: Transition, epochs: int, *, first: bool) -> Iterator[None]:
        """Take in a rollout [T,N] after the block that learns from it.

        A run's first statistics set the input's scale, which would distort what several epochs had learned. So they
        come before the block, and whatever was computed while acting is then out of date.
        """
        if early := first and epochs > 1:
            self._move(steps.obs, keep_outputs=False)
            steps.extras.pop(ASSESSED[0], None)
        yield
        if not early:
            self._move(steps.obs, keep_outputs=epochs > 1)

    def _move(self, obs: Array, *, keep_outputs: bool) -> None:
        rows = obs.reshape(-1, *obs.shape[2:])
        obs = seen(rows)
        if self.moves_normalizer and keep_outputs:
            update_and_recenter(self.normalizer, obs, self.layers)
        elif self.moves_normalizer:
            self.normalizer.update(obs)
        if self.mode.statistics:
            self._show(rows[:: math.ceil(obs.size / MAX_CHUNK)])

    def _show_to_policy(self, obs: Tensor) -> None:
        with self.mode.moving_statistics():
            self.policy.distribution(obs)


def input_layers(modules: list[nn.Module], run: Callable[..., object], obs: Tensor) -> list[nn.Linear]:
    """The linear layers of ``modules``, with a bias, that get the observations themselves in ``run``."""
    found: dict[nn.Linear, None] = {}

    def look(layer: nn.Linear, inputs: tuple[Tensor, ...]) -> None:
        if inputs and torch.equal(inputs[0], obs.flatten(1)):
            found[layer] = None

    linear = (layer for module in modules for layer in module.modules() if isinstance(layer, nn.Linear))
    hooks = [layer.register_forward_pre_hook(look) for layer in linear if layer.bias is not None]
    run(obs, None)
    for hook in hooks:
        hook.remove()
    return list(found)


@torch.no_grad()
def update_and_recenter(normalizer: ObservationNormalizer, obs: Array, layers: list[nn.Linear]) -> None:
    """Merge ``obs`` into the statistics, and make up for their move in each layer that is trained."""
    shift, scale = normalizer.shift.clone(), normalizer.scale.clone()
    normalizer.update(obs)
    moved = ((normalizer.shift - shift) * scale).clamp(-CLIP, CLIP).flatten()
    stretch = (scale / normalizer.scale).clamp(1 / MOST_STRETCH, MOST_STRETCH).flatten()
    for layer in layers:
        if all(isinstance(x, nn.Parameter) and x.requires_grad for x in (layer.weight, layer.bias)):
            layer.bias.add_(layer.weight @ moved)
            layer.weight.mul_(stretch)
