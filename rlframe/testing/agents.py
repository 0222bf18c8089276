"""Checks that an agent keeps to the interface, in every space that it claims."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from rlframe.deep.spec import DeepSpec
from rlframe.errors import InputError, RunError
from rlframe.interfaces.agent import ActionKind, Agent, AgentSpec, Metrics
from rlframe.interfaces.records import Array, Choice, Transition, action_of
from rlframe.run.envs import NotFinite
from rlframe.run.loop import Training
from rlframe.spaces.description import Space
from rlframe.testing import learning, repeatability, updates
from rlframe.testing.trial import Watcher, trained
from rlframe.testing.verdict import Case, CheckFailed, NotApplicable, changed, require, where_possible
from rlframe.testing.walk import PLACES, STEPS, Walk, plain_spaces, walk

ODD_ACTIONS: dict[ActionKind, Space] = {
    "discrete": spaces.Discrete(3, start=-1),
    "multi_discrete": spaces.MultiDiscrete([2, 3], start=[1, -1]),
    "bounded": spaces.Box(np.array([0, 10], np.float32), np.array([1, 20], np.float32)),
    "unbounded": spaces.Box(-np.inf, np.inf, (1,)),
}
ODD_OBSERVATIONS: dict[str, list[Space]] = {
    "index": [spaces.Tuple([spaces.Discrete(PLACES, start=-2), spaces.Discrete(2)])],
    "array": [
        spaces.Box(0, 255, (2, 2), np.uint8),
        spaces.Dict({"position": spaces.Box(-1, 1, (2,)), "gear": spaces.Discrete(3, start=-1)}),
    ],
}
_MASK = "act ignores `mask` on some path"


def cases(spec: AgentSpec) -> Iterator[Case]:
    observations, actions = plain_spaces(spec)
    yield Case("runs", partial(acts, observations=observations, actions=actions))
    if "discrete" in spec.usable_actions:
        yield Case("masks", partial(acts, observations=observations, actions=spaces.Discrete(3), masked=True), "runs")
    if not spec.needs_model:
        for kind in spec.usable_actions:
            yield Case(f"{kind}_actions", partial(acts, observations=observations, actions=ODD_ACTIONS[kind]), "runs")
        yield Case("observation_spaces", observes, "runs")
    if "rollout_steps" in type(spec).model_fields:
        yield Case("odd_batch", odd_batch, "runs")
    if isinstance(spec, DeepSpec) and spec.with_memory is not None and not spec.remembers:
        yield Case("memory", takes_a_memory, "runs")
    yield from repeatability.cases(spec)
    yield from updates.cases(spec)
    yield from learning.cases(spec)


class _Audited:
    """Stands between the loop and an agent, and keeps a copy of every array that passes."""

    def __init__(self, training: Training) -> None:
        self.agent: Agent = training.agent
        self.passed: list[tuple[str, Array, Array]] = []
        self.dtype = training.context.actions.dtype
        training.agent = self  # type: ignore[assignment]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.agent, name)

    def act(self, obs: Array, *, explore: bool, mask: Array | None = None) -> Array | Choice:
        self.passed.append(("obs", obs, obs.copy()))
        action = action_of(choice := self.agent.act(obs, explore=explore, mask=mask))
        require(
            isinstance(action, np.ndarray) and np.can_cast(action.dtype, self.dtype, "same_kind"),
            f"act returned a {type(action).__name__} of {getattr(action, 'dtype', 'objects')}",
            f"it should return a NumPy array of {self.dtype}",
        )
        self.passed.append(("action", action, action.copy()))
        return choice

    def observe(self, transition: Transition) -> Metrics | None:
        self.passed += [(name, array, array.copy()) for name, array in transition.arrays().items()]
        return self.agent.observe(transition)


def acts(spec: AgentSpec, seed: int, *, observations: Space, actions: Space, masked: bool = False) -> None:
    log: list[tuple[Any, bool]] = []
    audits: list[_Audited] = []

    def play_greedily(training: Training) -> None:
        envs = training.envs
        for _ in range(8):
            envs.step_with(training.agent, False)
        for only in range(envs.actions.n) if masked else ():
            mask = np.tile(np.arange(envs.actions.n) == only, (envs.num_envs, 1))
            for explore in False, True:
                training.agent.begin_episodes(envs.rows)
                taken = action_of(training.agent.act(envs.obs, explore=explore, mask=mask))
                require((taken == only).all(), f"with {explore=} and only action {only} allowed it took {taken}", _MASK)

    def start(training: Training) -> None:
        log.clear()  # To prove a model, every action is tried in spare envs while the agent is built.
        audits.append(_Audited(training))

    watcher = Watcher(start=start, end=play_greedily)
    try:
        with trained(spec, partial(Walk, observations, actions, masked, log), seed, STEPS, watcher):
            pass
    finally:  # A stray action explains the crash that it causes later.
        _verify_actions(log, actions)
    touched = {name for name, array, copy in audits[0].passed if not np.array_equal(array, copy)}
    require(
        not touched,
        f"the arrays {', '.join(sorted(touched))} changed after they were handed over",
        "act writes into one array each time, or an input is changed in place; buffers keep these arrays, so copy",
    )


def _verify_actions(log: list[tuple[Any, bool]], space: Space) -> None:
    for action, allowed in log:
        require(
            action in space,
            f"the env got the action {action}, which is not in {space}",
            "the agent applies the space's offset or size itself; it should count from 0 to context.actions.n − 1",
        )
        require(allowed, f"it took the action {action}, which the mask forbade", _MASK)
    if space == ODD_ACTIONS["bounded"] and len(log) >= 32:
        require(
            any(action[1] < 20 for action, _ in log[:32]),
            "in a Box from 10 to 20, its first 32 actions were all clipped to 20",
            "they are in the env's units, as from action_space.sample(); in an agent −1 and 1 stand for the bounds",
        )


def observes(spec: AgentSpec, seed: int) -> None:
    forms = ODD_OBSERVATIONS if spec.observations == "either" else [spec.observations]
    for space in (space for form in forms for space in ODD_OBSERVATIONS[form]):
        try:
            acts(spec, seed, observations=space, actions=plain_spaces(spec)[1])
        except InputError:  # To refuse a space before the run, with the reason, is in order.
            continue


def takes_a_memory(spec: AgentSpec, seed: int) -> None:
    """An agent need not, so a refusal is no failure. With the option ``memory=gru``, every check runs with one."""
    try:
        spec = where_possible(changed(spec, {"memory": {"name": "gru", "size": 4}}), sequence_length=2, burn_in=1)
        with trained(spec, walk(spec), seed, STEPS, Watcher(), executor="eager"):
            pass
    except (InputError, RunError) as error:
        raise NotApplicable(f"it cannot have a memory: {error}") from error


def odd_batch(spec: AgentSpec, seed: int) -> None:
    spec, env = where_possible(spec, rollout_steps=65, batch_size=64), partial(Walk, *plain_spaces(spec), False, [])
    try:
        with trained(spec, env, seed, 3 * 65, Watcher(), num_envs=1):
            pass
    except Exception as error:
        if not isinstance(error.__cause__ or error, NotFinite):
            raise
        raise CheckFailed(
            f"with rollouts of 65 steps and batches of 64 the run {error}",
            "the last minibatch has one row, whose standard deviation is NaN; see rlframe.deep.standardized",
        ) from error
