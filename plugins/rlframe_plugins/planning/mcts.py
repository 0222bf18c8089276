"""UCT (Kocsis and Szepesvári, 2006): search the exact model before every action, and value leaves by random play.

The search itself, with its equations, is ``rlframe.planning.Search``.
"""

from __future__ import annotations

from typing import Literal

import numpy as np

from rlframe import Agent, AgentSpec, Array, Choice, Context, KnownModelSpec, Metrics, Transition, option, planning

from . import checking


class MCTS(AgentSpec):
    """Monte Carlo tree search with upper confidence bounds, in an exact model whose outcomes may be random."""

    acts_with_env = True
    quick = checking.MCTS

    model: KnownModelSpec = option("exact", "What it searches.")
    gamma: float = option(0.99, "The discount.", ge=0, le=1)
    simulations: int = option(1000, "Simulations before each action.", ge=1, le=10**9)
    exploration: float = option(1.0, "The c of the confidence bound, in units of the range of values seen.", ge=0)
    depth: int = option(50, "The most steps of a simulation through states that the search knows.", ge=1, le=10_000)
    playout_steps: int = option(50, "The most random steps that value a new state; 0 values it at 0.", ge=0, le=10_000)
    backup: Literal["max", "mean"] = option("max", "A state is worth its best action, or the mean over its visits.")
    parallel: int = option(8, "Simulations under way at once from each env, which share model steps.", ge=1, le=1024)

    def build(self, context: Context) -> Agent:
        return MCTSAgent(self, context)


class MCTSAgent(Agent):
    policy_attributes = ()

    def __init__(self, spec: MCTS, context: Context) -> None:
        self.spec, self.context, self.rng = spec, context, context.generator()
        self.model = spec.model.build(context)
        options = spec.model_dump(include={"simulations", "gamma", "depth", "exploration", "backup", "parallel"})
        self._search = planning.Search(model=self.model, actions=context.actions.n, **options)
        self._search.refuse_if_too_large(context.num_envs, context.observations.size)

    def search(self, obs: Array, mask: Array | None = None) -> planning.Roots:
        """The visit counts and values at each of these observations."""
        return self._search(obs, mask, self._play_out, self.rng)

    def _play_out(self, state: Array, mask: Array | None) -> tuple[float, Array]:
        steps, actions = self.spec.playout_steps, self.context.actions
        return 1.0, planning.random_returns(self.model, actions, state, mask, steps, self.spec.gamma, self.rng)

    def act(self, obs: Array, *, explore: bool, mask: Array | None = None) -> Array | Choice:
        roots = self.search(obs, mask)
        action = planning.best_action(roots, "q" if self.spec.backup == "max" else "visits", self.rng)
        return Choice(action, {"root_value": roots.value}) if explore else action

    def observe(self, transition: Transition) -> Metrics:
        return {"root_value": float(np.mean(transition.extras["root_value"]))}
