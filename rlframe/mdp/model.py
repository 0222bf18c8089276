"""The finite Markov decision process."""

from __future__ import annotations

import os
from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse

from rlframe.arrays import Array
from rlframe.errors import InputError
from rlframe.mdp import checks
from rlframe.mdp.checks import Matrix

if TYPE_CHECKING:
    import gymnasium


class FiniteMDP:
    """S states and A actions with known dynamics. The discount is not part of the model.

    ``transitions`` is [S,A,S] or [S*A,S], dense or sparse; row s·A+a is P(·|s,a).
    ``rewards`` is R(s) [S], R(s,a) [S,A], or R(s,a,s') in a shape that ``transitions`` may have.
    ``allowed`` [S,A] marks the actions that exist in each state (default: all).
    ``start`` is a state or a distribution [S] (default: uniform).

    An episode ends in a state whose every action stays there and pays 0. A CSR matrix is shared
    with the caller, not copied, and must not change afterwards.
    """

    def __init__(self, transitions: Any, rewards: Any, *, allowed: Any = None, start: Any = None) -> None:
        rows = checks.matrix(transitions, "transitions")
        self.num_states: int = rows.shape[1]
        self.num_actions: int = rows.shape[0] // rows.shape[1]
        self.allowed = checks.mask(allowed, self.num_states, self.num_actions)
        self._start: Array | None = checks.start_distribution(start, self.num_states)
        self.transitions: Matrix = checks.stochastic(rows, self.allowed)
        """CSR [S*A,S]."""
        self._outcomes: tuple[Matrix, Array] | None = None
        self.rewards = self._expected(rewards)
        """E[r|s,a], [S,A]; 0 for actions that are not allowed."""

    @staticmethod
    def from_dynamics(outcomes: Any, *, shape: tuple[int, int] | None = None, start: Any = None) -> FiniteMDP:
        """From p(s',r|s,a), as rows of (state, action, next state, reward, probability).

        An action with no row is not allowed. ``shape`` is (S, A); by default the largest indices give it.
        """
        table = checks.numbers(outcomes if isinstance(outcomes, np.ndarray) else list(outcomes), "outcomes")
        if table.ndim != 2 or table.shape[1] != 5 or not len(table):
            raise InputError(("outcomes", "should be rows of (state, action, next state, reward, probability)"))
        most_states, most_actions = shape or (2**31, 2**31)
        state = checks.indices(table[:, 0], "state", most_states)
        action = checks.indices(table[:, 1], "action", most_actions)
        successor = checks.indices(table[:, 2], "next state", most_states)
        states, actions = shape or (int(max(state.max(), successor.max())) + 1, int(action.max()) + 1)
        if states > len(table):
            missing = np.setdiff1d(np.arange(len(table) + 1), state)[0]
            raise InputError(("outcomes", f"state {missing} has no action; let a terminal state lead to itself"))
        row = state * actions + action
        order, lengths = np.argsort(row, kind="stable"), np.bincount(row, minlength=states * actions)
        narrow = sparse.get_index_dtype(maxval=max(len(table), states * actions))
        indptr = np.concatenate([[0], np.cumsum(lengths)]).astype(narrow)
        rows = sparse.csr_array((table[order, 4], successor[order].astype(narrow), indptr), (len(lengths), states))
        allowed = lengths.reshape(states, actions) > 0
        return FiniteMDP(rows, PerOutcome(table[order, 3]), allowed=allowed, start=start)

    @staticmethod
    def from_env(env: gymnasium.Env[Any, Any] | Callable[[], gymnasium.Env[Any, Any]]) -> FiniteMDP:
        """The env's ``model``, or its table ``P`` with one more state, in which terminated steps end.

        ``env`` is an env, or a function that makes one. A model that its real steps contradict is refused.
        """
        from rlframe.mdp.gymnasium_models import model_of

        model = model_of(env)
        if not isinstance(model, FiniteMDP):
            raise InputError("the env hides its state: its model is a POMDP, not an MDP")
        return model

    @staticmethod
    def load(path: str | os.PathLike[str]) -> FiniteMDP:
        """From an ``.npz`` file that ``save`` wrote, or one with the constructor's arguments as arrays."""
        from rlframe.mdp.files import load_model

        model = load_model(path)
        if not isinstance(model, FiniteMDP):
            raise InputError(f"{path} holds a POMDP; read it with POMDP.load")
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        from rlframe.mdp.files import save_model

        save_model(path, self)

    @property
    def has_start(self) -> bool:
        """False for the model of an env that starts at random, and does not say how."""
        return self._start is not None

    @property
    def start(self) -> Array:
        """The distribution of the first state, [S]."""
        if self._start is None:
            raise InputError("the env's start distribution is not known; give the env an `initial_state_distrib`")
        return self._start

    @start.setter
    def start(self, given: Any) -> None:
        self._start = checks.start_distribution(given, self.num_states)

    def starting(self, start: Any) -> Self:
        """The same dynamics from another start: a state, a distribution, or None if it is not known."""
        other = copy(self)
        other._start = None if start is None else checks.start_distribution(start, self.num_states)
        return other

    @property
    def outcomes(self) -> tuple[Matrix, Array | None]:
        """p(s',r|s,a): a matrix like ``transitions`` and the reward of each entry, or None if s and a settle it.

        A row holds a successor once for each reward that can come with it.
        """
        return self._outcomes or (self.transitions, None)

    @cached_property
    def terminal(self) -> Array:
        """Whether each state ends the episode, [S]."""
        rows, actions = self.transitions, self.num_actions
        first = rows.indptr[:-1].reshape(self.allowed.shape)[np.arange(self.num_states), self.allowed.argmax(axis=1)]
        # One entry rules out nearly every state, so that a large model is not copied.
        suspects = np.flatnonzero((rows.indices[first] == np.arange(self.num_states)) | (rows.data[first] == 0))
        pairs = (suspects[:, None] * actions + np.arange(actions)).ravel()
        entries = rows[pairs].tocoo()
        busy = self.rewards.ravel()[pairs] != 0
        busy[entries.row[(entries.col != pairs[entries.row] // actions) & (entries.data > 0)]] = True
        terminal = np.zeros(self.num_states, bool)
        terminal[suspects] = ~(busy.reshape(-1, actions) & self.allowed[suspects]).any(axis=1)
        return terminal

    @cached_property
    def max_successors(self) -> int:
        return int(np.diff(self.transitions.indptr).max())

    @cached_property
    def max_reward(self) -> float:
        """The largest |E[r|s,a]|."""
        return float(max(self.rewards.max(), -self.rewards.min()))

    def __repr__(self) -> str:
        sizes = f"{self.num_states:,} states, {self.num_actions:,} actions, {self.transitions.nnz:,} transitions"
        return f"{type(self).__name__}({sizes})"

    def _expected(self, given: Any) -> Array:
        states, actions, rows = self.num_states, self.num_actions, self.transitions
        if isinstance(given, PerOutcome):
            return self._average(checks.shaped(checks.numbers(given.rewards, "rewards"), "rewards", (rows.nnz,)))
        rewards: Any = given if sparse.issparse(given) else checks.numbers(given, "rewards")
        checks.shaped(rewards, "rewards", (states,), (states, actions), (states, actions, states), rows.shape)
        if rewards.shape in ((states,), (states, actions)):
            dense = rewards.toarray() if sparse.issparse(rewards) else rewards
            return self._checked(dense.reshape(states, -1))
        row = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
        table = checks.matrix(rewards, "rewards") if sparse.issparse(rewards) else rewards.reshape(rows.shape)
        return self._average(table[row, rows.indices])

    def _average(self, rewards: Array) -> Array:
        rows = self.transitions
        rewards = np.where(rows.data > 0, rewards, 0)
        self._outcomes = rows, rewards
        self.transitions = rows.copy()  # SciPy merges and reorders entries in place, which would mix up the rewards.
        self.transitions.sum_duplicates()
        self.transitions.eliminate_zeros()
        weighted = sparse.csr_array((rows.data * rewards, rows.indices, rows.indptr), rows.shape)
        return self._checked((weighted @ np.ones(self.num_states)).reshape(self.allowed.shape))

    def _checked(self, given: Array) -> Array:
        rewards = np.ascontiguousarray(np.where(self.allowed, given, 0))
        if not np.isfinite(rewards).all():
            row = int(np.isfinite(rewards).argmin())
            hint = "; forbid an action with `allowed`" if rewards.flat[row] == -np.inf else ""
            at = checks.pair(row, self.num_actions)
            raise InputError(("rewards", f"should be finite, but {at} pays {rewards.flat[row]}{hint}"))
        return rewards


class PerOutcome:
    """Marks rewards that are given for each stored entry of the transition matrix."""

    def __init__(self, rewards: Any) -> None:
        self.rewards = rewards
