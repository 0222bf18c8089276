"""On a GPU, CUDA's own graphs repeat the operations."""

import gc
from collections.abc import Callable
from typing import Any

import torch

from rlframe.deep.executor.randomness import GeneratorScope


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
