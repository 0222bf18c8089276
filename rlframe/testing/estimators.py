"""Checks of an estimator: what may influence an estimate, and what it is when the critic is exact."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from rlframe.interfaces.estimator import Estimator
from rlframe.interfaces.records import Array, Rollout
from rlframe.testing.verdict import Case, changed, differences, require
from rlframe.wiring.component import build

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
    yield Case("discounts_its_trace", discounts_its_trace, "discount", "envs_apart", "inputs_unmodified")
    yield Case("on_policy_ratio", on_policy_ratio, "inputs_unmodified")
    if estimator.needs_critic or not estimator.needs_episodes:
        yield Case("truncation_bootstraps", truncation_bootstraps, "shapes")
    if not estimator.needs_episodes:
        yield Case("short_windows", short_windows, "truncation_bootstraps", "stops_at_truncation", "discount")
    if not estimator.needs_critic:
        yield Case("works_without_critic", works_without_critic, "termination_ignores_next_value")
    for other, options in (_declared(estimator, "equals") or {}).items():
        yield Case(f"equals_{other}", partial(equals, other=other, options=options), "discounts_its_trace")
    if _declared(estimator, "unbiased_for"):
        yield Case("unbiased", unbiased, "discounts_its_trace")


def _declared(estimator: Estimator, name: str) -> Any:
    """What a base class declares is about its own ``estimate``, so it does not hold for another."""
    owner = next(cls for cls in type(estimator).__mro__ if name in vars(cls) or "estimate" in vars(cls))
    return getattr(estimator, name) if name in vars(owner) else None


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


def _estimates(estimator: Estimator, rollout: Rollout, gamma: float = GAMMA) -> Array:
    """The advantage and the target, [2,T,N]."""
    return np.array(estimator.estimate(_copy(rollout), gamma))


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


def discounts_its_trace(estimator: Estimator, seed: int) -> None:
    """With an exact critic every TD error is 0, and hides a wrong trace. With almost no γ, no later step may count."""
    rollout = _rollout(seed)
    later = replace(rollout, reward=rollout.reward + (np.arange(STEPS) > 1)[:, None])
    change = np.abs(_estimates(estimator, later, 1e-6) - _estimates(estimator, rollout, 1e-6))[:, :2].max()
    require(
        change < 1e-4,
        f"at gamma=1e-6, later rewards that are higher by 1 change an estimate by {change:.3g}",
        "gamma is left out of the trace, which decays by gamma * lam at each step",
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


def equals(estimator: Estimator, seed: int, other: str, options: dict[str, Any]) -> None:
    own, reference = changed(estimator, options), build("estimator", other)
    rollouts = [_rollout(seed), _rollout(seed, "truncated")]
    if not (own.needs_episodes or reference.needs_episodes):
        rollouts.append(replace(rollouts[1], terminated=np.zeros((STEPS, ENVS), bool)))
    for rollout, gamma in product(rollouts, (GAMMA, 0.5, 1.0)):
        found, right = _estimates(own, rollout, gamma), _estimates(reference, rollout, gamma)
        worst = np.unravel_index(np.abs(found - right).argmax(), found.shape)
        settings = "".join(f"{name}={value}, " for name, value in options.items())
        require(
            np.allclose(found, right, atol=1e-5),
            f"at {settings}gamma={gamma} its {('advantage', 'target')[worst[0]]} in row {worst[1]} is "
            f"{found[worst]:.5g}, but that of {other} is {right[worst]:.5g}",
            "a factor or a term of the formula is wrong, or `equals` claims too much",
        )


def unbiased(estimator: Estimator, seed: int) -> None:
    """The exact mean over all episodes of a random problem of three steps, with two states and actions in each."""
    rng, length = np.random.default_rng(seed), 3
    policy, moves = rng.dirichlet((4, 4), (length, 2)), rng.dirichlet((4, 4), (length, 2, 2))
    rewards = rng.uniform(-1, 1, (length, 2, 2, 2))
    q, v = np.zeros((length, 2, 2)), np.zeros((length + 1, 2))
    for t in reversed(range(length)):
        q[t] = (moves[t] * (rewards[t] + GAMMA * v[t + 1])).sum(-1)
        v[t] = (policy[t] * q[t]).sum(-1)

    episodes = np.array(list(product(range(2), repeat=2 * length + 1))).T  # Each column is s, a, s, a, …, s.
    time, state, action, after = np.arange(length)[:, None], episodes[:-1:2], episodes[1::2], episodes[2::2]
    chance = (policy[time, state, action] * moves[time, state, action, after]).prod(0)
    last = np.broadcast_to(time == length - 1, state.shape)
    rollout = Rollout(
        reward=rewards[time, state, action, after],
        value=v[time, state],
        next_value=v[time + 1, after],
        terminated=last,
        truncated=np.zeros_like(last),
    )
    total, weight = np.zeros_like(q), np.zeros_like(q)
    np.add.at(total, (time, state, action), chance * _estimates(estimator, rollout)[0])
    np.add.at(weight, (time, state, action), np.broadcast_to(chance, state.shape))
    mean, right = total / weight, q - v[:-1, :, None]
    if estimator.unbiased_for == "policy_gradient":
        mean -= (policy * mean).sum(-1, keepdims=True)
    if estimator.discounts_from_start:
        right *= GAMMA ** time[:, :, None]
    worst = np.unravel_index(np.abs(mean - right).argmax(), mean.shape)
    require(
        np.allclose(mean, right, atol=1e-5),
        f"with an exact critic, the mean advantage of an action at step {worst[0]} is {mean[worst]:.5g}, "
        f"but the true one is {right[worst]:.5g}",
        "the estimate is scaled, clipped or lacks its baseline, or `unbiased_for` claims too much",
    )
