"""Feeds a buffer transitions that can be told apart, and verifies what it gives back."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from rlframe.interfaces.buffer import Buffer
from rlframe.interfaces.context import Context
from rlframe.interfaces.records import Array, Sample, Sequences, Transition
from rlframe.spaces import Actions, Observations
from rlframe.testing.verdict import require

ENVS, ACTIONS, GAMMA = 3, 4, 0.5
VECTOR, IMAGE = spaces.Box(-np.inf, np.inf, (2,)), (1, 8, 8)


@dataclass
class Step:
    before: int
    after: int
    """The numbers of its two observations. No observation occurs twice, and none has the number 0."""
    reward: float
    terminated: bool
    truncated: bool
    successor: "Step | None" = None
    sequel: "Step | None" = None
    """Its env's next step, in whatever episode."""


def _obs(numbers: Array) -> Array:
    return np.stack([numbers, -numbers], axis=-1).astype(np.float32)


def _mask(numbers: Array) -> Array:
    return np.asarray(np.arange(ACTIONS) != (numbers[..., None] + 1) % ACTIONS)


@dataclass(frozen=True)
class Form:
    """The spaces in which a buffer is shown the steps. A history itself has vectors and discrete actions."""

    images: bool = False
    continuous: bool = False
    masked: bool = False

    def context(self, seed: int) -> Context:
        return Context(
            observations=Observations(spaces.Box(0, 255, IMAGE, np.uint8) if self.images else VECTOR),
            actions=Actions(spaces.Box(-1, 1, (1,)) if self.continuous else spaces.Discrete(ACTIONS)),
            num_envs=ENVS,
            steps=1000,
            seed=np.random.SeedSequence(seed),
            masked=self.masked,
        )

    def shown(self, obs: Array) -> Array:
        """An image has the two bytes of the number in turn."""
        if not self.images:
            return obs
        digits = np.stack(np.divmod(obs[:, 0], 256), axis=-1).astype(np.uint8)
        return np.tile(digits, np.prod(IMAGE) // 2).reshape(-1, *IMAGE)

    def read(self, obs: Array) -> Array:
        if not self.images or obs.shape[-3:] != IMAGE:
            return obs
        return _obs(256.0 * obs[..., 0, 0, 0] + obs[..., -1, -1, -1])

    def shown_action(self, action: Array) -> Array:
        return (action[:, None] / ACTIONS).astype(np.float32) if self.continuous else action

    def read_action(self, action: Array) -> Array:
        return action[..., 0] * ACTIONS if self.continuous and action.shape[-1] == 1 else action


FORMS = [Form(images, continuous) for images in (False, True) for continuous in (False, True)]


class History:
    def __init__(self, seed: int, form: Form) -> None:
        self.seed, self.form, self.masked, self.rng = seed, form, form.masked, np.random.default_rng(seed)
        self.steps: list[Step] = []
        self.running: list[Step | None] = [None] * ENVS
        self.latest: dict[int, Step] = {}
        self.index: dict[float, int] = {}
        """From the number of an observation to the step that began with it."""

    def feed(self, buffer: Buffer, *, uneven: bool = False, ends: bool = False, with_extras: bool = False) -> None:
        """One step. With ``uneven`` an env may sit it out, or lose its episode as in a resume."""
        envs = np.arange(ENVS)
        if uneven and self.rng.random() < 0.4:
            envs = np.delete(envs, self.rng.integers(ENVS))
        if uneven and self.rng.random() < 0.2 and (cut := self.running[0]):
            buffer.truncate(np.array([0]))
            cut.truncated, self.running[0] = True, None
        steps = [self._step(env, ends) for env in envs.tolist()]
        before, after = np.array([(step.before, step.after) for step in steps]).T
        flags = np.array([step.terminated for step in steps]), np.array([step.truncated for step in steps])
        mask, next_mask = (_mask(before), _mask(after)) if self.masked else (None, None)
        rewards = np.array([step.reward for step in steps])
        obs, next_obs = self.form.shown(_obs(before)), self.form.shown(_obs(after))
        action, extras = self.form.shown_action(before % ACTIONS), {"number": before} if with_extras else {}
        buffer.add(Transition(obs, action, rewards, next_obs, *flags, envs, mask, next_mask, extras))

    def _step(self, env: int, ends: bool) -> Step:
        last, fresh = self.running[env], 2 * len(self.steps) + 1
        terminated, truncated = (self.rng.random(2) < 0.13).tolist()
        step = Step(last.after if last else fresh, fresh + 1, self.rng.uniform(1, 2), terminated or ends, truncated)
        if last:
            last.successor = step
        if env in self.latest:
            self.latest[env].sequel = step
        self.latest[env] = step
        self.running[env] = None if step.terminated or step.truncated else step
        self.index[step.before] = len(self.steps)
        self.steps.append(step)
        return step

    def identify(self, obs: Array) -> Array:
        """The position in ``steps`` of each row of ``obs``."""
        obs = self.form.read(obs)
        found = np.array([self.index.get(number, -1) for number in obs[:, 0].tolist()])
        require(
            (found >= 0).all() and np.array_equal(obs[:, 0], -obs[:, 1]),
            f"it gave the observation {obs[found.argmin()]}, with which no added transition began",
            "a draw lands on an empty slot, or on one that holds only the final observation of an episode",
        )
        return found

    def verify_sample(self, sample: Sample, size: int, n_step: int, *, wrapped: bool = False) -> Array:
        """Returns which steps were drawn."""
        sample = sample._replace(**self._read(sample))
        shapes = {name: np.shape(array) for name, array in sample._asdict().items() if array is not None}
        del shapes["extras"]
        wanted = dict.fromkeys(("action", "reward", "discount", "weight", "slot"), (size,))
        wanted_all = wanted | dict.fromkeys(("obs", "next_obs"), (size, 2))
        wanted_all |= dict.fromkeys(("mask", "next_mask") if self.masked else (), (size, ACTIONS))
        require(shapes == wanted_all, f"a sample has the shapes {shapes}", f"they should be {wanted_all}")
        require(((sample.weight > 0) & np.isfinite(sample.weight)).all(), "a weight is 0 or not finite", "0 priority")
        drawn = self.identify(sample.obs)
        for row, position in enumerate(drawn.tolist()):
            window = [self.steps[position]]
            while len(window) < n_step and (successor := window[-1].successor):
                window.append(successor)
            self._verify_window(window, sample, row, n_step, wrapped)
        self._verify_columns(sample.obs, sample.next_obs, sample.action, sample.mask, sample.next_mask)
        return drawn

    def verify_sequences(self, sequences: Sequences, shape: tuple[int, int], *, run_on: bool) -> None:
        steps, valid = replace(sequences.steps, **self._read(sequences.steps)), sequences.valid
        found = {name: array.shape[:2] for name, array in (steps.arrays() | {"valid": valid}).items()}
        require(set(found.values()) == {shape}, f"sequences have the shapes {found}", f"each should begin with {shape}")
        drawn = self.identify(steps.obs.reshape(-1, 2)).reshape(shape)
        for column in range(shape[1]):
            wanted: Step | None = self.steps[drawn[0, column]]
            for t in range(shape[0]):
                step = self.steps[drawn[t, column]]
                require(
                    valid[t, column] == (wanted is not None) and (wanted is None or wanted is step),
                    f"with {run_on=}, row {t} of a sequence is not the step that comes next, or `valid` is wrong there",
                    "it takes the next slot, which is another env's; or it stops at the wrong place",
                )
                require(
                    (steps.terminated[t, column], steps.truncated[t, column] or step.terminated)
                    == (step.terminated, step.successor is None),
                    f"in row {t} of a sequence, terminated or truncated is wrong",
                    "a step without a successor in the buffer is truncated, unless it terminated",
                )
                wanted = wanted and (wanted.sequel if run_on else wanted.successor)
        self._verify_columns(steps.obs, steps.next_obs, steps.action, steps.mask, steps.next_mask)

    def _read(self, steps: Sample | Transition) -> dict[str, Any]:
        obs, next_obs = self.form.read(steps.obs), self.form.read(steps.next_obs)
        return {"obs": obs, "next_obs": next_obs, "action": self.form.read_action(steps.action)}

    def _verify_window(self, window: list[Step], sample: Sample, row: int, n_step: int, wrapped: bool) -> None:
        last, count, discount = window[-1], len(window), float(sample.discount[row])
        reward = sum(GAMMA**k * step.reward for k, step in enumerate(window))
        if wrapped and not (last.terminated or last.truncated):
            cause = "a window or a successor crosses the ring's write position, and takes in an older transition"
        elif count < n_step or last.terminated or last.truncated:
            cause = "a window runs past the end of an episode, or next_obs there is the next episode's first"
        else:
            cause = "steps of different envs are mixed, or the rewards of a window are not discounted by gamma**k"
        what = f"a window of {count} step{'s' * (count > 1)}"
        found = sample.reward[row]
        require(abs(found - reward) < 1e-4, f"{what} has the reward {found:.5g}, not {reward:.5g}", cause)
        if last.terminated:
            cause = "it bootstraps after termination; the discount is 0 there, also if the step is truncated too"
        else:
            require(sample.next_obs[row, 0] == last.after, f"{what} has the wrong next_obs", cause)
            cause = "the discount should be gamma**k for the k steps of the window, also where k is less than n_step"
            if discount == 0 and last.truncated:
                cause = "a time limit is taken for an end; only termination zeroes the discount"
        right = 0 if last.terminated else GAMMA**count
        require(abs(discount - right) < 1e-6, f"{what} has the discount {discount:g}, not {right:g}", cause)

    def _verify_columns(
        self, obs: Array, next_obs: Array, action: Array, mask: Array | None, next_mask: Array | None
    ) -> None:
        cause = "the columns are written or read at different positions"
        require(np.array_equal(action, obs[..., 0] % ACTIONS), "an action belongs to another step", cause)
        for given, seen in ((mask, obs), (next_mask, next_obs)) if self.masked else ():
            right = given is not None and np.array_equal(given, _mask(seen[..., 0]))
            require(right, "an action mask is missing, or belongs to another step", cause)

    def verify_rollout(self, rollout: Transition, shape: tuple[int, int], first: int) -> None:
        """``first`` is the position of the first step since the last drain."""
        rollout = replace(rollout, **self._read(rollout))
        found = {name: array.shape[:2] for name, array in rollout.arrays().items()}
        require(set(found.values()) == {shape}, f"drain gave the shapes {found}", f"each should begin with {shape}")
        drawn = self.identify(rollout.obs.reshape(-1, 2))
        require(
            drawn.min() >= first and len(set(drawn.tolist())) == len(drawn),
            "drain gave a step twice",
            "it does not empty the buffer, or pads an env that took fewer steps",
        )
        for (t, n), position in zip(np.ndindex(shape), drawn.tolist(), strict=True):
            step = self.steps[position]
            require(
                np.isclose(rollout.reward[t, n], step.reward)
                and rollout.next_obs[t, n, 0] == step.after
                and rollout.terminated[t, n] == step.terminated
                and rollout.truncated[t, n] >= step.truncated,
                f"in row {t} the reward, next_obs or a flag is not that of the step",
                "the columns are out of line, a time limit is stored as termination, or truncate does nothing",
            )
            if t + 1 < shape[0] and not step.terminated:
                follows = rollout.obs[t + 1, n, 0] == step.after
                require(
                    follows != rollout.truncated[t, n],
                    f"row {t + 1} {'follows' if follows else 'does not follow'} row {t}, against its truncated flag",
                    "steps are not sorted by transition.env, or the seam between two envs is not marked as truncated",
                )
        self._verify_columns(rollout.obs, rollout.next_obs, rollout.action, rollout.mask, rollout.next_mask)
