"""What every deep agent has: a device, seeded networks, schedules, a normaliser and the executor."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Generic, TypeVar

import torch
from torch import Tensor, nn

from rlframe.deep.executor import Executor
from rlframe.deep.executor.randomness import Drawing
from rlframe.deep.hardware import choose_device, choose_threads, computing
from rlframe.deep.modes import exploring, find_statistics_layers, inference
from rlframe.deep.normalization import ObservationNormalizer
from rlframe.deep.optimizer import Adam
from rlframe.interfaces.agent import Agent
from rlframe.interfaces.context import Context
from rlframe.interfaces.deep_spec import DeepSpec
from rlframe.interfaces.network import NetworkShape
from rlframe.interfaces.records import Array
from rlframe.interfaces.state import State
from rlframe.wiring.schedule import Schedule

SpecT = TypeVar("SpecT", bound=DeepSpec)


class DeepAgent(Agent, Generic[SpecT]):
    """A subclass makes its networks and optimisers in ``setup``. They are saved without being listed."""

    policy: nn.Module
    """``policy(obs, mask, explore)``: normalised observations [N,...] to actions."""

    policy_attributes = ("normalizer", "policy")
    transient: ClassVar[tuple[str, ...]] = ("device", "_schedules")

    def __init__(self, spec: SpecT, context: Context) -> None:
        self.spec, self.context = spec, context
        self.rng = context.generator()
        self.steps = 0
        """Environment steps so far, summed over envs."""
        self.scheduled_at = 0
        """The step whose values the ``scheduled`` tensors hold."""
        self._schedules: list[tuple[Schedule, Tensor]] = []
        with Drawing(torch.Generator()):
            size = sum(parameter.numel() for parameter in self.network(1).parameters())
        self.device = choose_device(context.device, size)
        self.threads = context.threads or choose_threads(size)
        self.executor = Executor(self, self.device, int(self.rng.integers(2**63)), eager=context.executor == "eager")
        placement: Any = self.device if self.device.type == "cuda" else nullcontext()
        with self.running(), placement, Drawing(self.executor.generator):
            self.normalizer = ObservationNormalizer(context.observations, spec.normalize_obs)
            self._skeleton()
            self.setup()
            self._after_setup()
        self._act = self.executor.compile("act", self._choose)

    def _skeleton(self) -> None:
        """What a skeleton provides before its subclass's ``setup``."""

    def setup(self) -> None:
        """Make networks and optimisers. Here torch is seeded, and creates tensors on the agent's device."""

    def _after_setup(self) -> None:
        """What a skeleton does with the networks that its subclass has made."""

    def network(self, outputs: int, *, action_size: int = 0, output_gain: float | None = None) -> nn.Module:
        """A new network of the configured architecture."""
        observations = self.context.observations
        network = self.spec.network.build(
            NetworkShape(observations=observations, outputs=outputs, action_size=action_size, output_gain=output_gain)
        )
        find_statistics_layers(network, observations.shape, *([(action_size,)] if action_size else []))
        return network

    def scheduled(self, schedule: Schedule) -> Tensor:
        """A scalar tensor that always holds the schedule's current value."""
        value = torch.tensor(schedule.start, dtype=torch.float32)
        if schedule.end is not None:
            self._schedules.append((schedule, value))
        return value

    def adam(self, *trained: nn.Module | Tensor, lr: Schedule | None = None, **options: Any) -> Adam:
        """An optimiser of modules and tensors, at the spec's ``lr`` unless another is given."""
        groups: Iterable[Iterable[Tensor]] = (x.parameters() if isinstance(x, nn.Module) else [x] for x in trained)
        return Adam([p for group in groups for p in group], self.scheduled(lr or self.spec.lr), **options)

    def advance_schedules(self, step: int) -> None:
        self.scheduled_at = step
        for schedule, value in self._schedules:
            value.fill_(schedule.at(step, self.context.steps))

    def policy_state(self) -> State:
        """With the counts that schedules follow, so that a saved policy explores as its run last did."""
        return super().policy_state() | {"steps": self.steps, "scheduled_at": self.scheduled_at}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self.advance_schedules(self.scheduled_at if "scheduled_at" in state else self._likely_scheduled_at())

    def _likely_scheduled_at(self) -> int:
        """For a state of the first format, which does not say."""
        return self.steps

    def act(self, obs: Array, *, explore: bool, mask: Array | None = None) -> Array:
        action: Array = self._act(obs, mask, explore=explore)
        return action

    def _choose(self, obs: Tensor, mask: Tensor | None, *, explore: bool) -> Tensor:
        with (exploring if explore else inference)(self.policy):
            action: Tensor = self.policy(self.normalizer(obs), mask, explore)
        return action

    def lent(self) -> AbstractContextManager[object]:
        return self.executor.lent()

    def running(self) -> AbstractContextManager[object]:
        return computing(self.device, self.threads)
