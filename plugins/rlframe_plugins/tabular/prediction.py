"""Policy evaluation from samples (Sutton and Barto, chapters 5 to 7, 9 and 11).

v(s) = w·x(s),   w ← w + αW(G − v(s)) x(s),   where an estimator gives the target G

On-policy, W = 1. Off-policy, W = Π π(a|s)/b(a|s) over the steps that G depends on. That is the weighted
form, in which α = 1/ΣW gives averages. The ordinary form is w ← w + α(WG − v(s)) x(s).
"""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from pydantic import ValidationError, ValidatorFunctionWrapHandler, field_validator

from rlframe import (
    Agent,
    Array,
    Context,
    Estimator,
    InputError,
    MemoryNeed,
    Metrics,
    Rollout,
    RunError,
    Transition,
    UnitSchedule,
    kernel,
    option,
)
from rlframe.replay import Trajectories
from rlframe.tabular import (
    Active,
    Features,
    FeatureSpec,
    Learners,
    LearnerSpec,
    sample,
    step_size,
)

from .given_policy import ExactValues, Given, GivenPolicy
from .mc_control import first_visits

ROLLOUT_STEPS = 1000
MAX_EPISODE = 1_000_000


class Prediction(LearnerSpec):
    """Learns the state values of a given policy, on a table or on linear features, with any estimator."""

    observations = "either"
    needs_env = True
    solves = "prediction"

    policy: Given = option(
        "uniform", "uniform, the path of a run, or for each state (or once for all) an action or probabilities."
    )
    behaviour: Given | None = option(None, "The policy that acts, in the same forms; null is `policy` itself.")
    importance: Literal["weighted", "ordinary", "estimator"] = option(
        "weighted", "How to correct for `behaviour`: by importance sampling, or by an estimator such as vtrace."
    )
    estimator: Estimator = option("monte_carlo", "Gives the targets: monte_carlo, td, n_step, gae (the λ-return)...")
    features: FeatureSpec | None = option(
        None, "The features x(s); null is one_hot for finite observations, and else tiles."
    )
    gamma: float = option(0.99, "The discount.", ge=0, le=1)
    lr: UnitSchedule | None = option(
        {"start": 0.2, "end": 0.002, "shape": "exponential"}, "The step size α; null averages, on a table."
    )
    first_visit: bool = option(False, "Whether a state counts only once in an episode.")
    rollout_steps: int | None = option(
        None,
        "The most steps between updates, which also come at an episode's end; null is 1 for td, else 1,000.",
        ge=1,
        le=MAX_EPISODE,
    )
    initial_value: float = option(0.0, "The first value of every state.", ge=-1e12, le=1e12)
    initial_weights: tuple[float, ...] | None = option(None, "The first weights, in place of `initial_value`.")

    @field_validator("policy", "behaviour", mode="wrap")
    @classmethod
    def _is_a_policy(cls, given: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(given)
        except ValidationError:  # Pydantic would list a mistake for each form that it tried.
            forms = "uniform, a run's path, actions as in [0,1], or rows of probabilities as in [[0.5,0.5]]"
            raise ValueError(f"should be {forms}, but is {given!r:.80}") from None

    def memory_needs(self, context: Context) -> Iterable[MemoryNeed]:
        size = Features.of(self.features, context.observations).size
        chances = MemoryNeed("policy", "the chances of the actions", 8 * context.actions.n * (1 + context.num_envs))
        return [self.tables_need(context, size, 16, "features"), chances]

    def build(self, context: Context) -> Agent:
        return PredictionAgent(self, context)


class PredictionAgent(Agent):
    """Without exploration it follows the target policy, so that evaluation measures that policy's return."""

    policy_attributes = ("weights", "allowed", "learners", "target", "behaviour")
    transient = ("exact",)

    def __init__(self, spec: Prediction, context: Context) -> None:
        self.spec, self.context, self.rng = spec, context, context.generator()
        self.features = features = Features.of(spec.features, context.observations)
        self.target = _given("policy", spec.policy, context)
        self.behaviour = self.target if spec.behaviour is None else _given("behaviour", spec.behaviour, context)
        self._refuse_misfits()
        self.learners = Learners(spec, context, features.size)
        self.weights = self.learners.table(fill=spec.initial_weights or spec.initial_value * features.constant)
        """[size], or [L·size] for L independent learners. On a table they are the values."""
        self.totals = self.learners.table()
        self.allowed = np.ones((context.observations.states if context.masked else 0, context.actions.n), bool)
        self.episodes, self.measured_at = Trajectories(context.num_envs), 0
        self.reach = _reach(spec.estimator, spec.gamma)
        online = self.reach == 1 and not spec.first_visit
        self.rollout_steps = spec.rollout_steps or (1 if online else ROLLOUT_STEPS)
        if spec.estimator.needs_episodes:
            self.rollout_steps = MAX_EPISODE
        self.exact = ExactValues(self.target, self.behaviour, context, spec.gamma)

    def value(self, obs: Array, env: Array | None = None) -> Array:
        """v(s), [n], according to the learners of ``env`` [n]."""
        return self._active(obs, env).dot(self.weights)

    def act(self, obs: Array, *, explore: bool, mask: Array | None = None) -> Array:
        mask = self.allowed[obs] if mask is None and len(self.allowed) else mask
        return sample((self.behaviour if explore else self.target)(obs, mask), self.rng)

    def observe(self, transition: Transition) -> Metrics | None:
        t, metrics = transition, None
        step = {"obs": t.obs, "reward": t.reward, "next_obs": t.next_obs, "terminated": t.terminated}
        if self.spec.behaviour is not None:
            taken = np.arange(len(t)), t.action
            step["ratio"] = self.target(t.obs, t.mask)[taken] / self.behaviour(t.obs, t.mask)[taken]
        if len(self.allowed):
            self.allowed[t.obs] = t.mask
        if self.rollout_steps == 1:
            metrics = self._learn(step | {"env": t.env, "left": np.zeros(len(t), np.int64)})
        else:
            over, full = t.terminated | t.truncated, self.episodes.add(t.env, **step) >= self.rollout_steps
            if self.spec.estimator.needs_episodes and (full & ~over).any():
                raise RunError(f"agent.estimator needs whole episodes, but one is past {MAX_EPISODE:,} steps")
            if len(ended := t.env[over | full]):
                metrics = self._learn(self.episodes.take(ended))
        self.learners.steps += len(t)
        return metrics

    def truncate(self, envs: Array) -> None:
        if self.episodes.lengths[envs].any():
            self._learn(self.episodes.take(envs))

    def why_untrained(self) -> str | None:
        if self.episodes.lengths.sum() < self.learners.steps:
            return None
        return "no episode has ended or reached agent.rollout_steps; lower that or env.num_envs, or raise steps"

    def value_errors(self) -> Array | None:
        """Each learner's root mean square error over the states that can be reached, where the env has a model."""
        if (exact := self.exact.of(self.allowed)) is None:
            return None
        states, values = exact
        learned = self.features(states).dot(self.weights.reshape(self.learners.count, -1).T)
        return np.asarray(np.sqrt(np.square(learned.T - values).mean(axis=1)))

    def _learn(self, held: dict[str, Array]) -> Metrics:
        """From pieces of episodes, laid end to end."""
        spec, env, left = self.spec, held["env"], held["left"]
        x, weight = self._active(held["obs"], env), np.ones(len(env))
        columns = {
            "reward": held["reward"],
            "value": x.dot(self.weights),
            "next_value": self.value(held["next_obs"], env),
            "terminated": held["terminated"],
            "truncated": left == 0,
        }
        if "ratio" in held and spec.importance == "estimator":
            columns["log_ratio"] = np.log(np.maximum(held["ratio"], np.finfo(float).tiny))
        elif "ratio" in held:
            _multiply_ahead(held["ratio"], left, self.reach, weight)
        rollout = Rollout(**{name: column[:, None] for name, column in columns.items()})
        target = np.ascontiguousarray(spec.estimator.checked_estimate(rollout, spec.gamma)[1][:, 0], np.float64)
        if spec.importance == "ordinary":
            target, weight = weight * target, np.ones(len(env))
        if spec.first_visit:
            weight *= first_visits(env, held["obs"])
        lr, norm = self.learners.now(spec.lr), self.features.norm
        return {"target_error": _descend(self.weights, self.totals, *x, target, weight, lr, norm)} | self._measure()

    def _measure(self) -> dict[str, float]:
        """Looking at every state takes time, so a large env is measured less often."""
        cost = self.context.observations.states * self.learners.count * self.features.width
        if self.learners.steps < self.measured_at + cost // 16:
            return {}
        self.measured_at, errors = self.learners.steps, self.value_errors()
        return {} if errors is None else {"value_error": errors.mean()}

    def _active(self, obs: Array, env: Array | None) -> Active:
        row, value = self.features(obs)
        return Active(self.learners.rows(row, env), value)

    def _refuse_misfits(self) -> None:
        spec, features, off_policy = self.spec, self.features, self.spec.behaviour is not None
        if spec.lr is None and not features.tabular:
            raise InputError(("agent.lr", "null averages targets, which takes one_hot features; give a step size"))
        if spec.first_visit and not self.context.observations.states:
            raise InputError(("agent.first_visit", "needs finite observations"))
        if spec.initial_weights is not None and len(spec.initial_weights) != features.size:
            raise InputError(("agent.initial_weights", f"should have {features.size:,} numbers, one for each feature"))
        missed = self.behaviour.actor or ((self.target.table > 0) & (self.behaviour.table == 0)).any()
        if off_policy and self.context.learning and missed:
            raise InputError(("agent.behaviour", "should give a chance to every action that agent.policy may take"))
        if off_policy and spec.importance == "estimator" and not _reads_ratios(spec.estimator):
            raise InputError(("agent.importance", "this estimator ignores the behaviour; use weighted, or vtrace"))


def _given(field: str, given: Given, context: Context) -> GivenPolicy:
    try:
        return GivenPolicy(given, context)
    except InputError as error:
        raise InputError(*error.under(f"agent.{field}")) from None


def _targets(estimator: Estimator, gamma: float, reward: Array, log_ratio: Array | None = None) -> Array:
    """For one episode [T,1] in which every value is 0."""
    zero, last = np.zeros(reward.shape), np.arange(len(reward))[:, None] == len(reward) - 1
    rollout = Rollout(
        reward=reward, value=zero, next_value=zero, terminated=last, truncated=zero > 0, log_ratio=log_ratio
    )
    return estimator.checked_estimate(rollout, gamma)[1]


def _reach(estimator: Estimator, gamma: float) -> int:
    """How many steps a target depends on, seen in how far back an episode's last reward shows."""
    reward = np.zeros((ROLLOUT_STEPS, 1))
    unpaid, reward[-1] = _targets(estimator, gamma, reward.copy()), 1
    first = int((_targets(estimator, gamma, reward) != unpaid).argmax())
    return ROLLOUT_STEPS - first if first else MAX_EPISODE


def _reads_ratios(estimator: Estimator) -> bool:
    reward = np.ones((2, 1))
    return not np.array_equal(_targets(estimator, 1, reward, -reward), _targets(estimator, 1, reward, 0 * reward))


@kernel
def _multiply_ahead(ratio: Array, left: Array, reach: int, weight: Array) -> None:
    """The product of ``reach`` ratios from each step on, or of all that are ``left`` in its episode."""
    for t in range(len(ratio) - 1, -1, -1):
        if left[t] < reach:
            weight[t] = ratio[t] * weight[t + 1] if left[t] else ratio[t]
        else:
            for k in range(t, t + reach):
                weight[t] *= ratio[k]


@kernel
def _descend(
    weights: Array, totals: Array, row: Array, x: Array, target: Array, weight: Array, lr: float, norm: float
) -> float:
    """Step by step, each from the weights that the last one left. Returns the mean size of the errors."""
    total = 0.0
    for t in range(len(target)):
        error = target[t]
        for k in range(row.shape[1]):
            error -= weights[row[t, k]] * x[t, k]
        totals[row[t, 0]] += weight[t]
        step = step_size(weight[t], totals[row[t, 0]], lr) / norm
        for k in range(row.shape[1]):
            weights[row[t, k]] += step * error * x[t, k]
        total += abs(error)
    return total / len(target)
