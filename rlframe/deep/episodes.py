"""What on-policy agents need to know about episodes, which rollouts cut across."""

import logging

import numpy as np

from rlframe.interfaces.buffer import RolloutBuffer
from rlframe.interfaces.records import Array, Transition
from rlframe.interfaces.state import Stateful
from rlframe.kernels import kernel
from rlframe.replay import Trajectories

LONG_EPISODE = 20_000
"""The steps after which an episode is suspected of never ending."""

log = logging.getLogger("rlframe")


class WholeEpisodes(RolloutBuffer):
    """Holds each episode back until it ends, and then passes it to a buffer of one env."""

    def __init__(self, finished: RolloutBuffer, num_envs: int) -> None:
        self.finished = finished
        self.running = Trajectories(num_envs)

    def __len__(self) -> int:
        """The steps of the episodes that have ended."""
        return len(self.finished)

    def add(self, transition: Transition) -> None:
        lengths = self.running.add(transition.env, **transition.arrays())
        for env in transition.env[transition.terminated | transition.truncated]:
            episode = Transition(**self.running.pop(env))
            episode.env[:] = 0
            self.finished.extend(episode)
        if (lengths == LONG_EPISODE).any():
            log.warning(
                "an episode has lasted %d steps, and this agent learns nothing from it until it ends; "
                "set env.max_episode_steps, or use a critic and an estimator that bootstraps",
                LONG_EPISODE,
            )

    def drain(self, steps: int) -> Transition:
        """Every finished episode, however many more than ``steps`` they hold, in one column."""
        return self.finished.drain(len(self))

    def truncate(self, envs: Array) -> None:
        """An episode that will never be whole is dropped."""
        self.running.lengths[envs] = 0


class EpisodeClock(Stateful):
    """Counts each env's steps since its episode began."""

    def __init__(self, num_envs: int) -> None:
        self.now, self.at_rollout_start = np.zeros(num_envs, np.int64), np.zeros(num_envs, np.int64)
        self.in_rollout = np.zeros(num_envs, bool)

    def tick(self, step: Transition) -> None:
        self.now[step.env] = np.where(step.terminated | step.truncated, 0, self.now[step.env] + 1)
        self.in_rollout[step.env] = True

    def begin_rollout(self) -> None:
        self.at_rollout_start[:], self.in_rollout[:] = self.now, False

    def restart(self, envs: Array) -> None:
        """These envs begin new episodes. For those with steps in the rollout, a truncated step marks that."""
        self.now[envs] = 0
        self.at_rollout_start[envs] *= self.in_rollout[envs]

    def times(self, steps: Transition) -> Array:
        """The t of each step of the current rollout, [T,N]."""
        times = np.empty(steps.env.shape, np.int64)
        _count(times, self.at_rollout_start.copy(), steps.env, steps.terminated | steps.truncated)
        return times


@kernel
def _count(times: Array, clock: Array, env: Array, done: Array) -> None:
    for n in range(times.shape[1]):  # One env's steps may run on from one column into the next.
        for t in range(times.shape[0]):
            times[t, n] = clock[env[t, n]]
            clock[env[t, n]] = 0 if done[t, n] else times[t, n] + 1
