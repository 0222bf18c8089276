"""Tries an env's real steps against the model that it claims."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import chain, repeat
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from scipy import sparse

from rlframe.arrays import Array
from rlframe.errors import InputError
from rlframe.mdp import checks
from rlframe.mdp.graph import steps_to
from rlframe.mdp.model import FiniteMDP

Env = gymnasium.Env[Any, Any]

RESETS = 500
WALK_STEPS = 1500
JUMPS = 3000
KINDS = 50
ROUTE_STEPS = 5000
FALSE_ALARM = 1e-9
"""A bound on the chance that a true model's probabilities are rejected."""
REWARD_TOLERANCE = 1e-6
"""Relative. It admits rewards that are paid in float32."""


class Mismatch(InputError):
    """The env did what its model rules out."""


class Unseen(Mismatch):
    """The env never did something that its model lists."""


def try_observed(env: Env, mdp: FiniteMDP, *, wrapped: bool) -> FiniteMDP:
    """Check an env that shows its state. Returns ``mdp`` with the env's real start, or none if that cannot be known."""
    trial = _Trial(env, mdp)
    starts = np.bincount([trial.reset() for _ in range(RESETS)], minlength=mdp.num_states)
    holders, kinds = trial.walk(), _Kinds(trial, starts > 0)
    if holder := next((name for name in holders if trial.can_jump(name)), None):
        for pair in kinds.pairs_to_try():
            trial.jump(holder, pair)
    for route in kinds.routes(must_arrive=wrapped):
        trial.follow(route)
    trial.check_frequencies()
    if mdp.has_start and _unlikely(starts, mdp.start, tests=mdp.num_states) is None:
        return mdp
    return mdp.starting(starts.argmax() if starts.max() == RESETS else None)


def try_hidden(env: Env, mdp: FiniteMDP, emissions: Array | None, *, wrapped: bool) -> None:
    """Check an env that does not show its state: some path of the model must explain each episode."""
    trial, rows = _Trial(env, mdp), mdp.outcomes[0]
    pair = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    (origin, choice), rewards = np.divmod(pair, mdp.num_actions), _rewards(mdp, pair, slice(None))
    possible = np.zeros(mdp.num_states, bool)
    walk = repeat(mdp.allowed, min(WALK_STEPS // 3, 20 + 10**7 // rows.nnz))
    for route in chain(walk, _Kinds(trial, mdp.start > 0).routes(must_arrive=True) if wrapped else ()):
        if not possible.any():
            env.reset()
            possible = mdp.start > 0
        if (action := trial.choose(route[possible].max(axis=0) * mdp.allowed[possible].all(axis=0))) is None:
            possible[:] = False
            continue
        obs, reward, terminated, truncated, _ = env.step(trial.first_action + action)
        fits = possible[origin] & (choice == action) & (rows.data > 0) & _same_reward(rewards, reward)
        fits &= mdp.terminal[rows.indices] | (not terminated)
        if emissions is not None:
            seen = trial.index(obs, emissions.shape[-1])
            fits &= emissions[action, rows.indices, seen] > 0
        if not fits.any():
            raise Mismatch(f"action {action} showed {obs!s:.80} and paid {float(reward):g}, which the model rules out")
        trial.seen |= fits & (mdp.terminal[rows.indices] == bool(terminated))
        possible[:] = False
        possible[rows.indices[fits]] = not (terminated or truncated)


class _Trial:
    def __init__(self, env: Env, mdp: FiniteMDP) -> None:
        if not isinstance(env.action_space, spaces.Discrete):
            raise Mismatch(f"its actions should be Discrete, not {env.action_space}")
        self.env, self.mdp, self.rng = env, mdp, np.random.default_rng(0)
        self.first_action = int(env.action_space.start)
        self.first_state = int(getattr(env.observation_space, "start", 0))
        self.masked = "action_mask" in env.reset(seed=0)[1] or env.has_wrapper_attr("action_masks")
        self.state: int | None = None
        """None once the episode is over."""
        self.tries = np.zeros(mdp.allowed.shape)
        self.counts: dict[int, Array] = {}
        """For each pair with several outcomes, how often each came."""
        self.seen = np.zeros(mdp.outcomes[0].nnz, bool)
        """For each outcome in the model, whether a step has given it."""

    def index(self, obs: Any, count: int) -> int:
        if np.ndim(obs) or not 0 <= obs - self.first_state < count:
            raise Mismatch(f"it showed {obs!s:.80}, which is not in the model")
        return int(obs - self.first_state)

    def reset(self) -> int:
        self.state = self.index(self.env.reset()[0], self.mdp.num_states)
        return self.state

    def walk(self) -> list[str]:
        """Take the least tried action, again and again. Returns the env's attributes that always held the state."""
        attributes = vars(self.env.unwrapped)
        holders = list(attributes)
        for _ in range(WALK_STEPS):
            state = self.reset() if self.state is None else self.state
            shown = state + self.first_state
            holders = [name for name in holders if _is_integer(value := attributes.get(name)) and value == shown]
            tries = np.where(self.mdp.allowed[state], self.tries[state], np.inf)
            self.step(state * self.mdp.num_actions + int((tries + self.rng.random(len(tries))).argmin()))
        return holders if self.tries.any(axis=1).sum() > 1 else []  # Any constant may equal a single state.

    def choose(self, weights: Array) -> int | None:
        return int((weights * self.rng.random(len(weights))).argmax()) if weights.any() else None

    def follow(self, route: Array) -> None:
        if self.state is None or (action := self.choose(route[self.state])) is None:
            self.reset()
        else:
            self.step(self.state * self.mdp.num_actions + action)

    def can_jump(self, holder: str) -> bool:
        """Whether setting this attribute sets the state: steps that matched in the walk must match again."""
        counts, self.counts = self.counts, {}
        try:
            for pair in self.rng.choice(np.flatnonzero(self.tries), 100):
                self.jump(holder, pair)
        except Mismatch:
            self.state = None
            return False
        finally:
            self.counts = counts
        return True

    def jump(self, holder: str, pair: int) -> None:
        if self.state is None:
            self.reset()
        setattr(self.env.unwrapped, holder, int(pair) // self.mdp.num_actions + self.first_state)
        self.step(int(pair))

    def step(self, pair: int) -> None:
        mdp, rows, action = self.mdp, self.mdp.outcomes[0], pair % self.mdp.num_actions
        self.tries.flat[pair] += 1
        try:
            obs, reward, terminated, truncated, _ = self.env.step(self.first_action + action)
        except Exception as error:
            if not self.masked:  # With a mask, an env may forbid more than its model does.
                raise Mismatch(f"{checks.pair(pair, mdp.num_actions)} raised {error!r:.200}") from error
            self.state = None
            return
        state = None if terminated else self.index(obs, mdp.num_states)
        entries = slice(rows.indptr[pair], rows.indptr[pair + 1])
        fits = mdp.terminal[rows.indices[entries]] if state is None else rows.indices[entries] == state
        fits &= _same_reward(_rewards(mdp, pair, entries), reward)
        self.seen[entries] |= fits
        chances = (rows.data[entries] * fits).cumsum()
        if not chances[-1]:
            outcome = f"{'ended the episode' if state is None else f'led to state {state}'} and paid {float(reward):g}"
            raise Mismatch(f"{checks.pair(pair, mdp.num_actions)} {outcome}, which the model rules out")
        if len(chances) > 1:  # Where several entries fit, a draw among them keeps each at its own probability.
            entry = chances.searchsorted(self.rng.random() * chances[-1], "right")
            self.counts.setdefault(pair, np.zeros(len(chances)))[entry] += 1
        self.state = None if truncated else state

    def check_frequencies(self) -> None:
        """Of each pair alone, and of all those together that list the same probabilities."""
        rows = self.mdp.outcomes[0]
        listed = {pair: rows.data[rows.indptr[pair] : rows.indptr[pair + 1]] for pair in self.counts}
        groups: dict[Hashable, list[int]] = defaultdict(list)
        for pair, probabilities in listed.items():
            groups[pair].append(pair)
            groups[probabilities.tobytes()].append(pair)
        tests = 2 * sum(map(len, listed.values()))
        for pairs in groups.values():
            counts, probabilities = np.sum([self.counts[pair] for pair in pairs], axis=0), listed[pairs[0]]
            if (entry := _unlikely(counts, probabilities, tests)) is not None:
                where = checks.pair(pairs[0], self.mdp.num_actions) + (" and the like" if len(pairs) > 1 else "")
                seen = f"came in {counts[entry]:.0f} of {counts.sum():.0f} steps"
                raise Mismatch(f"in {where}, an outcome with the probability {probabilities[entry]:.3g} {seen}")


class _Kinds:
    """The reachable outcomes by their reward and whether they end the episode. A goal may be one in a million."""

    def __init__(self, trial: _Trial, starts: Array) -> None:
        self.trial, mdp, rows = trial, trial.mdp, trial.mdp.outcomes[0]
        self.pair = pair = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
        origin, real = pair // mdp.num_actions, (rows.data > 0) & mdp.allowed.ravel()[pair]
        self.graph = sparse.csr_array((rows.data[real], (origin[real], rows.indices[real])), (len(starts),) * 2)
        self.playing = np.isfinite(steps_to(self.graph.T, starts)) & ~mdp.terminal
        real &= self.playing[origin]
        self.rewards, ranks = np.unique(_rewards(mdp, pair, slice(None)), return_inverse=True)
        self.kind = np.where(real, 2 * ranks + mdp.terminal[rows.indices], -1)
        kinds = trial.rng.permutation(np.unique(self.kind[real]))
        self.wanted = kinds[np.argsort(kinds % 2 == 0, kind="stable")][:KINDS]  # Endings first.

    def pairs_to_try(self) -> Array:
        """Some for each kind, and then any."""
        rng, pairs = self.trial.rng, np.flatnonzero(self.trial.mdp.allowed & self.playing[:, None])
        each_kind = [rng.choice(self.pair[self.kind == one], 20) for one in self.wanted]
        return np.concatenate([*each_kind, np.resize(rng.permutation(pairs), min(JUMPS, 100 * len(pairs)))])

    def routes(self, *, must_arrive: bool) -> Iterator[Array]:
        """For each step until every kind was seen: [S,A], the chance to get nearer to one that was not."""
        mdp, rows, seen = self.trial.mdp, self.trial.mdp.outcomes[0], self.trial.seen
        origin = self.pair // mdp.num_actions
        for kind in self.wanted:
            if seen[goals := np.flatnonzero(self.kind == kind)].any():
                continue
            distance = steps_to(self.graph, np.bincount(origin[goals], minlength=mdp.num_states) > 0)
            nearer = (self.kind == kind) | ((self.kind >= 0) & (distance[rows.indices] < distance[origin]))
            route = np.bincount(self.pair, rows.data * nearer, mdp.allowed.size).reshape(mdp.allowed.shape)
            for _ in range(ROUTE_STEPS):
                yield route
                if seen[goals].any():
                    break
            else:
                if not must_arrive:
                    return
                outcome = "ends the episode and " * (kind % 2) + f"pays {self.rewards[kind // 2]:g}"
                raise Unseen(f"no trial reached a step that {outcome}, and a wrapper may change it; drop the wrapper")


def _unlikely(counts: Array, probabilities: Array, tests: int) -> int | None:
    """An outcome that came too often or too seldom, by Chernoff's bound: P ≤ 2 exp(−n KL(frequency ‖ p))."""
    frequency, p = counts / counts.sum(), np.minimum(probabilities, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = [np.where(x > 0, x * np.log(x / y), 0) for x, y in ((frequency, p), (1 - frequency, 1 - p))]
    surprise = counts.sum() * (terms[0] + terms[1])
    return int(surprise.argmax()) if surprise.max() > np.log(2 * tests / FALSE_ALARM) else None


def _rewards(mdp: FiniteMDP, pair: Array | int, entries: slice) -> Any:
    by_entry = mdp.outcomes[1]
    return mdp.rewards.ravel()[pair] if by_entry is None else by_entry[entries]


def _same_reward(listed: Any, paid: Any) -> Any:
    return abs(listed - float(paid)) <= REWARD_TOLERANCE * abs(float(paid)) + 1e-12


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)
