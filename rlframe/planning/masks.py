"""An env's action masks, put into its table, so that no plan counts on an action that the env will forbid."""

from contextlib import closing

import numpy as np

from rlframe.errors import InputError
from rlframe.interfaces.context import Context
from rlframe.interfaces.records import Array
from rlframe.mdp import FiniteMDP
from rlframe.mdp.gymnasium_models import runs_its_model
from rlframe.run.envs.local import LocalEnvs
from rlframe.spaces import Observations

PATIENCE = 10_000
"""The steps without a new state after which the search for masks gives up."""
FIRST_STEPS = 100
"""An env that has shown no mask in so many steps is taken to have none."""
LEAST_STEPS = 1000
"""Taken in any case, to see whether a state always has the same mask."""


class MaskedMDP(FiniteMDP):
    """``listed``, with only the actions that are ``allowed``."""

    def __init__(self, listed: FiniteMDP, allowed: Array) -> None:
        vars(self).update(vars(listed))
        self.listed, self.allowed, self.rewards = listed, allowed, np.where(allowed, listed.rewards, 0)
        self.terminal = listed.terminal  # Episodes end where they did, also if a state is left with only a loop.


def with_env_masks(mdp: FiniteMDP, context: Context) -> FiniteMDP:
    """``mdp`` without the actions that the env never allows. A table ``P`` often lists them all."""
    if context.make_env is None:
        return mdp
    with closing(context.make_env()) as env:
        if runs_its_model(env):
            return mdp
    with LocalEnvs([context.make_env()], Observations(context.observations.space, "index"), context.actions) as envs:
        allowed, missed = _visit_every_state(mdp, envs)
    if np.array_equal(allowed, mdp.allowed):
        return mdp
    if missed:
        problem = f"the env's masks forbid actions that its table lists, and state {min(missed)} was not reached"
        raise InputError(f"{problem} to read its mask; give each forbidden action an empty list in the table")
    return MaskedMDP(mdp, allowed)


def _visit_every_state(mdp: FiniteMDP, envs: LocalEnvs) -> tuple[Array, set[int]]:
    """The allowed actions [S,A], and the states that those lead to but that were never seen.

    If the mask depends on more than the state, no table can hold it, and all the actions stay.
    It heads for the nearest unseen state by learning real-time A* (Korf, 1990): h(s) ← 1 + min_a Σ P(s'|s,a) h(s').
    """
    rows, actions, rng = mdp.transitions, mdp.num_actions, np.random.default_rng(0)
    allowed, seen, distance = mdp.allowed.copy(), mdp.terminal.copy(), np.zeros(mdp.num_states)
    starts = np.flatnonzero(mdp.start) if mdp.has_start else np.zeros(0, np.int64)
    missed, idle = {int(state) for state in starts if not seen[state]}, 0
    envs.reset(np.random.SeedSequence(0))
    shown: dict[int, bytes] = {}
    restart = 0.0  # The h of an episode's end: about that of the states in which episodes begin.
    while idle < PATIENCE and (envs.mask is not None or envs.clock < FIRST_STEPS):
        state, idle = int(envs.obs[0]), idle + 1
        now = mdp.allowed[state] & (True if envs.mask is None else envs.mask[0])
        if not now.any():
            raise InputError(f"in state {state} the mask allows no action that the model does")
        is_given = envs.clock > envs.started[0] or (now != mdp.allowed[state]).any()  # A reset may give none.
        if is_given and shown.setdefault(state, now.tobytes()) != now.tobytes():
            return mdp.allowed, set()
        pairs = [slice(*rows.indptr[state * actions + action :][:2]) for action in np.flatnonzero(now)]
        if not seen[state] or (now > allowed[state]).any():
            allowed[state], seen[state], idle = now | (allowed[state] & seen[state]), True, 0
            missed.discard(state)
            missed.update(int(after) for pair in pairs for after in rows.indices[pair] if not seen[after])
        if not missed and envs.clock >= LEAST_STEPS:
            break
        outcomes = [(rows.data[pair], rows.indices[pair]) for pair in pairs]
        ahead = [chance @ np.where(mdp.terminal[after], restart, distance[after]) for chance, after in outcomes]
        distance[state] = 1 + min(ahead)
        envs.step(np.flatnonzero(now)[[np.argmin(ahead + 1e-9 * rng.random(len(ahead)))]])
        if envs.finished:
            envs.finished.clear()
            restart = 1 + float(mdp.start[starts] @ distance[starts] if len(starts) else distance[envs.obs[0]])
    return allowed, missed
