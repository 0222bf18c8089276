"""Checks of a model: what one step gives, whether that is what the env does, and how it serves a planner."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rlframe.errors import InputError
from rlframe.interfaces.agent import AgentSpec
from rlframe.interfaces.context import Context
from rlframe.interfaces.model import Model, ModelSpec
from rlframe.interfaces.records import Array, Transition
from rlframe.interfaces.state import Unsavable
from rlframe.spaces import Actions, Observations
from rlframe.spaces.description import Space
from rlframe.testing import repeatability, updates
from rlframe.testing.trial import host
from rlframe.testing.verdict import Case, CheckFailed, NotApplicable, accepted, differences, require, where_possible
from rlframe.testing.walk import PLACES, Walk, observation

SPACES: list[tuple[Space, Space]] = [
    (observations, actions)
    for observations in (spaces.Discrete(PLACES), spaces.Box(-1, 1, (2,)))
    for actions in (spaces.Discrete(2), spaces.Box(-1, 1, (1,)))
]
BUDGETS = (256, 2048, 12_000)
"""The real steps after which a learned model is judged. It fails only if it is wrong after each."""
DRAWS = 32


class Circle(Walk):
    """One action leads to the next place, and the other to the one after it."""

    def _next_place(self, action: Any, place: int | None = None) -> int:
        return ((self.place if place is None else place) + 1 + int(np.sum(action) > 0)) % PLACES

    def _outcomes(self, place: int, action: int) -> list[tuple[float, int, float, bool]]:
        after = self._next_place(action, place)
        return [(1.0, after, self._reward(place, action), after == PLACES - 1)]


class ModelOnTrial(NamedTuple):
    model: Model
    steps: Transition
    """One real step with each action from each place."""


def cases(spec: ModelSpec) -> Iterator[Case]:
    yield Case("steps", steps)
    yield Case("predicts", predicts, "steps")
    yield Case("resume", partial(_in_mpc, repeatability.resumes), "steps")
    yield Case("saved_policy", partial(_in_mpc, repeatability.saved_policy), "steps")
    if updates.uses_torch(spec):
        yield Case("fast_equals_eager", partial(_in_mpc, updates.fast_equals_eager), "steps")


def _quickened(spec: ModelSpec) -> ModelSpec:
    """Small networks and early training, unless its ``quick`` or the given options say otherwise."""
    small = {"network": {"name": "mlp", "hidden": [32]}, "members": 2, "lr": 0.03, "batch_size": 32}
    options = small | {"warmup_steps": 128, "train_every": 128, "gradient_steps": 100} | spec.quick
    return where_possible(spec, **{name: value for name, value in options.items() if name not in spec.model_fields_set})


def _context(seed: int, observations: Space, actions: Space) -> Context:
    return Context(
        observations=Observations(observations),
        actions=Actions(actions),
        num_envs=2 * (PLACES - 1),
        steps=BUDGETS[-1],
        seed=np.random.SeedSequence(seed),
        make_env=partial(Circle, observations, actions, False, []),
    )


def _first_spaces(spec: ModelSpec) -> tuple[Space, Space]:
    return next(accepted(lambda pair: spec.build(_context(0, *pair)), SPACES))


@contextmanager
def _trial(spec: ModelSpec, seed: int) -> Iterator[ModelOnTrial]:
    observations, actions = _first_spaces(spec := _quickened(spec))
    context, env = _context(seed, observations, actions), Circle(observations, actions, False, [])
    places, choices = np.divmod(np.arange(context.num_envs), 2)
    action = (choices[:, None] - 0.5).astype(np.float32) if context.actions.continuous else choices
    results = []
    for place, taken in zip(places.tolist(), context.actions.decode(action), strict=True):
        env.place = place
        results.append(env.step(taken))
    after, reward, terminated, _, _ = zip(*results, strict=True)
    obs = context.observations.encode([observation(observations, place) for place in places])
    ends = np.array(terminated), ~np.array(terminated)  # The next step starts from another place.
    real = Transition(obs, action, np.array(reward), context.observations.encode(after), *ends, np.arange(len(obs)))
    model = spec.build(context)
    with model.running():
        yield ModelOnTrial(model, real)


def _teach(trial: ModelOnTrial, count: int) -> None:
    for _ in range(count // len(trial.steps)):
        trial.model.observe(trial.steps.map(np.copy))


def steps(spec: ModelSpec, seed: int) -> None:
    with _trial(spec, seed) as trial:
        model, real = trial
        for _ in range(BUDGETS[-1] // 64):
            if not model.ready:
                _teach(trial, 64)
        require(
            model.ready, f"it is not ready after {BUDGETS[-1]:,} steps", "put a shorter warm-up in the spec's `quick`"
        )
        for rows in len(real), 1:
            state = model.start(real.obs[:rows].copy(), None)[0]
            given, action = state.copy(), real.action[:rows].copy()
            outcome = model.step(given, action, np.random.default_rng(seed))
            found = [np.shape(part) for part in (model.observation(outcome.state), outcome.reward, outcome.ending)]
            require(
                np.shape(outcome.state) == state.shape and found == [real.obs[:rows].shape, (rows,), (rows,)],
                f"a step from states of the shape {state.shape} gave observations, rewards and endings of {found}",
                "the state should keep its shape, and reward and ending should be [B]",
            )
            require(
                np.isfinite(outcome.reward).all() and ((outcome.ending >= 0) & (outcome.ending <= 1)).all(),
                "a reward is not finite, or an ending lies outside [0,1]",
                "ending is a chance, not a logit",
            )
            touched = differences([state, real.action[:rows]], [given, action])
            require(not touched, "step changed its state or action", "an in-place operation; planners use them again")
            require(
                not differences(outcome, model.step(given, action, np.random.default_rng(seed))),
                "the same step with the same generator gave two outcomes",
                "it draws from a generator other than `rng`, or keeps state between steps",
            )
        if hasattr(model, "imagine") and hasattr(model, "device"):
            _steps_on_tensors(model, model.start(real.obs, None)[0], real.action)


def _steps_on_tensors(model: Any, state: Array, action: Array) -> None:
    """``step`` hands ``imagine`` copies, but an agent's update hands it tensors that it goes on to use."""
    import torch

    given = [torch.tensor(array, device=model.device) for array in (state, action)]
    with torch.no_grad(), torch.random.fork_rng([model.device] * (model.device.type == "cuda")):
        model.imagine(*given)
    require(
        not differences([state, action], [tensor.cpu().numpy() for tensor in given]),
        "imagine changed its state or action",
        "an in-place operation; an update uses them again, also for its gradient",
    )


def predicts(spec: ModelSpec, seed: int) -> None:
    if (model := _predicts_from_observations(spec, seed)).remembers() and type(model).observe is not Model.observe:
        _predicts_from_history(spec, seed)


def _predicts_from_observations(spec: ModelSpec, seed: int) -> Model:
    with _trial(spec, seed) as trial:
        learns = type(trial.model).observe is not Model.observe
        if not (learns or spec.needs_env):
            raise NotApplicable("it neither learns nor asks for the env, so it is a model of some other env")
        taught = 0
        for budget in BUDGETS if learns else (0,):
            _teach(trial, budget - taught)
            taught = budget
            if trial.model.ready and not (wrong := _wrong_prediction(trial, seed)):
                return trial.model
        require(
            trial.model.ready, f"it is not ready after {taught:,} steps", "put a shorter warm-up in the spec's `quick`"
        )
    raise CheckFailed(
        f"on an env without chance{f', after {taught:,} steps' * learns}, {wrong}",
        "that output is mixed up with another, is in other units, or ignores the action; "
        "if it is only slow to learn, put faster options in the spec's `quick`",
    )


def _wrong_prediction(trial: ModelOnTrial, seed: int) -> str:
    model, real = trial
    state = model.start(real.obs.repeat(DRAWS, 0), None)[0]
    outcome = model.step(state, real.action.repeat(DRAWS, 0), np.random.default_rng(seed))
    going = ~real.terminated  # Nothing is promised of the state after the end.
    pairs: dict[str, tuple[Array, Array]] = {
        "reward": (outcome.reward, real.reward),
        "ending": (outcome.ending, real.terminated),
        "next observation": (model.observation(outcome.state)[going.repeat(DRAWS)], real.next_obs[going]),
    }
    for name, (drawn, right) in pairs.items():
        mean = np.reshape(drawn, (len(right), DRAWS, -1)).mean(1)
        if not (error := np.abs(mean - right.reshape(len(right), -1)).max()) < 0.2:
            return f"the mean {name} is off by up to {error:.3g}"
    return ""


def _predicts_from_history(spec: ModelSpec, seed: int) -> None:
    """Episodes of two steps. Both first places lead to a third, whose reward depends on that place and that action."""
    with _trial(spec, seed) as (model, real):
        place, choice = np.divmod(real.env % 4, 2)
        obs, action, shared = real.obs[2 * place], real.action[choice], real.obs[[4] * len(real)]
        no, reward = np.zeros(len(real), bool), (place - choice).astype(float)
        first = Transition(obs, action, 0 * reward, shared, no, no, real.env)
        second = Transition(shared, real.action[real.env // 4], reward, shared, ~no, no, real.env)
        for taught, budget in pairwise((0, *BUDGETS)):
            for step in (first, second) * ((budget - taught) // (2 * len(real))):
                model.observe(step.map(np.copy))
            if not model.ready:
                continue
            state = model.start(obs, None)[0]
            filtered = model.filter(given := state.copy(), action, shared)
            require(
                not differences([state, filtered], [given, model.filter(state.copy(), action, shared)]),
                "filter changed its state, or gave two results for the same step",
                "it works in place, draws, or keeps the history in the model; all of that belongs in the state",
            )
            drawn = model.step(filtered.repeat(DRAWS, 0), second.action.repeat(DRAWS, 0), np.random.default_rng(seed))
            if (error := np.abs(drawn.reward.reshape(-1, DRAWS).mean(1) - reward).max()) < 0.2:
                return
    raise CheckFailed(
        f"after {budget:,} steps, a reward that depends on the step before is off by up to {error:.3g}",
        "filter drops the earlier state or the action, or treats them otherwise than training does",
    )


def _in_mpc(check: Callable[[AgentSpec, int, Space], str | None], spec: ModelSpec, seed: int) -> str | None:
    spec = where_possible(_quickened(spec), gradient_steps=10)
    try:
        return check(host("mpc", model=spec.to_config()), seed, _first_spaces(spec)[0])
    except Unsavable:
        raise
    except InputError as error:
        raise NotApplicable(f"mpc and this model refuse each other: {error}") from error
