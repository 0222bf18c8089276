"""Expert iteration as in AlphaZero (Silver et al., 2018), for one agent with rewards along the way.

The network's policy p is the prior of a search, and its value v is the guess at the search's leaves. With
π the share of the root's visits that each action got, and z the return from that step, it minimises

    −π·log p + w((v − z) / u)²

where the unit u is the largest |z| so far. The search is ``rlframe.planning.Search``.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from rlframe import Array, Metrics, Rollout, Transition
from rlframe.deep import Categorical, DeepAgent, StochasticPolicy, error, inference
from rlframe.planning import Examples, Roots, Search, best_action

from .alphazero_spec import AlphaZero


class PolicyAndValue(StochasticPolicy):
    """One network, whose last output is the value."""

    def distribution(self, obs: Tensor, mask: Tensor | None = None) -> Categorical:
        return self.both(obs, mask)[0]

    def both(self, obs: Tensor, mask: Tensor | None) -> tuple[Categorical, Tensor]:
        output = self.network(obs)
        return Categorical(output[:, :-1], mask), output[:, -1]


def sample_by_visits(visits: Array, temperature: float, rng: np.random.Generator) -> Array:
    """One action for each row, with a chance in proportion to visits^(1/temperature)."""
    logits = np.log(visits, out=np.full(visits.shape, -np.inf), where=visits > 0)
    return np.asarray((logits + temperature * rng.gumbel(size=visits.shape)).argmax(axis=1))


def _flat(array: Array) -> Array:
    return array.reshape(-1, *array.shape[2:])


class AlphaZeroAgent(DeepAgent[AlphaZero]):
    policy: PolicyAndValue

    policy_attributes = ("normalizer", "policy", "unit")  # type: ignore[assignment]

    def setup(self) -> None:
        spec, context, actions = self.spec, self.context, self.context.actions
        self.policy = PolicyAndValue(self.network(actions.n + 1, output_gain=0.01), actions)
        self.unit = 0.0
        """Until a reward is seen every value is exactly 0, or the search would chase the network's noise."""
        self._predict = self.executor.compile("predict", self._outputs)
        if context.learning or spec.acts_with_search:
            self.model = spec.model.build(context)
            options = spec.model_dump(include={"simulations", "gamma", "depth", "exploration", "parallel"})
            self._search = Search(model=self.model, actions=actions.n, backup="mean", guided=True, **options)
            self._search.refuse_if_too_large(context.num_envs, context.observations.size)
        if context.learning:
            self.buffer, self.examples = spec.buffer.build(context), Examples(-(-spec.capacity // spec.rollout_steps))
            self.shares = np.zeros((context.num_envs, actions.n), np.float32)
            """π at each env's newest step."""
            self.optimizer = self.adam(self.policy)
            self._update = self.executor.compile("update", self.update)

    def act(self, obs: Array, *, explore: bool, mask: Array | None = None) -> Array:
        if not (self.spec.acts_with_search or (explore and self.context.learning)):
            return super().act(obs, explore=explore, mask=mask)
        roots = self.search(obs, mask, explore=explore)
        self.shares = (roots.visits / roots.visits.sum(axis=1, keepdims=True)).astype(np.float32)
        if explore and (temperature := self.spec.temperature.at(self.steps, self.context.steps)):
            return sample_by_visits(roots.visits, temperature, self.rng)
        return best_action(roots, "visits", self.rng)

    def search(self, obs: Array, mask: Array | None = None, *, explore: bool = False) -> Roots:
        """The visit counts and values at each of these observations."""
        return self._search(obs, mask, self._guess, self.rng, self._noisy_guess if explore else None)

    def _guess(self, state: Array, mask: Array | None) -> tuple[Array, Array]:
        return self.predict(self.model.observation(state), mask)

    def _noisy_guess(self, state: Array, mask: Array | None) -> tuple[Array, Array]:
        prior, value = self._guess(state, mask)
        noise = (self.rng.standard_gamma(self.spec.concentration, prior.shape) + 1e-300) * (mask is None or mask)
        return prior + self.spec.noise * (noise / noise.sum(axis=1, keepdims=True) - prior), value

    def predict(self, obs: Array, mask: Array | None = None) -> tuple[Array, Array]:
        """p [B,A] and v [B]. Batches are filled up to a power of 2, so that few shapes need recording."""
        count = len(obs)
        rows = np.minimum(np.arange(max(16, 1 << (count - 1).bit_length())), count - 1)
        output = self._predict(obs[rows], None if mask is None else mask[rows])[:count]
        return output[:, :-1], self.unit * output[:, -1]

    def _outputs(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        with inference(self.policy):
            choice, value = self.policy.both(self.normalizer(obs), mask)
            return torch.cat([choice.log_probs.exp(), value[:, None]], dim=1)

    def observe(self, transition: Transition) -> Metrics | None:
        # What the network imitates is the search's whole choice, so that is stored as the action.
        self.buffer.add(replace(transition, action=self.shares[transition.env]))
        self.steps += len(transition)
        if len(self.buffer) < self.spec.rollout_steps * self.context.num_envs:
            return None
        steps = self.buffer.drain(self.spec.rollout_steps)
        self.examples.add(**steps.map(lambda array: array.swapaxes(0, 1)).arrays())
        self.normalizer.update(_flat(steps.obs))
        self.advance_schedules(self.steps)
        return self.learn()

    def learn(self) -> Metrics:
        """One round, on pieces of old rollouts whose returns bootstrap from the network as it is now."""
        spec = self.spec
        wanted = spec.gradient_steps * spec.batch_size
        pieces = self.examples.sample(self.rng, -(-wanted // spec.rollout_steps))
        steps = Transition(**pieces).map(lambda array: array.swapaxes(0, 1))
        target = self.returns(steps).ravel()
        self.unit = max(self.unit, float(np.abs(target).max()))
        obs, shares, mask = _flat(steps.obs), _flat(steps.action), None if steps.mask is None else _flat(steps.mask)
        for rows in self.rng.permutation(len(target))[:wanted].reshape(spec.gradient_steps, -1):
            allowed = None if mask is None else mask[rows]
            metrics: Metrics = self._update(obs[rows], shares[rows], target[rows] / (self.unit or 1), allowed)
        return metrics

    def returns(self, steps: Transition) -> Array:
        """z for each of the steps [T,N]."""
        value, after = (self.predict(_flat(obs))[1].reshape(steps.env.shape) for obs in (steps.obs, steps.next_obs))
        rollout = Rollout(
            reward=steps.reward, value=value, next_value=after, terminated=steps.terminated, truncated=steps.truncated
        )
        return self.spec.estimator.checked_estimate(rollout, self.spec.gamma)[1]

    def update(self, obs: Tensor, shares: Tensor, target: Tensor, mask: Tensor | None) -> dict[str, Tensor]:
        choice, value = self.policy.both(self.normalizer(obs), mask)
        policy_loss, value_loss = -(shares * choice.log_probs).sum(1).mean(), error(value, target).square().mean()
        norm = self.optimizer.minimize(policy_loss + self.spec.value_weight * value_loss)
        return {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": choice.entropy().mean(),
            "grad_norm": norm,
        }

    def truncate(self, envs: Array) -> None:
        self.buffer.truncate(envs)
