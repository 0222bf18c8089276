"""Checks that an agent learns the right thing, judged by what it does afterwards."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from gymnasium import spaces

from rlframe.interfaces.agent import ActionKind, AgentSpec
from rlframe.interfaces.records import Array, action_of
from rlframe.run.loop import Training
from rlframe.testing.probes import ACTION_SPACES, ONE_COORDINATE, Arms, Dilemma, Probe, ProbeEnv, leanings
from rlframe.testing.trial import look_at_end
from rlframe.testing.verdict import Case, CheckFailed, leaves, require, where_possible

BUDGETS = (2000, 6000, 12_000)
"""A probe is tried again with more steps and another seed. Bad luck passes then, but a fault does not."""

_SLOW = "; if it is only slow, put faster options in the spec's `quick`"
_LEAK = "a return or a trace runs on into the next episode after {}, or the next episode's first obs is bootstrapped"
_ENDED = "it bootstraps after termination; next_obs has no value there{}"

UPDATE = Probe(
    (Dilemma(1, 0, "terminated", f"the policy update has the wrong sign, or does not reach the acting policy{_SLOW}"),),
    copies=6,
)
VALUE = Probe((Dilemma(-0.25, 2, "", "a later reward does not reach the step before it: the value target is broken"),))
DISCOUNT = Probe(
    (
        Dilemma(1, -1.5, "", "gamma is left out of the target or the return, so a later reward counts in full"),
        Dilemma(-0.375, 4, "", "gamma is applied twice, so a later reward counts too little"),
    ),
    gamma=0.25,
)
TERMINATION = Probe(
    (
        Dilemma(0.5, -2, "terminated", _ENDED.format("")),
        Dilemma(0.5, -2, "both", _ENDED.format(", also if the step is truncated too")),
    )
)
TRUNCATION = Probe(
    (
        Dilemma(
            -0.25,
            2,
            "truncated",
            "a time limit is taken for an end; only `terminated` zeroes the bootstrap. "
            "An agent that has no value to bootstrap from declares `bootstraps = False`",
        ),
    )
)
EPISODES = Probe(
    (
        Dilemma(0.5, -3, "terminated", _LEAK.format("termination"), next_episode=True),
        Dilemma(0.5, -3, "truncated", _LEAK.format("truncation"), next_episode=True),
    )
)
REACH = Probe(UPDATE.choices)


def cases(spec: AgentSpec) -> Iterator[Case]:
    if spec.solves == "bandit":
        yield Case("finds_the_best_arm", _retried(best_arm), "runs")
        return
    kinds = [kind for kind in ACTION_SPACES if kind in spec.usable_actions]
    judge = predicts if spec.solves == "prediction" else partial(prefers, kind=kinds[0])
    probes = {"value": (VALUE, "update"), "discount": (DISCOUNT, "value"), "termination": (TERMINATION, "update")}
    if "gamma" not in type(spec).model_fields:
        del probes["discount"]
    if spec.bootstraps:
        probes |= {"truncation": (TRUNCATION, "value"), "episodes_apart": (EPISODES, "termination")}
    else:
        probes |= {"episodes_apart": (Probe(EPISODES.choices[:1]), "termination")}
    for name, (probe, after) in {"update": (UPDATE, "runs"), **probes}.items():
        yield Case(name, _retried(partial(judge, probe=probe)), after)
    if spec.solves == "mdp" and not spec.needs_model:
        for kind in kinds[1:]:
            if kind != "unbounded":
                yield Case(f"update_{kind}", _retried(partial(prefers, probe=UPDATE, kind=kind)), "update")
        if "unbounded" in kinds:
            yield Case("update_unbounded", _retried(reaches_far), "update")


def _retried(attempt: Callable[[AgentSpec, int, int], None]) -> Callable[[AgentSpec, int], None]:
    def run(spec: AgentSpec, seed: int) -> None:
        for index, steps in enumerate(BUDGETS):
            try:
                return attempt(spec, seed * len(BUDGETS) + index, steps)
            except CheckFailed:
                if steps == BUDGETS[-1]:
                    raise
        return None

    return run


def _greedy(training: Training, states: int) -> list[Array]:
    """The first env's greedy action in each state, as the env would get it."""
    envs, agent, actions = training.envs, training.agent, []
    for state in range(states):
        agent.begin_episodes(envs.rows)
        choice = agent.act(envs.observations.encode([state] * envs.num_envs), explore=False)
        actions.append(envs.actions.decode(action_of(choice))[0])
    return actions


def prefers(spec: AgentSpec, seed: int, steps: int, *, probe: Probe, kind: ActionKind) -> None:
    spec = where_possible(spec, gamma=probe.gamma)
    space = (ACTION_SPACES if probe is UPDATE else ONE_COORDINATE)[kind]
    actions = look_at_end(spec, partial(ProbeEnv, probe, space), seed, steps, partial(_greedy, states=probe.posed))
    for (choice, flip), action in zip(probe.rows, actions, strict=True):
        good = np.sign(choice.worth(probe.gamma))
        taken, best = (_told(choice, sign) for sign in (-good, good))
        require(
            (leanings(action, space) * flip * good > 0).all(),
            f"after {steps:,} steps at gamma={probe.gamma} it prefers {taken} to {best}",
            choice.cause,
        )


def _told(choice: Dilemma, sign: float) -> str:
    now, later = f"{sign * choice.now:+g}", f"{sign * choice.later:+g}"
    end = "terminated and truncated" if choice.end == "both" else choice.end
    if choice.next_episode:
        return f"({now}, {end}, and {later} in the next episode)"
    if choice.end and choice.later:
        return f"({now}, {end} in a state worth {later})"
    return f"({now}, then {later})" if choice.later else f"a reward of {now}"


def reaches_far(spec: AgentSpec, seed: int, steps: int) -> None:
    space = ONE_COORDINATE["unbounded"]
    env = partial(ProbeEnv, REACH, space, reach=3)
    actions = look_at_end(spec, env, seed, steps, partial(_greedy, states=REACH.posed))
    reach = min((leanings(action, space) * flip).min() for (_, flip), action in zip(REACH.rows, actions, strict=True))
    require(
        reach > 1,
        f"the best action is 3, but after {steps:,} steps it takes {reach:.3g}",
        'the policy is squashed or clipped to [−1,1], so the spec should not claim "unbounded" actions',
    )


def best_arm(spec: AgentSpec, seed: int, steps: int) -> None:
    for best in range(3):
        (arm,) = look_at_end(spec, partial(Arms, best), seed, steps // 4, partial(_greedy, states=1), num_envs=1)
        require(
            arm == best,
            f"after {steps // 4:,} pulls it prefers an arm that pays 5% of the time to one that pays 95%",
            f"it does not explore, or its update has the wrong sign or credits the wrong arm{_SLOW}",
        )


def predicts(spec: AgentSpec, seed: int, steps: int, *, probe: Probe) -> None:
    """With one action there is one policy. Its values are sought in the agent's state: a table or weights."""

    def tables(training: Training) -> list[Array]:
        arrays = [array for _, array in leaves(training.agent.state_dict()) if isinstance(array, np.ndarray)]
        fitting = [array.squeeze() for array in arrays if array.dtype.kind == "f" and array.size]
        return [a.reshape(-1, probe.states).mean(axis=0) for a in fitting if a.shape[-1:] == (probe.states,)]

    spec = where_possible(spec, gamma=probe.gamma)
    found = look_at_end(spec, partial(ProbeEnv, probe, spaces.Discrete(1)), seed, steps, tables)
    require(found, "its state has no array with one value for each state", "it is not a prediction agent")
    exact = probe.values()[: probe.posed]
    nearest = min((table[: probe.posed] for table in found), key=lambda table: np.abs(table - exact).max())
    for (choice, _), value, right in zip(probe.rows, nearest, exact, strict=True):
        seen = f"after {steps:,} steps at gamma={probe.gamma} a state worth {right:g} has the value {value:.3g}"
        require(abs(value - right) < 0.15, seen, choice.cause if choice.later else f"the value update is wrong{_SLOW}")
