"""Whole episodes without exploration, on envs and an agent that training never sees."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import fmean, pstdev

import numpy as np

from rlframe.interfaces.agent import Agent, AgentSpec
from rlframe.interfaces.records import Array
from rlframe.run import seeds
from rlframe.run.codecs import Codecs
from rlframe.run.config import EvalConfig
from rlframe.run.envs import Envs, open_envs
from rlframe.run.factory import EnvFactory

DEFAULT_CAP = 10_000
"""Steps after which an episode is cut off, where the env has no time limit."""


@dataclass(frozen=True)
class Evaluation:
    returns: list[float]
    lengths: list[int]
    capped: int
    """How many episodes were cut off by the step cap, and count with their rewards until then."""

    @property
    def mean_return(self) -> float:
        return fmean(self.returns)

    @property
    def std_return(self) -> float:
        return pstdev(self.returns)

    def __repr__(self) -> str:
        capped = f", {self.capped} cut off at the step cap" if self.capped else ""
        episodes = f"{len(self.returns)} episode{'s' * (len(self.returns) > 1)}"
        return f"return {self.mean_return:.6g} ± {self.std_return:.3g} over {episodes}{capped}"


def evaluation_width(factory: EnvFactory, episodes: int) -> int:
    """How many episodes are played side by side."""
    return min(episodes, factory.config.vector.evaluation_width or factory.config.num_envs)


def evaluation_envs(factory: EnvFactory, spec: AgentSpec, episodes: int, codecs: Codecs) -> Envs:
    return open_envs(replace(factory, scoring=True), spec, evaluation_width(factory, episodes), codecs)


def round_seed(seed: int, first: int = 0) -> np.random.SeedSequence:
    """For the episodes that are played side by side, from the one with the number ``first`` on."""
    return seeds.branch(seed, seeds.EVALUATION, first)


def play(
    agent: Agent,
    envs: Envs,
    config: EvalConfig,
    seed: int,
    poll: Callable[[], None] = lambda: None,
    first: int = 0,
    begun: bool = False,
) -> Evaluation:
    """Each env plays one episode a round. Taking whichever end first would favour short episodes.

    ``first`` is the number of the first episode, which chooses the seeds. If it has ``begun``, the envs are reset.
    """
    returns: list[float] = []
    lengths: list[int] = []
    capped, undrawn = 0, _generators(agent)

    def rest(rows: Array) -> None:
        # How much a search draws for one env depends on what it sees there, and moves its draws for the others.
        if len(rows) and _generators(agent) == undrawn:
            envs.rest(rows.tolist())

    while (count := min(envs.num_envs, config.episodes - len(returns))) > 0:
        if returns or not begun:
            envs.reset(round_seed(seed, first + len(returns)))
        rest(envs.rows[count:])
        playing, total, length = (
            np.arange(envs.num_envs) < count,
            np.zeros(envs.num_envs),
            np.zeros(envs.num_envs, int),
        )
        for _ in range(config.max_steps or envs.time_limit or DEFAULT_CAP):
            poll()
            step = envs.step_with(agent, False)
            rows = step.env if len(step) < envs.num_envs else slice(None)
            total[rows] += step.reward * playing[rows]
            length += playing
            if envs.finished:
                envs.finished.clear()
                envs.reported.clear()
                ended = step.env[step.terminated | step.truncated]
                playing[ended - envs.rows[0]] = False
                if not playing.any():
                    break
                rest(ended)
        returns += total[:count].tolist()
        lengths += length[:count].tolist()
        capped += int(playing.sum())
    return Evaluation(returns, lengths, capped)


def _generators(agent: Agent) -> list[str]:
    return [repr(one.bit_generator.state) for one in vars(agent).values() if isinstance(one, np.random.Generator)]
