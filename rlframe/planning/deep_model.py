"""What a learned model in torch has: a device, seeded networks, a normaliser and the executor."""

from abc import abstractmethod
from typing import ClassVar

import torch

from rlframe.deep.agent import OnDevice
from rlframe.deep.executor.randomness import GeneratorScope
from rlframe.deep.normalization import ObservationNormalizer
from rlframe.interfaces.context import Context
from rlframe.interfaces.model import Model


class DeepModel(OnDevice, Model):
    """A subclass makes its networks in ``networks``, and compiles its functions with ``self.executor``."""

    policy_attributes: ClassVar[tuple[str, ...]] = ("ready", "normalizer", "module")
    transient: ClassVar[tuple[str, ...]] = ("device", "threads")

    def __init__(self, context: Context) -> None:
        self.context, self.rng, self.ready = context, context.generator(), False
        with GeneratorScope(torch.Generator().manual_seed(int(self.rng.integers(2**63)))):
            self.module = self.networks()
        self._choose_hardware(list(self.module))
        self.module.to(self.device)
        with self.device:
            self.normalizer = ObservationNormalizer(context.observations, running=True)

    @abstractmethod
    def networks(self) -> torch.nn.ModuleList:
        """All that it trains, which becomes ``module``. Here torch is seeded."""
