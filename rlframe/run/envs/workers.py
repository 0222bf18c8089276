"""Single envs, shared out among worker processes."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import numpy as np

from rlframe.errors import InputError, RunError
from rlframe.interfaces.records import Array, Transition
from rlframe.interfaces.state import State
from rlframe.machine import cores
from rlframe.run.envs.batch import ENV_ERRORS, EnvFailure, Envs, Episodes
from rlframe.run.envs.local import LocalEnvs
from rlframe.run.factory import EnvFactory
from rlframe.run.memory import make_numbered
from rlframe.run.processes import Channel, Code, dismiss, hire, reusing_workers
from rlframe.spaces import Actions, Observations


class WorkerEnvs(Envs):
    """One worker a core, each with a LocalEnvs of its share. The results are those of a single LocalEnvs."""

    def __init__(self, factory: EnvFactory, num_envs: int, observations: Observations, actions: Actions) -> None:
        super().__init__(num_envs, observations, actions)
        shares = np.array_split(self.rows, min(num_envs, cores()))
        self.shares = [slice(int(rows[0]), int(rows[-1]) + 1) for rows in shares]
        code = Code.of((factory, observations, actions), factory.config)
        self._open = ExitStack()
        self._open.enter_context(reusing_workers())  # All evaluations of a run then share one set.
        self.workers = hire(len(shares))
        for worker, share in zip(self.workers, self.shares, strict=True):
            with suppress(EOFError):  # The first request reports it.
                worker.start(partial(_serve, code, share, len(shares)))

    def _ask(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        worker, replies = self.workers[0], []
        try:
            for worker, given in zip(self.workers, arguments, strict=True):
                worker.send((method, given, self.info_keys))
            for worker in self.workers:
                replies.append(worker.receive())
        except EOFError:
            self.workers.remove(worker)
            raise EnvFailure(f"an env's worker process died: it {worker.end()}") from None
        except KeyboardInterrupt:  # It hangs, and a message may have been cut in two.
            worker.kill()
            raise
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
        results, obs, masks, finished, reported, starting, limits = zip(*replies, strict=True)
        self.obs = np.concatenate(obs)
        if any(mask is not None for mask in masks):  # The envs of a worker that has seen no mask allow everything.
            pairs = zip(obs, masks, strict=True)
            self.mask = np.concatenate([np.ones((len(x), self.actions.n), bool) if m is None else m for x, m in pairs])
        if ended := [episodes for some in finished for episodes in some]:  # As one, so that their sum rounds alike.
            self.finished.append(Episodes(*([x for part in field for x in part] for field in zip(*ended, strict=True))))
        self.reported += [metric for some in reported for metric in some]
        if method != "state_dict":
            self.starting = [row for rows in starting for row in rows]
        self.time_limit = limits[0]
        return list(results)

    def reset(self, seed: np.random.SeedSequence) -> None:
        self._ask("reset", [(seed,)] * len(self.shares))

    def step(self, action: Array) -> Transition:
        self._check_action(action)
        return Transition.concatenate(self._ask("step", [(action[share],) for share in self.shares]))

    def state_dict(self) -> State:
        return {"envs": [one for state in self._ask("state_dict", [()] * len(self.shares)) for one in state["envs"]]}

    def load_state_dict(self, state: State) -> dict[int, str]:
        losses = self._ask("load_state_dict", [({"envs": state["envs"][share]},) for share in self.shares])
        return {row: reason for lost in losses for row, reason in lost.items()}

    def close(self) -> None:
        workers, self.workers = self.workers, []
        with self._open:
            for worker in workers:
                with suppress(EOFError):
                    worker.send(None)
            dismiss(workers)


def _serve(code: Code, share: slice, workers: int, channel: Channel) -> None:
    """Answer requests until None comes. The envs are made at the first, so that a failure is its answer."""
    envs = None
    with ExitStack() as stack:
        while request := channel.receive():
            try:
                if envs is None:
                    factory, observations, actions = code.install()
                    made = make_numbered(factory, range(share.start, share.stop), workers)
                    envs = stack.enter_context(LocalEnvs(made, observations, actions, share.start))
                method, arguments, envs.info_keys = request
                result, starting = getattr(envs, method)(*arguments), [share.start + row for row in envs.starting]
                reply: Any = result, envs.obs, envs.mask, envs.finished, envs.reported, starting, envs.time_limit
                envs.finished, envs.reported, envs.starting = [], [], ()
            except ENV_ERRORS as error:
                reply = error if isinstance(error, RunError | InputError) else EnvFailure.of(error)
            channel.send(reply)
    channel.send(None)
