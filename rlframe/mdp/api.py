"""Solving a model in one call."""

from collections.abc import Mapping
from typing import Any

from rlframe.errors import InputError
from rlframe.mdp import checks
from rlframe.mdp.model import FiniteMDP
from rlframe.mdp.solver import Solution, Solver
from rlframe.wiring.documents import plain

DEFAULT_SOLVER = "modified_policy_iteration"


def solve(mdp: FiniteMDP, solver: str | Mapping[str, Any] | Solver | None = None, gamma: float = 0.99) -> Solution:
    """The optimal values and policy. ``solver`` is a name, ``{"name": ..., options}`` or an instance.

    A solver that stops early logs why and returns a solution whose ``converged`` is false.
    """
    if not isinstance(mdp, FiniteMDP):
        hint = "see FiniteMDP.from_env, FiniteMDP.load and POMDP.belief_mdp"
        raise InputError(("mdp", f"should be a FiniteMDP, not a {type(mdp).__name__}; {hint}"))
    try:
        if isinstance(solver, Mapping | None):
            solver = {"name": DEFAULT_SOLVER, **plain(solver or {})}
        chosen = Solver.from_config(solver)
    except InputError as error:
        raise InputError(*error.under("solver")) from None
    return chosen.solve(mdp, checks.discount(gamma))
