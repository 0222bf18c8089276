"""What an agent with a memory carries from step to step, and how that becomes the history of its observations."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Literal, cast

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlframe.deep.memory import OneStep, Recurrent, Unrolled, history_of, with_history
from rlframe.deep.modes import build_network, inference
from rlframe.deep.part_specs import MemorySpec
from rlframe.errors import InputError, RunError
from rlframe.interfaces.context import Context
from rlframe.interfaces.network import NetworkShape, NetworkSpec
from rlframe.interfaces.records import Array, Transition
from rlframe.interfaces.state import Stateful
from rlframe.spaces import Observations

STATE, NEXT_STATE = "_memory", "_next_memory"
"""The extras that hold the states with which a step's ``obs`` and ``next_obs`` are seen."""


class Recurrence(Stateful):
    """Each env has one *state* vector: the state of every network's memory, then the last action and the last reward.

    A discrete action is counted from 1 there, so that all of it is 0 when an episode starts.
    """

    transient = ("networks", "places", "normalizer", "_made")

    def __init__(self, spec: MemorySpec, context: Context, normalizer: nn.Module) -> None:
        self.spec, self.context, self.normalizer = spec, context, normalizer
        self.networks: list[Recurrent] = []
        """Those whose states are carried."""
        self.places: dict[int, slice] = {}
        """By a network's number, its part of the state."""
        self._made: list[Recurrent] | None = []
        self.first_action = 0 if context.actions.continuous else 1
        self.awaits: Literal["episode", "act", "outcome"] = "episode"
        """What must come next. A call that is left out or made twice would leave the state wrong without a sign."""

    # Building.

    def network(self, shape: NetworkShape, network: NetworkSpec) -> Recurrent:
        """The function that ``shape`` asks for, with ``network`` in front of a memory."""
        if self._made is None:
            raise InputError(("agent.memory", "needs every network of the observations to be made in setup"))
        spec, actions = self.spec, self.context.actions
        gain = None if shape.output_gain is None else 1.0
        encoder = build_network(network, replace(shape, outputs=spec.size, action_size=0, output_gain=gain))
        if spec.normalize:
            encoder = nn.Sequential(encoder, nn.LayerNorm(spec.size, elementwise_affine=False))
        inputs = spec.size + spec.last_action * (actions.n or actions.size) + spec.last_reward
        memory = spec.build(inputs)
        features = Observations(spaces.Box(-np.inf, np.inf, (memory.size + spec.skip * inputs,)))
        try:
            head = build_network(spec.head, replace(shape, observations=features))
        except InputError as error:
            raise InputError(*(("agent.memory.head", problem) for _, problem in error.problems)) from None
        self._made.append(Recurrent(encoder, memory, head, skip=spec.skip, number=len(self._made)))
        return self._made[-1]

    def lay_out(self, policy: nn.Module, held: Iterable[object]) -> None:
        """After ``setup``, give each network a part of the state. ``held`` is what the agent uses."""
        made, acting, self._made = self._made or [], _recurrent([policy]), None
        if not acting:
            raise InputError(("agent.memory", "would be ignored: this agent's policy is not made by self.network"))
        found = _recurrent([policy, *(each for each in held if isinstance(each, nn.Module))])
        for copy in found:
            # A copy that learns or acts for itself parts from its original, which a target network does not.
            if copy not in made and (copy in acting or any(x.requires_grad for x in copy.parameters())):
                copy.number = len(made)
                made.append(copy)
        self.networks, width = [each for each in made if self.context.learning or each in found], 0
        for network in self.networks:
            self.places[network.number] = slice(width, width := width + network.memory.state_size)
        self.width = width
        """Of the memories' part of the state."""
        self.state = np.zeros((self.context.num_envs, width + self.context.actions.size + 1), np.float32)
        self.before = self.state.copy()
        """The state in which the latest actions were chosen."""

    # From step to step, on arrays.

    def restart(self, envs: Array) -> None:
        self.state[envs], self.awaits = 0, "act"

    def after_step(self, envs: Array, action: Array, reward: Array) -> None:
        if self.awaits != "outcome":
            raise RunError("the memory has missed a step: with one, an agent's act must call super().act in every step")
        self.state[envs, self.width : -1] = action.reshape(len(envs), self.context.actions.size) + self.first_action
        self.state[envs, -1], self.awaits = reward, "act"

    def stamped(self, step: Transition, *, with_next: bool) -> Transition:
        """The latest step, with its states among the extras. Of the next one, at least the last action and reward."""
        if self.awaits == "outcome":
            self.after_step(step.env, step.action, step.reward)
        after = self.state[step.env, 0 if with_next else self.width :]
        return replace(step, extras=step.extras | {STATE: self.before.take(step.env, 0), NEXT_STATE: after})

    def acting(self, compile_: Callable[..., Any], function: Callable[..., Tensor]) -> Callable[..., Array]:
        """``function(obs, mask, **flags)`` on the envs' next observations. Each call moves every memory one step on."""
        compiled = compile_(partial(self.advance, function))

        def act(obs: Array, mask: Array | None, **flags: Any) -> Array:
            if len(obs) != len(self.state):
                raise RunError(f"an agent with a memory acts in all its {len(self.state)} envs, not in {len(obs)}")
            if self.awaits == "episode":
                raise RunError("the memory would never be reset: the agent's begin_episodes must call super()'s")
            if self.awaits == "outcome":
                raise RunError("an agent with a memory acts once in a step, and then hears of it in after_step")
            results = compiled(obs, self.state, mask, **flags)
            self.before, self.state, self.awaits = self.state, results["state"], "outcome"
            result: Array = results["result"]
            return result

        return act

    def on_rows(self, compile_: Callable[..., Any], function: Callable[..., Any]) -> Callable[..., Any]:
        """``function(obs, *tensors)`` on the records of ``chunks``, each in its stored state, or on bare arrays."""

        def on_tensors(obs: Tensor, state: Tensor | None, *rest: Tensor) -> Any:
            if state is None:
                return function(self.normalizer(obs), *rest)
            history = self._one_step(obs, state)
            return function(with_history(history.obs, history), *rest)

        compiled = compile_(on_tensors)
        return lambda x, *rest: compiled(*((x["obs"], x["state"]) if x.dtype.names else (x, None)), *rest)

    # Histories, on tensors. Observations come raw, and go on normalised.

    def advance(
        self, function: Callable[..., Tensor], obs: Tensor, state: Tensor, mask: Tensor | None, **flags: Any
    ) -> dict[str, Tensor]:
        """The function's ``result``, and the next ``state``, whose last action and reward are still the old ones."""
        history = self._one_step(obs, state)
        result = function(with_history(history.obs, history), mask, **flags)
        with inference(*self.networks):
            states = [history.after[x] if x in history.after else history.read(x).state for x in self.networks]
        return {"result": result, "state": torch.cat([*states, state[:, self.width :]], dim=1)}

    def first_steps(self, normalized: Tensor) -> Tensor:
        """Observations that each begin an episode."""
        state = normalized.new_zeros(len(normalized), self.state.shape[1])
        return with_history(normalized, OneStep(normalized, self._last(state), partial(self._part, state)))

    def sequences(self, obs: Tensor, state: Tensor, restart: Tensor, rows: Tensor, burn_in: int = 0) -> Tensor:
        """Of sequences [T,B,...], the steps ``rows``, as ``Unrolled`` counts them."""
        obs, last = self.normalizer(obs.flatten(0, 1)), self._last(state.flatten(0, 1))
        history = Unrolled(obs, last, partial(self._part, state), restart, rows, burn_in)
        return with_history(obs[burn_in * restart.shape[1] :].index_select(0, rows), history)

    def following(self, steps: Tensor, rows: Tensor, next_obs: Tensor, outcome: Tensor) -> Tensor:
        """The observations after ``rows`` of the sequences that ``steps`` are from, which lack an episode's last."""
        history, next_obs = replace(cast(Unrolled, history_of(steps)), rows=rows), self.normalizer(next_obs)
        return with_history(next_obs, OneStep(next_obs, self._last(outcome), lambda x: history.read(x).state))

    def _one_step(self, obs: Tensor, state: Tensor) -> OneStep:
        return OneStep(self.normalizer(obs), self._last(state), partial(self._part, state))

    def _part(self, state: Tensor, network: Recurrent) -> Tensor:
        return state[..., self.places[network.number]]

    def _last(self, state: Tensor) -> Tensor | None:
        """As inputs: a discrete action one-hot, and sign(r) log(1 + |r|), which is of a fair size for any reward."""
        actions, parts = self.context.actions, []
        action, reward = state[:, -1 - actions.size : -1], state[:, -1:]
        if self.spec.last_action and actions.continuous:
            parts.append(action.clamp(-1, 1) if actions.kind == "bounded" else action)
        elif self.spec.last_action:
            for index, count in enumerate(actions.counts):
                parts.append((action[:, index, None] == torch.arange(1.0, count + 1, device=state.device)).float())
        if self.spec.last_reward:
            parts.append(reward.sign() * reward.abs().log1p())
        return torch.cat(parts, dim=1) if parts else None


def _recurrent(modules: Iterable[nn.Module]) -> list[Recurrent]:
    return list(dict.fromkeys(x for module in modules for x in module.modules() if isinstance(x, Recurrent)))
