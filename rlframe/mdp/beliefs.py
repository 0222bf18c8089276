"""Gives any agent the belief state of a POMDP env."""

from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import spaces

from rlframe.arrays import Array, State
from rlframe.errors import InputError
from rlframe.mdp.gymnasium_models import model_of
from rlframe.mdp.pomdp import POMDP


class BeliefObservation(gymnasium.Wrapper[Any, int, Any, int]):
    """Observes P(state | the episode's actions and observations), [S], which is Markov again.

    ``model`` defaults to the env's own. Rewards are not used as evidence.
    """

    def __init__(self, env: gymnasium.Env[Any, int], model: POMDP | None = None) -> None:
        super().__init__(env)
        pomdp = model or model_of(env)
        if not isinstance(pomdp, POMDP):
            raise InputError("BeliefObservation needs an env whose model is a POMDP, such as rlframe/Tiger-v0")
        self.pomdp, self.belief = pomdp, pomdp.mdp.start
        self.observation_space = spaces.Box(0, 1, self.belief.shape, np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        _, info = self.env.reset(seed=seed, options=options)
        self.belief = self.pomdp.mdp.start
        return self.belief.astype(np.float32), info

    def step(self, action: int) -> tuple[Array, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        belief = self.pomdp.update_belief(self.belief, action, observation)
        consistent = belief * (self.pomdp.mdp.terminal == terminated)  # That the episode goes on is evidence too.
        self.belief = consistent / consistent.sum() if consistent.any() else belief
        return self.belief.astype(np.float32), reward, terminated, truncated, info

    def state_dict(self) -> State:
        return {"belief": self.belief}

    def load_state_dict(self, state: State) -> None:
        self.belief = np.array(state["belief"])
