"""The skeleton of an agent whose policy is a table of action values."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import ClassVar, Generic, Literal, NamedTuple, TypeVar

from rlframe.interfaces.agent import Agent, Metrics
from rlframe.interfaces.context import Context
from rlframe.interfaces.memory import MemoryNeed
from rlframe.interfaces.records import Array, Transition
from rlframe.kernels import kernel
from rlframe.tabular.choices import epsilon_greedy, expected_values, greedy
from rlframe.tabular.learners import Learners, LearnerSpec
from rlframe.wiring.schedule import UnitSchedule
from rlframe.wiring.spec import option


class Steps(NamedTuple):
    """A transition [n] as kernels take it. States are rows of the table."""

    state: Array
    action: Array
    reward: Array
    next_state: Array
    terminated: Array
    truncated: Array
    env: Array
    allowed: Array
    next_allowed: Array


class TableSpec(LearnerSpec):
    """For agents built on ``TableAgent``."""

    table_count: ClassVar[int] = 1
    """How many arrays of the size of ``q`` it learns with."""

    def memory_needs(self, context: Context) -> Iterable[MemoryNeed]:
        entry_bytes = 8 * (self.table_count if context.learning else 1) + 1  # With the table of masks.
        return [self.tables_need(context, context.observations.states, entry_bytes * context.actions.n)]


class BanditSpec(TableSpec):
    """Looks no further than the next reward. Each value of a finite observation is a bandit of its own."""

    observations = "index"
    solves = "bandit"


class ControlSpec(TableSpec):
    observations: ClassVar[Literal["array", "index", "either"]] = "index"

    gamma: float = option(0.99, "The discount.", ge=0, le=1)
    lr: UnitSchedule = option({"start": 0.3, "end": 0.0}, "The step size α.")
    epsilon: UnitSchedule = option({"start": 1.0, "end": 0.1}, "The chance of a random action.")
    initial_value: float = option(0.0, "The first value of every action; a high one explores.", ge=-1e12, le=1e12)


S = TypeVar("S", bound=LearnerSpec)
C = TypeVar("C", bound=ControlSpec)


class TableAgent(Agent, Generic[S]):
    """Handles masks, independent learners and the greedy policy. A subclass explores and learns."""

    policy_attributes: ClassVar[tuple[str, ...]] = ("q", "allowed", "learners")

    def __init__(self, spec: S, context: Context, initial_value: float = 0.0) -> None:
        self.spec, self.context, self.rng = spec, context, context.generator()
        self.learners = Learners(spec, context, context.observations.states)
        self.q = self.learners.table(context.actions.n, fill=initial_value)
        """[S,A], or [L·S,A] for L independent learners."""
        self.allowed = self.learners.table(context.actions.n, fill=True)
        """The mask last seen in each state, so that the saved policy needs none."""

    @abstractmethod
    def explore(self, state: Array, allowed: Array) -> Array:
        """The actions to try in the rows ``state`` [n], among ``allowed`` [n,A]."""

    @abstractmethod
    def learn(self, steps: Steps) -> Metrics | None: ...

    def act(self, obs: Array, *, explore: bool, mask: Array | None = None) -> Array:
        state = self.learners.rows(obs) if self.learners.count > 1 else obs
        allowed = self.allowed.take(state, 0) if mask is None else mask
        return self.explore(state, allowed) if explore else greedy(self.q.take(state, 0), allowed)

    def observe(self, transition: Transition) -> Metrics | None:
        t, state, next_state = transition, transition.obs, transition.next_obs
        if self.learners.count > 1:
            state, next_state = self.learners.rows(state, t.env), self.learners.rows(next_state, t.env)
        if t.mask is None or t.next_mask is None:
            masks = self.allowed.take(state, 0), self.allowed.take(next_state, 0)
        else:
            masks = t.mask, t.next_mask
            _remember(self.allowed, state, next_state, t.terminated, *masks)
        metrics = self.learn(Steps(state, t.action, t.reward, next_state, t.terminated, t.truncated, t.env, *masks))
        self.learners.steps += len(state)
        return metrics


class ControlAgent(TableAgent[C]):
    """Explores ε-greedily."""

    def __init__(self, spec: C, context: Context) -> None:
        super().__init__(spec, context, spec.initial_value)

    @property
    def lr(self) -> float:
        return self.learners.now(self.spec.lr)

    @property
    def epsilon(self) -> float:
        return self.spec.epsilon.at(self.learners.steps, self.context.steps)

    def explore(self, state: Array, allowed: Array) -> Array:
        return epsilon_greedy(self.q.take(state, 0), allowed, self.epsilon, self.rng)

    def value(self, state: Array, epsilon: float) -> Array:
        """V(s) under the ε-greedy policy, [n]: what stands in for the rest of an episode that was cut."""
        return expected_values(self.q.take(state, 0), self.allowed.take(state, 0), epsilon)


@kernel
def _remember(known: Array, state: Array, next_state: Array, terminated: Array, mask: Array, next_mask: Array) -> None:
    for i in range(len(state)):
        for a in range(known.shape[1]):
            known[state[i], a] = mask[i, a]
            if not terminated[i]:  # The mask at an episode's end may be anything.
                known[next_state[i], a] = next_mask[i, a]
