import logging
from functools import partial

import numpy as np
from scipy import sparse

from rlframe import Array, InputError, option
from rlframe.mdp import Backup, FiniteMDP, IterativeSolver, PolicySystems, Step, killable

QUICK_WORK = 10**7
"""The most states · transitions that HiGHS solves in about a second, for which Ctrl-C can wait."""

log = logging.getLogger("rlframe")


class LinearProgram(IterativeSolver):
    """V* as the least V that no backup raises, found by HiGHS.

    minimise Σ_s V(s)  subject to  V(s) ≥ E[r + γV(s') | s,a] for every allowed s, a

    HiGHS meets constraints to about 1e-7. Where that is too coarse, its policy is evaluated exactly.
    """

    max_states: int = option(10_000, "Refuse larger models, on which HiGHS may take hours.", ge=1)

    def stepper(self, mdp: FiniteMDP, gamma: float) -> Step:
        if mdp.num_states > self.max_states:
            raise InputError(
                f"linear_program takes at most {self.max_states:,} states, but the model has "
                f"{mdp.num_states:,}; use the default solver, or raise solver.max_states"
            )
        systems, solved = PolicySystems(mdp, gamma), False

        def step(backed: Backup) -> Array:
            nonlocal solved
            if not solved:
                solved = True
                if (v := least_superharmonic(mdp, gamma)) is not None:
                    return v
            return backed.v if gamma == 1 else systems.of(backed.policy).solve(backed.v)

        return step


def least_superharmonic(mdp: FiniteMDP, gamma: float) -> Array | None:
    from scipy.optimize import linprog  # Slow to import, and describing the solver does not need it.

    rows, scale = np.flatnonzero(mdp.allowed), mdp.max_reward or 1.0
    own_state = sparse.eye_array(mdp.num_states, format="csr")[rows // mdp.num_actions]
    program = partial(
        linprog,
        np.ones(mdp.num_states),
        A_ub=gamma * mdp.transitions[rows] - own_state,
        b_ub=-mdp.rewards.ravel()[rows] / scale,
        bounds=np.where(mdp.terminal[:, None], 0, [-np.inf, np.inf]),
        method="highs-ipm",  # Where states are well connected, the simplex method takes ten times as long.
    )
    result = program() if mdp.num_states * mdp.transitions.nnz <= QUICK_WORK else killable(program)
    if not result.success:
        log.warning("HiGHS found no solution, so policy iteration goes on: %s", result.message)
        return None
    return np.asarray(scale * result.x)
