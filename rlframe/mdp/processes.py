"""Models without choices. Each is an MDP with one action, so all the algebra applies, with the policy None."""

from typing import Any

import numpy as np

from rlframe.errors import InputError
from rlframe.mdp import checks
from rlframe.mdp.checks import Matrix
from rlframe.mdp.model import FiniteMDP


class MarkovRewardProcess(FiniteMDP):
    """``transitions`` is [S,S], dense or sparse. ``rewards`` is R(s) [S] or R(s,s') [S,S]."""

    def __init__(self, transitions: Any, rewards: Any, *, start: Any = None) -> None:
        super().__init__(_square(transitions), rewards, start=start)


class MarkovChain(MarkovRewardProcess):
    """``transitions`` is [S,S], dense or sparse. Every reward is 0."""

    def __init__(self, transitions: Any, *, start: Any = None) -> None:
        rows = _square(transitions)
        super().__init__(rows, np.zeros(rows.shape[0]), start=start)


def _square(transitions: Any) -> Matrix:
    rows = checks.matrix(transitions, "transitions")
    if rows.shape[0] != rows.shape[1]:
        raise InputError(("transitions", "should have the shape [S,S]; a model with actions is a FiniteMDP"))
    return rows
