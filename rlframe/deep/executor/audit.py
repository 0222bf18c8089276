"""Compares a replay with an eager call from the same state.

Kernels round differently, and an argmax, the edge of a ReLU or Adam's division can blow that up to any size.
So no tolerance for a whole call is both tight and safe. A tight one only raises suspicion. The verdict comes
from stepping through the tape, where every kernel gets the very inputs that torch's had and nothing can grow.
"""

from contextlib import nullcontext, suppress
from itertools import chain, compress, repeat
from typing import Any

import torch
from torch import Tensor

from rlframe.deep.executor.native.program import Program
from rlframe.deep.executor.randomness import GeneratorScope
from rlframe.deep.executor.recording import Operation, moved, storage, tensors, whole
from rlframe.deep.executor.tape import Tape
from rlframe.deep.torch_internals import schema

TOLERANCE = 1e-3
"""As a share of a tensor's largest element or, where it is changed in place, of the largest change."""
_NEGLIGIBLE = 1e-6
"""In a result, such as a mean of standardised advantages, which is nothing but rounding."""
_SHAKE = 1e-5
"""Inputs are disturbed by this share, about a hundred roundings, to see how much an operation amplifies it."""


class Audit:
    """Made just after the eager call. ``changed`` is the memory that it wrote to, with what that held before."""

    def __init__(
        self, result: Any, changed: list[tuple[Tensor, Tensor]], generator: torch.Generator, stream: Tensor
    ) -> None:
        self.results = {name: value.clone() for name, value in _named(result).items()}
        self.changed = [(memory, before, memory.clone()) for memory, before in changed]
        self.generator, self.streams = generator, (stream, generator.get_state())

    def restore(self, *, after: bool = False) -> None:
        """Go back to the state before the eager call, or after it."""
        for memory, *contents in self.changed:
            memory.copy_(contents[after])
        self.generator.set_state(self.streams[after])

    def difference(self, result: Any) -> str | Tensor | None:
        """After a replay, the first thing that is not as the eager call left it: a result, or an element of state."""
        results = _named(result)
        for name in self.results | results:
            got, wanted = results.get(name), self.results.get(name)
            if got is None or wanted is None or (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
                return name
            if _apart(got, wanted, slack=_NEGLIGIBLE) is not None:
                return name
        for memory, before, wanted in self.changed:
            if (index := _apart(memory, wanted, before)) is not None:
                return memory[index]
        return None if torch.equal(self.generator.get_state(), self.streams[1]) else "the random stream"

    def fault(self, tape: Tape) -> str | None:
        """What is wrong with a tape of the same operations as the eager call's; None if it only rounds differently."""
        self.restore()
        programs = [Program(works) for _, works in tape.steps]
        for (operation, _), program, used in zip(tape.steps, programs, tape.used, strict=True):
            if not _step(operation, program, used, self.generator):
                return f"the executor's kernel for {operation.name} is wrong"
        if self.difference(tape.result) is not None:
            return "the executor rearranged its operations wrongly"
        # Fusing changes no rounding, so here too nothing can grow.
        self.restore()
        for program in programs:
            program.run()
        unfused = Audit(
            tape.result, [(memory, before) for memory, before, _ in self.changed], self.generator, self.streams[0]
        )
        self.restore()
        for block in tape.blocks:  # What the steps left there must not stand in for a value that is missing.
            block.fill_(255)  # type: ignore[attr-defined]
        tape()
        return None if unfused.difference(tape.result) is None else "the executor fused its kernels wrongly"


def _named(result: Any) -> dict[str, Tensor]:
    if isinstance(result, dict):
        return {f"the result {key!r}": torch.as_tensor(value) for key, value in result.items()}
    return {} if result is None else {"the result": result}


def _apart(got: Tensor, wanted: Tensor, before: Tensor | float = 0.0, slack: float = 0.0) -> int | None:
    """The index of an element that differs by more than rounding. Where torch has NaN, anything goes."""
    if torch.equal(got, wanted):
        return None
    if wanted.is_floating_point():
        size = _largest(wanted - before)
        rounding = wanted.abs().nan_to_num_(0, 0).mul_(4 * torch.finfo(wanted.dtype).eps)
        excess = (got - wanted).abs_().sub_(rounding)
        if float(excess.max()) <= (limit := TOLERANCE * size + slack):
            return None
        wrong = (excess > limit) | (got.isnan() & ~wanted.isnan())
    else:
        wrong = got != wanted
    return int(wrong.flatten().nonzero()[0]) if wrong.any() else None


def _largest(tensor: Tensor) -> float:
    return float(tensor.abs().nan_to_num_(0, 0).max()) if tensor.numel() else 0.0


def _step(operation: Operation, program: Program, used: list[bool], generator: torch.Generator) -> bool:
    """Whether the kernel agrees with torch's. It leaves torch's outcome, for the next step."""
    stream, given = generator.get_state(), _copied(operation)

    def outputs(done: Operation) -> list[Tensor]:
        fresh = not schema(done.function).is_mutable and "empty" not in done.name
        return done.changes + list(compress(tensors(done.result), used if fresh else ()))

    def in_torch(shake: torch.Generator | None = None) -> list[tuple[Tensor, Tensor | float]]:
        """Each output, and what it was before."""
        copy = _copied(given, shake)
        befores = [tensor.clone() for tensor in copy.changes]
        with GeneratorScope(torch.Generator().set_state(stream)) if operation.random else nullcontext():
            copy.result = copy.function(*copy.args, **copy.kwargs)
        return list(zip(outputs(copy), chain(befores, repeat(0.0)), strict=False))

    torchs = in_torch()
    program.run()
    for index, (got, (wanted, before)) in enumerate(zip(outputs(operation), torchs, strict=True)):
        if (apart := _apart(got, wanted, before) is not None) and got.is_floating_point():
            # Where terms cancel, the error is in proportion to the terms and not to what is left of them.
            terms = [x.abs().nan_to_num_(0, 0) for x in given.inputs if x.is_floating_point()]
            sizes = (_largest(x) + float(x.sum()) / got.numel() for x in terms if x.numel() > 1 or got.numel() == 1)
            slack = 4 * torch.finfo(got.dtype).eps * max(sizes, default=0) + 1e-30
            for seed in range(4):
                with suppress(RuntimeError):  # A disturbed input may be outside the operation's domain.
                    shaken, start = in_torch(torch.Generator().manual_seed(seed))[index]
                    slack += _largest((shaken - start) - (wanted - before))
            apart = _apart(got, wanted, before, slack) is not None
        if apart:
            return False
        got.copy_(wanted)
    return True


def _copied(operation: Operation, shake: torch.Generator | None = None) -> Operation:
    """Its arguments on new memory, with the same strides and overlaps."""
    copies = {storage(tensor): whole(tensor).clone() for tensor in operation.inputs}
    for copy in copies.values():
        if shake and copy.is_floating_point():
            copy *= 1 + _SHAKE * torch.randn(copy.shape, generator=shake, device="cpu")
    arguments = Operation(operation.function, operation.args, operation.kwargs)
    return arguments.map(lambda tensor: moved(tensor, copies[storage(tensor)].untyped_storage()))
