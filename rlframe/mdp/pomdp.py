"""The partially observable MDP, and beliefs about its state."""

from __future__ import annotations

import os
from functools import cached_property
from typing import Any

import numpy as np

from rlframe.arrays import Array
from rlframe.errors import InputError
from rlframe.mdp import checks
from rlframe.mdp.checks import Matrix
from rlframe.mdp.model import FiniteMDP

MAX_BELIEF_ENTRIES = 50_000_000


class POMDP:
    """An MDP whose state is seen only through ``emissions``: Z(o|s',a) as [A,S,O], or Z(o|s') as [S,O].

    The other arguments are those of ``FiniteMDP``. Every action is allowed in every state, since a
    mask would give the state away. Nothing is observed before the first action.
    """

    def __init__(self, transitions: Any, rewards: Any, emissions: Any, *, start: Any = None) -> None:
        self.mdp = FiniteMDP(transitions, rewards, start=start)
        """The hidden process."""
        given, sizes = checks.numbers(emissions, "emissions"), (self.mdp.num_actions, self.mdp.num_states)
        if given.shape[:-1] not in (sizes, sizes[1:]) or not given.size:
            wanted = f"[{sizes[0]}, {sizes[1]}, O] or [{sizes[1]}, O]"
            raise InputError(("emissions", f"should have the shape {wanted}, not {list(given.shape)}"))
        self.num_observations: int = given.shape[-1]
        full = np.broadcast_to(given, (*sizes, self.num_observations))
        self.emissions = checks.distributions(full, "emissions", "action {}, next state {}".format)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> POMDP:
        from rlframe.mdp.files import load_model

        model = load_model(path)
        if not isinstance(model, POMDP):
            raise InputError(f"{path} has no array `emissions`; read it with FiniteMDP.load")
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        from rlframe.mdp.files import save_model

        save_model(path, self.mdp, emissions=self.emissions)

    def update_belief(self, belief: Any, action: int, observation: int) -> Array:
        """b'(s') ∝ Z(o|s',a) Σ_s P(s'|s,a) b(s)."""
        prior = checks.distributions(checks.finite(belief, "belief", (self.mdp.num_states,)), "belief")
        action = int(checks.indices(action, "action", self.mdp.num_actions))
        observation = int(checks.indices(observation, "observation", self.num_observations))
        joint: Array = self.emissions[action, :, observation] * (self._arrivals[action] @ prior)
        if not joint.any():
            raise InputError(f"observation {observation} cannot follow action {action} from this belief")
        return np.asarray(joint / joint.sum())

    def belief_mdp(self, *, decimals: int = 12, max_beliefs: int = 10_000) -> tuple[FiniteMDP, Array]:
        """The MDP over the beliefs that can be reached from the start, and those beliefs [B,S].

        Beliefs that agree to ``decimals`` places count as one. Most POMDPs reach endlessly many;
        with fewer places their belief MDP is finite, and approximate.
        """
        most = min(max_beliefs, MAX_BELIEF_ENTRIES // self.mdp.num_states)
        beliefs, outcomes = [self.mdp.start], []
        known = {self.mdp.start.round(decimals).tobytes(): 0}
        for index, belief in enumerate(beliefs):  # The list grows as it is read.
            for action, reward in enumerate(belief @ self.mdp.rewards):
                joint = self.emissions[action].T * (self._arrivals[action] @ belief)
                for weights in joint[joint.any(axis=1)]:
                    after = weights / weights.sum()
                    successor = known.setdefault(after.round(decimals).tobytes(), len(beliefs))
                    if successor == len(beliefs):
                        beliefs.append(after)
                    outcomes.append((index, action, successor, reward, weights.sum()))
            if len(beliefs) > most:
                raise InputError(f"the POMDP reaches more than {most:,} beliefs at {decimals} decimals")
        return FiniteMDP.from_dynamics(outcomes, start=0), np.array(beliefs)

    @cached_property
    def _arrivals(self) -> list[Matrix]:
        """For each action, the transpose of its transition matrix."""
        actions = self.mdp.num_actions
        return [self.mdp.transitions[action::actions].T for action in range(actions)]

    def __repr__(self) -> str:
        return f"POMDP({self.mdp!r}, {self.num_observations:,} observations)"
