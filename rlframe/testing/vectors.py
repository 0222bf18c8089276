"""Checks of a plugin for ``env.vector``: a few copies of one env, under random actions."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np

from rlframe.errors import InputError
from rlframe.interfaces.records import Array, Transition
from rlframe.run.config import EnvConfig
from rlframe.run.envs import Envs, open_envs
from rlframe.run.factory import EnvFactory
from rlframe.run.seeds import seeded_globals
from rlframe.run.vector import VectorSpec
from rlframe.testing.verdict import Case, CheckFailed, NotApplicable, differences, require
from rlframe.wiring.component import build

COPIES, STEPS = 3, 100


def cases(vector: VectorSpec) -> Iterator[Case]:
    yield Case("episodes", episodes)
    for run in seeds, time_limit, kwargs:
        yield Case(run.__name__, run, "episodes")
    yield Case("resume", resume, "seeds")


@contextmanager
def _opened(vector: VectorSpec, seed: int, **settings: Any) -> Iterator[Envs]:
    with seeded_globals(seed):
        try:
            factory = EnvFactory(EnvConfig(id=vector.check_env, vector=vector, **settings))
            envs = open_envs(factory, build("agent", "rlframe:ppo"), COPIES)
        except InputError as error:
            raise NotApplicable(f"it refuses {vector.check_env}: {error}") from error
        with envs:
            envs.reset(np.random.SeedSequence(seed))
            yield envs


def _actions(envs: Envs) -> Iterator[Array]:
    rng, actions = np.random.default_rng(0), envs.actions
    for _ in range(STEPS):
        shape = (envs.num_envs, *actions.shape)
        drawn = rng.uniform(-1, 1, shape) if actions.continuous else rng.integers(actions.coordinates, size=shape)
        yield drawn.astype(actions.dtype)


def _arrays(step: Transition) -> list[Array]:
    return [step.obs, step.reward, step.next_obs, step.terminated, step.truncated, step.env]


def _played(envs: Envs) -> list[list[Array]]:
    return [_arrays(envs.step(action)) for action in _actions(envs)]


def episodes(vector: VectorSpec, seed: int) -> None:
    with _opened(vector, seed) as envs:
        require(envs.num_envs == COPIES, f"{COPIES} envs were asked for, and {envs.num_envs} came", "count is ignored")
        last: dict[int, Transition] = {}
        rewards: list[list[float]] = [[] for _ in range(COPIES)]
        handed, copies, expected, announced = [], [], [], set()
        for action in _actions(envs):
            announced |= set(envs.starting)
            envs.starting = ()
            step = envs.step(action)
            handed.append(_arrays(step))
            copies.append(deepcopy(handed[-1]))
            for index, env in enumerate(step.env.tolist()):
                row = step.map(lambda array, index=index: array[index].copy())  # type: ignore[misc]
                _follows(row, last.get(env), env in announced)
                announced.discard(env)
                last[env] = row
                rewards[env].append(float(row.reward))
                if row.terminated or row.truncated:
                    expected.append((env, sum(rewards[env]), len(rewards[env])))
                    rewards[env] = []
        reported = [one for some in envs.finished for one in zip(*some, strict=True)]
    require(
        not differences(handed, copies),
        "the arrays of a transition changed in a later step",
        "a buffer is reused; agents keep the arrays that they get, so give new ones",
    )
    require(expected, f"no episode ended in {STEPS} steps", "the flags are lost, or check_env has long episodes")
    require(
        np.shape(reported) == np.shape(expected) and np.allclose(reported, expected),
        f"the steps add up to the episodes {expected[:3]}, but {reported[:3]} were reported, as (env, return, length)",
        "`finished` misses an episode or a step, or counts an autoreset step",
    )


def _follows(step: Transition, last: Transition | None, announced: bool) -> None:
    begins = last is None or bool(last.terminated or last.truncated)
    require(
        announced == begins,
        "an episode began unannounced" if begins else "a start was announced within an episode",
        "`starting` should hold the rows of `obs` that begin an episode",
    )
    if last is not None and np.array_equal(step.obs, last.next_obs) == begins:
        raise CheckFailed(
            "an episode's last next_obs is the next one's first" if begins else "a step's obs is not the last next_obs",
            "the vector env declares another autoreset_mode than it has, or next_obs is taken after the reset",
        )


def seeds(vector: VectorSpec, seed: int) -> None:
    runs: list[Any] = []
    for one in seed, seed, seed + 1:
        with _opened(vector, one) as envs:
            runs.append([envs.obs, _played(envs)])
    require(not differences(runs[0], runs[1]), "one seed gave two runs", "the seed of reset does not reach the envs")
    require(differences(runs[0], runs[2]), "two seeds gave one run", "the envs have a fixed seed")
    require(len(np.unique(runs[0][0], axis=0)) > 1, "all copies start alike", "they share one seed")


def time_limit(vector: VectorSpec, seed: int) -> None:
    with _opened(vector, seed, max_episode_steps=3) as envs:
        truncated = sum(envs.step(action).truncated.sum() for action in _actions(envs))
        longest = max((length for some in envs.finished for length in some.lengths), default=STEPS)
    require(
        longest == 3 and truncated,
        f"with max_episode_steps=3 the longest episode had {longest} steps, and {truncated} were truncated",
        "env.max_episode_steps is ignored, or taken for a termination; honour it, or raise an InputError",
    )


def kwargs(vector: VectorSpec, seed: int) -> None:
    try:
        with _opened(vector, seed, kwargs={"no_such_argument": 1}):
            raise CheckFailed(
                "an unknown argument was accepted", "env.kwargs are ignored; pass them on, or refuse them"
            )
    except NotApplicable:
        return


def resume(vector: VectorSpec, seed: int) -> str | None:
    with _opened(vector, seed) as envs:
        _played(envs)
        state = deepcopy(envs.state_dict())
        envs.finished.clear()
        straight = [_played(envs), envs.finished]
    with _opened(vector, seed) as envs:
        if lost := envs.load_state_dict(state):
            return f"a resume starts new episodes: {next(iter(lost.values()))}"
        resumed = [_played(envs), envs.finished]
    require(
        not differences(straight, resumed),
        "restored envs went on differently, and did not say so",
        "state_dict leaves something out, such as a generator or the running returns",
    )
    return None
