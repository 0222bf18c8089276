"""What repeats a recording: on a CPU a program of kernels on preallocated memory, on a GPU a CUDA graph."""

import gc
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rlframe.deep.executor.lowering import MAY_OVERWRITE_INPUT, lower
from rlframe.deep.executor.native.program import Freed, Program, Work, fused
from rlframe.deep.executor.randomness import GeneratorScope
from rlframe.deep.executor.recording import Operation, layout, lifetimes, map_tensors, moved, storage, tensors
from rlframe.deep.executor.rewrites import simplified
from rlframe.garbage_collection import collector_paused


class Tape:
    """Calling it repeats the operations, and leaves their outcome in ``result``."""

    @collector_paused()
    def __init__(self, operations: list[Operation], result: Any, generator: torch.Generator) -> None:
        operations = simplified(operations, result)
        memory = Memory(operations, result)
        placed = [memory.place(index, operation) for index, operation in enumerate(operations)]
        self.steps = [(operation, lower(operation, generator)) for operation, _ in placed]
        """Each operation and its own work, unfused, for an audit to step through."""
        works: list[Work | Freed] = []
        for (_, lowered), (_, freed) in zip(self.steps, placed, strict=True):
            works += [*lowered, freed]
        self.program, self.blocks = Program(fused(works)), set(memory.blocks.values())
        self.result = map_tensors(memory.view, result)
        read = {storage(tensor) for tensor in tensors(result)}.union(*(operation.reads for operation in operations))
        self.used = [[storage(tensor) in read for tensor in tensors(operation.result)] for operation in operations]
        """For each step, which of its results matter. torch leaves some of the others uninitialised."""

    def __call__(self) -> None:
        self.program.run()


class Memory:
    """Gives each temporary the block that was freed last, which is the likeliest to be in cache."""

    def __init__(self, operations: list[Operation], result: Any) -> None:
        self.temporary, self.last_use = lifetimes(operations, result)
        self.blocks: dict[int, torch.UntypedStorage] = {}
        self.free: dict[int, list[torch.UntypedStorage]] = defaultdict(list)

    def view(self, tensor: Tensor) -> Tensor:
        block = self.blocks.get(storage(tensor))
        return tensor.detach() if block is None else moved(tensor, block)  # A parameter or an input stays in place.

    def place(self, index: int, operation: Operation) -> tuple[Operation, Freed]:
        named = [*zip(operation.storages, operation.inputs, strict=True), *operation.creates.items()]
        ending = [key for key in dict(named) if self.last_use[key] == index]
        for own, tensor in named:  # A temporary of several parts may first be met as the target of a copy.
            if own in self.blocks or own not in self.temporary:
                continue
            size = tensor.untyped_storage().nbytes()
            overwritable = [
                key
                for key in ending
                if operation.name in MAY_OVERWRITE_INPUT
                and key in self.blocks
                and self.blocks[key].nbytes() == size
                and all(layout(other) == layout(tensor) for its, other in named if its == key)
            ]
            if overwritable:
                ending.remove(overwritable[0])
                block = self.blocks[overwritable[0]]
            else:
                block = self.free[size].pop() if self.free[size] else torch.UntypedStorage(size)
            self.blocks[own] = block
        freed = [self.blocks[key] for key in ending if key in self.blocks]
        for block in freed:
            self.free[block.nbytes()].append(block)
        return operation.map(self.view), Freed({block.data_ptr() for block in freed})


class CudaGraph:
    """Capturing runs nothing. The recording before it has already warmed up the libraries."""

    def __init__(self, function: Callable[[], Any], generator: torch.Generator) -> None:
        self.graph, self.drawing = torch.cuda.CUDAGraph(), GeneratorScope(generator)
        state = generator.get_state()
        gc.collect()  # An old graph that is freed during a capture spoils it.
        stream = torch.cuda.Stream(generator.device)  # torch's default lies on the device that captured first.
        with self.drawing, torch.cuda.graph(self.graph, stream=stream):
            self.result = function()
        generator.set_state(state)

    def __call__(self) -> None:
        with self.drawing:
            self.graph.replay()
