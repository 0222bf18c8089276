"""The settings that a stopped run goes on with, and what may change in them."""

import logging
from collections.abc import Iterator
from typing import Any

from rlframe.errors import InputError
from rlframe.interfaces.state import State
from rlframe.run.config import RunConfig
from rlframe.run.factory import MakeEnv
from rlframe.run.folder import RunFolder
from rlframe.run.identity import changes_by_itself, differences, factory_identity
from rlframe.run.loop import Training
from rlframe.run.provenance import provenance, with_same_plugins
from rlframe.wiring.documents import read_document
from rlframe.wiring.schedule import Schedule
from rlframe.wiring.spec import Spec, validate

MAY_CHANGE = ("steps", "device", "checkpoint_every", "log_every", "eval", "loggers")
STEP_SIZES = ("lr", "clip")
"""The last word in the name of a schedule that an extension raises again, since at its end nothing is learned."""

log = logging.getLogger("rlframe")


class Resumption:
    """Compares a run with what it is to go on with, and then puts its checkpoint into the new training."""

    def __init__(
        self, folder: RunFolder, checkpoint: State | None, saved: RunConfig, asked: RunConfig, env: MakeEnv | None
    ) -> None:
        if env is not None and asked.env.id is not None:
            raise InputError(("env", f"cannot change from {asked.env.id}; resume the run without a factory"))
        self.folder, self.checkpoint, self.saved, self.past = folder, checkpoint, saved, folder.read_record()
        self.config, self.moves = _going_on(saved, asked, checkpoint["step"] if checkpoint else 0)
        self.env, self.record = env, provenance(self.config, env)

    def _refuse_another_env(self, made: str) -> None:
        past, now = self.past, self.record["factory"]
        restless = changes_by_itself(now) or factory_identity(self.env) != now  # The envs have been made since.
        if past.get("env", made) != made and not (restless and past.get("factory") == now):
            raise InputError(("env", f"the factory makes {made}, but the run's env was {past['env']}"))
        if now and not restless and past.get("factory_code") == self.record["factory_code"] and past["factory"] != now:
            advice = "give it those of the run or, if the env is the same with these, call it from a new function"
            raise InputError(("env", f"the factory has other arguments or values than the run's had; {advice}"))

    def begin(self, training: Training) -> RunFolder:
        config, past, record = self.config, self.past, self.record
        if self.env is not None:
            self._refuse_another_env(training.envs.description)
        if config.steps != self.saved.steps:
            config.agent.check_budget(training.envs.num_envs, config.steps)
        same_code = past.get("code") == record["code"]
        if checkpoint := self.checkpoint:
            old, new = self.saved.eval, config.eval
            if new.target_return != old.target_return:
                checkpoint["end"] = config.steps  # The old target may have ended the run.
            same_episodes = (old.episodes, old.max_steps) == (new.episodes, new.max_steps)
            training.restore(checkpoint, same_evaluation=same_episodes and same_code)
            self.checkpoint = None  # Lets go of the file.
            if not same_code and "code" in past:
                log.warning("the code of the env, a plugin or a library has changed since the run began")
            if self.moves:
                log.warning("the new budget stretches the schedules, which moves %s", ", and ".join(self.moves))
        changed = not same_code or any(differences(self.saved.stored(), config.stored()))
        self.folder.write_settings(config, past | ({"changed": True} if changed else {}))
        return self.folder


def stored_settings(folder: RunFolder, checkpoint: State | None) -> tuple[RunConfig, RunConfig]:
    """Those of the checkpoint, and those of ``config.yaml``, which a later resume may have written.

    Both are validated, so that an option which a later release added has its default in both.
    """
    plugins = folder.read_record()["plugins"]
    saved = validate(RunConfig, with_same_plugins(checkpoint["config"], plugins)) if checkpoint else None
    if damage := _damage(folder):
        if not saved:
            raise InputError(f"{damage}, and the run has no checkpoint; train it again")
        log.warning("%s; the settings of the checkpoint hold", damage)
        return saved, saved
    config = validate(RunConfig, folder.read_config())
    if checkpoint and saved:
        # An extension that stopped before its first checkpoint has left its schedules in the file.
        extended = _going_on(saved, config, min(checkpoint["step"], config.steps))[0]
        edited = f"was changed in {folder.config.name} since the checkpoint"
        refuse_changes(saved if config.agent == saved.agent else extended, config, edited)
    return saved or config, config


def _damage(folder: RunFolder) -> str | None:
    """A file that was cut off may well be valid, and its missing keys would get their defaults."""
    try:
        written = read_document(folder.config)
    except InputError as error:
        return str(error)
    missing = [key for key in ("env", "agent", "steps", "seed", "eval", "loggers") if written.get(key) is None]
    return f"{folder.config} is incomplete: it has no {missing[0]}" if missing else None


def refuse_changes(before: RunConfig, after: RunConfig, message: str) -> None:
    changed = differences(before.to_config(), after.to_config())
    if refused := [path for path in changed if path.partition(".")[0] not in MAY_CHANGE]:
        raise InputError(*((path, f"{message}; only {', '.join(MAY_CHANGE)} may") for path in refused))


def _going_on(saved: RunConfig, asked: RunConfig, step: int) -> tuple[RunConfig, list[str]]:
    """The checkpoint's settings with the changes that were asked for, and the schedules that a new budget moves.

    A schedule that is a fraction of the run is stretched. One that has ended stays so, unless it is a step size.
    """
    if asked.steps != saved.steps and asked.steps < step:
        raise InputError(("steps", f"counts from the start, and the run is already at {step:,}"))
    settings, moves = saved.to_config() | {key: asked.to_config()[key] for key in MAY_CHANGE}, []
    for path, schedule in _schedules(saved.agent, ("agent",)):
        was, now = schedule.at(step, saved.steps), schedule.at(step, asked.steps)
        if was == schedule.end != now and path[-1].rpartition("_")[2] not in STEP_SIZES:
            _within(settings, path)["fraction"] = schedule.fraction * saved.steps / asked.steps
        elif was != now:
            moves.append(f"{'.'.join(path)} from {was:.3g} to {now:.3g}")
    return validate(RunConfig, settings), moves


def _schedules(spec: Spec, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Schedule]]:
    for name, value in vars(spec).items():
        if isinstance(value, Schedule):
            yield (*path, name), value
        elif isinstance(value, Spec):
            yield from _schedules(value, (*path, name))


def _within(settings: Any, path: tuple[str, ...]) -> Any:
    return _within(settings[path[0]], path[1:]) if path else settings
