"""What a spec is told when it builds its agent or buffer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import gymnasium

    from rlframe.mdp import FiniteMDP
    from rlframe.spaces import Actions, Observations


@dataclass(frozen=True, kw_only=True)
class Context:
    observations: Observations
    actions: Actions
    num_envs: int
    steps: int
    """The run's budget of environment steps, summed over envs."""
    seed: np.random.SeedSequence
    masked: bool = False
    """Whether the env says which actions are allowed."""
    learning: bool = True
    """False for a saved policy, which only acts: its state is loaded, and it needs no buffer or model."""
    device: str = "cpu"
    executor: str = "auto"
    threads: int | None = None
    model: FiniteMDP | None = None
    """The env's exact model, for learning agents that declare ``needs_model``."""
    make_env: Callable[[], gymnasium.Env[Any, Any]] | None = None
    """Makes one more env, for agents that declare ``needs_env``."""

    def generator(self) -> np.random.Generator:
        """A new random stream, independent of every other."""
        return np.random.default_rng(self.seed.spawn(1)[0])
