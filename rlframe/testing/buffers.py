"""Checks of a buffer: all that comes out is traced back to what went in."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from rlframe.interfaces.buffer import Buffer, BufferSpec, ReplayBuffer, ReplayBufferSpec
from rlframe.interfaces.records import Array, Sample
from rlframe.interfaces.state import capture, restore
from rlframe.run import store
from rlframe.testing.history import ENVS, FORMS, GAMMA, History
from rlframe.testing.holdings import snapshot
from rlframe.testing.verdict import Case, accepted, attributes, differences, require, where_possible

CAPACITY = 23
"""Neither a power of two nor a multiple of the number of envs."""
DRAWS = 20_000
SIGMAS = 6
"""How far a count may lie from its expectation. A sound buffer fails once in 10^7 seeds."""


def cases(spec: BufferSpec) -> list[Case]:
    if not isinstance(spec, ReplayBufferSpec):
        return [
            Case("order", order),
            Case("uneven_envs", partial(order, uneven=True), "order"),
            Case("state", state, "order"),
            Case("extras", extras, "order"),
        ]
    fields = type(spec).model_fields
    listed = [Case("samples", samples), Case("state", state, "samples"), Case("distribution", distribution, "samples")]
    if "n_step" in fields:
        listed.append(Case("n_step", partial(samples, n_step=3), "samples"))
    if "capacity" in fields:
        listed.append(Case("wrap_around", wrap_around, "n_step" if "n_step" in fields else "samples"))
    listed += [Case("priorities", priorities, "distribution"), Case("extras", extras, "samples")]
    return [*listed, Case("sequences", sequences, "samples")]


def _build(spec: BufferSpec, history: History, **options: Any) -> Any:
    return where_possible(spec, **{"capacity": 1000} | options).build(history.form.context(history.seed))


def _history(spec: BufferSpec, seed: int, *, masked: bool = False) -> History:
    """In the first spaces that the buffer takes, and with masks only if it takes those."""
    forms = [replace(form, masked=True) for form in FORMS if masked and not form.continuous] + FORMS
    return History(seed, next(accepted(lambda form: _build(spec, History(seed, form)), forms)))


def order(spec: BufferSpec, seed: int, uneven: bool = False) -> None:
    history, steps = _history(spec, seed, masked=uneven), 8
    buffer = _build(spec, history)
    for _ in range(3):
        first = len(history.steps)
        while len(buffer) < steps * ENVS:
            history.feed(buffer, uneven=uneven)
            added = len(history.steps) - first
            require(len(buffer) == added, f"len is {len(buffer)} after {added} transitions", _MISCOUNTED)
        history.verify_rollout(buffer.drain(steps), (steps, ENVS), first)


_MISCOUNTED = "len should count transitions over all envs, and drain should empty the buffer"


def samples(spec: BufferSpec, seed: int, n_step: int = 1) -> None:
    for uneven in False, True:
        history = _history(spec, seed, masked=uneven)
        buffer = _build(spec, history, n_step=n_step)
        for step in range(30):
            history.feed(buffer, uneven=uneven)
            if step >= n_step + 4:
                history.verify_sample(buffer.sample(32, GAMMA), 32, n_step)
        added = len(history.steps)
        require(0 < len(buffer) <= added, f"len is {len(buffer)} after {added} transitions", "len miscounts")


def extras(spec: BufferSpec, seed: int) -> str | None:
    """A buffer may leave them out, since an agent that has any then says so. It must not mix them up."""
    history = _history(spec, seed)
    buffer = _build(spec, history, capacity=CAPACITY, n_step=3)
    for _ in range(30):
        history.feed(buffer, with_extras=True)
    steps = buffer.sample(64, GAMMA) if isinstance(buffer, ReplayBuffer) else buffer.drain(30)
    if not steps.extras:
        return "it leaves out `transition.extras`, so agents that have extras cannot use it"
    right = np.array_equal(steps.extras["number"], history.form.read(steps.obs)[..., 0])
    require(right, "an extra belongs to another step", "extras go with `obs`: in a window, they are the first step's")
    return None


def sequences(spec: BufferSpec, seed: int) -> None:
    """A buffer need not give any, since an agent with a memory then says so."""
    history = _history(spec, seed, masked=True)
    buffer = _build(spec, history, capacity=2 * CAPACITY)
    for step in range(40) if type(buffer).sequences is not ReplayBuffer.sequences else ():
        history.feed(buffer, uneven=step > 10)
        for run_on in False, True:
            history.verify_sequences(buffer.sequences(8, 5, run_on=run_on), (5, 8), run_on=run_on)


def wrap_around(spec: BufferSpec, seed: int) -> None:
    for n_step in (1, 3) if "n_step" in type(spec).model_fields else (1,):
        history = _history(spec, seed)
        buffer = _build(spec, history, capacity=CAPACITY, n_step=n_step)
        for step in range(50):
            history.feed(buffer, uneven=step > 25)
            require(len(buffer) <= CAPACITY, f"len is {len(buffer)} at capacity={CAPACITY}", "len keeps counting")
            if step >= n_step + 4:
                drawn = history.verify_sample(buffer.sample(64, GAMMA), 64, n_step, wrapped=True)
        require(
            drawn.max() >= 2 * CAPACITY,
            "long after the buffer was full, only its first transitions are drawn",
            "the write position does not wrap around",
        )


def state(spec: BufferSpec, seed: int) -> None:
    def go_on(buffer: Buffer, history: History) -> list[Any]:
        seen: list[Any] = [len(buffer)]
        for _ in range(8):
            history.feed(buffer)
            if isinstance(buffer, ReplayBuffer):
                seen.append((sample := buffer.sample(16, GAMMA))._asdict())
                buffer.prioritize(sample.slot, np.abs(sample.reward) + 0.1)
        return [*seen, buffer.drain(8).arrays()] if hasattr(buffer, "drain") else seen

    for steps in 0, 5, 20:
        histories = _history(spec, seed), _history(spec, seed)
        kept, saved = (_build(spec, history, capacity=CAPACITY, n_step=3) for history in histories)
        for history, buffer in zip(histories, (kept, saved), strict=True):
            for _ in range(steps):
                history.feed(buffer)
            if steps and isinstance(buffer, ReplayBuffer):
                buffer.prioritize(buffer.sample(4, GAMMA).slot, np.arange(1.0, 5.0))
        restored = _build(spec, _history(spec, seed + 1), capacity=CAPACITY, n_step=3)
        with TemporaryDirectory() as folder:
            store.save(Path(folder, "state"), "buffer", capture(saved, "buffer"))
            restore(restored, store.load(Path(folder, "state"), "buffer"))
            apart = attributes(differences(snapshot(saved), snapshot(restored)))
            for history, buffer in zip(histories, (kept, restored), strict=True):
                for _ in range(5):  # Enough for a whole n-step window.
                    history.feed(buffer)
            unequal = differences(go_on(kept, histories[0]), go_on(restored, histories[1]))
        require(
            not unequal,
            f"a buffer saved after {steps} steps and loaded goes on differently"
            + (f"; not restored: {apart}" if apart else ""),
            "state_dict leaves something out, such as the write position or the generator, or it draws unseeded",
        )


def _filled(spec: BufferSpec, seed: int) -> tuple[History, ReplayBuffer]:
    """Partly full, and every episode has ended, so nothing waits for its successor."""
    history = _history(spec, seed)
    buffer = _build(spec, history, capacity=CAPACITY, n_step=1)
    for step in range(6):
        history.feed(buffer, ends=step == 5)
    return history, buffer


def _draw(history: History, buffer: ReplayBuffer) -> tuple[Array, Array, Sample]:
    """How often each transition was drawn, its mean weight, and the sample."""
    sample = buffer.sample(DRAWS, GAMMA)
    drawn = history.identify(sample.obs)
    counts = np.bincount(drawn, minlength=len(history.steps))
    return counts, np.bincount(drawn, sample.weight, len(counts)) / np.maximum(counts, 1), sample


def _require_uniform(counts: Array, weights: Array, when: str, cause: str) -> None:
    share = counts * weights / (counts @ weights)
    spread = np.sqrt(np.maximum(counts, 1)) * weights / (counts @ weights)
    worst = int(np.abs(share - 1 / len(counts)).argmax())
    require(
        counts.all() and (np.abs(share - 1 / len(counts)) <= SIGMAS * spread).all(),
        f"{when}, transition {worst} of {len(counts)} has {share[worst]:.1%} of the weight in {DRAWS:,} draws",
        cause,
    )


def distribution(spec: ReplayBufferSpec, seed: int) -> None:
    counts, weights, _ = _draw(*_filled(spec, seed))
    if spec.uniform:
        cause = "the range of the draw is off by one; a buffer that means to be biased declares `uniform = False`"
        _require_uniform(counts, weights, "before any priority is set", cause)


def priorities(spec: ReplayBufferSpec, seed: int) -> None:
    history, buffer = _filled(spec, seed)
    if type(buffer).prioritize is ReplayBuffer.prioritize:
        return
    high = np.arange(len(history.steps)) % 2 == 1
    sample = _draw(history, buffer)[2]
    buffer.prioritize(sample.slot, np.where(high[history.identify(sample.obs)], 3.0, 1.0))
    counts, weights, sample = _draw(history, buffer)
    more, lighter = counts[high].mean() / counts[~high].mean(), weights[~high].mean() / weights[high].mean()
    noise = 1 + SIGMAS * 2.5 / np.sqrt(DRAWS)
    seen = f"errors of 3 are drawn {more:.2f} times as often as errors of 1"
    require(more > noise, seen, "prioritize does not reach the slots that were sampled")
    require(
        1 - 1e-6 <= lighter <= more * noise,
        f"{seen}, and weigh {1 / lighter:.2f} times as much",
        "the weights should be proportional to p^−β, with β between 0 and 1",
    )
    if spec.uniform:
        buffer.prioritize(sample.slot, np.full(DRAWS, 2.0))
        counts = _draw(history, buffer)[0]
        cause = "a priority is taken from the weighted error, or builds on the old one; it follows from the error alone"
        _require_uniform(counts, np.ones(len(counts)), "after equal errors for all", cause)
