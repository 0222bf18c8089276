"""Dyna-Q and Dyna-Q+ (Sutton and Barto, sections 8.2 and 8.3).

After each real step of Q-learning come ``planning_steps`` more, drawn from a learned model: a state seen
before, an action tried there, and one of that pair's outcomes by its frequency. With a bonus κ, planning
adds κ√τ to the reward of a pair that was last tried τ steps ago, and takes untried actions to stay put.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rlframe import Agent, Array, Context, MemoryNeed, Metrics, kernel, option
from rlframe.tabular import ControlAgent, ControlSpec, Steps, expected_value, move, pick

from .q_learning import q_learning

NONE = -1
"""No outcome, in a list; and the successor of a step that terminates."""


class DynaQ(ControlSpec):
    """Q-learning that also learns a model, and replays from it."""

    table_count = 4

    planning_steps: int = option(10, "Updates from the model after each real step.", ge=0, le=100_000)
    bonus: float = option(0.0, "κ, which draws the agent back to what it has not tried for long.", ge=0, le=1e12)
    model_lr: float = option(
        0.0, "The least weight of a pair's newest outcome: 0 averages them all, 1 keeps only the last.", ge=0, le=1
    )

    def memory_needs(self, context: Context) -> Iterable[MemoryNeed]:
        updates = context.num_envs * self.planning_steps * context.learning
        draws = MemoryNeed("planning_steps", f"the random numbers of {updates:,} updates at once", 24 * updates)
        return [*super().memory_needs(context), draws]

    def build(self, context: Context) -> Agent:
        return DynaQAgent(self, context)


class Pairs(NamedTuple):
    """[L·S,A]."""

    tries: Array
    tried_at: Array
    first: Array
    """The head of the pair's list of outcomes."""


class Outcomes(NamedTuple):
    """One pool for the linked lists of all pairs, so that the model grows with what was seen."""

    successor: Array
    following: Array
    probability: Array
    reward: Array


class DynaQAgent(ControlAgent[DynaQ]):
    def __init__(self, spec: DynaQ, context: Context) -> None:
        super().__init__(spec, context)
        if not context.learning:
            return
        self.pairs = Pairs(*(self.learners.table(context.actions.n, fill=fill) for fill in (0, 0, NONE)))
        self.outcomes = Outcomes(*(np.zeros(context.num_envs, dtype) for dtype in (np.int64, np.int64, float, float)))
        self.used = 0
        self.seen = self.learners.table(fill=0)
        """Each learner's states, in the order in which it met them."""
        self.counts = np.zeros((self.learners.count, 2), np.int64)
        """Each learner's number of states seen, and of steps taken."""

    def learn(self, steps: Steps) -> Metrics:
        spec, lr = self.spec, self.lr
        if self.used + len(steps.state) > len(self.outcomes.reward):
            self.outcomes = Outcomes(*(np.concatenate([held, np.zeros_like(held)]) for held in self.outcomes))
        error = q_learning(self.q, *steps[:5], steps.next_allowed, spec.gamma, lr)
        model = self.pairs, self.outcomes, self.seen, self.counts
        self.used = _record(*model, self.used, steps, spec.model_lr)
        uniform = self.rng.random((len(steps.state), spec.planning_steps, 3))
        _plan(*model, self.q, self.allowed, steps.state, uniform, spec.gamma, lr, spec.bonus)
        return {"td_error": error}


@kernel
def _record(pairs: Pairs, outcomes: Outcomes, seen: Array, counts: Array, used: int, steps: Steps, least: float) -> int:
    """Add the steps to the model. Returns how much of the pool is now used."""
    size = len(seen) // len(counts)
    for i in range(len(steps.state)):
        state, action, learner, known = steps.state[i], steps.action[i], steps.state[i] // size, 0
        for a in range(pairs.tries.shape[1]):
            known += pairs.tries[state, a]
        if not known:
            seen[learner * size + counts[learner, 0]] = state
            counts[learner, 0] += 1
        counts[learner, 1] += 1
        pairs.tries[state, action] += 1
        pairs.tried_at[state, action] = counts[learner, 1]
        weight = max(least, 1 / pairs.tries[state, action])
        successor, found, k = NONE if steps.terminated[i] else steps.next_state[i], NONE, pairs.first[state, action]
        while k != NONE:
            outcomes.probability[k] *= 1 - weight
            found, k = k if outcomes.successor[k] == successor else found, outcomes.following[k]
        if found == NONE:
            outcomes.successor[used], outcomes.following[used] = successor, pairs.first[state, action]
            pairs.first[state, action], found, used = used, used, used + 1
        outcomes.probability[found] += weight
        outcomes.reward[found] += weight / outcomes.probability[found] * (steps.reward[i] - outcomes.reward[found])
    return used


@kernel
def _plan(
    pairs: Pairs,
    outcomes: Outcomes,
    seen: Array,
    counts: Array,
    q: Array,
    allowed: Array,
    states: Array,
    uniform: Array,
    gamma: float,
    lr: float,
    bonus: float,
) -> None:
    """Planning steps for the learner of each of ``states``."""
    size = len(seen) // len(counts)
    for i in range(len(states)):
        learner = states[i] // size
        for j in range(uniform.shape[1]):
            state = seen[learner * size + int(uniform[i, j, 0] * counts[learner, 0])]
            if bonus:
                action = pick(q[state], allowed[state], False, uniform[i, j, 1])
            else:
                action = pick(q[state], pairs.tries[state], False, uniform[i, j, 1])
            successor, reward, left, k = state, 0.0, uniform[i, j, 2], pairs.first[state, action]
            while k != NONE and left >= 0:
                if outcomes.probability[k] > 0:
                    successor, reward, left = outcomes.successor[k], outcomes.reward[k], left - outcomes.probability[k]
                k = outcomes.following[k]
            reward += bonus * math.sqrt(counts[learner, 1] - pairs.tried_at[state, action])
            later = 0.0 if successor == NONE else expected_value(q[successor], allowed[successor], 0.0)
            move(q, state, action, reward + gamma * later, lr)
