"""Copies of an agent that learn in processes of their own, on shared parameters and without locks."""

import os
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from rlframe import Array, Context, kernel
from rlframe.deep import OnPolicyAgent
from rlframe.workers import ENV_ERRORS, Channel, Code, EnvFailure, LocalEnvs, Worker, dismiss, hire, make_numbered

LEAD = 2000
"""The steps by which a copy may be ahead of the run, so that it rests while the run evaluates or saves."""

Learner = OnPolicyAgent[Any]


class _Shared:
    """One process's access to the shared parameters, and to every process's count of steps, in mapped files."""

    def __init__(self, agent: Learner, folder: Path, mode: Literal["w+", "r+"], copies: int) -> None:
        self.own = _parameters(agent)
        self.steps = np.asarray(np.memmap(folder / "steps", np.int64, mode, shape=copies + 1))
        self.vector = np.asarray(np.memmap(folder / "parameters", np.float32, mode, shape=sum(map(len, self.own))))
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
    seeds = np.random.SeedSequence(agent.rng.integers(2**63)).spawn(count)  # New ones after a resume.
    context = agent.context
    code = Code.of((build, context), getattr(context.make_env, "config", None), agent.spec) if count else None
    folder = tempfile.TemporaryDirectory(prefix="rlframe-", ignore_cleanup_errors=True)
    shared = _Shared(agent, Path(folder.name), "w+", count)
    shared.vector[:], shared.steps[0] = shared.taken, agent.steps
    copies = dict(enumerate(hire(count), 1))

    def check() -> None:
        for index, worker in copies.items():
            if not worker.alive:
                _hear(index, worker)

    def exchange() -> int:
        check()
        shared.exchange()
        shared.steps[0] = agent.steps
        return int(shared.steps[1:].sum())

    try:
        for (index, worker), seed in zip(copies.items(), seeds, strict=True):
            with suppress(EOFError):  # Reported below.
                worker.start(partial(_serve, code, seed, Path(folder.name), index, count))
        for index, worker in copies.items():
            _hear(index, worker)
        folder.cleanup()  # The mappings live on, and a kill leaves nothing behind.
        yield exchange
        check()
    finally:
        shared.steps[0] = -1
        dismiss(list(copies.values()))
        folder.cleanup()


def _hear(index: int, worker: Worker) -> None:
    """Return if the copy says that it is ready; raise what ended it otherwise."""
    try:
        message = worker.receive()
    except EOFError:
        raise EnvFailure(f"worker {index} died: it {worker.end()}") from None
    if isinstance(message, EnvFailure):
        worker.end()
        raise message


def _serve(code: Any, seed: np.random.SeedSequence, folder: Path, index: int, count: int, channel: Channel) -> None:
    parent = os.getppid()
    try:
        build, context = code.install()
        agent = build(replace(context, seed=seed))
        numbers = range(index * context.num_envs, (index + 1) * context.num_envs)
        made = make_numbered(context.make_env, numbers, count)
        agent.moving_statistics.moves_normalizer = False
        with LocalEnvs(made, context.observations, context.actions) as envs, agent.running():
            envs.info_keys = agent.spec.info_keys
            envs.reset(seed.spawn(1)[0])
            shared = _Shared(agent, folder, "r+", count)
            shared.exchange()
            channel.send("ready")
            _learn(agent, envs, shared, index, parent)
    except ENV_ERRORS as error:
        trace = getattr(error, "trace", "") or traceback.format_exc()
        # It must fit the pipe, which is read after the exit.
        channel.send(EnvFailure(f"worker {index} failed with {type(error).__name__}: {error!s:.500}", trace[-3000:]))
        raise SystemExit(1) from None
    channel.send(None)


def _learn(agent: Learner, envs: LocalEnvs, shared: _Shared, index: int, parent: int) -> None:
    steps = shared.steps
    first, checked = int(steps[0]), 0.0
    agent.advance_schedules(first)
    while (run_step := int(steps[0])) >= 0:
        if time.monotonic() > checked + 0.1:
            if os.getppid() != parent:
                return
            checked = time.monotonic()
        if first + steps[index] >= min(run_step + LEAD, agent.context.steps):
            time.sleep(0.002)
            continue
        agent.steps = run_step + len(agent.buffer)  # Schedules follow the run.
        steps[index] += envs.num_envs
        if agent.observe(envs.step_with(agent, True)):
            shared.exchange()
            envs.finished.clear()
