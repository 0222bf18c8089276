"""The estimate of a run's memory. It is a lower bound, so what it refuses could not have run."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np

from rlframe.errors import InputError
from rlframe.interfaces.agent import AgentSpec
from rlframe.interfaces.context import Context
from rlframe.interfaces.memory import MemoryNeed, refuse_if_too_large
from rlframe.run.config import RunConfig
from rlframe.run.factory import Env, EnvFactory
from rlframe.spaces import Actions, Observations
from rlframe.wiring.spec import Spec

HUGE_SPACE = 10**6
"""From this many numbers, states or actions on, a refusal names the space as a cause."""
MEASURABLE = 2**24
"""The bytes by which the process must grow for that to say something about the size of an env."""


def check_run_memory(config: RunConfig, observations: Observations, actions: Actions, num_envs: int) -> None:
    """Refuse a run that cannot fit. It needs only the spaces, so it comes before the envs and the agent."""
    context = Context(
        observations=observations,
        actions=actions,
        num_envs=num_envs,
        steps=config.steps,
        seed=np.random.SeedSequence(0),
        device=config.device,
    )
    size = 2 * num_envs * observations.size * observations.dtype.itemsize  # Before and after a step.
    needs = [MemoryNeed("env.num_envs" if num_envs > 1 else "env", f"the observations of {num_envs:,} envs", size)]
    learning = list(_needs(config.agent, "agent", context))
    if config.eval.episodes:  # Evaluation builds a second agent, which only acts.
        acting = {need[:2]: need.size for need in _needs(config.agent, "agent", replace(context, learning=False))}
        learning = [need._replace(size=need.size + acting.get(need[:2], 0)) for need in learning]
    _refuse(needs + learning, context)


def check_agent_memory(spec: AgentSpec, context: Context) -> None:
    """The same for an agent alone, such as a saved policy's."""
    _refuse(list(_needs(spec, "agent", context)), context)


def _needs(value: object, path: str, context: Context) -> Iterator[MemoryNeed]:
    """Those of every spec within ``value`` that has a method ``memory_needs``, under their full paths."""
    if isinstance(value, Spec):
        for need in value.memory_needs(context) if hasattr(value, "memory_needs") else ():
            yield need._replace(setting=f"{path}.{need.setting}".rstrip("."))
        for name, field in vars(value).items():
            yield from _needs(field, f"{path}.{name}", context)
    elif isinstance(value, tuple) and value and isinstance(value[0], Spec):
        for index, item in enumerate(value):
            yield from _needs(item, f"{path}.{index}", context)


def _refuse(needs: list[MemoryNeed], context: Context) -> None:
    try:
        refuse_if_too_large(needs)
    except InputError as error:
        observations, actions = context.observations, context.actions
        counts = {
            "numbers in each observation": observations.size,
            "states": observations.states,
            "actions": actions.n or actions.size,
        }
        causes = [("env", f"has {count:,} {what}") for what, count in counts.items() if count >= HUGE_SPACE]
        raise InputError(*causes, *error.problems) from None


def make_envs(make: Callable[[], Env], count: int, processes: int = 1) -> list[Env]:
    """``count`` envs, in each of so many ``processes``. What the first few take shows whether the rest can fit.

    They are made in batches that double. Two batches must agree, since a cache may grow just once.
    """
    import psutil

    envs: list[Env] = []
    memory, each_before = psutil.Process().memory_info, 0
    with ExitStack() as made:
        while batch := min(max(len(envs), 1), count - len(envs)):
            before = memory().rss
            envs += [made.enter_context(closing(make())) for _ in range(batch)]
            growth = memory().rss - before
            each = growth // batch if growth > MEASURABLE else 0
            if left := min(each, each_before) and (count - len(envs)) * processes:
                refuse_if_too_large([MemoryNeed("env.num_envs", f"{left:,} more envs", left * min(each, each_before))])
            each_before = each
        made.pop_all()
    return envs


def make_numbered(make: Callable[[], Env], numbers: range, processes: int) -> list[Env]:
    """The same for the envs with these numbers among a run's."""
    number = iter(numbers)
    each = (lambda: make.numbered(next(number))) if isinstance(make, EnvFactory) else make
    return make_envs(each, len(numbers), processes)
