"""What a learned model in torch has: a device, seeded networks, a normaliser and the executor."""

from abc import abstractmethod
from contextlib import AbstractContextManager
from typing import ClassVar

import torch

from rlframe.deep.executor import Executor
from rlframe.deep.executor.randomness import Drawing
from rlframe.deep.hardware import choose_device, choose_threads, computing
from rlframe.deep.normalization import ObservationNormalizer
from rlframe.interfaces.context import Context
from rlframe.interfaces.model import Model


class DeepModel(Model):
    """A subclass makes its networks in ``networks``, and compiles its functions with ``self.executor``."""

    policy_attributes: ClassVar[tuple[str, ...]] = ("ready", "normalizer", "module")
    transient: ClassVar[tuple[str, ...]] = ("device", "threads")

    def __init__(self, context: Context) -> None:
        self.context, self.rng, self.ready = context, context.generator(), False
        with Drawing(torch.Generator().manual_seed(int(self.rng.integers(2**63)))):
            self.module = self.networks()
        size = max(sum(weights.numel() for weights in network.parameters()) for network in self.module)
        self.device, self.threads = choose_device(context.device, size), context.threads or choose_threads(size)
        self.module.to(self.device)
        with self.device:
            self.normalizer = ObservationNormalizer(context.observations, running=True)
        self.executor = Executor(self, self.device, int(self.rng.integers(2**63)), eager=context.executor == "eager")

    @abstractmethod
    def networks(self) -> torch.nn.ModuleList:
        """All that it trains, which becomes ``module``. Here torch is seeded."""

    def lent(self) -> AbstractContextManager[object]:
        return self.executor.lent()

    def running(self) -> AbstractContextManager[object]:
        return computing(self.device, self.threads)
