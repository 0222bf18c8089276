import numpy as np

from rlframe import Array, Context, ReplayBuffer, ReplayBufferSpec, Sample, Transition, option


class ExampleSpec(ReplayBufferSpec):
    """Uniform one-step samples from the newest transitions."""

    capacity: int = option(100_000, "Transitions held, summed over envs.", ge=1)

    def build(self, context: Context) -> ReplayBuffer:
        return ExampleBuffer(self, context)


class ExampleBuffer(ReplayBuffer):
    """Its attributes are saved in checkpoints without being listed."""

    def __init__(self, spec: ExampleSpec, context: Context) -> None:
        self.spec, self.rng = spec, context.generator()
        self.columns: dict[str, Array] = {}
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, self.spec.capacity)

    def add(self, transition: Transition) -> None:
        slots = (self.added + np.arange(len(transition))) % self.spec.capacity
        for name, rows in transition.arrays().items():
            if name not in self.columns:
                self.columns[name] = np.zeros((self.spec.capacity, *rows.shape[1:]), rows.dtype)
            self.columns[name][slots] = rows
        self.added += len(transition)

    def truncate(self, envs: Array) -> None:
        """Each transition stands alone here, so there is no window to cut."""

    def sample(self, size: int, gamma: float) -> Sample:
        slot = self.rng.integers(len(self), size=size)
        t = Transition(**{name: column[slot] for name, column in self.columns.items()})
        discount = gamma * ~t.terminated  # A time limit is no end, so `truncated` plays no part.
        weight = np.ones(size)
        return Sample(t.obs, t.action, t.reward, t.next_obs, discount, weight, slot, t.mask, t.next_mask, t.extras)
