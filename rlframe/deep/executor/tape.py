"""From a recording to a flat list of kernel calls on preallocated memory."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from rlframe.deep.executor.lowering import lower
from rlframe.deep.executor.memory import Memory
from rlframe.deep.executor.recording import Operation
from rlframe.deep.executor.rewrites import simplified


class Tape:
    """Calling it repeats the operations, and leaves their outcome in ``result``."""

    def __init__(self, operations: list[Operation], result: Any, generator: torch.Generator) -> None:
        operations = simplified(operations, result)
        memory = Memory(operations, result)
        placed = [memory.place(index, operation) for index, operation in enumerate(operations)]
        self.calls = [call for operation in placed for call in lower(operation, generator)]
        self.result = tree_map_only(Tensor, memory.view, result)

    @np.errstate(all="ignore")  # As in torch. The loop checks what comes out.
    def __call__(self) -> None:
        for call in self.calls:
            call()
