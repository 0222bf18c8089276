"""Agents and models outside a run."""

from functools import partial

import gymnasium
import numpy as np

import rlframe
import rlframe_plugins.envs  # noqa: F401 - It registers the textbook envs.
from rlframe.spaces import Actions, Observations


def context_of(env, *, seed=0, num_envs=1, **options):
    """``env`` is an id or a factory."""
    make = partial(gymnasium.make, env, disable_env_checker=True) if isinstance(env, str) else env
    one = make()
    return rlframe.Context(
        observations=Observations(one.observation_space),
        actions=Actions(one.action_space),
        num_envs=num_envs,
        steps=1000,
        seed=np.random.SeedSequence(seed),
        masked="action_mask" in one.reset(seed=0)[1],
        make_env=make,
        **options,
    )


def built(config, env, kind="agent", **options):
    return rlframe.build(kind, config).build(context_of(env, **options))


def random_steps(context, count, seed=0):
    """One env's steps under uniform actions, as a transition [count]."""
    env, rng, steps, over = context.make_env(), np.random.default_rng(seed), [], True
    for _ in range(count):
        if over:
            raw, info = env.reset(seed=int(rng.integers(2**31)))
        obs, mask = _seen(context, raw, info)
        action = context.actions.random(rng, 1, mask)
        raw, reward, terminated, truncated, info = env.step(context.actions.decode(action)[0])
        after, next_mask = _seen(context, raw, info)
        rest = (np.array([value]) for value in (terminated, truncated, 0))
        steps.append(rlframe.Transition(obs, action, np.array([reward], float), after, *rest, mask, next_mask))
        over = terminated or truncated
    return rlframe.Transition.concatenate(steps)


def _seen(context, raw, info):
    return context.observations.encode([raw]), np.array([info["action_mask"]], bool) if context.masked else None
