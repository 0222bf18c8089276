"""Checks of a deep agent's updates: a replay gives eager's result, and a policy gradient starts from a ratio of 1."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from rlframe.deep.on_policy_spec import OnPolicySpec
from rlframe.deep.spec import DeepSpec
from rlframe.errors import InputError
from rlframe.interfaces.agent import AgentSpec
from rlframe.run.loop import Training
from rlframe.spaces.description import Space
from rlframe.testing.trial import Watcher, trained
from rlframe.testing.verdict import Case, S, changed, require, where_possible
from rlframe.testing.walk import STEPS, walk
from rlframe.wiring.component import Component, components, unpromised

UPDATES = 150
"""The least number of updates over which a replay is compared with eager."""
MOST_STEPS = 20_000
OFTEN = {"warmup_steps": 32, "train_every": 1, "gradient_steps": 1, "rollout_steps": 1, "batch_size": 16}
"""Options under which an agent or a model updates at nearly every step."""
OFTEN |= {"sequence_length": 2, "burn_in": 1, "generations": 1}  # An audit takes long over each unrolled step.


def cases(spec: AgentSpec) -> Iterator[Case]:
    if not spec.reproducible:  # It learns in other processes.
        return
    if uses_torch(spec):
        yield Case("fast_equals_eager", fast_equals_eager, "runs")
    if isinstance(spec, OnPolicySpec):
        yield Case("first_ratio", first_ratio, "runs")


def uses_torch(spec: Component) -> bool:
    return any(isinstance(part, DeepSpec) or part.kind == "network" or part.replayable for part in components(spec))


def _updating_often(spec: S) -> S:
    for name, part in vars(spec).items():
        if isinstance(part, Component):
            spec = changed(spec, {name: _updating_often(part).to_config()})
    return where_possible(spec, **OFTEN)


def _long_enough(spec: AgentSpec, num_envs: int, steps: int) -> int:
    """``steps``, doubled until the agent takes a run of that length."""
    while steps < MOST_STEPS:
        with suppress(InputError):
            spec.check_budget(num_envs, steps)
            break
        steps *= 2
    return min(steps, MOST_STEPS)


def fast_equals_eager(spec: AgentSpec, seed: int, observations: Space | None = None) -> str | None:
    """Every call also runs eagerly from the same state, so that rounding cannot add up into a false alarm."""
    from rlframe.deep.executor import examining

    spec = _updating_often(spec)
    num_envs = 2 if isinstance(spec, OnPolicySpec) else 1
    steps = 2 * math.ceil(UPDATES / spec.epochs) if isinstance(spec, OnPolicySpec) else UPDATES + 40
    before, steps = 0, _long_enough(spec, num_envs, steps)
    while True:
        with examining() as findings, trained(spec, walk(spec, observations), seed, steps, Watcher(), num_envs):
            pass
        calls: Counter[tuple[str, str]] = Counter()
        for finding in findings:
            calls[finding.owner, finding.function] += finding.calls
        ended = {(finding.owner, finding.function) for finding in findings if finding.reason}
        counts = [count for key, count in calls.items() if key[1] == "update" and key not in ended]
        if (done := min(counts, default=UPDATES)) >= UPDATES or steps == MOST_STEPS or 0 < done == before:
            break  # In the last case a part has stopped learning, as a planner's model may.
        before = done
        steps = min(math.ceil(1.1 * steps * UPDATES / max(done, 1)), MOST_STEPS)

    wrong = {f"{one.owner}.{one.function}: {one.reason}": None for one in findings if one.mismatch}
    slow = {f"{one.owner}.{one.function} runs eagerly: {one.reason}": None for one in findings if one.reason}
    # A planner's own promise is not needed for its model to replay.
    owners = [part for part in components(spec) if isinstance(part, DeepSpec) or part.kind == "model"] or [spec]
    names = ", ".join({type(part).__name__: None for owner in owners for part in unpromised(owner)})
    if names and findings:
        if wrong:
            return f"it runs eagerly, and {names} could not promise `replayable = True`, because of {next(iter(wrong))}"
        advice = f"if every call does the same, add `replayable = True` to {names}"
        return "\n".join([f"it runs eagerly; no replay differed in this short run, so {advice}", *slow])
    require(
        not wrong,
        f"it promises `replayable = True`, but a replay differs from eager in {'; '.join(wrong)}",
        "the code reads or changes a Python value that changes, which a replay cannot see; "
        "use a tensor or `flags`, or drop the promise",
    )
    return "\n".join(slow) or None


def first_ratio(spec: AgentSpec, seed: int, observations: Space | None = None) -> None:
    """Looks at the first distribution that each rollout's first update takes a gradient through."""
    import torch

    from rlframe.deep import OnPolicyAgent

    gaps: list[float] = []
    first: list[Any] = []

    def watch(training: Training) -> None:
        if not isinstance(agent := training.agent, OnPolicyAgent) or not hasattr(agent.policy, "head"):
            return
        minibatches, head = agent.minibatches, agent.policy.head

        def watched_minibatches(batch: Any) -> Iterator[Any]:
            for index, minibatch in enumerate(minibatches(batch)):
                first[:] = [] if index else [minibatch]
                yield minibatch
                first.clear()

        def watched_head(output: Any, mask: Any = None) -> Any:
            distribution = head(output, mask)
            if first and output.requires_grad and len(output) == len(first[0].action):
                taken = first.pop()
                log_prob = distribution.log_prob(torch.tensor(taken.action)).detach().numpy()
                gaps.append(float(abs(log_prob - taken.log_prob).max()))
            return distribution

        vars(agent)["minibatches"], vars(agent.policy)["head"] = watched_minibatches, watched_head

    spec = where_possible(spec, batch_size=16)
    with trained(spec, walk(spec, observations), seed, STEPS, Watcher(start=watch), executor="eager"):
        pass
    require(
        max(gaps, default=0) < 1e-3,
        f"before any gradient step, an action is {math.exp(max(gaps, default=0)):.4g} times as likely, or as unlikely, "
        "as when it was taken",
        "the update switches the policy to train mode, with BatchNorm or dropout, or changes its inputs or statistics",
    )
