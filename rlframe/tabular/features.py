"""The kind of plugin that gives a linear value function its features x(s)."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rlframe.errors import InputError
from rlframe.interfaces.records import Array
from rlframe.spaces import Observations
from rlframe.wiring.component import Component


class Active(NamedTuple):
    """The features of n states that may not be 0, both [n,K]."""

    row: Array
    value: Array

    @staticmethod
    def one_hot(index: Array) -> "Active":
        return Active(index[:, None], np.ones((len(index), 1)))

    def dot(self, weights: Array) -> Array:
        """x·w: [n] for weights [rows], and [n,A] for weights [rows,A]."""
        values: Array = np.einsum("nk,nk...->n...", self.value, weights.take(self.row, 0))
        return values


@dataclass(frozen=True)
class Features:
    """``features(obs)`` gives the ``width`` active ones out of ``size``."""

    encode: Callable[[Array], Active]
    constant: Array
    """The weights [size] under which every state is worth 1, or as nearly as can be."""
    width: int = 1
    norm: float = 1.0
    """What the step size is divided by, so that 1 is about a whole step to the target."""
    binary: bool = True
    tabular: bool = False
    """Whether each state has a weight of its own."""

    @property
    def size(self) -> int:
        return len(self.constant)

    def __call__(self, obs: Array) -> Active:
        return self.encode(obs)

    @staticmethod
    def of(spec: "FeatureSpec | None", observations: Observations) -> "Features":
        """Without a spec, a table where the observations are finite and else tiles."""
        try:
            return (spec or FeatureSpec.from_config("one_hot" if observations.states else "tiles")).build(observations)
        except InputError as error:
            raise InputError(*error.under("agent.features")) from None


class FeatureSpec(Component):
    kind = "feature"
    has_torch_code = False

    @abstractmethod
    def build(self, observations: Observations) -> Features: ...
