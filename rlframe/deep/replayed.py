"""Replayed sequences as a batch, for an off-policy agent with a memory (Kapturowski et al., 2019).

Each sequence starts from the state that was stored with its first step, and runs on across the ends of episodes. So it
needs no padding, and every step is learned from equally often, however near it is to its episode's start or end.
"""

import math
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from rlframe.deep.off_policy_spec import OffPolicySpec
from rlframe.deep.recurrence import NEXT_STATE, STATE
from rlframe.errors import InputError
from rlframe.interfaces.buffer import ReplayBuffer
from rlframe.interfaces.records import Array, Sample
from rlframe.replay.ring import n_step_windows

PEAK_SHARE = 0.9
"""η: a sequence's error is η times the largest of its steps' errors, plus 1 − η times their mean."""


class Replayed(NamedTuple):
    sample: Sample
    """The steps to learn from, in the order of time. Its ``obs`` holds the whole sequences, [T,B,...]."""
    history: tuple[Array, Array, Array, Array]
    """The sequences' stored states and restarts; then, for each step to learn from, the last one of its n-step window,
    counted from the end of the burn-in, and that one's action and reward."""

    @classmethod
    def draw(cls, buffer: ReplayBuffer, spec: OffPolicySpec) -> "Replayed":
        length, n_step = spec.sequence_length, getattr(spec.buffer, "n_step", 1)
        width = math.ceil(spec.batch_size / length)
        steps, _, weight, slot = buffer.sequences(width, spec.burn_in + length + n_step - 1, run_on=True)
        state, ends = steps.extras.pop(STATE), steps.terminated | steps.truncated
        restart = np.concatenate([np.zeros((1, width), bool), ends[:-1]])

        later, rows = steps.map(lambda array: array[spec.burn_in :]).flat(), np.arange(length * width)
        link = np.where(ends[spec.burn_in :].ravel(), -1, np.arange(len(later)) + width)
        final, _, reward, discount = n_step_windows(rows, link, later.reward, later.terminated, n_step, spec.gamma)
        first, last = later.map(itemgetter(slice(len(rows)))), later.map(itemgetter(final))
        extras = {name: extra for name, extra in first.extras.items() if name != NEXT_STATE}
        weight, masks = np.tile(weight, length), (first.mask, last.next_mask)
        sample = Sample(steps.obs, first.action, reward, last.next_obs, discount, weight, slot, *masks, extras)
        return cls(sample, (state, restart, final, last.extras[NEXT_STATE]))

    def errors(self, of_steps: Array) -> Array:
        """One for each sequence, for its priority."""
        errors = np.abs(of_steps).reshape(-1, len(self.sample.slot))
        return np.asarray(PEAK_SHARE * errors.max(0) + (1 - PEAK_SHARE) * errors.mean(0))


def require_sequences(buffer: ReplayBuffer) -> None:
    """Before the warm-up is spent. Whatever a subclass does in ``sample`` alone would be passed by."""
    nearest = next(each for each in type(buffer).__mro__ if {"sample", "sequences"} & vars(each).keys())
    if "sequences" not in vars(nearest):
        problem = f"a memory learns from sequences, but {nearest.__name__} defines only sample"
        raise InputError(("agent.buffer", f"{problem}; give it the method sequences, or use replay or prioritized"))
