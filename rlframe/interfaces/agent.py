"""The agent, and the spec that builds it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Literal, Self

from rlframe.arrays import ActionKind as ActionKind
from rlframe.errors import InputError
from rlframe.interfaces.context import Context
from rlframe.interfaces.memory import MemoryNeed
from rlframe.interfaces.records import Array, Choice, Transition
from rlframe.interfaces.state import State, Stateful
from rlframe.wiring.component import Component

Metrics = Mapping[str, float]
NO_MEMORY = "needs an agent that learns from successive steps, as those built on OnPolicyAgent and OffPolicyAgent do"


class Agent(Stateful, ABC):
    """Acts in N envs at once, owns its buffer, and decides when to learn."""

    policy_attributes: ClassVar[tuple[str, ...] | None] = None
    """The attributes that acting needs, which make up the policy file. None stands for all."""

    def begin_episodes(self, envs: Array) -> None:
        """In the next ``act``, these rows hold first observations: in training, in evaluation and in a policy."""

    @abstractmethod
    def act(self, obs: Array, *, explore: bool, mask: Array | None = None) -> Array | Choice:
        """A new array with one action for each row of ``obs``. ``mask`` [N,A] says which are allowed.

        To have further arrays come back in the transition, return them in a ``Choice``.
        """

    def after_step(self, envs: Array, action: Array, reward: Array) -> None:
        """What was done in these rows, and what it paid. Unlike ``observe``, evaluation and a policy call it too."""

    @abstractmethod
    def observe(self, transition: Transition) -> Metrics | None:
        """Take in one step. Metrics are averaged into ``metrics.csv``; one that is not finite stops the run."""

    def truncate(self, envs: Array) -> None:
        """The episodes of these envs were lost in a resume: treat their last steps as truncated."""

    def why_untrained(self) -> str | None:
        """If it has waited in vain for something to learn from, the reason. A run that ends so has failed."""
        return None

    def lent(self) -> AbstractContextManager[object]:
        """Entered while outside code, such as a hook, has the agent and may change it."""
        return nullcontext()

    def policy_state(self) -> State:
        """The part of the state that acting needs; ``load_state_dict`` takes it too."""
        return self.state_dict() if self.policy_attributes is None else self._capture(self.policy_attributes)

    def keep_only(self, saved: State) -> None:
        """It is to act from this ``policy_state`` alone. Drop what that leaves untrained, so nothing can use it."""

    def running(self) -> AbstractContextManager[object]:
        """Entered around training or evaluation, to hold threads, workers and the like."""
        return nullcontext()


class AgentSpec(Component):
    """An agent's settings, and what it can work with, so that a bad pairing is refused before any work."""

    kind = "agent"

    observations: ClassVar[Literal["array", "index", "either"]] = "array"
    """How the agent takes observations: any space as an array, a finite space as one index, or whichever fits."""
    actions: ClassVar[tuple[ActionKind, ...]] = ("discrete",)
    """The kinds of action space that it supports. Without "multi_discrete", such spaces arrive as "discrete"."""
    info_keys: ClassVar[tuple[str, ...]] = ()
    """The keys of each step's ``info`` that it learns from. They arrive as float32 in ``transition.extras``."""
    needs_model: ClassVar[bool] = False
    """Whether learning needs ``context.model``."""
    needs_env: ClassVar[bool] = False
    """Whether learning needs ``context.make_env``."""
    acts_with_env: ClassVar[bool] = False
    """Whether even a saved policy needs ``context.make_env``, as a search over a simulator does."""
    acts_on_reward: ClassVar[bool] = False
    """Whether its actions depend on the rewards of ``after_step``, which a loaded policy must then be given."""
    reproducible: ClassVar[bool] = True
    """Whether one config and seed always give the same run."""
    solves: ClassVar[Literal["mdp", "bandit", "prediction"]] = "mdp"
    """What it learns, which selects the probes of ``rlframe check``: a policy, one best arm, or a policy's values."""
    bootstraps: ClassVar[bool] = True
    """Whether a learned value stands in for the rest of an episode that a time limit cut off."""
    quick: ClassVar[dict[str, Any]] = {}
    """Options under which it learns the probes of ``rlframe check`` in a few thousand steps."""

    @classmethod
    def _over_default(cls, key: str, data: Mapping[str, Any]) -> Any:
        if key == "memory" and key not in cls.model_fields:
            raise InputError((key, NO_MEMORY))
        return super()._over_default(key, data)

    @property
    def usable_actions(self) -> tuple[ActionKind, ...]:
        """Those of its ``actions`` that the plugin in its ``distribution`` slot, if it has one, supports too."""
        supported = getattr(getattr(self, "distribution", None), "actions", self.actions)
        return tuple(kind for kind in self.actions if kind in supported)

    def for_run(self, num_envs: int, steps: int) -> Self:
        """These settings, with the defaults that suit so many envs and steps. What the user set stays."""
        return self

    def check_budget(self, num_envs: int, steps: int) -> None:
        """Raise an InputError if a run of so many steps would end before the first update."""

    def memory_needs(self, context: Context) -> Iterable[MemoryNeed]:
        """What it will hold, without the plugins in its slots. A run that cannot fit is refused before it is built."""
        return ()

    @abstractmethod
    def build(self, context: Context) -> Agent: ...
