"""The model of World Models (Ha and Schmidhuber, 2018, arXiv:1803.10122). Each round trains its two parts in turn.

    V   a VAE encodes an observation x as z ~ q(z|x)     |x − decode(z)|² / 2σ² + KL(q(z|x) ‖ N(0,I))
    M   h' = memory(z, a, h), from which a head gives
          the next code, as a mixture of Gaussians       −log Σ_k π_k N(z'; z + μ_k, σ_k), for each number in z
          the standardised reward                        squared error
          the chance of termination                      cross-entropy

A state is z beside the memory's state h, which for an LSTM includes its cell. A real step encodes z', and an imagined
one draws it from the mixture.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn.functional import softplus

from rlframe import Array, Context, Metrics, NetworkShape, NetworkSpec, Transition
from rlframe.deep import inference
from rlframe.planning import TensorModel
from rlframe.spaces import Observations

from .latent_spec import Latent

MIN_STD = 0.01
"""Of a Gaussian in the mixture, which could otherwise shrink without end onto a code that repeats."""
MAX_CODE = 10.0
"""In deviations of the prior. A long dream that has left all that was seen could otherwise overflow."""
MAX_NORM = 1.0
STATISTICS = 2048
"""The steps from which the units of observations and rewards are estimated in each round."""


class Mixture(NamedTuple):
    """K Gaussians with diagonal covariances: ``logits`` [B,K], ``mean`` and ``std`` [B,K,Z]."""

    logits: Tensor
    mean: Tensor
    std: Tensor

    def log_prob(self, code: Tensor) -> Tensor:
        """From [B,Z] to [B]."""
        each = -0.5 * ((code[:, None] - self.mean) / self.std).square() - self.std.log() - 0.5 * math.log(2 * math.pi)
        return (self.logits.log_softmax(1) + each.sum(2)).logsumexp(1)

    def sample(self, temperature: float) -> Tensor:
        """[B,Z]. The temperature divides the logits, and multiplies the variances."""
        gumbel = -(-torch.rand_like(self.logits).log()).log()
        chosen = (self.logits / temperature + gumbel).argmax(1)[:, None, None].expand(-1, 1, self.mean.shape[2])
        mean, std = self.mean.gather(1, chosen)[:, 0], self.std.gather(1, chosen)[:, 0]
        return mean + math.sqrt(temperature) * std * torch.randn_like(mean)


class Prediction(NamedTuple):
    code: Mixture
    reward: Tensor
    """[B], standardised."""
    ending: Tensor
    """[B], a logit."""


def vae_losses(obs: Tensor, decoded: Tensor, mean: Tensor, log_std: Tensor, obs_std: float) -> dict[str, Tensor]:
    """The two terms of the negative evidence lower bound, without its constant. From [B,X] and [B,Z] to scalars."""
    return {
        "reconstruction": (decoded - obs).square().sum(1).mean() / (2 * obs_std**2),
        "kl": (0.5 * (mean.square() + (2 * log_std).exp() - 1) - log_std).sum(1).mean(),
    }


def prediction_losses(predicted: Prediction, code: Tensor, reward: Tensor, terminated: Tensor) -> dict[str, Tensor]:
    """From the next codes [B,Z] and two [B] to scalars. No code is learned after termination."""
    return {
        "code": -(predicted.code.log_prob(code) * (1 - terminated)).mean() / code.shape[1],
        "reward": (predicted.reward - reward).square().mean(),
        "ending": (softplus(predicted.ending) - predicted.ending * terminated).mean(),
    }


def _network(spec: NetworkSpec, inputs: Observations | int, outputs: int) -> nn.Module:
    inputs = Observations(spaces.Box(-np.inf, np.inf, (inputs,))) if isinstance(inputs, int) else inputs
    return spec.build(NetworkShape(observations=inputs, outputs=outputs, role="model"))


def _drawn(mean: Tensor, log_std: Tensor) -> Tensor:
    return mean + log_std.exp() * torch.randn_like(mean)


class VAE(nn.Module):
    def __init__(self, spec: Latent, observations: Observations) -> None:
        super().__init__()
        self.encoder = _network(spec.network, observations, 2 * spec.size)
        self.decoder = _network(spec.decoder, spec.size, observations.size)

    def forward(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log standard deviation of q(z|x)."""
        mean, log_std = self.encoder(obs).chunk(2, 1)
        return mean, log_std


class Dynamics(nn.Module):
    def __init__(self, spec: Latent, action_size: int) -> None:
        super().__init__()
        inputs, self.skip = spec.size + action_size, spec.memory.skip
        self.memory = spec.memory.build(inputs)
        self.widths = (spec.components, spec.components * spec.size, spec.components * spec.size, 1, 1)
        self.head = _network(spec.memory.head, self.memory.size + inputs * self.skip, sum(self.widths))

    def forward(self, code: Tensor, action: Tensor, output: Tensor) -> Prediction:
        """``output`` is the memory's, once it has taken this code and action."""
        features = torch.cat([output, code, action], 1) if self.skip else output
        logits, change, spread, reward, ending = self.head(features).split(self.widths, 1)
        change, spread = (each.unflatten(1, (logits.shape[1], -1)) for each in (change, spread))
        return Prediction(
            Mixture(logits, code[:, None] + change, MIN_STD + softplus(spread)), reward[:, 0], ending[:, 0]
        )


class LatentModel(TensorModel):
    draws = 4
    policy_attributes = (*TensorModel.policy_attributes, "reward_units")
    transient = (*TensorModel.transient, "vae", "dynamics")

    def __init__(self, spec: Latent, context: Context) -> None:
        self.spec, self.steps = spec, 0
        super().__init__(context)
        self.state_size = self.feature_size = spec.size + self.dynamics.memory.state_size
        self.reward_units = torch.tensor([0.0, 1.0], device=self.device)
        """The rewards' mean and standard deviation."""
        self._filter = self.executor.compile("filter", self._filtered)
        self._decode = self.executor.compile("decode", self._decoded)
        if context.learning:
            self.buffer = spec.buffer.build(context)
            self.lr = torch.tensor(spec.lr, device=self.device)
            self.optimizers = [spec.optimizer.build([*part.parameters()], self.lr, MAX_NORM) for part in self.module]
            self._update_vae = self.executor.compile("update_vae", self._descend_vae)
            self._update = self.executor.compile("update", self._descend_dynamics)

    def networks(self) -> nn.ModuleList:
        actions = self.context.actions
        self.vae, self.dynamics = (
            VAE(self.spec, self.context.observations),
            Dynamics(self.spec, actions.n or actions.size),
        )
        return nn.ModuleList([self.vae, self.dynamics])

    def start(self, obs: Array, mask: Array | None) -> tuple[Array, Array | None]:
        return self._filter(None, None, obs), mask

    def filter(self, state: Array, action: Array, obs: Array) -> Array:
        return np.asarray(self._filter(state, action, obs))

    def imagine(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        code, action = state[:, : self.spec.size], self.action_features(action)
        output, remembered = self._remember(state, action)
        mixture, reward, ending = self.dynamics(code, action, output)
        after = torch.cat([mixture.sample(self.spec.temperature).clamp(-MAX_CODE, MAX_CODE), remembered], 1)
        return after, self.reward_units[0] + self.reward_units[1] * reward, ending.sigmoid()

    def features(self, state: Array) -> Array:
        return state

    def observation(self, state: Array) -> Array:
        return np.asarray(self._decode(state))

    def observe(self, transition: Transition) -> Metrics | None:
        self.buffer.add(transition)
        before, self.steps = self.steps, self.steps + len(transition)
        return self.fit() if self._rounds(self.steps) > self._rounds(before) else None

    def _rounds(self, steps: int) -> int:
        since, every = steps - self.spec.warmup_steps, self.spec.train_every
        return 0 if since < 0 else 1 + (since // every if every else 0)

    def fit(self) -> Metrics:
        """One round of training. The units of observations and rewards change only here."""
        spec, buffer = self.spec, self.buffer
        losses: dict[str, float] = {}
        known = buffer.sequences(STATISTICS, 1).steps.flat()
        self.normalizer.update(known.obs)
        self.reward_units.copy_(torch.tensor([known.reward.mean(dtype=float), known.reward.std(dtype=float) or 1.0]))
        for rate in np.linspace(spec.lr, 0, math.ceil(spec.gradient_steps * spec.vae_share), endpoint=False):
            self.lr.fill_(rate)
            losses |= self._update_vae(buffer.sample(spec.batch_size, 1.0).obs)
        length = min(spec.sequence_length, spec.batch_size)
        for rate in np.linspace(spec.lr, 0, math.ceil(spec.gradient_steps * (1 - spec.vae_share)), endpoint=False):
            self.lr.fill_(rate)
            steps = buffer.sequences(spec.batch_size // length, length, run_on=True).steps
            restart = np.roll(steps.terminated | steps.truncated, 1, axis=0)
            flat = steps.flat()
            losses |= self._update(flat.obs, flat.action, flat.reward, flat.next_obs, flat.terminated, restart)
        self.ready = True
        return {f"model_{name}_loss": loss for name, loss in losses.items()}

    def _descend_vae(self, obs: Tensor) -> dict[str, Tensor]:
        mean, log_std = self.vae(obs := self.normalizer(obs))
        losses = vae_losses(obs.flatten(1), self.vae.decoder(_drawn(mean, log_std)), mean, log_std, self.spec.obs_std)
        self.optimizers[0].minimize(losses["reconstruction"] + losses["kl"])
        return losses

    def _descend_dynamics(
        self, obs: Tensor, action: Tensor, reward: Tensor, next_obs: Tensor, terminated: Tensor, restart: Tensor
    ) -> dict[str, Tensor]:
        """``restart`` is [T,B], and the rest [T·B,...]. The memory is empty where a run or an episode begins."""
        with inference(self.vae):
            code, next_code = _drawn(*self.vae(self.normalizer(torch.cat([obs, next_obs])))).chunk(2)
        action, memory = self.action_features(action), self.dynamics.memory
        empty = code.new_zeros(*restart.shape, memory.state_size)
        outputs, _ = memory.unroll(torch.cat([code, action], 1).unflatten(0, restart.shape), empty[0], restart, empty)
        reward = (reward - self.reward_units[0]) / self.reward_units[1]
        predicted = self.dynamics(code, action, outputs.flatten(0, 1))
        losses = prediction_losses(predicted, next_code, reward, terminated.float())
        self.optimizers[1].minimize(losses["code"] + losses["reward"] + losses["ending"])
        return losses

    def _remember(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """The memory's output and next state."""
        code, remembered = state[:, : self.spec.size], state[:, self.spec.size :]
        output, remembered = self.dynamics.memory(torch.cat([code, action], 1), remembered)
        return output, remembered

    def _filtered(self, state: Tensor | None, action: Tensor | None, obs: Tensor) -> Tensor:
        with inference(self.module):
            code, _ = self.vae(self.normalizer(obs))
            if state is None or action is None:
                return torch.cat([code, code.new_zeros(len(code), self.dynamics.memory.state_size)], 1)
            return torch.cat([code, self._remember(state, self.action_features(action))[1]], 1)

    def _decoded(self, state: Tensor) -> Tensor:
        with inference(self.module):
            decoded = self.vae.decoder(state[:, : self.spec.size]).unflatten(1, self.context.observations.shape)
            obs: Tensor = decoded / self.normalizer.scale
            return obs + self.normalizer.shift if self.normalizer.running else obs
