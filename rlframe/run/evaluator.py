"""Evaluation during a run, and the best policy so far."""

import math
from collections.abc import Callable, Hashable
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rlframe.errors import InputError, RunError
from rlframe.interfaces.agent import Agent
from rlframe.interfaces.context import Context
from rlframe.interfaces.state import State, restore
from rlframe.run import seeds, store
from rlframe.run.codecs import Codecs
from rlframe.run.config import RunConfig
from rlframe.run.envs import EnvFailure, Envs
from rlframe.run.evaluation import Evaluation, evaluation_envs, play, round_seed
from rlframe.run.factory import EnvFactory
from rlframe.run.seeds import seeded_globals


class Evaluator:
    """Every evaluation starts from the same seeds and from envs as good as new, so it depends on the policy alone.

    The envs are kept for as long as their first reset brings back the state that it gave when they were new.
    """

    def __init__(self, config: RunConfig, factory: EnvFactory, context: Context) -> None:
        self.config, self.factory, self.context = config, factory, context
        self.failed = False
        self._agent: tuple[Agent, State] | None = None
        self._best: float | None = None
        self._envs: Envs | None = None
        self._new_state: Hashable = None
        self._may_keep = True

    def evaluate(self, policy: State, best_path: Path, poll: Callable[[], None]) -> Evaluation:
        if self._best is None:
            self._best = self._score_again(best_path, policy, poll)
        evaluation = self._play(policy, poll)
        if evaluation.mean_return > self._best:
            store.save(best_path, "policy", policy | {"eval_return": evaluation.mean_return})
            self._best = evaluation.mean_return
        return evaluation

    def _score_again(self, path: Path, current: State, poll: Callable[[], None]) -> float:
        """A best policy from before a resume may have been scored with other settings, or by other code."""
        if not path.exists():
            return -math.inf
        try:
            best = store.load(path, "policy")
        except store.Damaged:
            return -math.inf
        score = self._play(best, poll).mean_return
        if score != best.get("eval_return"):
            store.save(path, "policy", current | {"step": best["step"], "agent": best["agent"], "eval_return": score})
        return score

    def _play(self, policy: State, poll: Callable[[], None]) -> Evaluation:
        try:
            with seeded_globals(self.config.seed, seeds.EVALUATION):
                agent, envs = self._begin(policy["agent"])
                evaluation = play(agent, envs, self.config.eval, self.config.seed, poll, begun=True)
                if self._new_state is None:
                    self.close()
                return evaluation
        except (RunError, InputError) as error:
            self.failed = True
            raise EnvFailure(f"in evaluation, {error}", getattr(error, "trace", "")) from error

    def _begin(self, policy: State) -> tuple[Agent, Envs]:
        config, seed = self.config, round_seed(self.config.seed)
        if envs := self._envs:
            with suppress(RunError):  # What has broken while it waited may work if it is new.
                if envs.restart(seed) == self._new_state:
                    return self._acting(policy, envs.num_envs), envs
            self._may_keep, self._new_state = False, None
            self.close()
        codecs = Codecs(self.context.observations, self.context.actions)
        envs = self._envs = evaluation_envs(self.factory, config.agent, config.eval.episodes, codecs)
        agent = self._acting(policy, envs.num_envs)
        if self._may_keep:
            self._new_state = envs.restart(seed)
            self._may_keep = self._new_state is not None
        else:
            envs.reset(seed)
        return agent, envs

    def close(self) -> None:
        envs, self._envs = self._envs, None
        if envs:
            envs.close()

    def _acting(self, policy: State, num_envs: int) -> Agent:
        """An agent with this policy, and otherwise as if it were new."""
        if self._agent is None:
            seed = seeds.branch(self.config.seed, seeds.POLICY)
            make_env = self.factory if self.config.agent.acts_with_env else None
            context = replace(self.context, num_envs=num_envs, seed=seed, learning=False, model=None, make_env=make_env)
            agent = self.config.agent.build(context)
            agent.keep_only(policy)
            self._agent = agent, _copy_around(agent.state_dict(), policy)
        agent, initial = self._agent
        restore(agent, _copy_around(initial, policy))
        restore(agent, policy)
        return agent


def _copy_around(state: Any, policy: Any) -> Any:
    """A deep copy of ``state``, but an array that the policy will overwrite is the policy's own: it may be large."""
    if isinstance(state, dict) and isinstance(policy, dict):
        return {key: _copy_around(item, policy.get(key)) for key, item in state.items()}
    alike = isinstance(state, np.ndarray) and isinstance(policy, np.ndarray) and state.shape == policy.shape
    return policy if alike else deepcopy(state)
