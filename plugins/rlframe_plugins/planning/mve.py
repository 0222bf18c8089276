"""Model-based value expansion (Feinberg et al., 2018, arXiv:1803.00101).

After a real step (s,a,r,s₁), the base agent's policy takes H more steps in the model, and the target is

    r + γr₁ + … + γᴴr_H + γᴴ⁺¹V(s_H₊₁)

That has the form of an n-step sample, so the base agent's update needs no change. The paper's TD-k loss
also trains Q(s_t,a_t) on the rest of the rollout, averaged over t. Here each row draws one t from 0 to H.
"""

from contextlib import AbstractContextManager

import numpy as np
from torch import Tensor

from rlframe import (
    Agent,
    Array,
    Choice,
    Context,
    InputError,
    Metrics,
    ReplayBuffer,
    RunError,
    Sample,
    State,
    Transition,
)
from rlframe.deep import OffPolicyAgent, exploring
from rlframe.planning import Imagination

from .mve_spec import MVE


class ExpandingBuffer(ReplayBuffer):
    """Takes the place of the base agent's buffer, and lengthens its samples."""

    def __init__(self, spec: MVE, base: OffPolicyAgent, context: Context) -> None:  # type: ignore[type-arg]
        def choose(obs: Tensor, mask: Tensor | None) -> dict[str, Tensor]:
            with exploring(base.policy):
                return dict(zip(("action", "bonus"), base.target_action(base.normalizer(obs), mask), strict=True))

        self.spec, self.real, self.rng = spec, base.buffer, context.generator()
        self.model, self._choose = spec.model.build(context), base.executor.compile("target_action", choose)
        self.is_real = np.ones(base.spec.batch_size, bool)
        """Which rows of the newest sample begin with their real step."""

    def add(self, transition: Transition) -> None:
        self.real.add(transition)

    def __len__(self) -> int:
        return len(self.real)

    def truncate(self, envs: Array) -> None:
        self.real.truncate(envs)

    def prioritize(self, slot: Array, error: Array) -> None:
        if self.is_real.any():
            self.real.prioritize(slot[self.is_real], error[self.is_real])

    def sample(self, size: int, gamma: float) -> Sample:
        real, model = self.real.sample(size, gamma), self.model
        if real.extras:
            raise RunError("the base agent's steps have extras, which a model cannot imagine")
        if not model.ready:
            return real
        # Nothing follows a real termination, so those rows imagine from a safe state, and count none of it.
        over, masked = real.discount == 0, real.mask is not None
        next_obs, next_mask = real.next_obs.copy(), None if real.next_mask is None else real.next_mask.copy()
        next_obs[over] = real.obs[over]
        if next_mask is not None and real.mask is not None:
            next_mask[over] = real.mask[over]
        rollouts = Imagination(model, *model.start(next_obs, next_mask), gamma, self.rng)
        rollouts.total[:], rollouts.discount[:] = real.reward, real.discount

        first = self.rng.integers(self.spec.horizon + 1, size=size) * (self.spec.td_k & ~over)
        obs, action, weight = real.obs.astype(np.float32), real.action.copy(), real.weight.copy()
        mask, going = None if real.mask is None else real.mask.copy(), np.ones(size)
        for time in range(1, self.spec.horizon + 1):
            seen, rows = model.observation(rollouts.state), first == time
            choice = self._choose(seen.astype(np.float32, copy=False), rollouts.mask)
            rollouts.total += rollouts.discount * choice["bonus"]
            obs[rows], action[rows], weight[rows] = seen[rows], choice["action"][rows], weight[rows] * going[rows]
            if mask is not None:
                mask[rows] = True if rollouts.mask is None else rollouts.mask[rows]
            rollouts.total[rows], rollouts.discount[rows] = 0, 1
            going *= 1 - rollouts.step(choice["action"]).ending
        self.is_real = first == 0
        if masked:
            next_mask = np.ones_like(next_mask) if rollouts.mask is None else rollouts.mask
        last = model.observation(rollouts.state).astype(np.float32, copy=False)
        reward, discount = rollouts.total.astype(np.float32), rollouts.discount.astype(np.float32)
        return Sample(obs, action, reward, last, discount, weight, real.slot, mask, next_mask)


class MVEAgent(Agent):
    transient = ("buffer",)  # The base saves it.

    def __init__(self, spec: MVE, base: Agent, context: Context) -> None:
        if not isinstance(base, OffPolicyAgent):
            raise InputError(("agent.base", "should be built on rlframe.deep.OffPolicyAgent"))
        self.base = base
        self.buffer = base.buffer = ExpandingBuffer(spec, base, context)

    def begin_episodes(self, envs: Array) -> None:
        self.base.begin_episodes(envs)

    def act(self, obs: Array, *, explore: bool, mask: Array | None = None) -> Array | Choice:
        return self.base.act(obs, explore=explore, mask=mask)

    def after_step(self, envs: Array, action: Array, reward: Array) -> None:
        self.base.after_step(envs, action, reward)

    def observe(self, transition: Transition) -> Metrics:
        return {**(self.buffer.model.observe(transition) or {}), **(self.base.observe(transition) or {})}

    def truncate(self, envs: Array) -> None:
        self.base.truncate(envs)

    def why_untrained(self) -> str | None:
        return self.base.why_untrained()

    def policy_state(self) -> State:
        """The base's own: the saved policy is the base agent."""
        return self.base.policy_state()

    def lent(self) -> AbstractContextManager[object]:
        return self.base.lent()

    def running(self) -> AbstractContextManager[object]:
        return self.base.running()
