"""A policy with its space handling inside, as one torch module that ONNX can hold."""

import io
import logging
import warnings
from contextlib import redirect_stdout
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from gymnasium.vector.utils import concatenate, create_empty_array
from torch import Tensor, nn

from rlframe.deep.agent import DeepAgent
from rlframe.errors import InputError
from rlframe.interfaces.agent import Agent
from rlframe.interfaces.context import Context
from rlframe.interfaces.records import Array


class Standalone(nn.Module):
    """Takes one tensor for each part of the observation, then the action mask if the policy needs one."""

    def __init__(self, agent: Agent, context: Context) -> None:
        super().__init__()
        self.observations, self.actions = context.observations, context.actions
        if isinstance(agent, DeepAgent):
            self.normalizer, self.policy = agent.normalizer, agent.policy
        elif self.observations.form == "index":
            every_state = np.resize(
                np.arange(self.observations.states),
                (-(-self.observations.states // context.num_envs), context.num_envs),
            )
            self.table = torch.tensor(np.concatenate([agent.act(states, explore=False) for states in every_state]))
        else:
            raise InputError(f"only deep and tabular agents can be exported, and {type(agent).__name__} is neither")

    def forward(self, *inputs: Tensor) -> Tensor:
        parts = self.observations.parts
        columns = [tensor.reshape(tensor.shape[0], -1) for tensor in inputs[: len(parts)]]
        columns = [
            x.long() - torch.tensor(part.start) if part.counts else x for x, part in zip(columns, parts, strict=True)
        ]
        if self.observations.form == "index":
            counts = np.concatenate([part.counts for part in parts])
            return self._decoded(self.table[(torch.cat(columns, dim=1) * _strides(counts)).sum(1)])
        blocks = [
            torch.cat(
                [x[:, k, None] == torch.arange(n) for k, n in enumerate(part.counts)],
                dim=1,
            )
            if part.one_hot
            else x
            for x, part in zip(columns, parts, strict=True)
        ]
        obs = torch.cat([block.float() for block in blocks], dim=1).reshape(-1, *self.observations.shape)
        mask = inputs[-1] if len(inputs) > len(parts) else None
        return self._decoded(self.policy(self.normalizer(obs), mask, False))

    def _decoded(self, action: Tensor) -> Tensor:
        actions = self.actions
        dtype = torch.from_numpy(np.zeros(0, actions.space.dtype)).dtype
        if actions.continuous:
            ready = torch.tensor(actions.centre) + torch.tensor(actions.radius) * action.double()
            ready = ready.maximum(torch.tensor(actions.low)).minimum(torch.tensor(actions.high))
            ready = ready if dtype.is_floating_point else ready.round()
        elif actions.kind == "discrete":
            coordinates = action[:, None] // _strides(actions.coordinates) % torch.tensor(actions.coordinates)
            ready = coordinates + torch.tensor(actions.start)
        else:
            ready = action + torch.tensor(actions.start)
        return ready.to(dtype).reshape(-1, *(actions.space.shape or ()))


def _strides(counts: Array) -> Tensor:
    return torch.tensor(np.cumprod(counts[::-1])[::-1] // counts)


def example_inputs(agent: Agent, context: Context, count: int) -> tuple[dict[str, Array], Array, Array | None]:
    """Random inputs of the model by name, and the same as the agent takes them."""
    space, rng = deepcopy(context.observations.space), np.random.default_rng(0)
    space.seed(0)
    empty: Any = create_empty_array(space, count)
    batch: Any = concatenate(space, [space.sample() for _ in range(count)], empty)
    inputs, mask = {}, None
    for part in context.observations.parts:
        values = part.of(batch)
        if values.dtype.kind == "f":
            values[np.abs(values) > 1e30] = 0  # Drawn between bounds that stand for "none".
        inputs[".".join(map(str, ("obs", *part.path)))] = values
    if context.masked and isinstance(agent, DeepAgent):
        scores = rng.random((count, context.actions.n))
        mask = inputs["action_mask"] = scores >= np.median(scores, axis=1, keepdims=True)
    return inputs, context.observations.encode_batch(batch), mask


def to_onnx(agent: Agent, context: Context, inputs: dict[str, Array]) -> bytes:
    exporter_log = logging.getLogger("torch.onnx")
    level = exporter_log.level
    exporter_log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            program = torch.onnx.export(
                Standalone(agent, context).eval(),
                tuple(map(torch.tensor, inputs.values())),
                input_names=list(inputs),
                output_names=["action"],
                dynamic_shapes=(tuple({0: "batch"} for _ in inputs),),
            )
    finally:
        exporter_log.setLevel(level)
    assert program is not None
    return bytes(program.model_proto.SerializeToString())
