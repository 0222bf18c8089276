"""Trains an agent through the real loop, in a folder that is thrown away."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rlframe.deep.spec import DeepSpec
from rlframe.interfaces.agent import AgentSpec
from rlframe.run.api import train
from rlframe.run.factory import MakeEnv
from rlframe.run.loop import Training
from rlframe.run.signals import Interrupted
from rlframe.testing.verdict import changed, where_possible
from rlframe.wiring.component import build
from rlframe.wiring.hooks import hookimpl

ENVS = 4
Look = Callable[[Training], object]


def quickened(spec: AgentSpec, options: dict[str, Any]) -> AgentSpec:
    """Small networks and frequent updates, then the spec's own ``quick``, then the options that were asked for."""
    if isinstance(spec, DeepSpec):
        spec = where_possible(spec, lr=5e-3)
        spec = where_possible(
            spec,
            lr={"start": 1e-2, "end": 1e-3},
            value_lr=1e-2,
            network={"name": "mlp", "hidden": [32]},
            rollout_steps=16,
            batch_size=64,
            warmup_steps=128,
            train_every=8,
            gradient_steps=1,
            tau=0.1,
            target_every=None,
            buffer={"capacity": 20_000},
        )
        spec = where_possible(spec, epochs=min(getattr(spec, "epochs", 1), 4))
    return changed(changed(spec, spec.quick), options)


def host(name: str, **options: Any) -> AgentSpec:
    """A quick built-in agent, in whose slot another kind of plugin is tried."""
    return quickened(build("agent", name), options)


class Watcher:
    """Hooks that look at a run while its agent is still running."""

    def __init__(self, *, start: Look | None = None, checkpoint: Look | None = None, end: Look | None = None) -> None:
        self.start, self.checkpoint, self.end = start, checkpoint, end

    @hookimpl
    def rlframe_run_start(self, training: Training) -> None:
        if self.start:
            self.start(training)

    @hookimpl
    def rlframe_checkpoint(self, training: Training) -> None:
        # The last checkpoint is written only if all went well, unlike the call of rlframe_run_end.
        if look := self.end if training.step >= training.config.steps else self.checkpoint:
            look(training)


@contextmanager
def trained(
    spec: AgentSpec, env: MakeEnv, seed: int, steps: int, watcher: Watcher, num_envs: int = ENVS, **config: Any
) -> Iterator[Path]:
    """The folder of the finished run. Its parent is free for other files."""
    with TemporaryDirectory(prefix="rlframe-check-") as scratch:
        settings = {"agent": spec, "env": {"num_envs": num_envs}, "steps": steps, "seed": seed, "device": "cpu"}
        quiet = {"threads": 1, "eval": {"episodes": 0}, "log_every": steps, "out": str(Path(scratch, "run"))}
        try:
            yield train(settings | quiet | config, env=env, hooks=[watcher], progress=False).path
        except Interrupted:
            raise KeyboardInterrupt from None  # There will be no run to resume.


def look_at_end(spec: AgentSpec, env: MakeEnv, seed: int, steps: int, look: Look, **config: Any) -> Any:
    """What ``look`` finds when training is over."""
    found = []
    with trained(spec, env, seed, steps, Watcher(end=lambda training: found.append(look(training))), **config):
        return found[0]
