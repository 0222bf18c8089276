"""World Models (Ha and Schmidhuber, 2018, arXiv:1803.10122).

1. Act at random until the model has learned.
2. By CMA-ES, find a linear controller a = W·[z, h] + b of the model's features. A candidate's score is its mean
   return over some episodes, which are either imagined ("the dream") or real.
3. Go on collecting with that controller. Whenever the model has learned again, search again.
"""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from rlframe import (
    Agent,
    AgentSpec,
    Array,
    Context,
    InputError,
    MemoryNeed,
    Metrics,
    ModelSpec,
    State,
    Transition,
    option,
)

from . import checking

MAX_WEIGHTS = 2048
"""CMA-ES keeps a full covariance matrix, and decomposes it in each generation."""
STARTS = 1024
"""Dreams begin from the first observations of the newest so many episodes."""


class WorldModel(AgentSpec):
    """Learns a latent model, and evolves a linear controller on its features, in its dream or in the env."""

    actions = ("discrete", "bounded")
    quick = checking.WORLD_MODEL

    model: ModelSpec = option("latent", "A learned model. Until it is ready, actions are random.")
    search_in: Literal["dream", "env"] = option("dream", "Where candidates play: in the model, or in the real env.")
    gamma: float = option(1.0, "The discount in a candidate's return.", ge=0, le=1)
    population: int = option(64, "Candidates in each generation.", ge=4, le=10_000)
    episodes: int = option(16, "Episodes that score a candidate.", ge=1, le=10_000)
    sigma: float = option(0.1, "The standard deviation of the weights as a search begins.", gt=0, le=1e6)
    generations: int = option(100, "Generations in the dream, after each round of the model's training.", ge=1)
    horizon: int = option(100, "Steps in a dreamed episode.", ge=1, le=100_000)
    epsilon: float = option(0.1, "The share of random actions as a dreamed controller collects steps.", ge=0, le=1)

    @property
    def bootstraps(self) -> bool:  # type: ignore[override]
        return self.search_in == "dream"

    @model_validator(mode="after")
    def _model_learns(self) -> Self:
        if self.model.needs_env:
            raise InputError(("model", "should be a learned model, such as latent; to plan in this one, use mpc"))
        return self

    def check_budget(self, num_envs: int, steps: int) -> None:
        try:
            self.model.check_budget(num_envs, steps)
        except InputError as error:
            raise InputError(*error.under("agent.model")) from None

    def memory_needs(self, context: Context) -> Iterable[MemoryNeed]:
        dreams = self.population * self.episodes * (context.learning and self.search_in == "dream")
        least = 5 * 8  # A row's index, return, discount, reward and ending. Only the built model knows its state.
        return [MemoryNeed("episodes", f"{dreams:,} dreams at once", dreams * least)]

    def build(self, context: Context) -> Agent:
        return WorldModelAgent(self, context)


def control(weights: Array, features: Array, continuous: bool, mask: Array | None) -> Array:
    """The actions of P controllers [P,F+1,A], each in its own E successive rows of ``features`` [P·E,F]."""
    output = features.reshape(len(weights), -1, features.shape[1]) @ weights[:, :-1] + weights[:, -1:]
    output = output.reshape(len(features), -1)
    if continuous:
        return np.asarray(np.tanh(output), np.float32)
    return np.asarray((output if mask is None else np.where(mask, output, -np.inf)).argmax(1))


class WorldModelAgent(Agent):
    def __init__(self, spec: WorldModel, context: Context) -> None:
        from rlframe.planning import Examples, Filter

        self.spec, self.context, self.rng = spec, context, context.generator()
        self.model, actions = spec.model.build(context), context.actions
        self.filter = Filter(context)
        features = self.model.feature_size or context.observations.size
        self.weights = np.zeros((features + 1, actions.n or actions.size), np.float32)
        """The controller, which is the mean of the search. Its last row is the bias."""
        if self.weights.size > MAX_WEIGHTS:
            problem = f"{features:,} features give a controller of {self.weights.size:,} weights"
            raise InputError(("agent.model", f"{problem}, but CMA-ES takes at most {MAX_WEIGHTS:,}; make it smaller"))
        self.generation = 0
        self.age = np.zeros(context.num_envs, np.int64)
        self.trial = np.full(context.num_envs, -1)
        """Which of the generation's real episodes each env plays, or −1."""
        self.waiting: list[int] = []
        """Those that no env has begun."""
        if context.learning:
            from .evolution import Evolution

            self.starts, self.search = Examples(STARTS), Evolution(self.weights, spec.sigma, spec.population)
            if spec.search_in == "env":
                self._next_generation()

    def begin_episodes(self, envs: Array) -> None:
        self.filter.begin_episodes(envs)
        self.age[envs] = 0
        for env in envs if self.model.ready else ():
            if self.trial[env] < 0 and self.waiting:  # A trial that a resume has cut off is played again.
                self.trial[env] = self.waiting.pop()
            if self.trial[env] >= 0:
                self.returns[self.trial[env]] = 0

    def act(self, obs: Array, *, explore: bool, mask: Array | None = None) -> Array:
        spec, actions = self.spec, self.context.actions
        if not self.model.ready:
            return actions.random(self.rng, len(obs), mask)
        state, mask = self.filter.update(self.model, obs, mask)
        weights = self.weights[None]
        if explore and (playing := self.trial >= 0).any():
            weights = weights.repeat(len(obs), 0)
            weights[playing] = self._controllers(self.candidates[self.trial[playing] // spec.episodes])
        action = control(weights, self.model.features(state), actions.continuous, mask)
        if explore and spec.search_in == "dream":
            at_random = self.rng.random(len(obs)) < spec.epsilon
            action[at_random] = actions.random(self.rng, len(obs), mask)[at_random]
        return action

    def after_step(self, envs: Array, action: Array, reward: Array) -> None:
        self.filter.after_step(envs, action)

    def observe(self, transition: Transition) -> Metrics | None:
        age, learned = self.age[transition.env], self.model.observe(transition)
        self.age[transition.env] += 1
        if self.spec.search_in == "env":
            return {**(learned or {}), **self._score_trials(transition, age)}
        if (age == 0).any():
            self.starts.add(obs=transition.obs[age == 0])
        if self.model.ready and (learned or not self.generation):
            return {**(learned or {}), **self.search_in_dream()}
        return learned

    def search_in_dream(self) -> Metrics:
        """A new search, from the controller so far."""
        self.search.restart(self.weights)
        for _ in range(self.spec.generations):
            candidates = self.search.ask(self.rng)
            self._select(candidates, self.dream(self._controllers(candidates)))
        return {"dream_return": float(self.dream(self.weights[None].repeat(self.spec.population, 0)).mean())}

    def dream(self, weights: Array) -> Array:
        """The mean returns [P] of controllers [P,F+1,A] in the model. All begin from the same observations."""
        from rlframe.planning import Imagination

        spec, model = self.spec, self.model
        state, mask = model.start(self.starts.sample(self.rng, spec.episodes)["obs"], None)
        rows = np.tile(np.arange(spec.episodes), len(weights))
        dreams = Imagination(model, state[rows], None if mask is None else mask[rows], spec.gamma, self.rng)
        for _ in range(spec.horizon):
            dreams.step(control(weights, model.features(dreams.state), self.context.actions.continuous, dreams.mask))
        return np.asarray(dreams.total.reshape(len(weights), -1).mean(1))

    def _score_trials(self, transition: Transition, age: Array) -> Metrics:
        """A generation waits for all its real episodes, since the first to end would be the shortest."""
        trial = self.trial[transition.env]
        self.returns[trial[trial >= 0]] += (self.spec.gamma**age * transition.reward)[trial >= 0]
        self.trial[transition.env[transition.terminated | transition.truncated]] = -1
        if self.waiting or (self.trial >= 0).any():
            return {}
        scores = self.returns.reshape(self.spec.population, -1).mean(1)
        self._select(self.candidates, scores)
        self._next_generation()
        return {"population_return": float(scores.mean())}

    def _next_generation(self) -> None:
        self.candidates = self.search.ask(self.rng)
        self.returns = np.zeros(self.spec.population * self.spec.episodes)
        self.waiting = self.rng.permutation(len(self.returns)).tolist()

    def _select(self, candidates: Array, scores: Array) -> None:
        self.weights[:] = self._controllers(self.search.tell(candidates, scores))[0]
        self.generation += 1

    def _controllers(self, candidates: Array) -> Array:
        return candidates.astype(np.float32).reshape(-1, *self.weights.shape)

    def why_untrained(self) -> str | None:
        if not self.model.ready:
            return "agent.model has not been fitted, so every action was random; raise steps"
        advice = "raise steps, or lower agent.population or agent.episodes"
        return None if self.generation else f"no generation finished its episodes after the model was fitted; {advice}"

    def policy_state(self) -> State:
        return {"model": self.model.policy_state(), "weights": self.weights}

    def lent(self) -> AbstractContextManager[object]:
        return self.model.lent()

    def running(self) -> AbstractContextManager[object]:
        return self.model.running()
