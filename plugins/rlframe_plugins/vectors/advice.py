"""One log line if a run would be much faster with another ``env.vector``. It only watches, so no result changes.

Every command imports this module, so it imports the rest only when a run has lasted a while.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator
from contextlib import suppress
from statistics import fmean, median
from time import perf_counter
from timeit import repeat
from typing import TYPE_CHECKING, Any

from rlframe import InputError, hookimpl

if TYPE_CHECKING:
    from rlframe import Training

WARM_UP_SECONDS, WATCHED_SECONDS, TIMED_STEPS = 2.0, 2.0, 2000
MIN_GAIN, MIN_SAVED_SECONDS = 1.3, 10.0
EXCHANGE_SECONDS = {"shared": 4e-5, "isolated": 8e-5}
"""What workers add to a step of all the envs."""
COMPILED_SECONDS, COMPILED_SHARE = 3e-6, 0.05
"""What is left of such a step once it is compiled: a fixed part, and a share of its time in Python."""

_watches: dict[Training, Iterator[None]] = {}


@hookimpl
def rlframe_run_start(training: Training) -> None:
    if training.config.env.vector in ("sync", "subprocess"):
        _watches[training] = _watch(training)


@hookimpl
def rlframe_metrics(training: Training) -> None:
    if watch := _watches.get(training):
        next(watch, None)


@hookimpl
def rlframe_run_end(training: Training) -> None:
    _watches.pop(training, None)


def _wait(seconds: float) -> Iterator[None]:
    """Until the first row of metrics after so many seconds."""
    end = perf_counter() + seconds
    yield
    while perf_counter() < end:
        yield


def _watch(training: Training) -> Iterator[None]:
    yield from _wait(WARM_UP_SECONDS)
    envs, first_step, began, idle = training.envs, training.step, perf_counter(), _idle_seconds()
    times = _time_steps(envs)
    yield from _wait(WATCHED_SECONDS)
    seconds, steps = perf_counter() - began, training.step - first_step
    spare_cores = round((_idle_seconds() - idle) / seconds)
    whole, in_envs = seconds / steps * envs.num_envs, fmean(times)
    left = (training.config.steps - training.step) / envs.num_envs
    worthwhile = max(whole * (1 - 1 / MIN_GAIN), MIN_SAVED_SECONDS / max(left, 1))
    if in_envs > worthwhile:
        needed, vector = min(_alternatives(envs, in_envs, spare_cores), default=(in_envs, ""))
        if in_envs - needed > worthwhile:
            logging.getLogger("rlframe").warning(
                "the envs take %.0f%% of the time; with env.vector=%s such a run would be about %.1f times as fast",
                *(100 * min(in_envs / whole, 1), vector, whole / (max(whole - in_envs, 0) + needed)),
            )


def _time_steps(envs: Any) -> list[float]:
    """A list that fills with the times of the next steps."""
    step, times = envs.step, []

    def timed(action: Any) -> Any:
        began, result = perf_counter(), step(action)
        times.append(perf_counter() - began)
        if len(times) == TIMED_STEPS:
            envs.step = step
        return result

    envs.step = timed
    return times


def _idle_seconds() -> float:
    """Summed over the machine's cores. A sweep or ``a3c`` may leave none for workers."""
    import psutil

    return float(psutil.cpu_times().idle)


def _alternatives(envs: Any, seconds: float, spare_cores: int) -> Iterator[tuple[float, str]]:
    """Each other vector that can run these envs, after what it would need for a step that now takes ``seconds``."""
    from rlframe import compiled, vectors

    if isinstance(envs, vectors.WorkerEnvs):
        # A step's exchange takes at least twice as long as a request that does nothing.
        exchange = 2 * median(repeat(lambda: envs.rest([]), number=1, repeat=21))
        seconds = max((seconds - exchange) * len(envs.shares), seconds / 2)
        yield seconds, "sync"
    elif not isinstance(envs, vectors.LocalEnvs):
        return
    elif (processes := min(envs.num_envs, vectors.cores(), 1 + spare_cores)) > 1:
        exchange = EXCHANGE_SECONDS["shared" if vectors.is_standard(envs.members[0]) else "isolated"]
        yield seconds * math.ceil(envs.num_envs / processes) / envs.num_envs + exchange, "subprocess"
    if envs.members and not envs.info_keys:
        with suppress(InputError), vectors.seeded_globals():  # It imports plugins, which might draw.
            compiled.compiled_form(envs.members[0])
            yield COMPILED_SECONDS + COMPILED_SHARE * seconds, "compiled"
