"""Sarsa(λ) on linear features, of which a table is the one-hot case (Sutton and Barto, section 12.7).

δ = r + γ q(s',a') − q(s,a),   z ← γλz + x(s,a),   w ← w + αδz

Only traces above ``NEGLIGIBLE`` are kept, so a step costs the same however many weights there are.

Where several envs teach one learner, their traces on a weight would add up to one huge step. So each
env's step on a weight is divided by 1 + α·(the other envs' traces on it). That depends on nothing in its
own episode, so the solution stays the same, and with one env to a learner it is the rule above.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from rlframe import Array, Metrics, Stateful, Transition, kernel, option
from rlframe.tabular import Active, ControlSpec, Steps

NEGLIGIBLE = 1e-6


class TraceSpec(ControlSpec):
    lam: float = option(0.0, "The decay λ of eligibility traces; 0 turns them off.", ge=0, le=1)
    trace: Literal["replacing", "accumulating"] = option(
        "replacing", "Whether a visit sets a trace to 1 or adds 1. Features that are not binary always accumulate."
    )


class _Memory(NamedTuple):
    """Each env's last step, which waits for its next action, and its list of traces."""

    row: Array
    feature: Array
    action: Array
    """−1 where no step waits."""
    reward: Array
    cell: Array
    trace: Array
    length: Array
    crowd: Array
    """Σ |z| over all envs for each weight; empty where no envs share a learner."""


class SarsaLambda(Stateful):
    """The traces of N envs on weights [rows,A], with ``width`` features active at once.

    ``norm`` divides the step size. A step is learned from when the next one shows which action followed.
    """

    transient = ("place",)

    def __init__(
        self, spec: TraceSpec, num_envs: int, weights: Array, width: int = 1, norm: float = 1.0, binary: bool = True
    ) -> None:
        self.spec, self.norm, self.replacing = spec, norm, binary and spec.trace == "replacing"
        self.memory = _Memory(
            row=np.zeros((num_envs, width), np.int64),
            feature=np.zeros((num_envs, width)),
            action=np.full(num_envs, -1),
            reward=np.zeros(num_envs),
            cell=np.zeros((num_envs, 2 * width), np.int64),
            trace=np.zeros((num_envs, 2 * width)),
            length=np.zeros(num_envs, np.int64),
            crowd=np.zeros(weights.size if num_envs > 1 and not spec.independent else 0),
        )
        self.place = np.zeros(weights.size, np.int32)
        """Scratch: 1 + where a weight stands in the list that is being updated, and else 0."""

    def learn(
        self, weights: Array, steps: Steps | Transition, x: Active, lr: float, value: Callable[[Array], Array]
    ) -> Metrics | None:
        """``x`` are the features of the steps' states, and ``value(envs)`` is V where those envs were cut off."""
        memory, env = self.memory, steps.env
        total, updates = self._update(weights, env, x, steps.action, np.empty(0), lr)
        memory.row[env], memory.feature[env] = x
        memory.action[env], memory.reward[env] = steps.action, steps.reward
        if len(ended := (steps.terminated | steps.truncated).nonzero()[0]):
            later = np.where(steps.terminated[ended], 0.0, value(env[ended]))
            total, updates = total + self.finish(weights, env[ended], later, lr), updates + len(ended)
        return {"td_error": total / updates} if updates else None

    def finish(self, weights: Array, envs: Array, later: Array, lr: float) -> float:
        """End these envs' episodes, where ``later`` is the value of what follows their last steps."""
        unused = Active(self.memory.row, self.memory.feature)
        total, _ = self._update(weights, envs, unused, envs, later, lr)
        self.memory.action[envs] = -1
        return total

    def why_untrained(self, steps: int) -> str | None:
        """The reason, if all the ``steps`` so far still wait."""
        if np.count_nonzero(self.memory.action >= 0) < steps:
            return None
        return "no env has ended an episode or taken a second step; raise steps, or lower env.num_envs"

    def _update(
        self, weights: Array, envs: Array, x: Active, action: Array, later: Array, lr: float
    ) -> tuple[float, int]:
        memory, spec = self.memory, self.spec
        if memory.length[memory.length.argmax()] + memory.row.shape[1] > memory.cell.shape[1]:
            cell, trace = (np.hstack([held, np.zeros_like(held)]) for held in (memory.cell, memory.trace))
            self.memory = memory = memory._replace(cell=cell, trace=trace)
        rule = spec.gamma, spec.lam, lr, self.norm, self.replacing
        return _learn(weights, memory, self.place, envs, x.row, x.value, action, later, *rule)


@kernel
def _learn(
    weights: Array,
    memory: _Memory,
    place: Array,
    envs: Array,
    row: Array,
    feature: Array,
    action: Array,
    later: Array,
    gamma: float,
    lam: float,
    lr: float,
    norm: float,
    replacing: bool,
) -> tuple[float, int]:
    """Learn from the waiting steps. What follows is q(row, feature, action), or ``later`` if the episodes end."""
    cell, trace, crowd, actions = memory.cell, memory.trace, memory.crowd, weights.shape[1]
    flat, total, updates = weights.reshape(weights.size), 0.0, 0
    for i in range(len(envs)):
        env = envs[i]
        count, last, kept = memory.length[env], memory.action[env], 0
        if last < 0:
            continue
        error = memory.reward[env] + (gamma * later[i] if len(later) else 0.0)
        for j in range(count):
            place[cell[env, j]] = j + 1
            if len(crowd):
                crowd[cell[env, j]] -= abs(trace[env, j])
        for k in range(row.shape[1]):
            active, x = memory.row[env, k] * actions + last, memory.feature[env, k]
            error -= flat[active] * x
            if not len(later):
                error += gamma * weights[row[i, k], action[i]] * feature[i, k]
            if not place[active]:
                cell[env, count], trace[env, count], place[active], count = active, 0.0, count + 1, count + 1
            trace[env, place[active] - 1] = x if replacing else x + trace[env, place[active] - 1]
        for j in range(count):
            active, z = cell[env, j], trace[env, j]
            place[active] = 0
            flat[active] += lr * error * z / (norm * (1 + lr * crowd[active]) if len(crowd) else norm)
            z *= 0.0 if len(later) else gamma * lam
            if abs(z) > NEGLIGIBLE:
                cell[env, kept], trace[env, kept], kept = active, z, kept + 1
                if len(crowd):
                    crowd[active] += abs(z)
        memory.length[env], total, updates = kept, total + abs(error), updates + 1
    return total, updates
