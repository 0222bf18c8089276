"""Control at γ = 1, where no contraction bounds the error and a greedy policy may never end.

V* is the best total reward among the policies that end. Such a policy is optimal once its exact
value satisfies the optimality equation, so the proof is a policy, kept up to date beside the solver.
"""

import numpy as np

from rlframe.arrays import Array
from rlframe.errors import RunError
from rlframe.mdp.bellman import backup
from rlframe.mdp.bounds import backup_error
from rlframe.mdp.graph import steps_to
from rlframe.mdp.linear import solve_among
from rlframe.mdp.model import FiniteMDP
from rlframe.mdp.policies import follow, uniform_policy

MAX_STEPS = 1e13


class NoFiniteValue(Exception):
    """The total reward is unbounded or undefined."""


class EndingPolicy:
    """The best policy so far that ends with probability 1, with its exact value."""

    def __init__(self, mdp: FiniteMDP) -> None:
        self.mdp = mdp
        graph, _ = follow(mdp, uniform_policy(mdp))
        distance = steps_to(graph, mdp.terminal)
        self.ended = mdp.terminal
        if np.isinf(distance).any():  # A closed region that pays nothing is as good as an end.
            self.ended = mdp.terminal | (
                np.isinf(distance) & np.isinf(steps_to(graph, np.asarray(mdp.rewards.any(axis=1))))
            )
            distance = steps_to(graph, self.ended)
        if np.isinf(distance).any():
            raise NoFiniteValue(
                f"no policy ends from state {distance.argmax()}, so the total reward is unbounded or undefined"
            )
        policy = self._towards_the_end(distance)
        self._adopt(policy, self._value(policy))

    def consider(self, policy: Array) -> None:
        """Take over ``policy`` wherever it ends, unless that is worse."""
        policy = np.where(self._stuck(policy), self.policy, policy)
        if (policy != self.policy).any():
            v = self._value(policy)
            if (v >= self.v - self.noise).all() and (v > self.v + self.noise).any():
                self._adopt(policy, v)

    def improve(self, tol: float) -> bool:
        """One step of policy iteration. False if the policy is optimal already."""
        for margin in (max(tol, self.noise), self.noise):
            better = self.gain > margin
            if not better.any():
                continue
            policy = np.where(better, self.backed.policy, self.policy)
            stuck = self._stuck(policy)
            if not stuck.any():
                v = self._value(policy)
                if margin < tol and not (v - self.v).sum() > 0:
                    return False  # The gain was rounding after all, and following it could cycle.
                self._adopt(policy, v)
                return True
            if margin >= tol:  # A strict improvement closes a loop only if the loop pays.
                raise NoFiniteValue(
                    f"the values are unbounded: from state {stuck.argmax()} a policy collects reward for ever"
                )
        return False

    def _towards_the_end(self, distance: Array) -> Array:
        """Of the actions that may get closer, the one that gets closest on average."""
        mdp, rows = self.mdp, self.mdp.transitions
        reached = np.append(np.where(rows.data > 0, distance[rows.indices], np.inf), np.inf)
        nearest = np.minimum.reduceat(reached, rows.indptr[:-1]).reshape(mdp.allowed.shape)
        closer = mdp.allowed & ((nearest < distance[:, None]) | self.ended[:, None])
        return np.asarray(np.where(closer, (rows @ distance).reshape(closer.shape), np.inf).argmin(axis=1))

    def _stuck(self, policy: Array) -> Array:
        return np.asarray(np.isinf(steps_to(follow(self.mdp, policy)[0], self.ended)))

    def _value(self, policy: Array) -> Array:
        """NaN where the policy ends so rarely that float64 cannot tell it from one that never does."""
        try:
            v = solve_among(*follow(self.mdp, policy), ~self.ended)
        except RunError:
            return np.where(self.ended, 0, np.nan)
        return np.where(np.abs(v) <= MAX_STEPS * self.mdp.max_reward, v, np.nan)

    def _adopt(self, policy: Array, v: Array) -> None:
        if np.isnan(v).any():
            raise NoFiniteValue(
                f"the values are unbounded, or as good as: from state {np.isnan(v).argmax()} "
                "a policy collects reward for longer than float64 can count"
            )
        self.policy, self.v, self.backed = policy, v, backup(self.mdp, v, 1.0)
        own = self.backed.q[np.arange(len(v)), policy]
        self.gain: Array = self.backed.v - own
        self.noise = float(1000 * (backup_error(self.mdp, self.backed.size) + np.abs(own - v).max()))
        """Differences below this may come from the linear solve, and are ties."""
        self.residual = max(self.backed.high, -self.backed.low)
