"""What on-policy agents need to know about episodes, which rollouts cut across."""

import logging

import numpy as np

from rlframe.interfaces.buffer import RolloutBuffer
from rlframe.interfaces.records import Array, Transition
from rlframe.interfaces.state import State, Stateful
from rlframe.kernels import kernel

LONG_EPISODE = 20_000
"""The steps after which an episode is suspected of never ending."""

log = logging.getLogger("rlframe")


class WholeEpisodes(RolloutBuffer):
    """Holds each episode back until it ends, and then passes it to a buffer of one env."""

    def __init__(self, finished: RolloutBuffer, num_envs: int) -> None:
        self.finished = finished
        self.length = np.zeros(num_envs, np.int64)
        """Of each env's running episode."""
        self.running: dict[str, Array] = {}
        """The fields of those episodes, each [T,N,...]. T grows as needed."""

    def __len__(self) -> int:
        """The steps of the episodes that have ended."""
        return len(self.finished)

    def add(self, transition: Transition) -> None:
        env = transition.env
        time = self.length[env]
        self._put(transition, time, env)
        self.length[env] = time + 1
        for ended in env[transition.terminated | transition.truncated]:
            self.finished.extend(self._episode(ended))
            self.length[ended] = 0
        if (self.length[env] == LONG_EPISODE).any():
            log.warning(
                "an episode has lasted %d steps, and this agent learns nothing from it until it ends; "
                "set env.max_episode_steps, or use a critic and an estimator that bootstraps",
                LONG_EPISODE,
            )

    def _put(self, steps: Transition, time: Array, env: Array | int) -> None:
        needed = int(time.max(initial=0)) + 1
        for name, rows in steps.arrays().items():
            held = self.running.get(name)
            if held is None or len(held) < needed:
                # Ones: steps that were stored before the env's masks were read allowed every action.
                make = np.ones if name in ("mask", "next_mask") else np.empty
                larger = make((2 * max(needed, int(self.length.max())), len(self.length), *rows.shape[1:]), rows.dtype)
                if held is not None:
                    larger[: len(held)] = held
                held = self.running[name] = larger
            held[time, env] = rows

    def _episode(self, env: int) -> Transition:
        """A copy, as steps of env 0."""
        episode = Transition(**{name: held[: self.length[env], env].copy() for name, held in self.running.items()})
        episode.env[:] = 0
        return episode

    def drain(self, steps: int) -> Transition:
        """Every finished episode, however many more than ``steps`` they hold, in one column."""
        return self.finished.drain(len(self))

    def truncate(self, envs: Array) -> None:
        """An episode that will never be whole is dropped."""
        self.length[envs] = 0

    def state_dict(self) -> State:
        running = [self._episode(env).arrays() if length else None for env, length in enumerate(self.length)]
        return {"finished": self.finished.state_dict(), "running": running}

    def load_state_dict(self, state: State) -> None:
        self.finished.load_state_dict(state["finished"])
        self.length[:] = [len(saved["reward"]) if saved else 0 for saved in state["running"]]
        for env, saved in enumerate(state["running"]):
            if saved:
                self._put(Transition(**saved), np.arange(self.length[env]), env)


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
