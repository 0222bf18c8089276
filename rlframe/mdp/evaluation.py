"""Prediction: what a given policy earns."""

from typing import Any, Literal, NamedTuple

import numpy as np

from rlframe.arrays import Array
from rlframe.errors import InputError, RunError
from rlframe.mdp import checks
from rlframe.mdp.api import solve
from rlframe.mdp.bellman import action_values
from rlframe.mdp.checks import Matrix
from rlframe.mdp.graph import closed_classes
from rlframe.mdp.linear import LinearSystem, solve_among
from rlframe.mdp.model import FiniteMDP
from rlframe.mdp.policies import follow


class Values(NamedTuple):
    v: Array
    """V^π, [S]."""
    q: Array
    """Q^π, [S,A]; −∞ for actions that are not allowed."""
    advantage: Array
    """Q^π − V^π, [S,A]."""
    expected_return: float
    """J(π), the mean of V^π over the start distribution."""


def evaluate_policy(
    mdp: FiniteMDP,
    policy: Any,
    gamma: float,
    *,
    method: Literal["linear", "iterative"] = "linear",
    tol: float = 1e-9,
    max_iterations: int = 1_000_000,
) -> Values:
    """Solve V = Πr + γΠPV: to rounding ("linear"), or by applying T^π until within ``tol`` ("iterative").

    At γ = 1 a loop that pays nothing is worth 0, and one that pays is refused.
    """
    gamma, (chain, rewards) = checks.discount(gamma), follow(mdp, policy)
    moving = _transient(chain, rewards) if gamma == 1 else ~mdp.terminal
    if method == "iterative":
        v = _iterate(chain, rewards, moving, gamma, tol, checks.whole(max_iterations, "max_iterations", 1))
    elif method == "linear":
        v = solve_among(chain, rewards, moving) if gamma == 1 else LinearSystem(chain, rewards, gamma).solve()
    else:
        raise InputError(("method", f"should be 'linear' or 'iterative', not {method!r:.80}"))
    v[~moving] = 0
    q = action_values(mdp, v, gamma)
    return Values(v, q, q - v[:, None], float(mdp.start @ v) if mdp.has_start else np.nan)


def compare_policies(
    mdp: FiniteMDP, first: Any, second: Any, gamma: float, *, tol: float = 1e-9
) -> Literal["better", "worse", "equal", "incomparable"]:
    """How ``first`` stands to ``second`` in the partial order π ≥ π' ⇔ V^π ≥ V^π' in every state."""
    gap = evaluate_policy(mdp, first, gamma).v - evaluate_policy(mdp, second, gamma).v
    if gap.max() > tol:
        return "incomparable" if gap.min() < -tol else "better"
    return "worse" if gap.min() < -tol else "equal"


def suboptimality(mdp: FiniteMDP, policy: Any, gamma: float, *, tol: float = 1e-6) -> float:
    """The least ε for which the policy is ε-optimal, max (V* − V^π), to within ``tol``."""
    optimal = solve(mdp, {"tol": tol}, gamma)
    if not optimal.converged:
        raise RunError(f"V* could not be found to within {tol:g}")
    return max(0.0, float((optimal.v - evaluate_policy(mdp, policy, gamma).v).max()))


def _transient(chain: Matrix, rewards: Array) -> Array:
    transient: Array = closed_classes(chain) < 0
    if (paying := ~transient & (rewards != 0)).any():
        raise InputError(
            f"at gamma=1 the value is unbounded or undefined: the policy returns to state {paying.argmax()} "
            f"for ever, and gets {rewards[paying.argmax()]:g} each time"
        )
    return transient


def _iterate(chain: Matrix, rewards: Array, moving: Array, gamma: float, tol: float, most: int) -> Array:
    if not tol > 0:
        raise InputError(("tol", f"should be greater than 0, but is {tol}"))
    system, survival = LinearSystem(chain, rewards, gamma), LinearSystem(chain, 0 * rewards, 1)
    v, alive, horizon = (
        np.zeros_like(rewards),
        moving.astype(np.float64),
        1 / (1 - gamma) if gamma < 1 else np.inf,
    )
    for sweep in range(1, most + 1):
        v, low, high = system.step(v)
        if horizon == np.inf:
            # Once every episode is half over after k steps, none lasts more than 2k on average.
            alive = survival.step(alive)[0]
            horizon = 2 * sweep if alive.max() <= 0.5 else np.inf
        if high == low == 0 or max(high, -low) * horizon <= tol:
            return v
    raise RunError(f"policy evaluation did not reach tol={tol:g} in {most:,} sweeps; use method='linear'")
