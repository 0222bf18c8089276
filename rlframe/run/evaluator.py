"""Evaluation during a run, and the best policy so far."""

import math
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from rlframe.errors import InputError, RunError
from rlframe.interfaces.agent import Agent
from rlframe.interfaces.context import Context
from rlframe.interfaces.state import State
from rlframe.run import seeds, store
from rlframe.run.config import RunConfig
from rlframe.run.envs import EnvFailure
from rlframe.run.evaluation import Evaluation, evaluation_envs, play
from rlframe.run.factory import EnvFactory


class Evaluator:
    """Every evaluation starts from new envs and the same seeds, so it depends on the policy alone."""

    def __init__(self, config: RunConfig, factory: EnvFactory, context: Context) -> None:
        self.config, self.factory, self.context = config, factory, context
        self.failed = False
        self._agent: tuple[Agent, State] | None = None
        self._best: float | None = None

    def evaluate(self, policy: State, best_path: Path, poll: Callable[[], None]) -> Evaluation:
        config = self.config
        try:
            with evaluation_envs(self.factory, config.agent, config.eval.episodes) as envs:
                agent = self._fresh_agent(envs.num_envs)
                agent.load_state_dict(policy["agent"])
                evaluation = play(agent, envs, config.eval, config.seed, poll)
        except (RunError, InputError) as error:
            self.failed = True
            raise EnvFailure(f"in evaluation, {error}", getattr(error, "trace", "")) from error
        if evaluation.mean_return > self._best_so_far(best_path):
            store.save(best_path, "policy", policy | {"eval_return": evaluation.mean_return})
            self._best = evaluation.mean_return
        return evaluation

    def _fresh_agent(self, num_envs: int) -> Agent:
        if self._agent is None:
            seed = seeds.branch(self.config.seed, seeds.POLICY)
            make_env = self.factory if self.config.agent.acts_with_env else None
            context = replace(self.context, num_envs=num_envs, seed=seed, learning=False, model=None, make_env=make_env)
            agent = self.config.agent.build(context)
            self._agent = agent, deepcopy(agent.state_dict())
        agent, initial = self._agent
        agent.load_state_dict(deepcopy(initial))
        return agent

    def _best_so_far(self, path: Path) -> float:
        """Read from the file, which can be newer than the checkpoint that the run resumed from."""
        if self._best is None and path.exists():
            with suppress(store.Damaged):
                self._best = store.load(path, "policy")["eval_return"]
        return -math.inf if self._best is None else self._best
