"""A policy with its space handling inside, as one torch module that ONNX can hold."""

import io
import logging
import math
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from gymnasium.vector.utils import concatenate, create_empty_array
from torch import Tensor, nn

from rlframe.deep.agent import DeepAgent
from rlframe.deep.recurrence import Recurrence
from rlframe.errors import InputError
from rlframe.interfaces.agent import Agent
from rlframe.interfaces.context import Context
from rlframe.interfaces.records import Array, action_of
from rlframe.spaces import Part


class Standalone(nn.Module):
    """Takes one tensor for each part of the observation, then the action mask if it needs one and no part holds it.

    A policy with a memory then takes its state and, if it sees that, the last reward. It also gives the next state.
    """

    def __init__(self, agent: Agent, context: Context) -> None:
        super().__init__()
        self.observations, self.actions = context.observations, context.actions
        self.mask_parts, self.recurrence = _mask_parts(context), recurrence_of(agent)
        if isinstance(agent, DeepAgent):
            self.normalizer, self.policy = agent.normalizer, agent.policy
        elif self.observations.form == "index":
            self.table = torch.tensor(_action_table(agent, context))
        else:
            raise InputError(f"only deep and tabular agents can be exported, and {type(agent).__name__} is neither")

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        def greedy(obs: Tensor, mask: Tensor | None) -> Any:
            return self.policy(obs, mask, False)

        if not (recurrence := self.recurrence):
            return self._decoded(self._action(inputs, lambda obs, mask: greedy(self.normalizer(obs), mask)))
        *given, state = inputs
        if recurrence.spec.last_reward:
            reward, state = state, given.pop()
            state = torch.cat([state[:, :-1], reward[:, None]], dim=1)
        results = self._action(given, lambda obs, mask: recurrence.advance(greedy, obs, state, mask))
        action = results["result"].reshape(state.shape[0], -1) + recurrence.first_action
        next_state = torch.cat([results["state"][:, : recurrence.width], action, state[:, -1:]], dim=1)
        return self._decoded(results["result"]), next_state

    def _action(self, inputs: Sequence[Tensor], policy: Callable[[Tensor, Tensor | None], Any]) -> Any:
        parts = self.observations.parts
        columns = [tensor.reshape(tensor.shape[0], -1) for tensor in inputs]
        values = list(map(_from_origin, parts, columns))
        if self.observations.form == "index":
            counts = np.concatenate([part.counts for part in parts])
            return self.table[(torch.cat(values, dim=1) * _strides(counts)).sum(1)]
        blocks = [_one_hot(x, part.counts) if part.one_hot else x for x, part in zip(values, parts, strict=True)]
        obs = torch.cat([block.float() for block in blocks], dim=1).reshape(-1, *self.observations.shape)
        masks = [columns[index].bool() for index in self.mask_parts] or columns[len(parts) :]
        mask = torch.cat(masks, dim=1) if masks else None
        if mask is not None and self.actions.combined:
            mask = mask[:, torch.tensor(self.actions.mask_entries)].all(dim=1)
        return policy(obs, mask)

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


def recurrence_of(agent: Agent) -> Recurrence | None:
    return agent._recurrence if isinstance(agent, DeepAgent) else None


def _strides(counts: Array) -> Tensor:
    return torch.tensor(np.cumprod(counts[::-1])[::-1] // counts)


def _from_origin(part: Part, column: Tensor) -> Tensor:
    """Counts a finite part from 0, and a Box from its origin."""
    if not part.counts and part.origin is None:
        return column
    origin = torch.tensor(part.start if part.counts else part.origin)
    return column.to(origin.dtype) - origin


def _one_hot(values: Tensor, counts: tuple[int, ...]) -> Tensor:
    return torch.cat([values[:, k, None] == torch.arange(n) for k, n in enumerate(counts)], dim=1)


def _mask_parts(context: Context) -> list[int]:
    """Which of the observation's parts make up its own ``action_mask``, if it has one that fits the actions."""
    parts = context.observations.parts
    found = [index for index, part in enumerate(parts) if part.path[:1] == ("action_mask",)]
    size = sum(math.prod(parts[index].space.shape or ()) for index in found)
    return found if context.masked and size == context.actions.mask_size else []


def _action_table(agent: Agent, context: Context) -> Array:
    """The greedy action in each state of a finite space."""
    observations, actions, mask_parts = context.observations, context.actions, _mask_parts(context)
    in_mask = np.concatenate(
        [[index in mask_parts] * len(part.counts) for index, part in enumerate(observations.parts)]
    )
    table, batches = [], math.ceil(observations.states / context.num_envs)
    for states in np.resize(np.arange(observations.states), (batches, context.num_envs)):
        mask = None
        if mask_parts:
            mask = actions.encode_mask(observations.coordinates(states)[:, in_mask])
            mask[~actions.allows_any(mask)] = True  # No env asks for an action there.
        table.append(action_of(agent.act(states, explore=False, mask=mask)))
    return np.concatenate(table)


def example_inputs(agent: Agent, context: Context, count: int) -> tuple[dict[str, Array], Array, Array | None]:
    """Random inputs of the model by name, and the same as the agent takes them."""
    observations, rng = context.observations, np.random.default_rng(0)
    space = deepcopy(observations.space)
    space.seed(0)
    empty: Any = create_empty_array(space, count)
    batch: Any = concatenate(space, [space.sample() for _ in range(count)], empty)
    inputs = {".".join(map(str, ("obs", *part.path))): part.of(batch) for part in observations.parts}
    columns = [values.reshape(count, -1) for values in inputs.values()]  # Views, so they change the batch too.
    for part, column in zip(observations.parts, columns, strict=True):
        if column.dtype.kind == "f":
            column[np.abs(column) > np.float64(1e30)] = 0  # Drawn between bounds that stand for "none".
        if part.origin is not None:
            np.copyto(column, part.origin + rng.integers(10, size=column.shape), "unsafe", part.origin != 0)
    mask_parts, mask = _mask_parts(context), None
    if mask_parts or (context.masked and isinstance(agent, DeepAgent)):
        scores = [rng.random((count, size)) for size in context.actions.coordinates]
        mask = np.hstack([each >= np.median(each, axis=1, keepdims=True) for each in scores])
        start = 0
        for column in (columns[index] for index in mask_parts):
            column[:] = mask[:, start : start + column.shape[1]]
            start += column.shape[1]
        if not mask_parts:
            inputs["action_mask"] = mask
    if recurrence := recurrence_of(agent):
        inputs["state"] = np.zeros_like(recurrence.state)
        if recurrence.spec.last_reward:
            inputs["reward"] = np.zeros(count, np.float32)
    return inputs, observations.encode_batch(batch), None if mask is None else context.actions.encode_mask(mask)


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
                output_names=["action", "next_state"] if "state" in inputs else ["action"],
                dynamic_shapes=(tuple({0: "batch"} for _ in inputs),),
            )
    finally:
        exporter_log.setLevel(level)
    assert program is not None
    return bytes(program.model_proto.SerializeToString())
