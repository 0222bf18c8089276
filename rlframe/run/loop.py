"""The one loop that trains every agent: act, step, observe."""

import logging
import math
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

import numpy as np
import pluggy

from rlframe.errors import RunError
from rlframe.interfaces.agent import Agent
from rlframe.interfaces.context import Context
from rlframe.interfaces.state import State, capture
from rlframe.run import seeds, store
from rlframe.run.config import RunConfig
from rlframe.run.envs import EnvFailure, Envs, NotFinite
from rlframe.run.evaluation import Evaluation
from rlframe.run.evaluator import Evaluator
from rlframe.run.folder import RunFolder
from rlframe.run.metrics import MetricsFile, Tally
from rlframe.run.policy import describe_spaces, policy_record
from rlframe.run.signals import Interrupted, Signals
from rlframe.wiring.registry import added_sources

CHECKPOINT_SECONDS = 60
CHECKPOINT_SHARE = 0.02
"""By default checkpoints come no more often than keeps them to this share of the run's time."""

log = logging.getLogger("rlframe")


class Training:
    """A run in progress, as hooks see it."""

    def __init__(self, config: RunConfig, envs: Envs, agent: Agent, context: Context, evaluator: Evaluator) -> None:
        self.config, self.envs, self.agent, self.context = config, envs, agent, context
        self.step = self.episodes = 0
        self.evaluation: Evaluation | None = None
        """The latest."""
        self._evaluator, self._tally, self._signals = evaluator, Tally(), Signals()
        self._end = config.steps
        self._logged_at = self._evaluated_at = self._saved_at = self._rows = 0
        self._began = monotonic()

    @property
    def seconds(self) -> float:
        """The time spent so far, summed over resumes."""
        return monotonic() - self._began

    def finish(self) -> None:
        """End the run as if its budget were spent: at this step, or after one more if it must still be evaluated."""
        evaluated = self._evaluated_at == self.step > 0 or not self.config.eval.episodes
        self._end = min(self._end, self.step if evaluated else self.step + 1)

    def run(self, folder: RunFolder, hooks: pluggy.HookRelay) -> None:
        self.folder, self._hooks, self._metrics = folder, hooks, MetricsFile(folder.metrics, self._rows)
        self._save_by = math.inf if self.config.checkpoint_every else monotonic() + CHECKPOINT_SECONDS
        with self._signals, self.agent.running():
            try:
                hooks.rlframe_run_start(training=self)
                with self._saving_on_failure():
                    self._report()
                    while self.step < self._end:
                        self._learn_until(min(self._end, *self._due().values()))
                        self._poll()
                        self._report()
                        if self.step < self._end and (self.step >= self._due()["save"] or monotonic() >= self._save_by):
                            self.save()
                    self.save()
            finally:
                hooks.rlframe_run_end(training=self)

    def _learn_until(self, step: float) -> None:
        agent, envs, signals, tally, save_by = self.agent, self.envs, self._signals, self._tally, self._save_by
        while self.step < step and not signals.received and monotonic() < save_by:
            transition = envs.step(agent.act(envs.obs, explore=True, mask=envs.mask))
            if count := len(transition.reward):
                self.step += count
                if metrics := agent.observe(transition):
                    tally.add(metrics)

    def _due(self) -> dict[str, float]:
        """The step at which each chore is next due. Each has its own cadence, counted from step 0."""
        config = self.config
        chores = {
            "log": (self._logged_at, config.log_every),
            "evaluate": (self._evaluated_at, config.eval_every if config.eval.episodes else 0),
            "save": (self._saved_at, config.checkpoint_every),
        }
        return {name: (last // every + 1) * every if every else math.inf for name, (last, every) in chores.items()}

    def _report(self) -> None:
        """Evaluate and log, if either is due. After an interruption or a failure here, a resume does it again."""
        due, row = self._due(), {}
        if self.step == self._logged_at or self.step < min(due["log"], due["evaluate"], self._end):
            return
        try:
            if self.config.eval.episodes and self.step >= min(due["evaluate"], self._end):
                self.evaluation = self._evaluator.evaluate(self._policy(), self.folder.best, self._poll)
                self._evaluated_at, row["eval_return"] = self.step, self.evaluation.mean_return
            self._count_episodes()
            row |= {"step": self.step, "episodes": self.episodes, "seconds": round(self.seconds, 3)}
            row = self._tally.drain() | row
            self._metrics.append(row)
            self._logged_at = self.step
            if "eval_return" in row:
                self._hooks.rlframe_evaluation(training=self, evaluation=self.evaluation)
            self._hooks.rlframe_metrics(training=self, metrics=row)
        except RunError:
            raise
        except Exception:  # A hook's or an evaluation env's own. The training is whole, so it is kept.
            self.save()
            raise

    def _count_episodes(self) -> None:
        for _, returns, lengths in self.envs.finished:
            self.episodes += len(returns)
            self._tally.add({"return": math.fsum(returns), "length": sum(lengths)}, len(returns))
        for name, total, count in self.envs.reported:
            self._tally.add({name: total}, count)
        self.envs.finished.clear()
        self.envs.reported.clear()

    def _poll(self) -> None:
        if self._signals.received:
            raise Interrupted(self.step, self._signals.received, self._resume_command())

    @contextmanager
    def _saving_on_failure(self) -> Iterator[None]:
        try:
            yield
        except Interrupted:
            self.save()
            raise
        except NotFinite as error:
            raise RunError(
                f"stopped at step {self.step:,}: {error}; no checkpoint or policy was overwritten"
            ) from error
        except EnvFailure as error:
            self.save(with_envs=self._evaluator.failed)  # The training envs are whole if an evaluation failed.
            advice = f"what was learned is saved; continue with: {self._resume_command()}"
            raise RunError(f"stopped at step {self.step:,}: {error}; {advice}", error.trace) from error

    def _resume_command(self) -> str:
        if self.config.env.id is None:
            return f"rlframe.resume({str(self.folder.path)!r}, env=...)"
        plugins = [word for source in added_sources() for word in ("--plugin", source)]
        return shlex.join(["rlframe", "resume", str(self.folder.path), *plugins])

    def _policy(self) -> State:
        return policy_record(self.config, self.context, self.agent, self.step)

    def save(self, *, with_envs: bool = True) -> None:
        """Write a checkpoint, then the policy."""
        began, policy = monotonic(), self._policy()
        self._count_episodes()
        self._metrics.sync()
        path = self.folder.write_checkpoint(self.step, self._state(with_envs))
        store.save(self.folder.policy, "policy", policy)
        self._saved_at = self.step
        if not self.config.checkpoint_every:
            self._save_by = monotonic() + max(CHECKPOINT_SECONDS, (monotonic() - began) / CHECKPOINT_SHARE)
        self._hooks.rlframe_checkpoint(training=self, path=path)

    def _state(self, with_envs: bool) -> State:
        return {
            "step": self.step,
            "end": self._end,
            "episodes": self.episodes,
            "seconds": self.seconds,
            "logged_at": self._logged_at,
            "evaluated_at": self._evaluated_at,
            "rows": self._metrics.rows,
            "evaluation": self.evaluation and vars(self.evaluation),
            "config": self.config.stored(),
            "spaces": describe_spaces(self.context),
            "tally": self._tally.state_dict(),
            "agent": capture(self.agent, "agent"),
            "envs": self.envs.state_dict() if with_envs else None,
        }

    def restore(self, state: State) -> None:
        self.step = self._saved_at = state["step"]
        self.episodes, self._logged_at, self._evaluated_at = (
            state["episodes"],
            state["logged_at"],
            state["evaluated_at"],
        )
        self._rows, self._began = state["rows"], monotonic() - state["seconds"]
        self.evaluation = state["evaluation"] and Evaluation(**state["evaluation"])
        if self.config.steps == state["config"]["steps"]:
            self._end = state["end"]
        self._tally.load_state_dict(state["tally"])
        self.agent.load_state_dict(state["agent"])
        if state["envs"] is None:
            self.envs.reset(seeds.branch(self.config.seed, seeds.RESTART, self.step))
            lost = dict.fromkeys(range(self.envs.num_envs), "an env failed before the checkpoint")
        else:
            lost = self.envs.load_state_dict(state["envs"])
        if lost:
            self.agent.truncate(np.array(list(lost)))
            log.warning(
                "%d of %d envs could not be restored (%s); they start new episodes, and the old ones count as "
                "truncated, so from here the run differs from an unbroken one",
                *(len(lost), self.envs.num_envs, "; ".join(dict.fromkeys(lost.values()))),
            )
