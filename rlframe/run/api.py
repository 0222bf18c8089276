"""``train``, ``resume`` and ``evaluate``."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from rlframe.errors import InputError, RunError
from rlframe.garbage_collection import collect_if_grown, collector_paused
from rlframe.interfaces.context import Context
from rlframe.interfaces.state import State, capture
from rlframe.run import seeds, store
from rlframe.run.codecs import Codecs
from rlframe.run.config import EvalConfig, RunConfig
from rlframe.run.early_stopping import StopAtTarget
from rlframe.run.envs import open_envs, refuse_repeats
from rlframe.run.evaluation import Evaluation, evaluation_envs, play
from rlframe.run.evaluator import Evaluator
from rlframe.run.factory import EnvFactory, MakeEnv
from rlframe.run.folder import RunFolder
from rlframe.run.identity import in_use
from rlframe.run.imports import distrusting, runs_beside
from rlframe.run.loop import MaskAppeared, Training
from rlframe.run.memory import check_run_memory
from rlframe.run.metrics import Row, read_metrics
from rlframe.run.policy import PolicyFile, RunPath
from rlframe.run.progress import Progress
from rlframe.run.provenance import provenance
from rlframe.run.resuming import Resumption, refuse_changes, stored_settings
from rlframe.run.seeds import seeded_globals
from rlframe.run.signals import watched
from rlframe.run.video import film, rendering_env, video_path
from rlframe.wiring import registry
from rlframe.wiring.config import Overrides, Source, load_config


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
    with ExitStack() as held:
        held.enter_context(distrusting(*runs_beside(config)))
        overrides = list(overrides) if isinstance(overrides, Iterator) else overrides
        load = partial(load_config, RunConfig, config, overrides)
        checked = load(last={"env": {"id": None}} if env is not None else {})
        if checked.out:
            RunFolder(checked.out).refuse_if_used()
        record = provenance(checked, env)

        @cache
        def sized(num_envs: int) -> RunConfig:
            """A factory's vector env has its own size, and the agent's defaults depend on it."""
            same = num_envs == checked.env.num_envs
            return checked if same else load(last={"env": {"id": None, "num_envs": num_envs}} if env else {})

        @cache
        def claim() -> RunFolder:
            folder = RunFolder(checked.out) if checked.out else RunFolder.fresh(checked)
            held.enter_context(folder.locked())
            folder.refuse_if_used()  # Another process may have come between the first look and the lock.
            return folder

        def begin(training: Training) -> RunFolder:
            training.config.agent.check_budget(training.envs.num_envs, checked.steps)
            claim().write_settings(training.config, record | {"env": training.envs.description})
            return claim()

        return _run(checked, env, record, list(hooks), progress, begin, sized=sized)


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
    folder.read_record()  # Before a lock is made in a folder that holds no run.
    with distrusting(folder.path), folder.locked():
        checkpoint = folder.read_checkpoint()
        saved, written = stored_settings(folder, checkpoint)
        checked = load_config(RunConfig, written, overrides, last={} if steps is None else {"steps": steps})
        refuse_changes(written, checked, "cannot change in a resume")
        resumption = Resumption(folder, checkpoint, saved, checked, env)
        config, record, spaces = resumption.config, resumption.record, checkpoint and checkpoint["spaces"]
        del checkpoint
        return _run(config, env, record, list(hooks), progress, resumption.begin, spaces)


def rehearse(config: RunConfig, env: MakeEnv | None) -> None:
    """Refuse all that ``train`` would, without training or writing anything."""
    with _prepared(config, EnvFactory(config.env, env, config.seed), {}, None) as training:
        if env is not None and (count := training.envs.num_envs) != config.env.num_envs:
            raise InputError(("env.num_envs", f"should be {count} in a sweep, since the factory makes {count} envs"))
        _hooks(config, (), progress=False)
        config.agent.check_budget(training.envs.num_envs, config.steps)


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
    ``env`` is the run's factory again, or one for another env, which is then played as it is.
    ``video`` is an MP4, WebM or GIF file that shows them, one after another.
    """
    with watched(), PolicyFile.opened(run, best=best) as file, in_use(env):
        config = _eval_config(file.record["config"]["eval"], episodes, max_steps)
        if seed is not None and seed < 0:
            raise InputError(("seed", "cannot be negative"))
        seed = file.record["config"]["seed"] if seed is None else int(seed)
        factory, codecs = file.env_factory(env), file.codecs()
        if video is not None:
            path = video_path(video)
            with closing(rendering_env(replace(factory, scoring=True))) as shown:
                codecs.refuse_other_spaces(shown.observation_space, shown.action_space)
                agent, context = file.build(num_envs=1, env=factory, device=device, seed=seed)
                with agent.running():
                    return film(agent, context, shown, factory, config, seed, path)
        with evaluation_envs(factory, file.spec, config.episodes, codecs) as envs:
            agent, _ = file.build(num_envs=envs.num_envs, env=factory, device=device, seed=seed)
            with agent.running():
                return play(agent, envs, config, seed)


def _eval_config(stored: State, episodes: int | None, max_steps: int | None) -> EvalConfig:
    given = {"episodes": (stored["episodes"] or 10) if episodes is None else episodes}
    given |= {} if max_steps is None else {"max_steps": max_steps}
    config = load_config(EvalConfig, stored, given, last={"target_return": None})
    if config.episodes == 0:
        raise InputError(("episodes", "should be at least 1"))
    return config


def _run(
    config: RunConfig,
    env: MakeEnv | None,
    record: State,
    hooks: list[object],
    progress: bool,
    begin: Callable[[Training], RunFolder],
    spaces: State | None = None,
    sized: Callable[[int], RunConfig] | None = None,
) -> Run:
    """``begin`` has the last chance to refuse, and readies the folder. ``spaces`` are a checkpoint's."""
    factory = EnvFactory(config.env, env, config.seed, masked=bool(spaces and spaces["masked"]))
    while True:
        with _prepared(config, factory, record, spaces, sized) as training:
            relay = _hooks(config, hooks, progress)
            folder = begin(training)
            try:
                training.run(folder, relay)
            except MaskAppeared:  # Start again, with an agent that is built for masks.
                folder.best.unlink(missing_ok=True)
                factory = replace(factory, masked=True)
            except MemoryError as error:
                raise RunError(f"ran out of memory at step {training.step:,}: {error}") from error
            else:
                return Run(folder.path, training.step, training.seconds, training.evaluation)


@contextmanager
def _prepared(
    config: RunConfig,
    factory: EnvFactory,
    record: State,
    spaces: State | None,
    sized: Callable[[int], RunConfig] | None = None,
) -> Iterator[Training]:
    """Make the envs and the agent. All that can be refused is, before any file is written."""
    spec = config.agent
    codecs = Codecs.stored(spec, spaces) if spaces else None

    def fits(observations: Any, actions: Any, num_envs: int) -> None:
        nonlocal config, spec
        config = sized(num_envs) if sized else config
        spec = config.agent
        check_run_memory(config, observations, actions, num_envs)

    with (
        watched(),
        in_use(factory.make),
        seeded_globals(config.seed),
        open_envs(factory, spec, config.env.num_envs, codecs, fits) as envs,
    ):
        if factory.make is not None and config.eval.episodes:
            with closing(factory.first(1)) as another:  # Evaluation must not be handed a training env.
                refuse_repeats([*envs.members, another])
        envs.reset(seeds.branch(config.seed, seeds.ENVS))
        context = Context(
            observations=envs.observations,
            actions=envs.actions,
            num_envs=envs.num_envs,
            steps=config.steps,
            seed=seeds.branch(config.seed, seeds.AGENT),
            masked=spaces["masked"] if spaces else envs.mask is not None,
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
        store.check(capture(agent, "agent"), "agent")  # What cannot be saved fails now, not at the first checkpoint.
        store.check(envs.state_dict(), "env")
        with closing(Evaluator(config, factory, context)) as evaluator:
            yield Training(config, envs, agent, context, evaluator, record)


def _model(factory: EnvFactory) -> Any:
    from rlframe.mdp import FiniteMDP

    try:
        return FiniteMDP.from_env(factory)
    except InputError as error:
        raise InputError(("agent", f"needs the env's model, but {error}")) from None


def _hooks(config: RunConfig, hooks: Iterable[object], progress: bool) -> Any:
    loggers = [logger.build() for logger in config.loggers]
    return registry.hooks(StopAtTarget(), *hooks, *loggers, *([Progress()] if progress else []))
