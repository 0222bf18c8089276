"""The one loop that trains every agent: act, step, observe."""

import logging
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic
from typing import Any

import numpy as np
import pluggy

from rlframe.errors import InputError, RunError, shell_command
from rlframe.interfaces.agent import Agent
from rlframe.interfaces.context import Context
from rlframe.interfaces.state import State, capture, restore
from rlframe.run import seeds, store
from rlframe.run.codecs import describe_spaces
from rlframe.run.config import RunConfig
from rlframe.run.envs import EnvFailure, Envs, NotFinite
from rlframe.run.evaluation import Evaluation
from rlframe.run.evaluator import Evaluator
from rlframe.run.folder import RunFolder
from rlframe.run.metrics import FIRST_COLUMNS, MetricsFile, Reports
from rlframe.run.policy import policy_record
from rlframe.run.seeds import global_state, set_global_state
from rlframe.run.signals import Interrupted, Signals, Stopped, unhurried
from rlframe.saving.parts import Parts
from rlframe.wiring.hooks import runs_user_code
from rlframe.wiring.registry import added_sources

CHECKPOINT_SECONDS = 60
CHECKPOINT_SHARE = 0.02
"""By default checkpoints come no more often than keeps them to this share of the run's time."""

log = logging.getLogger("rlframe")


class MaskAppeared(Exception):
    """The env's first action mask came after the agent was built for none, and before any checkpoint."""


class Training:
    """A run in progress, as hooks see it."""

    def __init__(
        self, config: RunConfig, envs: Envs, agent: Agent, context: Context, evaluator: Evaluator, provenance: State
    ) -> None:
        self.config, self.envs, self._agent, self.context = config, envs, agent, context
        self._loan: ExitStack | None = None
        self._hooks_hold_agent, self._parts = False, Parts(agent, "agent")
        self.step = self.episodes = 0
        self.evaluation: Evaluation | None = None
        """The latest."""
        self._evaluator, self._provenance, self._reports, self._signals = evaluator, provenance, Reports(), Signals()
        self._awaits_mask, self._evaluating = not context.masked, False
        self._end = config.steps
        self._logged_at = self._evaluated_at = self._saved_at = self._rows = 0
        self._began = monotonic()

    @property
    def agent(self) -> Agent:
        """A hook that has read this may keep it, so from then on every hook counts as having the agent."""
        if loan := self._loan:
            self._loan, self._hooks_hold_agent = None, True
            loan.enter_context(self._agent.lent())
        return self._agent

    @agent.setter
    def agent(self, agent: Agent) -> None:
        self._agent = agent

    @property
    def seconds(self) -> float:
        """The time spent so far, summed over resumes."""
        return monotonic() - self._began

    def finish(self) -> None:
        """End the run as if its budget were spent: at this step, or after one more if it must still be evaluated."""
        evaluated = self._evaluated_at == self.step > 0 or not self.config.eval.episodes
        self._end = min(self._end, self.step if evaluated else self.step + 1)

    def run(self, folder: RunFolder, hooks: pluggy.HookRelay) -> None:
        self.folder, self._hooks = folder, hooks
        self._metrics = MetricsFile(folder.metrics, self._rows, self._logged_at)
        self._save_by = math.inf if self.config.checkpoint_every else monotonic() + CHECKPOINT_SECONDS
        with self._signals, self.agent.running():
            try:
                self._tell("rlframe_run_start")
                with self._saving_on_failure():
                    self._report()
                    while self.step < self._end:
                        self._learn_until(min(self._end, *self._due().values()))
                        self._poll()
                        self._report()
                        if self.step < self._end and (self.step >= self._due()["save"] or monotonic() >= self._save_by):
                            self.save()
                    if self.config.eval.episodes and not self.evaluation:  # It had ended under other settings.
                        self._evaluate()
                    self.save()
                    self._poll()
            finally:
                self._tell("rlframe_run_end")
        if self.step >= self.config.steps and (reason := self.agent.why_untrained()):
            raise RunError(f"nothing was learned in {self.step:,} steps: {reason}")

    def _tell(self, name: str, **arguments: Any) -> None:
        hook = getattr(self._hooks, name)
        with ExitStack() as loan:
            if runs_user_code(hook) and name != "rlframe_run_end":
                # A loan costs audits, which a hook that only takes rows of metrics is spared.
                if name != "rlframe_metrics" or self._hooks_hold_agent:
                    loan.enter_context(self._agent.lent())
                self._loan = loan
            try:
                hook(training=self, **arguments)
            finally:
                self._loan = None

    def _learn_until(self, step: float) -> None:
        agent, envs, signals, tally, save_by = self.agent, self.envs, self._signals, self._reports.agent, self._save_by
        while self.step < step and not signals.received and monotonic() < save_by:
            transition = envs.step_with(agent, True)
            if envs.mask is not None and self._awaits_mask:
                self._meet_mask()
            if count := len(transition.reward):
                self.step += count
                if metrics := agent.observe(transition):
                    tally.add(metrics)

    def _meet_mask(self) -> None:
        if not self._saved_at:
            raise MaskAppeared
        self._awaits_mask = False
        log.warning(
            "the env gives action masks, but the run began without any. They are obeyed from here on; for learned "
            "values that respect them too, train again, with an env whose reset gives a mask too"
        )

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
                row["eval_return"] = self._evaluate().mean_return
            self._count_episodes()
            row |= {"step": self.step, "episodes": self.episodes, "seconds": round(self.seconds, 3)}
            row = self._reports.drain(self._metrics) | row
            self._metrics.append(row)
            self._logged_at = self.step
            if "eval_return" in row:
                self._tell("rlframe_evaluation", evaluation=self.evaluation)
            self._tell("rlframe_metrics", metrics=row)
        except RunError:
            raise
        except (Exception, SystemExit):  # A hook's or an evaluation env's own. The training is whole, so it is kept.
            self.save()
            raise

    def _evaluate(self) -> Evaluation:
        self._evaluating = True
        self.evaluation = self._evaluator.evaluate(self._policy(), self.folder.best, self._poll)
        self._evaluated_at, self._evaluating = self.step, False
        return self.evaluation

    def _count_episodes(self) -> None:
        for _, returns, lengths in self.envs.finished:
            self.episodes += len(returns)
            self._reports.own.add({"return": math.fsum(returns), "length": sum(lengths)}, len(returns))
        for name, total, count in self.envs.reported:
            self._reports.env.add({name: total}, count)
        self.envs.finished.clear()
        self.envs.reported.clear()

    def _poll(self) -> None:
        if self._signals.received:
            raise Interrupted(self.step, self._signals.received, self._resume_command())

    @contextmanager
    def _saving_on_failure(self) -> Iterator[None]:
        self._parts = Parts(self._agent, "agent")  # With what hooks put in at the start, as they do again in a resume.
        try:
            yield
        except Interrupted:
            self.save()
            raise
        except Stopped as stop:
            if self._evaluating or stop.in_env:  # The agent is whole. Elsewhere it may be halfway through an update.
                self.save(with_envs=self._evaluating)
            elif not self._saved_at:
                raise
            raise Interrupted(self._saved_at, stop.number, self._resume_command()) from stop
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
        return shell_command(["rlframe", "resume", str(self.folder.path), *plugins])

    def _policy(self) -> State:
        return policy_record(self._provenance, self.config, self.context, self.agent, self.step)

    @unhurried()
    def save(self, *, with_envs: bool = True) -> None:
        """Write a checkpoint, then the policy."""
        began, policy = monotonic(), self._policy()
        with self.agent.lent():  # This audits the replays so far, so a checkpoint holds no unaudited ones.
            self._count_episodes()
        self._metrics.sync()
        try:
            self._parts.check()
            path = self.folder.write_checkpoint(self.step, self._state(with_envs))
        except InputError as error:  # State that could be saved at the start has changed its kind.
            store.save(self.folder.policy, "policy", policy)
            raise RunError(
                f"stopped at step {self.step:,} with the policy saved, but no checkpoint: {error}"
            ) from error
        store.save(self.folder.policy, "policy", policy)
        self._saved_at = self.step
        if not self.config.checkpoint_every:
            self._save_by = monotonic() + max(CHECKPOINT_SECONDS, (monotonic() - began) / CHECKPOINT_SHARE)
        self._tell("rlframe_checkpoint", path=path)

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
            "reports": self._reports.state_dict(),
            "globals": global_state(),
            "agent": capture(self.agent, "agent"),
            "envs": self.envs.state_dict() if with_envs else None,
        }

    def restore(self, state: State, *, same_evaluation: bool) -> None:
        """Without ``same_evaluation``, the last score was for other settings or code, and is forgotten."""
        self.step = self._saved_at = state["step"]
        self.episodes, self._logged_at, self._evaluated_at = (
            state["episodes"],
            state["logged_at"],
            state["evaluated_at"],
        )
        self._rows, self._began = state["rows"], monotonic() - state["seconds"]
        self.evaluation = Evaluation(**state["evaluation"]) if state["evaluation"] and same_evaluation else None
        if self.config.steps == state["config"]["steps"]:
            self._end = state["end"]
        if "tally" in state:  # Format 1 had one for all.
            for name, total in state["tally"]["totals"].items():
                (self._reports.own if name in FIRST_COLUMNS else self._reports.agent).totals[name] = total
        self._reports.load_state_dict(state.get("reports", {}))
        restore(self.agent, state["agent"])
        if state["envs"] is None:
            self.envs.reset(seeds.branch(self.config.seed, seeds.RESTART, self.step))
            lost = dict.fromkeys(range(self.envs.num_envs), "an env failed before the checkpoint")
        else:
            lost = self.envs.load_state_dict(state["envs"])
        if "globals" in state:
            set_global_state(state["globals"])
        if lost:
            self.agent.truncate(np.array(list(lost)))
            log.warning(
                "%d of %d envs could not be restored (%s); they start new episodes, and the old ones count as "
                "truncated, so from here the run differs from an unbroken one",
                *(len(lost), self.envs.num_envs, "; ".join(dict.fromkeys(lost.values()))),
            )
