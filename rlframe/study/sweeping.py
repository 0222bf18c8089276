"""``sweep``: plan the runs, check them, hand them to a launcher, and write down how each one ends."""

import logging
import os
import re
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Annotated, Any

from pydantic import Field

from rlframe.errors import InputError, RunError
from rlframe.interfaces.launcher import Launcher, Submit, Task, WorkerLost
from rlframe.run.config import RunConfig
from rlframe.run.factory import EnvFactory, MakeEnv
from rlframe.run.identity import code_identity, data_identity, incomparable
from rlframe.run.imports import distrusting, runs_beside
from rlframe.run.lookup import env_spec
from rlframe.run.processes import Code
from rlframe.run.signals import Signals
from rlframe.study.grid import Axis, Point, digest, expand, read_axes, refuse_variants
from rlframe.study.inputs import Inputs
from rlframe.study.jobs import Job, JobResult, pack, unpack
from rlframe.study.names import label, printable
from rlframe.study.results import Sweep, load_sweep
from rlframe.study.sweep_folder import (
    ERROR,
    RESULT,
    Plan,
    PlannedVariant,
    Result,
    SweepFolder,
    read_result,
    write_ending,
)
from rlframe.wiring.config import Overrides, Source, load_config
from rlframe.wiring.registry import name_of
from rlframe.wiring.spec import Spec, option

DEFAULT_SEEDS = 5
POLL_SECONDS = 0.1
REPORT_MODULES = ("scipy.stats", "rlframe.study.report")

log = logging.getLogger("rlframe")


class SweepSettings(Spec):
    launcher: Launcher = option("local", "Where the runs are trained.")
    count: int = option(DEFAULT_SEEDS, "How many seeds.", ge=1, alias="seeds")
    seed: tuple[Annotated[int, Field(ge=0)], ...] = option([], "The seeds themselves, in place of their number.")
    threshold: float | None = option(None, "The return to which steps and seconds are counted.")


class SweepInterrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__("the sweep was stopped; the same command continues it")
        self.number = number


@dataclass(frozen=True, eq=False)
class _Run:
    variant: PlannedVariant
    config: RunConfig
    code: Code
    path: Path

    def job(self, launcher: Launcher) -> Job:
        return Job(self.config.stored(), self.code, self.variant.code, self.path if launcher.shares_disk else None)

    def __str__(self) -> str:
        return ", ".join(filter(None, [label(self.variant.overrides), f"seed {self.config.seed}"]))


def sweep(
    config: Source = None,
    grid: Overrides = (),
    *,
    seeds: int | None = None,
    out: str | os.PathLike[str] | None = None,
    launcher: str | Mapping[str, Any] | Launcher = "local",
    threshold: float | None = None,
    env: MakeEnv | None = None,
    progress: bool = True,
) -> Sweep:
    """Train every combination of the grid's values with every seed, and write the report.

    ``grid`` is ``["agent.lr=1e-3,1e-4", "steps=1e5"]`` or ``{"agent.lr": [1e-3, 1e-4], "steps": 1e5}``.
    The same call with the same code skips the runs that finished, and resumes the others. A failed
    run raises nothing: it is in ``failures``, and marked wherever its variant is shown.
    """
    settings, axes = _settings(read_axes(grid), seeds, {"launcher": launcher, "threshold": threshold})
    last = {"env": {"id": None}} if env is not None else {}
    with distrusting(*runs_beside(config)):
        points = expand(config, axes, settings.seed or settings.count, last)
    firsts = [point.configs[0] for point in points]
    codes = [Code.of(EnvFactory(first.env, env).make, first.env, first) for first in firsts]
    plan = Plan(variants=[_planned(point, env, settings.threshold) for point in points])
    if unknown := [first for first, variant in zip(firsts, plan.variants, strict=True) if variant.code is None]:
        kind = incomparable(unknown[0], env)
        log.warning("the env or a plugin holds a %s, which cannot be compared, so this sweep cannot be continued", kind)
    folder = SweepFolder(out or firsts[0].out or _default_folder(plan))
    inputs = Inputs()
    plan = folder.continuing(plan, inputs)
    runs = [
        _Run(variant, one, code, folder.run(variant, one.seed))
        for point, code, variant in zip(points, codes, plan.variants, strict=True)
        for one in point.configs
    ]
    runs.sort(key=lambda run: run.config.seed)  # All variants advance together, so an early look is a fair one.
    say = partial(print, file=sys.stderr, flush=True) if progress else lambda _: None
    _run_all(runs, plan, folder, inputs, settings.launcher, say)
    result = load_sweep(folder.path)
    result.write_report()
    if result.failures:
        log.warning("%d of %d runs failed; the same command tries them again", len(result.failures), len(runs))
    return result


def _settings(axes: list[Axis], seeds: int | None, given: dict[str, Any]) -> tuple[SweepSettings, list[Axis]]:
    """Take the keys that are not a run's own out of the grid: the launcher's, and a list of seeds."""
    own: list[Any] = [] if seeds is None else [("seeds", seeds)]
    rest = []
    for key, values in axes:
        if key == "seed" and len(values) > 1:
            if seeds is not None:
                raise InputError(("seed", "lists the seeds, so their number cannot be given too"))
            own.append((key, values))
        elif key == "seeds":
            raise InputError((key, "is no key; give their number as --seeds N, or list them as seed=3,7,11"))
        elif key.partition(".")[0] == "launcher":
            own.append((key, values[0]))
        else:
            rest.append((key, values))
    settings = load_config(SweepSettings, given, own)
    if len(set(settings.seed)) < len(settings.seed):
        raise InputError(("seed", "lists a seed twice"))
    return settings, rest


def _planned(point: Point, env: MakeEnv | None, threshold: float | None) -> PlannedVariant:
    """The folder's name follows from all that shapes the runs, so other runs are never found there."""
    config = point.configs[0]
    code, data = code_identity(config, env), data_identity(config, env)
    unique = uuid.uuid4().hex
    solved = env_spec(config.env.id).reward_threshold if config.env.id else None
    return PlannedVariant(
        overrides=point.overrides,
        folder=f"{_slug(label(point.overrides))}-{digest([point.digest, code or unique, data or unique])}",
        settings=point.digest,
        code=code,
        seeds=[one.seed for one in point.configs],
        env=config.env.id or "env",
        agent=name_of(type(config.agent)),
        steps=config.steps,
        episodes=config.eval.episodes,
        eval_every=config.eval_every,
        threshold=next((one for one in (threshold, config.eval.target_return, solved) if one is not None), None),
    )


def _slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]+", "-", text)[:60].strip("-.") or "runs"


def _default_folder(plan: Plan) -> Path:
    """Follows from the variants alone, so the same command finds it again, also with more seeds."""
    first, everything = plan.variants[0], digest(sorted(variant.folder for variant in plan.variants))
    return Path("runs", f"sweep-{_slug(f'{first.agent}-{first.env}')}-{everything[:8]}")


def _run_all(
    runs: list[_Run], plan: Plan, folder: SweepFolder, inputs: Inputs, launcher: Launcher, say: Callable[[str], None]
) -> None:
    if all(read_result(run.path) for run in runs):
        with folder.locked():
            _begin(runs, plan, folder, say)
        return
    with Signals() as signals, launcher.start() as submit:
        outcomes = partial(_outcomes, submit, launcher.retries, signals)
        firsts = list({run.variant.folder: run for run in runs if not read_result(run.path)}.values())
        checked = sorted(outcomes(firsts, lambda run: run.job(launcher).check), key=lambda pair: firsts.index(pair[0]))
        # Any other failure here is left to the run itself, so that it does not hold up the rest.
        refused = [(run.variant.overrides, InputError(*one.problems)) for run, one in checked if one.problems]
        refuse_variants(refused, len(plan.variants))
        with folder.locked():
            waiting = _begin(runs, plan, folder, say)
            inputs.save(name for _, outcome in checked for name in outcome.read)
            began = time.time()
            ended = outcomes(waiting, partial(_training, launcher=launcher))
            for done, (run, outcome) in enumerate(ended, len(runs) - len(waiting) + 1):
                if inputs.unknown(outcome.read):
                    inputs.save(outcome.read, since=began)
                say(f"[{done}/{len(runs)}] {run}: {_record(run, outcome, folder)}")
            if changed := inputs.mark_changed():
                log.warning("%s changed during the sweep, so the same command trains every run again", changed[0])


def _begin(runs: list[_Run], plan: Plan, folder: SweepFolder, say: Callable[[str], None]) -> list[_Run]:
    """Write the plan, and return the runs that have yet to finish."""
    waiting = [run for run in runs if not read_result(run.path)]
    if copy := folder.keep_earlier_report(plan):
        say(f"the earlier sweep here had other code; its runs are kept, and its report is now in {copy}")
    folder.write_plan(plan)
    for run in waiting:
        (run.path / ERROR).unlink(missing_ok=True)
    say(f"sweep in {folder.path}: {len(runs)} runs, {len(runs) - len(waiting)} finished before")
    return waiting


def _training(run: _Run, launcher: Launcher) -> Task:
    job = run.job(launcher)
    return (job if job.folder else replace(job, files=pack(run.path))).train


def _outcomes(
    submit: Submit, retries: int, signals: Signals, runs: Sequence[_Run], task: Callable[[_Run], Task]
) -> Iterator[tuple[_Run, JobResult]]:
    """In the order in which they end."""
    ended: SimpleQueue[tuple[_Run, int, Future[Any]]] = SimpleQueue()

    def start(run: _Run, losses: int) -> None:
        submit(task(run)).add_done_callback(lambda future: ended.put((run, losses, future)))

    for run in runs:
        start(run, 0)
    for module in REPORT_MODULES:  # Now, while the workers start, and not at the end, when the other cores are idle.
        import_module(module)
    left = len(runs)
    while left:
        if signals.received:
            raise SweepInterrupted(signals.received)
        try:
            run, losses, future = ended.get(timeout=POLL_SECONDS)
            outcome = future.result()
        except Empty:
            continue
        except Exception as error:
            if signals.received:  # The worker got the signal too.
                continue
            if isinstance(error, WorkerLost) and losses < retries:
                log.warning("%s: %s; trying again", run, error)
                start(run, losses + 1)
                continue
            outcome = JobResult(error=f"{type(error).__name__}: {str(error) or 'the launcher gave up on it'}")
        left -= 1
        yield run, outcome


def _record(run: _Run, outcome: JobResult, folder: SweepFolder) -> str:
    """The result is written last: once it is there, the run's files are too."""
    try:
        unpack({name: content for name, content in outcome.files.items() if name not in (RESULT, ERROR)}, run.path)
        result = None if outcome.result is None else Result.model_validate(outcome.result)
    except (RunError, ValueError) as error:
        outcome, result = JobResult(error=str(error)), None
    if (path := folder.run(run.variant, run.config.seed)) != run.path and result:
        outcome, result = JobResult(error=f"{run.path.name} ended with other settings or code than the sweep's"), None
    if result:
        write_ending(path, RESULT, result.model_dump_json() + "\n")
        return f"{result.score:.6g}"
    message = printable(outcome.error.replace("\n", "; "))
    write_ending(path, ERROR, f"{message}\n{outcome.trace}")
    return f"FAILED: {message}"
