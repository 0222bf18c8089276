"""From a recording to a flat list of kernel calls on preallocated memory."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from rlframe.deep.executor.lowering import MAY_OVERWRITE_INPUT, lower
from rlframe.deep.executor.recording import Operation, storage, tensors

_IGNORES_VALUES = {"ones_like", "zeros_like", "full_like", "empty_like", "rand_like", "randn_like"}


class Tape:
    """Calling it repeats the operations, and leaves their outcome in ``result``."""

    def __init__(self, operations: list[Operation], result: Any, generator: torch.Generator) -> None:
        operations = _fused(_needed(_variable(operations), result), result)
        memory = _Memory(operations, result)
        self.calls: list[Callable[[], Any]] = []
        for index, operation in enumerate(operations):
            self.calls += lower(memory.place(index, operation), generator)
        self.result = tree_map_only(Tensor, memory.view, result)

    @np.errstate(all="ignore")  # As in torch. The loop checks what comes out.
    def __call__(self) -> None:
        for call in self.calls:
            call()


def _reads(operation: Operation) -> set[int]:
    if operation.name in _IGNORES_VALUES or operation.name.startswith("new_"):
        return set()
    return set(map(storage, operation.inputs()))


def _variable(operations: list[Operation]) -> list[Operation]:
    """Drop operations whose result is always the same: the recorded tensor already holds it."""
    changed = {storage(tensor) for operation in operations for tensor in operation.changes()}
    constant: set[int] = set()
    kept = []
    for operation in operations:
        created = set(map(storage, operation.creates()))
        if operation.random or operation.changes() or created & changed or _reads(operation) - constant:
            kept.append(operation)
        else:
            constant |= created
    return kept


def _needed(operations: list[Operation], result: Any) -> list[Operation]:
    """Drop operations that nothing depends on. Random ones stay, so the stream is the eager one."""
    wanted = set(map(storage, tensors(result)))
    kept = []
    for operation in reversed(operations):
        if operation.random or operation.changes() or wanted & set(map(storage, operation.creates())):
            kept.append(operation)
            wanted |= _reads(operation)
    return kept[::-1]


def _fused(operations: list[Operation], result: Any) -> list[Operation]:
    """Join each linear layer with its ReLU, where nothing else reads what lies between them."""
    uses = Counter(map(storage, tensors(result) + [x for operation in operations for x in operation.inputs()]))
    kept: list[Operation] = []
    for operation in operations:
        if kept and (kept[-1].name, operation.name) == ("addmm", "relu") and not (kept[-1].kwargs or operation.kwargs):
            between, given = kept[-1].result, operation.args[0]
            if storage(between) == storage(given) and _layout(between) == _layout(given) and uses[storage(given)] == 1:
                kept[-1] = Operation(torch.ops.aten._addmm_activation.default, kept[-1].args, {}, operation.result)
                continue
        kept.append(operation)
    return kept


class _Memory:
    """Gives each temporary the block that was freed last, which is the likeliest to be in cache."""

    def __init__(self, operations: list[Operation], result: Any) -> None:
        self.last_use = {
            storage(tensor): index
            for index, operation in enumerate(operations)
            for tensor in operation.inputs() + operation.creates()
        }
        self.last_use |= dict.fromkeys(map(storage, tensors(result)), len(operations))
        self.blocks: dict[int, torch.UntypedStorage] = {}
        self.free: dict[int, list[torch.UntypedStorage]] = defaultdict(list)

    def view(self, tensor: Tensor) -> Tensor:
        if (block := self.blocks.get(storage(tensor))) is None:
            return tensor.detach()  # A parameter, an input or a constant stays where it is.
        return tensor.new_empty(0).set_(block, tensor.storage_offset(), tensor.shape, tensor.stride())

    def place(self, index: int, operation: Operation) -> Operation:
        inputs, created = operation.inputs(), operation.creates()
        ending = [key for key in dict.fromkeys(map(storage, inputs + created)) if self.last_use[key] == index]
        for tensor in created:
            size = tensor.untyped_storage().nbytes()
            overwritable = [
                key
                for key in ending
                if operation.name in MAY_OVERWRITE_INPUT
                and tensor.numel() > 1  # NumPy takes a slow path where a single number overlaps itself.
                and key in self.blocks
                and self.blocks[key].nbytes() == size
                and all(_layout(other) == _layout(tensor) for other in inputs if storage(other) == key)
            ]
            if overwritable:
                ending.remove(overwritable[0])
                block = self.blocks[overwritable[0]]
            else:
                block = self.free[size].pop() if self.free[size] else torch.UntypedStorage(size)
            self.blocks[storage(tensor)] = block
        for key in ending:
            if key in self.blocks:
                self.free[self.blocks[key].nbytes()].append(self.blocks[key])
        placed = tree_map_only(Tensor, self.view, (operation.args, operation.kwargs, operation.result))
        return Operation(operation.function, *placed)


def _layout(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset()
