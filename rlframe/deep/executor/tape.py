"""What repeats a recording: on a CPU a flat list of kernel calls on preallocated memory, on a GPU a CUDA graph."""

import gc
from collections import defaultdict, deque
from collections.abc import Callable
from contextvars import copy_context
from operator import call
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlframe.deep.executor.lowering import MAY_OVERWRITE_INPUT, lower
from rlframe.deep.executor.randomness import GeneratorScope
from rlframe.deep.executor.recording import Operation, layout, lifetimes, map_tensors, moved, storage, tensors
from rlframe.deep.executor.rewrites import simplified


class Tape:
    """Calling it repeats the operations, and leaves their outcome in ``result``."""

    def __init__(self, operations: list[Operation], result: Any, generator: torch.Generator) -> None:
        operations = simplified(operations, result)
        memory = Memory(operations, result)
        placed = [memory.place(index, operation) for index, operation in enumerate(operations)]
        self.steps = [(operation, lower(operation, generator)) for operation in placed]
        self.calls = [each for _, calls in self.steps for each in calls]
        self.result = map_tensors(memory.view, result)
        read = {storage(tensor) for tensor in tensors(result)}.union(*(operation.reads() for operation in operations))
        self.used = [[storage(tensor) in read for tensor in tensors(operation.result)] for operation in operations]
        """For each step, which of its results matter. torch leaves some of the others uninitialised."""
        with np.errstate(all="ignore"):  # As in torch. The loop checks what comes out.
            self._quietly = copy_context().run  # To enter that state anew would take as long as a small layer.
        self._drain = deque[Any](maxlen=0).extend  # Runs through an iterator in C.

    def __call__(self) -> None:
        self._quietly(self._drain, map(call, self.calls))


class Memory:
    """Gives each temporary the block that was freed last, which is the likeliest to be in cache."""

    def __init__(self, operations: list[Operation], result: Any) -> None:
        self.temporary, self.last_use = lifetimes(operations, result)
        self.blocks: dict[int, torch.UntypedStorage] = {}
        self.free: dict[int, list[torch.UntypedStorage]] = defaultdict(list)

    def view(self, tensor: Tensor) -> Tensor:
        block = self.blocks.get(storage(tensor))
        return tensor.detach() if block is None else moved(tensor, block)  # A parameter or an input stays in place.

    def place(self, index: int, operation: Operation) -> Operation:
        inputs, created = operation.inputs(), operation.creates()
        ending = [key for key in dict.fromkeys(map(storage, inputs + created)) if self.last_use[key] == index]
        for tensor in inputs + created:  # A temporary of several parts may first be met as the target of a copy.
            if storage(tensor) in self.blocks or storage(tensor) not in self.temporary:
                continue
            size = tensor.untyped_storage().nbytes()
            overwritable = [
                key
                for key in ending
                if operation.name in MAY_OVERWRITE_INPUT
                and tensor.numel() > 1  # NumPy takes a slow path where a single number overlaps itself.
                and key in self.blocks
                and self.blocks[key].nbytes() == size
                and all(layout(other) == layout(tensor) for other in inputs if storage(other) == key)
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
        return operation.map(self.view)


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
