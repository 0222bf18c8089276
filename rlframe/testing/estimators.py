"""Checks of an estimator: what may influence an estimate, and what it is when the critic is exact."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from rlframe.interfaces.estimator import Estimator
from rlframe.interfaces.records import Array, Rollout
from rlframe.testing.verdict import Case, differences, require

GAMMA = 0.9
STEPS, ENVS, BOUNDARY = 12, 3, 5
"""In every column an episode ends at row ``BOUNDARY``."""


def cases(estimator: Estimator) -> Iterator[Case]:
    yield Case("shapes", shapes)
    yield Case("inputs_unmodified", inputs_unmodified, "shapes")
    yield Case("envs_apart", envs_apart, "shapes")
    yield Case("stops_at_termination", partial(episodes_apart, end="terminated"), "shapes")
    yield Case("stops_at_truncation", partial(episodes_apart, end="truncated"), "shapes")
    yield Case("termination_ignores_next_value", termination_ignores_next_value, "shapes")
    yield Case("advantage_follows_reward", advantage_follows_reward, "envs_apart")
    yield Case("discount", discount, "stops_at_termination")
    yield Case("on_policy_ratio", on_policy_ratio, "inputs_unmodified")
    if estimator.needs_critic or not estimator.needs_episodes:
        yield Case("truncation_bootstraps", truncation_bootstraps, "shapes")
    if not estimator.needs_episodes:
        yield Case("short_windows", short_windows, "truncation_bootstraps", "stops_at_truncation", "discount")
    if not estimator.needs_critic:
        yield Case("works_without_critic", works_without_critic, "termination_ignores_next_value")


def _rollout(seed: int, end: str = "terminated", shape: tuple[int, int] = (STEPS, ENVS)) -> Rollout:
    """Two whole episodes in each column."""
    rng = np.random.default_rng(seed)
    flags = {"terminated": np.zeros(shape, bool), "truncated": np.zeros(shape, bool)}
    flags[end][BOUNDARY : BOUNDARY + 1] = flags["terminated"][-1] = True
    reward, value, last = rng.uniform(-1, 1, (3, *shape))
    next_value = np.where(flags["terminated"] | flags["truncated"], last, np.roll(value, -1, axis=0))
    return Rollout(reward=reward, value=value, next_value=next_value, **flags)


def _copy(rollout: Rollout) -> Rollout:
    return replace(rollout, **{name: array.copy() for name, array in vars(rollout).items() if array is not None})


def _estimates(estimator: Estimator, rollout: Rollout) -> Array:
    """The advantage and the target, [2,T,N]."""
    return np.array(estimator.estimate(_copy(rollout), GAMMA))


def _moved(estimator: Estimator, rollout: Rollout, where: Array, *fields: str) -> Array:
    """Which estimates [2,T,N] change when the fields change in the cells ``where``."""
    noise = np.random.default_rng(0).uniform(1, 2, where.shape) * where
    names = fields or ("reward", "value", "next_value")
    other = replace(rollout, **{name: getattr(rollout, name) + k * noise for k, name in enumerate(names, 2)})
    return ~np.isclose(_estimates(estimator, rollout), _estimates(estimator, other), rtol=1e-6, atol=1e-6)


def shapes(estimator: Estimator, seed: int) -> None:
    for shape in (STEPS, ENVS), (1, ENVS), (STEPS, 1), (1, 1), (ENVS, ENVS):
        for dtype in np.float64, np.float32:
            rollout = _rollout(seed, shape=shape)
            cast = {name: getattr(rollout, name).astype(dtype) for name in ("reward", "value", "next_value")}
            result = estimator.estimate(replace(rollout, **cast), GAMMA)
            found = [np.shape(part) for part in result]
            require(
                isinstance(result, tuple) and found == [shape, shape],
                f"a rollout of the shape {shape} gave {found}",
                "estimate should return (advantage, target), both [T,N]; look for a squeeze or a transpose",
            )
            require(
                all(part.dtype.kind == "f" for part in result),
                f"the estimates are {result[0].dtype} and {result[1].dtype}",
                "they are collected in an integer array, which rounds the returns",
            )
            require(
                np.isfinite(result).all(),
                f"a rollout of the shape {shape} gave estimates that are not finite",
                "a division by a count or a spread that can be 0",
            )


def inputs_unmodified(estimator: Estimator, seed: int) -> None:
    rollout = replace(_rollout(seed, "truncated"), log_ratio=np.full((STEPS, ENVS), 0.3))
    given = _copy(rollout)
    first = np.array(estimator.estimate(given, GAMMA))
    touched = differences(vars(rollout), vars(given))
    require(not touched, f"estimate changed rollout.{', '.join(touched)}", "an in-place operation on an input; copy it")
    require(
        np.array_equal(first, _estimates(estimator, rollout)),
        "the same rollout gave two results",
        "the estimator keeps state between calls, or draws random numbers",
    )


def envs_apart(estimator: Estimator, seed: int) -> None:
    rollout = _rollout(seed)
    for env in range(ENVS):
        own = np.broadcast_to(np.arange(ENVS) == env, (STEPS, ENVS))
        require(
            not _moved(estimator, rollout, ~own)[:, own].any(),
            f"the estimates of env {env} depend on the other envs",
            "the rollout is flattened, or a statistic is taken over the whole batch; normalising is the agent's job",
        )


def episodes_apart(estimator: Estimator, seed: int, end: str) -> None:
    rollout = _rollout(seed, end)
    first = np.broadcast_to(np.arange(STEPS)[:, None] <= BOUNDARY, (STEPS, ENVS))
    for own, other in (first, "next"), (~first, "previous"):
        require(
            not _moved(estimator, rollout, ~own)[:, own].any(),
            f"where an episode is {end}, estimates depend on the {other} episode",
            f"the trace runs through a {end.removesuffix('ed')}ion; multiply it by rollout.continues",
        )


def termination_ignores_next_value(estimator: Estimator, seed: int) -> None:
    rollout = _rollout(seed)
    for words, case in ("", rollout), (" and truncated", replace(rollout, truncated=rollout.terminated)):
        require(
            not _moved(estimator, case, case.terminated, "next_value").any(),
            f"next_value matters at a step that is terminated{words}",
            "it bootstraps after termination; use rollout.bootstrap in place of next_value",
        )


def truncation_bootstraps(estimator: Estimator, seed: int) -> None:
    rollout = _rollout(seed, "truncated")
    require(
        _moved(estimator, rollout, rollout.truncated, "next_value")[:, BOUNDARY].all(),
        "next_value is ignored at a step that is truncated but not terminated",
        "a time limit is taken for an end; only termination zeroes the bootstrap (rollout.bootstrap)",
    )


def advantage_follows_reward(estimator: Estimator, seed: int) -> None:
    rollout = _rollout(seed)
    before, after = (replace(rollout, reward=np.full((STEPS, ENVS), reward)) for reward in (-1.0, 1.0))
    change = _estimates(estimator, after)[0] - _estimates(estimator, before)[0]
    require(change.min() >= 0 < change.mean(), "higher rewards did not raise the advantage", "its sign is wrong")


def _exact(estimator: Estimator, rollout: Rollout, cause: str) -> None:
    """With a critic that is exact on a deterministic env, every sound target is the critic's own value."""
    value, next_value = rollout.value.copy(), rollout.next_value.copy()
    for t in reversed(range(STEPS)):
        next_value[t] = np.where(rollout.continues[t], value[(t + 1) % STEPS], next_value[t])
        value[t] = rollout.reward[t] + GAMMA * next_value[t] * ~rollout.terminated[t]
    target = _estimates(estimator, replace(rollout, value=value, next_value=next_value))[1]
    # An estimator of whole episodes may give every step the return from the episode's start.
    rows = [0, BOUNDARY + 1] if estimator.needs_episodes else list(range(STEPS))
    row = rows[np.abs(target - value)[rows, 0].argmax()]
    require(
        np.allclose(target[rows], value[rows], atol=1e-5),
        f"with an exact critic the target in row {row} is {target[row, 0]:.5g}, but the return is {value[row, 0]:.5g}",
        cause,
    )


def discount(estimator: Estimator, seed: int) -> None:
    _exact(
        estimator,
        replace(rollout := _rollout(seed), next_value=rollout.bootstrap),
        "gamma is left out or has the wrong power, or the target is not in the critic's units (advantage + value)",
    )


def short_windows(estimator: Estimator, seed: int) -> None:
    _exact(
        estimator,
        replace(_rollout(seed, "truncated"), terminated=np.zeros((STEPS, ENVS), bool)),
        "a window that a time limit or the rollout's edge cuts after k steps does not bootstrap with gamma**k",
    )


def on_policy_ratio(estimator: Estimator, seed: int) -> None:
    rollout = _rollout(seed)
    require(
        np.allclose(
            _estimates(estimator, rollout), _estimates(estimator, replace(rollout, log_ratio=0 * rollout.value))
        ),
        "a log_ratio of 0 gives other estimates than none",
        "log_ratio is used as the ratio; take its exp",
    )


def works_without_critic(estimator: Estimator, seed: int) -> None:
    require(
        not _moved(estimator, _rollout(seed), np.ones((STEPS, ENVS), bool), "value", "next_value")[1].any(),
        "it declares needs_critic = False, but the targets of whole episodes depend on the values",
        "it bootstraps within an episode, so it does need a critic",
    )
