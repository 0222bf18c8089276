"""Expert iteration as in AlphaZero (Silver et al., 2018), for one agent with rewards along the way.

The network's policy p is the prior of a search, and its value v is the guess at the search's leaves. With
π the share of the root's visits that each action got, and z the return from that step, it minimises

    −π·log p + w((v − z) / u)²

where the return scale u is the largest |z| so far. The search is ``rlframe.planning.Search``.
"""

import numpy as np
import torch
from torch import Tensor, nn

from rlframe import Array, Choice, Metrics, Rollout, Transition
from rlframe.deep import Categorical, DeepAgent, error
from rlframe.planning import Examples, Roots, Search, best_action

from .alphazero_spec import AlphaZero


class PolicyAndValue(nn.Module):
    """One network, whose last output is the value."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def both(self, obs: Tensor, mask: Tensor | None) -> tuple[Categorical, Tensor]:
        output = self.network(obs)
        return Categorical(output[:, :-1], mask), output[:, -1]

    def forward(self, obs: Tensor, mask: Tensor | None = None, explore: bool = False) -> Tensor:
        prior, _ = self.both(obs, mask)
        return prior.sample() if explore else prior.mode()


def sample_by_visits(visits: Array, temperature: float, rng: np.random.Generator) -> Array:
    """One action for each row, with a chance in proportion to visits^(1/temperature)."""
    logits = np.log(visits, out=np.full(visits.shape, -np.inf), where=visits > 0)
    return np.asarray((logits + temperature * rng.gumbel(size=visits.shape)).argmax(axis=1))


class AlphaZeroAgent(DeepAgent[AlphaZero]):
    policy: PolicyAndValue

    policy_attributes = ("normalizer", "policy", "return_scale")

    def setup(self) -> None:
        spec, context, actions = self.spec, self.context, self.context.actions
        self.policy = PolicyAndValue(self.network(actions.n + 1, role="shared", output_gain=0.01))
        self.return_scale = 0.0
        """Until a reward is seen every value is exactly 0, or the search would chase the network's noise."""
        self._predict = self.compile_rows("predict", self._outputs)
        if context.learning or spec.acts_with_search:
            self.model = spec.model.build(context)
            options = spec.model_dump(include={"simulations", "gamma", "depth", "exploration", "parallel"})
            self._search = Search(model=self.model, actions=actions.n, backup="mean", guided=True, **options)
            self._search.refuse_if_too_large(context.num_envs, context.observations.size)
        if context.learning:
            self.buffer, self.examples = spec.buffer.build(context), Examples(-(-spec.capacity // spec.rollout_steps))
            self.optimizer = self.adam(self.policy)
            self._update = self.executor.compile("update", self.update)

    def act(self, obs: Array, *, explore: bool, mask: Array | None = None) -> Array | Choice:
        if not (self.spec.acts_with_search or (explore and self.context.learning)):
            return super().act(obs, explore=explore, mask=mask)
        roots = self.search(obs, mask, explore=explore)
        if not explore:
            return best_action(roots, "visits", self.rng)
        if temperature := self.spec.temperature.at(self.steps, self.context.steps):
            action = sample_by_visits(roots.visits, temperature, self.rng)
        else:
            action = best_action(roots, "visits", self.rng)
        return Choice(action, {"shares": (roots.visits / roots.visits.sum(axis=1, keepdims=True)).astype(np.float32)})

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
        """p [B,A] and v [B]."""
        output = self._predict(obs, mask)
        return output[:, :-1], self.return_scale * output[:, -1]

    def _outputs(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        prior, value = self.policy.both(obs, mask)
        return torch.cat([prior.log_probs.exp(), value[:, None]], dim=1)

    def observe(self, transition: Transition) -> Metrics | None:
        self.buffer.add(transition)
        self.steps += len(transition)
        if len(self.buffer) < self.spec.rollout_steps * self.context.num_envs:
            return None
        steps = self.buffer.drain(self.spec.rollout_steps)
        self.examples.add(**steps.map(lambda array: array.swapaxes(0, 1)).arrays())
        self.normalizer.update(steps.flat().obs)
        self.advance_schedules(self.steps)
        return self.learn()

    def learn(self) -> Metrics:
        """One round, on pieces of old rollouts whose returns bootstrap from the network as it is now."""
        spec = self.spec
        wanted = spec.gradient_steps * spec.batch_size
        pieces = self.examples.sample(self.rng, -(-wanted // spec.rollout_steps))
        steps = Transition(**pieces).map(lambda array: array.swapaxes(0, 1))
        target = self.returns(steps).ravel()
        self.return_scale = max(self.return_scale, float(np.abs(target).max()))
        flat = steps.flat()
        obs, shares, mask = flat.obs, flat.extras["shares"], flat.mask
        for rows in self.rng.permutation(len(target))[:wanted].reshape(spec.gradient_steps, -1):
            allowed = None if mask is None else mask[rows]
            metrics: Metrics = self._update(obs[rows], shares[rows], target[rows] / (self.return_scale or 1), allowed)
        return metrics

    def returns(self, steps: Transition) -> Array:
        """z for each of the steps [T,N]."""
        flat = steps.flat()
        value, after = (self.predict(obs)[1].reshape(steps.env.shape) for obs in (flat.obs, flat.next_obs))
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
