"""Single envs, shared out among worker processes."""

import multiprocessing
import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import numpy as np

from rlframe.errors import InputError, RunError
from rlframe.interfaces.records import Array, Transition
from rlframe.interfaces.state import State
from rlframe.run.envs.batch import EnvFailure, Envs
from rlframe.run.envs.local import LocalEnvs
from rlframe.run.factory import EnvFactory
from rlframe.spaces import Actions, Observations
from rlframe.wiring.registry import add_plugin, added_sources


class WorkerEnvs(Envs):
    """One worker a core, each with a LocalEnvs of its share. The results are those of a single LocalEnvs."""

    def __init__(self, factory: EnvFactory, num_envs: int, observations: Observations, actions: Actions) -> None:
        super().__init__(num_envs, observations, actions)
        shares = np.array_split(self.rows, min(num_envs, os.cpu_count() or 1))
        self.shares = [slice(int(rows[0]), int(rows[-1]) + 1) for rows in shares]
        self.pipes: list[Connection] = []
        self.processes = []
        plugins = added_sources()
        for share in self.shares:
            ours, theirs = multiprocessing.Pipe()
            self.pipes.append(ours)
            job = cloudpickle.dumps((factory, share, observations, actions))  # A factory may be a lambda.
            self.processes.append(
                multiprocessing.Process(target=_serve, args=(theirs, self.pipes, job, plugins), daemon=True)
            )
            self.processes[-1].start()
            theirs.close()

    def _ask(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        try:
            for pipe, given in zip(self.pipes, arguments, strict=True):
                pipe.send((method, given))
            replies = [pipe.recv() for pipe in self.pipes]
        except (EOFError, OSError) as error:
            raise EnvFailure("an env's worker process died") from error
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
        results, obs, masks, finished, reported, limits = zip(*replies, strict=True)
        self.obs, self.mask = np.concatenate(obs), None if masks[0] is None else np.concatenate(masks)
        self.finished += [episodes for some in finished for episodes in some]
        self.reported += [metric for some in reported for metric in some]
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
        for pipe in self.pipes:
            with suppress(OSError):
                pipe.send(None)
            pipe.close()
        for process in self.processes:
            process.join(5)
            process.kill()


def _serve(pipe: Connection, parents_ends: list[Connection], job: bytes, plugins: list[str]) -> None:
    # The parent decides when to stop. Its ends of the pipes are closed here, so that its death is seen.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for end in parents_ends:
        end.close()
    envs = None
    with suppress(EOFError, OSError):
        while request := pipe.recv():
            try:
                if envs is None:
                    for source in plugins[len(added_sources()) :]:  # A forked worker has them already.
                        add_plugin(source)
                    factory, share, observations, actions = cloudpickle.loads(job)
                    made = [factory() for _ in range(share.start, share.stop)]
                    envs = LocalEnvs(made, observations, actions, share.start)
                result = getattr(envs, request[0])(*request[1])
                reply: Any = result, envs.obs, envs.mask, envs.finished, envs.reported, envs.time_limit
                envs.finished, envs.reported = [], []
            except Exception as error:
                reply = error if isinstance(error, RunError | InputError) else EnvFailure.of(error)
            pipe.send(reply)
    if envs is not None:
        envs.close()
