"""Changes to a list of operations that leave its outcome as it is, and make it less work."""

from collections import Counter
from typing import Any

import torch
from torch import Tensor

from rlframe.deep.executor.lowering import FILLS, MAY_OVERWRITE_INPUT
from rlframe.deep.executor.products import rearranged
from rlframe.deep.executor.recording import Operation, layout, lifetimes, map_tensors, moved, storage, tensors

_PRODUCTS = ("mm", "addmm")


def simplified(operations: list[Operation], result: Any) -> list[Operation]:
    operations = _needed(_once(_variable(operations), result), result)
    operations = _draws_first(_factors_arranged(_products_last(operations)))
    return _joined_in_place([each for operation in operations for each in _coalesced(operation)], result)


def _variable(operations: list[Operation]) -> list[Operation]:
    """Drop operations whose result is always the same: the recorded tensor already holds it."""
    changed = {storage(tensor) for operation in operations for tensor in operation.changes}
    constant: set[int] = set()
    kept = []
    for operation in operations:
        created = operation.creates.keys()
        if operation.random or operation.changes or not changed.isdisjoint(created) or operation.reads - constant:
            kept.append(operation)
        else:
            constant.update(created)
    return kept


def _once(operations: list[Operation], result: Any) -> list[Operation]:
    """Drop repeats, as where several networks each bring the same images into their layout."""
    changed = {storage(tensor) for operation in operations for tensor in operation.changes}
    returned = set(map(storage, tensors(result)))
    first: dict[str, Tensor] = {}
    originals: dict[int, torch.UntypedStorage] = {}
    kept = []
    for operation in operations:
        if not originals.keys().isdisjoint(operation.reads):
            operation = operation.map(lambda x: moved(x, originals[storage(x)]) if storage(x) in originals else x)
        out = operation.result
        if isinstance(out, Tensor) and not (operation.random or changed & {storage(out), *operation.reads}):
            arguments = map_tensors(lambda x: (storage(x), layout(x)), (operation.args, operation.kwargs))
            original = first.setdefault(repr((operation.function, arguments)), out)
            if original is not out and storage(out) not in returned:
                originals[storage(out)] = original.untyped_storage()
                continue
        kept.append(operation)
    return kept


def _needed(operations: list[Operation], result: Any) -> list[Operation]:
    """Drop operations that nothing depends on. Random ones stay, so the stream is the eager one, and so do checks."""
    wanted = set(map(storage, tensors(result)))
    kept = []
    for operation in reversed(operations):
        created = operation.creates.keys()
        if operation.random or operation.changes or not created or not wanted.isdisjoint(created):
            kept.append(operation)
            wanted |= operation.reads
    return kept[::-1]


def _products_last(operations: list[Operation]) -> list[Operation]:
    """Move a product down to the elementwise operation that first reads it, with which it can then be fused."""
    before: dict[int, int] = {}
    waiting: dict[int, int] = {}
    for index, operation in enumerate(operations):
        read = [waiting.pop(key) for key in operation.storages if key in waiting]
        if operation.changes:
            waiting.clear()
        elif read and operation.name in MAY_OVERWRITE_INPUT:
            before[max(read)] = index
        elif operation.name in _PRODUCTS:
            waiting[storage(operation.result)] = index
    return [operations[index] for index in sorted(range(len(operations)), key=lambda i: (before.get(i, i), i))]


def _factors_arranged(operations: list[Operation]) -> list[Operation]:
    """Copy weights into the layout that their products need, once for as long as they stay the same."""
    copies: dict[int, dict[Any, Tensor]] = {}
    kept = []
    for operation in operations:
        if operation.name in _PRODUCTS and not operation.kwargs and operation.result.dtype == torch.float32:
            x, y = operation.args[-2:]
            if (room := rearranged(x, y)) is not None:
                copy = copies.setdefault(storage(y), {}).setdefault((layout(y), room.stride()), room)
                if copy is room:
                    kept.append(Operation(torch.ops.aten.clone.default, (y,), {}, room))
                operation = Operation(operation.function, operation.args, {}, operation.result, copy)
        for tensor in operation.changes:
            copies.pop(storage(tensor), None)
        kept.append(operation)
    return kept


def _draws_first(operations: list[Operation]) -> list[Operation]:
    """torch makes the draws, so in their own places each would cut the program in two."""
    draws = [operation for operation in operations if operation.random]
    if any(operation.name not in FILLS or operation.changes for operation in draws):
        return operations
    return draws + [operation for operation in operations if not operation.random]


def _coalesced(operation: Operation) -> list[Operation]:
    """A target network follows its network in one pass, as far as both lie in one piece."""
    if operation.name != "_foreach_lerp_" or not isinstance(operation.args[2], float):
        return [operation]
    runs: list[list[Tensor]] = []
    for pair in zip(*operation.args[:2], strict=True):
        if runs and all(map(_adjacent, runs[-1], pair)) and all(x.shape == y.shape for x, y in (runs[-1], pair)):
            runs[-1] = [x.as_strided([x.numel() + y.numel()], [1]) for x, y in zip(runs[-1], pair, strict=True)]
        else:
            runs.append(list(pair))
    return [Operation(torch.ops.aten.lerp_.Scalar, (*run, operation.args[2]), {}, run[0]) for run in runs]


def _adjacent(x: Tensor, y: Tensor) -> bool:
    alike = (storage(x), x.dtype) == (storage(y), y.dtype) and x.is_contiguous() and y.is_contiguous()
    return alike and x.data_ptr() + x.nbytes == y.data_ptr()


def _joined_in_place(operations: list[Operation], result: Any) -> list[Operation]:
    """Have the parts of a concatenated vector, such as a flat gradient, written straight into it."""
    temporary, last_use = lifetimes(operations, result)
    # These count from the start of the storage, which would no longer be that of the part.
    temporary -= {key for operation in operations if "as_strided" in operation.name for key in operation.reads}
    # A wider view of a part might not be aligned there.
    types = {
        (storage(x), x.dtype) for operation in operations for x in (*operation.inputs, *operation.creates.values())
    }
    temporary -= {key for key, count in Counter(key for key, _ in types).items() if count > 1}
    homes: dict[int, Tensor] = {}
    kept: list[Operation] = []
    for index, operation in enumerate(operations):
        if operation.name != "cat" or operation.result.ndim != 1:
            kept.append(operation)
            continue
        parts = operation.args[0]
        uses = Counter(map(storage, parts))
        movable = [
            storage(part) in temporary
            and (last_use[storage(part)], uses[storage(part)]) == (index, 1)
            and (part.dtype, part.stride()) == (operation.result.dtype, (1,))
            and part.nbytes == part.untyped_storage().nbytes() > 0
            for part in parts
        ]
        if not any(movable):
            kept.append(operation)
            continue
        temporary.discard(storage(operation.result))  # It stays where its parts expect it.
        for part, place, moves in zip(parts, operation.result.split([len(x) for x in parts]), movable, strict=True):
            if moves:
                homes[storage(part)] = place
            else:
                kept.append(Operation(torch.ops.aten.copy_.default, (place, part), {}, place))

    def at_home(tensor: Tensor) -> Tensor:
        home = homes.get(storage(tensor))
        if home is None:
            return tensor
        return moved(tensor, home.untyped_storage(), int(home.storage_offset()) * home.itemsize)

    def is_affected(operation: Operation) -> bool:
        return not homes.keys().isdisjoint((*operation.storages, *operation.creates))

    return [operation.map(at_home) if is_affected(operation) else operation for operation in kept]
