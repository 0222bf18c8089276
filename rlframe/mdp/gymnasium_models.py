"""Reads the model of a Gymnasium env."""

import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from copy import deepcopy
from itertools import chain
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from rlframe.errors import InputError
from rlframe.mdp import checks
from rlframe.mdp.env import ModelEnv
from rlframe.mdp.model import FiniteMDP
from rlframe.mdp.pomdp import POMDP
from rlframe.mdp.simulation import Model

Env = gymnasium.Env[Any, Any]

_MADE_TO_CHANGE = gymnasium.ObservationWrapper, gymnasium.ActionWrapper, gymnasium.RewardWrapper
_ADDED_BY_MAKE = wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker
_passed: set[str] = set()
"""Gymnasium's own envs that have passed a trial, so that a thousand copies of one need no thousand trials."""


def model_of(env: Env | Callable[[], Env]) -> Model:
    """The env's ``model``, or one read from its table ``P``, once the env's real steps have agreed with it.

    Given a function that makes envs, it also checks that two of them have the same model.
    """
    if isinstance(env, gymnasium.Env) or not callable(env):
        return _tried(_claimed(env), env, disposable=False)
    with closing(env()) as one, closing(env()) as other:
        if not _same(model := _claimed(one), _claimed(other)):
            raise InputError(f"each copy of {_name(one)} has another model; fix what it draws at random, such as a map")
        return _tried(model, other, disposable=True)


def _layers(env: Env) -> list[Env]:
    return [env, *_layers(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


def _name(env: Env) -> str:
    inner = env.unwrapped
    return inner.spec.id if inner.spec else type(inner).__name__


def _claimed(env: Any) -> Model:
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"a model is read from one Gymnasium env, not from a {type(env).__name__}")
    *wrapping, inner = _layers(env)
    for layer in reversed(wrapping):
        same = layer.observation_space == inner.observation_space and layer.action_space == inner.action_space
        if isinstance(layer, _MADE_TO_CHANGE) or not same:
            raise InputError(f"the wrapper {type(layer).__name__} changes the env, so no model describes it")
    model = getattr(inner, "model", None)
    return model if isinstance(model, Model) else _read_table(inner)


def _same(one: Model, other: Model) -> bool:
    def arrays(model: Model) -> tuple[Any, ...]:
        mdp, emissions = (model.mdp, model.emissions) if isinstance(model, POMDP) else (model, 0)
        rows, start = mdp.transitions, mdp.start if mdp.has_start else 0
        return rows.indptr, rows.indices, rows.data, mdp.rewards, start, emissions

    return all(map(np.array_equal, arrays(one), arrays(other)))


def runs_its_model(env: Env) -> bool:
    """Whether there are no steps but the model's own: the env draws them from it, or is a table and no more."""
    return _is_unchanged(env) and (type(env.unwrapped) is ModelEnv or type(env.unwrapped).step is gymnasium.Env.step)


def _is_unchanged(env: Env) -> bool:
    """Whether nothing but what ``gymnasium.make`` adds stands before the methods of its class."""
    layers = _layers(env)
    patched = any(vars(layer).keys() & {"step", "reset"} for layer in layers)
    return not patched and all(type(layer) in _ADDED_BY_MAKE for layer in layers[:-1])


def _stock_settings(env: Env) -> str | None:
    """For one of Gymnasium's own envs as ``make`` returns it, all that it was made from."""
    is_stock = _is_unchanged(env) and type(env.unwrapped).__module__.startswith("gymnasium.")
    return repr(env.spec) if is_stock and env.spec else None


def _stand_in(env: Env) -> Env:
    """A copy, so that the caller's episode goes on undisturbed; or the env itself, if it cannot be copied."""
    shared = (getattr(env.unwrapped, name, None) for name in ("P", "model"))
    with suppress(Exception):
        return deepcopy(env, {id(table): table for table in shared})
    return env


def _tried(claimed: Model, env: Env, *, disposable: bool) -> Model:
    """``claimed``, with the start that the env really has."""
    if runs_its_model(env) or ((stock := _stock_settings(env)) and stock in _passed):
        return claimed
    from rlframe.mdp.trial import Mismatch, Unseen, try_hidden, try_observed  # It imports more of SciPy.

    model, env = claimed, env if disposable else _stand_in(env)
    added = [type(layer) for layer in _layers(env)[:-1] if type(layer) not in _ADDED_BY_MAKE]
    wrapped = any(
        one is not wrappers.RecordEpisodeStatistics and not one.__module__.startswith("rlframe.") for one in added
    )
    try:
        with _unobtrusive(env):
            if isinstance(model, POMDP):
                try_hidden(env, model.mdp, model.emissions, wrapped=wrapped)
            elif not isinstance(env.observation_space, spaces.Discrete):
                try_hidden(env, model, None, wrapped=wrapped)
            else:
                model = try_observed(env, model, wrapped=wrapped)
    except Exception as error:
        name = f"{_name(env)} under {', '.join(one.__name__ for one in added)}" if added else _name(env)
        reason = error if isinstance(error, Mismatch) else f"trying it raised {error!r:.200}"
        verb = "may" if isinstance(error, Unseen) else "does"
        raise InputError(f"the model of {name} {verb} not describe its steps: {reason}") from error
    if stock and model is claimed:
        _passed.add(stock)
    return model


@contextmanager
def _unobtrusive(env: Env) -> Iterator[None]:
    """Thousands of steps open no window, and leave the global generators as they were."""
    with ExitStack() as afterwards:
        afterwards.callback(random.setstate, random.getstate())
        afterwards.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        if env.unwrapped.render_mode == "human":
            afterwards.callback(setattr, env.unwrapped, "render_mode", "human")
            env.unwrapped.render_mode = None
        yield


def _read_table(inner: Env) -> FiniteMDP:
    name = _name(inner)
    table, states, actions = getattr(inner, "P", None), inner.observation_space, inner.action_space
    if table is None or not (isinstance(states, spaces.Discrete) and isinstance(actions, spaces.Discrete)):
        raise InputError(f"{name} has no model; that takes Discrete spaces and a table `P`, as in Taxi-v4")
    if getattr(inner, "fickle_passenger", False):  # It shows in too few steps for a trial to be sure to see it.
        raise InputError(f"{name} has no model with fickle_passenger=True: its table `P` ignores the option")
    end = int(states.n)
    try:
        outcomes = _outcomes(table, states, actions)
    except (LookupError, TypeError, ValueError) as error:
        wanted = "P[state][action] should list (probability, next state, reward, terminated)"
        raise InputError(f"the table `P` of {name} cannot be read ({error}); {wanted}") from None
    mdp = FiniteMDP.from_dynamics(outcomes, shape=(end + 1, int(actions.n)))
    start = getattr(inner, "initial_state_distrib", None)
    return mdp.starting(None if start is None else np.append(checks.start_distribution(start, end), 0))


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
