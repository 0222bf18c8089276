"""A learned model whose step is a function of tensors."""

from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from rlframe.deep.modes import inference
from rlframe.interfaces.context import Context
from rlframe.interfaces.model import Outcome
from rlframe.interfaces.records import Array
from rlframe.planning.deep_model import DeepModel


class TensorModel(DeepModel):
    """A subclass writes ``imagine``, and gets ``step``. An agent may call ``imagine`` inside its own update."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._step = self.executor.compile("step", self._imagined)

    @abstractmethod
    def imagine(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The next state, the reward and the ending, as in an ``Outcome``. It draws with torch, and changes nothing."""

    def step(self, state: Array, action: Array, rng: np.random.Generator) -> Outcome:
        self.executor.generator.manual_seed(int(rng.integers(2**63)))
        return Outcome(**self._step(state, action))

    def action_features(self, action: Tensor) -> Tensor:
        """[B,A] for a network: continuous actions as they are, and discrete ones one-hot."""
        if not (counts := self.context.actions.counts):
            return action
        choices = zip(action.reshape(len(action), -1).unbind(1), counts, strict=True)
        return torch.cat([one_hot(chosen, count) for chosen, count in choices], 1).float()

    def _imagined(self, state: Tensor, action: Tensor) -> dict[str, Tensor]:
        with inference(self.module):
            return dict(zip(("state", "reward", "ending"), self.imagine(state, action), strict=True))
