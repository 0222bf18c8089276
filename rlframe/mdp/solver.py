"""The solver of a known, finite MDP."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rlframe.arrays import Array
from rlframe.wiring.component import Component
from rlframe.wiring.spec import option

if TYPE_CHECKING:
    from rlframe.mdp.model import FiniteMDP


@dataclass(frozen=True)
class Solution:
    v: Array
    """State values, [S]."""
    q: Array
    """Action values, [S,A]."""
    policy: Array
    """An action for each state, [S]."""
    error_bound: float
    """A bound on max |v − V*|; infinite where none can be proved."""
    converged: bool
    iterations: int


class Solver(Component):
    """Holds no state, so it is its own spec."""

    kind = "solver"
    has_torch_code = False

    tol: float = option(1e-6, "The largest accepted distance to the optimal values.", gt=0)

    @abstractmethod
    def solve(self, mdp: FiniteMDP, gamma: float) -> Solution: ...
