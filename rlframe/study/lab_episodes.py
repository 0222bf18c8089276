"""Episodes of a tabular policy in a finite MDP, for the lab."""

from typing import NamedTuple

import numpy as np

from rlframe.errors import InputError
from rlframe.interfaces.records import Array, Rollout
from rlframe.mdp import FiniteMDP, follow
from rlframe.mdp.sampling import Sampler

NEGLIGIBLE = 1e-6
"""Episodes are cut where γ^t times the chance that one is still running has fallen below this."""
MAX_LENGTH = 100_000
MAX_OUTCOMES = 10_000_000


class SampledSteps(NamedTuple):
    """Episodes laid end to end; every field is [T]."""

    episode: Array
    time: Array
    state: Array
    action: Array
    next_state: Array
    reward: Array
    terminated: Array
    truncated: Array

    def rollout(self, v: Array) -> Rollout:
        """As one column, seen by a critic with the values ``v`` [S]. It is a copy, which an estimator may spoil."""
        fields = {name: getattr(self, name)[:, None].copy() for name in ("reward", "terminated", "truncated")}
        return Rollout(value=v[self.state, None], next_value=v[self.next_state, None], **fields)


def with_horizon(mdp: FiniteMDP, horizon: int) -> FiniteMDP:
    """The MDP that terminates after ``horizon`` steps. Its state t·S + s is s at step t, and its last is the end."""
    (rows, paid), states = mdp.outcomes, mdp.num_states
    if horizon * rows.nnz > MAX_OUTCOMES:
        raise InputError(("horizon", f"should be at most {MAX_OUTCOMES // rows.nnz:,} for this model"))
    pair = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    state, action = np.divmod(pair, mdp.num_actions)
    offset, end = np.arange(horizon)[:, None] * states, horizon * states
    successor = np.where(mdp.terminal[rows.indices], end, np.minimum(offset + states + rows.indices, end))
    reward = mdp.rewards.ravel()[pair] if paid is None else paid
    table = np.stack(np.broadcast_arrays(offset + state, action, successor, reward, rows.data), axis=-1)
    outcomes = np.vstack([table[:, mdp.allowed.ravel()[pair]].reshape(-1, 5), (end, 0, end, 0, 1)])
    start = np.pad(mdp.start, (0, end + 1 - states))
    return FiniteMDP.from_dynamics(outcomes, shape=(end + 1, mdp.num_actions), start=start)


def lengths(mdp: FiniteMDP, policy: Array, gamma: float) -> tuple[int, float]:
    """The step at which episodes can be cut without loss, and their mean length up to there."""
    backward, moving = follow(mdp, policy)[0].T, ~mdp.terminal
    running, mean = mdp.start * moving, 0.0
    for length in range(1, MAX_LENGTH + 1):
        mean += running.sum()
        running = (backward @ running) * moving
        if gamma**length * running.sum() < NEGLIGIBLE:
            return length, max(mean, 1.0)
    raise InputError(f"episodes still matter after {MAX_LENGTH:,} steps; lower gamma, or set a horizon")


def sample(mdp: FiniteMDP, policy: Array, episodes: int, limit: int, rng: np.random.Generator) -> SampledSteps:
    """Episodes of ``policy`` [S,A], truncated after ``limit`` steps."""
    sampler, cumulative = Sampler(mdp), policy.cumsum(axis=1)
    cumulative /= cumulative[:, -1:]
    episode, state = np.arange(episodes), sampler.start(rng.random(episodes))
    parts: list[SampledSteps] = []
    while count := len(episode):
        time = np.full(count, len(parts))
        action = (cumulative[state] <= rng.random((count, 1))).sum(axis=1)
        step = SampledSteps(
            episode, time, state, action, *sampler.step(state, action, rng.random(count)), time + 1 >= limit
        )
        parts.append(step)
        running = ~(step.terminated | step.truncated)
        episode, state = episode[running], step.next_state[running]
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    return SampledSteps(*(column[order] for column in columns))
