"""Single envs, shared out among processes."""

from collections.abc import Hashable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rlframe.errors import InputError, RunError
from rlframe.interfaces.records import Array, Transition
from rlframe.interfaces.state import State
from rlframe.machine import cores
from rlframe.run import seeds
from rlframe.run.envs.batch import ENV_ERRORS, EnvFailure, Envs, Episodes
from rlframe.run.envs.local import LocalEnvs
from rlframe.run.factory import EnvFactory
from rlframe.run.memory import make_numbered
from rlframe.run.processes import Channel, Code, dismiss, hire, reusing_workers
from rlframe.spaces import Actions, Observations


class _Arrays(NamedTuple):
    """What a worker's step gives, in the memory that it shares with its parent."""

    reward: Array
    next_obs: Array
    obs: Array
    """Only the rows that begin an episode are written. The others equal ``next_obs``."""

    @classmethod
    def of(cls, channel: Channel, share: slice, observations: Observations) -> "_Arrays":
        count = share.stop - share.start
        memory = channel.shared_memory(count * (8 + 2 * observations.size * observations.dtype.itemsize))
        both = np.ndarray((2, count, *observations.shape), observations.dtype, memory, 8 * count)
        return cls(np.ndarray(count, np.float64, memory), *both)


class _Details(NamedTuple):
    """The rest of a step, where it has more than ``_Arrays``."""

    terminated: list[int]
    truncated: list[int]
    """Both by row among all the envs."""
    next_mask: Array | None
    extras: dict[str, Array]


class _News(NamedTuple):
    """All else that the envs of one share have to tell. After most steps that is nothing."""

    result: Any = None
    """Of a step, the fields of ``_Details``."""
    mask: Array | None = None
    finished: Sequence[Episodes] = ()
    reported: Sequence[tuple[str, float, int]] = ()
    starting: Sequence[int] = ()
    time_limit: int | None = None


class WorkerEnvs(Envs):
    """One share of the envs for each core, each in a LocalEnvs. The results are those of a single LocalEnvs.

    This process steps the first share, unless it is to be ``isolated`` from envs that may crash or hang.
    """

    def __init__(
        self, factory: EnvFactory, num_envs: int, observations: Observations, actions: Actions, isolated: bool = True
    ) -> None:
        super().__init__(num_envs, observations, actions)
        if observations.awaits_origin:  # The workers get copies of the codecs, so it is set first, and as in sync.
            with LocalEnvs([factory.numbered(0)], observations, actions) as first:
                first.reset(seeds.branch(factory.seed, seeds.ENVS))
        shares = np.array_split(self.rows, min(num_envs, cores(in_all=isolated)))  # Some need a process each.
        self.shares = [slice(int(rows[0]), int(rows[-1]) + 1) for rows in shares]
        remote = self.shares if isolated else self.shares[1:]
        code = Code.of((factory, observations, actions), factory.config)
        self._own: LocalEnvs | None = None
        with ExitStack() as opened:
            opened.enter_context(reusing_workers())  # All evaluations of a run then share one set.
            self.workers = hire(len(remote))
            opened.callback(self._dismiss)
            self._arrays = []
            for worker, share in zip(self.workers, remote, strict=True):
                self._arrays.append(_Arrays.of(worker, share, observations))
                with suppress(EOFError):  # The first request reports it.
                    worker.start(partial(_serve, code, share, len(shares)))
            if not isolated:
                self._own = opened.enter_context(_make(factory, observations, actions, self.shares[0], len(shares)))
                self.members = self._own.members
            self._open = opened.pop_all()

    def _ask(self, method: str, arguments: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """Call a method of every share with its own argument. Returns their arrays and their news, if they have any."""
        arrays: list[Any] = self._arrays
        replies: list[Any] = []
        worker = None
        try:
            for worker, argument in zip(self.workers, arguments[self._own is not None :]):  # noqa: B905 - It is slow.
                worker.send((method, argument, self.info_keys))
            if own := self._own:
                worker, own.info_keys = None, self.info_keys
                step, reply = _answer(own, method, arguments[0])
                arrays, replies = [step, *arrays], [reply]
            for worker in self.workers:
                replies.append(worker.receive(soon=own is not None))  # Else a worker needs this core.
        except EOFError:
            assert worker
            self.workers.remove(worker)
            raise EnvFailure(f"an env's worker process died: it {worker.end()}") from None
        except KeyboardInterrupt:
            if worker:  # It hangs, and a message may have been cut in two.
                worker.kill()
            raise
        if not any(replies):
            return arrays, []
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
        return arrays, [_News(*reply) for reply in replies]

    def _first_observations(self) -> list[Array]:
        """Of each share, an array whose rows are right where an episode begins."""
        return [*([self._own.obs] if self._own else []), *(arrays.obs for arrays in self._arrays)]

    def _joined(self, masks: Sequence[Array | None]) -> Array | None:
        """The envs of a share that has seen no mask allow everything."""
        if all(mask is None for mask in masks):
            return None
        joined = np.ones((self.num_envs, self.actions.n), bool)
        for share, mask in zip(self.shares, masks, strict=True):
            joined[share] = True if mask is None else mask
        return joined

    def _start(self, method: str, arguments: Sequence[Any]) -> list[Any]:
        _, news = self._ask(method, arguments)
        self.obs, self.mask = np.concatenate(self._first_observations()), self._joined([one.mask for one in news])
        self.starting = [share.start + i for share, one in zip(self.shares, news, strict=True) for i in one.starting]
        self.time_limit = news[0].time_limit
        return [one.result for one in news]

    def reset(self, seed: np.random.SeedSequence) -> None:
        self._start("reset", [(seed,)] * len(self.shares))

    def restart(self, seed: np.random.SeedSequence) -> Hashable:
        digests = self._start("restart", [(seed,)] * len(self.shares))
        return None if None in digests else tuple(digests)

    def rest(self, rows: Sequence[int]) -> None:
        self._ask("rest", [(rows,)] * len(self.shares))

    def step(self, action: Array) -> Transition:
        if action.shape != self._action_shape:  # The shares check the rest.
            self._check_action(action)
        dtype = action.dtype.str  # Pickling an array takes longer than many an env's step.
        parts, news = self._ask("step", [(action[share].tobytes(), dtype) for share in self.shares])
        reward, obs = np.concatenate([x.reward for x in parts]), np.concatenate([x.next_obs for x in parts])
        flags = np.zeros(self.num_envs, bool), np.zeros(self.num_envs, bool)
        step, self.obs = Transition(self.obs, action, reward, obs, *flags, self.rows, self.mask), obs
        if news:
            self._hear(step, news)
        return step

    def _hear(self, step: Transition, news: list[_News]) -> None:
        details = [_Details(*one.result or ([], [], None, {})) for one in news]
        step.terminated[[row for one in details for row in one.terminated]] = True
        step.truncated[[row for one in details for row in one.truncated]] = True
        step.extras = {key: np.concatenate([one.extras[key] for one in details]) for key in self.info_keys}
        step.next_mask = self._joined([one.next_mask for one in details])
        if step.mask is None and step.next_mask is not None:
            step.mask = np.ones_like(step.next_mask)
        self.mask = self._joined([one.mask for one in news])
        if ended := [episodes for one in news for episodes in one.finished]:  # As one, so that their sum rounds alike.
            self.finished.append(Episodes(*([x for part in field for x in part] for field in zip(*ended, strict=True))))
            self.reported += [metric for one in news for metric in one.reported]
            self.obs, self.starting = self.obs.copy(), self.finished[-1].envs
            for share, one, obs in zip(self.shares, news, self._first_observations(), strict=True):
                for index in one.starting:
                    self.obs[share.start + index] = obs[index]

    def state_dict(self) -> State:
        _, news = self._ask("state_dict", [()] * len(self.shares))
        return {"envs": [env for one in news for env in one.result["envs"]]}

    def load_state_dict(self, state: State) -> dict[int, str]:
        losses = self._start("load_state_dict", [({"envs": state["envs"][share]},) for share in self.shares])
        return {row: reason for lost in losses for row, reason in lost.items()}

    def close(self) -> None:
        self._open.close()

    def _dismiss(self) -> None:
        workers, self.workers = self.workers, []
        for worker in workers:
            with suppress(EOFError):
                worker.send(None)
        dismiss(workers)


def _make(factory: EnvFactory, observations: Observations, actions: Actions, share: slice, shares: int) -> LocalEnvs:
    made = make_numbered(factory, range(share.start, share.stop), shares)
    return LocalEnvs(made, observations, actions, share.start)


def _answer(envs: LocalEnvs, method: str, arguments: Any) -> tuple[Transition | None, Any]:
    """The step, if it was one, and the fields of ``_News`` or the failure."""
    step = None
    try:
        if method == "step":
            step = envs.step(np.frombuffer(*arguments).reshape(envs.num_envs, *envs.actions.shape))
            if not (envs.finished or envs.info_keys) and envs.mask is None:
                return step, ()
            result = step.env[step.terminated].tolist(), step.env[step.truncated].tolist(), step.next_mask, step.extras
        else:
            result = getattr(envs, method)(*arguments)
    except ENV_ERRORS as error:
        return None, _failure(error)
    news = result, envs.mask, envs.finished, envs.reported, envs.starting, envs.time_limit
    envs.finished, envs.reported, envs.starting = [], [], ()
    return step, news


def _failure(error: BaseException) -> Exception:
    return error if isinstance(error, RunError | InputError) else EnvFailure.of(error)


def _serve(code: Code, share: slice, shares: int, channel: Channel) -> None:
    """Answer requests until None comes. The envs are made at the first, so that a failure is its answer."""
    envs = None
    with ExitStack() as stack:
        while request := channel.receive(soon=True):
            if envs is None:
                try:
                    factory, observations, actions = code.install()
                    envs = stack.enter_context(_make(factory, observations, actions, share, shares))
                except ENV_ERRORS as error:
                    channel.send(_failure(error))
                    continue
                shared = _Arrays.of(channel, share, observations)
            method, arguments, envs.info_keys = request
            step, reply = _answer(envs, method, arguments)
            if step is not None:
                shared.reward[:], shared.next_obs[:] = step.reward, step.next_obs
            if reply and not isinstance(reply, Exception):
                rows = list(_News(*reply).starting) if method == "step" else slice(None)
                shared.obs[rows] = envs.obs[rows]
            channel.send(reply)
    channel.send(None)
