"""An ensemble of networks as a model. From an observation and an action, each member learns

    numbers in the next observation   their standardised change, by squared error
    choices in it, and the mask       their distribution, by cross-entropy
    the reward                        its standardised mean, by squared error
    termination                       its chance p, by cross-entropy

The next observation is learned only from steps that do not terminate, so r + γ(1 − p)V(s') is the
right expectation. Row i of a batch goes to member i mod E, which therefore sees a rollout through.
"""

import math
from collections.abc import Iterator
from itertools import accumulate, pairwise

import numpy as np
import torch
from gymnasium import spaces
from scipy.special import expit
from torch import Tensor, nn
from torch.nn.functional import softplus

from rlframe import Array, Context, InputError, Metrics, NetworkShape, Outcome, Transition
from rlframe.deep import inference
from rlframe.planning import DeepModel, Examples

from .ensemble_spec import Ensemble

MAX_OBSERVATION = 4096
HELD_OUT = 512
"""The error is measured on this many of the newest held-out steps."""
REWARD, ENDING = -2, -1
"""The last columns of an output. Before them come the flat observation and the mask."""


def _kinds(context: Context) -> Iterator[tuple[str, int]]:
    """What each run of an output's columns holds, and its width."""
    for part in context.observations.parts:
        if part.one_hot:
            yield from (("choice", count) for count in part.counts)
        else:
            yield "flags" if part.counts else "numbers", part.width
    if context.masked:
        yield "flags", context.actions.n


def column_loss(kind: str, output: Tensor, target: Tensor) -> Tensor:
    """From [B,K] to [B]. A choice counts as one quantity, and so does each number or flag."""
    if kind == "choice":
        return -(output.log_softmax(1) * target).sum(1)
    return ((output - target).square() if kind == "numbers" else softplus(output) - output * target).sum(1)


class EnsembleModel(DeepModel):
    policy_attributes = (*DeepModel.policy_attributes, "shift", "scale")
    transient = (*DeepModel.transient, "blocks", "is_number", "low", "high")

    def __init__(self, spec: Ensemble, context: Context) -> None:
        observations = context.observations
        if observations.size > MAX_OBSERVATION:
            problem = f"predicts at most {MAX_OBSERVATION:,} numbers, but an observation has {observations.size:,}"
            raise InputError(("agent.model", problem))
        self.spec, self.draws, self.steps = spec, spec.members, 0
        kinds, widths = zip(*_kinds(context), strict=True)
        self.blocks = tuple(zip(kinds, (0, *accumulate(widths)), accumulate(widths), strict=False))
        self.is_number = np.repeat([*(kind == "numbers" for kind in kinds), True, False], [*widths, 1, 1])
        self.shift, self.scale = np.zeros(len(self.is_number), np.float32), np.ones(len(self.is_number), np.float32)
        bounds = spaces.flatten_space(observations.space)
        assert isinstance(bounds, spaces.Box)
        with np.errstate(over="ignore"):  # Some envs write "no bound" as the largest float64.
            self.low, self.high = (
                (x - observations.origin.ravel()).astype(np.float32) for x in (bounds.low, bounds.high)
            )
        super().__init__(context)
        self._predict = self.executor.compile("predict", self._outputs)
        if context.learning:
            self.training, self.held_out = Examples(spec.capacity), Examples(HELD_OUT)
            lr = torch.tensor(spec.lr, device=self.device)
            self.optimizer = spec.optimizer.build([*self.module.parameters()], lr, None)
            self._update = self.executor.compile("update", self._descend)
            self._measure = self.executor.compile("measure", self._errors)

    def networks(self) -> nn.ModuleList:
        observations, actions = self.context.observations, self.context.actions
        size = actions.n or actions.size
        shape = NetworkShape(observations=observations, outputs=len(self.shift), role="model", action_size=size)
        return nn.ModuleList(self.spec.network.build(shape) for _ in range(self.spec.members))

    def step(self, state: Array, action: Array, rng: np.random.Generator) -> Outcome:
        count, size = len(state), self.context.observations.size
        output = self._predict(self._by_member(state), self._by_member(self._features(action)))
        output = output.reshape(-1, len(self.shift))[:count] * self.scale + self.shift
        after = output[:, :REWARD].copy()
        for kind, start, stop in self.blocks:
            block = after[:, start:stop]
            if kind == "numbers":
                block += state.reshape(count, size)[:, start:stop]
            elif kind == "flags":
                block[:] = block > rng.logistic(size=block.shape)
            else:
                block[:] = (block + rng.gumbel(size=block.shape)).argmax(1)[:, None] == np.arange(stop - start)
        mask = None
        if self.context.masked:
            mask = after[:, size:] > 0
            for start, stop in pairwise(
                (0, *accumulate(self.context.actions.counts))
            ):  # Each coordinate needs a value.
                mask[np.arange(count), start + output[:, size + start : size + stop].argmax(1)] = True
        obs = np.minimum(np.maximum(after[:, :size], self.low), self.high).reshape(state.shape)
        return Outcome(obs, output[:, REWARD], expit(output[:, ENDING]), mask)

    def observe(self, transition: Transition) -> Metrics | None:
        spec, count = self.spec, len(transition)
        obs, after = (x.reshape(count, -1).astype(np.float32) for x in (transition.obs, transition.next_obs))
        after -= obs * self.is_number[: obs.shape[1]]
        masks = [transition.next_mask] if self.context.masked and transition.next_mask is not None else []
        target = np.column_stack([after, *masks, transition.reward, transition.terminated]).astype(np.float32)
        columns = {"obs": transition.obs, "action": self._features(transition.action), "target": target}
        number = self.steps + np.arange(count)
        # Multiples of the golden ratio hold out the right share evenly, and keep time with no env or episode.
        held = (number * (math.sqrt(5) - 1) / 2) % 1 >= 1 - spec.holdout
        for examples, rows in (self.training, ~held), (self.held_out, held):
            if rows.any():
                examples.add(**{name: column[rows] for name, column in columns.items()})
        self.steps += count
        since = number + 1 - spec.warmup_steps
        return self.fit() if ((since >= 0) & (since % spec.train_every == 0)).any() else None

    def fit(self) -> Metrics:
        """One round of training. The units of inputs and outputs change only here."""
        spec, known = self.spec, self.training[:]
        self.normalizer.update(known["obs"])
        self.shift[:] = np.where(self.is_number, known["target"].mean(0, np.float64), 0)
        self.scale[:] = np.where(self.is_number, known["target"].std(0, np.float64) + 1e-6, 1)
        for step in range(spec.gradient_steps):
            self.optimizer.lr.fill_(spec.lr * (1 - step / spec.gradient_steps))
            batch = self.training.sample(self.rng, spec.members, spec.batch_size)
            loss = self._update(batch["obs"], batch["action"], (batch["target"] - self.shift) / self.scale)
        self.ready = True
        return {"model_loss": loss, **self.held_out_errors()}

    def held_out_errors(self) -> dict[str, float]:
        """The members' mean losses on steps that they never trained on."""
        if not (count := len(self.held_out)):
            return {}
        held = self.held_out[np.arange(HELD_OUT) % count]  # Always one shape, so that it is recorded once.
        errors = self._measure(held["obs"], held["action"], (held["target"] - self.shift) / self.scale)
        return {f"model_{name}_error": float(rows[:count].mean()) for name, rows in errors.items()}

    def _features(self, action: Array) -> Array:
        actions = self.context.actions
        if actions.continuous:
            return action
        choices = zip(action.reshape(len(action), -1).T, actions.counts, strict=True)
        return np.hstack([chosen[:, None] == np.arange(count) for chosen, count in choices], dtype=np.float32)

    def _by_member(self, rows: Array) -> Array:
        """[E,B/E,...], filled up with rows that are thrown away again."""
        if spare := -len(rows) % self.spec.members:
            rows = np.resize(rows, (len(rows) + spare, *rows.shape[1:]))
        return rows.reshape(-1, self.spec.members, *rows.shape[1:]).swapaxes(0, 1).astype(np.float32, copy=False)

    def _members(self, obs: Tensor, action: Tensor) -> list[Tensor]:
        return [member(*own) for member, *own in zip(self.module, self.normalizer(obs), action, strict=True)]

    def _outputs(self, obs: Tensor, action: Tensor) -> Tensor:
        with inference(self.module):
            return torch.stack(self._members(obs, action), dim=1)

    def _losses(self, output: Tensor, target: Tensor) -> dict[str, Tensor]:
        """Each [B]. The observation's is the mean over its quantities."""
        parts = [column_loss(kind, output[:, start:stop], target[:, start:stop]) for kind, start, stop in self.blocks]
        quantities = sum(1 if kind == "choice" else stop - start for kind, start, stop in self.blocks)
        return {
            "obs": sum(parts[1:], parts[0]) * ((1 - target[:, ENDING]) / quantities),
            "reward": column_loss("numbers", output[:, REWARD:ENDING], target[:, REWARD:ENDING]),
            "ending": column_loss("flags", output[:, ENDING:], target[:, ENDING:]),
        }

    def _descend(self, obs: Tensor, action: Tensor, target: Tensor) -> Tensor:
        losses = self._losses(torch.cat(self._members(obs, action)), target.flatten(0, 1))
        self.optimizer.minimize(loss := (losses["obs"] + losses["reward"] + losses["ending"]).mean())
        return loss

    def _errors(self, obs: Tensor, action: Tensor, target: Tensor) -> dict[str, Tensor]:
        obs, action, target = (x.expand(self.spec.members, *x.shape) for x in (obs, action, target))
        with inference(self.module):
            losses = self._losses(torch.cat(self._members(obs, action)), target.flatten(0, 1))
        return {name: loss.unflatten(0, (self.spec.members, -1)).mean(0) for name, loss in losses.items()}
