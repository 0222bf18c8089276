"""From a recording to a flat list of kernel calls on preallocated memory."""

from typing import Any

import numpy as np
import torch

from rlframe.deep.executor.lowering import lower
from rlframe.deep.executor.memory import Memory
from rlframe.deep.executor.recording import Operation, storage
from rlframe.deep.executor.rewrites import simplified
from rlframe.deep.executor.trees import map_tensors, tensors


class Tape:
    """Calling it repeats the operations, and leaves their outcome in ``result``."""

    def __init__(self, operations: list[Operation], result: Any, generator: torch.Generator) -> None:
        operations = simplified(operations, result)
        memory = Memory(operations, result)
        placed = [memory.place(index, operation) for index, operation in enumerate(operations)]
        self.steps = [(operation, lower(operation, generator)) for operation in placed]
        self.calls = [call for _, calls in self.steps for call in calls]
        self.result = map_tensors(memory.view, result)
        read = {storage(tensor) for tensor in tensors(result)}.union(*(operation.reads() for operation in operations))
        self.used = [[storage(tensor) in read for tensor in tensors(operation.result)] for operation in operations]
        """For each step, which of its results matter. torch leaves some of the others uninitialised."""

    @np.errstate(all="ignore")  # As in torch. The loop checks what comes out.
    def __call__(self) -> None:
        for call in self.calls:
            call()
