"""Checks of a compiled env. Its kernels run with bounds checks here, so that a fault is named and harms nothing."""

from collections.abc import Iterator
from contextlib import closing
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rlframe.compiled.copies import Copies
from rlframe.compiled.definition import CompiledEnv
from rlframe.compiled.draws import streams
from rlframe.compiled.program import Program
from rlframe.compiled.proof import TOLERANCE, prove_recovery
from rlframe.errors import InputError
from rlframe.interfaces.records import Array
from rlframe.spaces import Actions
from rlframe.testing.verdict import Case, CheckFailed, NotApplicable, differences, require

COPIES, STEPS = 16, 500
MOST_BYTES = 2**26
"""Of the observations in one trial. Large pictures get fewer copies."""


class Step(NamedTuple):
    obs: Array
    reward: Array
    terminated: Array
    first_obs: Array
    """Of the episodes that then began."""


def cases(rules: CompiledEnv) -> Iterator[Case]:
    yield Case("indices", indices)
    yield Case("values", values, "indices")
    yield Case("repeatable", repeatable, "indices")
    yield Case("model", model, "repeatable")
    if rules.stands_for:
        yield Case("stands_for", stands_for, "model")


def _program(rules: CompiledEnv) -> Program:
    from rlframe.testing.bounds import with_bounds_checks

    return Program(rules, with_bounds_checks)


def _play(program: Program, seed: int) -> list[Step]:
    """Uniform actions stay near the start. So each copy holds its actions for longer than the one before it, and
    every other one takes only the extremes of continuous ones."""
    size = STEPS * np.prod(program.obs_shape) * program.obs_dtype.itemsize
    count, rng, actions = (
        int(np.clip(MOST_BYTES // size, 4, COPIES)),
        np.random.default_rng(seed),
        Actions(program.action_space),
    )
    copies, keeping = Copies(program, count, None, actions), 1 - np.geomspace(1, 0.01, count)
    first, action = copies.reset(streams(rng, count)), actions.random(rng, count)
    played = [Step(first[:0], np.zeros(0), np.zeros(0, bool), first)]
    for _ in range(STEPS):
        changing = rng.random(count) >= keeping
        action[changing] = actions.random(rng, count)[changing]
        if actions.kind == "bounded":
            action[::2] = np.sign(action[::2])
        obs, reward, terminated, _, ended, _ = copies.step(action)
        copies.begin(rows := copies.ended[:ended], first := obs.copy())
        played.append(Step(obs, reward, terminated, first[rows]))
    return played


def indices(rules: CompiledEnv, seed: int) -> None:
    program = _program(rules)
    constants = program.constants.tobytes()
    try:
        played = _play(program, seed)
        if rules.defines("recover"):
            program.states_of(played[0].first_obs)
            for step in played[1:]:
                program.states_of(step.obs[~step.terminated])
    except IndexError:
        raise CheckFailed(
            "a kernel used an index outside its array",
            "a position leaves its range, perhaps only in an episode's last state, which is observed too; "
            "in a run this reads or overwrites other memory",
        ) from None
    require(
        program.constants.tobytes() == constants,
        "a kernel changed `self`",
        "all copies share it, and no checkpoint holds it; keep what changes in the state",
    )


def values(rules: CompiledEnv, seed: int) -> None:
    program = _program(rules)
    space, played = program.observation_space, _play(program, seed)
    if isinstance(space, spaces.Box):
        low, high = space.low, space.high
    else:
        finite = Actions(space)
        low, high = finite.start, finite.start + finite.coordinates - 1
    for step in played:
        require(np.isfinite(step.reward).all(), "a reward is not finite", "an overflow, or a root or log below 0")
        for obs in step.obs, step.first_obs:
            rows = obs.reshape(len(obs), np.size(low))
            if len(bad := np.argwhere(~((rows >= np.ravel(low)) & (rows <= np.ravel(high)) & np.isfinite(rows)))):
                raise CheckFailed(
                    f"number {bad[0][1]} of an observation is {rows[tuple(bad[0])]}, outside {space!s:.100}",
                    "the space is too narrow, perhaps only at an episode's end, or a value is not clipped",
                )


def repeatable(rules: CompiledEnv, seed: int) -> None:
    program, again = _program(rules), _program(rules)
    require(
        (program.constants.tobytes(), program.blank.tobytes()) == (again.constants.tobytes(), again.blank.tobytes()),
        "constants() or spaces() gave two results",
        "it draws at random, so evaluation, models and resumes would each get another env; seed it by a field",
    )
    require(
        not differences(_play(program, seed), _play(again, seed)),
        "the same seed and actions gave two runs",
        "a kernel draws from np.random or random, or reads np.empty; draw with uniform(rng), integer and normal",
    )


def model(rules: CompiledEnv, seed: int) -> None:
    if rules.defines("observe") and not rules.defines("recover"):
        raise NotApplicable("it has no method recover, so no planner can use it as a model")
    try:
        prove_recovery(_program(rules), STEPS)
    except InputError as error:
        raise CheckFailed(str(error), "recover leaves out a part of the state that a step reads") from None


def stands_for(rules: CompiledEnv, seed: int) -> None:
    """Steps of the other env, each repeated from its observation."""
    module, _, name = str(rules.stands_for).partition(":")
    with closing(getattr(import_module(module), name)()) as env:
        program, rng, over = _program(rules.like(env)), np.random.default_rng(seed), True
        copies, actions = Copies(program, 1, None), Actions(env.action_space)
        require(
            (program.observation_space, program.action_space) == (env.observation_space, env.action_space),
            f"it has other spaces than {name}",
            "a bound or a dtype differs",
        )
        for time in range(STEPS):
            if over:
                obs = env.reset(seed=seed + time)[0]
            copies.states[:], action = program.states_of(np.array([obs])), actions.decode(actions.random(rng, 1))[0]
            found: Any = copies.step(np.array([action]))
            if copies.streams.any():
                raise NotApplicable("its steps are random, so they cannot be compared one by one")
            obs, *expected, truncated, _ = env.step(action)
            for what, one, other in zip(("observation", "reward", "end"), found, (obs, *expected), strict=False):
                require(
                    np.allclose(one[0], other, TOLERANCE, TOLERANCE),
                    f"a step gave the {what} {one[0]}, where {name} gave {other}",
                    "an equation or a constant differs",
                )
            over = expected[1] or truncated
