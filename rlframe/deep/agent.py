"""What every deep agent has: a device, seeded networks, optimisers, schedules, a normaliser and the executor."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, ClassVar, Generic, NoReturn, TypeVar, get_args

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from rlframe.deep.executor import Executor
from rlframe.deep.executor.batching import by_rows
from rlframe.deep.executor.randomness import GeneratorScope
from rlframe.deep.hardware import choose_device, choose_threads, computing
from rlframe.deep.modes import build_network, exploring, inference
from rlframe.deep.normalization import ObservationNormalizer
from rlframe.deep.optimizer import Optimizer
from rlframe.deep.recurrence import Recurrence
from rlframe.deep.spec import DeepSpec
from rlframe.errors import InputError, RunError, unknown
from rlframe.interfaces.agent import Agent
from rlframe.interfaces.context import Context
from rlframe.interfaces.network import NetworkShape, Role
from rlframe.interfaces.records import Array, Choice
from rlframe.interfaces.state import State
from rlframe.spaces import Observations
from rlframe.wiring.schedule import Schedule

SpecT = TypeVar("SpecT", bound=DeepSpec)


class OnDevice:
    """For an agent or a model that computes in torch."""

    context: Context
    rng: np.random.Generator

    def _choose_hardware(self, networks: Sequence[nn.Module]) -> None:
        size = max(sum(weights.numel() for weights in network.parameters()) for network in networks)
        self.device = choose_device(self.context.device, size)
        self.threads = self.context.threads or choose_threads(size)
        eager = self.context.executor == "eager"
        self.executor = Executor(self, self.device, int(self.rng.integers(2**63)), eager=eager)

    def lent(self) -> AbstractContextManager[object]:
        return self.executor.lent()

    def running(self) -> AbstractContextManager[object]:
        return computing(self.device, self.threads)


class DeepAgent(OnDevice, Agent, Generic[SpecT]):
    """A subclass makes its networks and optimisers in ``setup``. They are saved without being listed."""

    policy: nn.Module
    """``policy(obs, mask, explore)``: normalised observations [N,...] to actions."""

    _recurrence: Recurrence | None = None
    """With a memory: the state of each env's history."""

    policy_attributes: ClassVar[tuple[str, ...]] = ("normalizer", "policy")
    transient: ClassVar[tuple[str, ...]] = ("device", "_schedules", "_has_optimizer")

    def __init__(self, spec: SpecT, context: Context) -> None:
        self.spec, self.context = spec, context
        self.rng = context.generator()
        self.steps = 0
        """Environment steps so far, summed over envs."""
        self.scheduled_at = 0
        """The step whose values the ``scheduled`` tensors hold."""
        self._schedules: list[tuple[Schedule, Tensor]] = []
        self._has_optimizer = False
        if (kind := context.actions.kind) in spec.actions and kind not in spec.usable_actions:
            takes = " or ".join(spec.usable_actions)
            raise InputError(("agent.distribution", f"takes {takes} actions here, but the env's are {kind}; use auto"))
        roles: list[Role] = ["actor"] if spec.network_for("critic") is spec.network else ["actor", "critic"]
        with GeneratorScope(torch.Generator()):
            self._choose_hardware([self.network(1, role=role) for role in roles])
        placement: Any = self.device if self.device.type == "cuda" else nullcontext()
        with self.running(), placement, GeneratorScope(self.executor.generator):
            self.normalizer = ObservationNormalizer(context.observations, spec.normalize_obs)
            if spec.memory and spec.remembers:
                self._recurrence = Recurrence(spec.memory, context, self.normalizer)
            self._before_setup()
            self.setup()
            if self._recurrence:
                used = vars(self) if context.learning else self.policy_attributes or vars(self)
                self._recurrence.lay_out(self.policy, [getattr(self, name) for name in used])
            self._after_setup()
        if not self._has_optimizer and spec.optimizer != type(spec).default_of("optimizer"):
            raise InputError(("agent.optimizer", "would be ignored: this agent makes no optimiser with self.adam"))
        self._act = self._compile_acting("act", self._choose)

    def _before_setup(self) -> None:
        """What a skeleton provides for its subclass's ``setup``."""

    def setup(self) -> None:
        """Make networks and optimisers. Here torch is seeded, and creates tensors on the agent's device."""

    def _after_setup(self) -> None:
        """What a skeleton does with the networks that its subclass has made."""

    def network(
        self,
        outputs: int,
        *,
        role: Role | None = None,
        action_size: int = 0,
        output_gain: float | None = None,
        inputs: int | Space[Any] | None = None,
    ) -> nn.Module:
        """A new network, of the architecture that is configured for its role. One that takes actions is a critic.

        It takes the observations, unless ``inputs`` is another space or a number of features. If the config has
        a ``memory``, an actor or a critic of the observations gets one.
        """
        if role not in (None, *get_args(Role)):
            raise InputError(unknown("role of a network", str(role), get_args(Role)))
        inputs = spaces.Box(-np.inf, np.inf, (inputs,)) if isinstance(inputs, int) else inputs
        shape = NetworkShape(
            observations=self.context.observations if inputs is None else Observations(inputs),
            outputs=outputs,
            role=role or ("critic" if action_size else "actor"),
            action_size=action_size,
            output_gain=output_gain,
        )
        spec = self.spec.network_for(shape.role)
        if self._recurrence and inputs is None and shape.role != "model":
            return self._recurrence.network(shape, spec)
        return build_network(spec, shape)

    def adam(
        self,
        *trained: nn.Module | Tensor,
        lr: Schedule | None = None,
        max_norm: float | None = None,
        eps: float | None = None,
        betas: tuple[float, float] | None = None,
    ) -> Optimizer:
        """An optimiser of modules and tensors: Adam, unless the config's ``optimizer`` names another.

        Its rate is the spec's ``lr`` unless one is given. ``eps`` and ``betas`` count where the config has none.
        """
        self._has_optimizer = True
        parameters = [p for x in trained for p in (x.parameters() if isinstance(x, nn.Module) else [x])]
        optimizer = self.spec.optimizer.with_defaults(eps=eps, betas=betas)
        return optimizer.build(parameters, self.scheduled(lr or self.spec.lr), max_norm)

    def scheduled(self, schedule: Schedule) -> Tensor:
        """A scalar tensor that always holds the schedule's current value."""
        value = torch.tensor(schedule.start, dtype=torch.float32)
        if schedule.end is not None:
            self._schedules.append((schedule, value))
        return value

    def advance_schedules(self, step: int) -> None:
        self.scheduled_at = step
        for schedule, value in self._schedules:
            value.fill_(schedule.at(step, self.context.steps))

    def compile_rows(self, name: str, function: Callable[..., Any], usual: Sequence[int] = ()) -> Callable[..., Any]:
        """Turn ``function(obs, *tensors)``, which treats each row alone, into a fast function of arrays [B,...].

        It gets normalised observations, and runs in eval mode without gradients. It returns a tensor or a dict of
        them. ``usual`` are the numbers of rows that it will mostly get.
        """

        def predict(obs: Tensor, *rest: Tensor) -> Any:
            with inference(*(held for held in vars(self).values() if isinstance(held, nn.Module))):
                return function(obs, *rest)

        sizes = usual or [2**power for power in range(4, 12)]
        return self._on_rows(lambda on_tensors: by_rows(self.executor, name, on_tensors, sizes), predict)

    def _on_rows(self, compile_: Callable[..., Any], function: Callable[..., Any]) -> Callable[..., Any]:
        """Compile a function of normalised observations, each on its own, into one of arrays."""
        if self._recurrence:
            return self._recurrence.on_rows(compile_, function)
        compiled: Callable[..., Any] = compile_(self._normalizing(function))
        return compiled

    def _compile_acting(self, name: str, function: Callable[..., Tensor]) -> Callable[..., Any]:
        """The same for a function of the envs' next observations and their masks, which a step calls once."""
        if self._recurrence:
            return self._recurrence.acting(partial(self.executor.compile, name), function)
        return self.executor.compile(name, self._normalizing(function))

    def _normalizing(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda obs, *rest, **flags: function(self.normalizer(obs), *rest, **flags)

    def begin_episodes(self, envs: Array) -> None:
        if self._recurrence:
            self._recurrence.restart(envs)

    def act(self, obs: Array, *, explore: bool, mask: Array | None = None) -> Array | Choice:
        action: Array = self._act(obs, mask, explore=explore)
        return action

    def after_step(self, envs: Array, action: Array, reward: Array) -> None:
        if self._recurrence:
            self._recurrence.after_step(envs, action, reward)

    def _choose(self, obs: Tensor, mask: Tensor | None, *, explore: bool) -> Tensor:
        with (exploring if explore else inference)(self.policy):
            action: Tensor = self.policy(obs, mask, explore)
        return action

    def policy_state(self) -> State:
        """With the counts that schedules follow, so that a saved policy explores as its run last did."""
        return super().policy_state() | {"steps": self.steps, "scheduled_at": self.scheduled_at}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self.advance_schedules(self.scheduled_at)

    def keep_only(self, saved: State) -> None:
        """So a loaded policy has no critic, rather than a random one."""
        modules = {name: held for name, held in vars(self).items() if isinstance(held, nn.Module)}
        loaded = {weights for name in modules.keys() & saved.keys() for weights in modules[name].parameters()}
        for name, held in list(vars(self).items()):
            if isinstance(held, Optimizer) or (name in modules and not loaded.issuperset(held.parameters())):
                setattr(self, name, partial(_not_saved, name))


def _not_saved(name: str, *arguments: Any, **options: Any) -> NoReturn:
    raise RunError(f"a saved policy has no {name}; to use it there, the agent names it in `policy_attributes`")
