"""A policy that a config gives, and its exact values."""

import logging
from contextlib import closing, suppress

import numpy as np

from rlframe import Array, Context, FiniteMDP, InputError, Policy, Stateful, action_of, load_policy
from rlframe.mdp import evaluate_policy, reachable
from rlframe.tabular import MAX_ENTRIES

Given = str | tuple[int, ...] | tuple[tuple[float, ...], ...]

log = logging.getLogger("rlframe")


class GivenPolicy(Stateful):
    """From "uniform", an action for each state, rows of probabilities, or the path of a run.

    ``table`` is [S,A], or [1,A] for all states. A run's policy is put into it where the states are finite.
    Where a mask forbids the table's action, that policy is asked again, and ``second`` [S] keeps its answer.
    """

    transient = ("actor", "source")

    def __init__(self, given: Given, context: Context) -> None:
        states, actions = context.observations.states, context.actions.n
        self.table = np.full((1, actions), 1 / actions)
        self.actor: Policy | None = None
        self.source: Policy | None = None
        self.second = np.zeros(0, np.int64)
        if not isinstance(given, str):
            self.table = _table(given, states, actions)
        elif given != "uniform" and not states:
            self.actor = _trained(given, context)
        elif given != "uniform" and context.learning:
            if states * actions > MAX_ENTRIES:
                raise InputError(f"a table takes at most {MAX_ENTRIES:,} entries, not {states * actions:,}")
            actor = _trained(given, context)
            blocks = np.array_split(np.arange(states), -(-states // 256))
            self.table = _one_hot(np.concatenate([_choices(actor, some) for some in blocks]), actions)
            if context.masked:
                self.source, self.second = actor, np.full(states, -1)
        held = vars(asked.agent) if (asked := self.actor or self.source) else {}
        self.streams = {name: value for name, value in held.items() if isinstance(value, np.random.Generator)}
        """Of a policy that draws its actions, so that a resume goes on with the same draws."""

    def __call__(self, obs: Array, allowed: Array | None) -> Array:
        """π(·|s) among the allowed actions, [n,A]; uniform where it gives none of them a chance."""
        if self.actor:
            return _one_hot(action_of(self.actor.agent.act(obs, explore=False, mask=allowed)), self.table.shape[1])
        chances = self.table.take(obs, 0) if len(self.table) > 1 else self.table.repeat(len(obs), 0)
        if allowed is None:
            return chances
        chances *= allowed
        if len(self.second) and (blocked := ~chances.any(axis=1)).any():
            state, mask = obs[blocked], allowed[blocked]
            action = _choices(self.source, state, mask) if self.source else self.second[state]
            self.second[state], chances[blocked] = action, _one_hot(action, mask.shape[1]) * mask
        chances = np.where(chances.any(axis=1, keepdims=True), chances, allowed)
        return np.asarray(chances / np.maximum(chances.sum(axis=1, keepdims=True), np.finfo(float).tiny))


def _choices(actor: Policy, states: Array, mask: Array | None = None) -> Array:
    return action_of(actor.agent.act(actor.context.observations.encode_index(states), explore=False, mask=mask))


def _one_hot(action: Array, actions: int) -> Array:
    return np.asarray(action[:, None] == np.arange(actions), np.float64)


def _table(given: tuple[int, ...] | tuple[tuple[float, ...], ...], states: int, actions: int) -> Array:
    if len(given) not in (1, states or 1):
        raise InputError(f"has {len(given):,} entries; give one for all states" + f", or {states:,}" * (states > 1))
    if isinstance(given[0], int):
        if not set(given) <= set(range(actions)):
            raise InputError(f"should list actions from 0 to {actions - 1}")
        return _one_hot(np.array(given), actions)
    for state, row in enumerate(given):
        if np.shape(row) != (actions,) or np.min(row) < 0 or abs(np.sum(row) - 1) > 1e-6:
            raise InputError(f"row {state} should be {actions} probabilities that sum to 1, but is {row!s:.80}")
    return np.asarray(given / np.sum(given, axis=1, keepdims=True))


def _trained(path: str, context: Context) -> Policy:
    actor = load_policy(path)
    if (actor.observation_space, actor.action_space) != (context.observations.space, context.actions.space):
        raise InputError(f"{actor} was trained on other spaces than this env's")
    if actor.context.actions.kind != "discrete":
        raise InputError(f"{actor} chooses several coordinates, but only a single discrete action can be evaluated")
    return actor


class ExactValues:
    """V^π in the states that the behaviour can reach, if the env has a model."""

    def __init__(self, target: GivenPolicy, behaviour: GivenPolicy, context: Context, gamma: float) -> None:
        self.target, self.behaviour, self.gamma, self.states = target, behaviour, gamma, context.observations.states
        self.model: FiniteMDP | None = None
        if context.make_env and context.observations.states:
            with suppress(InputError), closing(context.make_env()) as env:
                self.model = FiniteMDP.from_env(env)
        self.solved_for: Array | None = None
        self.solution: tuple[Array, Array] | None = None

    def of(self, allowed: Array) -> tuple[Array, Array] | None:
        """The states and their values. The env's masks, ``allowed`` [S,A] or empty, may forbid more than its model."""
        if self.model is None or (self.solved_for is not None and np.array_equal(allowed, self.solved_for)):
            return self.solution
        model, states = self.model, np.arange(self.states)
        both = model.allowed[states] & (allowed if len(allowed) else True)
        both = np.where(both.any(axis=1, keepdims=True), both, model.allowed[states])
        after_the_end = _one_hot(model.allowed[len(states) :].argmax(axis=1), model.num_actions)
        target, behaviour = (np.vstack([one(states, both), after_the_end]) for one in (self.target, self.behaviour))
        first, self.solved_for = self.solved_for is None, allowed.copy()
        try:
            met = np.flatnonzero(reachable(model, behaviour) & ~model.terminal)
            self.solution = (met, evaluate_policy(model, target, self.gamma).v[met]) if len(met) else None
        except InputError as error:
            self.solution = None
            log.log(logging.WARNING if first else logging.DEBUG, "value_error is not reported: %s", error)
        return self.solution
