"""``train``, ``resume`` and ``evaluate``."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlframe.collector import collect_if_grown, collector_paused
from rlframe.errors import InputError
from rlframe.interfaces.context import Context
from rlframe.interfaces.state import State, capture
from rlframe.run import seeds
from rlframe.run.config import EvalConfig, RunConfig
from rlframe.run.envs import open_envs, refuse_repeats
from rlframe.run.evaluation import Evaluation, evaluation_envs, play
from rlframe.run.evaluator import Evaluator
from rlframe.run.factory import EnvFactory, MakeEnv
from rlframe.run.folder import RunFolder
from rlframe.run.loop import Training
from rlframe.run.metrics import Row, read_metrics
from rlframe.run.policy import PolicyFile, RunPath, refuse_other_spaces
from rlframe.run.progress import Progress
from rlframe.run.target import StopAtTarget
from rlframe.run.video import film, rendering_env, video_path
from rlframe.wiring import registry
from rlframe.wiring.config import Overrides, Source, load_config
from rlframe.wiring.spec import validate

MAY_CHANGE = ("steps", "device", "checkpoint_every", "log_every", "eval", "loggers")
"""What may differ when a run is resumed."""


@dataclass(frozen=True)
class Run(os.PathLike[str]):
    """A finished run. It can be passed wherever a run's path can."""

    path: Path
    steps: int
    seconds: float
    evaluation: Evaluation | None
    """The last one; None if ``eval.episodes`` is 0."""

    @property
    def metrics(self) -> list[Row]:
        """The rows of ``metrics.csv``, ready for ``pandas.DataFrame``."""
        return read_metrics(RunFolder(self.path).metrics)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        result = f", {self.evaluation}" if self.evaluation else ""
        return f"<Run {self.path}: {self.steps:,} steps in {self.seconds:.1f} s{result}>"


def train(
    config: Source = None,
    overrides: Overrides = (),
    *,
    env: MakeEnv | None = None,
    hooks: Iterable[object] = (),
    progress: bool = True,
) -> Run:
    """Train an agent, as a mapping, a file, a preset's name or a ``RunConfig`` describes.

    ``overrides`` are ``["agent.lr=1e-3"]`` or ``{"agent.lr": 1e-3}``. ``env`` is a factory that takes
    the place of the env's id. ``hooks`` are objects with ``@rlframe.hookimpl`` methods.
    """
    if isinstance(env, str):
        raise InputError(("env", "takes a factory here; put an id in the config, as {'env': ...}"))
    checked = load_config(RunConfig, config, overrides, last={"env": {"id": None}} if env is not None else {})
    if checked.out:
        RunFolder(checked.out).refuse_if_used()
    with _prepared(checked, env) as training:
        relay = _hooks(checked, hooks, progress)
        folder = RunFolder(checked.out) if checked.out else RunFolder.fresh(checked)
        with folder.locked():
            folder.refuse_if_used()  # Another process may have come between the first look and the lock.
            folder.write_config(checked)
            training.run(folder, relay)
    return _result(training)


def resume(
    run: RunPath,
    overrides: Overrides = (),
    *,
    steps: int | None = None,
    env: MakeEnv | None = None,
    hooks: Iterable[object] = (),
    progress: bool = True,
) -> Run:
    """Continue a run from its newest whole checkpoint; ``steps`` gives it a new budget, counted from 0."""
    folder = RunFolder(run)
    stored = folder.read_config()
    before = validate(RunConfig, stored)
    checked = load_config(RunConfig, before, overrides, last={} if steps is None else {"steps": steps})
    _refuse_changes(before.to_config(), checked, "cannot change in a resume")
    with _prepared(checked, env) as training, folder.locked():
        if state := folder.read_checkpoint():
            _refuse_changes(state["config"], checked, f"was changed in {folder.config.name} since the checkpoint")
            refuse_other_spaces(state["spaces"], training.envs.observations.space, training.envs.actions.space)
            if checked.steps != state["config"]["steps"] and checked.steps < state["step"]:
                raise InputError(("steps", f"counts from the start, and the run is already at {state['step']:,}"))
            if checked.eval.target_return != state["config"]["eval"].get("target_return"):
                state["end"] = checked.steps  # The old target may have ended the run.
            training.restore(state)
            del state  # Lets go of the file.
        relay = _hooks(checked, hooks, progress)
        folder.write_config(checked)
        training.run(folder, relay)
    return _result(training)


def rehearse(config: RunConfig, env: MakeEnv | None) -> None:
    """Refuse all that ``train`` would, without training or writing anything."""
    with _prepared(config, env):
        _hooks(config, (), progress=False)


def evaluate(
    run: RunPath,
    episodes: int | None = None,
    *,
    best: bool = False,
    seed: int | None = None,
    max_steps: int | None = None,
    env: MakeEnv | None = None,
    device: str = "cpu",
    video: RunPath | None = None,
) -> Evaluation:
    """Play a run's last (or best) policy, or a policy file's, without exploration.

    By default the episodes, their seeds and the step cap are those of the run's own evaluations.
    ``video`` is an MP4, WebM or GIF file that shows them, one after another.
    """
    file = PolicyFile.read(run, best=best)
    stored = file.record["config"]
    given = {
        "episodes": (stored["eval"]["episodes"] or 10) if episodes is None else episodes,
        "max_steps": max_steps,
    }
    chosen = {key: value for key, value in given.items() if value is not None}
    config = load_config(EvalConfig, stored["eval"], chosen, last={"target_return": None})
    if config.episodes == 0 or (seed is not None and seed < 0):
        raise InputError(
            ("episodes", "should be at least 1") if config.episodes == 0 else ("seed", "cannot be negative")
        )
    seed = stored["seed"] if seed is None else int(seed)
    factory = file.env_factory(env)
    if video is not None:
        path = video_path(video)
        with closing(rendering_env(factory)) as shown:
            refuse_other_spaces(file.record["spaces"], shown.observation_space, shown.action_space)
            agent, context = file.build(num_envs=1, env=env, device=device, seed=seed)
            with agent.running():
                return film(agent, context, shown, factory, config, seed, path)
    with evaluation_envs(factory, file.spec, config.episodes) as envs:
        refuse_other_spaces(file.record["spaces"], envs.observations.space, envs.actions.space)
        agent, _ = file.build(num_envs=envs.num_envs, env=env, device=device, seed=seed)
        with agent.running():
            return play(agent, envs, config, seed)


@contextmanager
def _prepared(config: RunConfig, env: MakeEnv | None) -> Iterator[Training]:
    """Make the envs and the agent. All that can be refused is, before any file is written."""
    spec, factory = config.agent, EnvFactory(config.env, env)
    with open_envs(factory, spec, config.env.num_envs) as envs:
        if env is not None and config.eval.episodes:
            with closing(factory.first(1)) as another:  # Evaluation must not be handed a training env.
                refuse_repeats([*envs.members, another])
        envs.reset(seeds.branch(config.seed, seeds.ENVS))
        context = Context(
            observations=envs.observations,
            actions=envs.actions,
            num_envs=envs.num_envs,
            steps=config.steps,
            seed=seeds.branch(config.seed, seeds.AGENT),
            masked=envs.mask is not None,
            device=config.device,
            executor=config.executor,
            threads=config.threads,
            model=_model(factory) if spec.needs_model else None,
            make_env=factory if spec.needs_env or spec.acts_with_env else None,
        )
        collect_if_grown()
        try:
            with collector_paused():
                agent = spec.build(context)
        except MemoryError as error:
            raise InputError(("agent", f"does not fit in memory: {error}")) from error
        capture(agent, "agent")  # What cannot be saved fails now, not at the first checkpoint.
        envs.state_dict()
        yield Training(config, envs, agent, context, Evaluator(config, factory, context))


def _model(factory: EnvFactory) -> Any:
    from rlframe.mdp import FiniteMDP

    with closing(factory()) as env:
        try:
            return FiniteMDP.from_env(env)
        except InputError as error:
            raise InputError(("agent", f"needs the env's model, but {error}")) from None


def _hooks(config: RunConfig, hooks: Iterable[object], progress: bool) -> Any:
    loggers = [logger.build() for logger in config.loggers]
    return registry.hooks(StopAtTarget(), *hooks, *loggers, *([Progress()] if progress else []))


def _refuse_changes(before: State, after: RunConfig, message: str) -> None:
    fixed = {key: value for key, value in before.items() if key not in MAY_CHANGE}
    if changed := list(_differences(fixed, after.to_config(), "")):
        raise InputError(*((path, f"{message}; only {', '.join(MAY_CHANGE)} may") for path in changed))


def _differences(before: Any, after: Any, path: str) -> Iterator[str]:
    """Keys that only ``after`` has are fields that a later release added, and do not count."""
    if isinstance(before, Mapping) and isinstance(after, Mapping):
        for key, value in before.items():
            yield from _differences(value, after.get(key), f"{path}.{key}".lstrip("."))
    elif before != after and not (path.endswith("name") and str(after).endswith(f":{before}")):
        yield path


def _result(training: Training) -> Run:
    return Run(training.folder.path, training.step, training.seconds, training.evaluation)
