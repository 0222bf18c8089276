"""What the loop asks of its envs."""

import math
import traceback
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from rlframe.errors import InputError, RunError
from rlframe.interfaces.agent import Agent
from rlframe.interfaces.records import FIELDS, Array, Choice, Transition
from rlframe.interfaces.state import State
from rlframe.spaces import Actions, Observations

REPLAY_LIMIT = 100_000
"""The most steps that are logged in order to restore an env."""
ENV_ERRORS = (Exception, SystemExit)
"""An env that calls ``sys.exit`` has failed like any other, whatever its exit code."""


class EnvFailure(RunError):
    """An env raised an exception, or broke its own spaces."""

    @classmethod
    def of(cls, error: BaseException, env: int | None = None) -> Self:
        who = "the env" if env is None else f"env {env}"
        what = (
            f"called sys.exit({error})" if isinstance(error, SystemExit) else f"raised {type(error).__name__}: {error}"
        )
        return cls(f"{who} {what}", "".join(traceback.format_exception(error)))


class NotFinite(RunError):
    """NaN or infinity. Whatever follows from it would be wrong, so nothing more is saved."""


def refuse_repeats(envs: Sequence[Any]) -> None:
    if len({id(env.unwrapped) for env in envs}) < len(envs):
        raise InputError(("env", "the factory returned the same env twice; it must make a new one each time"))


class Episodes(NamedTuple):
    """The episodes that ended in one step."""

    envs: Sequence[int]
    returns: Sequence[float]
    lengths: Sequence[int]


class Envs(ABC):
    """Takes and gives arrays in the agent's units, and resets each env when its episode ends."""

    obs: Array
    mask: Array | None = None
    """None until an env has given a mask."""
    time_limit: int | None = None
    description: str = ""
    """Of the first env, to tell whether a run is resumed on another."""
    members: Sequence[Any] = ()
    """The envs themselves, where they are in this process."""
    info_keys: tuple[str, ...] = ()
    """What is taken from each step's ``info`` into its ``extras``."""
    starting: Sequence[int] = ()
    """The rows of ``obs`` that begin an episode, until an agent has been told."""
    _forms: dict[str, Any] | None = None

    def __init__(self, num_envs: int, observations: Observations, actions: Actions, first: int = 0) -> None:
        self.num_envs, self.observations, self.actions = num_envs, observations, actions
        self.rows = np.arange(first, first + num_envs)
        self._action_shape = (num_envs, *actions.shape)
        self.finished: list[Episodes] = []
        """Grows until its reader clears it."""
        self.reported: list[tuple[str, float, int]] = []
        """The same, for the ``episode_metrics`` in the info of last steps: a name, a sum, and how many it sums."""

    @abstractmethod
    def reset(self, seed: np.random.SeedSequence) -> None: ...

    def restart(self, seed: np.random.SeedSequence) -> Hashable:
        """Reset, and give a digest of the state, or None. Envs that give again what they gave when new are reused."""
        self.reset(seed)
        return None

    def rest(self, rows: Sequence[int]) -> None:  # noqa: B027 - Envs that can only step together go on.
        """These envs have just begun an episode that nobody needs. They may stand still until the next ``reset``."""

    @abstractmethod
    def step(self, action: Array) -> Transition:
        """The real steps among the N that were taken."""

    def step_with(self, agent: Agent, explore: bool) -> Transition:
        """One step in which ``agent`` acts. Training, evaluation and workers all take theirs here."""
        if self.starting:
            agent.begin_episodes(np.array(self.starting))
            self.starting = ()
        choice = agent.act(self.obs, explore=explore, mask=self.mask)
        action, extras = choice if isinstance(choice, Choice) else (choice, None)
        if explore and (extras or self._forms != {}):
            self._check_extras(extras or {})
        step = self.step(action)
        agent.after_step(step.env, step.action, step.reward)
        if explore and extras:
            step.extras |= {name: np.take(array, step.env - self.rows[0], 0) for name, array in extras.items()}
        return step

    def _check_extras(self, extras: dict[str, Array]) -> None:
        """A buffer has one column for each, whose type the first step settles."""
        forms = {name: (np.asarray(array).dtype, np.shape(array)) for name, array in extras.items()}
        if self._forms is None:
            for name, array in extras.items():
                if name in (*FIELDS, "extras", *self.info_keys) or np.shape(array)[:1] != (self.num_envs,):
                    raise RunError(f"the agent's extra {name!r} needs a name of its own, and one row for each env")
            self._forms = forms
        if forms != self._forms:
            raise RunError(f"act gave the extras {self._forms} and now gives {forms}; every step needs the same")

    @abstractmethod
    def state_dict(self) -> State: ...

    @abstractmethod
    def load_state_dict(self, state: State) -> dict[int, str]:
        """Restore the envs. Those that cannot be start a new episode, and are returned with the reason."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check_action(self, action: Array) -> None:
        if action.shape != self._action_shape:
            raise RunError(f"the agent returned actions of the shape {action.shape}, not {self._action_shape}")
        if action.dtype.kind == "f":
            self._check_finite("action", action)

    def _check_finite(self, quantity: str, array: Array) -> None:
        if array.dtype.kind != "f":
            return
        # The quickest tests there are, for a few numbers and for many.
        if not math.isfinite(sum(array.ravel().tolist()) if array.size <= 32 else np.vdot(array, array)):
            bad = np.argwhere(~np.isfinite(array))
            if len(bad):
                raise NotFinite(f"the {quantity} of env {self.rows[bad[0][0]]} is {array[tuple(bad[0])]}")

    def _report(self, name: str, total: float, count: int) -> None:
        if not math.isfinite(total):
            raise ValueError(f"episode_metrics has {name} = {total}")
        self.reported.append((name, total, count))


def from_info(key: str, values: Sequence[Any]) -> Array:
    """One of the ``info_keys``, from its value in each env. None stands for an ``info`` without it."""
    if any(value is None for value in values):
        raise ValueError(f"a step's info has no {key!r}, which the agent learns from")
    array: Array = np.array(values, np.float32)
    if not np.isfinite(array).all():
        raise ValueError(f"a step's info[{key!r}] is not finite")
    return array


def column(values: Any, dtype: type, name: str) -> Array:
    """A new array of one value for each env. Envs that compute with arrays often return arrays of one element."""
    try:
        array: Array = np.array(values, dtype)
        return array if array.ndim == 1 else array.reshape(len(values))
    except ValueError:
        if shapes := [np.shape(value) for value in values if np.size(value) != 1]:
            advice = "a wrapper can combine its parts"
            raise ValueError(f"the {name} has the shape {shapes[0]}, but must be one number; {advice}") from None
        return np.array([np.ravel(value).item() for value in values], dtype)
