"""Model-based learning with model-free fine-tuning (Nagabandi et al., 2018, arXiv:1708.02596).

    planning    the planner acts, at random until its model is ready, and refits the model on its own steps
    DAgger      the planner labels each state with its action a*. It acts in the first round, and the policy in the
                others. After each round the policy minimises −log π(a*|s) over all labels so far
    critic      the policy takes one rollout without learning, and the critic is fitted to it
    model-free  the base agent goes on from those weights

A Gaussian's spread σ is held, so its loss is the paper's ½‖a* − μ(s)‖², over σ² and plus a constant.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlframe import Agent, Array, Choice, Context, InputError, Metrics, State, Stateful, Transition
from rlframe.deep import Distribution, Executor, OnPolicyAgent, Optimizer, error
from rlframe.planning import Examples

from .mbmf_spec import MBMF

RETARGET_EVERY = 25
"""The critic's targets bootstrap from the critic, so they are estimated again after this many gradient steps."""


def imitation_loss(distribution: Distribution, label: Tensor) -> Tensor:
    return -distribution.log_prob(label).mean()


def _as_choice(result: Array | Choice) -> Choice:
    return result if isinstance(result, Choice) else Choice(result, {})


class WarmStart(Stateful):
    """Trains the networks of an on-policy agent that has not begun to learn, and then lets it begin."""

    transient = ("base",)

    def __init__(self, settings: MBMF, base: OnPolicyAgent[Any], context: Context) -> None:
        self.settings, self.base, self.rng = settings, base, context.generator()
        self.spec = base.spec
        """The executor looks here for the promises of the networks and the optimiser."""
        self.executor = Executor(self, base.device, int(self.rng.integers(2**63)), eager=context.executor == "eager")
        self._imitate = self.executor.compile("imitate", self._imitation_step)
        self._regress = self.executor.compile("regress", self._critic_step)
        if hasattr(base.policy.head, "log_std"):
            base.policy.head.get_parameter("log_std").detach().fill_(settings.log_std)
        self.policy_optimizer = self._optimizer(base.policy.network)
        if base.spec.has_critic:
            self.critic_optimizer = self._optimizer(base.critic)
        # Statistics may move under a taught policy only where the agent makes up for it in the input layers.
        statistics = base.moving_statistics
        statistics.moves_normalizer &= base.spec.epochs > 1 and bool(statistics.layers)
        statistics.mode.statistics.clear()

    def fit_policy(self, labelled: Examples) -> Metrics:
        losses = []
        for _ in self._gradient_steps(self.policy_optimizer):
            batch = labelled.sample(self.rng, self.settings.batch_size)
            losses.append(self._imitate(batch["obs"], batch["label"], batch.get("mask")))
        return {"imitation_loss": sum(losses) / len(losses)}

    def fit_critic(self, steps: Transition) -> Metrics:
        """To the base's own targets on a rollout [T,N]."""
        base, losses = self.base, []
        if base.spec.normalize_reward:
            base.return_scale.update(steps, base.spec.gamma)
        for step in self._gradient_steps(self.critic_optimizer):
            if step % RETARGET_EVERY == 0:
                batch = base.prepare(steps)
            rows = self.rng.integers(len(batch.obs), size=self.settings.batch_size)
            losses.append(self._regress(batch.obs[rows], batch.target[rows]))
        return {"value_loss": sum(losses) / len(losses)}

    def hand_over(self, steps: int) -> None:
        """The base counts on from here, so it does not take its first rollout to set the scale of its inputs anew."""
        self.base.steps = steps
        self.base.advance_schedules(steps)

    def _optimizer(self, network: torch.nn.Module) -> Optimizer:
        lr = torch.tensor(self.settings.lr, device=self.base.device)
        optimizer: Optimizer = self.spec.optimizer.build([*network.parameters()], lr, None)
        return optimizer

    def _gradient_steps(self, optimizer: Optimizer) -> Iterator[int]:
        for step in range(self.settings.gradient_steps):
            optimizer.lr.fill_(self.settings.lr * (1 - step / self.settings.gradient_steps))
            yield step

    def _imitation_step(self, obs: Tensor, label: Tensor, mask: Tensor | None) -> Tensor:
        loss = imitation_loss(self.base.policy.distribution(self.base.normalizer(obs), mask), label)
        self.policy_optimizer.minimize(loss)
        return loss

    def _critic_step(self, obs: Tensor, target: Tensor) -> Tensor:
        loss = error(self.base.value(self.base.normalizer(obs)), target).square().mean()
        self.critic_optimizer.minimize(loss)
        return loss


class MBMFAgent(Agent):
    transient = ("choice",)

    def __init__(self, spec: MBMF, planner: Agent, base: Agent, context: Context) -> None:
        if not isinstance(base, OnPolicyAgent):
            raise InputError(("agent.base", "should be built on rlframe.deep.OnPolicyAgent"))
        self.spec, self.context, self.planner, self.base = spec, context, planner, base
        self.warm_start = WarmStart(spec, base, context)
        self.labelled = Examples(spec.dagger_rounds * spec.round_steps)
        self.steps = self.rounds = 0
        """The steps before the hand-over, and the finished rounds of DAgger."""
        self.handed_over = False
        self.choice = Choice(np.empty(0), {})
        """The latest of the agent that is learning. The loop cannot carry its extras, which change with the phase."""

    @property
    def plans(self) -> bool:
        return self.rounds < self.spec.dagger_rounds

    def act(self, obs: Array, *, explore: bool, mask: Array | None = None) -> Array:
        if explore:
            self.choice = _as_choice((self.planner if self.plans else self.base).act(obs, explore=True, mask=mask))
            if not (self.plans and self.rounds):
                return self.choice.action
        return _as_choice(self.base.act(obs, explore=explore, mask=mask)).action

    def observe(self, transition: Transition) -> Metrics | None:
        if extras := {name: extra[transition.env] for name, extra in self.choice.extras.items()}:
            transition = replace(transition, extras=transition.extras | extras)
        if self.handed_over:
            return self.base.observe(transition)
        metrics = self.teach(transition) if self.plans else self.warm_up_critic(transition)
        self.steps += len(transition)
        if not (self.plans or self.base.spec.has_critic):
            self.handed_over = True
        if self.handed_over:
            self.warm_start.hand_over(self.steps)
        return metrics

    def teach(self, transition: Transition) -> Metrics:
        """A step of planning or of DAgger. The planner's model learns from both."""
        metrics = dict(self.planner.observe(transition) or {})
        if not self.rounds:
            self.base.normalizer.update(transition.obs)
        if self.steps >= self.spec.planning_steps:
            masks = {} if transition.mask is None else {"mask": transition.mask}
            self.labelled.add(obs=transition.obs, label=self.choice.action[transition.env], **masks)
        if self.labelled.added >= (self.rounds + 1) * self.spec.round_steps:
            metrics |= self.warm_start.fit_policy(self.labelled)
            self.rounds += 1
        return metrics

    def warm_up_critic(self, transition: Transition) -> Metrics:
        buffer, length = self.base.buffer, self.base.spec.rollout_steps
        buffer.add(transition)
        self.handed_over = len(buffer) >= length * self.context.num_envs
        return self.warm_start.fit_critic(buffer.drain(length)) if self.handed_over else {}

    @property
    def at_work(self) -> tuple[Agent, ...]:
        return (self.planner, self.base) if self.plans else (self.base,)

    def begin_episodes(self, envs: Array) -> None:
        for agent in self.at_work:
            agent.begin_episodes(envs)

    def after_step(self, envs: Array, action: Array, reward: Array) -> None:
        for agent in self.at_work:
            agent.after_step(envs, action, reward)

    def truncate(self, envs: Array) -> None:
        for agent in self.at_work:
            agent.truncate(envs)

    def why_untrained(self) -> str | None:
        return None if self.rounds else "the first round of DAgger has not ended; raise steps"

    def policy_state(self) -> State:
        """The base's own: the saved policy is the base agent."""
        return self.base.policy_state()

    @contextmanager
    def lent(self) -> Iterator[None]:
        with self.planner.lent(), self.warm_start.executor.lent():
            yield

    @contextmanager
    def running(self) -> Iterator[None]:
        with self.base.running(), self.planner.running():
            yield
