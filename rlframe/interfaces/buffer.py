"""Buffers: a rollout buffer is drained, a replay buffer is sampled."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from operator import itemgetter
from typing import ClassVar

from rlframe.errors import InputError
from rlframe.interfaces.context import Context
from rlframe.interfaces.memory import MemoryNeed
from rlframe.interfaces.records import Array, Sample, Sequences, Transition
from rlframe.interfaces.state import Stateful
from rlframe.wiring.component import Component


class Buffer(Stateful, ABC):
    @abstractmethod
    def add(self, transition: Transition) -> None:
        """Store one step of the envs in ``transition.env``, with its ``extras``."""

    @abstractmethod
    def __len__(self) -> int:
        """The number of transitions held, summed over envs."""

    @abstractmethod
    def truncate(self, envs: Array) -> None:
        """End the running episodes of these envs at their newest stored step."""


class RolloutBuffer(Buffer):
    def extend(self, steps: Transition) -> None:
        """Store successive steps [T] of one env. Override it where that is quicker than one by one."""
        for row in range(len(steps)):
            self.add(steps.map(itemgetter(slice(row, row + 1))))

    @abstractmethod
    def drain(self, steps: int) -> Transition:
        """Empty the buffer, which holds at least ``steps`` × N transitions, into arrays [steps,N].

        Down a column, each row follows the one before unless that one terminated or was truncated.
        """


class ReplayBuffer(Buffer):
    @abstractmethod
    def sample(self, size: int, gamma: float) -> Sample: ...

    def sequences(self, size: int, length: int, *, run_on: bool = False) -> Sequences:
        """``size`` runs of ``length`` successive steps, each from a step that is drawn as in ``sample``.

        A run ends with its episode. With ``run_on`` it goes on into its env's next one.
        """
        raise InputError(("agent.buffer", f"{type(self).__name__} gives no sequences; use replay or prioritized"))

    def prioritize(self, slot: Array, error: Array) -> None:
        """Hear the unweighted errors of a sample. A uniform buffer ignores them."""


class BufferSpec(Component):
    kind = "buffer"
    has_torch_code = False

    def memory_needs(self, context: Context) -> Iterable[MemoryNeed]:
        """What it will hold, once it is full. A run that cannot fit is refused before it is built."""
        return ()

    @abstractmethod
    def build(self, context: Context) -> Buffer: ...


class RolloutBufferSpec(BufferSpec):
    role = "rollout buffer"

    @abstractmethod
    def build(self, context: Context) -> RolloutBuffer: ...


class ReplayBufferSpec(BufferSpec):
    role = "replay buffer"

    uniform: ClassVar[bool] = True
    """Whether it favours no transition, except by priority."""

    @abstractmethod
    def build(self, context: Context) -> ReplayBuffer: ...
