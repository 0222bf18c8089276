"""Sarsa: one-step, n-step, or with traces (Sutton and Barto, sections 6.4, 7.2 and 12.7).

Q(s_t,a_t) ← Q(s_t,a_t) + α(r_t + … + γ^(n−1) r_{t+n−1} + γ^n Q(s_{t+n},a_{t+n}) − Q(s_t,a_t))

A step waits until the action a_{t+n} has been taken. Where an episode is cut off there is no such
action, and the ε-greedy policy's expected value stands in.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from pydantic import model_validator

from rlframe import Agent, Array, Context, InputError, MemoryNeed, Metrics, kernel, option
from rlframe.tabular import Active, ControlAgent, Steps, expected_value, move

from .traces import SarsaLambda, TraceSpec


class Sarsa(TraceSpec):
    """On-policy temporal-difference control on a table: it learns the values of its own exploring policy."""

    n_steps: int = option(1, "The rewards in a target before Q takes over.", ge=1, le=10_000)

    @model_validator(mode="after")
    def _one_way_to_look_ahead(self) -> Self:
        if self.n_steps > 1 and self.lam:
            raise InputError(("lam", "cannot be combined with n_steps; set one or the other"))
        return self

    def memory_needs(self, context: Context) -> Iterable[MemoryNeed]:
        steps = min(context.num_envs * self.n_steps, context.steps) * context.learning
        return [*super().memory_needs(context), MemoryNeed("n_steps", f"{steps:,} waiting steps", 24 * steps)]

    def build(self, context: Context) -> Agent:
        return TraceAgent(self, context) if self.lam else NStepAgent(self, context)


class Window(NamedTuple):
    """Each env's steps that still wait, oldest first, [N,n]; how many there are, and where they led, [N]."""

    state: Array
    action: Array
    reward: Array
    length: Array
    after: Array


class NStepAgent(ControlAgent[Sarsa]):
    def __init__(self, spec: Sarsa, context: Context) -> None:
        super().__init__(spec, context)
        shape, (length, after) = (context.num_envs, spec.n_steps), np.zeros((2, context.num_envs), np.int64)
        self.window = Window(np.zeros(shape, np.int64), np.zeros(shape, np.int64), np.zeros(shape), length, after)

    def learn(self, steps: Steps) -> Metrics | None:
        total, updates = _learn(self.q, self.window, steps, self.spec.gamma, self.lr, self.epsilon)
        return {"td_error": total / updates} if updates else None

    def truncate(self, envs: Array) -> None:
        for env, later in zip(envs, self.value(self.window.after[envs], self.epsilon), strict=True):
            _settle(self.q, self.window, env, self.window.length[env], later, self.spec.gamma, self.lr)

    def why_untrained(self) -> str | None:
        if self.window.length.sum() < self.learners.steps:
            return None
        return "no env has ended an episode or taken more than agent.n_steps steps; raise steps, or lower env.num_envs"


class TraceAgent(ControlAgent[Sarsa]):
    def __init__(self, spec: Sarsa, context: Context) -> None:
        super().__init__(spec, context)
        self.traces = SarsaLambda(spec, context.num_envs, self.q)
        self.after = np.zeros(context.num_envs, np.int64)

    def learn(self, steps: Steps) -> Metrics | None:
        self.after[steps.env] = steps.next_state
        return self.traces.learn(self.q, steps, Active.one_hot(steps.state), self.lr, self._later)

    def truncate(self, envs: Array) -> None:
        self.traces.finish(self.q, envs, self._later(envs), self.lr)

    def why_untrained(self) -> str | None:
        return self.traces.why_untrained(self.learners.steps)

    def _later(self, envs: Array) -> Array:
        return self.value(self.after[envs], self.epsilon)


@kernel
def _learn(q: Array, window: Window, steps: Steps, gamma: float, lr: float, epsilon: float) -> tuple[float, int]:
    total, updates = 0.0, 0
    for i in range(len(steps.state)):
        env, state, action = steps.env[i], steps.state[i], steps.action[i]
        due = int(window.length[env] == window.state.shape[1])
        total += _settle(q, window, env, due, q[state, action], gamma, lr)
        at, updates = window.length[env], updates + due
        window.state[env, at], window.action[env, at], window.reward[env, at] = state, action, steps.reward[i]
        window.length[env], window.after[env] = at + 1, steps.next_state[i]
        if steps.terminated[i] or steps.truncated[i]:
            later = expected_value(q[steps.next_state[i]], steps.next_allowed[i], epsilon)
            total += _settle(q, window, env, at + 1, 0.0 if steps.terminated[i] else later, gamma, lr)
            updates += at + 1
    return total, updates


@kernel
def _settle(q: Array, window: Window, env: int, count: int, later: float, gamma: float, lr: float) -> float:
    """Learn from the env's ``count`` oldest steps and drop them. ``later`` is the value after its newest."""
    total, length = 0.0, window.length[env]
    for t in range(count):
        target = later
        for k in range(length - 1, t - 1, -1):
            target = window.reward[env, k] + gamma * target
        total += move(q, window.state[env, t], window.action[env, t], target, lr)
    for t in range(length - count):
        window.state[env, t], window.action[env, t] = window.state[env, t + count], window.action[env, t + count]
        window.reward[env, t] = window.reward[env, t + count]
    window.length[env] = length - count
    return total
