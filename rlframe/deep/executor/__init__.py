"""Runs a function that is written once, in plain torch, in the fastest way that is safe.

Small networks spend their time in torch's per-operation overhead, not in arithmetic. So the
operations of one call are recorded, backward pass and optimiser included, and later calls repeat
them on fixed memory: as NumPy and torch kernels on a CPU, as a CUDA graph on a GPU.
"""

from rlframe.deep.executor.executor import Executor

__all__ = ["Executor"]
