"""Reads the model of a Gymnasium env."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from rlframe.errors import InputError
from rlframe.mdp import checks
from rlframe.mdp.model import FiniteMDP
from rlframe.mdp.pomdp import POMDP

_CHANGE_THE_MODEL = (
    gymnasium.ObservationWrapper,
    gymnasium.ActionWrapper,
    gymnasium.RewardWrapper,
    wrappers.NormalizeReward,
    wrappers.MaxAndSkipObservation,
)


def model_of(env: gymnasium.Env[Any, Any]) -> FiniteMDP | POMDP:
    """The env's ``model``, or one read from its table ``P``. Wrappers that would falsify it are refused."""
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"a model is read from one Gymnasium env, not from a {type(env).__name__}")
    while isinstance(env, gymnasium.Wrapper):
        inner = env.env
        same = env.observation_space == inner.observation_space and env.action_space == inner.action_space
        if isinstance(env, _CHANGE_THE_MODEL) or not same:
            raise InputError(f"the wrapper {type(env).__name__} changes the env, so no model describes it")
        env = inner
    model = getattr(env, "model", None)
    return model if isinstance(model, FiniteMDP | POMDP) else _read_table(env)


def _read_table(inner: gymnasium.Env[Any, Any]) -> FiniteMDP:
    name = inner.spec.id if inner.spec else type(inner).__name__
    table, states, actions = getattr(inner, "P", None), inner.observation_space, inner.action_space
    if table is None or not (isinstance(states, spaces.Discrete) and isinstance(actions, spaces.Discrete)):
        raise InputError(f"{name} has no model; that takes Discrete spaces and a table `P`, as in Taxi-v4")
    if getattr(inner, "fickle_passenger", False):
        raise InputError(f"{name} has no model with fickle_passenger=True: its table `P` ignores the option")
    end = int(states.n)
    start = getattr(inner, "initial_state_distrib", None)
    start = np.append(checks.start_distribution(start, end), 0)
    try:
        outcomes = _outcomes(table, states, actions)
    except (LookupError, TypeError, ValueError) as error:
        wanted = "P[state][action] should list (probability, next state, reward, terminated)"
        raise InputError(f"the table `P` of {name} cannot be read ({error}); {wanted}") from None
    return FiniteMDP.from_dynamics(outcomes, shape=(end + 1, int(actions.n)), start=start)


def _outcomes(table: Any, states: spaces.Discrete[Any], actions: spaces.Discrete[Any]) -> Any:
    """Rows for ``from_dynamics``. The flag counts per transition: Taxi enters its last states without it too."""
    end, width = int(states.n), int(actions.n)
    raw_actions = range(int(actions.start), int(actions.start) + width)
    lists = [
        choices.get(action, ()) if isinstance(choices, Mapping) else choices[action]
        for choices in map(table.__getitem__, range(int(states.start), int(states.start) + end))
        for action in raw_actions
    ]
    row = np.repeat(np.arange(end * width), np.fromiter(map(len, lists), np.int64))
    entries = np.fromiter(chain.from_iterable(chain.from_iterable(lists)), np.float64)
    probability, successor, reward, terminated = entries.reshape(len(row), 4).T
    successor = np.where(terminated != 0, end, successor - states.start)
    if (outside := (terminated == 0) & ~((successor >= 0) & (successor < end))).any():
        raise ValueError(f"{checks.pair(row[outside.argmax()], width)} leads outside {states}")
    listed = np.column_stack([row // width, row % width, successor, reward, probability])
    return np.vstack([listed, [(end, action, end, 0, 1) for action in range(width)]])
