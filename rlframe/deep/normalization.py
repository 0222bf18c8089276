"""Running statistics that bring observations and returns to a size that networks learn well."""

import numpy as np
import torch
from torch import Tensor, nn

from rlframe.interfaces.records import Array, Transition
from rlframe.interfaces.state import Stateful
from rlframe.kernels import kernel
from rlframe.spaces import Observations

CLIP = 10.0


class ObservationNormalizer(nn.Module):
    """The first stage of a policy, so it is saved and exported with it.

    Pixels are multiplied by their part's ``scale``. If ``running``, every other Box coordinate is
    standardised and clipped to ±10. One-hot and binary coordinates are left as they are.
    """

    transient = ("tracked", "running", "scaled")

    count: Tensor
    mean: Tensor
    variance: Tensor
    shift: Tensor
    scale: Tensor

    def __init__(self, observations: Observations, running: bool) -> None:
        super().__init__()
        parts, shape = observations.parts, observations.shape
        widths, scales = [part.width for part in parts], [part.scale or 1.0 for part in parts]
        self.tracked = np.repeat([not part.counts and part.scale is None for part in parts], widths).reshape(shape)
        self.running, self.scaled = running and bool(self.tracked.any()), set(scales) != {1}
        one_scale = all(part.scale == scales[0] for part in parts)
        scale = scales[0] if one_scale else np.repeat(scales, widths).reshape(shape)
        self.register_buffer("scale", torch.tensor(scale, dtype=torch.float32))
        if self.running:
            self.register_buffer("shift", torch.zeros(shape))
            for name, size in ("count", ()), ("mean", shape), ("variance", shape):
                self.register_buffer(name, torch.zeros(size, dtype=torch.float64, device="cpu"))

    def forward(self, obs: Tensor) -> Tensor:
        obs = obs.float()
        if self.running:
            return ((obs - self.shift) * self.scale).clamp(-CLIP, CLIP)
        return obs * self.scale if self.scaled else obs

    def update(self, obs: Array) -> None:
        """Merge a batch [B,...] into the statistics (Welford's formula)."""
        if not self.running:
            return
        count, mean, variance = (tensor.numpy().reshape(-1) for tensor in (self.count, self.mean, self.variance))
        shift, scale = self.shift.cpu(), self.scale.cpu()  # On a CPU these are the buffers themselves.
        rows = np.ascontiguousarray(obs).reshape(len(obs), -1)
        _merge(rows, self.tracked.ravel(), count, mean, variance, shift.numpy().reshape(-1), scale.numpy().reshape(-1))
        if not self.shift.is_cpu:
            self.shift.copy_(shift)
            self.scale.copy_(scale)


@kernel
def _merge(rows: Array, tracked: Array, count: Array, mean: Array, variance: Array, shift: Array, scale: Array) -> None:
    for row in rows:
        count[0] += 1
        share = 1 / count[0]
        for index in range(len(mean)):
            delta = row[index] - mean[index]
            mean[index] += share * delta
            variance[index] += share * ((1 - share) * delta * delta - variance[index])
    for index in range(len(mean)):
        if tracked[index]:
            shift[index], scale[index] = mean[index], 1 / np.sqrt(variance[index] + 1e-8)


class ReturnScale(Stateful):
    """The root mean square of the discounted sum of past rewards, by which a critic's targets are divided.

    Unlike the standard deviation, it does not vanish when every reward is the same.
    """

    def __init__(self, num_envs: int) -> None:
        self.running = np.zeros(num_envs)
        self.squares, self.count, self.value = 0.0, 0, 1.0

    def update(self, steps: Transition, gamma: float) -> None:
        """Take in a rollout [T,N]."""
        done = steps.terminated | steps.truncated
        reward, done, env = (np.ascontiguousarray(array.T).ravel() for array in (steps.reward, done, steps.env))
        self.squares += _sum_of_squares(self.running, reward, done, env, gamma)
        self.count += done.size
        self.value = float(np.sqrt(self.squares / self.count)) or 1.0


@kernel
def _sum_of_squares(running: Array, reward: Array, done: Array, env: Array, gamma: float) -> float:
    total = 0.0
    for step in range(len(reward)):
        value = gamma * running[env[step]] + reward[step]
        total += value * value
        running[env[step]] = 0.0 if done[step] else value
    return total
