"""Copies of an agent that learn in processes of their own, on shared parameters and without locks."""

import multiprocessing
import signal
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

import cloudpickle
import numpy as np
import torch

from rlframe.deep.on_policy import OnPolicyAgent
from rlframe.interfaces.context import Context
from rlframe.interfaces.records import Array
from rlframe.kernels import kernel
from rlframe.run.envs import EnvFailure
from rlframe.run.envs.local import LocalEnvs

LEAD = 2000
"""The steps by which a copy may be ahead of the run, so that it rests while the run evaluates or saves."""

Learner = OnPolicyAgent[Any]


class _Shared:
    """One process's access to the shared parameters, and to every process's count of steps."""

    def __init__(self, agent: Learner, parameters: Any, steps: Any) -> None:
        self.steps, self.own = np.frombuffer(steps, np.int64), _parameters(agent)
        self.vector = np.frombuffer(parameters, np.float32)
        self.taken = np.concatenate(self.own)
        """The shared parameters, when this process last took them."""
        cuts = np.cumsum([len(part) for part in self.own[:-1]])
        self.parts = list(zip(self.own, np.split(self.taken, cuts), np.split(self.vector, cuts), strict=True))

    def exchange(self) -> None:
        """Add this process's change to the shared parameters, and go on from the sum of everyone's."""
        for own, taken, shared in self.parts:
            _exchange(own, taken, shared)


@kernel
def _exchange(own: Array, taken: Array, shared: Array) -> None:
    for index in range(len(own)):
        own[index] = taken[index] = shared[index] = shared[index] + (own[index] - taken[index])


def _parameters(agent: Learner) -> list[Any]:
    """Views of the networks' weights, and of the normaliser's, which only the run's own agent moves."""
    modules = torch.nn.ModuleList(module for module in vars(agent).values() if isinstance(module, torch.nn.Module))
    normalizer = [agent.normalizer.shift, agent.normalizer.scale] if agent.normalizer.running else []
    return [tensor.detach().numpy().reshape(-1) for tensor in (*modules.parameters(), *normalizer)]


@contextmanager
def asynchronous_copies(agent: Learner, build: Callable[[Context], Learner], count: int) -> Iterator[Callable[[], int]]:
    """Within the block, ``count`` processes each train ``build(context)`` on envs of their own.

    ``agent`` is one more learner, and calls the yielded function after each of its updates. That
    exchanges parameters, raises if a copy has died, and returns the steps that the copies have taken.
    """
    # With a GPU in sight, autograd runs threads that do not survive a fork.
    processes: Any = multiprocessing.get_context("spawn" if torch.accelerator.is_available() else None)
    memory = processes.RawArray("f", sum(map(len, _parameters(agent)))), processes.RawArray("q", count + 1)
    shared = _Shared(agent, *memory)
    shared.vector[:], shared.steps[0] = shared.taken, agent.steps
    seeds = np.random.SeedSequence(agent.rng.integers(2**63)).spawn(count)  # New ones after a resume.
    copies: list[tuple[BaseProcess, Connection]] = []

    def check() -> None:
        for process, pipe in copies:
            if not process.is_alive():
                _hear(process, pipe)

    def exchange() -> int:
        check()
        shared.exchange()
        shared.steps[0] = agent.steps
        return int(shared.steps[1:].sum())

    try:
        for index, seed in enumerate(seeds, 1):
            job = cloudpickle.dumps((build, replace(agent.context, seed=seed)))  # An env factory may be a lambda.
            ours, theirs = processes.Pipe(duplex=False)
            process = processes.Process(target=_serve, args=(job, index, memory, theirs), daemon=True)
            process.name = f"worker {index}"
            process.start()
            theirs.close()
            copies.append((process, ours))
        for process, pipe in copies:
            _hear(process, pipe)
        yield exchange
        check()
    finally:
        shared.steps[0] = -1
        for process, pipe in copies:
            process.join(2)
            process.kill()
            process.join()
            pipe.close()


def _hear(process: BaseProcess, pipe: Connection) -> None:
    """Return if the copy says that it is ready; raise what ended it otherwise."""
    try:
        failure = pipe.recv()
    except EOFError:
        process.join()
        failure = EnvFailure(f"{process.name} died with exit code {process.exitcode}")
    if failure:
        raise failure


def _serve(job: bytes, index: int, memory: tuple[Any, Any], pipe: Connection) -> None:
    for number in signal.SIGINT, signal.SIGTERM:  # The run decides when to stop.
        signal.signal(number, signal.SIG_IGN)
    try:
        build, context = cloudpickle.loads(job)
        agent, made = build(context), [context.make_env() for _ in range(context.num_envs)]
        agent.updates_normalizer = False
        with LocalEnvs(made, context.observations, context.actions) as envs, agent.running():
            envs.reset(context.seed.spawn(1)[0])
            shared = _Shared(agent, *memory)
            shared.exchange()
            pipe.send(None)
            _learn(agent, envs, shared, index)
    except Exception as error:
        failure = EnvFailure(f"worker {index} failed with {type(error).__name__}: {error!s:.1000}")
        failure.add_note(traceback.format_exc()[-10_000:])  # It must fit the pipe, which is read after the exit.
        with suppress(OSError):
            pipe.send(failure)


def _learn(agent: Learner, envs: LocalEnvs, shared: _Shared, index: int) -> None:
    parent, steps = multiprocessing.parent_process(), shared.steps
    first, checked = int(steps[0]), 0.0
    agent.advance_schedules(first)
    while (run_step := int(steps[0])) >= 0:
        if time.monotonic() > checked + 0.1:
            if parent is None or not parent.is_alive():
                return
            checked = time.monotonic()
        if first + steps[index] >= min(run_step + LEAD, agent.context.steps):
            time.sleep(0.002)
            continue
        agent.steps = run_step + len(agent.buffer)  # Schedules follow the run.
        steps[index] += envs.num_envs
        if agent.observe(envs.step(agent.act(envs.obs, explore=True, mask=envs.mask))):
            shared.exchange()
            envs.finished.clear()
