"""Checks that two ways to the same agent agree: twice, resumed, evaluated or saved."""

import random
import shutil
import sys
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from rlframe.deep.spec import DeepSpec
from rlframe.interfaces.agent import Agent, AgentSpec
from rlframe.interfaces.records import Array, action_of
from rlframe.interfaces.state import State, capture
from rlframe.run.api import resume
from rlframe.run.loop import Training
from rlframe.run.policy import load_policy
from rlframe.saving.form import LAYERS
from rlframe.spaces.description import Space
from rlframe.testing.holdings import OUTSIDE, snapshot
from rlframe.testing.trial import Watcher, look_at_end, trained
from rlframe.testing.verdict import Case, attributes, differences, leaves, require
from rlframe.testing.walk import PLACES, STEPS, Log, Walk, observation, plain_spaces, walk

PAUSE = 492
"""The step of the checkpoint: after some forty updates, and in the middle of a rollout."""


def cases(spec: AgentSpec) -> Iterator[Case]:
    yield Case("saved_policy", saved_policy, "runs")
    if not spec.reproducible:
        yield Case("resume", resumes, "runs")
        return
    yield Case("determinism", determinism, "runs")
    yield Case("resume", resumes, "determinism")
    yield Case("evaluation", evaluation, "determinism")


def state_of(training: Training) -> State:
    state: State = deepcopy(capture(training.agent, "agent"))
    return state


def _floats(state: State) -> dict[str, Array]:
    return {path: a.copy() for path, a in leaves(state) if isinstance(a, np.ndarray) and a.dtype.kind == "f"}


def _global_generators() -> dict[str, object]:
    torch = sys.modules.get("torch")
    return {
        "random": random.getstate(),
        "numpy.random": [np.asarray(part).tobytes() for part in np.random.get_state()],  # noqa: NPY002 - Only read.
        "torch": torch and torch.get_rng_state().numpy().tobytes(),
    }


def determinism(spec: AgentSpec, seed: int) -> None:
    """A run seeds the global generators, but they are the envs': a saved policy that used them would not repeat."""
    logs: tuple[Log, Log] = [], []
    ends: list[State] = []
    drawn_from: set[str] = set()

    def watched(method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        before, result = _global_generators(), method(*arguments, **keywords)
        drawn_from.update(name for name, state in _global_generators().items() if state != before[name])
        return result

    def watch(training: Training) -> None:
        for name in "act", "observe":
            vars(training.agent)[name] = partial(watched, getattr(training.agent, name))

    for log in logs:
        watcher = Watcher(start=watch, end=lambda training: ends.append(state_of(training)))
        with trained(spec, walk(spec, log=log), seed, STEPS, watcher):
            pass
    cause = "take every generator from context.generator(); action_space.sample() and default_rng() are unseeded"
    used = ", ".join(sorted(drawn_from))
    require(not used, f"a run used or reseeded the global generator of {used}", cause)
    if steps := differences(*logs):
        require(False, f"two runs with one seed act differently from step {steps[0].partition('.')[0]}", cause)
    apart = attributes(differences(*ends))
    require(not apart, f"two runs with one seed end with different {apart}", cause)


def resumes(spec: AgentSpec, seed: int, observations: Space | None = None) -> None:
    log: Log = []
    paused, restored, ends = [], [], []

    def pause(training: Training) -> None:
        shutil.copytree(training.folder.path, training.folder.path.with_name("paused"))
        paused.append(snapshot(training.agent))
        log.clear()

    def go_on(training: Training) -> None:
        restored.append(snapshot(training.agent))
        log.clear()

    def end(training: Training) -> None:
        ends.append({"actions": log.copy(), **state_of(training)})

    env, watcher = walk(spec, observations, log), Watcher(checkpoint=pause, end=end)
    with trained(spec, env, seed, PAUSE + 164, watcher, checkpoint_every=PAUSE) as run:
        watcher = Watcher(start=go_on, end=end)
        log.clear()  # The factory holds it, and would pass for other code.
        resume(run.with_name("paused"), env=env, hooks=[watcher], progress=False)
    if spec.reproducible:
        lost, apart = differences(paused[0], restored[0]), attributes(differences(*ends))
        require(
            not apart,
            f"a run that is resumed at step {PAUSE} ends with other {apart} than an unbroken one",
            _why_lost(lost),
        )


def _why_lost(paths: list[str]) -> str:
    if not paths:
        return "all its attributes are restored, so state lives elsewhere: in a global variable, a cache or a file"
    outside = [path for path in paths if OUTSIDE in path]
    if inside := [path for path in paths if path not in outside]:
        return (
            f"the checkpoint does not restore {attributes(inside)}; look at `transient`, state_dict and load_state_dict"
        )
    names = ", ".join(dict.fromkeys(path.partition(OUTSIDE)[2].partition(".")[0] for path in outside))
    return f"no checkpoint holds {names}; make it an attribute of the agent or of a module"


def evaluation(spec: AgentSpec, seed: int) -> None:
    alone = look_at_end(spec, walk(spec), seed, STEPS, state_of)
    evaluated = look_at_end(spec, walk(spec), seed, STEPS, state_of, eval={"every": 100, "episodes": 2})
    apart = attributes(differences(alone, evaluated))
    require(
        not apart,
        f"evaluating during a run changes its {apart}",
        "the agent that evaluates shares memory with the one that learns, through a class, a module or its state",
    )


def saved_policy(spec: AgentSpec, seed: int, observations: Space | None = None) -> None:
    """Unless they are given, observations lie far from 0, so that a forgotten normaliser shows."""
    plain, actions = plain_spaces(spec)
    if observations is None:
        observations = spaces.Box(1000, 1004, (2,)) if isinstance(spec, DeepSpec) and not spec.needs_model else plain
    seen, learned = [observation(observations, place) for place in range(PLACES)], []
    live: list[list[Array]] = []

    def greedy(agent: Agent, encode: Any) -> list[Array]:
        agent.begin_episodes(only := np.zeros(1, np.int64))
        taken = []
        for obs in seen:
            taken.append(action_of(agent.act(encode([obs]), explore=False)))
            agent.after_step(only, taken[-1], np.ones(1))
        return taken

    def end(training: Training) -> None:
        learned.append(snapshot(training.agent))
        live.extend(greedy(training.agent, training.envs.observations.encode) for _ in range(8))

    env = partial(Walk, observations, actions, False, [])
    with trained(spec, env, seed, STEPS, Watcher(end=end), num_envs=1) as run:
        policy = load_policy(run, env=env)
        before = _floats(policy.agent.policy_state())
        loaded = greedy(policy.agent, policy.context.observations.encode)
        after = _floats(policy.agent.policy_state())
        greedy(policy.agent, policy.context.observations.encode)
        # A layer may keep its last input. That is no statistic, if it is the same after the same calls again.
        first = [path for path in differences(before, after) if LAYERS not in path]
        moved = attributes(first + differences(after, _floats(policy.agent.policy_state())))
        unsaved = attributes(differences(_floats(learned[0]), _floats(snapshot(policy.agent))), most=0)
    require(not moved, f"acting without exploration changes {moved}", "statistics are updated in act; use observe")
    # An agent may act at random even so, as one that breaks ties or evaluates a random policy does.
    if spec.reproducible and spec.solves == "mdp" and not differences(live[:1] * len(live), live):
        require(
            np.allclose(live[0], loaded, atol=1e-4),
            "the saved policy acts differently from the agent that was trained",
            f"policy_attributes lacks something that acting needs, such as a normaliser; not saved: {unsaved}",
        )
