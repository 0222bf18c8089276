"""A compiled env's kernels as a model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rlframe.compiled.definition import CompiledEnv
from rlframe.compiled.draws import streams
from rlframe.compiled.program import Program
from rlframe.compiled.proof import prove_recovery
from rlframe.errors import RunError
from rlframe.interfaces.context import Context
from rlframe.interfaces.model import Model, Outcome
from rlframe.interfaces.records import Array
from rlframe.planning.simulator import TRIAL_STEPS, raw_observations
from rlframe.planning.table import RANDOM_DRAWS


class CompiledModel(Model):
    """Its states are the env's, so a rollout draws no observations."""

    transient = ("program", "observations", "actions", "units", "state_size")

    def __init__(self, rules: CompiledEnv, context: Context) -> None:
        self.program, self.observations, self.actions = Program(rules), context.observations, context.actions
        self.units, self.state_size = self.program.units(self.actions), self.program.blank.size
        if prove_recovery(self.program, TRIAL_STEPS):
            self.draws = RANDOM_DRAWS

    def start(self, obs: Array, mask: Array | None) -> tuple[Array, Array | None]:
        return self.program.states_of(raw_observations(self.observations, obs)), mask

    def observation(self, state: Array) -> Array:
        return self.observations.encode_batch(self.program.observations_of(state))

    def step(self, state: Array, action: Array, rng: np.random.Generator) -> Outcome:
        after, reward, going = state.copy(), np.zeros(len(state)), np.ones(len(state))
        self.follow(after, action[:, None], 1.0, reward, going, rng)
        return Outcome(after, reward, 1 - going)

    def follow(
        self, state: Array, plans: Array, gamma: float, total: Array, discount: Array, rng: np.random.Generator
    ) -> None:
        """Take the actions [B,T,...] in one call. It changes ``state``, ``total`` and ``discount``."""
        program, actions = self.program, self.actions
        if plans.shape[:1] + plans.shape[2:] != (len(state), *actions.shape):
            raise RunError(f"the model got {len(state)} states, and actions of the shape {plans[:, 0].shape}")
        ready = program.room_for_actions(*plans.shape[:2])
        plans = actions.decode_batch(plans.ravel()) if actions.combined else np.ascontiguousarray(plans)
        if not self._run(program.loops.follow, state, rng, ready, plans, gamma, total, discount):
            raise RunError(f"the model got an action that is not in {program.action_space!s:.80}")

    def random_returns(self, state: Array, steps: int, gamma: float, rng: np.random.Generator) -> Array:
        """For discrete actions."""
        loop, ready = self.program.loops.play_out, self.program.room_for_actions(1)
        return np.asarray(self._run(loop, state.copy(), rng, ready, steps, float(gamma)))

    def _run(self, loop: Callable[..., Any], state: Array, rng: np.random.Generator, *rest: Any) -> Any:
        """An env may draw so rarely that its proof saw none of it."""
        if state.shape[1:] != self.program.blank.shape:
            raise RunError(f"the model got states of the shape {state.shape}; take them from its `start`")
        drawn = streams(rng, 2)
        seed, result = drawn.item(0), loop(self.program.constants, state, drawn, self.units, *rest)
        if drawn.item(0) != seed:
            self.draws = RANDOM_DRAWS
        return result
