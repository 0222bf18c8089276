"""Checks of a logger: it follows a run and its resume, and changes neither."""

from collections.abc import Iterator
from typing import Any

from rlframe.errors import InputError
from rlframe.interfaces.logger import LoggerSpec
from rlframe.run.api import resume
from rlframe.run.metrics import read_metrics
from rlframe.testing.repeatability import state_of
from rlframe.testing.trial import Watcher, host, trained
from rlframe.testing.verdict import Case, NotApplicable, attributes, differences, require
from rlframe.testing.walk import STEPS, walk
from rlframe.wiring.hooks import hook_manager


def cases(spec: LoggerSpec) -> Iterator[Case]:
    yield Case("hooks", hooks)
    yield Case("follows_a_run", follows_a_run, "hooks")


def _built(spec: LoggerSpec) -> object:
    try:
        return spec.build()
    except InputError as error:
        raise NotApplicable(f"it cannot be used here: {error}") from error


def hooks(spec: LoggerSpec, seed: int) -> None:
    hook_manager(_built(spec))


def follows_a_run(spec: LoggerSpec, seed: int) -> None:
    _built(spec)
    apart = attributes(differences(*(_run(loggers, seed) for loggers in ([], [spec.to_config()]))), most=0)
    require(not apart, f"with the logger, a run ends with other {apart}", "a hook changes what it is shown")


def _run(loggers: list[dict[str, Any]], seed: int) -> dict[str, Any]:
    agent, ends = host("q_learning"), []
    env, watcher = walk(agent), Watcher(end=lambda training: ends.append(state_of(training)))
    config: dict[str, Any] = {"loggers": loggers, "log_every": 64, "eval": {"every": 128, "episodes": 2}}
    with trained(agent, env, seed, STEPS, watcher, **config) as run:
        resume(run, steps=2 * STEPS, env=env, hooks=[watcher], progress=False)
        rows = [row | {"seconds": None} for row in read_metrics(run / "metrics.csv")]
    return {**ends[-1], "metrics": rows}
