"""A recorded call, and its repetition: arrays in, arrays out."""

import operator
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from rlframe.deep.executor.audit import Audit
from rlframe.deep.executor.randomness import GeneratorScope, global_generator
from rlframe.deep.executor.recording import Recording, is_plain, storage, whole
from rlframe.deep.executor.snapshot import Reads, Snapshot
from rlframe.deep.executor.tape import CudaGraph, Tape
from rlframe.interfaces.records import Array

Call = Callable[[], Any]


class Trial:
    """An eager call that is recorded, and can be taken back."""

    def __init__(self, call: Call, generator: torch.Generator, snapshot: Snapshot, reads: Reads | None = None) -> None:
        self.call, self.generator, self.snapshot = call, generator, snapshot
        self.recording, stream = Recording(global_generator(generator.device)), generator.get_state()
        with GeneratorScope(generator), reads.noting() if reads else nullcontext():
            self.result = self.recording.call(call)
        self.changed = snapshot.changed()
        """The Python state that it changed, which a replay would not."""
        self.audit = Audit(self.result, list(self.recording.changed.values()), generator, stream)
        self._returned = reader(self.result)()

    def keep(self) -> Any:
        """Let the eager call stand, and give its result."""
        self.audit.restore(after=True)
        return self._returned

    def differs_from(self, replay: "Replay") -> str | None:
        """Exactly, and whatever the tensors' values: whether Python did anything else than for the replay."""
        for (before, _), (now, line) in zip(replay.trace, self.recording.trace, strict=False):
            if before != now:
                what = "has other arguments" if before[0] == now[0] else f"comes in place of {before[0]}"
                return f"from one call to another, {now[0]} {what}{line}"
        for (before, _), (now, line) in zip(replay.literals, self.recording.literals.values(), strict=False):
            if not torch.equal(before.nan_to_num(), now.nan_to_num()):
                return f"from one call to another, it makes a tensor from other Python data{line}"
        return None


class Replay:
    def __init__(self, inputs: list[Tensor | None], trial: Trial, short_lives: int) -> None:
        recording, self.inputs, self.generator = trial.recording, inputs, trial.generator
        self.trace, self.literals = recording.trace, list(recording.literals.values())
        self.call, self.reads = trial.call, Reads()
        self.run: Tape | CudaGraph
        if self.generator.device.type == "cuda":
            self.run = CudaGraph(trial.call, self.generator)
        else:
            self.run = Tape(recording.operations, trial.result, self.generator)
        self.repeat = self.run.program.run if isinstance(self.run, Tape) else self.run
        self.read = reader(self.run.result)
        self.calls = self.audited = self.next_audit = 1
        self.suspect: Literal["outside", "itself"] | None = None
        """Who may have changed what the function reads since it was last called: outside code, or that call."""
        self._seen: list[tuple[Tensor, int, bool]] = []
        self.short_lives = short_lives
        """How many recordings in a row before it were soon out of date."""
        self._changes = [memory for memory, _ in recording.changed.values()]
        self.places: list[tuple[int, Any]] = [
            (position, tensor.numpy() if tensor.is_cpu else _Upload(tensor))
            for position, tensor in enumerate(inputs)
            if tensor is not None
        ]
        """Where each argument is put, by ``place[...] = array``."""

    def is_stale(self) -> bool:
        """Whether a tensor that it uses has been frozen, thawed or given other memory."""
        for tensor, address, requires_grad in self._seen:
            if tensor.data_ptr() != address or tensor.requires_grad is not requires_grad:
                return True
        return False

    def verify(self, trial: Trial) -> str | None:
        """Replay in place of a trial of the same operations, and say what is wrong with the outcome, if anything."""
        given, audit = set(map(id, self.inputs)), trial.audit
        self._seen = [
            (x, x.data_ptr(), x.requires_grad) for key, x in trial.recording.outside.items() if key not in given
        ]
        # A CUDA graph has torch's own kernels, so it can differ only by the order of their sums.
        if (difference := self._instead(audit, trial.snapshot)) and isinstance(self.run, Tape):
            if fault := audit.fault(self.run):
                return f"{difference} differs, as {fault}"
            self._instead(audit, trial.snapshot)
        return None

    def recheck(self, look: Callable[[], Snapshot]) -> str | None:
        """The same against a plain eager call, which is several times cheaper than a trial."""
        snapshot = look()
        others = {storage(x): (path, x) for path, x in snapshot.found if isinstance(x, Tensor) and is_plain(x)}
        for memory in self._changes:
            others.pop(storage(memory), None)
        sums = [(path, memory := whole(x), _checksum(memory)) for path, x in others.values()]
        changes, stream = [(memory, memory.clone()) for memory in self._changes], self.generator.get_state()
        with GeneratorScope(self.generator):
            result = self.call()
        audit, changed = Audit(result, changes, self.generator, stream), snapshot.changed()
        for path, memory, before in sums:
            if _checksum(memory) != before:
                return f"it now changes {path}"
        difference = self._instead(audit, snapshot)
        if difference and changed:
            return f"{difference} differs, and it changes {changed}"
        if not (difference or changed):
            return None
        audit.restore()  # It may be rounding, or a cache that was filled once.
        return self.fault(Trial(self.call, self.generator, look()))

    def fault(self, trial: Trial) -> str | None:
        """As ``verify``, for a trial that may have done other operations."""
        changed = trial.changed and f"it changes {trial.changed}"
        if cause := changed or trial.recording.obstacle or trial.differs_from(self):
            difference = self._instead(trial.audit, trial.snapshot)
            return f"{difference} differs, as {cause}" if difference else cause
        return self.verify(trial)

    def _instead(self, audit: Audit, snapshot: Snapshot) -> str | None:
        """Take the eager call back, replay, and name the first tensor that comes out differently."""
        audit.restore()
        self.run()
        difference = audit.difference(self.run.result)
        return _name(difference, snapshot) if isinstance(difference, Tensor) else difference


def _checksum(memory: Tensor) -> int:
    return int(memory.view(torch.int32 if memory.itemsize >= 4 else torch.uint8).sum(dtype=torch.int32))


def _name(element: Tensor, snapshot: Snapshot) -> str:
    """Of the smallest tensor that holds the element: a layer's weight, not an optimiser's vector or list."""
    holders = [
        (x.numel(), path.count("["), path)
        for path, x in snapshot.found
        if isinstance(x, Tensor) and is_plain(x) and 0 <= element.data_ptr() - x.data_ptr() < x.nbytes
    ]
    return min(holders)[-1] if holders else "a tensor that it changes"


def as_tensor(array: Array, device: torch.device) -> Tensor:
    like = torch.from_numpy(np.empty(0, np.float32 if array.dtype.kind == "f" else array.dtype))
    tensor = like.new_empty(array.shape)  # torch's own memory is aligned for SIMD.
    tensor.numpy()[...] = array
    return tensor.to(device)


class _Upload:
    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __setitem__(self, everywhere: object, array: Array) -> None:
        self.tensor.copy_(torch.from_numpy(np.ascontiguousarray(array)).view(self.tensor.shape), non_blocking=True)


def reader(result: Tensor | dict[str, Tensor] | None) -> Callable[[], Any]:
    """A function that copies the current values of a result out of its tensors."""
    if isinstance(result, Tensor):
        if not result.is_cpu:
            return result.item if result.ndim == 0 else lambda: result.cpu().numpy()
        return result.numpy().item if result.ndim == 0 else result.numpy().copy
    readers = [
        reader(value) if isinstance(value, Tensor) else partial(float, value) for value in (result or {}).values()
    ]
    names = list(result or ())
    return lambda: dict(zip(names, map(operator.call, readers), strict=False))
