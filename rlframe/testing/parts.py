"""Checks of an agent's smaller parts: each goes into the slot of a built-in agent, which must still pass its own."""

from collections.abc import Iterator
from functools import partial

from rlframe.errors import InputError
from rlframe.interfaces.state import Unsavable
from rlframe.testing import agents
from rlframe.testing.trial import host
from rlframe.testing.verdict import Case, NotApplicable
from rlframe.wiring.component import Component

HOSTS = {
    "optimizer": ("dqn", "optimizer", ("runs", "resume", "fast_equals_eager", "update")),
    "distribution": ("ppo", "distribution", ("runs", "resume", "fast_equals_eager", "first_ratio", "update")),
    "exploration": ("dqn", "exploration", ("runs", "masks", "determinism", "resume")),
    "noise": ("ddpg", "noise", ("runs", "determinism", "resume")),
    "feature": ("linear_sarsa", "features", ("runs", "resume")),
}
"""For each kind, the agent, its slot, and those of its checks that bear on the part."""


def cases(part: Component) -> Iterator[Case]:
    for name in HOSTS[part.kind][2]:
        yield Case(name, partial(_hosted, name))


def _hosted(name: str, part: Component, seed: int) -> str | None:
    agent, slot, _ = HOSTS[part.kind]
    spec = host(agent, **{slot: part.to_config()})
    try:
        return next(case for case in agents.cases(spec) if case.name == name).run(spec, seed)
    except Unsavable:
        raise
    except InputError as error:
        raise NotApplicable(f"it refuses what {agent} offers here: {error}") from error
