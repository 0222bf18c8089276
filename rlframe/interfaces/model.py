"""Models: what an agent asks when it wants to know the result of an action without taking it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rlframe.interfaces.agent import Metrics
from rlframe.interfaces.context import Context
from rlframe.interfaces.memory import MemoryNeed
from rlframe.interfaces.records import Array, Transition
from rlframe.interfaces.state import State, Stateful
from rlframe.wiring.component import Component


class Outcome(NamedTuple):
    """One imagined step from each of B states. Time limits are no part of a model."""

    state: Array
    """The next state, if the episode goes on."""
    reward: Array
    ending: Array
    """The chance that the episode terminates here, [B]. A known model draws it, and gives 0 or 1."""
    mask: Array | None = None
    """Which discrete actions the next state allows, [B,A], where not all are."""


class Model(Stateful, ABC):
    """Steps batches of states. A state is an observation, unless ``start`` and ``observation`` say otherwise."""

    draws = 1
    """How many neighbouring rows of one state and action give a fair mean; 1 for a deterministic model."""
    ready = True
    """False while it has learned nothing."""
    state_size: int | None = None
    """The numbers in a state, where that is no observation."""
    feature_size: int | None = None
    """The numbers that ``features`` gives, where those are no observation."""
    policy_attributes: ClassVar[tuple[str, ...]] = ()
    """The attributes that ``step`` needs, which go into the policy file of an agent that plans to act."""

    @abstractmethod
    def step(self, state: Array, action: Array, rng: np.random.Generator) -> Outcome:
        """Actions are in the agent's units, and allowed. All randomness comes from ``rng``."""

    def start(self, obs: Array, mask: Array | None) -> tuple[Array, Array | None]:
        """The states that these observations show, and the actions that both ``mask`` and the model allow."""
        return obs, mask

    def filter(self, state: Array, action: Array, obs: Array) -> Array:
        """The states after real steps, in which ``action`` led from ``state`` to ``obs``. It draws nothing.

        Only a model that remembers overrides it. Its ``start`` is then for an episode's first observation.
        """
        return self.start(obs, None)[0]

    def remembers(self) -> bool:
        """Whether a state depends on more than the last observation."""
        return type(self).filter is not Model.filter

    def observation(self, state: Array) -> Array:
        return state

    def features(self, state: Array) -> Array:
        """[B,F]: what a controller sees of the states."""
        return self.observation(state).reshape(len(state), -1)

    def observe(self, transition: Transition) -> Metrics | None:
        """Take in a real step. A learned model decides when to train, and reports its errors then."""
        return None

    def policy_state(self) -> State:
        return self._capture(self.policy_attributes)

    def lent(self) -> AbstractContextManager[object]:
        """Entered while outside code, such as a hook, has the model and may change it."""
        return nullcontext()

    def running(self) -> AbstractContextManager[object]:
        """Entered around its use, to hold threads and the like."""
        return nullcontext()


class ModelSpec(Component):
    kind = "model"
    role = "model"

    needs_env: ClassVar[bool] = False
    """Whether it needs ``context.make_env``."""
    quick: ClassVar[dict[str, Any]] = {}
    """Options under which it learns the envs of ``rlframe check`` in a few thousand steps."""

    def check_budget(self, num_envs: int, steps: int) -> None:
        """Raise an InputError, with a path within this spec, if so many steps would never make the model ready."""

    def memory_needs(self, context: Context) -> Iterable[MemoryNeed]:
        """What it will hold, with its data. A run that cannot fit is refused before it is built."""
        return ()

    @abstractmethod
    def build(self, context: Context) -> Model: ...


class KnownModelSpec(ModelSpec):
    """For models that are the env's own dynamics, so that equal states have equal futures."""

    role = "known model"
    needs_env = True
